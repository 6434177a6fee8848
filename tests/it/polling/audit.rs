//! Detecting a monitoring database that responds to queries but has stopped collecting.

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::Response;
use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{
    Api, Monitoring, Pipeline, RunScript, Schedule, Step, Tenant, WorkspaceRef, shapes,
};
use jiff::Timestamp;

use super::failover::get_run_source;
use test_support::fault_injection::{Fault, FaultInjector, FaultRule};
use test_support::oracle::assert_matches_oracle;
use test_support::tenants::{START, build_single_pipeline_tenant, offset_start_by_minutes};
use test_support::{HarnessBuilder, TestHarness};

/// 05:00 UTC, the first full hour after [`START`].
const FIRST_DUE: Timestamp = Timestamp::constant(1_790_830_800, 0);
const MONITORING_ONLY: &str = "workspaces: [{name: Finance, source: monitoring}]";

/// An hourly pipeline that is last due at [`FIRST_DUE`], among 20 that never run.
fn build_tenant() -> (Tenant, WorkspaceRef) {
    let (mut tenant, finance, _) =
        build_single_pipeline_tenant(Monitoring::Legacy, 60, Seconds::from_hours(3), FIRST_DUE);
    for index in 0..20 {
        tenant
            .add_pipeline(finance, Pipeline::new(&format!("idle_{index}"), shapes::build_short()));
    }
    (tenant, finance)
}

async fn get_source_up(harness: &mut TestHarness) -> Option<f64> {
    harness.scrape_metrics().await.get_value("fabric_exporter_source_up", &[("source", "runs")])
}

async fn assert_stays_up(harness: &mut TestHarness, until: Timestamp) {
    while harness.now() < until {
        harness.run_for(Seconds::from_minutes(1)).await;
        assert_eq!(get_source_up(harness).await, Some(1.0), "at {}", harness.now());
    }
}

#[tokio::test]
async fn missing_row_detects_stalled_database_within_15_minutes() {
    for (yaml, expected) in [("", ("rest", 1.0)), (MONITORING_ONLY, ("monitoring", 0.0))] {
        let (tenant, finance) = build_tenant();
        let mut harness = TestHarness::start_with_config(tenant, START, yaml).await;
        harness.run_until(offset_start_by_minutes(50)).await;
        harness.simulator.update_tenant(|tenant| tenant.set_collecting(finance, false));
        harness.run_until(FIRST_DUE + Seconds::from_minutes(15)).await;

        let source_up = get_source_up(&mut harness).await.unwrap();
        assert_eq!((&*get_run_source(&mut harness).await, source_up), expected);
        let health = format!("{:?}", harness.exporter.state.health());
        assert!(health.contains("has stopped collecting"), "{health}");
        harness.run_for(Seconds::from_minutes(5)).await;
        assert_matches_oracle(
            &harness.scrape_metrics().await,
            &harness.simulator.tenant(),
            START..offset_start_by_minutes(120),
        );
    }
}

#[tokio::test]
async fn stalled_database_is_detected_despite_failing_listing() {
    let (mut tenant, finance, load) =
        build_single_pipeline_tenant(Monitoring::Legacy, 60, Seconds::from_hours(3), FIRST_DUE);
    let other_pipeline =
        Pipeline::new("other", shapes::build_short()).schedule(Schedule::new_daily(&["05:00"]));
    tenant.add_pipeline(finance, other_pipeline);
    let fault_injector = FaultInjector::new(0);
    let required_substrings = vec![format!("{}/jobs/instances", load.id)];
    fault_injector.set_rule(Some(FaultRule {
        fault: Fault::ServerError,
        required_substrings,
        probability: 1.0,
    }));
    let mut builder = HarnessBuilder::new(tenant, START, MONITORING_ONLY);
    builder.middleware = fault_injector.build_middleware();
    let mut harness = builder.start_harness().await;
    harness.run_until(offset_start_by_minutes(50)).await;
    harness.simulator.update_tenant(|tenant| tenant.set_collecting(finance, false));
    harness.run_until(FIRST_DUE + Seconds::from_minutes(15)).await;
    assert_eq!(get_source_up(&mut harness).await, Some(0.0));
}

#[tokio::test]
async fn short_outage_over_one_occurrence_loses_no_run() {
    let (mut tenant, finance) = build_tenant();
    let manual_pipeline =
        tenant.add_pipeline(finance, Pipeline::new("manual", shapes::build_short()));
    tenant.add_run(manual_pipeline, RunScript::new_manual(FIRST_DUE));
    let later_pipeline =
        Pipeline::new("later", shapes::build_short()).schedule(Schedule::new_daily(&["05:05"]));
    tenant.add_pipeline(finance, later_pipeline);
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    for (minute, is_collecting) in [(56, false), (61, true)] {
        harness.run_until(offset_start_by_minutes(minute)).await;
        harness.simulator.update_tenant(|tenant| tenant.set_collecting(finance, is_collecting));
    }
    harness.run_until(FIRST_DUE + Seconds::from_minutes(17)).await;
    assert_eq!(get_run_source(&mut harness).await, "monitoring");
    harness.run_for(Seconds::from_minutes(15)).await;
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..harness.now(),
    );
}

#[tokio::test]
async fn sampling_of_unscheduled_pipelines_continues_across_frequent_reloads() {
    let (mut tenant, finance, load) =
        build_single_pipeline_tenant(Monitoring::Legacy, 60, Seconds::from_hours(3), START);
    tenant.add_run(load, RunScript::new_manual(offset_start_by_minutes(10)));
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    harness.run_until(offset_start_by_minutes(5)).await;
    harness.simulator.update_tenant(|tenant| tenant.set_collecting(finance, false));
    while harness.now() < offset_start_by_minutes(80) {
        harness.run_for(Seconds::from_minutes(4)).await;
        harness.reload_config();
    }
    harness.run_for(Seconds::from_minutes(4)).await;
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..harness.now(),
    );
}

#[tokio::test]
async fn ingestion_lag_is_not_reported_as_outage() {
    let (mut tenant, _) = build_tenant();
    // Each row takes from 7 to 14 minutes.
    (tenant.behavior.eventhouse_lag, tenant.behavior.late_row_ratio) = (630.0, 0.0);
    let mut harness = TestHarness::start_with_config(tenant, START, MONITORING_ONLY).await;
    assert_stays_up(&mut harness, offset_start_by_minutes(90)).await;
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..offset_start_by_minutes(90),
    );
}

#[tokio::test]
async fn long_run_is_not_reported_as_outage_if_only_terminal_rows_are_logged() {
    let (mut tenant, finance, _) =
        build_single_pipeline_tenant(Monitoring::Legacy, 60, Seconds::from_hours(3), START);
    tenant.behavior.active_run_rows = false;
    let long_pipeline = Pipeline::new("long", vec![Step::new_wait("Hold", 2_400.0)]);
    tenant.add_pipeline(finance, long_pipeline.schedule(Schedule::new_daily(&["04:10"])));
    let mut harness = TestHarness::start_with_config(tenant, START, MONITORING_ONLY).await;
    assert_stays_up(&mut harness, offset_start_by_minutes(60)).await;
}

#[tokio::test]
async fn disabled_schedule_is_not_reported_as_outage_and_needs_few_requests() {
    let (tenant, _, load) = build_single_pipeline_tenant(
        Monitoring::Legacy,
        5,
        Seconds::from_hours(1),
        offset_start_by_minutes(600),
    );
    let mut harness = TestHarness::start_with_config(tenant, START, MONITORING_ONLY).await;
    harness.run_until(offset_start_by_minutes(20)).await;
    harness.simulator.update_tenant(|tenant| tenant.disable_schedules(load));
    assert_stays_up(&mut harness, offset_start_by_minutes(80)).await;
    let request_count = harness.simulator.count_requests_to(Api::JobInstances);
    assert!(request_count <= 4, "{request_count} listings for 12 occurrences that did not run");
}

#[tokio::test]
async fn unknown_status_or_item_kind_loses_no_run() {
    for known_value in [r#""Completed""#, r#""Pipeline""#] {
        let middleware = from_fn(move |request: Request, next: Next| async move {
            let is_query = request.uri().path().ends_with("/rest/query");
            let response = next.run(request).await;
            if !is_query {
                return response;
            }
            let status = response.status();
            let body = to_bytes(response.into_body(), usize::MAX).await.unwrap();
            let text = String::from_utf8_lossy(&body).replace(known_value, r#""Unfamiliar""#);
            Response::builder().status(status).body(Body::from(text)).unwrap()
        });
        let (tenant, ..) = build_single_pipeline_tenant(
            Monitoring::Legacy,
            10,
            Seconds::ZERO,
            offset_start_by_minutes(30),
        );
        let mut builder = HarnessBuilder::new(tenant, START, "");
        builder.middleware = Box::new(|routes| routes.layer(middleware));
        let mut harness = builder.start_harness().await;
        harness.run_until(offset_start_by_minutes(60)).await;
        assert_matches_oracle(
            &harness.scrape_metrics().await,
            &harness.simulator.tenant(),
            START..offset_start_by_minutes(60),
        );
        assert_eq!(get_run_source(&mut harness).await, "rest", "{known_value}");
    }
}
