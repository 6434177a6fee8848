//! A ledger of every released format opens with all of its data.
//!
//! After adding a migration, run this with `WRITE_LEDGER_FIXTURE=1` to add the new format's files.

use std::fs;
use std::path::{Path, PathBuf};

use fabric_latency_exporter::ledger::{self, Ledger};
use fabric_latency_exporter::model::{Buckets, Histogram, Interval, RunId, Seconds};
use fabric_latency_exporter::simulator::Monitoring;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use uuid::Uuid;

use test_support::TestHarness;
use test_support::tenants::{START, build_varied_tenant, offset_start_by_minutes};

/// The simulator's values for a run, recorded when the fixture was written.
#[derive(Debug, Serialize, Deserialize)]
struct ExpectedRun {
    id: Uuid,
    duration: f64,
    activities: usize,
    sessions: usize,
    idle: f64,
}

fn get_fixture_path(format: u32, extension: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join(format!("tests/it/faults/formats/{format}.{extension}"))
}

async fn write_fixture(format: u32) {
    let tenant = build_varied_tenant(
        5,
        Monitoring::Item,
        Seconds::from_minutes(10),
        offset_start_by_minutes(58),
    );
    let deadline = "deadlines: [{workspace: Finance, pipeline: healthy, within: 45m}]";
    let mut harness = TestHarness::start_with_config(tenant, START, deadline).await;
    harness.run_until(offset_start_by_minutes(120)).await;
    harness.scrape_metrics().await;
    let expected_runs =
        harness.simulator.tenant().list_runs(START..offset_start_by_minutes(120)).into_iter().map(
            |run| ExpectedRun {
                id: run.id,
                duration: run.duration.unwrap(),
                activities: run.activity_count,
                sessions: run.sessions.len(),
                idle: run.idle.unwrap(),
            },
        );
    fs::write(
        get_fixture_path(format, "json"),
        serde_json::to_string_pretty(&expected_runs.collect::<Vec<_>>()).unwrap(),
    )
    .unwrap();
    let parameters = [get_fixture_path(format, "sqlite").to_str().unwrap().to_owned()];
    Connection::open(harness.ledger.file()).unwrap().execute("VACUUM INTO ?", parameters).unwrap();
}

fn assert_contains_runs(ledger: &Ledger, expected_runs: &[ExpectedRun]) -> ledger::Result<()> {
    ledger.read_blocking(|reader| {
        for run in expected_runs {
            let id = RunId(run.id);
            let (stored_run, detail) =
                (reader.find_run(id)?.unwrap(), reader.get_run_detail(id)?.unwrap());
            assert_eq!(stored_run.run.duration().unwrap().as_f64(), run.duration);
            assert_eq!(stored_run.compute_layers().idle.unwrap().as_f64(), run.idle);
            assert_eq!(
                (detail.activities.len(), detail.sessions.len()),
                (run.activities, run.sessions)
            );
        }
        let (mut actual, mut expected) = (Histogram::default(), Histogram::default());
        reader
            .list_run_metrics()?
            .into_iter()
            .for_each(|(.., metrics)| actual += metrics.run_duration);
        expected_runs.iter().for_each(|run| expected.observe(Buckets::Duration, run.duration));
        assert_eq!(actual.count(), expected_runs.len() as u64);
        assert!(
            actual.iter_buckets(Buckets::Duration).eq(expected.iter_buckets(Buckets::Duration))
        );
        assert!((actual.sum() - expected.sum()).abs() < 1e-6);

        for workspace in reader.list_workspaces()? {
            assert!(reader.get_cursor(workspace.id)?.events_to.is_some());
        }
        for pipeline in reader.list_pipelines()? {
            reader.list_runs(pipeline.key, Interval::UNBOUNDED)?;
            reader.get_schedules(pipeline.key)?;
        }
        assert!(!reader.list_warehouses()?.is_empty());
        Ok(())
    })
}

#[tokio::test]
async fn every_format_opens_with_counters_runs_and_details() {
    let directory = TempDir::new().unwrap();
    let new_database = Connection::open(Ledger::open(directory.path()).unwrap().file()).unwrap();
    let current_format =
        new_database.query_row("PRAGMA user_version", [], |row| row.get(0)).unwrap();
    if std::env::var_os("WRITE_LEDGER_FIXTURE").is_some()
        && !get_fixture_path(current_format, "sqlite").exists()
    {
        write_fixture(current_format).await;
    }
    for format in 1..=current_format {
        let directory = TempDir::new().unwrap();
        fs::copy(get_fixture_path(format, "sqlite"), directory.path().join("ledger.sqlite"))
            .unwrap();
        let expected_runs: Vec<ExpectedRun> =
            serde_json::from_slice(&fs::read(get_fixture_path(format, "json")).unwrap()).unwrap();
        assert!(expected_runs.len() > 10);
        assert_contains_runs(&Ledger::open_read_only(directory.path()).unwrap(), &expected_runs)
            .unwrap();
        let ledger = Ledger::open(directory.path()).unwrap();
        assert_contains_runs(&ledger, &expected_runs).unwrap();
        assert_eq!(
            read_schema(&Connection::open(ledger.file()).unwrap()),
            read_schema(&new_database),
            "format {format}"
        );
    }
}

/// The result differs between an old and a new ledger if a released migration was edited.
fn read_schema(connection: &Connection) -> Vec<Option<String>> {
    let mut statement = connection.prepare("SELECT sql FROM sqlite_schema ORDER BY name").unwrap();
    statement.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}
