//! The links between the dashboards, and the variables that they pass.

use std::collections::BTreeSet;

use serde_json::Value;

use xtask::dashboards;

/// Every object in `value` that is an element of a list of links, at any depth.
fn collect_links(value: &Value) -> Vec<&Value> {
    match value {
        Value::Object(object) if object.contains_key("url") || value["type"] == "dashboards" => {
            vec![value]
        }
        Value::Object(object) => object.values().flat_map(collect_links).collect(),
        Value::Array(items) => items.iter().flat_map(collect_links).collect(),
        _ => Vec::new(),
    }
}

fn find_variable<'a>(dashboard: &'a Value, name: &str) -> Option<&'a Value> {
    let variables = dashboard["templating"]["list"].as_array().unwrap();
    variables.iter().find(|variable| variable["name"] == name)
}

/// The target's uid and the query parameters, if `link` leads to a dashboard.
fn parse_dashboard_url(link: &Value) -> Option<(&str, Vec<&str>)> {
    let (uid, query) = link["url"].as_str()?.strip_prefix("/d/")?.split_once('?').unwrap();
    Some((uid, query.split('&').collect()))
}

#[test]
fn links_pass_only_values_that_the_target_accepts() {
    let dashboards = dashboards::build_all();
    let mut parameter_count = 0;
    for (file, dashboard) in &dashboards {
        for link in collect_links(dashboard) {
            assert_ne!(link["includeVars"], true, "{file} passes every variable in {link}");
            let Some((uid, parameters)) = parse_dashboard_url(link) else { continue };
            let (_, target) =
                dashboards.iter().find(|(_, candidate)| candidate["uid"] == uid).unwrap();
            for parameter in parameters.into_iter().filter(|&text| text != "${__url_time_range}") {
                parameter_count += 1;
                let context = format!("{parameter} from {file} to {uid}");
                if let Some((name, value)) = parameter.split_once('=') {
                    let name = name.strip_prefix("var-").expect(&context);
                    find_variable(target, name).expect(&context);
                    assert!(value.ends_with(&format!(".{name}:percentencode}}")), "{context}");
                    continue;
                }
                let name = parameter[2..].strip_suffix(":queryparam}").expect(&context);
                let [source_variable, target_variable] =
                    [dashboard, target].map(|side| find_variable(side, name).expect(&context));
                for option in ["multi", "includeAll"] {
                    assert!(
                        source_variable[option] != true || target_variable[option] == true,
                        "{option}: {context}"
                    );
                }
                // Only this dashboard offers `(other)` and `(none)` as pipelines.
                assert!(*file != "spark-and-copy.json" || name != "pipeline", "{context}");
            }
        }
    }
    assert!(parameter_count > 0);
}

#[test]
fn each_dashboard_links_to_the_others_with_its_variables() {
    let dashboards = dashboards::build_all();
    for (file, dashboard) in &dashboards {
        let mut uids = BTreeSet::from([dashboard["uid"].as_str().unwrap()]);
        for link in dashboard["links"].as_array().unwrap() {
            let Some((uid, parameters)) = parse_dashboard_url(link) else { continue };
            uids.insert(uid);
            let mut expected = vec!["${datasource:queryparam}", "${exporter:queryparam}"];
            expected.extend((uid != "fabric-pipeline").then_some("${workspace:queryparam}"));
            expected.extend((*file == "pipeline.json").then_some("${pipeline:queryparam}"));
            assert!(expected.iter().all(|text| parameters.contains(text)), "{file}: {link}");
            assert_eq!(link["keepTime"], true, "{file}: {link}");
        }
        assert_eq!(uids.len(), dashboards.len(), "{file}");
    }
}
