//! Fetches a run's scheduled time, capacity readings and Warehouse queries from Eventhouses.

use jiff::Timestamp;

use super::FabricSource;
use super::fabric::describe_error;
use crate::config::{Config, RunSourceMode};
use crate::fabric::monitoring::SearchRequest;
use crate::fabric::{self, Database, EVENTHOUSE_LAG, ListedWorkspace};
use crate::model::{ActivityKind, Interval, Run, Trigger};
use crate::query::RunData;

/// Each searched workspace costs a request from the quota that the exporter also uses.
const MAX_SEARCHED_WORKSPACES: usize = 20;

impl FabricSource<'_> {
    pub(super) async fn fetch_evidence(
        &self,
        config: &Config,
        workspace: &ListedWorkspace,
        run: &mut Run,
        run_data: &mut RunData,
    ) {
        let Some(start) = run.start else { return };
        let end = run.end.unwrap_or_else(|| self.client.now());
        let ingestion_window = Interval::new(start - EVENTHOUSE_LAG, end + EVENTHOUSE_LAG);
        let has_sql =
            run_data.detail.activities.iter().any(|activity| activity.kind() == ActivityKind::Sql);
        let is_scheduled = run.trigger == Trigger::Scheduled;

        // Other workspaces are searched only if the database could supply a missing value.
        let should_search_all_workspaces = has_sql || run.scheduled.is_none();
        let database = match is_scheduled || has_sql {
            true => {
                self.resolve_database(config, workspace, start, should_search_all_workspaces).await
            }
            false => None,
        };
        if let Some(database) = database.as_ref().filter(|_| is_scheduled) {
            match self.client.query_job_events(database, workspace.id, ingestion_window).await {
                Ok(events) => {
                    let mut run_events = events.items.iter().filter(|event| event.run.id == run.id);
                    run.scheduled =
                        run_events.find_map(|event| event.run.scheduled).or(run.scheduled);
                }
                Err(_) if run.scheduled.is_some() => {}
                Err(error) => run_data.notes.push(describe_error("The scheduled time", &error)),
            }
        }
        if let Some(database) = database.as_ref().filter(|_| has_sql) {
            let result = self.fetch_queries(database, workspace, ingestion_window, run_data).await;
            run_data
                .notes
                .extend(result.err().map(|error| describe_error("Warehouse queries", &error)));
        }
        let due_at = run.scheduled.map_or(start, |due_at| due_at.min(start));
        let result =
            self.fetch_capacity(config, workspace, Interval::new(due_at, end), run_data).await;
        run_data.notes.extend(result.err().map(|error| describe_error("Capacity events", &error)));
    }

    /// Returns the configured monitoring database, or else the one that was collecting at `start`.
    async fn resolve_database(
        &self,
        config: &Config,
        workspace: &ListedWorkspace,
        start: Timestamp,
        should_search_all_workspaces: bool,
    ) -> Option<Database> {
        match config.find_workspace_settings(workspace.id, &workspace.name) {
            Some(settings) if settings.source == RunSourceMode::Rest => return None,
            Some(settings) if settings.monitoring.is_some() => {
                return settings.monitoring.as_ref().map(Into::into);
            }
            _ => {}
        }
        let request = SearchRequest::new(workspace.id, &workspace.name).with_run_start(start);
        let resolver = self.client.database_resolver();
        let mut search = resolver.start_search(request).await.ok()?;
        if should_search_all_workspaces && !search.is_complete() {
            (self.on_progress)("Searching other workspaces for the monitoring database");
            let mut hosts = self.client.list_workspaces().await.ok()?.items;
            hosts.retain(|host| host.id != workspace.id);
            for host in hosts.iter().take(MAX_SEARCHED_WORKSPACES) {
                search.search_workspace(host.id).await;
            }
        }
        search.select_database().await.ok()?
    }

    async fn fetch_queries(
        &self,
        database: &Database,
        workspace: &ListedWorkspace,
        ingestion_window: Interval,
        run_data: &mut RunData,
    ) -> fabric::Result<()> {
        let queries = self
            .client
            .query_warehouse_executions(database, workspace.id, ingestion_window)
            .await?;
        run_data.queries = queries.items.into_iter().map(|(query, _)| query).collect();
        run_data.queries.sort_by_key(|query| query.interval);
        // If this request fails, views show warehouse IDs instead of names.
        if let Ok(warehouses) = self.client.list_warehouses(workspace.id).await {
            run_data.warehouses =
                warehouses.items.into_iter().map(|item| (item.id, item.name)).collect();
        }
        Ok(())
    }

    async fn fetch_capacity(
        &self,
        config: &Config,
        workspace: &ListedWorkspace,
        period: Interval,
        run_data: &mut RunData,
    ) -> fabric::Result<()> {
        let Some(table) = &config.capacity else { return Ok(()) };
        let ingestion_window = Interval::new(period.start, period.end + EVENTHOUSE_LAG);
        let (mut readings, _) = self.client.query_capacity_events(table, ingestion_window).await?;
        readings.retain(|reading| {
            Some(reading.capacity) == workspace.capacity
                && reading.window.intersect(period).is_some()
        });
        run_data.set_capacity(readings, config);
        Ok(())
    }
}
