//! The changes to a pipeline that affect its runs or its counters.

use jiff::Timestamp;

use super::ingestor::Ingestor;
use crate::ledger::{self, SeriesKey};
use crate::model::{Pipeline, PipelineId, SeriesMode, WorkspaceId};

impl Ingestor<'_> {
    /// Saves the ID, name, label and deletion time of `pipeline`. The active runs of a deleted or
    /// replaced item will never be reported as terminal, so they are deleted.
    pub fn update_pipeline_identity(&self, pipeline: &Pipeline) -> ledger::Result<()> {
        let transaction = self.transaction();
        transaction.update_pipeline_identity(pipeline)?;
        for run in transaction.list_active_runs(pipeline.key)? {
            if pipeline.deleted_at.is_some() || run.pipeline != pipeline.id {
                transaction.delete_active_run(pipeline.key, run.id)?;
            }
        }
        transaction.refresh_pipeline_gauges(pipeline.key, None)
    }

    /// Sets the series that count `pipeline`. When it is aggregated, the counts that were never
    /// exported move to `(other)`. Exported counts do not, since they would appear as a spike.
    pub fn assign_series_mode(&self, pipeline: &Pipeline, mode: SeriesMode) -> ledger::Result<()> {
        let (transaction, &Pipeline { key, workspace, .. }) = (self.transaction(), pipeline);
        if mode == SeriesMode::Aggregated {
            if pipeline.series == SeriesMode::Unassigned {
                let unexported_metrics =
                    transaction.get_run_metrics(workspace, SeriesKey::Pipeline(key))?;
                transaction.increment_metrics(
                    workspace,
                    SeriesKey::Aggregated,
                    unexported_metrics,
                )?;
            }
            transaction.delete_pipeline_metrics(workspace, key)?;
        }
        transaction.update_series_mode(key, mode)
    }

    /// The pipeline that the runs of item `id` belong to. An unknown item is an earlier deployment
    /// of the pipeline with the same `name`, or else a pipeline deleted after `last_seen_at`.
    pub fn resolve_pipeline(
        &self,
        workspace: WorkspaceId,
        id: PipelineId,
        name: Option<&str>,
        last_seen_at: Timestamp,
    ) -> ledger::Result<Option<Pipeline>> {
        let transaction = self.transaction();
        if let Some(pipeline) = transaction.find_pipeline_by_id(id)? {
            return Ok(Some(pipeline));
        }
        let name = name.map_or_else(|| id.to_string(), str::to_owned);
        let same_name = (transaction.list_workspace_pipelines(workspace)?.into_iter())
            .filter(|pipeline| pipeline.name == name)
            .min_by_key(|pipeline| pipeline.deleted_at);
        match same_name {
            Some(pipeline) => transaction.add_pipeline_id(pipeline.key, id)?,
            None => drop(transaction.add_pipeline(workspace, id, &name, Some(last_seen_at))?),
        }
        transaction.find_pipeline_by_id(id)
    }
}
