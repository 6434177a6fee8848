//! The result of an evaluation, which metrics and pages read.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Measure, Percentiles, RegressionCause, RegressionPeriod, State, Status};
use crate::model::{Diagnostic, PipelineKey, Seconds, WorkspaceId};

/// The age at which a snapshot's deadline states expire. The Prometheus rules apply the same limit
/// to `fabric_exporter_snapshot_timestamp_seconds`.
const MAX_SNAPSHOT_AGE: Seconds = Seconds::from_minutes(5);

/// The status of every deadline and every pipeline's regressions at one instant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AlertSnapshot {
    /// The time of the last successful evaluation, if there has been one.
    pub evaluated_at: Option<Timestamp>,
    /// One entry per deadline and pipeline, sorted by the three labels, which are unique.
    pub deadlines: Vec<DeadlineStatus>,
    /// The pipelines that the detector has processed. The `Arc` is replaced only on a change.
    pub regressions: Arc<BTreeMap<PipelineKey, Arc<Regressions>>>,
    /// Whether the detector has more history to process than fitted in one batch.
    pub is_catching_up: bool,
    /// The failure of the whole evaluation, or the first failure of one pipeline in it.
    pub diagnostic: Option<Diagnostic>,
}

impl AlertSnapshot {
    /// Returns this snapshot, or, if it is older than [`MAX_SNAPSHOT_AGE`] at `now`, a copy in
    /// which every deadline is `unknown`. A stalled evaluator must not leave a deadline `met`.
    pub fn expire_if_stale(self: Arc<Self>, now: Timestamp) -> Arc<Self> {
        let is_stale = |&evaluated_at: &Timestamp| evaluated_at + MAX_SNAPSHOT_AGE < now;
        let Some(evaluated_at) = self.evaluated_at.filter(is_stale) else { return self };
        let message = format!("Alerts have not been evaluated since {evaluated_at:.0}");
        let mut expired_snapshot = Arc::unwrap_or_clone(self);
        // The windows are kept, so that `urgent_from` does not move.
        for DeadlineStatus { status, .. } in &mut expired_snapshot.deadlines {
            (status.state, status.predicted_finish) = (State::Unknown, None);
            status.reason = format!("{message}.");
        }
        let hint = "Check the log and the disk of storage.path, then restart the exporter";
        expired_snapshot
            .diagnostic
            .get_or_insert(Diagnostic { cause: message, remedy: hint.to_owned() });
        Arc::new(expired_snapshot)
    }
}

/// One deadline of one pipeline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DeadlineStatus {
    /// The workspace's label, or the configured pattern unless that matches exactly one workspace.
    pub workspace: String,
    /// The pipeline's label, or the configured pattern if that matches no pipeline.
    pub pipeline: String,
    pub deadline: String,
    pub workspace_id: Option<WorkspaceId>,
    #[serde(skip)]
    pub key: Option<PipelineKey>,
    #[serde(flatten)]
    pub status: Status,
}

/// The detector's result for one pipeline.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Regressions {
    /// The measures that at least one run has a value for, in the order of [`Measure`].
    pub measures: Vec<MeasureStatus>,
}

impl Regressions {
    pub fn get_measure(&self, measure: Measure) -> Option<&MeasureStatus> {
        self.measures.iter().find(|status| status.measure == measure)
    }

    /// Whether there is too little history for a duration baseline.
    pub fn is_learning(&self) -> bool {
        self.get_measure(Measure::Duration).is_none_or(|duration| duration.baseline.is_none())
    }
}

/// One measure of one pipeline: learning without `baseline`, regressed with `open`, else normal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MeasureStatus {
    pub measure: Measure,
    /// Percentiles of the latest 20 runs; during a regression, only of those that belong to it.
    pub recent: Percentiles,
    /// Percentiles of the baseline runs.
    pub baseline: Option<Percentiles>,
    pub open: Option<Regression>,
}

/// A sustained slowdown.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Regression {
    pub episode: RegressionPeriod,
    pub cause: RegressionCause,
}
