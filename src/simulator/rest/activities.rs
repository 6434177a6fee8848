//! `queryactivityruns`.
//!
//! This is the most requested route, so rows are formatted from templates instead of JSON trees.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::jobs::serialize_job_instance_at;
use crate::simulator::MARKER;
use crate::simulator::ids::IdKind;
use crate::simulator::response::{ApiError, ApiResult, RequestContext};
use crate::simulator::rng::mix_bits;
use crate::simulator::runs::{Activity, ActivityOutput, CopyOutput, Run, SparkOutput, Status};
use crate::simulator::tenant::WorkspaceState;
use crate::simulator::time::{Millis, SECOND, format_utc, to_millis};

const BYTES_PER_ROW: u64 = 180;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ActivityRunsRequest {
    last_updated_after: Option<Timestamp>,
    last_updated_before: Option<Timestamp>,
    continuation_token: Option<String>,
}

/// The content of a continuation token. As in Fabric, it is JSON inside a string.
#[derive(Deserialize)]
struct ContinuationToken {
    token: usize,
}

pub fn query_activity_runs(
    context: &RequestContext,
    workspace: &WorkspaceState,
    id: &str,
) -> ApiResult {
    let build_invalid_input = |_| ApiError::new_bad_request("InvalidInput");
    let request: ActivityRunsRequest =
        serde_json::from_slice(context.body).map_err(build_invalid_input)?;
    let token =
        request.continuation_token.as_deref().map(serde_json::from_str::<ContinuationToken>);
    let first_index =
        token.transpose().map_err(build_invalid_input)?.map_or(0, |token| token.token);

    let tree_entry = id.parse().ok().and_then(|id| context.tenant.find_run_tree(IdKind::Run, id));
    let (tree, run) =
        (tree_entry.as_ref().map(|(tree, member_index, _)| (tree, &tree[*member_index])))
            .filter(|(_, run)| {
                run.pipeline.workspace == workspace.handle && run.submitted_at <= context.now
            })
            .ok_or_else(|| ApiError::new_not_found("EntityNotFound"))?;

    // A request without a time window is valid, and matches no rows.
    let window = request.last_updated_after.zip(request.last_updated_before);
    let mut rows = (run.activities.iter().enumerate().skip(first_index))
        .take_while(|(_, activity)| activity.start <= context.now)
        .filter(|(_, activity)| {
            let updated_at =
                if activity.end <= context.now { activity.end } else { activity.start };
            window.is_some_and(|(window_start, window_end)| {
                (to_millis(window_start)..=to_millis(window_end)).contains(&updated_at)
            })
        });
    let page: Vec<_> = (rows.by_ref().take(context.tenant.behavior.activity_page_size))
        .map(|(index, activity)| ActivityRow { context, tree, run, index, activity }.to_json())
        .collect();
    let next_token = Value::from(rows.next().map(|(index, _)| format!(r#"{{"token":{index}}}"#)));
    Ok(format!(r#"{{"value":[{}],"continuationToken":{next_token}}}"#, page.join(",")))
}

struct ActivityRow<'a> {
    context: &'a RequestContext<'a>,
    tree: &'a [Run],
    run: &'a Run,
    index: usize,
    activity: &'a Activity,
}

impl ActivityRow<'_> {
    fn to_json(&self) -> String {
        let Self { context, run, index, activity, .. } = *self;
        let has_ended = activity.end <= context.now;
        let status = match activity.output {
            ActivityOutput::Inactive => "Inactive",
            _ if has_ended => activity.status.as_activity_status(),
            _ => "InProgress",
        };
        let has_end_time = has_ended && status != "Inactive";
        let (code, failure_type, message) = match activity.get_error_code().filter(|_| has_ended) {
            Some("430") => ("430", "UserError", format!("[TooManyRequestsForCapacity] {MARKER}")),
            Some(code) => (code, "UserError", format!("The operation failed: {MARKER}")),
            None => ("", "", String::new()),
        };
        format!(
            concat!(
                r#"{{"pipelineId":"{pipeline}","pipelineRunId":"{run}","activityName":{name},"#,
                r#""activityType":"{activity_type}","activityRunId":"{id}","status":"{status}","#,
                r#""activityRunStart":"{start}","activityRunEnd":{end},"durationInMs":{duration},"#,
                r#""input":{{{input}"parameters":{{"note":"{marker}"}}}},"output":{output},"#,
                r#""iterationHash":"{iteration}","userProperties":{{}},"#,
                r#""error":{{"errorCode":"{code}","message":"{message}","#,
                r#""failureType":"{failure_type}","target":{name},"details":{details}}},"#,
                r#""retryAttempt":null,"recoveryStatus":"None","#,
                r#""integrationRuntimeNames":["workspaceir"],"executionDetails":null}}"#,
            ),
            pipeline = run.pipeline.id,
            run = context.tenant.ids.encode_in_run(IdKind::Run, run.key, 0),
            name = Value::from(&*activity.name),
            activity_type = activity.activity_type,
            id = context.tenant.ids.encode_in_run(IdKind::Activity, run.key, index),
            status = status,
            start = format_utc(activity.start),
            end = Value::from(has_end_time.then(|| format_utc(activity.end))),
            duration = Value::from(has_end_time.then_some(activity.end - activity.start)),
            input = self.format_input(),
            marker = MARKER,
            output = self.format_output(has_ended).as_deref().unwrap_or("null"),
            iteration = match activity.iteration {
                0 => String::new(),
                iteration => format!("{:016x}", mix_bits(iteration.into())),
            },
            code = code,
            message = message,
            failure_type = failure_type,
            details = if code.is_empty() { r#""""# } else { "[]" },
        )
    }

    /// Formats the `input` members that identify the invoked item, each followed by a comma.
    fn format_input(&self) -> String {
        let tenant = self.context.tenant;
        match &self.activity.output {
            ActivityOutput::Spark(spark) => {
                let (item, id) =
                    (&tenant.items[spark.item], tenant.ids.encode_id(IdKind::Item, spark.item, 0));
                let key = if item.item_type == "Notebook" {
                    "notebookId"
                } else {
                    "sparkJobDefinitionId"
                };
                let tag = spark
                    .tag
                    .as_deref()
                    .map(|tag| format!(r#""sessionTag":{},"#, Value::from(tag)));
                format!(
                    r#""{key}":"{id}","workspaceId":"{}",{}"#,
                    item.workspace.id,
                    tag.unwrap_or_default()
                )
            }
            ActivityOutput::Child { pipeline, .. }
                if self.activity.activity_type == "InvokePipeline" =>
            {
                format!(
                    concat!(
                        r#""pipelineId":"{}","workspaceId":"{}","#,
                        r#""operationType":"InvokeFabricPipeline","waitOnCompletion":true,"#,
                    ),
                    pipeline.id, pipeline.workspace.id
                )
            }
            ActivityOutput::Child { pipeline, .. } => format!(
                r#""pipeline":{{"referenceName":"{}","type":"PipelineReference"}},"waitOnCompletion":true,"#,
                pipeline.id
            ),
            _ => String::new(),
        }
    }

    fn format_output(&self, has_ended: bool) -> Option<String> {
        let tenant = self.context.tenant;
        Some(match &self.activity.output {
            ActivityOutput::Child { member_index, .. }
                if self.activity.activity_type == "InvokePipeline" =>
            {
                serialize_job_instance_at(self.context, &self.tree[*member_index], self.context.now)
                    .to_string()
            }
            ActivityOutput::Child { member_index, pipeline } => format!(
                r#"{{"pipelineName":"{}","pipelineRunId":"{}","pipelineReturnValue":{{"note":"{MARKER}"}}}}"#,
                pipeline.id,
                tenant.ids.encode_member_id(self.run.key, *member_index),
            ),
            _ if !has_ended => return None,
            ActivityOutput::Inactive | ActivityOutput::Interrupted => return None,
            ActivityOutput::Control => format!(r#"{{"value":"{MARKER}"}}"#),
            ActivityOutput::Task { runtime_queue } | ActivityOutput::Sql { runtime_queue, .. } => {
                let is_lookup = self.activity.activity_type == "Lookup";
                let padding = "x".repeat(if is_lookup { tenant.behavior.lookup_bytes } else { 0 });
                let runtime = format_runtime_members(*runtime_queue, "PipelineActivity");
                format!(r#"{{"count":1,"value":[{{"note":"{MARKER}{padding}"}}],{runtime}}}"#)
            }
            ActivityOutput::Copy(output) => self.format_copy_output(output),
            ActivityOutput::Spark(spark) => self.format_spark_output(spark),
        })
    }

    fn format_spark_output(&self, spark: &SparkOutput) -> String {
        let Self { context, run, index, activity, .. } = *self;
        let (ids, status) = (context.tenant.ids, activity.status.as_activity_status());
        let Some(session) = spark.session else {
            return format!(
                r#"{{"status":"{status}","result":{{"runStatus":"{status}","sessionId":null,"error":{{"evalue":"{MARKER}"}}}}}}"#
            );
        };
        let source = if spark.is_attached { "attached" } else { "created" };
        let tag = Value::from(spark.tag.as_deref().unwrap_or(""));
        format!(
            concat!(
                r#"{{"status":"{status}","result":{{"runId":"{id}","runStatus":"{status}","#,
                r#""sessionId":"{session}","error":null,"#,
                r#""metadata":{{"isForPipeline":null,"runStartTime":"{start}","runEndTime":"{end}"}},"#,
                r#""highConcurrencyModeStatus":{high_concurrency_status},"exitValue":"{marker}"}},"#,
                r#""message":"Notebook execution is in {status} state","sessionSource":"","#,
                r#""sessionTag":{tag},"executionDuration":{duration},{runtime}}}"#,
            ),
            status = status,
            id = ids.encode_in_run(IdKind::Activity, run.key, index),
            session = ids.encode_in_run(IdKind::Session, run.key, session),
            start = format_utc(activity.start + SECOND),
            end = format_utc((activity.end - 12 * SECOND).max(activity.start + SECOND)),
            high_concurrency_status = match spark.tag {
                Some(_) => format!(r#"{{"sessionSource":"{source}","sessionTag":{tag}}}"#),
                None => "null".to_owned(),
            },
            marker = MARKER,
            tag = tag,
            duration = (activity.end - activity.start) / SECOND,
            runtime = format_runtime_members(0, "ExternalActivity"),
        )
    }

    fn format_copy_output(&self, output: &CopyOutput) -> String {
        let bytes = output.rows * BYTES_PER_ROW;
        let [duration, queue, script, first_byte, transfer] = [
            output.duration,
            output.queue,
            output.pre_copy_script,
            output.first_byte,
            output.transfer,
        ]
        .map(|duration| duration / SECOND);
        let hours = output.compute_billed_unit_minutes() / 60.0;
        format!(
            concat!(
                r#"{{"dataRead":{bytes},"dataWritten":{written},"sourcePeakConnections":{connections},"#,
                r#""sinkPeakConnections":{connections},"rowsRead":{rows},"rowsCopied":{rows},"#,
                r#""copyDuration":{duration},"throughput":{throughput:.3},"errors":[{errors}],"#,
                r#""effectiveIntegrationRuntime":"WorkspaceIR (West Europe)","#,
                r#""usedDataIntegrationUnits":{units},"billingReference":{{"activityType":"DataMovement","#,
                r#""billableDuration":{bill},"totalBillableDuration":{bill}}},"#,
                r#""usedParallelCopies":{connections},"executionDetails":[{{"#,
                r#""source":{{"type":"AzureSqlDatabase"}},"sink":{{"type":"Lakehouse"}},"#,
                r#""status":"{status}","start":"{start}","duration":{duration},"#,
                r#""usedDataIntegrationUnits":{units},"usedParallelCopies":{connections},"#,
                r#""profile":{{"queue":{{"status":"Completed","duration":{queue}}},"#,
                r#""transfer":{{"status":"Completed","duration":{total_transfer},"details":{{"#,
                r#""readingFromSource":{{"workingDuration":{reading},"timeToFirstByte":{first_byte}}},"#,
                r#""writingToSink":{{"workingDuration":{writing}}}}}}}}},"#,
                r#""detailedDurations":{{"queuingDuration":{queue},{script}"#,
                r#""timeToFirstByte":{first_byte},"transferDuration":{transfer}}}}}],"#,
                r#""dataConsistencyVerification":{{"VerificationResult":"NotVerified"}},"#,
                r#""logFilePath":"{marker}","durationInQueue":{{"integrationRuntimeQueue":0}}}}"#,
            ),
            bytes = bytes,
            written = bytes / 3,
            connections = output.connections,
            rows = output.rows,
            duration = duration,
            throughput = bytes as f64 / 1000.0 / (first_byte + transfer).max(1) as f64,
            errors = match self.activity.status {
                Status::Failed => format!(r#"{{"Code":23353,"Message":"{MARKER}"}}"#),
                _ => String::new(),
            },
            units = output.units,
            bill = format!(r#"[{{"meterType":"AzureIR","duration":{hours},"unit":"DIUHours"}}]"#),
            status = self.activity.status.as_activity_status(),
            start = format_utc(self.activity.start + SECOND),
            queue = queue,
            total_transfer = first_byte + transfer,
            reading = transfer * 4 / 5,
            first_byte = first_byte,
            writing = transfer * 2 / 5,
            script = match script {
                0 => String::new(),
                script => format!(r#""preCopyScriptDuration":{script},"#),
            },
            transfer = transfer,
            marker = MARKER,
        )
    }
}

/// Formats the output members of an activity that ran on an integration runtime.
fn format_runtime_members(queue: Millis, billing_type: &str) -> String {
    format!(
        concat!(
            r#""durationInQueue":{{"integrationRuntimeQueue":{}}},"billingReference":{{"activityType":"{}","#,
            r#""billableDuration":[{{"meterType":"AzureIR","duration":0.016666666666666666,"unit":"Hours"}}]}}"#,
        ),
        queue / SECOND,
        billing_type,
    )
}
