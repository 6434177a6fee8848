//! Livy sessions, and the Spark applications inside them.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoStaticStr};

use super::{ItemId, LivyId, RunId, Seconds, WorkspaceId};

/// The session fields in the output of a notebook or Spark job activity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SparkOutput {
    /// The notebook or job definition that it ran.
    pub item: Option<ItemId>,
    /// That item's workspace. `None` means the pipeline's workspace.
    pub workspace: Option<WorkspaceId>,
    /// Its session. There is none if Spark never started.
    pub session: Option<LivyId>,
    /// Whether it created or attached to a high-concurrency session, if it used one.
    pub sharing: Option<SessionSharing>,
    /// The high-concurrency session tag.
    pub tag: Option<Arc<str>>,
    /// Whether the capacity rejected the submission (HTTP 430).
    pub rejected: bool,
}

impl SparkOutput {
    /// Returns its session, and whether it created that session or attached to it.
    pub fn get_session_use(&self) -> Option<SessionExecutions> {
        let session = self.session?;
        Some(match self.sharing {
            Some(SessionSharing::Attached) => SessionExecutions::Attached(session),
            Some(SessionSharing::Created) | None => SessionExecutions::Created(session),
        })
    }

    /// Whether it joined a session that another activity started.
    pub fn is_attached(&self) -> bool {
        matches!(self.get_session_use(), Some(SessionExecutions::Attached(_)))
    }

    /// Returns `sharing`, if it obtained a session.
    pub fn get_session_sharing(&self) -> Option<SessionSharing> {
        self.session.and(self.sharing)
    }

    /// Whether the capacity rejected it before it had a session.
    pub fn is_rejected_submission(&self) -> bool {
        self.rejected && self.session.is_none()
    }
}

/// An activity's role in a session, high-concurrency or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionExecutions {
    /// It created the session, so its duration includes the queue and start-up time.
    Created(LivyId),
    /// It attached to an existing session.
    Attached(LivyId),
}

/// How a notebook obtained its high-concurrency session.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SessionSharing {
    Created,
    Attached,
}

/// The item that a session is listed under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SparkItem {
    pub workspace: WorkspaceId,
    pub id: ItemId,
    pub kind: SparkItemKind,
}

/// The kinds of item that own sessions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SparkItemKind {
    Notebook,
    SparkJob,
    /// A lakehouse, for table maintenance and the Livy API.
    Lakehouse,
}

/// The initiator of a session, according to its Livy record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionOrigin {
    /// A scheduled or interactive notebook, and therefore not a pipeline.
    Standalone,
    /// A Spark job definition, whose record is the same whether or not a pipeline started it.
    Batch,
    /// Possibly or certainly a pipeline.
    MaybePipeline,
}

/// A Livy session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Session {
    pub id: LivyId,
    /// The item that it is listed under.
    pub item: Option<SparkItem>,
    pub origin: SessionOrigin,
    /// The job instance of its item that it belongs to. This is not a pipeline's run.
    #[serde(default)]
    pub job_instance: Option<RunId>,
    /// Whether its state is terminal.
    pub ended: bool,
    pub submitted: Option<Timestamp>,
    /// In a starter pool, this can precede the start of its pipeline run.
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    /// `queuedDuration`, once the session has left the queue.
    pub queued: Option<Seconds>,
    /// Its Spark application's id. Plain Python sessions, and ones that never started, have none.
    pub application_id: Option<Arc<str>>,
    /// The History Server's record of that application, if it was readable.
    pub application: Option<SparkApplication>,
    /// Its executor core usage, if it was readable.
    pub usage: Option<CoreUsage>,
}

impl Session {
    /// Whether its job list has been fetched, or it has no application.
    pub fn has_known_jobs(&self) -> bool {
        self.application
            .as_ref()
            .map_or(self.application_id.is_none(), |application| application.jobs.is_some())
    }

    /// Whether its application has ended, and that application's jobs have been read.
    pub fn has_history(&self) -> bool {
        self.application
            .as_ref()
            .is_some_and(|application| application.end.is_some() && application.jobs.is_some())
    }

    /// Whether it has ended, and all of its History Server data has been fetched.
    pub fn is_complete(&self) -> bool {
        self.ended && (self.application_id.is_none() || self.has_history())
    }

    /// Whether it has an application whose core usage has not been read.
    pub fn is_usage_missing(&self) -> bool {
        self.application_id.is_some() && self.usage.is_none()
    }
}

/// The latest attempt of a Spark application.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SparkApplication {
    /// The attempt's id, where attempts have one.
    pub attempt_id: Option<Arc<str>>,
    /// The number of attempts.
    pub attempts: u32,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    /// Its jobs, by submission time. `None` if the list was unreadable; empty if it ran no jobs.
    pub jobs: Option<Vec<SparkJob>>,
}

/// One Spark job. Old event logs have no timestamps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SparkJob {
    /// The submission time.
    pub start: Option<Timestamp>,
    /// The completion time.
    pub end: Option<Timestamp>,
}

/// The executor core usage of a finished application.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CoreUsage {
    /// The measured period.
    pub duration: Seconds,
    /// The part of `duration` in which the executors were idle.
    pub idle: Seconds,
    /// The share of executor cores that ran tasks, from 0 to 1.
    pub efficiency: f64,
}

/// The phases of a session's lifetime.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SparkPhase {
    /// Livy's `queuedDuration`.
    Queued,
    /// From the session's start to the application's.
    LivyToApp,
    /// From the application's start to its first job, including cells that do not use Spark.
    Boot,
    /// At least one job was running.
    Jobs,
    /// Time between the first and the last job in which no job was running.
    Gaps,
    /// From the last job to the application's end.
    Teardown,
}
