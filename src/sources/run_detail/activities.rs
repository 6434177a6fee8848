//! Fetching the activities and sessions of a terminal run, and deciding when they are complete.

use super::follow_up::compute_follow_up_time;
use super::queue::{compute_retry_time, estimate_run_period, process_next_run};
use super::sessions::record_session_status;
use crate::fabric::run_detail::{DetailRequest, FetchedDetail, SessionDepth, fetch_run_detail};
use crate::fabric::{self, ErrorKind, Priority};
use crate::health::Component;
use crate::ledger::{FetchProgress, FetchQueue, PendingFetch};
use crate::model::{RunDetail, RunId, Seconds, Source, StoredRun};
use crate::retry::{Jitter, RetryPolicy};
use crate::scheduler::{Execution, PipelineTarget, Pool, Task, TaskResult, TaskSpec, Trigger};
use crate::sources::capacity::detection::probe_on_pause_error;
use crate::sources::context::Context;
use crate::sources::event::Event;

/// How long Fabric may return incomplete detail before it is stored as it is.
const DETAIL_TIMEOUT: Seconds = Seconds::from_minutes(15);
/// The detail of an uncounted run that ended this long ago no longer changes.
const DETAIL_FINAL_AGE: Seconds = Seconds::from_hours(1);
/// Failed fetches of one run, while other runs succeed, after which its detail is missing.
const MAX_FETCH_ATTEMPTS: u32 = 30;
/// While every fetch fails, a run's attempts are counted only up to this, which sets the backoff.
const MAX_OUTAGE_ATTEMPTS: u32 = 8;

/// Fetches the detail of counted runs.
pub struct FetchRunDetail;

impl Task<Context> for FetchRunDetail {
    type Target = PipelineTarget;

    const TRIGGERS: &[Trigger<Context>] = &[
        Trigger::On(Event::PipelineRegistered),
        Trigger::On(Event::DetailQueued(FetchQueue::Counted)),
    ];

    fn build_spec(context: &Context, target: PipelineTarget) -> TaskSpec<Context> {
        let priority = context.select_priority(target, Priority::NewRuns);
        TaskSpec {
            name: "fetch_run_detail",
            is_enabled: true,
            pool: Pool::Rest,
            priority,
            component: Some(Component::Source(target.workspace, Source::Activities)),
            backoff: context.build_priority_retry_policy(priority).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, target: PipelineTarget) -> TaskResult {
        let fetch_run =
            |pending_fetch| fetch_first_detail(context, execution, target, pending_fetch);
        process_next_run(context, target, FetchQueue::Counted, fetch_run).await
    }
}

/// Fetches the detail of runs from before counting began.
pub struct FetchHistoryDetail;

impl Task<Context> for FetchHistoryDetail {
    type Target = PipelineTarget;

    const TRIGGERS: &[Trigger<Context>] = &[
        Trigger::On(Event::PipelineRegistered),
        Trigger::On(Event::DetailQueued(FetchQueue::History)),
    ];

    fn build_spec(context: &Context, target: PipelineTarget) -> TaskSpec<Context> {
        let priority = Priority::History;
        TaskSpec {
            name: "fetch_history_detail",
            is_enabled: true,
            pool: Pool::Rest,
            priority,
            component: Some(Component::Source(target.workspace, Source::Activities)),
            backoff: context.build_priority_retry_policy(priority).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, target: PipelineTarget) -> TaskResult {
        let fetch_run =
            |pending_fetch| fetch_first_detail(context, execution, target, pending_fetch);
        process_next_run(context, target, FetchQueue::History, fetch_run).await
    }
}

async fn fetch_first_detail(
    context: &Context,
    execution: &Execution,
    target: PipelineTarget,
    pending_fetch: PendingFetch,
) -> TaskResult<()> {
    let PendingFetch { stored_run, progress } = pending_fetch;
    let (workspace, run, now) = (target.workspace, stored_run.run, context.now());
    let period = estimate_run_period(&run, now);
    let has_timed_out = progress.wait_time >= DETAIL_TIMEOUT;
    let may_wait = !has_timed_out && (stored_run.is_counted || now < period.end + DETAIL_FINAL_AGE);
    let request = DetailRequest::new(workspace, run.id, period)
        .with_sessions(SessionDepth::Timing)
        .with_terminal_activities_required(may_wait);
    let component = Component::Source(workspace, Source::Activities);
    let fetch_result = match fetch_run_detail(&context.get_client(execution), request).await {
        Ok(fetch_result) => {
            context.with_workspace(workspace, |state| state.activities_fetched_at = Some(now));
            context.health.record_success(component, now);
            fetch_result
        }
        // An inaccessible workspace returns 404 for every run.
        Err(error) if error.kind() == ErrorKind::NotFound && !context.is_source_down(workspace) => {
            // One run can be unknown to Fabric, but if all are, the route itself is wrong.
            if has_timed_out
                && context.check_workspace(workspace, |state| state.activities_fetched_at.is_none())
            {
                context.health.record_error(component, error.to_diagnostic());
                execution.record_handled_error(error);
            }
            FetchedDetail::default()
        }
        Err(error) => {
            return handle_fetch_error(context, execution, target, &stored_run, progress, error)
                .await;
        }
    };
    record_session_status(context, execution, workspace, &fetch_result);

    let is_usable = fetch_result.has_usable_activities();
    let awaits_activities = may_wait && (!is_usable || fetch_result.has_active_activities());
    // Without its sessions a run's Spark time is unknown, so the same timeout applies to them.
    let awaits_sessions = !has_timed_out
        && fetch_result.session_error.as_ref().is_some_and(fabric::Error::is_retryable);
    if awaits_activities || awaits_sessions {
        let policy =
            RetryPolicy::new(context.config.poll.interval, DETAIL_TIMEOUT).with_multiplier(1.5);
        let delay = policy.compute_poll_delay(progress.wait_time, Jitter::new(run.id, now));
        let delay = delay.min(DETAIL_TIMEOUT - progress.wait_time);
        let next_progress = FetchProgress {
            due_at: now + delay,
            wait_time: progress.wait_time + delay,
            ..progress
        };
        return reschedule_fetch(context, target, run.id, next_progress).await;
    }
    store_detail(context, target, &stored_run, is_usable.then_some(fetch_result.detail)).await
}

/// Reschedules the fetch and returns `error`, unless the error is permanent for this run.
async fn handle_fetch_error(
    context: &Context,
    execution: &Execution,
    target: PipelineTarget,
    stored_run: &StoredRun,
    progress: FetchProgress,
    error: fabric::Error,
) -> TaskResult<()> {
    let (id, now) = (stored_run.run.id, context.now());
    let has_recent_success = context.check_workspace(target.workspace, |state| {
        state.activities_fetched_at > Some(now - DETAIL_TIMEOUT)
    });
    let is_counted_attempt = has_recent_success || progress.attempt_count < MAX_OUTAGE_ATTEMPTS;
    let attempt_count = progress.attempt_count + u32::from(is_counted_attempt);
    if error.kind() == ErrorKind::TooLarge || attempt_count > MAX_FETCH_ATTEMPTS {
        let message = format!("Run {id} is stored without its activities");
        execution.record_handled_error(error.with_context(&message));
        return store_detail(context, target, stored_run, None).await;
    }
    let due_at = compute_retry_time(context, id, progress.attempt_count);
    reschedule_fetch(context, target, id, FetchProgress { due_at, attempt_count, ..progress })
        .await?;
    Err(error.into())
}

async fn reschedule_fetch(
    context: &Context,
    target: PipelineTarget,
    id: RunId,
    progress: FetchProgress,
) -> TaskResult<()> {
    Ok(context
        .ingest_with(move |ingestor| ingestor.reschedule_fetch(target.key, id, progress))
        .await?)
}

async fn store_detail(
    context: &Context,
    PipelineTarget { workspace, key }: PipelineTarget,
    stored_run: &StoredRun,
    detail: Option<RunDetail>,
) -> TaskResult<()> {
    let follow_up_at =
        detail.as_ref().and_then(|detail| compute_follow_up_time(context, stored_run, detail));
    let (id, rates) = (stored_run.run.id, context.config.cost);
    let write_result = context.ingest_with(move |ingestor| {
        ingestor.record_detail(workspace, key, id, detail.as_ref(), &rates, follow_up_at)
    });
    Ok(write_result.await?)
}
