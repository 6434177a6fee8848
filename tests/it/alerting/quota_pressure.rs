//! Many deadline runs in progress concurrently, without monitoring, at the default quota.

use std::sync::Arc;

use fabric_latency_exporter::alerting::{DeadlineStatus, State};
use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{
    Access, Monitoring, Pipeline, Schedule, Simulator, Step, Tenant, Workspace, WorkspaceRef,
};
use fabric_latency_exporter::state::AppState;
use jiff::Timestamp;

use super::fixture::parse_time;
use crate::fabric::check::{CommandOutput, create_test_directory};
use test_support::fault_injection::{Fault, FaultInjector, FaultRule};
use test_support::harness::ExporterComponents;
use test_support::process::wait_until;
use test_support::{HarnessBuilder, TestHarness};

/// 600 pipelines in 3 workspaces. The first `deadline_count` run from 05:00 for about 20 minutes.
fn build_tenant(deadline_count: usize) -> Tenant {
    let mut tenant = Tenant::new(9, parse_time("04:00"));
    let workspaces = ["A", "B", "C"]
        .map(|name| tenant.add_workspace(Workspace::new(name).monitoring(Monitoring::None)));
    for index in 0..600 {
        let prefix = if index < deadline_count { "critical" } else { "other" };
        let steps = vec![Step::new_sql("Merge", 1_200.0)];
        let pipeline = Pipeline::new(&format!("{prefix}_{index}"), steps).spread(0.02);
        let time = if index < deadline_count { "05:00" } else { "12:00" };
        tenant.add_pipeline(workspaces[index % 3], pipeline.schedule(Schedule::new_daily(&[time])));
    }
    tenant
}

/// Polls from the harness's time to `end` on a stepped clock. Every 15 seconds it calls
/// `on_evaluation` with the deadlines, and stops early if that returns true.
async fn observe_deadlines(
    harness: &TestHarness,
    end: &str,
    mut on_evaluation: impl FnMut(&[DeadlineStatus]) -> bool,
) {
    let ExporterComponents { mut poller, mut reporting, state } = ExporterComponents::new(
        &harness.config,
        &harness.ledger,
        &harness.clock.without_skipping(),
        AppState::default(),
    );
    while harness.now() < parse_time(end) {
        for _ in 0..15 {
            // The poller's timer uses real time, so `run_until` is restarted for each simulated
            // second.
            tokio::select! {
                biased;
                () = poller.run_until(Timestamp::MAX) => unreachable!("it runs until it is dropped"),
                () = advance_one_second(harness) => {}
            }
        }
        reporting.evaluate_and_publish().await;
        if on_evaluation(&state.alerts().unwrap().deadlines) {
            break;
        }
    }
}

/// Asserts that `expected_count` deadlines are all `met` by `end`, and none is `unknown` before.
async fn assert_all_met_and_never_unknown(harness: &TestHarness, expected_count: usize, end: &str) {
    let mut met_count = 0;
    observe_deadlines(harness, end, |deadlines| {
        for DeadlineStatus { status, .. } in deadlines {
            let is_expected = matches!(status.state, State::Waiting | State::Running | State::Met);
            assert!(is_expected, "at {}: {status:?}", harness.now());
        }
        met_count = deadlines.iter().filter(|entry| entry.status.state == State::Met).count();
        met_count == expected_count
    })
    .await;
    assert_eq!(met_count, expected_count);
}

const STRICT_DEADLINES: &str = "deadlines: [{pipeline: 'critical_*', by: '06:00', timezone: UTC, \
                                require: no_failed_activities}]";

#[tokio::test]
async fn three_hundred_deadline_runs_are_never_unknown_from_a_first_start() {
    let harness = HarnessBuilder::new(build_tenant(300), parse_time("05:01"), STRICT_DEADLINES)
        .start_harness()
        .await;
    assert_all_met_and_never_unknown(&harness, 300, "05:35").await;
}

/// Starts a tenant with a workspace for each of `pipeline_counts`. Its pipelines run `build_steps`
/// at 05:00. The quota is a tenth of the default, so each pipeline represents ten.
async fn start_scaled_harness(
    pipeline_counts: &[usize],
    build_steps: impl Fn(&mut Tenant, WorkspaceRef) -> Vec<Step>,
    config: &str,
) -> (TestHarness, Vec<WorkspaceRef>) {
    let (mut tenant, mut workspaces) = (Tenant::new(9, parse_time("04:00")), Vec::new());
    for (index, &pipeline_count) in pipeline_counts.iter().enumerate() {
        let workspace = Workspace::new(&format!("W{index}")).monitoring(Monitoring::None);
        let workspace = tenant.add_workspace(workspace);
        let steps = build_steps(&mut tenant, workspace);
        for index in 0..pipeline_count {
            let pipeline = Pipeline::new(&format!("critical_{index}"), steps.clone()).spread(0.0);
            tenant.add_pipeline(workspace, pipeline.schedule(Schedule::new_daily(&["05:00"])));
        }
        workspaces.push(workspace);
    }
    let mut builder = HarnessBuilder::new(tenant, parse_time("04:50"), config);
    builder.fabric_yaml += "requests_per_minute: 12, ";
    (builder.start_harness().await, workspaces)
}

#[tokio::test]
async fn forbidden_workspaces_do_not_starve_healthy_workspace() {
    let build_steps = |_: &mut Tenant, _| vec![Step::new_sql("Merge", 3_000.0)];
    let (harness, workspaces) =
        start_scaled_harness(&[24, 3, 3], build_steps, STRICT_DEADLINES).await;
    observe_deadlines(&harness, "05:25", |deadlines| {
        if harness.now() == parse_time("05:05") {
            for &workspace in &workspaces[1..] {
                harness
                    .simulator
                    .update_tenant(|tenant| tenant.set_access(workspace, Access::Forbidden));
            }
        }
        let mut healthy_deadlines = deadlines.iter().filter(|entry| entry.workspace == "W0");
        let unknown_deadline = healthy_deadlines.find(|entry| entry.status.state == State::Unknown);
        assert!(
            harness.now() < parse_time("05:05") || unknown_deadline.is_none(),
            "at {}: {unknown_deadline:?}",
            harness.now()
        );
        false
    })
    .await;
}

#[tokio::test]
async fn rate_limited_child_reads_do_not_make_parents_unknown() {
    let build_steps = |tenant: &mut Tenant, workspace| {
        let child = Pipeline::new("child", vec![Step::new_sql("Merge", 100.0)]);
        let body =
            vec![Step::new_execute_pipeline("Execute", tenant.add_pipeline(workspace, child))];
        vec![Step::new_for_each("Tables", 4, 4, body)]
    };
    let (harness, _) = start_scaled_harness(&[30], build_steps, STRICT_DEADLINES).await;
    assert_all_met_and_never_unknown(&harness, 30, "05:40").await;
}

/// A loop that invokes 55 child runs in a new workspace, which is more than one batch of a check.
fn build_remote_loop(tenant: &mut Tenant, workspace_name: &str) -> Vec<Step> {
    let remote_workspace = tenant.add_workspace(Workspace::new(workspace_name));
    let child = Pipeline::new("child", vec![Step::new_sql("Merge", 20.0)]);
    let body =
        vec![Step::new_invoke_pipeline("Invoke", tenant.add_pipeline(remote_workspace, child))];
    vec![Step::new_for_each("Tables", 55, 55, body)]
}

#[tokio::test]
async fn slowly_failing_check_becomes_unknown_on_time_while_others_progress() {
    let build_steps = |tenant: &mut Tenant, _| {
        let name = if tenant.find_workspace("Refused").is_none() { "Refused" } else { "Readable" };
        build_remote_loop(tenant, name)
    };
    let config = format!("workspaces: [W0, W1]\n{STRICT_DEADLINES}");
    let (harness, _) = start_scaled_harness(&[1, 3], build_steps, &config).await;
    harness.simulator.update_tenant(|tenant| {
        tenant.set_access(tenant.find_workspace("Refused").unwrap(), Access::Forbidden);
    });
    let mut state = None;
    // The run ends by 05:02, and has `stale_after` plus 2 minutes to be checked.
    observe_deadlines(&harness, "05:09", |deadlines| {
        let forbidden_deadline = deadlines.iter().find(|entry| entry.workspace == "W0");
        state = forbidden_deadline.map(|entry| entry.status.state);
        false
    })
    .await;
    assert_eq!(state, Some(State::Unknown));
}

#[tokio::test]
async fn children_on_capacity_resumed_after_due_time_do_not_page() {
    let build_steps = |tenant: &mut Tenant, _| build_remote_loop(tenant, "Remote");
    let config = format!("workspaces: [W0]\n{}", STRICT_DEADLINES.replace("06:00", "05:15"));
    let (harness, _) = start_scaled_harness(&[2], build_steps, &config).await;
    let set_access = |access| {
        harness.simulator.update_tenant(|tenant| {
            tenant.set_access(tenant.find_workspace("Remote").unwrap(), access)
        });
    };
    set_access(Access::Paused);
    let mut met_count = 0;
    observe_deadlines(&harness, "05:50", |deadlines| {
        if harness.now() == parse_time("05:25") {
            set_access(Access::Open);
        }
        for DeadlineStatus { status, .. } in
            deadlines.iter().filter(|_| harness.now() > parse_time("05:00"))
        {
            let is_urgent = status.state == State::Unknown && !status.awaits_resume;
            assert!(!is_urgent && !status.state.is_alerting(), "at {}: {status:?}", harness.now());
        }
        met_count = deadlines.iter().filter(|entry| entry.status.state == State::Met).count();
        harness.now() > parse_time("05:25") && met_count == 2
    })
    .await;
    assert_eq!(met_count, 2);
}

#[tokio::test]
async fn pause_of_many_workspaces_with_unread_activities_does_not_page() {
    let build_steps = |_: &mut Tenant, _| vec![Step::new_sql("Merge", 60.0)];
    let config = format!("poll: {{settle: 6m}}\n{STRICT_DEADLINES}");
    let config = config.replace("require:", "stale_after: 6m, require:");
    let (harness, workspaces) = start_scaled_harness(&[1; 15], build_steps, &config).await;
    let mut urgent_times = Vec::new();
    observe_deadlines(&harness, "05:35", |deadlines| {
        if harness.now() == parse_time("05:07") {
            for &workspace in &workspaces {
                harness
                    .simulator
                    .update_tenant(|tenant| tenant.set_access(workspace, Access::Paused));
            }
        }
        let statuses = deadlines.iter().map(|entry| &entry.status);
        let mut unknown_statuses = statuses.filter(|status| status.state == State::Unknown);
        let is_urgent =
            unknown_statuses.any(|status| status.get_urgent_time() <= Some(harness.now()));
        urgent_times.extend(is_urgent.then(|| harness.now()));
        false
    })
    .await;
    // The quota delays the detection of all pauses. The rules page after 5 urgent minutes.
    assert!(urgent_times.iter().all(|&time| time < parse_time("05:11")), "{urgent_times:?}");
}

/// Waits until the previous second's requests are complete and committed, then advances the clock.
async fn advance_one_second(harness: &TestHarness) {
    let mut request_count = None;
    while request_count.replace(harness.simulator.count_all_requests()) != request_count {
        for _ in 0..4 {
            harness.ledger.read(|_| Ok(())).await.unwrap();
            harness.ledger.write(|_| Ok(())).await.unwrap();
        }
    }
    harness.clock.set(harness.now() + Seconds::new(1));
}

#[tokio::test]
async fn spark_rate_limit_does_not_delay_deadline_polling() {
    let (tenant, _) = super::end_to_end::build_nightly_tenant(Monitoring::None, "04:00");
    let config = "deadlines: [{pipeline: load, by: '06:00', timezone: UTC}]";
    let fault_injector = FaultInjector::new(0);
    let required_substrings = vec!["livySessions".to_owned()];
    fault_injector.set_rule(Some(FaultRule {
        fault: Fault::RateLimit,
        required_substrings,
        probability: 1.0,
    }));
    let mut builder =
        HarnessBuilder::new(tenant, parse_time("05:00"), config).without_rate_limits();
    builder.middleware = fault_injector.build_middleware();
    let mut harness = builder.start_harness().await;
    while harness.now() < parse_time("05:15") {
        harness.run_for(Seconds::new(10)).await;
        let pipeline =
            harness.ledger.read_blocking(|reader| reader.list_pipelines()).unwrap().remove(0);
        let age = Seconds::between(pipeline.listed_at.unwrap(), harness.now());
        assert!(age <= Seconds::new(30), "last listed {age} before {}", harness.now());
    }
    assert!(fault_injector.injected_count() >= 2);
}

#[tokio::test]
async fn check_and_log_report_demand_above_quota() {
    let simulator =
        Simulator::start(build_tenant(150), Arc::new(|| parse_time("05:10"))).await.unwrap();
    simulator.update_tenant(|tenant| tenant.behavior.quotas = false);
    let build_directory = |stale_after| {
        let deadline = "pipeline: 'critical_*', starts: '00:00', by: '23:59', timezone: UTC";
        let config = format!("deadlines: [{{{deadline}, stale_after: {stale_after}}}]");
        let directory = create_test_directory(&simulator, &config);
        let config = std::fs::read_to_string(directory.join_path("config.yaml")).unwrap();
        directory.write_file("config.yaml", config.replace("minute: 1000000", "minute: 6000"));
        directory
    };
    // 150 pipelines, each listed every 0.8 of stale_after.
    let output = build_directory("5m").run_command(&["check"]).await;
    CommandOutput::from_output(output, 0)
        .assert_contains("37.5 while 150 deadline runs are in progress");

    let overloaded_directory = build_directory("1s");
    let output = overloaded_directory.run_command(&["check"]).await;
    CommandOutput::from_output(output, 0)
        .assert_contains("Quota: warning")
        .assert_contains("they need 11250");
    let exporter = overloaded_directory.start_exporter(&[]).await;
    let has_warning =
        async || exporter.read_log().contains("listings a minute, which").then_some(());
    wait_until("the warning about the quota", has_warning).await;
}
