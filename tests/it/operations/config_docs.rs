//! Checks the configuration reference, the example and the JSON Schema against the code.

use std::collections::BTreeSet;

use fabric_latency_exporter::config::{Config, generate_json_schema};
use serde_json::Value;

use test_support::golden;
use test_support::process::build_exporter_command;

const REFERENCE: &str = include_str!("../../../docs/configuration.md");
const EXAMPLE: &str = include_str!("../../../config/example.yaml");

/// Returns the first two cells of each table row that begins with code.
fn parse_table_rows() -> impl Iterator<Item = (&'static str, &'static str)> {
    REFERENCE.lines().filter(|line| line.starts_with("| `")).map(|line| {
        let mut cells = line.split('|').skip(1).map(str::trim);
        (cells.next().unwrap().trim_matches('`'), cells.next().unwrap())
    })
}

/// Builds YAML that sets the key at `path`, such as `deadlines[].by`.
fn build_yaml(path: &str, value: &str) -> String {
    path.rsplit('.').fold(value.to_owned(), |inner_yaml, key| match key.strip_suffix("[]") {
        Some(list) => format!("{{{list}: [{inner_yaml}]}}"),
        None => format!("{{{key}: {inner_yaml}}}"),
    })
}

/// Lists the accepted keys under `prefix`, as reported by the error for an unknown key.
fn list_accepted_keys(prefix: &str) -> Vec<String> {
    let error = Config::from_yaml(&build_yaml(&format!("{prefix}unknown"), "1")).err();
    let error = error.map_or_default(|error| error.to_string());
    let key_list = error.lines().find_map(|line| line.split_once("The keys here are: "));
    let keys = key_list.into_iter().flat_map(|(_, keys)| keys.split(", "));
    keys.flat_map(|key| {
        let is_list = ["workspaces", "pipelines", "deadlines", "maintenance"].contains(&key);
        let nested_keys =
            list_accepted_keys(&format!("{prefix}{key}{}.", if is_list { "[]" } else { "" }));
        if nested_keys.is_empty() { vec![format!("{prefix}{key}")] } else { nested_keys }
    })
    .collect()
}

#[test]
fn reference_lists_exactly_the_accepted_keys() {
    let documented_keys =
        parse_table_rows().map(|(key, _)| key.to_owned()).filter(|key| !key.starts_with("--"));
    assert_eq!(
        documented_keys.collect::<BTreeSet<_>>(),
        list_accepted_keys("").into_iter().collect()
    );
}

#[test]
fn documented_defaults_match_the_code() {
    let format_config = |yaml: &str| format!("{:?}", Config::from_yaml(yaml).unwrap());
    let defaults =
        parse_table_rows().filter(|(key, cell)| !key.starts_with("--") && cell.starts_with('`'));
    let mut checked_count = 0;
    for (key, default_value) in defaults {
        let default_value = format!("'{}'", default_value.trim_matches('`'));
        let (explicit_yaml, implicit_yaml) = match key.split_once("[].") {
            None => (build_yaml(key, &default_value), String::new()),
            Some((_, nested_key)) if nested_key.contains('.') => continue,
            Some((list, nested_key)) => {
                let required_keys =
                    if list == "deadlines" { "pipeline: p, by: 6:00" } else { "name: p" };
                let build_entry =
                    |extra_keys: &str| format!("{list}: [{{{required_keys}, {extra_keys}}}]");
                (build_entry(&format!("{nested_key}: {default_value}")), build_entry(""))
            }
        };
        assert_eq!(format_config(&explicit_yaml), format_config(&implicit_yaml), "{key}");
        checked_count += 1;
    }
    assert!(checked_count > 20, "only {checked_count} defaults were found");
}

#[test]
fn committed_schema_matches_the_generated_one() {
    golden::assert_matches("config/schema.json", &generate_json_schema());
}

/// Lists the leaf keys of `schema`, and asserts that each mapping rejects unknown keys.
fn list_schema_keys(schema: &Value, path: &str) -> Vec<String> {
    let entry = &schema["anyOf"][1];
    if entry.get("properties").is_some() {
        return list_schema_keys(entry, &format!("{path}[]"));
    }
    let Some(properties) = schema["properties"].as_object() else {
        return vec![path.trim_start_matches('.').to_owned()];
    };
    assert_eq!(schema["additionalProperties"], false, "{path}");
    properties
        .iter()
        .flat_map(|(key, child)| list_schema_keys(child, &format!("{path}.{key}")))
        .collect()
}

#[test]
fn schema_allows_exactly_the_accepted_keys() {
    let schema = serde_json::from_str(&generate_json_schema()).unwrap();
    let schema_keys = BTreeSet::from_iter(list_schema_keys(&schema, ""));
    assert_eq!(schema_keys, BTreeSet::from_iter(list_accepted_keys("")));
}

#[tokio::test]
async fn reference_lists_exactly_the_accepted_flags() {
    let help = String::from_utf8(build_exporter_command().arg("-h").output().await.unwrap().stdout)
        .unwrap();
    let flags = help.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next());
    let documented_flags = parse_table_rows().filter_map(|(flag, _)| flag.strip_prefix("--"));
    assert_eq!(documented_flags.collect::<BTreeSet<_>>(), flags.collect());
}

#[test]
fn example_is_valid_and_uses_default_values() {
    let (example, default_config) = (Config::from_yaml(EXAMPLE).unwrap(), Config::default());
    assert_eq!((example.fabric, example.auth), (default_config.fabric, default_config.auth));
    assert_eq!((example.poll, example.storage), (default_config.poll, default_config.storage));
    assert_eq!(
        (example.metrics, example.sources),
        (default_config.metrics, default_config.sources)
    );

    let (_, capacity) = EXAMPLE.split_once("# capacity:").unwrap();
    let capacity_yaml = format!("capacity:{}", capacity.replace("\n# ", "\n"));
    assert!(Config::from_yaml(&capacity_yaml).unwrap().capacity.is_some());
}
