//! Compares the study's model of the p95 rule with the shipped rule, at every step.

use std::iter;

use fabric_latency_exporter::model::Buckets;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::rules::files::resolve_path;
use test_support::prometheus::run_promtool;
use xtask::study::p95_rule::model::{DAY, ScrapeHistory};
use xtask::study::p95_rule::{DAILY_SIGMA, SEED, simulate_scrapes};
use xtask::study::pipelines::{Cadence, SyntheticPipeline};

const FIRING: &str = r#"ALERTS{alertname="FabricStartDelayP95Regression",alertstate="firing"}"#;

#[test]
#[ignore = "needs promtool: .ci/run installs it"]
fn model_fires_at_the_same_steps_as_the_shipped_rule() {
    // Temporary changes, some too small to detect, so that each threshold is crossed both ways.
    let trials = [
        (Cadence::Hourly, 2, 1.0),
        (Cadence::Hourly, 7, 0.4),
        (Cadence::Hourly, 9, 0.3),
        (Cadence::FiveMinute, 1, 0.3),
        (Cadence::FiveMinute, 11, 1.0),
        (Cadence::Daily, 0, 1.0),
    ];
    let histories = trials.map(|(cadence, index, share)| {
        simulate_scrapes(
            SyntheticPipeline::new(SEED + 2, cadence, index).with_daily_sigma(DAILY_SIGMA),
            17,
            10..13,
            share,
        )
    });
    let fired_count =
        histories.iter().filter(|history| history.evaluate_rule().contains(&true)).count();
    assert!(
        (3..trials.len()).contains(&fired_count),
        "{fired_count} fired: expected both outcomes"
    );
    assert_promtool_agrees(&histories);
}

/// Fails unless `promtool` finds the alert firing at exactly the steps at which the model does.
fn assert_promtool_agrees(histories: &[ScrapeHistory]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let cases = json!({
        "rule_files": [resolve_path("deploy/prometheus/percentiles.yml")],
        "evaluation_interval": "15m",
        "group_eval_order": ["fabric-percentiles", "fabric-percentile-alerts"],
        "tests": histories.iter().map(build_test_case).collect_vec(),
    });
    serde_json::to_writer(&file, &cases).unwrap();
    run_promtool(&["test", "rules", file.path().to_str().unwrap()], "");
}

fn build_test_case(scrapes: &ScrapeHistory) -> Value {
    let build_series = |name: &str, label: &str, values: String| {
        let series = format!(r#"{name}{{instance="a",workspace="w",pipeline="p",{label}}}"#);
        json!({"series": series, "values": values})
    };
    let format_bucket_counts =
        |bucket: usize| scrapes.0.iter().map(|counts| counts[bucket]).join(" ");
    let bounds = Buckets::Wait.bounds();
    let buckets = bounds.iter().map(f64::to_string).chain(["+Inf".to_owned()]).enumerate();
    let mut inputs = buckets
        .map(|(bucket, le)| {
            build_series(
                "fabric_pipeline_start_delay_seconds_bucket",
                &format!("le={le:?}"),
                format_bucket_counts(bucket),
            )
        })
        .collect_vec();
    let info_values = iter::repeat_n(1, scrapes.0.len()).join(" ");
    inputs.push(build_series("fabric_pipeline_info", "", info_values));
    inputs.push(build_series(
        "fabric_pipeline_runs_total",
        r#"status="completed""#,
        format_bucket_counts(bounds.len()),
    ));

    let build_expectation = |(step, is_firing): (usize, bool)| {
        let samples = if is_firing { json!([{"labels": "{}", "value": 1}]) } else { json!([]) };
        let (expr, eval_time) = (format!("count({FIRING})"), format!("{}m", 15 * step));
        json!({"expr": expr, "eval_time": eval_time, "exp_samples": samples})
    };
    let expectations =
        scrapes.evaluate_rule().into_iter().enumerate().skip(DAY).map(build_expectation);
    let expectations = expectations.collect_vec();
    json!({"interval": "15m", "input_series": inputs, "promql_expr_test": expectations})
}
