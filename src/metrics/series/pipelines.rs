//! The gauges that every pipeline has.

use super::workspaces::WorkspaceMetrics;
use crate::metrics::Metric;
use crate::metrics::sample::{Labels, MetricFamilies};
use crate::model::{Pipeline, SeriesMode};

pub fn add_pipeline_gauges(
    families: &mut MetricFamilies,
    labels: &Labels,
    workspace_metrics: &WorkspaceMetrics,
    pipeline: &Pipeline,
) {
    let id_labels = labels.with_pairs([("pipeline_id", pipeline.id.to_string())]);
    families.add_sample(
        Metric::PipelineInfo,
        &id_labels.with_group(&workspace_metrics.ids).with_group(&workspace_metrics.custom_labels),
        true,
    );
    families.add_if_known(Metric::LastSuccess, labels, pipeline.last_success);
    families.add_if_known(Metric::LastDuration, labels, pipeline.last_duration);
    families.add_if_known(Metric::RunningSince, labels, pipeline.running_since);
    if pipeline.series == SeriesMode::Dedicated {
        for (layer, seconds) in pipeline.last_layers.unwrap_or_default().iter_known() {
            families.add_with_label(Metric::LastLayers, labels, ("layer", layer.into()), seconds);
        }
    }
}
