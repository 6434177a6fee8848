//! Fetches a run's activities, Spark sessions and child runs.

mod children;
mod sessions;

use std::collections::HashSet;

pub use self::sessions::SessionDepth;
use super::{Batch, Error, FabricClient, Result};
use crate::model::{ActivityStatus, Interval, RunDetail, RunId, WorkspaceId};

/// The maximum number of one run's sessions or children that are requested concurrently.
const MAX_CONCURRENCY: usize = 4;

/// The parts of a run for [`fetch_run_detail`] to fetch.
#[derive(Clone, Debug)]
pub struct DetailRequest {
    workspace: WorkspaceId,
    /// The run and its period. `None` keeps the activities of `detail`.
    activity_query: Option<(RunId, Interval)>,
    detail: RunDetail,
    session_depth: Option<SessionDepth>,
    /// The child runs to skip. `None` skips all.
    skipped_children: Option<HashSet<RunId>>,
    requires_terminal_activities: bool,
}

impl DetailRequest {
    /// Requests the activities of `run`, which executed in `period`. `period` may be open-ended.
    pub fn new(workspace: WorkspaceId, run: RunId, period: Interval) -> Self {
        let activity_query = Some((run, period));
        Self { activity_query, ..Self::from_detail(workspace, RunDetail::default()) }
    }

    /// Extends `detail` without fetching its activities again.
    pub fn from_detail(workspace: WorkspaceId, detail: RunDetail) -> Self {
        Self {
            workspace,
            activity_query: None,
            detail,
            session_depth: None,
            skipped_children: None,
            requires_terminal_activities: false,
        }
    }

    /// Reuses the sessions and children of `detail`, so that only incomplete ones are fetched.
    #[must_use]
    pub fn with_previous(self, detail: RunDetail) -> Self {
        Self { detail, ..self }
    }

    #[must_use]
    pub fn with_sessions(self, depth: SessionDepth) -> Self {
        Self { session_depth: Some(depth), ..self }
    }

    /// Requests the slowest child runs, except `skipped_runs`, with their sessions and descendants.
    #[must_use]
    pub fn with_children(self, skipped_runs: HashSet<RunId>) -> Self {
        Self { skipped_children: Some(skipped_runs), ..self }
    }

    /// If `is_required`, sessions and children are not fetched while an activity is active.
    #[must_use]
    pub fn with_terminal_activities_required(self, is_required: bool) -> Self {
        Self { requires_terminal_activities: is_required, ..self }
    }
}

/// A run's detail, with the errors that left it incomplete.
#[derive(Clone, Debug, Default)]
pub struct FetchedDetail {
    pub detail: RunDetail,
    /// The number of activity rows that could not be parsed.
    pub unreadable_count: usize,
    /// The number of sessions that were fetched, including those for which Fabric returned 404.
    pub session_count: usize,
    /// The first failure to fetch one of the run's sessions.
    pub session_error: Option<Error>,
    /// The retryable failure that stopped the traversal of child runs.
    pub child_error: Option<Error>,
    /// The child runs whose activities or sessions are missing for a reason that is not retryable.
    pub permanent_child_errors: Vec<(RunId, Error)>,
}

impl FetchedDetail {
    /// Whether the activity list is non-empty and every row was parsed. An empty list means
    /// "unknown", and a partial one would yield wrong durations.
    pub fn has_usable_activities(&self) -> bool {
        self.unreadable_count == 0 && !self.detail.activities.is_empty()
    }

    pub fn has_active_activities(&self) -> bool {
        self.detail.activities.iter().any(|activity| activity.status == ActivityStatus::Active)
    }
}

/// Fetches the activities, then the requested sessions and children if the activities are usable.
///
/// Only a failed activity query returns `Err`. Any other failure is in the result, together with
/// the data that was fetched before it.
pub async fn fetch_run_detail(
    fabric: &FabricClient,
    mut request: DetailRequest,
) -> Result<FetchedDetail> {
    let (workspace, skipped_children) = (request.workspace, request.skipped_children.take());
    let requires_terminal_activities = request.requires_terminal_activities;
    let mut fetched_detail = fetch_activities_and_sessions(fabric, request).await?;
    if let Some(skipped_runs) = skipped_children
        && is_expandable(&fetched_detail, requires_terminal_activities)
    {
        let FetchedDetail { detail, permanent_child_errors, .. } = &mut fetched_detail;
        let is_skipped = |run| skipped_runs.contains(&run);
        let result =
            children::fetch_children(fabric, workspace, detail, is_skipped, permanent_child_errors);
        fetched_detail.child_error = result.await.err();
    }
    Ok(fetched_detail)
}

/// Fetches one run without its children. The child traversal calls it for each descendant.
async fn fetch_activities_and_sessions(
    fabric: &FabricClient,
    request: DetailRequest,
) -> Result<FetchedDetail> {
    let mut fetched_detail = FetchedDetail { detail: request.detail, ..FetchedDetail::default() };
    if let Some((run, period)) = request.activity_query {
        let Batch { items, unreadable_count } =
            fabric.list_activity_runs(request.workspace, run, period).await?;
        fetched_detail.detail.activities = items;
        fetched_detail.unreadable_count = unreadable_count;
    }
    if let Some(depth) = request.session_depth
        && is_expandable(&fetched_detail, request.requires_terminal_activities)
    {
        let outcome =
            sessions::fetch_sessions(fabric, request.workspace, &mut fetched_detail.detail, depth)
                .await;
        fetched_detail.session_count = outcome.fetched_count;
        fetched_detail.session_error = outcome.error;
    }
    Ok(fetched_detail)
}

/// Whether the sessions and children of `fetched_detail` are to be requested.
fn is_expandable(fetched_detail: &FetchedDetail, requires_terminal_activities: bool) -> bool {
    fetched_detail.has_usable_activities()
        && !(requires_terminal_activities && fetched_detail.has_active_activities())
}
