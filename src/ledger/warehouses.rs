//! Warehouses and the queries that they ran.

use rusqlite::params;

use super::columns::{Json, SqlTimestamp};
use super::{ReadTransaction, Result, WriteTransaction};
use crate::model::{Interval, ItemId, WarehouseMetrics, WarehouseQuery, WorkspaceId};

/// A warehouse or SQL endpoint, with its query metrics.
#[derive(Clone, Debug, PartialEq)]
pub struct Warehouse {
    pub id: ItemId,
    pub workspace: WorkspaceId,
    /// Its name, made unique within the workspace, or its ID if it was never in the item list.
    pub label: String,
    pub metrics: WarehouseMetrics,
}

impl ReadTransaction<'_> {
    /// Lists the warehouses of the monitored workspaces that have run a query.
    pub fn list_warehouses(&self) -> Result<Vec<Warehouse>> {
        let sql = "SELECT id, workspace, name, tally FROM warehouses
                   WHERE tally IS NOT NULL AND workspace IN
                       (SELECT id FROM workspaces WHERE visible AND counting_from IS NOT NULL)";
        self.query_rows(sql, [], |row| {
            let (id, workspace, name, Json(metrics)): (ItemId, _, Option<_>, _) = row.try_into()?;
            Ok(Warehouse { id, workspace, label: name.unwrap_or_else(|| id.to_string()), metrics })
        })
    }

    /// Lists the queries of `workspace` that overlap `period`, ordered by start.
    pub fn list_warehouse_queries(
        &self,
        workspace: WorkspaceId,
        period: Interval,
    ) -> Result<Vec<WarehouseQuery>> {
        // Fabric stops a query long before it is a day old, which bounds the search.
        let sql = "SELECT operation, warehouse, start, end, status FROM warehouse_queries
                   WHERE workspace = (SELECT key FROM workspaces WHERE id = ?1)
                   AND end > ?2 AND end < ?3 + 86400000000 AND start < ?3 ORDER BY start";
        self.query_rows(
            sql,
            (workspace, SqlTimestamp(period.start), SqlTimestamp(period.end)),
            |row| {
                let (operation, warehouse, SqlTimestamp(start), SqlTimestamp(end), status) =
                    row.try_into()?;
                Ok(WarehouseQuery {
                    operation,
                    warehouse,
                    interval: Interval { start, end },
                    status,
                })
            },
        )
    }
}

impl WriteTransaction<'_> {
    pub fn save_warehouse_label(
        &self,
        workspace: WorkspaceId,
        id: ItemId,
        label: &str,
    ) -> Result<()> {
        let sql = "INSERT INTO warehouses (id, workspace, name) VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET name = ?3 WHERE name IS NOT ?3";
        self.execute_and_invalidate(sql, (id, workspace, label)).map(drop)
    }

    /// Stores `query`, and returns whether it is new.
    pub fn add_warehouse_query(&self, id: WorkspaceId, query: &WarehouseQuery) -> Result<bool> {
        let WarehouseQuery { operation, warehouse, interval, status } = query;
        let row_count = self.execute(
            "INSERT OR IGNORE INTO warehouse_queries
             SELECT key, ?2, ?3, ?4, ?5, ?6 FROM workspaces WHERE id = ?1",
            params![
                id,
                operation,
                warehouse,
                SqlTimestamp(interval.start),
                SqlTimestamp(interval.end),
                status
            ],
        )?;
        Ok(row_count > 0)
    }

    pub fn update_warehouse_metrics(
        &self,
        workspace: WorkspaceId,
        id: ItemId,
        update: impl FnOnce(&mut WarehouseMetrics),
    ) -> Result<()> {
        let column_value = self.query_value("SELECT tally FROM warehouses WHERE id = ?", [id])?;
        let mut metrics = column_value.map_or_default(|Json(metrics)| metrics);
        update(&mut metrics);
        let sql = "INSERT INTO warehouses (id, workspace, tally) VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET tally = ?3";
        self.execute_and_invalidate(sql, (id, workspace, Json(metrics))).map(drop)
    }
}
