//! Conventions that every rule must follow.

use std::collections::BTreeSet;

use fabric_latency_exporter::metrics::{Metric, MetricKind};
use strum::IntoEnumIterator;

use super::files::{list_alert_names, load_groups, load_rules, read_file};

fn split_identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_ascii_alphanumeric() && !"_:".contains(character))
}

#[test]
fn rules_use_only_exported_or_recorded_series_and_every_recorded_series() {
    let rules = load_rules();
    let exported_names: BTreeSet<_> = Metric::iter()
        .map(|metric| match metric.kind() {
            MetricKind::Histogram => format!("{}_bucket", metric.name()),
            MetricKind::Counter | MetricKind::Gauge => metric.name().to_owned(),
        })
        .collect();
    let recorded_names: BTreeSet<_> =
        rules.iter().filter_map(|rule| rule.record.as_deref()).collect();

    let texts = rules.iter().flat_map(|rule| rule.annotations.values().chain([&rule.expr]));
    let referenced_names = texts.flat_map(|text| split_identifiers(text));
    let referenced_names =
        referenced_names.filter(|word| word.contains("fabric_") || word.starts_with("fabric:"));
    let unexported_names: BTreeSet<_> =
        referenced_names.filter(|&name| !exported_names.contains(name)).collect();
    assert_eq!(unexported_names, recorded_names);
}

#[test]
fn every_alert_has_severity_annotations_and_runbook_url() {
    for rule in load_rules() {
        let Some(name) = rule.alert else { continue };
        assert!(name.starts_with("Fabric"), "{name}");
        assert!(["critical", "warning", "info"].contains(&&*rule.labels["severity"]), "{name}");
        for key in ["summary", "description"] {
            assert!(rule.annotations.contains_key(key), "{name} has no {key}");
        }
        let anchor = format!("/runbooks#{}", name.to_lowercase());
        assert!(rule.annotations["runbook_url"].ends_with(&anchor), "{name}");
    }
}

#[test]
fn only_deadline_alerts_are_critical() {
    let is_critical =
        |rule: &super::files::Rule| rule.labels.values().any(|value| value == "critical");
    let critical_alerts: Vec<_> =
        load_rules().into_iter().filter(is_critical).filter_map(|rule| rule.alert).collect();
    assert_eq!(critical_alerts, ["FabricDeadlineInDanger", "FabricDeadlineBlind"]);
}

#[test]
fn runbooks_and_manual_list_exactly_the_shipped_alerts() {
    let runbooks = read_file("docs/runbooks.md");
    let mut headings = BTreeSet::new();
    for section in runbooks.split("\n## ").skip(1) {
        let (name, body) = section.split_once('\n').unwrap();
        assert!(body.contains("Usual owner:") && body.contains("\n- "), "{name}");
        headings.insert(name.to_owned());
    }
    assert_eq!(headings, list_alert_names());

    let manual = read_file("docs/alerts.md");
    let rows = manual.lines().filter(|line| line.starts_with("| `Fabric"));
    let listed_alerts = rows.map(|row| row.split('`').nth(1).unwrap().to_owned());
    assert_eq!(listed_alerts.collect::<BTreeSet<_>>(), list_alert_names());
}

#[test]
fn no_rule_matches_on_le_or_reads_the_copy_queue() {
    for rule in load_rules() {
        for matcher in rule.expr.split(['{', ',']).map(str::trim_start) {
            assert!(!matcher.starts_with("le=") && !matcher.starts_with("le!"), "{}", rule.expr);
        }
        for selector in rule.expr.split("queued_duration_seconds_bucket").skip(1) {
            let allowed_prefixes = [r#"{queue="spark""#, r#"{queue="runtime""#];
            assert!(
                allowed_prefixes.iter().any(|queue| selector.starts_with(queue)),
                "{}",
                rule.expr
            );
        }
    }
}

#[test]
fn every_group_is_within_azure_limits() {
    for group in load_groups() {
        assert!(group.rules.len() <= 20, "{}", group.name);
        let minutes: u32 = group.interval.strip_suffix('m').unwrap().parse().unwrap();
        assert!((1..=15).contains(&minutes), "{}", group.name);
        // The Bicep template converts only minutes and hours to ISO 8601.
        for pending_period in group.rules.iter().filter_map(|rule| rule.pending_period.as_deref()) {
            assert!(
                pending_period.strip_suffix(['m', 'h']).unwrap().parse::<u32>().is_ok(),
                "{pending_period}"
            );
        }
    }
}
