//! Workspace metrics, and the health of each workspace's sources.

use super::to_label_value;
use crate::alerting::is_catching_up;
use crate::config::Config;
use crate::ledger::Backlog;
use crate::metrics::Metric;
use crate::metrics::sample::{Labels, MetricFamilies, StaticLabel};
use crate::model::{Source, SourceHealth, Workspace, WorkspaceHealth, WorkspaceId};

/// A workspace's stored values, and the labels that all its series share.
#[derive(Debug)]
pub struct WorkspaceMetrics {
    /// `workspace`.
    pub labels: Labels,
    /// `workspace_id` and `capacity_id`.
    pub ids: Labels,
    /// The workspace's `labels` from the config.
    pub custom_labels: Labels,
    backlog: Backlog,
    history_gaps: u64,
}

impl WorkspaceMetrics {
    pub fn new(workspace: Workspace, backlog: Backlog, config: &Config) -> Self {
        let configured_labels = config
            .find_workspace_settings(workspace.id, &workspace.name)
            .map(|settings| &settings.labels);
        Self {
            labels: Labels::from_workspace(&workspace.label),
            ids: Labels::default().with_pairs([
                ("workspace_id", workspace.id.to_string()),
                ("capacity_id", to_label_value(workspace.capacity)),
            ]),
            custom_labels: Labels::default()
                .with_pairs(configured_labels.cloned().unwrap_or_default()),
            backlog,
            history_gaps: workspace.history_gaps,
        }
    }
}

/// `health` is `None` until the workspace is first polled.
pub fn add_workspace(
    families: &mut MetricFamilies,
    workspace_metrics: &WorkspaceMetrics,
    health: Option<&WorkspaceHealth>,
) {
    let WorkspaceMetrics { labels, ids, custom_labels, backlog, history_gaps } = workspace_metrics;
    let run_source = health.and_then(|health| health.run_source).map_or("", Into::into);
    families.add_with_label(
        Metric::WorkspaceInfo,
        &labels.with_group(ids).with_group(custom_labels),
        ("run_source", run_source),
        true,
    );
    families.add_sample(
        Metric::Backlog,
        labels,
        u64::from(backlog.counted) + u64::from(backlog.history),
    );
    families.add_sample(Metric::HistoryBacklog, labels, u64::from(backlog.history));
    families.add_sample(Metric::HistoryGaps, labels, *history_gaps);
    families.add_sample(Metric::CatchingUp, labels, is_catching_up(health, *backlog));
    families.add_if_known(Metric::CapacityPaused, labels, health.and_then(get_capacity_paused));
    for (&source, source_health) in health.iter().flat_map(|health| &health.sources) {
        let (metrics, label_name) = match source {
            Source::Runs | Source::Activities | Source::Spark => (SOURCE_METRICS, "source"),
            Source::Warehouse => (EVIDENCE_METRICS, "evidence"),
        };
        add_source_health(
            families,
            metrics,
            labels,
            Some((label_name, source.into())),
            source_health,
        );
    }
}

/// Unknown unless Fabric reports a pause or the workspace's runs can be read.
fn get_capacity_paused(health: &WorkspaceHealth) -> Option<bool> {
    let is_readable = health
        .sources
        .get(&Source::Runs)
        .is_some_and(|source_health| source_health.problem.is_none());
    (health.capacity_paused || is_readable).then_some(health.capacity_paused)
}

/// Adds a configured `name` that matches no workspace, with its `runs` source down.
pub fn add_unmatched_workspace(families: &mut MetricFamilies, name: &str, config: &Config) {
    let configured_labels = config
        .find_workspace_settings(WorkspaceId(uuid::Uuid::nil()), name)
        .map(|settings| &settings.labels);
    let custom_labels =
        Labels::default().with_pairs(configured_labels.cloned().unwrap_or_default());
    let labels = Labels::from_workspace(name);
    let info_labels =
        labels.with_pairs([("workspace_id", ""), ("capacity_id", "")]).with_group(&custom_labels);
    families.add_with_label(Metric::WorkspaceInfo, &info_labels, ("run_source", ""), true);
    families.add_with_label(Metric::SourceUp, &labels, ("source", Source::Runs.into()), false);
}

const SOURCE_METRICS: [Metric; 2] = [Metric::SourceUp, Metric::SourceLastSuccess];
/// Optional sources have separate metrics, so that their failure fires no source alert.
pub const EVIDENCE_METRICS: [Metric; 2] = [Metric::EvidenceUp, Metric::EvidenceLastSuccess];

/// Adds the `up` gauge and, if there is one, the time of the last success.
pub fn add_source_health(
    families: &mut MetricFamilies,
    [up_metric, last_success_metric]: [Metric; 2],
    labels: &Labels,
    static_label: Option<StaticLabel>,
    health: &SourceHealth,
) {
    families.add_with_label(up_metric, labels, static_label, health.problem.is_none());
    if let Some(instant) = health.last_success {
        families.add_with_label(last_success_metric, labels, static_label, instant);
    }
}
