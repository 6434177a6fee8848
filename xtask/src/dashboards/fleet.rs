//! The fleet dashboard: deadlines, regressions, and the worst pipelines by each measure.

use itertools::Itertools;
use serde_json::Value;

use super::dashboard::DashboardBuilder;
use super::panel::{Panel, build_value_mappings, unit};
use super::promql::{
    PIPELINE, PIPELINES, RANGE, WORKSPACES, build_increase, build_quantile, build_reuse_ratio,
    count_series, join_capacity_names, join_pipeline_id, merge_replicas, select_top_ten,
    sum_without,
};
use super::visuals::{
    TableBuilder, build_bar_gauge, build_graph, build_stat, build_state_timeline,
};

const DEADLINE: &str = "workspace, pipeline, deadline";
const REGRESSION: &str = "workspace, pipeline, measure";

/// In order of urgency. `unknown` is lowest, so that `max` prefers a replica with current data.
const STATES: [(&str, &str); 10] = [
    ("unknown", "purple"),
    ("waiting", "#808080"),
    ("met", "green"),
    ("running", "blue"),
    ("late", "yellow"),
    ("misconfigured", "dark-purple"),
    ("not_started", "orange"),
    ("failed", "light-red"),
    ("at_risk", "dark-orange"),
    ("missed", "dark-red"),
];

pub fn build_dashboard() -> Value {
    let description =
        "What is late, at risk or regressed now, and the worst pipelines by each measure.";
    let history_panel = build_state_timeline(
        "Deadline states",
        "Each deadline's state over time.",
        build_value_mappings(&STATES),
    )
    .add_query("{{workspace}} / {{pipeline}} ({{deadline}})", build_state_index_query());
    let [duration, start_delay, idle_share, queue_time, reuse, failures] = build_ranking_panels();
    DashboardBuilder::new("fabric-fleet", "Deadlines and fleet", description, "2d")
        .add_pipeline_variables("fabric_pipeline_info")
        .add_exporter_link("Exporter's status page", "/")
        .add_row(4, build_summary_stats())
        .add_heading("Deadlines")
        .add_row(8, [build_deadline_table()])
        .add_row(7, [history_panel])
        .add_heading("Regressions")
        .add_row(7, [build_regression_table()])
        .add_heading("Worst pipelines in the time range")
        .add_row(9, [duration, start_delay])
        .add_row(9, [idle_share, queue_time])
        .add_row(9, [reuse, failures])
        .add_heading("Capacity")
        .add_row(8, build_capacity_panels())
        .build()
}

fn select_states(states: &str) -> String {
    format!(r#"fabric_pipeline_deadline_state{{{PIPELINES}, state=~"{states}"}}"#)
}

/// Each deadline's index in [`STATES`].
fn build_state_index_query() -> String {
    let mut state_terms = STATES.iter().enumerate().map(|(index, (state, _))| {
        format!(
            r#"{index} * (fabric_pipeline_deadline_state{{{PIPELINES}, state="{state}"}} == 1)"#
        )
    });
    merge_replicas(DEADLINE, &state_terms.join(" or "))
}

fn build_failed_runs_query() -> String {
    let series = format!(r#"fabric_pipeline_runs_total{{{PIPELINES}, status="failed"}}"#);
    merge_replicas(PIPELINE, &build_increase(&series, RANGE))
}

fn build_summary_stats() -> [Panel; 6] {
    let alerting_query =
        merge_replicas(DEADLINE, &select_states("not_started|failed|at_risk|missed"));
    let unevaluated_query = sum_without("state", &select_states("unknown|misconfigured"));
    let regression_query =
        merge_replicas(PIPELINE, &format!("fabric_pipeline_regression{{{PIPELINES}}}"));
    let running_series = format!("fabric_pipeline_running_since_timestamp_seconds{{{PIPELINES}}}");
    let source_up_query =
        merge_replicas("workspace, source", &format!("fabric_exporter_source_up{{{WORKSPACES}}}"));
    [
        build_stat(
            "Deadlines alerting",
            "Deadlines that are not started, failed, at risk or missed.",
            unit::COUNT,
            count_series(&format!("{alerting_query} == 1")),
        )
        .with_threshold(1.0, "red"),
        build_stat(
            "Deadlines not evaluated",
            "Deadlines that are unknown or misconfigured on every replica.",
            unit::COUNT,
            count_series(&format!("min by ({DEADLINE}) ({unevaluated_query}) == 1")),
        )
        .with_threshold(1.0, "orange"),
        build_stat(
            "Regressed pipelines",
            "Pipelines with an open regression.",
            unit::COUNT,
            count_series(&regression_query),
        )
        .with_threshold(1.0, "orange"),
        build_stat(
            "Running",
            "Pipelines with a run in progress.",
            unit::COUNT,
            count_series(&merge_replicas(PIPELINE, &running_series)),
        ),
        build_stat(
            "Failed runs",
            "Runs that failed in the time range.",
            unit::COUNT,
            format!("round(sum({}))", build_failed_runs_query()),
        )
        .with_threshold(1.0, "orange"),
        build_stat(
            "Sources down",
            "Sources that no replica can read. If above zero, other panels may be out of date.",
            unit::COUNT,
            count_series(&format!("{source_up_query} == 0")),
        )
        .with_threshold(1.0, "red"),
    ]
}

fn build_deadline_table() -> Panel {
    let build_time_query = |name: &str| {
        let series = format!("fabric_pipeline_deadline_{name}_timestamp_seconds{{{PIPELINES}}}");
        format!("1000 * {}", merge_replicas(DEADLINE, &series))
    };
    let description = "Every deadline, the most urgent first, with its current window.";
    TableBuilder::new("Deadlines now", description, &["workspace", "pipeline", "deadline"])
        .add_state_column("state", build_value_mappings(&STATES), build_state_index_query())
        .add_value_column("expected start", unit::TIME, build_time_query("opens"))
        .add_value_column("due", unit::TIME, build_time_query("due"))
        .add_value_column("predicted finish", unit::TIME, build_time_query("predicted_finish"))
        .add_label_query(join_pipeline_id(&build_time_query("due"), DEADLINE))
        .with_pipeline_links()
        .build()
}

fn build_regression_table() -> Panel {
    let regression_series = format!("fabric_pipeline_regression{{{PIPELINES}}}");
    let select_top_by_label = |label: &str, series: &str| {
        format!(
            "topk by ({REGRESSION}) (1, {})",
            merge_replicas(&format!("{REGRESSION}, {label}"), series)
        )
    };
    let build_percentile_query = |sample_name: &str, percentile: u8| {
        let series = format!(
            r#"fabric_pipeline_{sample_name}_seconds{{{PIPELINES}, percentile="{percentile}"}}"#
        );
        merge_replicas(REGRESSION, &format!("{series} and on ({REGRESSION}) {regression_series}"))
    };
    let since_series = format!("fabric_pipeline_regression_since_timestamp_seconds{{{PIPELINES}}}");
    let growth_series =
        format!("fabric_pipeline_regression_activity_growth_seconds{{{PIPELINES}}}");
    let description = "Sustained slowdowns, with the layer and the activity that grew most.";
    TableBuilder::new(
        "Open regressions",
        description,
        &["workspace", "pipeline", "measure", "layer", "activity"],
    )
    .add_label_query(join_pipeline_id(
        &select_top_by_label("layer", &regression_series),
        REGRESSION,
    ))
    .add_value_column(
        "activity grew by",
        unit::SECONDS,
        select_top_by_label("activity", &growth_series),
    )
    .add_value_column(
        "since",
        unit::AGO,
        format!("1000 * {}", merge_replicas(REGRESSION, &since_series)),
    )
    .add_value_column("baseline p50", unit::SECONDS, build_percentile_query("baseline", 50))
    .add_value_column("recent p50", unit::SECONDS, build_percentile_query("recent", 50))
    .add_value_column("baseline p95", unit::SECONDS, build_percentile_query("baseline", 95))
    .add_value_column("recent p95", unit::SECONDS, build_percentile_query("recent", 95))
    .with_pipeline_links()
    .build()
}

fn build_ranking_panels() -> [Panel; 6] {
    let build_bucket_query = |histogram: &str, matchers: &str| {
        build_increase(
            &format!("fabric_pipeline_{histogram}_bucket{{{PIPELINES}{matchers}}}"),
            RANGE,
        )
    };
    let build_p95_panel = |title: &str, definition: &str, unit: &str, bucket_query: String| {
        let description = format!(
            "{definition} The p95 is estimated from buckets; (other) pools the pipelines that are not \
             detailed."
        );
        build_bar_gauge(title, &description, unit)
            .add_pipeline_query(select_top_ten(&build_quantile(0.95, PIPELINE, &bucket_query)))
    };
    let queue_buckets =
        sum_without("queue", &build_bucket_query("queued_duration_seconds", r#", queue!="copy""#));
    let reuse_description = "The share of high-concurrency notebooks that attached to a session instead of \
                  starting one.";
    [
        build_p95_panel(
            "Longest runs, p95",
            "End minus start.",
            unit::SECONDS,
            build_bucket_query("run_duration_seconds", ""),
        ),
        build_p95_panel(
            "Latest starts, p95",
            "Start minus scheduled time.",
            unit::SECONDS,
            build_bucket_query("start_delay_seconds", ""),
        ),
        build_p95_panel(
            "Most idle, p95",
            "The share of a run in which no work activity ran.",
            unit::SHARE,
            build_bucket_query("idle_share_ratio", ""),
        )
        .with_default("max", 1),
        build_p95_panel(
            "Longest queues, p95",
            "Waits for Spark or an integration runtime.",
            unit::SECONDS,
            queue_buckets,
        ),
        build_bar_gauge("Least session reuse", reuse_description, unit::SHARE)
            .with_default("max", 1)
            .add_pipeline_query(format!(
                "sort(bottomk(10, {}))",
                build_reuse_ratio(PIPELINES, RANGE)
            )),
        build_bar_gauge("Most failed runs", "Runs that failed.", unit::COUNT)
            .add_pipeline_query(select_top_ten(&format!(
                "round({}) > 0",
                build_failed_runs_query()
            )))
            .with_empty_text("No run failed"),
    ]
}

fn build_capacity_panels() -> [Panel; 3] {
    let workspace_series = format!("fabric_workspace_info{{{WORKSPACES}}}");
    let empty_text = "No capacity events";
    let throttling_description =
        "Share of future capacity that is already consumed. Fabric throttles above 100%.";
    let state_query = join_capacity_names(
        "fabric_capacity_state",
        "capacity_id, state, reason",
        &workspace_series,
    );
    [
        build_graph(
            "Utilisation",
            "Smoothed use over the capacity's size. A gap means no data, not zero.",
            unit::SHARE,
        )
        .add_query(
            "{{capacity}}",
            join_capacity_names(
                "fabric_capacity_utilisation_ratio",
                "capacity_id",
                &workspace_series,
            ),
        )
        .with_empty_text(empty_text),
        build_graph("Throttling", throttling_description, unit::SHARE)
            .add_query(
                "{{capacity}} {{limit}}",
                join_capacity_names(
                    "fabric_capacity_throttling_ratio",
                    "capacity_id, limit",
                    &workspace_series,
                ),
            )
            .with_empty_text(empty_text),
        TableBuilder::new(
            "Capacity states",
            "The latest state change that Fabric reported.",
            &["capacity", "state", "reason"],
        )
        .add_label_query(state_query)
        .build(),
    ]
}
