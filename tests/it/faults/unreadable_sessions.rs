//! The layer counters and gauges of a run whose Spark session cannot be read.

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{ExpectedRun, Monitoring, Pipeline, RunScript, Step};

use test_support::fault_injection::{Fault, FaultInjector, FaultRule};
use test_support::oracle::{assert_close, assert_matches_oracle, sum_samples};
use test_support::tenants::{START, build_single_pipeline_tenant, offset_start_by_minutes};
use test_support::{HarnessBuilder, TestHarness};

const LAYER_COUNTER: &str = "fabric_pipeline_layer_seconds_total";
const LAYER_GAUGE: &str = "fabric_pipeline_last_run_layer_seconds";

/// Starts an exporter whose requests to `route` get `fault`. The tenant has one run, of one
/// notebook that queues for 30 minutes.
async fn start_with_fault(fault: Fault, route: &str) -> (TestHarness, FaultInjector, ExpectedRun) {
    let (mut tenant, finance, _) =
        build_single_pipeline_tenant(Monitoring::Legacy, 60, Seconds::from_hours(1), START);
    let steps = vec![Step::new_notebook("Allocate", 180.0).with_queue_time(1_800.0)];
    let pipeline = tenant.add_pipeline(finance, Pipeline::new("spark", steps));
    let id = tenant.add_run(pipeline, RunScript::new_manual(offset_start_by_minutes(1)));
    let expected_run = tenant.find_run(id).unwrap();
    let builder = HarnessBuilder::new(tenant, START, "poll: {interval: 2m}").without_rate_limits();
    let (harness, injector) = builder.start_with_fault_injector().await;
    injector.set_rule(Some(FaultRule {
        fault,
        required_substrings: vec![route.to_owned()],
        probability: 1.0,
    }));
    (harness, injector, expected_run)
}

async fn get_layers<const N: usize>(
    harness: &mut TestHarness,
    metric: &str,
    layers: [&str; N],
) -> [f64; N] {
    let scrape = harness.scrape_metrics().await;
    layers.map(|layer| sum_samples(&scrape, metric, &[("pipeline", "spark"), ("layer", layer)]))
}

fn sum_layers(expected_run: &ExpectedRun, layers: &[&str]) -> f64 {
    layers.iter().map(|&layer| expected_run.layers[layer]).sum()
}

#[tokio::test]
async fn unreadable_session_is_counted_once_as_unknown() {
    for (fault, hours) in [(Fault::Forbidden, 4), (Fault::NotFound, 4), (Fault::ServerError, 30)] {
        let (mut harness, _, expected_run) = start_with_fault(fault, "livySessions/").await;
        harness.run_for(Seconds::from_hours(hours)).await;
        for metric in [LAYER_COUNTER, LAYER_GAUGE] {
            let [queued_seconds, startup_seconds, work_seconds, unknown_seconds] =
                get_layers(&mut harness, metric, ["queued", "startup", "work", "unknown"]).await;
            assert_eq!(
                [queued_seconds, startup_seconds, work_seconds],
                [0.0; 3],
                "{metric} after {fault:?}"
            );
            assert_close(
                unknown_seconds,
                sum_layers(&expected_run, &["queued", "startup", "work"]),
            );
        }
        let work_seconds = harness
            .scrape_metrics()
            .await
            .get_value(LAYER_GAUGE, &[("pipeline", "spark"), ("layer", "work")]);
        assert_eq!(work_seconds, None, "{fault:?}");
    }
}

#[tokio::test]
async fn session_without_history_keeps_queue_time() {
    let (mut harness, _, expected_run) = start_with_fault(Fault::NotFound, "/applications/").await;
    harness.run_for(Seconds::from_hours(4)).await;
    let [queued_seconds, startup_seconds, work_seconds, unknown_seconds] =
        get_layers(&mut harness, LAYER_COUNTER, ["queued", "startup", "work", "unknown"]).await;
    assert_close(queued_seconds, expected_run.layers["queued"]);
    assert_close(
        startup_seconds + unknown_seconds,
        sum_layers(&expected_run, &["startup", "work"]),
    );
    assert!(
        work_seconds == 0.0 && startup_seconds < expected_run.layers["startup"],
        "work {work_seconds}, startup {startup_seconds}"
    );
}

#[tokio::test]
async fn late_fetched_run_waits_for_its_session() {
    let (mut harness, injector, _) = start_with_fault(Fault::NotFound, "livySessions/").await;
    harness.run_until(offset_start_by_minutes(1)).await;
    harness.restart_after(Seconds::from_hours(3));
    harness.run_for(Seconds::from_minutes(10)).await;
    assert_eq!(
        sum_samples(&harness.scrape_metrics().await, "fabric_pipeline_idle_share_ratio_count", &[]),
        1.0
    );
    assert_eq!(get_layers(&mut harness, LAYER_COUNTER, ["work", "unknown"]).await, [0.0; 2]);

    injector.set_rule(None);
    harness.run_for(Seconds::from_minutes(40)).await;
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..harness.now(),
    );
}
