//! The number of requests that polling needs, and their priorities.

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{
    Monitoring, Pipeline, RunScript, Schedule, SmallTenantOptions, build_small_tenant, shapes,
};

use test_support::oracle::sum_samples;
use test_support::tenants::{START, build_single_pipeline_tenant, offset_start_by_minutes};
use test_support::{HarnessBuilder, TestHarness};

/// The requests in one hour, once the latest runs have been read and the audit samples pipelines.
async fn count_hourly_requests(variant: SmallTenantOptions) -> u64 {
    let mut harness = TestHarness::start_with_config(
        build_small_tenant(21, START, variant),
        START,
        "poll: {history: 0s}",
    )
    .await;
    harness.run_until(offset_start_by_minutes(58)).await;
    let initial_count = harness.simulator.count_all_requests();
    harness.run_for(Seconds::from_hours(1)).await;
    harness.simulator.count_all_requests() - initial_count
}

#[tokio::test]
async fn idle_tenant_of_200_pipelines_needs_at_most_6_8_requests_per_interval() {
    let request_count =
        count_hourly_requests(SmallTenantOptions { is_hourly: false, without_monitoring: false })
            .await;
    assert!((600..=816).contains(&request_count), "{request_count} requests in 120 poll intervals");
}

#[tokio::test]
async fn rest_polling_needs_at_most_one_tenth_of_full_sweep_requests() {
    let request_count =
        count_hourly_requests(SmallTenantOptions { is_hourly: true, without_monitoring: true })
            .await;
    assert!(request_count <= 206 * 120 / 10, "{request_count} requests");
}

#[tokio::test]
async fn deadline_run_is_stored_within_one_interval_despite_backlog() {
    let (mut tenant, finance, _) =
        build_single_pipeline_tenant(Monitoring::Legacy, 60, Seconds::from_days(2), START);
    tenant.behavior.activity_log = false;
    for number in 0..30 {
        let busy_pipeline = Pipeline::new(&format!("busy_{number}"), shapes::build_short());
        tenant.add_pipeline(
            finance,
            busy_pipeline.schedule(Schedule::new_interval(60).with_end(START)),
        );
    }
    let report = tenant.add_pipeline(finance, Pipeline::new("report", shapes::build_short()));
    let run = tenant.add_run(report, RunScript::new_manual(offset_start_by_minutes(2)));
    let end = tenant.find_run(run).unwrap().end.unwrap();
    let visible_at = end + Seconds::from(tenant.behavior.status_lag);
    let yaml = "metrics: {initial_window: 1d}\n\
                deadlines: [{workspace: Finance, pipeline: report, starts: '04:05', by: '05:00', timezone: UTC}]";
    let mut builder = HarnessBuilder::new(tenant, START, yaml);
    builder.fabric_yaml += "requests_per_minute: 60, ";
    let mut harness = builder.start_harness().await;

    let poll = harness.exporter.poller.run_until(offset_start_by_minutes(60));
    let (ledger, clock) = (harness.ledger.clone(), harness.clock.clone());
    let wait_for_run = async {
        let id = fabric_latency_exporter::model::RunId(run);
        while ledger
            .read(move |reader| reader.find_run(id))
            .await
            .unwrap()
            .is_none_or(|stored_run| stored_run.run.end.is_none())
        {}
        clock.now()
    };
    let stored_at =
        tokio::select! { () = poll => panic!("the run was never stored"), at = wait_for_run => at };
    assert!(
        stored_at <= visible_at + Seconds::new(30),
        "{} late",
        Seconds::between(visible_at, stored_at)
    );
    assert!(
        sum_samples(&harness.scrape_metrics().await, "fabric_exporter_backlog_runs", &[]) > 100.0
    );
}
