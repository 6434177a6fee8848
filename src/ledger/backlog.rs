//! The queues of runs whose detail has not been fetched. They are stored in the `runs` table, so
//! they use no memory and survive a restart.

use std::collections::{BTreeMap, HashSet};

use jiff::Timestamp;
use rusqlite::Row;
use serde::Serialize;

use super::columns::SqlTimestamp;
use super::runs::{decode_stored_run, select_run, select_stored, where_run};
use super::{ReadTransaction, Result, WriteTransaction};
use crate::model::{IngestState, PipelineKey, RunId, Seconds, StoredRun, WorkspaceId};

/// The number of a workspace's terminal runs that await their detail.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Backlog {
    /// Runs that are included in the counters.
    pub counted: u32,
    /// Runs that ended before the workspace's `counting_from`.
    pub history: u32,
}

/// One of a pipeline's detail fetch queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum FetchQueue {
    /// The activities of counted runs.
    Counted,
    /// The activities of runs that ended before `counting_from`.
    History,
    /// Data that was unavailable with a run's activities: ended sessions, core usage, child runs.
    FollowUp,
}

/// The retry state of one run's detail fetch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FetchProgress {
    pub due_at: Timestamp,
    pub attempt_count: u32,
    /// The total time for which Fabric has returned incomplete detail.
    pub wait_time: Seconds,
}

impl FetchProgress {
    pub fn new(due_at: Timestamp) -> Self {
        Self { due_at, attempt_count: 0, wait_time: Seconds::ZERO }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct PendingFetch {
    pub stored_run: StoredRun,
    pub progress: FetchProgress,
}

macro_rules! select_pending {
    ($rest:literal) => {
        select_stored!(
            ", read_due, read_attempts, read_waited FROM runs INDEXED BY runs_open
             WHERE (stage IN ('active', 'finished') OR read_due IS NOT NULL)
             AND read_due IS NOT NULL AND ",
            $rest
        )
    };
}

fn decode_pending_fetch(row: &Row) -> rusqlite::Result<PendingFetch> {
    let due_at = row.get::<_, SqlTimestamp>(12)?.0;
    let progress = FetchProgress { due_at, attempt_count: row.get(13)?, wait_time: row.get(14)? };
    Ok(PendingFetch { stored_run: decode_stored_run(row)?, progress })
}

impl ReadTransaction<'_> {
    /// Returns the backlog of each workspace that has pipelines.
    pub fn count_backlog_by_workspace(&self) -> Result<BTreeMap<WorkspaceId, Backlog>> {
        let sql = "SELECT workspace, sum(counted_backlog), sum(history_backlog) FROM pipelines
                   WHERE deleted_at IS NULL OR counted_backlog > 0 GROUP BY workspace";
        let rows = self.query_rows(sql, [], |row| {
            Ok((row.get(0)?, Backlog { counted: row.get(1)?, history: row.get(2)? }))
        })?;
        Ok(rows.into_iter().collect())
    }

    /// Returns the fetch with the earliest due time in `queue` of the pipeline `key`.
    pub fn get_next_fetch(
        &self,
        key: PipelineKey,
        queue: FetchQueue,
    ) -> Result<Option<PendingFetch>> {
        let find_earliest_fetch = |ingest_state: IngestState, is_counted: bool| {
            let sql = select_pending!(
                "pipeline = ? AND stage = ? AND counted = ? ORDER BY read_due LIMIT 1"
            );
            self.query_row(sql, (key, ingest_state, is_counted), decode_pending_fetch)
        };
        Ok(match queue {
            FetchQueue::Counted => find_earliest_fetch(IngestState::AwaitingDetail, true)?,
            FetchQueue::History => find_earliest_fetch(IngestState::AwaitingDetail, false)?,
            FetchQueue::FollowUp => [
                find_earliest_fetch(IngestState::DetailStored, true)?,
                find_earliest_fetch(IngestState::DetailStored, false)?,
            ]
            .into_iter()
            .flatten()
            .min_by_key(|fetch| fetch.progress.due_at),
        })
    }

    /// Lists the pipelines of `workspace` that have an active run, a queued fetch or a run whose
    /// scheduled time is unresolved.
    pub fn list_pipelines_with_pending_work(
        &self,
        workspace: WorkspaceId,
    ) -> Result<HashSet<PipelineKey>> {
        let sql = "SELECT key FROM pipelines p WHERE workspace = ? AND (
                       EXISTS (SELECT 1 FROM runs INDEXED BY runs_open WHERE pipeline = p.key
                               AND (stage IN ('active', 'finished') OR read_due IS NOT NULL))
                       OR EXISTS (SELECT 1 FROM runs INDEXED BY runs_awaiting_schedule
                                  WHERE pipeline = p.key AND awaits_schedule))";
        Ok(self.query_rows(sql, [workspace], |row| row.get(0))?.into_iter().collect())
    }

    /// Lists every fetch in the history queues of `workspace`.
    pub fn list_history_fetches(&self, workspace: WorkspaceId) -> Result<Vec<PendingFetch>> {
        let sql = select_pending!(
            "pipeline IN (SELECT key FROM pipelines WHERE workspace = ?)
             AND stage = 'finished' AND counted = FALSE"
        );
        self.query_rows(sql, [workspace], decode_pending_fetch)
    }
}

impl WriteTransaction<'_> {
    /// Adds the run `id` to the queue that its ingest state implies.
    pub fn enqueue_fetch(
        &self,
        key: PipelineKey,
        id: RunId,
        progress: FetchProgress,
    ) -> Result<()> {
        let FetchProgress { due_at, attempt_count, wait_time } = progress;
        let sql = concat!(
            "UPDATE runs SET read_due = ?3, read_attempts = ?4, read_waited = ?5",
            where_run!()
        );
        self.execute(sql, (key, id, SqlTimestamp(due_at), attempt_count, wait_time)).map(drop)
    }

    /// Removes the run `id` from its queue, and counts the final attempt.
    pub fn dequeue_fetch(&self, key: PipelineKey, id: RunId) -> Result<()> {
        let sql = concat!(
            "UPDATE runs SET read_due = NULL, read_attempts = read_attempts + 1",
            where_run!()
        );
        self.execute(sql, (key, id)).map(drop)
    }

    /// Limits every due time to `max_due_at`. A backward clock step can leave later ones.
    pub fn clamp_fetch_times(&self, max_due_at: Timestamp) -> Result<()> {
        let sql = "UPDATE runs INDEXED BY runs_open SET read_due = ?1 WHERE read_due > ?1
                   AND (stage IN ('active', 'finished') OR read_due IS NOT NULL)";
        self.execute(sql, [SqlTimestamp(max_due_at)]).map(drop)
    }
}
