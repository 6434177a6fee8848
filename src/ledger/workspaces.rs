//! The workspaces that the identity can see, and which of them are monitored.

use jiff::Timestamp;
use rusqlite::{Row, params};

use super::columns::{SqlTimestamp, get_optional_timestamp};
use super::{ReadTransaction, Result, WriteTransaction};
use crate::model::{CapacityId, Workspace, WorkspaceId};

/// A workspace in Fabric's latest list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct VisibleWorkspace {
    pub id: WorkspaceId,
    pub name: String,
    /// `name`, made unique.
    pub label: String,
    pub capacity: Option<CapacityId>,
    /// Whether it is an ordinary workspace, not a personal or admin workspace.
    pub is_shared: bool,
    /// Whether this process monitors it.
    pub is_watched: bool,
}

macro_rules! select_watched {
    ($rest:literal) => {
        concat!(
            "SELECT id, name, label, capacity, counting_from, discovered_at, history_gaps
             FROM workspaces WHERE visible AND counting_from IS NOT NULL ",
            $rest
        )
    };
}

fn decode_workspace(row: &Row) -> rusqlite::Result<Workspace> {
    Ok(Workspace {
        id: row.get(0)?,
        name: row.get(1)?,
        label: row.get(2)?,
        capacity: row.get(3)?,
        counting_from: row.get::<_, SqlTimestamp>(4)?.0,
        discovered_at: get_optional_timestamp(row, 5)?,
        history_gaps: row.get::<_, u32>(6)?.into(),
    })
}

impl ReadTransaction<'_> {
    /// Lists the monitored workspaces, in order of discovery.
    pub fn list_workspaces(&self) -> Result<Vec<Workspace>> {
        self.query_rows(select_watched!("ORDER BY key"), [], decode_workspace)
    }

    /// Returns the workspace `id`, if it is monitored.
    pub fn get_workspace(&self, id: WorkspaceId) -> Result<Option<Workspace>> {
        self.query_row(select_watched!("AND id = ?"), [id], decode_workspace)
    }

    /// Lists every workspace that the identity can access, whether or not this process monitors it.
    pub fn list_visible_workspaces(&self) -> Result<Vec<VisibleWorkspace>> {
        let sql = "SELECT id, name, label, capacity, shared, counting_from IS NOT NULL
                   FROM workspaces WHERE visible ORDER BY key";
        self.query_rows(sql, [], |row| {
            let (id, name, label, capacity, is_shared, is_watched) = row.try_into()?;
            Ok(VisibleWorkspace { id, name, label, capacity, is_shared, is_watched })
        })
    }

    /// Returns the time of the latest listing. Before the first, no workspace is known to be
    /// absent.
    pub fn get_workspace_listing_time(&self) -> Result<Option<Timestamp>> {
        self.get_metadata("workspaces_listed_at")
    }
}

impl WriteTransaction<'_> {
    /// Replaces the workspace list. A newly monitored workspace counts from `counting_from`. One
    /// that was only missing from the list keeps its start. One that was unmonitored restarts,
    /// because another shard may have counted its runs.
    pub fn replace_workspaces(
        &self,
        workspaces: &[VisibleWorkspace],
        counting_from: Timestamp,
    ) -> Result<()> {
        let counting_from = counting_from.max(self.get_restore_time()?.unwrap_or(Timestamp::MIN));
        self.execute_and_invalidate("UPDATE workspaces SET visible = FALSE", [])?;
        for VisibleWorkspace { id, name, label, capacity, is_shared, is_watched } in workspaces {
            self.execute_and_invalidate(
                "INSERT INTO workspaces (id, name, label, capacity, shared, visible, counting_from)
                 VALUES (?1, ?2, ?3, ?4, ?5, TRUE, ?6)
                 ON CONFLICT (id) DO UPDATE SET name = ?2, label = ?3, capacity = ?4, shared = ?5,
                     visible = TRUE,
                     counting_from = iif(?6 IS NULL, NULL, coalesce(counting_from, ?6)),
                     bookmarks = iif(?6 IS NULL, NULL, bookmarks)",
                params![
                    id,
                    name,
                    label,
                    capacity,
                    is_shared,
                    is_watched.then_some(SqlTimestamp(counting_from))
                ],
            )?;
        }
        Ok(())
    }

    /// Limits `counting_from` to `now`, after a backward clock step. It does nothing if a stored
    /// run ended after `now`, which shows that the current clock is the wrong one.
    pub fn clamp_counting_start(&self, now: Timestamp) -> Result<()> {
        let sql = "UPDATE workspaces SET counting_from = ?1 WHERE counting_from > ?1
                   AND NOT EXISTS (SELECT 1 FROM pipelines WHERE last_end > ?1)";
        self.execute(sql, [SqlTimestamp(now)]).map(drop)
    }

    pub fn mark_workspaces_listed(&self, now: Timestamp) -> Result<()> {
        self.save_metadata("workspaces_listed_at", &now)
    }

    /// Records that the pipelines of the workspace `id` were listed at `now`.
    pub fn mark_discovered(&self, id: WorkspaceId, now: Timestamp) -> Result<()> {
        let sql = "UPDATE workspaces SET discovered_at = ? WHERE id = ?";
        self.execute_and_invalidate(sql, (SqlTimestamp(now), id)).map(drop)
    }

    /// Records that a source dropped runs of the workspace `id` before they were read.
    pub fn increment_history_gaps(&self, id: WorkspaceId) -> Result<()> {
        let sql = "UPDATE workspaces SET history_gaps = history_gaps + 1 WHERE id = ?";
        self.execute_and_invalidate(sql, [id]).map(drop)
    }
}
