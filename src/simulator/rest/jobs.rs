//! The job scheduler: instances and schedules.

use serde_json::{Value, json};

use super::paging::paginate_entries;
use super::spark::get_job_instance;
use crate::simulator::MARKER;
use crate::simulator::ids::IdKind;
use crate::simulator::response::{ApiError, ApiResult, RequestContext};
use crate::simulator::runs::{Run, Status};
use crate::simulator::tenant::{PipelineState, WorkspaceState};
use crate::simulator::time::{Millis, NEVER, convert_seconds_to_millis, format_without_zone};

/// Lists every active run and up to `max_listed_runs` terminal runs, newest first.
pub fn list_job_instances(
    context: &RequestContext,
    workspace: &WorkspaceState,
    item: &str,
) -> ApiResult {
    let (tenant, pipeline, visible_until) = (
        context.tenant,
        resolve_pipeline(context, workspace, item)?,
        compute_visible_time(context),
    );
    let is_listed = |run: &Run| run.is_listed && run.pipeline == pipeline.handle;
    let max_runs = tenant.behavior.max_listed_runs;
    let mut runs = tenant.collect_newest(
        &pipeline.roots,
        0..visible_until + 1,
        max_runs,
        |run, time_range, terminal_runs| {
            if is_listed(run) && time_range.contains(&run.end) {
                terminal_runs.push((run.end, run.clone_without_details()));
            }
        },
    );
    runs.truncate(max_runs);
    tenant.visit_runs(&pipeline.roots, visible_until..context.now, |run| {
        if is_listed(run) && run.submitted_at <= context.now && run.end > visible_until {
            runs.push((run.end, run.clone_without_details()));
        }
    });
    runs.sort_by_key(|(_, run)| std::cmp::Reverse(run.submitted_at));
    paginate_entries(context, &runs, |(_, run)| serialize_job_instance(context, run))
}

pub fn handle_get_job_instance(
    context: &RequestContext,
    workspace: &WorkspaceState,
    item: &str,
    id: &str,
) -> ApiResult {
    if context.tenant.ids.decode_index(IdKind::Item, item).is_some() {
        return get_job_instance(context, workspace, item, id);
    }
    let pipeline = resolve_pipeline(context, workspace, item)?;
    let tree_entry = id.parse().ok().and_then(|id| context.tenant.find_run_tree(IdKind::Run, id));
    // A run is not found for the first third of `status_lag` after its submission.
    let submitted_by = context.now - (context.now - compute_visible_time(context)) / 3;
    (tree_entry.as_ref().map(|(tree, member_index, _)| &tree[*member_index]))
        .filter(|run| {
            run.is_listed && run.pipeline == pipeline.handle && run.submitted_at <= submitted_by
        })
        .map(|run| serialize_job_instance(context, run).to_string())
        .ok_or_else(|| ApiError::new_not_found("JobInstanceNotFound"))
}

pub fn list_schedules(
    context: &RequestContext,
    workspace: &WorkspaceState,
    item: &str,
    job_type: &str,
) -> ApiResult {
    let (ids, pipeline) = (context.tenant.ids, resolve_pipeline(context, workspace, item)?);
    if job_type != "pipeline" {
        return Err(ApiError::new_bad_request("InvalidJobType"));
    }
    let listed_versions: Vec<_> =
        pipeline.schedule_versions.iter().filter(|version| version.is_listed).collect();
    if listed_versions.iter().any(|version| version.serialize_configuration().is_none()) {
        return Err(ApiError::new_bad_request("InvalidConfiguration"));
    }
    paginate_entries(context, &listed_versions, |version| {
        json!({
            "id": ids.encode_id(IdKind::Schedule, pipeline.handle.index, version.schedule_index),
            "enabled": version.enabled_period.end == NEVER,
            "createdDateTime": format_without_zone(version.created_at),
            "configuration": version.serialize_configuration(),
            "owner": {"id": ids.encode_id(IdKind::Other, 0, 3), "type": "User"},
        })
    })
}

fn resolve_pipeline<'a>(
    context: &RequestContext<'a>,
    workspace: &WorkspaceState,
    id: &str,
) -> ApiResult<&'a PipelineState> {
    (context.tenant.ids.decode_index(IdKind::Pipeline, id))
        .and_then(|index| context.tenant.pipelines.get(index))
        .filter(|state| state.is_listed() && state.handle.workspace == workspace.handle)
        .ok_or_else(|| ApiError::new_not_found("ItemNotFound"))
}

/// Returns the time whose state the job scheduler reports: the request time minus `status_lag`.
pub fn compute_visible_time(context: &RequestContext) -> Millis {
    context.now - convert_seconds_to_millis(context.tenant.behavior.status_lag)
}

fn serialize_job_instance(context: &RequestContext, run: &Run) -> Value {
    serialize_job_instance_at(context, run, compute_visible_time(context))
}

/// Serializes the job instance of `run` in its state at `visible_until`.
pub(super) fn serialize_job_instance_at(
    context: &RequestContext,
    run: &Run,
    visible_until: Millis,
) -> Value {
    let ids = context.tenant.ids;
    let (status, start, end) = match visible_until {
        _ if visible_until < run.start => ("NotStarted", run.submitted_at, None),
        _ if visible_until < run.end => ("InProgress", run.start, None),
        _ => (run.status.as_job_status(), run.start, run.get_reported_end()),
    };
    let failure = (status == Status::Failed.as_job_status()).then(|| {
        json!({
            "requestId": ids.encode_in_run(IdKind::Other, run.key, 1),
            "errorCode": "Failed",
            "message": format!("Operation on target failed: {MARKER}"),
            "isRetriable": false,
        })
    });
    json!({
        "id": ids.encode_in_run(IdKind::Run, run.key, 0),
        "itemId": run.pipeline.id,
        "jobType": "Pipeline",
        "invokeType": run.invoke_type(),
        "status": status,
        "failureReason": failure,
        "rootActivityId": ids.encode_in_run(IdKind::Other, run.key, 0),
        "startTimeUtc": format_without_zone(start),
        "endTimeUtc": end.map(format_without_zone),
    })
}
