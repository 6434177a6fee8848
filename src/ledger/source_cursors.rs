//! The read position in each workspace's monitoring database.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::columns::Json;
use super::{ReadTransaction, Result, WriteTransaction};
use crate::model::{RunId, WorkspaceId};

/// A workspace's read position in its monitoring database. Positions are row ingestion times.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceCursor {
    /// The ID of the database that the positions refer to. A new database has none of the old rows.
    pub database: Option<String>,
    /// The start of the time range of job events that has been read.
    pub events_from: Option<Timestamp>,
    /// The end of that range.
    pub events_to: Option<Timestamp>,
    /// The time of the latest complete read of job events.
    pub events_read_at: Option<Timestamp>,
    /// The number of rows in the latest read that could not be parsed.
    #[serde(rename = "unreadable_rows")]
    pub unreadable_row_count: usize,
    /// The end of the time range of Warehouse queries that has been read.
    pub queries_to: Option<Timestamp>,
    /// Whether job instances have been used as the fallback for the database.
    #[serde(rename = "fell_back")]
    pub uses_fallback: bool,
    /// The database may lack runs up to this time, so job instances must be listed once more.
    pub unreliable_until: Option<Timestamp>,
    /// The time since which the database has responded to queries but ingested no events.
    #[serde(rename = "silent_since")]
    pub stalled_since: Option<Timestamp>,
    /// The latest start or end of a run that its rows have reported.
    #[serde(default)]
    pub newest_event_at: Option<Timestamp>,
    /// Whether the database has logged an in-progress run, so that each run start should add a row.
    #[serde(default)]
    pub logs_run_starts: bool,
    /// When the audit last sampled a pipeline.
    #[serde(default)]
    pub sampled_at: Option<Timestamp>,
    /// Rows that the database should receive, according to job instances.
    #[serde(default)]
    pub expected_rows: Vec<ExpectedRow>,
}

/// The start or the end of a run that job instances list, for which no row has been read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ExpectedRow {
    pub run: RunId,
    /// Whether the event is the run's end, which only a row with a final status reports.
    pub is_final: bool,
    /// The event time, by Fabric's clock.
    pub event_at: Timestamp,
    /// The time at which job instances listed the event, by the exporter's clock.
    pub listed_at: Timestamp,
}

impl ReadTransaction<'_> {
    pub fn get_cursor(&self, workspace: WorkspaceId) -> Result<SourceCursor> {
        let column_value =
            self.query_value("SELECT bookmarks FROM workspaces WHERE id = ?", [workspace])?;
        Ok(column_value.map_or_default(|Json(cursor)| cursor))
    }
}

impl WriteTransaction<'_> {
    /// Applies `update` to the cursor of `workspace`, and returns the updated cursor.
    pub fn update_cursor(
        &self,
        workspace: WorkspaceId,
        update: impl FnOnce(&mut SourceCursor),
    ) -> Result<SourceCursor> {
        let mut cursor = self.get_cursor(workspace)?;
        update(&mut cursor);
        let sql = "UPDATE workspaces SET bookmarks = ?1 WHERE id = ?2 AND bookmarks IS NOT ?1";
        self.execute(sql, (Json(&cursor), workspace))?;
        Ok(cursor)
    }
}
