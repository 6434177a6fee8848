//! The view model of one run: layers, root cause, findings and evidence.

mod activity_notes;
mod answers;
mod bars;
mod copies;
mod evidence;
mod gantt;
mod rows;
mod spark;

use std::cmp::Reverse;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

pub(super) use activity_notes::build_unread_child_note;
pub use answers::Answer;
pub use bars::{Bar, rasterize_bars};
pub use copies::CopyView;
pub use evidence::{CapacityPoint, CapacityView, LaneView, QueryView, WarehouseOverlap};
pub use gantt::Gantt;
pub use rows::{ExecutionView, GanttRow, IterationView, LoopView};
pub use spark::{PhaseTime, SessionView, SharedSessionUse, SparkView};

use super::{BaselineView, NamedId, RunData};
use crate::analysis::breakdown::{Execution, LimitUsage, Timeline};
use crate::analysis::findings::{ChildRun, Finding, RootCause, RunAnalysis, rank_findings};
use crate::format;
use crate::model::policy::CostRates;
use crate::model::{
    ActivitySource, ActivityType, CostExclusions, CuSeconds, Interval, Layers, PipelineId, Run,
    RunId, RunStatus, Seconds, Trigger, WorkspaceId,
};

const PORTAL_URL: &str = "https://app.fabric.microsoft.com/workloads/data-pipeline/monitoring";
/// A longer critical path is reduced to its longest steps.
const MAX_PATH_STEPS: usize = 2_500;

/// The analysis of one run. Its size is bounded regardless of the number of activities.
#[derive(Clone, Debug, Serialize)]
pub struct RunView {
    /// `None` for saved files, like every field down to `end`.
    pub id: Option<RunId>,
    pub workspace: Option<NamedId<WorkspaceId>>,
    pub pipeline: Option<NamedId<PipelineId>>,
    /// The run's page in the Fabric portal.
    pub portal_url: Option<String>,
    pub status: Option<RunStatus>,
    pub trigger: Option<Trigger>,
    pub scheduled: Option<Timestamp>,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    /// When the activities were fetched, if that was before the run ended. The values are then
    /// partial.
    pub provisional_at: Option<Timestamp>,
    /// The layer and activity that best explain the run's duration.
    pub verdict: RootCause,
    /// The four diagnostic questions, in order.
    pub answers: Vec<Answer>,
    /// The findings of the run and its child runs, sorted by potential saving.
    pub findings: Vec<Finding>,
    /// The number of activity executions, including iterations and retries.
    pub activities: usize,
    /// From the start to the end, or to `provisional_at`.
    pub duration_seconds: Option<Seconds>,
    /// From the first activity's start to the last one's end.
    pub span_seconds: Option<Seconds>,
    /// The part of the span in which no work activity ran.
    pub idle_seconds: Option<Seconds>,
    /// `idle_seconds` divided by `span_seconds`.
    pub idle_share: Option<f64>,
    /// The layers from the scheduled time to the end.
    pub layers: Layers,
    /// `None` if there is too little history.
    pub baseline: Option<BaselineView>,
    /// The estimated cost by meter.
    pub cu_seconds: CostView,
    /// The part of `data_movement` billed beyond the copies' actual durations.
    pub rounding_waste_cu_seconds: Option<CuSeconds>,
    /// What `cu_seconds` excludes.
    pub cost_excludes: Option<CostExclusions>,
    /// The chain of activities that determined the end time, in time order.
    pub critical_path: Vec<PathStep>,
    /// The number of steps beyond `MAX_PATH_STEPS`.
    pub omitted_path_steps: usize,
    /// `None` if the run has no timestamps.
    pub gantt: Option<Gantt>,
    /// `None` if the run has no notebook or Spark job activity.
    pub spark: Option<SparkView>,
    /// The longest Copy activities.
    pub copies: Vec<CopyView>,
    /// The concurrency in each lane that the run used.
    pub lanes: Vec<LaneView>,
    /// The run's peak use of workspace limits.
    pub limits: Vec<LimitUsage>,
    /// `None` if there are no capacity readings.
    pub capacity: Option<CapacityView>,
    /// The Warehouse queries that overlap slow SQL activities.
    pub warehouse: Vec<WarehouseOverlap>,
    /// The slowest child runs.
    pub children: Vec<ChildView>,
    /// One sentence for each piece of unavailable data, with the cause.
    pub notes: Vec<String>,
}

/// An estimate in CU-seconds. [`RunView::cost_excludes`] has what it excludes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CostView {
    /// The cost of Copy activities.
    pub data_movement: Option<CuSeconds>,
    /// The cost of all other activities.
    pub orchestration: Option<CuSeconds>,
}

/// One step of the critical path.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct PathStep {
    pub name: String,
    #[serde(rename = "type")]
    pub activity_type: ActivityType,
    pub start: Timestamp,
    pub seconds: Seconds,
}

/// A child run.
#[derive(Clone, Debug, Serialize)]
pub struct ChildView {
    /// The name of the activity that started the child run.
    pub activity: String,
    /// `status` is set only if the child is stored as a separate run, with its own page.
    pub run: RunView,
}

impl ChildRun for ChildView {
    fn activity(&self) -> &str {
        &self.activity
    }

    fn root_cause(&self) -> &RootCause {
        &self.run.verdict
    }
}

impl RunView {
    /// Analyses `run_data`. The result does not depend on the source of `run_data`.
    pub fn new(run_data: &RunData, rates: &CostRates) -> Self {
        let run = run_data.run.as_ref();
        let timeline = Timeline::new(run, &run_data.detail);
        let analysis = RunAnalysis::new(run, &timeline, &run_data.context, rates);
        let children: Vec<_> = (run_data.children.iter())
            .map(|(name, child)| ChildView { activity: name.clone(), run: Self::new(child, rates) })
            .collect();
        let span = timeline.span.map(Interval::duration);
        let cost = span.map(|_| analysis.summary.cost);
        let (lanes, limits) = evidence::build_lanes(&timeline);
        Self {
            id: run_data.id,
            workspace: run_data.workspace.clone(),
            pipeline: run_data.pipeline.clone(),
            portal_url: build_portal_url(run_data),
            status: run.map(|run| run.status),
            trigger: run.map(|run| run.trigger),
            scheduled: run.and_then(|run| run.scheduled),
            start: run.and_then(|run| run.start),
            end: run.and_then(|run| run.end),
            provisional_at: run_data.detail.provisional_at,
            verdict: RootCause::new(&analysis, &children),
            answers: answers::build_answers(&analysis, &children),
            findings: collect_findings(&analysis, &children),
            activities: timeline.executions.len(),
            duration_seconds: timeline
                .window
                .map(Interval::duration)
                .or(run.and_then(Run::duration)),
            span_seconds: span,
            idle_seconds: analysis.summary.layers.idle,
            idle_share: analysis.summary.compute_idle_share(),
            layers: analysis.get_layers(),
            baseline: BaselineView::new(&run_data.context.baseline),
            cu_seconds: CostView {
                data_movement: cost.and_then(|cost| cost.data_movement),
                orchestration: cost.map(|cost| cost.orchestration),
            },
            rounding_waste_cu_seconds: cost.and_then(|cost| cost.rounding_waste),
            cost_excludes: cost.and_then(|cost| cost.exclusions),
            critical_path: build_critical_path(&analysis.critical_path),
            omitted_path_steps: analysis.critical_path.len().saturating_sub(MAX_PATH_STEPS),
            gantt: Gantt::new(&analysis),
            spark: SparkView::new(&timeline),
            copies: CopyView::list_longest(&analysis),
            lanes,
            limits,
            capacity: CapacityView::new(&analysis),
            warehouse: WarehouseOverlap::list_for_slow_activities(&analysis, run_data),
            notes: run_data
                .notes
                .iter()
                .cloned()
                .chain(build_source_notes(&analysis))
                .chain(activity_notes::build_notes(run, &run_data.detail))
                .collect(),
            children,
        }
    }
}

fn build_portal_url(run_data: &RunData) -> Option<String> {
    let (workspace, pipeline) = (run_data.workspace.as_ref()?.id, run_data.pipeline.as_ref()?.id);
    Some(format!("{PORTAL_URL}/workspaces/{workspace}/pipelines/{pipeline}/{}", run_data.id?))
}

/// Returns the `max_count` items with the largest `get_key` value, in their original order.
fn select_largest<T, K: Ord>(items: Vec<T>, max_count: usize, get_key: impl Fn(&T) -> K) -> Vec<T> {
    let mut indexed_items: Vec<_> = items.into_iter().enumerate().collect();
    if indexed_items.len() > max_count {
        indexed_items.select_nth_unstable_by_key(max_count, |(index, item)| {
            (Reverse(get_key(item)), *index)
        });
        indexed_items.truncate(max_count);
        indexed_items.sort_unstable_by_key(|&(index, _)| index);
    }
    indexed_items.into_iter().map(|(_, item)| item).collect()
}

/// Returns the `max_count` items with the largest `get_key` value, largest first.
fn select_largest_sorted<T, K: Ord>(
    items: impl IntoIterator<Item = T>,
    max_count: usize,
    get_key: impl Fn(&T) -> K,
) -> Vec<T> {
    let mut selected_items = select_largest(items.into_iter().collect(), max_count, &get_key);
    selected_items.sort_by_key(|item| Reverse(get_key(item)));
    selected_items
}

fn build_critical_path(path: &[&Execution]) -> Vec<PathStep> {
    let build_step = |step: &Execution| PathStep {
        name: step.name().into(),
        activity_type: step.activity.activity_type.clone(),
        start: step.interval.start,
        seconds: step.duration(),
    };
    let steps = select_largest(path.to_vec(), MAX_PATH_STEPS, |step| step.duration());
    steps.into_iter().map(build_step).collect()
}

/// Returns the run's findings, and those of each activity's slowest child run that are significant
/// for the parent.
fn collect_findings(analysis: &RunAnalysis, children: &[ChildView]) -> Vec<Finding> {
    let mut findings = analysis.collect_findings();
    for ChildView { activity, run } in children.iter().unique_by(|child| &child.activity) {
        let is_significant = |finding: &&Finding| {
            finding.seconds.is_none_or(|saving| analysis.is_significant_saving(saving))
        };
        findings.extend(run.findings.iter().filter(is_significant).map(|finding| Finding {
            via: [activity].into_iter().chain(&finding.via).cloned().collect(),
            ..finding.clone()
        }));
    }
    rank_findings(&mut findings);
    findings
}

fn build_source_notes(analysis: &RunAnalysis) -> impl Iterator<Item = String> {
    let timeline = analysis.timeline;
    let log_note = (timeline.detail.origin == ActivitySource::ActivityLog).then(|| {
        "Its activities come from the monitoring log, which has times only: queueing, start-up \
         and work cannot be told apart."
            .into()
    });
    let unread_count = timeline
        .executions
        .iter()
        .filter(|execution| !execution.is_startup_known() && !execution.is_session_pending())
        .count();
    let session_note = (unread_count > 0 && log_note.is_none()).then(|| {
        format!(
            "The Spark session or history of {} is unavailable. Time that cannot be split into \
             queueing, start-up and work is unknown.",
            format::format_count(unread_count, "activity")
        )
    });
    let stale_read_time = timeline.detail.provisional_at.filter(|&read_at| {
        log_note.is_none()
            && timeline.span.is_some()
            && analysis.run.and_then(|run| run.end) > Some(read_at)
    });
    let stale_note = stale_read_time.map(|read_at| {
        format!(
            "Its activities were last read at {}, before it ended.",
            format::format_utc_time(read_at)
        )
    });
    [log_note, session_note, stale_note].into_iter().flatten()
}
