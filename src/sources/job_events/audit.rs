//! Comparing a monitoring database with job instances. A database that has stopped collecting still
//! responds, and only job instances distinguish that from an idle workspace.

use std::cmp::Reverse;

use itertools::Itertools;
use jiff::Timestamp;

use crate::analysis::schedule::{MAX_EARLY_START, list_occurrences};
use crate::fabric::{ErrorKind, FabricClient, Priority};
use crate::ledger::{self, ReadTransaction};
use crate::model::{
    self, Interval, Pipeline, PipelineKey, RunSource, Schedules, Seconds, WorkspaceId,
};
use crate::scheduler::{Execution, NextRun, Pool, Task, TaskError, TaskResult, TaskSpec, Trigger};
use crate::sources::capacity::detection::probe_on_pause_error;
use crate::sources::context::Context;
use crate::sources::event::Event;
use crate::sources::job_instances::listing::list_job_instances;
use crate::sources::schedules::fetch::fetch_schedules;

/// The time between two comparisons of the ledger with the schedules. They make no call.
pub const AUDIT_INTERVAL: Seconds = Seconds::from_minutes(2);
/// An occurrence is overdue when it has had no run in the ledger for this long.
const OVERDUE_AFTER: Seconds = Seconds::from_minutes(5);
/// How far back occurrences are checked after a start, or after schedules were read.
const MAX_LOOKBACK: Seconds = Seconds::from_days(1);
/// The time between two samples of a workspace, in discovery intervals.
const SAMPLE_INTERVAL: f64 = 0.4;
/// The largest share of the quota that the samples of all workspaces use.
const MAX_SAMPLE_QUOTA_SHARE: f64 = 0.05;
/// The minimum time between two samples of a scheduled or idle pipeline, in discovery intervals.
const MIN_RESAMPLE_INTERVAL: f64 = 4.0;
/// How many of a pipeline's latest runs show whether it runs without a schedule.
const RECENT_RUN_COUNT: u32 = 3;

/// The limit of the backoff, in poll intervals. It is low because an execution continues to check
/// the other pipelines while one fails.
const MAX_BACKOFF_INTERVALS: f64 = 4.0;

pub struct AuditDatabase;

impl Task<Context> for AuditDatabase {
    type Target = WorkspaceId;

    const TRIGGERS: &[Trigger<Context>] =
        &[Trigger::Delayed(Event::MonitoringSelected, |_| AUDIT_INTERVAL)];

    fn build_spec(context: &Context, _: WorkspaceId) -> TaskSpec<Context> {
        TaskSpec {
            name: "audit_database",
            is_enabled: true,
            pool: Pool::Rest,
            priority: Priority::Discovery,
            component: None,
            backoff: context
                .build_retry_policy(context.scale_interval(MAX_BACKOFF_INTERVALS))
                .into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, id: WorkspaceId) -> TaskResult {
        if context.get_run_source(id) != Some(RunSource::Monitoring) {
            return Ok(NextRun::OnDemand);
        }
        let cursor = context.ledger.read(move |reader| reader.get_cursor(id)).await?;
        // A database that cannot be queried is already reported as down.
        if let (Some(events_from), Some(read_at)) = (cursor.events_from, cursor.events_read_at)
            && (cursor.stalled_since.is_some() || !context.is_source_down(id))
        {
            let client = context.get_client(execution);
            let until = read_at.min(context.now()) - OVERDUE_AFTER;
            let period = Interval::new(events_from.max(until - MAX_LOOKBACK), until);
            let overdue_result = list_overdue_pipelines(context, &client, id, period).await;
            overdue_result
                .and(list_sample_pipeline(context, &client, id, cursor.sampled_at).await)?;
        }
        Ok(context.repeat_after(AUDIT_INTERVAL.max(context.config.poll.interval)))
    }
}

/// Lists the job instances of each pipeline that has an occurrence in `period` without a run.
async fn list_overdue_pipelines(
    context: &Context,
    client: &FabricClient,
    id: WorkspaceId,
    period: Interval,
) -> TaskResult<()> {
    let checked_until = context.with_workspace(id, |state| state.audit.checked_until).flatten();
    let now = context.now();
    let overdue_pipelines = context.ledger.read(move |reader| {
        let mut overdue_pipelines = Vec::new();
        for pipeline in reader.list_live_pipelines(id)? {
            let Some(schedules) = reader.get_schedules(pipeline.key)? else { continue };
            let checked_by_audit =
                checked_until.filter(|&until| schedules.read_at < until && until <= period.end);
            let checked_by_listing = pipeline.get_listing_time(now).map(|at| at - OVERDUE_AFTER);
            let start = checked_by_audit.max(checked_by_listing).unwrap_or(Timestamp::MIN);
            let unchecked_period = Interval::new(start.max(period.start), period.end);
            if has_occurrence_without_run(reader, pipeline.key, &schedules, unchecked_period)? {
                overdue_pipelines.push((pipeline, schedules, unchecked_period));
            }
        }
        Ok(overdue_pipelines)
    });
    let mut result = Ok(());
    for (pipeline, stored_schedules, unchecked_period) in overdue_pipelines.await? {
        if context.get_run_source(id) != Some(RunSource::Monitoring) {
            return Ok(());
        }
        match check_overdue_pipeline(context, client, pipeline, stored_schedules, unchecked_period)
            .await
        {
            Err(error) if affects_every_pipeline(&error) => return Err(error),
            check_result => result = result.and(check_result),
        }
    }
    result?;
    context.with_workspace(id, |state| state.audit.checked_until = Some(period.end));
    Ok(())
}

async fn check_overdue_pipeline(
    context: &Context,
    client: &FabricClient,
    pipeline: Pipeline,
    stored_schedules: Schedules,
    unchecked_period: Interval,
) -> TaskResult<()> {
    list_job_instances(context, client, pipeline.clone()).await?;
    // If the occurrence had no run, the schedule may have been disabled or moved.
    let is_stale = stored_schedules.read_at + context.config.poll.discovery <= context.now();
    let is_skipped = move |reader: &ReadTransaction| {
        has_occurrence_without_run(reader, pipeline.key, &stored_schedules, unchecked_period)
    };
    if is_stale && context.ledger.read(is_skipped).await? {
        fetch_schedules(context, client, &pipeline).await?;
    }
    Ok(())
}

fn affects_every_pipeline(error: &TaskError) -> bool {
    matches!(
        error.kind(),
        None | Some(ErrorKind::SignIn | ErrorKind::Throttled | ErrorKind::CapacityPaused)
    )
}

fn has_occurrence_without_run(
    reader: &ReadTransaction,
    key: PipelineKey,
    schedules: &Schedules,
    period: Interval,
) -> ledger::Result<bool> {
    let extended_period = Interval::new(period.start, period.end + OVERDUE_AFTER);
    let mut occurrences = list_occurrences(&schedules.list, extended_period);
    occurrences.dedup_by_key(|occurrence| occurrence.latest);
    let Some(first_occurrence) =
        occurrences.first().filter(|first_occurrence| period.contains(first_occurrence.latest))
    else {
        return Ok(false);
    };
    let run_times = (reader
        .list_run_times(key, Interval::from_start(first_occurrence.earliest - MAX_EARLY_START))?
        .iter())
    .filter(|run| run.trigger != model::Trigger::Manual)
    .filter_map(|run| run.scheduled.or(run.start))
    .sorted_unstable()
    .collect_vec();
    let next_times = occurrences
        .iter()
        .skip(1)
        .map(|next_occurrence| next_occurrence.latest)
        .chain([Timestamp::MAX]);
    let mut checked_occurrences = occurrences
        .iter()
        .zip(next_times)
        .filter(|(occurrence, _)| period.contains(occurrence.latest));
    Ok(checked_occurrences.any(|(occurrence, next_time)| {
        let index = run_times.partition_point(|&time| time < occurrence.earliest - MAX_EARLY_START);
        let end = (occurrence.latest + OVERDUE_AFTER).min(next_time - MAX_EARLY_START);
        run_times.get(index).is_none_or(|&time| time >= end)
    }))
}

/// Lists one pipeline, to find runs that no schedule predicts. Every second sample prefers the
/// pipelines that run without a schedule. Among equals, the least recently listed is first.
async fn list_sample_pipeline(
    context: &Context,
    client: &FabricClient,
    id: WorkspaceId,
    sampled_at: Option<Timestamp>,
) -> TaskResult<()> {
    let Some(audit) = context.with_workspace(id, |state| state.audit) else { return Ok(()) };
    let (now, discovery) = (context.now(), context.config.poll.discovery);
    let calls_per_minute =
        f64::from(context.config.fabric.requests_per_minute) * MAX_SAMPLE_QUOTA_SHARE;
    let workspace_count = context.workspaces.lock().len();
    let interval = Seconds::from_minutes(1).mul_f64(workspace_count as f64 / calls_per_minute);
    let interval = interval.max(discovery.mul_f64(SAMPLE_INTERVAL));
    if sampled_at.is_some_and(|at| Interval::new(at, at + interval).contains(now)) {
        return Ok(());
    }
    let initial_window = context.config.metrics.initial_window;
    let selected_candidate = context.ledger.read(move |reader| {
        let first_seen =
            reader.get_workspace(id)?.map(|workspace| workspace.counting_from + initial_window);
        // A time in the future is from before the clock was set back.
        let first_seen = first_seen.filter(|&at| at <= now);
        let mut candidates = Vec::new();
        for pipeline in reader.list_live_pipelines(id)? {
            let has_schedules = reader
                .get_schedules(pipeline.key)?
                .is_some_and(|stored_schedules| !stored_schedules.partial);
            let runs_unscheduled =
                (reader.list_latest_runs(pipeline.key, RECENT_RUN_COUNT)?.iter())
                    .any(|run| !has_schedules || run.trigger != model::Trigger::Scheduled);
            let min_age =
                discovery.mul_f64(if runs_unscheduled { 1.0 } else { MIN_RESAMPLE_INTERVAL });
            let listed_at = pipeline.get_listing_time(now);
            if listed_at.max(first_seen).is_none_or(|at| at + min_age <= now) {
                let is_preferred = runs_unscheduled && audit.sample_count.is_multiple_of(2);
                candidates.push(((!is_preferred, listed_at, Reverse(pipeline.last_end)), pipeline));
            }
        }
        let index = audit.failed_sample_count % candidates.len().max(1);
        Ok(candidates.into_iter().sorted_by_key(|&(rank, _)| rank).nth(index))
    });
    let selected_candidate = selected_candidate.await?;
    (context.ledger)
        .write(move |writer| writer.update_cursor(id, |cursor| cursor.sampled_at = Some(now)))
        .await?;
    let result = match selected_candidate {
        Some((_, pipeline)) => list_job_instances(context, client, pipeline).await,
        None => Ok(()),
    };
    context.with_workspace(id, |state| {
        state.audit.sample_count += 1;
        state.audit.failed_sample_count =
            if result.is_ok() { 0 } else { audit.failed_sample_count + 1 };
    });
    result
}
