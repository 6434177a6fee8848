//! Activity rows that contradict an assumption: the result is correct, or a note reports it.

use fabric_latency_exporter::model::policy::CostRates;
use fabric_latency_exporter::model::{Run, RunDetail, RunStatus, Trigger};
use fabric_latency_exporter::query::parse_saved_file;
use fabric_latency_exporter::query::{RunData, RunView};
use serde_json::{Value, json};

use test_support::mock::{PIPELINE, RUN, build_activity, build_timestamp, merge_fields};

fn build_view(run: Option<Run>, rows: Value) -> RunView {
    let detail = RunDetail {
        provisional_at: None,
        ..parse_saved_file(rows.to_string().as_bytes()).unwrap()
    };
    RunView::new(&RunData { run, detail, ..RunData::default() }, &CostRates::default())
}

fn build_copy(name: &str, output: Value) -> Value {
    let steps = json!({"executionDetails": [{"detailedDurations": {"queuingDuration": 5}}]});
    merge_fields(
        build_activity(name, "Copy", 0, 60),
        json!({"output": merge_fields(steps, output)}),
    )
}

#[track_caller]
fn assert_has_note(view: &RunView, expected: &str) {
    let is_present = view.notes.iter().any(|note| note.contains(expected));
    assert!(is_present, "expected {expected:?} in {:?}", view.notes);
}

#[test]
fn gateway_copy_is_billed_by_total_billable_duration() {
    let build_meters = |hours: f64, unit: &str| json!([{"duration": hours, "unit": unit}]);
    for (billable_meters, total_meters, expected_hours) in [
        (build_meters(0.5, "Hours"), build_meters(2.0, "DIUHours"), 2.0),
        (Value::Null, build_meters(2.0, "DIUHours"), 2.0),
        (build_meters(2.0, "DIUHours"), build_meters(2.0, "DIUHours"), 2.0),
        (build_meters(1.0, "DIUHours"), build_meters(2.0, "DIUHours"), 1.0),
    ] {
        let billing =
            json!({"billableDuration": billable_meters, "totalBillableDuration": total_meters});
        let view = build_view(None, json!([build_copy("a", json!({"billingReference": billing}))]));
        let actual = view.cu_seconds.data_movement.map(|cost| cost.0);
        assert_eq!(actual, Some(expected_hours * 3_600.0 * 1.5), "{billing}");
    }
}

#[test]
fn copy_without_billing_or_units_gets_note() {
    let priced_copy = build_copy("Priced", json!({"usedDataIntegrationUnits": 4}));
    let view = build_view(None, json!([priced_copy, build_copy("Unpriced", json!({}))]));
    assert_has_note(&view, "No billed duration or throughput units are available for “Unpriced”,");
}

#[test]
fn staged_copy_with_overlapping_hops_gets_note() {
    let hop = json!({"detailedDurations": {"queuingDuration": 20, "transferDuration": 40}});
    let staged_copy =
        build_copy("Staged", json!({"copyDuration": 60, "executionDetails": [hop, hop]}));
    let view = build_view(None, json!([staged_copy, build_copy("Direct", json!({}))]));
    assert_has_note(&view, "No queue time is available for “Staged”,");
}

#[test]
fn unrecognized_activity_types_get_note() {
    let types = ["WebActivity", "RefreshDataFlow", "Sleep", "Sleep", "Do", "While", "Loop", "Each"];
    let rows = (0..).zip(types).map(|(start, name)| build_activity("a", name, start, 60));
    let view = build_view(None, rows.collect());
    assert_has_note(&view, "Unrecognized activity type: “Sleep”, “Do”, “While” and 2 more.");
}

#[test]
fn unrecognized_activity_status_gets_note() {
    let row =
        merge_fields(build_activity("Call", "WebActivity", 0, 60), json!({"status": "Bypassed"}));
    assert_has_note(&build_view(None, json!([row])), "Unrecognized status for “Call”.");
}

#[test]
fn unfinished_activity_gets_note_only_in_finished_run() {
    let fields = json!({"status": "Queued", "activityRunEnd": null});
    let rows = json!([merge_fields(build_activity("Call", "WebActivity", 5, 0), fields)]);
    let finished_run = Run {
        id: RUN,
        pipeline: PIPELINE,
        status: RunStatus::Completed,
        trigger: Trigger::Manual,
        scheduled: None,
        start: Some(build_timestamp(0)),
        end: Some(build_timestamp(60)),
    };
    assert_has_note(
        &build_view(Some(finished_run), rows.clone()),
        "No end time is available for “Call”",
    );
    let active_run = Run { status: RunStatus::InProgress, end: None, ..finished_run };
    assert_eq!(build_view(Some(active_run), rows).notes, [""; 0]);
}
