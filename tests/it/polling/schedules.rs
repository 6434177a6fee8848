//! Deadline states and start delays that depend on how a schedule is interpreted.

use std::collections::BTreeSet;

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{
    Api, Cause, Monitoring, Pipeline, PipelineRef, RunScript, Schedule, Tenant, Workspace, shapes,
};
use jiff::Timestamp;

use test_support::oracle::{assert_matches_oracle, sum_samples};
use test_support::tenants::{START, offset_start_by_minutes};
use test_support::{HarnessBuilder, TestHarness};

const WITHIN_30_MINUTES: &str = "poll: {interval: 4m}
deadlines: [{workspace: Finance, pipeline: load, within: 30m, stale_after: 20m}]";
const INTERVAL_KINDS: [fn(u32) -> Schedule; 2] =
    [Schedule::new_interval, Schedule::new_wall_clock_interval];

fn parse_utc(text: &str) -> Timestamp {
    format!("{text}Z").parse().unwrap()
}

fn build_tenant(since: Timestamp, schedule: Schedule) -> (Tenant, PipelineRef) {
    let mut tenant = Tenant::new(3, since);
    let finance = tenant.add_workspace(Workspace::new("Finance").monitoring(Monitoring::None));
    let pipeline = Pipeline::new("load", shapes::build_short()).schedule(schedule);
    let load = tenant.add_pipeline(finance, pipeline);
    (tenant, load)
}

async fn get_deadline_state(harness: &mut TestHarness) -> String {
    let scrape = harness.scrape_metrics().await;
    let lines = scrape.select_samples("fabric_pipeline_deadline_state", &[]);
    lines.iter().find(|line| line.value == 1.0).unwrap().labels["state"].clone()
}

/// Samples the deadline every 20 minutes up to `until`, and asserts that it never alerts.
async fn assert_no_alert(harness: &mut TestHarness, until: Timestamp) {
    let mut states = BTreeSet::new();
    while harness.now() < until {
        harness.run_for(Seconds::from_minutes(20)).await;
        let state = get_deadline_state(harness).await;
        assert!(["met", "waiting", "running"].contains(&&*state), "{state} at {}", harness.now());
        states.insert(state);
    }
    assert!(states.contains("met"), "{states:?}");
}

#[tokio::test]
async fn schedule_bounds_are_local_times() {
    for zone in ["Tokyo Standard Time", "Hawaiian Standard Time"] {
        let schedule =
            Schedule::new_interval(360).zone(zone).with_end(offset_start_by_minutes(900));
        let (tenant, _) = build_tenant(START - Seconds::from_days(1), schedule);
        let mut harness = HarnessBuilder::new(tenant, START, WITHIN_30_MINUTES)
            .without_rate_limits()
            .start_harness()
            .await;
        assert_no_alert(&mut harness, offset_start_by_minutes(400)).await;
        assert_matches_oracle(
            &harness.scrape_metrics().await,
            &harness.simulator.tenant(),
            START..harness.now(),
        );
    }
}

#[tokio::test]
async fn interval_schedule_start_is_rounded_up_to_minute() {
    // START is 20 s past a minute.
    let (tenant, _) = build_tenant(
        START,
        Schedule::new_interval(10)
            .with_start(offset_start_by_minutes(2))
            .with_end(offset_start_by_minutes(30)),
    );
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    harness.run_until(offset_start_by_minutes(45)).await;
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..offset_start_by_minutes(45),
    );
}

#[tokio::test]
async fn daylight_saving_change_causes_no_false_alert_or_wrong_start_delay() {
    for (start, minutes, hours) in [
        ("2026-10-24T23:10", 180, 11),
        ("2027-03-27T23:10", 180, 11),
        ("2026-10-24T23:10", 120, 7),
        ("2026-10-24T23:10", 30, 4),
    ] {
        for build_schedule in INTERVAL_KINDS {
            let start = parse_utc(start);
            let schedule = build_schedule(minutes).zone("GMT Standard Time");
            let (tenant, _) = build_tenant(start - Seconds::from_hours(12), schedule);
            let mut harness = HarnessBuilder::new(tenant, start, WITHIN_30_MINUTES)
                .without_rate_limits()
                .start_harness()
                .await;
            assert_no_alert(&mut harness, start + Seconds::from_hours(hours)).await;

            // Each run starts about 4 s late.
            let scrape = harness.scrape_metrics().await;
            assert!(sum_samples(&scrape, "fabric_pipeline_start_delay_seconds_count", &[]) >= 2.0);
            assert!(sum_samples(&scrape, "fabric_pipeline_start_delay_seconds_sum", &[]) < 60.0);
        }
    }
}

#[tokio::test]
async fn inferred_interval_clock_measures_late_run_and_alerts() {
    let start = parse_utc("2026-10-28T05:00");
    for (build_schedule, due_at) in INTERVAL_KINDS.into_iter().zip(["06:00", "07:00"]) {
        let due_at = parse_utc(&format!("2026-10-28T{due_at}"));
        let schedule = build_schedule(360).zone("GMT Standard Time");
        let (mut tenant, load) = build_tenant(parse_utc("2026-10-23T00:00"), schedule);
        // An hour late, it starts when the other clock could have scheduled it.
        tenant
            .add_run(load, RunScript::new_scheduled(due_at).cause(Cause::new_late_start(3_600.0)));
        let mut harness = HarnessBuilder::new(tenant, start, WITHIN_30_MINUTES)
            .without_rate_limits()
            .start_harness()
            .await;
        harness.run_until(due_at + Seconds::from_minutes(40)).await;
        assert_eq!(get_deadline_state(&mut harness).await, "missed");
        harness.run_until(due_at + Seconds::from_minutes(90)).await;
        assert_matches_oracle(
            &harness.scrape_metrics().await,
            &harness.simulator.tenant(),
            start..harness.now(),
        );
    }
}

#[tokio::test]
async fn portal_interval_schedule_is_misconfigured_without_starts() {
    for (starts, expected) in [("", "misconfigured"), (", starts: '05:00'", "met")] {
        let (tenant, _) =
            build_tenant(START - Seconds::from_days(1), Schedule::new_portal_interval(60));
        let yaml = format!(
            "deadlines: [{{workspace: Finance, pipeline: load, by: '05:30', timezone: UTC{starts}}}]"
        );
        let mut harness = TestHarness::start_with_config(tenant, START, &yaml).await;
        harness.run_until(START).await;
        harness.scrape_metrics().await;
        harness.run_until(offset_start_by_minutes(70)).await;
        assert_eq!(get_deadline_state(&mut harness).await, expected);
        let request_count = harness.simulator.count_requests_to(Api::Schedules);
        assert!(request_count <= 70 / 5 + 2, "{request_count} requests in 140 polls");
    }
}
