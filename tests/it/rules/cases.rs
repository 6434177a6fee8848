//! The cases in `deploy/prometheus/tests`.

use std::collections::{BTreeMap, BTreeSet};

use itertools::{Itertools, iproduct};
use serde::Deserialize;

use super::files::{list_alert_names, list_yaml_files, parse_yaml_file};
use test_support::prometheus::run_promtool;

#[derive(Deserialize)]
struct CaseFile {
    tests: Vec<RuleTestCase>,
}

#[derive(Deserialize)]
struct RuleTestCase {
    input_series: Vec<InputSeries>,
    #[serde(default)]
    alert_rule_test: Vec<AlertExpectation>,
}

#[derive(Deserialize)]
struct InputSeries {
    series: String,
}

#[derive(Deserialize)]
struct AlertExpectation {
    alertname: String,
    exp_alerts: Vec<ExpectedAlert>,
}

#[derive(Deserialize)]
struct ExpectedAlert {
    exp_labels: BTreeMap<String, String>,
}

impl RuleTestCase {
    fn count_replicas(&self) -> usize {
        let instances = self.input_series.iter().filter_map(|input| {
            let (_, suffix) = input.series.split_once("instance=\"")?;
            suffix.split('"').next()
        });
        instances.unique().count()
    }
}

fn load_cases() -> Vec<RuleTestCase> {
    let files = list_yaml_files("deploy/prometheus/tests");
    files.iter().flat_map(|file| parse_yaml_file::<CaseFile>(file).tests).collect()
}

#[test]
fn each_alert_has_quiet_and_firing_cases_for_one_and_two_replicas() {
    let mut missing_cases: BTreeSet<_> =
        iproduct!(list_alert_names(), ["quiet", "firing"], [1, 2]).collect();
    for test_case in load_cases() {
        for expectation in &test_case.alert_rule_test {
            let state = if expectation.exp_alerts.is_empty() { "quiet" } else { "firing" };
            missing_cases.remove(&(
                expectation.alertname.clone(),
                state,
                test_case.count_replicas(),
            ));
        }
    }
    assert_eq!(missing_cases, BTreeSet::new());
}

#[test]
fn alerts_have_no_replica_labels() {
    let expectations = load_cases().into_iter().flat_map(|test_case| test_case.alert_rule_test);
    for ExpectedAlert { exp_labels } in expectations.flat_map(|expectation| expectation.exp_alerts)
    {
        assert!(!exp_labels.contains_key("instance") && !exp_labels.contains_key("pod"));
    }
}

#[test]
#[ignore = "needs promtool: .ci/run installs it"]
fn promtool_accepts_the_rules_and_passes_every_case() {
    for file in list_yaml_files("deploy/prometheus") {
        run_promtool(&["check", "rules", "--lint-fatal", file.to_str().unwrap()], "");
    }
    std::thread::scope(|scope| {
        for file in list_yaml_files("deploy/prometheus/tests") {
            scope.spawn(move || run_promtool(&["test", "rules", file.to_str().unwrap()], ""));
        }
    });
}
