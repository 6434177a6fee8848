//! Findings: causes of lost time or capacity, with their remedies.

use std::collections::HashMap;

use serde::Serialize;

use crate::model::{CuSeconds, Seconds};

/// More findings of one kind would only repeat the remedy.
const MAX_FINDINGS_PER_KIND: usize = 3;

/// Appends to a Spark queue's `remedy` what Livy's `queuedDuration` may include.
macro_rules! append_custom_pool_note {
    ($remedy:literal) => {
        concat!(
            $remedy,
            " On a custom pool, Fabric's queue time can include the cluster's start-up, which more \
             capacity does not shorten: use a starter pool or a live pool."
        )
    };
}

/// A cause of lost time or capacity in one run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub title: &'static str,
    /// The activity that the finding refers to, if any.
    pub activity: Option<String>,
    /// The activities that lead to the child run with the finding, outermost first.
    pub via: Vec<String>,
    /// The observed values, in one or two sentences.
    pub evidence: String,
    /// The recommended next step.
    pub remedy: &'static str,
    /// The estimated saving in time. It is an upper bound.
    pub seconds: Option<Seconds>,
    /// The estimated saving in capacity, for data movement only.
    pub cu_seconds: Option<CuSeconds>,
}

impl Finding {
    pub(super) fn new(
        kind: FindingKind,
        seconds: impl Into<Option<Seconds>>,
        evidence: String,
    ) -> Self {
        let (title, remedy) = kind.get_title_and_remedy();
        let seconds = seconds.into();
        Self {
            kind,
            title,
            activity: None,
            via: Vec::new(),
            evidence,
            remedy,
            seconds,
            cu_seconds: None,
        }
    }

    pub(super) fn with_activity(self, activity: &str) -> Self {
        Self { activity: Some(activity.into()), ..self }
    }
}

/// Sorts `findings` by descending time and then capacity, and keeps `MAX_FINDINGS_PER_KIND`.
pub fn rank_findings(findings: &mut Vec<Finding>) {
    let get_cu_seconds = |finding: &Finding| finding.cu_seconds.unwrap_or_default().0;
    findings.sort_by(|a, b| {
        b.seconds.cmp(&a.seconds).then(get_cu_seconds(b).total_cmp(&get_cu_seconds(a)))
    });
    let mut counts: HashMap<FindingKind, usize> = HashMap::new();
    findings.retain(|finding| {
        let count = counts.entry(finding.kind).or_default();
        *count += 1;
        *count <= MAX_FINDINGS_PER_KIND
    });
}

/// The rule that produced a finding. `docs/explain.md` gives the condition of each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    LateBehindRun,
    LateOnThrottledCapacity,
    LateOnSpareCapacity,
    LateStart,
    FixedWait,
    Polling,
    Retries,
    Gaps,
    Overhead,
    SequentialLoop,
    SequentialActivities,
    RepeatedStartup,
    SlowStartup,
    TagWithoutReuse,
    SparkQueueOnThrottledCapacity,
    SparkQueueOnSpareCapacity,
    SparkQueue,
    CapacityRejection,
    RuntimeQueue,
    WorkspaceLimit,
    CopyQueue,
    CopyPreCopyScript,
    CopyFirstByte,
    CopyListing,
    CopyFewConnections,
    CopySourceCeiling,
    CopySink,
    CopyTransfer,
    RowsJumped,
    ShortCopies,
}

impl FindingKind {
    fn get_title_and_remedy(self) -> (&'static str, &'static str) {
        match self {
            Self::LateBehindRun => (
                "Late start caused by an overlapping run",
                "Schedule the runs further apart, shorten the earlier one, or raise the \
                 pipeline's concurrency if two runs may safely overlap.",
            ),
            Self::LateOnThrottledCapacity => (
                "Late start on a throttled capacity",
                "Find the items that use the most capacity in the Capacity Metrics app \
                 and move them to another time or capacity, or scale up.",
            ),
            Self::LateOnSpareCapacity => (
                "Late start with spare capacity",
                "A larger capacity would not help. Check the pipeline's schedule and \
                 concurrency, and which other items in the workspace start in the same minute.",
            ),
            Self::LateStart => (
                "Late start",
                "Check the capacity at that time, and move the schedule off busy minutes such as \
                 the top of the hour.",
            ),
            Self::FixedWait => (
                "A Wait activity delays the run",
                "Replace the Wait with a dependency or an event trigger, or shorten it.",
            ),
            Self::Polling => (
                "Polling in an Until loop",
                "Start the pipeline from an event when the data arrives, schedule it later, or \
                 poll at a shorter interval.",
            ),
            Self::Retries => (
                "Failed attempts and retry intervals",
                "Fix the cause of the first failure, or shorten the retry interval.",
            ),
            Self::Gaps => (
                "Idle time outside Waits and retries",
                "Each activity has a dispatch delay: use fewer, larger activities. A long \
                 gap indicates a workspace limit or a throttled capacity. For time inside a \
                 loop, branch or variable activity, also open it in Fabric's Monitor.",
            ),
            Self::Overhead => (
                "Time before the first activity or after the last",
                "The pipeline's activities do not cause it. Check the capacity and Fabric's \
                 service status for that time. If it recurs, give Microsoft support the run ID.",
            ),
            Self::SequentialLoop => (
                "A ForEach runs sequentially",
                "If the items are independent, clear the ForEach's Sequential setting and give \
                 it a batch count.",
            ),
            Self::SequentialActivities => (
                "Activities run sequentially",
                "Remove the dependencies that only fix an order, so that independent activities \
                 run in parallel.",
            ),
            Self::RepeatedStartup => (
                "Each notebook starts its own Spark session",
                "Merge the notebooks, share one session (high concurrency for pipelines, with a \
                 session tag), or use a live pool.",
            ),
            Self::SlowStartup => (
                "Slow Spark start-up",
                "Use a starter pool or a live pool. Custom pools, environment libraries and \
                 managed private endpoints each cause a cold start.",
            ),
            Self::TagWithoutReuse => (
                "Notebooks with one session tag did not share a session",
                "Notebooks share a session only if high concurrency for pipelines is on in the \
                 workspace; they have the same user, workspace, default lakehouse, Spark compute \
                 configuration and libraries; and the session is still running and not full.",
            ),
            Self::SparkQueueOnThrottledCapacity => (
                "Spark queued on a throttled capacity",
                append_custom_pool_note!(
                    "Move other work to another time or capacity, scale \
                     up, or put Spark on autoscale billing."
                ),
            ),
            Self::SparkQueueOnSpareCapacity => (
                "Spark queued with spare capacity",
                append_custom_pool_note!(
                    "Check the Spark pool's size and how many sessions the pipeline opens concurrently, \
                     before scaling the capacity. Shared sessions need fewer cores."
                ),
            ),
            Self::SparkQueue => (
                "Spark queueing",
                append_custom_pool_note!(
                    "Other sessions may be using the capacity's Spark cores: stagger the schedules, share \
                     sessions, use smaller pools, or scale up."
                ),
            ),
            Self::CapacityRejection => (
                "The capacity rejected a Spark session",
                "Its Spark cores and queue were full. Open fewer sessions concurrently, stop idle \
                 ones, or scale up.",
            ),
            Self::RuntimeQueue => (
                "Queueing for the integration runtime",
                "Run fewer activities concurrently in the workspace, or add nodes to the gateway.",
            ),
            Self::WorkspaceLimit => (
                "A workspace limit was reached",
                "More parallelism will only queue. Lower the batch counts or the copies' \
                 throughput setting, or spread the work over workspaces.",
            ),
            Self::CopyQueue => (
                "Long queue in a copy",
                "Run fewer copies concurrently, or combine them. Behind a gateway, add nodes to it.",
            ),
            Self::CopyPreCopyScript => (
                "Slow pre-copy script",
                "Tune the script at the sink: truncate instead of deleting, index what it \
                 filters on, and look for blocking locks.",
            ),
            Self::CopyFirstByte => (
                "Slow first byte in a copy",
                "The source query responds slowly: tune it, index what it filters on, or read \
                 from a staged table.",
            ),
            Self::CopyListing => (
                "Slow source listing in a copy",
                "Narrow the path, use a prefix or a file list instead of wildcards and date \
                 filters, or archive old files.",
            ),
            Self::CopyFewConnections => (
                "A copy reads through few connections",
                "Partition the source (physical partitions or a dynamic range) and raise the \
                 degree of copy parallelism.",
            ),
            Self::CopySourceCeiling => (
                "The source limits a copy's throughput",
                "More connections or units will not help. Read less (incrementally, or fewer \
                 columns), or scale up the source or its network.",
            ),
            Self::CopySink => (
                "Slow sink in a copy",
                "Load in bulk or through staging, raise the write batch size, and check the \
                 sink's indexes and load.",
            ),
            Self::CopyTransfer => (
                "Long transfer in a copy",
                "Move less data, or raise the copy's throughput setting and parallelism.",
            ),
            Self::RowsJumped => (
                "Sharp increase in rows copied",
                "An incremental load may have turned into a full one: check its watermark and \
                 filter.",
            ),
            Self::ShortCopies => (
                "Many copies under a minute",
                "Each is billed as a full minute. Combine them (a wildcard, a file list or one \
                 query), or skip those with no new data.",
            ),
        }
    }
}
