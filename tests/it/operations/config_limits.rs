//! Limits that keep a small config file from using a large amount of memory.

use std::fs;

use fabric_latency_exporter::config::Config;
use fabric_latency_exporter::config::web::WebConfig;
use itertools::Itertools;

const BYTE_LIMIT_ERROR: &str = "past the limit of 8 MiB of text";

/// Asserts that `yaml` is rejected with a message that contains `expected`.
#[track_caller]
fn assert_rejected(yaml: &str, expected: &str) {
    let message = Config::from_yaml(yaml).map(drop).expect_err("the config is valid").to_string();
    assert!(message.contains(expected), "{message:.300}");
}

#[test]
fn aliases_cannot_expand_past_the_byte_limit() {
    // Each document expands to 200 copies of 50 kB, in a few hundred values.
    let text = "x".repeat(50_000);
    let repeat_alias = |alias: &str, count| vec![alias; count].join(", ");
    for yaml in [
        format!("a: &a {text}\nb: [{}]", repeat_alias("*a", 200)),
        format!(
            "a: &a {text}\nb: &b [{}]\nc: [{}]",
            repeat_alias("*a", 20),
            repeat_alias("*b", 10)
        ),
        format!("a: &a {{name: {text}}}\nb: [{}]", repeat_alias("{<<: *a}", 200)),
        format!("a: &a {{? {text} : 1}}\nb: [{}]", repeat_alias("*a", 200)),
    ] {
        assert_rejected(&yaml, BYTE_LIMIT_ERROR);
    }
}

#[test]
fn web_config_has_the_same_byte_limit() {
    let aliases = (0..200).map(|index| format!("  user_{index}: *a\n")).join("");
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("basic_auth_users:\n  a: &a {}\n{aliases}", "x".repeat(50_000)))
        .unwrap();
    let message = WebConfig::from_file(file.path()).unwrap_err().to_string();
    assert!(message.contains(BYTE_LIMIT_ERROR), "{message:.300}");
}

#[test]
fn comma_separated_items_count_as_values() {
    let yaml = format!("a: &a '{}'\nb: [{}]", "x,".repeat(10_000), "*a, ".repeat(60));
    assert_rejected(&yaml, "past the limit of 200000 values");
}

#[test]
fn aliases_cannot_nest_past_the_depth_limit() {
    let levels = (1..20).map(|level| format!("k{level}: &k{level} [*k{}]\n", level - 1)).join("");
    assert_rejected(&format!("k0: &k0 x\n{levels}"), "past the limit of 16 levels");
}

#[test]
fn error_report_is_bounded() {
    let (name, days) = ("n".repeat(5_000), "x,".repeat(2_000));
    let yaml = format!("deadlines: [{{pipeline: {name}, by: 6:00, days: '{days}'}}]");
    let message = Config::from_yaml(&yaml).unwrap_err().to_string();
    assert_eq!(message.lines().count(), 101);
    assert!(message.ends_with("Only the first 100 errors are shown."));
    assert!(message.len() < 50_000, "{} bytes", message.len());
}

#[test]
fn anchors_and_merge_keys_equal_their_expansion() {
    let shared_keys = "by: '06:00', timezone: Europe/London, except: [2027-12-25, 2027-12-26]";
    let build_config = |anchor: &str, entry_keys: &str| {
        let entries =
            (1..5_000).map(|index| format!("- {{pipeline: p{index}, {entry_keys}}}\n")).join("");
        let yaml = format!("deadlines:\n- {anchor} {{pipeline: p0, {shared_keys}}}\n{entries}");
        format!("{:?}", Config::from_yaml(&yaml).unwrap().deadlines)
    };
    assert!(build_config("&base", "<<: *base") == build_config("", shared_keys));
}

#[test]
fn merge_key_without_a_mapping_is_rejected() {
    for value in ["base", "[base]", ""] {
        let yaml = format!("deadlines:\n- pipeline: p\n  by: 6:00\n  <<: {value}");
        assert_rejected(&yaml, "config:4: not valid YAML at column 3: `<<` requires a mapping");
    }
}
