//! The detector's statistical model of one measure of one pipeline.

use serde::{Deserialize, Serialize};

use super::sample::{MIN_SLOWDOWN_SECONDS, Measure, Sample};
use super::seasonal::{LogPoint, SeasonalModel};
use crate::analysis::baseline::{BaselinePolicy, HISTORY_DAYS};
use crate::analysis::stats::{compute_median, compute_quantile};
use crate::model::Seconds;

/// The history that a run's baseline needs: `HISTORY_DAYS` before the start of the run's day.
pub const DETECTOR_HISTORY: Seconds = Seconds::from_days(HISTORY_DAYS + 1);

pub(super) const POLICY: BaselinePolicy = BaselinePolicy::REGRESSION;
const MIN_DAYS: usize = 3;
/// With fewer runs, one slow day per week is indistinguishable from a slow tail.
const MIN_RUNS_FOR_TAIL: usize = 28;

/// The minimum shift of the median, as a logarithm: 15%.
const MIN_SHIFT: f64 = 0.14;
/// The minimum excess of an outlier, as a logarithm: 50%.
const MIN_OUTLIER_EXCESS: f64 = 0.405;
const MIN_STDDEV: f64 = 0.05;
/// The prior fraction of slow outliers, and the prior's weight in runs.
const TAIL_PRIOR: (f64, f64) = (0.03, 20.0);

/// The median and the 95th percentile of some runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Percentiles {
    pub p50: Seconds,
    pub p95: Seconds,
}

impl Percentiles {
    pub(super) fn from_values(values: &[Seconds]) -> Option<Self> {
        let get_quantile =
            |quantile| compute_quantile(values.iter().copied(), quantile).map(Seconds::from);
        Some(Self { p50: get_quantile(0.5)?, p95: get_quantile(0.95)? })
    }
}

/// The expected value at each hour of the week, and the variation of runs and days around it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct DetectorModel {
    #[serde(rename = "pattern")]
    seasonal: SeasonalModel,
    /// The robust standard deviation of runs, on the log scale.
    #[serde(rename = "spread")]
    stddev: f32,
    /// The margin for skew, for between-day variation and for a small sample.
    #[serde(rename = "leeway")]
    slack: f32,
    /// The fraction of runs that are outliers; `None` below `MIN_RUNS_FOR_TAIL`.
    tail_share: Option<f32>,
    runs_per_day: f32,
    /// Whether the pipeline is scheduled, so that manual runs are not scored.
    pub skips_manual: bool,
    pub percentiles: Percentiles,
}

/// The deviation of one run from the model, on the log scale.
#[derive(Clone, Copy, Debug)]
pub(super) struct Deviation {
    /// The observed value minus the expected value.
    pub excess: f64,
    /// An `excess` above this threshold is evidence of a slowdown.
    pub threshold: f64,
    pub is_in_tail: bool,
}

impl DetectorModel {
    /// Fits the model to `samples`; `None` below the policy's `min_runs` or `MIN_DAYS`.
    pub fn from_samples<'a>(
        measure: Measure,
        samples: impl Iterator<Item = &'a Sample>,
    ) -> Option<Self> {
        let mut runs: Vec<_> =
            samples.filter_map(|sample| Some((sample, sample.get_value(measure)?))).collect();
        let skips_manual = POLICY.retain_preferred_runs(&mut runs, |(sample, _)| sample.trigger);

        let mut residuals: Vec<_> = POLICY
            .sample_evenly(&runs)
            .map(|&(run, value)| LogPoint {
                day: run.day,
                hour: run.hour,
                log_value: measure.to_log_scale(value),
            })
            .collect();
        let points = residuals.clone();
        let seasonal_model = SeasonalModel::fit_points(&mut residuals)?;
        let daily_medians: Vec<_> = (residuals.chunk_by(|a, b| a.day == b.day))
            .filter_map(|day_points| compute_median(day_points.iter().map(|point| point.log_value)))
            .collect();
        if runs.len() < POLICY.min_runs || daily_medians.len() < MIN_DAYS {
            return None;
        }

        let (point_count, day_count) = (points.len() as f64, daily_medians.len() as f64);
        let stddev =
            compute_robust_stddev(residuals.iter().map(|point| point.log_value))?.max(MIN_STDDEV);
        // Only the variance of daily medians beyond the sampling variance is between-day variation.
        let sampling_variance = 2.2 * stddev.powi(2) * day_count / point_count;
        let between_day_stddev = (compute_robust_stddev(daily_medians.iter().copied())?.powi(2)
            - sampling_variance)
            .max(0.0)
            .sqrt();
        // Scores sum the runs, so their mean must not drift; slow runs skew it upwards.
        let clamp_limit = 2.5 * stddev;
        let skew = residuals
            .iter()
            .map(|point| point.log_value.clamp(-clamp_limit, clamp_limit))
            .sum::<f64>()
            / point_count;
        // With more runs per day, one slow day is more likely to cause a false alarm.
        let runs_per_day = runs.len() as f64 / day_count;
        let slow_day_margin =
            (2.2 + 0.2 * runs_per_day.ln()) * between_day_stddev * (1.0 + 8.0 / day_count);
        // A small sample of runs or days may be biased towards fast runs.
        let small_sample_penalty = 60.0 * stddev / point_count.powi(2) + 2.0 / day_count.powi(2);
        let values: Vec<_> = runs.iter().map(|&(_, value)| value).collect();
        let mut model = Self {
            seasonal: seasonal_model,
            stddev: stddev as f32,
            slack: (skew + slow_day_margin + small_sample_penalty) as f32,
            tail_share: None,
            runs_per_day: runs_per_day as f32,
            skips_manual,
            percentiles: Percentiles::from_values(&values)?,
        };
        let is_outlier =
            |point: &&LogPoint| model.compute_deviation(point.hour, point.log_value).is_in_tail;
        let outlier_count = points.iter().filter(is_outlier).count() as f64;
        let (prior_share, weight) = TAIL_PRIOR;
        let share =
            ((outlier_count + prior_share * weight) / (point_count + weight)).max(prior_share);
        model.tail_share = (points.len() >= MIN_RUNS_FOR_TAIL).then_some(share as f32);
        Some(model)
    }

    /// The deviation of a run with `log_value` at `hour` of the week.
    pub fn compute_deviation(&self, hour: u8, log_value: f64) -> Deviation {
        let expected_log_value = self.seasonal.predict_log_value(hour);
        let excess = log_value - expected_log_value;
        let min_excess = (MIN_SLOWDOWN_SECONDS / expected_log_value.exp()).ln_1p();
        // An unobserved day type, such as the first weekend, may be 50% slower without a
        // regression.
        let unseen_day_margin = if self.seasonal.has_seen(hour) { 0.0 } else { MIN_OUTLIER_EXCESS };
        let slack = f64::from(self.slack) + unseen_day_margin;
        Deviation {
            excess,
            threshold: (0.55 * self.stddev() + slack).max(MIN_SHIFT).max(min_excess),
            is_in_tail: excess
                > (2.0 * self.stddev() + slack).max(MIN_OUTLIER_EXCESS).max(min_excess),
        }
    }

    pub fn stddev(&self) -> f64 {
        self.stddev.into()
    }

    pub fn tail_share(&self) -> Option<f64> {
        self.tail_share.map(f64::from)
    }

    pub fn runs_per_day(&self) -> f64 {
        self.runs_per_day.into()
    }
}

/// A robust standard deviation about zero. The median alone would ignore a second mode, such as a
/// cold start in one run of three.
fn compute_robust_stddev(residuals: impl Iterator<Item = f64> + Clone) -> Option<f64> {
    let magnitudes = residuals.map(f64::abs);
    Some(
        (compute_median(magnitudes.clone())? / 0.6745)
            .max(compute_quantile(magnitudes, 0.85)? / 1.6),
    )
}
