//! Simulated time, in integer milliseconds so that sums are exact.

use std::ops::Range;

use jiff::Timestamp;

/// Milliseconds: a time since the Unix epoch, or a duration.
pub type Millis = i64;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;
/// 2100-01-01: the end time of anything that never ends.
pub const NEVER: Millis = 4_102_444_800 * SECOND;

pub fn to_millis(time: Timestamp) -> Millis {
    time.as_millisecond().clamp(0, NEVER)
}

pub fn to_millis_range(times: Range<Timestamp>) -> Range<Millis> {
    to_millis(times.start)..to_millis(times.end)
}

pub fn to_timestamp(time: Millis) -> Timestamp {
    Timestamp::from_millisecond(time).unwrap_or(Timestamp::MAX)
}

pub fn convert_seconds_to_millis(seconds: f64) -> Millis {
    (seconds * 1000.0).round() as Millis
}

pub fn to_seconds(duration: Millis) -> f64 {
    duration as f64 / 1000.0
}

/// Fabric reports queue times and copy steps without fractional seconds.
pub fn truncate_to_seconds(duration: Millis) -> Millis {
    duration - duration % SECOND
}

/// The job scheduler's format: no zone and no trailing zeros.
pub fn format_without_zone(time: Millis) -> String {
    to_timestamp(time).to_string().trim_end_matches('Z').to_owned()
}

/// The Data Factory and Livy format: seven fractional digits and `Z`.
pub fn format_utc(time: Millis) -> String {
    format!("{:.7}", to_timestamp(time))
}

/// The Spark History Server's format: three fractional digits and `GMT`.
pub fn format_gmt(time: Millis) -> String {
    format!("{:.3}", to_timestamp(time)).replace('Z', "GMT")
}
