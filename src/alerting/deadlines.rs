//! Evaluates every deadline for every pipeline that it matches.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::activity_check::check_requirement;
use super::catalog::{NoMatchReason, ResolvedCatalog};
use super::isolation::isolate_failure;
use super::tracking::{StoredTracking, TrackedItem, TrackingTable};
use super::{DeadlineStatus, Status};
use crate::analysis::deadline::{
    self, Attempt, DeadlineInput, MAX_FORECAST_RUNS, Predictor, PreviousState, REDEPLOY_GRACE,
    RunTreeCache, TrackingState,
};
use crate::config::Config;
use crate::ledger::{ReadTransaction, Result, WriteTransaction};
use crate::model::policy::{CompletionRequirement, DeadlineRule};
use crate::model::{
    CheckProgress, Diagnostic, Interval, Pipeline, PipelineKey, RunStatus, WorkspaceId,
};

const STATES_METADATA_KEY: &str = "deadlines";
const TRACKING_METADATA_KEY: &str = "deadline tracking";

/// The labels `workspace`, `pipeline` and `deadline`.
pub(super) type DeadlineLabels = (String, String, String);

type StatusMap = BTreeMap<DeadlineLabels, (Option<WorkspaceId>, Option<PipelineKey>, Status)>;

/// The parts of the deadlines' state that have changed since they were stored.
pub(super) struct DeadlineChanges {
    states: Option<Vec<(DeadlineLabels, PreviousState)>>,
    tracking: Option<StoredTracking>,
}

impl DeadlineChanges {
    pub fn is_empty(&self) -> bool {
        self.states.is_none() && self.tracking.is_none()
    }

    pub fn save_changes(&self, writer: &WriteTransaction) -> Result<()> {
        self.states
            .iter()
            .try_for_each(|states| writer.save_metadata(STATES_METADATA_KEY, states))?;
        self.tracking
            .iter()
            .try_for_each(|tracking| writer.save_metadata(TRACKING_METADATA_KEY, tracking))
    }
}

#[derive(Debug)]
pub(super) struct DeadlineEvaluator {
    /// The result of the previous evaluation.
    previous_states: BTreeMap<DeadlineLabels, PreviousState>,
    tracking: TrackingTable,
    predictors: BTreeMap<PipelineKey, Predictor>,
    run_trees: RunTreeCache,
    /// The first failure of the latest evaluation.
    diagnostic: Option<Diagnostic>,
}

impl DeadlineEvaluator {
    pub fn load(reader: &ReadTransaction, is_reload: bool) -> Result<Self> {
        let states: Vec<_> =
            reader.get_rebuildable_metadata(STATES_METADATA_KEY)?.unwrap_or_default();
        let tracking = reader.get_rebuildable_metadata(TRACKING_METADATA_KEY)?.unwrap_or_default();
        Ok(Self {
            previous_states: states.into_iter().collect(),
            tracking: TrackingTable::new(tracking, is_reload),
            predictors: BTreeMap::new(),
            run_trees: RunTreeCache::default(),
            diagnostic: None,
        })
    }

    pub fn invalidate_predictor(&mut self, key: PipelineKey) {
        self.predictors.remove(&key);
    }

    pub fn diagnostic(&self) -> Option<&Diagnostic> {
        self.diagnostic.as_ref()
    }

    /// Returns each status, and the state to persist: what changed, or all of it if
    /// `should_resave_all`. A deadline that cannot be evaluated is `unknown`.
    pub fn evaluate_all(
        &mut self,
        reader: &ReadTransaction,
        config: &Config,
        catalog: &ResolvedCatalog,
        now: Timestamp,
        should_resave_all: bool,
    ) -> (Vec<DeadlineStatus>, DeadlineChanges) {
        self.diagnostic = None;
        let mut matches = vec![Vec::new(); config.deadlines.len()];
        for entry in catalog.iter_workspaces() {
            for &(index, key) in &entry.deadlines {
                // `retain_removed_pipelines` reports a pipeline whose row cannot be read.
                let pipeline = reader.get_pipeline(key).ok().flatten();
                matches[index].extend(pipeline.map(|pipeline| (&entry.workspace, pipeline)));
            }
        }

        let (mut statuses, mut unmatched_indexes) = (StatusMap::new(), BTreeSet::new());
        for ((index, deadline), mut matches) in config.deadlines.iter().enumerate().zip(matches) {
            // A glob may lose pipelines. Only losing its last one makes it `misconfigured`.
            let is_present = |pipeline: &Pipeline| {
                pipeline.deleted_at.is_none_or(|deleted_at| now < deleted_at + REDEPLOY_GRACE)
            };
            if matches.iter().any(|(_, pipeline)| is_present(pipeline)) {
                matches.retain(|(_, pipeline)| is_present(pipeline));
            }
            unmatched_indexes.extend(matches.is_empty().then_some(index));
            for (workspace, pipeline) in &matches {
                let labels =
                    (workspace.label.clone(), pipeline.label.clone(), deadline.label().to_owned());
                if pipeline.deleted_at.is_none() || !statuses.contains_key(&labels) {
                    let result = isolate_failure(
                        || describe_deadline(&labels),
                        || self.evaluate_pipeline(reader, deadline, pipeline, &labels, now),
                    );
                    let status = result.unwrap_or_else(|diagnostic| {
                        self.record_failure(diagnostic, deadline, &labels, now)
                    });
                    statuses.insert(labels, (Some(workspace.id), Some(pipeline.key), status));
                }
            }
        }
        let removed_indexes =
            self.retain_removed_pipelines(&mut statuses, reader, config, catalog, now);
        for &index in unmatched_indexes.difference(&removed_indexes) {
            self.add_unmatched_deadline(&mut statuses, config, catalog, index, now);
        }

        let states: BTreeMap<_, _> = statuses
            .iter()
            .map(|(labels, (.., status))| (labels.clone(), status.to_previous_state()))
            .collect();
        let changes = DeadlineChanges {
            states: (should_resave_all || states != self.previous_states)
                .then(|| states.clone().into_iter().collect()),
            tracking: self
                .tracking
                .take_changes(|labels| states.contains_key(labels), should_resave_all),
        };
        self.previous_states = states;
        let keys: BTreeSet<_> = statuses.values().filter_map(|&(_, key, _)| key).collect();
        self.predictors.retain(|key, _| keys.contains(key));
        self.run_trees.evict_unused();

        let build_entry = |((workspace, pipeline, deadline), (workspace_id, key, status))| {
            DeadlineStatus { workspace, pipeline, deadline, workspace_id, key, status }
        };
        (statuses.into_iter().map(build_entry).collect(), changes)
    }

    /// Adds the status of the config's deadline at `index`, which matches no pipeline.
    fn add_unmatched_deadline(
        &mut self,
        statuses: &mut StatusMap,
        config: &Config,
        catalog: &ResolvedCatalog,
        index: usize,
        now: Timestamp,
    ) {
        let deadline = &config.deadlines[index];
        let Some((no_match_reason, workspace)) = catalog.explain_no_match(config, index, deadline)
        else {
            return;
        };
        let name = workspace.map_or(deadline.workspace.as_str(), |workspace| &workspace.label);
        let labels = (name.to_owned(), deadline.pipeline.to_string(), deadline.label().to_owned());
        if statuses.contains_key(&labels) {
            return;
        }
        let status = match no_match_reason {
            NoMatchReason::Confirmed(reason) => {
                deadline::evaluate_without_pipeline(deadline, reason, now)
            }
            NoMatchReason::NotListed(list_name) => {
                let tracking_state =
                    self.update_tracking(deadline, &labels, TrackedItem::default(), None, now);
                deadline::evaluate_without_data(deadline, list_name, tracking_state, now)
            }
        };
        statuses.insert(labels, (workspace.map(|workspace| workspace.id), None, status));
    }

    /// Keeps the previous statuses that must not disappear, under their previous labels: those of
    /// pipelines that were renamed or deleted during an unmet window, or that cannot be read.
    /// Returns the indexes of their deadlines in the config.
    fn retain_removed_pipelines(
        &mut self,
        statuses: &mut StatusMap,
        reader: &ReadTransaction,
        config: &Config,
        catalog: &ResolvedCatalog,
        now: Timestamp,
    ) -> BTreeSet<usize> {
        let removed_labels =
            self.previous_states.keys().filter(|labels| !statuses.contains_key(labels));
        let mut indexes = BTreeSet::new();
        for labels in Vec::from_iter(removed_labels.cloned()) {
            let Some(id) = self.tracking.get_pipeline_id(&labels) else { continue };
            let pipeline = reader.find_pipeline_by_id(id);
            let (workspace_id, key) = pipeline
                .iter()
                .flatten()
                .map(|pipeline| (pipeline.workspace, pipeline.key))
                .next()
                .unzip();
            let previous_match = config.deadlines.iter().enumerate().find(|(_, deadline)| {
                deadline.label() == labels.2
                    && deadline.pipeline.matches(id.0, &labels.1)
                    && deadline.workspace.matches(workspace_id.map_or_default(|id| id.0), &labels.0)
            });
            let has_new_labels = (statuses.iter()).any(|((.., label), &(_, status_key, _))| {
                key.is_some() && status_key == key && *label == labels.2
            });
            let Some((index, deadline)) = previous_match.filter(|_| !has_new_labels) else {
                continue;
            };
            let result = match workspace_id.and_then(|id| catalog.get_workspace_diagnostic(id)) {
                Some(diagnostic) => Err(diagnostic.clone()),
                None => isolate_failure(
                    || describe_deadline(&labels),
                    || match pipeline? {
                        Some(pipeline) => self
                            .evaluate_removed_pipeline(reader, deadline, &pipeline, &labels, now),
                        None => Ok(None),
                    },
                ),
            };
            let status = result.unwrap_or_else(|diagnostic| {
                Some(self.record_failure(diagnostic, deadline, &labels, now))
            });
            if let Some(status) = status {
                statuses.insert(labels, (workspace_id, key, status));
                indexes.insert(index);
            }
        }
        indexes
    }

    fn evaluate_removed_pipeline(
        &mut self,
        reader: &ReadTransaction,
        deadline: &DeadlineRule,
        pipeline: &Pipeline,
        labels: &DeadlineLabels,
        now: Timestamp,
    ) -> Result<Option<Status>> {
        let visible_workspace = reader
            .list_visible_workspaces()?
            .into_iter()
            .find(|workspace| workspace.id == pipeline.workspace);
        let Some((workspace, &previous_state)) =
            visible_workspace.zip(self.previous_states.get(labels))
        else {
            return Ok(None);
        };
        let reason = if pipeline.deleted_at.is_some() {
            "The pipeline was deleted before a run met this window. Restore it and run it.".into()
        } else if (&workspace.label, &pipeline.label) != (&labels.0, &labels.1) {
            format!(
                "The pipeline was renamed to {}/{} before a run met this window, and the deadline \
                 no longer matches it. Update the names in the config.",
                workspace.label, pipeline.label
            )
        } else {
            // The config or the shard changed, not the pipeline.
            return Ok(None);
        };
        let load_attempts = |since| self.load_attempts(reader, deadline, pipeline.key, since);
        deadline::evaluate_after_removal(
            previous_state,
            pipeline.deleted_at,
            load_attempts,
            reason,
            now,
        )
    }

    fn record_failure(
        &mut self,
        diagnostic: Diagnostic,
        deadline: &DeadlineRule,
        labels: &DeadlineLabels,
        now: Timestamp,
    ) -> Status {
        let reason = format!("{diagnostic}.");
        self.diagnostic.get_or_insert(diagnostic);
        deadline::evaluate_after_failure(
            deadline,
            self.previous_states.get(labels).copied(),
            reason,
            now,
        )
    }

    fn update_tracking(
        &mut self,
        deadline: &DeadlineRule,
        labels: &DeadlineLabels,
        item: TrackedItem,
        listed_at: Option<Timestamp>,
        now: Timestamp,
    ) -> TrackingState {
        let since =
            self.tracking.update_start_time(labels, item, listed_at, deadline.stale_after, now);
        TrackingState { since, previous_state: self.previous_states.get(labels).copied() }
    }

    fn evaluate_pipeline(
        &mut self,
        reader: &ReadTransaction,
        deadline: &DeadlineRule,
        pipeline: &Pipeline,
        labels: &DeadlineLabels,
        now: Timestamp,
    ) -> Result<Status> {
        let Pipeline { key, listed_at, deleted_at, .. } = *pipeline;
        let schedules = reader.get_schedules(key)?;
        let item = TrackedItem::new(pipeline, schedules.is_some());
        let tracking_state = self.update_tracking(deadline, labels, item, listed_at, now);
        let lookback_start = deadline::get_lookback_start(deadline, schedules.as_ref(), now);
        let attempts = self.load_attempts(reader, deadline, key, lookback_start)?;
        // The other states need no forecast. The detector reads the same rows, and reports one that
        // cannot be decoded.
        let train_predictor = || load_predictor(reader, key, now).unwrap_or_default();
        let input = DeadlineInput {
            schedules: schedules.as_ref(),
            attempts: &attempts,
            predictor: self.predictors.entry(key).or_insert_with(train_predictor),
            listed_at,
            deleted_at,
            pruned_before: reader.get_retention_cutoff()?,
            pause: reader.get_capacity_pause(pipeline.workspace)?,
            check_progress: match deadline.require {
                CompletionRequirement::Completed => CheckProgress::default(),
                CompletionRequirement::NoFailedActivities => reader.get_check_progress(key)?,
            },
            tracking: tracking_state,
        };
        Ok(deadline::evaluate_deadline(deadline, &input, now))
    }

    fn load_attempts(
        &mut self,
        reader: &ReadTransaction,
        deadline: &DeadlineRule,
        key: PipelineKey,
        since: Timestamp,
    ) -> Result<Vec<Attempt>> {
        (reader.list_run_times(key, Interval::from_start(since))?.into_iter())
            .map(|run| {
                let is_running = run.status == RunStatus::InProgress;
                let detail = if is_running { reader.get_run_detail(run.id)? } else { None };
                let check_result =
                    check_requirement(reader, &mut self.run_trees, deadline.require, key, &run)?;
                Ok(Attempt { run, check_result, detail })
            })
            .collect()
    }
}

fn describe_deadline((workspace, pipeline, deadline): &DeadlineLabels) -> String {
    format!("the deadline {deadline} of {workspace}/{pipeline}")
}

/// Trains a predictor on the runs that had ended by `now`.
pub(super) fn load_predictor(
    reader: &ReadTransaction,
    key: PipelineKey,
    now: Timestamp,
) -> Result<Predictor> {
    // Twice the number needed, because failed and manual runs may be excluded.
    let mut earlier_runs = reader.list_runs_before(key, now, 2 * MAX_FORECAST_RUNS as u32)?;
    earlier_runs.retain(|stored_run| stored_run.run.end.is_some_and(|end| end <= now));
    earlier_runs.reverse();
    Ok(Predictor::from_history(&earlier_runs))
}
