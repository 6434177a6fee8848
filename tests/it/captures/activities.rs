//! Activity runs and their outputs.

use fabric_latency_exporter::analysis::breakdown::summarise_run;
use fabric_latency_exporter::model::policy::CostRates;
use fabric_latency_exporter::model::{
    Activity, ActivityKind, ActivityStatus, CopyOutput, CuSeconds, RunDetail, RunSummary, Seconds,
    SparkOutput,
};
use fabric_latency_exporter::query::{SavedResponseError, parse_saved_file};
use serde_json::{Value, json};

use super::captures;
use test_support::mock::{
    MockServer, build_activity, build_page, merge_fields, parse_timestamp, to_optional_seconds,
};
use test_support::process::build_exporter_command;

/// Parses the activities in `response`, and asserts that the client and the file parser agree.
async fn parse_activities(response: &str) -> Vec<Activity> {
    let client_activities = MockServer::start_with_body(response).await.fetch_activities().await;
    assert_eq!(parse_saved_file(response.as_bytes()).unwrap().activities, client_activities);
    client_activities
}

/// Parses a 40-second activity of `activity_type` that has this `output`.
async fn parse_activity_with_output(activity_type: &str, output: &str) -> Activity {
    let output: Value = output.parse().unwrap();
    let row = merge_fields(build_activity("a", activity_type, 0, 40), json!({"output": output}));
    parse_activities(&build_page([row]).to_string()).await.remove(0)
}

fn summarise_activities(activities: &[Activity]) -> RunSummary {
    summarise_run(
        None,
        &RunDetail { activities: activities.into(), ..RunDetail::default() },
        &CostRates::default(),
    )
}

/// Returns the data movement, rounding waste and orchestration costs, rounded to 0.01 CU-seconds.
fn compute_costs(activities: &[Activity]) -> [f64; 3] {
    let cost = summarise_activities(activities).cost;
    [cost.data_movement.unwrap(), cost.rounding_waste.unwrap(), cost.orchestration]
        .map(|CuSeconds(amount)| (amount * 100.0).round() / 100.0)
}

/// Returns the queue, pre-copy script, first byte and transfer durations.
fn get_copy_steps(activity: &Activity) -> [Option<Seconds>; 4] {
    let copy = activity.copy_output().unwrap();
    [copy.queue, copy.pre_copy_script, copy.first_byte, copy.transfer]
}

captures! {
    "activity-runs/fabric-copy-lakehouse.json" => async fn copy_activity_parses_times_output_and_cost(text) {
        let activities = parse_activities(&text).await;
        let [copy] = &activities[..] else { panic!("{activities:?}") };
        assert_eq!((&*copy.name, copy.status), ("Copy table", ActivityStatus::Succeeded));
        assert_eq!(copy.start, parse_timestamp("2025-07-03T18:26:17.333845Z"));
        assert_eq!(copy.end, Some(parse_timestamp("2025-07-03T18:26:45.685807Z")));
        assert_eq!((copy.retry, copy.iteration, &copy.error_code), (None, None, &None));
        assert_eq!(copy.runtime_queue, None);
        let expected_output = CopyOutput {
            duration: to_optional_seconds(25),
            queue: to_optional_seconds(9),
            pre_copy_script: None,
            first_byte: None,
            transfer: to_optional_seconds(15),
            listing: to_optional_seconds(0),
            reading: to_optional_seconds(0),
            writing: to_optional_seconds(0),
            units: Some(4),
            parallel_copies: Some(1),
            source_connections: Some(3),
            sink_connections: Some(1),
            rows: Some(20),
            bytes_read: Some(3872),
            bytes_written: Some(1496),
            kilobytes_per_second: Some(0.258),
            billed_unit_time: to_optional_seconds(240),
        };
        assert_eq!(copy.copy_output(), Some(&expected_output));
        let layers = summarise_activities(&activities).layers;
        assert_eq!((layers.queued, layers.work), (to_optional_seconds(9), Some(Seconds::from(19.351_962))));
        assert_eq!(compute_costs(&activities), [360.0, 360.0 - 1.5 * 4.0 * 25.0, 0.0]);
    }

    "activity-runs/fabric-copy-lakehouse.json" => async fn explain_prints_span_and_idle_share_of_captured_run(text) {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let run_explain = async |format| {
            let mut command = build_exporter_command();
            command.args(["explain", "--format", format, "--file"]).arg(file.path());
            let output = command.output().await.unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            String::from_utf8(output.stdout).unwrap()
        };
        let json: Value = run_explain("json").await.parse().unwrap();
        assert_eq!((&json["span_seconds"], &json["idle_share"]), (&json!(28.351_962), &json!(0.0)));
        assert_eq!(json["critical_path"][0]["name"], "Copy table");
        assert_eq!(json["cu_seconds"]["data_movement"], 360.0);
        let text = run_explain("text").await;
        assert!(["28s", "0%", "Copy table"].iter().all(|part| text.contains(part)), "{text}");
    }

    "activity-runs/adf-empty-wrong-time-window.json" => async fn wrong_time_window_returns_no_activities(text) {
        assert_eq!(MockServer::start_with_body(&text).await.fetch_activities().await, []);
        assert_eq!(parse_saved_file(text.as_bytes()), Err(SavedResponseError::NoActivities));
    }

    "activity-runs/example-fabric-wait-bare-array.json" => async fn bare_array_with_wait_activity_is_fully_idle(text) {
        let activities = parse_activities(&text).await;
        let summary = summarise_activities(&activities);
        assert_eq!((summary.span, summary.compute_idle_share()), (Seconds::from(27.750_861), Some(1.0)));
        assert_eq!(compute_costs(&activities), [0.0, 0.0, 20.16]);
    }

    "activity-runs/example-adf-foreach-copy.json" => async fn foreach_with_unbilled_copy_estimates_cost(text) {
        let activities = parse_activities(&text).await;
        assert_eq!(Vec::from_iter(activities.iter().map(Activity::kind)), [ActivityKind::ForEach, ActivityKind::Copy]);
        assert_eq!(get_copy_steps(&activities[1]), [to_optional_seconds(4), None, None, to_optional_seconds(2)]);
        assert_eq!(summarise_activities(&activities).layers.idle, Some(Seconds::from(22.064_051 - 17.172_797)));
        // The output has no `billingReference`, so the cost is estimated as 4 units for one minute.
        assert_eq!(compute_costs(&activities), [360.0, 360.0 - 1.5 * 4.0 * 6.0, 20.16]);
    }

    "activity-outputs/fabric-copy-one-row.json" => async fn single_row_copy_reports_steps_and_cost(text) {
        let copy = parse_activity_with_output("Copy", &text).await;
        assert_eq!(get_copy_steps(&copy), [to_optional_seconds(12), None, to_optional_seconds(0), to_optional_seconds(19)]);
        assert_eq!(compute_costs(&[copy]), [360.0, 360.0 - 1.5 * 4.0 * 33.0, 0.0]);
    }

    "activity-outputs/fabric-copy-failed.json" => async fn failed_copy_uses_billed_duration(text) {
        let copy = parse_activity_with_output("Copy", &text).await;
        assert_eq!(get_copy_steps(&copy), [to_optional_seconds(10), None, None, to_optional_seconds(3)]);
        let copy_output = copy.copy_output().unwrap();
        assert_eq!((copy_output.rows, copy_output.reading, copy_output.units), (None, None, Some(4)));
        // The billed duration takes precedence, although it corresponds to one unit instead of
        // four.
        assert_eq!(compute_costs(&[copy]), [90.0, 0.0, 0.0]);
    }

    "activity-outputs/adf-copy-zero-rows.json" => async fn zero_row_copy_reports_zero_rows_and_throughput(text) {
        let copy = parse_activity_with_output("Copy", &text).await;
        assert_eq!(get_copy_steps(&copy), [to_optional_seconds(5), None, to_optional_seconds(1), to_optional_seconds(2)]);
        let copy_output = copy.copy_output().unwrap();
        assert_eq!((copy_output.rows, copy_output.kilobytes_per_second), (Some(0), Some(0.0)));
        assert_eq!(compute_costs(&[copy]), [360.0, 300.0, 0.0]);
    }

    "activity-outputs/fabric-notebook-succeeded.json" => async fn notebook_output_provides_item_and_session_ids(text) {
        let notebook = parse_activity_with_output("TridentNotebook", &text).await;
        let expected_output = SparkOutput {
            item: "01c6674e-4f59-49d2-a34a-c11495a5d09f".parse().ok(),
            session: "e3deed2f-cdf0-428b-b898-8bf1eb7665e5".parse().ok(),
            ..SparkOutput::default()
        };
        assert_eq!((notebook.spark_output(), notebook.runtime_queue), (Some(&expected_output), to_optional_seconds(0)));
        assert_eq!(compute_costs(&[notebook]), [0.0, 0.0, 20.16]);
    }

    "activity-outputs/adf-lookup-self-hosted.json" => async fn lookup_output_rows_are_discarded(text) {
        let lookup = parse_activity_with_output("Lookup", &text).await;
        assert_eq!((&lookup.output, lookup.runtime_queue), (&None, to_optional_seconds(0)));
        assert_eq!(compute_costs(&[lookup]), [0.0, 0.0, 20.16]);
    }

    "activity-outputs/adf-execute-pipeline.json" => async fn execute_pipeline_output_provides_child_run_id(text) {
        let parent = parse_activity_with_output("ExecutePipeline", &text).await;
        assert_eq!(parent.child_link().unwrap().run.to_string(), "33403215-5f19-4214-847f-794a808188b9");
        assert_eq!(compute_costs(&[parent]), [0.0, 0.0, 20.16]);
    }
}
