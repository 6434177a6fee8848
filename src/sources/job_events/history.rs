//! Querying earlier job events, newest first, back to `poll.history`.

use super::reader::{commit_events, load_cursor_and_floor};
use crate::fabric::Priority;
use crate::model::{Interval, RunSource, Seconds, WorkspaceId};
use crate::scheduler::{Execution, NextRun, Pool, Task, TaskResult, TaskSpec, Trigger};
use crate::sources::capacity::detection::probe_on_kusto_pause_error;
use crate::sources::context::Context;
use crate::sources::event::Event;
use crate::sources::failover::effects::set_listing_history;
use crate::sources::time_range::{RangeHalf, compute_next_length, query_with_bisection};

pub struct QueryEventHistory;

impl Task<Context> for QueryEventHistory {
    type Target = WorkspaceId;

    const TRIGGERS: &[Trigger<Context>] =
        &[Trigger::On(Event::MonitoringSelected), Trigger::On(Event::CursorReset)];

    fn build_spec(context: &Context, _: WorkspaceId) -> TaskSpec<Context> {
        TaskSpec {
            name: "query_event_history",
            is_enabled: true,
            pool: Pool::Bulk,
            priority: Priority::Discovery,
            component: None,
            backoff: context.build_priority_retry_policy(Priority::Discovery).into(),
            on_error: probe_on_kusto_pause_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, id: WorkspaceId) -> TaskResult {
        let snapshot = context.with_workspace(id, |state| {
            let uses_rest = state.source_state.run_source() == Some(RunSource::Rest);
            Some((state.database.clone().filter(|_| !uses_rest)?, state.history_range_length))
        });
        let Some((database, length)) = snapshot.flatten() else { return Ok(NextRun::OnDemand) };
        let earliest_time = context.started_at - context.config.poll.history;
        let (stored_cursor, floor) = load_cursor_and_floor(context, id, earliest_time).await?;
        let end = stored_cursor.events_from.filter(|&from| from > floor);
        set_listing_history(context, id, end.is_some());
        let Some(end) = end else {
            context.emit_event(Event::JobHistoryQueried, id);
            return Ok(NextRun::OnDemand);
        };

        let client = context.get_client(execution);
        let requested_range = Interval::new((end - length).max(floor), end);
        let query = |range| client.query_job_events(&database, id, range);
        let (range, batch) =
            query_with_bisection(requested_range, RangeHalf::Later, end, query).await?;
        let next_length = compute_next_length(range.duration(), batch.items.len());
        context.with_workspace(id, |state| state.history_range_length = next_length);
        let commit_result = commit_events(context, id, batch.items, move |cursor| {
            if cursor.database == stored_cursor.database {
                cursor.events_from = Some(range.start);
            }
            false
        });
        commit_result.await?;
        Ok(context.repeat_after(Seconds::ZERO))
    }
}
