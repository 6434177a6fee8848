//! A warehouse is discovered by its first query, so its series appear late.

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{
    Monitoring, Pipeline, RunScript, Step, Tenant, Workspace,
};

use test_support::TestHarness;
use test_support::tenants::{START, offset_start_by_minutes};

#[tokio::test]
async fn warehouse_series_are_zero_before_first_query_and_absent_when_disabled() {
    let mut tenant = Tenant::new(1, START - Seconds::from_hours(1));
    tenant.behavior.late_row_ratio = 0.0;
    let workspace = tenant.add_workspace(Workspace::new("Finance").monitoring(Monitoring::Item));
    let pipeline =
        tenant.add_pipeline(workspace, Pipeline::new("marts", vec![Step::new_sql("Merge", 9.0)]));
    tenant.add_run(pipeline, RunScript::new_manual(offset_start_by_minutes(2)));
    let query_count =
        tenant.list_warehouse_queries(workspace, START..offset_start_by_minutes(30)).len();
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;

    let mut observed_counts = Vec::new();
    while harness.now() < offset_start_by_minutes(30) {
        harness.run_for(Seconds::new(30)).await;
        observed_counts.push(
            harness
                .scrape_metrics()
                .await
                .get_value("fabric_warehouse_query_duration_seconds_count", &[]),
        );
    }
    observed_counts.dedup();
    assert_eq!(observed_counts, [None, Some(0.0), Some(query_count as f64)]);

    harness.restart_with_config("sources: {warehouse: false, spark_sessions: false}");
    let exposition = harness.fetch_exposition().await;
    assert!(!exposition.contains("fabric_warehouse_") && !exposition.contains("(none)"));
}
