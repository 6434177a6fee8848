//! Tests of environment overrides, with injected variables.

use super::*;
use crate::model::Seconds;

fn load_config(yaml: &str, variables: &[(&str, &str)]) -> Result<Config, String> {
    let variables = variables
        .iter()
        .map(|(name, text)| (format!("FABRIC_EXPORTER_{name}").into(), (*text).into()));
    let file = yaml::parse_yaml(yaml, &|line| format!("config.yaml:{line}"));
    let root = file.and_then(|file| apply_environment(file, variables));
    root.and_then(build_config).map_err(|error| error.to_string())
}

#[test]
fn variables_override_individual_keys() {
    let yaml = "poll: {interval: 10s, settle: 5s}\ndeadlines: [{pipeline: load, by: 6:00}]";
    let variables = [
        ("POLL__INTERVAL", "1m"),
        ("POLL__SETTLE", ""),
        ("DEADLINES__0__GRACE", "1m"),
        ("FABRIC__TRUSTED_HOSTS", "a.example.com, *.B.example.com"),
    ];
    let config = load_config(yaml, &variables).unwrap();
    assert_eq!((config.poll.interval, config.poll.settle), (Seconds::new(60), Seconds::new(5)));
    assert_eq!(config.deadlines[0].grace, Seconds::new(60));
    assert_eq!(config.fabric.trusted_hosts, ["a.example.com", "*.b.example.com"]);
}

#[test]
fn variable_replaces_an_entire_list() {
    let variables = [("WORKSPACES", "Finance,Sales"), ("DEADLINES", "[{pipeline: a, within: 1h}]")];
    let config = load_config("workspaces: [A, B, C]", &variables).unwrap();
    let names: Vec<_> = config.workspaces.iter().map(|rule| rule.name.as_str()).collect();
    assert_eq!(names, ["Finance", "Sales"]);
    assert_eq!(
        config.deadlines[0].due,
        crate::model::policy::DueTime::Within(Seconds::from_hours(1))
    );
}

#[test]
fn error_in_a_variable_names_the_variable() {
    assert_eq!(
        load_config("poll: {interval: 10s}", &[("POLL__INTERVAL", "soon")]).unwrap_err(),
        "FABRIC_EXPORTER_POLL__INTERVAL: poll.interval: \"soon\" is not a duration; \
         give a number and a unit, as in 30s, 5m, 2h or 90d"
    );
    assert_eq!(
        load_config("", &[("POLL_INTERVAL", "1m")]).unwrap_err(),
        "FABRIC_EXPORTER_POLL_INTERVAL: needs two underscores; write FABRIC_EXPORTER_POLL__INTERVAL"
    );
    let message = load_config("", &[("POL__INTERVAL", "1m")]).unwrap_err();
    let expected = "FABRIC_EXPORTER_POL__INTERVAL: pol: unknown key; did you mean `poll`?";
    assert!(message.starts_with(expected), "{message}");
}

#[test]
fn flags_and_kubernetes_service_links_are_not_keys() {
    let variables =
        [("LOG_LEVEL", "debug"), ("PORT", "tcp://10.0.0.1:80"), ("METRICS_SERVICE_HOST", "x")];
    assert_eq!(load_config("", &variables).unwrap().metrics, MetricsConfig::default());
}

#[test]
fn variable_overrides_a_key_in_a_list_from_another_variable() {
    let variables = [
        ("DEADLINES__0__NAME", "007"),
        ("DEADLINES", "[{pipeline: 1.10, within: 1h}]"),
        ("SOURCES__WAREHOUSE", "off"),
    ];
    let config = load_config("", &variables).unwrap();
    let rule = &config.deadlines[0];
    assert_eq!((rule.label(), rule.pipeline.as_str()), ("007", "1.10"));
    assert_eq!(config.sources, SourcesConfig { warehouse: false, ..SourcesConfig::default() });
}

#[test]
fn variables_do_not_hide_file_errors() {
    let variables = [("POLL__INTERVAL", "1m")];
    let message = load_config("text", &variables).unwrap_err();
    assert_eq!(message, "config.yaml:1: expected settings, each as `key: value`");
    let message = load_config("poll:\n  settle: soon", &variables).unwrap_err();
    assert!(message.starts_with("config.yaml:2: poll.settle: "), "{message}");
}

#[test]
fn section_list_matches_the_keys_of_the_file() {
    let message = load_config("unknown: 1", &[]).unwrap_err();
    assert!(message.ends_with(&format!(": {}", file::SECTIONS.join(", "))), "{message}");
}
