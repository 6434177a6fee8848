//! When series appear and disappear, and the cost of publishing.

use std::collections::BTreeSet;
use std::time::Duration;

use fabric_latency_exporter::analysis::run_metrics;
use fabric_latency_exporter::ingest::Ingestor;
use fabric_latency_exporter::ledger::{SeriesKey, WriteTransaction};
use fabric_latency_exporter::model::{
    CapacityState, Pipeline, Seconds, SeriesMode, SourceHealth, WorkspaceHealth, WorkspaceId,
};
use fabric_latency_exporter::state::AppState;
use itertools::Itertools;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use test_support::metrics_fixture::{
    CAPACITY, MetricsFixture, NOW, PLAIN_TEXT, WORKSPACE, add_pipeline, build_capacity_reading,
    build_completed_run, get_exposition,
};
use test_support::scrape::Scrape;

const RUNS_METRIC: &str = "fabric_pipeline_runs_total";

async fn count_run(fixture: &MetricsFixture, pipeline: &Pipeline) {
    let (run, series_key) =
        (build_completed_run(pipeline, NOW, 60), SeriesKey::from_pipeline(pipeline));
    fixture.store_runs(pipeline, vec![run]).await;
    fixture
        .write_ledger(move |writer| {
            writer.increment_metrics(
                WORKSPACE,
                series_key,
                run_metrics::compute_finish_metrics(&run),
            )
        })
        .await;
}

fn get_completed_count(scrape: &Scrape, pipeline: &str) -> Option<f64> {
    scrape.get_value(RUNS_METRIC, &[("pipeline", pipeline), ("status", "completed")])
}

#[tokio::test]
async fn counters_start_at_zero_and_gauges_start_absent() {
    let mut fixture = MetricsFixture::new("{}", &["Finance"]).await;
    fixture.add_pipeline(1, "detailed", SeriesMode::Dedicated).await;
    fixture.add_pipeline(2, "undecided", SeriesMode::Unassigned).await;
    let scrape = fixture.scrape_metrics().await;
    assert_eq!(get_completed_count(&scrape, "detailed"), Some(0.0));
    assert_eq!(get_completed_count(&scrape, "undecided"), None);
    assert_eq!(get_completed_count(&scrape, "(other)"), None);
    assert_eq!(scrape.select_samples("fabric_pipeline_info", &[]).len(), 2);
    let session_labels = [("pipeline", "(none)"), ("queue", "spark")];
    assert_eq!(
        scrape.get_value("fabric_pipeline_queued_duration_seconds_count", &session_labels),
        Some(0.0)
    );
    for metric_name in [
        "fabric_pipeline_last_success_timestamp_seconds",
        "fabric_pipeline_last_run_layer_seconds",
        "fabric_exporter_source_up",
        "fabric_exporter_discovery_up",
    ] {
        assert_eq!(scrape.get_value(metric_name, &[]), None, "{metric_name}");
    }
}

#[tokio::test]
async fn deleted_pipeline_loses_series_and_aggregate_does_not_decrease() {
    let mut fixture = MetricsFixture::new("{}", &["Finance"]).await;
    let dedicated_pipeline = fixture.add_pipeline(1, "detailed", SeriesMode::Dedicated).await;
    let aggregated_pipeline = fixture.add_pipeline(2, "pooled", SeriesMode::Aggregated).await;
    assert_eq!(get_completed_count(&fixture.scrape_metrics().await, "(other)"), Some(0.0));
    for pipeline in [dedicated_pipeline, aggregated_pipeline] {
        count_run(&fixture, &pipeline).await;
        let deleted_pipeline = Pipeline { deleted_at: Some(NOW), ..pipeline };
        fixture
            .write_ledger(move |writer| {
                Ingestor::new(writer).update_pipeline_identity(&deleted_pipeline)
            })
            .await;
    }
    let scrape = fixture.scrape_metrics().await;
    let pipeline_labels: BTreeSet<_> =
        scrape.0.iter().filter_map(|sample| sample.labels.get("pipeline")).collect();
    assert_eq!(pipeline_labels.into_iter().collect_vec(), ["(none)", "(other)"]);
    assert_eq!(get_completed_count(&scrape, "(other)"), Some(1.0));
}

#[tokio::test]
async fn stale_capacity_series_are_absent_not_zero() {
    let mut fixture = MetricsFixture::new("{}", &["Finance"]).await;
    let paused_state =
        CapacityState { capacity: CAPACITY, since: NOW, state: "Paused".into(), reason: None };
    fixture
        .write_ledger(move |writer| {
            writer.add_capacity_reading(&build_capacity_reading(NOW))?;
            writer.add_capacity_state(&paused_state)
        })
        .await;
    let mut observed_values = Vec::new();
    for (minutes, last_success_minutes) in [(9, 9), (11, 11), (22, 11)] {
        fixture.clock.set(NOW + Seconds::from_minutes(minutes));
        let last_success = Some(NOW + Seconds::from_minutes(last_success_minutes));
        fixture.health.send_modify(|health| {
            health.capacity = Some(SourceHealth { last_success, problem: None })
        });
        let scrape = fixture.scrape_metrics().await;
        let read_at = scrape.get_value("fabric_capacity_reading_timestamp_seconds", &[]);
        assert_eq!(read_at, Some(NOW.as_second() as f64));
        observed_values.push((
            scrape.get_value("fabric_capacity_utilisation_ratio", &[]),
            scrape.select_samples("fabric_capacity_throttling_ratio", &[]).len(),
            scrape.get_value("fabric_capacity_state", &[("state", "Paused")]),
        ));
    }
    assert_eq!(
        observed_values,
        [(Some(1.25), 2, Some(1.0)), (None, 0, Some(1.0)), (None, 0, None)]
    );
}

#[tokio::test]
async fn workspace_is_catching_up_until_history_is_read() {
    let mut fixture = MetricsFixture::new("{}", &["Finance"]).await;
    let mut observed_values =
        vec![fixture.scrape_metrics().await.get_value("fabric_exporter_catching_up", &[])];
    for reading_history in [true, false] {
        let workspace_health = WorkspaceHealth { reading_history, ..WorkspaceHealth::default() };
        fixture
            .health
            .send_modify(|health| health.workspaces = [(WORKSPACE, workspace_health)].into());
        observed_values
            .push(fixture.scrape_metrics().await.get_value("fabric_exporter_catching_up", &[]));
    }
    assert_eq!(observed_values, [Some(1.0), Some(1.0), Some(0.0)]);
}

#[tokio::test]
async fn failed_reload_is_reported_and_keeps_last_success_time() {
    let mut fixture = MetricsFixture::new("{}", &["Finance"]).await;
    fixture.state.record_reload(true, NOW + Seconds::new(5));
    fixture.state.record_reload(false, NOW + Seconds::new(9));
    let scrape = fixture.scrape_metrics().await;
    assert_eq!(scrape.get_value("fabric_exporter_config_last_reload_successful", &[]), Some(0.0));
    let loaded_at =
        scrape.get_value("fabric_exporter_config_last_reload_success_timestamp_seconds", &[]);
    assert_eq!(loaded_at, Some(NOW.as_second() as f64 + 5.0));
}

#[tokio::test]
async fn unreadable_ledger_keeps_last_values_and_sets_ledger_up_to_zero() {
    let mut fixture = MetricsFixture::new("{}", &["Finance"]).await;
    let pipeline = fixture.add_pipeline(1, "load", SeriesMode::Dedicated).await;
    count_run(&fixture, &pipeline).await;
    fixture.scrape_metrics().await;
    let database = rusqlite::Connection::open(fixture.ledger.file()).unwrap();
    let mut observed_values = Vec::new();
    for (second, rename_clause) in [(10, "tallies RENAME TO lost"), (20, "lost RENAME TO tallies")]
    {
        database.execute_batch(&format!("ALTER TABLE {rename_clause}")).unwrap();
        fixture.clock.set(NOW + Seconds::new(second));
        let scrape = fixture.scrape_metrics().await;
        assert_eq!(get_completed_count(&scrape, "load"), Some(1.0));
        let evaluated_at =
            scrape.get_value("fabric_exporter_snapshot_timestamp_seconds", &[]).unwrap();
        let ledger_up = scrape.get_value("fabric_exporter_ledger_up", &[]).unwrap();
        observed_values.push((ledger_up, evaluated_at - NOW.as_second() as f64));
    }
    assert_eq!(
        observed_values,
        [(0.0, 10.0), (1.0, 20.0)],
        "deadlines do not depend on the counters"
    );
}

async fn wait_for_scrape(state: &AppState, predicate: impl Fn(&Scrape) -> bool) {
    let polling_loop = async {
        while state.snapshot().is_none()
            || !predicate(&Scrape::parse(&get_exposition(state, PLAIN_TEXT).await))
        {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(30), polling_loop).await.unwrap();
}

#[tokio::test]
async fn background_tasks_publish_new_run_and_time_driven_deadline_change() {
    let config = "
poll: {interval: 1s}
deadlines: [{workspace: Finance, pipeline: load, by: '09:00', starts: '05:15', timezone: UTC}]";
    let mut fixture = MetricsFixture::new(config, &["Finance"]).await;
    let pipeline = fixture.add_pipeline(1, "load", SeriesMode::Dedicated).await;
    let has_state = |state: &'static str| {
        move |scrape: &Scrape| {
            scrape.get_value("fabric_pipeline_deadline_state", &[("state", state)]) == Some(1.0)
        }
    };
    let (ledger, stop) = (fixture.ledger.clone(), CancellationToken::new());
    let mut tasks = JoinSet::new();
    fixture.reporting.evaluate_and_publish().await;
    fixture.reporting.spawn_tasks(&mut tasks, &stop);
    wait_for_scrape(&fixture.state, has_state("waiting")).await;

    let (series_key, run) =
        (SeriesKey::from_pipeline(&pipeline), build_completed_run(&pipeline, NOW, 60));
    ledger
        .write(move |writer| {
            writer.increment_metrics(
                WORKSPACE,
                series_key,
                run_metrics::compute_finish_metrics(&run),
            )
        })
        .await
        .unwrap();
    wait_for_scrape(&fixture.state, |scrape| get_completed_count(scrape, "load") == Some(1.0))
        .await;
    // No poller is running, so the pipeline is not listed when its window opens.
    fixture.clock.set(NOW + Seconds::from_hours(3));
    let is_ledger_up =
        |scrape: &Scrape| scrape.get_value("fabric_exporter_ledger_up", &[]) == Some(1.0);
    wait_for_scrape(&fixture.state, |scrape| has_state("unknown")(scrape) && is_ledger_up(scrape))
        .await;
    stop.cancel();
    tasks.join_all().await;
}

#[tokio::test]
async fn deadline_becomes_unknown_when_evaluator_stalls_or_exits() {
    const STATE_METRIC: &str = "fabric_pipeline_deadline_state";
    const URGENT_FROM_METRIC: &str = "fabric_pipeline_deadline_urgent_from_timestamp_seconds";
    let config = "
    poll: {interval: 1s}
    deadlines: [{workspace: Finance, pipeline: load, by: '09:00', starts: '05:15', timezone: UTC}]";
    for has_exited in [false, true] {
        let mut fixture = MetricsFixture::new(config, &["Finance"]).await;
        count_run(&fixture, &fixture.add_pipeline(1, "load", SeriesMode::Dedicated).await).await;
        fixture.clock.set(NOW + Seconds::from_minutes(2));
        let initial_scrape = fixture.scrape_metrics().await;
        assert_eq!(initial_scrape.get_value(STATE_METRIC, &[("state", "met")]), Some(1.0));

        let (stop, evaluator) = (CancellationToken::new(), fixture.reporting.evaluator);
        let _stalled_evaluator = (!has_exited).then_some(evaluator);
        let publisher = tokio::spawn(fixture.reporting.publisher.run(stop.clone()));
        fixture.clock.set(NOW + Seconds::from_minutes(8));
        wait_for_scrape(&fixture.state, |scrape| {
            scrape.get_value(STATE_METRIC, &[("state", "unknown")]) == Some(1.0)
        })
        .await;
        let stale_scrape = Scrape::parse(&get_exposition(&fixture.state, PLAIN_TEXT).await);
        assert_eq!(stale_scrape.get_value("fabric_exporter_ledger_up", &[]), Some(0.0));
        for name in [URGENT_FROM_METRIC, "fabric_exporter_snapshot_timestamp_seconds"] {
            assert_eq!(
                stale_scrape.get_value(name, &[]).unwrap(),
                initial_scrape.get_value(name, &[]).unwrap(),
                "{name}"
            );
        }
        stop.cancel();
        publisher.await.unwrap();
    }
}

#[tokio::test]
async fn large_tenant_has_bounded_series_and_one_run_reencodes_few_chunks() {
    let names = (0..100).map(|index| format!("workspace {index}")).collect_vec();
    let mut fixture =
        MetricsFixture::new("{}", &names.iter().map(String::as_str).collect_vec()).await;
    let add_indexed_pipeline = |writer: &WriteTransaction, index: u128| {
        let series = if index < 240 { SeriesMode::Dedicated } else { SeriesMode::Aggregated };
        let workspace = WorkspaceId(Uuid::from_u128(index % 100 + 1));
        add_pipeline(writer, workspace, index, &format!("pipeline {index}"), series)
    };
    let pipelines: Vec<_> = fixture
        .write_ledger(move |writer| {
            (0..5_000).map(|index| add_indexed_pipeline(writer, index)).collect()
        })
        .await;
    let scrape = fixture.scrape_metrics().await;
    // Five histograms in 136 series, and 29 counters, for 240 pipelines and 100 `(other)` series.
    let cumulative_samples = scrape.0.iter().filter(|sample| {
        sample.name.starts_with("fabric_pipeline_")
            && ["_bucket", "_sum", "_count", "_total"]
                .iter()
                .any(|suffix| sample.name.ends_with(suffix))
    });
    assert_eq!(cumulative_samples.count(), 340 * (136 + 29) + 100 * 21);
    assert!(scrape.0.len() < 70_000, "{} series", scrape.0.len());

    let previous_body = fixture.state.snapshot().unwrap().get_body(PLAIN_TEXT).await;
    count_run(&fixture, &pipelines[0]).await;
    assert_eq!(get_completed_count(&fixture.scrape_metrics().await, "pipeline 0"), Some(1.0));
    let new_body = fixture.state.snapshot().unwrap().get_body(PLAIN_TEXT).await;
    let previous_pointers: BTreeSet<_> =
        previous_body.clone().into_chunks().map(|chunk| chunk.as_ptr()).collect();
    let new_chunks =
        new_body.into_chunks().filter(|chunk| !previous_pointers.contains(&chunk.as_ptr()));
    let new_size: usize = new_chunks.map(|chunk| chunk.len()).sum();
    assert!(
        new_size * 10 < previous_body.size(),
        "{new_size} of {} bytes were re-encoded",
        previous_body.size()
    );
}
