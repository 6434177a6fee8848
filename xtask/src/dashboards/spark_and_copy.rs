//! Spark and Copy: phases, reuse, efficiency, copy steps, cost and Warehouse queries.

use serde_json::Value;

use super::dashboard::DashboardBuilder;
use super::panel::{Panel, unit};
use super::promql::{
    PIPELINE, PIPELINES, RANGE, WINDOW, WORKSPACES, build_increase, build_quantile, build_ratio,
    build_reuse_ratio, merge_replicas, select_top_ten, sum_increase_by, sum_without,
};
use super::visuals::{build_bar_gauge, build_graph, build_stacked_graph, build_stat};

const PHASES: [&str; 6] = ["queued", "livy_to_app", "boot", "jobs", "gaps", "teardown"];
const STEPS: [&str; 4] = ["queue", "pre_copy_script", "first_byte", "transfer"];
const ESTIMATE: &str = "It is an estimate for copies and orchestration only. It excludes Spark, \
    dataflow, warehouse, semantic model and child run compute, which is billed separately, and \
    copies whose cost is unknown.";

pub fn build_dashboard() -> Value {
    let description = "Spark sessions, copies, their cost, and Warehouse queries.";
    DashboardBuilder::new("fabric-spark-and-copy", "Spark and Copy", description, "14d")
        .add_pipeline_variables("fabric_pipeline_queued_duration_seconds_count")
        .add_window_variable()
        .add_exporter_link("Exporter's status page", "/")
        .add_row(4, build_summary_stats())
        .add_heading("Spark")
        .add_row(8, build_session_panels())
        .add_row(8, build_reuse_panels())
        .add_row(8, build_core_panels())
        .add_heading("Copy")
        .add_row(8, build_copy_panels())
        .add_heading("Cost of copies and orchestration")
        .add_row(8, build_cost_panels())
        .add_heading("Warehouse")
        .add_row(8, build_warehouse_panels())
        .build()
}

fn select_series(name: &str) -> String {
    format!("fabric_pipeline_{name}{{{PIPELINES}}}")
}

fn build_series_increase(name: &str, range: &str) -> String {
    build_increase(&select_series(name), range)
}

fn sum_pipelines(expression: &str) -> String {
    format!("sum({})", merge_replicas(PIPELINE, expression))
}

fn build_cost_query() -> String {
    sum_without("meter", &build_series_increase("cu_seconds_total", RANGE))
}

fn build_summary_stats() -> [Panel; 4] {
    let [efficient_seconds, measured_seconds] = ["efficient", "measured"].map(|part| {
        sum_pipelines(&build_series_increase(&format!("spark_{part}_seconds_total"), RANGE))
    });
    let session_time_query = sum_pipelines(&sum_without(
        "phase",
        &build_series_increase("spark_phase_seconds_total", RANGE),
    ));
    let waste_description = "What copies cost beyond their real durations in the time range, since each is \
                 billed by the whole minute.";
    [
        build_stat(
            "Spark session time",
            "All phases of the sessions that runs created in the time range.",
            unit::SECONDS,
            session_time_query,
        ),
        build_stat(
            "Core efficiency",
            "The share of executor cores that ran tasks in the time range, weighted by time.",
            unit::SHARE,
            format!("{efficient_seconds} / ({measured_seconds} > 0)"),
        ),
        build_stat(
            "Cost, without Spark and other compute",
            &format!("The pipelines' cost in the time range. {ESTIMATE}"),
            unit::CU_SECONDS,
            sum_pipelines(&build_cost_query()),
        ),
        build_stat(
            "Rounding waste of copies",
            &format!("{waste_description} {ESTIMATE}"),
            unit::CU_SECONDS,
            sum_pipelines(&build_series_increase("rounding_waste_cu_seconds_total", RANGE)),
        ),
    ]
}

fn build_queue_p95_query(queue: &str) -> String {
    let buckets = format!(
        r#"fabric_pipeline_queued_duration_seconds_bucket{{{PIPELINES}, queue="{queue}"}}"#
    );
    select_top_ten(&build_quantile(0.95, PIPELINE, &build_increase(&buckets, RANGE)))
}

fn build_session_panels() -> [Panel; 2] {
    let description = "The window's session time. Only jobs is Spark execution; boot includes cells that \
                 do not use Spark, and on a custom pool queued can include the cluster's start-up.";
    let queue_description = "Waits for a Spark session, in the time range. On a custom pool they can include \
                 the cluster's start-up. (none) is sessions that no pipeline started.";
    [
        build_stacked_graph("Spark phases", description, unit::SECONDS)
            .add_query(
                "{{phase}}",
                sum_increase_by("phase", &select_series("spark_phase_seconds_total"), WINDOW),
            )
            .with_series_order(&PHASES)
            .with_colours(&[("queued", "#D55E00"), ("livy_to_app", "#F0E442"), ("boot", "#E69F00")])
            .with_colours(&[("jobs", "#0072B2"), ("gaps", "#56B4E9"), ("teardown", "#999999")]),
        build_bar_gauge("Longest Spark queues, p95", queue_description, unit::SECONDS)
            .add_pipeline_query(build_queue_p95_query("spark")),
    ]
}

fn build_reuse_panels() -> [Panel; 2] {
    let notebook_count_query =
        sum_increase_by("session", &select_series("hc_notebooks_total"), WINDOW);
    let description = "The share of the window's high-concurrency notebooks that attached to a \
                 session. A lower share increases start-up time.";
    [
        build_graph("Session reuse", description, unit::SHARE)
            .with_default("max", 1)
            .add_pipeline_query(build_reuse_ratio(PIPELINES, WINDOW)),
        build_stacked_graph(
            "High-concurrency notebooks",
            "The window's notebooks that created a session, and those that attached to one.",
            unit::COUNT,
        )
        .add_query("{{session}}", format!("round({notebook_count_query})"))
        .with_colours(&[("created", "#E69F00"), ("attached", "#0072B2")]),
    ]
}

fn build_core_panels() -> [Panel; 2] {
    let build_share_panel = |title: &str, description: &str, metric_name: &str| {
        let measured_seconds = build_series_increase("spark_measured_seconds_total", WINDOW);
        build_graph(title, description, unit::SHARE)
            .with_default("max", 1)
            .add_pipeline_query(build_ratio(
                PIPELINE,
                &build_series_increase(metric_name, WINDOW),
                &measured_seconds,
            ))
            .with_empty_text("No core usage was read")
    };
    [
        build_share_panel(
            "Core efficiency by pipeline",
            "The share of executor cores that ran tasks, over the window.",
            "spark_efficient_seconds_total",
        ),
        build_share_panel(
            "Executor idle time",
            "The share of the window's application time in which executors were idle.",
            "spark_executor_idle_seconds_total",
        ),
    ]
}

fn build_copy_panels() -> [Panel; 2] {
    let description =
        "The window's copy time, added up over copies, so that parallel ones count in full.";
    [
        build_stacked_graph("Copy steps", description, unit::SECONDS)
            .add_query(
                "{{step}}",
                sum_increase_by("step", &select_series("copy_seconds_total"), WINDOW),
            )
            .with_series_order(&STEPS)
            .with_colours(&[("queue", "#D55E00"), ("pre_copy_script", "#F0E442")])
            .with_colours(&[("first_byte", "#E69F00"), ("transfer", "#0072B2")]),
        build_bar_gauge(
            "Longest copy queues, p95",
            "Copies' waits for their runtime, in the time range.",
            unit::SECONDS,
        )
        .add_pipeline_query(build_queue_p95_query("copy")),
    ]
}

fn build_cost_panels() -> [Panel; 3] {
    let waste_query =
        merge_replicas(PIPELINE, &build_series_increase("rounding_waste_cu_seconds_total", RANGE));
    let description = "Short copies waste the most. Combine tables into one copy to reduce it.";
    [
        build_stacked_graph(
            "Cost by meter, without Spark and other compute",
            &format!("The window's cost. {ESTIMATE}"),
            unit::CU_SECONDS,
        )
        .add_query(
            "{{meter}}",
            sum_increase_by("meter", &select_series("cu_seconds_total"), WINDOW),
        ),
        build_bar_gauge(
            "Highest cost, without Spark and other compute",
            &format!("Cost in the time range. {ESTIMATE}"),
            unit::CU_SECONDS,
        )
        .add_pipeline_query(select_top_ten(&merge_replicas(PIPELINE, &build_cost_query()))),
        build_bar_gauge(
            "Most rounding waste of copies",
            &format!("{description} {ESTIMATE}"),
            unit::CU_SECONDS,
        )
        .add_pipeline_query(select_top_ten(&format!("{waste_query} > 0")))
        .with_empty_text("No known waste"),
    ]
}

fn build_warehouse_panels() -> [Panel; 2] {
    let build_increase =
        |name: &str| build_increase(&format!("fabric_warehouse_{name}{{{WORKSPACES}}}"), WINDOW);
    let (buckets, labels) =
        (build_increase("query_duration_seconds_bucket"), "workspace, warehouse");
    let query_counts =
        merge_replicas("workspace, warehouse, status", &build_increase("queries_total"));
    let description = "Percentiles of the window's queries, from all clients: Fabric does not link a query to \
                 a pipeline.";
    let empty_text = "No WarehouseExecutions rows";
    [
        build_graph("Query duration", description, unit::SECONDS)
            .add_query("{{workspace}} / {{warehouse}} p50", build_quantile(0.5, labels, &buckets))
            .add_query("{{workspace}} / {{warehouse}} p95", build_quantile(0.95, labels, &buckets))
            .with_empty_text(empty_text),
        build_graph("Queries by outcome", "The window's finished queries.", unit::COUNT)
            .add_query(
                "{{workspace}} / {{warehouse}} {{status}}",
                format!("round({query_counts}) > 0"),
            )
            .with_empty_text(empty_text),
    ]
}
