//! Counting the queue time of Spark sessions that no pipeline started.

use jiff::Timestamp;

use super::ingestor::Ingestor;
use crate::ledger::{self, SeriesKey, SessionMetricKind};
use crate::model::{LivyId, RunMetrics, WorkspaceId};

/// The queue time of a session that has ended.
pub struct SessionWait {
    pub session: LivyId,
    pub end: Timestamp,
    pub metrics: RunMetrics,
}

impl Ingestor<'_> {
    /// Adds to `pipeline="(none)"` each of `waits` that has not been counted.
    pub fn record_standalone_waits(
        &self,
        workspace: WorkspaceId,
        waits: impl IntoIterator<Item = SessionWait>,
    ) -> ledger::Result<()> {
        let mut total = RunMetrics::default();
        for SessionWait { session, end, metrics } in waits {
            if self.transaction().try_mark_counted(session, SessionMetricKind::Queue, end)? {
                total += metrics;
            }
        }
        self.transaction().increment_metrics(workspace, SeriesKey::NoPipeline, total)
    }

    /// Records that no schedule started the session, so only a pipeline run can count its `wait`.
    pub fn mark_session_unscheduled(&self, wait: &SessionWait) -> ledger::Result<()> {
        self.transaction()
            .try_mark_counted(wait.session, SessionMetricKind::TriggerLookup, wait.end)
            .map(drop)
    }
}
