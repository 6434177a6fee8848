//! Merging observations of runs into the ledger, from either source.

use std::cmp::Reverse;
use std::collections::HashSet;

use itertools::Itertools;
use jiff::Timestamp;

use super::ingestor::{FollowUp, FollowUpKind, Ingestor};
use crate::analysis::run_metrics;
use crate::config::PollConfig;
use crate::ledger::{self, FetchProgress, FetchQueue, SeriesKey, WriteTransaction};
use crate::model::{
    IngestState, Pipeline, PipelineKey, Run, RunId, RunMetrics, RunStatus, Seconds, StoredRun,
    Trigger, Workspace, WorkspaceId,
};

/// How many of each pipeline's latest runs from before counting began get their detail.
const HISTORY_DETAIL_RUN_COUNT: u32 = 30;

/// A run as one source reported it.
#[derive(Clone, Copy)]
pub struct RunObservation {
    pub run: Run,
    /// When its row arrived in the monitoring database, if that is the source.
    pub logged_at: Option<Timestamp>,
}

impl RunObservation {
    fn merge_with(self, later_observation: Self) -> Self {
        Self {
            run: self.run.merge(later_observation.run),
            logged_at: self.logged_at.max(later_observation.logged_at),
        }
    }
}

/// The limits that decide which runs of one workspace are stored, counted and fetched in detail.
pub struct RunPolicy {
    workspace: WorkspaceId,
    counting_from: Timestamp,
    retention_cutoff: Timestamp,
    poll: PollConfig,
    now: Timestamp,
}

impl Ingestor<'_> {
    pub fn load_run_policy(
        &self,
        workspace: &Workspace,
        poll: PollConfig,
        now: Timestamp,
    ) -> ledger::Result<RunPolicy> {
        let (counting_from, retention_cutoff) =
            (workspace.counting_from, self.transaction().get_retention_cutoff()?);
        Ok(RunPolicy { workspace: workspace.id, counting_from, retention_cutoff, poll, now })
    }

    /// Merges `observations` into the stored runs of `pipeline`, and counts what is new in them.
    pub fn record_runs(
        &mut self,
        policy: &RunPolicy,
        pipeline: &Pipeline,
        mut observations: Vec<RunObservation>,
    ) -> ledger::Result<()> {
        observations.sort_by_key(|observation| (observation.run.id, observation.logged_at));
        let mut merged_observations = (observations
            .chunk_by(|left, right| left.run.id == right.run.id))
        .filter_map(|same_run| same_run.iter().copied().reduce(RunObservation::merge_with))
        .collect_vec();
        // Newest first, so that one pass selects the runs that get their detail.
        merged_observations.sort_by_key(|observation| Reverse(observation.run.start));

        let transaction = self.transaction();
        let mut batch = RunBatch::new(self, policy, pipeline);
        for observation in merged_observations {
            batch.record_run(observation)?;
        }
        if batch.has_changes {
            transaction.increment_metrics(
                policy.workspace,
                SeriesKey::from_pipeline(pipeline),
                batch.metrics,
            )?;
            transaction.refresh_pipeline_gauges(pipeline.key, batch.earliest_end)?;
        }
        Ok(())
    }

    /// Deletes the active runs that started before `started_before` and are not in `listed_runs`.
    /// Fabric lists every active run, so these will never be reported as terminal.
    pub fn delete_unlisted_runs(
        &self,
        key: PipelineKey,
        listed_runs: &[Run],
        started_before: Timestamp,
    ) -> ledger::Result<()> {
        let transaction = self.transaction();
        let listed_ids: HashSet<RunId> = listed_runs.iter().map(|run| run.id).collect();
        for run in transaction.list_active_runs(key)? {
            if !listed_ids.contains(&run.id) && run.start < Some(started_before) {
                transaction.delete_active_run(key, run.id)?;
                transaction.refresh_pipeline_gauges(key, None)?;
            }
        }
        Ok(())
    }

    /// Counts one period for which a source had dropped runs before they were read.
    pub fn count_history_gap(&self, workspace: WorkspaceId) -> ledger::Result<()> {
        self.transaction().increment_history_gaps(workspace)
    }
}

/// The metrics of the terminal `run` that were unknown in `previous_run`. Each becomes known once.
pub(super) fn compute_new_metrics(previous_run: Option<&Run>, run: &Run) -> RunMetrics {
    let mut metrics = match previous_run.map(Run::duration) {
        None => run_metrics::compute_finish_metrics(run),
        Some(None) => run_metrics::compute_duration_metrics(run),
        Some(Some(_)) => RunMetrics::default(),
    };
    if previous_run.and_then(Run::start_delay).is_none() {
        metrics += run_metrics::compute_start_delay_metrics(run);
    }
    metrics
}

/// The accumulated changes to one pipeline's runs.
struct RunBatch<'a, 'b> {
    ingestor: &'a mut Ingestor<'b>,
    transaction: &'b WriteTransaction<'b>,
    policy: &'a RunPolicy,
    pipeline: &'a Pipeline,
    metrics: RunMetrics,
    has_changes: bool,
    earliest_end: Option<Timestamp>,
    /// False from the first run that is too old to get its detail.
    needs_history_detail: bool,
}

impl<'a, 'b> RunBatch<'a, 'b> {
    fn new(ingestor: &'a mut Ingestor<'b>, policy: &'a RunPolicy, pipeline: &'a Pipeline) -> Self {
        Self {
            transaction: ingestor.transaction(),
            ingestor,
            policy,
            pipeline,
            metrics: RunMetrics::default(),
            has_changes: false,
            earliest_end: None,
            needs_history_detail: true,
        }
    }

    fn record_run(&mut self, observation: RunObservation) -> ledger::Result<()> {
        let &RunPolicy { counting_from, retention_cutoff, poll, now, .. } = self.policy;
        let key = self.pipeline.key;
        let previous_run = self.transaction.get_pipeline_run(key, observation.run.id)?;
        let run = previous_run
            .as_ref()
            .map_or(observation.run, |stored_run| stored_run.run.merge(observation.run));
        let awaits_schedule = run.trigger == Trigger::Scheduled
            && run.status.is_terminal()
            && run.scheduled.is_none();

        let updated_run = match previous_run.clone() {
            Some(stored_run) if stored_run.ingest_state != IngestState::Active => {
                let awaits_schedule = awaits_schedule && stored_run.awaits_schedule;
                StoredRun { run, awaits_schedule, ..stored_run }
            }
            _ if !run.status.is_terminal() => {
                // A run of a deleted item will never be reported as terminal.
                if self.pipeline.deleted_at.is_some_and(|at| at + poll.discovery < now) {
                    return Ok(());
                }
                let ingest_state = IngestState::Active;
                StoredRun {
                    run,
                    key,
                    ingest_state,
                    is_counted: false,
                    awaits_schedule,
                    summary: None,
                }
            }
            _ if run.end.or(run.start).is_some_and(|end| end < retention_cutoff) => {
                self.has_changes |= previous_run.is_some();
                return self.transaction.delete_active_run(key, run.id);
            }
            _ => {
                // A cancelled run can lack its end, and a deduped run also its start.
                let ended_at = (run.end.or(observation.logged_at))
                    .or(previous_run.as_ref().and(run.start.max(Some(now))))
                    .or(run.start)
                    .or(self.pipeline.listed_at.map(|_| now));
                let is_counted = ended_at >= Some(counting_from);
                let needs_detail = run.status != RunStatus::Deduped
                    && (is_counted || self.select_for_history_detail(&run)?);
                let ingest_state = if needs_detail {
                    IngestState::AwaitingDetail
                } else {
                    IngestState::DetailMissing
                };
                StoredRun { run, key, ingest_state, is_counted, awaits_schedule, summary: None }
            }
        };
        if previous_run.as_ref() != Some(&updated_run) {
            self.save_run(previous_run.as_ref(), &updated_run, observation.logged_at)?;
        }
        Ok(())
    }

    fn save_run(
        &mut self,
        previous_run: Option<&StoredRun>,
        updated_run: &StoredRun,
        logged_at: Option<Timestamp>,
    ) -> ledger::Result<()> {
        let StoredRun { run, key, ingest_state, is_counted, .. } = updated_run;
        self.transaction.save_run(updated_run, logged_at.unwrap_or(self.policy.now))?;
        self.has_changes = true;
        self.earliest_end = self.earliest_end.into_iter().chain(run.end).min();
        let previous_terminal =
            previous_run.filter(|stored_run| stored_run.ingest_state != IngestState::Active);
        if *is_counted {
            self.metrics +=
                compute_new_metrics(previous_terminal.map(|stored_run| &stored_run.run), run);
        }
        match (ingest_state, previous_terminal) {
            (IngestState::Active, _) => self.add_follow_up(FollowUpKind::ActiveRun),
            (IngestState::AwaitingDetail, None) => {
                let progress = FetchProgress::new(self.compute_first_fetch_time(updated_run));
                self.transaction.enqueue_fetch(*key, run.id, progress)?;
                let queue = if *is_counted { FetchQueue::Counted } else { FetchQueue::History };
                self.add_follow_up(FollowUpKind::Detail(queue));
            }
            (_, None) if previous_run.is_some() => self.transaction.delete_detail(*key, run.id)?,
            _ => {}
        }
        if updated_run.awaits_schedule {
            self.add_follow_up(FollowUpKind::ScheduledTime);
        }
        Ok(())
    }

    /// Whether `run`, which is not counted, is recent enough to get its detail.
    fn select_for_history_detail(&mut self, run: &Run) -> ledger::Result<bool> {
        let Some(start) = run.start else { return Ok(false) };
        self.needs_history_detail = self.needs_history_detail
            && self.pipeline.deleted_at.is_none()
            && start + self.policy.poll.history >= self.policy.now
            && self
                .transaction
                .get_nth_latest_start(self.pipeline.key, HISTORY_DETAIL_RUN_COUNT)?
                < Some(start);
        Ok(self.needs_history_detail)
    }

    fn compute_first_fetch_time(&self, stored_run: &StoredRun) -> Timestamp {
        let now = self.policy.now;
        let ended_at = stored_run.run.end.map_or(now, |end| end.min(now));
        let settled_at = ended_at + self.policy.poll.settle;
        if stored_run.is_counted || settled_at > now {
            settled_at
        } else {
            // A newer run gets an earlier due time, so history is fetched newest first.
            Timestamp::UNIX_EPOCH + Seconds::between(ended_at, now)
        }
    }

    fn add_follow_up(&mut self, kind: FollowUpKind) {
        let (workspace, key) = (self.policy.workspace, self.pipeline.key);
        self.ingestor.add_follow_up(FollowUp { workspace, key, kind, due: None });
    }
}
