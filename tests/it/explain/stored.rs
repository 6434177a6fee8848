//! `explain` and `report` as commands, on a ledger that the poller filled from the simulator.

use std::sync::Arc;

use fabric_latency_exporter::config::Config;
use fabric_latency_exporter::fabric::{ClientConfig, FabricClient};
use fabric_latency_exporter::ledger::Ledger;
use fabric_latency_exporter::model::{Clock, Layer, ManualClock, RunId, Seconds};
use fabric_latency_exporter::query::{DetectorSource, PipelineView};
use fabric_latency_exporter::simulator::{
    Behavior, Cause, CauseKind, ExpectedRun, Pipeline, RunScript, Schedule, Simulator, Step,
    Tenant, Workspace, shapes,
};
use fabric_latency_exporter::sources::Poller;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::files::{expect_stderr, expect_stdout};
use test_support::process::TestDirectory;

const FORMULA_NAME: &str = "=HYPERLINK(\"x\"),\nload";

/// A tenant with three weeks of runs up to now, because the commands read the system clock.
struct TenantFixture {
    simulator: Simulator,
    directory: TestDirectory,
    now: Timestamp,
}

impl TenantFixture {
    async fn new() -> Self {
        let now = Clock::System.now();
        let subtract_days = |days| now - Seconds::from_days(days);
        let mut tenant = Tenant::new(51, subtract_days(21));
        tenant.behavior = Behavior::without_quotas_or_lag();
        let finance = tenant.add_workspace(Workspace::new("Finance"));
        let sales = tenant.add_workspace(Workspace::new("Sales"));
        // Twelve hours from now, so that no run is in progress or about to start.
        let time = (now - Seconds::from_hours(12)).strftime("%H:%M").to_string();
        let build_daily_pipeline =
            |name, steps| Pipeline::new(name, steps).schedule(Schedule::new_daily(&[&time]));

        let queue_cause = Cause::new(CauseKind::SparkQueue, "Build silver", 900.0);
        tenant.add_pipeline(
            finance,
            build_daily_pipeline("daily_load", shapes::build_healthy())
                .with_regression(subtract_days(10), queue_cause),
        );
        tenant.add_pipeline(finance, build_daily_pipeline("twin", shapes::build_short()));
        tenant.add_pipeline(sales, build_daily_pipeline("twin", shapes::build_short()));
        let copy_pipeline = tenant
            .add_pipeline(sales, build_daily_pipeline(FORMULA_NAME, shapes::build_many_copies(12)));
        for hour in 1..=4 {
            tenant.add_run(
                copy_pipeline,
                RunScript::new_manual(now - Seconds::from_hours(40 + hour)),
            );
        }

        let listed_pipeline = tenant.add_pipeline(
            sales,
            Pipeline::new("listed", vec![Step::new_copy("Copy invoices", 90.0)]),
        );
        let legacy_pipeline = tenant.add_pipeline(
            finance,
            Pipeline::new("legacy", vec![Step::new_notebook("Revalue", 90.0)]),
        );
        let parent_pipeline = tenant.add_pipeline(
            finance,
            build_daily_pipeline("parent", shapes::build_parent(listed_pipeline, legacy_pipeline)),
        );
        for (hours, cause) in [
            (3, Cause::new(CauseKind::CopyQueue, "Copy invoices", 400.0)),
            (2, Cause::new(CauseKind::SparkQueue, "Revalue", 400.0)),
        ] {
            tenant.add_run(
                parent_pipeline,
                RunScript::new_manual(now - Seconds::from_hours(hours)).cause(cause),
            );
        }

        let simulator = Simulator::start(tenant, Arc::new(move || now)).await.unwrap();
        let directory = TestDirectory::new(simulator.url(), "poll: {interval: 30s}");
        directory.write_file("token", simulator.token());
        Self { simulator, directory, now }
    }

    /// Fills the ledger, and keeps it open as a daemon would.
    async fn fill_ledger(&self) -> (Ledger, Arc<Config>) {
        let mut config = Config::from_file(&self.directory.join_path("config.yaml")).unwrap();
        config.auth.token_file = Some(self.directory.join_path("token"));
        let (config, ledger) =
            (Arc::new(config), Ledger::open(&self.directory.join_path("data")).unwrap());
        let clock = Clock::Manual(ManualClock::new(self.now));
        let client = FabricClient::new(ClientConfig::from_config(&config), clock.clone()).unwrap();
        let mut poller = Poller::new(config.clone(), client, ledger.clone(), clock);
        poller.run_until(self.now + Seconds::from_minutes(5)).await;
        (ledger, config)
    }

    fn list_runs(&self, pipeline: &str) -> Vec<ExpectedRun> {
        let tenant = self.simulator.tenant();
        tenant.list_pipeline_runs(
            tenant.find_pipeline(pipeline).unwrap(),
            self.now - Seconds::from_days(30)..self.now,
        )
    }

    async fn run_json_command(&self, args: &[&str]) -> Value {
        let output = self.directory.run_command(&[args, &["--format", "json"]].concat()).await;
        serde_json::from_str(&expect_stdout(output)).unwrap()
    }
}

fn extract_root_cause(view: &Value) -> Value {
    let root_cause = &view["verdict"];
    json!([root_cause["basis"], root_cause["layer"], root_cause["activity"], root_cause["via"]])
}

#[tokio::test(flavor = "multi_thread")]
async fn fabric_and_ledger_sources_give_identical_root_causes() {
    let fixture = TenantFixture::new().await;
    let latest_run_id = fixture.list_runs("daily_load").pop().unwrap().id.to_string();
    let [.., slow_listed_run, slow_legacy_run] = &fixture.list_runs("parent")[..] else { panic!() };
    let expected = [
        (latest_run_id.clone(), json!(["grew", "queued", "Build silver", []])),
        (
            slow_listed_run.id.to_string(),
            json!(["grew", "queued", "Copy invoices", ["Invoke child"]]),
        ),
        (
            slow_legacy_run.id.to_string(),
            json!(["grew", "queued", "Revalue", ["Execute legacy child"]]),
        ),
    ];
    let mut live_views = Vec::new();
    for (run, expected_cause) in &expected {
        live_views.push(fixture.run_json_command(&["explain", run]).await);
        assert_eq!(&extract_root_cause(live_views.last().unwrap()), expected_cause);
    }

    let _open_ledger = fixture.fill_ledger().await;
    let request_count = fixture.simulator.count_all_requests();
    for ((run, expected_cause), live_view) in expected.iter().zip(&live_views) {
        let stored_view = fixture.run_json_command(&["explain", run]).await;
        assert_eq!(
            (&extract_root_cause(&stored_view), &stored_view["layers"]),
            (expected_cause, &live_view["layers"])
        );
    }
    for name in ["DAILY_load", "Finance/daily_load", live_views[0]["portal_url"].as_str().unwrap()]
    {
        assert_eq!(fixture.run_json_command(&["explain", name]).await["id"], latest_run_id);
    }
    assert_eq!(fixture.simulator.count_all_requests(), request_count);

    let text = expect_stdout(fixture.directory.run_command(&["explain", "daily_load"]).await);
    let questions = ["start late?", "was idle?", "activity grew?", "start-up or work?", "Findings"];
    assert!(questions.map(|question| text.find(question).unwrap()).is_sorted(), "{text}");
    assert!(text.contains("has been slower since") && !text.contains('\u{1b}'), "{text}");
}

#[tokio::test(flavor = "multi_thread")]
async fn unknown_or_ambiguous_name_gives_specific_error() {
    let fixture = TenantFixture::new().await;
    let unknown_run_id = "00000000-0000-4000-8000-000000000000";
    let expected_errors = [
        ("daily_lod", r#"did you mean "daily_load"?"#),
        ("twin", r#"name one of "Finance/twin", "Sales/twin""#),
        (unknown_run_id, unknown_run_id),
        ("https://app.fabric.microsoft.com/home", "names no pipeline or run"),
    ];
    let message = expect_stderr(fixture.directory.run_command(&["report"]).await);
    assert!(message.contains("there is no ledger"), "{message}");
    let _open_ledger = fixture.fill_ledger().await;
    for source in ["fabric", "ledger", "auto"] {
        for (name, expected) in expected_errors {
            let message = expect_stderr(
                fixture.directory.run_command(&["explain", name, "--source", source]).await,
            );
            assert!(message.contains(expected), "{source}: {message}");
        }
    }
    let message =
        expect_stderr(fixture.directory.run_command(&["report", "--workspace", "Finanse"]).await);
    assert!(message.contains(r#"no workspace "Finanse"; did you mean "Finance"?"#), "{message}");
}

#[tokio::test(flavor = "multi_thread")]
async fn report_and_pipeline_view_match_simulator_values() {
    let fixture = TenantFixture::new().await;
    let (ledger, config) = fixture.fill_ledger().await;
    let is_close =
        |actual: &Value, expected: f64| (actual.as_f64().unwrap() - expected).abs() < 0.1;

    let report = fixture.run_json_command(&["report"]).await;
    let period_start: Timestamp = report["period"]["start"].as_str().unwrap().parse().unwrap();
    let list_recent_runs = |name| {
        fixture
            .list_runs(name)
            .into_iter()
            .filter(|run| run.start >= period_start)
            .collect::<Vec<_>>()
    };
    let days =
        report["days"].as_array().unwrap().iter().filter(|day| day["pipeline"] == FORMULA_NAME);
    let mut run_count = 0;
    for day in days {
        let mut runs = list_recent_runs(FORMULA_NAME);
        runs.retain(|run| day["day"] == run.start.strftime("%F").to_string());
        let mut durations: Vec<_> = runs.iter().map(|run| run.duration.unwrap()).collect();
        durations.sort_by(f64::total_cmp);
        let interpolate = |rank: f64| {
            let (lower_value, upper_value) =
                (durations[rank.floor() as usize], durations[rank.ceil() as usize]);
            lower_value + (upper_value - lower_value) * rank.fract()
        };
        let last_index = (durations.len() - 1) as f64;
        assert!(
            is_close(&day["p50_seconds"], interpolate(last_index * 0.5))
                && is_close(&day["p95_seconds"], interpolate(last_index * 0.95))
        );
        let delay = runs.iter().find_map(|run| run.start_delay);
        assert!(
            delay.is_none_or(|delay| is_close(&day["p95_start_delay_seconds"], delay)),
            "{day}"
        );
        run_count += day["runs"].as_u64().unwrap();
    }
    assert_eq!(run_count, list_recent_runs(FORMULA_NAME).len() as u64);

    let top_row = &report["ranking"][0];
    let wait_layers = ["start_delay", "queued", "startup", "idle"];
    let expected_wait_seconds = list_recent_runs("daily_load")
        .iter()
        .flat_map(|run| wait_layers.map(|layer| run.layers[layer]))
        .sum();
    assert!(
        top_row["pipeline"] == "daily_load"
            && is_close(&top_row["waiting_seconds"], expected_wait_seconds),
        "{top_row}"
    );

    let csv = expect_stdout(
        fixture
            .directory
            .run_command(&["report", "--format=csv", "--ranking", "--pipeline", "=*"])
            .await,
    );
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let [row] = &reader.records().collect::<Result<Vec<_>, _>>().unwrap()[..] else {
        panic!("{csv}")
    };
    assert_eq!(&row[1], r#"'=HYPERLINK("x"),\nload"#);
    let waste: f64 = list_recent_runs(FORMULA_NAME).iter().map(|run| run.rounding_waste).sum();
    assert!((row[9].parse::<f64>().unwrap() / waste - 1.0).abs() < 0.001, "{csv}");

    let runs = fixture.list_runs("daily_load");
    let view = ledger.read_blocking(|transaction| {
        let key = transaction.find_run(RunId(runs[0].id))?.unwrap().key;
        let pipeline = transaction.get_pipeline(key)?.unwrap();
        PipelineView::load_from_ledger(
            transaction,
            &config,
            &pipeline,
            None,
            DetectorSource::Ledger,
        )
    });
    let view = view.unwrap().unwrap();
    let queue_growth_flags: Vec<_> =
        view.runs.iter().map(|bar| bar.grew == Some(Layer::Queued)).collect();
    assert_eq!(
        queue_growth_flags,
        runs.iter().map(|run| !run.causes.is_empty()).collect::<Vec<_>>()
    );
    assert_eq!(view.activities[0].name, "Build silver");
    assert!(view.activities[0].growth_seconds > Some(Seconds::new(800)));
}

#[tokio::test(flavor = "multi_thread")]
async fn report_lists_cost_exclusions_in_every_format() {
    let fixture = TenantFixture::new().await;
    let _open_ledger = fixture.fill_ledger().await;
    let args = ["report", "--ranking", "--pipeline", "daily_load", "--days", "3"];
    let report = fixture.run_json_command(&args).await;
    let period_start: Timestamp = report["period"]["start"].as_str().unwrap().parse().unwrap();
    let mut runs = fixture.list_runs("daily_load");
    runs.retain(|run| run.start >= period_start);
    let row = &report["ranking"][0];
    // Spark time covers the jobs, and is within the time that the runs were starting or working.
    let job_seconds: f64 = runs.iter().map(|run| run.spark_phases["jobs"]).sum();
    let busy_seconds: f64 = runs.iter().map(|run| run.layers["startup"] + run.layers["work"]).sum();
    assert!(
        (job_seconds..busy_seconds).contains(&row["excluded_spark_seconds"].as_f64().unwrap()),
        "{row}"
    );
    assert_eq!(row["unpriced_copies"], 0);

    let csv = expect_stdout(
        fixture.directory.run_command(&[&args[..], &["--format=csv"]].concat()).await,
    );
    assert!(csv.contains("idle_seconds,rounding_waste_cu_seconds,excluded_spark_seconds"), "{csv}");
    let table = expect_stdout(fixture.directory.run_command(&args).await);
    assert!(table.contains("CU-s excludes") && table.contains("  Spark "), "{table}");
}

#[tokio::test(flavor = "multi_thread")]
async fn activities_missing_from_ledger_are_fetched_from_fabric() {
    let fixture = TenantFixture::new().await;
    let (ledger, _) = fixture.fill_ledger().await;
    let latest_run = fixture.list_runs("daily_load").pop().unwrap();
    let id = RunId(latest_run.id);
    let key = ledger.read_blocking(|transaction| transaction.find_run(id)).unwrap().unwrap().key;
    ledger.write(move |transaction| transaction.delete_detail(key, id)).await.unwrap();

    let complete_view = fixture.run_json_command(&["explain", "daily_load"]).await;
    assert_eq!(extract_root_cause(&complete_view), json!(["grew", "queued", "Build silver", []]));

    fixture.simulator.set_token("another");
    let view_without_detail = fixture.run_json_command(&["explain", "daily_load"]).await;
    assert_eq!(
        (&view_without_detail["layers"]["work"], &view_without_detail["idle_share"]),
        (&Value::Null, &Value::Null)
    );
    assert!(
        (view_without_detail["layers"]["unknown"].as_f64().unwrap() - latest_run.duration.unwrap())
            .abs()
            < 0.01
    );
    assert!(
        view_without_detail["notes"].to_string().contains("Asking Fabric failed"),
        "{}",
        view_without_detail["notes"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn empty_report_has_csv_header() {
    let TenantFixture { directory, .. } = &TenantFixture::new().await;
    let _open_ledger = Ledger::open(&directory.join_path("data")).unwrap();
    for (flags, header) in [(&[][..], "day,runs,"), (&["--ranking"], "runs,detailed_runs,")] {
        let csv = expect_stdout(
            directory.run_command(&[&["report", "--format=csv"], flags].concat()).await,
        );
        assert!(csv.starts_with(&format!("workspace,pipeline,{header}")), "{csv}");
        assert_eq!(csv.lines().count(), 1, "{csv}");
    }
}
