//! Findings for queueing: on the capacity, on an integration runtime, or at a workspace limit.

use std::collections::HashSet;

use itertools::Itertools;
use strum::IntoEnumIterator;

use crate::analysis::breakdown::{ActivityState, Coverage, Execution, WorkspaceLimit};
use crate::analysis::findings::{
    CapacityLoad, CapacityPressure, Finding, FindingKind, RunAnalysis,
};
use crate::format::{format_count, format_name_list, quote_name};
use crate::model::{Interval, Seconds};

pub(super) fn collect_findings(analysis: &RunAnalysis) -> Vec<Finding> {
    let queues =
        [find_spark_queue(analysis), find_runtime_queue(analysis), find_rejections(analysis)];
    queues
        .into_iter()
        .flatten()
        .chain(
            WorkspaceLimit::iter()
                .filter_map(|workspace_limit| find_reached_limit(analysis, workspace_limit)),
        )
        .collect()
}

impl RunAnalysis<'_> {
    /// The intervals in which at least one activity was in `state`.
    pub fn compute_state_coverage(&self, state: ActivityState) -> Coverage {
        let segments = self.timeline.executions.iter().flat_map(Execution::iter_segments);
        segments.filter(|segment| segment.state == state).map(|segment| segment.interval).collect()
    }

    /// The saving, the activity with the longest wait and the evidence, if the time in `queue` is
    /// significant. Other work may run in parallel, so the wait on the critical path also counts.
    fn analyse_queue(
        &self,
        queue: ActivityState,
        resource: &str,
    ) -> Option<(Seconds, &str, String)> {
        let critical_path_time: Seconds =
            self.critical_path.iter().map(|step| step.sum_state_time(queue)).sum();
        let saving = Some(critical_path_time.max(self.timeline.profile.sum_state_time(queue)))
            .filter(|&time| self.is_significant_saving(time))?;
        let waits = self
            .timeline
            .executions
            .iter()
            .map(|execution| (execution.sum_state_time(queue), execution.name()));
        let waits = waits.filter(|&(wait, _)| wait > Seconds::ZERO).collect_vec();
        let &(longest_wait, name) = waits.iter().max()?;
        let evidence = match waits.len() {
            1 => format!("{} waited {longest_wait} for {resource}.", quote_name(name)),
            activity_count => format!(
                "{} waited for {resource}, {} the longest at {longest_wait}.",
                format_count(activity_count, "activity"),
                quote_name(name)
            ),
        };
        Some((saving, name, evidence))
    }
}

fn find_spark_queue(analysis: &RunAnalysis) -> Option<Finding> {
    let (saving, name, mut evidence) =
        analysis.analyse_queue(ActivityState::SparkQueue, "a Spark session")?;
    let load = CapacityLoad::from_readings(
        &analysis.context.capacity,
        &analysis.compute_state_coverage(ActivityState::SparkQueue),
    );
    if let Some(load) = load {
        evidence += &format!(" During that time the capacity {}.", load.describe_load());
    }
    let kind = match load.map(|load| load.pressure) {
        Some(CapacityPressure::Throttled) => FindingKind::SparkQueueOnThrottledCapacity,
        Some(CapacityPressure::Spare) => FindingKind::SparkQueueOnSpareCapacity,
        Some(CapacityPressure::Inconclusive) | None => FindingKind::SparkQueue,
    };
    Some(Finding::new(kind, saving, evidence).with_activity(name))
}

fn find_runtime_queue(analysis: &RunAnalysis) -> Option<Finding> {
    let (saving, name, evidence) =
        analysis.analyse_queue(ActivityState::RuntimeQueue, "an integration runtime")?;
    Some(Finding::new(FindingKind::RuntimeQueue, saving, evidence).with_activity(name))
}

fn find_rejections(analysis: &RunAnalysis) -> Option<Finding> {
    let is_rejected = |execution: &&Execution| {
        execution.activity.spark_output().is_some_and(|spark| spark.rejected)
    };
    let rejected_executions = analysis.timeline.executions.iter().filter(is_rejected).collect_vec();
    let first_rejection = rejected_executions.first()?;
    let ends: HashSet<_> = rejected_executions
        .iter()
        .map(|execution| (execution.name(), execution.interval.end))
        .collect();
    let waits = analysis.timeline.executions.iter().filter_map(|retry| {
        retry.get_retry_wait().filter(|wait: &Interval| ends.contains(&(retry.name(), wait.start)))
    });
    let lost_time: Coverage =
        rejected_executions.iter().map(|execution| execution.interval).chain(waits).collect();
    let mut evidence = format!(
        "The capacity rejected {} with HTTP 430: {}.",
        format_count(rejected_executions.len(), "Spark submission"),
        format_name_list(rejected_executions.iter().map(|execution| execution.name())),
    );
    if let Some(load) = CapacityLoad::from_readings(&analysis.context.capacity, &lost_time) {
        evidence += &format!(" During that time it {}.", load.describe_load());
    }
    Some(
        Finding::new(FindingKind::CapacityRejection, lost_time.total(), evidence)
            .with_activity(first_rejection.name()),
    )
}

fn find_reached_limit(analysis: &RunAnalysis, limit: WorkspaceLimit) -> Option<Finding> {
    let usage = limit
        .compute_usage(&analysis.timeline.executions)
        .filter(|usage| usage.reached > Seconds::ZERO)?;
    let evidence = format!(
        "This run alone requested {} {limit} concurrently, and a workspace allows {}. It was at the \
         limit for {}.",
        usage.peak, usage.allowed, usage.reached,
    );
    Some(Finding::new(FindingKind::WorkspaceLimit, usage.reached, evidence))
}
