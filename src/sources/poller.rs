//! The scheduler, wired to the tasks of every source.

use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::context::Context;
use super::event::Event;
use super::registry::build_registry;
use super::reload::prepare_reload;
use crate::config::Config;
use crate::fabric::FabricClient;
use crate::ledger::Ledger;
use crate::model::{Clock, Health, TaskStatsRegistry};
use crate::scheduler::Scheduler;

/// Keeps the ledger up to date with Fabric.
pub struct Poller {
    context: Arc<Context>,
    scheduler: Scheduler<Context>,
}

/// A handle on the in-memory state of a [`Poller`], for its successor after a reload.
#[derive(Clone)]
pub struct PollerState(Arc<Context>);

impl Poller {
    /// A poller that continues from the contents of `ledger`.
    pub fn new(config: Arc<Config>, client: FabricClient, ledger: Ledger, clock: Clock) -> Self {
        let context = Context {
            config,
            client,
            ledger,
            started_at: clock.now(),
            clock,
            scheduler: Arc::default(),
            health: Arc::default(),
            workspaces: Arc::default(),
            listing_demand: Mutex::default(),
        };
        context.emit_event(Event::Started, ());
        Self::from_context(context)
    }

    /// Continues with the health, task statistics, timers, failover state and discovery results of
    /// `previous_context`, whose poller must have stopped. Call it before any other method.
    #[must_use]
    pub fn with_state_from(self, PollerState(previous_context): &PollerState) -> Self {
        let context = Context {
            config: Arc::clone(&self.context.config),
            client: self.context.client.clone(),
            ledger: self.context.ledger.clone(),
            clock: self.context.clock.clone(),
            started_at: self.context.started_at,
            scheduler: Arc::clone(&previous_context.scheduler),
            health: Arc::clone(&previous_context.health),
            workspaces: Arc::clone(&previous_context.workspaces),
            listing_demand: Mutex::default(),
        };
        prepare_reload(&context, &previous_context.config);
        Self::from_context(context)
    }

    fn from_context(context: Context) -> Self {
        let context = Arc::new(context);
        let scheduler = Scheduler::new(
            Arc::clone(&context),
            build_registry(),
            Arc::clone(&context.scheduler),
            Arc::clone(&context.health),
            context.clock.clone(),
        );
        Self { context, scheduler }
    }

    pub fn client(&self) -> &FabricClient {
        &self.context.client
    }

    pub fn health(&self) -> watch::Receiver<Health> {
        self.context.health.subscribe()
    }

    pub fn task_stats(&self) -> TaskStatsRegistry {
        self.context.scheduler.task_stats().clone()
    }

    pub fn state(&self) -> PollerState {
        PollerState(Arc::clone(&self.context))
    }

    /// Polls until `stop` is cancelled. Requests in flight are dropped; the next poller repeats
    /// them.
    pub async fn run(mut self, stop: CancellationToken) {
        stop.run_until_cancelled(self.run_until(Timestamp::MAX)).await;
        self.scheduler.abort_tasks().await;
    }

    /// Runs every task that becomes due by `until`.
    pub async fn run_until(&mut self, until: Timestamp) {
        self.scheduler.run_until(until).await;
    }
}
