//! The activity that the root cause, the answers and the findings name, and their wording.

use fabric_latency_exporter::analysis::breakdown::summarise_run;
use fabric_latency_exporter::analysis::findings::FindingKind;
use fabric_latency_exporter::analysis::run_metrics;
use fabric_latency_exporter::model::policy::CostRates;
use fabric_latency_exporter::model::{Activity, Layer, SessionSharing, SparkOutput};
use fabric_latency_exporter::query::RunView;
use serde_json::json;

use super::builders::*;
use super::saved_run::{build_row, explain_rows};

/// The view of a run from 0 to `end`, with no sessions and no history.
fn build_view(end: i64, rows: impl IntoIterator<Item = Activity>) -> RunView {
    build_run_view(&build_run_data(build_manual_run(0, end), build_detail(rows, [])))
}

#[test]
fn idle_time_is_attributed_to_running_or_next_activity() {
    let build_call = |start| build_activity("Call", "WebActivity", start, start + 10);
    let build_branch = |start, end| build_activity("Check", "IfCondition", start, end);
    for (rows, expected) in [
        (
            vec![build_call(0), build_activity("Pause", "Wait", 10, 25), build_branch(25, 1000)],
            "inside “Check”",
        ),
        (vec![build_branch(0, 990), build_call(990)], "inside “Check”"),
        (
            vec![build_activity("Each", "ForEach", 0, 1000), build_branch(5, 995), build_call(985)],
            "inside “Check”",
        ),
        (
            vec![build_branch(0, 1000), build_activity("Store", "SetVariable", 0, 1000)],
            "inside “Store”",
        ),
        (vec![build_call(0), build_activity("Store", "SetVariable", 999, 1000)], "before “Store”"),
        (
            vec![build_call(0), build_activity("Pause", "Wait", 980, 990), build_call(990)],
            "before “Pause”",
        ),
    ] {
        let view = build_view(1000, rows);
        let [finding] = view.findings.try_into().unwrap();
        assert_eq!((view.verdict.layer, finding.kind), (Some(Layer::Idle), FindingKind::Gaps));
        assert_eq!(finding.activity, view.verdict.activity);
        for text in [&view.verdict.sentence, &view.answers[1].text, &finding.evidence] {
            assert!(text.contains(expected), "expected {expected} in: {text}");
        }
    }
}

#[test]
fn slow_branch_is_reported_as_grown_activity() {
    let build_run = |day: i64| {
        let (start, end) = (day * DAY, day * DAY + if day == 5 { 3000 } else { 102 });
        let rows = [
            build_activity("Load", "Script", start, start + 100),
            build_activity("Check", "IfCondition", start + 100, end),
        ];
        (build_manual_run(start, end), build_detail(rows, []))
    };
    let view = build_run_view(&build_latest_run_data((0..=5).map(build_run)));
    assert_eq!(view.verdict.activity.as_deref(), Some("Check"));
    assert!(view.answers[2].text.contains("“Check”: 48m 20s (usually 2s)"), "{:?}", view.answers);
}

#[test]
fn overhead_is_attributed_to_run_start_or_end() {
    for (start, expected) in [(890, "14m 50s before its first"), (10, "14m 50s after its last")] {
        let view = build_view(1000, [build_activity("Load", "Script", start, start + 100)]);
        let [finding] = view.findings.try_into().unwrap();
        assert_eq!(finding.seconds, to_seconds(900));
        for text in [&view.verdict.sentence, &finding.evidence] {
            assert!(text.contains(expected), "expected {expected} in: {text}");
        }
    }
}

#[test]
fn chiefly_and_mostly_require_more_than_half() {
    let build_script = |name, start, end| build_activity(name, "Script", start, end);
    let minority_cause = build_view(
        100,
        [build_script("A", 0, 30), build_script("B", 30, 75), build_script("C", 75, 100)],
    )
    .verdict;
    assert!(
        minority_cause.sentence.ends_with("(1m 40s), 45s of it in “B”."),
        "{}",
        minority_cause.sentence
    );
    let majority_cause =
        build_view(100, [build_script("A", 0, 49), build_script("B", 49, 100)]).verdict;
    assert!(majority_cause.sentence.ends_with("chiefly in “B”."), "{}", majority_cause.sentence);

    let even_split_view =
        build_view(100, [build_activity("A", "Wait", 0, 50), build_activity("B", "Wait", 50, 100)]);
    assert!(
        !even_split_view.verdict.sentence.contains("mostly"),
        "{}",
        even_split_view.verdict.sentence
    );

    let rows = [build_notebook("Allocate", 0, 100, build_spark_output(1, None))];
    let detail = build_detail(rows, [build_session(1, 0, 30, (40, 100), &[(60, 100)])]);
    let answer =
        build_run_view(&build_run_data(build_manual_run(0, 100), detail)).answers.remove(3).text;
    assert!(answer.starts_with("The largest part is work, 40s"), "{answer}");
}

#[test]
fn attached_notebook_does_not_report_session_startup_as_zero() {
    let build_shared_notebook = |name, start, end, sharing| {
        build_notebook(name, start, end, build_spark_output(1, Some(sharing)))
    };
    let view = build_view(
        300,
        [
            build_shared_notebook("Bronze", 0, 100, SessionSharing::Created),
            build_shared_notebook("Silver", 100, 235, SessionSharing::Attached),
            build_shared_notebook("Gold", 235, 300, SessionSharing::Attached),
        ],
    );
    let (answer, sentence) = (&view.answers[3].text, &view.verdict.sentence);
    assert!(!answer.contains(" 0s") && answer.contains("in “Bronze”, is unknown"), "{answer}");
    assert!(
        sentence.contains("largest known layer") && !sentence.contains("chiefly"),
        "{sentence}"
    );
}

#[tokio::test]
async fn notebook_without_session_is_not_counted_as_session_user() {
    let result = json!({"result": {"sessionId": "00000000-0000-4000-8000-0000000000aa"}});
    let mut rejected_row = build_row("Silver", "TridentNotebook", 60, 70, json!({}));
    (rejected_row["status"], rejected_row["error"]) =
        (json!("Failed"), json!({"errorCode": "430"}));
    let rows = [build_row("Bronze", "TridentNotebook", 0, 60, result), rejected_row];
    for format in ["text", "html"] {
        let output = explain_rows(&rows, &["--format", format]).await;
        let expected = "1 session for 1 activity; 1 activity rejected by the capacity";
        assert!(output.contains(expected), "{output}");
    }

    let output = SparkOutput {
        rejected: true,
        sharing: Some(SessionSharing::Created),
        ..SparkOutput::default()
    };
    let (run, detail) = (
        build_manual_run(0, 10),
        build_detail([mark_failed(build_notebook("Silver", 0, 10, output))], []),
    );
    let summary = summarise_run(Some(&run), &detail, &CostRates::default());
    assert!(
        run_metrics::compute_activity_metrics(&run, &summary, &detail.activities)
            .hc_notebooks
            .is_empty()
    );
    assert_eq!(build_run_view(&build_run_data(run, detail)).spark.unwrap().hc_created, 0);
}
