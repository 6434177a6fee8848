//! Adding the scheduled time to runs that were stored without it.

use jiff::Timestamp;

use super::ingestor::Ingestor;
use super::runs::compute_new_metrics;
use crate::ledger::{self, SeriesKey};
use crate::model::{PipelineKey, Run, RunId, StoredRun, WorkspaceId};

impl Ingestor<'_> {
    /// Stores each of `scheduled_times` whose run still awaits one, and counts its start delay.
    /// `None` means that the run's scheduled time cannot be determined.
    pub fn record_scheduled_times(
        &self,
        workspace: WorkspaceId,
        key: PipelineKey,
        scheduled_times: &[(RunId, Option<Timestamp>)],
        now: Timestamp,
    ) -> ledger::Result<()> {
        let transaction = self.transaction();
        let Some(pipeline) = transaction.get_pipeline(key)? else { return Ok(()) };
        let mut ends = Vec::new();
        for &(id, scheduled) in scheduled_times {
            let stored_run = transaction
                .get_pipeline_run(key, id)?
                .filter(|stored_run| stored_run.awaits_schedule);
            let Some(stored_run) = stored_run else { continue };
            let run = Run { scheduled, ..stored_run.run };
            if stored_run.is_counted {
                let metrics = compute_new_metrics(Some(&stored_run.run), &run);
                transaction.increment_metrics(
                    workspace,
                    SeriesKey::from_pipeline(&pipeline),
                    metrics,
                )?;
            }
            transaction.save_run(&StoredRun { run, awaits_schedule: false, ..stored_run }, now)?;
            ends.extend(run.end);
        }
        transaction.refresh_pipeline_gauges(key, ends.into_iter().min())
    }
}
