//! Counters and histograms. Each known series starts at zero, so that `increase` counts its first
//! run.

use std::collections::BTreeMap;

use strum::IntoEnumIterator;

use crate::metrics::Metric;
use crate::metrics::sample::{Labels, MetricFamilies, SampleValue};
use crate::model::{Buckets, QueueKind, RunMetrics, RunStatus, WarehouseMetrics};

/// Adds the series of a pipeline with dedicated series, or of `(other)`.
pub fn add_run_metrics(families: &mut MetricFamilies, labels: &Labels, metrics: &RunMetrics) {
    for (metric, buckets, histogram) in [
        (Metric::StartDelay, Buckets::Wait, &metrics.start_delay),
        (Metric::IdleShare, Buckets::Ratio, &metrics.idle_share),
        (Metric::HcReuse, Buckets::Ratio, &metrics.hc_reuse),
        (Metric::RunDuration, Buckets::Duration, &metrics.run_duration),
    ] {
        families.add_sample(metric, labels, SampleValue::from_histogram(buckets, histogram));
    }
    for queue in QueueKind::iter() {
        add_queue_histogram(families, labels, metrics, queue);
    }
    for status in RunStatus::iter().filter(|status| status.is_terminal()) {
        let run_count = metrics.runs.get(&status).copied().unwrap_or(0);
        families.add_with_label(Metric::Runs, labels, ("status", status.into()), run_count);
    }
    add_per_variant(families, Metric::HcNotebooks, labels, "session", &metrics.hc_notebooks);
    add_per_variant(families, Metric::LayerTime, labels, "layer", &metrics.layers);
    add_per_variant(families, Metric::SparkPhaseTime, labels, "phase", &metrics.spark_phases);
    add_per_variant(families, Metric::CopyTime, labels, "step", &metrics.copy_steps);
    add_per_variant(families, Metric::Cost, labels, "meter", &metrics.cost);
    families.add_sample(Metric::RoundingWaste, labels, metrics.rounding_waste);
    families.add_sample(Metric::SparkMeasured, labels, metrics.spark_measured);
    families.add_sample(Metric::SparkEfficient, labels, metrics.spark_efficient);
    families.add_sample(Metric::SparkExecutorIdle, labels, metrics.spark_executor_idle);
}

/// Adds the histogram of one `queue`. It is the only metric of `pipeline="(none)"`.
pub fn add_queue_histogram(
    families: &mut MetricFamilies,
    labels: &Labels,
    metrics: &RunMetrics,
    queue: QueueKind,
) {
    let histogram = metrics.queued.get(&queue).cloned().unwrap_or_default();
    let histogram = SampleValue::Histogram(Buckets::Wait, Box::new(histogram));
    families.add_with_label(Metric::QueuedDuration, labels, ("queue", queue.into()), histogram);
}

pub fn add_query_metrics(
    families: &mut MetricFamilies,
    labels: &Labels,
    metrics: &WarehouseMetrics,
) {
    families.add_sample(
        Metric::QueryDuration,
        labels,
        SampleValue::from_histogram(Buckets::Wait, &metrics.duration),
    );
    add_per_variant(families, Metric::Queries, labels, "status", &metrics.queries);
}

/// Adds one series per variant of `K`, with the variant as the value of `label_name`.
pub fn add_per_variant<K, V>(
    families: &mut MetricFamilies,
    metric: Metric,
    labels: &Labels,
    label_name: &'static str,
    totals: &BTreeMap<K, V>,
) where
    K: IntoEnumIterator + Into<&'static str> + Ord,
    V: Into<SampleValue> + Copy + Default,
{
    for key in K::iter() {
        let total = totals.get(&key).copied().unwrap_or_default();
        families.add_with_label(metric, labels, (label_name, key.into()), total);
    }
}
