//! Seeded accuracy studies of the detector, the finish predictor and the p95 alert rules.
//!
//! The constants were tuned on seeds below 100. The seeds here are used only for reporting.

mod detector;
mod measurement;
mod nightly_pipelines;
pub mod p95_rule;
pub mod pipelines;
mod predictor;
mod reference_rule;

use detector::SampleSize;
use measurement::print_measurements;
use pipelines::Cadence;

const SEED: u64 = 1_000;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Study {
    /// False alarms and detection times of the regression detector.
    Detector,
    /// Precision and lead time of the `at_risk` deadline state.
    Predictor,
    /// False alarms and detection times of the p95 alert rules.
    P95Rule,
}

impl Study {
    /// Prints the measurements, and returns the names of those that miss their targets.
    pub fn run(self) -> Vec<String> {
        match self {
            Self::Detector => run_detector_study(),
            Self::Predictor => {
                print_measurements("Deadlines", &predictor::compute_measurements(SEED, 120, 30))
            }
            Self::P95Rule => p95_rule::run_study(),
        }
    }
}

fn run_detector_study() -> Vec<String> {
    let sizes = [
        SampleSize { steady_sample: (50, 365), slowed_count: 100 },
        SampleSize { steady_sample: (4, 365), slowed_count: 12 },
        SampleSize { steady_sample: (2, 182), slowed_count: 3 },
    ];
    let missed_targets = Cadence::ALL.into_iter().zip(sizes).flat_map(|(cadence, size)| {
        print_measurements(
            &format!("{cadence:?} runs"),
            &detector::compute_measurements(SEED, cadence, size),
        )
    });
    missed_targets.collect()
}

/// Runs the detector and predictor studies on a small sample, and returns the names of the
/// measurements that miss their targets by more than sampling error.
pub fn run_small_sample() -> Vec<String> {
    let mut measurements = detector::compute_measurements(
        SEED,
        Cadence::Daily,
        SampleSize { steady_sample: (3, 365), slowed_count: 5 },
    );
    measurements.extend(predictor::compute_measurements(SEED, 24, 20));
    print_measurements("Small sample", &measurements);
    measurements
        .into_iter()
        .filter(|measurement| measurement.is_beyond_sampling_error())
        .map(|measurement| measurement.name)
        .collect()
}
