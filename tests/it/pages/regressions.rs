//! While a regression is open, pages, commands and `/metrics` show the detector's values.

use std::sync::Arc;

use fabric_latency_exporter::model::{RunId, Seconds};
use fabric_latency_exporter::query::{RunDataSource, load_run_data};
use fabric_latency_exporter::simulator::{
    Cause, CauseKind, Monitoring, Pipeline, Schedule, Step, Tenant, Workspace,
};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{PageClient, assert_contains, extract_section, extract_text, start_exporter};
use test_support::TestHarness;
use test_support::process::TestDirectory;
use test_support::tenants::START;

/// Runs the binary with `args` against the simulator and the ledger of `harness`, and returns its
/// standard output.
async fn run_command(harness: &TestHarness, args: &[&str]) -> String {
    let directory = TestDirectory::new(harness.simulator.url(), "");
    directory.write_file("token", harness.simulator.token());
    std::os::unix::fs::symlink(&harness.config.storage.path, directory.join_path("data")).unwrap();
    let output = directory.run_command(args).await;
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

async fn run_json_command(harness: &TestHarness, args: &[&str]) -> Value {
    serde_json::from_str(&run_command(harness, &[args, &["--format", "json"]].concat()).await)
        .unwrap()
}

#[tokio::test]
async fn pages_commands_and_metrics_show_same_baseline_and_start_of_open_regression() {
    let mut tenant = Tenant::new(8, START - Seconds::from_days(50));
    let workspace = tenant.add_workspace(Workspace::new("Finance").monitoring(Monitoring::None));
    let steps = vec![Step::new_sql("Stage", 200.0), Step::new_sql("Publish", 400.0)];
    // Runs cross midnight, so the first slow run starts and ends on different days.
    let pipeline =
        Pipeline::new("load", steps).spread(0.1).schedule(Schedule::new_daily(&["23:55"]));
    let cause = Cause::new(CauseKind::SlowWork, "Publish", 900.0);
    let pipeline = tenant
        .add_pipeline(workspace, pipeline.with_regression(START - Seconds::from_days(9), cause));
    let run = tenant.list_pipeline_runs(pipeline, START - Seconds::from_days(1)..START)[0].id;
    let mut harness = start_exporter(tenant, "").await;
    let client = PageClient::from_harness(&mut harness).await;
    let (run_path, pipeline_path) = (format!("/runs/{run}"), format!("/pipelines/{}", pipeline.id));

    let scrape = harness.scrape_metrics().await;
    let get_metric = |name, labels: &[(&str, &str)]| {
        scrape.get_value(name, &[&[("measure", "duration")], labels].concat()).expect(name)
    };
    let baseline_seconds = get_metric("fabric_pipeline_baseline_seconds", &[("percentile", "50")]);
    let overview = client.get_json("/index.json").await;
    let status = &overview["regressions"][0]["measures"][0];
    let regression_period = &status["open"]["episode"];
    let parse_time = |value: &Value| value.as_str().unwrap().parse::<Timestamp>().unwrap();
    let slower_since = parse_time(&regression_period["since"]);
    let opened_seconds = get_metric("fabric_pipeline_regression_since_timestamp_seconds", &[]);
    assert!(
        (parse_time(&regression_period["opened"]).as_second() as f64 - opened_seconds).abs() <= 1.0
    );
    assert_eq!(status["baseline"]["p50"], json!(baseline_seconds));
    assert_eq!(overview["pipelines"]["rows"][0]["usual_duration_seconds"], json!(baseline_seconds));

    // Control: with an empty snapshot, the run's own baseline has different values.
    let source = RunDataSource::Ledger {
        ledger: &harness.ledger,
        run: RunId(run),
        snapshot: Some(Arc::default()),
    };
    let own_baseline = load_run_data(source, &harness.config).await.unwrap().context.baseline;
    assert_ne!(own_baseline.duration.unwrap().median, Seconds::from(baseline_seconds));
    assert_ne!(own_baseline.slower_since, Some(slower_since));

    let run_id = run.to_string();
    let build_explain_args = |source| ["explain", &run_id, "--source", source];
    for (name, view) in [
        ("run page", client.get_json(&format!("{run_path}.json")).await),
        ("pipeline page", client.get_json(&format!("{pipeline_path}.json")).await),
        (
            "explain from the ledger",
            run_json_command(&harness, &build_explain_args("ledger")).await,
        ),
        ("explain from Fabric", run_json_command(&harness, &build_explain_args("fabric")).await),
    ] {
        let baseline = &view["baseline"];
        assert_eq!(baseline["duration_seconds"], json!(baseline_seconds), "{name}");
        assert_eq!(baseline["slower_since"], regression_period["since"], "{name}");
        assert_eq!(baseline["from_detector"], true, "{name}");
    }
    let report = run_json_command(&harness, &["report", "--days", "3660"]).await;
    assert_eq!(report["regressions"], overview["regressions"]);

    let report_table = run_command(&harness, &["report", "--days", "3660"]).await;
    let expected_day = slower_since.strftime("%-d %b").to_string();
    for output in [
        extract_section(&client.get_page("/").await, "regressions"),
        extract_section(&client.get_page(&pipeline_path).await, "measures"),
        extract_text(&client.get_page(&run_path).await),
        run_command(&harness, &build_explain_args("ledger")).await,
        report_table.split_once("Open regressions").unwrap().1.to_owned(),
    ] {
        assert_contains(&output, &Seconds::from(baseline_seconds).to_string());
        assert_contains(&output, &expected_day);
    }
}
