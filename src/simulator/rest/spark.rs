//! Livy sessions and the Spark History Server.

use serde_json::{Value, json};

use super::{jobs, paging};
use crate::simulator::MARKER;
use crate::simulator::ids::{IdKind, RunKey};
use crate::simulator::response::{ApiError, ApiResult, RequestContext};
use crate::simulator::runs::{Run, Session};
use crate::simulator::tenant::WorkspaceState;
use crate::simulator::time::{DAY, Millis, SECOND, format_gmt, format_without_zone, to_timestamp};

/// The path segments that identify an item: its collection and its id.
type ItemPath<'a> = (&'a str, &'a str);

/// A session with the run key and index from which its ids are derived.
struct LivySession {
    key: RunKey,
    index: usize,
    session: Session,
}

/// Lists the sessions of `workspace` or of one `item`, newest first. The continuation token is an
/// exclusive upper bound on the submission time.
pub fn list_sessions(
    context: &RequestContext,
    workspace: &WorkspaceState,
    item: Option<ItemPath>,
) -> ApiResult {
    let (tenant, page_size) = (context.tenant, context.tenant.behavior.page_size);
    let item = item.map(|path| find_item(context, workspace, path)).transpose()?;
    let min_submitted = context.now - Millis::from(tenant.behavior.session_list_days) * DAY;
    let period = min_submitted
        ..paging::parse_continuation_token(context)?.unwrap_or(Millis::MAX).min(context.now + 1);
    let sessions = tenant.collect_newest(
        &workspace.roots,
        period,
        page_size + 1,
        |run, time_range, sessions| {
            for (index, session) in run.sessions.iter().enumerate() {
                let is_in_workspace = tenant.items[session.item].workspace == workspace.handle;
                let is_requested = is_in_workspace && item.is_none_or(|item| item == session.item);
                if is_requested && time_range.contains(&session.submitted_at) {
                    sessions.push((session.submitted_at, LivySession::from_run(run, index)));
                }
            }
        },
    );
    // Sessions with equal submission times stay on one page, or the token would skip some of them.
    let next_position =
        sessions.get(page_size).and(sessions.get(page_size - 1)).map(|(time, _)| *time);
    let page = sessions
        .iter()
        .take_while(|(time, _)| next_position.is_none_or(|next_position| *time >= next_position));
    Ok(paging::format_page(
        context,
        page.map(|(_, livy_session)| livy_session.serialize_session(context)).collect(),
        next_position,
    ))
}

pub fn get_session(
    context: &RequestContext,
    workspace: &WorkspaceState,
    item: ItemPath,
    id: &str,
) -> ApiResult {
    Ok(find_session(context, workspace, item, id)?.serialize_session(context).to_string())
}

/// Returns the job instance of a Spark job definition, identified by a session's `jobInstanceId`.
/// It has no parent reference: `invokeType` is `Manual` whether a pipeline or a user started it.
pub fn get_job_instance(
    context: &RequestContext,
    workspace: &WorkspaceState,
    item_id: &str,
    id: &str,
) -> ApiResult {
    let (tenant, visible_until) = (context.tenant, jobs::compute_visible_time(context));
    let item = find_item(context, workspace, ("sparkjobdefinitions", item_id))?;
    let build_not_found = || ApiError::new_not_found("JobInstanceNotFound");
    let tree_entry = id.parse().ok().and_then(|id| tenant.find_run_tree(IdKind::Activity, id));
    let (tree, member_index, activity_index) = tree_entry.ok_or_else(build_not_found)?;
    let run = &tree[member_index];
    let session = (run.sessions.iter())
        .find(|session| session.creator_index == activity_index && session.item == item)
        .filter(|session| session.submitted_at <= visible_until)
        .ok_or_else(build_not_found)?;
    let (is_standalone, has_ended) =
        (tenant.pipelines[run.key.root_index].is_standalone, session.end <= visible_until);
    let instance = json!({
        "id": id,
        "itemId": item_id,
        "jobType": "sparkjob",
        "invokeType": if is_standalone { run.invoke_type() } else { "Manual" },
        "status": if has_ended { session.status.as_job_status() } else { "InProgress" },
        "failureReason": null,
        "rootActivityId": tenant.ids.encode_in_run(IdKind::Other, run.key, activity_index),
        "startTimeUtc": format_without_zone(session.submitted_at),
        "endTimeUtc": has_ended.then(|| format_without_zone(session.end)),
    });
    Ok(instance.to_string())
}

/// Handles every route under `applications/`, with or without an attempt id.
pub fn get_history_resource(
    context: &RequestContext,
    workspace: &WorkspaceState,
    item: ItemPath,
    id: &str,
    path: &[&str],
) -> ApiResult {
    let livy_session = find_session(context, workspace, item, id)?;
    let build_not_found = || ApiError::new_not_found("SparkCoreApplicationNotFound");
    let (application, rest) = path.split_first().ok_or_else(build_not_found)?;
    if livy_session.format_application_id(context.now).as_deref() != Some(application) {
        return Err(build_not_found());
    }
    let response = match rest.trim_prefix(&["1"]) {
        [] => livy_session.serialize_application(context),
        ["jobs"] => livy_session.serialize_jobs(context.now),
        ["resourceusage"] if livy_session.session.end <= context.now => {
            livy_session.serialize_resource_usage()
        }
        _ => return Err(build_not_found()),
    };
    Ok(response.to_string())
}

fn find_item(
    context: &RequestContext,
    workspace: &WorkspaceState,
    (collection, id): ItemPath,
) -> ApiResult<usize> {
    let is_in_workspace = |&index: &usize| {
        context.tenant.items.get(index).is_some_and(|item| {
            let is_in_collection = collection.eq_ignore_ascii_case(&format!("{}s", item.item_type));
            is_in_collection && item.workspace == workspace.handle
        })
    };
    let index = context.tenant.ids.decode_index(IdKind::Item, id).filter(is_in_workspace);
    index.ok_or_else(|| ApiError::new_not_found("SparkCoreItemNotFound"))
}

/// A shared session is found only under the notebook that created it.
fn find_session(
    context: &RequestContext,
    workspace: &WorkspaceState,
    item: ItemPath,
    id: &str,
) -> ApiResult<LivySession> {
    let item = find_item(context, workspace, item)?;
    (id.parse().ok().and_then(|id| context.tenant.find_run_tree(IdKind::Session, id)))
        .filter(|(tree, member_index, index)| *index < tree[*member_index].sessions.len())
        .map(|(tree, member_index, index)| LivySession::from_run(&tree[member_index], index))
        .filter(|livy_session| {
            livy_session.session.item == item && livy_session.session.submitted_at <= context.now
        })
        .ok_or_else(|| ApiError::new_not_found("SparkCoreSessionNotFound"))
}

impl LivySession {
    fn from_run(run: &Run, index: usize) -> Self {
        Self { key: run.key, index, session: run.sessions[index].clone() }
    }

    fn format_application_id(&self, now: Millis) -> Option<String> {
        let start = self.session.application_start;
        (start <= now).then(|| format!("application_{start}_{:04}", self.index + 1))
    }

    fn serialize_session(&self, context: &RequestContext) -> Value {
        let (tenant, now, session) = (context.tenant, context.now, &self.session);
        let (item, id) = (
            &tenant.items[session.item],
            tenant.ids.encode_in_run(IdKind::Session, self.key, self.index),
        );
        let is_notebook = item.item_type == "Notebook";
        let (has_started, has_ended) = (session.start <= now, session.end <= now);
        let get_past_timestamp = |time: Millis| (time <= now).then(|| to_timestamp(time));
        let serialize_duration =
            |duration: Millis| json!({"value": duration / SECOND, "timeUnit": "Seconds"});
        let owner = json!({
            "referenceType": "ById",
            "workspaceId": item.workspace.id,
            "itemId": tenant.ids.encode_id(IdKind::Item, session.item, 0),
        });
        json!({
            "livyId": id,
            "livyName": format!("{}{}_{id}", if session.is_shared { "HC_" } else { "" }, item.name),
            "sparkApplicationId": self.format_application_id(now),
            "jobInstanceId": tenant.ids.encode_in_run(IdKind::Activity, self.key, session.creator_index),
            "state": match (has_started, has_ended) {
                (false, _) => "NotStarted",
                (true, false) => "InProgress",
                (true, true) => session.status.as_activity_status(),
            },
            "origin": if has_started { "SubmittedJob" } else { "PendingJob" },
            "jobType": if is_notebook { "SparkSession" } else { "SparkBatch" },
            "operationName": match (is_notebook, tenant.pipelines[self.key.root_index].is_standalone) {
                (false, _) => "Spark job run",
                (true, true) => "Notebook Scheduled Run",
                (true, false) if session.is_shared => "Notebook HC run",
                (true, false) => "Notebook pipeline run",
            },
            "isHighConcurrency": session.is_shared,
            "itemType": item.item_type,
            "itemName": item.name,
            "item": owner,
            "creatorItem": owner,
            "submittedDateTime": get_past_timestamp(session.submitted_at),
            "startDateTime": get_past_timestamp(session.start),
            "endDateTime": get_past_timestamp(session.end),
            "queuedDuration": serialize_duration(session.start.min(now) - session.submitted_at),
            "runningDuration": serialize_duration((session.end.min(now) - session.start).max(0)),
            "totalDuration": serialize_duration(session.end.min(now) - session.submitted_at),
            "attemptNumber": 1,
            "maxNumberOfAttempts": 1,
            "capacityId": tenant.workspaces[item.workspace.index].capacity.id,
            "runtimeVersion": "1.3",
        })
    }

    fn serialize_application(&self, context: &RequestContext) -> Value {
        let start = self.session.application_start;
        let is_completed = self.session.end <= context.now;
        // Spark reports -1 ms (a date in 1969) as the end of a running application.
        let end = if is_completed { self.session.end } else { -1 };
        json!({
            "id": self.format_application_id(context.now),
            "name": context.tenant.items[self.session.item].name,
            "attempts": [{
                "attemptId": "1",
                "startTime": format_gmt(start),
                "endTime": format_gmt(end),
                "duration": (end - start).max(0),
                "sparkUser": "trusted-service-user",
                "completed": is_completed,
                "startTimeEpoch": start,
                "endTimeEpoch": end,
            }],
        })
    }

    fn serialize_jobs(&self, now: Millis) -> Value {
        let started_jobs =
            self.session.jobs.iter().enumerate().rev().filter(|(_, job)| job.start <= now);
        started_jobs
            .map(|(job_id, job)| {
                let group = if job_id == 0 { "SystemJob".to_owned() } else { job_id.to_string() };
                let mut job_json = json!({
                    "jobId": job_id,
                    "name": "save at <console>:38",
                    "description": format!("Job group for statement {job_id}: {MARKER}"),
                    "submissionTime": format_gmt(job.start),
                    "stageIds": [job_id],
                    "jobGroup": group,
                    "status": if job.end <= now { "SUCCEEDED" } else { "RUNNING" },
                    "numTasks": 8,
                });
                if job.end <= now {
                    job_json["completionTime"] = format_gmt(job.end).into();
                }
                job_json
            })
            .collect()
    }

    fn serialize_resource_usage(&self) -> Value {
        let session = &self.session;
        json!({
            "resourceUsageApiVersion": 2,
            "duration": session.end - session.application_start,
            "capacityExceeded": false,
            "idleTime": session.compute_executor_idle_time(),
            "coreEfficiency": session.efficiency,
            "data": {
                "timestamps": [session.application_start],
                "allocatedCores": [8],
                "idleCores": [8],
                "runningCores": [0],
            },
        })
    }
}
