//! Finding a workspace's monitoring database, which may be in another workspace.

use std::pin::pin;

use jiff::Timestamp;
use tokio::time::timeout;

use crate::config::RunSourceMode;
use crate::fabric::monitoring::{self, DatabaseSearch, SearchRequest};
use crate::fabric::{Database, EVENTHOUSE_LAG, Priority};
use crate::health::Component;
use crate::ledger::SourceCursor;
use crate::model::{Seconds, Source, WorkspaceId};
use crate::scheduler::{Execution, NextRun, Pool, Task, TaskError, TaskResult, TaskSpec, Trigger};
use crate::sources::capacity::detection::probe_on_pause_error;
use crate::sources::context::Context;
use crate::sources::event::Event;
use crate::sources::failover::effects::{record_monitoring_failure, record_pending_search};
use crate::sources::failover::state::SourceState;
use crate::sources::job_events::reader::read_new_events;

/// The usual maximum age of other workspaces' database lists, in discovery intervals. There may be
/// hundreds of them.
const MAX_LIST_AGE_INTERVALS: f64 = 8.0;
/// With more visible workspaces than this, job instances are read during the search.
const MAX_QUICK_SEARCH_SIZE: usize = 200;

pub struct FindDatabase;

impl Task<Context> for FindDatabase {
    type Target = WorkspaceId;

    const TRIGGERS: &[Trigger<Context>] = &[
        Trigger::On(Event::PipelinesLoaded),
        Trigger::On(Event::DatabaseSearchExpired),
        // The database may have been created again with another ID.
        Trigger::Delayed(Event::MonitoringFailed, |context| context.scale_interval(0.5)),
    ];

    fn build_spec(context: &Context, id: WorkspaceId) -> TaskSpec<Context> {
        let pool = context.with_workspace(id, |state| {
            if state.settings.source == RunSourceMode::Rest || state.settings.monitoring.is_some() {
                Pool::Local
            } else if state.source_state.run_source().is_none() && state.database.is_none() {
                // No run is read until this ends, so it must not queue behind long searches.
                Pool::Rest
            } else {
                Pool::Search
            }
        });
        TaskSpec {
            name: "find_database",
            is_enabled: true,
            pool: pool.unwrap_or(Pool::Local),
            priority: Priority::Discovery,
            component: Some(Component::Source(id, Source::Runs)),
            backoff: context.build_priority_retry_policy(Priority::Discovery).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, id: WorkspaceId) -> TaskResult {
        let snapshot = context.with_workspace(id, |state| {
            state.pipelines.as_ref()?;
            Some((state.name.clone(), state.settings.clone(), state.source_state))
        });
        let Some((name, settings, state)) = snapshot.flatten() else {
            return Ok(NextRun::OnDemand);
        };
        if settings.source == RunSourceMode::Rest {
            record_pending_search(context, id).await?;
            return Ok(NextRun::OnDemand);
        }
        let discovery_interval = context.config.poll.discovery;
        let cursor = context.ledger.read(move |reader| reader.get_cursor(id)).await?;
        // A database without recent rows may have been replaced by a migration.
        let has_recent_rows = cursor.events_to > Some(context.now() - discovery_interval);
        if has_recent_rows && state == (SourceState::Monitoring { failing_since: None }) {
            return Ok(context.repeat_after(discovery_interval));
        }
        let result = match &settings.monitoring {
            Some(configured_database) => {
                Ok(SearchOutcome::Found(Database::from(configured_database)))
            }
            None => search_database(context, execution, id, &name, &cursor).await,
        };
        let has_failed = result.is_err();
        let error = match result {
            Ok(SearchOutcome::Found(database)) => {
                set_database(context, id, database);
                return Ok(context.repeat_after(discovery_interval));
            }
            Ok(SearchOutcome::Postponed) => return Ok(context.repeat_after(Seconds::ZERO)),
            // Many workspaces have no monitoring database, which is not a failure of this task.
            Ok(SearchOutcome::NotFound) => {
                TaskError::Other(monitoring::build_not_found_diagnostic())
            }
            Err(error @ TaskError::Ledger(_)) => return Err(error),
            Err(error) => error,
        };
        // A known database stays in use: its own queries show whether it has been deleted.
        if context.get_database(id).is_none()
            && (settings.source == RunSourceMode::Monitoring
                || !record_monitoring_failure(context, id, &error).await?)
        {
            return Err(error);
        }
        if has_failed {
            execution.record_handled_error(error);
        }
        Ok(context.repeat_after(discovery_interval))
    }
}

enum SearchOutcome {
    Found(Database),
    NotFound,
    /// The search is incomplete, but job instances or a candidate database have been selected. It
    /// restarts in [`Pool::Search`], so that the queued workspaces get a source too.
    Postponed,
}

fn set_database(context: &Context, id: WorkspaceId, database: Database) {
    let previous_database =
        context.with_workspace(id, |state| state.database.replace(database.clone()));
    if previous_database.flatten() != Some(database) {
        context.emit_event(Event::DatabaseChanged, id);
    }
}

async fn search_database(
    context: &Context,
    execution: &Execution,
    id: WorkspaceId,
    name: &str,
    cursor: &SourceCursor,
) -> TaskResult<SearchOutcome> {
    let (client, now) = (context.get_client(execution), context.now());
    // A database whose rows are all older than the cursor has been replaced.
    let since = cursor.events_to.map_or(Timestamp::MIN, |to| to.min(now) - EVENTHOUSE_LAG);
    let request = SearchRequest::new(id, name)
        .with_cursor(since, cursor.database.as_deref())
        .with_max_list_ages(context.scale_interval(0.25), compute_max_list_age(context, id, now));
    let mut search = client.database_resolver().start_search(request).await?;

    let visible_workspaces = context.ledger.read(|reader| reader.list_visible_workspaces()).await?;
    for host in visible_workspaces.iter().filter(|host| host.id != id) {
        if search.is_complete() {
            break;
        }
        // Poll the newest candidate while the search continues.
        if let (None, Some(database)) = (context.get_database(id), search.find_newest_database()) {
            drain_previous_database(context, id, &search, database).await?;
            let has_run_source = context.get_run_source(id).is_some();
            set_database(context, id, database.clone());
            if !has_run_source {
                return Ok(SearchOutcome::Postponed);
            }
        }
        if visible_workspaces.len() > MAX_QUICK_SEARCH_SIZE
            && record_pending_search(context, id).await?
        {
            return Ok(SearchOutcome::Postponed);
        }
        let mut host_search = pin!(search.search_workspace(host.id));
        // A slow host must not delay the runs of this workspace.
        if timeout(context.config.poll.interval.into(), &mut host_search).await.is_err() {
            if record_pending_search(context, id).await? {
                return Ok(SearchOutcome::Postponed);
            }
            host_search.await;
        }
    }
    let Some(database) = search.select_database().await? else {
        return Ok(SearchOutcome::NotFound);
    };
    drain_previous_database(context, id, &search, &database).await?;
    Ok(SearchOutcome::Found(database))
}

/// The maximum age of another workspace's database list. The successor of a failed database is only
/// certain to be in a list that was fetched after the failure.
fn compute_max_list_age(context: &Context, id: WorkspaceId, now: Timestamp) -> Seconds {
    let default_age = context.config.poll.discovery.mul_f64(MAX_LIST_AGE_INTERVALS);
    let failed_at = context.with_workspace(id, |state| {
        state.database.as_ref().and(state.source_state.failing_since())
    });
    failed_at.flatten().map_or(default_age, |at| Seconds::between(at, now).min(default_age))
}

/// Reads the previous database to its end before `next_database` replaces it, since job instances
/// may no longer list its last runs.
async fn drain_previous_database(
    context: &Context,
    id: WorkspaceId,
    search: &DatabaseSearch<'_>,
    next_database: &Database,
) -> TaskResult<()> {
    let is_replaced = |previous_database: &&Database| {
        *previous_database != next_database
            && context
                .get_database(id)
                .is_none_or(|current_database| current_database == **previous_database)
    };
    let Some(previous_database) = search.find_previous_database().filter(is_replaced) else {
        return Ok(());
    };
    match read_new_events(
        context,
        &context.client.with_priority(Priority::NewRuns),
        id,
        previous_database,
    )
    .await
    {
        Ok(_) => Ok(()),
        Err(TaskError::Fabric(error)) if error.is_transient() => Err(error.into()),
        Err(error @ TaskError::Ledger(_)) => Err(error),
        // A database that can no longer be read must not block its successor.
        Err(error) => {
            let cause = error.to_diagnostic().cause;
            tracing::warn!("skipped the last rows of the previous monitoring database. {cause}");
            Ok(())
        }
    }
}
