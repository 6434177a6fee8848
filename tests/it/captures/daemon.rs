//! Real runs, served on loopback and read by the poller, through the ledger to `/metrics`.
//!
//! Each expected value is arithmetic on the timestamps in the capture, in seconds.

use std::sync::Arc;

use fabric_latency_exporter::config::Config;
use fabric_latency_exporter::ledger::Ledger;
use fabric_latency_exporter::model::{RunDetail, Seconds};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{captures, read_capture};
use test_support::harness::ExporterComponents;
use test_support::metrics_fixture::{PLAIN_TEXT, get_exposition};
use test_support::mock::{
    MockServer, RUN, WORKSPACE, build_activity, build_id, build_page, build_timestamp,
    merge_fields, parse_timestamp, respond_error, respond_ok,
};
use test_support::scrape::Scrape;

/// The exporter truncates each timestamp to a microsecond.
const TOLERANCE_SECONDS: f64 = 1e-4;
/// The orchestration cost of one activity run: 0.0056 CU-hours.
const ACTIVITY_CU_SECONDS: f64 = 20.16;

/// Captures that the tests below read in addition to the ones that they declare.
pub const JOB_INSTANCES: [&str; 5] =
    [WEB_WITH_OUTPUT, WEB_NULL_OUTPUT, NOTEBOOK_SUCCEEDED, NOTEBOOK_FAILED, NOTEBOOK_TIMED_OUT];
const WEB_WITH_OUTPUT: &str = "job-instances/fabric-web-failed-with-output.json";
const WEB_NULL_OUTPUT: &str = "job-instances/fabric-web-failed-null-output.json";
const NOTEBOOK_SUCCEEDED: &str = "job-instances/fabric-notebook-succeeded.json";
const NOTEBOOK_FAILED: &str = "job-instances/fabric-notebook-failed.json";
const NOTEBOOK_TIMED_OUT: &str = "job-instances/fabric-notebook-timed-out.json";

/// The responses for one pipeline with one run. Spark session requests get a 404.
#[derive(Default)]
struct Scenario {
    job_instance: Value,
    activity_runs: String,
    schedules: Vec<Value>,
    /// Additional top-level config sections.
    config_yaml: &'static str,
}

/// The exporter's state after it has processed a [`Scenario`].
struct Observation {
    metrics: Scrape,
    detail: RunDetail,
}

/// Polls from one minute after the end of the run until the timeouts for Spark sessions expire.
async fn run_daemon(scenario: Scenario) -> Observation {
    let Scenario { job_instance, activity_runs, schedules, config_yaml } = scenario;
    let run_id = job_instance["id"].as_str().unwrap().parse().unwrap();
    let run_end = parse_timestamp(&format!("{}Z", job_instance["endTimeUtc"].as_str().unwrap()));
    let pipeline =
        json!({"id": job_instance["itemId"], "displayName": "load", "type": "DataPipeline"});
    let workspace = json!({"id": WORKSPACE, "displayName": "Team", "type": "Workspace", "capacityId": build_id(1)});
    let mock = MockServer::start(move |request| match request.path().rsplit('/').next().unwrap() {
        "workspaces" => respond_ok(build_page([workspace.clone()])),
        "items" => respond_ok(build_page([pipeline.clone()])),
        "instances" => respond_ok(build_page([job_instance.clone()])),
        "schedules" => respond_ok(build_page(schedules.clone())),
        "queryactivityruns" => respond_ok(&activity_runs),
        "kqlDatabases" | "livySessions" => respond_ok(build_page([])),
        _ => respond_error(404, "EntityNotFound"),
    })
    .await;
    mock.clock.set(run_end + Seconds::from_minutes(1));

    let directory = TempDir::new().unwrap();
    let yaml = format!(
        "workspaces: [{{name: Team, source: rest}}]\nmetrics: {{initial_window: 1d}}\n{config_yaml}"
    );
    let mut config = Config::from_yaml(&yaml).unwrap();
    let mock_config = mock.build_config();
    (config.fabric, config.auth) = (mock_config.fabric, mock_config.auth);
    config.storage.path = directory.path().join("data");
    let ledger = Ledger::open(&config.storage.path).unwrap();
    let mut exporter =
        ExporterComponents::new(&Arc::new(config), &ledger, &mock.clock, Default::default());
    exporter.poller.run_until(run_end + Seconds::from_hours(3)).await;
    exporter.reporting.evaluate_and_publish().await;
    Observation {
        metrics: Scrape::parse(&get_exposition(&exporter.state, PLAIN_TEXT).await),
        detail: ledger
            .read(move |transaction| transaction.get_run_detail(run_id))
            .await
            .unwrap()
            .unwrap(),
    }
}

impl Observation {
    /// Asserts the value of the pipeline's series `fabric_pipeline_{name}` that has `labels`.
    #[track_caller]
    fn assert_metric(&self, name: &str, labels: &[(&str, &str)], expected: f64) {
        let labels = [labels, &[("pipeline", "load")]].concat();
        let actual = self.metrics.get_value(&format!("fabric_pipeline_{name}"), &labels);
        assert!(
            actual.is_some_and(|actual| (actual - expected).abs() < TOLERANCE_SECONDS),
            "{name} {labels:?}: expected {expected}, got {actual:?}"
        );
    }

    #[track_caller]
    fn assert_layer(&self, layer: &str, expected: f64) {
        self.assert_metric("layer_seconds_total", &[("layer", layer)], expected);
    }

    /// Asserts the totals of a manual run that has one activity, which is not a Copy.
    #[track_caller]
    fn assert_single_activity_run(&self, status: &str, run_seconds: f64, activity_seconds: f64) {
        self.assert_metric("runs_total", &[("status", status)], 1.0);
        self.assert_metric("run_duration_seconds_sum", &[], run_seconds);
        self.assert_metric("start_delay_seconds_count", &[], 0.0);
        self.assert_metric("idle_share_ratio_count", &[], 1.0);
        self.assert_metric("idle_share_ratio_sum", &[], 0.0);
        self.assert_metric("hc_reuse_ratio_count", &[], 0.0);
        self.assert_metric("cu_seconds_total", &[("meter", "orchestration")], ACTIVITY_CU_SECONDS);
        self.assert_layer("overhead", run_seconds - activity_seconds);
        let layers = self.metrics.select_samples("fabric_pipeline_layer_seconds_total", &[]);
        let layer_sum: f64 = layers.iter().map(|sample| sample.value).sum();
        assert!((layer_sum - run_seconds).abs() < TOLERANCE_SECONDS, "{layers:?}");
    }

    /// Asserts the observations of `integrationRuntimeQueue`.
    #[track_caller]
    fn assert_runtime_queue(&self, expected: &[f64]) {
        let labels = [("queue", "runtime")];
        self.assert_metric("queued_duration_seconds_count", &labels, expected.len() as f64);
        self.assert_metric("queued_duration_seconds_sum", &labels, expected.iter().sum());
    }
}

/// Replays `activity_runs` with the captured job instance at `job_instance_path`.
async fn replay_run(job_instance_path: &str, activity_runs: String) -> Observation {
    let job_instance = read_capture(job_instance_path).parse().unwrap();
    run_daemon(Scenario { job_instance, activity_runs, ..Scenario::default() }).await
}

fn build_job_instance(run_id: &Value, status: &str, start: &str, end: &str) -> Value {
    json!({
        "id": run_id, "itemId": build_id(2), "jobType": "Pipeline", "invokeType": "Manual",
        "status": status, "startTimeUtc": start, "endTimeUtc": end,
    })
}

/// The capture has no job instance, so this supplies one of 437 s around its rows.
async fn replay_nine_row_run(activity_runs: String) -> Observation {
    let run_id = &activity_runs.parse::<Value>().unwrap()["value"][0]["pipelineRunId"];
    let (start, end) = ("2026-11-13T14:33:30", "2026-11-13T14:40:47");
    run_daemon(Scenario {
        job_instance: build_job_instance(run_id, "Completed", start, end),
        activity_runs,
        config_yaml: "deadlines: [{workspace: Team, pipeline: load, starts: '14:30', by: '15:00', \
                      timezone: UTC, require: no_failed_activities}]",
        ..Scenario::default()
    })
    .await
}

/// From 14:33:38.7545359 to 14:40:44.1014929.
const NINE_ROW_SPAN: f64 = 7.0 * 60.0 + 44.101_492_9 - 38.754_535_9;
/// The eight intervals between consecutive rows.
const NINE_ROW_IDLE: f64 = (51.747_540_2 - 50.506_082_9)
    + (15.781_524_8 - 9.019_643_9)
    + (48.631_179_4 - 47.096_214_5)
    + (58.732_384_2 - 57.305_378_3)
    + (5.442_984_2 - 3.892_023_1)
    + (48.264_112 - 16.985_568)
    + (8.514_698_6 - 6.647_746_2)
    + (25.556_991_9 - 23.127_425_7);

/// Replays a run of 30 s whose notebook failed with `error` after 20 s, and has no output.
async fn replay_notebook_error(error: &str) -> Observation {
    let fields = json!({"status": "Failed", "error": error.parse::<Value>().unwrap()});
    let [start, end] =
        [0, 30].map(|seconds| build_timestamp(seconds).strftime("%FT%T").to_string());
    let row = merge_fields(build_activity("Stage 1", "TridentNotebook", 7, 27), fields);
    run_daemon(Scenario {
        job_instance: build_job_instance(&json!(RUN), "Failed", &start, &end),
        activity_runs: build_page([row]).to_string(),
        ..Scenario::default()
    })
    .await
}

captures! {
    "activity-runs/fabric-web-failed-with-output.json" => async fn web_activity_runtime_queue_counts_as_queued_layer(text) {
        let observation = replay_run(WEB_WITH_OUTPUT, text).await;
        let activity_seconds = 72.800_910_8 - 57.194_854_9;
        observation.assert_single_activity_run("failed", 76.033_333_3 - 48.453_333_3, activity_seconds);
        observation.assert_runtime_queue(&[10.0]);
        observation.assert_layer("queued", 10.0);
        observation.assert_layer("work", activity_seconds - 10.0);
    }

    "activity-runs/fabric-web-failed-null-output.json" => async fn web_activity_with_null_output_counts_as_work(text) {
        let observation = replay_run(WEB_NULL_OUTPUT, text).await;
        let activity_seconds = 40.075_329_2 - 35.985_843_7;
        observation.assert_single_activity_run("failed", 43.986_666_7 - 27.41, activity_seconds);
        observation.assert_runtime_queue(&[]);
        observation.assert_layer("work", activity_seconds);
    }

    "activity-runs/fabric-notebook-succeeded.json" => async fn succeeded_notebook_is_counted_as_completed_run(text) {
        let observation = replay_run(NOTEBOOK_SUCCEEDED, text).await;
        observation.assert_single_activity_run("completed", 92.476_666_7 - 12.474_110_8, 89.926_290_2 - 20.136_205_9);
        observation.assert_runtime_queue(&[0.0]);
    }

    "activity-runs/fabric-notebook-failed.json" => async fn failed_notebook_is_counted_with_runtime_queue(text) {
        let observation = replay_run(NOTEBOOK_FAILED, text).await;
        observation.assert_single_activity_run("failed", 76.94 - 8.443_610_4, 73.754_976_4 - 15.197_909_6);
        observation.assert_runtime_queue(&[8.0]);
    }

    "activity-runs/fabric-notebook-timed-out.json" => async fn timed_out_notebook_is_counted_as_failed_run(text) {
        let observation = replay_run(NOTEBOOK_TIMED_OUT, text).await;
        observation.assert_single_activity_run("failed", 30.51 - 6.153_333_3, 26.962_066_2 - 15.544_242_9);
        observation.assert_runtime_queue(&[]);
    }

    "activity-runs/fabric-notebook-succeeded.json" => async fn unreadable_session_of_succeeded_notebook_is_unknown_time(text) {
        let observation = replay_run(NOTEBOOK_SUCCEEDED, text).await;
        observation.assert_layer("unknown", 89.926_290_2 - 20.136_205_9);
        observation.assert_layer("work", 0.0);
    }

    "activity-runs/fabric-notebook-failed.json" => async fn unreadable_session_of_failed_notebook_is_unknown_time(text) {
        let observation = replay_run(NOTEBOOK_FAILED, text).await;
        observation.assert_layer("queued", 8.0);
        observation.assert_layer("unknown", 73.754_976_4 - 15.197_909_6 - 8.0);
        observation.assert_layer("work", 0.0);
    }

    "activity-runs/fabric-notebook-timed-out.json" => async fn unreadable_session_of_timed_out_notebook_is_unknown_time(text) {
        let observation = replay_run(NOTEBOOK_TIMED_OUT, text).await;
        observation.assert_layer("unknown", 26.962_066_2 - 15.544_242_9);
        observation.assert_layer("work", 0.0);
    }

    "activity-runs/fabric-nine-rows-retry-high-concurrency.json" => async fn run_with_retry_and_shared_session_exports_expected_metrics(text) {
        let observation = replay_nine_row_run(text).await;
        assert_eq!(observation.detail.activities.len(), 9);
        observation.assert_metric("runs_total", &[("status", "completed")], 1.0);
        observation.assert_layer("idle", NINE_ROW_IDLE);
        observation.assert_layer("overhead", 437.0 - NINE_ROW_SPAN);
        observation.assert_metric("idle_share_ratio_sum", &[], NINE_ROW_IDLE / NINE_ROW_SPAN);
        observation.assert_metric("hc_notebooks_total", &[("session", "created")], 1.0);
        observation.assert_metric("hc_notebooks_total", &[("session", "attached")], 2.0);
        observation.assert_metric("hc_reuse_ratio_sum", &[], 2.0 / 3.0);
        observation.assert_metric("cu_seconds_total", &[("meter", "orchestration")], 8.0 * ACTIVITY_CU_SECONDS);
        // The failed attempt was retried successfully, although `retryAttempt` is null in both
        // rows.
        observation.assert_metric("deadline_state", &[("state", "met")], 1.0);
    }

    "activity-runs/fabric-nine-rows-retry-high-concurrency.json" => async fn unreadable_session_is_unknown_time_only_for_its_creator(text) {
        let observation = replay_nine_row_run(text).await;
        let creator_seconds = 107.096_214_5 - 15.781_524_8;
        observation.assert_layer("unknown", creator_seconds);
        observation.assert_layer("work", NINE_ROW_SPAN - NINE_ROW_IDLE - creator_seconds);
    }

    "errors/activity-error-message-430.json" => async fn capacity_rejection_is_detected_from_the_message(text) {
        let observation = replay_notebook_error(&text).await;
        observation.assert_single_activity_run("failed", 30.0, 20.0);
        assert!(observation.detail.activities[0].spark_output().unwrap().rejected);
    }

    "errors/activity-error-2458-invalid-session-tag.json" => async fn invalid_session_tag_is_not_a_capacity_rejection(text) {
        let observation = replay_notebook_error(&text).await;
        observation.assert_single_activity_run("failed", 30.0, 20.0);
        let notebook = &observation.detail.activities[0];
        assert_eq!((notebook.error_code.as_deref(), notebook.spark_output().unwrap().rejected), (Some("2458"), false));
    }

    "schedules/cron-start-with-seconds-and-runs.json" => async fn interval_schedule_start_is_rounded_up_to_minute(text) {
        let pairs: [Value; 2] = serde_json::from_str(&text).unwrap();
        // The schedules start at 14:44:46 and 21:11:34; the runs at 14:45:02.69 and 21:12:00.67.
        for (pair, expected_delay) in pairs.iter().zip([2.694_111_1, 0.667_497]) {
            let schedule = json!({
                "enabled": true, "createdDateTime": "2026-11-13T00:00:00",
                "configuration": pair["configuration"],
            });
            let start = format!("{}Z", pair["run"]["startTimeUtc"].as_str().unwrap());
            let times = json!({"activityRunStart": start, "activityRunEnd": start});
            let observation = run_daemon(Scenario {
                job_instance: merge_fields(pair["run"].clone(), json!({"itemId": build_id(2), "status": "Completed"})),
                activity_runs: build_page([merge_fields(build_activity("Pause", "Wait", 0, 0), times)]).to_string(),
                schedules: vec![schedule],
                ..Scenario::default()
            })
            .await;
            observation.assert_metric("start_delay_seconds_count", &[], 1.0);
            observation.assert_metric("start_delay_seconds_sum", &[], expected_delay);
        }
    }
}
