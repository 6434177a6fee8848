//! Opening a ledger whose histograms were counted with other bucket bounds.

use std::assert_matches;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use fabric_latency_exporter::ledger::{Error, Ledger};
use fabric_latency_exporter::model::{Buckets, HistogramKind, Seconds};
use fabric_latency_exporter::simulator::Monitoring;
use itertools::Itertools;
use rusqlite::Connection;
use tempfile::TempDir;

use super::DATABASE;
use test_support::HarnessBuilder;
use test_support::tenants::{START, build_varied_tenant, offset_start_by_minutes};

const FORMAT_1_FIXTURE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/faults/formats/1.sqlite");

fn read_stored_bounds(file: &Path) -> BTreeMap<String, Vec<f64>> {
    let sql = "SELECT value FROM notes WHERE name = 'histogram bounds'";
    let json: String =
        Connection::open(file).unwrap().query_row(sql, [], |row| row.get(0)).unwrap();
    serde_json::from_str(&json).unwrap()
}

/// A closed ledger whose run and query durations all have `counts`, counted with `bounds`.
fn create_ledger(bounds: &str, counts: &str) -> TempDir {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join(DATABASE);
    fs::copy(FORMAT_1_FIXTURE, &file).unwrap();
    drop(Ledger::open(directory.path()).unwrap());
    let sql = format!(
        "UPDATE notes SET value =
             json_set(value, '$.run_duration', json('{bounds}'), '$.query_duration', json('{bounds}'))
         WHERE name = 'histogram bounds';
         UPDATE tallies SET tally = json_set(tally, '$.run_duration.counts', json('{counts}'));
         UPDATE warehouses SET tally = json_set(tally, '$.duration.counts', json('{counts}'));"
    );
    Connection::open(file).unwrap().execute_batch(&sql).unwrap();
    directory
}

#[test]
fn histograms_are_converted_once_when_conversion_is_exact() {
    let directory = create_ledger("[20, 25, 30, 50, 60]", "[0, 2, 3, 0, 7]");
    assert_matches!(Ledger::open_read_only(directory.path()), Err(Error::UnconvertedBuckets(_)));
    for open_ledger in [Ledger::open, Ledger::open, Ledger::open_read_only] {
        let ledger = open_ledger(directory.path()).unwrap();
        let run_metrics = ledger.read_blocking(|reader| reader.list_run_metrics()).unwrap();
        let warehouses = ledger.read_blocking(|reader| reader.list_warehouses()).unwrap();
        assert!(!run_metrics.is_empty() && !warehouses.is_empty());
        let histograms = (run_metrics.iter())
            .map(|(.., metrics)| (&metrics.run_duration, Buckets::Duration))
            .chain(warehouses.iter().map(|warehouse| (&warehouse.metrics.duration, Buckets::Wait)));
        for (histogram, buckets) in histograms {
            let actual =
                histogram.iter_buckets(buckets).filter(|&(_, count)| count > 0).collect_vec();
            assert_eq!(actual, [(30.0, 5), (60.0, 7)]);
        }
    }
}

#[test]
fn ledger_is_refused_and_unmodified_when_conversion_is_inexact() {
    // (10, 20] is a bucket of both histograms, but (0.5, 10] is not one of query durations, which
    // are converted last.
    let directory = create_ledger("[0.5, 10, 20]", "[0, 1, 1]");
    let file = directory.path().join(DATABASE);
    let expected_bytes = fs::read(&file).unwrap();
    let error = Ledger::open(directory.path()).unwrap_err();
    assert_matches!(error, Error::IncompatibleBuckets(_, HistogramKind::QueryDuration));
    assert!(error.to_string().contains("query_duration"), "{error}");
    assert!(fs::read(&file).unwrap() == expected_bytes);
}

#[tokio::test]
async fn stored_bounds_equal_exported_le_labels() {
    let tenant = build_varied_tenant(
        5,
        Monitoring::Item,
        Seconds::from_minutes(10),
        offset_start_by_minutes(30),
    );
    let mut harness =
        HarnessBuilder::new(tenant, START, "").without_rate_limits().start_harness().await;
    harness.run_until(offset_start_by_minutes(60)).await;
    let scrape = harness.scrape_metrics().await;
    let stored_bounds = read_stored_bounds(harness.ledger.file());
    let mut checked_kinds = Vec::new();
    let samples = scrape.0.iter().filter(|sample| {
        sample.name.ends_with("_bucket") && !sample.name.starts_with("fabric_exporter_")
    });
    for (name, samples) in samples.into_group_map_by(|sample| &sample.name) {
        let (kind, expected) =
            stored_bounds.iter().find(|(kind, _)| name.contains(*kind)).expect(name);
        let bounds = samples.iter().map(|sample| sample.labels["le"].parse::<f64>().unwrap());
        let actual = bounds.filter(|bound| bound.is_finite()).sorted_by(f64::total_cmp).dedup();
        assert_eq!(&actual.collect_vec(), expected, "{name}");
        checked_kinds.push(kind);
    }
    assert_eq!(
        checked_kinds.into_iter().sorted().collect_vec(),
        stored_bounds.keys().collect_vec()
    );
}
