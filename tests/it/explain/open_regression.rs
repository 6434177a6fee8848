//! The baseline while the detector has an open regression.

use fabric_latency_exporter::analysis::baseline::{Baseline, BaselineRuns, OpenRegression};
use fabric_latency_exporter::analysis::regression::Measure;
use fabric_latency_exporter::model::policy::PipelineSettings;
use fabric_latency_exporter::model::{Layer, Run, Seconds};

use super::builders::{DAY, build_scheduled_run, to_timestamp};

/// One run a day, which takes 600 s before day 20 and 1,200 s from then on.
fn build_history(day_count: i64) -> Vec<Run> {
    let build_run = |day: i64| {
        let duration = if day < 20 { 600 } else { 1200 };
        build_scheduled_run(day * DAY - 3, day * DAY, day * DAY + duration)
    };
    (0..day_count).map(build_run).collect()
}

fn build_regression(measure: Measure, day: i64, median_seconds: u64) -> OpenRegression {
    OpenRegression {
        measure,
        since: to_timestamp(day * DAY + 1200),
        baseline_median: Seconds::new(median_seconds),
    }
}

fn compute_baseline(history: &[Run], day: usize, regressions: &[OpenRegression]) -> Baseline {
    let settings = PipelineSettings::default();
    Baseline::new(
        &BaselineRuns::select_for_run(&history[day], history, &settings, regressions),
        &[],
    )
}

#[test]
fn detector_start_and_median_override_estimates_at_any_regression_age() {
    let (history, regression) = (build_history(100), build_regression(Measure::Duration, 21, 610));
    let settings = PipelineSettings::default();
    let page_selection =
        BaselineRuns::select_for_day_type(false, &history, &settings, &[regression]);
    let run_baselines = [21, 30, 99].map(|day| compute_baseline(&history, day, &[regression]));
    for baseline in run_baselines.into_iter().chain([Baseline::new(&page_selection, &[])]) {
        assert!(baseline.is_from_detector);
        assert_eq!(baseline.slower_since, Some(regression.since));
        assert_eq!(baseline.duration.unwrap().median, regression.baseline_median);
        assert!(baseline.period.unwrap().end < to_timestamp(21 * DAY));
    }
}

#[test]
fn run_before_the_regression_keeps_its_own_baseline() {
    let regression = build_regression(Measure::Duration, 20, 610);
    let baseline = compute_baseline(&build_history(30), 19, &[regression]);
    assert_eq!((baseline.is_from_detector, baseline.slower_since), (false, None));
    assert_eq!(baseline.duration.unwrap().median, Seconds::new(600));
}

#[test]
fn each_regression_sets_its_own_median_and_duration_sets_since() {
    let regressions = [
        build_regression(Measure::StartDelay, 15, 7),
        build_regression(Measure::Queued, 16, 90),
        build_regression(Measure::Duration, 20, 610),
    ];
    let baseline = compute_baseline(&build_history(30), 29, &regressions);
    assert_eq!(baseline.slower_since, Some(regressions[2].since));
    assert_eq!(baseline.get_layer_medians().get(Layer::StartDelay), Some(Seconds::new(7)));
    // The `queued` measure excludes Copy queues, so it does not describe the layer.
    assert_eq!(baseline.get_layer_medians().get(Layer::Queued), None);
}

#[test]
fn growth_is_measured_from_comparable_runs_whatever_the_detector_median() {
    for (detector_median, expected_text) in [
        (300, "5m 00s, or 10m 00s for comparable runs"),
        (610, "10m 10s"),
        (7_200, "2h 00m, or 10m 00s for comparable runs"),
    ] {
        let regression = build_regression(Measure::Duration, 20, detector_median);
        let stats = compute_baseline(&build_history(30), 29, &[regression]).duration.unwrap();
        assert_eq!(stats.median, Seconds::new(detector_median));
        assert_eq!(stats.format_medians(), expected_text);
        assert_eq!(stats.compute_growth(Seconds::new(600)), None);
        assert_eq!(stats.compute_growth(Seconds::new(1200)), Some(Seconds::new(600)));
    }
}
