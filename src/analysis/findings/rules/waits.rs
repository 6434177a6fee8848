//! Findings for Waits, polling, retries, gaps between activities, and overhead.

use std::collections::HashMap;

use itertools::Itertools;

use crate::analysis::breakdown::{ActivityState, Coverage};
use crate::analysis::findings::{
    ActivityEntry, Finding, FindingKind, IdleReason, IdleTime, RunAnalysis,
};
use crate::format::{format_count, format_name_list, quote_name};
use crate::model::{ActivityKind, Seconds};

pub(super) fn collect_findings(analysis: &RunAnalysis) -> Vec<Finding> {
    let idle_times = analysis.attribute_idle_time();
    let filter_by_reason =
        |reason| idle_times.iter().copied().filter(move |idle_time| idle_time.reason == reason);
    let (polling_waits, fixed_waits): (Vec<_>, Vec<_>) = filter_by_reason(IdleReason::Wait)
        .partition(|idle_time| {
            analysis.find_container(idle_time.entry, ActivityKind::Until).is_some()
        });

    let mut findings: Vec<_> = find_polling(analysis, &polling_waits).collect();
    findings.extend(find_fixed_waits(analysis, &fixed_waits));
    let unexplained_times = idle_times
        .iter()
        .filter(|idle_time| matches!(idle_time.reason, IdleReason::Control | IdleReason::Gap));
    findings.extend(find_gaps(&unexplained_times.copied().collect_vec()));
    findings.extend(find_overhead(analysis));
    findings.extend(analysis.iter_entries().filter_map(find_retries));
    findings.retain(|finding| {
        finding.seconds.is_some_and(|saving| analysis.is_significant_saving(saving))
    });
    findings
}

fn find_polling(
    analysis: &RunAnalysis,
    polling_waits: &[IdleTime],
) -> impl Iterator<Item = Finding> {
    let mut waits_by_loop: HashMap<usize, Vec<IdleTime>> = HashMap::new();
    for &idle_time in polling_waits {
        let loop_index = analysis
            .find_container(idle_time.entry, ActivityKind::Until)
            .map(|container| container.index);
        loop_index
            .into_iter()
            .for_each(|loop_index| waits_by_loop.entry(loop_index).or_default().push(idle_time));
    }
    analysis.iter_entries().filter_map(move |until_loop| {
        let idle_times = waits_by_loop.get(&until_loop.index)?;
        let (longest_wait, idle_duration) =
            (idle_times.first()?.entry, sum_idle_in_waits(analysis, idle_times));
        let evidence = format!(
            "{} took {}. It waited in {} {}, and no work activity was running for {idle_duration}.",
            quote_name(until_loop.name()),
            until_loop.totals.wall,
            quote_name(longest_wait.name()),
            format_count(longest_wait.totals.executions, "time"),
        );
        Some(
            Finding::new(FindingKind::Polling, idle_duration, evidence)
                .with_activity(until_loop.name()),
        )
    })
}

fn find_fixed_waits(analysis: &RunAnalysis, idle_times: &[IdleTime]) -> Option<Finding> {
    let (longest_wait, idle_duration) =
        (idle_times.first()?.entry, sum_idle_in_waits(analysis, idle_times));
    let wait_count: u64 =
        idle_times.iter().map(|idle_time| u64::from(idle_time.entry.totals.executions)).sum();
    let names = format_name_list(idle_times.iter().map(|idle_time| idle_time.entry.name()));
    let location = if wait_count == 1 {
        names
    } else {
        format!("{} ({names})", format_count(wait_count, "wait"))
    };
    let evidence = format!("No work activity was running for {idle_duration} during {location}.");
    Some(
        Finding::new(FindingKind::FixedWait, idle_duration, evidence)
            .with_activity(longest_wait.name()),
    )
}

fn find_gaps(idle_times: &[IdleTime]) -> Option<Finding> {
    let longest_gap = idle_times.first()?;
    let idle_duration: Seconds = idle_times.iter().map(|idle_time| idle_time.duration).sum();
    let evidence = format!(
        "No work activity, Wait or retry was running for {idle_duration}; {} of that was {} {}.",
        longest_gap.duration,
        if longest_gap.reason == IdleReason::Control { "inside" } else { "before" },
        quote_name(longest_gap.entry.name()),
    );
    Some(
        Finding::new(FindingKind::Gaps, idle_duration, evidence)
            .with_activity(longest_gap.entry.name()),
    )
}

fn find_overhead(analysis: &RunAnalysis) -> Option<Finding> {
    let evidence = format!("The run spent {}.", analysis.describe_overhead()?);
    Some(Finding::new(FindingKind::Overhead, analysis.summary.layers.overhead?, evidence))
}

fn find_retries(entry: ActivityEntry) -> Option<Finding> {
    let iter_executions = || entry.group.executions.iter();
    let failures = iter_executions().filter(|execution| execution.is_retried).collect_vec();
    if failures.is_empty() || !entry.group.kind().is_work() {
        return None;
    }
    let iter_waits = || iter_executions().filter_map(|execution| execution.get_retry_wait());
    let lost_time: Coverage =
        failures.iter().map(|execution| execution.interval).chain(iter_waits()).collect();
    let codes = failures.iter().filter_map(|execution| execution.activity.error_code.as_deref());
    let codes = Some(format_name_list(codes)).filter(|codes| !codes.is_empty());
    let evidence = format!(
        "{} was retried {}{}, with retry intervals of {} in total.",
        quote_name(entry.name()),
        format_count(failures.len(), "time"),
        codes.map_or_default(|codes| format!(" (error {codes})")),
        iter_waits().map(|wait| wait.duration()).sum::<Seconds>(),
    );
    Some(
        Finding::new(FindingKind::Retries, lost_time.total(), evidence).with_activity(entry.name()),
    )
}

/// The idle time in the union of the Waits of `idle_times`, so parallel Waits count once.
fn sum_idle_in_waits(analysis: &RunAnalysis, idle_times: &[IdleTime]) -> Seconds {
    let waits = idle_times.iter().flat_map(|idle_time| &idle_time.entry.group.executions);
    let waits: Coverage = waits.map(|wait| wait.interval).collect();
    analysis
        .timeline
        .profile
        .iter_state_intervals(ActivityState::Idle)
        .map(|gap| waits.measure_overlap(gap))
        .sum()
}
