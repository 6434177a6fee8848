//! Selecting the pipelines that get their own counters and histograms.

use std::cmp::Reverse;
use std::collections::HashMap;

use jiff::Timestamp;

use super::pipelines::REDEPLOY_WINDOW;
use crate::config::Config;
use crate::fabric::Priority;
use crate::model::{Pipeline, Seconds, SeriesMode, Workspace};
use crate::scheduler::{Execution, Pool, Task, TaskResult, TaskSpec, Trigger};
use crate::sources::capacity::detection::probe_on_pause_error;
use crate::sources::context::Context;
use crate::sources::event::Event;
use crate::sources::workspace_state::WorkspaceState;

/// Poll intervals to wait for every workspace's pipelines before allocating to the known ones.
const DISCOVERY_TIMEOUT_INTERVALS: f64 = 2.0;
/// The same for their latest runs, which decide when the candidates exceed the limit.
const RUNS_TIMEOUT_INTERVALS: f64 = 30.0;

pub struct AllocateSeries;

impl Task<Context> for AllocateSeries {
    type Target = ();

    const TRIGGERS: &[Trigger<Context>] = &[
        Trigger::On(Event::WorkspaceAdded),
        Trigger::On(Event::PipelinesChanged),
        Trigger::On(Event::ConfigApplied),
    ];

    fn build_spec(context: &Context, (): ()) -> TaskSpec<Context> {
        TaskSpec {
            name: "allocate_series",
            is_enabled: true,
            pool: Pool::Local,
            priority: Priority::Discovery,
            component: None,
            backoff: context.build_priority_retry_policy(Priority::Discovery).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, _: &Execution, (): ()) -> TaskResult {
        let (config, now) = (&context.config, context.now());
        let (workspaces, pipelines) = context
            .ledger
            .read(|reader| Ok((reader.list_workspaces()?, reader.list_pipelines()?)))
            .await?;
        let SeriesAllocation { mut assignments, candidates } =
            SeriesAllocation::new(config, &workspaces, pipelines, now);

        let series_limit = config.metrics.max_detailed_pipelines;
        let is_ready = is_allocation_ready(context, &workspaces, &candidates, now);
        if is_ready {
            assignments.extend(candidates.into_iter().enumerate().map(|(index, pipeline)| {
                (
                    pipeline,
                    if index < series_limit {
                        SeriesMode::Dedicated
                    } else {
                        SeriesMode::Aggregated
                    },
                )
            }));
        }
        assignments.retain(|(pipeline, mode)| pipeline.series != *mode);
        let write_result = context.ingest_with(move |ingestor| {
            (assignments.iter())
                .try_for_each(|(pipeline, mode)| ingestor.assign_series_mode(pipeline, *mode))
        });
        write_result.await?;
        let recheck_delay = config.poll.interval.min(Seconds::new(1));
        Ok(context.repeat_after(if is_ready { config.poll.discovery } else { recheck_delay }))
    }
}

/// Whether enough is known of every workspace to rank `candidates`, or the wait has timed out.
fn is_allocation_ready(
    context: &Context,
    workspaces: &[Workspace],
    candidates: &[Pipeline],
    now: Timestamp,
) -> bool {
    let series_limit = context.config.metrics.max_detailed_pipelines;
    if candidates.iter().take(series_limit).all(|pipeline| pipeline.series == SeriesMode::Dedicated)
    {
        return true;
    }
    let needs_runs = candidates.len() > series_limit;
    let timeout = if needs_runs { RUNS_TIMEOUT_INTERVALS } else { DISCOVERY_TIMEOUT_INTERVALS };
    let is_known = |workspace: &Workspace| match needs_runs {
        true => context.check_workspace(workspace.id, WorkspaceState::has_latest_runs),
        false => workspace.discovered_at.is_some(),
    };
    context.started_at + context.scale_interval(timeout) <= now
        || workspaces
            .iter()
            .all(|workspace| is_known(workspace) || context.is_source_down(workspace.id))
}

struct SeriesAllocation {
    /// The pipelines whose mode does not depend on other pipelines.
    assignments: Vec<(Pipeline, SeriesMode)>,
    /// The rest, in order: those with their own series, then by workspace rank, then by latest run.
    candidates: Vec<Pipeline>,
}

impl SeriesAllocation {
    fn new(
        config: &Config,
        workspaces: &[Workspace],
        pipelines: Vec<Pipeline>,
        now: Timestamp,
    ) -> Self {
        let get_rank = |workspace: &Workspace| {
            Some(config.find_workspace_settings(workspace.id, &workspace.name)?.rank)
        };
        let workspaces: HashMap<_, _> = (workspaces.iter())
            .map(|workspace| (workspace.id, (workspace, get_rank(workspace))))
            .collect();
        let (mut assignments, mut candidates) = (Vec::new(), Vec::new());
        for pipeline in pipelines {
            let Some(&(workspace, _)) = workspaces.get(&pipeline.workspace) else { continue };
            let is_pinned = config.find_deadline_rules(workspace, &pipeline).next().is_some()
                || config.resolve_pipeline_settings(workspace, &pipeline).is_detailed;
            match (pipeline.deleted_at, pipeline.series) {
                // The pipeline may be newer than the last list.
                (Some(at), SeriesMode::Unassigned) if now < at + config.poll.discovery => {}
                // A pipeline keeps its own series during the redeploy window.
                (Some(at), mode) if mode != SeriesMode::Dedicated || at + REDEPLOY_WINDOW < now => {
                    assignments.push((pipeline, SeriesMode::Aggregated));
                }
                _ if is_pinned => assignments.push((pipeline, SeriesMode::Dedicated)),
                _ => candidates.push(pipeline),
            }
        }
        candidates.sort_by_key(|pipeline| {
            let rank = workspaces.get(&pipeline.workspace).and_then(|&(_, rank)| rank);
            let last_run_at = pipeline.last_end.max(pipeline.running_since);
            (pipeline.series != SeriesMode::Dedicated, rank, Reverse(last_run_at), pipeline.id)
        });
        Self { assignments, candidates }
    }
}
