//! Whether a completed run has a failed activity, in itself or in any descendant run.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::sync::Arc;

use super::ActivityCheckResult;
use super::input::get_start_time;
use crate::analysis::breakdown;
use crate::model::policy::CostRates;
use crate::model::{
    Activity, ActivityOutcome, ActivityOutcomes, ActivityStatus, Interval, Run, RunAddress,
    RunDetail, RunId, Seconds,
};

/// Tolerated difference between the timestamps of a parent's activity and those of its child run.
const CLOCK_TOLERANCE: Seconds = Seconds::new(2);

/// The result of traversing a run and its descendants.
#[derive(Debug)]
pub struct RunTreeCheck {
    /// The worst result in the tree. An unread run makes it `Pending` at best.
    pub result: ActivityCheckResult,
    /// The runs whose activities must be fetched. Empty once a failure is found.
    pub unread_runs: Vec<RunAddress>,
    /// Every run that the traversal reached.
    pub visited_runs: BTreeSet<RunId>,
}

/// Caches each check that has no unread run while it is still requested, because a traversal
/// decodes the detail of every descendant.
#[derive(Debug, Default)]
pub struct RunTreeCache {
    current: BTreeMap<RunId, Arc<RunTreeCheck>>,
    previous: BTreeMap<RunId, Arc<RunTreeCheck>>,
}

impl RunTreeCache {
    /// Checks `root` and its descendants. `load_detail` returns a finished run's stored detail, and
    /// `load_outcomes` the outcomes that were fetched for runs that have none.
    pub fn check_run<E>(
        &mut self,
        root: &Run,
        load_outcomes: impl FnOnce() -> Result<ActivityOutcomes, E>,
        load_detail: impl FnMut(RunId) -> Result<Option<RunDetail>, E>,
    ) -> Result<Arc<RunTreeCheck>, E> {
        let check = match self.current.get(&root.id).or_else(|| self.previous.get(&root.id)) {
            Some(cached_check) => Arc::clone(cached_check),
            None => Arc::new(check_run_tree(root, &load_outcomes()?, load_detail)?),
        };
        if check.unread_runs.is_empty() {
            self.current.insert(root.id, Arc::clone(&check));
        }
        Ok(check)
    }

    /// Evicts the checks that have not been requested since the last call.
    pub fn evict_unused(&mut self) {
        self.previous = mem::take(&mut self.current);
    }
}

fn check_run_tree<E>(
    root: &Run,
    fetched_outcomes: &ActivityOutcomes,
    mut load_detail: impl FnMut(RunId) -> Result<Option<RunDetail>, E>,
) -> Result<RunTreeCheck, E> {
    let period =
        Interval::new(get_start_time(root), root.end.unwrap_or_else(|| get_start_time(root)));
    let mut stack =
        vec![RunAddress { id: root.id, workspace: None, period, may_be_detached: false }];
    let (mut unread_runs, mut visited_runs, mut embedded_details) =
        (Vec::new(), BTreeSet::new(), BTreeMap::new());
    let mut result = ActivityCheckResult::Passed;
    while let Some(address) = stack.pop() {
        if !visited_runs.insert(address.id) {
            continue;
        }
        let detail = load_detail(address.id)?.or_else(|| embedded_details.remove(&address.id));
        let stored_outcome =
            detail.filter(|detail| detail.provisional_at.is_none()).map(|detail| {
                let outcome = summarise_outcome(&detail);
                embedded_details
                    .extend(detail.children.into_iter().map(|child| (child.id, child.detail)));
                outcome
            });
        // Detail from the activity log has no child run IDs, which a fetch may still provide.
        let stored_outcome = stored_outcome
            .filter(|outcome| outcome.has_failed_activity || !outcome.has_unidentified_child);
        let Some(outcome) = stored_outcome.as_ref().or_else(|| fetched_outcomes.get(&address.id))
        else {
            unread_runs.push(address);
            result = result.max(ActivityCheckResult::Pending);
            continue;
        };
        if outlasts_parent(outcome, &address) {
            continue;
        }
        if outcome.has_failed_activity {
            let result = ActivityCheckResult::FailedActivity;
            return Ok(RunTreeCheck { result, unread_runs: Vec::new(), visited_runs });
        }
        if outcome.has_unidentified_child {
            result = ActivityCheckResult::Unreadable;
        }
        let inherit_workspace = |child: &RunAddress| RunAddress {
            workspace: child.workspace.or(address.workspace),
            ..*child
        };
        stack.extend(outcome.children.iter().map(inherit_workspace));
    }
    Ok(RunTreeCheck { result, unread_runs, visited_runs })
}

/// Reduces a run's own activities to their outcome.
pub fn summarise_outcome(detail: &RunDetail) -> ActivityOutcome {
    // The child run of a failed attempt is superseded by that of the retry.
    let invocations = detail.activities.iter().filter(|activity| {
        activity.starts_child_run()
            && activity.waits_for_child()
            && activity.status == ActivityStatus::Succeeded
    });
    let get_address = |activity: &Activity| {
        let link = activity.child_link()?;
        let period = Interval::new(activity.start, activity.end.unwrap_or(activity.start));
        let may_be_detached = activity.wait_on_completion.is_none();
        Some(RunAddress { id: link.run, workspace: link.workspace, period, may_be_detached })
    };
    let summary = breakdown::summarise_run(None, detail, &CostRates::default());
    ActivityOutcome {
        has_failed_activity: summary.has_failed_activity,
        has_unidentified_child: invocations.clone().any(|activity| activity.child_link().is_none()),
        last_start: detail.activities.iter().map(|activity| activity.start).max(),
        children: invocations.filter_map(get_address).collect(),
    }
}

/// Whether a child run that may be detached started an activity after its parent's activity ended.
/// The parent then did not wait for it, so it does not affect the outcome.
pub fn outlasts_parent(child: &ActivityOutcome, address: &RunAddress) -> bool {
    address.may_be_detached && child.last_start > Some(address.period.end + CLOCK_TOLERANCE)
}
