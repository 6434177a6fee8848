//! Groups executions by activity name, the unit in which runs are compared.

use super::{Execution, StateProfile};
use crate::model::{Activity, ActivityKind, Interval, Seconds};

/// The iterations and attempts of one activity name. It is never empty.
#[derive(Clone, Debug)]
pub struct ActivityGroup<'a> {
    /// The first row, which provides the name and the type.
    pub first_activity: &'a Activity,
    /// Ordered by start.
    pub executions: Vec<&'a Execution<'a>>,
    /// From the first start to the last end.
    pub bounds: Interval,
    /// The merged states of `executions`.
    pub profile: StateProfile,
}

impl<'a> ActivityGroup<'a> {
    pub(super) fn new(executions: Vec<&'a Execution<'a>>) -> Option<Self> {
        let first_execution = executions.first()?;
        let end = executions.iter().map(|execution| execution.interval.end).max()?;
        Some(Self {
            first_activity: first_execution.activity,
            bounds: Interval::new(first_execution.interval.start, end),
            profile: executions.iter().flat_map(|execution| execution.iter_segments()).collect(),
            executions,
        })
    }

    pub fn name(&self) -> &'a str {
        &self.first_activity.name
    }

    pub fn kind(&self) -> ActivityKind {
        self.first_activity.kind()
    }

    /// The wall-clock time in which at least one execution ran.
    pub fn compute_wall_time(&self) -> Seconds {
        self.profile.sum_total_time()
    }

    /// The sum of the executions' durations, including overlaps.
    pub fn sum_durations(&self) -> Seconds {
        self.executions.iter().map(|execution| execution.duration()).sum()
    }
}
