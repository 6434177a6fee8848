//! From the simulated tenant, through the poller, to `/metrics`.

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{
    Access, Cause, CauseKind, Monitoring, Pipeline, PipelineRef, RunScript, Schedule, Status, Step,
    Tenant, Workspace,
};
use jiff::Timestamp;

use super::fixture::parse_time;
use test_support::{HarnessBuilder, TestHarness};

const DEADLINE: &str = "deadlines: [{workspace: Finance, pipeline: load, by: '06:00'}]";
const POLL_INTERVAL: Seconds = Seconds::new(30);

/// `load` runs for about 22 minutes at 05:00 UTC on each day after `since`.
pub(super) fn build_nightly_tenant(monitoring: Monitoring, since: &str) -> (Tenant, PipelineRef) {
    let mut tenant = Tenant::new(4, parse_time(since));
    let workspace = tenant.add_workspace(Workspace::new("Finance").monitoring(monitoring));
    let steps = vec![
        Step::new_copy("Extract", 300.0),
        Step::new_notebook("Shape", 600.0),
        Step::new_sql("Publish", 300.0),
    ];
    let pipeline = Pipeline::new("load", steps).schedule(Schedule::new_daily(&["05:00"]));
    let pipeline = tenant.add_pipeline(workspace, pipeline);
    (tenant, pipeline)
}

/// Starts an exporter at 04:40 on the 20th, after `customize_tenant` has scripted that night.
pub(super) async fn start_nightly_harness(
    monitoring: Monitoring,
    customize_tenant: impl FnOnce(&mut Tenant, PipelineRef),
) -> (TestHarness, PipelineRef) {
    let (mut tenant, pipeline) = build_nightly_tenant(monitoring, "12 00:00");
    customize_tenant(&mut tenant, pipeline);
    let mut harness = HarnessBuilder::new(tenant, parse_time("04:40"), DEADLINE)
        .without_rate_limits()
        .start_harness()
        .await;
    harness.run_until(parse_time("04:45")).await;
    (harness, pipeline)
}

pub(super) async fn scrape_state(harness: &mut TestHarness) -> String {
    let scrape = harness.scrape_metrics().await;
    let mut samples = scrape.select_samples("fabric_pipeline_deadline_state", &[]);
    samples.retain(|sample| sample.value == 1.0);
    assert_eq!(samples.len(), 1);
    samples[0].labels["state"].clone()
}

/// Scrapes after each poll up to `until`. Returns the successive states, and when each appeared.
pub(super) async fn collect_state_changes(
    harness: &mut TestHarness,
    until: &str,
) -> (Vec<String>, Vec<Timestamp>) {
    let mut changes = vec![(scrape_state(harness).await, harness.now())];
    while harness.now() < parse_time(until) {
        harness.run_for(POLL_INTERVAL).await;
        changes.push((scrape_state(harness).await, harness.now()));
    }
    changes.dedup_by(|later, earlier| later.0 == earlier.0);
    changes.into_iter().unzip()
}

#[tokio::test]
async fn completed_run_is_published_within_one_poll_for_both_sources() {
    for monitoring in [Monitoring::None, Monitoring::Item] {
        let (mut harness, pipeline) = start_nightly_harness(monitoring, |tenant, _| {
            tenant.behavior.status_lag = Default::default()
        })
        .await;
        assert_eq!(
            collect_state_changes(&mut harness, "05:10").await.0,
            ["met", "waiting", "running"]
        );
        let end = harness
            .simulator
            .tenant()
            .list_pipeline_runs(pipeline, parse_time("05:00")..parse_time("06:00"))[0]
            .end
            .unwrap();
        harness.run_until(end - Seconds::new(1)).await;
        assert_eq!(scrape_state(&mut harness).await, "running");
        harness.run_until(end + POLL_INTERVAL).await;
        assert_eq!(scrape_state(&mut harness).await, "met");
    }
}

#[tokio::test]
async fn absent_run_is_one_incident_across_restart() {
    let (mut harness, _) = start_nightly_harness(Monitoring::Item, |tenant, pipeline| {
        tenant.skip_run(pipeline, parse_time("05:00"))
    })
    .await;
    let (states, change_times) = collect_state_changes(&mut harness, "05:50").await;
    assert_eq!(states, ["met", "waiting", "not_started", "at_risk"]);
    assert!(change_times[2] <= parse_time("05:11"), "{}", change_times[2]);
    harness.restart_after(Seconds::from_minutes(1));
    assert_eq!(collect_state_changes(&mut harness, "06:05").await.0, ["at_risk", "missed"]);
}

#[tokio::test]
async fn hang_in_last_activity_is_at_risk_before_due_time() {
    let (mut harness, _) = start_nightly_harness(Monitoring::None, |tenant, pipeline| {
        tenant.add_run(
            pipeline,
            RunScript::new_scheduled(parse_time("05:00")).with_hung_activity("Publish"),
        );
    })
    .await;
    let (states, change_times) = collect_state_changes(&mut harness, "06:05").await;
    assert_eq!(states, ["met", "waiting", "running", "at_risk", "missed"]);
    assert!(change_times[3] <= parse_time("05:47"), "warned at {}", change_times[3]);
}

#[tokio::test]
async fn rerun_within_grace_raises_no_alert() {
    let (mut harness, _) = start_nightly_harness(Monitoring::Item, |tenant, pipeline| {
        tenant.add_run(
            pipeline,
            RunScript::new_scheduled(parse_time("05:00"))
                .status(Status::Failed)
                .with_stop_activity("Extract"),
        );
        tenant.add_run(pipeline, RunScript::new_manual(parse_time("05:09")));
    })
    .await;
    let states = collect_state_changes(&mut harness, "05:45").await.0;
    assert_eq!(states, ["met", "waiting", "running", "waiting", "running", "met"]);
}

#[tokio::test]
async fn redeployed_pipeline_meets_open_window() {
    let (mut harness, pipeline) = start_nightly_harness(Monitoring::None, |_, _| {}).await;
    collect_state_changes(&mut harness, "05:03").await;
    harness.simulator.update_tenant(|tenant| {
        let redeployed_pipeline = tenant.redeploy_pipeline(pipeline);
        tenant.add_run(redeployed_pipeline, RunScript::new_manual(parse_time("05:07")));
    });
    assert_eq!(
        collect_state_changes(&mut harness, "05:40").await.0,
        ["running", "waiting", "running", "met"]
    );
}

#[tokio::test]
async fn disabled_schedule_is_detected_before_window_opens() {
    let (mut harness, pipeline) = start_nightly_harness(Monitoring::Item, |_, _| {}).await;
    harness.simulator.update_tenant(|tenant| tenant.disable_schedules(pipeline));
    let (states, change_times) = collect_state_changes(&mut harness, "06:05").await;
    assert_eq!(states, ["met", "misconfigured"]);
    assert!(change_times[1] < parse_time("05:00"), "{}", change_times[1]);
}

#[tokio::test]
async fn unreadable_workspace_is_unknown_not_missed() {
    let (mut harness, _) = start_nightly_harness(Monitoring::Item, |_, _| {}).await;
    let workspace = harness.simulator.tenant().find_workspace("Finance").unwrap();
    harness.simulator.update_tenant(|tenant| tenant.set_access(workspace, Access::Forbidden));
    assert_eq!(collect_state_changes(&mut harness, "06:10").await.0, ["met", "waiting", "unknown"]);
    harness.simulator.update_tenant(|tenant| tenant.set_access(workspace, Access::Open));
    assert_eq!(collect_state_changes(&mut harness, "06:30").await.0, ["unknown", "met"]);
}

#[tokio::test]
async fn restart_after_72_hours_raises_no_false_alert() {
    let (mut harness, _) = start_nightly_harness(Monitoring::None, |_, _| {}).await;
    harness.run_until(parse_time("07:00")).await;
    let metric_name = "fabric_pipeline_deadline_urgent_from_timestamp_seconds";
    assert_eq!(
        harness.scrape_metrics().await.get_value(metric_name, &[]),
        Some(parse_time("21 05:00").as_second() as f64)
    );
    harness.restart_after(Seconds::from_hours(72));
    assert_eq!(collect_state_changes(&mut harness, "23 07:10").await.0, ["waiting", "met"]);
}

#[tokio::test]
async fn replicas_report_same_layer_and_activity() {
    let mut statuses = Vec::new();
    // One replica reads all runs as history. The other polls the last slow runs as they happen.
    for start in ["20 12:00", "16 12:00"] {
        let (mut tenant, pipeline) = build_nightly_tenant(Monitoring::None, "2026-09-10 00:00");
        tenant.inject_regression(
            pipeline,
            parse_time("12 00:00"),
            Cause::new(CauseKind::SparkQueue, "Shape", 900.0),
        );
        let yaml = "poll: {interval: 10m, discovery: 6h}";
        let mut harness = HarnessBuilder::new(tenant, parse_time(start), yaml)
            .without_rate_limits()
            .start_harness()
            .await;
        while harness.now() < parse_time("20 14:00") {
            harness.run_for(Seconds::from_hours(2)).await;
            harness.scrape_metrics().await;
        }
        let scrape = harness.scrape_metrics().await;
        let regression_samples =
            scrape.select_samples("fabric_pipeline_regression", &[("layer", "queued")]);
        let measures: Vec<_> =
            regression_samples.iter().map(|sample| sample.labels["measure"].as_str()).collect();
        assert_eq!(measures, ["duration", "queued"]);
        let labels = [("measure", "duration"), ("activity", "Shape")];
        let growth =
            scrape.get_value("fabric_pipeline_regression_activity_growth_seconds", &labels);
        assert!((800.0..1_000.0).contains(&growth.unwrap()), "{growth:?}");
        let snapshot = harness.exporter.state.alerts().unwrap();
        statuses.push(snapshot.regressions.values().next().unwrap().measures[0].clone());
    }
    assert_eq!(statuses[0], statuses[1]);
}

#[tokio::test]
async fn slower_spark_startup_opens_startup_regression() {
    let (mut tenant, pipeline) = build_nightly_tenant(Monitoring::Item, "2026-09-25 00:00");
    tenant.inject_regression(
        pipeline,
        parse_time("12 00:00"),
        Cause::new(CauseKind::SparkStartup, "Shape", 150.0),
    );
    let mut harness = HarnessBuilder::new(tenant, parse_time("12:00"), "")
        .without_rate_limits()
        .start_harness()
        .await;
    harness.run_for(Seconds::from_minutes(10)).await;
    let labels = [("measure", "startup"), ("layer", "startup")];
    assert_eq!(
        harness.scrape_metrics().await.get_value("fabric_pipeline_regression", &labels),
        Some(1.0)
    );
}
