//! Robust location and scale of a duration, and the threshold for growth.

use super::BaselinePolicy;
use crate::analysis::stats::compute_median;
use crate::model::Seconds;

/// Growth must reach all of `MIN_GROWTH`, `MIN_GROWTH_RATIO` of the median, and
/// `MIN_GROWTH_STDDEVS` standard deviations.
pub(crate) const MIN_GROWTH: Seconds = Seconds::new(30);
const MIN_GROWTH_RATIO: f64 = 0.15;
const MIN_GROWTH_STDDEVS: f64 = 3.0;
/// Converts a median absolute deviation to the standard deviation of a normal distribution.
const MAD_TO_STDDEV: f64 = 1.4826;

/// The median of a measure over earlier runs, and its median absolute deviation (MAD).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MedianAndMad {
    /// The value that is shown as usual. While a regression is open, it is the detector's.
    pub median: Seconds,
    /// The median of the runs at a comparable hour and day, from which growth is measured.
    comparable_median: Seconds,
    /// The MAD, scaled to a standard deviation.
    stddev: Seconds,
}

impl MedianAndMad {
    /// The baseline of an activity that has never run.
    pub(crate) const ZERO: Self = Self::from_median(Seconds::ZERO);

    pub(super) const fn from_median(median: Seconds) -> Self {
        Self { median, comparable_median: median, stddev: Seconds::ZERO }
    }

    /// `None` for fewer `values` than the `min_runs` of [`BaselinePolicy::EXPLAIN`].
    pub(super) fn from_values(values: impl IntoIterator<Item = Seconds>) -> Option<Self> {
        let values: Vec<f64> = values.into_iter().map(f64::from).collect();
        let has_enough_values = values.len() >= BaselinePolicy::EXPLAIN.min_runs;
        let median = compute_median(values.iter().copied()).filter(|_| has_enough_values)?;
        let mad = compute_median(values.iter().map(|value| (value - median).abs()))?;
        Some(Self { stddev: (mad * MAD_TO_STDDEV).into(), ..Self::from_median(median.into()) })
    }

    /// The median of comparable runs, if it differs noticeably from `median`.
    fn get_distinct_comparable_median(self) -> Option<Seconds> {
        let (low, high) =
            (self.median.min(self.comparable_median), self.median.max(self.comparable_median));
        (high - low >= self.compute_threshold(Seconds::ZERO)).then_some(self.comparable_median)
    }

    /// Formats `median`, followed by the median of comparable runs if that differs.
    pub fn format_medians(self) -> String {
        let comparable_clause = (self.get_distinct_comparable_median())
            .map_or_default(|median| format!(", or {median} for comparable runs"));
        format!("{}{comparable_clause}", self.median)
    }

    /// `value` minus the comparable median, if that reaches the growth threshold.
    pub fn compute_growth(self, value: Seconds) -> Option<Seconds> {
        self.compute_excess(value, self.stddev.mul_f64(MIN_GROWTH_STDDEVS))
    }

    /// Whether the median of `other` is significantly higher, given at least `run_count` runs each.
    pub(super) fn is_significantly_below(self, other: Self, run_count: usize) -> bool {
        // The change point is the best of many candidates, so the threshold is doubled.
        let factor = 2.0 * MIN_GROWTH_STDDEVS / (run_count as f64).sqrt();
        self.compute_excess(other.median, self.stddev.max(other.stddev).mul_f64(factor)).is_some()
    }

    fn compute_excess(self, value: Seconds, noise: Seconds) -> Option<Seconds> {
        Some(value - self.comparable_median)
            .filter(|&excess| excess >= self.compute_threshold(noise))
    }

    fn compute_threshold(self, noise: Seconds) -> Seconds {
        MIN_GROWTH.max(self.comparable_median.mul_f64(MIN_GROWTH_RATIO)).max(noise)
    }
}
