//! Tracking the rows that a monitoring database should receive for listed runs. One that does not
//! arrive in time proves that the database has stopped collecting, or has a gap.

use std::collections::HashSet;

use jiff::Timestamp;

use crate::fabric::{EVENTHOUSE_LAG, JobEvent};
use crate::ledger::{self, ExpectedRow, SourceCursor, WriteTransaction};
use crate::model::{PipelineKey, Run, RunId, RunStatus, Seconds, Workspace};

/// How long after its event a row is missing. With a poll interval added, that is under 15 minutes.
const ROW_TIMEOUT: Seconds = Seconds::from_minutes(14);
/// The minimum wait for a row after the listing, in case the exporter's clock is ahead of Fabric's.
const MIN_WAIT_AFTER_LISTING: Seconds = Seconds::from_minutes(3);
/// One missing row causes a listing of every pipeline, so no more than these are tracked.
const MAX_EXPECTED_ROW_COUNT: usize = 64;

/// Registers the rows that `listed_runs`, requested at `listed_at`, shows to be outstanding. Call
/// it before `listed_runs` is recorded.
pub fn register_listed_runs(
    writer: &WriteTransaction,
    workspace: &Workspace,
    key: PipelineKey,
    listed_runs: &[Run],
    listed_at: Timestamp,
) -> ledger::Result<()> {
    let cursor = writer.get_cursor(workspace.id)?;
    let (Some(events_to), None) = (cursor.events_to, cursor.stalled_since) else {
        return Ok(());
    };
    let last_row_at = cursor.newest_event_at.map_or(events_to, |at| at.max(events_to));
    // The ledger should have every event from here on.
    let complete_from = Some(workspace.counting_from.max(writer.get_retention_cutoff()?))
        .max(cursor.events_from)
        .max(cursor.unreliable_until);

    let mut rows = cursor.expected_rows;
    // Cancelled and deduped runs are not known to have rows.
    let is_logged = |run: &&Run| run.status.is_measured() || run.status == RunStatus::InProgress;
    for run in listed_runs.iter().filter(is_logged) {
        let start = run.start.filter(|_| cursor.logs_run_starts);
        for (is_final, event_at) in [(false, start), (true, run.end)] {
            let Some(event_at) = event_at else { continue };
            let is_outstanding = event_at > last_row_at
                || Some(event_at) >= complete_from
                    && (writer.get_pipeline_run(key, run.id)?)
                        .is_none_or(|stored_run| is_final && !stored_run.run.status.is_terminal());
            let is_new = rows.iter().all(|row| (row.run, row.is_final) != (run.id, is_final));
            if is_outstanding && is_new && rows.len() < MAX_EXPECTED_ROW_COUNT {
                rows.push(ExpectedRow { run: run.id, is_final, event_at, listed_at });
            }
        }
    }
    writer.update_cursor(workspace.id, |cursor| cursor.expected_rows = rows).map(drop)
}

/// What one query's rows report.
pub struct ReceivedRows {
    /// Each run, with whether a row has its final status.
    runs: HashSet<(RunId, bool)>,
    newest_event_at: Option<Timestamp>,
    has_run_in_progress: bool,
}

impl ReceivedRows {
    pub fn from_events(events: &[JobEvent]) -> Self {
        // An event cannot be later than its row, whose `arrived` may be early by the lag.
        let get_event_time = |JobEvent { run, ingested_at, .. }: &JobEvent| {
            Some(run.end.or(run.start)?.min(*ingested_at + EVENTHOUSE_LAG))
        };
        Self {
            runs: events
                .iter()
                .map(|event| (event.run.id, event.run.status.is_terminal()))
                .collect(),
            newest_event_at: events.iter().filter_map(get_event_time).max(),
            has_run_in_progress: events
                .iter()
                .any(|event| event.run.status == RunStatus::InProgress),
        }
    }

    /// Removes the expected rows that have arrived.
    pub fn update_cursor(&self, cursor: &mut SourceCursor) {
        cursor.newest_event_at = cursor.newest_event_at.max(self.newest_event_at);
        cursor.logs_run_starts |= self.has_run_in_progress;
        cursor.expected_rows.retain(|row| {
            !self.runs.contains(&(row.run, true)) && !self.runs.contains(&(row.run, row.is_final))
        });
    }
}

/// Handles the rows that have timed out by `read_at`, when a read to the end began. If no row
/// reports a later event, the database is marked as stalled. Otherwise it is collecting again, and
/// the result says whether it has a gap that no listing of every pipeline has covered.
pub fn expire_rows(cursor: &mut SourceCursor, read_at: Timestamp) -> bool {
    let expired_rows = cursor.expected_rows.extract_if(.., |row| {
        // A time in the future is from before the clock was set back.
        row.listed_at = row.listed_at.min(read_at);
        (row.event_at + ROW_TIMEOUT).max(row.listed_at + MIN_WAIT_AFTER_LISTING) <= read_at
    });
    let Some(missing_at) = expired_rows.map(|row| row.event_at).max() else { return false };
    if Some(missing_at) > cursor.newest_event_at {
        cursor.stalled_since.get_or_insert(read_at);
        cursor.expected_rows.clear();
        return false;
    }
    Some(missing_at) > cursor.unreliable_until
}
