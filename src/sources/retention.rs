//! Deleting the ledger's rows that are older than `storage.retention`.

use super::capacity::detection::probe_on_pause_error;
use super::context::Context;
use super::discovery::pipelines::REDEPLOY_WINDOW;
use super::event::Event;
use crate::fabric::Priority;
use crate::model::Seconds;
use crate::scheduler::{Execution, Pool, Task, TaskResult, TaskSpec, Trigger};

/// The pipelines pruned in one transaction. New runs are committed between two batches.
const BATCH_SIZE: usize = 100;
const MAX_INITIAL_DELAY: Seconds = Seconds::from_minutes(5);

pub struct PruneLedger;

impl Task<Context> for PruneLedger {
    type Target = ();

    const TRIGGERS: &[Trigger<Context>] = &[
        Trigger::Delayed(Event::WorkspacesRestored, compute_initial_delay),
        Trigger::Delayed(Event::ConfigApplied, compute_initial_delay),
    ];

    fn build_spec(context: &Context, (): ()) -> TaskSpec<Context> {
        TaskSpec {
            name: "prune_ledger",
            is_enabled: true,
            pool: Pool::Local,
            priority: Priority::Discovery,
            component: None,
            backoff: context.build_priority_retry_policy(Priority::Discovery).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, _: &Execution, (): ()) -> TaskResult {
        let (now, retention) = (context.now(), context.config.storage.retention);
        let ledger = &context.ledger;
        ledger.write(move |writer| writer.advance_retention_cutoff(now, retention)).await?;
        for keys in ledger.read(|reader| reader.list_pipeline_keys()).await?.chunks(BATCH_SIZE) {
            let (keys, deleted_before) = (keys.to_vec(), now - REDEPLOY_WINDOW);
            let write_result = ledger.write(move |writer| {
                keys.into_iter().try_for_each(|key| writer.prune_pipeline(key, deleted_before))
            });
            write_result.await?;
        }
        Ok(context.repeat_after(compute_period(context)))
    }
}

fn compute_period(context: &Context) -> Seconds {
    let period = context.config.storage.retention.mul_f64(0.05).min(Seconds::from_hours(1));
    period.max(context.config.poll.interval)
}

fn compute_initial_delay(context: &Context) -> Seconds {
    compute_period(context).min(MAX_INITIAL_DELAY)
}
