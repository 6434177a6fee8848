//! The test oracle: expected values, computed from generated runs and never from a response.

mod layers;
mod run;
mod totals;

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;
use uuid::Uuid;

pub use self::run::{CoreUsage, ExpectedRun};
pub use self::totals::{ExpectedTotals, HistogramTotals, Sample};
use super::ids::IdKind;
use super::runs::{ActivityOutput, Run, Status};
use super::tenant::{PipelineRef, Tenant, WorkspaceRef};
use super::time::{to_millis_range, to_seconds, to_timestamp};

/// A Livy session that no pipeline started.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ExpectedSession {
    /// The Livy id.
    pub id: Uuid,
    pub end: Timestamp,
    /// Seconds in the Spark queue.
    pub queued: f64,
    /// Whether the item's own schedule started the session.
    pub is_scheduled: bool,
}

/// A query on a Warehouse.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ExpectedQuery {
    /// The `OperationId`.
    pub id: Uuid,
    /// The Warehouse's item id.
    pub warehouse: Uuid,
    pub start: Timestamp,
    pub end: Timestamp,
    /// End minus start, in seconds.
    pub duration: f64,
    pub is_failed: bool,
}

impl Tenant {
    /// Returns the run with this `id`, whether past or future, listed or not.
    pub fn find_run(&self, id: Uuid) -> Option<ExpectedRun> {
        let (tree, member_index, _) = self.find_run_tree(IdKind::Run, id)?;
        Some(ExpectedRun::from_run(self, &tree[member_index]))
    }

    /// Returns the listed runs that end in `end_range`, sorted by start time.
    pub fn list_runs(&self, end_range: Range<Timestamp>) -> Vec<ExpectedRun> {
        self.collect_listed_runs(self.pipelines.iter().map(|state| state.handle), end_range)
    }

    /// Returns the listed runs of `pipeline` that end in `end_range`, sorted by start time.
    pub fn list_pipeline_runs(
        &self,
        pipeline: PipelineRef,
        end_range: Range<Timestamp>,
    ) -> Vec<ExpectedRun> {
        self.collect_listed_runs([pipeline], end_range)
    }

    /// Returns the totals of [`Self::list_runs`], keyed by the latest workspace and pipeline names,
    /// so that a redeployed pipeline continues the same totals.
    pub fn compute_totals(
        &self,
        end_range: Range<Timestamp>,
    ) -> BTreeMap<(String, String), ExpectedTotals> {
        let mut totals = BTreeMap::<_, ExpectedTotals>::new();
        for state in &self.pipelines {
            let workspace = self.get_workspace_name(state.handle.workspace);
            for run in self.list_pipeline_runs(state.handle, end_range.clone()) {
                totals
                    .entry((workspace.to_owned(), state.name().to_string()))
                    .or_default()
                    .add_run(&run);
            }
        }
        totals
    }

    /// Lists the sessions in `workspace` that no pipeline started and that end in `end_range`.
    pub fn list_standalone_sessions(
        &self,
        workspace: WorkspaceRef,
        end_range: Range<Timestamp>,
    ) -> Vec<ExpectedSession> {
        let (end_range, mut expected_sessions) = (to_millis_range(end_range), Vec::new());
        let roots = self.workspaces[workspace.index].roots.iter();
        self.visit_runs(
            roots.filter(|&&root_index| self.pipelines[root_index].is_standalone),
            end_range.clone(),
            |run| {
                let sessions = run.sessions.iter().enumerate();
                expected_sessions.extend(
                    sessions.filter(|(_, session)| end_range.contains(&session.end)).map(
                        |(part_index, session)| ExpectedSession {
                            id: self.ids.encode_in_run(IdKind::Session, run.key, part_index),
                            end: to_timestamp(session.end),
                            queued: to_seconds(session.compute_queue_time()),
                            is_scheduled: run.scheduled.is_some(),
                        },
                    ),
                );
            },
        );
        expected_sessions
    }

    /// Lists the queries on the Warehouse of `workspace` that end in `end_range`.
    pub fn list_warehouse_queries(
        &self,
        workspace: WorkspaceRef,
        end_range: Range<Timestamp>,
    ) -> Vec<ExpectedQuery> {
        let mut expected_queries = Vec::new();
        self.visit_runs(
            &self.workspaces[workspace.index].roots,
            to_millis_range(end_range.clone()),
            |run| {
                if run.pipeline.workspace == workspace {
                    expected_queries.extend(
                        self.list_run_queries(run).filter(|query| end_range.contains(&query.end)),
                    );
                }
            },
        );
        expected_queries
    }

    fn list_run_queries(&self, run: &Run) -> impl Iterator<Item = ExpectedQuery> {
        let warehouse = self.workspaces[run.pipeline.workspace.index].warehouse;
        run.activities.iter().enumerate().filter_map(move |(part_index, activity)| {
            let ActivityOutput::Sql { query, .. } = &activity.output else { return None };
            Some(ExpectedQuery {
                id: self.ids.encode_in_run(IdKind::Query, run.key, part_index),
                warehouse: self.ids.encode_id(IdKind::Item, warehouse?, 0),
                start: to_timestamp(query.start),
                end: to_timestamp(query.end),
                duration: to_seconds(query.end - query.start),
                is_failed: activity.status == Status::Failed,
            })
        })
    }

    fn collect_listed_runs(
        &self,
        pipelines: impl IntoIterator<Item = PipelineRef>,
        end_range: Range<Timestamp>,
    ) -> Vec<ExpectedRun> {
        let (end_range, mut expected_runs) = (to_millis_range(end_range), Vec::new());
        for pipeline in pipelines {
            self.visit_runs(&self.pipelines[pipeline.index].roots, end_range.clone(), |run| {
                if run.is_listed && run.pipeline == pipeline && end_range.contains(&run.end) {
                    expected_runs.push(ExpectedRun::from_run(self, run));
                }
            });
        }
        expected_runs.sort_by_key(|run| run.start);
        expected_runs
    }
}
