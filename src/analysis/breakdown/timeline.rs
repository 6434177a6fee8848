//! The timeline of a run's activities.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};

use super::{ActivityGroup, ActivityState, Execution, Segment, StateProfile};
use crate::model::{ActivityStatus, Interval, Run, RunDetail};

/// A run's activities with resolved ends, and the run's state at every instant.
#[derive(Clone, Debug)]
pub struct Timeline<'a> {
    pub detail: &'a RunDetail,
    /// Ordered by start.
    pub executions: Vec<Execution<'a>>,
    /// From the first activity's start to the last activity's end; `None` without activities.
    pub span: Option<Interval>,
    /// The run's start and end, if both are known. For an unfinished run it ends at
    /// `provisional_at`.
    pub window: Option<Interval>,
    /// The state at every instant of `window`, or else of `span`.
    pub profile: StateProfile,
}

impl<'a> Timeline<'a> {
    /// `run` is `None` for a saved response, and for a child run that no source lists.
    pub fn new(run: Option<&Run>, detail: &'a RunDetail) -> Self {
        let run_end = run.and_then(|run| run.end);
        let read_until = run_end.into_iter().chain(detail.provisional_at).min();
        let last_activity_time =
            detail.activities.iter().map(|row| row.end.unwrap_or(row.start)).max();
        let mut executions: Vec<_> =
            read_until.or(last_activity_time).map_or_else(Vec::new, |default_end| {
                detail
                    .activities
                    .iter()
                    .map(|row| Execution::new(row, detail, default_end))
                    .collect()
            });
        executions.sort_by_key(|execution| {
            (execution.interval.start, execution.name(), execution.interval.end)
        });
        link_retries(&mut executions);

        let last_end = executions.iter().map(|execution| execution.interval.end).max();
        let span = executions.first().zip(last_end);
        let span =
            span.map(|(first_execution, end)| Interval::new(first_execution.interval.start, end));
        let window = run.and_then(|run| match run_end {
            Some(_) => run.interval(),
            None => Some(Interval::new(run.start?, detail.provisional_at?)),
        });

        // If `detail` was read before the run ended, the time after `provisional_at` is unknown.
        let unread_interval = match span {
            Some(_) => {
                detail.provisional_at.zip(run_end).map(|(read_at, end)| Interval::new(read_at, end))
            }
            None => window,
        };
        let default_segments = [
            (unread_interval, ActivityState::Unknown),
            (span, ActivityState::Idle),
            (window, ActivityState::Overhead),
        ]
        .into_iter()
        .filter_map(|(interval, state)| Some(Segment { interval: interval?, state }));
        let bounds = window.unwrap_or(Interval::UNBOUNDED);
        let profile =
            (executions.iter().flat_map(Execution::iter_segments).chain(default_segments))
                .filter_map(|segment| {
                    Some(Segment { interval: segment.interval.intersect(bounds)?, ..segment })
                })
                .collect();
        Self { detail, executions, span, window, profile }
    }

    /// The executions grouped by name, ordered by first start.
    pub fn group_by_name(&self) -> Vec<ActivityGroup<'_>> {
        let mut indices = HashMap::new();
        let mut groups: Vec<Vec<&Execution>> = Vec::new();
        for execution in &self.executions {
            let index = *indices.entry(execution.name()).or_insert_with(|| {
                groups.push(Vec::new());
                groups.len() - 1
            });
            groups[index].push(execution);
        }
        groups.into_iter().filter_map(ActivityGroup::new).collect()
    }

    /// The chain of activities that determined the run's end, in execution order.
    pub fn find_critical_path(&self) -> Vec<&Execution<'a>> {
        let mut executions_by_end: Vec<_> =
            self.executions.iter().filter(|execution| !execution.kind().is_container()).collect();
        executions_by_end.sort_by_key(|execution| {
            (execution.interval.end, Reverse((execution.interval.start, execution.name())))
        });

        let mut path = Vec::new();
        let mut candidates = executions_by_end.as_slice();
        while let Some((&step, earlier_executions)) = candidates.split_last() {
            path.push(step);
            let predecessor_count = earlier_executions
                .partition_point(|execution| execution.interval.end <= step.interval.start);
            candidates = &earlier_executions[..predecessor_count];
        }
        path.reverse();
        path
    }
}

/// Links each retry to its failed attempt. If Fabric omits `retryAttempt`, a retry is an execution
/// that follows a failure with the same name in the same iteration.
fn link_retries(executions: &mut [Execution]) {
    // Without iteration IDs, several failures with the same key can be pending concurrently.
    let mut pending_failures: HashMap<_, BTreeSet<(_, usize)>> = HashMap::new();
    for index in 0..executions.len() {
        let Execution { activity, interval, .. } = executions[index];
        let key = (&*activity.name, activity.iteration);
        if let Some(failures) = pending_failures.get_mut(&key)
            && let Some(&(failed_at, failure_index)) = failures.first()
            && activity.retry.map_or(failed_at <= interval.start, |retry| retry > 0)
        {
            failures.pop_first();
            executions[failure_index].is_retried = true;
            executions[index].attempt = executions[failure_index].attempt + 1;
            executions[index].retry_after = Some(failed_at);
        }
        if activity.status == ActivityStatus::Failed {
            pending_failures.entry(key).or_default().insert((interval.end, index));
        }
    }
}
