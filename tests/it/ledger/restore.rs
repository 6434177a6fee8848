//! Starting the daemon on a backup.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use fabric_latency_exporter::model::{Interval, RunId, Seconds};
use fabric_latency_exporter::simulator::{
    Monitoring, Pipeline, RunScript, Schedule, Tenant, Workspace, shapes,
};
use jiff::Timestamp;
use rusqlite::Connection;

use super::{
    DATABASE, SHM, STORAGE_PATH, WAL, copy_ledger_files, create_backup, reopen_ledger,
    start_harness,
};
use test_support::oracle::{assert_matches_oracle, collect_counters, sum_samples};
use test_support::process::{ExporterProcess, TestDirectory};
use test_support::prometheus::{Prometheus, create_blocks};
use test_support::scrape::Scrape;
use test_support::tenants::{
    START, build_single_pipeline_tenant, build_varied_tenant, offset_start_by_minutes,
};
use test_support::{HarnessBuilder, TestHarness};

const RUNS_METRIC: &str = "fabric_pipeline_runs_total";
const QUERIES_METRIC: &str = "fabric_warehouse_query_duration_seconds_count";
const GAPS_METRIC: &str = "fabric_exporter_history_gaps_total";

async fn start_harness_with_tenant(tenant: Tenant, yaml: &str) -> TestHarness {
    HarnessBuilder::new(tenant, START, yaml).without_rate_limits().start_harness().await
}

/// Creates a backup at `backup_time`, polls until `restore_time`, and restores the backup beside
/// the `-wal` and `-shm` files that `kill -9` would leave.
async fn back_up_and_restore(
    harness: &mut TestHarness,
    backup_time: Timestamp,
    restore_time: Timestamp,
) {
    harness.run_until(backup_time).await;
    let backup = create_backup(harness).await;
    harness.run_until(restore_time).await;
    restore_backup(harness, &backup).await;
}

async fn restore_backup(harness: &mut TestHarness, backup: &Path) {
    let directory = copy_ledger_files(harness, &[WAL, SHM]);
    fs::copy(backup, directory.join(DATABASE)).unwrap();
    reopen_ledger(harness, &directory);
    harness.ledger.complete_restore(harness.now()).await.unwrap();
}

fn count_rows(harness: &TestHarness, table_and_filter: &str) -> u32 {
    let sql = format!("SELECT count(*) FROM {table_and_filter}");
    Connection::open(harness.ledger.file()).unwrap().query_row(&sql, [], |row| row.get(0)).unwrap()
}

#[tokio::test]
async fn restore_keeps_history_and_counts_only_later_runs() {
    for monitoring in [Monitoring::Item, Monitoring::None] {
        let tenant = build_varied_tenant(
            5,
            monitoring,
            Seconds::from_minutes(10),
            offset_start_by_minutes(120),
        );
        let mut harness = start_harness_with_tenant(tenant, "").await;
        // The backup is taken while a counted run awaits its detail.
        harness.run_until(offset_start_by_minutes(40)).await;
        while count_rows(&harness, "runs WHERE counted AND stage = 'finished'") == 0 {
            harness.run_for(Seconds::new(10)).await;
        }
        let gap_write = harness
            .ledger
            .write(|writer| writer.increment_history_gaps(writer.list_workspaces()?[0].id));
        gap_write.await.unwrap();
        let backup_time = harness.now();
        back_up_and_restore(&mut harness, backup_time, offset_start_by_minutes(75)).await;
        let restore_time = harness.now();

        let scrape = harness.scrape_metrics().await;
        let values = collect_counters(&scrape);
        assert!(!values.is_empty() && values.values().all(|&value| value == 0.0));
        assert_eq!(
            [QUERIES_METRIC, GAPS_METRIC].map(|name| sum_samples(&scrape, name, &[])),
            [0.0, 0.0]
        );

        // A later restart is not a second reset.
        harness.run_until(offset_start_by_minutes(130)).await;
        harness.restart_after(Seconds::ZERO);
        harness.ledger.complete_restore(harness.now()).await.unwrap();
        harness.run_until(offset_start_by_minutes(210)).await;
        let scrape = harness.scrape_metrics().await;
        let tenant = harness.simulator.tenant();
        assert_matches_oracle(&scrape, &tenant, restore_time..offset_start_by_minutes(210));
        assert_eq!(sum_samples(&scrape, GAPS_METRIC, &[]), 0.0);
        assert_eq!(sum_samples(&scrape, "fabric_exporter_backlog_runs", &[]), 0.0);
        if monitoring == Monitoring::Item {
            let query_count: usize = (tenant.list_workspaces())
                .map(|workspace| {
                    tenant
                        .list_warehouse_queries(
                            workspace,
                            restore_time..offset_start_by_minutes(210),
                        )
                        .len()
                })
                .sum();
            assert!(query_count > 0);
            assert_eq!(sum_samples(&scrape, QUERIES_METRIC, &[]), query_count as f64);
        }
        for run in tenant.list_runs(START..offset_start_by_minutes(210)) {
            let detail = harness
                .ledger
                .read_blocking(|reader| reader.get_run_detail(RunId(run.id)))
                .unwrap();
            assert_eq!(detail.unwrap().activities.len(), run.activity_count);
        }
        assert_eq!(count_rows(&harness, "pragma_integrity_check WHERE integrity_check != 'ok'"), 0);
    }
}

#[tokio::test]
async fn restore_does_not_recount_run_without_end_time() {
    for monitoring in [Monitoring::Item, Monitoring::None] {
        let (mut tenant, finance, _) =
            build_single_pipeline_tenant(monitoring, 5, Seconds::from_hours(1), START);
        let pipeline = tenant.add_pipeline(finance, Pipeline::new("slow", shapes::build_healthy()));
        tenant.add_run(
            pipeline,
            RunScript::new_manual(offset_start_by_minutes(10)).with_cancellation_without_end(),
        );
        let mut harness = start_harness_with_tenant(tenant, "").await;
        while count_rows(&harness, "runs WHERE stage = 'active' AND end IS NULL") == 0
            || harness.now() < offset_start_by_minutes(10)
        {
            assert!(
                harness.now() < offset_start_by_minutes(30),
                "the run was never stored as active"
            );
            harness.run_for(Seconds::new(10)).await;
        }
        let backup = create_backup(&harness).await;
        harness.run_until(offset_start_by_minutes(60)).await;
        assert_eq!(
            sum_samples(&harness.scrape_metrics().await, RUNS_METRIC, &[("pipeline", "slow")]),
            1.0
        );

        restore_backup(&mut harness, &backup).await;
        harness.run_until(offset_start_by_minutes(90)).await;
        assert_eq!(count_rows(&harness, "runs WHERE status = 'cancelled'"), 1);
        assert_eq!(
            sum_samples(&harness.scrape_metrics().await, RUNS_METRIC, &[]),
            0.0,
            "{monitoring:?}"
        );
    }
}

#[tokio::test]
async fn initial_window_does_not_recount_workspace_newer_than_backup() {
    let (tenant, ..) = build_single_pipeline_tenant(
        Monitoring::None,
        5,
        Seconds::from_hours(1),
        offset_start_by_minutes(60),
    );
    let mut harness = start_harness_with_tenant(tenant, "metrics: {initial_window: 6h}").await;
    harness.run_until(offset_start_by_minutes(5)).await;
    let backup = create_backup(&harness).await;
    harness.simulator.update_tenant(|tenant| {
        let sales = tenant.add_workspace(Workspace::new("Sales"));
        let schedule = Schedule::new_interval(5).with_end(offset_start_by_minutes(60));
        tenant
            .add_pipeline(sales, Pipeline::new("orders", shapes::build_short()).schedule(schedule));
    });
    harness.run_until(offset_start_by_minutes(40)).await;
    assert!(
        sum_samples(&harness.scrape_metrics().await, RUNS_METRIC, &[("workspace", "Sales")]) > 0.0
    );

    restore_backup(&mut harness, &backup).await;
    let restore_time = harness.now();
    harness.run_until(offset_start_by_minutes(90)).await;
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        restore_time..offset_start_by_minutes(90),
    );
}

#[tokio::test]
async fn first_scrape_after_restore_has_zero_counters() {
    let harness = start_harness(30).await;
    let backup = create_backup(&harness).await;
    let stored_runs = harness.ledger.read_blocking(|reader| {
        reader.list_runs(reader.list_pipelines()?[0].key, Interval::UNBOUNDED)
    });
    let last_end =
        stored_runs.unwrap().iter().filter_map(|stored_run| stored_run.run.end).max().unwrap();

    let test_directory = TestDirectory::new(harness.simulator.url(), "");
    let mut command = test_directory.build_command(&[]);
    command.env(STORAGE_PATH, backup.parent().unwrap());
    let exporter = ExporterProcess::spawn_process(command).await;
    let scrape = Scrape::parse(&exporter.scrape_metrics().await);
    assert_eq!(scrape.get_value(RUNS_METRIC, &[("status", "completed")]), Some(0.0));
    let last_success = scrape.get_value("fabric_pipeline_last_success_timestamp_seconds", &[]);
    assert_eq!(last_success.unwrap() as i64, last_end.as_second());
    assert!(exporter.read_log().contains("restored backup"));
}

#[tokio::test]
#[ignore = "needs prometheus and promtool"]
async fn promql_increase_counts_each_run_once_across_restore() {
    let mut harness = start_harness(0).await;
    let (mut samples, mut backup) = (String::new(), None);
    for minute in 0..=90 {
        harness.run_until(offset_start_by_minutes(minute)).await;
        let (value, time) = (
            sum_samples(&harness.scrape_metrics().await, RUNS_METRIC, &[]),
            offset_start_by_minutes(minute).as_second(),
        );
        writeln!(samples, "{RUNS_METRIC} {value} {time}").unwrap();
        match minute {
            20 => backup = Some(create_backup(&harness).await),
            40 => restore_backup(&mut harness, backup.as_ref().unwrap()).await,
            _ => {}
        }
    }
    let data_directory = tempfile::tempdir().unwrap();
    create_blocks(format!("{samples}# EOF\n").as_bytes(), data_directory.path());
    let prometheus = Prometheus::start("{}", Some(data_directory.path())).await;

    let expected =
        harness.simulator.tenant().list_runs(START..offset_start_by_minutes(90)).len() as f64;
    assert!(expected >= 12.0);
    // The first sample is 0 and the range ends at the last one, so nothing is extrapolated.
    for (function, expected) in [("increase", expected), ("resets", 1.0)] {
        let result = prometheus
            .query_at(&format!("{function}({RUNS_METRIC}[91m])"), offset_start_by_minutes(90))
            .await;
        assert!(
            (result[0].value - expected).abs() < 1e-9,
            "{function}: {result:?}, not {expected}"
        );
    }
}
