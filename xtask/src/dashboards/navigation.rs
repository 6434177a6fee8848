//! The links at the top of each dashboard that lead to the others.
//!
//! Grafana's `includeVars` would pass `All` or several values to a variable that takes one, so each
//! link lists its variables.

use itertools::Itertools;
use serde_json::{Value, json};

/// Puts a link to each of the other `dashboards` before each one's own links.
pub fn add_links(dashboards: &mut [(&str, Value)]) {
    let targets = dashboards.iter().map(|(_, model)| model.clone()).collect_vec();
    for (_, source) in dashboards {
        let other_targets = targets.iter().filter(|target| target["uid"] != source["uid"]);
        let links = other_targets.map(|target| build_link(source, target)).collect_vec();
        source["links"].as_array_mut().unwrap().splice(..0, links);
    }
}

fn build_link(source: &Value, target: &Value) -> Value {
    let parameters = (get_variables(source).iter())
        .filter(|source_variable| {
            get_variables(target)
                .iter()
                .any(|target_variable| is_transferable(source_variable, target_variable))
        })
        .map(|variable| format!("${{{}:queryparam}}", variable["name"].as_str().unwrap()))
        .join("&");
    json!({
        "type": "link", "title": target["title"],
        "url": format!("/d/{}?{parameters}", target["uid"].as_str().unwrap()),
        "icon": "dashboard", "tooltip": "", "tags": [],
        "asDropdown": false, "includeVars": false, "keepTime": true, "targetBlank": false,
    })
}

fn get_variables(dashboard: &Value) -> &[Value] {
    dashboard["templating"]["list"].as_array().unwrap()
}

/// Whether every value of `source_variable` is valid for `target_variable`.
fn is_transferable(source_variable: &Value, target_variable: &Value) -> bool {
    // Values from other than an `_info` series can be `(other)` or `(none)`.
    let has_pooled_values = source_variable["type"] == "query"
        && !source_variable["query"].as_str().unwrap().contains("_info");
    source_variable["name"] == target_variable["name"]
        && (source_variable["multi"] != true || target_variable["multi"] == true)
        && !has_pooled_values
}
