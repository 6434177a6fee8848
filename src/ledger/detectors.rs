//! Regression detector state, and the pipelines with runs that the detector has not processed.

use jiff::Timestamp;
use rusqlite::Row;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::columns::{CompressedJson, Json, SqlTimestamp};
use super::{ReadTransaction, Result, WriteTransaction};
use crate::model::PipelineKey;

/// A pipeline whose runs changed after its detector was saved. The flag commits with the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PipelineChange {
    pub key: PipelineKey,
    /// The earliest end among the runs that were added or changed.
    pub earliest_end: Timestamp,
    sequence_number: i64,
}

fn decode_change(row: &Row) -> rusqlite::Result<PipelineChange> {
    let (key, SqlTimestamp(earliest_end), sequence_number) = row.try_into()?;
    Ok(PipelineChange { key, earliest_end, sequence_number })
}

impl ReadTransaction<'_> {
    /// Lists up to `limit` changed pipelines, latest `earliest_end` first: those cost least to
    /// update.
    pub fn list_changed_pipelines(&self, limit: u32) -> Result<Vec<PipelineChange>> {
        let sql = "SELECT key, changed_from, changes FROM pipelines
                   WHERE changed_from IS NOT NULL ORDER BY changed_from DESC LIMIT ?";
        self.query_rows(sql, [limit], decode_change)
    }

    /// Returns the unprocessed change of the pipeline `key`, if it has one.
    pub fn get_pipeline_change(&self, key: PipelineKey) -> Result<Option<PipelineChange>> {
        let sql = "SELECT key, changed_from, changes FROM pipelines
            WHERE key = ? AND changed_from IS NOT NULL";
        self.query_row(sql, [key], decode_change)
    }

    /// Returns the detector checkpoint of the pipeline `key`. An undecodable checkpoint is `None`,
    /// because it can be rebuilt from the runs.
    pub fn get_detector_checkpoint<C: DeserializeOwned>(
        &self,
        key: PipelineKey,
    ) -> Result<Option<C>> {
        let sql = "SELECT packed_checkpoint FROM detectors WHERE pipeline = ?";
        let checkpoint_column = self.query_row(sql, [key], |row| Ok(row.get(0).ok()))?;
        Ok(checkpoint_column.flatten().map(|CompressedJson(checkpoint)| checkpoint))
    }

    /// Returns the detector status of the pipeline `key`, or `None` if it is undecodable.
    pub fn get_detector_status<S: DeserializeOwned>(&self, key: PipelineKey) -> Result<Option<S>> {
        let sql = "SELECT status FROM detectors WHERE pipeline = ?";
        let status_column = self.query_row(sql, [key], |row| Ok(row.get(0).ok()))?;
        Ok(status_column.flatten().map(|Json(status)| status))
    }

    /// Lists the status of every detector, skipping undecodable ones.
    pub fn list_detector_statuses<S: DeserializeOwned>(&self) -> Result<Vec<(PipelineKey, S)>> {
        let sql = "SELECT pipeline, status FROM detectors";
        let rows = self.query_rows(sql, [], |row| Ok(row.try_into().ok()))?;
        Ok(rows.into_iter().flatten().map(|(key, Json(status))| (key, status)).collect())
    }
}

impl WriteTransaction<'_> {
    /// Saves a detector that has processed `change`. A later change keeps the pipeline flagged.
    pub fn save_detector(
        &self,
        key: PipelineKey,
        checkpoint: &impl Serialize,
        status: &impl Serialize,
        change: Option<PipelineChange>,
    ) -> Result<()> {
        let sql = "REPLACE INTO detectors VALUES (?, ?, ?)";
        self.execute(sql, (key, Json(status), CompressedJson(checkpoint)))?;
        let sql = "UPDATE pipelines SET changed_from = NULL WHERE key = ? AND changes = ?";
        self.execute(sql, (key, change.map(|change| change.sequence_number))).map(drop)
    }
}
