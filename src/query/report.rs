//! Run counts and percentiles by pipeline and day, potential savings, and open regressions.

use std::cmp::Reverse;
use std::ops::Add;

use itertools::Itertools;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::overview::RegressionView;
use crate::alerting::load_regressions;
use crate::analysis::stats::compute_quantile;
use crate::config::Config;
use crate::ledger::{ReadTransaction, Result};
use crate::model::{
    CostExclusions, CuSeconds, Interval, Layer, Pipeline, Run, RunStatus, RunTotals, Seconds,
    Workspace,
};

/// The layers in which no work is done.
const WAITING_LAYERS: [Layer; 4] = [Layer::StartDelay, Layer::Queued, Layer::Startup, Layer::Idle];

/// The output of the `report` command.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The report covers the runs that started in this interval.
    pub period: Interval,
    /// One row per pipeline and day with a finished run, sorted by workspace, pipeline and day.
    pub days: Vec<DayRow>,
    /// One row per pipeline, sorted by waiting time and then by rounding waste, descending.
    pub ranking: Vec<RankingRow>,
    /// The regressions that are open now, sorted by p95 growth, descending.
    pub regressions: Vec<RegressionView>,
}

/// One pipeline on one day.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct DayRow {
    pub workspace: String,
    pub pipeline: String,
    /// The day on which the runs started.
    pub day: Date,
    /// The number of completed and failed runs. The percentiles cover these runs.
    pub runs: usize,
    /// The number of failed runs.
    pub failed: usize,
    /// The number of cancelled and deduplicated runs.
    pub not_measured: usize,
    pub p50_seconds: Option<Seconds>,
    pub p95_seconds: Option<Seconds>,
    /// Covers the runs whose start delay is known.
    pub p95_start_delay_seconds: Option<Seconds>,
}

/// The waiting time and rounding waste of one pipeline. Each sum covers the runs for which the
/// value is known.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct RankingRow {
    pub workspace: String,
    pub pipeline: String,
    /// The number of completed and failed runs.
    pub runs: usize,
    /// How many of `runs` have activity detail.
    pub detailed_runs: usize,
    /// The sum of the four layers below: the maximum saving without faster work.
    pub waiting_seconds: Option<Seconds>,
    pub start_delay_seconds: Option<Seconds>,
    pub queued_seconds: Option<Seconds>,
    pub startup_seconds: Option<Seconds>,
    pub idle_seconds: Option<Seconds>,
    /// The billed cost of copies beyond their actual durations. Includes cancelled runs.
    pub rounding_waste_cu_seconds: Option<CuSeconds>,
    /// See [`CostExclusions::spark_seconds`].
    pub excluded_spark_seconds: Option<Seconds>,
    /// See [`CostExclusions::dataflow_seconds`].
    pub excluded_dataflow_seconds: Option<Seconds>,
    /// See [`CostExclusions::sql_seconds`].
    pub excluded_sql_seconds: Option<Seconds>,
    /// See [`CostExclusions::semantic_model_seconds`].
    pub excluded_semantic_model_seconds: Option<Seconds>,
    /// See [`CostExclusions::child_run_seconds`].
    pub excluded_child_run_seconds: Option<Seconds>,
    /// See [`CostExclusions::other_seconds`].
    pub excluded_other_seconds: Option<Seconds>,
    /// See [`CostExclusions::unpriced_copies`].
    pub unpriced_copies: Option<usize>,
    /// The seven fields above, which are flat for CSV. `None` unless every run with activity detail
    /// has the value.
    #[serde(skip)]
    pub cost_exclusions: Option<CostExclusions>,
}

impl Report {
    /// Builds the report for the runs of `pipelines` that started in `period`, with days in `zone`.
    /// Loads the runs of one pipeline at a time.
    pub fn from_ledger<'a>(
        transaction: &ReadTransaction,
        config: &Config,
        pipelines: impl IntoIterator<Item = &'a (Workspace, Pipeline)>,
        period: Interval,
        zone: &TimeZone,
    ) -> Result<Self> {
        let (mut days, mut ranking, mut regressions) = (Vec::new(), Vec::new(), Vec::new());
        for (workspace, pipeline) in pipelines {
            let mut runs = transaction.list_run_totals(pipeline.key, period)?;
            runs.retain(|(run, _)| run.status.is_terminal());
            let dated_runs =
                runs.iter().filter_map(|(run, _)| Some((zone.to_datetime(run.start?).date(), run)));
            for (day, runs) in &dated_runs.chunk_by(|&(day, _)| day) {
                let runs = runs.map(|(_, run)| run).collect_vec();
                days.push(DayRow::new(workspace, pipeline, day, &runs));
            }
            ranking.extend((!runs.is_empty()).then(|| RankingRow::new(workspace, pipeline, &runs)));
            regressions.extend(load_open_regressions(transaction, config, workspace, pipeline));
        }
        let get_waste = |row: &RankingRow| row.rounding_waste_cu_seconds.unwrap_or_default().0;
        ranking.sort_by(|a, b| {
            b.waiting_seconds.cmp(&a.waiting_seconds).then(get_waste(b).total_cmp(&get_waste(a)))
        });
        regressions.sort_by_key(|regression| Reverse(regression.compute_p95_growth()));
        Ok(Self { period, days, ranking, regressions })
    }
}

/// Logs a detector error instead of returning it: the rest of the report does not depend on
/// the detector.
fn load_open_regressions(
    transaction: &ReadTransaction,
    config: &Config,
    workspace: &Workspace,
    pipeline: &Pipeline,
) -> Option<RegressionView> {
    if pipeline.deleted_at.is_some() {
        return None;
    }
    let regressions = load_regressions(
        transaction,
        pipeline.key,
        &config.resolve_pipeline_settings(workspace, pipeline),
    )
    .inspect_err(|error| {
        tracing::warn!(%error, pipeline = pipeline.label, "cannot load the regression state");
    });
    RegressionView::new(&workspace.label, pipeline, &regressions.ok()?)
}

impl DayRow {
    fn new(workspace: &Workspace, pipeline: &Pipeline, day: Date, runs: &[&Run]) -> Self {
        let iter_measured_runs = || runs.iter().filter(|run| run.status.is_measured());
        let compute_duration_quantile = |probability| {
            compute_quantile(iter_measured_runs().filter_map(|run| run.duration()), probability)
        };
        let delay =
            compute_quantile(iter_measured_runs().filter_map(|run| run.start_delay()), 0.95);
        Self {
            workspace: workspace.label.clone(),
            pipeline: pipeline.label.clone(),
            day,
            runs: iter_measured_runs().count(),
            failed: iter_measured_runs().filter(|run| run.status == RunStatus::Failed).count(),
            not_measured: runs.len() - iter_measured_runs().count(),
            p50_seconds: compute_duration_quantile(0.5).map(Seconds::from),
            p95_seconds: compute_duration_quantile(0.95).map(Seconds::from),
            p95_start_delay_seconds: delay.map(Seconds::from),
        }
    }
}

impl RankingRow {
    fn new(workspace: &Workspace, pipeline: &Pipeline, runs: &[(Run, Option<RunTotals>)]) -> Self {
        let iter_measured_runs = || runs.iter().filter(|(run, _)| run.status.is_measured());
        let get_layers = |(run, totals): &(Run, Option<RunTotals>)| {
            let run_layers = totals.map_or_default(|totals| totals.layers);
            run_layers.with_layer(Layer::StartDelay, run.start_delay())
        };
        let sum_layer = |layer| {
            iter_measured_runs().filter_map(|entry| get_layers(entry).get(layer)).reduce(Add::add)
        };
        let waits @ [start_delay, queued, startup, idle] = WAITING_LAYERS.map(sum_layer);
        let waste = runs.iter().filter_map(|&(_, totals)| totals?.cost.rounding_waste);
        let costs = runs.iter().filter_map(|&(_, totals)| Some(totals?.cost)).collect_vec();
        let exclusions: Option<CostExclusions> = costs.iter().map(|cost| cost.exclusions).sum();
        let exclusions = exclusions.filter(|_| !costs.is_empty());
        Self {
            workspace: workspace.label.clone(),
            pipeline: pipeline.label.clone(),
            runs: iter_measured_runs().count(),
            detailed_runs: iter_measured_runs().filter(|(_, totals)| totals.is_some()).count(),
            waiting_seconds: waits.into_iter().flatten().reduce(Add::add),
            start_delay_seconds: start_delay,
            queued_seconds: queued,
            startup_seconds: startup,
            idle_seconds: idle,
            rounding_waste_cu_seconds: waste.reduce(Add::add),
            excluded_spark_seconds: exclusions.map(|total| total.spark_seconds),
            excluded_dataflow_seconds: exclusions.map(|total| total.dataflow_seconds),
            excluded_sql_seconds: exclusions.map(|total| total.sql_seconds),
            excluded_semantic_model_seconds: exclusions.map(|total| total.semantic_model_seconds),
            excluded_child_run_seconds: exclusions.map(|total| total.child_run_seconds),
            excluded_other_seconds: exclusions.map(|total| total.other_seconds),
            unpriced_copies: exclusions.map(|total| total.unpriced_copies),
            cost_exclusions: exclusions,
        }
    }
}
