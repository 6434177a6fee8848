//! The fields that are parsed from an activity's input and output. All others are user data.

use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::copy::{BillingReference, ExecutionDetails, build_copy_output};
use crate::fabric::wire::{FromJson, NormalizedEnum, record};
use crate::model::{
    ActivityKind, ActivityOutput, ChildLink, ItemId, LivyId, PipelineId, RunId, Seconds,
    SessionSharing, SparkOutput, WorkspaceId,
};

record! {
    pub(super) struct WireInput {
        "workspaceId" => workspace: WorkspaceId,
        "notebookId" => notebook: ItemId,
        "sparkJobDefinitionId" => spark_job: ItemId,
        "sessionTag" => tag: Arc<str>,
        "pipelineId" => pipeline: PipelineId,
        "pipeline" => legacy_pipeline: PipelineReference,
        "waitOnCompletion" => pub wait_on_completion: bool,
    }

    struct PipelineReference {
        "referenceName" => id: PipelineId,
    }

    /// The activity type can follow the output in a row, so one record covers every type.
    pub(super) struct WireOutput {
        "durationInQueue" => queue_durations: QueueDurations,

        "result" => result: SparkResult,
        "sessionSource" => sharing: NormalizedEnum,
        "sessionTag" => tag: Arc<str>,
        "SparkMonitoringURL" => monitored_item: MonitoredItem,

        "pipelineRunId" => pipeline_run: RunId,
        "runId" => run: RunId,
        "id" => job_instance: RunId,
        "itemId" => job_item: PipelineId,

        "copyDuration" => pub copy_duration: Seconds,
        "usedDataIntegrationUnits" => pub units: u32,
        "usedCloudDataMovementUnits" => pub legacy_units: u32,
        "usedParallelCopies" => pub parallel_copies: u32,
        "sourcePeakConnections" => pub source_connections: u32,
        "sinkPeakConnections" => pub sink_connections: u32,
        "rowsCopied" => pub rows: u64,
        "dataRead" => pub bytes_read: u64,
        "dataWritten" => pub bytes_written: u64,
        "throughput" => pub kilobytes_per_second: f64,
        "billingReference" => pub billing: BillingReference,
        "executionDetails" => pub executions: Vec<Option<ExecutionDetails>>,
    }

    struct QueueDurations {
        "integrationRuntimeQueue" => runtime: Seconds,
    }

    struct SparkResult {
        "sessionId" => session: LivyId,
        "highConcurrencyModeStatus" => high_concurrency: HighConcurrencyStatus,
        "error" => error: SparkError,
    }

    struct HighConcurrencyStatus {
        "sessionSource" => sharing: NormalizedEnum,
        "sessionTag" => tag: Arc<str>,
    }

    struct SparkError {
        "ename" => name: CapacityRejection,
        "evalue" => value: CapacityRejection,
    }
}

impl WireOutput {
    pub fn runtime_queue(&self) -> Option<Seconds> {
        self.queue_durations.as_ref()?.runtime
    }
}

pub(super) fn build_activity_output(
    kind: ActivityKind,
    input: WireInput,
    output: WireOutput,
    is_rejected: bool,
) -> Option<ActivityOutput> {
    match kind {
        ActivityKind::Copy => build_copy_output(output).map(ActivityOutput::Copy),
        ActivityKind::Notebook | ActivityKind::SparkJob => {
            Some(ActivityOutput::Spark(build_spark_output(input, output, is_rejected)))
        }
        // The output of `InvokePipeline` is the child's job instance. In the output of any other
        // kind, such as a Web call, `id` is user data.
        ActivityKind::Pipeline => Some(ActivityOutput::Child(ChildLink {
            run: output.pipeline_run.or(output.job_instance).or(output.run)?,
            pipeline: output.job_item.or(input.pipeline).or_else(|| input.legacy_pipeline?.id),
            workspace: input.workspace,
        })),
        _ => None,
    }
}

fn build_spark_output(input: WireInput, output: WireOutput, is_rejected: bool) -> SparkOutput {
    let result = output.result.unwrap_or_default();
    let high_concurrency = result.high_concurrency.unwrap_or_default();
    let error = result.error.unwrap_or_default();
    SparkOutput {
        item: input.notebook.or(input.spark_job).or(output.monitored_item.map(|item| item.0)),
        workspace: input.workspace,
        session: result.session,
        sharing: high_concurrency.sharing.or(output.sharing).as_ref().and_then(parse_sharing),
        tag: high_concurrency.tag.or(output.tag).or(input.tag),
        rejected: is_rejected || error.name.or(error.value).is_some(),
    }
}

fn parse_sharing(value: &NormalizedEnum) -> Option<SessionSharing> {
    match value.as_str() {
        "created" => Some(SessionSharing::Created),
        "attached" | "reused" => Some(SessionSharing::Attached),
        _ => {
            value.warn_unknown_value("session source", "no high concurrency");
            None
        }
    }
}

/// The item in `workloads/de-ds/sparkmonitor/{item}/{session}`, used if the input is secure.
struct MonitoredItem(ItemId);

impl FromJson for MonitoredItem {
    fn from_text(path: &str) -> Option<Self> {
        let (_, remainder) = path.split_once("sparkmonitor/")?;
        ItemId::from_text(remainder.split('/').next()?).map(Self)
    }
}

/// Marks a message that reports a capacity rejecting a Spark submission. The text is discarded.
pub(super) struct CapacityRejection;

impl CapacityRejection {
    const NAME: &str = "TooManyRequestsForCapacity";

    pub fn is_code(code: &str) -> bool {
        code == "430" || code.eq_ignore_ascii_case(Self::NAME)
    }
}

impl FromJson for CapacityRejection {
    /// Searches the raw JSON, because decoding a message truncated inside a character would fail
    /// the whole page.
    fn from_any<'de, D: Deserializer<'de>>(message: D) -> Result<Option<Self>, D::Error> {
        let message = Box::<RawValue>::deserialize(message)?;
        let patterns = [Self::NAME, "Response code 430"];
        Ok(patterns.iter().any(|pattern| message.get().contains(pattern)).then_some(Self))
    }
}
