//! Storing a run's detail together with the counters that it increments.

use jiff::Timestamp;

use super::ingestor::{FollowUp, FollowUpKind, Ingestor};
use crate::analysis::{breakdown, run_metrics};
use crate::ledger::{self, FetchProgress, FetchQueue, SeriesKey, SessionMetricKind};
use crate::model::policy::CostRates;
use crate::model::{
    IngestState, Layer, PipelineKey, Run, RunDetail, RunId, RunMetrics, Session, StoredRun,
    WorkspaceId,
};

/// The layers that depend on session data. A counter cannot decrease, so these are deferred until
/// that data is known.
const SESSION_LAYERS: [Layer; 4] = [Layer::Queued, Layer::Startup, Layer::Work, Layer::Unknown];

/// Whether a later fetch may add to a run's sessions.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SessionData {
    Provisional,
    Final,
}

impl Ingestor<'_> {
    /// Stores the first `detail` of a run that awaits it, or marks the detail as missing if it is
    /// `None`. `follow_up_at` queues a second fetch.
    pub fn record_detail(
        &mut self,
        workspace: WorkspaceId,
        key: PipelineKey,
        id: RunId,
        detail: Option<&RunDetail>,
        rates: &CostRates,
        follow_up_at: Option<Timestamp>,
    ) -> ledger::Result<()> {
        let sessions = follow_up_at.map_or(SessionData::Final, |_| SessionData::Provisional);
        let end = self.save_first_detail(workspace, key, id, detail, rates, sessions)?;
        if let Some(due_at) = follow_up_at {
            self.transaction().enqueue_fetch(key, id, FetchProgress::new(due_at))?;
            let kind = FollowUpKind::Detail(FetchQueue::FollowUp);
            self.add_follow_up(FollowUp { workspace, key, kind, due: Some(due_at) });
        }
        self.transaction().refresh_pipeline_gauges(key, end)
    }

    /// As [`Self::record_detail`], for several runs of one pipeline and with no second fetch.
    pub fn record_final_details(
        &self,
        workspace: WorkspaceId,
        key: PipelineKey,
        details: impl IntoIterator<Item = (RunId, RunDetail)>,
        rates: &CostRates,
    ) -> ledger::Result<()> {
        let mut ends = Vec::new();
        for (id, detail) in details {
            let sessions = SessionData::Final;
            ends.extend(self.save_first_detail(
                workspace,
                key,
                id,
                Some(&detail),
                rates,
                sessions,
            )?);
        }
        self.transaction().refresh_pipeline_gauges(key, ends.into_iter().min())
    }

    /// Replaces the detail of `stored_run` with the result of a follow-up fetch, and counts what is
    /// new in its sessions. `next_fetch` queues another follow-up.
    pub fn update_detail(
        &self,
        workspace: WorkspaceId,
        stored_run: &StoredRun,
        detail: &RunDetail,
        rates: &CostRates,
        next_fetch: Option<FetchProgress>,
    ) -> ledger::Result<()> {
        let (transaction, key, id) = (self.transaction(), stored_run.key, stored_run.run.id);
        let sessions = next_fetch.map_or(SessionData::Final, |_| SessionData::Provisional);
        if let Some(StoredRun { run, is_counted, .. }) = transaction.get_pipeline_run(key, id)? {
            let summary = breakdown::summarise_run(Some(&run), detail, rates);
            transaction.save_detail(key, id, detail, &summary)?;
            if is_counted {
                let mut metrics = RunMetrics::default();
                if (sessions == SessionData::Final || !has_unknown_startup(detail))
                    && transaction.take_deferred_layer_metrics(key, id)?
                {
                    metrics.layers =
                        run_metrics::compute_activity_metrics(&run, &summary, &detail.activities)
                            .layers;
                    metrics.layers.retain(|layer, _| SESSION_LAYERS.contains(layer));
                }
                metrics += self.claim_session_metrics(&run, detail, sessions)?;
                self.increment_pipeline_metrics(workspace, key, metrics)?;
            }
            if stored_run.summary.as_ref() != Some(&summary) {
                transaction.refresh_pipeline_gauges(key, run.end)?;
            }
        }
        match next_fetch {
            Some(progress) => transaction.enqueue_fetch(key, id, progress),
            None => transaction.dequeue_fetch(key, id),
        }
    }

    /// Stores the `detail` of run `id` if the run is still active. Nothing is counted.
    pub fn record_provisional_detail(
        &self,
        key: PipelineKey,
        id: RunId,
        detail: &RunDetail,
        rates: &CostRates,
    ) -> ledger::Result<()> {
        match self.transaction().get_pipeline_run(key, id)? {
            Some(stored_run) if stored_run.ingest_state == IngestState::Active => {
                let summary = breakdown::summarise_run(Some(&stored_run.run), detail, rates);
                self.transaction().save_detail(key, id, detail, &summary)
            }
            _ => Ok(()),
        }
    }

    pub fn reschedule_fetch(
        &self,
        key: PipelineKey,
        id: RunId,
        progress: FetchProgress,
    ) -> ledger::Result<()> {
        self.transaction().enqueue_fetch(key, id, progress)
    }

    /// Queues a fetch for each of `runs` that is not counted and was stored without detail.
    pub fn queue_history_detail(
        &mut self,
        workspace: WorkspaceId,
        key: PipelineKey,
        runs: impl IntoIterator<Item = RunId>,
        now: Timestamp,
    ) -> ledger::Result<()> {
        let transaction = self.transaction();
        for id in runs {
            if let Some(stored_run) = transaction.get_pipeline_run(key, id)?
                && stored_run.ingest_state == IngestState::DetailMissing
                && !stored_run.is_counted
            {
                transaction.save_run(
                    &StoredRun { ingest_state: IngestState::AwaitingDetail, ..stored_run },
                    now,
                )?;
                transaction.enqueue_fetch(key, id, FetchProgress::new(now))?;
            }
        }
        let kind = FollowUpKind::Detail(FetchQueue::History);
        self.add_follow_up(FollowUp { workspace, key, kind, due: None });
        transaction.refresh_pipeline_gauges(key, None)
    }

    /// Returns the run's end if the run changed. The caller must then refresh the pipeline.
    fn save_first_detail(
        &self,
        workspace: WorkspaceId,
        key: PipelineKey,
        id: RunId,
        detail: Option<&RunDetail>,
        rates: &CostRates,
        sessions: SessionData,
    ) -> ledger::Result<Option<Timestamp>> {
        let transaction = self.transaction();
        let stored_run = transaction
            .get_pipeline_run(key, id)?
            .filter(|stored_run| stored_run.ingest_state == IngestState::AwaitingDetail);
        let Some(stored_run) = stored_run else { return Ok(None) };
        let run = stored_run.run;
        let (ingest_state, mut metrics) = match detail {
            Some(detail) => {
                let summary = breakdown::summarise_run(Some(&run), detail, rates);
                transaction.save_detail(key, id, detail, &summary)?;
                (
                    IngestState::DetailStored,
                    run_metrics::compute_activity_metrics(&run, &summary, &detail.activities),
                )
            }
            None => {
                transaction.delete_detail(key, id)?;
                (IngestState::DetailMissing, run_metrics::compute_missing_detail_metrics(&run))
            }
        };
        if stored_run.is_counted {
            if let Some(detail) = detail {
                if sessions == SessionData::Provisional && has_unknown_startup(detail) {
                    metrics.layers.retain(|layer, _| !SESSION_LAYERS.contains(layer));
                    transaction.defer_layer_metrics(key, id)?;
                }
                metrics += self.claim_session_metrics(&run, detail, SessionData::Provisional)?;
            }
            self.increment_pipeline_metrics(workspace, key, metrics)?;
        }
        transaction.save_run(&StoredRun { ingest_state, ..stored_run }, Timestamp::UNIX_EPOCH)?;
        transaction.dequeue_fetch(key, id)?;
        Ok(run.end)
    }

    /// Marks the known session metrics of `detail` as counted, and returns those that were not.
    fn claim_session_metrics(
        &self,
        run: &Run,
        detail: &RunDetail,
        sessions: SessionData,
    ) -> ledger::Result<RunMetrics> {
        let (transaction, mut metrics) = (self.transaction(), RunMetrics::default());
        for (session, first_use) in run_metrics::list_counted_sessions(run, detail) {
            let has_phases = session.is_complete() || sessions == SessionData::Final;
            let parts = [
                (SessionMetricKind::Queue, run_metrics::compute_session_queue_metrics(session)),
                (
                    SessionMetricKind::Phases,
                    has_phases
                        .then(|| run_metrics::compute_session_phase_metrics(session, first_use)),
                ),
                (SessionMetricKind::Usage, run_metrics::compute_session_usage_metrics(session)),
            ];
            // The mark must be retained for as long as Fabric lists the run or the session.
            let marked_at = session.end.max(run.end).or(run.start).unwrap_or(Timestamp::MAX);
            for (kind, part) in parts {
                if let Some(part) = part
                    && transaction.try_mark_counted(session.id, kind, marked_at)?
                {
                    metrics += part;
                }
            }
        }
        if !run.status.is_measured() {
            // Its queue times are not observed, and must not be counted under `pipeline="(none)"`.
            let marked_at = run.end.or(run.start).unwrap_or(Timestamp::MAX);
            for session in detail.iter_created_sessions() {
                transaction.try_mark_counted(session, SessionMetricKind::Queue, marked_at)?;
            }
        }
        Ok(metrics)
    }

    fn increment_pipeline_metrics(
        &self,
        workspace: WorkspaceId,
        key: PipelineKey,
        metrics: RunMetrics,
    ) -> ledger::Result<()> {
        match self.transaction().get_pipeline(key)? {
            Some(pipeline) => self.transaction().increment_metrics(
                workspace,
                SeriesKey::from_pipeline(&pipeline),
                metrics,
            ),
            None => Ok(()),
        }
    }
}

/// Whether a session that the run created, or that session's jobs, could not be read.
fn has_unknown_startup(detail: &RunDetail) -> bool {
    detail
        .iter_created_sessions()
        .any(|id| !detail.find_session(id).is_some_and(Session::has_known_jobs))
}
