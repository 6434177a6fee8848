//! Resolves a [`RunTarget`] to a run through the Fabric API.

use itertools::Itertools;

use crate::config::{Config, find_similar_name};
use crate::fabric::{self, ErrorKind, FabricClient, Item, ListedWorkspace};
use crate::model::policy::Pattern;
use crate::model::{PipelineId, Run, RunId, RunStatus, WorkspaceId};

/// Identifies a run. Each field that is set narrows the search.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunTarget {
    /// A workspace name, glob or ID.
    pub workspace: Option<String>,
    /// A pipeline name, glob or ID. If `run` is `None`, selects the pipeline's latest run.
    pub pipeline: Option<String>,
    pub run: Option<RunId>,
}

/// A run with its workspace and pipeline.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LocatedRun {
    pub workspace: ListedWorkspace,
    pub pipeline: Item<PipelineId>,
    pub run: Run,
}

#[derive(Debug, thiserror::Error)]
pub enum LocateError {
    #[error(transparent)]
    Fabric(#[from] fabric::Error),
    #[error("the link names no pipeline or run; copy it from the run's page in the Monitor hub")]
    EmptyTarget,
    #[error("this identity sees no workspace {0:?}; it needs the Viewer role there")]
    WorkspaceNotFound(String),
    #[error("no pipeline is called {name:?}{}", .suggestion.as_ref().map_or_default(|name| format!("; did you mean {name:?}?")))]
    PipelineNotFound { name: String, suggestion: Option<String> },
    #[error("several pipelines fit; name one of {}", .0.iter().map(|name| format!("{name:?}")).join(", "))]
    AmbiguousPipeline(Vec<String>),
    #[error("Fabric lists no run of {0:?}")]
    NoRuns(String),
    #[error(
        "no pipeline that this identity can see has run {0}; Fabric keeps about the last 100 of each"
    )]
    RunNotFound(RunId),
}

/// Finds the run in `target.workspace`, or in every monitored workspace if that is `None`.
pub async fn locate_run(
    client: &FabricClient,
    config: &Config,
    target: &RunTarget,
) -> Result<LocatedRun, LocateError> {
    let mut workspaces = client.list_workspaces().await?.items;
    if let Some(name) = &target.workspace {
        let pattern = Pattern::new(name);
        workspaces.retain(|workspace| pattern.matches(workspace.id.0, &workspace.name));
        if workspaces.is_empty() {
            return Err(LocateError::WorkspaceNotFound(name.clone()));
        }
    } else {
        workspaces.retain(|workspace| {
            config
                .find_monitored_settings(workspace.id, &workspace.name, workspace.is_shared)
                .is_some()
        });
    }
    let mut search = RunSearch { client, workspaces, first_error: None };
    let result = match (target.run, &target.pipeline) {
        (Some(run), pipeline) => search.find_by_id(run, pipeline.as_deref()).await,
        (None, Some(pipeline)) => search.find_latest(pipeline).await,
        (None, None) => Err(LocateError::EmptyTarget),
    };
    // A failed request is a more likely cause than a missing run or pipeline.
    result.map_err(|error| match (error, search.first_error) {
        (
            LocateError::RunNotFound(_) | LocateError::PipelineNotFound { suggestion: None, .. },
            Some(first_error),
        ) => first_error.into(),
        (error, _) => error,
    })
}

struct RunSearch<'a> {
    client: &'a FabricClient,
    workspaces: Vec<ListedWorkspace>,
    /// The first error other than "not found". An inaccessible workspace does not end the search.
    first_error: Option<fabric::Error>,
}

impl RunSearch<'_> {
    async fn find_by_id(
        &mut self,
        id: RunId,
        pipeline_name: Option<&str>,
    ) -> Result<LocatedRun, LocateError> {
        // The activity rows name the pipeline, which saves one request per pipeline.
        let mut hint = pipeline_name.map(Pattern::new);
        if hint.is_none() {
            for workspace in self.workspaces.clone() {
                let result = self.client.find_pipeline_of_run(workspace.id, id).await;
                if let Some(pipeline) = self.record_error(result).flatten() {
                    hint = pipeline.map(|pipeline| Pattern::new(&pipeline.to_string()));
                    self.workspaces.sort_by_key(|candidate| candidate.id != workspace.id);
                    break;
                }
            }
        }
        for workspace in self.workspaces.clone() {
            let mut pipelines = self.list_pipelines(workspace.id).await;
            pipelines.sort_by_key(|item| {
                !hint.as_ref().is_some_and(|hint| hint.matches(item.id.0, &item.name))
            });
            for pipeline in pipelines {
                let run = self.client.get_job_instance(workspace.id, pipeline.id, id).await;
                if let Some(run) = self.record_error(run) {
                    return Ok(LocatedRun { workspace, pipeline, run });
                }
            }
        }
        Err(LocateError::RunNotFound(id))
    }

    async fn find_latest(&mut self, name: &str) -> Result<LocatedRun, LocateError> {
        let mut candidates = Vec::new();
        for workspace in self.workspaces.clone() {
            let pipelines = self.list_pipelines(workspace.id).await;
            candidates.extend(pipelines.into_iter().map(|pipeline| (workspace.clone(), pipeline)));
        }
        let pattern = Pattern::new(name);
        let matches = candidates.iter().filter(|(_, item)| pattern.matches(item.id.0, &item.name));
        let (workspace, pipeline) = match matches.at_most_one() {
            Ok(Some(entry)) => entry.clone(),
            Ok(None) => {
                let suggestion =
                    find_similar_name(name, candidates.iter().map(|(_, item)| &item.name)).cloned();
                return Err(LocateError::PipelineNotFound { name: name.to_owned(), suggestion });
            }
            Err(ambiguous_matches) => {
                let names = ambiguous_matches
                    .map(|(workspace, item)| format!("{}/{}", workspace.name, item.name));
                return Err(LocateError::AmbiguousPipeline(names.take(10).collect()));
            }
        };
        let runs = self.client.list_job_instances(workspace.id, pipeline.id).await?.items;
        let has_started =
            |run: &Run| !matches!(run.status, RunStatus::NotStarted | RunStatus::Deduped);
        match runs.into_iter().filter(has_started).max_by_key(|run| run.start) {
            Some(run) => Ok(LocatedRun { workspace, pipeline, run }),
            None => Err(LocateError::NoRuns(pipeline.name)),
        }
    }

    async fn list_pipelines(&mut self, workspace: WorkspaceId) -> Vec<Item<PipelineId>> {
        let listing = self.client.list_pipelines(workspace).await;
        self.record_error(listing).map_or_default(|listing| listing.items)
    }

    fn record_error<T>(&mut self, result: fabric::Result<T>) -> Option<T> {
        let is_not_found = |error: &fabric::Error| {
            matches!(error.kind(), ErrorKind::NotFound | ErrorKind::Rejected)
        };
        result
            .map_err(|error| {
                self.first_error =
                    self.first_error.take().or((!is_not_found(&error)).then_some(error))
            })
            .ok()
    }
}
