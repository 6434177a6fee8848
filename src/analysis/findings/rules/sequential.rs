//! Findings for work that ran sequentially.

use std::collections::HashSet;

use itertools::Itertools;

use crate::analysis::breakdown::{
    ActivityState, Execution, Lane, compute_concurrency, group_iterations,
};
use crate::analysis::findings::{ActivityEntry, Finding, FindingKind, RunAnalysis};
use crate::format::{format_count, format_name_list, quote_name};
use crate::model::{ActivityKind, Seconds};

/// Three sequential steps are often intended, such as bronze, silver and gold.
const MIN_SEQUENCE_LENGTH: usize = 4;
/// A ForEach's default batch count.
const DEFAULT_BATCH_COUNT: f64 = 20.0;

pub(super) fn collect_findings(analysis: &RunAnalysis) -> Vec<Finding> {
    let loops = analysis.iter_entries().filter(|entry| entry.group.kind() == ActivityKind::ForEach);
    let members = analysis
        .iter_entries()
        .filter_map(|entry| Some((entry.parent?, entry.group)))
        .into_group_map();
    let mut findings = loops
        .filter_map(|for_each| {
            let loop_iterations = group_iterations(members.get(&for_each.index)?);
            let peak =
                compute_concurrency(loop_iterations.iter().map(|iteration| iteration.interval))?
                    .peak;
            let durations =
                loop_iterations.iter().map(|iteration| iteration.interval.duration()).collect_vec();
            // If the loop itself ran several times, those executions are sequential for another
            // reason.
            let has_enough_iterations =
                durations.len() >= MIN_SEQUENCE_LENGTH * for_each.group.executions.len();
            (peak == 1 && has_enough_iterations).then(|| build_loop_finding(for_each, &durations))
        })
        .chain(find_sequential_activities(analysis))
        .collect_vec();
    findings.retain(|finding| {
        finding.seconds.is_some_and(|saving| analysis.is_significant_saving(saving))
    });
    findings
}

fn build_loop_finding(for_each: ActivityEntry, durations: &[Seconds]) -> Finding {
    let longest_duration = durations.iter().copied().max().unwrap_or_default();
    let sequential_time: Seconds = durations.iter().copied().sum();
    let evidence = format!(
        "{} ran {} one at a time, in {}; the longest took {longest_duration}.",
        quote_name(for_each.name()),
        format_count(durations.len(), "iteration"),
        for_each.totals.wall,
    );
    let parallel_time = longest_duration.max(sequential_time.mul_f64(1.0 / DEFAULT_BATCH_COUNT));
    Finding::new(FindingKind::SequentialLoop, sequential_time - parallel_time, evidence)
        .with_activity(for_each.name())
}

/// Finds sequences on the critical path of distinct activities in one lane, during which no other
/// activity of that lane started.
fn find_sequential_activities(analysis: &RunAnalysis) -> Vec<Finding> {
    let single_entries = analysis.iter_entries().filter(|entry| entry.totals.executions == 1);
    let single_execution_names: HashSet<_> = single_entries.map(ActivityEntry::name).collect();
    // Notebooks that share a session are sequential by design.
    let has_shared_session = |step: &Execution| {
        step.activity.spark_output().is_some_and(|spark| spark.sharing.is_some())
    };
    let get_lane = |step: &Execution| {
        Lane::from_activity_kind(step.kind())
            .filter(|_| single_execution_names.contains(step.name()) && !has_shared_session(step))
    };
    let work_executions = analysis
        .timeline
        .executions
        .iter()
        .filter(|execution| execution.kind().is_work())
        .collect_vec();
    let steps =
        analysis.critical_path.iter().copied().filter(|step| step.kind().is_work()).collect_vec();

    let check_sequence = |steps: &[&Execution]| {
        let (first_step, last_step) = (steps.first()?, steps.last()?);
        let lane = get_lane(first_step).filter(|_| steps.len() >= MIN_SEQUENCE_LENGTH)?;
        let count_started_before = |instant| {
            work_executions.partition_point(|execution| execution.interval.start < instant)
        };
        let concurrent_executions = work_executions.get(
            count_started_before(first_step.interval.start)
                ..count_started_before(last_step.interval.end),
        )?;
        let lane_executions = concurrent_executions
            .iter()
            .filter(|execution| Lane::from_activity_kind(execution.kind()) == Some(lane));
        if lane_executions.count() > steps.len() {
            return None;
        }
        let sequential_time: Seconds = steps.iter().map(|step| step.duration()).sum();
        let longest_duration = steps.iter().map(|step| step.duration()).max()?;
        let evidence = format!(
            "{} ran sequentially ({}), in {sequential_time}; the longest took {longest_duration}.",
            format_count(steps.len(), &format!("{lane} activity")),
            format_name_list(steps.iter().map(|step| step.name())),
        );
        // Repeated start-ups are reported by a separate, more specific finding.
        let iter_net_durations = || {
            steps.iter().map(|step| step.duration() - step.sum_state_time(ActivityState::Starting))
        };
        Some(Finding::new(
            FindingKind::SequentialActivities,
            iter_net_durations().sum::<Seconds>() - iter_net_durations().max()?,
            evidence,
        ))
    };
    steps.chunk_by(|a, b| get_lane(a) == get_lane(b)).filter_map(check_sequence).collect()
}
