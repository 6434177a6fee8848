//! The health of each source, and the statistics of each task.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;
use strum::{Display, EnumIter, IntoStaticStr};

use super::WorkspaceId;

/// The status of every source since the process started.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Health {
    /// The workspace list, which also verifies the credentials. `None` before the first request.
    pub discovery: Option<SourceHealth>,
    /// The capacity events table, if one is configured and has been queried.
    pub capacity: Option<SourceHealth>,
    /// Set while the ledger cannot be written.
    pub ledger: Option<Diagnostic>,
    pub workspaces: BTreeMap<WorkspaceId, WorkspaceHealth>,
    /// The names in the config's `workspaces` that match no workspace.
    pub unmatched_workspaces: BTreeMap<String, Diagnostic>,
}

/// The status of one monitored workspace.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct WorkspaceHealth {
    /// `None` until a source has been selected.
    pub run_source: Option<RunSource>,
    /// Why `auto` is reading job instances instead of the monitoring database.
    pub fallback: Option<Diagnostic>,
    /// A source that has not been queried is absent, not down.
    pub sources: BTreeMap<Source, SourceHealth>,
    /// Whether runs from before the exporter's start are still being listed.
    pub reading_history: bool,
    /// While this is set, `sources` is empty: they are neither up nor down.
    pub capacity_paused: bool,
}

/// The source of a workspace's runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunSource {
    /// `ItemJobEventLogs` in the monitoring database.
    Monitoring,
    /// Job instances and schedules.
    Rest,
}

/// A kind of data that is read from a workspace.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display, EnumIter, IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Source {
    /// Pipelines and their runs.
    Runs,
    /// The activities of those runs.
    Activities,
    /// Livy sessions and the History Server.
    Spark,
    /// `WarehouseExecutions`. It is evidence only, and many workspaces have no such table.
    Warehouse,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct SourceHealth {
    pub last_success: Option<Timestamp>,
    /// The error of the latest attempt. `None` means that the source is up.
    pub problem: Option<Diagnostic>,
}

/// An error description for an operator. It never contains a payload or a secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    pub cause: String,
    /// The setting, role or action that resolves the error.
    pub remedy: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}. {}", self.cause, self.remedy)
    }
}

/// Cumulative statistics of the executions of one task.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct TaskStats {
    pub execution_count: u64,
    pub failure_count: u64,
    pub total_duration: Duration,
    /// Non-cumulative execution counts: one for each of [`Self::DURATION_BOUNDS`], then `+Inf`.
    pub bucket_counts: [u64; Self::DURATION_BOUNDS.len() + 1],
}

impl TaskStats {
    /// Inclusive upper bounds of the duration buckets, in seconds.
    pub const DURATION_BOUNDS: [f64; 4] = [0.1, 1.0, 10.0, 60.0];
}

/// [`TaskStats`] by task name. Clones share the statistics.
#[derive(Clone, Debug, Default)]
pub struct TaskStatsRegistry(Arc<Mutex<BTreeMap<&'static str, TaskStats>>>);

impl TaskStatsRegistry {
    /// Creates the entry of `task` with zero counts, unless it exists.
    pub fn register_task(&self, task: &'static str) {
        self.0.lock().entry(task).or_default();
    }

    pub fn record_execution(&self, task: &'static str, duration: Duration, has_failed: bool) {
        let bucket_index =
            TaskStats::DURATION_BOUNDS.partition_point(|&bound| bound < duration.as_secs_f64());
        let mut tasks = self.0.lock();
        let stats = tasks.entry(task).or_default();
        stats.execution_count += 1;
        stats.failure_count += u64::from(has_failed);
        stats.total_duration = stats.total_duration.saturating_add(duration);
        stats.bucket_counts[bucket_index] += 1;
    }

    pub fn get_snapshot(&self) -> BTreeMap<&'static str, TaskStats> {
        self.0.lock().clone()
    }
}
