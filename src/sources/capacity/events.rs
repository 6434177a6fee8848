//! Querying the capacity events table.

use jiff::Timestamp;

use super::detection::probe_on_pause_error;
use crate::config;
use crate::fabric::{FabricClient, Priority};
use crate::health::Component;
use crate::model::{Diagnostic, Interval, Seconds};
use crate::scheduler::{Execution, NextRun, Pool, Task, TaskResult, TaskSpec, Trigger};
use crate::sources::context::Context;
use crate::sources::event::Event;
use crate::sources::time_range::{OVERLAP, RangeHalf, query_with_bisection};

/// How far back a query starts after a restart, or after a long time without events.
const MAX_LOOKBACK: Seconds = Seconds::from_days(1);

pub struct QueryCapacityEvents;

impl Task<Context> for QueryCapacityEvents {
    type Target = ();

    const TRIGGERS: &[Trigger<Context>] =
        &[Trigger::On(Event::WorkspacesRestored), Trigger::On(Event::Reloaded)];

    fn build_spec(context: &Context, (): ()) -> TaskSpec<Context> {
        TaskSpec {
            name: "query_capacity_events",
            is_enabled: context.config.capacity.is_some(),
            pool: Pool::Query,
            priority: Priority::Discovery,
            component: Some(Component::Capacity),
            backoff: context.build_priority_retry_policy(Priority::Discovery).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, (): ()) -> TaskResult {
        let Some(table) = &context.config.capacity else { return Ok(NextRun::OnDemand) };
        let now = context.now();
        let capacities = context.ledger.read(|reader| reader.list_capacity_statuses()).await?;
        let stored_until = (capacities.iter())
            .filter_map(|capacity| Some(capacity.reading.as_ref()?.window.end))
            .max();
        let earliest_time = now - MAX_LOOKBACK;
        let since =
            stored_until.map_or(earliest_time, |end| (end.min(now) - OVERLAP).max(earliest_time));
        let newest_end =
            store_events(context, &context.get_client(execution), table, since).await?;

        if newest_end.max(stored_until) > Some(now - OVERLAP) {
            context.health.record_success(Component::Capacity, now);
        } else {
            let diagnostic = Diagnostic {
                cause: format!("The table of capacity events has had no reading for {OVERLAP}"),
                remedy: "Check its eventstream. A paused or idle capacity sends no events"
                    .to_owned(),
            };
            context.health.record_unusable_response(Component::Capacity, now, diagnostic);
        }
        Ok(context.repeat_after(context.scale_interval(2.0)))
    }
}

/// Stores the events that arrived at or after `since`, and returns the end of the newest reading.
async fn store_events(
    context: &Context,
    client: &FabricClient,
    table: &config::CapacityConfig,
    since: Timestamp,
) -> TaskResult<Option<Timestamp>> {
    let (mut remaining_range, mut newest_end) = (Interval::from_start(since), None);
    loop {
        let query = |range| client.query_capacity_events(table, range);
        let (range, (readings, states)) =
            query_with_bisection(remaining_range, RangeHalf::Earlier, context.now(), query).await?;
        newest_end = readings.iter().map(|reading| reading.window.end).max().max(newest_end);
        let write_result = context.ledger.write(move |writer| {
            readings.iter().try_for_each(|reading| writer.add_capacity_reading(reading))?;
            states.iter().try_for_each(|state| writer.add_capacity_state(state))
        });
        write_result.await?;
        if range.end == remaining_range.end {
            return Ok(newest_end);
        }
        remaining_range.start = range.end;
    }
}
