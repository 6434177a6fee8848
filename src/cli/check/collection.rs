//! Detects a monitoring database that has stopped collecting, by comparison with job instances.

use itertools::Itertools;
use jiff::Timestamp;

use super::result::{CheckResult, Severity};
use crate::fabric::{Database, EVENTHOUSE_LAG, FabricClient, Item};
use crate::model::{Interval, PipelineId, Run, Seconds, WorkspaceId};

const DAY: Seconds = Seconds::from_days(1);
/// Job instances and monitoring rows may differ by this much on a run's end.
const END_TIME_TOLERANCE: Seconds = Seconds::from_minutes(1);

/// The runs in the last day of a database's rows.
pub struct LatestRuns(Vec<Run>);

impl LatestRuns {
    /// Uses `recent_runs`, or if that is empty, queries the day before the database's newest row.
    pub async fn load_runs(
        client: &FabricClient,
        database: &Database,
        workspace: WorkspaceId,
        recent_runs: &[Run],
    ) -> Self {
        let last_day_query = async {
            let newest_time = client.get_newest_row_time(database, workspace, Timestamp::MIN);
            let period = Interval::from_start(newest_time.await.ok()?? - DAY);
            let events = client.query_job_events(database, workspace, period).await.ok()?;
            Some(events.items.iter().map(|event| event.run).collect())
        };
        Self(if recent_runs.is_empty() {
            last_day_query.await.unwrap_or_default()
        } else {
            recent_runs.to_vec()
        })
    }

    fn get_newest_event_time(&self) -> Option<Timestamp> {
        self.0.iter().filter_map(|run| run.end.or(run.start)).max()
    }

    /// Selects the `pipelines` to list: one if the rows are current, else up to `limit` of those
    /// that were due soonest after the newest row, estimated from the interval between their last
    /// two runs.
    pub fn select_pipelines(
        &self,
        pipelines: &[Item<PipelineId>],
        limit: usize,
        now: Timestamp,
    ) -> Vec<Item<PipelineId>> {
        let newest_time = self.get_newest_event_time();
        let limit = if newest_time > Some(now - EVENTHOUSE_LAG) { 1 } else { limit };
        let terminal_runs =
            self.0.iter().filter(|run| run.status.is_terminal()).unique_by(|run| run.id);
        let starts =
            terminal_runs.filter_map(|run| Some((run.pipeline, run.start?))).into_group_map();
        let predict_next_start = |id| {
            let mut latest_starts = starts.get(&id)?.iter().copied().sorted().rev();
            let last_start = latest_starts.next()?;
            Some(
                last_start
                    + latest_starts
                        .next()
                        .map_or(DAY, |previous_start| Seconds::between(previous_start, last_start)),
            )
        };
        let ranked_pipelines = pipelines.iter().sorted_by_cached_key(|pipeline| {
            let next_start = predict_next_start(pipeline.id);
            (next_start.is_none(), next_start < newest_time, next_start)
        });
        ranked_pipelines.take(limit).cloned().collect()
    }

    /// Reports an outage if one of `listed_runs` ended after the newest row, and its row is
    /// overdue.
    /// `severity` applies if the database has had rows: an empty one may just be new.
    pub fn find_outage(
        &self,
        listed_runs: &[Run],
        severity: Severity,
        now: Timestamp,
    ) -> Option<CheckResult> {
        let newest_time = self.get_newest_event_time();
        let since = newest_time.map_or(now - DAY, |newest_time| newest_time + END_TIME_TOLERANCE);
        let unlogged_period = Interval::new(since, now - EVENTHOUSE_LAG);
        let ends =
            listed_runs.iter().filter(|run| run.status.is_measured()).filter_map(|run| run.end);
        let end = ends.filter(|&end| unlogged_period.contains(end)).max()?;
        Some(match newest_time {
            Some(newest_time) => CheckResult::new(
                severity,
                format!(
                    "The monitoring database has no run after {newest_time:.0}, but job instances list \
                     one that ended at {end:.0}"
                ),
                "Open the workspace's monitoring settings and check that it is collecting",
            ),
            None => CheckResult::new(
                Severity::Warning,
                "The monitoring database has no job events, although a pipeline ran in the last 24 hours",
                "If workspace monitoring was not enabled just now, check that it is collecting",
            ),
        })
    }
}
