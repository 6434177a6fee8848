//! Regression detector metrics.

use super::to_label_value;
use super::workspaces::WorkspaceMetrics;
use crate::alerting::{MeasureStatus, Percentiles, Regression, Regressions};
use crate::metrics::Metric;
use crate::metrics::sample::{Labels, MetricFamilies};
use crate::model::{Pipeline, SeriesMode};

pub fn add_regressions(
    families: &mut MetricFamilies,
    labels: &Labels,
    workspace_metrics: &WorkspaceMetrics,
    pipeline: &Pipeline,
    status: &Regressions,
) {
    let is_dedicated = pipeline.series == SeriesMode::Dedicated;
    if is_dedicated || status.is_learning() {
        families.add_sample(Metric::RegressionLearning, labels, status.is_learning());
    }
    let published_measures =
        status.measures.iter().filter(|status| is_dedicated || status.open.is_some());
    for MeasureStatus { measure, recent, baseline, open } in published_measures {
        let labels = &labels.with_pairs([("measure", measure.to_string())]);
        add_percentiles(families, Metric::RecentPercentile, labels, *recent);
        if let Some(baseline) = baseline {
            add_percentiles(families, Metric::BaselinePercentile, labels, *baseline);
        }
        if let Some(Regression { episode: period, cause }) = open {
            let layer_labels = labels.with_pairs([("layer", to_label_value(cause.layer))]);
            families.add_sample(
                Metric::Regression,
                &layer_labels.with_group(&workspace_metrics.custom_labels),
                true,
            );
            families.add_sample(Metric::RegressionSince, labels, period.opened);
            if let Some(growth) = &cause.activity {
                let activity_labels = labels.with_pairs([("activity", &*growth.name)]);
                families.add_sample(Metric::RegressionActivity, &activity_labels, growth.by);
            }
        }
    }
}

fn add_percentiles(
    families: &mut MetricFamilies,
    metric: Metric,
    labels: &Labels,
    percentiles: Percentiles,
) {
    // Not `quantile`, which Prometheus reserves for summaries.
    families.add_with_label(metric, labels, ("percentile", "50"), percentiles.p50);
    families.add_with_label(metric, labels, ("percentile", "95"), percentiles.p95);
}
