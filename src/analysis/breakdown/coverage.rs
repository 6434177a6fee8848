//! The union of a set of intervals.

use super::sweep::{WeightedInterval, sweep_intervals};
use crate::model::{Interval, Seconds};

/// The union of some intervals. Each query takes O(log n).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    intervals: Vec<Interval>,
    /// For each interval, the total time covered up to its end.
    prefix_sums: Vec<Seconds>,
}

impl FromIterator<Interval> for Coverage {
    fn from_iter<I: IntoIterator<Item = Interval>>(input: I) -> Self {
        let weighted_intervals = input.into_iter().map(|interval| WeightedInterval {
            interval,
            counter_index: 0,
            amount: 1,
        });
        let mut intervals: Vec<Interval> = Vec::new();
        for (span, _) in sweep_intervals(weighted_intervals).filter(|&(_, [depth])| depth > 0) {
            match intervals.last_mut() {
                Some(last_interval) if last_interval.end == span.start => {
                    last_interval.end = span.end
                }
                _ => intervals.push(span),
            }
        }
        let prefix_sums = intervals.iter().scan(Seconds::ZERO, |total, interval| {
            *total += interval.duration();
            Some(*total)
        });
        Self { prefix_sums: prefix_sums.collect(), intervals }
    }
}

impl Coverage {
    /// The disjoint, non-adjacent intervals, in ascending order.
    pub fn intervals(&self) -> &[Interval] {
        &self.intervals
    }

    /// The total time covered.
    pub fn total(&self) -> Seconds {
        self.prefix_sums.last().copied().unwrap_or_default()
    }

    /// The time covered inside `window`.
    pub fn measure_overlap(&self, window: Interval) -> Seconds {
        let measure_before = |instant| {
            let started_count = self.intervals.partition_point(|interval| interval.start < instant);
            started_count.checked_sub(1).map_or(Seconds::ZERO, |index| {
                self.prefix_sums[index] - Seconds::between(instant, self.intervals[index].end)
            })
        };
        measure_before(window.end) - measure_before(window.start)
    }
}
