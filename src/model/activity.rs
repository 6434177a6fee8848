//! One execution of one activity. Each loop iteration and each retry is its own.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::{
    CopyOutput, LivyId, PipelineId, RunId, Seconds, SessionExecutions, SparkOutput, WorkspaceId,
};

/// Contains only names, timestamps, numbers and codes, never an activity's payload or message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    /// The name in the pipeline definition, shared by all iterations and retries.
    pub name: Arc<str>,
    #[serde(rename = "type")]
    pub activity_type: ActivityType,
    pub status: ActivityStatus,
    pub start: Timestamp,
    /// `None` until Fabric reports an end time.
    pub end: Option<Timestamp>,
    /// The loop iteration. Activities of one run with the same number are in the same iteration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iteration: Option<u32>,
    /// Fabric's `retryAttempt`, which can be absent on retries too.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_code: Option<Arc<str>>,
    /// The integration runtime queue time. A Copy's queue time is in its `output` instead.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime_queue: Option<Seconds>,
    /// Its input's `waitOnCompletion`, if it starts a child run and the input has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait_on_completion: Option<bool>,
    /// The type-specific fields of its output.
    #[serde(rename = "report", skip_serializing_if = "Option::is_none")]
    pub output: Option<Box<ActivityOutput>>,
}

impl Activity {
    pub fn kind(&self) -> ActivityKind {
        self.activity_type.kind
    }

    /// `None` unless this is a Copy that has an output.
    pub fn copy_output(&self) -> Option<&CopyOutput> {
        match self.output.as_deref()? {
            ActivityOutput::Copy(copy) => Some(copy),
            _ => None,
        }
    }

    /// `None` unless this is a notebook or a Spark job.
    pub fn spark_output(&self) -> Option<&SparkOutput> {
        match self.output.as_deref()? {
            ActivityOutput::Spark(spark) => Some(spark),
            _ => None,
        }
    }

    /// Returns the session that this activity created, and whose queue and start-up time it
    /// includes.
    pub fn get_created_session(&self) -> Option<LivyId> {
        match self.spark_output()?.get_session_use()? {
            SessionExecutions::Created(id) => Some(id),
            SessionExecutions::Attached(_) => None,
        }
    }

    /// Whether its type starts a child run, even if [`Self::child_link`] has no run ID.
    pub fn starts_child_run(&self) -> bool {
        self.kind() == ActivityKind::Pipeline
    }

    /// Whether it waits for its child run. True unless `input.waitOnCompletion` is false.
    pub fn waits_for_child(&self) -> bool {
        self.wait_on_completion != Some(false)
    }

    /// `None` unless this activity invoked a pipeline.
    pub fn child_link(&self) -> Option<&ChildLink> {
        match self.output.as_deref()? {
            ActivityOutput::Child(child) => Some(child),
            _ => None,
        }
    }
}

/// The type-specific fields of an activity's output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ActivityOutput {
    /// A Copy's step durations, data volumes and billed time.
    Copy(CopyOutput),
    /// The session of a notebook or Spark job.
    Spark(SparkOutput),
    /// The run of an invoked pipeline.
    Child(ChildLink),
}

/// Identifies the child run that an activity started.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ChildLink {
    pub run: RunId,
    /// The child's pipeline, if the activity specifies it.
    pub pipeline: Option<PipelineId>,
    /// The child's workspace. `None` means the parent's workspace.
    pub workspace: Option<WorkspaceId>,
}

/// `Inactive` and `Skipped` rows never ran, so they are not activities and have no variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ActivityStatus {
    /// Queued, running or being cancelled.
    Active,
    Succeeded,
    /// Failed or timed out.
    Failed,
    /// Cancelled with its run.
    Cancelled,
    /// An unrecognized terminal status.
    Other,
}

/// An activity's type name in Fabric, and its classification.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Arc<str>", into = "Arc<str>")]
pub struct ActivityType {
    name: Arc<str>,
    kind: ActivityKind,
}

impl From<Arc<str>> for ActivityType {
    fn from(name: Arc<str>) -> Self {
        Self { kind: find_kind(&name).unwrap_or(ActivityKind::External), name }
    }
}

impl From<&str> for ActivityType {
    fn from(name: &str) -> Self {
        Arc::<str>::from(name).into()
    }
}

impl From<ActivityType> for Arc<str> {
    fn from(activity_type: ActivityType) -> Self {
        activity_type.name
    }
}

impl ActivityType {
    pub fn kind(&self) -> ActivityKind {
        self.kind
    }

    pub fn as_str(&self) -> &str {
        &self.name
    }

    /// Whether its kind is known. An unrecognized type is assumed to be work.
    pub fn is_recognized(&self) -> bool {
        self.kind != ActivityKind::External || find_kind(&self.name).is_some()
    }
}

impl fmt::Display for ActivityType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}

/// The categories of activity type that the analysis distinguishes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ActivityKind {
    /// A loop over items.
    ForEach,
    /// A loop until a condition holds.
    Until,
    /// `IfCondition` or `Switch`.
    Branch,
    Wait,
    /// `Filter`, `SetVariable`, `AppendVariable` or `Fail`.
    #[serde(rename = "bookkeeping")]
    Utility,
    Copy,
    Notebook,
    SparkJob,
    /// A script or stored procedure.
    Sql,
    /// `Lookup`, `GetMetadata` or `Delete`.
    Metadata,
    Pipeline,
    /// Any other type, known or not.
    External,
}

impl ActivityKind {
    /// Whether it processes data, as opposed to controlling the flow of the run.
    pub fn is_work(self) -> bool {
        !self.is_container() && !matches!(self, Self::Wait | Self::Utility)
    }

    /// Whether other activities run inside it.
    pub fn is_container(self) -> bool {
        matches!(self, Self::ForEach | Self::Until | Self::Branch)
    }

    /// Whether it runs in a Livy session.
    pub fn is_spark(self) -> bool {
        matches!(self, Self::Notebook | Self::SparkJob)
    }
}

fn find_kind(type_name: &str) -> Option<ActivityKind> {
    KINDS_BY_TYPE_NAME
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(type_name))
        .map(|&(_, kind)| kind)
}

const KINDS_BY_TYPE_NAME: [(&str, ActivityKind); 37] = [
    ("Copy", ActivityKind::Copy),
    ("TridentNotebook", ActivityKind::Notebook),
    ("Notebook", ActivityKind::Notebook),
    ("SynapseNotebook", ActivityKind::Notebook),
    ("FabricSparkJobDefinition", ActivityKind::SparkJob),
    ("SparkJobDefinition", ActivityKind::SparkJob),
    ("SparkJob", ActivityKind::SparkJob),
    ("Script", ActivityKind::Sql),
    ("SqlServerStoredProcedure", ActivityKind::Sql),
    ("Lookup", ActivityKind::Metadata),
    ("GetMetadata", ActivityKind::Metadata),
    ("Delete", ActivityKind::Metadata),
    ("InvokePipeline", ActivityKind::Pipeline),
    ("ExecutePipeline", ActivityKind::Pipeline),
    ("ForEach", ActivityKind::ForEach),
    ("Until", ActivityKind::Until),
    ("IfCondition", ActivityKind::Branch),
    ("Switch", ActivityKind::Branch),
    ("Wait", ActivityKind::Wait),
    ("Filter", ActivityKind::Utility),
    ("SetVariable", ActivityKind::Utility),
    ("AppendVariable", ActivityKind::Utility),
    ("Fail", ActivityKind::Utility),
    ("AzureFunctionActivity", ActivityKind::External),
    ("AzureMLExecutePipeline", ActivityKind::External),
    ("Custom", ActivityKind::External),
    ("DatabricksNotebook", ActivityKind::External),
    ("Dataflow", ActivityKind::External),
    ("InvokeCopyJob", ActivityKind::External),
    ("KustoQueryLanguage", ActivityKind::External),
    ("Office365Outlook", ActivityKind::External),
    ("PBISemanticModelRefresh", ActivityKind::External),
    ("RefreshDataflow", ActivityKind::External),
    ("Teams", ActivityKind::External),
    ("Validation", ActivityKind::External),
    ("WebActivity", ActivityKind::External),
    ("WebHook", ActivityKind::External),
];
