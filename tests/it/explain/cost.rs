//! Every output that shows a cost says what the estimate excludes.

use fabric_latency_exporter::analysis::findings::FindingKind;
use fabric_latency_exporter::model::{ActivityOutput, CopyOutput, SparkOutput};
use serde_json::{Value, json};

use super::builders::*;
use super::saved_run::{build_row, explain_rows};

fn build_mixed_rows() -> Vec<Value> {
    let priced_output = json!({"copyDuration": 60, "usedDataIntegrationUnits": 4});
    vec![
        build_row("Allocate", "TridentNotebook", 0, 3120, json!({})),
        build_row("Shape", "RefreshDataFlow", 0, 300, json!({})),
        build_row("Merge", "Script", 0, 240, json!({})),
        build_row("Refresh", "PBISemanticModelRefresh", 0, 180, json!({})),
        build_row("Run child", "InvokePipeline", 0, 120, json!({})),
        build_row("Notify", "WebActivity", 0, 5, json!({})),
        build_row("Pause", "Wait", 0, 30, json!({})),
        build_row("Extract", "Copy", 0, 60, priced_output),
        build_row("Extract", "Copy", 60, 120, json!({"copyDuration": 60})),
    ]
}

#[tokio::test]
async fn explain_lists_excluded_time_and_copies_in_every_format() {
    let rows = build_mixed_rows();
    let view: Value =
        serde_json::from_str(&explain_rows(&rows, &["--format", "json"]).await).unwrap();
    let expected = json!({
        "spark_seconds": 3120.0, "dataflow_seconds": 300.0, "sql_seconds": 240.0,
        "semantic_model_seconds": 180.0, "child_run_seconds": 120.0, "other_seconds": 5.0,
        "unpriced_copies": 1,
    });
    assert_eq!(view["cost_excludes"], expected);
    assert_eq!(view["cu_seconds"]["data_movement"], json!(1.5 * 4.0 * 60.0));
    assert_eq!(view["copies"][0]["cost_excludes"], json!({"unpriced_copies": 1}));

    for args in [&["--full"][..], &["--format", "html"]] {
        let output = explain_rows(&rows, args).await;
        for expected in [
            "Spark 52m 00s, dataflows 5m 00s, warehouse and SQL 4m 00s, semantic models 3m 00s, \
             child runs 2m 00s, other services 5s (billed separately)",
            "1 copy of unknown cost",
        ] {
            assert!(output.contains(expected), "expected {expected} in: {output}");
        }
        // The run's total and the row of “Extract”.
        assert!(output.matches("at least 360").count() >= 2, "{output}");
    }
}

#[test]
fn excluded_spark_time_omits_queue_and_rejected_submissions() {
    let rejected_output = SparkOutput { rejected: true, ..Default::default() };
    let rows = [
        mark_failed(build_notebook("Allocate", 0, 20, rejected_output)),
        build_notebook("Allocate", 100, 1000, build_spark_output(1, None)),
    ];
    let detail = build_detail(rows, [build_session(1, 100, 600, (710, 1000), &[(720, 1000)])]);
    let view = json!(build_run_view(&build_run_data(build_manual_run(0, 1000), detail)));
    assert_eq!(view["cost_excludes"], json!({"spark_seconds": 300.0}));
}

#[test]
fn finding_counts_copies_excluded_from_its_cost() {
    let mut rows: Vec<_> =
        (0..23).map(|_| build_copy("Extract", 0, 10, build_queued_output(1))).collect();
    for row in &mut rows[..3] {
        row.output = Some(Box::new(ActivityOutput::Copy(CopyOutput {
            units: None,
            ..build_queued_output(1)
        })));
    }
    let [finding] =
        build_run_view(&build_run_data(build_manual_run(0, 10), build_detail(rows, [])))
            .findings
            .try_into()
            .unwrap();
    assert_eq!(finding.kind, FindingKind::ShortCopies);
    assert!(finding.evidence.contains("excludes 3 copies of unknown cost"), "{}", finding.evidence);
}
