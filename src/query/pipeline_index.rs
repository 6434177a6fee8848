//! Lookup of stored pipelines by name, label or ID.

use crate::config::find_similar_name;
use crate::ledger::{self, ReadTransaction};
use crate::model::policy::Pattern;
use crate::model::{Pipeline, Workspace};

/// Every pipeline in the ledger, sorted by workspace label and pipeline label.
#[derive(Debug)]
pub struct PipelineIndex(Vec<(Workspace, Pipeline)>);

/// A pattern that matches no workspace or pipeline.
#[derive(Debug, thiserror::Error)]
#[error(
    "the ledger has no {kind} {pattern:?}{}",
    .suggestion.as_ref().map_or_default(|name| format!("; did you mean {name:?}?"))
)]
pub struct NoMatchError {
    kind: &'static str,
    pattern: String,
    suggestion: Option<String>,
}

impl PipelineIndex {
    /// Loads the pipelines of the monitored workspaces, including deleted pipelines.
    pub fn from_ledger(transaction: &ReadTransaction) -> ledger::Result<Self> {
        let mut entries = Vec::new();
        for workspace in transaction.list_workspaces()? {
            entries.extend(
                transaction
                    .list_workspace_pipelines(workspace.id)?
                    .into_iter()
                    .map(|pipeline| (workspace.clone(), pipeline)),
            );
        }
        entries.sort_by_cached_key(|(workspace, pipeline)| {
            (workspace.label.to_lowercase(), pipeline.label.to_lowercase())
        });
        Ok(Self(entries))
    }

    /// Returns the pipelines that match both patterns by name, label or ID. An empty result is an
    /// error unless the ledger has no pipelines.
    pub fn select_pipelines(
        &self,
        workspace: &Pattern,
        pipeline: &Pattern,
    ) -> Result<Vec<&(Workspace, Pipeline)>, NoMatchError> {
        let is_match = |pattern: &Pattern, id, names: [&String; 2]| {
            names.into_iter().any(|name| pattern.matches(id, name))
        };
        let workspace_entries: Vec<_> = (self.0.iter())
            .filter(|(candidate, _)| {
                is_match(workspace, candidate.id.0, [&candidate.name, &candidate.label])
            })
            .collect();
        let selected_entries: Vec<_> = (workspace_entries.iter().copied())
            .filter(|(_, candidate)| {
                is_match(pipeline, candidate.id.0, [&candidate.name, &candidate.label])
            })
            .collect();
        if !selected_entries.is_empty() || self.0.is_empty() {
            Ok(selected_entries)
        } else if workspace_entries.is_empty() {
            Err(NoMatchError::new(
                "workspace",
                workspace,
                self.0.iter().map(|(candidate, _)| &candidate.name),
            ))
        } else {
            Err(NoMatchError::new(
                "pipeline",
                pipeline,
                workspace_entries.iter().map(|(_, candidate)| &candidate.name),
            ))
        }
    }
}

impl NoMatchError {
    fn new<'a>(
        kind: &'static str,
        pattern: &Pattern,
        names: impl Iterator<Item = &'a String>,
    ) -> Self {
        Self {
            kind,
            pattern: pattern.as_str().into(),
            suggestion: find_similar_name(pattern.as_str(), names).cloned(),
        }
    }
}
