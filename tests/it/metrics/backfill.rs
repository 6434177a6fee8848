//! The export of stored history as OpenMetrics.

use std::collections::BTreeMap;

use fabric_latency_exporter::analysis::run_metrics;
use fabric_latency_exporter::ledger::SeriesKey;
use fabric_latency_exporter::metrics::Backfill;
use fabric_latency_exporter::model::{Pipeline, Seconds, SeriesMode};
use itertools::Itertools;
use jiff::Timestamp;

use test_support::metrics_fixture::{MetricsFixture, NOW, WORKSPACE, build_completed_run};
use test_support::process::build_exporter_command;
use test_support::scrape::Scrape;

const RUNS_METRIC: &str = "fabric_pipeline_runs_total";

fn run_backfill(fixture: &MetricsFixture, since: Timestamp) -> String {
    let target = [("job".to_owned(), "fabric".to_owned())].into();
    let backfill = Backfill::new(target, Seconds::from_hours(1), since).unwrap();
    let mut text = Vec::new();
    let totals =
        fixture.ledger.read_blocking(|reader| backfill.write_history(reader, &mut text)).unwrap();
    let text = String::from_utf8(text).unwrap();
    assert_eq!(totals.sample_count, Scrape::parse(&text).0.len() as u64);
    text
}

/// Stores a 100 s run of `pipeline` on each of the last `day_count` days, 10 hours before [`NOW`]'s
/// time of day.
async fn store_daily_runs(fixture: &MetricsFixture, pipeline: &Pipeline, day_count: u64) {
    let get_scheduled_time =
        |days_ago| NOW - Seconds::from_days(days_ago) - Seconds::from_hours(10);
    let runs = (0..day_count)
        .map(|days_ago| build_completed_run(pipeline, get_scheduled_time(days_ago), 100));
    fixture.store_analysed_runs(pipeline, runs.collect(), "Load").await;
}

/// Returns the last point of a series, as seconds before [`NOW`] and the value.
fn get_last_point(history: &Scrape, name: &str, labels: &[(&str, &str)]) -> Option<(i64, f64)> {
    let sample = history.select_samples(name, labels).pop()?;
    Some((NOW.as_second() - sample.timestamp.unwrap(), sample.value))
}

#[tokio::test]
async fn backfill_uses_same_series_as_live_counters() {
    let fixture = MetricsFixture::new("{}", &["Finance"]).await;
    let series_modes = [
        SeriesMode::Dedicated,
        SeriesMode::Aggregated,
        SeriesMode::Aggregated,
        SeriesMode::Unassigned,
    ];
    for (number, series) in (1..).zip(series_modes) {
        store_daily_runs(
            &fixture,
            &fixture.add_pipeline(number, &format!("load {number}"), series).await,
            20,
        )
        .await;
    }
    let history = Scrape::parse(&run_backfill(&fixture, Timestamp::MIN));
    let pipeline_labels =
        history.0.iter().map(|sample| sample.labels["pipeline"].as_str()).unique().sorted();
    assert_eq!(pipeline_labels.collect_vec(), ["(other)", "load 1"]);
    for (pipeline, run_count) in [("load 1", 20.0), ("(other)", 40.0)] {
        let get_total = |name, extra_labels: &[_]| {
            get_last_point(
                &history,
                name,
                &[&[("job", "fabric"), ("pipeline", pipeline)], extra_labels].concat(),
            )
        };
        assert_eq!(get_total(RUNS_METRIC, &[]), Some((1, run_count)));
        assert_eq!(
            get_total("fabric_pipeline_start_delay_seconds_sum", &[]),
            Some((1, 3.0 * run_count))
        );
        let work_total = get_total("fabric_pipeline_layer_seconds_total", &[("layer", "work")]);
        assert_eq!(work_total, Some((1, 100.0 * run_count)));
        assert_eq!(get_total("fabric_pipeline_hc_reuse_ratio_count", &[]), None);
    }
    let recent_history = Scrape::parse(&run_backfill(&fixture, NOW - Seconds::from_days(9)));
    assert_eq!(
        get_last_point(&recent_history, RUNS_METRIC, &[("pipeline", "load 1")]),
        Some((1, 9.0))
    );
}

#[tokio::test]
async fn backfill_families_are_contiguous_and_series_increase_from_zero() {
    let fixture = MetricsFixture::new("{}", &["a \"b\"\n# EOF", "c"]).await;
    for number in 1..=2 {
        store_daily_runs(
            &fixture,
            &fixture.add_pipeline(number, &format!("x\\{number}"), SeriesMode::Dedicated).await,
            3,
        )
        .await;
    }
    let text = run_backfill(&fixture, Timestamp::MIN);
    assert!(text.lines().filter(|line| line.starts_with('#')).all_unique());
    assert!(text.ends_with("\n# EOF\n"));
    let mut series = BTreeMap::<_, Vec<_>>::new();
    for sample in Scrape::parse(&text).0 {
        assert_eq!(sample.labels["workspace"], "a \"b\"\n# EOF");
        assert!(text.contains(&format!("# TYPE {} ", sample.name.rsplit_once('_').unwrap().0)));
        series
            .entry((sample.name, sample.labels))
            .or_default()
            .push((sample.timestamp.unwrap(), sample.value));
    }
    assert!(!series.is_empty());
    for (name, points) in series {
        assert_eq!(points[0].1, 0.0, "{name:?}");
        assert!(
            points.is_sorted_by(|earlier, later| earlier.0 < later.0 && earlier.1 <= later.1),
            "{name:?}"
        );
    }
}

#[tokio::test]
async fn backfill_writes_explicit_zero_when_reset_is_undetectable() {
    let fixture = MetricsFixture::new("{}", &["Finance"]).await;
    let pipeline = fixture.add_pipeline(1, "load", SeriesMode::Dedicated).await;
    store_daily_runs(&fixture, &pipeline, 2).await;
    let mut last_points = Vec::new();
    for hour in 0..2 {
        let (run, series_key) = (
            build_completed_run(&pipeline, NOW + Seconds::from_hours(hour), 60),
            SeriesKey::from_pipeline(&pipeline),
        );
        fixture.store_runs(&pipeline, vec![run]).await;
        fixture
            .write_ledger(move |writer| {
                writer.increment_metrics(
                    WORKSPACE,
                    series_key,
                    run_metrics::compute_finish_metrics(&run),
                )
            })
            .await;
        last_points.push(get_last_point(
            &Scrape::parse(&run_backfill(&fixture, Timestamp::MIN)),
            RUNS_METRIC,
            &[],
        ));
    }
    // After 2 historical runs, a first scrape of 1 is a decrease, but one of 2 is not.
    assert_eq!(last_points, [Some((1, 2.0)), Some((0, 0.0))]);
}

#[tokio::test]
async fn backfill_without_history_is_empty_exposition() {
    assert_eq!(
        run_backfill(&MetricsFixture::new("{}", &["Finance"]).await, Timestamp::MIN),
        "# EOF\n"
    );
}

#[tokio::test]
async fn backfill_command_writes_history_and_rejects_invalid_arguments() {
    let fixture = MetricsFixture::new("{}", &["Finance"]).await;
    store_daily_runs(&fixture, &fixture.add_pipeline(1, "load", SeriesMode::Dedicated).await, 2)
        .await;
    let run_command = async |arguments: &str| {
        let mut command = build_exporter_command();
        command.env("FABRIC_EXPORTER_STORAGE__PATH", fixture.directory.path());
        let output = command.arg("backfill").args(arguments.split(' ')).output().await.unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(String::from_utf8);
        (output.status.success(), stdout.unwrap(), stderr.unwrap())
    };

    let (is_success, history, stderr) =
        run_command("--label job=fabric --label instance=a=\"b\"").await;
    assert!(is_success && stderr.contains("for 2 runs"), "{stderr}");
    let target = [("job", "fabric"), ("instance", "a=\"b\"")];
    assert_eq!(get_last_point(&Scrape::parse(&history), RUNS_METRIC, &target), Some((1, 2.0)));
    assert!(run_command("--step 6h").await.2.contains("will not join this history"));

    for (arguments, expected_error) in [
        ("--label job", "NAME=VALUE"),
        ("--label 1st=a", "a label name"),
        ("--label job=a --label job=b", "--label job is given twice"),
        ("--label status=a", "the label `status` is already used"),
        ("--step 5s", "from 1m to 1d"),
    ] {
        let (is_success, history, stderr) = run_command(arguments).await;
        assert!(
            !is_success && history.is_empty() && stderr.contains(expected_error),
            "{arguments}: {stderr}"
        );
    }
}
