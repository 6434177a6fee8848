//! The rows of a Gantt chart: one per activity name, nested in loops and branches.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::bars::{Bar, build_bars};
use super::select_largest_sorted;
use crate::analysis::breakdown::{
    ActivityState, Concurrency, Execution, Iteration, Segment, StateProfile, compute_concurrency,
    estimate_cost, group_iterations,
};
use crate::analysis::findings::{ActivityEntry, RunAnalysis};
use crate::analysis::stats::compute_median;
use crate::model::{
    ActivityKind, ActivityStatus, ActivityType, CostExclusions, CuSeconds, Interval, RunId, Seconds,
};

const MAX_ROW_BARS: usize = 60;
const MAX_ITERATION_BARS: usize = 12;
const MAX_SLOWEST_COUNT: usize = 5;
const MAX_ATTEMPTS: usize = 10;

/// All executions of one activity name.
#[derive(Clone, Debug, Serialize)]
pub struct GanttRow {
    pub name: String,
    /// The activity type, in Fabric's spelling.
    #[serde(rename = "type")]
    pub activity_type: ActivityType,
    pub kind: ActivityKind,
    /// The number of executions, including iterations and retries.
    pub executions: usize,
    /// The number of executions that are retries.
    pub retries: usize,
    /// The number of executions that failed and were not retried.
    pub failed: usize,
    /// The number of running executions.
    pub active: usize,
    /// The first start, relative to the start of the axis.
    pub offset_seconds: Seconds,
    /// The time in which at least one execution ran.
    pub seconds: Seconds,
    /// The baseline median of `seconds`.
    pub usual_seconds: Option<Seconds>,
    /// `seconds` minus `usual_seconds`, if the difference is significant.
    pub growth_seconds: Option<Seconds>,
    /// The part of `seconds` in which all active executions were queued.
    pub queued_seconds: Option<Seconds>,
    /// The part of `seconds` spent only on compute start-up.
    pub startup_seconds: Option<Seconds>,
    /// Whether the activity or one of its members is on the critical path.
    pub critical: bool,
    /// The estimated cost, excluding members.
    pub cu_seconds: Option<CuSeconds>,
    /// What `cu_seconds` excludes.
    pub cost_excludes: Option<CostExclusions>,
    /// The layers over time; for a container, those of its members. A retry interval is idle.
    pub bars: Vec<Bar>,
    /// The slowest executions, slowest first. Empty if the activity ran for one item.
    pub slowest: Vec<ExecutionView>,
    /// The first failed attempts and their retries, in time order.
    pub attempts: Vec<ExecutionView>,
    /// Set for ForEach and Until activities.
    #[serde(rename = "loop")]
    pub loop_view: Option<LoopView>,
    /// The activities inside a loop or branch, sorted by start time.
    pub members: Vec<GanttRow>,
}

/// One execution of an activity.
#[derive(Clone, Debug, Serialize)]
pub struct ExecutionView {
    /// The 1-based attempt number.
    pub attempt: u32,
    pub status: ActivityStatus,
    pub error_code: Option<String>,
    /// The start, relative to the start of the axis.
    pub offset_seconds: Seconds,
    pub seconds: Seconds,
    /// For a retry, the time since the previous attempt ended.
    pub wait_seconds: Option<Seconds>,
    /// The child run, if the activity invoked a pipeline.
    pub child: Option<RunId>,
    pub bars: Vec<Bar>,
}

/// The iterations of a loop.
#[derive(Clone, Debug, Serialize)]
pub struct LoopView {
    /// The number of iterations.
    pub iterations: usize,
    /// The observed concurrency of the iterations.
    pub parallelism: Option<Concurrency>,
    /// The median iteration duration.
    pub median_seconds: Option<Seconds>,
    /// The slowest iterations, slowest first.
    pub slowest: Vec<IterationView>,
}

/// One iteration of a loop.
#[derive(Clone, Debug, Serialize)]
pub struct IterationView {
    /// The 1-based position in start order.
    pub number: usize,
    /// The start, relative to the start of the axis.
    pub offset_seconds: Seconds,
    pub seconds: Seconds,
    /// The name of the longest activity.
    pub longest: Option<String>,
    pub bars: Vec<Bar>,
}

/// Builds the top-level rows for `selected_entries`, on an axis that starts at `origin`.
pub(super) fn build_rows(
    analysis: &RunAnalysis,
    selected_entries: &[ActivityEntry],
    origin: Timestamp,
) -> Vec<GanttRow> {
    let selected_indexes = selected_entries.iter().map(|entry| entry.index).collect();
    let members = analysis.iter_entries().into_group_map_by(|entry| entry.parent);
    RowBuilder { analysis, origin, selected_indexes, members }.build_member_rows(None)
}

struct RowBuilder<'a> {
    analysis: &'a RunAnalysis<'a>,
    origin: Timestamp,
    selected_indexes: HashSet<usize>,
    members: HashMap<Option<usize>, Vec<ActivityEntry<'a>>>,
}

impl<'a> RowBuilder<'a> {
    fn build_member_rows(&self, parent: Option<usize>) -> Vec<GanttRow> {
        let members = self.members.get(&parent).into_iter().flatten();
        members
            .filter(|member| self.selected_indexes.contains(&member.index))
            .map(|&member| self.build_row(member))
            .collect()
    }

    /// Returns the members of `entry`, recursively.
    fn list_descendants(&self, entry: ActivityEntry) -> Vec<ActivityEntry<'a>> {
        let members = self.members.get(&Some(entry.index)).into_iter().flatten();
        members
            .flat_map(|&member| [member].into_iter().chain(self.list_descendants(member)))
            .collect()
    }

    fn build_row(&self, entry: ActivityEntry<'a>) -> GanttRow {
        let ActivityEntry { group, totals, baseline, .. } = entry;
        let iter_executions = || group.executions.iter().copied();
        let descendants = self.list_descendants(entry);
        let subtree = [entry].into_iter().chain(descendants.iter().copied());
        let waits = iter_executions().filter_map(Execution::get_retry_wait);
        let profile: StateProfile =
            (subtree.clone().flat_map(|entry| entry.group.profile.segments()).copied())
                .chain(waits.map(|interval| Segment { interval, state: ActivityState::Idle }))
                .collect();

        let retry_count = iter_executions().filter(|execution| execution.attempt > 1).count();
        let has_multiple_items = group.executions.len() - retry_count > 1;
        let slowest_executions = select_largest_sorted(
            iter_executions().filter(|_| has_multiple_items),
            MAX_SLOWEST_COUNT,
            |execution| execution.duration(),
        );
        let attempts = iter_executions()
            .filter(|execution| {
                execution.activity.status == ActivityStatus::Failed || execution.attempt > 1
            })
            .take(MAX_ATTEMPTS);
        let count_with_status = |status| {
            iter_executions()
                .filter(|execution| execution.activity.status == status && !execution.is_retried)
                .count()
        };
        let cost = estimate_cost(iter_executions(), self.analysis.rates);
        GanttRow {
            name: entry.name().into(),
            activity_type: totals.activity_type.clone(),
            kind: group.kind(),
            executions: group.executions.len(),
            retries: retry_count,
            failed: count_with_status(ActivityStatus::Failed),
            active: count_with_status(ActivityStatus::Active),
            offset_seconds: Seconds::between(self.origin, group.bounds.start),
            seconds: totals.wall,
            usual_seconds: baseline.map(|baseline| baseline.wall_time.median),
            growth_seconds: baseline
                .and_then(|baseline| baseline.wall_time.compute_growth(totals.wall)),
            queued_seconds: totals.queued,
            startup_seconds: totals.startup,
            critical: subtree.clone().any(|entry| entry.critical_path_time.is_some()),
            cu_seconds: cost.data_movement.map(|data_movement| data_movement + cost.orchestration),
            cost_excludes: cost.exclusions,
            bars: build_bars(profile.segments().iter().copied(), self.origin, MAX_ROW_BARS),
            slowest: slowest_executions
                .into_iter()
                .map(|execution| self.build_execution_view(execution))
                .collect(),
            attempts: attempts.map(|execution| self.build_execution_view(execution)).collect(),
            loop_view: self.build_loop_view(entry),
            members: self.build_member_rows(Some(entry.index)),
        }
    }

    fn build_execution_view(&self, execution: &Execution) -> ExecutionView {
        ExecutionView {
            attempt: execution.attempt,
            status: execution.activity.status,
            error_code: execution.activity.error_code.as_deref().map(Into::into),
            offset_seconds: Seconds::between(self.origin, execution.interval.start),
            seconds: execution.duration(),
            wait_seconds: execution.get_retry_wait().map(Interval::duration),
            child: execution.activity.child_link().map(|link| link.run),
            bars: build_bars(execution.iter_segments(), self.origin, MAX_ITERATION_BARS),
        }
    }

    fn build_loop_view(&self, entry: ActivityEntry) -> Option<LoopView> {
        let is_loop = matches!(entry.group.kind(), ActivityKind::ForEach | ActivityKind::Until);
        let members = self.members.get(&Some(entry.index)).filter(|_| is_loop)?;
        let iterations = group_iterations(&members.iter().map(|member| member.group).collect_vec());
        let build_view = |(number, iteration): (usize, &Iteration)| {
            let profile: StateProfile = iteration
                .executions
                .iter()
                .flat_map(|execution| execution.iter_segments())
                .collect();
            IterationView {
                number,
                offset_seconds: Seconds::between(self.origin, iteration.interval.start),
                seconds: iteration.interval.duration(),
                longest: iteration
                    .executions
                    .iter()
                    .max_by_key(|execution| execution.duration())
                    .map(|execution| execution.name().into()),
                bars: build_bars(
                    profile.segments().iter().copied(),
                    self.origin,
                    MAX_ITERATION_BARS,
                ),
            }
        };
        let slowest_iterations =
            select_largest_sorted((1..).zip(&iterations), MAX_SLOWEST_COUNT, |(_, iteration)| {
                iteration.interval.duration()
            });
        Some(LoopView {
            iterations: iterations.len(),
            parallelism: compute_concurrency(iterations.iter().map(|iteration| iteration.interval)),
            median_seconds: compute_median(
                iterations.iter().map(|iteration| iteration.interval.duration()),
            )
            .map(Seconds::from),
            slowest: slowest_iterations.into_iter().map(build_view).collect(),
        })
    }
}
