//! Finds the activity that grew against its baseline, and the layer of that growth.

use super::{ActivityEntry, RunAnalysis};
use crate::analysis::baseline::{
    ACTIVITY_LAYERS, MIN_GROWTH, MedianAndMad, compute_busy_time, get_summed_duration,
    get_summed_layer,
};
use crate::format::format_bound;
use crate::model::{Layer, Seconds};

/// The more specific explanation is used unless its growth is below this fraction of the other's.
const MIN_SPECIFIC_RATIO: f64 = 0.4;

/// An activity that took longer than its baseline.
#[derive(Clone, Copy)]
pub struct ActivityGrowth<'a> {
    pub entry: ActivityEntry<'a>,
    /// The layer of the activity that grew most.
    pub layer: Layer,
    /// The growth in wall-clock time.
    pub growth: Seconds,
}

/// One layer of an activity in this run and in the baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ActivityLayerComparison {
    /// `queued`, `startup` or `work`.
    pub layer: Layer,
    /// The mean per execution in this run.
    pub mean: Option<Seconds>,
    /// The mean per execution in the baseline.
    pub baseline_mean: Option<Seconds>,
    /// Whether more of this layer may be in the activity's `unknown` time.
    pub is_lower_bound: bool,
}

impl ActivityLayerComparison {
    /// `mean` as text: `2m 05s`, `at least 2m 05s` or `unknown`.
    pub fn format_mean(self) -> String {
        self.mean.map_or("unknown".into(), |mean| format_bound(mean, self.is_lower_bound))
    }
}

impl ActivityEntry<'_> {
    /// The mean time per execution in each of `ACTIVITY_LAYERS`, with its baseline value.
    pub fn compare_layers(self) -> [ActivityLayerComparison; 3] {
        let to_mean = |summed_time: Seconds, execution_count: u32| {
            summed_time.mul_f64(1.0 / f64::from(execution_count))
        };
        ACTIVITY_LAYERS.map(|layer| ActivityLayerComparison {
            layer,
            mean: self.sum_layer(layer).map(|time| to_mean(time, self.totals.executions)),
            baseline_mean: (self.baseline).and_then(|baseline| {
                Some(to_mean(baseline.get_layer(layer)?.median, baseline.execution_count))
            }),
            is_lower_bound: self.totals.get_cumulative_unknown().is_some()
                && (layer != Layer::Queued
                    || self.group.executions.iter().any(|execution| !execution.is_queue_known())),
        })
    }

    /// The known time in `layer`, summed over executions. Work includes a Copy's unreported queue.
    pub(super) fn sum_layer(self, layer: Layer) -> Option<Seconds> {
        let get_known_time = |layer| get_summed_layer(self.totals, layer).unwrap_or_default();
        let unknown_time = self.totals.get_cumulative_unknown();
        match layer {
            Layer::Unknown => unknown_time,
            Layer::Work => {
                let wait_time = get_known_time(Layer::Queued) + get_known_time(Layer::Startup);
                let work_time =
                    get_summed_duration(self.totals) - wait_time - unknown_time.unwrap_or_default();
                (unknown_time.is_none() || work_time > Seconds::ZERO).then_some(work_time)
            }
            _ => get_summed_layer(self.totals, layer),
        }
    }

    /// The layer with the largest excess over its baseline, or the largest layer if there is no
    /// baseline. It is `unknown` if this run or the baseline lacks the data to decide.
    fn find_main_layer(self) -> Layer {
        let get_baseline_median = |layer| Some(self.baseline?.get_layer(layer)?.median);
        let baseline_duration = self.baseline.map_or_default(|baseline| baseline.duration.median);
        // A layer whose baseline value is unknown was at most `baseline_duration`.
        let compute_excess = |layer| {
            Some((
                self.sum_layer(layer)? - get_baseline_median(layer).unwrap_or(baseline_duration),
                layer,
            ))
        };
        let Some((growth, layer)) = ACTIVITY_LAYERS.into_iter().filter_map(compute_excess).max()
        else {
            return Layer::Unknown;
        };
        let is_supported = match self.totals.get_cumulative_unknown() {
            Some(_) => growth > (get_summed_duration(self.totals) - baseline_duration).mul_f64(0.5),
            None => growth > Seconds::ZERO || get_baseline_median(Layer::Work).is_some(),
        };
        if is_supported { layer } else { Layer::Unknown }
    }
}

impl RunAnalysis<'_> {
    /// The work activity whose growth had the largest effect on the run, if any grew.
    pub fn find_main_growth(&self) -> Option<ActivityGrowth<'_>> {
        let baseline_busy_time = self.context.baseline.busy_time?;
        let has_busy_growth =
            baseline_busy_time.compute_growth(compute_busy_time(&self.summary)?).is_some();
        let iter_work_entries = || self.iter_entries().filter(|entry| entry.group.kind().is_work());
        let compute_score = |candidate: &ActivityGrowth| match self.is_critical(candidate.entry) {
            true => candidate.growth,
            false => candidate.growth.mul_f64(0.5),
        };
        // A new or renamed activity counts only if the run's busy time grew.
        let execution_growth = iter_work_entries()
            .filter(|entry| has_busy_growth || entry.baseline.is_some())
            .filter_map(find_execution_growth)
            .max_by_key(compute_score);
        // Lower parallelism shows only in wall-clock time. That also grows for every member of a
        // loop in which another member is slower, so `execution_growth` takes precedence.
        let wall_time_growths = iter_work_entries().filter_map(|entry| {
            let baseline_wall_time = entry.baseline?.wall_time;
            let excess = has_busy_growth.then_some(entry.totals.wall - baseline_wall_time.median);
            let growth = baseline_wall_time.compute_growth(entry.totals.wall).or(excess)?;
            (growth > Seconds::ZERO).then(|| ActivityGrowth {
                entry,
                layer: entry.find_main_layer(),
                growth,
            })
        });
        match (execution_growth, wall_time_growths.max_by_key(compute_score)) {
            (Some(execution_growth), Some(wall_time_growth))
                if compute_score(&execution_growth)
                    < compute_score(&wall_time_growth).mul_f64(MIN_SPECIFIC_RATIO) =>
            {
                let layer = wall_time_growth
                    .entry
                    .sum_layer(Layer::Unknown)
                    .map_or(Layer::Work, |_| Layer::Unknown);
                Some(ActivityGrowth { layer, ..wall_time_growth })
            }
            (execution_growth, wall_time_growth) => execution_growth.or(wall_time_growth),
        }
    }
}

/// The growth of an activity whose executions took longer, in total or in one layer.
fn find_execution_growth(entry: ActivityEntry) -> Option<ActivityGrowth> {
    let baseline_duration = entry.baseline.map_or(MedianAndMad::ZERO, |baseline| baseline.duration);
    let total_growth = (baseline_duration.compute_growth(get_summed_duration(entry.totals)))
        .map(|growth| (growth, entry.find_main_layer()));
    let layer_growths = ACTIVITY_LAYERS.into_iter().filter_map(|layer| {
        Some((
            entry
                .baseline?
                .get_layer(layer)?
                .compute_growth(get_summed_layer(entry.totals, layer)?)?,
            layer,
        ))
    });
    let (summed_time, layer) = match (layer_growths.max(), total_growth) {
        (Some(layer_growth), Some(total_growth))
            if layer_growth.0 < total_growth.0.mul_f64(MIN_SPECIFIC_RATIO) =>
        {
            total_growth
        }
        (layer_growth, total_growth) => layer_growth.or(total_growth)?,
    };
    let growth = entry.to_wall_time(summed_time);
    (growth >= MIN_GROWTH).then_some(ActivityGrowth { entry, layer, growth })
}
