//! Scripted runs.

use std::sync::Arc;

use jiff::Timestamp;

use super::Cause;
use crate::simulator::runs::Status;
use crate::simulator::time::{Millis, convert_seconds_to_millis, to_millis};

/// One run with an explicit time and outcome. The default status is `Completed`.
#[derive(Clone, Debug)]
pub struct RunScript {
    pub(in crate::simulator) due_time: Millis,
    pub(in crate::simulator) is_scheduled: bool,
    pub(in crate::simulator) delay: Option<Millis>,
    pub(in crate::simulator) status: Status,
    pub(in crate::simulator) stop_activity: Option<Arc<str>>,
    pub(in crate::simulator) is_end_omitted: bool,
    pub(in crate::simulator) causes: Vec<Cause>,
}

impl RunScript {
    /// A manual run that starts at `start`.
    pub fn new_manual(start: Timestamp) -> Self {
        Self { is_scheduled: false, delay: Some(0), ..Self::from_due_time(to_millis(start)) }
    }

    /// A scheduled run. It replaces the pipeline's generated run at `due_time`, if there is one.
    pub fn new_scheduled(due_time: Timestamp) -> Self {
        Self::from_due_time(to_millis(due_time))
    }

    /// Sets the exact start delay.
    #[must_use]
    pub fn start_delay(self, seconds: f64) -> Self {
        Self { delay: Some(convert_seconds_to_millis(seconds)), ..self }
    }

    /// Sets the final status. A failure, cancellation or hang happens in the last step, unless
    /// [`Self::with_stop_activity`] names another.
    #[must_use]
    pub fn status(self, status: Status) -> Self {
        Self { status, ..self }
    }

    /// Sets the activity, in the pipeline or a child, in which the run fails, is cancelled or
    /// hangs.
    #[must_use]
    pub fn with_stop_activity(self, activity: &str) -> Self {
        Self { stop_activity: Some(activity.into()), ..self }
    }

    /// Makes the run hang in `activity`.
    #[must_use]
    pub fn with_hung_activity(self, activity: &str) -> Self {
        self.status(Status::Hung).with_stop_activity(activity)
    }

    /// Makes the run `Cancelled`, with no reported end time.
    #[must_use]
    pub fn with_cancellation_without_end(self) -> Self {
        Self { is_end_omitted: true, ..self.status(Status::Cancelled) }
    }

    /// Adds an injected cause.
    #[must_use]
    pub fn cause(mut self, cause: Cause) -> Self {
        self.causes.push(cause);
        self
    }

    pub(in crate::simulator) fn from_due_time(due_time: Millis) -> Self {
        Self {
            due_time,
            is_scheduled: true,
            delay: None,
            status: Status::Completed,
            stop_activity: None,
            is_end_omitted: false,
            causes: Vec::new(),
        }
    }
}
