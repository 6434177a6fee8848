//! The metrics that are read from the ledger.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::run_metrics;
use super::workspaces::WorkspaceMetrics;
use super::{pipelines, regressions};
use crate::alerting::Regressions;
use crate::config::Config;
use crate::ledger::{self, CapacityStatus, ReadTransaction, SeriesKey};
use crate::metrics::sample::MetricFamilies;
use crate::model::{
    AGGREGATED_LABEL, NO_PIPELINE_LABEL, PipelineKey, QueueKind, SeriesMode, WorkspaceId,
};

/// The values of one ledger read that are combined with health and the time at each publication.
#[derive(Debug)]
pub struct StoredMetrics {
    pub workspaces: BTreeMap<WorkspaceId, WorkspaceMetrics>,
    /// The capacities, whose readings go stale without a change in the ledger.
    pub capacities: Vec<CapacityStatus>,
    pub pipeline_count: usize,
}

impl StoredMetrics {
    /// Loads the monitored workspaces only.
    pub fn load_workspaces(reader: &ReadTransaction, config: &Config) -> ledger::Result<Self> {
        let backlog = reader.count_backlog_by_workspace()?;
        let workspaces = (reader.list_workspaces()?.into_iter())
            .map(|workspace| {
                let backlog = backlog.get(&workspace.id).copied().unwrap_or_default();
                (workspace.id, WorkspaceMetrics::new(workspace, backlog, config))
            })
            .collect();
        Ok(Self { workspaces, capacities: Vec::new(), pipeline_count: 0 })
    }

    /// Also returns the samples that change only with the ledger or `regressions`.
    pub fn load(
        reader: &ReadTransaction,
        config: &Config,
        regressions: &BTreeMap<PipelineKey, Arc<Regressions>>,
    ) -> ledger::Result<(Self, MetricFamilies)> {
        let workspaces = Self::load_workspaces(reader, config)?.workspaces;
        let mut metrics_by_series: HashMap<_, _> = (reader.list_run_metrics()?.into_iter())
            .map(|(workspace, series_key, metrics)| ((workspace, series_key), metrics))
            .collect();
        let all_pipelines = reader.list_pipelines()?;

        let mut families = MetricFamilies::default();
        let (mut aggregated_workspaces, empty_status) = (BTreeSet::new(), Arc::default());
        for pipeline in all_pipelines.iter().filter(|pipeline| pipeline.deleted_at.is_none()) {
            let Some(workspace_metrics) = workspaces.get(&pipeline.workspace) else { continue };
            let labels = workspace_metrics.labels.with_pairs([("pipeline", &pipeline.label)]);
            pipelines::add_pipeline_gauges(&mut families, &labels, workspace_metrics, pipeline);
            let status = regressions.get(&pipeline.key).unwrap_or(&empty_status);
            regressions::add_regressions(
                &mut families,
                &labels,
                workspace_metrics,
                pipeline,
                status,
            );
            match pipeline.series {
                SeriesMode::Dedicated => {
                    let metrics = metrics_by_series
                        .remove(&(pipeline.workspace, SeriesKey::from_pipeline(pipeline)));
                    run_metrics::add_run_metrics(
                        &mut families,
                        &labels,
                        &metrics.unwrap_or_default(),
                    );
                }
                SeriesMode::Aggregated => aggregated_workspaces.extend([pipeline.workspace]),
                SeriesMode::Unassigned => {}
            }
        }
        for (&id, workspace_metrics) in &workspaces {
            let build_labels =
                |pipeline| workspace_metrics.labels.with_pairs([("pipeline", pipeline)]);
            let aggregated_metrics = metrics_by_series.remove(&(id, SeriesKey::Aggregated));
            if aggregated_metrics.is_some() || aggregated_workspaces.contains(&id) {
                run_metrics::add_run_metrics(
                    &mut families,
                    &build_labels(AGGREGATED_LABEL),
                    &aggregated_metrics.unwrap_or_default(),
                );
            }
            // The counters of a disabled source are omitted, because they no longer change.
            if config.sources.spark_sessions {
                let session_metrics =
                    metrics_by_series.remove(&(id, SeriesKey::NoPipeline)).unwrap_or_default();
                run_metrics::add_queue_histogram(
                    &mut families,
                    &build_labels(NO_PIPELINE_LABEL),
                    &session_metrics,
                    QueueKind::Spark,
                );
            }
        }
        let warehouses =
            if config.sources.warehouse { reader.list_warehouses()? } else { Vec::new() };
        for warehouse in warehouses {
            let Some(workspace_metrics) = workspaces.get(&warehouse.workspace) else { continue };
            let labels = workspace_metrics.labels.with_pairs([("warehouse", warehouse.label)]);
            run_metrics::add_query_metrics(&mut families, &labels, &warehouse.metrics);
        }

        let (capacities, pipeline_count) = (reader.list_capacity_statuses()?, all_pipelines.len());
        Ok((Self { workspaces, capacities, pipeline_count }, families))
    }
}
