//! Deadline metrics.

use strum::IntoEnumIterator;

use super::workspaces::WorkspaceMetrics;
use crate::alerting::{DeadlineStatus, State};
use crate::metrics::Metric;
use crate::metrics::sample::{Labels, MetricFamilies};

/// `workspace_metrics` is `None` if the deadline matches no monitored workspace.
pub fn add_deadline(
    families: &mut MetricFamilies,
    deadline: &DeadlineStatus,
    workspace_metrics: Option<&WorkspaceMetrics>,
) {
    let DeadlineStatus { workspace, pipeline, deadline, status, .. } = deadline;
    let name_labels = Labels::from_workspace(workspace)
        .with_pairs([("pipeline", pipeline), ("deadline", deadline)]);
    let labels = &workspace_metrics.map_or(name_labels.clone(), |workspace_metrics| {
        name_labels.with_group(&workspace_metrics.custom_labels)
    });
    for state in State::iter() {
        families.add_with_label(
            Metric::DeadlineState,
            labels,
            ("state", state.into()),
            state == status.state,
        );
    }
    families.add_if_known(
        Metric::DeadlineOpens,
        labels,
        status.window.and_then(|window| window.opens),
    );
    families.add_if_known(Metric::DeadlineDue, labels, status.window.map(|window| window.due));
    families.add_if_known(Metric::PredictedFinish, labels, status.predicted_finish);
    families.add_if_known(Metric::UrgentFrom, labels, status.get_urgent_time());
}
