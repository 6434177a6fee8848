//! The input of a deadline's evaluation.

use jiff::Timestamp;

use super::{Predictor, PreviousState, State};
use crate::model::{CapacityPause, CheckProgress, Run, RunDetail, RunStatus, Schedules};

/// The data of one pipeline from which a deadline is evaluated.
#[derive(Clone, Copy, Debug)]
pub struct DeadlineInput<'a> {
    /// `None` until the pipeline's schedules have been read.
    pub schedules: Option<&'a Schedules>,
    /// The runs since [`get_lookback_start`](super::get_lookback_start).
    pub attempts: &'a [Attempt],
    pub predictor: &'a Predictor,
    /// When the pipeline's runs were last listed.
    pub listed_at: Option<Timestamp>,
    /// When the pipeline was found to be deleted.
    pub deleted_at: Option<Timestamp>,
    /// Runs that ended before this time have been pruned.
    pub pruned_before: Timestamp,
    /// The latest pause of the workspace's capacity.
    pub pause: Option<CapacityPause>,
    /// The progress of fetching the activities that the deadline requires.
    pub check_progress: CheckProgress,
    pub tracking: TrackingState,
}

/// Since when the exporter has tracked a deadline, and the deadline's previous state.
#[derive(Clone, Copy, Debug)]
pub struct TrackingState {
    /// Since when the exporter has been able to poll the pipeline.
    pub since: Timestamp,
    /// The previous state, which may be from before a restart.
    pub previous_state: Option<PreviousState>,
}

impl TrackingState {
    /// The time from which `stale_after` is measured. A restart does not reset an `unknown` state.
    pub(super) fn get_staleness_start(self) -> Timestamp {
        match self.previous_state {
            Some(PreviousState { state: State::Unknown, .. }) => Timestamp::MIN,
            _ => self.since,
        }
    }

    /// The previous state, if it referred to the window that is due at `due`.
    pub(super) fn get_previous_state(self, due: Timestamp) -> Option<State> {
        let previous_state = self.previous_state?;
        (previous_state.window?.due == due).then_some(previous_state.state)
    }
}

/// A run that may meet a deadline.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub run: Run,
    /// The result of checking its activities, if it completed and the deadline requires the check.
    pub check_result: ActivityCheckResult,
    /// The provisional detail of a run in progress.
    pub detail: Option<RunDetail>,
}

/// Whether a completed run meets a deadline's `require`. Later variants have precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ActivityCheckResult {
    /// The check passed, or none is required.
    Passed,
    /// The activities of the run or of a descendant run have not been read yet.
    Pending,
    /// Fabric does not report the ID of a child run.
    Unreadable,
    /// The last attempt of an activity failed.
    FailedActivity,
}

impl Attempt {
    /// Whether the run completed and its activity check has the result `expected`.
    pub(super) fn is_completed_with(&self, expected: ActivityCheckResult) -> bool {
        self.run.status == RunStatus::Completed && self.check_result == expected
    }

    /// The run's end, or its start if it has none, as for some cancelled runs.
    pub(super) fn get_end_time(&self) -> Timestamp {
        self.run.end.unwrap_or_else(|| get_start_time(&self.run))
    }
}

/// The time that assigns `run` to a window. A run without any timestamp is in no window.
pub(super) fn get_start_time(run: &Run) -> Timestamp {
    run.start.or(run.scheduled).or(run.end).unwrap_or(Timestamp::MIN)
}
