//! Pipelines, the item ids that they have had, and their schedules.

use jiff::Timestamp;
use rusqlite::{Row, params};

use super::columns::{Json, SqlTimestamp, get_optional_timestamp};
use super::{ReadTransaction, Result, WriteTransaction};
use crate::model::{Pipeline, PipelineId, PipelineKey, Schedules, SeriesMode, WorkspaceId};

macro_rules! select_pipelines {
    ($rest:literal) => {
        concat!(
            "SELECT key, id, workspace, name, label, deleted_at, series, listed_at, last_success,
                    last_end, last_duration, last_layers, running_since
             FROM pipelines ",
            $rest
        )
    };
}

fn decode_pipeline(row: &Row) -> rusqlite::Result<Pipeline> {
    Ok(Pipeline {
        key: row.get(0)?,
        id: row.get(1)?,
        workspace: row.get(2)?,
        name: row.get(3)?,
        label: row.get(4)?,
        deleted_at: get_optional_timestamp(row, 5)?,
        series: row.get(6)?,
        listed_at: get_optional_timestamp(row, 7)?,
        last_success: get_optional_timestamp(row, 8)?,
        last_end: get_optional_timestamp(row, 9)?,
        last_duration: row.get(10)?,
        // The next run derives it again, so an undecodable value is unknown until then.
        last_layers: row.get(11).ok().map(|Json(layers)| layers),
        running_since: get_optional_timestamp(row, 12)?,
    })
}

impl ReadTransaction<'_> {
    /// Lists the pipelines of all monitored workspaces, including deleted ones, ordered by key.
    pub fn list_pipelines(&self) -> Result<Vec<Pipeline>> {
        let sql = select_pipelines!(
            "WHERE +workspace IN
                 (SELECT id FROM workspaces WHERE visible AND counting_from IS NOT NULL)
             ORDER BY key"
        );
        self.query_rows(sql, [], decode_pipeline)
    }

    /// Lists the pipelines of `workspace`, including deleted ones, ordered by key.
    pub fn list_workspace_pipelines(&self, workspace: WorkspaceId) -> Result<Vec<Pipeline>> {
        self.query_rows(
            select_pipelines!("WHERE workspace = ? ORDER BY key"),
            [workspace],
            decode_pipeline,
        )
    }

    /// Lists the pipelines of `workspace` that are not deleted, ordered by key.
    pub fn list_live_pipelines(&self, workspace: WorkspaceId) -> Result<Vec<Pipeline>> {
        let sql = select_pipelines!("WHERE workspace = ? AND deleted_at IS NULL ORDER BY key");
        self.query_rows(sql, [workspace], decode_pipeline)
    }

    pub fn get_pipeline(&self, key: PipelineKey) -> Result<Option<Pipeline>> {
        self.query_row(select_pipelines!("WHERE key = ?"), [key], decode_pipeline)
    }

    /// Finds the pipeline whose item ID is `id`, or was before a redeployment.
    pub fn find_pipeline_by_id(&self, id: PipelineId) -> Result<Option<Pipeline>> {
        let sql = select_pipelines!("WHERE key = (SELECT pipeline FROM pipeline_ids WHERE id = ?)");
        self.query_row(sql, [id], decode_pipeline)
    }

    /// Returns the schedules of the pipeline `key`, or `None` if they have not been fetched.
    pub fn get_schedules(&self, key: PipelineKey) -> Result<Option<Schedules>> {
        let column_value =
            self.query_value("SELECT schedules FROM schedules WHERE pipeline = ?", [key])?;
        Ok(column_value.map(|Json(schedules)| schedules))
    }
}

impl WriteTransaction<'_> {
    /// Adds a pipeline with no history. `deleted_at` is for one that is known only by its runs.
    pub fn add_pipeline(
        &self,
        workspace: WorkspaceId,
        id: PipelineId,
        name: &str,
        deleted_at: Option<Timestamp>,
    ) -> Result<PipelineKey> {
        self.execute_and_invalidate(
            "INSERT INTO pipelines (id, workspace, name, label, deleted_at, series)
             VALUES (?1, ?2, ?3, ?3, ?4, ?5)",
            params![id, workspace, name, deleted_at.map(SqlTimestamp), SeriesMode::Unassigned],
        )?;
        let key = PipelineKey(self.connection.last_insert_rowid());
        self.add_pipeline_id(key, id)?;
        Ok(key)
    }

    /// Maps the item `id` to the pipeline `key`.
    pub fn add_pipeline_id(&self, key: PipelineKey, id: PipelineId) -> Result<()> {
        self.execute("REPLACE INTO pipeline_ids VALUES (?, ?)", (id, key)).map(drop)
    }

    /// Saves a pipeline's `id`, `name`, `label` and `deleted_at`. A new `id` clears `listed_at` and
    /// the schedules, which describe the previous item.
    pub fn update_pipeline_identity(&self, pipeline: &Pipeline) -> Result<()> {
        let Pipeline { key, id, name, label, deleted_at, .. } = pipeline;
        let sql = "UPDATE pipelines SET listed_at = NULL WHERE key = ? AND id != ?";
        if self.execute(sql, (key, id))? > 0 {
            self.execute("DELETE FROM schedules WHERE pipeline = ?", [key])?;
        }
        self.add_pipeline_id(*key, *id)?;
        self.execute_and_invalidate(
            "UPDATE pipelines SET id = ?, name = ?, label = ?, deleted_at = ? WHERE key = ?",
            params![id, name, label, deleted_at.map(SqlTimestamp), key],
        )
        .map(drop)
    }

    /// Records that the pipeline's job instances, as of `listed_at`, have been stored.
    pub fn mark_listed(&self, key: PipelineKey, listed_at: Timestamp) -> Result<()> {
        self.execute(
            "UPDATE pipelines SET listed_at = ? WHERE key = ?",
            (SqlTimestamp(listed_at), key),
        )
        .map(drop)
    }

    pub fn save_schedules(&self, key: PipelineKey, schedules: &Schedules) -> Result<()> {
        self.execute("REPLACE INTO schedules VALUES (?, ?)", (key, Json(schedules))).map(drop)
    }

    /// Recomputes a pipeline's gauges from its runs. Call it after any change to them.
    /// `changed_from` is the earliest end among the changed runs. A gauge keeps its value if its
    /// run was pruned.
    pub fn refresh_pipeline_gauges(
        &self,
        key: PipelineKey,
        changed_from: Option<Timestamp>,
    ) -> Result<()> {
        let layers = self.get_latest_processed_run(key)?.map(|run| Json(run.compute_layers()));
        self.execute_and_invalidate(
            "WITH open AS NOT MATERIALIZED (
                 SELECT * FROM runs
                 WHERE pipeline = ?1 AND (stage IN ('active', 'finished') OR read_due IS NOT NULL)
             ), last AS (
                 SELECT end, (end - start) / 1e6 AS duration FROM runs
                 WHERE pipeline = ?1 AND status IN ('completed', 'failed') AND end >= start
                 ORDER BY end DESC LIMIT 1
             )
             UPDATE pipelines SET
                 last_success = coalesce((
                     SELECT end FROM runs WHERE pipeline = ?1 AND status = 'completed'
                     ORDER BY end DESC LIMIT 1
                 ), last_success),
                 last_end = coalesce((SELECT end FROM last), last_end),
                 last_duration = coalesce((SELECT duration FROM last), last_duration),
                 last_layers = coalesce(?2, last_layers),
                 running_since =
                     (SELECT min(start) FROM open WHERE stage = 'active' AND status = 'in_progress'),
                 counted_backlog =
                     (SELECT count(*) FROM open WHERE stage = 'finished' AND counted = TRUE),
                 history_backlog =
                     (SELECT count(*) FROM open WHERE stage = 'finished' AND counted = FALSE),
                 changed_from = min(coalesce(?3, changed_from), coalesce(changed_from, ?3)),
                 changes = changes + (?3 IS NOT NULL)
             WHERE key = ?1",
            params![key, layers, changed_from.map(SqlTimestamp)],
        )
        .map(drop)
    }
}
