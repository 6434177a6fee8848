//! Loads a run from the ledger.

use std::collections::HashSet;

use jiff::Timestamp;

use super::DetectorSource;
use crate::analysis::baseline::{Baseline, BaselinePolicy, BaselineRuns, get_history_interval};
use crate::analysis::breakdown::Lane;
use crate::analysis::findings::RunContext;
use crate::config::Config;
use crate::ledger::{ReadTransaction, Result};
use crate::model::policy::PipelineSettings;
use crate::model::{
    IngestState, Interval, PipelineKey, Run, RunDetail, RunId, Seconds, StoredRun, WorkspaceId,
};
use crate::query::{NamedId, RunData};

/// The maximum number of baseline runs whose detail is loaded, as a baseline for embedded children.
const MAX_BASELINE_DETAILS: usize = 7;

/// Returns `None` if the run is not stored, or if it is a child (`depth` > 0) without activities.
pub(super) fn load_run(
    transaction: &ReadTransaction,
    config: &Config,
    detector: DetectorSource,
    id: RunId,
    depth: usize,
) -> Result<Option<RunData>> {
    let Some(StoredRun { run, key, ingest_state, .. }) = transaction.find_run(id)? else {
        return Ok(None);
    };
    let Some(pipeline) = transaction.get_pipeline(key)? else { return Ok(None) };
    let Some(workspace) = transaction.get_workspace(pipeline.workspace)? else { return Ok(None) };
    let detail = transaction.get_run_detail(id)?.unwrap_or_default();
    if depth > 0 && detail.activities.is_empty() {
        return Ok(None);
    }

    let settings = config.resolve_pipeline_settings(&workspace, &pipeline);
    let mut notes = Vec::new();
    let regressions =
        detector.list_open_regressions(transaction, key, &settings).unwrap_or_else(|error| {
            notes.push(describe_detector_error(&error));
            Vec::new()
        });
    let start = run.start.or(run.scheduled).unwrap_or(Timestamp::MIN);
    let history = transaction.list_run_times(key, get_history_interval(start, &regressions))?;
    let selected_runs = BaselineRuns::select_for_run(&run, &history, &settings, &regressions);
    let (baseline, baseline_runs) = load_baseline(transaction, key, &selected_runs, &settings)?;
    let due_at = run.scheduled.map_or(start, |due_at| due_at.min(start));
    let period = Interval::new(due_at, run.end.or(detail.provisional_at).unwrap_or(start));
    let capacity =
        workspace.capacity.map(|id| transaction.list_capacity_readings(id, period)).transpose()?;

    let mut run_data = RunData {
        id: Some(id),
        workspace: Some(NamedId { id: workspace.id, name: Some(workspace.label) }),
        pipeline: Some(NamedId { id: run.pipeline, name: Some(pipeline.label) }),
        run: Some(run),
        context: RunContext {
            baseline,
            adjacent_runs: history
                .into_iter()
                .filter(|adjacent_run| adjacent_run.end.is_none_or(|end| end > due_at))
                .collect(),
            capacity: Vec::new(),
        },
        detail,
        notes,
        ..RunData::default()
    };
    load_queries(&mut run_data, transaction, workspace.id, period)?;
    run_data.notes.extend(describe_missing_detail(&run_data.detail, &run, ingest_state));
    run_data.set_capacity(capacity.unwrap_or_default(), config);

    let mut baseline_details = Vec::new();
    if !run_data.detail.children.is_empty() {
        for stored_run in baseline_runs.iter().take(MAX_BASELINE_DETAILS) {
            baseline_details.extend(transaction.get_run_detail(stored_run.run.id)?);
        }
    }
    let mut load_child = |child, depth| load_run(transaction, config, detector, child, depth);
    run_data.load_children(
        &Vec::from_iter(&baseline_details),
        depth,
        &config.cost,
        &mut load_child,
    )?;
    Ok(Some(run_data))
}

/// Builds the baseline of `selected_runs`. Also returns the runs whose summaries it uses, most
/// comparable first.
pub(in crate::query) fn load_baseline(
    transaction: &ReadTransaction,
    key: PipelineKey,
    selected_runs: &BaselineRuns,
    settings: &PipelineSettings,
) -> Result<(Baseline, Vec<StoredRun>)> {
    let mut runs = Vec::new();
    for run in selected_runs.runs.iter().rev() {
        runs.extend(
            transaction
                .find_run(run.id)?
                .filter(|stored_run| stored_run.ingest_state == IngestState::DetailStored),
        );
    }
    // Detail is fetched only for the latest runs of a pipeline's history, regardless of their hour.
    if let Some(cutoff) = selected_runs.get_fallback_cutoff(runs.len()) {
        let loaded_ids: HashSet<_> = runs.iter().map(|stored_run| stored_run.run.id).collect();
        let fallback_runs = transaction.list_summarized_runs_before(
            key,
            cutoff,
            BaselinePolicy::EXPLAIN.max_runs as u32,
        )?;
        runs.extend(fallback_runs.into_iter().filter(|stored_run| {
            !loaded_ids.contains(&stored_run.run.id)
                && selected_runs.accepts_fallback_run(&stored_run.run, settings)
        }));
    }
    let summaries: Vec<_> =
        runs.iter().filter_map(|stored_run| stored_run.summary.clone()).collect();
    Ok((Baseline::new(selected_runs, &summaries), runs))
}

pub(super) fn describe_detector_error(error: &crate::ledger::Error) -> String {
    format!(
        "The regression state could not be read, so the baseline may differ from the alert's: {error}."
    )
}

fn load_queries(
    run_data: &mut RunData,
    transaction: &ReadTransaction,
    workspace: WorkspaceId,
    period: Interval,
) -> Result<()> {
    if run_data
        .detail
        .activities
        .iter()
        .any(|activity| Lane::from_activity_kind(activity.kind()) == Some(Lane::Sql))
    {
        run_data.queries = transaction.list_warehouse_queries(workspace, period)?;
        let warehouses = transaction
            .list_warehouses()?
            .into_iter()
            .filter(|warehouse| warehouse.workspace == workspace);
        run_data.warehouses = warehouses.map(|warehouse| (warehouse.id, warehouse.label)).collect();
    }
    Ok(())
}

fn describe_missing_detail(
    detail: &RunDetail,
    run: &Run,
    ingest_state: IngestState,
) -> Option<String> {
    let reason = match ingest_state {
        _ if !detail.activities.is_empty() || run.duration() == Some(Seconds::ZERO) => return None,
        IngestState::Active | IngestState::AwaitingDetail => {
            "The run's activities have not been read yet."
        }
        IngestState::DetailStored | IngestState::DetailMissing => {
            "The ledger has no activities for this run: Fabric returned none, or the run is too old."
        }
    };
    Some(reason.into())
}
