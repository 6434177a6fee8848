//! Finds the layers and activities that explain a run's duration.

use std::cmp::Reverse;

use serde::Serialize;

use super::{ActivityEntry, IdleTime, RunAnalysis};
use crate::analysis::baseline::compute_busy_time;
use crate::model::{Layer, Seconds};

/// Growth is a cause if it reaches this fraction of the run, or `MIN_CAUSE_GROWTH`.
const MIN_CAUSE_RATIO: f64 = 0.05;
const MIN_CAUSE_GROWTH: Seconds = Seconds::from_minutes(2);

/// Why a layer is reported as the cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CauseBasis {
    /// The layer grew against the baseline.
    Grew,
    /// No layer grew, so the largest is reported.
    Usual,
    /// There is no baseline, so the largest layer is reported.
    Largest,
}

/// A layer, and the activity that is responsible for it.
#[derive(Clone, Copy)]
pub struct LayerCause<'a> {
    pub basis: CauseBasis,
    pub layer: Layer,
    /// The growth of `layer` if `basis` is `Grew`, or else its length.
    pub seconds: Seconds,
    /// The work activity, if `layer` is part of one.
    pub work_activity: Option<ActivityEntry<'a>>,
    /// The source of the idle time, if `layer` is `idle`.
    pub idle_time: Option<IdleTime<'a>>,
}

impl<'a> LayerCause<'a> {
    /// The activity to report; `None` for a start delay and for overhead.
    pub fn get_entry(&self) -> Option<ActivityEntry<'a>> {
        self.work_activity.or(self.idle_time.map(|idle_time| idle_time.entry))
    }
}

impl RunAnalysis<'_> {
    /// The layers that grew, largest growth first, or else the largest layer. It is empty if no
    /// layer is known.
    pub(super) fn find_causes(&self) -> Vec<LayerCause<'_>> {
        let threshold =
            MIN_CAUSE_GROWTH.min(self.get_layers().sum_known().mul_f64(MIN_CAUSE_RATIO));
        let run_layers = [Layer::StartDelay, Layer::Idle, Layer::Overhead];
        let causes = run_layers
            .into_iter()
            .filter_map(|layer| self.find_layer_cause(layer))
            .chain(self.find_work_cause());
        let mut causes: Vec<_> = causes.filter(|cause| cause.seconds >= threshold).collect();
        causes.sort_by_key(|cause| Reverse(cause.seconds));
        if causes.is_empty() { Vec::from_iter(self.find_largest_layer()) } else { causes }
    }

    /// The excess of `layer` over its baseline, if it reaches the growth threshold.
    pub fn compute_layer_growth(&self, layer: Layer) -> Option<Seconds> {
        self.context.baseline.get_layer(layer)?.compute_growth(self.get_layers().get(layer)?)
    }

    fn find_layer_cause(&self, layer: Layer) -> Option<LayerCause<'_>> {
        let seconds = self.compute_layer_growth(layer)?;
        let idle_times = (layer == Layer::Idle).then(|| self.attribute_idle_time());
        let idle_time =
            idle_times.into_iter().flatten().max_by_key(|idle_time| idle_time.compute_excess());
        Some(LayerCause { basis: CauseBasis::Grew, layer, seconds, work_activity: None, idle_time })
    }

    fn find_work_cause(&self) -> Option<LayerCause<'_>> {
        let growth = self.find_main_growth()?;
        let (baseline_busy_time, busy_time) =
            (self.context.baseline.busy_time?, compute_busy_time(&self.summary)?);
        let seconds = match baseline_busy_time.compute_growth(busy_time) {
            // Many activities may each have grown slightly; the reported one represents them all.
            Some(busy_growth) => busy_growth,
            None if self.is_critical(growth.entry) => growth.growth,
            None => return None,
        };
        let work_activity = Some(growth.entry);
        Some(LayerCause {
            basis: CauseBasis::Grew,
            layer: growth.layer,
            seconds,
            work_activity,
            idle_time: None,
        })
    }

    fn find_largest_layer(&self) -> Option<LayerCause<'_>> {
        let known_layers =
            self.get_layers().iter_known().filter(|&(_, seconds)| seconds > Seconds::ZERO);
        let (layer, seconds) = known_layers.max_by_key(|&(_, seconds)| seconds)?;
        let has_baseline = self.context.baseline.has_detail() && self.timeline.span.is_some();
        Some(LayerCause {
            basis: if has_baseline { CauseBasis::Usual } else { CauseBasis::Largest },
            layer,
            seconds,
            work_activity: self.find_top_activity(layer),
            idle_time: (layer == Layer::Idle)
                .then(|| self.attribute_idle_time().first().copied())
                .flatten(),
        })
    }

    /// The work activity with the most time in `layer`. Those on the critical path count double.
    pub fn find_top_activity(&self, layer: Layer) -> Option<ActivityEntry<'_>> {
        let work_entries = self.iter_entries().filter(|entry| entry.group.kind().is_work());
        let scored_entries = work_entries.map(|entry| {
            let summed_time = match layer {
                Layer::Queued | Layer::Startup | Layer::Work | Layer::Unknown => {
                    entry.sum_layer(layer)
                }
                _ => Some(entry.group.profile.sum_layer_time(layer)),
            };
            let summed_time = summed_time.unwrap_or_default();
            let weight = if self.is_critical(entry) { 1.0 } else { 0.5 };
            ((entry.to_wall_time(summed_time).mul_f64(weight), summed_time), entry)
        });
        let scored_entries =
            scored_entries.filter(|&((_, summed_time), _)| summed_time > Seconds::ZERO);
        scored_entries.max_by_key(|&(time, _)| time).map(|(_, entry)| entry)
    }
}
