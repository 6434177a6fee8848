//! A sweep line over weighted intervals.

use crate::model::Interval;

/// Adds `amount` to the counter with index `counter` during `interval`.
#[derive(Clone, Copy)]
pub(super) struct WeightedInterval {
    pub interval: Interval,
    pub counter_index: usize,
    pub amount: u32,
}

/// Each interval between consecutive boundaries of `intervals`, in ascending order, with the values
/// of the `N` counters. It takes O(n log n) time.
pub(super) fn sweep_intervals<const N: usize>(
    intervals: impl IntoIterator<Item = WeightedInterval>,
) -> impl Iterator<Item = (Interval, [i64; N])> {
    let mut events = Vec::new();
    for WeightedInterval { interval, counter_index, amount } in intervals {
        if interval.start < interval.end {
            events.push((interval.start, counter_index, i64::from(amount)));
            events.push((interval.end, counter_index, -i64::from(amount)));
        }
    }
    events.sort_unstable_by_key(|&(instant, ..)| instant);

    let mut counters = [0; N];
    let mut previous_boundary = None;
    events.into_iter().filter_map(move |(end, counter_index, delta)| {
        let start = previous_boundary.replace(end).filter(|&start| start < end);
        let span = start.map(|start| (Interval { start, end }, counters));
        counters[counter_index] += delta;
        span
    })
}
