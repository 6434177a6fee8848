//! The scheduler's loop: it starts due tasks, and reschedules, logs and counts finished ones.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use jiff::Timestamp;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::handle::SchedulerHandle;
use super::registry::TaskRegistry;
use super::result::{NextRun, TaskError, TaskResult};
use super::scope::{Scope, TaskKey};
use super::task::{Execution, TaskContext, TaskSpec};
use crate::fabric::ErrorKind;
use crate::health::{Component, ErrorOrigin, HealthRegistry};
use crate::model::{Clock, Diagnostic, Seconds};
use crate::retry::Jitter;

/// While tasks are running, their events are dispatched at least this often.
const BUSY_TICK: Seconds = Seconds::new(1);
/// While no task is running, the clock is read at least this often, in case it has been set.
const IDLE_TICK: Seconds = Seconds::new(30);
/// A larger backward step of the clock resets all timers.
const MAX_BACKWARD_STEP: Seconds = Seconds::new(5);

pub struct Scheduler<C: TaskContext> {
    context: Arc<C>,
    registry: Arc<TaskRegistry<C>>,
    handle: Arc<SchedulerHandle<C::Event>>,
    health: Arc<HealthRegistry>,
    clock: Clock,
    executions: JoinSet<(TaskKey, Option<FinishedExecution>)>,
    last_clock_reading: Timestamp,
}

struct FinishedExecution {
    result: TaskResult,
    execution: Execution,
    workspace_label: Option<String>,
    duration: Duration,
}

impl<C: TaskContext> Scheduler<C> {
    pub fn new(
        context: Arc<C>,
        registry: TaskRegistry<C>,
        handle: Arc<SchedulerHandle<C::Event>>,
        health: Arc<HealthRegistry>,
        clock: Clock,
    ) -> Self {
        // A counter must start at zero for `increase()` to show the first failure.
        for name in registry.list_enabled_names(&context) {
            handle.task_stats().register_task(name);
        }
        let (registry, executions) = (Arc::new(registry), JoinSet::new());
        Self {
            context,
            registry,
            handle,
            health,
            last_clock_reading: clock.now(),
            clock,
            executions,
        }
    }

    /// Runs every task that becomes due by `until`. The future is cancellation safe.
    pub async fn run_until(&mut self, until: Timestamp) {
        loop {
            let now = self.read_clock();
            self.dispatch_events();
            self.start_due_tasks(now.min(until));
            let next_due = self.handle.queue.lock().get_next_due_time().unwrap_or(Timestamp::MAX);
            if !self.executions.is_empty() {
                let timeout =
                    if next_due <= until { Seconds::between(now, next_due) } else { BUSY_TICK };
                self.wait_for_task(timeout.min(BUSY_TICK)).await;
            } else if now < until {
                self.clock.sleep(Seconds::between(now, next_due.min(until)).min(IDLE_TICK)).await;
            } else {
                return;
            }
        }
    }

    /// Drops the running executions, and waits until they have stopped.
    pub async fn abort_tasks(&mut self) {
        self.executions.shutdown().await;
    }

    fn read_clock(&mut self) -> Timestamp {
        let now = self.clock.now();
        if now + MAX_BACKWARD_STEP < self.last_clock_reading {
            let step = Seconds::between(now, self.last_clock_reading);
            tracing::warn!("the clock went back by {step}, so all tasks are rescheduled");
            self.handle.queue.lock().reset_timers(now);
            self.handle.emit_event(C::CLOCK_RESET_EVENT, Scope::Global, now);
        }
        self.last_clock_reading = now;
        now
    }

    fn dispatch_events(&self) {
        let events = std::mem::take(&mut *self.handle.pending_events.lock());
        let queue = &mut self.handle.queue.lock();
        for (event, scope, at) in events {
            self.registry.dispatch_event(&self.context, queue, event, scope, at);
        }
    }

    fn start_due_tasks(&mut self, now: Timestamp) {
        let mut queue = self.handle.queue.lock();
        let get_pool = |key| {
            self.registry.build_spec(&self.context, key).map(|spec| (spec.pool, spec.priority))
        };
        for key in queue.take_due_tasks(now, get_pool) {
            let (context, registry) = (Arc::clone(&self.context), Arc::clone(&self.registry));
            let failure_count = queue.get_failure_count(key);
            self.executions.spawn(async move {
                (key, execute_task(&*context, &registry, key, failure_count).await)
            });
        }
    }

    async fn wait_for_task(&mut self, timeout: Seconds) {
        let join_result = tokio::time::timeout(timeout.into(), self.executions.join_next()).await;
        let Ok(Some(Ok((key, finished_execution)))) = join_result else { return };
        // An event that the execution emitted must find its task still running.
        self.dispatch_events();
        let Some(spec) = self.registry.build_spec(&self.context, key) else { return };
        match finished_execution {
            Some(finished_execution) => self.record_execution(key, &spec, finished_execution),
            None => {
                self.handle.failures.lock().clear_cause(key);
                self.complete_task(key, &spec, NextRun::OnDemand, false);
            }
        }
    }

    fn record_execution(
        &self,
        key: TaskKey,
        spec: &TaskSpec<C>,
        finished_execution: FinishedExecution,
    ) {
        let FinishedExecution { result, execution, workspace_label, duration } = finished_execution;
        let handled_error = execution.take_handled_error();
        let has_failed = result.is_err() || handled_error.is_some();
        self.handle.task_stats().record_execution(spec.name, duration, has_failed);
        let log_failure = |component: Option<Component>, diagnostic: &Diagnostic| {
            let (task, workspace) = (spec.name, workspace_label.as_deref());
            let source = component.map(Component::name);
            if self.handle.failures.lock().record_cause(key, &diagnostic.cause) {
                tracing::warn!(task, workspace, source, "{diagnostic}");
            } else {
                tracing::debug!(task, workspace, source, "{}", diagnostic.cause);
            }
        };
        match result {
            Ok(next_run) => {
                let is_unresponsive = handled_error.as_ref().is_some_and(TaskError::is_unavailable);
                match (handled_error, next_run) {
                    (Some(error), _) => log_failure(spec.component, &error.to_diagnostic()),
                    (None, NextRun::Deferred(_)) => {}
                    (None, _) => self.handle.failures.lock().clear_cause(key),
                }
                self.complete_task(key, spec, next_run, is_unresponsive);
            }
            Err(error) => {
                let failure_count = execution.failure_count();
                (spec.on_error)(&self.context, key.scope, &error, failure_count);
                // A paused capacity is a normal state. It marks a component as down only if the
                // task fails again, which shows that its workspace has not been paused.
                if error.is_capacity_paused() && key.workspace().is_some() && failure_count == 0 {
                    let (task, workspace) = (spec.name, workspace_label.as_deref());
                    tracing::info!(task, workspace, "{}", error.to_diagnostic().cause);
                } else {
                    let is_ledger_error = matches!(error, TaskError::Ledger(_));
                    let component = is_ledger_error.then_some(Component::Ledger).or(spec.component);
                    let diagnostic = error.to_diagnostic();
                    log_failure(component, &diagnostic);
                    if let Some(component) = component {
                        self.handle.failures.lock().add_failure(component, key, diagnostic);
                        self.publish_task_error(component);
                    }
                }
                self.schedule_retry(key, spec, &execution, &error);
            }
        }
    }

    fn complete_task(
        &self,
        key: TaskKey,
        spec: &TaskSpec<C>,
        next_run: NextRun,
        is_unresponsive: bool,
    ) {
        self.handle.queue.lock().complete_task(key, next_run, is_unresponsive);
        if matches!(next_run, NextRun::Deferred(_)) {
            return;
        }
        for component in spec.component.into_iter().chain([Component::Ledger]) {
            let failing_tasks = self.handle.failures.lock().remove_failure(component, key);
            let Some(failing_tasks) = failing_tasks else { continue };
            self.publish_task_error(component);
            // The other failures probably had the same cause, which has now ended.
            let (mut queue, now) = (self.handle.queue.lock(), self.clock.now());
            failing_tasks
                .into_iter()
                .for_each(|failing_key| queue.reschedule_earlier(failing_key, now));
        }
    }

    fn publish_task_error(&self, component: Component) {
        let diagnostic = self.handle.failures.lock().get_first_error(component).cloned();
        self.health.set_persistent_error(component, ErrorOrigin::Task, diagnostic);
    }

    fn schedule_retry(
        &self,
        key: TaskKey,
        spec: &TaskSpec<C>,
        execution: &Execution,
        error: &TaskError,
    ) {
        let (now, retry_after) = (self.clock.now(), error.retry_after());
        let policy =
            if error.is_denied() { spec.backoff.denied_policy } else { spec.backoff.policy };
        let delay =
            policy.compute_delay(execution.failure_count(), retry_after, Jitter::new(key, now));
        let mut queue = self.handle.queue.lock();
        queue.fail_task(key, now + delay, error.is_unavailable());
        if let Scope::Pipeline(target) = key.scope
            && affects_whole_workspace(error)
        {
            let cooldown = self.context.get_cooldown().max(retry_after.unwrap_or_default());
            queue.pause_workspace(target.workspace, execution.priority().into(), now + cooldown);
        }
    }
}

/// Returns `None` if the task is disabled or its workspace is not monitored.
async fn execute_task<C: TaskContext>(
    context: &C,
    registry: &TaskRegistry<C>,
    key: TaskKey,
    failure_count: u32,
) -> Option<FinishedExecution> {
    let workspace_label = match key.workspace() {
        Some(id) => Some(context.get_workspace_label(id)?),
        None => None,
    };
    let TaskSpec { name, priority, .. } =
        registry.build_spec(context, key).filter(|spec| spec.is_enabled)?;
    // The prefix keeps these keys distinct from the `workspace` field of an event in the span.
    let span =
        tracing::info_span!("task", task_name = name, task_workspace = workspace_label.as_deref());
    let (execution, start) = (Execution::new(priority, failure_count), Instant::now());
    let future = registry.run_task(context, &execution, key)?.instrument(span);
    let result = AssertUnwindSafe(future).catch_unwind().await.unwrap_or_else(|_| {
        Err(TaskError::new(
            "A task of the exporter panicked",
            "Report this bug, with the log lines before this one",
        ))
    });
    Some(FinishedExecution { result, execution, workspace_label, duration: start.elapsed() })
}

fn affects_whole_workspace(error: &TaskError) -> bool {
    use ErrorKind::{CapacityPaused, NoCapacity, SignIn, Throttled};
    matches!(error.kind(), Some(CapacityPaused | NoCapacity | Throttled | SignIn))
}
