//! The detector's input for one run.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumCount, EnumIter, IntoStaticStr};

use super::{to_day_number, to_hour_number};
use crate::model::{Layer, Run, RunStatus, RunSummary, Seconds, StoredRun, Trigger};

/// A slowdown of fewer seconds is not reported.
pub(super) const MIN_SLOWDOWN_SECONDS: f64 = 30.0;

/// A quantity of a run that can regress.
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
    EnumCount,
    EnumIter,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Measure {
    /// From a run's start to its end.
    Duration,
    /// From the scheduled time to the start.
    StartDelay,
    /// The time with no work activity running.
    Idle,
    /// The waits for Spark and runtimes. Copy queues are excluded, as Fabric may redefine them.
    Queued,
    /// The time spent starting compute.
    Startup,
}

impl Measure {
    /// The corresponding layer; `None` for the duration, which spans several.
    pub fn layer(self) -> Option<Layer> {
        match self {
            Self::Duration => None,
            Self::StartDelay => Some(Layer::StartDelay),
            Self::Idle => Some(Layer::Idle),
            Self::Queued => Some(Layer::Queued),
            Self::Startup => Some(Layer::Startup),
        }
    }

    /// The logarithm of `value`. Waits can be 0, so they are offset first.
    pub(super) fn to_log_scale(self, value: Seconds) -> f64 {
        match self {
            Self::Duration => value.as_f64().max(1.0).ln(),
            _ => (value.as_f64() + MIN_SLOWDOWN_SECONDS).ln(),
        }
    }
}

/// The measures of one completed run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    /// When the run ended.
    pub end: Timestamp,
    /// The day number of the scheduled time, or else of the start.
    pub(super) day: i64,
    /// The hour of the week of that instant, from Monday 00:00 UTC.
    pub(super) hour: u8,
    pub(super) trigger: Trigger,
    values: [Option<Seconds>; Measure::COUNT],
}

impl Sample {
    pub fn from_stored_run(stored_run: &StoredRun) -> Option<Self> {
        Self::new(&stored_run.run, stored_run.summary.as_ref())
    }

    /// `None` unless `run` completed.
    pub fn new(run: &Run, summary: Option<&RunSummary>) -> Option<Self> {
        let interval = run.interval().filter(|_| run.status == RunStatus::Completed)?;
        let scheduled_at = run.scheduled.unwrap_or(interval.start);
        Some(Self {
            end: interval.end,
            day: to_day_number(scheduled_at),
            hour: to_hour_number(scheduled_at).rem_euclid(7 * 24) as u8,
            trigger: run.trigger,
            values: [
                Some(interval.duration()),
                run.start_delay(),
                summary.and_then(|summary| summary.layers.idle),
                summary.and_then(|summary| summary.compute_queued),
                summary
                    .and_then(|summary| summary.layers.startup.filter(|_| summary.startup_known)),
            ],
        })
    }

    /// `None` if the run's value of `measure` is unknown.
    pub fn get_value(&self, measure: Measure) -> Option<Seconds> {
        self.values[measure as usize]
    }
}
