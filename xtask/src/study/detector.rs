//! A study of the regression detector, compared with the reference PromQL rule.

use fabric_latency_exporter::analysis::regression::{Detector, Measure, Sample};
use fabric_latency_exporter::analysis::stats::compute_quantile;
use rand::RngExt;
use rand_pcg::Pcg64Mcg;
use strum::IntoEnumIterator;

use super::measurement::{Measurement, Target, run_in_parallel};
use super::pipelines::{Cadence, KINDS, SyntheticPipeline};
use super::reference_rule::ReferenceRule;

const WARM_UP_DAYS: u32 = 56;
const DAILY_SIGMA: f64 = 0.08;

/// The sample sizes for one cadence.
#[derive(Clone, Copy)]
pub struct SampleSize {
    /// Unchanged pipelines per kind, and the days simulated after the warm-up.
    pub steady_sample: (u64, u32),
    /// Pipelines of each kind that are slowed down.
    pub slowed_count: u64,
}

/// One pipeline, evaluated by the detector and by the reference rule.
#[derive(Clone)]
struct Trial {
    pipeline: SyntheticPipeline,
    history: Vec<Sample>,
    detector: Detector,
    rule: ReferenceRule,
    is_rule_firing: bool,
}

/// After one run: whether each measure's regression is open, and then whether the rule fires.
type Alarms = [bool; 6];
const DURATION_INDEX: usize = 0;
const RULE_INDEX: usize = 5;

impl Trial {
    fn new(pipeline: SyntheticPipeline) -> Self {
        let (detector, rule) = Default::default();
        Self { pipeline, history: Vec::new(), detector, rule, is_rule_firing: false }
    }

    fn get_alarms(&self) -> Alarms {
        let mut alarms = [self.is_rule_firing; 6];
        for (alarm, measure) in alarms.iter_mut().zip(Measure::iter()) {
            *alarm = self.detector.get_open_regression(measure).is_some();
        }
        alarms
    }

    /// The alarms after each run of the next `day_count` days.
    fn simulate_days(
        &mut self,
        day_count: u32,
        get_slowdown: impl Fn(u32, &mut Pcg64Mcg) -> f64,
    ) -> Vec<Alarms> {
        let mut alarms = Vec::new();
        for day in 0..day_count {
            for sample in self.pipeline.generate_day(|rng| get_slowdown(day, rng)) {
                self.detector.add_sample(&sample, &self.history);
                self.history.push(sample);
                let duration = sample.get_value(Measure::Duration).unwrap();
                self.is_rule_firing = self.rule.observe_run(sample.end, duration);
                alarms.push(self.get_alarms());
            }
        }
        alarms
    }

    /// How many times each alarm was raised in `day_count` days of normal runs.
    fn count_false_alarms(&mut self, day_count: u32) -> [u32; 6] {
        let (mut previous_alarms, mut counts) = (self.get_alarms(), [0; 6]);
        for alarms in self.simulate_days(day_count, |_, _| 1.0) {
            for ((count, was_raised), is_raised) in
                counts.iter_mut().zip(previous_alarms).zip(alarms)
            {
                *count += u32::from(is_raised && !was_raised);
            }
            previous_alarms = alarms;
        }
        counts
    }
}

/// Computes all measurements for `cadence`.
pub fn compute_measurements(seed: u64, cadence: Cadence, size: SampleSize) -> Vec<Measurement> {
    let mut measurements = measure_false_alarms(seed, cadence, size, 0.0, [0.2, 0.5]);
    measurements.extend(measure_false_alarms(seed + 1, cadence, size, DAILY_SIGMA, [0.5, 1.5]));
    measurements.extend(measure_detection(seed + 2, cadence, size));
    measurements
}

fn measure_false_alarms(
    seed: u64,
    cadence: Cadence,
    size: SampleSize,
    daily_sigma: f64,
    limits: [f64; 2],
) -> Vec<Measurement> {
    let (pipelines_per_kind, day_count) = size.steady_sample;
    let counts = run_in_parallel(pipelines_per_kind * KINDS, |index| {
        let mut trial = Trial::new(
            SyntheticPipeline::new(seed, cadence, index).with_daily_sigma(daily_sigma).with_waits(),
        );
        [trial.count_false_alarms(WARM_UP_DAYS), trial.count_false_alarms(day_count)]
    });
    let compute_yearly_rate = |period_index: usize, alarm_indices: std::ops::Range<usize>| {
        let total: u32 =
            counts.iter().flat_map(|count| &count[period_index][alarm_indices.clone()]).sum();
        f64::from(total) * 365.0
            / f64::from([WARM_UP_DAYS, day_count][period_index])
            / counts.len() as f64
    };
    let format_name =
        |prefix| format!("{prefix}{}", if daily_sigma > 0.0 { ", with daily noise" } else { "" });
    vec![
        Measurement::new(
            format_name("False alarms a year, duration"),
            compute_yearly_rate(1, DURATION_INDEX..1),
        )
        .with_reference(compute_yearly_rate(1, RULE_INDEX..6))
        .with_target(Target::AtMost(limits[0])),
        Measurement::new(
            format_name("False alarms a year, five measures"),
            compute_yearly_rate(1, DURATION_INDEX..RULE_INDEX),
        )
        .with_target(Target::AtMost(limits[1])),
        Measurement::new(
            format_name("The same in the first eight weeks"),
            compute_yearly_rate(0, DURATION_INDEX..RULE_INDEX),
        ),
    ]
}

/// Results for one slowed pipeline. Each pair is the detector's, then the reference rule's.
struct DetectionOutcome {
    /// Runs until the alarm, for +30%, +50%, +100% and a slow tail; then days, for a gradual drift.
    detection_times: [[f64; 2]; 5],
    is_open_on_day_56: [bool; 2],
    is_closed_after_peak: [bool; 2],
}

fn measure_detection(seed: u64, cadence: Cadence, size: SampleSize) -> Vec<Measurement> {
    let outcomes = run_in_parallel(size.slowed_count * KINDS, |index| {
        let mut trial = Trial::new(SyntheticPipeline::new(seed, cadence, index));
        trial.count_false_alarms(WARM_UP_DAYS);
        simulate_slowdowns(&trial, cadence)
    });
    let build_detection_measurement = |name: &str, change_index: usize, quantile| {
        let get_quantile = |method: usize| {
            compute_quantile(
                outcomes.iter().map(|outcome| outcome.detection_times[change_index][method]),
                quantile,
            )
            .unwrap()
        };
        Measurement::new(name, get_quantile(0)).with_reference(get_quantile(1))
    };
    let build_share_measurement = |name: &str, get_flags: fn(&DetectionOutcome) -> [bool; 2]| {
        let count_outcomes = |method: usize| {
            outcomes.iter().filter(|outcome| get_flags(outcome)[method]).count() as f64
        };
        let compute_percent = |method| 100.0 * count_outcomes(method) / outcomes.len() as f64;
        Measurement::new(name, compute_percent(0))
            .with_reference(compute_percent(1))
            .with_target(Target::AtLeast(99.0))
    };
    vec![
        build_detection_measurement("Runs to catch +30%, median", 0, 0.5),
        build_detection_measurement("Runs to catch +50%, median", 1, 0.5),
        build_detection_measurement("Runs to catch +50%, nine times in ten", 1, 0.9)
            .with_target(Target::AtMost([10.0, 18.0, 25.0][cadence as usize])),
        build_detection_measurement("Runs to catch +100%, median", 2, 0.5),
        build_detection_measurement("Runs to catch one run in five doubling, median", 3, 0.5),
        build_detection_measurement("Days to catch +1.5% a day, median", 4, 0.5),
        build_share_measurement("A lasting +50% open on day 56, %", |outcome| {
            outcome.is_open_on_day_56
        }),
        build_share_measurement("Closed within 14 days of a four-day peak, %", |outcome| {
            outcome.is_closed_after_peak
        }),
    ]
}

fn simulate_slowdowns(trial: &Trial, cadence: Cadence) -> DetectionOutcome {
    let select_compared_alarms = |alarms: Alarms| [alarms[DURATION_INDEX], alarms[RULE_INDEX]];
    let count_runs_to_alarm = |alarms: &[Alarms]| {
        let find_first_alarm =
            |method| alarms.iter().position(|flags| flags[method]).map(|index| index as f64 + 1.0);
        [DURATION_INDEX, RULE_INDEX]
            .map(|method| find_first_alarm(method).unwrap_or(Measurement::NEVER))
    };
    let trial_days = [56, 14, 3][cadence as usize];
    let lasting_alarms = trial.clone().simulate_days(56, |_, _| 1.5);
    let sample_tail_factor = |_, rng: &mut Pcg64Mcg| if rng.random_bool(0.2) { 2.0 } else { 1.0 };
    let drift_run_counts = count_runs_to_alarm(
        &trial.clone().simulate_days(35, |day, _| 1.015_f64.powi(day as i32 + 1)),
    );
    let peak_run_count = 4 * cadence.runs_per_day() as usize;
    let peak_alarms = trial.clone().simulate_days(4 + 14, |day, _| if day < 4 { 2.5 } else { 1.0 });
    DetectionOutcome {
        detection_times: [
            count_runs_to_alarm(&trial.clone().simulate_days(trial_days, |_, _| 1.3)),
            count_runs_to_alarm(&lasting_alarms),
            count_runs_to_alarm(&trial.clone().simulate_days(trial_days, |_, _| 2.0)),
            count_runs_to_alarm(&trial.clone().simulate_days(trial_days, sample_tail_factor)),
            drift_run_counts
                .map(|run_count| (run_count / f64::from(cadence.runs_per_day())).ceil()),
        ],
        is_open_on_day_56: select_compared_alarms(*lasting_alarms.last().unwrap()),
        is_closed_after_peak: [DURATION_INDEX, RULE_INDEX].map(|method| {
            let raised_index = peak_alarms.iter().position(|alarms| alarms[method]);
            raised_index.is_none_or(|raised_index| {
                peak_alarms[raised_index.max(peak_run_count)..].iter().any(|alarms| !alarms[method])
            })
        }),
    }
}
