//! Probing whether a workspace's capacity is paused.

use itertools::Itertools;
use jiff::Timestamp;
use strum::IntoEnumIterator;

use super::detection::probe_on_pause_error;
use super::pause::{
    MAX_GAP_INTERVALS, get_shortest_listing_period, record_probe_demand, resume_tasks,
    set_capacity_paused, suspend_tasks,
};
use crate::fabric::{self, ErrorKind, FabricClient, Priority};
use crate::ledger::{self, ReadTransaction};
use crate::model::{CapacityPause, Interval, PipelineId, ProbeRoute, RunId, Seconds, WorkspaceId};
use crate::scheduler::{Execution, NextRun, Pool, Task, TaskResult, TaskSpec, Trigger};
use crate::sources::context::Context;
use crate::sources::event::Event;

/// The usual share of the quota for probing the paused workspaces that have deadlines.
const QUOTA_SHARE: f64 = 0.25;
/// The share that they may use in order to stay within `stale_after`.
const MAX_QUOTA_SHARE: f64 = 0.5;
/// How much less often a workspace without deadlines is probed.
const NO_DEADLINE_SLOWDOWN: f64 = 4.0;
/// Consecutive transient failures of the probe after which the pause is no longer assumed.
const MAX_TRANSIENT_FAILURES: u32 = 3;

pub struct ProbeCapacity;

impl Task<Context> for ProbeCapacity {
    type Target = WorkspaceId;

    const TRIGGERS: &[Trigger<Context>] = &[Trigger::On(Event::CapacityProbeDue)];

    fn build_spec(context: &Context, id: WorkspaceId) -> TaskSpec<Context> {
        let has_deadlines = context.has_workspace_deadlines(id);
        let priority = if has_deadlines { Priority::DeadlineListing } else { Priority::Discovery };
        TaskSpec {
            name: "probe_capacity",
            is_enabled: true,
            pool: Pool::Probe,
            priority,
            component: None,
            backoff: context.build_priority_retry_policy(priority).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, id: WorkspaceId) -> TaskResult {
        let read_result = (context.ledger)
            .read(move |reader| Ok((reader.get_capacity_pause(id)?, select_sample(reader, id)?)));
        let (stored_pause, sample) = read_result.await?;
        let ongoing_pause = stored_pause.filter(|pause| !pause.has_ended);
        let last_route = ongoing_pause.map(|pause| pause.route);
        let (client, lists_sessions) =
            (context.get_client(execution), context.config.sources.spark_sessions);
        match find_paused_route(&client, id, sample, last_route, lists_sessions).await {
            Ok(Some(route)) => return confirm_pause(context, id, route, ongoing_pause).await,
            Ok(None) => {
                if let Some(pause) = ongoing_pause {
                    save_pause(context, id, CapacityPause { has_ended: true, ..pause }).await?;
                }
            }
            Err(error)
                if error.is_transient()
                    && execution.failure_count() + 1 < MAX_TRANSIENT_FAILURES
                    && context.is_capacity_paused(id) =>
            {
                return Err(error.into());
            }
            // The workspace's other tasks receive the same error, and report their sources as down.
            Err(error) => execution.record_handled_error(error),
        }
        resume_tasks(context, id);
        Ok(NextRun::OnDemand)
    }
}

/// Starts a pause that `route` reports, or extends `ongoing_pause`.
async fn confirm_pause(
    context: &Context,
    id: WorkspaceId,
    route: ProbeRoute,
    ongoing_pause: Option<CapacityPause>,
) -> TaskResult {
    let now = context.now();
    let earliest_time = now - context.scale_interval(MAX_GAP_INTERVALS);
    let is_continuous = |pause: &CapacityPause| {
        pause.confirmed_at <= now
            && (context.is_capacity_paused(id) || earliest_time <= pause.confirmed_at)
    };
    let since = ongoing_pause.filter(is_continuous).map_or(now, |pause| pause.since);
    set_capacity_paused(context, id, true);
    let period = compute_probe_period(context, id);
    let next_probe_at = now + period;
    let pause = CapacityPause { since, confirmed_at: now, next_probe_at, route, has_ended: false };
    suspend_tasks(context, id, route, next_probe_at);
    record_probe_demand(context, id, context.has_workspace_deadlines(id).then_some(period));
    save_pause(context, id, pause).await?;
    Ok(NextRun::At(next_probe_at))
}

/// The live pipeline that ran last, and its last run.
#[derive(Clone, Copy, Default)]
struct ProbeSample {
    pipeline: Option<PipelineId>,
    run: Option<RunId>,
}

fn select_sample(reader: &ReadTransaction, id: WorkspaceId) -> ledger::Result<ProbeSample> {
    let live_pipelines = reader.list_live_pipelines(id)?.into_iter();
    let Some(pipeline) = live_pipelines.max_by_key(|pipeline| pipeline.last_end) else {
        return Ok(ProbeSample::default());
    };
    let last_start = reader.get_nth_latest_start(pipeline.key, 1)?.unwrap_or(Timestamp::MAX);
    let last_run = reader.list_run_times(pipeline.key, Interval::from_start(last_start))?.pop();
    Ok(ProbeSample { pipeline: Some(pipeline.id), run: last_run.map(|run| run.id) })
}

/// The first route that reports a pause. `last_route` is tried first, so a pause costs one request,
/// and its success ends the pause. The Livy list is tried only if `lists_sessions`.
async fn find_paused_route(
    client: &FabricClient,
    id: WorkspaceId,
    sample: ProbeSample,
    last_route: Option<ProbeRoute>,
    lists_sessions: bool,
) -> fabric::Result<Option<ProbeRoute>> {
    for route in last_route.into_iter().chain(ProbeRoute::iter()).unique().collect_vec() {
        let error = match (route, sample.pipeline, sample.run) {
            (ProbeRoute::JobInstances, Some(pipeline), _) => {
                client.list_job_instances(id, pipeline).await.err()
            }
            (ProbeRoute::ActivityRuns, _, Some(run)) => {
                client.find_pipeline_of_run(id, run).await.err()
            }
            (ProbeRoute::Items, ..) => client.list_pipelines(id).await.err(),
            (ProbeRoute::LivySessions, ..) if lists_sessions => {
                client.list_first_session_page(id).await.err()
            }
            _ => None,
        };
        let Some(error) = error else {
            if Some(route) == last_route {
                break;
            }
            continue;
        };
        // The sampled pipeline or run may have been deleted, and the other routes are optional.
        let is_conclusive = matches!(route, ProbeRoute::JobInstances | ProbeRoute::Items)
            && error.kind() != ErrorKind::NotFound;
        if error.kind() == ErrorKind::CapacityPaused {
            return Ok(Some(route));
        } else if is_conclusive || (error.is_transient() && Some(route) == last_route) {
            return Err(error);
        }
    }
    Ok(None)
}

async fn save_pause(context: &Context, id: WorkspaceId, pause: CapacityPause) -> TaskResult<()> {
    Ok(context.ledger.write(move |writer| writer.save_capacity_pause(id, &pause)).await?)
}

/// One poll interval, or longer if that many paused workspaces would exceed their share.
fn compute_probe_period(context: &Context, id: WorkspaceId) -> Seconds {
    let listing_period = get_shortest_listing_period(context, id);
    let peer_count = (context.workspaces.lock().values())
        .filter(|state| state.availability.is_capacity_paused)
        .filter(|state| state.deadlines.is_empty() == listing_period.is_none())
        .count();
    let quota = f64::from(context.config.fabric.requests_per_minute);
    let period_at_full_quota = Seconds::from_minutes(1).mul_f64(peer_count as f64 / quota);
    let period = period_at_full_quota.mul_f64(1.0 / QUOTA_SHARE).max(context.config.poll.interval);
    match listing_period {
        Some(limit) => period.min(limit).max(period_at_full_quota.mul_f64(1.0 / MAX_QUOTA_SHARE)),
        None => period.mul_f64(NO_DEADLINE_SLOWDOWN),
    }
}
