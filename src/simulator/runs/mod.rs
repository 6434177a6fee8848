//! The complete generated state of runs. Each API exposes a subset of it.

mod generate;
mod spark;
mod timeline;

use std::ops::Range;
use std::sync::Arc;

pub use self::timeline::RunTreeCache;
use super::ids::RunKey;
use super::tenant::{Cause, PipelineRef};
use super::time::Millis;

/// The final status of a run or an activity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Status {
    Completed,
    Failed,
    Cancelled,
    /// Skipped immediately, with no activities.
    Deduped,
    /// Never ends.
    Hung,
}

impl Status {
    /// The value of the `status` metric label.
    pub fn label(self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Deduped => "deduped",
            Self::Hung => "hung",
        }
    }

    /// The final `status` in the job scheduler API.
    pub(super) fn as_job_status(self) -> &'static str {
        match self {
            Self::Completed => "Completed",
            Self::Failed => "Failed",
            Self::Cancelled => "Cancelled",
            Self::Deduped => "Deduped",
            Self::Hung => "InProgress",
        }
    }

    /// The final `status` in the Data Factory and Livy APIs.
    pub(super) fn as_activity_status(self) -> &'static str {
        if self == Self::Completed { "Succeeded" } else { self.as_job_status() }
    }
}

/// A run and all its descendants, indexed by `RunKey::member_index`.
pub type RunTree = Arc<Vec<Run>>;

#[derive(Clone, Debug)]
pub struct Run {
    pub key: RunKey,
    pub pipeline: PipelineRef,
    /// Whether the run appears in job lists and in monitoring.
    pub is_listed: bool,
    pub status: Status,
    pub scheduled: Option<Millis>,
    /// When the run was submitted to the job scheduler.
    pub submitted_at: Millis,
    pub start: Millis,
    pub end: Millis,
    /// Whether Fabric omits the end time.
    pub is_end_omitted: bool,
    pub causes: Vec<Cause>,
    /// Sorted by start time.
    pub activities: Vec<Activity>,
    pub sessions: Vec<Session>,
}

impl Run {
    /// Clones the run without its causes, activities and sessions.
    pub fn clone_without_details(&self) -> Self {
        Self { causes: Vec::new(), activities: Vec::new(), sessions: Vec::new(), ..*self }
    }

    pub fn invoke_type(&self) -> &'static str {
        if self.scheduled.is_some() { "Scheduled" } else { "Manual" }
    }

    /// The end time that Fabric reports for the terminal run, if any.
    pub fn get_reported_end(&self) -> Option<Millis> {
        (!self.is_end_omitted && self.status != Status::Hung).then_some(self.end)
    }
}

#[derive(Clone, Debug)]
pub struct Activity {
    pub name: Arc<str>,
    pub activity_type: &'static str,
    pub status: Status,
    pub start: Millis,
    pub end: Millis,
    /// Identifies the loop iteration; 0 outside loops.
    pub iteration: u32,
    pub output: ActivityOutput,
}

impl Activity {
    pub fn get_error_code(&self) -> Option<&'static str> {
        (self.status == Status::Failed).then_some(match self.output {
            ActivityOutput::Spark(SparkOutput { session: None, .. }) => "430",
            _ => "2200",
        })
    }
}

/// The data from which an activity's `output` is formatted.
#[derive(Clone, Debug)]
pub enum ActivityOutput {
    /// A control activity, which does no work.
    Control,
    /// A deactivated activity, which never ran.
    Inactive,
    /// An interrupted activity, which has no output.
    Interrupted,
    Task {
        runtime_queue: Millis,
    },
    Sql {
        runtime_queue: Millis,
        query: Range<Millis>,
    },
    Copy(CopyOutput),
    Spark(SparkOutput),
    Child {
        member_index: usize,
        pipeline: PipelineRef,
    },
}

/// All durations are truncated to seconds.
#[derive(Clone, Copy, Debug)]
pub struct CopyOutput {
    pub duration: Millis,
    pub queue: Millis,
    pub pre_copy_script: Millis,
    pub first_byte: Millis,
    pub transfer: Millis,
    pub rows: u64,
    pub units: u32,
    pub connections: u32,
}

impl CopyOutput {
    /// Returns `units` times the duration, rounded up to at least one minute.
    pub fn compute_billed_unit_minutes(&self) -> f64 {
        f64::from(self.units) * (self.duration as f64 / 60_000.0).ceil().max(1.0)
    }
}

#[derive(Clone, Debug)]
pub struct SparkOutput {
    pub item: usize,
    /// The index in `Run::sessions`. `None` if the capacity rejected the session.
    pub session: Option<usize>,
    pub is_attached: bool,
    pub tag: Option<Arc<str>>,
}

#[derive(Clone, Debug)]
pub struct Session {
    pub item: usize,
    /// The index of the activity that created the session.
    pub creator_index: usize,
    pub is_shared: bool,
    pub status: Status,
    pub submitted_at: Millis,
    pub start: Millis,
    pub application_start: Millis,
    /// Sorted by start time.
    pub jobs: Vec<Range<Millis>>,
    pub end: Millis,
    /// The fraction of executor cores that ran tasks.
    pub efficiency: f64,
}

impl Session {
    pub fn compute_queue_time(&self) -> Millis {
        self.start - self.submitted_at
    }

    /// Returns the application time during which executors were idle.
    pub fn compute_executor_idle_time(&self) -> Millis {
        ((self.end - self.application_start) as f64 * (1.0 - self.efficiency) * 0.8) as Millis
    }
}
