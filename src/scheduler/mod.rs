//! A fair scheduler for small, repeatable tasks. It knows no source.
//!
//! A [`Task`] declares its [`TaskSpec`] and the events that trigger it. Tasks never name each
//! other: one emits an event through the [`SchedulerHandle`], and the [`Scheduler`] schedules every
//! task that has a [`Trigger`] for it.

mod failures;
mod handle;
mod pool;
mod queue;
mod registry;
mod result;
mod runner;
mod scope;
mod task;

pub use handle::SchedulerHandle;
pub use pool::Pool;
pub use queue::PauseScope;
pub use registry::TaskRegistry;
pub use result::{NextRun, TaskError, TaskResult};
pub use runner::Scheduler;
pub use scope::{PipelineTarget, Scope};
pub use task::{Backoff, Execution, Task, TaskContext, TaskSpec, Trigger};
