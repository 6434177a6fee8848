//! A ledger row that cannot be decoded affects its own pipeline, and is reported.

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{Monitoring, Pipeline, Schedule, shapes};

use super::end_to_end::build_nightly_tenant;
use super::fixture::parse_time;
use test_support::HarnessBuilder;

const OTHER_KEY: &str = "(SELECT key FROM pipelines WHERE name = 'other')";

#[tokio::test]
async fn undecodable_row_does_not_block_other_deadlines() {
    for (corruption, other_state) in [
        (format!("UPDATE runs SET packed_summary = x'00' WHERE pipeline = {OTHER_KEY}"), "met"),
        (format!("UPDATE schedules SET schedules = '?' WHERE pipeline = {OTHER_KEY}"), "unknown"),
        (format!("UPDATE tallies SET tally = '?' WHERE owner = {OTHER_KEY}"), "met"),
        (format!("UPDATE pipelines SET last_layers = '?' WHERE key = {OTHER_KEY}"), "met"),
        ("UPDATE notes SET value = '?' WHERE name LIKE 'deadline%'".to_owned(), "met"),
    ] {
        let (mut tenant, load_pipeline) = build_nightly_tenant(Monitoring::None, "17 00:00");
        tenant.skip_run(load_pipeline, parse_time("05:00"));
        let other_pipeline =
            Pipeline::new("other", shapes::build_short()).schedule(Schedule::new_daily(&["04:00"]));
        tenant.add_pipeline(load_pipeline.workspace, other_pipeline);
        let config = "deadlines: [{pipeline: '*', by: '06:00', timezone: UTC}]";
        let mut harness = HarnessBuilder::new(tenant, parse_time("03:58"), config)
            .without_rate_limits()
            .start_harness()
            .await;
        harness.run_until(parse_time("04:15")).await;
        harness.scrape_metrics().await;
        harness.execute_ledger_sql(&format!("{corruption}; UPDATE pipelines SET changed_from = 0"));
        harness.restart_after(Seconds::from_minutes(50));
        harness.run_until(parse_time("05:12")).await;

        let scrape = harness.scrape_metrics().await;
        for (pipeline, state) in [("load", "not_started"), ("other", other_state)] {
            let labels = [("pipeline", pipeline), ("state", state)];
            let value = scrape.get_value("fabric_pipeline_deadline_state", &labels);
            assert_eq!(value, Some(1.0), "{pipeline} after {corruption}");
        }
        let snapshot_time = scrape.get_value("fabric_exporter_snapshot_timestamp_seconds", &[]);
        assert_eq!(snapshot_time, Some(harness.now().as_second() as f64), "{corruption}");
        let is_recomputed = corruption.contains("notes") || corruption.contains("last_layers");
        let ledger_up = scrape.get_value("fabric_exporter_ledger_up", &[]);
        assert_eq!(ledger_up, Some(f64::from(is_recomputed)), "{corruption}");
    }
}
