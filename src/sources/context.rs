//! What all tasks share: the config, the clients, the scheduler's handle and the in-memory state.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::deadlines::demand::ListingDemand;
use super::event::Event;
use super::workspace_state::WorkspaceState;
use crate::analysis::deadline::{self, RunTreeCache};
use crate::config::Config;
use crate::fabric::{Database, FabricClient, Priority};
use crate::health::{Component, HealthRegistry};
use crate::ingest::{FollowUp, FollowUpKind, Ingestor};
use crate::ledger::{self, Ledger};
use crate::model::policy::DeadlineRule;
use crate::model::{Clock, RunSource, Seconds, Source, WorkspaceId};
use crate::retry::RetryPolicy;
use crate::scheduler::{Execution, NextRun, PipelineTarget, SchedulerHandle, Scope, TaskContext};

/// The delay after a first failure, in poll intervals.
const INITIAL_BACKOFF_INTERVALS: f64 = 0.25;
/// The usual limit of the delay after failures, in poll intervals.
pub const MAX_BACKOFF_INTERVALS: f64 = 10.0;

pub struct Context {
    pub config: Arc<Config>,
    pub client: FabricClient,
    pub ledger: Ledger,
    pub clock: Clock,
    /// When this config took effect.
    pub started_at: Timestamp,
    pub scheduler: Arc<SchedulerHandle<Event>>,
    pub health: Arc<HealthRegistry>,
    pub workspaces: Arc<Mutex<HashMap<WorkspaceId, WorkspaceState>>>,
    /// A reload rebuilds it, since the deadlines and the quota may have changed.
    pub listing_demand: Mutex<ListingDemand>,
}

impl TaskContext for Context {
    type Event = Event;

    const CLOCK_RESET_EVENT: Event = Event::Started;

    fn get_workspace_label(&self, id: WorkspaceId) -> Option<String> {
        self.with_workspace(id, |state| state.label.clone())
    }

    fn get_cooldown(&self) -> Seconds {
        self.config.poll.interval
    }
}

impl Context {
    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// `poll.interval` times `factor`. Most delays are such multiples, so one setting scales them.
    pub fn scale_interval(&self, factor: f64) -> Seconds {
        self.config.poll.interval.mul_f64(factor)
    }

    pub fn repeat_after(&self, delay: Seconds) -> NextRun {
        NextRun::At(self.now() + delay)
    }

    /// A policy whose delay doubles from a quarter of a poll interval up to `max_delay`.
    pub fn build_retry_policy(&self, max_delay: Seconds) -> RetryPolicy {
        RetryPolicy::new(self.scale_interval(INITIAL_BACKOFF_INTERVALS), max_delay)
    }

    /// The usual policy for `priority`. Reads for deadlines are retried at least every interval.
    pub fn build_priority_retry_policy(&self, priority: Priority) -> RetryPolicy {
        let max_intervals =
            if priority <= Priority::Deadline { 1.0 } else { MAX_BACKOFF_INTERVALS };
        self.build_retry_policy(self.scale_interval(max_intervals))
    }

    /// The deadline priority if `target` has a deadline, else `base_priority`.
    pub fn select_priority(&self, target: PipelineTarget, base_priority: Priority) -> Priority {
        if self.has_deadline(target) { Priority::Deadline } else { base_priority }
    }

    /// The client, with the priority of `execution`.
    pub fn get_client(&self, execution: &Execution) -> FabricClient {
        self.client.with_priority(execution.priority())
    }

    pub fn emit_event(&self, event: Event, scope: impl Into<Scope>) {
        self.emit_event_at(event, scope, self.now());
    }

    pub fn emit_event_at(&self, event: Event, scope: impl Into<Scope>, at: Timestamp) {
        self.scheduler.emit_event(event, scope.into(), at);
    }

    /// Emits `event` for each live pipeline of `workspace`.
    pub fn emit_pipeline_events(&self, event: Event, workspace: WorkspaceId) {
        let keys = self.with_workspace(workspace, |state| state.pipelines.clone()).flatten();
        for key in keys.into_iter().flatten() {
            self.emit_event(event, PipelineTarget { workspace, key });
        }
    }

    /// Runs `write` in one transaction, and then emits an event for each follow-up that it created.
    pub async fn ingest_with<T: Send + 'static>(
        &self,
        write: impl FnOnce(&mut Ingestor) -> ledger::Result<T> + Send + 'static,
    ) -> ledger::Result<T> {
        let commit_result = self.ledger.write(move |writer| {
            let mut ingestor = Ingestor::new(writer);
            Ok((write(&mut ingestor)?, ingestor.into_follow_ups()))
        });
        let (result, follow_ups) = commit_result.await?;
        let now = self.now();
        for FollowUp { workspace, key, kind, due: due_at } in follow_ups {
            let event = match kind {
                FollowUpKind::ActiveRun => Event::ActiveRunRecorded,
                FollowUpKind::Detail(queue) => Event::DetailQueued(queue),
                FollowUpKind::ScheduledTime => Event::ScheduledTimeMissing,
            };
            self.emit_event_at(event, PipelineTarget { workspace, key }, due_at.unwrap_or(now));
        }
        Ok(result)
    }

    /// Calls `access` with the state of workspace `id`. `None` if it is not monitored.
    pub fn with_workspace<T>(
        &self,
        id: WorkspaceId,
        access: impl FnOnce(&mut WorkspaceState) -> T,
    ) -> Option<T> {
        self.workspaces.lock().get_mut(&id).map(access)
    }

    /// False if workspace `id` is not monitored.
    pub fn check_workspace(
        &self,
        id: WorkspaceId,
        predicate: impl FnOnce(&WorkspaceState) -> bool,
    ) -> bool {
        self.workspaces.lock().get(&id).is_some_and(predicate)
    }

    pub fn get_run_source(&self, id: WorkspaceId) -> Option<RunSource> {
        self.with_workspace(id, |state| state.source_state.run_source())?
    }

    pub fn get_database(&self, id: WorkspaceId) -> Option<Database> {
        self.with_workspace(id, |state| state.database.clone())?
    }

    pub fn is_capacity_paused(&self, id: WorkspaceId) -> bool {
        self.check_workspace(id, |state| state.availability.is_capacity_paused)
    }

    /// Whether the runs of workspace `id` cannot be read at present.
    pub fn is_source_down(&self, id: WorkspaceId) -> bool {
        self.is_capacity_paused(id)
            || self.check_workspace(id, |state| state.availability.is_unlisted)
            || self.scheduler.has_failing_task(Component::Source(id, Source::Runs))
    }

    pub fn get_deadlines(&self, target: PipelineTarget) -> Vec<DeadlineRule> {
        let deadlines = self
            .with_workspace(target.workspace, |state| state.deadlines.get(&target.key).cloned());
        deadlines.flatten().unwrap_or_default()
    }

    pub fn has_deadline(&self, target: PipelineTarget) -> bool {
        self.check_workspace(target.workspace, |state| state.deadlines.contains_key(&target.key))
    }

    pub fn has_workspace_deadlines(&self, id: WorkspaceId) -> bool {
        self.check_workspace(id, |state| !state.deadlines.is_empty())
    }

    pub fn get_run_tree_cache(&self, target: PipelineTarget) -> Arc<Mutex<RunTreeCache>> {
        let get_cache =
            |state: &mut WorkspaceState| Arc::clone(state.run_trees.entry(target.key).or_default());
        self.with_workspace(target.workspace, get_cache).unwrap_or_default()
    }

    /// How often `target` must be listed for the strictest of its deadlines.
    pub fn get_listing_period(&self, target: PipelineTarget) -> Seconds {
        let period = self.with_workspace(target.workspace, |state| {
            state.deadlines.get(&target.key)?.iter().map(deadline::get_listing_period).min()
        });
        period.flatten().unwrap_or_else(|| self.scale_interval(MAX_BACKOFF_INTERVALS))
    }

    /// The policy of the tasks with the highest priorities. It grows fast, so that a failing task
    /// soon uses no more of the rate limit than one that succeeds.
    pub fn build_deadline_retry_policy(&self, target: PipelineTarget) -> RetryPolicy {
        self.build_retry_policy(self.get_listing_period(target)).with_multiplier(4.0)
    }
}
