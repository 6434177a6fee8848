//! Querying new job events: one query per poll interval for all pipelines of a workspace.

use super::reader::read_new_events;
use crate::fabric::{ErrorKind, Priority};
use crate::health::Component;
use crate::model::{Source, WorkspaceId};
use crate::scheduler::{
    Execution, NextRun, Pool, Scope, Task, TaskError, TaskResult, TaskSpec, Trigger,
};
use crate::sources::capacity::detection::{probe_on_kusto_pause_error, start_probe};
use crate::sources::context::Context;
use crate::sources::event::Event;
use crate::sources::failover::effects::{record_monitoring_failure, record_monitoring_success};

/// Poll intervals between two queries while job instances are the fallback.
const FALLBACK_RETRY_INTERVALS: f64 = 10.0;

pub struct QueryJobEvents;

impl Task<Context> for QueryJobEvents {
    type Target = WorkspaceId;

    const TRIGGERS: &[Trigger<Context>] = &[
        Trigger::On(Event::DatabaseChanged),
        Trigger::Expedite(Event::DatabaseChanged),
        Trigger::On(Event::ConfigApplied),
        Trigger::Expedite(Event::CapacityResumed),
    ];

    fn build_spec(context: &Context, id: WorkspaceId) -> TaskSpec<Context> {
        TaskSpec {
            name: "query_job_events",
            is_enabled: true,
            pool: Pool::Query,
            priority: Priority::NewRuns,
            component: Some(Component::Source(id, Source::Runs)),
            backoff: context.build_retry_policy(context.config.poll.interval).into(),
            on_error: probe_on_query_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, id: WorkspaceId) -> TaskResult {
        let Some(database) = context.get_database(id) else { return Ok(NextRun::OnDemand) };
        let started_at = context.now();
        let result = read_new_events(context, &context.get_client(execution), id, &database).await;
        if context.get_database(id) != Some(database) {
            // `DatabaseChanged` runs this task again. This result is for the previous database.
            return Ok(NextRun::OnDemand);
        }
        let error = match result {
            Ok(cursor) if cursor.stalled_since.is_none() => {
                record_monitoring_success(context, id).await?;
                context.health.record_success(Component::Source(id, Source::Runs), started_at);
                return Ok(NextRun::At(started_at + context.config.poll.interval));
            }
            Ok(_) => TaskError::new(
                "The monitoring database responds, but has stopped collecting runs",
                "A workspace admin can turn logging on again in the workspace's monitoring settings",
            ),
            Err(error @ TaskError::Ledger(_)) => return Err(error),
            Err(error) => error,
        };
        if context.check_workspace(id, |state| state.source_state.failing_since().is_none())
            && !matches!(error.kind(), Some(ErrorKind::Unavailable | ErrorKind::Throttled))
        {
            context.emit_event_at(Event::MonitoringFailed, id, started_at);
        }
        if !record_monitoring_failure(context, id, &error).await? {
            return Err(error);
        }
        execution.record_handled_error(error);
        Ok(context.repeat_after(context.scale_interval(FALLBACK_RETRY_INTERVALS)))
    }
}

/// A paused Eventhouse may fail without reporting the pause, so the third failure starts a probe.
fn probe_on_query_error(context: &Context, scope: Scope, error: &TaskError, failure_count: u32) {
    if error.is_capacity_paused() {
        probe_on_kusto_pause_error(context, scope, error, failure_count);
    } else if failure_count == 2 {
        start_probe(context, scope);
    }
}
