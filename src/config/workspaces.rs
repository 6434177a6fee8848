//! The `workspaces` section.

use std::collections::BTreeMap;

use config::{Map, Value, ValueKind};
use schemars::JsonSchema;
use serde::Deserialize;

use super::MonitoringConfig;
use super::deserializer::split_items;
use super::scalars::{NamePattern, ParseResult, Text, define_scalars};
use crate::model::policy::{MatchTarget, Pattern};

/// Label names used by the exporter, its alerting rules or Prometheus.
const RESERVED_LABELS: &[&str] = &[
    "activity",
    "ahead",
    "alertname",
    "alertstate",
    "api",
    "capacity",
    "capacity_id",
    "code",
    "deadline",
    "instance",
    "job",
    "layer",
    "le",
    "measure",
    "meter",
    "percentile",
    "phase",
    "pipeline",
    "pipeline_id",
    "pod",
    "quantile",
    "queue",
    "reason",
    "replica",
    "run_source",
    "session",
    "severity",
    "shard",
    "source",
    "state",
    "status",
    "step",
    "url",
    "warehouse",
    "workspace",
    "workspace_id",
];

define_scalars! {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    LabelName(String): "string" = parse_label_name;
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WorkspaceEntry {
    /// A workspace name, glob or ID.
    name: NamePattern,
    /// Do not monitor the matching workspaces.
    #[serde(default)]
    exclude: bool,
    #[serde(default)]
    source: RunSourceMode,
    monitoring: Option<MonitoringConfig>,
    /// Labels added to the workspace's alerts, such as `{team: finance}`.
    #[serde(default)]
    labels: BTreeMap<LabelName, Text>,
}

impl WorkspaceEntry {
    pub fn into_rule(self, rank: usize) -> WorkspaceRule {
        let settings = WorkspaceSettings {
            rank,
            is_listed: !self.name.0.is_glob(),
            source: self.source,
            monitoring: self.monitoring,
            labels: self.labels.into_iter().map(|(name, value)| (name.0, value.0)).collect(),
        };
        WorkspaceRule { name: self.name.0, settings: (!self.exclude).then_some(settings) }
    }
}

/// Rewrites each string in `workspaces` as the entry `{name: string}`.
pub(super) fn expand_workspace_names(root: &mut Value) {
    if let ValueKind::Table(sections) = &mut root.kind
        && let Some(list) = sections.get_mut("workspaces")
    {
        let entries = split_items(list).into_owned().into_iter().map(|entry| match entry.kind {
            ValueKind::String(_) => Map::from([("name".to_owned(), entry)]).into(),
            _ => entry,
        });
        list.kind = ValueKind::Array(entries.collect());
    }
}

/// One validated entry of `workspaces`.
#[derive(Clone, Debug)]
pub struct WorkspaceRule {
    pub name: Pattern,
    /// `None` if the matching workspaces are excluded.
    pub settings: Option<WorkspaceSettings>,
}

/// The settings of a monitored workspace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkspaceSettings {
    /// The index of the entry in `workspaces`. A lower index has a higher priority.
    pub rank: usize,
    /// Whether the entry is a name or an ID. A glob matches only shared workspaces.
    pub is_listed: bool,
    pub source: RunSourceMode,
    /// Overrides discovery of the monitoring database.
    pub monitoring: Option<MonitoringConfig>,
    /// Labels for alerts. Each name is valid in Prometheus and is not reserved.
    pub labels: BTreeMap<String, String>,
}

impl WorkspaceSettings {
    /// Whether the settings apply to a shared workspace, or to a personal or admin one.
    pub fn includes_workspace(&self, is_shared: bool) -> bool {
        is_shared || self.is_listed
    }
}

/// The source of a workspace's runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunSourceMode {
    /// The monitoring database, with fallback to job instances from the REST API.
    #[default]
    Auto,
    /// The monitoring database only.
    Monitoring,
    /// Job instances from the REST API only.
    Rest,
}

static DEFAULT_SETTINGS: WorkspaceSettings = WorkspaceSettings {
    rank: 0,
    is_listed: false,
    source: RunSourceMode::Auto,
    monitoring: None,
    labels: BTreeMap::new(),
};

/// The first matching rule applies. Without one, a workspace is monitored if all rules exclude.
pub(super) fn find_workspace_settings<'a>(
    rules: &'a [WorkspaceRule],
    workspace: &MatchTarget,
) -> Option<&'a WorkspaceSettings> {
    match rules.iter().find(|rule| rule.name.matches_target(workspace)) {
        Some(rule) => rule.settings.as_ref(),
        None => rules.iter().all(|rule| rule.settings.is_none()).then_some(&DEFAULT_SETTINGS),
    }
}

/// Whether `name` is a valid Prometheus label name without the internal prefix `__`.
pub fn is_label_name(name: &str) -> bool {
    name.starts_with(|first_character: char| !first_character.is_ascii_digit())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
        && !name.starts_with("__")
}

fn parse_label_name(name: &str) -> ParseResult<String> {
    if !is_label_name(name) {
        Err("is not a label name; use a to z, digits and `_`, beginning with a letter".to_owned())
    } else if RESERVED_LABELS.contains(&name) {
        Err(format!("is a label that the metrics or alerts already use; try `team_{name}`"))
    } else {
        Ok(name.to_owned())
    }
}
