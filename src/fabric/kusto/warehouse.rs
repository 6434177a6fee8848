//! Queries `WarehouseExecutions`, which has one row per finished query of a warehouse or SQL
//! endpoint.

use std::collections::HashSet;

use jiff::Timestamp;

use super::{Database, WorkspaceRow, build_period_parameters, estimate_ingestion_time};
use crate::fabric::wire::{
    Batch, Code, Fingerprint, FromJson, ListItem, NormalizedEnum, ParseError, record,
};
use crate::fabric::{Error, ErrorKind, FabricClient, Result};
use crate::model::{Interval, ItemId, QueryStatus, Seconds, WarehouseQuery, WorkspaceId};

impl FabricClient {
    /// Returns each distinct query that was ingested in `period`, with its ingestion time.
    pub async fn query_warehouse_executions(
        &self,
        database: &Database,
        workspace: WorkspaceId,
        period: Interval,
    ) -> Result<Batch<(WarehouseQuery, Timestamp)>> {
        let rows = self
            .query_kusto::<WorkspaceRow<IngestedQuery>>(
                database,
                include_str!("warehouse.kql"),
                build_period_parameters(workspace, period),
            )
            .await
            .map_err(|error| match error.kind() {
                ErrorKind::MissingTable => Error::new(
                    ErrorKind::MissingTable,
                    "The monitoring database has no WarehouseExecutions table",
                    "The table is created by a warehouse's first query, if monitoring collects warehouse queries",
                ),
                _ => error,
            })?;
        let mut operation_fingerprints = HashSet::new();
        Ok(rows.filter_map(|row| {
            row.filter_by_workspace(workspace).filter(|(query, _)| {
                operation_fingerprints.insert(Fingerprint::from_value(&query.operation))
            })
        }))
    }
}

type IngestedQuery = (WarehouseQuery, Timestamp);

record! {
    pub(in crate::fabric) struct WireQuery {
        "Timestamp" => produced_at: Timestamp,
        "IngestedAt" => ingested_at: Timestamp,
        "WorkspaceId" => workspace: WorkspaceId,
        "ItemId" => warehouse: ItemId,
        "OperationId" => operation: Code,
        "Status" => status: NormalizedEnum,
        "OperationStartTime" => start: Timestamp,
        "OperationEndTime" => end: Timestamp,
        "DurationMs" => milliseconds: f64,
    }
}

impl ListItem for WorkspaceRow<IngestedQuery> {
    type Wire = WireQuery;

    fn from_wire(wire: WireQuery) -> Result<Option<Self>, ParseError> {
        let status_name = wire.status.unwrap_or_default();
        let status = match status_name.as_str() {
            "succeeded" => QueryStatus::Succeeded,
            "failed" => QueryStatus::Failed,
            "canceled" | "cancelled" => QueryStatus::Cancelled,
            "inprogress" | "running" | "started" => return Ok(None),
            _ => {
                status_name.warn_unknown_value("query status", "other");
                QueryStatus::Other
            }
        };
        let Code(operation) = wire.operation.ok_or("a query without an OperationId")?;
        let start = wire.start.ok_or("a query without a start")?;
        let compute_end_from_duration =
            || Some(start + Seconds::from_number(wire.milliseconds? / 1000.0)?);
        let end = wire.end.or_else(compute_end_from_duration).filter(|&end| end >= start);
        let end = end.ok_or("a query without an end")?;
        let query = WarehouseQuery {
            operation: operation.to_ascii_lowercase(),
            warehouse: wire.warehouse.ok_or("a query without an ItemId")?,
            interval: Interval { start, end },
            status,
        };
        let ingested_at = estimate_ingestion_time(wire.ingested_at, wire.produced_at.or(Some(end)))
            .unwrap_or(end);
        Ok(Some(Self { workspace: wire.workspace, row: (query, ingested_at) }))
    }
}
