//! Collects the samples of each metric. Nothing here depends on their encoding.

pub(super) mod capacities;
pub(super) mod deadlines;
pub(super) mod exporter;
mod pipelines;
#[cfg(target_os = "linux")]
mod process;
mod regressions;
pub(super) mod run_metrics;
mod stored;
pub(super) mod workspaces;

pub(super) use stored::StoredMetrics;

/// Returns `""` for `None`, which Prometheus treats as an absent label.
fn to_label_value(value: Option<impl ToString>) -> String {
    value.map_or_default(|value| value.to_string())
}
