//! Runs the dashboards' queries against a real Prometheus, as Grafana would.

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{ExpectedRun, ExpectedTotals};
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::Value;

use super::files::list_panels;
use super::recording::{END, Recording, START};
use test_support::prometheus::{Series, parse_series};
use xtask::dashboards;

/// The values of the `workspace` and `pipeline` variables.
type VariableSelection = (&'static str, &'static str);

const ALL_PIPELINES: VariableSelection = (".*", ".*");
/// A daily pipeline with an open regression.
const DAILY: VariableSelection = ("Finance", "daily_load");
/// A pipeline whose notebooks share a Spark session.
const SHARED_SESSION: VariableSelection = ("Data Platform", "feature_refresh");
/// The dashboards' time range. It includes the boundary between backfill and scrapes.
const RANGE: Seconds = Seconds::from_days(2);

/// Creating the recording is slow, so one test makes all the assertions.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs prometheus and promtool: .ci/run installs them"]
async fn dashboard_queries_match_the_oracle_in_prometheus() {
    let recording = Recording::record_demo().await;
    assert_every_query_and_variable_has_data(&recording).await;
    assert_daily_pipeline_matches_oracle(&recording).await;
    assert_replicas_do_not_double_totals(&recording).await;
    assert_fleet_shows_late_and_regressed_pipeline(&recording).await;
    assert_increase_spans_backfill_boundary(&recording).await;
}

fn substitute_variables(expression: &Value, (workspace, pipeline): VariableSelection) -> String {
    [
        ("$workspace", workspace),
        ("$pipeline", pipeline),
        ("$instance", ".*"),
        ("$window", "1d"),
        ("$__range", &format!("{}s", RANGE.as_f64())),
        ("$__rate_interval", "16m"),
    ]
    .iter()
    .fold(expression.as_str().unwrap().to_owned(), |text, (name, value)| text.replace(name, value))
}

async fn query_target(
    recording: &Recording,
    target: &Value,
    selection: VariableSelection,
) -> Vec<Series> {
    let query = substitute_variables(&target["expr"], selection);
    if target["instant"] == true {
        return recording.prometheus.query_at(&query, END).await;
    }
    let (start, end) = ((END - RANGE).to_string(), END.to_string());
    let range = [("query", &*query), ("start", &start), ("end", &end), ("step", "30m")];
    parse_series(&recording.prometheus.call_api("query_range", &range).await)
}

/// Returns the series of every query of the panel with `title`, each with its legend.
async fn query_panel(
    recording: &Recording,
    file: &str,
    title: &str,
    selection: VariableSelection,
) -> Vec<(String, Series)> {
    let (_, dashboard) =
        dashboards::build_all().into_iter().find(|(name, _)| *name == file).unwrap();
    let panel =
        list_panels(&dashboard).filter(|panel| panel["title"] == title).exactly_one().ok().unwrap();
    let mut results = Vec::new();
    for target in panel["targets"].as_array().unwrap() {
        for series in query_target(recording, target, selection).await {
            let legend = target["legendFormat"].as_str().unwrap().to_owned();
            let substitute_label = |legend: String, (name, value): (_, &String)| {
                legend.replace(&format!("{{{{{name}}}}}"), value)
            };
            results.push((series.labels.iter().fold(legend, substitute_label), series));
        }
    }
    results
}

/// Returns the latest value of the series with `legend`.
async fn query_latest_value(
    recording: &Recording,
    (file, title, legend): (&str, &str, &str),
    selection: VariableSelection,
) -> f64 {
    let results = query_panel(recording, file, title, selection).await;
    let mut matching_series = results.iter().filter(|(series_legend, _)| series_legend == legend);
    matching_series.next().unwrap_or_else(|| panic!("{title} has no {legend}: {results:?}")).1.value
}

fn list_oracle_runs(recording: &Recording, pipeline: &str, range: Seconds) -> Vec<ExpectedRun> {
    let tenant = recording.simulator.tenant();
    tenant.list_pipeline_runs(tenant.find_pipeline(pipeline).unwrap(), END - range..END)
}

#[track_caller]
fn assert_near(name: &str, actual: f64, expected: f64, tolerance: f64) {
    assert!(
        (actual - expected).abs() <= tolerance * expected + 1e-6,
        "{name} is {actual}, not {expected}"
    );
}

async fn assert_every_query_and_variable_has_data(recording: &Recording) {
    let mut empty_queries = Vec::new();
    for (file, dashboard) in dashboards::build_all() {
        let selections: &[_] =
            if file == "pipeline.json" { &[DAILY, SHARED_SESSION] } else { &[ALL_PIPELINES] };
        for panel in list_panels(&dashboard) {
            for target in panel["targets"].as_array().unwrap() {
                let mut results = Vec::new();
                for &selection in selections {
                    results.extend(query_target(recording, target, selection).await);
                }
                if results.is_empty() || results.iter().any(|series| !series.value.is_finite()) {
                    empty_queries.push(format!("{file}: {} {}", panel["title"], target["refId"]));
                }
            }
        }
        let variables = dashboard["templating"]["list"].as_array().unwrap();
        for variable in variables.iter().filter(|variable| variable["type"] == "query") {
            let query = substitute_variables(&variable["query"], selections[0]);
            let arguments = query.strip_prefix("label_values(").unwrap().trim_end_matches(')');
            let (selector, label) = arguments.rsplit_once(", ").unwrap();
            let path = format!("label/{label}/values");
            if recording.prometheus.call_api(&path, &[("match[]", selector)]).await[0].is_null() {
                empty_queries.push(format!("{file}: ${}", variable["name"]));
            }
        }
    }
    assert!(empty_queries.is_empty(), "no data: {empty_queries:#?}");
}

async fn assert_daily_pipeline_matches_oracle(recording: &Recording) {
    let [run] = &list_oracle_runs(recording, DAILY.1, Seconds::from_days(1))[..] else {
        panic!("expected exactly one run in the last day")
    };
    assert!(run.layers["queued"] > 6_000.0);
    for (layer, &seconds) in &run.layers {
        for title in ["Mean run, by layer", "Latest run, by layer"] {
            let actual =
                query_latest_value(recording, ("pipeline.json", title, layer), DAILY).await;
            assert_near(layer, actual, seconds, 1e-6);
        }
    }
    let duration_series = ("pipeline.json", "Last duration", "Last duration");
    assert_near(
        "duration",
        query_latest_value(recording, duration_series, DAILY).await,
        run.duration.unwrap(),
        1e-6,
    );
    // One observation puts the median in the middle of its bucket.
    assert!((7_200.0..10_800.0).contains(&run.duration.unwrap()));
    let median =
        query_latest_value(recording, ("pipeline.json", "Duration, p50 and p95", "p50"), DAILY)
            .await;
    assert_near("p50", median, 9_000.0, 1e-6);
    let completed_series = ("pipeline.json", "Completed runs", "Completed runs");
    assert_eq!(query_latest_value(recording, completed_series, DAILY).await, 2.0);
}

async fn assert_replicas_do_not_double_totals(recording: &Recording) {
    let daily_totals = ExpectedTotals::from_runs(&list_oracle_runs(
        recording,
        SHARED_SESSION.1,
        Seconds::from_days(1),
    ));
    let run_count = query_latest_value(
        recording,
        ("pipeline.json", "Runs in the window", "completed"),
        SHARED_SESSION,
    )
    .await;
    assert_near("runs", run_count, daily_totals.runs["completed"] as f64, 0.025);
    let file = "spark-and-copy.json";
    let job_seconds =
        query_latest_value(recording, (file, "Spark phases", "jobs"), SHARED_SESSION).await;
    assert_near("jobs", job_seconds, daily_totals.spark_phases["jobs"], 0.025);
    let reuse_ratio = query_latest_value(
        recording,
        (file, "Session reuse", "Data Platform / feature_refresh"),
        SHARED_SESSION,
    )
    .await;
    assert_near(
        "reuse",
        reuse_ratio,
        daily_totals.hc_attached as f64
            / (daily_totals.hc_attached + daily_totals.hc_created) as f64,
        0.025,
    );

    let copy_selection = ("Data Platform", "erp_ingest");
    let title = "Rounding waste of copies";
    let waste = query_latest_value(recording, (file, title, title), copy_selection).await;
    assert_near(
        "waste",
        waste,
        ExpectedTotals::from_runs(&list_oracle_runs(recording, copy_selection.1, RANGE))
            .rounding_waste,
        0.025,
    );
    let usage =
        ExpectedTotals::from_runs(&list_oracle_runs(recording, DAILY.1, Seconds::from_days(1)))
            .core_usage;
    let efficiency_series = (file, "Core efficiency by pipeline", "Finance / daily_load");
    assert_near(
        "efficiency",
        query_latest_value(recording, efficiency_series, DAILY).await,
        usage.efficient / usage.measured,
        1e-3,
    );
}

async fn assert_fleet_shows_late_and_regressed_pipeline(recording: &Recording) {
    let regressions = query_panel(recording, "fleet.json", "Open regressions", DAILY).await;
    for (label, expected_value) in [("layer", "queued"), ("activity", "Allocate costs")] {
        let label_values = regressions.iter().filter_map(|(_, series)| series.labels.get(label));
        assert_eq!(label_values.unique().collect_vec(), [expected_value]);
    }
    let regressed_series = ("fleet.json", "Regressed pipelines", "Regressed pipelines");
    assert_eq!(query_latest_value(recording, regressed_series, DAILY).await, 1.0);

    let (_, fleet) = &dashboards::build_all()[0];
    let state_panel = list_panels(fleet).find(|panel| panel["title"] == "Deadline states").unwrap();
    let state_series = ("fleet.json", "Deadline states", "Finance / daily_load (06:00)");
    let state_code = query_latest_value(recording, state_series, DAILY).await.to_string();
    assert_eq!(
        state_panel["fieldConfig"]["defaults"]["mappings"][0]["options"][state_code]["text"],
        "late"
    );
}

async fn assert_increase_spans_backfill_boundary(recording: &Recording) {
    for range in [Seconds::from_hours(31), Seconds::from_days(2), Seconds::from_days(14)] {
        let range_start: Timestamp = END - range;
        assert!(range_start < START);
        let increase = format!(
            r#"increase(fabric_pipeline_runs_total{{instance="first"}}[{}s])"#,
            range.as_f64()
        );
        let query = format!("sum by (workspace, pipeline) ({increase})");
        let result = recording.prometheus.query_at(&query, END).await;
        for ((_, pipeline), expected) in
            recording.simulator.tenant().compute_totals(range_start..END)
        {
            let expected_run_count = expected.runs.values().sum::<u64>() as f64;
            let actual_series =
                result.iter().find(|series| series.labels["pipeline"] == pipeline).unwrap();
            assert!(
                (actual_series.value - expected_run_count).abs() <= 1.0,
                "{pipeline}, {range}: {} for {expected_run_count}",
                actual_series.value
            );
        }
    }
}
