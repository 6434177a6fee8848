//! The errors that start a capacity probe. Each task selects one function as its `on_error`.

use crate::fabric::{self, ErrorKind};
use crate::model::WorkspaceId;
use crate::scheduler::{Scope, TaskError};
use crate::sources::context::Context;
use crate::sources::event::Event;

/// Consecutive failures of a Kusto query that report a pause, for each probe that they start.
const KUSTO_FAILURES_PER_PROBE: u32 = 10;

/// Starts a probe for every error that reports a pause, if `scope` has a workspace.
pub fn probe_on_pause_error(context: &Context, scope: Scope, error: &TaskError, _: u32) {
    if error.is_capacity_paused() {
        start_probe(context, scope);
    }
}

/// For repeated Kusto queries. The Eventhouse may be on another capacity, which may stay paused
/// for hours, so only some of the errors start a probe.
pub fn probe_on_kusto_pause_error(
    context: &Context,
    scope: Scope,
    error: &TaskError,
    failure_count: u32,
) {
    if error.is_capacity_paused() && failure_count.is_multiple_of(KUSTO_FAILURES_PER_PROBE) {
        start_probe(context, scope);
    }
}

/// For an `error` that a task handles itself. Starts a probe of workspace `id` if the error reports
/// a pause, and returns whether it does.
pub fn probe_if_paused(context: &Context, id: WorkspaceId, error: &fabric::Error) -> bool {
    let reports_pause = error.kind() == ErrorKind::CapacityPaused;
    if reports_pause {
        start_probe(context, id.into());
    }
    reports_pause
}

/// Does nothing during a known pause, whose probe is already scheduled.
pub fn start_probe(context: &Context, scope: Scope) {
    if let Some(id) = scope.workspace().filter(|&id| !context.is_capacity_paused(id)) {
        context.emit_event(Event::CapacityProbeDue, id);
    }
}
