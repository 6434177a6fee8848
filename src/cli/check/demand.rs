//! Estimates the daemon's API calls per minute, and compares them with its quota.

use itertools::Itertools;
use jiff::Timestamp;

use super::result::{CheckResult, Severity};
use super::workspace::WorkspaceCheck;
use crate::analysis::deadline;
use crate::config::Config;
use crate::fabric::Priority;
use crate::model::{Run, RunDetail, Seconds};

const DAY: Seconds = Seconds::from_days(1);
const MINUTES_PER_DAY: f64 = 1_440.0;
const ACTIVITIES_PER_PAGE: usize = 100;
/// The session, its application, its jobs and its core usage.
const CALLS_PER_SESSION: usize = 4;
/// Without monitoring, a pipeline is listed when its run is due, and about twice more until it
/// ends.
const LISTINGS_PER_RUN: usize = 3;
/// Its pipelines, and its databases or its warehouses. `sources.spark_sessions` adds one.
const LISTINGS_PER_WORKSPACE: usize = 2;
/// Fabric lists this many finished runs of a pipeline.
const MAX_LISTED_RUNS: usize = 100;
/// The rest of the quota is reserved for history, forecasts, audits and peak hours.
const MAX_QUOTA_SHARE: f64 = 0.7;

/// The inputs of one workspace's API call estimate.
#[derive(Clone, Copy, Default)]
pub struct WorkspaceDemand {
    runs_per_day: f64,
    calls_per_run: usize,
}

impl WorkspaceDemand {
    /// `sample` is assumed to be representative of all of the workspace's runs.
    pub fn new(runs_per_day: f64, uses_monitoring: bool, sample: &RunDetail) -> Self {
        let page_count = sample.activities.len().div_ceil(ACTIVITIES_PER_PAGE).max(1);
        let session_count = sample
            .activities
            .iter()
            .filter_map(|activity| activity.spark_output()?.session)
            .unique()
            .count();
        let listing_count = if uses_monitoring { 0 } else { LISTINGS_PER_RUN };
        Self {
            runs_per_day,
            calls_per_run: page_count + session_count * CALLS_PER_SESSION + listing_count,
        }
    }
}

/// Estimates a pipeline's runs per day from `listed_runs`, which may cover less than a day.
pub fn estimate_runs_per_day(listed_runs: &[Run], now: Timestamp) -> f64 {
    let recent_starts = listed_runs
        .iter()
        .filter_map(|run| run.start)
        .filter(|&start| start >= now - DAY)
        .collect_vec();
    let truncated_at =
        recent_starts.iter().min().filter(|_| recent_starts.len() >= MAX_LISTED_RUNS);
    let covered_period = truncated_at.map_or(DAY, |&oldest_start| {
        Seconds::between(oldest_start, now).max(Seconds::from_minutes(1))
    });
    recent_starts.len() as f64 * DAY.as_f64() / covered_period.as_f64()
}

/// Collects the listing period of each pipeline that has a deadline.
fn collect_listing_periods(config: &Config, workspace_checks: &[WorkspaceCheck]) -> Vec<Seconds> {
    let mut periods = Vec::new();
    for WorkspaceCheck { workspace, pipelines, .. } in workspace_checks {
        let deadlines = (config.deadlines.iter())
            .filter(|rule| rule.workspace.matches(workspace.id.0, &workspace.name))
            .collect_vec();
        periods.extend(pipelines.iter().flatten().filter_map(|pipeline| {
            let matching_rules = deadlines
                .iter()
                .filter(|rule| rule.pipeline.matches(pipeline.id.0, &pipeline.name));
            matching_rules.map(|rule| deadline::get_listing_period(rule)).min()
        }));
    }
    periods
}

pub fn check_quota(config: &Config, workspace_checks: &[WorkspaceCheck]) -> CheckResult {
    let listing_count = LISTINGS_PER_WORKSPACE + usize::from(config.sources.spark_sessions);
    let discovery_call_count = (1 + workspace_checks.len() * listing_count) as f64;
    let discovery_rate = discovery_call_count * 60.0 / config.poll.discovery.as_f64().max(1.0);
    let iter_demands = || workspace_checks.iter().map(|workspace| workspace.demand);
    let runs_per_day: f64 = iter_demands().map(|demand| demand.runs_per_day).sum();
    let detail_rate =
        iter_demands().map(|demand| demand.runs_per_day * demand.calls_per_run as f64).sum::<f64>()
            / MINUTES_PER_DAY;
    let periods = collect_listing_periods(config, workspace_checks);
    let (deadline_count, listing_rate) =
        (periods.len(), deadline::compute_listings_per_minute(periods));
    let (total_rate, quota) =
        (discovery_rate + detail_rate + listing_rate, config.fabric.requests_per_minute);
    let guaranteed_rate = f64::from(quota) * Priority::DeadlineListing.compute_guaranteed_share();

    let result = if listing_rate > guaranteed_rate {
        CheckResult::new(
            Severity::Warning,
            format!(
                "The quota guarantees deadlines {guaranteed_rate:.0} listings a minute, and they need \
                 {listing_rate:.0} if their runs overlap, so some may become `unknown` and page"
            ),
            "Raise fabric.requests_per_minute (Fabric allows about 200) or the deadlines' \
             stale_after, or shard with an identity for each shard",
        )
    } else if total_rate <= f64::from(quota) * MAX_QUOTA_SHARE {
        CheckResult::ok("")
    } else {
        CheckResult::new(
            Severity::Warning,
            "The demand leaves too little quota for peak hours, so runs will be read late",
            "Turn on monitoring, select fewer workspaces, raise fabric.requests_per_minute (Fabric \
             allows about 200), or shard with an identity for each shard",
        )
    };
    let deadline_clause = match deadline_count {
        0 => String::new(),
        1 => format!(", {listing_rate:.1} while 1 deadline run is in progress"),
        count => format!(", {listing_rate:.1} while {count} deadline runs are in progress"),
    };
    result.with_note(format_args!(
        "a demand of about {total_rate:.1} calls a minute against {quota}: {detail_rate:.1} for \
         {runs_per_day:.0} runs a day, {discovery_rate:.1} for discovery{deadline_clause}"
    ))
}
