//! Per-pipeline settings.

use jiff::Timestamp;

use super::MaintenanceSchedule;

/// The merged settings of all `pipelines` entries that match one pipeline.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PipelineSettings {
    /// Whether the pipeline has its own counters and histograms regardless of the series limit.
    pub is_detailed: bool,
    /// Runs before this time are excluded from baselines.
    pub baseline_since: Option<Timestamp>,
    /// Runs in these windows are excluded from regression scores and baselines.
    pub maintenance: MaintenanceSchedule,
}
