//! Fetching and storing a pipeline's schedules.

use jiff::Timestamp;

use crate::analysis::schedule::{
    depends_on_interval_clock, infer_interval_clock, with_interval_clock,
};
use crate::fabric::{ErrorKind, FabricClient};
use crate::ledger::{self, ReadTransaction};
use crate::model::{Pipeline, PipelineKey, Schedules, Seconds};
use crate::scheduler::{PipelineTarget, TaskResult};
use crate::sources::context::Context;
use crate::sources::event::Event;

/// How long stored schedules are used while no run conflicts with them.
pub const MAX_SCHEDULE_AGE: Seconds = Seconds::from_days(1);
/// How many of a pipeline's latest runs its interval clock is inferred from.
const CLOCK_SAMPLE_RUN_COUNT: u32 = 24;

/// Fetches and stores a pipeline's schedules. Returns `None` if the pipeline no longer exists.
pub async fn fetch_schedules(
    context: &Context,
    client: &FabricClient,
    pipeline: &Pipeline,
) -> TaskResult<Option<Schedules>> {
    let (target, item_id) =
        (PipelineTarget { workspace: pipeline.workspace, key: pipeline.key }, pipeline.id);
    let read_at = context.now();
    let batch = match client.list_schedules(target.workspace, item_id).await {
        // The next listing detects that the pipeline was deleted or redeployed.
        Err(error) if error.kind() == ErrorKind::NotFound && !context.has_deadline(target) => {
            return Ok(None);
        }
        batch => batch?,
    };
    let write_result = context.ledger.write(move |writer| {
        let (list, changed_at) = match writer.get_schedules(target.key)? {
            Some(previous_schedules)
                if with_interval_clock(&previous_schedules.list, None) == batch.items =>
            {
                (previous_schedules.list, previous_schedules.changed_at)
            }
            previous_schedules => (batch.items, previous_schedules.map(|_| read_at)),
        };
        let mut schedules =
            Schedules { list, partial: batch.unreadable_count > 0, read_at, changed_at };
        apply_inferred_clock(writer, target.key, &mut schedules, read_at)?;
        if writer.get_pipeline(target.key)?.is_some_and(|pipeline| pipeline.id == item_id) {
            writer.save_schedules(target.key, &schedules)?;
        }
        Ok(schedules)
    });
    let schedules = write_result.await?;
    context.emit_event(Event::SchedulesFetched, target);
    Ok(Some(schedules))
}

/// Stores the interval clock that the latest runs show, if it differs from that of `schedules`.
pub async fn update_interval_clock(
    context: &Context,
    pipeline: &Pipeline,
    schedules: &mut Schedules,
) -> TaskResult<()> {
    let (key, now) = (pipeline.key, context.now());
    if !needs_interval_clock(schedules, now) {
        return Ok(());
    }
    let mut updated_schedules = schedules.clone();
    let updated_schedules = (context.ledger)
        .read(move |reader| {
            apply_inferred_clock(reader, key, &mut updated_schedules, now)
                .map(|()| updated_schedules)
        })
        .await?;
    if updated_schedules != *schedules {
        let previous_schedules = std::mem::replace(schedules, updated_schedules.clone());
        let write_result = context.ledger.write(move |writer| match writer.get_schedules(key)? {
            Some(stored_schedules) if stored_schedules == previous_schedules => {
                writer.save_schedules(key, &updated_schedules)
            }
            _ => Ok(()),
        });
        write_result.await?;
    }
    Ok(())
}

fn needs_interval_clock(schedules: &Schedules, now: Timestamp) -> bool {
    schedules.list.iter().any(|schedule| depends_on_interval_clock(schedule, now))
}

/// Sets the interval clock of `schedules`, if it is needed and the runs since `changed_at` show it.
fn apply_inferred_clock(
    reader: &ReadTransaction,
    key: PipelineKey,
    schedules: &mut Schedules,
    now: Timestamp,
) -> ledger::Result<()> {
    if needs_interval_clock(schedules, now) {
        let latest_runs = reader.list_latest_runs(key, CLOCK_SAMPLE_RUN_COUNT)?;
        let runs = latest_runs.iter().filter(|run| run.start >= schedules.changed_at);
        if let Some(clock) = infer_interval_clock(&schedules.list, runs) {
            schedules.list = with_interval_clock(&schedules.list, Some(clock));
        }
    }
    Ok(())
}
