//! PromQL expressions that the dashboards share.
//!
//! Counters differ between replicas, so each expression is evaluated per replica before `max` is
//! applied. No expression names a replica label: `without` preserves them all.

/// The labels that name a pipeline.
pub const PIPELINE: &str = "workspace, pipeline";
/// The dashboard's entire time range.
pub const RANGE: &str = "$__range";
/// The trailing window of a graph. The default, one day, always contains a daily run.
pub const WINDOW: &str = "$window";
/// Matches the workspaces in the `workspace` variable.
pub const WORKSPACES: &str = r#"workspace=~"$workspace""#;
/// Matches the pipelines in the `workspace` and `pipeline` variables.
pub const PIPELINES: &str = r#"workspace=~"$workspace", pipeline=~"$pipeline""#;

/// The increase of `series` in `range`, per replica.
pub fn build_increase(series: &str, range: &str) -> String {
    format!("increase({series}[{range}])")
}

/// Sums `expression` over `labels`, per replica.
pub fn sum_without(labels: &str, expression: &str) -> String {
    format!("sum without ({labels}) ({expression})")
}

/// Merges replicas with `max by`.
pub fn merge_replicas(labels: &str, expression: &str) -> String {
    format!("max by ({labels}) ({expression})")
}

/// A total by `label` over many pipelines, which may be on different shards.
pub fn sum_increase_by(label: &str, series: &str, range: &str) -> String {
    let pipeline_increase =
        merge_replicas(&format!("{PIPELINE}, {label}"), &build_increase(series, range));
    format!("sum by ({label}) ({pipeline_increase})")
}

/// A quantile of `buckets`, absent where nothing was observed.
pub fn build_quantile(quantile: f64, labels: &str, buckets: &str) -> String {
    merge_replicas(labels, &format!("histogram_quantile({quantile}, {buckets}) >= 0"))
}

/// `numerator / denominator`, absent where the denominator is zero.
pub fn build_ratio(labels: &str, numerator: &str, denominator: &str) -> String {
    merge_replicas(labels, &format!("{numerator} / ({denominator} > 0)"))
}

/// The share of high-concurrency notebooks that attached, by pipeline.
pub fn build_reuse_ratio(selector: &str, range: &str) -> String {
    let count_notebooks = |matcher: &str| {
        let series = format!("fabric_pipeline_hc_notebooks_total{{{selector}{matcher}}}");
        sum_without("session", &build_increase(&series, range))
    };
    build_ratio(PIPELINE, &count_notebooks(r#", session="attached""#), &count_notebooks(""))
}

/// The ten highest series, in descending order.
pub fn select_top_ten(expression: &str) -> String {
    format!("sort_desc(topk(10, {expression}))")
}

/// The series count of `expression`. Zero needs a running exporter; otherwise it is absent.
pub fn count_series(expression: &str) -> String {
    format!("count({expression}) or 0 * count(fabric_exporter_build_info)")
}

/// `expression` with a `pipeline_id` to link by, where there is such a pipeline.
pub fn join_pipeline_id(expression: &str, identity_labels: &str) -> String {
    let id_query =
        format!("max by ({PIPELINE}, pipeline_id) (fabric_pipeline_info{{{PIPELINES}}})");
    format!(
        "({expression} * on ({PIPELINE}) group_left (pipeline_id) topk by ({PIPELINE}) (1, {id_query})) \
         or on ({identity_labels}) {expression}"
    )
}

/// `metric` with the capacity name, for the capacity ids in `filter_series`.
pub fn join_capacity_names(metric: &str, labels: &str, filter_series: &str) -> String {
    let name_query =
        "topk by (capacity_id) (1, max by (capacity_id, capacity) (fabric_capacity_info))";
    format!(
        "({} and on (capacity_id) {filter_series}) * on (capacity_id) group_left (capacity) {name_query}",
        merge_replicas(labels, metric)
    )
}
