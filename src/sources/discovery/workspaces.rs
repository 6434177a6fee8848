//! Selecting the workspaces that this process monitors.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;

use super::labels::{LabelRequest, assign_unique_labels};
use super::unlisted::{build_unlisted_diagnostic, find_unmatched_names, is_retained};
use crate::config::Config;
use crate::fabric::{ListedWorkspace, Priority};
use crate::health::{Component, ErrorOrigin};
use crate::ledger::{self, ReadTransaction, VisibleWorkspace};
use crate::model::{Seconds, Source, Workspace, WorkspaceId};
use crate::scheduler::{
    Execution, NextRun, PauseScope, Pool, Task, TaskContext, TaskResult, TaskSpec, Trigger,
};
use crate::sources::capacity::detection::probe_on_pause_error;
use crate::sources::context::Context;
use crate::sources::event::Event;
use crate::sources::workspace_state::WorkspaceState;

/// After a start or a clock change, no queued fetch waits longer than this plus `poll.settle`.
const MAX_FETCH_DELAY: Seconds = Seconds::from_minutes(5);

/// Starts with the ledger's workspaces, so that they are read, or reported as down, even while the
/// workspace list fails.
pub struct RestoreWorkspaces;

impl Task<Context> for RestoreWorkspaces {
    type Target = ();

    const TRIGGERS: &[Trigger<Context>] = &[Trigger::On(Event::Started)];

    fn build_spec(context: &Context, (): ()) -> TaskSpec<Context> {
        TaskSpec {
            name: "restore_workspaces",
            is_enabled: true,
            pool: Pool::Local,
            priority: Priority::Discovery,
            component: None,
            backoff: context.build_retry_policy(context.config.poll.interval).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, _: &Execution, (): ()) -> TaskResult {
        restore_workspaces(context).await?;
        context.emit_event(Event::WorkspacesRestored, ());
        Ok(NextRun::OnDemand)
    }
}

/// Monitors the ledger's workspaces that the config still selects, and returns their IDs.
pub async fn restore_workspaces(context: &Context) -> TaskResult<Vec<WorkspaceId>> {
    let (config, now) = (context.config.clone(), context.now());
    let monitored_workspaces = context.ledger.write(move |writer| {
        let mut stored_workspaces = writer.list_visible_workspaces()?;
        for workspace in &mut stored_workspaces {
            workspace.is_watched &= config.shard.owns_workspace(workspace.id)
                && config.find_workspace_settings(workspace.id, &workspace.name).is_some();
        }
        writer.replace_workspaces(&stored_workspaces, now)?;
        writer.clamp_counting_start(now)?;
        writer.clamp_fetch_times(now + config.poll.settle + MAX_FETCH_DELAY)?;
        writer.list_workspaces()
    });
    Ok(register_workspaces(context, monitored_workspaces.await?))
}

pub struct ListWorkspaces;

impl Task<Context> for ListWorkspaces {
    type Target = ();

    const TRIGGERS: &[Trigger<Context>] =
        &[Trigger::On(Event::WorkspacesRestored), Trigger::On(Event::WorkspaceListExpired)];

    fn build_spec(context: &Context, (): ()) -> TaskSpec<Context> {
        TaskSpec {
            name: "list_workspaces",
            is_enabled: true,
            pool: Pool::Rest,
            priority: Priority::Discovery,
            component: Some(Component::Discovery),
            backoff: context.build_priority_retry_policy(Priority::Discovery).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, (): ()) -> TaskResult {
        let (config, now) = (context.config.clone(), context.now());
        let listed_workspaces = context.get_client(execution).list_workspaces().await?;
        let counting_from = now - config.metrics.initial_window;
        let write_result = context.ledger.write(move |writer| {
            let (workspaces, unlisted_ids) = reconcile_workspaces(
                writer,
                &config,
                listed_workspaces.items,
                listed_workspaces.unreadable_count == 0,
                now,
            )?;
            writer.replace_workspaces(&workspaces, counting_from)?;
            writer.mark_workspaces_listed(now)?;
            let unmatched_names = find_unmatched_names(&config, &workspaces);
            Ok((
                writer.list_workspaces()?,
                workspaces.len() - unlisted_ids.len(),
                unlisted_ids,
                unmatched_names,
            ))
        });
        let (monitored_workspaces, visible_count, unlisted_ids, unmatched_names) =
            write_result.await?;
        let new_count = monitored_workspaces
            .iter()
            .filter(|workspace| workspace.counting_from == counting_from)
            .count();
        if new_count > 0 {
            tracing::info!(
                workspaces = new_count,
                "started monitoring workspaces: counters start at zero and include the runs that \
                 end after {counting_from:.0}; earlier runs are used for gauges, baselines and \
                 backfill"
            );
        } else if monitored_workspaces.is_empty() {
            tracing::warn!(
                visible = visible_count,
                "no workspace to monitor: give the identity the Viewer role in a workspace, \
                 and check `workspaces` in the config"
            );
        }
        context.health.record_success(Component::Discovery, now);
        for id in register_workspaces(context, monitored_workspaces) {
            set_unlisted(context, id, unlisted_ids.contains(&id));
        }
        let unmatched_names =
            unmatched_names.into_iter().map(|name| (name, build_unlisted_diagnostic()));
        context.health.set_unmatched_workspaces(unmatched_names.collect());
        Ok(context.repeat_after(context.config.poll.discovery))
    }
}

/// Reports an unlisted workspace as down, and pauses all but its deadline tasks until the next
/// list.
fn set_unlisted(context: &Context, id: WorkspaceId, is_unlisted: bool) {
    let was_unlisted = context.with_workspace(id, |state| {
        std::mem::replace(&mut state.availability.is_unlisted, is_unlisted)
    }) == Some(true);
    let (component, now) = (Component::Source(id, Source::Runs), context.now());
    let diagnostic = is_unlisted.then(build_unlisted_diagnostic);
    if let Some(diagnostic) = diagnostic.as_ref().filter(|_| !was_unlisted) {
        let workspace = context.get_workspace_label(id);
        tracing::warn!(workspace, source = component.name(), "{diagnostic}");
    }
    context.health.set_persistent_error(component, ErrorOrigin::WorkspaceList, diagnostic);
    if is_unlisted {
        let until = now + context.config.poll.discovery + context.config.poll.interval;
        context.scheduler.pause_workspace(id, PauseScope::Other, until);
    } else if was_unlisted {
        context.scheduler.resume_workspace(id, now);
    }
}

/// The workspaces to store, and the IDs of those among them that Fabric no longer lists.
fn reconcile_workspaces(
    reader: &ReadTransaction,
    config: &Config,
    listed_workspaces: Vec<ListedWorkspace>,
    is_list_complete: bool,
    now: Timestamp,
) -> ledger::Result<(Vec<VisibleWorkspace>, HashSet<WorkspaceId>)> {
    let mut stored_workspaces: HashMap<_, _> = reader
        .list_visible_workspaces()?
        .into_iter()
        .map(|workspace| (workspace.id, workspace))
        .collect();
    let mut workspaces: Vec<_> = (listed_workspaces.into_iter().unique_by(|entry| entry.id))
        .map(|ListedWorkspace { id, name, capacity, is_shared }| {
            let is_selected = config.find_monitored_settings(id, &name, is_shared).is_some();
            let label = stored_workspaces.remove(&id).map_or_default(|previous| previous.label);
            let is_monitored = is_selected && config.shard.owns_workspace(id);
            VisibleWorkspace { id, name, label, capacity, is_shared, is_watched: is_monitored }
        })
        .collect();
    let listed_names: HashSet<_> =
        workspaces.iter().map(|entry| entry.name.to_lowercase()).collect();
    let mut unlisted_ids = HashSet::new();
    for absent_workspace in stored_workspaces.into_values() {
        // If the list is incomplete, this may be the entry that could not be parsed.
        if is_list_complete {
            let is_replaced = listed_names.contains(&absent_workspace.name.to_lowercase());
            if is_replaced || !is_retained(reader, config, &absent_workspace, now)? {
                continue;
            }
            unlisted_ids.insert(absent_workspace.id);
        }
        workspaces.push(absent_workspace);
    }
    let requests = workspaces.iter().map(|workspace| LabelRequest {
        id: workspace.id.0,
        name: &workspace.name,
        previous_label: Some(&workspace.label),
    });
    let labels = assign_unique_labels(&requests.collect_vec());
    workspaces.iter_mut().zip(labels).for_each(|(workspace, label)| workspace.label = label);
    Ok((workspaces, unlisted_ids))
}

/// Applies the current config to the workspaces in memory, without reading the ledger.
pub fn reapply_workspace_settings(context: &Context) {
    let identities = (context.workspaces.lock().iter())
        .filter(|&(&id, state)| context.config.find_workspace_settings(id, &state.name).is_some())
        .map(|(&id, state)| WorkspaceIdentity {
            id,
            name: state.name.clone(),
            label: state.label.clone(),
        })
        .collect();
    replace_workspace_states(context, identities);
}

/// Makes `workspaces` the set of workspaces for which tasks run, and returns their IDs.
fn register_workspaces(context: &Context, workspaces: Vec<Workspace>) -> Vec<WorkspaceId> {
    let ids = workspaces.iter().map(|workspace| workspace.id).collect();
    let identities = (workspaces.into_iter())
        .map(|Workspace { id, name, label, .. }| WorkspaceIdentity { id, name, label });
    replace_workspace_states(context, identities.collect());
    ids
}

struct WorkspaceIdentity {
    id: WorkspaceId,
    name: String,
    label: String,
}

fn replace_workspace_states(context: &Context, identities: Vec<WorkspaceIdentity>) {
    let labels = identities.iter().map(|identity| (identity.id, identity.label.clone()));
    context.health.set_workspaces(labels.collect());
    let mut states = context.workspaces.lock();
    let mut previous_states = std::mem::take(&mut *states);
    let mut added_ids = Vec::new();
    for WorkspaceIdentity { id, name, label } in identities {
        let Some(settings) = context.config.find_workspace_settings(id, &name).cloned() else {
            continue;
        };
        // A reload can change the settings, and so can a rename, since the config matches names.
        let state = match previous_states.remove(&id) {
            Some(state)
                if state.settings.source == settings.source
                    && state.settings.monitoring == settings.monitoring =>
            {
                WorkspaceState { name, label, settings, ..state }
            }
            previous => {
                added_ids.push(id);
                let availability = previous.map_or_default(|state| state.availability);
                WorkspaceState::new(name, label, settings, availability)
            }
        };
        states.insert(id, state);
    }
    drop(states);
    for id in added_ids {
        context.health.update_workspace(id, |health| {
            (health.run_source, health.fallback, health.reading_history) = (None, None, true);
        });
        // It was the status of a monitoring database that may no longer be used.
        context.health.remove_component(Component::Source(id, Source::Warehouse));
        context.emit_event(Event::WorkspaceAdded, id);
    }
    for (id, removed_state) in previous_states {
        context.scheduler.clear_failures(|component| component.workspace() == Some(id));
        context.scheduler.resume_workspace(id, context.now());
        let is_selected = context.config.find_workspace_settings(id, &removed_state.name).is_some();
        let reason = if is_selected { "not_listed" } else { "excluded_by_config" };
        tracing::warn!(workspace = removed_state.name, reason, "stopped monitoring workspace");
    }
}
