//! Faults that are too long or too large for a seeded schedule.

use fabric_latency_exporter::model::{RunId, Seconds};
use fabric_latency_exporter::simulator::{
    Access, Api, Monitoring, Pipeline, RunScript, Schedule, Step, Tenant, Workspace, shapes,
};
use jiff::SignedDuration;

use test_support::fault_injection::{Fault, FaultInjector, FaultRule};
use test_support::oracle::{assert_matches_oracle, sum_samples};
use test_support::process::wait_until;
use test_support::tenants::{START, build_single_pipeline_tenant, offset_start_by_minutes};
use test_support::{HarnessBuilder, TestHarness};

const RUNS_METRIC: &str = "fabric_pipeline_runs_total";

async fn start_harness(tenant: Tenant) -> (TestHarness, FaultInjector) {
    HarnessBuilder::new(tenant, START, "poll: {interval: 1m}")
        .without_rate_limits()
        .start_with_fault_injector()
        .await
}

fn build_rule(fault: Fault, route: &str) -> Option<FaultRule> {
    Some(FaultRule { fault, required_substrings: vec![route.to_owned()], probability: 1.0 })
}

async fn assert_all_counted(harness: &mut TestHarness) {
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..harness.now(),
    );
}

/// Builds a tenant with one run, at minute 1, that creates a high-concurrency session.
fn build_spark_tenant() -> Tenant {
    let (mut tenant, finance, _) =
        build_single_pipeline_tenant(Monitoring::Legacy, 60, Seconds::from_hours(1), START);
    let spark =
        tenant.add_pipeline(finance, Pipeline::new("spark", shapes::build_shared_session()));
    tenant.add_run(spark, RunScript::new_manual(offset_start_by_minutes(1)));
    tenant
}

#[tokio::test]
async fn one_day_of_downtime_loses_no_run() {
    for monitoring in [Monitoring::Legacy, Monitoring::None] {
        let (mut harness, _) = start_harness(
            build_single_pipeline_tenant(
                monitoring,
                20,
                Seconds::from_hours(1),
                offset_start_by_minutes(1440),
            )
            .0,
        )
        .await;
        harness.run_until(offset_start_by_minutes(10)).await;
        harness.restart_after(Seconds::from_days(1));
        harness.run_for(Seconds::from_minutes(20)).await;
        assert_all_counted(&mut harness).await;
    }
}

#[tokio::test]
async fn failed_requests_do_not_consume_detail_timeout() {
    let (mut harness, injector) = start_harness(build_spark_tenant()).await;
    injector.set_rule(build_rule(Fault::ServerError, "queryactivityruns"));
    harness.run_until(offset_start_by_minutes(600)).await;
    let source_up = harness
        .scrape_metrics()
        .await
        .get_value("fabric_exporter_source_up", &[("source", "activities")]);
    assert_eq!(source_up, Some(0.0));
    // The Spark APIs recover last.
    injector.set_rule(build_rule(Fault::ServerError, "livySessions"));
    harness.run_for(Seconds::from_minutes(14)).await;
    injector.set_rule(None);
    harness.run_for(Seconds::from_minutes(40)).await;
    assert_all_counted(&mut harness).await;
}

#[tokio::test]
async fn spark_outage_blocks_no_run_and_loses_no_session() {
    let (mut harness, injector) = start_harness(build_spark_tenant()).await;
    injector.set_rule(build_rule(Fault::ServerError, "livySessions"));
    harness.run_until(offset_start_by_minutes(180)).await;
    let (scrape, spark_label) = (harness.scrape_metrics().await, ("pipeline", "spark"));
    assert_eq!(
        scrape.get_value("fabric_pipeline_idle_share_ratio_count", &[spark_label]),
        Some(1.0)
    );
    assert_eq!(scrape.get_value("fabric_exporter_source_up", &[("source", "spark")]), Some(0.0));

    injector.set_rule(None);
    harness.run_for(Seconds::from_minutes(20)).await;
    assert_all_counted(&mut harness).await;
}

#[tokio::test]
async fn initially_missing_session_is_split_into_layers_later() {
    for route in ["livySessions/", "/applications/"] {
        let tenant = build_spark_tenant();
        let end = tenant.list_runs(offset_start_by_minutes(1)..offset_start_by_minutes(60))[0]
            .end
            .unwrap();
        let (mut harness, injector) = start_harness(tenant).await;
        injector.set_rule(build_rule(Fault::NotFound, route));
        harness.run_until(end + Seconds::from_minutes(6)).await;
        assert_eq!(
            sum_samples(
                &harness.scrape_metrics().await,
                "fabric_pipeline_idle_share_ratio_count",
                &[]
            ),
            1.0
        );
        injector.set_rule(None);
        harness.run_for(Seconds::from_minutes(20)).await;
        assert_all_counted(&mut harness).await;
    }
}

#[tokio::test]
async fn unresponsive_workspace_does_not_block_other_workspaces() {
    let (mut tenant, ..) =
        build_single_pipeline_tenant(Monitoring::None, 10, Seconds::from_hours(1), START);
    let unresponsive_id = tenant.add_workspace(Workspace::new("Silent")).id.to_string();
    let mut builder =
        HarnessBuilder::new(tenant, START, "poll: {interval: 200ms}").without_rate_limits();
    builder.fabric_yaml += "timeout: 10m, ";
    let (mut harness, injector) = builder.start_with_fault_injector().await;
    injector.set_rule(build_rule(Fault::Stall, &unresponsive_id));
    let check_job_instances_requested =
        async || (harness.simulator.count_requests_to(Api::JobInstances) > 0).then_some(());
    tokio::select! {
        () = harness.exporter.poller.run_until(offset_start_by_minutes(1)) => unreachable!("a request is still pending"),
        () = wait_until("Finance's job instances", check_job_instances_requested) => {}
    }
}

#[tokio::test]
async fn access_loss_before_session_end_loses_no_spark_phase() {
    for access in [Access::Forbidden, Access::Paused, Access::Hidden] {
        let tenant = build_spark_tenant();
        let (finance, run) = (
            tenant.find_workspace("Finance").unwrap(),
            &tenant.list_runs(offset_start_by_minutes(1)..offset_start_by_minutes(60))[0],
        );
        let (mut harness, _) = start_harness(tenant).await;
        harness.simulator.update_tenant(|tenant| tenant.behavior.eventhouse_lag = 0.0);
        harness.run_until(run.end.unwrap() + Seconds::new(90)).await;
        harness.simulator.update_tenant(|tenant| tenant.set_access(finance, access));
        harness.run_for(Seconds::from_hours(3)).await;
        harness.simulator.update_tenant(|tenant| tenant.set_access(finance, Access::Open));
        harness.run_for(Seconds::from_minutes(40)).await;
        assert_all_counted(&mut harness).await;
    }
}

#[tokio::test]
async fn run_without_activities_is_counted_with_unknown_layer() {
    let (mut harness, injector) = start_harness(build_spark_tenant()).await;
    injector.set_rule(build_rule(Fault::NoActivitiesYet, "queryactivityruns"));
    harness.run_until(offset_start_by_minutes(40)).await;
    let (scrape, expected_run) = (
        harness.scrape_metrics().await,
        &harness
            .simulator
            .tenant()
            .list_runs(offset_start_by_minutes(1)..offset_start_by_minutes(60))[0],
    );
    assert_eq!(sum_samples(&scrape, RUNS_METRIC, &[]), 1.0);
    assert_eq!(sum_samples(&scrape, "fabric_pipeline_idle_share_ratio_count", &[]), 0.0);
    let unknown_seconds =
        sum_samples(&scrape, "fabric_pipeline_layer_seconds_total", &[("layer", "unknown")]);
    assert_eq!(Some(unknown_seconds), expected_run.duration);
}

#[tokio::test]
async fn persistent_activity_404_marks_source_down() {
    let (mut harness, injector) = start_harness(build_spark_tenant()).await;
    injector.set_rule(build_rule(Fault::NotFound, "queryactivityruns"));
    harness.run_until(offset_start_by_minutes(40)).await;
    let source_up = harness
        .scrape_metrics()
        .await
        .get_value("fabric_exporter_source_up", &[("source", "activities")]);
    assert_eq!(source_up, Some(0.0));
}

#[tokio::test]
async fn forbidden_schedule_requests_back_off_exponentially() {
    let (mut harness, injector) = start_harness(
        build_single_pipeline_tenant(
            Monitoring::None,
            60,
            Seconds::from_hours(1),
            offset_start_by_minutes(600),
        )
        .0,
    )
    .await;
    injector.set_rule(build_rule(Fault::Forbidden, "/schedules"));
    harness.run_until(offset_start_by_minutes(600)).await;
    // Delays that double from 15 seconds exceed 10 hours at the twelfth attempt.
    assert_eq!(injector.injected_count(), 12);
}

#[tokio::test]
async fn unlisted_child_runs_are_fetched_after_transient_failures() {
    let (mut tenant, finance, load) =
        build_single_pipeline_tenant(Monitoring::Legacy, 60, Seconds::from_hours(1), START);
    let steps = ["First", "Second", "Third"].map(|name| Step::new_execute_pipeline(name, load));
    let parent = tenant.add_pipeline(finance, Pipeline::new("parent", steps.into()));
    let run_id = tenant.add_run(parent, RunScript::new_manual(offset_start_by_minutes(1)));
    let second_child_id = tenant.find_run(run_id).unwrap().children[1].to_string();
    let (mut harness, injector) = start_harness(tenant).await;
    injector.set_rule(build_rule(Fault::ServerError, &second_child_id));
    harness.run_until(offset_start_by_minutes(30)).await;
    injector.set_rule(None);
    harness.run_until(offset_start_by_minutes(60)).await;
    let detail = harness
        .ledger
        .read_blocking(|reader| reader.get_run_detail(RunId(run_id)))
        .unwrap()
        .unwrap();
    assert!(injector.injected_count() > 0);
    assert_eq!(detail.children.len(), 3);
}

#[tokio::test]
async fn unreadable_rows_trigger_listing_only_when_count_increases() {
    let (mut harness, injector) = start_harness(
        build_single_pipeline_tenant(Monitoring::Legacy, 60, Seconds::from_hours(2), START).0,
    )
    .await;
    harness.run_until(offset_start_by_minutes(5)).await;
    injector.set_rule(build_rule(Fault::UnreadableEntry, "ItemJobEventLogs"));
    harness.run_until(offset_start_by_minutes(14)).await;
    assert_eq!(harness.simulator.count_requests_to(Api::JobInstances), 1);
}

#[tokio::test]
async fn first_start_with_fast_clock_counts_from_clock_correction() {
    let (mut harness, _) = start_harness(
        build_single_pipeline_tenant(
            Monitoring::Legacy,
            10,
            Seconds::from_hours(1),
            offset_start_by_minutes(60),
        )
        .0,
    )
    .await;
    harness.set_skew(SignedDuration::from_hours(24 * 365));
    harness.restart_after(Seconds::ZERO);
    harness.run_for(Seconds::from_minutes(2)).await;
    harness.set_skew(SignedDuration::ZERO);
    harness.run_until(offset_start_by_minutes(10)).await;
    harness.restart_after(Seconds::from_minutes(60));
    harness.run_until(offset_start_by_minutes(90)).await;
    assert_all_counted(&mut harness).await;
}

#[tokio::test]
async fn hung_run_is_exported_as_running_and_never_counted() {
    let (mut tenant, _, load) = build_single_pipeline_tenant(
        Monitoring::Legacy,
        60,
        Seconds::from_hours(1),
        offset_start_by_minutes(240),
    );
    tenant.add_run(
        load,
        RunScript::new_manual(offset_start_by_minutes(1)).with_hung_activity("Copy changes"),
    );
    let mut harness = TestHarness::start_with_config(
        tenant,
        START,
        "poll: {interval: 2m}\nstorage: {retention: 1h}",
    )
    .await;
    harness.run_until(offset_start_by_minutes(300)).await;
    assert_all_counted(&mut harness).await;
    let running_since = harness
        .scrape_metrics()
        .await
        .get_value("fabric_pipeline_running_since_timestamp_seconds", &[]);
    assert_eq!(running_since, Some(offset_start_by_minutes(1).as_second() as f64));
}

/// One parent invokes `child_count` child runs within an hour, concurrently with `load`.
async fn assert_child_burst_is_counted(child_count: u32) {
    let (mut tenant, finance, _) = build_single_pipeline_tenant(
        Monitoring::Legacy,
        5,
        Seconds::from_hours(1),
        offset_start_by_minutes(60),
    );
    let child =
        tenant.add_pipeline(finance, Pipeline::new("child", vec![Step::new_lookup("Look", 5.0)]));
    let fan_out =
        Step::new_for_each("Each", child_count, 40, vec![Step::new_invoke_pipeline("Call", child)]);
    let parent = Pipeline::new("parent", vec![fan_out]).schedule(Schedule::new_daily(&["04:05"]));
    tenant.add_pipeline(finance, parent);
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    while harness.now() < offset_start_by_minutes(65) {
        harness.run_for(Seconds::from_minutes(2)).await;
    }
    harness.run_until(offset_start_by_minutes(150)).await;
    assert_eq!(
        sum_samples(&harness.scrape_metrics().await, RUNS_METRIC, &[("pipeline", "child")]),
        f64::from(child_count)
    );
    assert_all_counted(&mut harness).await;
    assert_eq!(harness.simulator.count_throttled_requests(), 0);
}

#[tokio::test]
async fn burst_of_300_child_runs_is_counted_within_quota() {
    assert_child_burst_is_counted(300).await;
}

#[tokio::test]
#[ignore = "takes a minute"]
async fn burst_of_5000_child_runs_is_counted_within_quota() {
    assert_child_burst_is_counted(5000).await;
}
