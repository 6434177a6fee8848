//! Task metrics, and the series that must survive a reload.

use std::collections::BTreeSet;
use std::sync::Arc;

use fabric_latency_exporter::simulator::{Pipeline, Simulator, Tenant, Workspace, shapes};
use jiff::Timestamp;

use test_support::metrics_fixture::MetricsFixture;
use test_support::process::TestDirectory;
use test_support::scrape::Scrape;

const FAILURES_METRIC: &str = "fabric_exporter_task_failures_total";
const EXECUTIONS_METRIC: &str = "fabric_exporter_task_duration_seconds_count";
const TASKS: [&str; 2] = ["evaluate_alerts", "publish_metrics"];

#[tokio::test]
async fn evaluator_and_publisher_count_executions_and_failures() {
    let mut fixture = MetricsFixture::new("{}", &["Finance"]).await;
    let get_counts =
        |scrape: &Scrape, name| TASKS.map(|task| scrape.get_value(name, &[("task", task)]));
    assert_eq!(get_counts(&fixture.scrape_metrics().await, FAILURES_METRIC), [Some(0.0); 2]);

    let database = rusqlite::Connection::open(fixture.ledger.file()).unwrap();
    database.execute_batch("ALTER TABLE workspaces RENAME TO missing").unwrap();
    assert_eq!(
        fixture.scrape_metrics().await.get_value("fabric_exporter_ledger_up", &[]),
        Some(0.0)
    );
    database.execute_batch("ALTER TABLE missing RENAME TO workspaces").unwrap();

    let scrape = fixture.scrape_metrics().await;
    assert_eq!(scrape.get_value("fabric_exporter_ledger_up", &[]), Some(1.0));
    assert_eq!(get_counts(&scrape, FAILURES_METRIC), [Some(1.0); 2]);
    // A publication cannot include its own execution.
    assert_eq!(get_counts(&scrape, EXECUTIONS_METRIC), [Some(3.0), Some(2.0)]);
}

#[tokio::test]
async fn daemon_reload_keeps_source_series_and_task_counters() {
    const LAST_SUCCESS_METRIC: &str = "fabric_exporter_source_last_success_timestamp_seconds";
    let mut tenant = Tenant::new(1, Timestamp::now());
    tenant.behavior.quotas = false;
    let workspace = tenant.add_workspace(Workspace::new("Finance"));
    tenant.add_pipeline(workspace, Pipeline::new("load", shapes::build_short()));
    let simulator = Simulator::start(tenant, Arc::new(Timestamp::now)).await.unwrap();
    simulator.set_token(TestDirectory::TOKEN);
    let directory = TestDirectory::new(simulator.url(), "");
    let exporter = directory.start_exporter(&["--web.enable-lifecycle"]).await;
    let has_success = |text: &str| text.contains(LAST_SUCCESS_METRIC);
    let initial_scrape =
        Scrape::parse(&exporter.scrape_until("a successful poll", has_success).await);

    // Every later request gets a 401, so polling cannot recreate a last success.
    simulator.set_token("rotated");
    assert_eq!(exporter.send_post("/-/reload").await.status(), 200);
    let reloaded_scrape = Scrape::parse(&exporter.scrape_metrics().await);
    for name in ["fabric_exporter_source_up", LAST_SUCCESS_METRIC] {
        let [labels_before, labels_after] = [&initial_scrape, &reloaded_scrape].map(|scrape| {
            scrape
                .select_samples(name, &[])
                .into_iter()
                .map(|sample| &sample.labels)
                .collect::<BTreeSet<_>>()
        });
        assert!(!labels_before.is_empty(), "{name}");
        assert!(labels_after.is_superset(&labels_before), "{name}: {labels_after:?}");
    }
    let get_count =
        |scrape: &Scrape| scrape.get_value(EXECUTIONS_METRIC, &[("task", TASKS[0])]).unwrap();
    assert!(get_count(&reloaded_scrape) > get_count(&initial_scrape));
}
