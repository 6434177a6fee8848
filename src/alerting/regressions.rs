//! Updates every pipeline's detector. Results are kept in memory, and detector state in the ledger.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::IntoEnumIterator;

use super::catalog::ResolvedCatalog;
use super::fold::{Checkpoint, RunHistory, compute_fingerprint};
use super::isolation::isolate_failure;
use super::{Measure, MeasureStatus, Regression, Regressions};
use crate::analysis::regression::{Detector, MeasureSummary, RegressionCause, RegressionPeriod};
use crate::config::Config;
use crate::ledger::{PipelineChange, ReadTransaction, Result, WriteTransaction};
use crate::model::policy::PipelineSettings;
use crate::model::{Diagnostic, Interval, PipelineKey, Seconds};

/// A batch ends after this many pipelines, or once this many runs have been read.
const MAX_BATCH_PIPELINES: u32 = 500;
const MAX_BATCH_RUNS: usize = 20_000;
/// For how many poll intervals a regression is deferred while the activities that identify its
/// layer are unread. The layer is a label, so adding it later would raise a second alert.
const MAX_DEFERRAL_POLLS: f64 = 20.0;
/// How long a pipeline whose detector failed is skipped.
const RETRY_DELAY: Seconds = Seconds::from_minutes(5);

#[derive(Debug, Default)]
pub(super) struct RegressionEvaluator {
    statuses: Arc<BTreeMap<PipelineKey, Arc<Regressions>>>,
    /// The fingerprint of the settings behind each status.
    fingerprints: BTreeMap<PipelineKey, String>,
    /// The pipelines whose settings no longer match that fingerprint.
    outdated_keys: BTreeSet<PipelineKey>,
    /// The pipelines with a deferred regression, and when the deferral expires.
    deferrals: BTreeMap<PipelineKey, Timestamp>,
    /// The pipelines whose last update failed, and the interval in which they are skipped.
    failures: BTreeMap<PipelineKey, (Interval, Diagnostic)>,
}

/// A pipeline's result as persisted, so that a restart needs no fold.
#[derive(Serialize, Deserialize)]
struct StoredResult {
    /// `None` while a regression is deferred, so that a restart recomputes the status.
    settings: Option<String>,
    status: Arc<Regressions>,
}

/// One pipeline's new detector state, to be persisted.
pub(super) struct DetectorUpdate {
    pub key: PipelineKey,
    change: Option<PipelineChange>,
    /// The settings' fingerprint, and the checkpoint.
    checkpoint: (String, Checkpoint),
    stored_result: StoredResult,
}

impl DetectorUpdate {
    pub fn save_update(&self, writer: &WriteTransaction) -> Result<()> {
        writer.save_detector(self.key, &self.checkpoint, &self.stored_result, self.change)
    }
}

impl RegressionEvaluator {
    pub fn load(reader: &ReadTransaction) -> Result<Self> {
        let (mut statuses, mut evaluator) = (BTreeMap::new(), Self::default());
        for (key, StoredResult { settings, status }) in reader.list_detector_statuses()? {
            statuses.insert(key, status);
            evaluator.fingerprints.extend(settings.map(|fingerprint| (key, fingerprint)));
        }
        Ok(Self { statuses: Arc::new(statuses), ..evaluator })
    }

    pub fn statuses(&self) -> Arc<BTreeMap<PipelineKey, Arc<Regressions>>> {
        Arc::clone(&self.statuses)
    }

    pub fn get_first_diagnostic(&self) -> Option<&Diagnostic> {
        self.failures.values().next().map(|(_, diagnostic)| diagnostic)
    }

    /// Marks as outdated each pipeline whose settings differ from those behind its status, or that
    /// has no status: its stored state may be from another version.
    pub fn apply_catalog(&mut self, catalog: &ResolvedCatalog) {
        let is_outdated = |&(key, fingerprint): &(_, &str)| {
            self.fingerprints
                .get(&key)
                .is_none_or(|previous_fingerprint| previous_fingerprint != fingerprint)
        };
        self.outdated_keys =
            catalog.iter_pipelines().filter(is_outdated).map(|(key, _)| key).collect();
        let catalog_keys: BTreeSet<_> = catalog.iter_pipelines().map(|(key, _)| key).collect();
        self.fingerprints.retain(|key, _| catalog_keys.contains(key));
        self.deferrals.retain(|key, _| catalog_keys.contains(key));
        if self.fingerprints.len() < self.statuses.len() {
            Arc::make_mut(&mut self.statuses).retain(|key, _| catalog_keys.contains(key));
        }
    }

    /// Updates one batch of pipelines. Also returns whether more may be pending.
    pub fn process_batch(
        &mut self,
        reader: &ReadTransaction,
        config: &Config,
        now: Timestamp,
    ) -> Result<(Vec<DetectorUpdate>, bool)> {
        self.outdated_keys.extend(
            self.deferrals.iter().filter(|&(_, &expires_at)| expires_at <= now).map(|(key, _)| key),
        );
        self.failures.retain(|_, (skip_interval, _)| skip_interval.contains(now));
        let changes =
            reader.list_changed_pipelines(MAX_BATCH_PIPELINES + self.failures.len() as u32)?;
        let changed_keys: BTreeSet<_> = changes.iter().map(|change| change.key).collect();
        let replays = self.outdated_keys.difference(&changed_keys).map(|&key| (key, None));
        let queue: Vec<_> = (changes.into_iter().map(|change| (change.key, Some(change))))
            .chain(replays)
            .filter(|(key, _)| !self.failures.contains_key(key))
            .take(MAX_BATCH_PIPELINES as usize)
            .collect();

        let (mut updates, mut run_count) = (Vec::new(), 0);
        for &(key, change) in &queue {
            if run_count >= MAX_BATCH_RUNS {
                return Ok((updates, true));
            }
            let describe_pipeline = || {
                let label = reader.get_pipeline(key).ok().flatten().map(|pipeline| pipeline.label);
                format!("the regressions of {}", label.as_deref().unwrap_or("a pipeline"))
            };
            match isolate_failure(describe_pipeline, || {
                self.update_pipeline(reader, config, key, change, now, &mut run_count)
            }) {
                Ok(update) => updates.push(update),
                Err(diagnostic) => {
                    self.failures.insert(key, (Interval::new(now, now + RETRY_DELAY), diagnostic));
                }
            }
        }
        Ok((updates, queue.len() == MAX_BATCH_PIPELINES as usize))
    }

    fn update_pipeline(
        &mut self,
        reader: &ReadTransaction,
        config: &Config,
        key: PipelineKey,
        change: Option<PipelineChange>,
        now: Timestamp,
        run_count: &mut usize,
    ) -> Result<DetectorUpdate> {
        let pipeline = reader.get_pipeline(key)?;
        let workspace = pipeline
            .as_ref()
            .map(|pipeline| reader.get_workspace(pipeline.workspace))
            .transpose()?;
        let settings =
            (workspace.flatten().zip(pipeline)).map_or_default(|(workspace, pipeline)| {
                config.resolve_pipeline_settings(&workspace, &pipeline)
            });
        let fingerprint = compute_fingerprint(&settings);
        let history = RunHistory { reader, key, settings: &settings };

        let checkpoint = load_checkpoint(reader, key, &fingerprint)?.filter(|checkpoint| {
            change.is_some_and(|change| change.earliest_end >= checkpoint.until)
        });
        let fold_result = history.fold_runs(checkpoint.unwrap_or_default(), |_, _| {})?;
        *run_count += fold_result.run_count;

        let previous_status =
            self.statuses.get(&key).filter(|_| self.fingerprints.get(&key) == Some(&fingerprint));
        let deferred_until = self
            .deferrals
            .remove(&key)
            .unwrap_or(now + config.poll.interval.mul_f64(MAX_DEFERRAL_POLLS));
        let status = Arc::new(build_regressions(&fold_result.current, |measure, period| {
            // The cause is kept unless the runs that it was derived from have changed.
            let published_regression =
                previous_status.and_then(|status| status.get_measure(measure)?.open.as_ref());
            if let Some(regression) = published_regression
                && regression.episode == period
                && change.is_some_and(|change| change.earliest_end >= period.opened)
            {
                return Ok(Some(regression.cause.clone()));
            }
            let cause = history.find_cause(measure, period)?;
            let can_defer = published_regression.is_none() && now < deferred_until;
            if can_defer && cause.layer.is_none() && history.is_awaiting_detail(period)? {
                self.deferrals.insert(key, deferred_until);
                return Ok(None);
            }
            Ok(Some(cause))
        })?);
        if self.statuses.get(&key) != Some(&status) {
            Arc::make_mut(&mut self.statuses).insert(key, Arc::clone(&status));
        }
        self.fingerprints.insert(key, fingerprint.clone());
        self.outdated_keys.remove(&key);
        let checkpoint = (fingerprint.clone(), fold_result.checkpoint);
        let settings = (!self.deferrals.contains_key(&key)).then_some(fingerprint);
        Ok(DetectorUpdate {
            key,
            change,
            checkpoint,
            stored_result: StoredResult { settings, status },
        })
    }
}

/// Computes one pipeline's current regressions without writing to the ledger, for commands that
/// run beside the daemon or without it. Unlike the daemon, it defers no regression.
pub fn load_regressions(
    reader: &ReadTransaction,
    key: PipelineKey,
    settings: &PipelineSettings,
) -> Result<Regressions> {
    let (change, fingerprint) = (reader.get_pipeline_change(key)?, compute_fingerprint(settings));
    if change.is_none()
        && let Some(stored_result) = reader.get_detector_status::<StoredResult>(key)?
        && stored_result.settings.as_ref() == Some(&fingerprint)
    {
        return Ok(Arc::unwrap_or_clone(stored_result.status));
    }
    let checkpoint = load_checkpoint(reader, key, &fingerprint)?
        .filter(|checkpoint| change.is_none_or(|change| change.earliest_end >= checkpoint.until));
    let history = RunHistory { reader, key, settings };
    let detector = history.fold_runs(checkpoint.unwrap_or_default(), |_, _| {})?.current;
    build_regressions(&detector, |measure, period| history.find_cause(measure, period).map(Some))
}

/// Summarises each measure of `detector`. An open regression is omitted if `find_cause` returns
/// `None` for it.
fn build_regressions(
    detector: &Detector,
    mut find_cause: impl FnMut(Measure, RegressionPeriod) -> Result<Option<RegressionCause>>,
) -> Result<Regressions> {
    let mut measures = Vec::new();
    for measure in Measure::iter() {
        let Some(MeasureSummary { recent, baseline, open }) = detector.summarise_measure(measure)
        else {
            continue;
        };
        let open = match open {
            Some(episode) => {
                find_cause(measure, episode)?.map(|cause| Regression { episode, cause })
            }
            None => None,
        };
        measures.push(MeasureStatus { measure, recent, baseline, open });
    }
    measures.shrink_to_fit();
    Ok(Regressions { measures })
}

/// Returns the stored checkpoint if it was computed under the settings with `fingerprint`.
fn load_checkpoint(
    reader: &ReadTransaction,
    key: PipelineKey,
    fingerprint: &str,
) -> Result<Option<Checkpoint>> {
    let stored_checkpoint = reader.get_detector_checkpoint::<(String, Checkpoint)>(key)?;
    Ok(stored_checkpoint.filter(|entry| entry.0 == fingerprint).map(|(_, checkpoint)| checkpoint))
}
