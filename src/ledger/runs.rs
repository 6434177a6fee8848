//! Runs, their summaries and their detail.

use jiff::Timestamp;
use rusqlite::{Row, params};

use super::columns::{CompressedJson, SqlTimestamp, get_optional_timestamp};
use super::{ReadTransaction, Result, WriteTransaction};
use crate::model::{
    Interval, PipelineKey, Run, RunDetail, RunId, RunSummary, RunTotals, StoredRun,
};

/// Selects the columns that [`decode_run`] reads.
macro_rules! select_run {
    ($($rest:expr),*) => {
        concat!("SELECT id, item, status, trigger, scheduled, start, end", $($rest),*)
    };
}

/// Selects the columns that [`decode_stored_run`] reads.
macro_rules! select_stored {
    ($($rest:expr),*) => {
        select_run!(", pipeline, stage, counted, awaits_schedule, packed_summary", $($rest),*)
    };
}

/// Matches the run `?2` of the pipeline `?1`.
macro_rules! where_run {
    () => {
        " WHERE id = ?2 AND workspace = (
             SELECT w.key FROM pipelines p JOIN workspaces w ON w.id = p.workspace WHERE p.key = ?1
         )"
    };
}

/// Matches the run `?1`, with one index seek for each workspace.
macro_rules! where_id {
    () => {
        " WHERE id = ?1 AND workspace IN (SELECT key FROM workspaces)"
    };
}

pub(super) use {select_run, select_stored, where_run};

fn decode_run(row: &Row) -> rusqlite::Result<Run> {
    Ok(Run {
        id: row.get(0)?,
        pipeline: row.get(1)?,
        status: row.get(2)?,
        trigger: row.get(3)?,
        scheduled: get_optional_timestamp(row, 4)?,
        start: get_optional_timestamp(row, 5)?,
        end: get_optional_timestamp(row, 6)?,
    })
}

pub(super) fn decode_stored_run(row: &Row) -> rusqlite::Result<StoredRun> {
    let summary = row.get::<_, Option<_>>(11)?.map(|CompressedJson(summary)| summary);
    Ok(StoredRun { summary, ..decode_run_without_summary(row)? })
}

fn decode_run_without_summary(row: &Row) -> rusqlite::Result<StoredRun> {
    Ok(StoredRun {
        run: decode_run(row)?,
        key: row.get(7)?,
        ingest_state: row.get(8)?,
        is_counted: row.get(9)?,
        awaits_schedule: row.get(10)?,
        summary: None,
    })
}

fn to_range_params(
    key: PipelineKey,
    interval: Interval,
) -> (PipelineKey, SqlTimestamp, SqlTimestamp) {
    (key, SqlTimestamp(interval.start), SqlTimestamp(interval.end))
}

impl ReadTransaction<'_> {
    /// Finds the run `id` in any workspace.
    pub fn find_run(&self, id: RunId) -> Result<Option<StoredRun>> {
        self.query_row(select_stored!(" FROM runs", where_id!()), [id], decode_stored_run)
    }

    /// Returns the run `id` of the pipeline `key`, without its summary.
    pub fn get_pipeline_run(&self, key: PipelineKey, id: RunId) -> Result<Option<StoredRun>> {
        let sql = select_run!(
            ", pipeline, stage, counted, awaits_schedule, NULL FROM runs",
            where_run!()
        );
        self.query_row(sql, (key, id), decode_stored_run)
    }

    /// Lists a pipeline's runs that started in `start_range`, oldest first.
    pub fn list_runs(&self, key: PipelineKey, start_range: Interval) -> Result<Vec<StoredRun>> {
        let sql =
            select_stored!(" FROM runs WHERE pipeline = ? AND at >= ? AND at < ? ORDER BY at");
        self.query_rows(sql, to_range_params(key, start_range), decode_stored_run)
    }

    /// Like [`Self::list_runs`], but much cheaper, because it decodes no summaries.
    pub fn list_run_times(&self, key: PipelineKey, start_range: Interval) -> Result<Vec<Run>> {
        let sql = select_run!(" FROM runs WHERE pipeline = ? AND at >= ? AND at < ? ORDER BY at");
        self.query_rows(sql, to_range_params(key, start_range), decode_run)
    }

    /// Like [`Self::list_runs`], but decodes only each summary's layers and cost.
    pub fn list_run_totals(
        &self,
        key: PipelineKey,
        start_range: Interval,
    ) -> Result<Vec<(Run, Option<RunTotals>)>> {
        let sql = select_run!(
            ", packed_summary FROM runs WHERE pipeline = ? AND at >= ? AND at < ? ORDER BY at"
        );
        self.query_rows(sql, to_range_params(key, start_range), |row| {
            Ok((decode_run(row)?, row.get::<_, Option<_>>(7)?.map(|CompressedJson(totals)| totals)))
        })
    }

    /// Streams a pipeline's runs that ended in `end_range` to `visit`, ordered by end and then ID.
    pub fn for_each_ended_run(
        &self,
        key: PipelineKey,
        end_range: Interval,
        mut visit: impl FnMut(StoredRun),
    ) -> Result<()> {
        let sql = select_stored!(
            " FROM runs WHERE pipeline = ? AND end >= ? AND end < ? ORDER BY end, id"
        );
        self.query_rows(sql, to_range_params(key, end_range), |row| {
            decode_stored_run(row).map(&mut visit)
        })
        .map(drop)
    }

    /// Lists a pipeline's latest `limit` runs that started before `start_limit`, newest first.
    pub fn list_runs_before(
        &self,
        key: PipelineKey,
        start_limit: Timestamp,
        limit: u32,
    ) -> Result<Vec<StoredRun>> {
        let sql =
            select_stored!(" FROM runs WHERE pipeline = ? AND at < ? ORDER BY at DESC LIMIT ?");
        self.query_rows(sql, (key, SqlTimestamp(start_limit), limit), decode_stored_run)
    }

    /// Like [`Self::list_runs_before`], but only terminal runs that have a summary.
    pub fn list_summarized_runs_before(
        &self,
        key: PipelineKey,
        start_limit: Timestamp,
        limit: u32,
    ) -> Result<Vec<StoredRun>> {
        let sql = select_stored!(
            " FROM runs WHERE pipeline = ? AND at < ? AND stage = 'detailed'
              ORDER BY at DESC LIMIT ?"
        );
        self.query_rows(sql, (key, SqlTimestamp(start_limit), limit), decode_stored_run)
    }

    /// Lists a pipeline's latest `limit` runs, newest first, without their summaries.
    pub fn list_latest_runs(&self, key: PipelineKey, limit: u32) -> Result<Vec<Run>> {
        let sql = select_run!(" FROM runs WHERE pipeline = ? ORDER BY at DESC LIMIT ?");
        self.query_rows(sql, (key, limit), decode_run)
    }

    /// Returns the start of the pipeline's run at `rank`, where 1 is the latest. Deduped runs are
    /// skipped.
    pub fn get_nth_latest_start(&self, key: PipelineKey, rank: u32) -> Result<Option<Timestamp>> {
        let sql = "SELECT at FROM runs WHERE pipeline = ? AND status != 'deduped'
                   ORDER BY at DESC LIMIT 1 OFFSET ? - 1";
        Ok(self.query_value(sql, (key, rank))?.map(|SqlTimestamp(start)| start))
    }

    /// Lists a pipeline's non-terminal runs, oldest first.
    pub fn list_active_runs(&self, key: PipelineKey) -> Result<Vec<Run>> {
        let sql = select_run!(
            " FROM runs INDEXED BY runs_open WHERE pipeline = ? AND stage = 'active'
              AND (stage IN ('active', 'finished') OR read_due IS NOT NULL) ORDER BY at"
        );
        self.query_rows(sql, [key], decode_run)
    }

    /// Returns the start of the oldest active run, or its first observation if it has no timestamp.
    pub fn get_oldest_active_time(&self, key: PipelineKey) -> Result<Option<Timestamp>> {
        let sql = "SELECT min(at) FROM runs INDEXED BY runs_open WHERE pipeline = ?
                   AND stage = 'active' AND (stage IN ('active', 'finished') OR read_due IS NOT NULL)";
        Ok(self.query_value(sql, [key])?.map(|SqlTimestamp(oldest_time)| oldest_time))
    }

    /// Lists a pipeline's runs whose scheduled time is still unresolved, oldest first.
    pub fn list_runs_awaiting_schedule(&self, key: PipelineKey) -> Result<Vec<StoredRun>> {
        let sql = select_stored!(
            " FROM runs INDEXED BY runs_awaiting_schedule
              WHERE pipeline = ? AND awaits_schedule ORDER BY at"
        );
        self.query_rows(sql, [key], decode_stored_run)
    }

    /// Returns a run's activities and sessions. They are provisional while the run is active.
    pub fn get_run_detail(&self, id: RunId) -> Result<Option<RunDetail>> {
        let sql = concat!(
            "SELECT packed FROM details WHERE run = (SELECT key FROM runs",
            where_id!(),
            ")"
        );
        Ok(self.query_value(sql, [id])?.map(|CompressedJson(detail)| detail))
    }

    /// Returns the latest completed or failed run whose detail fetch has succeeded or been
    /// abandoned.
    pub(super) fn get_latest_processed_run(&self, key: PipelineKey) -> Result<Option<StoredRun>> {
        let sql = select_stored!(
            " FROM runs WHERE pipeline = ? AND status IN ('completed', 'failed') AND end >= start
              AND (stage = 'detailed' OR stage = 'detail_missing' AND (counted OR read_attempts > 0))
              ORDER BY end DESC LIMIT 1"
        );
        // Every commit for the pipeline reads this row. If its summary is undecodable, its layers
        // are unknown; failing instead would stop the recording of its whole workspace.
        self.query_row(sql, [key], |row| {
            decode_stored_run(row).or_else(|_| decode_run_without_summary(row))
        })
    }
}

impl WriteTransaction<'_> {
    /// Inserts or updates a run, but not its summary. A run without timestamps is indexed by
    /// `observed_at`. Call [`Self::refresh_pipeline_gauges`] after changing a pipeline's runs.
    pub fn save_run(&self, stored_run: &StoredRun, observed_at: Timestamp) -> Result<()> {
        let StoredRun { run, key, ingest_state, is_counted, awaits_schedule, summary: _ } =
            stored_run;
        self.execute(
            "INSERT INTO runs (workspace, pipeline, id, item, status, trigger, scheduled, start,
                               end, at, stage, counted, awaits_schedule)
             SELECT w.key, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, coalesce(?7, ?6, ?8, ?9), ?10, ?11, ?12
             FROM pipelines p JOIN workspaces w ON w.id = p.workspace WHERE p.key = ?1
             ON CONFLICT (workspace, id) DO UPDATE SET status = ?4, trigger = ?5, scheduled = ?6,
                 start = ?7, end = ?8, at = coalesce(?7, ?6, ?8, at), stage = ?10, counted = ?11,
                 awaits_schedule = ?12",
            params![
                key,
                run.id,
                run.pipeline,
                run.status,
                run.trigger,
                run.scheduled.map(SqlTimestamp),
                run.start.map(SqlTimestamp),
                run.end.map(SqlTimestamp),
                SqlTimestamp(observed_at),
                ingest_state,
                is_counted,
                awaits_schedule,
            ],
        )
        .map(drop)
    }

    /// Saves `detail` and `summary` for the run `id`, replacing any earlier ones.
    pub fn save_detail(
        &self,
        key: PipelineKey,
        id: RunId,
        detail: &RunDetail,
        summary: &RunSummary,
    ) -> Result<()> {
        let sql = concat!("UPDATE runs SET packed_summary = ?3", where_run!());
        self.execute(sql, (key, id, CompressedJson(summary)))?;
        let sql = concat!("REPLACE INTO details SELECT key, ?3 FROM runs", where_run!());
        self.execute(sql, (key, id, CompressedJson(detail))).map(drop)
    }

    /// Deletes the provisional detail and summary of the run `id`.
    pub fn delete_detail(&self, key: PipelineKey, id: RunId) -> Result<()> {
        self.execute(concat!("UPDATE runs SET packed_summary = NULL", where_run!()), (key, id))?;
        let sql =
            concat!("DELETE FROM details WHERE run = (SELECT key FROM runs", where_run!(), ")");
        self.execute(sql, (key, id)).map(drop)
    }

    /// Deletes the run `id` if it is active, and therefore not yet counted.
    pub fn delete_active_run(&self, key: PipelineKey, id: RunId) -> Result<()> {
        let sql = concat!("DELETE FROM runs", where_run!(), " AND stage = 'active'");
        self.execute(sql, (key, id)).map(drop)
    }
}
