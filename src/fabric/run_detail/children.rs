//! Traversal of a run's child runs.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use jiff::Timestamp;

use super::{
    DetailRequest, FetchedDetail, MAX_CONCURRENCY, SessionDepth, fetch_activities_and_sessions,
};
use crate::fabric::{Error, FabricClient, Result};
use crate::model::{ChildRun, Interval, RunDetail, RunId, WorkspaceId};

/// The maximum number of children fetched per run. The slowest are selected.
const MAX_WIDTH: usize = 20;
const MAX_DEPTH: usize = 4;
/// The limit for a whole traversal, since `MAX_WIDTH` to the power of `MAX_DEPTH` is 160,000.
const MAX_RUN_COUNT: usize = 100;

/// Embeds a run's slowest children in `detail`, with their sessions and their own children.
///
/// A retryable failure is returned, and any other is appended to `permanent_errors`. Children that
/// were already fetched are kept, so another call fetches only the missing or unfinished ones.
pub(super) async fn fetch_children(
    fabric: &FabricClient,
    workspace: WorkspaceId,
    detail: &mut RunDetail,
    is_skipped: impl Fn(RunId) -> bool,
    permanent_errors: &mut Vec<(RunId, Error)>,
) -> Result<()> {
    let mut visited_runs = HashSet::new();
    // Breadth-first, so that `MAX_RUN_COUNT` drops the deepest runs.
    let mut level = vec![(workspace, detail)];
    for _ in 0..MAX_DEPTH {
        let mut next_level = Vec::new();
        for (workspace, parent) in level {
            let references = iter_slowest_children(workspace, parent)
                .filter(|reference| !is_skipped(reference.run))
                .take(MAX_WIDTH)
                .filter(|reference| {
                    visited_runs.len() < MAX_RUN_COUNT && visited_runs.insert(reference.run)
                })
                .collect();
            embed_children(fabric, parent, references, permanent_errors).await?;
            next_level.extend(
                parent.children.iter_mut().map(|child| (child.workspace, &mut child.detail)),
            );
        }
        level = next_level;
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct ChildReference {
    run: RunId,
    workspace: WorkspaceId,
    start: Timestamp,
}

fn iter_slowest_children(
    workspace: WorkspaceId,
    parent: &RunDetail,
) -> impl Iterator<Item = ChildReference> {
    parent.rank_children_by_duration().into_iter().map(move |(activity, child)| ChildReference {
        run: child.run,
        workspace: child.workspace.unwrap_or(workspace),
        start: activity.start,
    })
}

async fn embed_children(
    fabric: &FabricClient,
    parent: &mut RunDetail,
    mut references: Vec<ChildReference>,
    permanent_errors: &mut Vec<(RunId, Error)>,
) -> Result<()> {
    references.retain(|reference| {
        !(parent.children.iter())
            .any(|child| child.id == reference.run && child.detail.provisional_at.is_none())
    });
    let mut results = stream::iter(references)
        .map(|reference| fetch_child(fabric, reference))
        .buffered(MAX_CONCURRENCY);
    while let Some((reference, child, error)) = results.next().await {
        match error {
            Some(error) if error.is_retryable() => return Err(error),
            Some(error) => permanent_errors.push((reference.run, error)),
            None => {}
        }
        if let Some(detail) = child {
            parent.children.retain(|existing_child| existing_child.id != reference.run);
            let ChildReference { run: id, workspace, .. } = reference;
            parent.children.push(ChildRun { id, workspace, detail });
        }
    }
    Ok(())
}

/// Returns `reference`, the child's detail if its activities are usable, and the first failure.
async fn fetch_child(
    fabric: &FabricClient,
    reference: ChildReference,
) -> (ChildReference, Option<RunDetail>, Option<Error>) {
    // The period is open-ended, because a child that is not awaited can outlast its activity.
    let period = Interval::from_start(reference.start);
    let request = DetailRequest::new(reference.workspace, reference.run, period)
        .with_sessions(SessionDepth::Timing);
    match fetch_activities_and_sessions(fabric, request).await {
        Ok(fetched_detail) if fetched_detail.has_usable_activities() => {
            let provisional_at = fetched_detail.has_active_activities().then(|| fabric.now());
            let FetchedDetail { detail, session_error, .. } = fetched_detail;
            (reference, Some(RunDetail { provisional_at, ..detail }), session_error)
        }
        result => (reference, None, result.err()),
    }
}
