//! A paused capacity is a normal state. It pages only when a run is overdue or its outcome unknown.

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{
    Access, Api, Monitoring, Pipeline, RunScript, Schedule, Step, Workspace,
};
use jiff::Timestamp;

use super::child_runs::STRICT_DEADLINE;
use super::end_to_end::{
    build_nightly_tenant, collect_state_changes, scrape_state, start_nightly_harness,
};
use super::fixture::parse_time;
use test_support::fault_injection::{Fault, FaultInjector, FaultRule};
use test_support::{HarnessBuilder, TestHarness};

fn set_access(harness: &TestHarness, access: Access) {
    harness.simulator.update_tenant(|tenant| {
        tenant.set_access(tenant.find_workspace("Finance").unwrap(), access)
    });
}

async fn get_paused_gauge(harness: &mut TestHarness) -> Option<f64> {
    harness
        .scrape_metrics()
        .await
        .get_value("fabric_workspace_capacity_paused", &[("workspace", "Finance")])
}

async fn get_urgent_from(harness: &mut TestHarness) -> Timestamp {
    let metric_name = "fabric_pipeline_deadline_urgent_from_timestamp_seconds";
    Timestamp::from_second(
        harness.scrape_metrics().await.get_value(metric_name, &[]).unwrap() as i64
    )
    .unwrap()
}

fn get_reason(harness: &TestHarness) -> String {
    harness.exporter.state.alerts().unwrap().deadlines[0].status.reason.clone()
}

#[tokio::test]
async fn pause_after_run_sets_paused_gauge_and_no_source_is_down() {
    for monitoring in [Monitoring::None, Monitoring::Item] {
        let (mut harness, _) = start_nightly_harness(monitoring, |_, _| {}).await;
        harness.run_until(parse_time("05:40")).await;
        assert_eq!(get_paused_gauge(&mut harness).await, Some(0.0));
        set_access(&harness, Access::Paused);
        harness.run_until(parse_time("06:00")).await;
        harness.restart_after(Seconds::from_minutes(1));
        harness.run_until(parse_time("06:30")).await;
        let request_count = harness.simulator.count_all_requests();
        assert_eq!(collect_state_changes(&mut harness, "07:00").await.0, ["met"]);
        let request_count = harness.simulator.count_all_requests() - request_count;
        assert!(request_count <= 2 * 60, "{request_count} requests in 60 poll intervals");
        assert_eq!(get_paused_gauge(&mut harness).await, Some(1.0));
        assert_eq!(
            harness.scrape_metrics().await.select_samples("fabric_exporter_source_up", &[]).len(),
            0
        );

        set_access(&harness, Access::Open);
        harness.run_for(Seconds::from_minutes(3)).await;
        assert_eq!(get_paused_gauge(&mut harness).await, Some(0.0));
        let scrape = harness.scrape_metrics().await;
        assert_eq!(scrape.get_value("fabric_exporter_source_up", &[("source", "runs")]), Some(1.0));
    }
}

#[tokio::test]
async fn run_overdue_during_pause_is_not_started_and_reason_names_pause() {
    let (mut harness, _) = start_nightly_harness(Monitoring::Item, |tenant, pipeline| {
        tenant.skip_run(pipeline, parse_time("05:00"))
    })
    .await;
    set_access(&harness, Access::Paused);
    let (states, change_times) = collect_state_changes(&mut harness, "06:05").await;
    assert_eq!(states, ["met", "waiting", "not_started", "at_risk", "missed"]);
    assert!(change_times[2] <= parse_time("05:11"), "{}", change_times[2]);
    assert!(get_reason(&harness).contains("capacity is paused"), "{}", get_reason(&harness));
    set_access(&harness, Access::Open);
    assert_eq!(collect_state_changes(&mut harness, "06:10").await.0, ["missed"]);
}

#[tokio::test]
async fn run_last_seen_in_progress_is_unknown_and_urgent() {
    let (mut harness, _) = start_nightly_harness(Monitoring::None, |_, _| {}).await;
    harness.run_until(parse_time("05:10")).await;
    set_access(&harness, Access::Paused);
    assert_eq!(collect_state_changes(&mut harness, "06:05").await.0, ["running", "unknown"]);
    assert_eq!(get_urgent_from(&mut harness).await, parse_time("05:00"));
    assert!(get_reason(&harness).contains("capacity is paused"), "{}", get_reason(&harness));
}

#[tokio::test]
async fn completed_run_with_unread_activities_is_not_urgent_and_is_checked_on_resume() {
    for (step, expected) in [
        (Step::new_sql("Merge", 60.0), "met"),
        (Step::new_sql("Merge", 60.0).with_failure(), "missed"),
    ] {
        let (mut tenant, other_pipeline) = build_nightly_tenant(Monitoring::None, "04:00");
        tenant.rename_pipeline(other_pipeline, "other");
        let pipeline = Pipeline::new("load", vec![step]).schedule(Schedule::new_daily(&["05:30"]));
        tenant.add_pipeline(other_pipeline.workspace, pipeline);
        let config = format!("poll: {{settle: 3m}}\n{STRICT_DEADLINE}");
        let mut harness = HarnessBuilder::new(tenant, parse_time("05:25"), &config)
            .without_rate_limits()
            .start_harness()
            .await;
        harness.run_until(parse_time("05:33")).await;
        set_access(&harness, Access::Paused);
        assert_eq!(collect_state_changes(&mut harness, "06:30").await.0, ["running", "unknown"]);
        assert_eq!(
            get_urgent_from(&mut harness).await,
            parse_time("21 05:30"),
            "when the next window opens"
        );

        set_access(&harness, Access::Open);
        harness.run_for(Seconds::from_minutes(2)).await;
        assert_eq!(scrape_state(&mut harness).await, expected);
    }
}

#[tokio::test]
async fn outage_during_pause_is_reported_as_outage() {
    let (mut harness, _) = start_nightly_harness(Monitoring::None, |_, _| {}).await;
    set_access(&harness, Access::Paused);
    harness.run_until(parse_time("04:55")).await;
    set_access(&harness, Access::Forbidden);
    assert_eq!(collect_state_changes(&mut harness, "05:20").await.0, ["met", "waiting", "unknown"]);
    assert_eq!(get_paused_gauge(&mut harness).await, None);
    let scrape = harness.scrape_metrics().await;
    assert_eq!(scrape.get_value("fabric_exporter_source_up", &[("source", "runs")]), Some(0.0));
}

#[tokio::test]
async fn pause_is_detected_from_any_api() {
    for route in ["jobs/instances", "queryactivityruns", "type=DataPipeline", "livySessions"] {
        let builder = HarnessBuilder::new(
            build_nightly_tenant(Monitoring::None, "19 00:00").0,
            parse_time("04:58"),
            "",
        );
        let (mut harness, fault_injector) = builder.start_with_fault_injector().await;
        harness.run_until(parse_time("05:10")).await;
        let required_substrings = vec![route.to_owned()];
        fault_injector.set_rule(Some(FaultRule {
            fault: Fault::CapacityPaused,
            required_substrings,
            probability: 1.0,
        }));
        harness.run_until(parse_time("05:30")).await;
        assert_eq!(get_paused_gauge(&mut harness).await, Some(1.0), "{route}");
        let request_count = harness.simulator.count_all_requests();
        harness.run_until(parse_time("05:40")).await;
        let request_count = harness.simulator.count_all_requests() - request_count;
        assert!(request_count <= 6, "{request_count} requests for 5 probes of {route}");
    }
}

#[tokio::test]
async fn child_on_other_paused_capacity_is_not_urgent_and_is_checked_on_resume() {
    let (mut tenant, other_pipeline) = build_nightly_tenant(Monitoring::None, "04:00");
    tenant.rename_pipeline(other_pipeline, "other");
    let sales_workspace = tenant.add_workspace(Workspace::new("Sales"));
    let child = tenant
        .add_pipeline(sales_workspace, Pipeline::new("child", vec![Step::new_sql("Merge", 60.0)]));
    let pipeline = Pipeline::new("load", vec![Step::new_invoke_pipeline("Invoke", child)]);
    tenant
        .add_pipeline(other_pipeline.workspace, pipeline.schedule(Schedule::new_daily(&["05:30"])));
    let config = format!("workspaces: [Finance]\npoll: {{settle: 3m}}\n{STRICT_DEADLINE}");
    let mut harness = HarnessBuilder::new(tenant, parse_time("05:25"), &config)
        .without_rate_limits()
        .start_harness()
        .await;
    harness.run_until(parse_time("05:33")).await;
    harness.simulator.update_tenant(|tenant| tenant.set_access(sales_workspace, Access::Paused));
    assert_eq!(collect_state_changes(&mut harness, "06:10").await.0, ["running", "unknown"]);
    assert_eq!(get_urgent_from(&mut harness).await, parse_time("21 05:30"));
    let scrape = harness.scrape_metrics().await;
    assert!(
        scrape
            .select_samples("fabric_exporter_source_up", &[])
            .iter()
            .all(|sample| sample.value == 1.0)
    );

    harness.simulator.update_tenant(|tenant| tenant.set_access(sales_workspace, Access::Open));
    harness.run_for(Seconds::from_minutes(3)).await;
    assert_eq!(scrape_state(&mut harness).await, "met");
}

#[tokio::test]
async fn reload_during_pause_keeps_pause_and_probe_schedule() {
    let (mut harness, _) = start_nightly_harness(Monitoring::None, |_, _| {}).await;
    set_access(&harness, Access::Paused);
    harness.run_until(parse_time("04:55:10")).await;
    harness.scrape_metrics().await;
    let request_count = harness.simulator.count_requests_to(Api::JobInstances);
    harness.reload_config();
    harness.run_for(Seconds::ZERO).await;
    assert_eq!(harness.simulator.count_requests_to(Api::JobInstances), request_count);
    assert_eq!(get_paused_gauge(&mut harness).await, Some(1.0));

    set_access(&harness, Access::Open);
    harness.run_for(Seconds::from_minutes(1)).await;
    assert_eq!(get_paused_gauge(&mut harness).await, Some(0.0));
}

#[tokio::test]
async fn reload_during_partial_pause_does_not_suspend_run_listings() {
    let builder = HarnessBuilder::new(
        build_nightly_tenant(Monitoring::None, "19 00:00").0,
        parse_time("04:40"),
        STRICT_DEADLINE,
    );
    let (mut harness, fault_injector) =
        builder.without_rate_limits().start_with_fault_injector().await;
    harness.run_until(parse_time("05:01")).await;
    let required_substrings = vec!["queryactivityruns".to_owned()];
    fault_injector.set_rule(Some(FaultRule {
        fault: Fault::CapacityPaused,
        required_substrings,
        probability: 1.0,
    }));
    harness.run_until(parse_time("05:08")).await;
    assert_eq!(get_paused_gauge(&mut harness).await, Some(1.0));
    for end_time in ["05:11", "05:14", "05:17"] {
        harness.reload_config();
        harness.run_for(Seconds::ZERO).await;
        assert_eq!(collect_state_changes(&mut harness, end_time).await.0, ["running"]);
    }
}

#[tokio::test]
async fn deadline_added_during_pause_shortens_probe_interval() {
    // At this poll interval, a workspace without deadlines is probed every 16 minutes.
    let (config, (tenant, _)) =
        ("poll: {interval: 4m}", build_nightly_tenant(Monitoring::None, "19 00:00"));
    let mut harness = HarnessBuilder::new(tenant, parse_time("04:50"), config)
        .without_rate_limits()
        .start_harness()
        .await;
    harness.run_until(parse_time("04:52")).await;
    set_access(&harness, Access::Paused);
    harness.restart_after(Seconds::from_minutes(5));
    harness.run_until(parse_time("04:59")).await;
    assert_eq!(get_paused_gauge(&mut harness).await, Some(1.0));
    set_access(&harness, Access::Open);
    harness.restart_with_config(STRICT_DEADLINE);
    harness.run_until(parse_time("05:03")).await;
    assert_eq!(collect_state_changes(&mut harness, "05:15").await.0, ["running"]);
}

#[tokio::test]
async fn resume_is_detected_while_other_apis_fail() {
    let builder = HarnessBuilder::new(
        build_nightly_tenant(Monitoring::None, "19 00:00").0,
        parse_time("04:40"),
        STRICT_DEADLINE,
    );
    let (mut harness, fault_injector) = builder.start_with_fault_injector().await;
    harness.run_until(parse_time("04:42")).await;
    set_access(&harness, Access::Paused);
    harness.run_until(parse_time("04:50")).await;
    let required_substrings = vec!["type=DataPipeline".to_owned()];
    fault_injector.set_rule(Some(FaultRule {
        fault: Fault::CapacityOverloaded,
        required_substrings,
        probability: 1.0,
    }));
    set_access(&harness, Access::Open);
    harness.run_for(Seconds::new(31)).await;
    assert_ne!(get_paused_gauge(&mut harness).await, Some(1.0));
}

/// Starts an exporter and runs it to 03:10, after which only Kusto queries report a pause.
async fn start_with_paused_eventhouse() -> (TestHarness, FaultInjector) {
    let config = "workspaces: [{name: Finance, source: monitoring}]";
    let builder = HarnessBuilder::new(
        build_nightly_tenant(Monitoring::Item, "19 00:00").0,
        parse_time("03:00"),
        config,
    );
    let (mut harness, fault_injector) = builder.start_with_fault_injector().await;
    harness.run_until(parse_time("03:10")).await;
    let required_substrings = vec!["rest/query".to_owned()];
    fault_injector.set_rule(Some(FaultRule {
        fault: Fault::CapacityPaused,
        required_substrings,
        probability: 1.0,
    }));
    (harness, fault_injector)
}

#[tokio::test]
async fn eventhouse_on_other_paused_capacity_triggers_few_probes() {
    let (mut harness, _) = start_with_paused_eventhouse().await;
    let request_count = harness.simulator.count_requests_to(Api::JobInstances);
    harness.run_until(parse_time("03:30")).await;
    let probe_count = harness.simulator.count_requests_to(Api::JobInstances) - request_count;
    // One for every tenth of 41 event queries, from the first, and one for the Warehouse query.
    assert!((1..=6).contains(&probe_count), "{probe_count} probes in 20 minutes");
}

#[tokio::test]
async fn negative_probe_does_not_delay_detection_of_next_pause() {
    let (mut harness, fault_injector) = start_with_paused_eventhouse().await;
    harness.run_until(parse_time("03:11")).await;
    fault_injector.set_rule(None);
    harness.run_until(parse_time("03:12")).await;
    assert_eq!(get_paused_gauge(&mut harness).await, Some(0.0));

    set_access(&harness, Access::Paused);
    harness.run_until(parse_time("03:14")).await;
    assert_eq!(get_paused_gauge(&mut harness).await, Some(1.0));
}

#[tokio::test]
async fn run_before_window_gets_no_activity_check() {
    let (mut tenant, other_pipeline) = build_nightly_tenant(Monitoring::None, "19 00:00");
    tenant.rename_pipeline(other_pipeline, "other");
    let sales_workspace = tenant.add_workspace(Workspace::new("Sales"));
    tenant.set_access(sales_workspace, Access::Forbidden);
    let child = tenant
        .add_pipeline(sales_workspace, Pipeline::new("child", vec![Step::new_sql("Merge", 60.0)]));
    let pipeline = Pipeline::new("load", vec![Step::new_invoke_pipeline("Invoke", child)]);
    let pipeline = tenant
        .add_pipeline(other_pipeline.workspace, pipeline.schedule(Schedule::new_daily(&["05:30"])));
    tenant.skip_run(pipeline, parse_time("05:30"));
    tenant.add_run(pipeline, RunScript::new_manual(parse_time("19 23:00")));
    let config = format!("workspaces: [Finance]\n{STRICT_DEADLINE}");
    let mut harness = HarnessBuilder::new(tenant, parse_time("05:31"), &config)
        .without_rate_limits()
        .start_harness()
        .await;
    harness.run_until(parse_time("05:36")).await;
    let scrape = harness.scrape_metrics().await;
    assert_eq!(
        scrape.get_value("fabric_exporter_source_up", &[("source", "activities")]),
        Some(1.0)
    );
}
