//! Resolves each deadline to its pipelines, and computes their upcoming windows.

use itertools::Itertools;

use super::result::{CheckResult, Severity};
use super::workspace::WorkspaceCheck;
use super::{find_listed_workspace_settings, format_suggestion};
use crate::analysis::deadline::{Calendar, Window};
use crate::analysis::schedule::{
    depends_on_interval_clock, infer_interval_clock, with_interval_clock,
};
use crate::config::Config;
use crate::fabric::{FabricClient, ListedWorkspace};
use crate::model::policy::{DeadlineRule, DueTime};
use crate::model::{PipelineId, WorkspaceId};

const UPCOMING_WINDOW_COUNT: usize = 3;
/// Each pipeline costs one API call, and a glob can match thousands.
const MAX_PIPELINES_PER_DEADLINE: usize = 20;

/// The result for one deadline and pipeline, or for a deadline that matches no pipeline.
pub struct DeadlineCheck {
    pub subject: String,
    pub result: CheckResult,
    pub windows: Vec<String>,
}

pub async fn check_deadlines(
    client: &FabricClient,
    config: &Config,
    visible_workspaces: &[ListedWorkspace],
    workspace_checks: &[WorkspaceCheck],
) -> Vec<DeadlineCheck> {
    let mut checks = Vec::new();
    for deadline in &config.deadlines {
        let format_subject = |workspace: &str, pipeline: &str| {
            format!("{workspace}/{pipeline} ({})", deadline.label())
        };
        let build_rule_check = |result| {
            let subject = format_subject(deadline.workspace.as_str(), deadline.pipeline.as_str());
            DeadlineCheck { subject, result, windows: Vec::new() }
        };
        let matching_checks = workspace_checks
            .iter()
            .filter(|check| matches_workspace(deadline, &check.workspace))
            .collect_vec();
        let matching_pipelines = (matching_checks.iter())
            .flat_map(|check| {
                check.pipelines.iter().flatten().map(|pipeline| (&check.workspace, pipeline))
            })
            .filter(|(_, pipeline)| deadline.pipeline.matches(pipeline.id.0, &pipeline.name))
            .collect_vec();
        for (workspace, pipeline) in matching_pipelines.iter().take(MAX_PIPELINES_PER_DEADLINE) {
            let (result, windows) =
                check_windows(client, deadline, workspace.id, pipeline.id).await;
            checks.push(DeadlineCheck {
                subject: format_subject(&workspace.name, &pipeline.name),
                result,
                windows,
            });
        }
        match matching_pipelines.len() {
            0 => checks.push(build_rule_check(diagnose_unmatched(
                config,
                deadline,
                visible_workspaces,
                &matching_checks,
            ))),
            1..=MAX_PIPELINES_PER_DEADLINE => {}
            match_count => {
                let message = format!(
                    "{} more matching pipelines were not checked",
                    match_count - MAX_PIPELINES_PER_DEADLINE
                );
                checks.push(build_rule_check(CheckResult::skipped(&message)));
            }
        }
    }
    checks
}

fn matches_workspace(deadline: &DeadlineRule, workspace: &ListedWorkspace) -> bool {
    deadline.workspace.matches(workspace.id.0, &workspace.name)
}

fn diagnose_unmatched(
    config: &Config,
    deadline: &DeadlineRule,
    visible_workspaces: &[ListedWorkspace],
    matching_checks: &[&WorkspaceCheck],
) -> CheckResult {
    let matching_workspaces = visible_workspaces
        .iter()
        .filter(|workspace| matches_workspace(deadline, workspace))
        .collect_vec();
    let watched_count = matching_workspaces
        .iter()
        .filter(|workspace| find_listed_workspace_settings(config, workspace).is_some())
        .count();
    let (message, hint) = if watched_count > matching_checks.len() {
        return CheckResult::skipped("not in this shard");
    } else if matching_checks.iter().any(|check| check.pipelines.is_none()) {
        return CheckResult::skipped("its workspace's pipelines cannot be listed");
    } else if matching_workspaces.is_empty() {
        let suggestion = format_suggestion(
            deadline.workspace.as_str(),
            visible_workspaces.iter().map(|workspace| &workspace.name),
        );
        let message =
            format!("No visible workspace matches \"{}\"{suggestion}", deadline.workspace);
        (
            message,
            "Correct the deadline's `workspace`, or give the identity the Viewer role in that workspace",
        )
    } else if watched_count == 0 {
        ("Its workspace is not monitored".to_owned(), "Add it to `workspaces` in the config")
    } else {
        let pipelines = matching_checks.iter().flat_map(|check| check.pipelines.iter().flatten());
        let suggestion =
            format_suggestion(deadline.pipeline.as_str(), pipelines.map(|pipeline| &pipeline.name));
        (
            format!("No pipeline matches \"{}\"{suggestion}", deadline.pipeline),
            "Correct the deadline's `pipeline`",
        )
    };
    CheckResult::new(Severity::Failure, message, hint)
}

async fn check_windows(
    client: &FabricClient,
    deadline: &DeadlineRule,
    workspace: WorkspaceId,
    pipeline: PipelineId,
) -> (CheckResult, Vec<String>) {
    let (mut schedules, is_partial) =
        match (deadline.due, client.list_schedules(workspace, pipeline).await) {
            (_, Ok(schedules)) => (schedules.items, schedules.unreadable_count > 0),
            (DueTime::By { starts: Some(_), .. }, Err(_)) => (Vec::new(), false),
            (_, Err(error)) => return (CheckResult::from_error(&error), Vec::new()),
        };
    if schedules.iter().any(|schedule| depends_on_interval_clock(schedule, client.now()))
        && let Ok(runs) = client.list_job_instances(workspace, pipeline).await
    {
        schedules = with_interval_clock(&schedules, infer_interval_clock(&schedules, &runs.items));
    }
    let upcoming_windows = Calendar::new(deadline, &schedules)
        .iter_upcoming_windows(client.now())
        .take(UPCOMING_WINDOW_COUNT)
        .collect_vec();
    let is_start_missing =
        upcoming_windows.is_empty() || upcoming_windows.iter().any(|window| window.opens.is_none());
    let result = if is_start_missing && is_partial {
        CheckResult::new(
            Severity::Failure,
            "The pipeline's schedule type is not supported, so the deadline state would be `misconfigured`",
            "Set `by` and `starts` on the deadline",
        )
    } else if is_start_missing {
        CheckResult::new(
            Severity::Failure,
            "No enabled schedule starts the pipeline in time, so the deadline state would be `misconfigured`",
            "Check its schedule and the deadline's `days`; if another trigger starts it, set `by` and `starts`",
        )
    } else {
        CheckResult::ok("")
    };
    (result, upcoming_windows.iter().map(|window| format_window(window, deadline)).collect())
}

fn format_window(window: &Window, deadline: &DeadlineRule) -> String {
    let format_local_time = |time: jiff::Timestamp| {
        time.to_zoned_datetime(deadline.timezone.clone()).strftime("%a %F %R %Z").to_string()
    };
    let start_text = window.opens.map_or_else(
        || "no start".to_owned(),
        |opens_at| format!("starts {}", format_local_time(opens_at)),
    );
    format!("{start_text}, due {}", format_local_time(window.due))
}
