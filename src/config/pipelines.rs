//! The `pipelines` section.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Deserialize;

use super::calendar::UtcInstant;
use super::maintenance::MaintenanceEntry;
use super::scalars::NamePattern;
use super::validator::Validator;
use crate::model::policy::{MaintenanceWindow, Pattern, PipelineSettings};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PipelineEntry {
    /// A workspace name, glob or ID.
    workspace: Option<NamePattern>,
    /// A pipeline name, glob or ID.
    name: NamePattern,
    /// Give the pipeline its own counters and histograms, regardless of the series limit.
    detailed: Option<bool>,
    /// Runs before this instant are excluded from baselines. UTC unless it has an offset.
    baseline_since: Option<UtcInstant>,
    /// Runs in these windows are excluded from regression scores and baselines.
    #[serde(default)]
    maintenance: Vec<MaintenanceEntry>,
}

impl PipelineEntry {
    pub fn into_rule(self, validator: &mut Validator) -> PipelineRule {
        PipelineRule {
            workspace: self.workspace.map_or_default(|pattern| pattern.0),
            name: self.name.0,
            detailed: self.detailed,
            baseline_since: self.baseline_since.map(|instant| instant.0),
            maintenance: validator.validate_entries(
                "maintenance",
                self.maintenance,
                MaintenanceEntry::into_window,
            ),
        }
    }
}

/// One validated entry of `pipelines`.
#[derive(Clone, Debug)]
pub struct PipelineRule {
    pub workspace: Pattern,
    pub name: Pattern,
    detailed: Option<bool>,
    baseline_since: Option<Timestamp>,
    maintenance: Vec<MaintenanceWindow>,
}

/// Takes each key from the first rule that sets it, and maintenance windows from all rules.
pub(super) fn merge_pipeline_rules(rules: &[&PipelineRule]) -> PipelineSettings {
    PipelineSettings {
        is_detailed: rules.iter().find_map(|rule| rule.detailed).unwrap_or(false),
        baseline_since: rules.iter().find_map(|rule| rule.baseline_since),
        maintenance: rules.iter().flat_map(|rule| &rule.maintenance).cloned().collect(),
    }
}
