//! Aggregates of a run's activities, small enough to store for every run.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoStaticStr};

use super::{ActivityType, CostExclusions, CuSeconds, Layer, Layers, Seconds};

/// The values of one run that baselines, reports and pages use without decoding its detail.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunSummary {
    /// The layers from its start to its end. The start delay belongs to the run itself.
    pub layers: Layers,
    /// From the first activity's start to the last one's end.
    pub span: Seconds,
    /// The part of the `queued` layer spent waiting for Spark or a runtime, excluding Copy queues.
    pub compute_queued: Option<Seconds>,
    /// Whether every session and its history was readable, so that `startup` is exact.
    pub startup_known: bool,
    pub cost: Cost,
    /// Whether any activity's last attempt failed.
    pub has_failed_activity: bool,
    /// One entry for each activity name, in order of first start.
    pub activities: Vec<ActivityTotals>,
}

impl RunSummary {
    /// Computes idle time divided by `span`. `None` if `span` is zero.
    pub fn compute_idle_share(&self) -> Option<f64> {
        self.layers.idle?.divide_by(self.span)
    }

    /// Whether the value of `layer` is exact. Otherwise more of it may be in `unknown`.
    pub fn is_layer_exact(&self, layer: Layer) -> bool {
        match layer {
            Layer::Queued => self.compute_queued.is_some(),
            Layer::Startup | Layer::Work => self.startup_known,
            Layer::Unknown => false,
            Layer::StartDelay | Layer::Idle | Layer::Overhead => true,
        }
    }

    /// As [`Self::is_layer_exact`], for the time of `activity`, one of its `activities`.
    pub fn is_activity_layer_exact(&self, activity: &ActivityTotals, layer: Layer) -> bool {
        !activity.activity_type.kind().is_spark() || self.is_layer_exact(layer)
    }

    /// The minimum and maximum of the true time in `layer`. None if the run has no activities.
    pub fn get_layer_bounds(&self, layer: Layer) -> Option<[Seconds; 2]> {
        if self.is_layer_exact(layer) {
            return self.layers.get(layer).map(|seconds| [seconds; 2]);
        }
        self.layers.idle?;
        // Stored summaries from earlier versions have an unread session's time in `work`.
        let has_unknown =
            self.activities.iter().any(|totals| totals.get_cumulative_unknown().is_some());
        let legacy_unsplit_work = self.layers.work.filter(|_| !self.startup_known && !has_unknown);
        let minimum = self
            .layers
            .get(layer)
            .filter(|_| layer != Layer::Work || legacy_unsplit_work.is_none());
        let maximum =
            [minimum, legacy_unsplit_work, self.layers.unknown].into_iter().flatten().sum();
        Some([minimum.unwrap_or_default(), maximum])
    }
}

/// The fields of a [`RunSummary`] that are cheap to decode for many runs.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
pub struct RunTotals {
    pub layers: Layers,
    pub cost: Cost,
}

/// All the executions of one activity name in one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ActivityTotals {
    pub name: Arc<str>,
    #[serde(rename = "type")]
    pub activity_type: ActivityType,
    /// The number of executions, including iterations and retries.
    pub executions: u32,
    /// From the run's start to its first start.
    pub offset: Seconds,
    /// The time in which at least one execution ran.
    pub wall: Seconds,
    /// The part of `wall` in which none worked or started and one was queued.
    pub queued: Option<Seconds>,
    /// The part of `wall` in which none worked and one was starting compute.
    pub startup: Option<Seconds>,
    /// The part of `wall` in the `unknown` layer, if there is any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unknown: Option<Seconds>,
    /// Rows copied.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    /// The sums over its executions, present only if they overlapped and so exceed `wall`.
    #[serde(rename = "summed", skip_serializing_if = "Option::is_none")]
    pub cumulative: Option<CumulativeDurations>,
}

impl ActivityTotals {
    /// Returns the sum of its executions' time in the `unknown` layer, if there is any.
    pub fn get_cumulative_unknown(&self) -> Option<Seconds> {
        self.cumulative.map_or(self.unknown, |cumulative| cumulative.unknown)
    }
}

/// The sums of the durations of overlapping executions.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct CumulativeDurations {
    pub duration: Seconds,
    pub queued: Option<Seconds>,
    pub startup: Option<Seconds>,
    /// Time in the `unknown` layer, if there is any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unknown: Option<Seconds>,
}

/// The billing meters of a pipeline.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Meter {
    /// Copies, by throughput units and minutes.
    DataMovement,
    /// Every other activity, billed for each execution.
    Orchestration,
}

/// An estimate of the capacity that Fabric bills the pipeline itself for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cost {
    /// See [`Meter::DataMovement`]. `None` if there were copies and none reported its usage.
    pub data_movement: Option<CuSeconds>,
    /// See [`Meter::Orchestration`].
    pub orchestration: CuSeconds,
    /// The part of `data_movement` that is billed for time beyond the copies' actual durations.
    pub rounding_waste: Option<CuSeconds>,
    /// What the estimate excludes. Stored summaries from earlier versions do not have it.
    #[serde(default)]
    pub exclusions: Option<CostExclusions>,
}
