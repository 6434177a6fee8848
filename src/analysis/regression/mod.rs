//! Detects lasting slowdowns in a pipeline's run history, even at one run per day.
//!
//! A [`Detector`] is a fold over completed runs in the order of their ends. It reads no clock, so
//! the same history always gives the same answer. `docs/regressions.md` explains the method.

mod cause;
mod cusum;
mod measure_detector;
mod model;
mod sample;
mod seasonal;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{EnumCount, IntoEnumIterator};

pub use cause::{GrownActivity, RegressionCause};
use measure_detector::MeasureDetector;
pub use measure_detector::{MeasureSummary, RegressionPeriod};
pub use model::{DETECTOR_HISTORY, Percentiles};
pub use sample::{Measure, Sample};

/// One pipeline's fitted baselines and accumulated evidence of a slowdown, per measure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Detector {
    tracks: [MeasureDetector; Measure::COUNT],
}

impl Detector {
    /// Processes the next run. `history` contains the preceding runs in order. Only those within
    /// [`DETECTOR_HISTORY`] are read, and only if [`Self::needs_refit`] is true for `sample`.
    pub fn add_sample(&mut self, sample: &Sample, history: &[Sample]) {
        for (detector, measure) in self.tracks.iter_mut().zip(Measure::iter()) {
            detector.add_sample(measure, sample, history);
        }
    }

    /// Whether `sample` triggers the refit of a baseline, which needs history.
    pub fn needs_refit(&self, sample: &Sample) -> bool {
        self.tracks.iter().zip(Measure::iter()).any(|(detector, measure)| {
            sample.get_value(measure).is_some() && detector.needs_refit(sample.end)
        })
    }

    /// The regression that is open in `measure`, if there is one.
    pub fn get_open_regression(&self, measure: Measure) -> Option<RegressionPeriod> {
        self.get_measure_detector(measure).get_open_regression()
    }

    /// The percentiles and open regression of `measure`; `None` if no run has a value for it.
    pub fn summarise_measure(&self, measure: Measure) -> Option<MeasureSummary> {
        self.get_measure_detector(measure).build_summary()
    }

    fn get_measure_detector(&self, measure: Measure) -> &MeasureDetector {
        &self.tracks[measure as usize]
    }
}

/// Days since the Monday before the Unix epoch, in UTC, so that all replicas agree.
fn to_day_number(instant: Timestamp) -> i64 {
    to_hour_number(instant).div_euclid(24)
}

fn to_hour_number(instant: Timestamp) -> i64 {
    const HOURS_FROM_MONDAY_TO_EPOCH: i64 = 3 * 24;
    instant.as_second().div_euclid(3_600) + HOURS_FROM_MONDAY_TO_EPOCH
}
