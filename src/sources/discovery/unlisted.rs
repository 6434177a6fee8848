//! Workspaces that the config refers to and that Fabric does not list, as when a role is removed.

use itertools::Itertools;
use jiff::Timestamp;

use super::pipelines::REDEPLOY_WINDOW;
use crate::config::Config;
use crate::ledger::{self, ReadTransaction, VisibleWorkspace};
use crate::model::Diagnostic;
use crate::model::policy::Pattern;

/// Whether a workspace that Fabric no longer lists is kept, as down. It is while the config has its
/// name or ID, and for [`REDEPLOY_WINDOW`] if a glob assigns a deadline to one of its pipelines.
pub(super) fn is_retained(
    reader: &ReadTransaction,
    config: &Config,
    workspace: &VisibleWorkspace,
    now: Timestamp,
) -> ledger::Result<bool> {
    let Some(settings) = config.find_workspace_settings(workspace.id, &workspace.name) else {
        return Ok(false);
    };
    let names_workspace =
        |pattern: &Pattern| !pattern.is_glob() && pattern.matches(workspace.id.0, &workspace.name);
    if settings.is_listed
        || config.deadlines.iter().any(|deadline| names_workspace(&deadline.workspace))
        || config.pipelines.iter().any(|rule| names_workspace(&rule.workspace))
    {
        return Ok(true);
    }
    let stored_workspace = reader.get_workspace(workspace.id)?;
    let Some(stored_workspace) = stored_workspace
        .filter(|stored_workspace| stored_workspace.discovered_at > Some(now - REDEPLOY_WINDOW))
    else {
        return Ok(false);
    };
    Ok(reader
        .list_live_pipelines(workspace.id)?
        .iter()
        .any(|pipeline| config.find_deadline_rules(&stored_workspace, pipeline).next().is_some()))
}

/// The names and IDs in the config's `workspaces` that match none of `visible_workspaces`. No shard
/// owns such a workspace, so the first one reports it.
pub(super) fn find_unmatched_names(
    config: &Config,
    visible_workspaces: &[VisibleWorkspace],
) -> Vec<String> {
    let rules = config.workspaces.iter().filter(|_| config.shard.index == 0);
    rules
        .filter(|rule| rule.settings.is_some() && !rule.name.is_glob())
        .filter(|rule| {
            !visible_workspaces.iter().any(|entry| rule.name.matches(entry.id.0, &entry.name))
        })
        .map(|rule| rule.name.to_string())
        .unique()
        .collect()
}

pub(super) fn build_unlisted_diagnostic() -> Diagnostic {
    Diagnostic {
        cause: "The config refers to this workspace, but Fabric does not list it".to_owned(),
        remedy: "Give the identity the Viewer role in the workspace. If it was deleted or \
                 renamed, update the config, or add it to `workspaces` with `exclude: true`"
            .to_owned(),
    }
}
