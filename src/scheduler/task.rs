//! The declaration of a task.

use parking_lot::Mutex;

use super::pool::Pool;
use super::result::{TaskError, TaskResult};
use super::scope::{Scope, Target};
use crate::fabric::Priority;
use crate::health::Component;
use crate::model::{Seconds, WorkspaceId};
use crate::retry::RetryPolicy;

/// The state that all tasks of one scheduler share.
pub trait TaskContext: Send + Sync + 'static {
    type Event: Copy + PartialEq + Send + Sync;

    /// Emitted after the clock has been set back.
    const CLOCK_RESET_EVENT: Self::Event;

    /// The workspace's name in logs. `None` if it is not monitored, which skips its tasks.
    fn get_workspace_label(&self, id: WorkspaceId) -> Option<String>;

    /// How long a workspace's REST tasks wait after an error that they would all receive.
    fn get_cooldown(&self) -> Seconds;
}

/// A unit of work. An execution may be dropped at any `await`, and is then repeated.
pub trait Task<C: TaskContext>: 'static {
    type Target: Target;

    /// The events that schedule the task, for the target that contains the event's scope.
    const TRIGGERS: &'static [Trigger<C>];

    /// Called when the task becomes due, when it starts and when it ends, so the result may depend
    /// on the current state. `name` and `is_enabled` must not depend on `target`.
    fn build_spec(context: &C, target: Self::Target) -> TaskSpec<C>;

    fn run(
        context: &C,
        execution: &Execution,
        target: Self::Target,
    ) -> impl Future<Output = TaskResult> + Send;
}

pub enum Trigger<C: TaskContext> {
    /// Runs the task at the event's time, unless it is in backoff.
    On(C::Event),
    /// As [`Self::On`], after the delay that the function returns.
    Delayed(C::Event, fn(&C) -> Seconds),
    /// If the task is already scheduled, runs it at the event's time, even during a backoff.
    Expedite(C::Event),
}

/// How a task is scheduled and reported. No field has a default.
pub struct TaskSpec<C> {
    /// The `task` label of its metrics and the `task_name` field of its span.
    pub name: &'static str,
    /// A disabled task is skipped, and is absent from the task metrics.
    pub is_enabled: bool,
    pub pool: Pool,
    /// The share of the rate limit that its requests use.
    pub priority: Priority,
    /// The component that is down while the task is failing.
    pub component: Option<Component>,
    pub backoff: Backoff,
    /// Called with each error that the task returns, and the number of consecutive earlier ones.
    pub on_error: fn(&C, Scope, &TaskError, u32),
}

/// The delay before a failed task is retried.
#[derive(Clone, Copy)]
pub struct Backoff {
    pub policy: RetryPolicy,
    /// The policy if [`TaskError::is_denied`].
    pub denied_policy: RetryPolicy,
}

impl From<RetryPolicy> for Backoff {
    fn from(policy: RetryPolicy) -> Self {
        Self { policy, denied_policy: policy }
    }
}

/// One execution of a task.
pub struct Execution {
    priority: Priority,
    failure_count: u32,
    handled_error: Mutex<Option<TaskError>>,
}

impl Execution {
    pub(super) fn new(priority: Priority, failure_count: u32) -> Self {
        Self { priority, failure_count, handled_error: Mutex::default() }
    }

    pub fn priority(&self) -> Priority {
        self.priority
    }

    /// The number of consecutive earlier executions that returned an error.
    pub fn failure_count(&self) -> u32 {
        self.failure_count
    }

    /// Counts and logs this execution as failed, for an error that the task handles itself and
    /// does not return. The backoff does not apply. Only the first `error` is recorded.
    pub fn record_handled_error(&self, error: impl Into<TaskError>) {
        self.handled_error.lock().get_or_insert(error.into());
    }

    pub(super) fn take_handled_error(&self) -> Option<TaskError> {
        self.handled_error.lock().take()
    }
}
