//! Generates the files in `dashboards/`.

mod dashboard;
mod exporter;
mod fleet;
mod navigation;
mod panel;
mod pipeline;
mod promql;
mod spark_and_copy;
mod visuals;

use serde_json::Value;

/// Returns each dashboard's file name and JSON model.
pub fn build_all() -> [(&'static str, Value); 4] {
    let mut dashboards = [
        ("fleet.json", fleet::build_dashboard()),
        ("pipeline.json", pipeline::build_dashboard()),
        ("spark-and-copy.json", spark_and_copy::build_dashboard()),
        ("exporter.json", exporter::build_dashboard()),
    ];
    navigation::add_links(&mut dashboards);
    dashboards
}
