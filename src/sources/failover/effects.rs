//! The effects of a [`SourceState`] transition: on the cursor, the health, the log and the tasks.

use super::state::{FailoverPolicy, SourceInput, SourceState};
use crate::fabric::{ErrorKind, monitoring};
use crate::model::{Diagnostic, RunSource, WorkspaceId};
use crate::scheduler::{TaskContext, TaskError, TaskResult};
use crate::sources::context::Context;
use crate::sources::event::Event;
use crate::sources::workspace_state::WorkspaceState;

/// [`FailoverPolicy::timeout`], in poll intervals.
const FAILOVER_TIMEOUT_INTERVALS: f64 = 10.0;

pub async fn record_monitoring_success(context: &Context, id: WorkspaceId) -> TaskResult<()> {
    apply_transition(context, id, SourceInput::MonitoringSucceeded, None).await
}

/// Returns whether job instances are now read in place of monitoring.
pub async fn record_monitoring_failure(
    context: &Context,
    id: WorkspaceId,
    error: &TaskError,
) -> TaskResult<bool> {
    let is_transient = matches!(
        error.kind(),
        Some(ErrorKind::Unavailable | ErrorKind::Throttled | ErrorKind::Unreadable)
    );
    let input = SourceInput::MonitoringFailed { is_transient };
    apply_transition(context, id, input, Some(error.to_diagnostic())).await?;
    Ok(context.get_run_source(id) == Some(RunSource::Rest))
}

/// Selects job instances if no source is selected and the config allows them. Returns whether it
/// did.
pub async fn record_pending_search(context: &Context, id: WorkspaceId) -> TaskResult<bool> {
    if context.get_run_source(id).is_some() || context.get_database(id).is_some() {
        return Ok(false);
    }
    apply_transition(
        context,
        id,
        SourceInput::SearchPending,
        Some(monitoring::build_not_found_diagnostic()),
    )
    .await?;
    Ok(context.get_run_source(id).is_some())
}

/// `reason` is reported if the new state is [`SourceState::Fallback`].
async fn apply_transition(
    context: &Context,
    id: WorkspaceId,
    input: SourceInput,
    reason: Option<Diagnostic>,
) -> TaskResult<()> {
    let (now, timeout) = (context.now(), context.scale_interval(FAILOVER_TIMEOUT_INTERVALS));
    let compute_next_state = |state: &WorkspaceState| {
        let policy = FailoverPolicy { choice: state.settings.source, timeout };
        state.source_state.apply_input(input, policy, now)
    };
    let is_rest = |state: SourceState| state.run_source() == Some(RunSource::Rest);
    if context.check_workspace(id, |state| {
        !is_rest(state.source_state) && is_rest(compute_next_state(state))
    }) {
        // Stored first, so that the return to monitoring closes the gap even after a restart.
        let write_result = context
            .ledger
            .write(move |writer| writer.update_cursor(id, |cursor| cursor.uses_fallback = true));
        write_result.await?;
    }
    let transition = context.with_workspace(id, |state| {
        let next_state = compute_next_state(state);
        (std::mem::replace(&mut state.source_state, next_state), next_state)
    });
    let Some((previous_state, next_state)) = transition else { return Ok(()) };

    let reason = reason.filter(|_| matches!(next_state, SourceState::Fallback { .. }));
    if previous_state.run_source() != next_state.run_source() {
        log_source_change(context, id, next_state, reason.as_ref());
        context.emit_pipeline_events(Event::RunSourceChanged, id);
        if next_state.run_source() == Some(RunSource::Monitoring) {
            context.emit_event(Event::MonitoringSelected, id);
        }
    }
    context.health.update_workspace(id, |health| {
        health.run_source = next_state.run_source();
        health.fallback = reason;
    });
    update_listing_progress(context, id);
    Ok(())
}

fn log_source_change(
    context: &Context,
    id: WorkspaceId,
    state: SourceState,
    reason: Option<&Diagnostic>,
) {
    let workspace = context.get_workspace_label(id);
    if let Some(reason) = reason {
        let message = format!("reading job instances instead of monitoring. {reason}");
        match context.get_database(id) {
            Some(_) => tracing::warn!(workspace, "{message}"),
            None => tracing::info!(workspace, "{message}"),
        }
    } else if state.run_source() == Some(RunSource::Monitoring) {
        tracing::info!(workspace, "reading the monitoring database");
    }
}

/// With job instances, a workspace's history is complete once each pipeline has been listed.
pub fn update_listing_progress(context: &Context, id: WorkspaceId) {
    if context.get_run_source(id) == Some(RunSource::Rest) {
        let is_complete = context.check_workspace(id, WorkspaceState::has_latest_runs);
        set_listing_history(context, id, !is_complete);
    }
}

pub fn set_listing_history(context: &Context, id: WorkspaceId, is_listing: bool) {
    let was_listing = context
        .with_workspace(id, |state| std::mem::replace(&mut state.is_listing_history, is_listing));
    context.health.update_workspace(id, |health| health.reading_history = is_listing);
    if was_listing == Some(true) && !is_listing {
        let workspace = context.get_workspace_label(id);
        tracing::info!(workspace, "the workspace's earlier runs have been listed");
        context.emit_event(Event::HistoryListed, id);
    }
}
