//! Fetching the detail that is late or has a low priority: the end of a shared session that
//! outlives its run, core usage, and child runs that no source lists.

use std::collections::HashSet;

use jiff::Timestamp;

use super::queue::{compute_retry_time, process_next_run};
use super::sessions::record_session_status;
use crate::fabric::run_detail::{DetailRequest, FetchedDetail, SessionDepth, fetch_run_detail};
use crate::fabric::{self, Priority};
use crate::ledger::{FetchProgress, FetchQueue, PendingFetch};
use crate::model::{Activity, RunDetail, Seconds, StoredRun};
use crate::retry::{Jitter, RetryPolicy};
use crate::scheduler::{Execution, PipelineTarget, Pool, Task, TaskResult, TaskSpec, Trigger};
use crate::sources::capacity::detection::probe_on_pause_error;
use crate::sources::context::Context;
use crate::sources::event::Event;

/// Poll intervals to wait for the History Server to have a session that has ended.
const HISTORY_TIMEOUT_INTERVALS: f64 = 30.0;
/// How long to wait for a session to end.
const SESSION_TIMEOUT: Seconds = Seconds::from_hours(1);
/// Up to this many failed fetches, about one day of them, count towards neither timeout.
const MAX_OUTAGE_ATTEMPTS: u32 = 100;
/// A follow-up that the rate limit has delayed by this much omits core usage.
const MAX_USAGE_DELAY: Seconds = Seconds::from_hours(1);

pub struct FetchFollowUp;

impl Task<Context> for FetchFollowUp {
    type Target = PipelineTarget;

    const TRIGGERS: &[Trigger<Context>] = &[
        Trigger::On(Event::PipelineRegistered),
        Trigger::On(Event::DetailQueued(FetchQueue::FollowUp)),
    ];

    fn build_spec(context: &Context, target: PipelineTarget) -> TaskSpec<Context> {
        let priority = context.select_priority(target, Priority::Optional);
        TaskSpec {
            name: "fetch_follow_up",
            is_enabled: true,
            pool: Pool::Rest,
            priority,
            component: None,
            backoff: context.build_priority_retry_policy(priority).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, target: PipelineTarget) -> TaskResult {
        let fetch_run =
            |pending_fetch| fetch_remaining_detail(context, execution, target, pending_fetch);
        process_next_run(context, target, FetchQueue::FollowUp, fetch_run).await
    }
}

/// When to follow up a run whose first `detail` has been fetched. `None` if nothing is missing.
pub fn compute_follow_up_time(
    context: &Context,
    stored_run: &StoredRun,
    detail: &RunDetail,
) -> Option<Timestamp> {
    let has_children = detail.activities.iter().any(|activity| activity.child_link().is_some());
    let has_running_session = detail.sessions.iter().any(|session| !session.ended);
    let delay = if has_running_session && !has_children {
        compute_min_delay(context)
    } else {
        Seconds::ZERO
    };
    let is_needed = has_children
        || (stored_run.is_counted && has_incomplete_session(detail, SessionDepth::Usage));
    is_needed.then(|| context.now() + delay)
}

async fn fetch_remaining_detail(
    context: &Context,
    execution: &Execution,
    target: PipelineTarget,
    pending_fetch: PendingFetch,
) -> TaskResult<()> {
    let PendingFetch { stored_run, progress } = pending_fetch;
    let (workspace, id, now) = (target.workspace, stored_run.run.id, context.now());
    let read_result = context.ledger.read(move |reader| {
        let detail = reader.get_run_detail(id)?.unwrap_or_default();
        let mut stored_children = HashSet::new();
        for child in detail.activities.iter().filter_map(Activity::child_link) {
            stored_children.extend(reader.find_run(child.run)?.map(|_| child.run));
        }
        Ok((detail, stored_children))
    });
    let (detail, stored_children) = read_result.await?;

    let depth = if now < progress.due_at + MAX_USAGE_DELAY {
        SessionDepth::Usage
    } else {
        SessionDepth::Timing
    };
    let request =
        DetailRequest::from_detail(workspace, detail).with_children(stored_children.clone());
    let request = if stored_run.is_counted { request.with_sessions(depth) } else { request };
    let fetch_result = fetch_run_detail(&context.get_client(execution), request).await?;
    record_session_status(context, execution, workspace, &fetch_result);
    let FetchedDetail { detail, session_error, child_error, permanent_child_errors, .. } =
        fetch_result;
    if let Some(error) =
        child_error.as_ref().or(permanent_child_errors.first().map(|(_, error)| error))
    {
        execution.record_handled_error(error.clone().with_context("Cannot read a child run"));
    }

    let has_incomplete_child = child_error.is_some()
        || (detail.children.iter())
            .any(|child| !stored_children.contains(&child.id) && has_active_run(&child.detail));
    let is_incomplete =
        has_incomplete_child || (stored_run.is_counted && has_incomplete_session(&detail, depth));
    let is_outage = session_error.iter().chain(&child_error).any(fabric::Error::is_retryable)
        || context.is_source_down(workspace);
    let attempt_count = progress.attempt_count + 1;
    let next_fetch = if is_outage && attempt_count < MAX_OUTAGE_ATTEMPTS {
        Some(FetchProgress {
            due_at: compute_retry_time(context, id, attempt_count),
            attempt_count,
            ..progress
        })
    } else {
        let timeout = match detail.sessions.iter().all(|session| session.ended) {
            true => context.scale_interval(HISTORY_TIMEOUT_INTERVALS),
            false => SESSION_TIMEOUT,
        };
        let delay = RetryPolicy::new(compute_min_delay(context), timeout)
            .compute_poll_delay(progress.wait_time, Jitter::new(id, now));
        let (due_at, wait_time) = (context.now() + delay, progress.wait_time + delay);
        (progress.wait_time < timeout).then_some(FetchProgress { due_at, attempt_count, wait_time })
    };
    let (next_fetch, rates) = (next_fetch.filter(|_| is_incomplete), context.config.cost);
    let write_result = context.ingest_with(move |ingestor| {
        ingestor.update_detail(workspace, &stored_run, &detail, &rates, next_fetch)
    });
    Ok(write_result.await?)
}

/// A shared session stays active for about two minutes after its last notebook ends.
fn compute_min_delay(context: &Context) -> Seconds {
    context.scale_interval(4.0).min(Seconds::from_minutes(15))
}

/// Whether the run of `detail`, or any of its descendants, was active when it was fetched.
fn has_active_run(detail: &RunDetail) -> bool {
    detail.provisional_at.is_some()
        || detail.children.iter().any(|child| has_active_run(&child.detail))
}

/// Whether a fetch at `depth` can add to a session that the run created.
fn has_incomplete_session(detail: &RunDetail, depth: SessionDepth) -> bool {
    detail.iter_created_sessions().any(|id| {
        detail.find_session(id).is_none_or(|session| {
            !session.is_complete() || (depth == SessionDepth::Usage && session.is_usage_missing())
        })
    })
}
