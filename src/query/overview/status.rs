//! The current deadlines and regressions of a pipeline.

use std::cmp::Reverse;

use jiff::Timestamp;
use serde::Serialize;

use crate::alerting::{
    AlertSnapshot, DeadlineStatus, Measure, MeasureStatus, RegressionCause, Regressions, State,
};
use crate::format::{get_layer_name, quote_name};
use crate::ledger::{ReadTransaction, Result};
use crate::model::{Pipeline, PipelineId, Run, Seconds};

#[derive(Clone, Debug, Serialize)]
pub struct PipelineStatus {
    /// Sorted by urgency.
    pub deadlines: Vec<DeadlineView>,
    /// Whether the detector has too little history for a duration baseline.
    pub learning: bool,
    /// The recent and baseline percentiles of each measure, and its open regression.
    pub measures: Vec<MeasureStatus>,
    pub current_runs: Vec<Run>,
}

impl PipelineStatus {
    /// Extracts the status of `pipeline` from the latest alert snapshot.
    pub fn from_ledger(
        transaction: &ReadTransaction,
        snapshot: &AlertSnapshot,
        pipeline: &Pipeline,
    ) -> Result<Self> {
        let matching_deadlines =
            snapshot.deadlines.iter().filter(|deadline| deadline.key == Some(pipeline.key));
        let mut deadlines: Vec<_> = matching_deadlines
            .map(|deadline| DeadlineView::new(deadline, Some(pipeline)))
            .collect();
        deadlines.sort_by_key(DeadlineView::sort_key);
        let regressions = snapshot.regressions.get(&pipeline.key);
        Ok(Self {
            deadlines,
            learning: regressions.is_none_or(|regressions| regressions.is_learning()),
            measures: regressions.map_or_default(|regressions| regressions.measures.clone()),
            current_runs: transaction.list_active_runs(pipeline.key)?,
        })
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct DeadlineView {
    #[serde(flatten)]
    pub deadline: DeadlineStatus,
    /// `None` if the deadline matches no pipeline.
    pub pipeline_id: Option<PipelineId>,
}

impl DeadlineView {
    pub(super) fn new(deadline: &DeadlineStatus, pipeline: Option<&Pipeline>) -> Self {
        Self { deadline: deadline.clone(), pipeline_id: pipeline.map(|pipeline| pipeline.id) }
    }

    /// Whether the state is other than `met`, `running` or `waiting`.
    pub fn needs_attention(&self) -> bool {
        get_urgency(self.deadline.status.state) > 0
    }

    pub(super) fn sort_key(&self) -> (Reverse<u8>, Option<Timestamp>) {
        let status = &self.deadline.status;
        (Reverse(get_urgency(status.state)), status.window.map(|window| window.due))
    }
}

/// Ranks `state` from 0 (no action needed) to 3.
pub(super) fn get_urgency(state: State) -> u8 {
    match state {
        State::Missed | State::AtRisk | State::Failed | State::NotStarted => 3,
        State::Unknown | State::Misconfigured => 2,
        State::Late => 1,
        State::Running | State::Waiting | State::Met => 0,
    }
}

/// The open regressions of one pipeline. `workspace` and `pipeline` are metric labels.
#[derive(Clone, Debug, Serialize)]
pub struct RegressionView {
    pub workspace: String,
    pub pipeline: String,
    pub pipeline_id: PipelineId,
    /// The measures that have an open regression.
    pub measures: Vec<MeasureStatus>,
}

impl RegressionView {
    pub(in crate::query) fn new(
        workspace: &str,
        pipeline: &Pipeline,
        regressions: &Regressions,
    ) -> Option<Self> {
        let measures: Vec<_> =
            regressions.measures.iter().filter(|status| status.open.is_some()).cloned().collect();
        (!measures.is_empty()).then(|| Self {
            workspace: workspace.into(),
            pipeline: pipeline.label.clone(),
            pipeline_id: pipeline.id,
            measures,
        })
    }

    pub(in crate::query) fn compute_p95_growth(&self) -> Option<Seconds> {
        self.measures
            .iter()
            .filter_map(|status| Some(status.recent.p95 - status.baseline?.p95))
            .max()
    }
}

pub fn get_measure_name(measure: Measure) -> &'static str {
    measure.layer().map_or("duration", get_layer_name)
}

/// Describes what grew in a regression: `queueing in “Allocate costs”, +5m 00s`.
pub fn describe_cause(cause: &RegressionCause) -> String {
    let activity = cause
        .activity
        .as_ref()
        .map(|growth| format!("{}, +{}", quote_name(&growth.name), growth.by));
    match (cause.layer.map(get_layer_name), activity) {
        (Some(layer), Some(activity)) => format!("{layer} in {activity}"),
        (Some(layer), None) => layer.into(),
        (None, Some(activity)) => activity,
        (None, None) => "no single layer or activity".into(),
    }
}
