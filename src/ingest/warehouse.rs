//! Storing Warehouse queries, and counting each once.

use std::collections::HashSet;

use itertools::Itertools;
use jiff::Timestamp;

use super::ingestor::Ingestor;
use crate::ledger;
use crate::model::{Buckets, ItemId, WarehouseQuery, WorkspaceId};

impl Ingestor<'_> {
    /// Creates counters at zero for those of `warehouses` that have none, and returns whether there
    /// were any.
    pub fn initialize_warehouse_metrics(
        &self,
        workspace: WorkspaceId,
        mut warehouses: HashSet<ItemId>,
    ) -> ledger::Result<bool> {
        for stored_warehouse in self.transaction().list_warehouses()? {
            warehouses.remove(&stored_warehouse.id);
        }
        for &warehouse in &warehouses {
            self.transaction().update_warehouse_metrics(workspace, warehouse, |_| ())?;
        }
        Ok(!warehouses.is_empty())
    }

    /// Stores the new `queries`, and counts those that ended at or after `counting_from`.
    pub fn record_warehouse_queries(
        &self,
        workspace: WorkspaceId,
        queries: impl IntoIterator<Item = WarehouseQuery>,
        counting_from: Timestamp,
    ) -> ledger::Result<()> {
        let transaction = self.transaction();
        let retention_cutoff = transaction.get_retention_cutoff()?;
        let mut new_queries = Vec::new();
        for query in queries {
            if query.interval.end >= retention_cutoff
                && transaction.add_warehouse_query(workspace, &query)?
            {
                new_queries.push((query.warehouse, query));
            }
        }
        for (warehouse, queries) in new_queries.into_iter().into_group_map() {
            transaction.update_warehouse_metrics(workspace, warehouse, |metrics| {
                for query in queries.iter().filter(|query| query.interval.end >= counting_from) {
                    metrics.duration.observe(Buckets::Wait, query.interval.duration().as_f64());
                    *metrics.queries.entry(query.status).or_default() += 1;
                }
            })?;
        }
        Ok(())
    }
}
