//! The top level of the configuration file.

use config::Value;
use schemars::JsonSchema;
use serde::Deserialize;

use super::deadline::{DeadlineEntry, build_deadline_rules};
use super::pipelines::PipelineEntry;
use super::tuning::{CostSection, PollSection};
use super::validator::{Validator, deserialize_and_validate};
use super::workspaces::{WorkspaceEntry, expand_workspace_names};
use super::{
    AuthConfig, AuthMethod, CapacityConfig, Config, Error, FabricConfig, MetricsConfig, PollConfig,
    Shard, SourcesConfig, StorageConfig,
};

/// The keys of [`ConfigFile`].
pub(super) const SECTIONS: [&str; 11] = [
    "fabric",
    "auth",
    "workspaces",
    "pipelines",
    "deadlines",
    "poll",
    "sources",
    "storage",
    "metrics",
    "cost",
    "capacity",
];

/// The configuration file of fabric-latency-exporter. Every section is optional.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "fabric-latency-exporter configuration")]
pub(super) struct ConfigFile {
    fabric: FabricConfig,
    auth: AuthConfig,
    /// The workspaces to monitor, in priority order. The first matching entry applies.
    workspaces: Vec<WorkspaceEntry>,
    /// Per-pipeline settings. All matching entries apply.
    pipelines: Vec<PipelineEntry>,
    /// The times by which pipeline runs must complete.
    deadlines: Vec<DeadlineEntry>,
    poll: PollSection,
    sources: SourcesConfig,
    storage: StorageConfig,
    metrics: MetricsConfig,
    cost: CostSection,
    capacity: Option<CapacityConfig>,
}

impl ConfigFile {
    fn into_config(self, validator: &mut Validator) -> Config {
        if self.auth.method == AuthMethod::TokenFile && self.auth.token_file.is_none() {
            let message = "needs `auth.token_file`; give the path to the token";
            validator.validate_section("auth", |validator| validator.reject_key("method", message));
        }
        let poll = PollConfig::from(self.poll);
        let workspaces = self.workspaces.into_iter().enumerate();
        Config {
            fabric: self.fabric,
            auth: self.auth,
            workspaces: workspaces.map(|(rank, entry)| entry.into_rule(rank)).collect(),
            pipelines: validator.validate_entries(
                "pipelines",
                self.pipelines,
                |entry, validator| Some(entry.into_rule(validator)),
            ),
            deadlines: build_deadline_rules(self.deadlines, poll.interval, validator),
            poll,
            sources: self.sources,
            storage: self.storage,
            metrics: self.metrics,
            cost: self.cost.into(),
            capacity: self.capacity,
            shard: Shard::default(),
        }
    }
}

pub(super) fn build_config(mut root: Value) -> Result<Config, Error> {
    expand_workspace_names(&mut root);
    deserialize_and_validate(root, ConfigFile::into_config)
}
