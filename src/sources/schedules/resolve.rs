//! Keeping a pipeline's schedules current, and deriving from them the scheduled times of its runs.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::Timestamp;

use super::fetch::{MAX_SCHEDULE_AGE, fetch_schedules, update_interval_clock};
use crate::analysis::deadline;
use crate::analysis::schedule::{ScheduleMatch, match_scheduled_times};
use crate::fabric::{EVENTHOUSE_LAG, Priority};
use crate::ledger::{self, ReadTransaction};
use crate::model::{
    self, Interval, PipelineKey, Run, RunId, RunSource, RunStatus, Schedules, Seconds,
};
use crate::scheduler::{
    Backoff, Execution, NextRun, PipelineTarget, Pool, Task, TaskResult, TaskSpec, Trigger,
};
use crate::sources::capacity::detection::probe_on_pause_error;
use crate::sources::context::Context;
use crate::sources::event::Event;

/// The maximum age of stored schedules during a deadline's window, in poll intervals.
const MAX_AGE_IN_WINDOW_INTERVALS: f64 = 10.0;
/// A run with a longer start delay may be on time for a schedule that has changed.
const MAX_TRUSTED_DELAY: Seconds = Seconds::from_minutes(1);
/// How far before a run the runs that affect its match can start.
const MATCH_LOOKBACK: Seconds = Seconds::from_hours(12);
/// The limit of the backoff when only schedules are denied, in poll intervals. An identity that may
/// read runs but not schedules would otherwise spend its quota on these requests.
const MAX_DENIED_BACKOFF_INTERVALS: f64 = 2_880.0;

pub struct ResolveScheduledTimes;

impl Task<Context> for ResolveScheduledTimes {
    type Target = PipelineTarget;

    const TRIGGERS: &[Trigger<Context>] = &[
        Trigger::On(Event::PipelineRegistered),
        Trigger::On(Event::RunSourceChanged),
        Trigger::On(Event::ScheduledTimeMissing),
        Trigger::On(Event::DeadlinePipelineListed),
    ];

    fn build_spec(context: &Context, target: PipelineTarget) -> TaskSpec<Context> {
        let blocks_deadline = context.check_workspace(target.workspace, |state| {
            state.pipelines_lacking_schedules.contains(&target.key)
        });
        let priority = match blocks_deadline {
            true => Priority::DeadlineListing,
            false => context.select_priority(target, Priority::NewRuns),
        };
        let policy = context.build_priority_retry_policy(priority);
        let denied_policy =
            if priority <= Priority::Deadline || context.is_source_down(target.workspace) {
                policy
            } else {
                context.build_retry_policy(context.scale_interval(MAX_DENIED_BACKOFF_INTERVALS))
            };
        TaskSpec {
            name: "resolve_scheduled_times",
            is_enabled: true,
            pool: Pool::Rest,
            priority,
            component: None,
            backoff: Backoff { policy, denied_policy },
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, target: PipelineTarget) -> TaskResult {
        let result = resolve_scheduled_times(context, execution, target).await;
        // Only the first attempt has the highest priority, whether or not it succeeds.
        context.with_workspace(target.workspace, |state| {
            state.pipelines_lacking_schedules.remove(&target.key)
        });
        result
    }
}

async fn resolve_scheduled_times(
    context: &Context,
    execution: &Execution,
    target: PipelineTarget,
) -> TaskResult {
    let PipelineTarget { workspace, key } = target;
    let (run_source, deadlines) =
        (context.get_run_source(workspace), context.get_deadlines(target));
    let (now, has_deadline) = (context.now(), !deadlines.is_empty());
    if run_source.is_none() && !has_deadline {
        return Ok(NextRun::OnDemand);
    }
    let read_result = context.ledger.read(move |reader| {
        let Some(pipeline) = reader.get_pipeline(key)? else { return Ok(None) };
        let schedules = reader.get_schedules(key)?;
        let mut is_in_window = false;
        for rule in &deadlines {
            let since = deadline::get_lookback_start(rule, schedules.as_ref(), now);
            let runs = reader.list_run_times(key, Interval::from_start(since))?;
            is_in_window |= deadline::needs_frequent_listing(rule, schedules.as_ref(), &runs, now);
        }
        let unresolved_runs = load_unresolved_runs(reader, key, run_source, now)?;
        Ok(Some((pipeline, schedules, is_in_window, unresolved_runs)))
    });
    let Some((pipeline, mut schedules, is_in_window, unresolved_runs)) = read_result.await? else {
        return Ok(NextRun::OnDemand);
    };

    let has_ready_runs = !unresolved_runs.ready_runs.is_empty();
    let max_age = match (has_deadline, is_in_window) {
        (true, true) => Some(context.scale_interval(MAX_AGE_IN_WINDOW_INTERVALS)),
        (true, false) => Some(context.config.poll.discovery),
        _ => (run_source == Some(RunSource::Rest) || has_ready_runs).then_some(MAX_SCHEDULE_AGE),
    };
    let max_age = max_age.filter(|_| pipeline.deleted_at.is_none());
    let is_expired = |max_age| {
        schedules.as_ref().is_none_or(|stored_schedules| {
            !Interval::new(stored_schedules.read_at, stored_schedules.read_at + max_age)
                .contains(now)
                || unresolved_runs.conflicts_with(stored_schedules)
        })
    };
    if max_age.is_some_and(is_expired) {
        schedules = fetch_schedules(context, &context.get_client(execution), &pipeline).await?;
    } else if let Some(stored_schedules) = &mut schedules {
        update_interval_clock(context, &pipeline, stored_schedules).await?;
    }

    let fetched_at = schedules.as_ref().map_or(now, |stored_schedules| stored_schedules.read_at);
    let mut rerun_times = Vec::from_iter(max_age.map(|max_age| fetched_at + max_age));
    rerun_times.extend(unresolved_runs.next_ready_at);
    if has_ready_runs {
        let matches = schedules.map_or_default(|schedules| unresolved_runs.match_runs(&schedules));
        let mut scheduled_times = Vec::new();
        for run in &unresolved_runs.ready_runs {
            let timeout_at = get_terminal_time(run) + EVENTHOUSE_LAG;
            match matches.get(&run.id) {
                Some(&ScheduleMatch::At(time)) => scheduled_times.push((run.id, Some(time))),
                Some(ScheduleMatch::Pending) if now < timeout_at => rerun_times.push(timeout_at),
                _ => scheduled_times.push((run.id, None)),
            }
        }
        let write_result = context.ingest_with(move |ingestor| {
            ingestor.record_scheduled_times(workspace, key, &scheduled_times, now)
        });
        write_result.await?;
    }
    Ok(rerun_times.into_iter().min().into())
}

/// A pipeline's terminal runs that lack their scheduled time.
struct UnresolvedRuns {
    /// The runs for which no row of the monitoring database is expected any more.
    ready_runs: Vec<Run>,
    next_ready_at: Option<Timestamp>,
    /// Every scheduled run from [`MATCH_LOOKBACK`] before the first ready one, by start.
    starts: Vec<(Timestamp, RunId)>,
}

fn load_unresolved_runs(
    reader: &ReadTransaction,
    key: PipelineKey,
    run_source: Option<RunSource>,
    now: Timestamp,
) -> ledger::Result<UnresolvedRuns> {
    let delay = if run_source == Some(RunSource::Rest) { Seconds::ZERO } else { EVENTHOUSE_LAG };
    let compute_ready_time = |run: &Run| get_terminal_time(run).min(now) + delay;
    let (ready_runs, waiting_runs): (Vec<_>, Vec<_>) =
        (reader.list_runs_awaiting_schedule(key)?.into_iter())
            .map(|stored_run| stored_run.run)
            .partition(|run| run_source.is_some() && compute_ready_time(run) <= now);
    let nearby_runs = match ready_runs.iter().filter_map(|run| run.start).min() {
        Some(first_start) => {
            reader.list_run_times(key, Interval::from_start(first_start - MATCH_LOOKBACK))?
        }
        None => Vec::new(),
    };
    let starts = (nearby_runs.into_iter())
        .filter(|run| run.trigger == model::Trigger::Scheduled)
        .filter(|run| run.status != RunStatus::NotStarted)
        .filter_map(|run| Some((run.start?, run.id)))
        .collect();
    let next_ready_at = waiting_runs.iter().map(compute_ready_time).filter(|&at| at > now).min();
    Ok(UnresolvedRuns { ready_runs, next_ready_at, starts })
}

impl UnresolvedRuns {
    fn match_runs(&self, schedules: &Schedules) -> HashMap<RunId, ScheduleMatch> {
        let times = self.starts.iter().map(|&(start, _)| start).collect_vec();
        self.starts
            .iter()
            .map(|&(_, id)| id)
            .zip(match_scheduled_times(schedules, &times))
            .collect()
    }

    /// Whether a run that started after `schedules` were fetched does not match them.
    fn conflicts_with(&self, schedules: &Schedules) -> bool {
        let matches = self.match_runs(schedules);
        self.ready_runs.iter().any(|run| match (run.start, matches.get(&run.id)) {
            (Some(start), Some(&ScheduleMatch::At(time))) => {
                start > schedules.read_at && start > time + MAX_TRUSTED_DELAY
            }
            // Event triggers start runs that match no schedule. Each must not cost a request.
            (start, _) => start > Some(schedules.read_at + EVENTHOUSE_LAG),
        })
    }
}

fn get_terminal_time(run: &Run) -> Timestamp {
    run.end.or(run.start).unwrap_or(Timestamp::MIN)
}
