//! The current status of sources, deadlines, regressions and pipelines.

mod list;
mod sources;
mod status;

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::Serialize;

pub use list::{ListQuery, PipelineList, PipelineRow, SortKey};
pub use sources::{CatchUpProgress, DiagnosticGroup, Sources, WorkspaceSources};
pub use status::{DeadlineView, PipelineStatus, RegressionView, describe_cause, get_measure_name};

use crate::alerting::AlertSnapshot;
use crate::ledger::{ReadTransaction, Result};
use crate::model::{Health, Pipeline, PipelineKey, Source, WorkspaceId};

/// The status of the tenant at `now`.
#[derive(Clone, Debug, Serialize)]
pub struct Overview {
    pub now: Timestamp,
    pub sources: Sources,
    /// Set while the exporter is catching up or loading history.
    pub catching_up: Option<CatchUpProgress>,
    /// Every deadline, sorted by urgency.
    pub deadlines: Vec<DeadlineView>,
    /// The open regressions of each pipeline, sorted by p95 growth, descending.
    pub regressions: Vec<RegressionView>,
    pub pipelines: PipelineList,
}

impl Overview {
    /// Combines the ledger's contents with the latest alert snapshot and `health`.
    pub fn from_ledger(
        transaction: &ReadTransaction,
        snapshot: &AlertSnapshot,
        health: &Health,
        query: &ListQuery,
        now: Timestamp,
    ) -> Result<Self> {
        let (workspaces, pipelines) =
            (transaction.list_workspaces()?, transaction.list_pipelines()?);
        let catalog = Catalog {
            workspaces: workspaces
                .iter()
                .map(|workspace| (workspace.id, workspace.label.as_str()))
                .collect(),
            pipelines: pipelines.iter().map(|pipeline| (pipeline.key, pipeline)).collect(),
        };
        let mut deadlines: Vec<_> = (snapshot.deadlines.iter())
            .map(|deadline| {
                DeadlineView::new(deadline, deadline.key.and_then(|key| catalog.get_pipeline(key)))
            })
            .collect();
        deadlines.sort_by_key(DeadlineView::sort_key);

        let mut regressions: Vec<_> = (snapshot.regressions.iter())
            .filter_map(|(&key, regressions)| {
                let pipeline =
                    catalog.get_pipeline(key).filter(|pipeline| pipeline.deleted_at.is_none())?;
                RegressionView::new(catalog.get_workspace_label(pipeline), pipeline, regressions)
            })
            .collect();
        regressions.sort_by_key(|regression| Reverse(regression.compute_p95_growth()));

        let sources = Sources::new(&workspaces, health, &transaction.count_backlog_by_workspace()?);
        Ok(Self {
            now,
            catching_up: CatchUpProgress::new(&sources, snapshot),
            sources,
            deadlines,
            regressions,
            pipelines: PipelineList::new(&catalog, snapshot, query),
        })
    }

    /// Counts the deadlines whose runs cannot be read. Their states become `unknown` only later.
    pub fn count_unobservable_deadlines(&self) -> usize {
        let readable_workspaces =
            self.sources.workspaces.iter().filter(|workspace| {
                workspace.is_up(Source::Runs) || workspace.health.capacity_paused
            });
        let readable_ids: HashSet<_> = readable_workspaces.map(|workspace| workspace.id).collect();
        let is_observable = |view: &DeadlineView| {
            view.pipeline_id
                .and(view.deadline.workspace_id)
                .is_some_and(|id| readable_ids.contains(&id))
        };
        self.deadlines.iter().filter(|view| !is_observable(view)).count()
    }
}

/// An index of the monitored workspaces' labels and their pipelines.
struct Catalog<'a> {
    workspaces: HashMap<WorkspaceId, &'a str>,
    pipelines: HashMap<PipelineKey, &'a Pipeline>,
}

impl<'a> Catalog<'a> {
    fn get_pipeline(&self, key: PipelineKey) -> Option<&'a Pipeline> {
        self.pipelines.get(&key).copied()
    }

    fn get_workspace_label(&self, pipeline: &Pipeline) -> &'a str {
        self.workspaces.get(&pipeline.workspace).copied().unwrap_or_default()
    }
}
