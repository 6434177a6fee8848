//! A seeded study of the p95 rules, on the same synthetic pipelines as the detector study.
//!
//! Their durations are used as start delays. The thresholds were tuned on other seeds.

pub mod model;

use std::ops::Range;

use fabric_latency_exporter::analysis::regression::Measure;
use itertools::Itertools;
use rand::RngExt;

use crate::study::measurement::{Measurement, Target, print_measurements, run_in_parallel};
use crate::study::pipelines::{Cadence, KINDS, SyntheticPipeline};
use model::{DAY, HOUR, STEP_SECONDS, ScrapeHistory};

pub const SEED: u64 = 3_000;
/// Days before a change, and before false alarms are counted.
const WARM_UP_DAYS: usize = 14;
pub const DAILY_SIGMA: f64 = 0.08;

/// Simulates `day_count` days of scrapes. On `slow_days`, `slow_share` of the runs take twice as
/// long.
pub fn simulate_scrapes(
    mut pipeline: SyntheticPipeline,
    day_count: usize,
    slow_days: Range<usize>,
    slow_share: f64,
) -> ScrapeHistory {
    let runs = (0..day_count).flat_map(|day| {
        let slow_share = if slow_days.contains(&day) { slow_share } else { 0.0 };
        pipeline.generate_day(|rng| if rng.random_bool(slow_share) { 2.0 } else { 1.0 })
    });
    let runs = runs.collect_vec();
    let midnight = runs[0].end.as_second() / 86_400 * 86_400;
    let waits = runs.iter().map(|run| {
        let step = (run.end.as_second() - midnight) / STEP_SECONDS + 1;
        (step as usize, run.get_value(Measure::Duration).unwrap().as_f64())
    });
    ScrapeHistory::from_observations(waits, day_count * DAY)
}

fn measure_false_alarm_rate(cadence: Cadence, pipeline_count: u64, daily_sigma: f64) -> f64 {
    let alarm_counts = run_in_parallel(pipeline_count, |index| {
        let pipeline = SyntheticPipeline::new(SEED, cadence, index).with_daily_sigma(daily_sigma);
        let firing_states =
            simulate_scrapes(pipeline, WARM_UP_DAYS + 365, 0..0, 0.0).evaluate_rule();
        firing_states[WARM_UP_DAYS * DAY..]
            .array_windows()
            .filter(|pair| **pair == [false, true])
            .count()
    });
    alarm_counts.into_iter().sum::<usize>() as f64 / pipeline_count as f64
}

/// Returns the share of pipelines whose change fires the alert within a week, and the median hours
/// until it does.
fn measure_detection(cadence: Cadence, pipeline_count: u64, slow_share: f64) -> (f64, f64) {
    let steps = run_in_parallel(pipeline_count, |index| {
        let pipeline = SyntheticPipeline::new(SEED + 1, cadence, index);
        let firing_states =
            simulate_scrapes(pipeline, WARM_UP_DAYS + 7, WARM_UP_DAYS..usize::MAX, slow_share)
                .evaluate_rule();
        firing_states[WARM_UP_DAYS * DAY..].array_windows().position(|pair| *pair == [false, true])
    });
    let steps = steps.into_iter().flatten().sorted().collect_vec();
    (steps.len() as f64 / pipeline_count as f64, (steps[steps.len() / 2] + 1) as f64 / HOUR as f64)
}

/// Prints the measurements, and returns the names of those that miss their targets.
pub fn run_study() -> Vec<String> {
    let sizes = [(Cadence::Hourly, 6 * KINDS), (Cadence::FiveMinute, 3 * KINDS)];
    let missed_targets = sizes.into_iter().flat_map(|(cadence, pipeline_count)| {
        let build_false_alarm_measurement = |name, daily_sigma| {
            Measurement::new(name, measure_false_alarm_rate(cadence, pipeline_count, daily_sigma))
                .with_target(Target::AtMost(2.0))
        };
        let (detected_share, median_hours) = measure_detection(cadence, 20 * KINDS, 1.0);
        let measurements = [
            build_false_alarm_measurement("False alarms per pipeline-year", 0.0),
            build_false_alarm_measurement("  with day-to-day noise", DAILY_SIGMA),
            Measurement::new("Doubled p95 caught, %", 100.0 * detected_share)
                .with_target(Target::AtLeast(95.0)),
            Measurement::new("  median hours", median_hours),
            Measurement::new(
                "One run in five doubled caught, %",
                100.0 * measure_detection(cadence, 20 * KINDS, 0.2).0,
            ),
        ];
        print_measurements(&format!("The p95 rule, {cadence:?} runs"), &measurements)
    });
    missed_targets.collect()
}
