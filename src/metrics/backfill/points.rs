//! Computes the points of each series of one pipeline's history.

use std::io;

use super::spool::Spool;
use super::timeline::Timeline;
use crate::metrics::sample::{Labels, MetricFamilies, Sample, SampleValue};
use crate::metrics::series::run_metrics;
use crate::metrics::{Metric, MetricKind};
use crate::model::RunMetrics;

/// Spools the series of `history`. Live counting began at `live_start` and has reached
/// `live_metrics`.
pub fn spool_history(
    spool: &mut Spool,
    labels: &Labels,
    history: &Timeline,
    (live_start, live_metrics): (i64, &RunMetrics),
) -> io::Result<()> {
    for kind in [MetricKind::Histogram, MetricKind::Counter] {
        let collect_kind_series = |metrics: &RunMetrics| {
            collect_series(labels, metrics).filter(move |(metric, _)| metric.kind() == kind)
        };
        let mut all_series: Vec<_> = collect_kind_series(live_metrics)
            .map(|series| (series, SeriesPoints::default()))
            .collect();
        history.emit_samples(kind, |timestamp, totals| {
            for ((_, points), (_, sample)) in all_series.iter_mut().zip(collect_kind_series(totals))
            {
                points.push_point(timestamp, sample.value);
            }
        });
        for ((metric, live_sample), points) in all_series {
            spool.add_points(
                metric,
                &live_sample,
                &points.into_points(live_start, &live_sample.value),
            )?;
        }
    }
    Ok(())
}

/// Returns the series of `metrics`. Their set and order do not depend on the values.
pub fn collect_series(
    labels: &Labels,
    metrics: &RunMetrics,
) -> impl Iterator<Item = (Metric, Sample)> + use<> {
    let mut families = MetricFamilies::default();
    run_metrics::add_run_metrics(&mut families, labels, metrics);
    let flatten_family =
        |(metric, samples): (_, Vec<_>)| samples.into_iter().map(move |sample| (metric, sample));
    families.into_samples_by_metric().flat_map(flatten_family)
}

/// The points of one series since its last zero. Most series of most pipelines stay at zero.
#[derive(Default)]
struct SeriesPoints(Vec<(i64, SampleValue)>);

impl SeriesPoints {
    fn push_point(&mut self, timestamp: i64, value: SampleValue) {
        if value.is_zero() {
            self.0.clear();
        }
        self.0.push((timestamp, value));
    }

    /// Prometheus detects a counter reset only by a decrease. If `live_value` may have passed the
    /// historical total before its first scrape, a zero is appended at `live_start`.
    fn into_points(mut self, live_start: i64, live_value: &SampleValue) -> Vec<(i64, SampleValue)> {
        let [(_, zero), .., (_, total)] = self.0.as_slice() else { return Vec::new() };
        let mut lines = list_line_values(total).into_iter().zip(list_line_values(live_value));
        if lines.any(|(total, live_value)| total > 0.0 && live_value >= total) {
            self.0.push((live_start, zero.clone()));
        }
        self.0
    }
}

/// Returns the number on each line of `value`, except `_count`, which repeats the last bucket.
fn list_line_values(value: &SampleValue) -> Vec<f64> {
    match value {
        SampleValue::Number(number) => vec![*number],
        // Task metrics have no history.
        SampleValue::TaskDurations(_) => Vec::new(),
        SampleValue::Histogram(buckets, histogram) => {
            let cumulative_counts =
                histogram.iter_buckets(*buckets).scan(0, |running_total, (_, count)| {
                    *running_total += count;
                    Some(*running_total as f64)
                });
            cumulative_counts.chain([histogram.sum()]).collect()
        }
    }
}
