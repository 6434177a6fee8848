//! Evidence from the time of a run: concurrency, capacity load and Warehouse queries.

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;
use strum::IntoEnumIterator;

use super::select_largest_sorted;
use crate::analysis::breakdown::{
    ActivityState, Concurrency, Lane, LimitUsage, Timeline, WorkspaceLimit, compute_concurrency,
};
use crate::analysis::findings::{CapacityLoad, RunAnalysis, get_max_throttling};
use crate::model::{ActivityKind, CapacitySample, Interval, QueryStatus, Seconds, WarehouseQuery};
use crate::query::RunData;

const MAX_CAPACITY_POINTS: usize = 120;
/// A SQL activity is slow if it takes at least this long, or if it grew against its baseline.
const SLOW_SQL_THRESHOLD: Seconds = Seconds::from_minutes(1);
const MAX_SQL_ACTIVITIES: usize = 5;
const MAX_QUERIES: usize = 5;

/// The concurrency in one lane.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct LaneView {
    pub lane: Lane,
    /// The number of executions in the lane.
    pub activities: usize,
    #[serde(flatten)]
    pub concurrency: Concurrency,
}

pub(super) fn build_lanes(timeline: &Timeline) -> (Vec<LaneView>, Vec<LimitUsage>) {
    let lanes = Lane::iter().filter_map(|lane| {
        let iter_executions = || {
            timeline
                .executions
                .iter()
                .filter(move |execution| Lane::from_activity_kind(execution.kind()) == Some(lane))
        };
        let concurrency =
            compute_concurrency(iter_executions().map(|execution| execution.interval))?;
        Some(LaneView { lane, activities: iter_executions().count(), concurrency })
    });
    (
        lanes.collect(),
        WorkspaceLimit::iter()
            .filter_map(|limit| limit.compute_usage(&timeline.executions))
            .collect(),
    )
}

/// The capacity's load from the scheduled time of a run to its end.
#[derive(Clone, Debug, Serialize)]
pub struct CapacityView {
    pub name: Option<String>,
    /// A description of `whole_run` that completes the sentence "The capacity …".
    pub summary: String,
    /// The load over the entire period.
    pub whole_run: CapacityLoad,
    /// The load during the start delay, if there are readings for it.
    pub start_delay: Option<CapacityLoad>,
    /// The load while a Spark session was queued, if there are readings for it.
    pub spark_queue: Option<CapacityLoad>,
    /// The readings in time order, downsampled by maximum to `MAX_CAPACITY_POINTS`.
    pub points: Vec<CapacityPoint>,
}

/// The capacity's load in one window. A ratio of 1 is 100% of the capacity.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct CapacityPoint {
    #[serde(flatten)]
    pub window: Interval,
    /// The smoothed utilisation.
    pub utilisation: Option<f64>,
    /// The maximum of the three throttling ratios. Throttling starts above 1.
    pub throttling: Option<f64>,
}

impl CapacityView {
    pub(super) fn new(analysis: &RunAnalysis) -> Option<Self> {
        let readings = &analysis.context.capacity;
        let timeline = analysis.timeline;
        let period = analysis
            .get_delay_interval()
            .into_iter()
            .chain(timeline.window.or(timeline.span))
            .collect();
        let whole_run = CapacityLoad::from_readings(readings, &period)?;
        let build_point = |chunk: &[CapacitySample]| {
            Some(CapacityPoint {
                window: Interval::new(chunk.first()?.window.start, chunk.last()?.window.end),
                utilisation: chunk
                    .iter()
                    .filter_map(|reading| reading.utilisation)
                    .reduce(f64::max),
                throttling: chunk.iter().filter_map(get_max_throttling).reduce(f64::max),
            })
        };
        Some(Self {
            name: readings.iter().find_map(|reading| reading.name.clone()),
            summary: whole_run.describe_load(),
            whole_run,
            start_delay: CapacityLoad::from_readings(
                readings,
                &analysis.get_delay_interval().into_iter().collect(),
            ),
            spark_queue: CapacityLoad::from_readings(
                readings,
                &analysis.compute_state_coverage(ActivityState::SparkQueue),
            ),
            points: readings
                .chunks(readings.len().div_ceil(MAX_CAPACITY_POINTS))
                .filter_map(build_point)
                .collect(),
        })
    }
}

/// The Warehouse queries that overlap a slow SQL activity. Queries can be matched to a pipeline
/// only by time, so an overlap does not prove a cause.
#[derive(Clone, Debug, Serialize)]
pub struct WarehouseOverlap {
    pub activity: String,
    /// The start of the activity's slowest execution.
    pub start: Timestamp,
    /// The duration of that execution.
    pub seconds: Seconds,
    /// The number of overlapping queries.
    pub queries: usize,
    /// The number of overlapping queries that failed.
    pub failed: usize,
    /// The queries with the longest overlap, longest first.
    pub longest: Vec<QueryView>,
}

/// One Warehouse query.
#[derive(Clone, Debug, Serialize)]
pub struct QueryView {
    /// The `distributed_statement_id` in Query Insights.
    pub operation: String,
    /// The warehouse's name, or its ID if the name is unknown.
    pub warehouse: String,
    pub start: Timestamp,
    pub seconds: Seconds,
    /// The part of `seconds` that overlaps the activity.
    pub overlap_seconds: Seconds,
    pub status: QueryStatus,
}

impl WarehouseOverlap {
    pub(super) fn list_for_slow_activities(
        analysis: &RunAnalysis,
        run_data: &RunData,
    ) -> Vec<Self> {
        let sql_entries =
            analysis.iter_entries().filter(|entry| entry.group.kind() == ActivityKind::Sql);
        let slow_executions = sql_entries.filter_map(|entry| {
            let slowest_execution =
                entry.group.executions.iter().max_by_key(|execution| execution.duration())?;
            let growth = entry
                .baseline
                .and_then(|baseline| baseline.wall_time.compute_growth(entry.totals.wall));
            (growth.is_some() || slowest_execution.duration() >= SLOW_SQL_THRESHOLD)
                .then_some((growth, *slowest_execution))
        });
        let slow_executions = select_largest_sorted(
            slow_executions,
            MAX_SQL_ACTIVITIES,
            |(growth, slowest_execution)| (*growth, slowest_execution.duration()),
        );
        slow_executions
            .into_iter()
            .filter_map(|(_, execution)| Self::new(execution.name(), execution.interval, run_data))
            .collect()
    }

    fn new(activity: &str, interval: Interval, run_data: &RunData) -> Option<Self> {
        let overlapping_queries = (run_data.queries.iter())
            .filter_map(|query| Some((query, query.interval.intersect(interval)?.duration())))
            .collect_vec();
        let build_view = |(query, overlap_seconds): (&WarehouseQuery, Seconds)| QueryView {
            operation: query.operation.clone(),
            warehouse: (run_data.warehouses.get(&query.warehouse).cloned())
                .unwrap_or_else(|| query.warehouse.to_string()),
            start: query.interval.start,
            seconds: query.interval.duration(),
            overlap_seconds,
            status: query.status,
        };
        (!overlapping_queries.is_empty()).then(|| Self {
            activity: activity.into(),
            start: interval.start,
            seconds: interval.duration(),
            queries: overlapping_queries.len(),
            failed: overlapping_queries
                .iter()
                .filter(|(query, _)| query.status == QueryStatus::Failed)
                .count(),
            longest: select_largest_sorted(overlapping_queries, MAX_QUERIES, |&(_, time)| time)
                .into_iter()
                .map(build_view)
                .collect(),
        })
    }
}
