//! The stored counters and histograms, and the markers that prevent double counting.

use jiff::Timestamp;
use strum::{EnumString, IntoStaticStr};

use super::columns::{Json, SqlTimestamp};
use super::runs::where_run;
use super::{ReadTransaction, Result, WriteTransaction};
use crate::model::{LivyId, Pipeline, PipelineKey, RunId, RunMetrics, SeriesMode, WorkspaceId};

/// Identifies a set of run metrics within a workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SeriesKey {
    /// One pipeline. It is exported only while the pipeline exists and has dedicated series.
    Pipeline(PipelineKey),
    /// `pipeline="(other)"`: the pipelines without dedicated series.
    Aggregated,
    /// `pipeline="(none)"`: Spark sessions that no pipeline started.
    NoPipeline,
}

impl SeriesKey {
    /// Returns the key under which the runs of `pipeline` are counted.
    pub fn from_pipeline(pipeline: &Pipeline) -> Self {
        match pipeline.series {
            SeriesMode::Unassigned | SeriesMode::Dedicated => Self::Pipeline(pipeline.key),
            SeriesMode::Aggregated => Self::Aggregated,
        }
    }

    fn to_column_value(self) -> i64 {
        match self {
            Self::Pipeline(key) => key.0,
            Self::Aggregated => 0,
            Self::NoPipeline => -1,
        }
    }

    fn from_column_value(value: i64) -> Self {
        match value {
            0 => Self::Aggregated,
            -1 => Self::NoPipeline,
            key => Self::Pipeline(PipelineKey(key)),
        }
    }
}

/// A metric of a Livy session that is counted once, whichever run or listing reports the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum SessionMetricKind {
    Queue,
    Phases,
    Usage,
    /// The lookup of its job instance. It increments no metric, and leaves [`Self::Queue`]
    /// unmarked.
    TriggerLookup,
}

impl ReadTransaction<'_> {
    /// Lists all stored run metrics. A key with no observations has no entry.
    pub fn list_run_metrics(&self) -> Result<Vec<(WorkspaceId, SeriesKey, RunMetrics)>> {
        self.query_rows("SELECT workspace, owner, tally FROM tallies", [], |row| {
            let (workspace, key, Json(metrics)) = row.try_into()?;
            Ok((workspace, SeriesKey::from_column_value(key), metrics))
        })
    }

    /// Returns the metrics of `key`, which are empty if none are stored.
    pub fn get_run_metrics(&self, workspace: WorkspaceId, key: SeriesKey) -> Result<RunMetrics> {
        let sql = "SELECT tally FROM tallies WHERE workspace = ? AND owner = ?";
        let column_value = self.query_value(sql, (workspace, key.to_column_value()))?;
        Ok(column_value.map_or_default(|Json(metrics)| metrics))
    }

    pub fn is_counted(&self, session: LivyId, kind: SessionMetricKind) -> Result<bool> {
        let sql = "SELECT TRUE FROM session_claims WHERE session = ? AND claim = ?";
        Ok(self.query_value(sql, (session, kind))?.unwrap_or(false))
    }
}

impl WriteTransaction<'_> {
    /// Adds `increment` to the metrics of `key`.
    pub fn increment_metrics(
        &self,
        workspace: WorkspaceId,
        key: SeriesKey,
        increment: RunMetrics,
    ) -> Result<()> {
        if increment == RunMetrics::default() {
            return Ok(());
        }
        let mut metrics = self.get_run_metrics(workspace, key)?;
        metrics += increment;
        let sql = "INSERT INTO tallies VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET tally = ?3";
        self.execute_and_invalidate(sql, (workspace, key.to_column_value(), Json(metrics)))
            .map(drop)
    }

    /// Marks `kind` of `session` as counted. Returns `true` only the first time.
    pub fn try_mark_counted(
        &self,
        session: LivyId,
        kind: SessionMetricKind,
        timestamp: Timestamp,
    ) -> Result<bool> {
        let sql = "INSERT OR IGNORE INTO session_claims VALUES (?, ?, ?)";
        Ok(self.execute(sql, (session, kind, SqlTimestamp(timestamp)))? > 0)
    }

    /// Marks the run's `queued`, `startup` and `work` layers as not yet counted.
    pub fn defer_layer_metrics(&self, key: PipelineKey, id: RunId) -> Result<()> {
        let sql = concat!("UPDATE runs SET layers_withheld = TRUE", where_run!());
        self.execute(sql, (key, id)).map(drop)
    }

    /// Clears the mark of [`Self::defer_layer_metrics`], and returns whether it was set.
    pub fn take_deferred_layer_metrics(&self, key: PipelineKey, id: RunId) -> Result<bool> {
        let sql = concat!(
            "UPDATE runs SET layers_withheld = FALSE",
            where_run!(),
            " AND layers_withheld"
        );
        Ok(self.execute(sql, (key, id))? > 0)
    }

    /// Deletes the stored counters and histograms of a pipeline.
    pub fn delete_pipeline_metrics(&self, workspace: WorkspaceId, key: PipelineKey) -> Result<()> {
        let sql = "DELETE FROM tallies WHERE workspace = ? AND owner = ?";
        self.execute_and_invalidate(sql, (workspace, key)).map(drop)
    }

    pub fn update_series_mode(&self, key: PipelineKey, mode: SeriesMode) -> Result<()> {
        self.execute_and_invalidate("UPDATE pipelines SET series = ? WHERE key = ?", (mode, key))
            .map(drop)
    }
}
