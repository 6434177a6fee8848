//! Queuing the detail of runs from before a slowdown. If a pipeline is already slow when it is
//! discovered, its latest runs cannot show which activity grew.

use itertools::Itertools;

use crate::analysis::baseline::BaselineRuns;
use crate::fabric::Priority;
use crate::model::{Interval, WorkspaceId};
use crate::scheduler::{Execution, NextRun, Pool, Task, TaskResult, TaskSpec, Trigger};
use crate::sources::capacity::detection::probe_on_pause_error;
use crate::sources::context::Context;
use crate::sources::event::Event;

/// How many of the last runs before a slowdown are fetched.
const BASELINE_RUN_COUNT: usize = 5;

/// Queues those runs once for each workspace.
pub struct QueueBaselineRuns;

impl Task<Context> for QueueBaselineRuns {
    type Target = WorkspaceId;

    const TRIGGERS: &[Trigger<Context>] = &[Trigger::On(Event::HistoryListed)];

    fn build_spec(context: &Context, _: WorkspaceId) -> TaskSpec<Context> {
        TaskSpec {
            name: "queue_baseline_runs",
            is_enabled: true,
            pool: Pool::Bulk,
            priority: Priority::Discovery,
            component: None,
            backoff: context.build_priority_retry_policy(Priority::Discovery).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, _: &Execution, id: WorkspaceId) -> TaskResult {
        let (config, now) = (context.config.clone(), context.now());
        let baselines = context.ledger.read(move |reader| {
            let is_done = reader.get_metadata::<bool>(&format_metadata_key(id))?.is_some();
            let mut baselines = Vec::new();
            let Some(workspace) = reader.get_workspace(id)?.filter(|_| !is_done) else {
                return Ok(baselines);
            };
            for pipeline in &reader.list_live_pipelines(id)? {
                let history = reader.list_run_times(pipeline.key, Interval::UNBOUNDED)?;
                let baseline = BaselineRuns::select_for_day_type(
                    false,
                    &history,
                    &config.resolve_pipeline_settings(&workspace, pipeline),
                    &[],
                );
                if baseline.slower_since.is_some() {
                    let latest_runs = baseline.runs.iter().rev().take(BASELINE_RUN_COUNT);
                    baselines.push((pipeline.key, latest_runs.map(|run| run.id).collect_vec()));
                }
            }
            Ok(baselines)
        });
        let baselines = baselines.await?;
        let write_result = context.ingest_with(move |ingestor| {
            for (key, runs) in baselines {
                ingestor.queue_history_detail(id, key, runs, now)?;
            }
            ingestor.transaction().save_metadata(&format_metadata_key(id), &true)
        });
        write_result.await?;
        Ok(NextRun::OnDemand)
    }
}

/// The stored key that records that workspace `id` has been processed.
fn format_metadata_key(id: WorkspaceId) -> String {
    format!("baselines of {id}")
}
