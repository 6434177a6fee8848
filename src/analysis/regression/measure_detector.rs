//! The detector's state for one measure of one pipeline.

use std::collections::VecDeque;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::cusum::CusumPair;
use super::model::{DetectorModel, POLICY, Percentiles};
use super::sample::{Measure, Sample};
use super::to_day_number;
use crate::analysis::baseline::HISTORY_DAYS;
use crate::model::{Interval, Seconds};

/// A baseline that covers fewer days is refitted daily instead of on Mondays.
const MIN_DAYS_FOR_WEEKLY_REFIT: i64 = 21;
/// The runs of a regression up to this length stay in the baseline. Medians are robust to one such
/// regression, and a weekly recurrence must become normal.
const MAX_RETAINED_REGRESSION: Seconds = Seconds::from_days(6);
/// The number of runs in the recent percentiles.
const RECENT_RUNS: usize = 20;

/// The start and the detection time of a regression.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RegressionPeriod {
    /// The end of the first slow run.
    pub since: Timestamp,
    /// The end of the run that opened the regression.
    pub opened: Timestamp,
}

/// The current percentiles and the open regression of one measure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MeasureSummary {
    /// Of the latest 20 runs; while a regression is open, only of those that belong to it.
    pub recent: Percentiles,
    /// Of the baseline runs; `None` while there are too few.
    pub baseline: Option<Percentiles>,
    pub open: Option<RegressionPeriod>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct MeasureDetector {
    baseline: Option<DetectorModel>,
    /// The day from which the next run refits the baseline.
    #[serde(rename = "relearn_on")]
    refit_day: Option<i64>,
    scores: CusumPair,
    open: Option<RegressionPeriod>,
    /// Closed regressions longer than `MAX_RETAINED_REGRESSION`. Their runs stay out of the
    /// baseline.
    closed: Vec<Interval>,
    /// The end, in Unix seconds, and the value of each of the latest runs.
    recent: VecDeque<(i64, Seconds)>,
}

impl MeasureDetector {
    pub fn add_sample(&mut self, measure: Measure, sample: &Sample, history: &[Sample]) {
        let Some(value) = sample.get_value(measure) else { return };
        if self.needs_refit(sample.end) {
            self.refit_baseline(measure, to_day_number(sample.end), history);
        }
        if !POLICY.prefers_trigger(sample.trigger)
            && self.baseline.as_ref().is_some_and(|baseline| baseline.skips_manual)
        {
            return;
        }
        if self.recent.len() >= RECENT_RUNS {
            self.recent.pop_front();
        }
        self.recent.push_back((sample.end.as_second(), value));

        let Some(baseline) = &self.baseline else { return };
        let deviation = baseline.compute_deviation(sample.hour, measure.to_log_scale(value));
        self.scores.add_deviation(measure, baseline, deviation, sample.end);
        match (self.open, self.scores.get_raised_since()) {
            (None, Some(since)) => self.open = Some(RegressionPeriod { since, opened: sample.end }),
            (Some(period), None) => {
                self.open = None;
                let slow_interval = Interval::new(period.since, sample.end);
                self.closed.extend(
                    (slow_interval.duration() > MAX_RETAINED_REGRESSION).then_some(slow_interval),
                );
            }
            _ => {}
        }
    }

    /// The baseline is frozen while a regression is open or a score is elevated.
    pub fn needs_refit(&self, end: Timestamp) -> bool {
        self.open.is_none()
            && !self.scores.is_elevated()
            && self.refit_day.is_none_or(|day| to_day_number(end) >= day)
    }

    pub fn get_open_regression(&self) -> Option<RegressionPeriod> {
        self.open
    }

    pub fn build_summary(&self) -> Option<MeasureSummary> {
        let since = self.open.map_or(i64::MIN, |period| period.since.as_second());
        let recent_values: Vec<_> =
            self.recent.iter().filter(|(end, _)| *end >= since).map(|&(_, value)| value).collect();
        Some(MeasureSummary {
            recent: Percentiles::from_values(&recent_values)?,
            baseline: self.baseline.as_ref().map(|baseline| baseline.percentiles),
            open: self.open,
        })
    }

    /// Uses only complete days, so that the result does not depend on the order of today's runs.
    fn refit_baseline(&mut self, measure: Measure, today: i64, history: &[Sample]) {
        let find_first_index =
            |day| history.partition_point(|sample| to_day_number(sample.end) < day);
        let first_day = today - HISTORY_DAYS.cast_signed();
        self.closed.retain(|period| to_day_number(period.end) >= first_day);
        let mut samples = history[find_first_index(first_day)..find_first_index(today)]
            .iter()
            .filter(|sample| sample.get_value(measure).is_some())
            .filter(|sample| !self.closed.iter().any(|period| period.contains(sample.end)))
            .peekable();
        let has_short_history = samples
            .peek()
            .is_none_or(|first_sample| today - first_sample.day < MIN_DAYS_FOR_WEEKLY_REFIT);
        // After a long regression there may be no other runs to fit.
        let fallback = self.baseline.take().filter(|_| !self.closed.is_empty());
        self.baseline = DetectorModel::from_samples(measure, samples).or(fallback);
        if self.baseline.is_none() {
            self.scores = CusumPair::default();
        }
        let next_monday = today - today.rem_euclid(7) + 7;
        self.refit_day = Some(if has_short_history { today + 1 } else { next_monday });
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn checkpoint_keeps_stored_field_names() {
        let score = json!({"fullness": 0.5, "raised": false, "since": "2026-10-05T05:00:00Z"});
        let checkpoint = json!({
            "baseline": {
                "pattern": {"overall": 6.5, "effects": [{}, {}, {}, {}], "has_seen": [true, false]},
                "spread": 0.125,
                "leeway": 0.25,
                "tail_share": null,
                "runs_per_day": 1.0,
                "skips_manual": true,
                "percentiles": {"p50": 600.0, "p95": 660.0},
            },
            "relearn_on": 20_734,
            "scores": {
                "level": score,
                "tail": score,
                "climb": [2, 0.5],
                "shift": 0.0,
                "last_was_in_tail": false,
            },
            "open": null,
            "closed": [],
            "recent": [[1_791_176_400, 900.0]],
        });
        let detector: MeasureDetector = serde_json::from_value(checkpoint.clone()).unwrap();
        assert_eq!(json!(detector), checkpoint);
    }
}
