//! Suspending and resuming a workspace's tasks when its capacity is paused.

use itertools::Itertools;
use jiff::Timestamp;

use crate::analysis::deadline;
use crate::model::{CapacityPause, Interval, ProbeRoute, Seconds, WorkspaceId};
use crate::scheduler::{PauseScope, PipelineTarget, TaskContext};
use crate::sources::context::Context;
use crate::sources::deadlines::demand::Requester;
use crate::sources::event::Event;

/// Poll intervals without a probe, as in a restart, for which a pause is assumed to have lasted.
pub const MAX_GAP_INTERVALS: f64 = 10.0;

/// Continues a stored pause after a reload or a short restart, so that its next probe is on time.
pub fn restore_pause(context: &Context, id: WorkspaceId, pause: CapacityPause) {
    let expires_at = pause.next_probe_at + context.scale_interval(MAX_GAP_INTERVALS);
    if !pause.has_ended && Interval::new(pause.confirmed_at, expires_at).contains(context.now()) {
        set_capacity_paused(context, id, true);
        // The config may have gained a deadline, which needs an earlier probe.
        let next_probe_at = get_shortest_listing_period(context, id)
            .map_or(pause.next_probe_at, |period| {
                pause.next_probe_at.min(pause.confirmed_at + period)
            });
        suspend_tasks(context, id, pause.route, next_probe_at.max(context.now()));
        context.emit_event_at(Event::CapacityProbeDue, id, next_probe_at);
    }
}

/// Returns whether `is_paused` is a change. A change discards the errors of the workspace's
/// sources.
pub fn set_capacity_paused(context: &Context, id: WorkspaceId, is_paused: bool) -> bool {
    let was_paused = context.with_workspace(id, |state| {
        std::mem::replace(&mut state.availability.is_capacity_paused, is_paused)
    });
    if was_paused != Some(!is_paused) {
        return false;
    }
    context.with_workspace(id, |state| {
        state.availability.is_unlisted = false;
        state.activities_fetched_at = None;
    });
    context.scheduler.clear_failures(|component| component.workspace() == Some(id));
    context.health.set_capacity_paused(id, is_paused);
    let status = if is_paused { "paused" } else { "no longer reported as paused" };
    let workspace = context.get_workspace_label(id);
    tracing::info!(workspace, "the workspace's capacity is {status}");
    true
}

/// `None` if the workspace has no deadlines.
pub fn get_shortest_listing_period(context: &Context, id: WorkspaceId) -> Option<Seconds> {
    context.with_workspace(id, |state| {
        state.deadlines.values().flatten().map(deadline::get_listing_period).min()
    })?
}

/// Suspends REST tasks until well after `next_probe_at`. Deadline listings continue if job
/// instances are readable during the pause.
pub fn suspend_tasks(
    context: &Context,
    id: WorkspaceId,
    paused_route: ProbeRoute,
    next_probe_at: Timestamp,
) {
    let until = next_probe_at + context.scale_interval(MAX_GAP_INTERVALS);
    let listing = (paused_route == ProbeRoute::JobInstances).then_some(PauseScope::DeadlineListing);
    for scope in [PauseScope::ActivityCheck, PauseScope::Other].into_iter().chain(listing) {
        context.scheduler.pause_workspace(id, scope, until);
    }
}

/// Ends the pause of `workspace`, if it has one.
pub fn resume_tasks(context: &Context, workspace: WorkspaceId) {
    if !set_capacity_paused(context, workspace, false) {
        return;
    }
    record_probe_demand(context, workspace, None);
    context.scheduler.resume_workspace(workspace, context.now());
    context.emit_event(Event::CapacityResumed, workspace);
    // A deleted pipeline can still have a deadline.
    let keys = context.with_workspace(workspace, |state| {
        let live_keys = state.pipelines.iter().flatten();
        live_keys.chain(state.deadlines.keys()).copied().unique().collect_vec()
    });
    for key in keys.into_iter().flatten() {
        context.emit_event(Event::CapacityResumed, PipelineTarget { workspace, key });
    }
}

/// Records that the paused workspace `id` needs a probe every `period`, or none.
pub fn record_probe_demand(context: &Context, id: WorkspaceId, period: Option<Seconds>) {
    let quota = context.config.fabric.requests_per_minute;
    context.listing_demand.lock().set_period(Requester::CapacityProbe(id), period, quota);
}
