//! The run history of one pipeline.

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::load::{DetectorSource, load_baseline};
use super::{BaselineView, NamedId};
use crate::analysis::baseline::{Baseline, BaselineRuns, get_history_interval, is_weekend};
use crate::analysis::stats::compute_median;
use crate::config::Config;
use crate::ledger::{ReadTransaction, Result};
use crate::model::{
    ActivityTotals, ActivityType, IngestState, Layer, Layers, Pipeline, PipelineId, Run, RunStatus,
    Seconds, StoredRun, WorkspaceId,
};

/// The number of runs per view. `older` is the cursor for the next page.
const PAGE_SIZE: usize = 120;
const MAX_ACTIVITIES: usize = 40;
/// `recent_seconds` is the median of this many completed runs.
const RECENT_RUN_COUNT: usize = 5;

/// The layers of a pipeline's runs, its baseline, and the trend of each activity.
#[derive(Clone, Debug, Serialize)]
pub struct PipelineView {
    pub workspace: NamedId<WorkspaceId>,
    pub pipeline: NamedId<PipelineId>,
    /// When the exporter detected that the pipeline was deleted.
    pub deleted_at: Option<Timestamp>,
    /// The weekday baseline. `None` if there is too little history.
    pub baseline: Option<BaselineView>,
    /// Oldest first.
    pub runs: Vec<RunBar>,
    /// The `before` value for the next page, if there are older runs.
    pub older: Option<Timestamp>,
    /// Sorted by growth and then by recent duration, descending.
    pub activities: Vec<ActivityTrend>,
    /// The number of activities beyond `MAX_ACTIVITIES`.
    pub omitted_activities: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct RunBar {
    #[serde(flatten)]
    pub run: Run,
    /// The ingestion state.
    pub stage: IngestState,
    pub duration_seconds: Option<Seconds>,
    /// The layers from the scheduled time to the end.
    pub layers: Layers,
    /// The layer with the largest significant growth over the baseline of the same day type.
    pub grew: Option<Layer>,
    /// Whether the duration is significantly above the baseline.
    pub slow: bool,
}

/// The wall time of one activity in each run.
#[derive(Clone, Debug, Serialize)]
pub struct ActivityTrend {
    pub name: String,
    #[serde(rename = "type")]
    pub activity_type: ActivityType,
    /// One value per run of the view. Null if the activity is not known to have run.
    pub seconds: Vec<Option<Seconds>>,
    /// The baseline median.
    pub usual_seconds: Option<Seconds>,
    /// The median of the last `RECENT_RUN_COUNT` completed runs.
    pub recent_seconds: Option<Seconds>,
    /// `recent_seconds` minus `usual_seconds`, if the difference is significant.
    pub growth_seconds: Option<Seconds>,
}

impl PipelineView {
    /// Loads the latest runs of `pipeline` that started before `before`. Returns `None` if its
    /// workspace is not monitored.
    pub fn load_from_ledger(
        transaction: &ReadTransaction,
        config: &Config,
        pipeline: &Pipeline,
        before: Option<Timestamp>,
        detector: DetectorSource,
    ) -> Result<Option<Self>> {
        let Some(workspace) = transaction.get_workspace(pipeline.workspace)? else {
            return Ok(None);
        };
        let settings = config.resolve_pipeline_settings(&workspace, pipeline);
        let before = before.unwrap_or(Timestamp::MAX);
        let mut runs = transaction.list_runs_before(pipeline.key, before, PAGE_SIZE as u32 + 1)?;
        let has_older = runs.len() > PAGE_SIZE;
        runs.truncate(PAGE_SIZE);
        runs.reverse();
        let mut starts = runs.iter().filter_map(|stored_run| stored_run.run.start);
        let (first_start, last_start) =
            (starts.clone().next(), starts.next_back().unwrap_or(Timestamp::MIN));

        let regressions = detector.list_open_regressions(transaction, pipeline.key, &settings)?;
        let period = get_history_interval(last_start + Seconds::new(1), &regressions);
        let history = transaction.list_run_times(pipeline.key, period)?;
        let load_day_baseline = |is_weekend| -> Result<_> {
            let selected_runs =
                BaselineRuns::select_for_day_type(is_weekend, &history, &settings, &regressions);
            Ok(load_baseline(transaction, pipeline.key, &selected_runs, &settings)?.0)
        };
        let (weekday_baseline, weekend_baseline) =
            (load_day_baseline(false)?, load_day_baseline(true)?);
        let build_bar = |stored_run: &StoredRun| {
            let is_weekend_run = stored_run.run.start.is_some_and(is_weekend);
            RunBar::new(
                stored_run,
                if is_weekend_run { &weekend_baseline } else { &weekday_baseline },
            )
        };

        let mut activities = build_trends(&runs, &weekday_baseline);
        let omitted_activities = activities.len().saturating_sub(MAX_ACTIVITIES);
        activities.truncate(MAX_ACTIVITIES);
        Ok(Some(Self {
            workspace: NamedId { id: workspace.id, name: Some(workspace.label) },
            pipeline: NamedId { id: pipeline.id, name: Some(pipeline.label.clone()) },
            deleted_at: pipeline.deleted_at,
            baseline: BaselineView::new(&weekday_baseline),
            runs: runs.iter().map(build_bar).collect(),
            older: first_start.filter(|_| has_older),
            activities,
            omitted_activities,
        }))
    }
}

impl RunBar {
    fn new(stored_run: &StoredRun, baseline: &Baseline) -> Self {
        let duration = stored_run.run.duration();

        Self {
            run: stored_run.run,
            stage: stored_run.ingest_state,
            duration_seconds: duration,
            layers: stored_run.compute_layers(),
            grew: baseline.find_grown_layer(stored_run),
            slow: baseline.duration.zip(duration).is_some_and(|(baseline_duration, duration)| {
                baseline_duration.compute_growth(duration).is_some()
            }),
        }
    }
}

fn build_trends(runs: &[StoredRun], baseline: &Baseline) -> Vec<ActivityTrend> {
    let occurrences = runs.iter().enumerate().flat_map(|(index, stored_run)| {
        let totals = stored_run.summary.iter().flat_map(|summary| &summary.activities);
        totals.map(move |totals| (&*totals.name, (index, totals)))
    });
    let build_trend = |totals_by_run: Vec<(usize, &ActivityTotals)>| {
        let &(_, latest_totals) = totals_by_run.last()?;
        let completed_totals = totals_by_run
            .iter()
            .filter(|&&(index, _)| runs[index].run.status == RunStatus::Completed);
        let recent_median = compute_median(
            completed_totals.rev().take(RECENT_RUN_COUNT).map(|(_, totals)| totals.wall),
        );
        let recent_median = recent_median.map(Seconds::from);
        let baseline_wall =
            baseline.get_activity(&latest_totals.name).map(|activity| activity.wall_time);
        let mut seconds = vec![None; runs.len()];
        for (index, totals) in totals_by_run {
            seconds[index] = Some(totals.wall);
        }
        Some(ActivityTrend {
            name: latest_totals.name.to_string(),
            activity_type: latest_totals.activity_type.clone(),
            seconds,
            usual_seconds: baseline_wall.map(|baseline_wall| baseline_wall.median),
            recent_seconds: recent_median,
            growth_seconds: baseline_wall.zip(recent_median).and_then(
                |(baseline_wall, recent_median)| baseline_wall.compute_growth(recent_median),
            ),
        })
    };
    let mut trends =
        occurrences.into_group_map().into_values().filter_map(build_trend).collect_vec();
    trends.sort_by(|a, b| {
        let get_sort_key = |trend: &ActivityTrend| (trend.growth_seconds, trend.recent_seconds);
        get_sort_key(b).cmp(&get_sort_key(a)).then_with(|| a.name.cmp(&b.name))
    });
    trends
}
