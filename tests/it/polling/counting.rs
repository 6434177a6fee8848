//! Every run is counted once, and history is not counted at all.

use fabric_latency_exporter::model::{ActivitySource, IngestState, Interval, Seconds};
use fabric_latency_exporter::simulator::{
    Api, Cause, CauseKind, MARKER, Monitoring, Pipeline, RunScript, Schedule, Status, shapes,
};
use itertools::Itertools;

use test_support::oracle::{assert_matches_oracle, collect_counters, sum_samples};
use test_support::tenants::{
    START, build_single_pipeline_tenant, build_varied_tenant, offset_start_by_minutes,
};
use test_support::{HarnessBuilder, TestHarness};

const RUNS: &str = "fabric_pipeline_runs_total";

async fn assert_counters_match_oracle_across_restarts(monitoring: Monitoring) {
    let tenant =
        build_varied_tenant(3, monitoring, Seconds::from_hours(5), offset_start_by_minutes(120));
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    harness.run_until(offset_start_by_minutes(50)).await;
    let initial_counters = collect_counters(&harness.scrape_metrics().await);
    harness.restart_after(Seconds::from_minutes(40));
    assert_eq!(
        collect_counters(&harness.scrape_metrics().await),
        initial_counters,
        "a restart changes no counter"
    );

    harness.run_until(offset_start_by_minutes(240)).await;
    let scrape = harness.scrape_metrics().await;
    assert_matches_oracle(
        &scrape,
        &harness.simulator.tenant(),
        START..offset_start_by_minutes(240),
    );
    for histogram in
        ["start_delay_seconds", "idle_share_ratio", "queued_duration_seconds", "hc_reuse_ratio"]
    {
        assert!(
            sum_samples(&scrape, &format!("fabric_pipeline_{histogram}_sum"), &[]) > 0.0,
            "{histogram}"
        );
    }
    let sources = scrape.select_samples("fabric_exporter_source_up", &[]);
    assert!(!sources.is_empty() && sources.iter().all(|line| line.value == 1.0));
    assert_eq!(sum_samples(&scrape, "fabric_exporter_backlog_runs", &[]), 0.0);
    assert_eq!(harness.simulator.count_throttled_requests(), 0);

    harness.restart_after(Seconds::ZERO);
    harness.run_for(Seconds::from_minutes(20)).await;
    let exposition = harness.fetch_exposition().await;
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..offset_start_by_minutes(240),
    );
    assert!(!exposition.contains(MARKER));
}

#[tokio::test]
async fn legacy_monitoring_counters_match_oracle_across_restarts() {
    assert_counters_match_oracle_across_restarts(Monitoring::Legacy).await;
}

#[tokio::test]
async fn monitoring_item_counters_match_oracle_across_restarts() {
    assert_counters_match_oracle_across_restarts(Monitoring::Item).await;
}

#[tokio::test]
async fn job_instance_counters_match_oracle_across_restarts() {
    assert_counters_match_oracle_across_restarts(Monitoring::None).await;
}

#[tokio::test]
async fn rows_without_ingestion_time_are_counted() {
    let (mut tenant, ..) = build_single_pipeline_tenant(
        Monitoring::Legacy,
        5,
        Seconds::from_hours(1),
        offset_start_by_minutes(90),
    );
    tenant.behavior.ingestion_time = false;
    tenant.behavior.late_row_ratio = 0.3;
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    harness.run_until(offset_start_by_minutes(120)).await;
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..offset_start_by_minutes(120),
    );
}

#[tokio::test]
async fn history_sets_gauges_and_increments_no_counter() {
    let (mut tenant, _, load) =
        build_single_pipeline_tenant(Monitoring::Legacy, 180, Seconds::from_days(70), START);
    tenant.behavior.retention_days = 70;
    let mut harness =
        HarnessBuilder::new(tenant, START, "").without_rate_limits().start_harness().await;
    harness.run_for(Seconds::from_minutes(2)).await;

    let scrape = harness.scrape_metrics().await;
    assert!(collect_counters(&scrape).values().all(|&value| value == 0.0));
    assert_eq!(scrape.get_value(RUNS, &[("status", "completed")]), Some(0.0));
    let expected_runs =
        harness.simulator.tenant().list_pipeline_runs(load, START - Seconds::from_days(56)..START);
    let last_run = expected_runs.iter().max_by_key(|run| run.end).unwrap();
    assert_eq!(
        scrape.get_value("fabric_pipeline_last_run_duration_seconds", &[]),
        last_run.duration
    );
    let work = scrape.get_value("fabric_pipeline_last_run_layer_seconds", &[("layer", "work")]);
    assert!((work.unwrap() - last_run.layers["work"]).abs() < 1e-6);

    let stored_runs = harness.ledger.read_blocking(|reader| {
        reader.list_runs(reader.list_pipelines()?[0].key, Interval::UNBOUNDED)
    });
    let stored_runs = stored_runs.unwrap();
    assert_eq!(stored_runs.len(), expected_runs.len());
    let detail_groups = stored_runs
        .iter()
        .rev()
        .map(|run| run.ingest_state == IngestState::DetailStored)
        .dedup_with_count();
    assert_eq!(detail_groups.collect_vec(), [(30, true), (stored_runs.len() - 30, false)]);
}

#[tokio::test]
async fn initial_window_counts_runs_before_start() {
    for monitoring in [Monitoring::Legacy, Monitoring::None] {
        let (tenant, ..) =
            build_single_pipeline_tenant(monitoring, 60, Seconds::from_days(3), START);
        let mut harness =
            TestHarness::start_with_config(tenant, START, "metrics: {initial_window: 30h}").await;
        harness.run_for(Seconds::from_minutes(20)).await;
        let window = START - Seconds::from_hours(30)..harness.now();
        assert_matches_oracle(&harness.scrape_metrics().await, &harness.simulator.tenant(), window);
    }
}

#[tokio::test]
async fn cancelled_and_deduped_runs_are_counted_without_duration() {
    for monitoring in [Monitoring::Item, Monitoring::None] {
        let (mut tenant, finance, _) =
            build_single_pipeline_tenant(monitoring, 60, Seconds::from_hours(1), START);
        let odd_pipeline =
            tenant.add_pipeline(finance, Pipeline::new("odd", shapes::build_healthy()));
        tenant.add_run(
            odd_pipeline,
            RunScript::new_manual(offset_start_by_minutes(2)).status(Status::Cancelled),
        );
        tenant.add_run(
            odd_pipeline,
            RunScript::new_manual(offset_start_by_minutes(3)).status(Status::Deduped),
        );
        tenant.add_run(
            odd_pipeline,
            RunScript::new_manual(offset_start_by_minutes(20)).with_cancellation_without_end(),
        );
        let mut harness = TestHarness::start_with_config(tenant, START, "").await;
        harness.run_until(offset_start_by_minutes(80)).await;

        let (scrape, pipeline_label) = (harness.scrape_metrics().await, ("pipeline", "odd"));
        assert_eq!(scrape.get_value(RUNS, &[pipeline_label, ("status", "cancelled")]), Some(2.0));
        assert_eq!(scrape.get_value(RUNS, &[pipeline_label, ("status", "deduped")]), Some(1.0));
        assert_eq!(
            scrape.get_value("fabric_pipeline_run_duration_seconds_count", &[pipeline_label]),
            Some(0.0)
        );
        assert!(sum_samples(&scrape, "fabric_pipeline_cu_seconds_total", &[pipeline_label]) > 0.0);
    }
}

#[tokio::test]
async fn pruned_run_is_not_counted_again_when_listed() {
    let (tenant, ..) = build_single_pipeline_tenant(
        Monitoring::None,
        20,
        Seconds::from_hours(1),
        offset_start_by_minutes(300),
    );
    let mut harness =
        TestHarness::start_with_config(tenant, START, "storage: {retention: 1h}").await;
    harness.run_until(offset_start_by_minutes(330)).await;
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..offset_start_by_minutes(330),
    );
    let retained_runs = harness.ledger.read_blocking(|reader| {
        reader.list_run_times(reader.list_pipelines()?[0].key, Interval::UNBOUNDED)
    });
    assert!((3..=4).contains(&retained_runs.unwrap().len()));
}

#[tokio::test]
async fn list_overflow_during_downtime_counts_history_gap() {
    let (tenant, ..) = build_single_pipeline_tenant(
        Monitoring::None,
        2,
        Seconds::from_minutes(10),
        offset_start_by_minutes(400),
    );
    let mut harness =
        HarnessBuilder::new(tenant, START, "").without_rate_limits().start_harness().await;
    harness.run_until(offset_start_by_minutes(10)).await;
    let initial_count = sum_samples(&harness.scrape_metrics().await, RUNS, &[]);
    harness.restart_after(Seconds::from_hours(8));
    harness.run_for(Seconds::from_minutes(10)).await;

    let scrape = harness.scrape_metrics().await;
    assert_eq!(sum_samples(&scrape, RUNS, &[]), initial_count + 100.0);
    assert_eq!(scrape.get_value("fabric_exporter_history_gaps_total", &[]), Some(1.0));
}

#[tokio::test]
async fn job_event_query_over_row_limit_is_bisected() {
    let (mut tenant, ..) = build_single_pipeline_tenant(
        Monitoring::Legacy,
        10,
        Seconds::from_days(2),
        offset_start_by_minutes(600),
    );
    tenant.behavior.kusto_row_limit = 60;
    let mut harness =
        HarnessBuilder::new(tenant, START, "").without_rate_limits().start_harness().await;
    harness.run_until(offset_start_by_minutes(5)).await;
    harness.restart_after(Seconds::from_hours(11));
    // The test ends before the audit's first sample, so every run must come from monitoring.
    harness.run_for(Seconds::from_minutes(1)).await;
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..harness.now(),
    );
    assert_eq!(harness.simulator.count_requests_to(Api::JobInstances), 0);
}

#[tokio::test]
async fn large_history_uses_activity_log_and_leaves_busy_layers_unknown() {
    let (mut tenant, finance, _) =
        build_single_pipeline_tenant(Monitoring::Legacy, 60, Seconds::from_days(2), START);
    for number in 0..24 {
        let pipeline = Pipeline::new(&format!("p{number}"), shapes::build_ten_activities(false));
        tenant.add_pipeline(finance, pipeline.schedule(Schedule::new_interval(60).with_end(START)));
    }
    let mut builder = HarnessBuilder::new(tenant, START, "");
    builder.fabric_yaml += "requests_per_minute: 20, ";
    let mut harness = builder.start_harness().await;
    for _ in 0..8 {
        harness.run_for(Seconds::from_minutes(1)).await;
    }

    let mut logged_run_count = 0;
    let tenant = harness.simulator.tenant();
    let result = harness.ledger.read_blocking(|reader| {
        assert_eq!(
            reader
                .count_backlog_by_workspace()?
                .values()
                .map(|backlog| backlog.history)
                .sum::<u32>(),
            0
        );
        for pipeline in reader.list_pipelines()? {
            for stored_run in reader.list_runs(pipeline.key, Interval::UNBOUNDED)? {
                if reader
                    .get_run_detail(stored_run.run.id)?
                    .is_some_and(|detail| detail.origin == ActivitySource::ActivityLog)
                {
                    let (layers, expected) = (
                        stored_run.compute_layers(),
                        tenant.find_run(stored_run.run.id.0).unwrap(),
                    );
                    assert!((layers.idle.unwrap().as_f64() - expected.layers["idle"]).abs() < 1e-6);
                    assert_eq!([layers.queued, layers.startup, layers.work], [None; 3]);
                    logged_run_count += 1;
                }
            }
        }
        Ok::<_, fabric_latency_exporter::ledger::Error>(())
    });
    result.unwrap();
    assert!(logged_run_count > 400, "{logged_run_count} of 750");
}

#[tokio::test]
async fn already_slow_pipeline_gets_detail_of_baseline_runs() {
    let (mut tenant, _, load) =
        build_single_pipeline_tenant(Monitoring::Legacy, 240, Seconds::from_days(28), START);
    let since = START - Seconds::from_days(9);
    tenant.inject_regression(load, since, Cause::new(CauseKind::SlowWork, "Copy changes", 600.0));
    let mut harness =
        HarnessBuilder::new(tenant, START, "").without_rate_limits().start_harness().await;
    harness.run_for(Seconds::from_minutes(2)).await;

    let baseline_runs = harness.ledger.read_blocking(|reader| {
        reader.list_summarized_runs_before(reader.list_pipelines()?[0].key, since, 30)
    });
    assert_eq!(baseline_runs.unwrap().len(), 5);
    assert!(collect_counters(&harness.scrape_metrics().await).values().all(|&value| value == 0.0));
}
