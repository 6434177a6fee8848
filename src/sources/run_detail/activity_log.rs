//! Reading the detail of history from the monitoring database's activity log, many runs per query.
//!
//! The log has no activity outputs, so it cannot separate queue time from work. It is therefore
//! used only if REST would be slow, and never for a deadline's pipeline or a counted run.

use std::collections::HashMap;

use itertools::Itertools;

use crate::fabric::{EVENTHOUSE_LAG, ErrorKind, Priority};
use crate::model::{
    Activity, ActivitySource, ActivityStatus, Interval, RunDetail, Seconds, WorkspaceId,
};
use crate::scheduler::{
    Execution, NextRun, PipelineTarget, Pool, Task, TaskResult, TaskSpec, Trigger,
};
use crate::sources::capacity::detection::probe_on_pause_error;
use crate::sources::context::Context;
use crate::sources::event::Event;
use crate::sources::time_range::{RangeHalf, compute_next_length, query_with_bisection};

/// History that REST can fetch in this many minutes of the quota is left to REST.
const MAX_REST_MINUTES: u32 = 5;
/// The limit of that history, in runs.
const MAX_REST_RUN_COUNT: u32 = 5_000;
/// How far before a run's start, and after its end, its activities can be logged.
const LOG_MARGIN: Seconds = Seconds::from_minutes(1);
const INITIAL_RANGE_LENGTH: Seconds = Seconds::from_hours(6);

pub struct QueryActivityLog;

impl Task<Context> for QueryActivityLog {
    type Target = WorkspaceId;

    const TRIGGERS: &[Trigger<Context>] = &[Trigger::On(Event::JobHistoryQueried)];

    fn build_spec(context: &Context, _: WorkspaceId) -> TaskSpec<Context> {
        TaskSpec {
            name: "query_activity_log",
            is_enabled: context.config.sources.activity_log,
            pool: Pool::Bulk,
            priority: Priority::Discovery,
            component: None,
            backoff: context.build_priority_retry_policy(Priority::Discovery).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, id: WorkspaceId) -> TaskResult {
        let Some(database) = context.get_database(id) else { return Ok(NextRun::OnDemand) };
        let (backlog, pending_fetches) = (context.ledger)
            .read(move |reader| {
                Ok((reader.count_backlog_by_workspace()?, reader.list_history_fetches(id)?))
            })
            .await?;
        let rest_limit = context.config.fabric.requests_per_minute.saturating_mul(MAX_REST_MINUTES);
        let backlog_size: u32 = backlog.values().map(|counts| counts.history).sum();
        if backlog_size <= rest_limit.min(MAX_REST_RUN_COUNT) {
            return Ok(NextRun::OnDemand);
        }

        let logged_until = context.now() - EVENTHOUSE_LAG;
        let mut remaining_runs = (pending_fetches.into_iter())
            .map(|entry| (entry.stored_run.key, entry.stored_run.run))
            .filter(|&(key, _)| !context.has_deadline(PipelineTarget { workspace: id, key }))
            .filter_map(|(key, run)| Some((key, run.id, run.interval()?)))
            .filter(|(_, _, period)| period.end < logged_until)
            .sorted_by_key(|&(key, _, period)| (period.end, key))
            .collect_vec();
        let (client, mut length) = (context.get_client(execution), INITIAL_RANGE_LENGTH);
        while let Some(&(_, newest_run, period)) = remaining_runs.last() {
            let start = period.start.min(period.end - length);
            let requested_range = Interval::new(start - LOG_MARGIN, period.end + LOG_MARGIN);
            let query = |range| client.query_activity_log(&database, id, range);
            let (range, batch) = match query_with_bisection(
                requested_range,
                RangeHalf::Later,
                requested_range.end,
                query,
            )
            .await
            {
                // REST fetches the remaining runs. A database without the table is normal.
                Err(error)
                    if !matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Throttled) =>
                {
                    if error.kind() != ErrorKind::MissingTable {
                        execution.record_handled_error(error);
                    }
                    break;
                }
                result => result?,
            };
            let row_count = batch.items.iter().map(|(_, activities)| activities.len()).sum();
            length = compute_next_length(range.duration(), row_count);

            let mut logged_activities: HashMap<_, _> = batch.items.into_iter().collect();
            let is_covered = |period: Interval| range.start + LOG_MARGIN <= period.start;
            let runs_by_pipeline = remaining_runs
                .extract_if(.., |&mut (_, run, period)| run == newest_run || is_covered(period))
                .filter(|&(_, _, period)| is_covered(period) && batch.unreadable_count == 0)
                .filter_map(|(key, run, _)| {
                    Some((key, (run, build_detail(logged_activities.remove(&run)?)?)))
                })
                .into_group_map();
            let rates = context.config.cost;
            let write_result = context.ingest_with(move |ingestor| {
                runs_by_pipeline.into_iter().try_for_each(|(key, details)| {
                    ingestor.record_final_details(id, key, details, &rates)
                })
            });
            write_result.await?;
        }
        Ok(NextRun::OnDemand)
    }
}

/// `None` if one of `activities` is active, since the log then lacks its last row.
fn build_detail(activities: Vec<Activity>) -> Option<RunDetail> {
    let is_complete = activities.iter().all(|activity| activity.status != ActivityStatus::Active);
    is_complete.then(|| RunDetail {
        origin: ActivitySource::ActivityLog,
        activities,
        ..RunDetail::default()
    })
}
