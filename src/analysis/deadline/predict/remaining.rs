//! Estimates remaining time from the distribution of earlier durations.

use std::ops::Add;

use itertools::Itertools;

use crate::analysis::stats::compute_quantile;
use crate::model::Seconds;

/// The quantile for the optimistic estimate.
const OPTIMISTIC_QUANTILE: f64 = 0.2;
/// The remaining seconds per overdue second: the likely and the optimistic factor.
const OVERRUN_FACTORS: (f64, f64) = (1.0, 0.65);
/// A duration that this many earlier runs have reached does not indicate a hang.
const UPPER_BOUND_RANK: usize = 3;

/// The likely and the optimistic estimate of a remaining time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct RemainingTime {
    pub likely: Seconds,
    pub optimistic: Seconds,
}

impl RemainingTime {
    pub fn from_exact(time: Seconds) -> Self {
        Self { likely: time, optimistic: time }
    }

    /// The estimate for an operation that has exceeded its expected duration by `overrun`;
    /// proportional to `overrun`.
    pub fn from_overdue(overrun: Seconds) -> Self {
        Self {
            likely: overrun.mul_f64(OVERRUN_FACTORS.0),
            optimistic: overrun.mul_f64(OVERRUN_FACTORS.1),
        }
    }

    /// The remaining time if `self` and `other` run in parallel.
    pub fn max(self, other: Self) -> Self {
        Self {
            likely: self.likely.max(other.likely),
            optimistic: self.optimistic.max(other.optimistic),
        }
    }

    fn clamp_to(self, time: Seconds) -> Self {
        Self { likely: self.likely.min(time), optimistic: self.optimistic.min(time) }
    }

    pub fn scale_by(self, factor: f64) -> Self {
        Self { likely: self.likely.mul_f64(factor), optimistic: self.optimistic.mul_f64(factor) }
    }
}

impl Add for RemainingTime {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { likely: self.likely + other.likely, optimistic: self.optimistic + other.optimistic }
    }
}

/// Statistics of the earlier durations of a run or an activity.
#[derive(Clone, Copy, Debug)]
pub(super) struct DurationStats {
    total: RemainingTime,
    /// The `UPPER_BOUND_RANK`th longest duration, and at least the median.
    upper_bound: Seconds,
}

impl DurationStats {
    /// `None` for fewer than `min_count` durations.
    pub fn from_durations(durations: Vec<Seconds>, min_count: usize) -> Option<Self> {
        let get_quantile =
            |quantile| compute_quantile(durations.iter().copied(), quantile).map(Seconds::from);
        let total = RemainingTime {
            likely: get_quantile(0.5)?,
            optimistic: get_quantile(OPTIMISTIC_QUANTILE)?,
        };
        let nth_longest =
            durations.iter().copied().k_largest(UPPER_BOUND_RANK).nth(UPPER_BOUND_RANK - 1);
        let upper_bound = nth_longest.unwrap_or_default().max(total.likely);
        (durations.len() >= min_count).then_some(Self { total, upper_bound })
    }

    pub fn median(self) -> Seconds {
        self.total.likely
    }

    /// The estimated remaining time after `elapsed_time`.
    pub fn estimate_remaining(self, elapsed_time: Seconds) -> RemainingTime {
        let RemainingTime { likely, optimistic } = self.total;
        RemainingTime { likely: likely - elapsed_time, optimistic: optimistic - elapsed_time }
            + RemainingTime::from_overdue(elapsed_time - likely)
                .clamp_to(self.upper_bound - elapsed_time)
            + RemainingTime::from_overdue(elapsed_time - self.upper_bound)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The likely remaining minutes after `elapsed_minutes`, if `slow_count` of 20 runs took 90
    /// minutes and the rest 15.
    fn estimate_remaining_minutes(slow_count: usize, elapsed_minutes: u64) -> f64 {
        let durations =
            (0..20).map(|index| Seconds::from_minutes(if index < slow_count { 90 } else { 15 }));
        let stats = DurationStats::from_durations(durations.collect(), 3).unwrap();
        stats.estimate_remaining(Seconds::from_minutes(elapsed_minutes)).likely.as_f64() / 60.0
    }

    #[test]
    fn overrun_beyond_upper_bound_predicts_equal_remaining_time() {
        assert_eq!(
            [10, 20, 80, 100].map(|elapsed_minutes| estimate_remaining_minutes(2, elapsed_minutes)),
            [5.0, 5.0, 65.0, 85.0]
        );
    }

    #[test]
    fn overrun_is_capped_at_duration_reached_by_three_runs() {
        assert_eq!(
            [10, 20, 80, 100].map(|elapsed_minutes| estimate_remaining_minutes(3, elapsed_minutes)),
            [5.0, 5.0, 10.0, 10.0]
        );
    }
}
