//! Cumulative sums (CUSUM) of the evidence for a slowdown.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::model::{DetectorModel, Deviation};
use super::sample::Measure;

/// The bounds of one run's increment to the level score, in standard deviations.
const STEP_BOUNDS: (f64, f64) = (-2.0, 1.6);
/// Below this standard deviation a slowdown is easy to detect, so the limit is raised.
const HIGH_STDDEV: f64 = 0.3;
/// The window, in runs, of the moving mean that estimates a slowdown's size.
const MOVING_MEAN_RUNS: u32 = 8;
/// The tail score tests whether this fraction of normal runs has become slow.
const TAIL_SHIFT: f64 = 0.2;
/// Above this fraction of its limit, a score postpones the refit of the baseline.
const FREEZE_THRESHOLD: f32 = 0.25;

/// Two cumulative sums: `level` detects a shift of the median, and `tail` a shift of only the p95.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct CusumPair {
    level: Cusum,
    tail: Cusum,
    /// The count and the moving mean excess of the runs since the level score left zero.
    #[serde(rename = "climb")]
    moving_mean: (u32, f32),
    /// The moving mean when the level score was last at its limit: the size of the slowdown.
    shift: f32,
    last_was_in_tail: bool,
}

impl CusumPair {
    /// Adds the run that ended at `end`.
    pub fn add_deviation(
        &mut self,
        measure: Measure,
        model: &DetectorModel,
        deviation: Deviation,
        end: Timestamp,
    ) {
        // More runs per day give more chances of a false alarm, and the four wait measures share
        // one false alarm budget.
        let log_frequency = model.runs_per_day().ln();
        let measure_factor = if measure == Measure::Duration { 1.0 } else { 1.5 };
        let stddev_factor = (HIGH_STDDEV / model.stddev()).clamp(1.0, 1.25);
        let level_limit = measure_factor * stddev_factor * (5.0 + 1.1 * log_frequency);
        self.add_to_level(deviation, model.stddev(), level_limit, end);
        match model.tail_share() {
            Some(baseline_share) => self.add_to_tail(
                deviation,
                baseline_share,
                measure_factor * (8.5 + log_frequency),
                end,
            ),
            None => self.tail = Cusum::default(),
        }
    }

    /// The end of the slowdown's first run, while either score is raised.
    pub fn get_raised_since(&self) -> Option<Timestamp> {
        [&self.level, &self.tail]
            .iter()
            .filter(|score| score.raised)
            .filter_map(|score| score.since)
            .min()
    }

    /// Whether the latest runs may start a regression, and so must not enter the baseline.
    pub fn is_elevated(&self) -> bool {
        self.level.normalized_sum.max(self.tail.normalized_sum) > FREEZE_THRESHOLD
    }

    fn add_to_level(&mut self, deviation: Deviation, stddev: f64, limit: f64, end: Timestamp) {
        // Once the slowdown's size is known, a run below half of it counts as recovery.
        let reference = deviation.threshold.max(f64::from(self.shift) / 2.0);
        let step = ((deviation.excess - reference) / stddev).clamp(STEP_BOUNDS.0, STEP_BOUNDS.1);
        let (run_count, mean) = self.moving_mean;
        let run_count = (run_count + 1).min(MOVING_MEAN_RUNS);
        self.moving_mean = (run_count, mean + (deviation.excess as f32 - mean) / run_count as f32);
        if self.level.add_step(step, limit, end) {
            self.shift = self.moving_mean.1;
        } else if self.level.since.is_none() {
            (self.moving_mean, self.shift) = Default::default();
        }
    }

    /// Increments are log-likelihood ratios, so a pipeline with a high `baseline_share` of outliers
    /// needs more of them.
    fn add_to_tail(
        &mut self,
        deviation: Deviation,
        baseline_share: f64,
        limit: f64,
        end: Timestamp,
    ) {
        let shifted_share = baseline_share + TAIL_SHIFT * (1.0 - baseline_share);
        let step = match (deviation.is_in_tail, self.last_was_in_tail) {
            (false, _) => (1.0 - TAIL_SHIFT).ln(),
            (true, false) => (shifted_share / baseline_share).ln(),
            // Consecutive outliers are left to the level score, which recovers from a peak faster.
            (true, true) => 0.0,
        };
        self.tail.add_step(step, limit, end);
        self.last_was_in_tail = deviation.is_in_tail;
    }
}

/// A sum clamped between zero and a limit. It is raised from reaching the limit until zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Cusum {
    /// The sum as a fraction of the limit.
    #[serde(rename = "fullness")]
    normalized_sum: f32,
    raised: bool,
    /// The end of the run at which the sum last left zero.
    since: Option<Timestamp>,
}

impl Cusum {
    /// Adds `step`, and returns whether the sum has reached `limit`.
    fn add_step(&mut self, step: f64, limit: f64, end: Timestamp) -> bool {
        let normalized_sum = self.normalized_sum + (step / limit) as f32;
        let is_at_limit = normalized_sum >= 1.0;
        *self = if normalized_sum > 0.0 {
            Self {
                normalized_sum: normalized_sum.min(1.0),
                raised: self.raised || is_at_limit,
                since: self.since.or(Some(end)),
            }
        } else {
            Self::default()
        };
        is_at_limit
    }
}
