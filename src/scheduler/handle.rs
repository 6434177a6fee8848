//! The scheduler's shared state, and the operations that tasks can apply to it.

use jiff::Timestamp;
use parking_lot::Mutex;

use super::failures::FailureTracker;
use super::queue::{PauseScope, TaskQueue};
use super::scope::Scope;
use crate::health::Component;
use crate::model::{TaskStatsRegistry, WorkspaceId};

/// The state of a scheduler with events of type `E`. A successor with the same task registry can
/// continue from it.
pub struct SchedulerHandle<E> {
    pub(super) queue: Mutex<TaskQueue>,
    pub(super) failures: Mutex<FailureTracker>,
    pub(super) pending_events: Mutex<Vec<(E, Scope, Timestamp)>>,
    task_stats: TaskStatsRegistry,
}

impl<E> Default for SchedulerHandle<E> {
    fn default() -> Self {
        Self {
            queue: Mutex::default(),
            failures: Mutex::default(),
            pending_events: Mutex::default(),
            task_stats: TaskStatsRegistry::default(),
        }
    }
}

impl<E> SchedulerHandle<E> {
    pub fn task_stats(&self) -> &TaskStatsRegistry {
        &self.task_stats
    }

    /// Schedules the tasks that `event` triggers. `at` may be in the future.
    pub fn emit_event(&self, event: E, scope: Scope, at: Timestamp) {
        self.pending_events.lock().push((event, scope, at));
    }

    /// Starts no REST task of `workspace` in `scope` before `until`.
    pub fn pause_workspace(&self, workspace: WorkspaceId, scope: PauseScope, until: Timestamp) {
        self.queue.lock().pause_workspace(workspace, scope, until);
    }

    pub fn resume_workspace(&self, workspace: WorkspaceId, now: Timestamp) {
        self.queue.lock().resume_workspace(workspace, now);
    }

    /// Whether the last execution of any task with this `component` returned an error.
    pub fn has_failing_task(&self, component: Component) -> bool {
        self.failures.lock().get_first_error(component).is_some()
    }

    /// Discards the recorded errors of the components that `is_selected` accepts.
    pub fn clear_failures(&self, is_selected: impl Fn(Component) -> bool) {
        self.failures.lock().retain_components(|component| !is_selected(component));
    }

    /// Makes the tasks that a stopped scheduler left unfinished or in backoff due at `now`.
    pub fn reschedule_unfinished(&self, now: Timestamp) {
        self.queue.lock().reschedule_unfinished(now);
    }
}
