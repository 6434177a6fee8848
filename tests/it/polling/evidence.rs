//! Spark efficiency, Warehouse queries and capacity.

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{
    Access, CAPACITY_DATABASE, CAPACITY_ENVELOPE_TABLE, CAPACITY_FLAT_TABLE, ExpectedTotals,
    Monitoring, Pipeline, RunScript, Schedule, Step, Workspace, shapes,
};

use test_support::TestHarness;
use test_support::oracle::{assert_close, assert_matches_oracle, sum_samples};
use test_support::tenants::{START, build_single_pipeline_tenant, offset_start_by_minutes};

#[tokio::test]
async fn core_usage_is_counted_once_per_session() {
    let (mut tenant, finance, _) =
        build_single_pipeline_tenant(Monitoring::Legacy, 60, Seconds::from_hours(2), START);
    for (name, steps) in [
        ("shared", shapes::build_shared_session()),
        ("series", shapes::build_sequential_notebooks()),
    ] {
        let schedule = Schedule::new_interval(30).with_end(offset_start_by_minutes(60));
        tenant.add_pipeline(finance, Pipeline::new(name, steps).schedule(schedule));
    }
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    harness.run_until(offset_start_by_minutes(150)).await;

    let scrape = harness.scrape_metrics().await;
    let expected = ExpectedTotals::from_runs(
        &harness.simulator.tenant().list_runs(START..offset_start_by_minutes(150)),
    )
    .core_usage;
    let sum_seconds =
        |name| sum_samples(&scrape, &format!("fabric_pipeline_spark_{name}_seconds_total"), &[]);
    assert_close(sum_seconds("measured"), expected.measured);
    assert_close(sum_seconds("efficient"), expected.efficient);
    assert_close(sum_seconds("executor_idle"), expected.idle);
}

#[tokio::test]
async fn duplicate_warehouse_rows_are_counted_once() {
    let (mut tenant, finance, _) =
        build_single_pipeline_tenant(Monitoring::Item, 60, Seconds::from_hours(2), START);
    (tenant.behavior.duplicate_row_ratio, tenant.behavior.late_row_ratio) = (0.5, 0.3);
    let steps = vec![
        Step::new_sql("Merge", 40.0).with_failed_attempts(1),
        Step::new_sql("Aggregate", 90.0),
    ];
    let schedule = Schedule::new_interval(10).with_end(offset_start_by_minutes(60));
    tenant.add_pipeline(finance, Pipeline::new("marts", steps).schedule(schedule));
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    harness.run_until(offset_start_by_minutes(30)).await;
    harness.restart_after(Seconds::from_minutes(5));
    harness.run_until(offset_start_by_minutes(100)).await;

    let scrape = harness.scrape_metrics().await;
    let expected = harness
        .simulator
        .tenant()
        .list_warehouse_queries(finance, START..offset_start_by_minutes(100));
    let sum_durations = |part| {
        sum_samples(&scrape, &format!("fabric_warehouse_query_duration_seconds_{part}"), &[])
    };
    assert_close(sum_durations("count"), expected.len() as f64);
    assert_close(sum_durations("sum"), expected.iter().map(|query| query.duration).sum());
    let failed_count =
        sum_samples(&scrape, "fabric_warehouse_queries_total", &[("status", "failed")]);
    assert_close(failed_count, expected.iter().filter(|query| query.is_failed).count() as f64);
}

fn build_capacity_config(table: &str) -> String {
    format!("capacity: {{uri: '$URL', database: '{CAPACITY_DATABASE}', table: {table}}}")
}

#[tokio::test]
async fn envelope_and_flat_capacity_tables_match_oracle() {
    for table in [CAPACITY_ENVELOPE_TABLE, CAPACITY_FLAT_TABLE] {
        let (mut tenant, ..) =
            build_single_pipeline_tenant(Monitoring::Legacy, 60, Seconds::from_hours(1), START);
        (tenant.behavior.duplicate_row_ratio, tenant.behavior.late_row_ratio) = (0.3, 0.2);
        let capacity = tenant.get_first_capacity();
        tenant.throttle_capacity(capacity, offset_start_by_minutes(5)..offset_start_by_minutes(60));
        let mut harness =
            TestHarness::start_with_config(tenant, START, &build_capacity_config(table)).await;
        harness.run_until(offset_start_by_minutes(30)).await;

        let scrape = harness.scrape_metrics().await;
        let read_at = scrape.get_value("fabric_capacity_reading_timestamp_seconds", &[]).unwrap();
        let expected = harness.simulator.tenant().list_capacity_readings(
            capacity,
            offset_start_by_minutes(25)..offset_start_by_minutes(30),
        );
        let expected =
            expected.iter().find(|reading| reading.end.as_second() as f64 == read_at).unwrap();
        let get_percent = |limit| {
            100.0 * sum_samples(&scrape, "fabric_capacity_throttling_ratio", &[("limit", limit)])
        };
        assert_close(
            sum_samples(&scrape, "fabric_capacity_utilisation_ratio", &[]),
            expected.utilisation,
        );
        assert_close(get_percent("interactive_delay"), expected.interactive_delay);
        assert_close(get_percent("interactive_rejection"), expected.interactive_rejection);
        assert_close(get_percent("background_rejection"), expected.background_rejection);
        assert!(expected.interactive_delay > 100.0);

        let id = &scrape.select_samples("fabric_pipeline_info", &[])[0].labels["capacity_id"];
        assert_eq!(scrape.select_samples("fabric_capacity_info", &[("capacity_id", id)]).len(), 1);
    }
}

#[tokio::test]
async fn missing_evidence_table_exports_no_series_and_reports_cause() {
    let (tenant, ..) = build_single_pipeline_tenant(
        Monitoring::Legacy,
        10,
        Seconds::from_hours(1),
        offset_start_by_minutes(20),
    );
    let mut harness =
        TestHarness::start_with_config(tenant, START, &build_capacity_config("NoSuchTable")).await;
    harness.run_until(offset_start_by_minutes(40)).await;

    let scrape = harness.scrape_metrics().await;
    assert_matches_oracle(&scrape, &harness.simulator.tenant(), START..offset_start_by_minutes(40));
    assert_eq!(
        scrape.get_value("fabric_exporter_evidence_up", &[("evidence", "capacity")]),
        Some(0.0)
    );
    let is_evidence =
        |name: &str| name.starts_with("fabric_capacity") || name.starts_with("fabric_warehouse");
    assert!(!scrape.0.iter().any(|line| is_evidence(&line.name)));
    let diagnostic = harness.exporter.state.health().capacity.clone().unwrap().problem.unwrap();
    assert!(diagnostic.cause.contains("table"), "{diagnostic:?}");
}

#[tokio::test]
async fn capacity_query_over_row_limit_is_bisected() {
    let (mut tenant, ..) =
        build_single_pipeline_tenant(Monitoring::Legacy, 60, Seconds::from_hours(6), START);
    tenant.behavior.kusto_row_limit = 100;
    let mut harness =
        TestHarness::start_with_config(tenant, START, &build_capacity_config(CAPACITY_FLAT_TABLE))
            .await;
    harness.run_until(offset_start_by_minutes(1)).await;
    let read_at =
        harness.scrape_metrics().await.get_value("fabric_capacity_reading_timestamp_seconds", &[]);
    assert!(read_at > Some((START - Seconds::from_minutes(3)).as_second() as f64), "{read_at:?}");
}

#[tokio::test]
async fn inaccessible_session_marks_spark_down_until_success_or_expiry() {
    let (mut tenant, finance, _) =
        build_single_pipeline_tenant(Monitoring::Legacy, 60, Seconds::from_hours(1), START);
    let private_workspace = tenant.add_workspace(Workspace::new("Private"));
    tenant.set_access(private_workspace, Access::Hidden);
    let steps = vec![Step::new_notebook("Clean", 60.0).with_item_workspace(private_workspace)];
    let external_pipeline = tenant.add_pipeline(finance, Pipeline::new("external", steps));
    let local_pipeline =
        tenant.add_pipeline(finance, Pipeline::new("own", vec![Step::new_notebook("Own", 60.0)]));
    for (pipeline, minute) in
        [(external_pipeline, 1), (local_pipeline, 120), (external_pipeline, 180)]
    {
        tenant.add_run(pipeline, RunScript::new_manual(offset_start_by_minutes(minute)));
    }
    let mut harness = TestHarness::start_with_config(tenant, START, "poll: {interval: 2m}").await;
    // The list of the workspace's own sessions succeeds throughout.
    for (minute, expected) in [(12, 0), (110, 0), (140, 1), (27 * 60, 0), (30 * 60, 1)] {
        harness.run_until(offset_start_by_minutes(minute)).await;
        let source_up = harness
            .scrape_metrics()
            .await
            .get_value("fabric_exporter_source_up", &[("source", "spark")]);
        assert_eq!(source_up, Some(expected.into()), "after {minute} minutes");
    }
}
