//! The workspaces and pipelines that are monitored.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{EnumIter, EnumString, IntoStaticStr};

use super::{CapacityId, Layers, PipelineId, PipelineKey, Seconds, WorkspaceId};

/// The `pipeline` label of a workspace's pipelines that have no dedicated series.
pub const AGGREGATED_LABEL: &str = "(other)";
/// The `pipeline` label of a workspace's sessions that no pipeline started.
pub const NO_PIPELINE_LABEL: &str = "(none)";

/// A monitored workspace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Workspace {
    pub id: WorkspaceId,
    /// Its display name in Fabric, which the config matches.
    pub name: String,
    /// Its name in metrics and pages: `name`, made unique.
    pub label: String,
    pub capacity: Option<CapacityId>,
    /// Runs that end at or after this time are counted. Earlier runs are history.
    pub counting_from: Timestamp,
    /// The time of the latest pipeline listing. While `None`, no pipeline is known to be absent.
    pub discovered_at: Option<Timestamp>,
    /// The number of times that a source dropped runs before they were read.
    pub history_gaps: u64,
}

/// A period in which a workspace's capacity was paused, so that no run could start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CapacityPause {
    /// The time at which Fabric first reported the pause.
    pub since: Timestamp,
    /// The time at which Fabric last reported the pause.
    pub confirmed_at: Timestamp,
    pub next_probe_at: Timestamp,
    /// The API that last reported it.
    pub route: ProbeRoute,
    /// Whether the capacity has been observed active after `confirmed_at`.
    pub has_ended: bool,
}

/// An API that may report a pause. Which ones do is undocumented, so they are tried in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, EnumIter, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProbeRoute {
    /// A pipeline's job instances.
    JobInstances,
    /// A run's activities.
    ActivityRuns,
    /// The workspace's pipelines.
    Items,
    /// The workspace's Livy sessions.
    LivySessions,
}

/// A pipeline, whose identity persists across renames and redeployments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pipeline {
    pub key: PipelineKey,
    /// Its current item ID.
    pub id: PipelineId,
    pub workspace: WorkspaceId,
    /// Its display name in Fabric, which the config matches.
    pub name: String,
    /// Its name in metrics and pages: `name`, made unique within the workspace.
    pub label: String,
    /// The time at which it was first missing from the item list.
    pub deleted_at: Option<Timestamp>,
    pub series: SeriesMode,
    /// The time of the latest job instance listing. Deadlines use it to detect stale data.
    pub listed_at: Option<Timestamp>,
    /// The end of its latest completed run.
    pub last_success: Option<Timestamp>,
    /// The end of its latest completed or failed run.
    pub last_end: Option<Timestamp>,
    /// The duration of that run.
    pub last_duration: Option<Seconds>,
    /// The layers of the latest such run whose detail fetch has succeeded or been abandoned.
    pub last_layers: Option<Layers>,
    /// The start of its oldest run in progress.
    pub running_since: Option<Timestamp>,
}

impl Pipeline {
    /// `listed_at`, unless it is after `now` and so predates a backward step of the clock.
    pub fn get_listing_time(&self, now: Timestamp) -> Option<Timestamp> {
        self.listed_at.filter(|&listed_at| listed_at <= now)
    }
}

/// Selects the series in which a pipeline's runs are counted, which bounds the cardinality.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum SeriesMode {
    /// Not assigned yet. Its metrics are stored but not exported.
    #[strum(serialize = "undecided")]
    Unassigned,
    /// It has its own counters and histograms.
    #[strum(serialize = "detailed")]
    Dedicated,
    /// It is counted in its workspace's `pipeline="(other)"` series.
    #[strum(serialize = "pooled")]
    Aggregated,
}
