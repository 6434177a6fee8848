//! Reporting the `spark` source from the fetches of runs' sessions.

use crate::fabric::run_detail::FetchedDetail;
use crate::health::Component;
use crate::model::{Source, WorkspaceId};
use crate::scheduler::Execution;
use crate::sources::capacity::detection::probe_if_paused;
use crate::sources::context::Context;

/// Does nothing if `fetch_result` requested no session.
pub fn record_session_status(
    context: &Context,
    execution: &Execution,
    workspace: WorkspaceId,
    fetch_result: &FetchedDetail,
) {
    let (component, now) = (Component::Source(workspace, Source::Spark), context.now());
    match &fetch_result.session_error {
        Some(error) => {
            probe_if_paused(context, workspace, error);
            context.health.record_error(component, error.to_diagnostic());
            execution.record_handled_error(error.clone());
        }
        None if fetch_result.session_count > 0 => context.health.record_success(component, now),
        None => return,
    }
    let failed_at = fetch_result.session_error.is_some().then_some(now);
    context.with_workspace(workspace, |state| state.session_failed_at = failed_at);
}
