//! The `poll`, `sources`, `storage`, `metrics` and `cost` sections.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::scalars::{Delay, FilePath, define_scalars, parse_duration, parse_number};
use crate::model::Seconds;
use crate::model::policy::CostRates;

const MAX_HISTORY: Seconds = Seconds::from_days(3_650);
/// The default `poll.discovery` is at most this multiple of `poll.interval`.
const MAX_INTERVALS_PER_DISCOVERY: f64 = 30.0;

define_scalars! {
    PollInterval(Seconds): "string" =
        |text| parse_duration(text, Seconds::from(0.01)..=Seconds::from_days(1));
    HistoryDuration(Seconds): "string" = |text| parse_duration(text, Seconds::ZERO..=MAX_HISTORY);
    Retention(Seconds): "string" = |text| parse_duration(text, Seconds::new(1)..=MAX_HISTORY);
    InitialWindow(Seconds): "string" =
        |text| parse_duration(text, Seconds::ZERO..=Seconds::from_days(36_500));
    PipelineCount(usize): "integer" = |text| parse_number(text, 0..=1_000_000);
    CostRate(f64): "number" = |text| parse_number(text, 0.0..=1_000.0);
}

/// Polling intervals.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PollSection {
    /// The interval between polls for new runs.
    interval: Option<PollInterval>,
    /// The delay between the end of a run and the first request for its activities.
    settle: Option<Delay>,
    /// The interval between listings of workspaces and pipelines.
    discovery: Option<PollInterval>,
    /// How far back to read the runs of a newly discovered workspace.
    history: Option<HistoryDuration>,
}

/// The `poll` section, with defaults applied. `interval` and `discovery` are never zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PollConfig {
    pub interval: Seconds,
    pub settle: Seconds,
    pub discovery: Seconds,
    pub history: Seconds,
}

impl From<PollSection> for PollConfig {
    fn from(section: PollSection) -> Self {
        let interval = section.interval.map_or(Seconds::new(30), |interval| interval.0);
        let default_discovery =
            Seconds::from_minutes(15).min(interval.mul_f64(MAX_INTERVALS_PER_DISCOVERY));
        Self {
            interval,
            settle: section.settle.map_or(Seconds::new(60), |delay| delay.0),
            discovery: section.discovery.map_or(default_discovery, |interval| interval.0),
            history: section.history.map_or(Seconds::from_days(56), |duration| duration.0),
        }
    }
}

impl Default for PollConfig {
    fn default() -> Self {
        PollSection::default().into()
    }
}

/// Switches for the optional data sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SourcesConfig {
    /// List standalone Spark sessions.
    pub spark_sessions: bool,
    /// Read warehouse queries from the monitoring database.
    pub warehouse: bool,
    /// Read the activity log from the monitoring database.
    pub activity_log: bool,
}

impl Default for SourcesConfig {
    fn default() -> Self {
        Self { spark_sessions: true, warehouse: true, activity_log: true }
    }
}

/// The location and retention of the ledger.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StorageConfig {
    /// The ledger's directory, on a local or block volume.
    #[serde(deserialize_with = "FilePath::deserialize_inner")]
    pub path: PathBuf,
    /// How long a run is stored after it ends.
    #[serde(deserialize_with = "Retention::deserialize_inner")]
    #[schemars(with = "Retention")]
    pub retention: Seconds,
}

impl Default for StorageConfig {
    fn default() -> Self {
        Self { path: "data".into(), retention: Seconds::from_days(90) }
    }
}

/// Settings for counters and histograms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MetricsConfig {
    /// The number of pipelines that get their own counters and histograms without `detailed`.
    #[serde(deserialize_with = "PipelineCount::deserialize_inner")]
    #[schemars(with = "PipelineCount")]
    pub max_detailed_pipelines: usize,
    /// Count the runs that ended up to this long before their workspace was discovered.
    #[serde(deserialize_with = "InitialWindow::deserialize_inner")]
    #[schemars(with = "InitialWindow")]
    pub initial_window: Seconds,
}

impl Default for MetricsConfig {
    fn default() -> Self {
        Self { max_detailed_pipelines: 200, initial_window: Seconds::ZERO }
    }
}

/// Fabric's consumption rates, for cost estimates.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CostSection {
    /// CU-hours per throughput unit and hour of a copy activity.
    data_movement: Option<CostRate>,
    /// CU-hours per run of any other activity.
    orchestration: Option<CostRate>,
}

impl From<CostSection> for CostRates {
    fn from(section: CostSection) -> Self {
        let defaults = Self::default();
        Self {
            data_movement: section.data_movement.map_or(defaults.data_movement, |rate| rate.0),
            orchestration: section.orchestration.map_or(defaults.orchestration, |rate| rate.0),
        }
    }
}
