//! Static checks of the dashboard files.

use std::collections::BTreeSet;

use fabric_latency_exporter::alerting::State;
use fabric_latency_exporter::metrics::{Metric, MetricKind};
use serde_json::Value;
use strum::IntoEnumIterator;

use test_support::golden;
use xtask::dashboards;

/// Iterates over the panels of `dashboard`, without row headings.
pub fn list_panels(dashboard: &Value) -> impl Iterator<Item = &Value> {
    dashboard["panels"].as_array().unwrap().iter().filter(|panel| panel["type"] != "row")
}

fn split_identifiers(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_ascii_alphanumeric() && character != '_')
}

#[test]
fn committed_dashboards_match_the_generator() {
    for (file, dashboard) in dashboards::build_all() {
        golden::assert_matches(&format!("dashboards/{file}"), &format!("{dashboard:#}\n"));
    }
}

#[test]
fn queries_name_only_exported_series() {
    let exported_names: BTreeSet<_> = Metric::iter()
        .flat_map(|metric| {
            let is_histogram = metric.kind() == MetricKind::Histogram;
            let suffixes: &[_] = if is_histogram { &["_bucket", "_sum", "_count"] } else { &[""] };
            suffixes.iter().map(move |suffix| format!("{}{suffix}", metric.name()))
        })
        .collect();
    for (file, dashboard) in dashboards::build_all() {
        let text = dashboard.to_string();
        let names = split_identifiers(&text)
            .filter(|word| word.starts_with("fabric_") || word.starts_with("process_"));
        let unknown_names: Vec<_> = names.filter(|name| !exported_names.contains(*name)).collect();
        assert!(unknown_names.is_empty(), "{file}: {unknown_names:?}");
    }
}

#[test]
fn queries_select_exactly_the_exported_deadline_states() {
    let mut selected_states = BTreeSet::new();
    for (_, dashboard) in dashboards::build_all() {
        let targets = list_panels(&dashboard).filter_map(|panel| panel["targets"].as_array());
        for query in targets.flatten().filter_map(|target| target["expr"].as_str()) {
            let matchers = query.split("state=").skip(1);
            let patterns = matchers.filter_map(|matcher| matcher.split('"').nth(1));
            selected_states.extend(patterns.flat_map(split_identifiers).map(str::to_owned));
        }
    }
    let exported_states = State::iter().map(|state| <&str>::from(state).to_owned());
    assert_eq!(selected_states, exported_states.collect());
}

#[test]
fn every_referenced_variable_is_defined() {
    for (file, dashboard) in dashboards::build_all() {
        let variables = dashboard["templating"]["list"].as_array().unwrap();
        let text = dashboard.to_string();
        for reference in text.split('$').skip(1) {
            let name = split_identifiers(reference.trim_start_matches('{')).next().unwrap();
            let is_defined =
                name.starts_with("__") || variables.iter().any(|variable| variable["name"] == name);
            assert!(is_defined, "{file} uses ${name}");
        }
    }
}

#[test]
fn every_panel_has_a_description_and_a_unit() {
    for (file, dashboard) in dashboards::build_all() {
        for panel in list_panels(&dashboard) {
            let has_description =
                panel["description"].as_str().is_some_and(|text| text.ends_with('.'));
            let has_unit = panel["fieldConfig"]["defaults"]["unit"].is_string();
            assert!(has_description && has_unit, "{file}: {}", panel["title"]);
        }
    }
}

#[test]
fn cost_panels_name_what_they_exclude() {
    let dashboards = dashboards::build_all();
    let cost_panels: Vec<_> = (dashboards.iter().flat_map(|(_, dashboard)| list_panels(dashboard)))
        .filter(|panel| panel["targets"].to_string().contains("cu_seconds_total"))
        .collect();
    assert!(!cost_panels.is_empty());
    for panel in cost_panels {
        let [title, description] = ["title", "description"].map(|key| panel[key].as_str().unwrap());
        assert!(title.contains("cop") || title.contains("Spark"), "{title}");
        assert!(description.contains("warehouse") && description.contains("unknown"), "{title}");
    }
}
