//! The `check` command: calls each API that the daemon uses once, and reports the results.

mod collection;
mod deadlines;
mod demand;
mod report;
mod result;
mod workspace;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context as _;
use futures_util::{StreamExt, stream};
use itertools::Itertools;
use serde_json::json;

use self::report::CheckReport;
use self::result::{CheckResult, Severity};
use self::workspace::{WorkspaceCheck, WorkspaceChecker};
use super::Context;
use super::terminal::{self, Spinner};
use crate::config::{self, Config, WorkspaceSettings, find_similar_name};
use crate::fabric::{ClientConfig, FabricClient, ListedWorkspace, ResponseRecorder};
use crate::model::{Clock, Interval, Seconds};

/// The maximum number of workspaces that are checked concurrently.
const MAX_CONCURRENCY: usize = 4;
/// How far back to search for a capacity reading.
const CAPACITY_LOOKBACK: Seconds = Seconds::from_minutes(10);

#[derive(clap::Args)]
pub struct Args {
    /// Also write the API responses to this file, for a bug report. Names, IDs and payloads are
    /// redacted
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
}

pub async fn run_check(args: Args, context: &Context) -> anyhow::Result<ExitCode> {
    let config = context.load_config()?;
    let recorder = args.bundle.is_some().then(Arc::<ResponseRecorder>::default);
    let mut report = CheckReport::default();
    run_all_checks(&config, context.clock(), recorder.clone(), &mut report).await;
    terminal::print_output(&report)?;
    if let Some((path, recorder)) = args.bundle.zip(recorder) {
        write_bundle(&path, &recorder)?;
    }
    Ok(if report.count_failures() == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Adds every check to `report`. It stops early if sign-in or the workspace listing fails.
async fn run_all_checks(
    config: &Config,
    clock: Clock,
    recorder: Option<Arc<ResponseRecorder>>,
    report: &mut CheckReport,
) {
    let spinner = Spinner::start("Signing in");
    let sign_in = async {
        let client = FabricClient::new(ClientConfig::from_config(config), clock)?;
        client.sign_in().await?;
        Ok(recorder.into_iter().fold(client, FabricClient::with_recorder))
    };
    let format_note =
        |client: &FabricClient| format!("token acquired with {}", client.auth_method());
    let Some(client) = report.record_step("Credentials", sign_in.await, format_note) else {
        return;
    };

    spinner.set_message("Listing workspaces");
    let listing = client.list_workspaces().await.map(|listing| listing.items);
    let format_note = |workspaces: &Vec<_>| {
        format!(
            "{} visible, {} monitored",
            workspaces.len(),
            list_monitored_workspaces(config, workspaces).len()
        )
    };
    let Some(visible_workspaces) = report.record_step("Workspaces", listing, format_note) else {
        return;
    };
    report.general_results.extend(
        check_workspace_rules(config, &visible_workspaces)
            .into_iter()
            .map(|result| ("Config", result)),
    );

    let monitored_workspaces = list_monitored_workspaces(config, &visible_workspaces);
    let checker =
        WorkspaceChecker { client: &client, config, visible_workspaces: &visible_workspaces };
    let mut checks = stream::iter(&monitored_workspaces)
        .map(|(workspace, settings)| checker.check_workspace(workspace, settings))
        .buffered(MAX_CONCURRENCY);
    let mut workspace_checks: Vec<WorkspaceCheck> = Vec::new();
    while let Some(check) = {
        spinner.set_message(format_args!(
            "Checking workspace {} of {}",
            workspace_checks.len() + 1,
            monitored_workspaces.len()
        ));
        checks.next().await
    } {
        workspace_checks.push(check);
    }

    spinner.set_message("Checking deadlines and evidence");
    if let Some(table) = &config.capacity {
        report.general_results.push(("Capacity", check_capacity(&client, table).await));
    }
    if !workspace_checks.is_empty() {
        report.general_results.push(("Quota", demand::check_quota(config, &workspace_checks)));
    }
    report.deadlines =
        deadlines::check_deadlines(&client, config, &visible_workspaces, &workspace_checks).await;
    report.workspaces = workspace_checks;
}

fn find_listed_workspace_settings<'a>(
    config: &'a Config,
    workspace: &ListedWorkspace,
) -> Option<&'a WorkspaceSettings> {
    config.find_monitored_settings(workspace.id, &workspace.name, workspace.is_shared)
}

/// Lists this shard's monitored workspaces, in config order.
fn list_monitored_workspaces<'a>(
    config: &'a Config,
    visible_workspaces: &'a [ListedWorkspace],
) -> Vec<(&'a ListedWorkspace, &'a WorkspaceSettings)> {
    let shard_workspaces =
        visible_workspaces.iter().filter(|workspace| config.shard.owns_workspace(workspace.id));
    shard_workspaces
        .filter_map(|workspace| {
            Some((workspace, find_listed_workspace_settings(config, workspace)?))
        })
        .sorted_by_key(|&(workspace, settings)| (settings.rank, &workspace.name))
        .collect()
}

/// Reports the entries of `workspaces` in the config that match no visible workspace.
fn check_workspace_rules(
    config: &Config,
    visible_workspaces: &[ListedWorkspace],
) -> Vec<CheckResult> {
    let grant_hint = "Give the identity the Viewer role in each workspace to monitor";
    let requested_names =
        config.workspaces.iter().filter(|rule| rule.settings.is_some()).map(|rule| &rule.name);
    let unmatched_names = requested_names.filter(|name| {
        !visible_workspaces.iter().any(|workspace| name.matches(workspace.id.0, &workspace.name))
    });
    let mut results = unmatched_names
        .map(|name| {
            // A glob may be intended for workspaces that do not exist yet.
            let severity = if name.as_str().contains(['*', '?']) {
                Severity::Warning
            } else {
                Severity::Failure
            };
            let suggestion = format_suggestion(
                name.as_str(),
                visible_workspaces.iter().map(|workspace| &workspace.name),
            );
            CheckResult::new(
                severity,
                format!("No visible workspace matches \"{name}\"{suggestion}"),
                grant_hint,
            )
        })
        .collect_vec();
    let has_failed = results.iter().any(|result| result.severity == Severity::Failure);
    if !has_failed
        && visible_workspaces
            .iter()
            .all(|workspace| find_listed_workspace_settings(config, workspace).is_none())
    {
        let hint = format!("{grant_hint}, and check `workspaces` in the config");
        results.push(CheckResult::new(Severity::Failure, "There is no workspace to monitor", hint));
    }
    results
}

/// Returns ` (did you mean "…"?)`, or an empty string if none of `names` is similar to `input`.
fn format_suggestion<'a>(input: &str, names: impl Iterator<Item = &'a String>) -> String {
    find_similar_name(input, names).map_or_default(|name| format!(" (did you mean \"{name}\"?)"))
}

/// An unreadable `table` is a failure, because the config names it. An empty one is a warning.
async fn check_capacity(client: &FabricClient, table: &config::CapacityConfig) -> CheckResult {
    match client
        .query_capacity_events(table, Interval::from_start(client.now() - CAPACITY_LOOKBACK))
        .await
    {
        Err(error) => CheckResult::from_error(&error),
        Ok((readings, _)) if readings.is_empty() => CheckResult::new(
            Severity::Warning,
            format!("The table in capacity.table has no reading from the last {CAPACITY_LOOKBACK}"),
            "Check its eventstream. A paused or completely idle capacity sends no events",
        ),
        Ok((readings, _)) => {
            let capacity_count = readings.iter().map(|reading| reading.capacity).unique().count();
            CheckResult::ok(format!("capacities with a recent reading: {capacity_count}"))
        }
    }
}

fn write_bundle(path: &Path, recorder: &ResponseRecorder) -> anyhow::Result<()> {
    let responses = recorder.list_responses();
    let bundle = json!({"exporter": env!("CARGO_PKG_VERSION"), "replies": responses});
    std::fs::write(path, format!("{bundle:#}\n"))
        .with_context(|| format!("cannot write the bundle to {}", path.display()))?;
    terminal::print_note(format_args!(
        "Wrote {} responses to {}. Names, IDs and payloads are redacted; times and counts are not.",
        responses.len(),
        path.display()
    ));
    Ok(())
}
