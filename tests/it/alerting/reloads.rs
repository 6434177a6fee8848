//! Reloads and repeated restarts do not keep extending `stale_after`.

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{Access, Monitoring};
use jiff::Timestamp;

use super::end_to_end::{scrape_state, start_nightly_harness};
use super::fixture::parse_time;
use test_support::TestHarness;

/// Returns when the state is first `unknown`, if Fabric fails from 05:02 and `replace_workers` is
/// called every 4 minutes.
async fn find_first_unknown_time(replace_workers: fn(&mut TestHarness)) -> Option<Timestamp> {
    let (mut harness, pipeline) = start_nightly_harness(Monitoring::None, |_, _| {}).await;
    scrape_state(&mut harness).await;
    harness.run_until(parse_time("05:02")).await;
    harness
        .simulator
        .update_tenant(|tenant| tenant.set_access(pipeline.workspace, Access::Forbidden));
    for minute in 1..=30 {
        harness.run_for(Seconds::from_minutes(1)).await;
        if minute % 4 == 0 {
            replace_workers(&mut harness);
        }
        if scrape_state(&mut harness).await == "unknown" {
            return Some(harness.now());
        }
    }
    None
}

#[tokio::test]
async fn reload_does_not_extend_stale_after() {
    assert_eq!(
        find_first_unknown_time(TestHarness::reload_config).await,
        Some(parse_time("05:08")),
        "over 5 minutes after 05:02"
    );
}

#[tokio::test]
async fn repeated_restarts_extend_stale_after_once() {
    let first_unknown_at =
        find_first_unknown_time(|harness| harness.restart_after(Seconds::ZERO)).await;
    assert_eq!(first_unknown_at, Some(parse_time("05:12")), "5 minutes after the restart at 05:06");
}
