//! Querying `WarehouseExecutions` in a workspace's monitoring database.

use std::collections::HashSet;

use itertools::Itertools;

use super::capacity::detection::probe_on_kusto_pause_error;
use super::context::Context;
use super::discovery::labels::{LabelRequest, assign_unique_labels};
use super::event::Event;
use super::time_range::{OVERLAP, RangeHalf, query_with_bisection};
use crate::fabric::{ErrorKind, FabricClient, Priority};
use crate::health::Component;
use crate::model::{Interval, ItemId, Seconds, Source, WorkspaceId};
use crate::scheduler::{Execution, NextRun, Pool, Task, TaskResult, TaskSpec, Trigger};

/// Poll intervals between two queries, which keeps an idle workspace near one query per interval.
const QUERY_PERIOD_INTERVALS: f64 = 10.0;
/// Poll intervals for which a new warehouse's counters stay at zero. `increase()` omits the initial
/// value of a series, so a scrape must see the zero first.
const ZERO_PERIOD_INTERVALS: f64 = 2.0;
/// How far before the start the first query begins, for the pages of the latest runs.
const INITIAL_LOOKBACK: Seconds = Seconds::from_days(1);
/// The maximum age of the warehouse names, in discovery intervals.
const MAX_NAME_AGE_INTERVALS: f64 = 4.0;

pub struct QueryWarehouseLog;

impl Task<Context> for QueryWarehouseLog {
    type Target = WorkspaceId;

    const TRIGGERS: &[Trigger<Context>] = &[Trigger::On(Event::MonitoringSelected)];

    fn build_spec(context: &Context, id: WorkspaceId) -> TaskSpec<Context> {
        TaskSpec {
            name: "query_warehouse_log",
            is_enabled: context.config.sources.warehouse,
            pool: Pool::Query,
            priority: Priority::Optional,
            component: Some(Component::Source(id, Source::Warehouse)),
            backoff: context.build_priority_retry_policy(Priority::Optional).into(),
            on_error: probe_on_kusto_pause_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, id: WorkspaceId) -> TaskResult {
        let Some(database) = context.get_database(id) else { return Ok(NextRun::OnDemand) };
        let (client, now) = (context.get_client(execution), context.now());
        let component = Component::Source(id, Source::Warehouse);
        let read_result = context
            .ledger
            .read(move |reader| Ok((reader.get_workspace(id)?, reader.get_cursor(id)?)));
        let (Some(workspace), cursor) = read_result.await? else { return Ok(NextRun::OnDemand) };
        let counting_from = workspace.counting_from;
        let initial_start = (context.started_at - INITIAL_LOOKBACK).min(counting_from);
        let start = cursor.queries_to.unwrap_or(initial_start).min(now);
        let mut remaining_range = Interval::from_start(start - OVERLAP);
        loop {
            let query = |range| client.query_warehouse_executions(&database, id, range);
            let (range, batch) =
                match query_with_bisection(remaining_range, RangeHalf::Earlier, now, query).await {
                    Err(error)
                        if matches!(
                            error.kind(),
                            ErrorKind::MissingTable | ErrorKind::Forbidden
                        ) =>
                    {
                        // The table is created with its first row, and most workspaces have no
                        // warehouse.
                        if error.kind() == ErrorKind::Forbidden {
                            execution.record_handled_error(error.clone());
                        }
                        context.health.record_error(component, error.to_diagnostic());
                        return Ok(context.repeat_after(context.config.poll.discovery));
                    }
                    result => result?,
                };
            let newest_arrival =
                batch.items.iter().map(|&(_, ingested_at)| ingested_at.min(now)).max();
            let queries = batch.items.into_iter().map(|(query, _)| query).collect_vec();
            let used_ids = queries.iter().map(|query| query.warehouse).collect();
            update_warehouse_labels(context, &client, id, used_ids).await?;
            let counted_ids = queries.iter().filter(|query| query.interval.end >= counting_from);
            let counted_ids = counted_ids.map(|query| query.warehouse).collect();
            let has_new_series = context.ingest_with(move |ingestor| {
                ingestor.initialize_warehouse_metrics(id, counted_ids)
            });
            if has_new_series.await? {
                context.health.record_success(component, now);
                return Ok(context.repeat_after(context.scale_interval(ZERO_PERIOD_INTERVALS)));
            }
            let commit_result = context.ingest_with(move |ingestor| {
                ingestor.record_warehouse_queries(id, queries, counting_from)?;
                ingestor.transaction().update_cursor(id, |cursor| {
                    cursor.queries_to = cursor.queries_to.max(newest_arrival);
                })
            });
            commit_result.await?;
            if range.end == remaining_range.end {
                context.health.record_success(component, now);
                return Ok(context.repeat_after(context.scale_interval(QUERY_PERIOD_INTERVALS)));
            }
            remaining_range.start = range.end;
        }
    }
}

/// The table has only IDs. Lists the warehouses if one in `used_ids` is unknown or its name has
/// expired.
async fn update_warehouse_labels(
    context: &Context,
    client: &FabricClient,
    id: WorkspaceId,
    used_ids: HashSet<ItemId>,
) -> TaskResult<()> {
    let now = context.now();
    let stored_warehouses = context.ledger.read(|reader| reader.list_warehouses()).await?;
    let find_stored = |item_id| stored_warehouses.iter().find(|warehouse| warehouse.id == item_id);
    let listed_at = context.with_workspace(id, |state| state.warehouses_listed_at).flatten();
    let is_stale =
        listed_at < Some(now - context.config.poll.discovery.mul_f64(MAX_NAME_AGE_INTERVALS));
    if !used_ids.iter().any(|&item_id| is_stale || find_stored(item_id).is_none()) {
        return Ok(());
    }
    let items = client.list_warehouses(id).await?.items;
    let requests = items.iter().map(|item| {
        let previous_label = find_stored(item.id).map(|warehouse| &*warehouse.label);
        LabelRequest { id: item.id.0, name: &item.name, previous_label }
    });
    // A lakehouse and its SQL endpoint share a name. The one that runs queries gets no suffix.
    let requests =
        requests.sorted_by_key(|request| !used_ids.contains(&ItemId(request.id))).collect_vec();
    let item_ids = requests.iter().map(|request| ItemId(request.id));
    let labels = item_ids.zip(assign_unique_labels(&requests)).collect_vec();
    let write_result = context.ledger.write(move |writer| {
        labels
            .iter()
            .try_for_each(|(item_id, label)| writer.save_warehouse_label(id, *item_id, label))
    });
    write_result.await?;
    context.with_workspace(id, |state| state.warehouses_listed_at = Some(now));
    Ok(())
}
