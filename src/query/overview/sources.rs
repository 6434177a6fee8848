//! Source health and catch-up progress.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;

use crate::alerting::{AlertSnapshot, is_catching_up};
use crate::fabric::monitoring;
use crate::ledger::Backlog;
use crate::model::{
    Diagnostic, Health, Source, SourceHealth, Workspace, WorkspaceHealth, WorkspaceId,
};

/// The health of every source.
#[derive(Clone, Debug, Serialize)]
pub struct Sources {
    /// The current errors, deduplicated. Excludes errors of the Warehouse source.
    pub problems: Vec<DiagnosticGroup>,
    /// The workspace listing, which also verifies the credentials. `None` before the first request.
    pub discovery: Option<SourceHealth>,
    /// The capacity events table. `None` if it is not configured or not queried yet.
    pub capacity: Option<SourceHealth>,
    /// The monitored workspaces: those with errors first, then those with failed monitoring, then
    /// by name.
    pub workspaces: Vec<WorkspaceSources>,
}

/// One diagnostic, with every source and workspace that reports it.
#[derive(Clone, Debug, Serialize)]
pub struct DiagnosticGroup {
    #[serde(flatten)]
    pub problem: Diagnostic,
    /// The names of the failing sources.
    pub sources: Vec<&'static str>,
    /// The labels of the affected workspaces. Empty if all are affected.
    pub workspaces: Vec<String>,
}

/// The sources of one workspace.
#[derive(Clone, Debug, Serialize)]
pub struct WorkspaceSources {
    pub id: WorkspaceId,
    pub name: String,
    #[serde(flatten)]
    pub health: WorkspaceHealth,
    /// The finished runs whose detail has not been fetched.
    pub backlog: Backlog,
    /// How many times a source had dropped runs before the exporter read them.
    pub history_gaps: u64,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct CatchUpProgress {
    /// The number of monitored workspaces.
    pub workspaces: usize,
    /// The number of workspaces whose run history is completely listed.
    pub workspaces_listed: usize,
    /// The number of readable workspaces for which `fabric_exporter_catching_up` is 1.
    pub workspaces_catching_up: usize,
    pub runs_awaiting_detail: u64,
    /// Whether the regression detector has unprocessed history.
    pub learning_baselines: bool,
}

impl Sources {
    pub(super) fn new(
        workspaces: &[Workspace],
        health: &Health,
        backlog: &BTreeMap<WorkspaceId, Backlog>,
    ) -> Self {
        let workspaces = workspaces.iter().map(|workspace| WorkspaceSources {
            id: workspace.id,
            name: workspace.label.clone(),
            health: health.workspaces.get(&workspace.id).cloned().unwrap_or_default(),
            backlog: backlog.get(&workspace.id).copied().unwrap_or_default(),
            history_gaps: workspace.history_gaps,
        });
        let workspaces = workspaces
            .sorted_by_cached_key(|workspace| {
                (
                    workspace.iter_diagnostics().next().is_none(),
                    !workspace.has_failed_monitoring(),
                    workspace.name.to_lowercase(),
                )
            })
            .collect_vec();
        Self {
            problems: group_diagnostics(health, &workspaces),
            discovery: health.discovery.clone(),
            capacity: health.capacity.clone(),
            workspaces,
        }
    }

    /// Whether a workspace listing has succeeded.
    pub fn has_workspace_list(&self) -> bool {
        self.discovery.as_ref().is_some_and(|list| list.last_success.is_some())
    }
}

impl WorkspaceSources {
    pub fn count_runs_awaiting_detail(&self) -> u64 {
        u64::from(self.backlog.counted) + u64::from(self.backlog.history)
    }

    /// Whether the latest request to `source` succeeded.
    pub(super) fn is_up(&self, source: Source) -> bool {
        self.health.sources.get(&source).is_some_and(|health| health.problem.is_none())
    }

    /// Whether job instances are the fallback for a monitoring database that exists.
    fn has_failed_monitoring(&self) -> bool {
        self.health
            .fallback
            .as_ref()
            .is_some_and(|diagnostic| *diagnostic != monitoring::build_not_found_diagnostic())
    }

    /// Whether reading `source` can make progress: it has no error and the capacity is not paused.
    fn is_readable(&self, source: Source) -> bool {
        !self.health.capacity_paused
            && self.iter_diagnostics().all(|(failed_source, _)| failed_source != source)
    }

    /// The rule of the `fabric_exporter_catching_up` metric. A workspace that waits for a failed
    /// source is reported as an error instead.
    fn is_catching_up(&self) -> bool {
        self.is_readable(Source::Runs) && is_catching_up(Some(&self.health), self.backlog)
    }

    /// Whether the detail of runs from before the workspace was monitored is being fetched.
    fn is_loading_history_detail(&self) -> bool {
        self.backlog.history > 0 && self.is_readable(Source::Activities)
    }

    fn iter_diagnostics(&self) -> impl Iterator<Item = (Source, &Diagnostic)> {
        let required_sources =
            self.health.sources.iter().filter(|(source, _)| **source != Source::Warehouse);
        required_sources.filter_map(|(&source, health)| Some((source, health.problem.as_ref()?)))
    }
}

fn group_diagnostics(health: &Health, workspaces: &[WorkspaceSources]) -> Vec<DiagnosticGroup> {
    let global_diagnostics = [
        ("ledger", health.ledger.as_ref()),
        ("workspaces", health.discovery.as_ref().and_then(|source| source.problem.as_ref())),
        ("capacity", health.capacity.as_ref().and_then(|source| source.problem.as_ref())),
    ];
    let global_diagnostics = global_diagnostics
        .into_iter()
        .filter_map(|(source, diagnostic)| Some((diagnostic?, source, None)));
    let workspace_diagnostics = workspaces.iter().flat_map(|workspace| {
        workspace
            .iter_diagnostics()
            .map(|(source, diagnostic)| (diagnostic, source.into(), Some(&workspace.name)))
    });
    let unmatched_diagnostics = (health.unmatched_workspaces.iter())
        .map(|(name, diagnostic)| (diagnostic, Source::Runs.into(), Some(name)));
    let groups = global_diagnostics
        .chain(unmatched_diagnostics)
        .chain(workspace_diagnostics)
        .enumerate()
        .into_group_map_by(|&(_, (diagnostic, ..))| {
            (diagnostic.cause.as_str(), diagnostic.remedy.as_str())
        });
    let sorted_groups = groups
        .into_iter()
        .sorted_by_key(|(_, occurrences)| occurrences.first().map(|occurrence| occurrence.0));
    sorted_groups
        .map(|((cause, remedy), occurrences)| DiagnosticGroup {
            problem: Diagnostic { cause: cause.into(), remedy: remedy.into() },
            sources: occurrences.iter().map(|&(_, (_, source, _))| source).unique().collect(),
            workspaces: occurrences
                .iter()
                .filter_map(|&(_, (.., name))| name)
                .unique()
                .cloned()
                .collect(),
        })
        .collect()
}

impl CatchUpProgress {
    pub fn label(&self) -> &'static str {
        if self.workspaces_catching_up > 0 || self.workspaces == 0 {
            "Catching up"
        } else {
            "Loading history"
        }
    }

    /// `None` if no workspace is catching up, and no history or baseline is pending.
    pub(super) fn new(sources: &Sources, snapshot: &AlertSnapshot) -> Option<Self> {
        let workspaces = &sources.workspaces;
        let progress = Self {
            workspaces: workspaces.len(),
            workspaces_listed: workspaces
                .iter()
                .filter(|workspace| !workspace.health.reading_history)
                .count(),
            workspaces_catching_up: workspaces
                .iter()
                .filter(|workspace| workspace.is_catching_up())
                .count(),
            runs_awaiting_detail: workspaces
                .iter()
                .map(WorkspaceSources::count_runs_awaiting_detail)
                .sum(),
            learning_baselines: snapshot.is_catching_up,
        };
        let is_pending = sources.discovery.is_none()
            || progress.workspaces_catching_up > 0
            || progress.learning_baselines
            || workspaces.iter().any(WorkspaceSources::is_loading_history_detail);
        is_pending.then_some(progress)
    }
}
