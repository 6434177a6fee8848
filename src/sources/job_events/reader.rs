//! Reading job events into the ledger, and advancing the workspace's cursor.

use itertools::Itertools;
use jiff::Timestamp;

use super::expected_rows::{ReceivedRows, expire_rows};
use crate::fabric::{Database, FabricClient, JobEvent};
use crate::ingest::RunObservation;
use crate::ledger::{ReadTransaction, SourceCursor};
use crate::model::{Interval, RunSource, Seconds, WorkspaceId};
use crate::scheduler::{TaskContext, TaskError, TaskResult};
use crate::sources::context::Context;
use crate::sources::discovery::pipelines::refresh_pipelines;
use crate::sources::event::Event;
use crate::sources::time_range::{OVERLAP, RangeHalf, query_with_bisection};

/// The range of the first query, so that the latest runs are stored before the history.
const INITIAL_LOOKBACK: Seconds = Seconds::from_days(1);
/// The default retention of a monitoring database.
const DATABASE_RETENTION: Seconds = Seconds::from_days(30);

/// Stores every event of `database` after the cursor, and returns the updated cursor.
pub async fn read_new_events(
    context: &Context,
    client: &FabricClient,
    id: WorkspaceId,
    database: &Database,
) -> TaskResult<SourceCursor> {
    let now = context.now();
    let (stored_cursor, floor) =
        load_cursor_and_floor(context, id, now - context.config.poll.history).await?;
    let database_name = database.name.to_string();
    let resume_at =
        stored_cursor.events_to.filter(|_| stored_cursor.database.as_ref() == Some(&database_name));
    let start = resume_at.unwrap_or((now - INITIAL_LOOKBACK).max(floor)).min(now);
    let mut remaining_range = Interval::from_start(start - OVERLAP);
    loop {
        let query = |range| client.query_job_events(database, id, range);
        let (range, batch) =
            query_with_bisection(remaining_range, RangeHalf::Earlier, now, query).await?;
        if batch.items.is_empty() && batch.unreadable_count > 0 && resume_at.is_none() {
            return Err(TaskError::new(
                "No row of ItemJobEventLogs could be read",
                "Report it with the file that `check --bundle FILE` writes",
            ));
        }
        let item_ids = batch.items.iter().map(|event| event.run.pipeline).unique().collect_vec();
        let has_unknown_item = move |reader: &ReadTransaction| {
            let pipelines = item_ids.iter().map(|&item_id| reader.find_pipeline_by_id(item_id));
            pipelines.process_results(|mut pipelines| pipelines.any(|pipeline| pipeline.is_none()))
        };
        if context.get_run_source(id).is_some() && context.ledger.read(has_unknown_item).await? {
            refresh_pipelines(context, client, id).await?;
        }

        let is_last_range = range.end == remaining_range.end;
        let summary = QuerySummary {
            database_name: database_name.clone(),
            start,
            newest_arrival: batch.items.iter().map(|event| event.ingested_at.min(now)).max(),
            rows: ReceivedRows::from_events(&batch.items),
            unreadable_count: batch.unreadable_count,
            is_last_range,
            queried_at: now,
        };
        let cursor =
            commit_events(context, id, batch.items, |cursor| summary.advance_cursor(cursor))
                .await?;
        if cursor.unreliable_until == Some(now) {
            tracing::info!(
                workspace = context.get_workspace_label(id),
                "monitoring may have missed runs, so each pipeline is listed once"
            );
            context.emit_pipeline_events(Event::MonitoringGapFound, id);
        }
        if is_last_range {
            if resume_at.is_none() && context.get_run_source(id) == Some(RunSource::Monitoring) {
                context.emit_event(Event::CursorReset, id);
            }
            return Ok(cursor);
        }
        remaining_range.start = range.end;
    }
}

/// What one query for new events returned.
struct QuerySummary {
    database_name: String,
    /// The initial position of the cursor, if the database is new.
    start: Timestamp,
    newest_arrival: Option<Timestamp>,
    rows: ReceivedRows,
    unreadable_count: usize,
    is_last_range: bool,
    queried_at: Timestamp,
}

impl QuerySummary {
    /// Returns whether unread rows have expired from the database. The cursor moves by the
    /// database's own times, so a wrong local clock skips no row.
    fn advance_cursor(self, cursor: &mut SourceCursor) -> bool {
        let now = self.queried_at;
        let has_expired_rows =
            cursor.events_read_at.is_some_and(|at| at + DATABASE_RETENTION < now);
        let mut may_have_gap = has_expired_rows;
        if cursor.database.as_ref() != Some(&self.database_name) {
            may_have_gap |= cursor.database.is_some();
            *cursor = SourceCursor {
                database: Some(self.database_name),
                events_from: Some(self.start),
                events_to: Some(self.start),
                uses_fallback: cursor.uses_fallback,
                ..SourceCursor::default()
            };
        }
        // A position that a wrong clock left in the future would never advance.
        for position in [&mut cursor.events_to, &mut cursor.unreliable_until] {
            *position = position.map(|at| at.min(now));
        }
        if self.newest_arrival > cursor.events_to {
            cursor.events_to = self.newest_arrival;
            may_have_gap |= cursor.stalled_since.take().is_some();
        }
        self.rows.update_cursor(cursor);
        may_have_gap |= self.is_last_range && expire_rows(cursor, now);
        // Queries overlap, so the same unreadable row is returned many times.
        may_have_gap |= self.unreadable_count > cursor.unreadable_row_count;
        cursor.unreadable_row_count = self.unreadable_count;
        if self.is_last_range && cursor.stalled_since.is_none() {
            may_have_gap |= std::mem::take(&mut cursor.uses_fallback);
        }
        if self.is_last_range || has_expired_rows {
            cursor.events_read_at = Some(now);
        }
        if may_have_gap {
            cursor.unreliable_until = Some(now);
        }
        has_expired_rows
    }
}

/// The cursor of workspace `id`, and the earliest time to read: `earliest_time` or the start of
/// counting, whichever is first, but not before the retention cutoff.
pub async fn load_cursor_and_floor(
    context: &Context,
    id: WorkspaceId,
    earliest_time: Timestamp,
) -> TaskResult<(SourceCursor, Timestamp)> {
    let read_result = context.ledger.read(move |reader| {
        let counting_from =
            reader.get_workspace(id)?.map_or(earliest_time, |workspace| workspace.counting_from);
        Ok((
            reader.get_cursor(id)?,
            earliest_time.min(counting_from).max(reader.get_retention_cutoff()?),
        ))
    });
    Ok(read_result.await?)
}

/// Records `events` and updates the cursor in one transaction. If `advance_cursor` returns true, a
/// history gap is counted.
pub async fn commit_events(
    context: &Context,
    id: WorkspaceId,
    mut events: Vec<JobEvent>,
    advance_cursor: impl FnOnce(&mut SourceCursor) -> bool + Send + 'static,
) -> TaskResult<SourceCursor> {
    let (poll, now) = (context.config.poll, context.now());
    events.sort_by_key(|event| (event.run.pipeline, event.ingested_at));
    let commit_result = context.ingest_with(move |ingestor| {
        let transaction = ingestor.transaction();
        let Some(workspace) = transaction.get_workspace(id)? else {
            return Ok(SourceCursor::default());
        };
        let policy = ingestor.load_run_policy(&workspace, poll, now)?;
        for item_events in events.chunk_by(|left, right| left.run.pipeline == right.run.pipeline) {
            let Some(JobEvent { run, pipeline_name, ingested_at }) = item_events.last() else {
                continue;
            };
            let name = pipeline_name.as_deref();
            if let Some(pipeline) =
                ingestor.resolve_pipeline(id, run.pipeline, name, *ingested_at)?
            {
                let observations = (item_events.iter()).map(|event| RunObservation {
                    run: event.run,
                    logged_at: Some(event.ingested_at),
                });
                ingestor.record_runs(&policy, &pipeline, observations.collect())?;
            }
        }
        let mut has_gap = false;
        let cursor = transaction.update_cursor(id, |cursor| has_gap = advance_cursor(cursor))?;
        if has_gap {
            ingestor.count_history_gap(id)?;
        }
        Ok(cursor)
    });
    Ok(commit_result.await?)
}
