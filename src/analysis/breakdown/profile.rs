//! The merged state of a set of activities over time.

use super::sweep::{WeightedInterval, sweep_intervals};
use crate::model::{Interval, Layer, Seconds};

/// The state of an activity or a run. If several apply concurrently, the first variant has
/// precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ActivityState {
    Working,
    /// Not reported by the source. It may be work, so it has precedence over every wait.
    Unknown,
    /// Starting compute.
    Starting,
    /// Waiting for a Livy session.
    SparkQueue,
    /// Waiting for an integration runtime.
    RuntimeQueue,
    /// Waiting in a Copy's own queue.
    CopyQueue,
    /// Only control activities are running, or none.
    Idle,
    /// Outside the span of the activities.
    Overhead,
}

impl ActivityState {
    const BY_PRECEDENCE: [Self; 8] = [
        Self::Working,
        Self::Unknown,
        Self::Starting,
        Self::SparkQueue,
        Self::RuntimeQueue,
        Self::CopyQueue,
        Self::Idle,
        Self::Overhead,
    ];

    /// The layer that this state counts towards.
    pub fn layer(self) -> Layer {
        match self {
            Self::Unknown => Layer::Unknown,
            Self::Working => Layer::Work,
            Self::Starting => Layer::Startup,
            Self::SparkQueue | Self::RuntimeQueue | Self::CopyQueue => Layer::Queued,
            Self::Idle => Layer::Idle,
            Self::Overhead => Layer::Overhead,
        }
    }
}

/// An interval with one state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub interval: Interval,
    pub state: ActivityState,
}

/// Disjoint segments in ascending order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StateProfile(Vec<Segment>);

/// Where segments overlap, the state with the highest precedence is used.
impl FromIterator<Segment> for StateProfile {
    fn from_iter<I: IntoIterator<Item = Segment>>(segments: I) -> Self {
        let weighted_intervals = segments.into_iter().map(|Segment { interval, state }| {
            WeightedInterval { interval, counter_index: state as usize, amount: 1 }
        });
        let mut merged_segments: Vec<Segment> = Vec::new();
        for (interval, counts) in
            sweep_intervals::<{ ActivityState::BY_PRECEDENCE.len() }>(weighted_intervals)
        {
            let is_active = |state: &ActivityState| counts[*state as usize] > 0;
            let Some(state) = ActivityState::BY_PRECEDENCE.into_iter().find(is_active) else {
                continue;
            };
            match merged_segments.last_mut() {
                Some(last_segment)
                    if last_segment.state == state
                        && last_segment.interval.end == interval.start =>
                {
                    last_segment.interval.end = interval.end;
                }
                _ => merged_segments.push(Segment { interval, state }),
            }
        }
        Self(merged_segments)
    }
}

impl StateProfile {
    pub fn segments(&self) -> &[Segment] {
        &self.0
    }

    /// The intervals in `state`, in ascending order.
    pub fn iter_state_intervals(&self, state: ActivityState) -> impl Iterator<Item = Interval> {
        self.0.iter().filter(move |segment| segment.state == state).map(|segment| segment.interval)
    }

    /// The total time in `state`.
    pub fn sum_state_time(&self, state: ActivityState) -> Seconds {
        self.iter_state_intervals(state).map(Interval::duration).sum()
    }

    /// The intervals that count towards `layer`, in order.
    pub fn iter_layer_intervals(&self, layer: Layer) -> impl Iterator<Item = Interval> {
        let segments = self.0.iter().filter(move |segment| segment.state.layer() == layer);
        segments.map(|segment| segment.interval)
    }

    /// The total time in `layer`.
    pub fn sum_layer_time(&self, layer: Layer) -> Seconds {
        self.iter_layer_intervals(layer).map(Interval::duration).sum()
    }

    /// The total time of all segments.
    pub fn sum_total_time(&self) -> Seconds {
        self.0.iter().map(|segment| segment.interval.duration()).sum()
    }
}
