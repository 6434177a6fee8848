//! The result of evaluating a deadline.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoStaticStr};

use super::Window;
use crate::model::RunId;

/// The state of a deadline. The first variant that applies is used.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    /// No pipeline matches, or no schedule starts it in time.
    Misconfigured,
    /// A run completed in time.
    Met,
    /// A run completed after the due time.
    Late,
    /// The pipeline's data is stale or unavailable.
    Unknown,
    /// The due time passed with no completed run.
    Missed,
    /// A run, in progress or not yet started, is predicted to finish late.
    AtRisk,
    /// A run is in progress and is not predicted to finish late.
    Running,
    /// The last run failed or was cancelled, and no rerun has started.
    Failed,
    /// The expected start passed with no run.
    NotStarted,
    /// Nothing is due yet.
    Waiting,
}

impl State {
    /// Whether this is one of the four states that the paging alert covers.
    pub fn is_alerting(self) -> bool {
        matches!(self, Self::NotStarted | Self::Failed | Self::AtRisk | Self::Missed)
    }

    /// Whether a run has completed for the window.
    pub fn is_completed(self) -> bool {
        matches!(self, Self::Met | Self::Late)
    }
}

/// The status of one deadline for one pipeline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Status {
    pub state: State,
    /// The window that `state` refers to: the open one, or else the next.
    pub window: Option<Window>,
    /// The predicted finish of the run in progress, or of a run that starts now.
    pub predicted_finish: Option<Timestamp>,
    /// The run that `state` refers to.
    pub run: Option<RunId>,
    /// A sentence that explains `state`.
    pub reason: String,
    /// The first window that still needs a run: the open one if it does, or else the next.
    pub unmet: Option<Window>,
    /// Whether `state` is `unknown` only because a capacity pause delays a completed run's check.
    #[serde(skip)]
    pub awaits_resume: bool,
}

impl Status {
    pub(super) fn new(state: State, window: Option<Window>, reason: String) -> Self {
        Self {
            state,
            window,
            predicted_finish: None,
            run: None,
            reason,
            unmet: None,
            awaits_resume: false,
        }
    }

    /// Higher is worse, for choosing among windows that are open together.
    pub(super) fn get_severity(&self) -> u8 {
        match self.state {
            State::Met => 0,
            State::Late => 1,
            State::Unknown if self.awaits_resume => 2,
            State::Waiting => 3,
            State::Running => 4,
            State::NotStarted => 5,
            State::Failed => 6,
            State::AtRisk => 7,
            State::Missed => 8,
            State::Unknown => 9,
            State::Misconfigured => 10,
        }
    }

    /// When `unknown`, `misconfigured` or an exporter outage becomes critical. An unmet window
    /// stays open until the next one opens, so this instant is valid for an outage of any length.
    pub fn get_urgent_time(&self) -> Option<Timestamp> {
        let window = self.unmet?;
        // The capacity may resume just before the next run, so the hour before it is not urgent.
        Some(window.opens.filter(|_| self.awaits_resume).unwrap_or(window.get_urgent_time()))
    }

    /// The state to pass to the next evaluation.
    pub fn to_previous_state(&self) -> PreviousState {
        PreviousState { state: self.state, window: self.window }
    }
}

/// The previous state of a deadline. It prevents one incident from resolving and firing again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PreviousState {
    pub(super) state: State,
    pub(super) window: Option<Window>,
}
