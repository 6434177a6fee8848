//! Attributes a run's idle time to activities.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use itertools::Itertools;

use super::{ActivityEntry, RunAnalysis};
use crate::analysis::breakdown::{ActivityState, Coverage};
use crate::model::{ActivityKind, Interval, Seconds};

/// The idle time that is attributed to one activity.
#[derive(Clone, Copy)]
pub struct IdleTime<'a> {
    pub entry: ActivityEntry<'a>,
    pub reason: IdleReason,
    pub duration: Seconds,
}

/// Why idle time is attributed to an activity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IdleReason {
    /// The activity is a Wait.
    Wait,
    /// The activity failed and waited for its retry interval.
    Retry,
    /// It was the innermost running loop, branch or variable activity.
    Control,
    /// It was the next activity to start, and the delay has no known cause.
    Gap,
}

impl RunAnalysis<'_> {
    /// The run's idle time by activity and reason, longest first.
    pub fn attribute_idle_time(&self) -> Vec<IdleTime<'_>> {
        let idle_coverage: Coverage =
            self.timeline.profile.iter_state_intervals(ActivityState::Idle).collect();
        let mut idle_times = Vec::new();
        let mut explained_intervals = Vec::new();
        for entry in self.iter_entries() {
            let executions = entry.group.executions.iter();
            let (reason, waits): (_, Coverage) = match entry.group.kind() {
                ActivityKind::Wait => {
                    (IdleReason::Wait, executions.map(|execution| execution.interval).collect())
                }
                kind if kind.is_work() => (
                    IdleReason::Retry,
                    executions.filter_map(|execution| execution.get_retry_wait()).collect(),
                ),
                _ => continue,
            };
            let duration =
                waits.intervals().iter().map(|&wait| idle_coverage.measure_overlap(wait)).sum();
            idle_times.push(IdleTime { entry, reason, duration });
            explained_intervals.extend_from_slice(waits.intervals());
        }

        idle_times.extend(
            self.attribute_remaining_idle(
                &idle_coverage,
                &explained_intervals.into_iter().collect(),
            ),
        );
        idle_times.retain(|idle_time| idle_time.duration > Seconds::ZERO);
        idle_times.sort_by_key(|idle_time| Reverse(idle_time.duration));
        idle_times
    }

    /// Assigns each interval of `idle_coverage` outside `explained_intervals` to the innermost
    /// control activity that was running or, if there was none, to the next activity to start.
    fn attribute_remaining_idle(
        &self,
        idle_coverage: &Coverage,
        explained_intervals: &Coverage,
    ) -> impl Iterator<Item = IdleTime<'_>> {
        let executions = self.iter_entries().flat_map(|entry| {
            entry.group.executions.iter().map(move |&execution| (execution, entry.index))
        });
        let mut pending_executions =
            executions.sorted_by_key(|(execution, _)| execution.interval.start).peekable();
        let boundaries = (self.timeline.executions.iter())
            .flat_map(|execution| [execution.interval.start, execution.interval.end])
            .sorted_unstable()
            .dedup();

        // The heap's maximum is the innermost: non-containers before containers, then the shortest.
        let mut running_controls = BinaryHeap::new();
        let mut control_times = vec![Seconds::ZERO; self.summary.activities.len()];
        let mut gap_times = control_times.clone();
        for (start, end) in boundaries.tuple_windows() {
            while let Some((execution, index)) =
                pending_executions.next_if(|(execution, _)| execution.interval.start <= start)
            {
                if !execution.kind().is_work() {
                    let depth = Reverse((execution.kind().is_container(), execution.duration()));
                    running_controls.push((depth, index, execution.interval.end));
                }
            }
            while running_controls.peek().is_some_and(|&(.., running_until)| running_until <= start)
            {
                running_controls.pop();
            }
            // No activity starts or ends inside `window`, so `explained_intervals` covers all of it
            // or none.
            let window = Interval::new(start, end);
            let seconds =
                idle_coverage.measure_overlap(window) - explained_intervals.measure_overlap(window);
            match (running_controls.peek(), pending_executions.peek()) {
                (Some(&(_, index, _)), _) => control_times[index] += seconds,
                (None, Some(&(_, index))) => gap_times[index] += seconds,
                (None, None) => {}
            }
        }
        [(IdleReason::Control, control_times), (IdleReason::Gap, gap_times)].into_iter().flat_map(
            |(reason, times)| {
                self.iter_entries().zip(times).map(move |(entry, duration)| IdleTime {
                    entry,
                    reason,
                    duration,
                })
            },
        )
    }

    /// Splits the `overhead` layer: `5s before its first activity and 2m 00s after its last`.
    pub fn describe_overhead(&self) -> Option<String> {
        let (window, span) = self.timeline.window.zip(self.timeline.span)?;
        let overhead: Coverage =
            self.timeline.profile.iter_state_intervals(ActivityState::Overhead).collect();
        let leading_time = overhead.measure_overlap(Interval::new(window.start, span.start));
        let trailing_time = overhead.total() - leading_time;
        Some(format!("{leading_time} before its first activity and {trailing_time} after its last"))
    }
}

impl IdleTime<'_> {
    /// The part of this idle time that exceeds the baseline.
    pub(super) fn compute_excess(self) -> Seconds {
        match (self.reason, self.entry.baseline) {
            (IdleReason::Wait | IdleReason::Control, Some(baseline)) => {
                self.duration.min(self.entry.totals.wall - baseline.wall_time.median)
            }
            _ => self.duration,
        }
    }
}
