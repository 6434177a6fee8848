//! The `check` command, against the simulated tenant.

use std::process::Output;
use std::sync::Arc;

use fabric_latency_exporter::simulator::{
    Access, CAPACITY_DATABASE, CAPACITY_FLAT_TABLE, Monitoring, Pipeline, Schedule, Simulator,
    Tenant, Workspace, shapes,
};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use test_support::mock::{MockServer, WORKSPACE, build_page, respond_error, respond_ok};
use test_support::process::TestDirectory;

/// Starts a simulator in which each workspace has `daily_load`, which runs notebooks at 05:00 UTC,
/// and `hourly`.
pub async fn start_simulator(workspaces: &[(&str, Monitoring, Access)]) -> Simulator {
    start_simulator_with_schedule(workspaces, Schedule::new_daily(&["05:00"])).await
}

/// Builds a schedule in which the current time is midway between two runs, so that run counts do
/// not depend on the time of day.
fn build_centered_schedule(minutes: u32) -> Schedule {
    let offset = SignedDuration::from_hours(48) - SignedDuration::from_mins(minutes.into()) / 2;
    Schedule::new_interval(minutes).with_start(Timestamp::now() - offset)
}

async fn start_simulator_with_schedule(
    workspaces: &[(&str, Monitoring, Access)],
    daily_schedule: Schedule,
) -> Simulator {
    let mut tenant = Tenant::new(1, Timestamp::now() - SignedDuration::from_hours(48));
    for &(name, monitoring, access) in workspaces {
        let workspace = tenant.add_workspace(Workspace::new(name).monitoring(monitoring));
        let daily_pipeline = Pipeline::new("daily_load", shapes::build_sequential_notebooks());
        tenant.add_pipeline(workspace, daily_pipeline.schedule(daily_schedule.clone()));
        let hourly_pipeline = Pipeline::new("hourly", shapes::build_ten_activities(true));
        tenant.add_pipeline(workspace, hourly_pipeline.schedule(build_centered_schedule(60)));
        tenant.set_access(workspace, access);
    }
    Simulator::start(tenant, Arc::new(Timestamp::now)).await.unwrap()
}

pub fn create_test_directory(simulator: &Simulator, yaml: &str) -> TestDirectory {
    let directory = TestDirectory::new(simulator.url(), yaml);
    directory.write_file("token", simulator.token());
    directory
}

/// A command's stdout and stderr, with column padding collapsed.
pub struct CommandOutput(pub String);

impl CommandOutput {
    #[track_caller]
    pub fn from_output(output: Output, expected_status: i32) -> Self {
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(expected_status), "{text}");
        Self(text.lines().map(|line| line.split_whitespace().join(" ")).join("\n"))
    }

    #[track_caller]
    pub fn assert_contains(&self, expected: &str) -> &Self {
        assert!(self.0.contains(expected), "{expected:?} is not in:\n{}", self.0);
        self
    }
}

async fn run_check(simulator: &Simulator, yaml: &str, expected_status: i32) -> CommandOutput {
    CommandOutput::from_output(
        create_test_directory(simulator, yaml).run_command(&["check"]).await,
        expected_status,
    )
}

const FINANCE: (&str, Monitoring, Access) = ("Finance", Monitoring::Legacy, Access::Open);

#[tokio::test]
async fn fallback_to_rest_is_explained_and_is_not_a_failure() {
    let simulator = start_simulator(&[
        FINANCE,
        ("HR", Monitoring::Item, Access::MonitoringForbidden),
        ("Sales", Monitoring::None, Access::Open),
    ])
    .await;
    (run_check(&simulator, "", 0).await)
        .assert_contains("Credentials: ok (token acquired with token_file)\n")
        .assert_contains("3 monitored)\n")
        .assert_contains("workspace pipelines runs schedules activities spark warehouse\n")
        .assert_contains("Finance ok (2) ok (monitoring) ok ok ok ")
        .assert_contains("HR ok (2) ok (rest) ok ok ok -\nSales ok (2) ok (rest) ok ok ok -\n")
        .assert_contains("Sales, runs: ok (rest)\nThe workspace has no monitoring database, so job instances are read")
        .assert_contains("HR, runs: ok (rest)\nThe Eventhouse answered 403")
        .assert_contains("Give the identity the Contributor role")
        .assert_contains("\nReady.");
}

#[tokio::test]
async fn database_in_another_workspace_is_found() {
    let simulator = start_simulator(&[FINANCE, ("Hub", Monitoring::None, Access::Open)]).await;
    simulator.update_tenant(|tenant| {
        let hub = tenant.find_workspace("Hub").unwrap();
        tenant.set_current_time(Timestamp::now() - SignedDuration::from_hours(5));
        tenant.set_monitoring(tenant.find_workspace("Finance").unwrap(), Monitoring::SentTo(hub));
    });
    run_check(&simulator, "workspaces: [{name: Finance, source: monitoring}]", 0)
        .await
        .assert_contains("ok (monitoring)");
}

#[tokio::test]
async fn stalled_database_is_reported() {
    let simulator =
        start_simulator_with_schedule(&[FINANCE], build_centered_schedule(24 * 60)).await;
    simulator.update_tenant(|tenant| {
        tenant.set_current_time(Timestamp::now() - SignedDuration::from_hours(30));
        tenant.set_collecting(tenant.find_workspace("Finance").unwrap(), false);
    });
    run_check(&simulator, "", 0)
        .await
        .assert_contains("warning (monitoring)")
        .assert_contains("check that it is collecting");
}

#[tokio::test]
async fn stalled_database_is_reported_when_only_one_of_many_pipelines_has_run() {
    let now = Timestamp::now();
    let mut tenant = Tenant::new(1, now - SignedDuration::from_hours(48));
    let finance = tenant.add_workspace(Workspace::new("Finance"));
    for index in 0..20 {
        let schedule = build_centered_schedule(if index == 17 { 60 } else { 24 * 60 });
        let pipeline = Pipeline::new(&format!("load_{index}"), shapes::build_short());
        tenant.add_pipeline(finance, pipeline.schedule(schedule));
    }
    tenant.set_current_time(now - SignedDuration::from_hours(3));
    tenant.set_collecting(finance, false);
    let simulator = Simulator::start(tenant, Arc::new(Timestamp::now)).await.unwrap();
    run_check(&simulator, "", 0)
        .await
        .assert_contains("warning (monitoring)")
        .assert_contains("check that it is collecting");
    run_check(&simulator, "workspaces: [{name: Finance, source: monitoring}]", 1)
        .await
        .assert_contains("FAILED (monitoring)");
}

#[tokio::test]
async fn newest_database_is_checked_after_a_migration() {
    for is_central in [false, true] {
        let hub = ("Hub", Monitoring::None, Access::Open);
        let simulator =
            start_simulator_with_schedule(&[FINANCE, hub], build_centered_schedule(24 * 60)).await;
        simulator.update_tenant(|tenant| {
            let [finance, hub] =
                ["Finance", "Hub"].map(|name| tenant.find_workspace(name).unwrap());
            let destination = if is_central { Monitoring::SentTo(hub) } else { Monitoring::Item };
            tenant.set_current_time(Timestamp::now() - SignedDuration::from_hours(30));
            tenant.migrate_monitoring(finance, destination, "Telemetry");
        });
        run_check(&simulator, "workspaces: [Finance]", 0)
            .await
            .assert_contains("Finance ok (2) ok (monitoring)");
    }
}

#[tokio::test]
async fn portal_interval_schedule_fails_only_a_deadline_without_starts() {
    let sales = ("Sales", Monitoring::None, Access::Open);
    let simulator =
        start_simulator_with_schedule(&[sales], Schedule::new_portal_interval(24 * 60)).await;
    run_check(&simulator, "", 0)
        .await
        .assert_contains("Sales, schedules: warning")
        .assert_contains("\"daily_load\"");
    let build_config = |starts| {
        format!("deadlines: [{{workspace: Sales, pipeline: daily_load, by: '06:00'{starts}}}]")
    };
    run_check(&simulator, &build_config(""), 1)
        .await
        .assert_contains(
            "daily_load (06:00): FAILED\nThe pipeline's schedule type is not supported",
        )
        .assert_contains("Set `by` and `starts`");
    run_check(&simulator, &build_config(", starts: '00:00'"), 0)
        .await
        .assert_contains("daily_load (06:00): ok");
}

#[tokio::test]
async fn workspace_without_capacity_or_pipelines_is_not_a_failure() {
    let mock = MockServer::start(|request| match request.path().rsplit('/').next().unwrap() {
        "workspaces" => {
            respond_ok(build_page([json!({"id": WORKSPACE, "displayName": "Reports"})]))
        }
        "items" => respond_ok(build_page([])),
        _ => respond_error(400, "WorkspaceHasNoCapacityAssigned"),
    })
    .await;
    CommandOutput::from_output(TestDirectory::new(&mock.url, "").run_command(&["check"]).await, 0)
        .assert_contains("Reports ok (0) ok (rest) - no finished run warning -");
}

#[tokio::test]
async fn each_failure_reports_its_message_and_hint() {
    let simulator = start_simulator(&[
        FINANCE,
        ("Closed", Monitoring::Legacy, Access::Forbidden),
        ("Paused", Monitoring::Legacy, Access::Paused),
        ("Sales", Monitoring::None, Access::Open),
    ])
    .await;
    let yaml = "workspaces: [Finanse, 'Dev*', Closed, Paused, {name: Sales, source: monitoring}]";
    (run_check(&simulator, yaml, 1).await)
        .assert_contains(
            "Config: FAILED\nNo visible workspace matches \"Finanse\" (did you mean \"Finance\"?)",
        )
        .assert_contains("Config: warning\nNo visible workspace matches \"Dev*\"")
        .assert_contains(
            "Closed FAILED - - - - -\nPaused FAILED - - - - -\nSales ok (2) FAILED (monitoring)",
        )
        .assert_contains(
            "403 InsufficientPrivileges.\nGive the identity the Viewer role in the workspace.",
        )
        .assert_contains("404 CapacityNotActive.\nThe workspace's capacity is paused: resume it.")
        .assert_contains("A workspace admin can turn on monitoring")
        .assert_contains("4 checks failed.");
}

#[tokio::test]
async fn rejected_token_and_empty_tenant_fail() {
    let simulator = start_simulator(&[]).await;
    run_check(&simulator, "", 1)
        .await
        .assert_contains("There is no workspace to monitor.\nGive the identity the Viewer role");

    let output = CommandOutput::from_output(
        TestDirectory::new(simulator.url(), "").run_command(&["check"]).await,
        1,
    );
    output
        .assert_contains("Workspaces: FAILED")
        .assert_contains("Service principals can call Fabric public APIs");
    assert!(!output.0.contains(TestDirectory::TOKEN));
}

#[tokio::test]
async fn deadline_check_prints_next_three_windows() {
    let yaml = "deadlines: [{workspace: Finance, pipeline: daily_load, by: '15:30', timezone: Asia/Tokyo}]";
    let output = run_check(&start_simulator(&[FINANCE]).await, yaml, 0).await;
    output.assert_contains("Deadline Finance/daily_load (15:30): ok\n");
    let windows = output.0.lines().filter(|line| line.starts_with("starts "));
    assert_eq!(
        windows
            .filter(|line| line.contains("14:00 JST, due") && line.ends_with("15:30 JST"))
            .count(),
        3
    );
}

#[tokio::test]
async fn unsatisfiable_deadline_fails() {
    let simulator = start_simulator(&[FINANCE, ("Sales", Monitoring::None, Access::Open)]).await;
    simulator.update_tenant(|tenant| {
        tenant.add_pipeline(
            tenant.find_workspace("Finance").unwrap(),
            Pipeline::new("by_hand", shapes::build_short()),
        )
    });
    let yaml = "workspaces: [Finance]\ndeadlines:
        - {workspace: Finance, pipeline: daily_laod, within: 1h}
        - {workspace: Finance, pipeline: by_hand, within: 1h}
        - {workspace: Sales, pipeline: hourly, within: 1h}";
    (run_check(&simulator, yaml, 1).await)
        .assert_contains("No pipeline matches \"daily_laod\" (did you mean \"daily_load\"?)")
        .assert_contains("by_hand (1h): FAILED\nNo enabled schedule starts the pipeline in time")
        .assert_contains("Sales/hourly (1h): FAILED\nIts workspace is not monitored")
        .assert_contains("3 checks failed.");
}

#[tokio::test]
async fn estimated_demand_is_compared_with_quota() {
    let simulator = start_simulator_with_schedule(
        &[("Sales", Monitoring::None, Access::Open)],
        build_centered_schedule(24 * 60),
    )
    .await;
    run_check(&simulator, "poll: {interval: 30s}", 0)
        .await
        .assert_contains("Quota: ok (a demand of about")
        .assert_contains("for 25 runs a day, 0.3 for discovery");

    // Four listings per second.
    let directory = create_test_directory(&simulator, "poll: {interval: 1s, discovery: 1s}");
    let mut command = directory.build_command(&["check"]);
    let output = command.env("FABRIC_EXPORTER_FABRIC__REQUESTS_PER_MINUTE", "300").output().await;
    CommandOutput::from_output(output.unwrap(), 0)
        .assert_contains("Quota: warning")
        .assert_contains("against 300")
        .assert_contains("240.0 for discovery");
}

#[tokio::test]
async fn configured_capacity_table_must_exist() {
    let simulator = start_simulator(&[FINANCE]).await;
    let build_config = |table| {
        format!(
            "capacity: {{uri: '{}', database: {CAPACITY_DATABASE}, table: {table}}}",
            simulator.url()
        )
    };
    run_check(&simulator, &build_config(CAPACITY_FLAT_TABLE), 0)
        .await
        .assert_contains("Capacity: ok (capacities with a recent reading: 1)");
    run_check(&simulator, &build_config("Misspelt"), 1)
        .await
        .assert_contains("Capacity: FAILED")
        .assert_contains("Check capacity.table");
}

#[tokio::test]
async fn terminal_escape_sequences_in_names_are_escaped() {
    let simulator = start_simulator(&[("a\x1b[2Jb", Monitoring::None, Access::Forbidden)]).await;
    run_check(&simulator, "", 1)
        .await
        .assert_contains("a\\u{1b}[2Jb FAILED")
        .assert_contains("a\\u{1b}[2Jb, pipelines");
}
