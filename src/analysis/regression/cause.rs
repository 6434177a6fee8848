//! Finds the layer and the activity that caused a regression.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::model::POLICY;
use super::{Measure, RegressionPeriod};
use crate::analysis::stats::compute_quantile;
use crate::model::{ActivityKind, ActivityTotals, Layer, RunSummary, Seconds, StoredRun};

/// The maximum number of runs to compare on each side of a regression's start.
const MAX_COMPARED_RUNS: usize = 30;
/// The minimum fraction of a regression's growth for which a cause is reported.
const MIN_GROWTH_SHARE: f64 = 0.2;

/// The layer and activity that grew most when a regression opened; `None` if undetermined.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RegressionCause {
    /// Never [`Layer::Unknown`].
    pub layer: Option<Layer>,
    /// The activity that added most to `layer`.
    pub activity: Option<GrownActivity>,
}

/// The growth of one activity.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct GrownActivity {
    pub name: Arc<str>,
    /// The growth of the median, or of the 85th percentile if the median barely changed.
    pub by: Seconds,
}

impl RegressionCause {
    /// Compares the runs that opened `period` with those before it. `runs` must be completed and
    /// ordered by end.
    pub fn from_runs(measure: Measure, period: RegressionPeriod, runs: &[StoredRun]) -> Self {
        let mut runs: Vec<_> = runs.iter().collect();
        POLICY.retain_preferred_runs(&mut runs, |stored_run| stored_run.run.trigger);
        let collect_latest_summaries = |includes_end: &dyn Fn(_) -> bool| {
            let runs = (runs.iter().rev())
                .filter(|stored_run| stored_run.run.end.is_some_and(includes_end));
            let summaries = runs.filter_map(|stored_run| stored_run.summary.as_ref());
            summaries.take(MAX_COMPARED_RUNS).collect()
        };
        // The run that opened the regression is excluded: its activities are read after the alert's
        // labels are set, and those must not change.
        let comparison = RunComparison {
            summaries_before: collect_latest_summaries(&|end| end < period.since),
            summaries_after: collect_latest_summaries(&|end| {
                (period.since..period.opened).contains(&end)
            }),
        };
        let layer = measure.layer().or_else(|| comparison.find_grown_layer());
        Self { layer, activity: comparison.find_grown_activity(measure, layer) }
    }
}

struct RunComparison<'a> {
    summaries_before: Vec<&'a RunSummary>,
    summaries_after: Vec<&'a RunSummary>,
}

impl RunComparison<'_> {
    /// The layer whose lowest estimate of growth is at least every other layer's highest.
    fn find_grown_layer(&self) -> Option<Layer> {
        let layers = [Layer::Queued, Layer::Startup, Layer::Work, Layer::Idle, Layer::Overhead];
        let estimates = layers.map(|layer| (layer, self.estimate_layer_growth(layer)));
        let lower_bounds = estimates.map(|(layer, range)| (layer, range.map(|[low, _]| low)));
        let (layer, growth) = self.find_largest_growth(lower_bounds, None)?;
        let mut other_estimates =
            estimates.into_iter().filter(|&(other_layer, _)| other_layer != layer);
        other_estimates
            .all(|(_, range)| range.is_none_or(|[_, high]| high <= growth))
            .then_some(layer)
    }

    /// The growth of `layer` with none and with all of the `unknown` time in it, the lower first.
    /// Before and after the start, if any run has an exact value, only such runs are used.
    fn estimate_layer_growth(&self, layer: Layer) -> Option<[f64; 2]> {
        let collect_bounds = |summaries: &[&RunSummary], bound_index: usize| -> Vec<f64> {
            let has_exact_value = summaries.iter().any(|summary| summary.is_layer_exact(layer));
            (summaries.iter().filter(|summary| !has_exact_value || summary.is_layer_exact(layer)))
                .filter_map(|summary| Some(summary.get_layer_bounds(layer)?[bound_index].as_f64()))
                .collect()
        };
        let [growth_without_unknown, growth_with_unknown] = [0, 1].map(|index| {
            compute_growth(
                &collect_bounds(&self.summaries_before, index),
                &collect_bounds(&self.summaries_after, index),
            )
        });
        let (first_growth, second_growth) = growth_without_unknown.zip(growth_with_unknown)?;
        Some([first_growth.min(second_growth), first_growth.max(second_growth)])
    }

    fn find_grown_activity(&self, measure: Measure, layer: Option<Layer>) -> Option<GrownActivity> {
        let is_measured = |activity: &&ActivityTotals| {
            measure != Measure::Queued || activity.activity_type.kind() != ActivityKind::Copy
        };
        let samples = [&self.summaries_before, &self.summaries_after];
        let mut values_by_name: BTreeMap<&Arc<str>, [Vec<Option<Seconds>>; 2]> = BTreeMap::new();
        for (sample_index, summaries) in samples.into_iter().enumerate() {
            for summary in summaries {
                for activity in summary.activities.iter().filter(is_measured) {
                    let seconds = get_layer_time(activity, layer).filter(|_| {
                        layer.is_none_or(|layer| summary.is_activity_layer_exact(activity, layer))
                    });
                    values_by_name.entry(&activity.name).or_default()[sample_index].push(seconds);
                }
            }
        }
        let growths = values_by_name.into_iter().map(|(name, mut values)| {
            let [values_before, values_after] = [0, 1].map(|sample_index| {
                // An activity that is new or rare counts as zero in the runs that lack it.
                values[sample_index].resize(samples[sample_index].len(), Some(Seconds::ZERO));
                values[sample_index]
                    .iter()
                    .flatten()
                    .map(|seconds| seconds.as_f64())
                    .collect::<Vec<_>>()
            });
            (Arc::clone(name), compute_growth(&values_before, &values_after))
        });
        self.find_largest_growth(growths, layer)
            .map(|(name, growth)| GrownActivity { name, by: growth.into() })
    }

    /// The candidate with the most growth, if that reaches `MIN_GROWTH_SHARE` of the growth of
    /// `scope`, or of the run if `scope` is `None`.
    fn find_largest_growth<T>(
        &self,
        candidates: impl IntoIterator<Item = (T, Option<f64>)>,
        scope: Option<Layer>,
    ) -> Option<(T, f64)> {
        let collect_totals = |summaries: &[&RunSummary]| -> Vec<f64> {
            summaries.iter().map(|summary| summary.layers.sum_known().as_f64()).collect()
        };
        let total_growth = match scope {
            Some(layer) => self.estimate_layer_growth(layer)?[1],
            None => compute_growth(
                &collect_totals(&self.summaries_before),
                &collect_totals(&self.summaries_after),
            )?,
        };
        (candidates.into_iter())
            .filter_map(|(candidate, growth)| Some((candidate, growth?)))
            .filter(|&(_, growth)| growth > 0.0 && growth >= MIN_GROWTH_SHARE * total_growth)
            .max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

/// The growth of the median, or of the 85th percentile if that is over four times as large.
fn compute_growth(values_before: &[f64], values_after: &[f64]) -> Option<f64> {
    let compute_shift = |quantile| {
        Some(
            compute_quantile(values_after.iter().copied(), quantile)?
                - compute_quantile(values_before.iter().copied(), quantile)?,
        )
    };
    let (median_shift, tail_shift) = (compute_shift(0.5)?, compute_shift(0.85)?);
    Some(if median_shift >= tail_shift / 4.0 { median_shift } else { tail_shift })
}

/// The time of `activity` in `layer`, or its wall-clock time if `layer` is `None`.
fn get_layer_time(activity: &ActivityTotals, layer: Option<Layer>) -> Option<Seconds> {
    let kind = activity.activity_type.kind();
    match layer {
        None => (!kind.is_container()).then_some(activity.wall),
        Some(Layer::Queued) => activity.queued,
        Some(Layer::Startup) => activity.startup,
        Some(Layer::Idle) => (kind == ActivityKind::Wait).then_some(activity.wall),
        Some(Layer::Work) => (kind.is_work() && activity.unknown.is_none()).then(|| {
            activity.wall
                - activity.queued.unwrap_or_default()
                - activity.startup.unwrap_or_default()
        }),
        Some(Layer::StartDelay | Layer::Overhead | Layer::Unknown) => None,
    }
}
