//! Findings for a late start.

use crate::analysis::findings::{
    CapacityLoad, CapacityPressure, Finding, FindingKind, RunAnalysis,
};
use crate::format::format_utc_time;
use crate::model::{Interval, Run, RunStatus, Seconds};

/// A run that starts within this time of the previous run's end was waiting for that run.
const BLOCKING_TOLERANCE: Seconds = Seconds::from_minutes(2);
/// A start delay of this length is reported regardless of the run's duration.
const ALWAYS_REPORTED_DELAY: Seconds = Seconds::from_minutes(5);

pub(super) fn collect_findings(analysis: &RunAnalysis) -> Vec<Finding> {
    let is_late = |delay: &Interval| {
        analysis.is_significant_saving(delay.duration())
            || delay.duration() >= ALWAYS_REPORTED_DELAY
    };
    analysis
        .get_delay_interval()
        .filter(is_late)
        .map(|delay| build_late_start_finding(analysis, delay))
        .into_iter()
        .collect()
}

fn build_late_start_finding(analysis: &RunAnalysis, delay: Interval) -> Finding {
    let mut evidence = format!(
        "The run was scheduled for {} and started {} late.",
        format_utc_time(delay.start),
        delay.duration()
    );

    let other_runs = analysis
        .context
        .adjacent_runs
        .iter()
        .filter(|other_run| analysis.run.is_none_or(|run| run.id != other_run.id));
    let overlaps = other_runs.filter_map(|other_run| {
        Some((other_run, get_active_interval(other_run)?.intersect(delay)?))
    });
    let latest_overlap = overlaps.max_by_key(|(_, overlap)| overlap.end);
    let mut was_blocked = false;
    if let Some((other_run, overlap)) = latest_overlap {
        // A run that continued long after this run's start did not block it.
        was_blocked = other_run.end.is_some_and(|end| {
            Interval::new(delay.end - BLOCKING_TOLERANCE, delay.end + BLOCKING_TOLERANCE)
                .contains(end)
        });
        evidence += &format!(" Run {} of the same pipeline was still in progress", other_run.id);
        evidence += &match other_run.end {
            Some(end) => format!(" until {}.", format_utc_time(end)),
            None => format!(" for {} of that delay.", overlap.duration()),
        };
    }

    let load =
        CapacityLoad::from_readings(&analysis.context.capacity, &[delay].into_iter().collect());
    if let Some(load) = load {
        evidence += &format!(" During that time the capacity {}.", load.describe_load());
    }
    let kind = match load.map(|load| load.pressure) {
        _ if was_blocked => FindingKind::LateBehindRun,
        Some(CapacityPressure::Throttled) => FindingKind::LateOnThrottledCapacity,
        _ if latest_overlap.is_some() => FindingKind::LateBehindRun,
        Some(CapacityPressure::Spare) => FindingKind::LateOnSpareCapacity,
        Some(CapacityPressure::Inconclusive) | None => FindingKind::LateStart,
    };
    Finding::new(kind, delay.duration(), evidence)
}

fn get_active_interval(run: &Run) -> Option<Interval> {
    match run.status {
        RunStatus::NotStarted | RunStatus::Deduped => None,
        RunStatus::InProgress => run.start.map(Interval::from_start),
        _ => run.interval(),
    }
}
