//! The part of a run's activities that `require: no_failed_activities` depends on.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Interval, RunId, WorkspaceId};

/// The outcomes that were fetched for one pipeline's deadlines, by run.
pub type ActivityOutcomes = BTreeMap<RunId, ActivityOutcome>;

/// Whether a run's own activities failed, and which child runs it waited for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ActivityOutcome {
    /// Whether the last attempt of any activity failed.
    pub has_failed_activity: bool,
    /// Whether it waited for a child run whose ID Fabric did not report.
    pub has_unidentified_child: bool,
    /// The start time of its last activity.
    pub last_start: Option<Timestamp>,
    /// The child runs of its successful activities.
    pub children: Vec<RunAddress>,
}

/// The parameters needed to fetch a run's activities.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunAddress {
    pub id: RunId,
    /// Its workspace, unless it is the parent's.
    pub workspace: Option<WorkspaceId>,
    /// The run's time range. For a child run, that of the activity that started it.
    #[serde(rename = "during")]
    pub period: Interval,
    /// Whether it is a child whose parent's input does not say if the parent waited for it.
    pub may_be_detached: bool,
}

/// The latest attempt to fetch a pipeline's outcomes, if it fetched none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StalledCheck {
    /// The time at which the attempt ended.
    pub at: Timestamp,
    /// Whether a paused capacity, in any workspace, was the only cause.
    pub is_paused: bool,
}

/// The progress of fetching one pipeline's activity outcomes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CheckProgress {
    /// This pipeline's latest attempt, if it stalled.
    pub stalled_check: Option<StalledCheck>,
    /// The time of the latest fetched outcome of any pipeline. All pipelines share one queue.
    pub last_fetch_at: Option<Timestamp>,
}
