//! Finds one lasting step in a measure of a pipeline's runs.

use jiff::Timestamp;

use super::{BaselinePolicy, MedianAndMad};
use crate::model::{Run, Seconds};

/// Seconds added before taking a logarithm, so that a change near zero does not appear large.
const LOG_OFFSET: f64 = 30.0;

/// The direction of a step, and the start of the first run after it.
pub(super) enum ChangePoint {
    Slower(Timestamp),
    Faster(Timestamp),
}

/// The split of `runs` that explains most of the variance of `get_value`, if it is significant.
pub(super) fn find_change_point(
    runs: &[Run],
    get_value: fn(&Run) -> Option<Seconds>,
) -> Option<ChangePoint> {
    let points: Vec<_> = runs.iter().filter_map(|run| run.start.zip(get_value(run))).collect();
    let log_values: Vec<_> =
        points.iter().map(|(_, value)| (value.as_f64() + LOG_OFFSET).ln()).collect();
    let mean = log_values.iter().sum::<f64>() / log_values.len() as f64;
    let mut residual_sum = 0.0;
    let scores = log_values.iter().zip(1..).map(|(log_value, index)| {
        residual_sum += log_value - mean;
        (index, residual_sum * residual_sum / (index * (log_values.len() - index)) as f64)
    });
    let (split_index, _) = scores
        .filter(|&(index, _)| {
            index.min(log_values.len() - index) >= BaselinePolicy::EXPLAIN.min_runs
        })
        .max_by(|a, b| a.1.total_cmp(&b.1))?;

    let (points_before, points_after) = points.split_at(split_index);
    let compute_stats =
        |points: &[(_, Seconds)]| MedianAndMad::from_values(points.iter().map(|&(_, value)| value));
    let (stats_before, stats_after) = (compute_stats(points_before)?, compute_stats(points_after)?);
    let run_count = points_before.len().min(points_after.len());
    let &(changed_at, _) = points_after.first()?;
    if stats_before.is_significantly_below(stats_after, run_count) {
        Some(ChangePoint::Slower(changed_at))
    } else {
        stats_after
            .is_significantly_below(stats_before, run_count)
            .then_some(ChangePoint::Faster(changed_at))
    }
}
