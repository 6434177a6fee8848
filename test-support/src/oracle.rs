//! Comparing a scrape with the totals that the simulator's oracle computes.

use std::collections::BTreeMap;
use std::ops::Range;

use fabric_latency_exporter::simulator::{ExpectedTotals, Tenant};
use itertools::Itertools;
use jiff::Timestamp;

use crate::scrape::Scrape;

/// The metric families that the oracle computes.
const COUNTER_FAMILIES: [&str; 11] = [
    "start_delay_seconds",
    "idle_share_ratio",
    "queued_duration_seconds",
    "hc_reuse_ratio",
    "run_duration_seconds",
    "runs",
    "hc_notebooks",
    "layer_seconds",
    "spark_phase_seconds",
    "copy_seconds",
    "cu_seconds",
];

/// Workspace, pipeline, sample name, and the value of its remaining label.
pub type CounterKey = (String, String, String, String);

/// Every count, sum and counter of the pipelines in a scrape.
pub fn collect_counters(scrape: &Scrape) -> BTreeMap<CounterKey, f64> {
    let is_counter = |name: &str| {
        let parts = name.strip_prefix("fabric_pipeline_").and_then(|name| name.rsplit_once('_'));
        parts.is_some_and(|(family, suffix)| {
            COUNTER_FAMILIES.contains(&family) && suffix != "bucket"
        })
    };
    let lines = scrape.0.iter().filter(|line| is_counter(&line.name));
    lines
        .filter(|line| line.labels["pipeline"] != "(none)")
        .map(|line| {
            let mut labels = line.labels.clone();
            let [workspace, pipeline] =
                ["workspace", "pipeline"].map(|name| labels.remove(name).unwrap());
            ((workspace, pipeline, line.name.clone(), labels.into_values().join(",")), line.value)
        })
        .collect()
}

/// The expected counters, from `totals` by workspace and pipeline.
pub fn compute_expected_counters(
    totals: impl IntoIterator<Item = ((String, String), ExpectedTotals)>,
) -> BTreeMap<CounterKey, f64> {
    let mut counters = BTreeMap::new();
    for ((workspace, pipeline), totals) in totals {
        for sample in totals.to_samples() {
            let label = sample.label.map_or("", |(_, value)| value).to_owned();
            let key = (workspace.clone(), pipeline.clone(), sample.name, label);
            *counters.entry(key).or_default() += sample.value;
        }
    }
    counters
}

/// One line for each sample that differs between `actual` and `expected`. An absent sample is zero.
pub fn list_differences(
    actual: &BTreeMap<CounterKey, f64>,
    expected: &BTreeMap<CounterKey, f64>,
) -> Vec<String> {
    (actual.keys().chain(expected.keys()).unique())
        .map(|key| (key, [actual, expected].map(|side| side.get(key).copied().unwrap_or(0.0))))
        .filter(|(_, [actual, expected])| (actual - expected).abs() > 1e-4 + expected * 1e-9)
        .map(|(key, [actual, expected])| format!("{key:?}: {actual}, expected {expected}"))
        .collect()
}

/// Asserts that the scrape has counted exactly the runs that ended in `ended`.
#[track_caller]
pub fn assert_matches_oracle(scrape: &Scrape, tenant: &Tenant, ended: Range<Timestamp>) {
    let expected_counters = compute_expected_counters(tenant.compute_totals(ended));
    assert!(expected_counters.values().any(|&value| value > 0.0), "no run ended in the period");
    let mismatches = list_differences(&collect_counters(scrape), &expected_counters);
    assert!(
        mismatches.is_empty(),
        "{} samples differ:\n{}",
        mismatches.len(),
        mismatches.iter().take(40).join("\n")
    );
}

/// Asserts that `expected` is positive and that `actual` is within 0.001 of it.
#[track_caller]
pub fn assert_close(actual: f64, expected: f64) {
    assert!(expected > 0.0 && (actual - expected).abs() < 1e-3, "{actual}, expected {expected}");
}

/// The sum of the samples of `name` that have `labels`.
pub fn sum_samples(scrape: &Scrape, name: &str, labels: &[(&str, &str)]) -> f64 {
    scrape.select_samples(name, labels).iter().map(|line| line.value).sum()
}
