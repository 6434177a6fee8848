//! The state machine that selects a workspace's run source.

use jiff::Timestamp;

use crate::config::RunSourceMode;
use crate::model::{RunSource, Seconds};

/// `failing_since` is the first failure of monitoring since its last success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceState {
    /// No source has been selected yet.
    Undecided {
        failing_since: Option<Timestamp>,
    },
    Monitoring {
        failing_since: Option<Timestamp>,
    },
    /// Job instances are read until monitoring succeeds.
    Fallback {
        failing_since: Option<Timestamp>,
    },
    /// The config says `source: rest`.
    RestOnly,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SourceInput {
    /// Job events were read to the end from a database that is collecting.
    MonitoringSucceeded,
    /// A query or the search for the database failed, or the database stopped collecting.
    MonitoringFailed { is_transient: bool },
    /// The search for the database is slow or has not begun, and has no result yet.
    SearchPending,
}

#[derive(Clone, Copy, Debug)]
pub struct FailoverPolicy {
    pub choice: RunSourceMode,
    /// How long transient failures may last before `auto` falls back.
    pub timeout: Seconds,
}

impl SourceState {
    pub const INITIAL: Self = Self::Undecided { failing_since: None };

    /// The state after `input` at `now`.
    #[must_use]
    pub fn apply_input(self, input: SourceInput, policy: FailoverPolicy, now: Timestamp) -> Self {
        if policy.choice == RunSourceMode::Rest {
            return Self::RestOnly;
        }
        let may_fall_back = policy.choice == RunSourceMode::Auto;
        match (input, self) {
            (SourceInput::MonitoringSucceeded, _) => Self::Monitoring { failing_since: None },
            (SourceInput::SearchPending, Self::Undecided { failing_since }) if may_fall_back => {
                Self::Fallback { failing_since }
            }
            (SourceInput::SearchPending, _) => self,
            (SourceInput::MonitoringFailed { is_transient }, _) => {
                let first_failure = self.failing_since().unwrap_or(now);
                let failing_since = Some(first_failure);
                let is_persistent = !is_transient || first_failure + policy.timeout <= now;
                match self {
                    _ if may_fall_back && is_persistent => Self::Fallback { failing_since },
                    Self::Undecided { .. } => Self::Undecided { failing_since },
                    Self::Monitoring { .. } => Self::Monitoring { failing_since },
                    Self::Fallback { .. } | Self::RestOnly => Self::Fallback { failing_since },
                }
            }
        }
    }

    pub fn run_source(self) -> Option<RunSource> {
        match self {
            Self::Undecided { .. } => None,
            Self::Monitoring { .. } => Some(RunSource::Monitoring),
            Self::Fallback { .. } | Self::RestOnly => Some(RunSource::Rest),
        }
    }

    pub fn failing_since(self) -> Option<Timestamp> {
        match self {
            Self::Undecided { failing_since }
            | Self::Monitoring { failing_since }
            | Self::Fallback { failing_since } => failing_since,
            Self::RestOnly => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::SourceInput::{MonitoringFailed, MonitoringSucceeded, SearchPending};
    use super::SourceState::{Fallback, Monitoring, RestOnly, Undecided};
    use super::*;

    const START: Timestamp = Timestamp::UNIX_EPOCH;
    const TRANSIENT_FAILURE: SourceInput = MonitoringFailed { is_transient: true };
    const PERMANENT_FAILURE: SourceInput = MonitoringFailed { is_transient: false };
    const FAILING_SINCE_START: Option<Timestamp> = Some(START);

    /// Applies each input at its minute, from the initial state and with a timeout of 5 minutes.
    fn apply_inputs(choice: RunSourceMode, inputs: &[(u64, SourceInput)]) -> SourceState {
        let policy = FailoverPolicy { choice, timeout: Seconds::from_minutes(5) };
        inputs.iter().fold(SourceState::INITIAL, |state, &(minute, input)| {
            state.apply_input(input, policy, START + Seconds::from_minutes(minute))
        })
    }

    #[test]
    fn auto_falls_back_immediately_on_permanent_failure() {
        let inputs = [(0, MonitoringSucceeded), (0, PERMANENT_FAILURE)];
        let expected = Fallback { failing_since: FAILING_SINCE_START };
        assert_eq!(apply_inputs(RunSourceMode::Auto, &inputs), expected);
    }

    #[test]
    fn auto_falls_back_when_transient_failures_reach_timeout() {
        let failing_since = FAILING_SINCE_START;
        for (minute, expected) in
            [(4, Monitoring { failing_since }), (5, Fallback { failing_since })]
        {
            let inputs =
                [(0, MonitoringSucceeded), (0, TRANSIENT_FAILURE), (minute, TRANSIENT_FAILURE)];
            assert_eq!(apply_inputs(RunSourceMode::Auto, &inputs), expected);
        }
    }

    #[test]
    fn success_ends_fallback_and_resets_timeout() {
        let inputs = [(0, PERMANENT_FAILURE), (9, MonitoringSucceeded), (10, TRANSIENT_FAILURE)];
        let expected = Monitoring { failing_since: Some(START + Seconds::from_minutes(10)) };
        assert_eq!(apply_inputs(RunSourceMode::Auto, &inputs), expected);
    }

    #[test]
    fn transient_failure_keeps_undecided_and_fallback_states() {
        let failing_since = FAILING_SINCE_START;
        let inputs = [(0, SearchPending), (0, TRANSIENT_FAILURE)];
        assert_eq!(apply_inputs(RunSourceMode::Auto, &inputs[1..]), Undecided { failing_since });
        assert_eq!(apply_inputs(RunSourceMode::Auto, &inputs), Fallback { failing_since });
    }

    #[test]
    fn pending_search_falls_back_only_while_undecided() {
        let inputs = [(0, MonitoringSucceeded), (0, SearchPending)];
        assert_eq!(
            apply_inputs(RunSourceMode::Auto, &inputs[1..]),
            Fallback { failing_since: None }
        );
        assert_eq!(apply_inputs(RunSourceMode::Auto, &inputs), Monitoring { failing_since: None });
    }

    #[test]
    fn monitoring_choice_never_falls_back() {
        let inputs = [(0, SearchPending), (0, PERMANENT_FAILURE), (60, TRANSIENT_FAILURE)];
        let expected = Undecided { failing_since: FAILING_SINCE_START };
        assert_eq!(apply_inputs(RunSourceMode::Monitoring, &inputs), expected);
    }

    #[test]
    fn rest_choice_ignores_every_input() {
        for input in [MonitoringSucceeded, PERMANENT_FAILURE, SearchPending] {
            assert_eq!(apply_inputs(RunSourceMode::Rest, &[(0, input)]), RestOnly);
        }
    }
}
