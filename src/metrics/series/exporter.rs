//! Metrics about the exporter itself.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::workspaces::{self, EVIDENCE_METRICS};
use crate::config::Config;
use crate::metrics::sample::{Labels, MetricFamilies, SampleValue};
use crate::metrics::{ClientStats, DaemonStatus, Metric};
use crate::model::{Health, TaskStats};

/// Adds the health that belongs to no workspace.
pub fn add_health(
    families: &mut MetricFamilies,
    health: &Health,
    is_ledger_readable: bool,
    evaluated_at: Option<Timestamp>,
) {
    let no_labels = &Labels::default();
    if let Some(discovery) = &health.discovery {
        let metrics = [Metric::DiscoveryUp, Metric::DiscoveryLastSuccess];
        workspaces::add_source_health(families, metrics, no_labels, None, discovery);
    }
    if let Some(table_health) = &health.capacity {
        let static_label = Some(("evidence", "capacity"));
        workspaces::add_source_health(
            families,
            EVIDENCE_METRICS,
            &Labels::from_workspace(""),
            static_label,
            table_health,
        );
    }
    families.add_sample(Metric::LedgerUp, no_labels, is_ledger_readable && health.ledger.is_none());
    families.add_if_known(Metric::SnapshotTime, no_labels, evaluated_at);
}

pub fn add_client_stats(families: &mut MetricFamilies, stats: ClientStats) {
    let no_labels = &Labels::default();
    for mut api in stats.apis {
        let labels = &no_labels.with_pairs([("api", api.name)]);
        // These start at zero, so that `increase` counts the first 429.
        for code in ["200", "429"] {
            api.request_counts.entry(code.to_owned()).or_default();
        }
        for (code, count) in api.request_counts {
            families.add_sample(Metric::Requests, &labels.with_pairs([("code", code)]), count);
        }
        families.add_sample(Metric::UnreadableItems, labels, api.unreadable_count);
        families.add_sample(Metric::Refusals, labels, api.oversized_count);
    }
    families.add_sample(Metric::ThrottledTime, no_labels, stats.throttled_time);
    let clock_offset = stats.clock_offset.map(|offset| offset.as_secs() as f64);
    families.add_if_known(Metric::ClockOffset, no_labels, clock_offset);
}

pub fn add_task_stats(families: &mut MetricFamilies, tasks: BTreeMap<&'static str, TaskStats>) {
    let no_labels = &Labels::default();
    for (name, stats) in tasks {
        let label = ("task", name);
        families.add_with_label(Metric::TaskFailures, no_labels, label, stats.failure_count);
        let durations = SampleValue::TaskDurations(Box::new(stats));
        families.add_with_label(Metric::TaskDuration, no_labels, label, durations);
    }
}

/// Adds the build, config and process metrics.
pub fn add_daemon_status(families: &mut MetricFamilies, config: &Config, status: DaemonStatus) {
    let no_labels = &Labels::default();
    families.add_sample(Metric::Quota, no_labels, u64::from(config.fabric.requests_per_minute));
    families.add_sample(Metric::PollInterval, no_labels, config.poll.interval);
    families.add_sample(Metric::ReloadSuccessful, no_labels, !status.has_failed_reload);
    families.add_if_known(Metric::ReloadTime, no_labels, status.config_loaded_at);
    families.add_with_label(
        Metric::BuildInfo,
        no_labels,
        ("version", env!("CARGO_PKG_VERSION")),
        true,
    );
    if let Some(url) = status.external_url {
        families.add_sample(Metric::WebInfo, &no_labels.with_pairs([("url", url)]), true);
    }
    families.add_sample(Metric::Simulated, no_labels, status.is_simulated);
    #[cfg(target_os = "linux")]
    super::process::add_process_metrics(families);
}
