//! Querying a Kusto table, which has no paging, by time range.

use jiff::Timestamp;

use crate::fabric::{self, ErrorKind};
use crate::model::{Interval, Seconds};

/// Rows do not become visible in the order of their arrival times, so each query starts this long
/// before the cursor.
pub const OVERLAP: Seconds = Seconds::from_minutes(10);
/// Ranges are sized for about this many rows, which keeps queries few and commits short.
const TARGET_ROW_COUNT: f64 = 4_000.0;

/// The half of a range that is queried when the response for all of it is too large.
#[derive(Clone, Copy)]
pub enum RangeHalf {
    Earlier,
    Later,
}

/// Halves `range` until the response of `query` fits the limits. Returns the range that it covers.
pub async fn query_with_bisection<T, F: Future<Output = fabric::Result<T>>>(
    mut range: Interval,
    retained_half: RangeHalf,
    now: Timestamp,
    query: impl Fn(Interval) -> F,
) -> fabric::Result<(Interval, T)> {
    loop {
        let half_length = Seconds::between(range.start, range.end.min(now)).mul_f64(0.5);
        match query(range).await {
            Err(error) if error.kind() == ErrorKind::TooLarge && half_length >= Seconds::new(1) => {
                match retained_half {
                    RangeHalf::Earlier => range.end = range.start + half_length,
                    RangeHalf::Later => range.start = range.start + half_length,
                }
            }
            result => return result.map(|rows| (range, rows)),
        }
    }
}

/// The length of the next range, after one of `length` that returned `row_count` rows.
pub fn compute_next_length(length: Seconds, row_count: usize) -> Seconds {
    length
        .mul_f64((TARGET_ROW_COUNT / row_count.max(1) as f64).min(8.0))
        .max(Seconds::from_minutes(1))
}
