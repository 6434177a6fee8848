//! The median duration, layers and activity times of a pipeline's baseline runs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use strum::IntoEnumIterator;

use super::{BaselineRuns, MedianAndMad, OpenRegression};
use crate::analysis::regression::Measure;
use crate::analysis::stats::compute_median;
use crate::model::{
    ActivityKind, ActivityTotals, Interval, Layer, Layers, Run, RunSummary, Seconds, StoredRun,
};

/// The layers that a work activity's time is split into.
pub(crate) const ACTIVITY_LAYERS: [Layer; 3] = [Layer::Queued, Layer::Startup, Layer::Work];

/// The medians of a pipeline's baseline runs. Each uses only the runs in which its value is known.
#[derive(Clone, Debug, Default)]
pub struct Baseline {
    /// The number of baseline runs.
    pub run_count: usize,
    /// From the first run's start to the last run's start.
    pub period: Option<Interval>,
    /// See [`BaselineRuns::slower_since`].
    pub slower_since: Option<Timestamp>,
    /// Whether `slower_since` and the medians of regressed measures are the detector's.
    pub is_from_detector: bool,
    pub duration: Option<MedianAndMad>,
    /// The time in which any work activity ran. It is known even without activity outputs.
    pub(crate) busy_time: Option<MedianAndMad>,
    layers: BTreeMap<Layer, MedianAndMad>,
    activities: HashMap<Arc<str>, ActivityBaseline>,
}

/// The medians of one activity name.
#[derive(Clone, Debug)]
pub struct ActivityBaseline {
    /// The wall-clock time in which at least one execution ran.
    pub wall_time: MedianAndMad,
    /// Executions per run.
    pub execution_count: u32,
    /// Rows copied per run.
    pub row_count: Option<u64>,
    /// The sum of the executions' durations.
    pub(crate) duration: MedianAndMad,
    layers: BTreeMap<Layer, MedianAndMad>,
}

impl Baseline {
    /// Computes the medians of `selection`. `summaries` belong to its runs or to fallback runs.
    pub fn new(selection: &BaselineRuns, summaries: &[RunSummary]) -> Self {
        let runs = &selection.runs;
        let compute_layer = |layer| match layer {
            Layer::StartDelay => {
                MedianAndMad::from_values(runs.iter().filter_map(Run::start_delay))
            }
            _ => {
                let exact_summaries =
                    summaries.iter().filter(|summary| summary.is_layer_exact(layer));
                MedianAndMad::from_values(
                    exact_summaries.filter_map(|summary| summary.layers.get(layer)),
                )
            }
        };
        let mut samples_by_name: HashMap<_, Vec<_>> = HashMap::new();
        for summary in summaries {
            for totals in &summary.activities {
                samples_by_name.entry(totals.name.clone()).or_default().push((totals, summary));
            }
        }
        let iter_starts = || runs.iter().filter_map(|run| run.start);
        let mut baseline = Self {
            run_count: runs.len().max(summaries.len()),
            period: iter_starts()
                .min()
                .zip(iter_starts().max())
                .map(|(start, end)| Interval::new(start, end)),
            slower_since: selection.slower_since,
            is_from_detector: !selection.regressions.is_empty(),
            duration: MedianAndMad::from_values(runs.iter().filter_map(Run::duration)),
            busy_time: MedianAndMad::from_values(summaries.iter().filter_map(compute_busy_time)),
            layers: Layer::iter()
                .filter_map(|layer| Some((layer, compute_layer(layer)?)))
                .collect(),
            activities: (samples_by_name.into_iter())
                .filter_map(|(name, samples)| {
                    Some((name, ActivityBaseline::from_samples(&samples)?))
                })
                .collect(),
        };
        for &regression in &selection.regressions {
            baseline.apply_regression(regression);
        }
        baseline
    }

    /// Replaces the displayed median of the regressed measure with the detector's.
    fn apply_regression(
        &mut self,
        OpenRegression { measure, baseline_median, .. }: OpenRegression,
    ) {
        let stats = match measure.layer() {
            // The `queued` measure excludes Copy queues, so it is not the median of the layer.
            _ if measure == Measure::Queued => return,
            Some(layer) => {
                self.layers.entry(layer).or_insert(MedianAndMad::from_median(baseline_median))
            }
            None => self.duration.get_or_insert(MedianAndMad::from_median(baseline_median)),
        };
        stats.median = baseline_median;
    }

    /// Whether enough baseline runs have detail to compare activities.
    pub fn has_detail(&self) -> bool {
        self.busy_time.is_some()
    }

    pub fn get_layer(&self, layer: Layer) -> Option<MedianAndMad> {
        self.layers.get(&layer).copied()
    }

    /// The layer of `stored_run` with the largest significant growth. It is `unknown` if most
    /// growth is in time that cannot be assigned to a layer.
    pub fn find_grown_layer(&self, stored_run: &StoredRun) -> Option<Layer> {
        let summary = stored_run.summary.as_ref();
        let get_growth = |layer| {
            let minimum = match layer {
                Layer::StartDelay => stored_run.run.start_delay()?,
                _ => summary?.get_layer_bounds(layer)?[0],
            };
            self.get_layer(layer)?.compute_growth(minimum)
        };
        let unassigned_growth =
            summary.filter(|summary| !summary.startup_known).and_then(|summary| {
                let assigned_growth = ACTIVITY_LAYERS.into_iter().filter_map(get_growth).sum();
                Some((
                    self.busy_time?.compute_growth(compute_busy_time(summary)?)? - assigned_growth,
                    Layer::Unknown,
                ))
            });
        let layer_growths = Layer::iter().filter_map(|layer| Some((get_growth(layer)?, layer)));
        layer_growths.chain(unassigned_growth).max().map(|(_, layer)| layer)
    }

    /// The median of each layer. Their sum can differ from the median duration.
    pub fn get_layer_medians(&self) -> Layers {
        (self.layers.iter()).fold(Layers::default(), |layers, (&layer, stats)| {
            layers.with_layer(layer, Some(stats.median))
        })
    }

    /// `None` for an activity that is new or rarely runs.
    pub fn get_activity(&self, name: &str) -> Option<&ActivityBaseline> {
        self.activities.get(name)
    }
}

impl ActivityBaseline {
    /// `samples` pairs the activity's totals in each run with that run's summary.
    fn from_samples(samples: &[(&ActivityTotals, &RunSummary)]) -> Option<Self> {
        let iter_totals = || samples.iter().map(|&(totals, _)| totals);
        let compute_layer = |layer| {
            let values = (samples.iter())
                .filter(|(totals, summary)| summary.is_activity_layer_exact(totals, layer))
                .filter_map(|(totals, _)| get_summed_layer(totals, layer));
            Some((layer, MedianAndMad::from_values(values)?))
        };
        let row_counts = iter_totals().filter_map(|totals| Some(totals.rows? as f64));
        Some(Self {
            wall_time: MedianAndMad::from_values(iter_totals().map(|totals| totals.wall))?,
            execution_count: compute_median(iter_totals().map(|totals| totals.executions))?.round()
                as u32,
            row_count: compute_median(row_counts).map(|rows| rows as u64),
            duration: MedianAndMad::from_values(iter_totals().map(get_summed_duration))?,
            layers: ACTIVITY_LAYERS.into_iter().filter_map(compute_layer).collect(),
        })
    }

    /// The median time in `layer`, summed over the activity's executions.
    pub(crate) fn get_layer(&self, layer: Layer) -> Option<MedianAndMad> {
        self.layers.get(&layer).copied()
    }
}

/// The sum of the durations of an activity's executions.
pub(crate) fn get_summed_duration(totals: &ActivityTotals) -> Seconds {
    totals.cumulative.map_or(totals.wall, |cumulative| cumulative.duration)
}

/// An activity's time in one of [`ACTIVITY_LAYERS`], summed over its executions. It is a lower
/// bound if some of the activity's time is `unknown`.
pub(crate) fn get_summed_layer(totals: &ActivityTotals, layer: Layer) -> Option<Seconds> {
    let (queued_time, startup_time) = (totals.cumulative)
        .map_or((totals.queued, totals.startup), |cumulative| {
            (cumulative.queued, cumulative.startup)
        });
    match layer {
        Layer::Queued => queued_time,
        Layer::Startup => startup_time,
        // A Copy that reports no queue time can still be compared by its remaining time.
        _ if totals.activity_type.kind() == ActivityKind::Copy => {
            Some(get_summed_duration(totals) - queued_time.unwrap_or_default() - startup_time?)
        }
        _ => {
            let unknown_time = totals.get_cumulative_unknown().unwrap_or_default();
            Some(get_summed_duration(totals) - queued_time? - startup_time? - unknown_time)
        }
    }
}

/// The time in which at least one work activity ran.
pub(crate) fn compute_busy_time(summary: &RunSummary) -> Option<Seconds> {
    Some(summary.span - summary.layers.idle?)
}
