//! One run of a pipeline.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use super::{Interval, Layer, Layers, PipelineId, PipelineKey, RunId, RunSummary, Seconds};

/// A run's status. An unrecognized Fabric status maps to `InProgress`, since it may not be
/// terminal.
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
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RunStatus {
    /// Accepted. Its start time, if it has one, may still change.
    NotStarted,
    InProgress,
    /// Succeeded, although some of its activities may have failed.
    Completed,
    Failed,
    /// It may have no end time.
    Cancelled,
    /// Skipped, because another run of the pipeline was in progress.
    Deduped,
}

impl RunStatus {
    pub fn is_terminal(self) -> bool {
        !matches!(self, Self::NotStarted | Self::InProgress)
    }

    /// Whether the run completed or failed, so that histograms observe its durations.
    pub fn is_measured(self) -> bool {
        matches!(self, Self::Completed | Self::Failed)
    }
}

/// What started a run.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, EnumString, IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Trigger {
    /// A schedule. Fabric may also report event triggers as scheduled.
    Scheduled,
    /// A user, an API call or a parent pipeline.
    Manual,
    /// Missing or unrecognized.
    Unknown,
}

/// One job instance of a pipeline, merged from one or more observations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Run {
    /// The job instance id, which is also the pipeline run id.
    pub id: RunId,
    /// The item that ran.
    pub pipeline: PipelineId,
    pub status: RunStatus,
    pub trigger: Trigger,
    /// The scheduled start time. Set only for a scheduled run.
    pub scheduled: Option<Timestamp>,
    pub start: Option<Timestamp>,
    /// Set only for a terminal run.
    pub end: Option<Timestamp>,
}

impl Run {
    /// The range from `start` to `end`, if both are known and in order.
    pub fn interval(&self) -> Option<Interval> {
        let (start, end) = (self.start?, self.end?);
        (start <= end).then_some(Interval { start, end })
    }

    /// End minus start.
    pub fn duration(&self) -> Option<Seconds> {
        self.interval().map(Interval::duration)
    }

    /// `start` minus `scheduled`, at least zero. `None` while the status is `NotStarted`.
    pub fn start_delay(&self) -> Option<Seconds> {
        let start = self.start.filter(|_| self.status != RunStatus::NotStarted)?;
        Some(Seconds::between(self.scheduled?, start))
    }

    /// Merges two observations of one run. The one with the more advanced status takes precedence,
    /// and the other supplies its missing fields. A terminal status never changes.
    #[must_use]
    pub fn merge(self, later_run: Self) -> Self {
        let should_keep_status = self.status.is_terminal() || self.status > later_run.status;
        let (primary_run, secondary_run) =
            if should_keep_status { (self, later_run) } else { (later_run, self) };
        // The start time of a `NotStarted` run is a placeholder that can change.
        let confirmed_start =
            secondary_run.start.filter(|_| secondary_run.status != RunStatus::NotStarted);
        Self {
            trigger: if primary_run.trigger == Trigger::Unknown {
                secondary_run.trigger
            } else {
                primary_run.trigger
            },
            scheduled: primary_run.scheduled.or(secondary_run.scheduled),
            start: primary_run.start.or(confirmed_start),
            end: primary_run.end.or(secondary_run.end),
            ..primary_run
        }
    }
}

/// The ingestion progress of a run. It never moves backwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum IngestState {
    /// Not terminal. Any stored detail is provisional.
    Active,
    /// Terminal, and its activities have not been fetched.
    #[serde(rename = "finished")]
    #[strum(serialize = "finished")]
    AwaitingDetail,
    /// Its activities are stored.
    #[serde(rename = "detailed")]
    #[strum(serialize = "detailed")]
    DetailStored,
    /// Its activities were unavailable, or the run is too old for them to be fetched.
    DetailMissing,
}

/// A run with its state in the ledger.
#[derive(Clone, Debug, PartialEq)]
pub struct StoredRun {
    pub run: Run,
    pub key: PipelineKey,
    pub ingest_state: IngestState,
    /// Whether it is included in the counters. A run that ended before `counting_from` is not.
    pub is_counted: bool,
    /// Whether its scheduled time is still unresolved.
    pub awaits_schedule: bool,
    /// `None` until its activities are fetched.
    pub summary: Option<RunSummary>,
}

impl StoredRun {
    /// Computes the layers from the scheduled time to the end. Without a summary, the entire
    /// duration is in the `unknown` layer.
    pub fn compute_layers(&self) -> Layers {
        let run_layers = match &self.summary {
            Some(summary) => summary.layers,
            None => Layers::default().with_layer(Layer::Unknown, self.run.duration()),
        };
        run_layers.with_layer(Layer::StartDelay, self.run.start_delay())
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;

    fn build_run(status: RunStatus, start: i64, end: Option<i64>) -> Run {
        let to_timestamp = |second| Timestamp::from_second(second).unwrap();
        Run {
            id: RunId(Uuid::nil()),
            pipeline: PipelineId(Uuid::nil()),
            status,
            trigger: Trigger::Manual,
            scheduled: None,
            start: Some(to_timestamp(start)),
            end: end.map(to_timestamp),
        }
    }

    #[test]
    fn merge_prefers_terminal_observation_over_stale_one() {
        let stale_run = build_run(RunStatus::NotStarted, 10, None);
        let completed_run = build_run(RunStatus::Completed, 12, Some(60));
        assert_eq!(stale_run.merge(completed_run), completed_run);
        assert_eq!(completed_run.merge(stale_run), completed_run);
    }

    #[test]
    fn merge_keeps_first_terminal_status() {
        let failed_run = build_run(RunStatus::Failed, 12, Some(60));
        assert_eq!(failed_run.merge(build_run(RunStatus::Cancelled, 13, Some(70))), failed_run);
    }

    #[test]
    fn duration_is_none_when_end_precedes_start() {
        assert_eq!(build_run(RunStatus::Completed, 60, Some(12)).duration(), None);
    }
}
