//! The Exporter dashboard: sources, quota and backlog, for each replica and shard.

use serde_json::Value;

use super::dashboard::{DashboardBuilder, SelectionMode};
use super::panel::{Panel, build_value_mappings, unit};
use super::promql::{
    PIPELINE, PIPELINES, RANGE, WORKSPACES, build_increase, count_series, merge_replicas,
};
use super::visuals::{TableBuilder, build_graph, build_stat, build_state_timeline};

const INSTANCES: &str = r#"instance=~"$instance""#;

pub fn build_dashboard() -> Value {
    let description = "Source health, API quota usage and backlog of each exporter instance.";
    DashboardBuilder::new("fabric-exporter", "Exporter", description, "6h")
        .add_label_variable(
            "instance",
            "Instance",
            "fabric_exporter_build_info",
            SelectionMode::Many,
        )
        .add_pipeline_variables("fabric_pipeline_info")
        .add_exporter_link("Status page, with fixes", "/")
        .add_row(4, build_summary_stats())
        .add_row(5, [build_instance_table()])
        .add_heading("Sources")
        .add_row(9, build_source_panels())
        .add_row(7, build_workspace_panels())
        .add_heading("Quota")
        .add_row(8, build_quota_panels())
        .add_row(8, build_error_panels())
        .add_heading("Backlog")
        .add_row(8, build_backlog_panels())
        .add_heading("Tasks")
        .add_row(8, build_task_panels())
        .add_heading("Process")
        .add_row(7, build_resource_panels())
        .build()
}

fn select_series(name: &str) -> String {
    format!("fabric_exporter_{name}{{{INSTANCES}}}")
}

fn select_workspace_series(name: &str) -> String {
    format!("fabric_exporter_{name}{{{INSTANCES}, {WORKSPACES}}}")
}

fn build_rate(series: &str) -> String {
    format!("rate({series}[$__rate_interval])")
}

/// Value mappings for an inverted `up` gauge. Inversion sorts failures first.
fn build_up_down_mappings() -> Value {
    build_value_mappings(&[("up", "green"), ("down", "red")])
}

fn invert_gauge(labels: &str, up_series: &str) -> String {
    format!("1 - {}", merge_replicas(labels, up_series))
}

fn build_summary_stats() -> [Panel; 6] {
    let pipeline_series =
        merge_replicas(PIPELINE, &format!("fabric_pipeline_info{{{INSTANCES}, {PIPELINES}}}"));
    let age_query =
        format!("max(timestamp({0}) - {0})", select_series("snapshot_timestamp_seconds"));
    let backlog_query =
        format!("sum({})", merge_replicas("workspace", &select_workspace_series("backlog_runs")));
    let gaps_query = merge_replicas(
        "workspace",
        &build_increase(&select_workspace_series("history_gaps_total"), RANGE),
    );
    let tenant_mappings = build_value_mappings(&[("real", "text"), ("simulated", "orange")]);
    [
        build_stat(
            "Tenant",
            "Whether these metrics come from the demo's simulated tenant.",
            unit::NONE,
            format!("max({})", select_series("simulated")),
        )
        .with_default("mappings", tenant_mappings),
        build_stat(
            "Pipelines monitored",
            "Pipelines that have series.",
            unit::COUNT,
            count_series(&pipeline_series),
        ),
        build_stat(
            "Sources down",
            "Sources whose latest read failed, on any instance.",
            unit::COUNT,
            count_series(&format!("{} == 0", select_workspace_series("source_up"))),
        )
        .with_threshold(1.0, "red"),
        build_stat(
            "Snapshot age",
            "Age of the oldest instance's metrics at scrape time.",
            unit::SECONDS,
            age_query,
        )
        .with_threshold(60.0, "red"),
        build_stat("Backlog", "Finished runs whose activities have not been fetched.", unit::COUNT, backlog_query),
        build_stat(
            "History gaps",
            "Occasions in the time range when runs had expired from a source before they were read.",
            unit::COUNT,
            format!("round(sum({gaps_query}))"),
        )
        .with_threshold(1.0, "orange"),
    ]
}

fn build_instance_table() -> Panel {
    let description = "Discovery is down when the credentials fail. After a failed reload, \
                 the previous config stays in use.";
    let config_mappings = build_value_mappings(&[("loaded", "green"), ("refused", "red")]);
    TableBuilder::new("Instances", description, &["instance", "version"])
        .add_label_query(merge_replicas("instance, version", &select_series("build_info")))
        .add_state_column(
            "config",
            config_mappings,
            invert_gauge("instance", &select_series("config_last_reload_successful")),
        )
        .add_state_column(
            "ledger",
            build_up_down_mappings(),
            invert_gauge("instance", &select_series("ledger_up")),
        )
        .add_state_column(
            "discovery",
            build_up_down_mappings(),
            invert_gauge("instance", &select_series("discovery_up")),
        )
        .add_value_column(
            "poll interval",
            unit::SECONDS,
            merge_replicas("instance", &select_series("poll_interval_seconds")),
        )
        .build()
}

fn build_health_table(
    title: &str,
    description: &str,
    kind: &'static str,
    build_selector: fn(&str) -> String,
) -> Panel {
    let labels = format!("instance, workspace, {kind}");
    let last_success =
        merge_replicas(&labels, &build_selector(&format!("{kind}_last_success_timestamp_seconds")));
    TableBuilder::new(title, description, &["instance", "workspace", kind])
        .add_state_column(
            "state",
            build_up_down_mappings(),
            invert_gauge(&labels, &build_selector(&format!("{kind}_up"))),
        )
        .add_value_column("last success", unit::AGO, format!("1000 * {last_success}"))
        .build()
}

fn build_source_panels() -> [Panel; 2] {
    let description =
        "Result of the latest request to each source. The status page gives the fix for a failure.";
    let down_query = invert_gauge("workspace, source", &select_workspace_series("source_up"));
    [
        build_health_table("Sources now", description, "source", select_workspace_series),
        build_state_timeline(
            "Sources over time",
            "Down where no instance could read the source.",
            build_up_down_mappings(),
        )
        .add_query("{{workspace}} {{source}}", down_query),
    ]
}

fn build_workspace_panels() -> [Panel; 2] {
    let info_series = format!("fabric_workspace_info{{{INSTANCES}, {WORKSPACES}}}");
    let description =
        "The run source of each workspace. Monitoring uses much less API quota than rest.";
    let progress_mappings = build_value_mappings(&[("current", "green"), ("catching up", "blue")]);
    [
        TableBuilder::new("Workspaces", description, &["instance", "workspace", "run_source"])
            .add_label_query(merge_replicas("instance, workspace, run_source", &info_series))
            .add_state_column(
                "progress",
                progress_mappings,
                merge_replicas("instance, workspace", &select_workspace_series("catching_up")),
            )
            .build(),
        build_health_table(
            "Optional evidence",
            "Warehouse queries and capacity events. Runs never wait for them.",
            "evidence",
            select_series,
        ),
    ]
}

fn build_quota_panels() -> [Panel; 2] {
    let rest_series = format!(r#"fabric_exporter_requests_total{{{INSTANCES}, api!="kusto"}}"#);
    let quota_usage_query = format!(
        "60 * sum by (instance) ({}) / {}",
        build_rate(&rest_series),
        merge_replicas("instance", &select_series("quota_requests"))
    );
    let description = "Fabric REST requests over fabric.requests_per_minute. If it stays near 100%, the \
                 backlog grows.";
    [
        build_graph("Quota used", description, unit::SHARE)
            .add_query("{{instance}}", quota_usage_query),
        build_request_rate_graph(
            "Requests by API",
            "Requests sent, retries included. Kusto has its own limit.",
            "api",
        ),
    ]
}

fn build_request_rate_graph(title: &str, description: &str, label: &str) -> Panel {
    let rate_query =
        format!("60 * sum by ({label}) ({})", build_rate(&select_series("requests_total")));
    build_graph(title, description, "reqpm").add_query(&format!("{{{{{label}}}}}"), rate_query)
}

fn build_error_panels() -> [Panel; 3] {
    let sum_increase =
        |name: &str| format!("sum({})", build_increase(&select_series(name), "$__rate_interval"));
    [
        build_request_rate_graph(
            "Requests by outcome",
            "The HTTP status, or timeout or error where there was none.",
            "code",
        ),
        build_graph(
            "Throttled",
            "The share of time spent waiting after a 429 response from Fabric.",
            unit::SHARE,
        )
        .add_query("{{instance}}", build_rate(&select_series("throttled_seconds_total"))),
        build_graph(
            "Discarded responses",
            "Items that could not be read, and responses above a size limit. The log names them.",
            unit::COUNT,
        )
        .add_query("unreadable items", sum_increase("unreadable_items_total"))
        .add_query("oversized responses", sum_increase("refusals_total")),
    ]
}

fn build_backlog_panels() -> [Panel; 2] {
    let matchers = format!(r#"{INSTANCES}, {WORKSPACES}, source="runs""#);
    let last_success =
        format!("fabric_exporter_source_last_success_timestamp_seconds{{{matchers}}}");
    [
        build_graph(
            "Runs awaiting detail",
            "High after a first start or downtime. It should then fall to near zero.",
            unit::COUNT,
        )
        .add_query("{{instance}} {{workspace}}", select_workspace_series("backlog_runs")),
        build_graph(
            "Time since runs were read",
            "Age of the latest successful run listing in each workspace.",
            unit::SECONDS,
        )
        .add_query("{{instance}} {{workspace}}", format!("clamp_min(time() - {last_success}, 0)")),
    ]
}

fn build_task_panels() -> [Panel; 2] {
    let sum_by_task = |name: &str| format!("sum by (task) ({})", build_rate(&select_series(name)));
    let mean_duration = format!(
        "{} / ({} > 0)",
        sum_by_task("task_duration_seconds_sum"),
        sum_by_task("task_duration_seconds_count")
    );
    [
        build_graph(
            "Task failures per minute",
            "Failed executions of each background task. Search the log for the task's name.",
            unit::COUNT,
        )
        .add_query("{{task}}", format!("60 * {}", sum_by_task("task_failures_total"))),
        build_graph(
            "Mean task duration",
            "Mean duration of each background task, including waits for the API quota.",
            unit::SECONDS,
        )
        .add_query("{{task}}", mean_duration),
    ]
}

fn build_resource_panels() -> [Panel; 2] {
    let filter_exporter = |series: &str| {
        format!("{series} and on (job, instance) {}", self::select_series("build_info"))
    };
    [
        build_graph("CPU", "The share of one core.", unit::SHARE).add_query(
            "{{instance}}",
            filter_exporter(&build_rate(&format!("process_cpu_seconds_total{{{INSTANCES}}}"))),
        ),
        build_graph("Memory", "Resident memory.", unit::BYTES).add_query(
            "{{instance}}",
            filter_exporter(&format!("process_resident_memory_bytes{{{INSTANCES}}}")),
        ),
    ]
}
