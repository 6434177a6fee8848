//! Configuration, loaded from a YAML file and environment variables and validated at startup.
//!
//! `source` and `yaml` produce an untyped value tree. `validator` deserializes it into the structs
//! under `file::ConfigFile`, which are then converted to a [`Config`].

mod calendar;
mod deadline;
mod deserializer;
mod error;
mod file;
mod maintenance;
mod pipelines;
mod scalars;
mod schema;
mod service;
mod shard;
mod source;
#[cfg(test)]
mod tests;
mod tuning;
mod validator;
pub mod web;
mod workspaces;
mod yaml;

use std::path::Path;

use itertools::Itertools;

pub use calendar::parse_time_zone;
pub use error::{Error, find_similar_name};
pub use pipelines::PipelineRule;
pub use scalars::parse_lookback;
pub use schema::generate_json_schema;
pub use service::{
    AuthConfig, AuthMethod, CapacityConfig, FabricConfig, MonitoringConfig, Proxy, is_loopback,
};
pub use shard::Shard;
pub use tuning::{MetricsConfig, PollConfig, SourcesConfig, StorageConfig};
pub use workspaces::{RunSourceMode, WorkspaceRule, WorkspaceSettings, is_label_name};

use crate::model::policy::MatchTarget;
use crate::model::{Pipeline, PipelineId, Workspace, WorkspaceId};
use file::build_config;
use source::{apply_environment, load_yaml_file};

use crate::model::policy::{CostRates, DeadlineRule, PipelineSettings};

/// The validated configuration. The default monitors every shared workspace in the public cloud.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub fabric: FabricConfig,
    pub auth: AuthConfig,
    pub workspaces: Vec<WorkspaceRule>,
    pub pipelines: Vec<PipelineRule>,
    pub deadlines: Vec<DeadlineRule>,
    pub poll: PollConfig,
    pub sources: SourcesConfig,
    pub storage: StorageConfig,
    pub metrics: MetricsConfig,
    pub cost: CostRates,
    pub capacity: Option<CapacityConfig>,
    /// Set by flags, so that all shards can use the same file.
    pub shard: Shard,
}

impl Config {
    /// Loads the file at `path`, if any, and applies the `FABRIC_EXPORTER_*` environment variables.
    pub fn load(path: Option<&Path>) -> Result<Self, Error> {
        let file = path.map(load_yaml_file).transpose()?.unwrap_or_default();
        build_config(apply_environment(file, std::env::vars_os())?)
    }

    /// Loads the file at `path` and ignores the environment.
    pub fn from_file(path: &Path) -> Result<Self, Error> {
        build_config(load_yaml_file(path)?)
    }

    /// Parses `text` and ignores the environment.
    pub fn from_yaml(text: &str) -> Result<Self, Error> {
        build_config(yaml::parse_yaml(text, &|line| format!("config:{line}"))?)
    }

    /// Sets the shard. With several shards, fails if a deadline's workspace is a glob.
    pub fn with_shard(self, shard: Shard) -> Result<Self, Error> {
        if shard.total > 1 {
            deadline::validate_for_sharding(&self.deadlines)?;
        }
        Ok(Self { shard, ..self })
    }

    /// Returns a workspace's settings, or `None` if it is not monitored. Ignores sharding.
    pub fn find_monitored_settings(
        &self,
        id: WorkspaceId,
        name: &str,
        is_shared: bool,
    ) -> Option<&WorkspaceSettings> {
        self.find_workspace_settings(id, name)
            .filter(|settings| settings.includes_workspace(is_shared))
    }

    /// As [`Self::find_monitored_settings`], but a glob also matches a personal or admin workspace.
    pub fn find_workspace_settings(
        &self,
        id: WorkspaceId,
        name: &str,
    ) -> Option<&WorkspaceSettings> {
        workspaces::find_workspace_settings(&self.workspaces, &MatchTarget::new(id.0, name))
    }

    /// Merges the `pipelines` entries that match `pipeline`.
    pub fn resolve_pipeline_settings(
        &self,
        workspace: &Workspace,
        pipeline: &Pipeline,
    ) -> PipelineSettings {
        self.resolve_pipeline_settings_by_name(
            (workspace.id, &workspace.name),
            (pipeline.id, &pipeline.name),
        )
    }

    /// Merges the `pipelines` entries that match the given IDs and names.
    pub fn resolve_pipeline_settings_by_name(
        &self,
        workspace: (WorkspaceId, &str),
        pipeline: (PipelineId, &str),
    ) -> PipelineSettings {
        let workspace = MatchTarget::new(workspace.0.0, workspace.1);
        let pipeline = MatchTarget::new(pipeline.0.0, pipeline.1);
        let rules = self.pipelines.iter().filter(|rule| {
            rule.name.matches_target(&pipeline) && rule.workspace.matches_target(&workspace)
        });
        pipelines::merge_pipeline_rules(&rules.collect_vec())
    }

    /// Returns the deadline rules that match `pipeline`. Only the first rule with each label is
    /// returned, so that no series is duplicated.
    pub fn find_deadline_rules<'a>(
        &'a self,
        workspace: &Workspace,
        pipeline: &Pipeline,
    ) -> impl Iterator<Item = &'a DeadlineRule> + use<'a> {
        let workspace = MatchTarget::new(workspace.id.0, &workspace.name);
        let pipeline = MatchTarget::new(pipeline.id.0, &pipeline.name);
        self.deadlines
            .iter()
            .filter(move |rule| {
                rule.pipeline.matches_target(&pipeline) && rule.workspace.matches_target(&workspace)
            })
            .unique_by(|rule| rule.label())
    }
}
