//! Fetching the activities that `require: no_failed_activities` lacks: those of a completed run and
//! of all its descendants. It does not wait for the detail queues, their limits, or Spark.

use futures_util::{FutureExt, StreamExt, stream};
use itertools::Itertools;
use jiff::Timestamp;

use crate::analysis::deadline::{self, RunTreeCache, outlasts_parent, summarise_outcome};
use crate::fabric::{self, ErrorKind, FabricClient, Priority};
use crate::health::Component;
use crate::ledger::{self, ReadTransaction};
use crate::model::policy::{CompletionRequirement, DeadlineRule};
use crate::model::{
    ActivityOutcome, ActivityOutcomes, ActivityStatus, Interval, PipelineKey, RunAddress,
    RunDetail, RunId, RunStatus, Seconds, Source, StalledCheck, WorkspaceId,
};
use crate::scheduler::{
    Execution, NextRun, PipelineTarget, Pool, Task, TaskError, TaskResult, TaskSpec, Trigger,
};
use crate::sources::capacity::detection::{probe_if_paused, probe_on_pause_error};
use crate::sources::context::Context;

/// The maximum number of fetched outcomes, or of failed attempts, before the progress is stored.
const BATCH_SIZE: usize = 50;
const MAX_CONCURRENCY: usize = 4;
/// How long after a run's end Fabric may still report one of its activities as active.
const ACTIVE_ROW_TIMEOUT: Seconds = Seconds::from_minutes(15);

pub struct CheckActivities;

impl Task<Context> for CheckActivities {
    type Target = PipelineTarget;

    const TRIGGERS: &[Trigger<Context>] = super::TRIGGERS;

    fn build_spec(context: &Context, target: PipelineTarget) -> TaskSpec<Context> {
        TaskSpec {
            name: "check_activities",
            is_enabled: true,
            pool: Pool::Rest,
            priority: Priority::ActivityCheck,
            component: Some(Component::Source(target.workspace, Source::Activities)),
            backoff: context.build_deadline_retry_policy(target).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, target: PipelineTarget) -> TaskResult {
        let (mut deadlines, now) = (context.get_deadlines(target), context.now());
        deadlines.retain(|deadline| deadline.require == CompletionRequirement::NoFailedActivities);
        if deadlines.is_empty() {
            return Ok(NextRun::OnDemand);
        }
        let cache = context.get_run_tree_cache(target);
        let query = move |reader: &ReadTransaction| {
            find_unread_runs(reader, &mut cache.lock(), &deadlines, target.key, now)
        };
        let (mut outcomes, mut unread_runs) = context.ledger.read(query).await?;
        // The detail queue reads a run after `poll.settle`, which usually makes this call
        // unnecessary.
        let delay = context.config.poll.settle + context.scale_interval(0.5);
        unread_runs.retain(|address| address.period.end + delay <= now);

        let OutcomeBatch { fetched_outcomes, stalled_count, has_paused_workspace, first_error } =
            fetch_batch(context, &context.get_client(execution), target, unread_runs).await;
        let (key, now) = (target.key, context.now());
        if !fetched_outcomes.is_empty() {
            if let Some(error) = first_error {
                execution.record_handled_error(error);
            }
            outcomes.extend(fetched_outcomes);
            context
                .ledger
                .write(move |writer| writer.save_activity_outcomes(key, &outcomes, now))
                .await?;
            return Ok(context.repeat_after(Seconds::ZERO));
        }
        let is_paused = has_paused_workspace && stalled_count == 0;
        if has_paused_workspace || stalled_count > 0 {
            let stalled_check = StalledCheck { at: now, is_paused };
            context
                .ledger
                .write(move |writer| writer.save_stalled_check(key, stalled_check))
                .await?;
        }
        let paused_delay = context.get_listing_period(target).mul_f64(0.5);
        let delay = if is_paused { paused_delay } else { context.config.poll.interval };
        first_error.map_or(Ok(context.repeat_after(delay)), Err)
    }
}

#[derive(Default)]
struct OutcomeBatch {
    fetched_outcomes: ActivityOutcomes,
    /// Runs whose fetch failed, or whose list of activities is incomplete.
    stalled_count: usize,
    has_paused_workspace: bool,
    first_error: Option<TaskError>,
}

/// Fetches outcomes for up to a poll interval, so that progress is stored even if the quota is
/// exhausted.
async fn fetch_batch(
    context: &Context,
    client: &FabricClient,
    target: PipelineTarget,
    unread_runs: Vec<RunAddress>,
) -> OutcomeBatch {
    let (mut batch, end) = (OutcomeBatch::default(), context.now() + context.config.poll.interval);
    let get_workspace = |address: &RunAddress| address.workspace.unwrap_or(target.workspace);
    for (workspace, addresses) in unread_runs.into_iter().into_group_map_by(get_workspace) {
        let fetch_run = |address: RunAddress| {
            fetch_outcome(client, workspace, address).map(move |result| (address.id, result))
        };
        let mut fetches = stream::iter(addresses).map(fetch_run).buffered(MAX_CONCURRENCY);
        while let Some((id, result)) = fetches.next().await {
            match result {
                Ok(Some(outcome)) => drop(batch.fetched_outcomes.insert(id, outcome)),
                Ok(None) => batch.stalled_count += 1,
                // The workspace's other runs would get the same response.
                Err(error) if probe_if_paused(context, workspace, &error) => {
                    batch.has_paused_workspace = true;
                    break;
                }
                Err(error) => {
                    batch
                        .first_error
                        .get_or_insert_with(|| build_task_error(workspace, id, &error));
                    batch.stalled_count += 1;
                }
            }
            // One failure alone may be transient, so it does not end the batch.
            let has_result =
                !batch.fetched_outcomes.is_empty() || batch.stalled_count >= MAX_CONCURRENCY;
            let has_timed_out = has_result && end <= context.now();
            if has_timed_out || batch.fetched_outcomes.len().max(batch.stalled_count) == BATCH_SIZE
            {
                return batch;
            }
        }
    }
    batch
}

/// The runs that have no outcome and, if there are any, the stored outcomes that are still needed.
fn find_unread_runs(
    reader: &ReadTransaction,
    cache: &mut RunTreeCache,
    deadlines: &[DeadlineRule],
    key: PipelineKey,
    now: Timestamp,
) -> ledger::Result<(ActivityOutcomes, Vec<RunAddress>)> {
    let schedules = reader.get_schedules(key)?;
    let starts =
        deadlines.iter().map(|rule| deadline::get_counting_start(rule, schedules.as_ref(), now));
    let runs =
        reader.list_run_times(key, Interval::from_start(starts.fold(now, Timestamp::min)))?;
    let checks: Vec<_> = (runs.iter().rev())
        .filter(|run| run.status == RunStatus::Completed)
        .map(|run| {
            cache.check_run(
                run,
                || reader.get_activity_outcomes(key),
                |id| reader.get_run_detail(id),
            )
        })
        .try_collect()?;
    cache.evict_unused();
    let unread_runs = checks.iter().flat_map(|check| &check.unread_runs);
    let unread_runs = unread_runs.unique_by(|address| address.id).copied().collect_vec();
    if unread_runs.is_empty() {
        return Ok(Default::default());
    }
    let mut outcomes = reader.get_activity_outcomes(key)?;
    outcomes.retain(|id, _| checks.iter().any(|check| check.visited_runs.contains(id)));
    Ok((outcomes, unread_runs))
}

/// `None` while Fabric's list of the run's activities is incomplete.
async fn fetch_outcome(
    client: &FabricClient,
    workspace: WorkspaceId,
    address: RunAddress,
) -> fabric::Result<Option<ActivityOutcome>> {
    let since_start = Interval::from_start(address.period.start);
    let batch = client.list_activity_runs(workspace, address.id, since_start).await?;
    if batch.items.is_empty() || batch.unreadable_count > 0 {
        return Ok(None);
    }
    let has_active_row = batch.items.iter().any(|row| row.status == ActivityStatus::Active);
    let outcome = summarise_outcome(&RunDetail { activities: batch.items, ..RunDetail::default() });
    let is_complete = !has_active_row
        || outlasts_parent(&outcome, &address)
        || address.period.end + ACTIVE_ROW_TIMEOUT <= client.now();
    Ok(is_complete.then_some(outcome))
}

fn build_task_error(workspace: WorkspaceId, run: RunId, error: &fabric::Error) -> TaskError {
    let context = format!("A deadline needs the activities of run {run} in workspace {workspace}");
    let error = error.clone().with_context(&context);
    match error.kind() {
        // The scheduler limits the slots of a workspace whose tasks time out.
        ErrorKind::Unavailable => error.into(),
        // Other kinds would pause the deadline's workspace for an error in a child's workspace.
        _ => error.to_diagnostic().into(),
    }
}
