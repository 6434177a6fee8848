//! The config's deadlines and settings resolved per pipeline, recomputed only after discovery.

use std::collections::{BTreeMap, BTreeSet};
use std::ptr;

use jiff::Timestamp;

use super::fold::compute_fingerprint;
use super::isolation::isolate_failure;
use crate::config::Config;
use crate::ledger::{ReadTransaction, Result, VisibleWorkspace};
use crate::model::policy::DeadlineRule;
use crate::model::{Diagnostic, Pipeline, PipelineKey, Workspace, WorkspaceId};

#[derive(Debug, Default)]
pub(super) struct ResolvedCatalog {
    workspaces: BTreeMap<WorkspaceId, ResolvedWorkspace>,
    /// The workspaces whose pipelines could not be read in the latest refresh.
    diagnostics: BTreeMap<WorkspaceId, Diagnostic>,
    listed_at: Option<Timestamp>,
    /// The scope of each of the config's deadlines, by index.
    scopes: Vec<DeadlineScope>,
}

/// One monitored workspace.
#[derive(Debug)]
pub(super) struct ResolvedWorkspace {
    pub workspace: Workspace,
    /// Each pipeline, with the fingerprint of its detector's settings.
    pipelines: Vec<(PipelineKey, String)>,
    /// Pairs of a deadline's index in the config and a pipeline that it applies to.
    pub deadlines: Vec<(usize, PipelineKey)>,
    /// The indexes of deadlines that an earlier one with the same label overrides for some
    /// pipeline.
    shadowed_indexes: BTreeSet<usize>,
}

/// The visible workspaces that a deadline's `workspace` pattern matches.
#[derive(Debug)]
enum DeadlineScope {
    NoWorkspace,
    /// The config monitors none of the matches.
    Unmonitored,
    /// Some matches belong to another shard, which may have the pipeline.
    OtherShard,
    /// All matches belong to this shard.
    ThisShard(Vec<VisibleWorkspace>),
}

/// Why a deadline matches no pipeline on this shard.
pub(super) enum NoMatchReason {
    /// The named list has not been read from Fabric yet.
    NotListed(&'static str),
    /// The lists have been read. The text is the reason shown to the user.
    Confirmed(String),
}

impl ResolvedCatalog {
    /// Returns whether a workspace was removed or its pipelines were reloaded.
    pub fn refresh_workspaces(
        &mut self,
        reader: &ReadTransaction,
        config: &Config,
    ) -> Result<bool> {
        let workspaces = reader.list_workspaces()?;
        let ids: BTreeSet<_> = workspaces.iter().map(|workspace| workspace.id).collect();
        let mut has_changed = self.workspaces.extract_if(.., |id, _| !ids.contains(id)).count() > 0;
        self.diagnostics.clear();
        for workspace in workspaces {
            if self
                .workspaces
                .get(&workspace.id)
                .is_none_or(|cached_entry| cached_entry.workspace != workspace)
            {
                let (id, describe_workspace) =
                    (workspace.id, || format!("the workspace {}", workspace.label));
                match isolate_failure(describe_workspace, || reader.list_workspace_pipelines(id)) {
                    Ok(pipelines) => {
                        self.workspaces
                            .insert(id, ResolvedWorkspace::new(config, workspace, &pipelines));
                        has_changed = true;
                    }
                    Err(diagnostic) => drop(self.diagnostics.insert(id, diagnostic)),
                }
            }
        }
        let listed_at = reader.get_workspace_listing_time()?;
        if listed_at != self.listed_at {
            let visible_workspaces = reader.list_visible_workspaces()?;
            self.scopes = (config.deadlines.iter())
                .map(|deadline| DeadlineScope::new(config, deadline, &visible_workspaces))
                .collect();
            self.listed_at = listed_at;
        }
        Ok(has_changed)
    }

    pub fn get_first_diagnostic(&self) -> Option<&Diagnostic> {
        self.diagnostics.values().next()
    }

    pub fn get_workspace_diagnostic(&self, id: WorkspaceId) -> Option<&Diagnostic> {
        self.diagnostics.get(&id)
    }

    pub fn iter_workspaces(&self) -> impl Iterator<Item = &ResolvedWorkspace> {
        self.workspaces.values()
    }

    /// Every pipeline, with the fingerprint of its detector's settings.
    pub fn iter_pipelines(&self) -> impl Iterator<Item = (PipelineKey, &str)> {
        self.iter_workspaces()
            .flat_map(|workspace| &workspace.pipelines)
            .map(|(key, fingerprint)| (*key, fingerprint.as_str()))
    }

    /// Returns why the deadline at `index` matches no pipeline, with its workspace if it matches
    /// exactly one. Returns `None` if it is overridden or another shard reports it.
    pub fn explain_no_match(
        &self,
        config: &Config,
        index: usize,
        deadline: &DeadlineRule,
    ) -> Option<(NoMatchReason, Option<&VisibleWorkspace>)> {
        if self.iter_workspaces().any(|entry| entry.shadowed_indexes.contains(&index)) {
            return None;
        }
        let DeadlineRule { workspace, pipeline, .. } = deadline;
        let reason = match self.scopes.get(index) {
            None => NoMatchReason::NotListed("The workspaces"),
            Some(DeadlineScope::NoWorkspace) => NoMatchReason::Confirmed(format!(
                "Workspace \"{workspace}\" does not exist, or the exporter has no role in it."
            )),
            Some(DeadlineScope::Unmonitored) => NoMatchReason::Confirmed(format!(
                "The workspace \"{workspace}\" is not monitored. Add it to `workspaces` in the config."
            )),
            Some(DeadlineScope::OtherShard) => return None,
            Some(DeadlineScope::ThisShard(owned_workspaces)) => {
                let is_discovered = |visible_workspace: &VisibleWorkspace| {
                    let entry = self.workspaces.get(&visible_workspace.id);
                    entry.is_some_and(|entry| entry.workspace.discovered_at.is_some())
                };
                let reason = if owned_workspaces.iter().all(is_discovered) {
                    NoMatchReason::Confirmed(format!(
                        "There is no pipeline \"{pipeline}\". Run `check` for the closest name."
                    ))
                } else {
                    NoMatchReason::NotListed("The workspace's pipelines")
                };
                return Some((
                    reason,
                    owned_workspaces.first().filter(|_| owned_workspaces.len() == 1),
                ));
            }
        };
        // No shard owns a missing or unmonitored workspace, so shard 0 reports it.
        (config.shard.index == 0).then_some((reason, None))
    }
}

impl ResolvedWorkspace {
    fn new(config: &Config, workspace: Workspace, pipelines: &[Pipeline]) -> Self {
        let (mut deadlines, mut shadowed_indexes) = (Vec::new(), BTreeSet::new());
        for pipeline in pipelines {
            for effective_rule in config.find_deadline_rules(&workspace, pipeline) {
                let indexed_rules = config.deadlines.iter().enumerate();
                for (index, rule) in
                    indexed_rules.filter(|(_, rule)| rule.label() == effective_rule.label())
                {
                    if ptr::eq(rule, effective_rule) {
                        deadlines.push((index, pipeline.key));
                    } else if rule.workspace.matches(workspace.id.0, &workspace.name)
                        && rule.pipeline.matches(pipeline.id.0, &pipeline.name)
                    {
                        shadowed_indexes.insert(index);
                    }
                }
            }
        }
        let pipelines = (pipelines.iter())
            .map(|pipeline| {
                (
                    pipeline.key,
                    compute_fingerprint(&config.resolve_pipeline_settings(&workspace, pipeline)),
                )
            })
            .collect();
        Self { workspace, pipelines, deadlines, shadowed_indexes }
    }
}

impl DeadlineScope {
    fn new(
        config: &Config,
        deadline: &DeadlineRule,
        visible_workspaces: &[VisibleWorkspace],
    ) -> Self {
        let matching_workspaces: Vec<_> = visible_workspaces
            .iter()
            .filter(|workspace| deadline.workspace.matches(workspace.id.0, &workspace.name))
            .collect();
        let (owned_workspaces, other_shard_workspaces): (Vec<_>, Vec<_>) = (matching_workspaces
            .iter()
            .copied())
        .filter_map(|workspace| {
            Some((workspace, config.find_workspace_settings(workspace.id, &workspace.name)?))
        })
        .partition(|(workspace, _)| config.shard.owns_workspace(workspace.id));
        // Uses the config, not `workspace.is_watched`, which is stale just after a reload.
        let owned_workspaces: Vec<_> = (owned_workspaces.into_iter())
            .filter(|(workspace, settings)| settings.includes_workspace(workspace.is_shared))
            .map(|(workspace, _)| workspace.clone())
            .collect();
        match (
            matching_workspaces.is_empty(),
            other_shard_workspaces.is_empty(),
            owned_workspaces.is_empty(),
        ) {
            (true, _, _) => Self::NoWorkspace,
            (_, false, _) => Self::OtherShard,
            (_, _, true) => Self::Unmonitored,
            (_, _, false) => Self::ThisShard(owned_workspaces),
        }
    }
}
