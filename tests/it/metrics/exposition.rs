//! The content of a scrape.

use std::collections::{BTreeMap, BTreeSet};

use fabric_latency_exporter::config::Config;
use fabric_latency_exporter::ledger::SeriesKey;
use fabric_latency_exporter::metrics::{Descriptor, Encoding, Format, Metric, MetricKind};
use fabric_latency_exporter::model::{
    Buckets, CapacityState, CopyStep, CuSeconds, Diagnostic, Health, ItemId, Layer, Meter,
    QueryStatus, QueueKind, Run, RunMetrics, RunSource, RunStatus, Seconds, SeriesMode,
    SessionSharing, Source, SourceHealth, SparkPhase, WorkspaceHealth,
};
use itertools::Itertools;
use strum::IntoEnumIterator;
use uuid::Uuid;

use test_support::golden;
use test_support::metrics_fixture::{
    CAPACITY, MetricsFixture, NOW, PLAIN_TEXT, WORKSPACE, build_capacity_reading,
    build_completed_run, get_exposition,
};
use test_support::prometheus::run_promtool;
use test_support::scrape::Scrape;

const CONFIG: &str = "
workspaces:
  - {name: '*', labels: {team: finance}}
deadlines:
  - {workspace: '*', pipeline: '*load*', by: '06:00', starts: '05:00', timezone: UTC}
";
const SPECIAL_CHARACTERS: &str = "<script>\"load\" \\n\n\r\t{a=\"b\"},# EOF\n💥 é";

/// The metrics of the example run in `docs/definitions.md`.
fn build_example_metrics() -> RunMetrics {
    let to_seconds = Seconds::new;
    let mut metrics = RunMetrics {
        runs: [(RunStatus::Completed, 1)].into(),
        hc_notebooks: [(SessionSharing::Created, 1)].into(),
        layers: [(Layer::StartDelay, to_seconds(120)), (Layer::Work, to_seconds(600))].into(),
        spark_phases: [(SparkPhase::Boot, Seconds::from(107.5))].into(),
        copy_steps: [(CopyStep::Queue, to_seconds(80))].into(),
        cost: [(Meter::Orchestration, CuSeconds(20.16))].into(),
        rounding_waste: CuSeconds(300.0),
        spark_measured: to_seconds(200),
        spark_efficient: to_seconds(180),
        spark_executor_idle: to_seconds(15),
        ..RunMetrics::default()
    };
    metrics.start_delay.observe(Buckets::Wait, 120.0);
    metrics.idle_share.observe(Buckets::Ratio, 0.17);
    metrics.hc_reuse.observe(Buckets::Ratio, 0.0);
    metrics.run_duration.observe(Buckets::Duration, 1080.0);
    metrics.queued.entry(QueueKind::Spark).or_default().observe(Buckets::Wait, 100.0);
    metrics
}

fn build_health() -> Health {
    let up_health = SourceHealth { last_success: Some(NOW), problem: None };
    let diagnostic = Some(Diagnostic { cause: "403".to_owned(), remedy: "grant it".to_owned() });
    let down_health = SourceHealth { last_success: None, problem: diagnostic };
    let sources = [
        (Source::Runs, up_health.clone()),
        (Source::Spark, down_health.clone()),
        (Source::Warehouse, down_health),
    ];
    let workspace = WorkspaceHealth {
        run_source: Some(RunSource::Monitoring),
        sources: sources.into(),
        ..WorkspaceHealth::default()
    };
    Health {
        discovery: Some(up_health.clone()),
        capacity: Some(up_health),
        ledger: None,
        workspaces: [(WORKSPACE, workspace)].into(),
        ..Health::default()
    }
}

/// A running daily pipeline whose duration rose from 10 to 30 minutes ten days ago, a warehouse, a
/// capacity, and a new pipeline `small`. The workspace, the daily pipeline, its activity and the
/// warehouse are all named `name`.
async fn build_fixture(name: &str) -> MetricsFixture {
    let mut fixture = MetricsFixture::new(CONFIG, &[name]).await;
    let daily_pipeline = fixture.add_pipeline(0xd1, name, SeriesMode::Dedicated).await;
    let get_scheduled_time =
        |days_ago| NOW - Seconds::from_minutes(20) - Seconds::from_days(days_ago);
    let past_runs = (1..=50).map(|days_ago| {
        build_completed_run(
            &daily_pipeline,
            get_scheduled_time(days_ago),
            if days_ago <= 10 { 1800 } else { 600 },
        )
    });
    fixture.store_analysed_runs(&daily_pipeline, past_runs.collect(), name).await;
    let active_run = Run {
        status: RunStatus::InProgress,
        end: None,
        ..build_completed_run(&daily_pipeline, get_scheduled_time(0), 0)
    };
    fixture.store_runs(&daily_pipeline, vec![active_run]).await;
    let aggregated_pipeline = fixture.add_pipeline(0xd2, "small", SeriesMode::Aggregated).await;
    fixture
        .store_runs(
            &aggregated_pipeline,
            vec![build_completed_run(&aggregated_pipeline, get_scheduled_time(1), 42)],
        )
        .await;

    let (warehouse, name) = (ItemId(Uuid::from_u128(0xaa)), name.to_owned());
    fixture
        .write_ledger(move |writer| {
            writer.increment_metrics(
                WORKSPACE,
                SeriesKey::from_pipeline(&daily_pipeline),
                build_example_metrics(),
            )?;
            writer.increment_history_gaps(WORKSPACE)?;
            writer.save_warehouse_label(WORKSPACE, warehouse, &name)?;
            writer.update_warehouse_metrics(WORKSPACE, warehouse, |metrics| {
                metrics.duration.observe(Buckets::Wait, 2.5);
                metrics.queries.insert(QueryStatus::Failed, 1);
            })?;
            writer.add_capacity_reading(&build_capacity_reading(NOW))?;
            let (state, reason) = ("Overloaded".to_owned(), Some("InteractiveDelay".to_owned()));
            writer.add_capacity_state(&CapacityState {
                capacity: CAPACITY,
                since: NOW,
                state,
                reason,
            })
        })
        .await;
    fixture.health.send_replace(build_health());
    fixture.state.set_external_url(&"https://tools.example.com/fabric/".parse().unwrap());
    fixture.scrape_metrics().await;
    fixture
}

#[tokio::test]
async fn exposition_matches_golden_file() {
    let text = get_exposition(&build_fixture("load").await.state, PLAIN_TEXT).await;
    let text = text.replace(env!("CARGO_PKG_VERSION"), "VERSION");
    // Process metrics and task durations depend on the machine.
    let is_deterministic = |line: &&str| {
        !line.contains("process_") && !line.starts_with("fabric_exporter_task_duration")
    };
    let deterministic_text: String = text.split_inclusive('\n').filter(is_deterministic).collect();
    golden::assert_matches("tests/it/metrics/exposition.prom", &deterministic_text);
}

#[tokio::test]
async fn all_encodings_contain_same_samples() {
    let state = build_fixture("load").await.state;
    let parse_samples = |text: &str| {
        let samples = Scrape::parse(text).0.into_iter().map(|mut sample| {
            sample.labels.entry("le".to_owned()).and_modify(|le| *le = le.replace(".0", ""));
            ((sample.name, sample.labels), sample.value)
        });
        samples.collect::<BTreeMap<_, _>>()
    };
    let text = get_exposition(&state, PLAIN_TEXT).await;
    assert_eq!(parse_samples(&text).len(), Scrape::parse(&text).0.len(), "duplicate series");
    for (format, gzip) in
        [Format::Text, Format::OpenMetrics].into_iter().cartesian_product([false, true])
    {
        let encoded_text = get_exposition(&state, Encoding { format, gzip }).await;
        assert_eq!(parse_samples(&encoded_text), parse_samples(&text));
        assert_eq!(encoded_text.ends_with("\n# EOF\n"), format == Format::OpenMetrics);
    }
}

#[tokio::test]
async fn special_characters_and_long_names_round_trip_in_labels() {
    for name in [SPECIAL_CHARACTERS.to_owned(), "load".repeat(250)] {
        let (mut special_fixture, mut plain_fixture) =
            (build_fixture(&name).await, build_fixture("load").await);
        let scrape = special_fixture.scrape_metrics().await;
        assert_eq!(scrape.0.len(), plain_fixture.scrape_metrics().await.0.len());
        for (metric, label) in [
            ("fabric_pipeline_info", "pipeline"),
            ("fabric_pipeline_deadline_due_timestamp_seconds", "pipeline"),
            ("fabric_pipeline_regression_activity_growth_seconds", "activity"),
            ("fabric_warehouse_query_duration_seconds_count", "warehouse"),
        ] {
            assert!(
                !scrape.select_samples(metric, &[("workspace", &name), (label, &name)]).is_empty(),
                "{metric}"
            );
        }
    }
}

#[tokio::test]
#[ignore = "needs promtool: .ci/run installs it"]
async fn promtool_accepts_special_characters_in_names() {
    let text = get_exposition(&build_fixture(SPECIAL_CHARACTERS).await.state, PLAIN_TEXT).await;
    assert_eq!(run_promtool(&["check", "metrics"], &text), "");
}

/// Returns the name, type and label cells of each metric in `docs/metrics.md`.
fn parse_documented_metrics() -> Vec<[&'static str; 3]> {
    let rows = include_str!("../../../docs/metrics.md").lines();
    let rows = rows.filter(|row| row.starts_with("| `fabric_") || row.starts_with("| `process_"));
    rows.map(|row| {
        row.split('|').skip(1).map(|cell| cell.trim_matches([' ', '`'])).next_array().unwrap()
    })
    .collect()
}

#[test]
fn documentation_lists_same_metrics_as_descriptors() {
    let documented_metrics =
        parse_documented_metrics().into_iter().map(|[name, kind, _]| (name, kind.to_owned()));
    let expected = Metric::iter().map(|metric| (metric.name(), metric.kind().to_string()));
    assert_eq!(documented_metrics.collect_vec(), expected.collect_vec());
}

/// Returns the label names of `descriptor`, with `custom_label` if it has custom labels.
fn list_labels(descriptor: &Descriptor, custom_label: &'static str) -> BTreeSet<&'static str> {
    descriptor
        .labels
        .iter()
        .copied()
        .chain(descriptor.has_custom_labels.then_some(custom_label))
        .collect()
}

#[test]
fn documented_labels_match_descriptors() {
    for ([name, _, labels], metric) in parse_documented_metrics().into_iter().zip_eq(Metric::iter())
    {
        let mut documented_labels: BTreeSet<_> =
            labels.split([',', ' ', '`']).filter(|label| !label.is_empty()).collect();
        // The text above these tables gives their common labels.
        if name.starts_with("fabric_pipeline_") {
            documented_labels.extend(["workspace", "pipeline"]);
        }
        if name.starts_with("fabric_pipeline_deadline_") {
            documented_labels.extend(["deadline", "+"]);
        }
        assert_eq!(documented_labels, list_labels(metric.descriptor(), "+"), "{name}");
    }
}

#[tokio::test]
async fn every_series_has_labels_of_its_descriptor() {
    let scrape = build_fixture("load").await.scrape_metrics().await;
    let mut checked_count = 0;
    for descriptor in Metric::iter().map(Metric::descriptor) {
        let name = descriptor.name;
        // The clock offset needs a response from Fabric, which `fabric::assumptions` provides.
        let may_be_absent = name == "fabric_exporter_clock_offset_seconds"
            || (name.starts_with("process_") && !cfg!(target_os = "linux"));
        let suffixes: &[_] = if descriptor.kind == MetricKind::Histogram {
            &["_bucket", "_sum", "_count"]
        } else {
            &[""]
        };
        for &suffix in suffixes {
            let mut expected = list_labels(descriptor, "team");
            expected.extend((suffix == "_bucket").then_some("le"));
            let samples = scrape.select_samples(&format!("{name}{suffix}"), &[]);
            assert!(may_be_absent || !samples.is_empty(), "{name}{suffix} is missing");
            checked_count += samples.len();
            for sample in samples {
                assert_eq!(
                    sample.labels.keys().map(String::as_str).collect::<BTreeSet<_>>(),
                    expected,
                    "{name}{suffix}"
                );
            }
        }
    }
    assert_eq!(checked_count, scrape.0.len(), "a series has no descriptor");
}

#[test]
fn config_reserves_every_label_that_can_collide_with_custom_labels() {
    // Configs may use these names, so no metric may combine them with custom labels.
    const UNRESERVED_LABELS: [&str; 4] = ["evidence", "limit", "task", "version"];
    let is_reserved = |label: &str| {
        Config::from_yaml(&format!("workspaces: [{{name: Finance, labels: {{{label}: x}}}}]"))
            .is_err()
    };
    assert!(!is_reserved("team"));
    for descriptor in Metric::iter().map(Metric::descriptor) {
        for label in descriptor.labels {
            let is_exempt = !descriptor.has_custom_labels && UNRESERVED_LABELS.contains(label);
            assert!(
                is_exempt || is_reserved(label),
                "`{label}` of {} is not reserved",
                descriptor.name
            );
        }
    }
}
