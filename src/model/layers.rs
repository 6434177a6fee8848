//! The layers that a run's time is divided into.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoEnumIterator, IntoStaticStr};

use super::Seconds;

/// Every second from a run's scheduled time (else its start) to its end belongs to exactly one.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Layer {
    /// The run was due and had not started.
    StartDelay,
    /// No work activity was working or starting, and at least one was queued.
    Queued,
    /// None was working, and at least one was starting compute.
    Startup,
    /// At least one work activity was working.
    Work,
    /// No work activity ran, between the first activity's start and the last one's end.
    Idle,
    /// The run had started but its first activity had not, or its last one had ended.
    Overhead,
    /// Time that cannot be assigned, because activities, outputs or Spark sessions are unavailable.
    Unknown,
}

/// Seconds by layer. A layer that cannot be known is `None`, never zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layers {
    pub start_delay: Option<Seconds>,
    pub queued: Option<Seconds>,
    pub startup: Option<Seconds>,
    pub work: Option<Seconds>,
    pub idle: Option<Seconds>,
    pub overhead: Option<Seconds>,
    pub unknown: Option<Seconds>,
}

impl Layers {
    pub fn get(mut self, layer: Layer) -> Option<Seconds> {
        *self.get_mut(layer)
    }

    #[must_use]
    pub fn with_layer(mut self, layer: Layer, seconds: Option<Seconds>) -> Self {
        *self.get_mut(layer) = seconds;
        self
    }

    /// Iterates over the known layers, in the order of [`Layer`].
    pub fn iter_known(self) -> impl Iterator<Item = (Layer, Seconds)> {
        Layer::iter().filter_map(move |layer| Some((layer, self.get(layer)?)))
    }

    pub fn sum_known(self) -> Seconds {
        self.iter_known().map(|(_, seconds)| seconds).sum()
    }

    fn get_mut(&mut self, layer: Layer) -> &mut Option<Seconds> {
        match layer {
            Layer::StartDelay => &mut self.start_delay,
            Layer::Queued => &mut self.queued,
            Layer::Startup => &mut self.startup,
            Layer::Work => &mut self.work,
            Layer::Idle => &mut self.idle,
            Layer::Overhead => &mut self.overhead,
            Layer::Unknown => &mut self.unknown,
        }
    }
}
