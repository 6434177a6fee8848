//! Warnings about violated assumptions that the exporter cannot correct.

use std::sync::Arc;

use axum::Router;
use axum::middleware::map_response;
use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{
    Behavior, Pipeline, RunScript, Simulator, Tenant, Workspace, shapes,
};
use jiff::fmt::rfc2822::DateTimePrinter;
use jiff::{Timestamp, Unit};

use super::check::create_test_directory;
use test_support::mock::with_header;
use test_support::process::wait_until;
use test_support::scrape::Scrape;

#[tokio::test]
async fn system_clock_offset_is_logged_and_exported() {
    let add_date = async |response| {
        let fabric_time = Timestamp::now() - Seconds::from_hours(2);
        let date = DateTimePrinter::new().timestamp_to_rfc9110_string(&fabric_time).unwrap();
        with_header(response, "date", &date)
    };
    let add_middleware = |routes: Router| routes.layer(map_response(add_date));
    let tenant = Tenant::new(1, Timestamp::now());
    let simulator =
        Simulator::start_with_middleware(tenant, Arc::new(Timestamp::now), add_middleware)
            .await
            .unwrap();
    let directory = create_test_directory(&simulator, "");
    let exporter = directory.start_exporter(&[]).await;

    let metric_name = "fabric_exporter_clock_offset_seconds";
    let scrape = exporter.scrape_until("the clock offset", |text| text.contains(metric_name)).await;
    let hours = Scrape::parse(&scrape).get_value(metric_name, &[]).unwrap() / 3_600.0;
    assert_eq!(hours.round(), 2.0);
    let has_warning =
        async || exporter.read_log().contains("clock differs from Fabric").then_some(());
    wait_until("the warning about the clock", has_warning).await;
}

#[tokio::test]
async fn job_schedule_time_off_a_whole_minute_is_logged() {
    let whole_minute = (Timestamp::now() - Seconds::from_hours(1)).round(Unit::Minute).unwrap();
    let mut tenant = Tenant::new(1, whole_minute);
    tenant.behavior = Behavior::without_quotas_or_lag();
    let finance = tenant.add_workspace(Workspace::new("Finance"));
    let pipeline = tenant.add_pipeline(finance, Pipeline::new("load", shapes::build_short()));
    tenant.add_run(pipeline, RunScript::new_scheduled(whole_minute + Seconds::new(23)));
    let simulator = Simulator::start(tenant, Arc::new(Timestamp::now)).await.unwrap();
    let directory = create_test_directory(&simulator, "");
    let exporter = directory.start_exporter(&[]).await;
    let has_warning = async || exporter.read_log().contains("JobScheduleTime is not").then_some(());
    wait_until("the warning about JobScheduleTime", has_warning).await;
}
