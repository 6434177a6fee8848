//! The `sources` switches: a disabled source sends no request and is not reported.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{
    Api, Monitoring, Pipeline, Schedule, Step, Tenant, shapes,
};
use parking_lot::Mutex;
use test_support::oracle::assert_matches_oracle;
use test_support::tenants::{START, build_single_pipeline_tenant, offset_start_by_minutes};
use test_support::{HarnessBuilder, TestHarness};

const ALL_DISABLED: &str =
    "sources: {spark_sessions: false, warehouse: false, activity_log: false}";
const WAREHOUSE_TABLE: &str = "WarehouseExecutions";

/// The bodies of all requests that the simulator has received.
#[derive(Clone, Default)]
struct RequestLog(Arc<Mutex<Vec<String>>>);

impl RequestLog {
    fn count_queries(&self, table: &str) -> usize {
        self.0.lock().iter().filter(|body| body.contains(table)).count()
    }
}

async fn start_with_request_log(mut builder: HarnessBuilder) -> (TestHarness, RequestLog) {
    let log = RequestLog::default();
    let shared_log = log.clone();
    let middleware = from_fn(move |request: Request, next: Next| {
        let log = shared_log.clone();
        async move {
            let (parts, body) = request.into_parts();
            let bytes = to_bytes(body, usize::MAX).await.unwrap();
            log.0.lock().push(String::from_utf8_lossy(&bytes).into_owned());
            next.run(Request::from_parts(parts, Body::from(bytes))).await
        }
    });
    builder.middleware = Box::new(|routes| routes.layer(middleware));
    (builder.start_harness().await, log)
}

/// A workspace with Warehouse queries, and with Spark sessions that no pipeline starts.
fn build_tenant() -> Tenant {
    let (mut tenant, finance, _) = build_single_pipeline_tenant(
        Monitoring::Item,
        10,
        Seconds::from_hours(1),
        offset_start_by_minutes(60),
    );
    let build_schedule = || Schedule::new_interval(10).with_end(offset_start_by_minutes(60));
    let marts = Pipeline::new("marts", vec![Step::new_sql("Merge", 40.0)]);
    tenant.add_pipeline(finance, marts.schedule(build_schedule()));
    tenant.add_standalone_job(
        finance,
        Step::new_notebook("Explore", 100.0).with_queue_time(20.0),
        build_schedule(),
    );
    tenant
}

/// The status of the `warehouse` and `spark` sources.
async fn get_source_statuses(harness: &mut TestHarness) -> [Option<f64>; 2] {
    let scrape = harness.scrape_metrics().await;
    [
        scrape.get_value("fabric_exporter_evidence_up", &[("evidence", "warehouse")]),
        scrape.get_value("fabric_exporter_source_up", &[("source", "spark")]),
    ]
}

#[tokio::test]
async fn disabled_sources_send_no_request_and_export_no_series() {
    let builder = HarnessBuilder::new(build_tenant(), START, ALL_DISABLED);
    let (mut harness, log) = start_with_request_log(builder).await;
    harness.run_until(offset_start_by_minutes(75)).await;

    assert_eq!(log.count_queries(WAREHOUSE_TABLE), 0);
    assert_eq!(harness.simulator.count_requests_to(Api::LivySessions), 0);
    assert_eq!(get_source_statuses(&mut harness).await, [None, None]);
    let exposition = harness.fetch_exposition().await;
    for absent_text in
        [r#"warehouse=""#, r#""(none)""#, "query_warehouse_log", "list_spark_sessions"]
    {
        let mut samples = exposition.lines().filter(|line| !line.starts_with('#'));
        assert_eq!(samples.find(|line| line.contains(absent_text)), None);
    }
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..offset_start_by_minutes(75),
    );
}

#[tokio::test]
async fn reload_enables_and_disables_sources() {
    let builder = HarnessBuilder::new(build_tenant(), START, ALL_DISABLED);
    let (mut harness, log) = start_with_request_log(builder).await;
    harness.run_until(offset_start_by_minutes(5)).await;
    harness.reload_with_config("");
    harness.run_until(offset_start_by_minutes(10)).await;
    assert_eq!(get_source_statuses(&mut harness).await, [Some(1.0), Some(1.0)]);

    let count_requests = |harness: &TestHarness| {
        (log.count_queries(WAREHOUSE_TABLE), harness.simulator.count_requests_to(Api::LivySessions))
    };
    let request_counts = count_requests(&harness);
    harness.reload_with_config(ALL_DISABLED);
    harness.run_until(offset_start_by_minutes(40)).await;
    assert_eq!(count_requests(&harness), request_counts);
    assert_eq!(get_source_statuses(&mut harness).await, [None, None]);
}

#[tokio::test]
async fn activity_log_is_queried_only_if_enabled() {
    for is_enabled in [true, false] {
        let (mut tenant, finance, _) =
            build_single_pipeline_tenant(Monitoring::Legacy, 60, Seconds::from_days(1), START);
        for number in 0..9 {
            let pipeline = Pipeline::new(&format!("p{number}"), shapes::build_short());
            tenant.add_pipeline(
                finance,
                pipeline.schedule(Schedule::new_interval(60).with_end(START)),
            );
        }
        let mut builder =
            HarnessBuilder::new(tenant, START, &format!("sources: {{activity_log: {is_enabled}}}"));
        builder.fabric_yaml += "requests_per_minute: 20, ";
        let (mut harness, log) = start_with_request_log(builder).await;
        for _ in 0..8 {
            harness.run_for(Seconds::from_minutes(1)).await;
        }
        assert_eq!(log.count_queries("FabricDataPipelinesActivityRunsLogs") > 0, is_enabled);
    }
}
