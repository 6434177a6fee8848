//! The tasks of one scheduler, with their types erased.

use std::marker::PhantomData;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use jiff::Timestamp;
use uuid::Uuid;

use super::queue::TaskQueue;
use super::result::TaskResult;
use super::scope::{PipelineTarget, Scope, Target, TaskKey};
use super::task::{Execution, Task, TaskContext, TaskSpec, Trigger};
use crate::model::{PipelineKey, WorkspaceId};

pub struct TaskRegistry<C: TaskContext>(Vec<Box<dyn DynTask<C>>>);

impl<C: TaskContext> Default for TaskRegistry<C> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<C: TaskContext> TaskRegistry<C> {
    /// Tasks with the same target and due time start in the order of registration.
    #[must_use]
    pub fn with_task<T: Task<C>>(mut self) -> Self {
        self.0.push(Box::new(TaskAdapter::<T>(PhantomData)));
        self
    }

    /// Schedules in `queue` every task that has a trigger for `event`.
    pub(super) fn dispatch_event(
        &self,
        context: &C,
        queue: &mut TaskQueue,
        event: C::Event,
        scope: Scope,
        at: Timestamp,
    ) {
        for (task_index, task) in self.0.iter().enumerate() {
            let Some(scope) = task.widen_scope(scope) else { continue };
            let key = TaskKey { scope, task_index };
            for trigger in task.triggers() {
                match *trigger {
                    Trigger::On(trigger_event) if trigger_event == event => {
                        queue.schedule_task(key, at)
                    }
                    Trigger::Delayed(trigger_event, get_delay) if trigger_event == event => {
                        queue.schedule_task(key, at + get_delay(context));
                    }
                    Trigger::Expedite(trigger_event) if trigger_event == event => {
                        queue.reschedule_earlier(key, at)
                    }
                    Trigger::On(_) | Trigger::Delayed(..) | Trigger::Expedite(_) => {}
                }
            }
        }
    }

    pub(super) fn list_enabled_names(&self, context: &C) -> Vec<&'static str> {
        // Neither field depends on the target, and a pipeline scope contains every kind of target.
        let placeholder =
            PipelineTarget { workspace: WorkspaceId(Uuid::nil()), key: PipelineKey(0) };
        let specs = self.0.iter().filter_map(|task| task.build_spec(context, placeholder.into()));
        specs.filter(|spec| spec.is_enabled).map(|spec| spec.name).collect()
    }

    pub(super) fn build_spec(&self, context: &C, key: TaskKey) -> Option<TaskSpec<C>> {
        self.0.get(key.task_index)?.build_spec(context, key.scope)
    }

    pub(super) fn run_task<'a>(
        &self,
        context: &'a C,
        execution: &'a Execution,
        key: TaskKey,
    ) -> Option<BoxFuture<'a, TaskResult>> {
        self.0.get(key.task_index)?.run(context, execution, key.scope)
    }
}

/// [`Task`] as a trait object. A method returns `None` if `scope` is wider than the task's target.
trait DynTask<C: TaskContext>: Send + Sync {
    fn triggers(&self) -> &'static [Trigger<C>];

    fn widen_scope(&self, scope: Scope) -> Option<Scope>;

    fn build_spec(&self, context: &C, scope: Scope) -> Option<TaskSpec<C>>;

    fn run<'a>(
        &self,
        context: &'a C,
        execution: &'a Execution,
        scope: Scope,
    ) -> Option<BoxFuture<'a, TaskResult>>;
}

struct TaskAdapter<T>(PhantomData<fn() -> T>);

impl<C: TaskContext, T: Task<C>> DynTask<C> for TaskAdapter<T> {
    fn triggers(&self) -> &'static [Trigger<C>] {
        T::TRIGGERS
    }

    fn widen_scope(&self, scope: Scope) -> Option<Scope> {
        T::Target::from_scope(scope).map(Into::into)
    }

    fn build_spec(&self, context: &C, scope: Scope) -> Option<TaskSpec<C>> {
        Some(T::build_spec(context, T::Target::from_scope(scope)?))
    }

    fn run<'a>(
        &self,
        context: &'a C,
        execution: &'a Execution,
        scope: Scope,
    ) -> Option<BoxFuture<'a, TaskResult>> {
        Some(T::run(context, execution, T::Target::from_scope(scope)?).boxed())
    }
}
