//! The Pipeline dashboard: one pipeline's layers, histograms and baseline.

use serde_json::Value;

use super::dashboard::{DashboardBuilder, SelectionMode};
use super::panel::{Panel, build_value_mappings, unit};
use super::promql::{
    PIPELINE, RANGE, WINDOW, build_increase, build_quantile, build_ratio, join_capacity_names,
    merge_replicas, sum_without,
};
use super::visuals::{TableBuilder, build_graph, build_heatmap, build_stacked_graph, build_stat};

const SELECTED_PIPELINE: &str = r#"workspace="$workspace", pipeline="$pipeline""#;
const NOT_DETAILED: &str = "No runs in the window, or the pipeline has no detailed series";

/// In the order of stacking. The exporter's pages use the same colours.
const LAYERS: [(&str, &str); 7] = [
    ("start_delay", "#CC79A7"),
    ("queued", "#D55E00"),
    ("startup", "#E69F00"),
    ("work", "#0072B2"),
    ("idle", "#56B4E9"),
    ("overhead", "#999999"),
    ("unknown", "#555555"),
];

pub fn build_dashboard() -> Value {
    let description = "Which layer of one pipeline's runs grew, and how its recent runs compare.";
    let pipeline_series = r#"fabric_pipeline_info{workspace="$workspace"}"#;
    let reuse_definition =
        "the share of a run's high-concurrency notebooks that attached to a session";
    let idle_definition = "the share of a run in which no work activity ran";
    DashboardBuilder::new("fabric-pipeline", "Pipeline", description, "14d")
        .add_label_variable("workspace", "Workspace", "fabric_workspace_info", SelectionMode::One)
        .add_label_variable("pipeline", "Pipeline", pipeline_series, SelectionMode::One)
        .add_label_variable(
            "pipeline_id",
            "Pipeline id",
            &select_series("info"),
            SelectionMode::Hidden,
        )
        .add_window_variable()
        .add_exporter_link("This pipeline's runs", "/pipelines/${pipeline_id}")
        .add_row(4, build_summary_stats())
        .add_heading("Layers")
        .add_row(9, [build_mean_layers_panel(), build_latest_layers_panel()])
        .add_heading("Baseline beside recent")
        .add_row(8, build_baseline_panels())
        .add_heading("Distributions")
        .add_row(
            8,
            build_histogram_panels(
                "Start delay",
                "start minus scheduled time",
                "start_delay_seconds",
                unit::SECONDS,
            ),
        )
        .add_row(
            8,
            build_histogram_panels("Idle share", idle_definition, "idle_share_ratio", unit::SHARE),
        )
        .add_row(8, build_queue_panels())
        .add_row(
            8,
            build_histogram_panels(
                "Session reuse",
                reuse_definition,
                "hc_reuse_ratio",
                unit::SHARE,
            ),
        )
        .add_row(
            8,
            build_histogram_panels(
                "Duration",
                "end minus start",
                "run_duration_seconds",
                unit::SECONDS,
            ),
        )
        .add_heading("Run counts and capacity")
        .add_row(8, build_context_panels())
        .build()
}

fn select_series(name: &str) -> String {
    format!("fabric_pipeline_{name}{{{SELECTED_PIPELINE}}}")
}

fn select_matching_series(name: &str, selector: &str) -> String {
    format!("fabric_pipeline_{name}{{{SELECTED_PIPELINE}, {selector}}}")
}

fn build_summary_stats() -> [Panel; 6] {
    let build_latest_query = |name: &str| merge_replicas(PIPELINE, &select_series(name));
    let build_run_count_query = |status: &str| {
        let increase_query = build_increase(
            &select_matching_series("runs_total", &format!(r#"status="{status}""#)),
            RANGE,
        );
        format!("round({})", merge_replicas(PIPELINE, &increase_query))
    };
    let last_success_query =
        format!("1000 * {}", build_latest_query("last_success_timestamp_seconds"));
    let detector_state_query = format!(
        "2 * {} or {}",
        build_latest_query("regression"),
        build_latest_query("regression_learning")
    );
    let state_mappings =
        build_value_mappings(&[("steady", "green"), ("learning", "blue"), ("regressed", "orange")]);
    let mean_description = "The exact mean of the completed and failed runs in the time range.";
    [
        build_stat(
            "Detector",
            "Whether a regression is open. Learning means that there is too little history.",
            unit::NONE,
            detector_state_query,
        )
        .with_default("mappings", state_mappings),
        build_stat(
            "Last success",
            "When the latest completed run ended.",
            unit::AGO,
            last_success_query,
        ),
        build_stat(
            "Last duration",
            "How long the latest completed or failed run took.",
            unit::SECONDS,
            build_latest_query("last_run_duration_seconds"),
        ),
        build_stat(
            "Mean duration",
            mean_description,
            unit::SECONDS,
            merge_replicas(PIPELINE, &build_mean_duration_query(RANGE)),
        ),
        build_stat(
            "Completed runs",
            "Runs that completed in the time range.",
            unit::COUNT,
            build_run_count_query("completed"),
        ),
        build_stat(
            "Failed runs",
            "Runs that failed in the time range.",
            unit::COUNT,
            build_run_count_query("failed"),
        )
        .with_threshold(1.0, "orange"),
    ]
}

fn build_mean_duration_query(range: &str) -> String {
    let [sum, count] = ["sum", "count"].map(|suffix| {
        build_increase(&select_series(&format!("run_duration_seconds_{suffix}")), range)
    });
    format!("{sum} / ({count} > 0)")
}

/// A run's layers are counted a minute after the run, so dividing them by the run count would spike
/// at a window's edge. The query multiplies each layer's share by the mean duration instead.
fn build_mean_layers_panel() -> Panel {
    let build_layer_query = |selector: &str| {
        sum_without(
            "layer",
            &build_increase(&select_matching_series("layer_seconds_total", selector), WINDOW),
        )
    };
    let [delay_sum, delay_count] = ["sum", "count"].map(|suffix| {
        build_increase(&select_series(&format!("start_delay_seconds_{suffix}")), WINDOW)
    });
    let description =
        "Mean time per run in each layer, over the window. Start delay is per scheduled run.";
    let panel = build_stacked_graph("Mean run, by layer", description, unit::SECONDS)
        .add_query("start_delay", build_ratio(PIPELINE, &delay_sum, &delay_count));
    let layer_panel = LAYERS[1..].iter().fold(panel, |panel, (layer, _)| {
        let scaled_query = format!(
            "{} * {}",
            build_mean_duration_query(WINDOW),
            build_layer_query(&format!(r#"layer="{layer}""#))
        );
        panel.add_query(
            layer,
            build_ratio(PIPELINE, &scaled_query, &build_layer_query(r#"layer!="start_delay""#)),
        )
    });
    layer_panel.with_colours(&LAYERS).with_empty_text(NOT_DETAILED)
}

fn build_latest_layers_panel() -> Panel {
    let description = "The layers of the latest run at each moment: each step is a new run.";
    let order = LAYERS.map(|(layer, _)| layer);
    let layers = merge_replicas("layer", &select_series("last_run_layer_seconds"));
    build_stacked_graph("Latest run, by layer", description, unit::SECONDS)
        .add_query("{{layer}}", layers)
        .with_series_order(&order)
        .with_colours(&LAYERS)
        .with_empty_text(NOT_DETAILED)
}

fn build_baseline_panels() -> [Panel; 2] {
    let select_percentile_series = |sample_name: &str, selector: &str| {
        select_matching_series(&format!("{sample_name}_seconds"), selector)
    };
    let build_measure_query = |sample_name: &str, percentile: u8| {
        merge_replicas(
            "measure",
            &select_percentile_series(sample_name, &format!(r#"percentile="{percentile}""#)),
        )
    };
    let build_duration_query = |sample_name: &str| {
        merge_replicas(
            "percentile",
            &select_percentile_series(sample_name, r#"measure="duration""#),
        )
    };
    let description = "Exact percentiles from the exporter's own history. A measure that is still \
                 learning has no baseline.";
    [
        TableBuilder::new("Each measure now", description, &["measure"])
            .add_value_column("baseline p50", unit::SECONDS, build_measure_query("baseline", 50))
            .add_value_column("recent p50", unit::SECONDS, build_measure_query("recent", 50))
            .add_value_column("baseline p95", unit::SECONDS, build_measure_query("baseline", 95))
            .add_value_column("recent p95", unit::SECONDS, build_measure_query("recent", 95))
            .build(),
        build_graph("Duration against its baseline", description, unit::SECONDS)
            .add_query("recent p{{percentile}}", build_duration_query("recent"))
            .add_query("baseline p{{percentile}}", build_duration_query("baseline"))
            .with_colours(&[
                ("recent p50", "blue"),
                ("baseline p50", "super-light-blue"),
                ("recent p95", "orange"),
                ("baseline p95", "super-light-orange"),
            ])
            .with_empty_text(NOT_DETAILED),
    ]
}

fn build_histogram_panels(title: &str, definition: &str, name: &str, unit: &str) -> [Panel; 2] {
    let buckets = build_increase(&select_series(&format!("{name}_bucket")), WINDOW);
    let description =
        format!("Percentiles of {definition}, over the window. They are estimated from buckets.");
    [
        build_graph(&format!("{title}, p50 and p95"), &description, unit)
            .add_query("p50", build_quantile(0.5, PIPELINE, &buckets))
            .add_query("p95", build_quantile(0.95, PIPELINE, &buckets))
            .with_colours(&[("p50", "blue"), ("p95", "orange")])
            .with_empty_text(NOT_DETAILED),
        build_heatmap(
            &format!("{title}, by bucket"),
            &format!("The window's runs by {definition}."),
            unit,
            merge_replicas("le", &buckets),
        ),
    ]
}

fn build_queue_panels() -> [Panel; 2] {
    let buckets = build_increase(&select_series("queued_duration_seconds_bucket"), WINDOW);
    let description = "Percentiles of each wait for Spark, an integration runtime or a copy, over the \
                 window. They are estimated from buckets.";
    let merged_buckets = merge_replicas("le", &sum_without("queue", &buckets));
    [
        build_graph("Queued duration, p50 and p95", description, unit::SECONDS)
            .add_query("{{queue}} p50", build_quantile(0.5, "queue", &buckets))
            .add_query("{{queue}} p95", build_quantile(0.95, "queue", &buckets))
            .with_empty_text(NOT_DETAILED),
        build_heatmap(
            "Queued duration, by bucket",
            "The window's waits, in all queues, by length.",
            unit::SECONDS,
            merged_buckets,
        ),
    ]
}

fn build_context_panels() -> [Panel; 2] {
    let run_count_query =
        merge_replicas("status", &build_increase(&select_series("runs_total"), WINDOW));
    let build_capacity_query =
        |metric: &str, labels: &str| join_capacity_names(metric, labels, &select_series("info"));
    let description =
        "Load on the pipeline's capacity. Fabric throttles when a limit exceeds 100%.";
    [
        build_stacked_graph(
            "Runs in the window",
            "Runs that ended in the window, by status.",
            unit::COUNT,
        )
        .add_query("{{status}}", format!("round({run_count_query})"))
        .with_colours(&[
            ("completed", "green"),
            ("failed", "red"),
            ("cancelled", "orange"),
            ("deduped", "purple"),
        ])
        .with_empty_text(NOT_DETAILED),
        build_graph("Capacity", description, unit::SHARE)
            .add_query(
                "utilisation",
                build_capacity_query("fabric_capacity_utilisation_ratio", "capacity_id"),
            )
            .add_query(
                "{{limit}}",
                build_capacity_query("fabric_capacity_throttling_ratio", "capacity_id, limit"),
            )
            .with_empty_text("No capacity events"),
    ]
}
