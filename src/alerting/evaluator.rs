//! The task that evaluates alerts and persists their state.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::AlertSnapshot;
use super::catalog::ResolvedCatalog;
use super::deadlines::{DeadlineChanges, DeadlineEvaluator};
use super::regressions::{DetectorUpdate, RegressionEvaluator};
use crate::config::Config;
use crate::ledger::{Ledger, ReadTransaction, Result};
use crate::model::{Clock, Diagnostic, TaskStatsRegistry};

/// The `task` label and span field of an evaluation.
const TASK_NAME: &str = "evaluate_alerts";
const MAX_EVALUATION_INTERVAL: Duration = Duration::from_secs(1);
/// The interval while the detector has a backlog, which it processes one batch per evaluation.
const CATCH_UP_INTERVAL: Duration = Duration::from_millis(100);
/// Limits how long a stalled ledger writer can delay the deadline states.
const SAVE_TIMEOUT: Duration = Duration::from_secs(1);

/// Returns the delay between evaluations: one second, or a quarter of `poll.interval` if less.
pub fn compute_evaluation_interval(config: &Config) -> Duration {
    MAX_EVALUATION_INTERVAL.min(Duration::from(config.poll.interval) / 4)
}

/// Evaluates one ledger under one config, and sends each [`AlertSnapshot`] to its subscribers.
#[derive(Debug)]
pub struct AlertEvaluator {
    config: Arc<Config>,
    ledger: Ledger,
    clock: Clock,
    task_stats: TaskStatsRegistry,
    is_reload: bool,
    /// Loaded by the first evaluation.
    state: Arc<Mutex<Option<EvaluatorState>>>,
    has_failed_save: AtomicBool,
    /// A save that timed out. It stays queued, so that a slow writer still commits it.
    pending_save: Mutex<Option<AbortOnDropHandle<Result<()>>>>,
    snapshots: watch::Sender<Arc<AlertSnapshot>>,
}

#[derive(Debug)]
struct EvaluatorState {
    catalog: ResolvedCatalog,
    deadlines: DeadlineEvaluator,
    regressions: RegressionEvaluator,
}

/// The state that an evaluation changed.
struct PendingWrites {
    detectors: Vec<DetectorUpdate>,
    deadlines: DeadlineChanges,
}

impl AlertEvaluator {
    /// Resumes from the state in `ledger`. After a config reload, `previous_snapshot` is the last
    /// snapshot of the replaced evaluator: it is kept until an evaluation succeeds, and
    /// `stale_after` is not renewed.
    pub fn new(
        config: Arc<Config>,
        ledger: Ledger,
        clock: Clock,
        task_stats: TaskStatsRegistry,
        previous_snapshot: Option<Arc<AlertSnapshot>>,
    ) -> Self {
        task_stats.register_task(TASK_NAME);
        Self {
            config,
            ledger,
            clock,
            task_stats,
            is_reload: previous_snapshot.is_some(),
            state: Arc::default(),
            has_failed_save: AtomicBool::new(false),
            pending_save: Mutex::default(),
            snapshots: watch::Sender::new(previous_snapshot.unwrap_or_default()),
        }
    }

    /// A snapshot may include commits that are not durable: sync the ledger before serving it.
    pub fn subscribe(&self) -> watch::Receiver<Arc<AlertSnapshot>> {
        self.snapshots.subscribe()
    }

    /// Evaluates at a fixed interval, starting one interval from now, until `stop` is cancelled.
    pub async fn run(self, stop: CancellationToken) {
        let interval = compute_evaluation_interval(&self.config);
        let evaluation_loop = async {
            loop {
                let is_catching_up = self.snapshots.borrow().is_catching_up;
                let delay = if is_catching_up { interval.min(CATCH_UP_INTERVAL) } else { interval };
                // Tokio's timer, because sleeping on a manual clock would advance it.
                tokio::time::sleep(delay).await;
                self.evaluate_once().await;
            }
        };
        stop.run_until_cancelled(evaluation_loop).await;
    }

    /// Evaluates every deadline and one batch of detectors, then sends and returns the snapshot.
    /// If the list of workspaces or of changes cannot be read, the snapshot keeps its previous
    /// values and `evaluated_at`, and carries the error.
    #[tracing::instrument(name = "task", skip_all, fields(task_name = TASK_NAME))]
    pub async fn evaluate_once(&self) -> Arc<AlertSnapshot> {
        let (started_at, previous_snapshot) =
            (Instant::now(), Arc::clone(&self.snapshots.borrow()));
        let snapshot = self.evaluate_and_save().await.unwrap_or_else(|error| {
            let diagnostic = Diagnostic {
                cause: format!("Cannot evaluate alerts: {error}"),
                remedy: "Check the disk and the files in storage.path".to_owned(),
            };
            AlertSnapshot {
                diagnostic: Some(diagnostic),
                is_catching_up: false,
                ..(*previous_snapshot).clone()
            }
        });
        match &snapshot.diagnostic {
            diagnostic if *diagnostic == previous_snapshot.diagnostic => {}
            Some(diagnostic) => tracing::error!("{diagnostic}"),
            None => tracing::info!("alert evaluation recovered"),
        }
        let is_failure =
            snapshot.diagnostic.is_some() || self.has_failed_save.load(Ordering::Relaxed);
        self.task_stats.record_execution(TASK_NAME, started_at.elapsed(), is_failure);
        let snapshot = Arc::new(snapshot);
        self.snapshots.send_replace(Arc::clone(&snapshot));
        snapshot
    }

    async fn evaluate_and_save(&self) -> Result<AlertSnapshot> {
        let (config, state) = (Arc::clone(&self.config), Arc::clone(&self.state));
        let (now, is_reload) = (self.clock.now(), self.is_reload);
        let should_resave_all = self.has_failed_save.load(Ordering::Relaxed);
        let evaluation = self.ledger.read(move |reader| {
            let mut guard = state.lock();
            let state = match &mut *guard {
                Some(state) => state,
                empty_slot => empty_slot.insert(EvaluatorState::load(reader, is_reload)?),
            };
            state.evaluate_alerts(reader, &config, now, should_resave_all)
        });
        let (snapshot, writes) = evaluation.await?;
        if !writes.detectors.is_empty() || !writes.deadlines.is_empty() {
            self.save_state(writes).await;
        }
        Ok(snapshot)
    }

    /// At most one save is queued: `writes` are discarded while an earlier save is pending. After
    /// that or a failure, the next evaluation saves the deadline states again. A detector update
    /// needs no retry: the ledger still marks its pipeline as changed or outdated.
    async fn save_state(&self, writes: PendingWrites) {
        if self.pending_save.lock().as_ref().is_some_and(|save| !save.is_finished()) {
            return;
        }
        let ledger = self.ledger.clone();
        let mut save = AbortOnDropHandle::new(tokio::spawn(async move {
            let write = ledger.write(move |writer| {
                writes.detectors.iter().try_for_each(|update| update.save_update(writer))?;
                writes.deadlines.save_changes(writer)
            });
            write.await
        }));
        let error = match tokio::time::timeout(SAVE_TIMEOUT, &mut save).await {
            Ok(Ok(result)) => result.err().map(|error| error.to_string()),
            Ok(Err(error)) => Some(error.to_string()),
            Err(_) => {
                *self.pending_save.lock() = Some(save);
                Some(format!("the ledger write timed out after {SAVE_TIMEOUT:?}"))
            }
        };
        let was_failing = self.has_failed_save.swap(error.is_some(), Ordering::Relaxed);
        if let Some(error) = error.filter(|_| !was_failing) {
            tracing::warn!(error, "cannot save the alert state; retrying at the next evaluation");
        }
    }
}

impl EvaluatorState {
    fn load(reader: &ReadTransaction, is_reload: bool) -> Result<Self> {
        Ok(Self {
            catalog: ResolvedCatalog::default(),
            deadlines: DeadlineEvaluator::load(reader, is_reload)?,
            regressions: RegressionEvaluator::load(reader)?,
        })
    }

    fn evaluate_alerts(
        &mut self,
        reader: &ReadTransaction,
        config: &Config,
        now: Timestamp,
        should_resave_all: bool,
    ) -> Result<(AlertSnapshot, PendingWrites)> {
        if self.catalog.refresh_workspaces(reader, config)? {
            self.regressions.apply_catalog(&self.catalog);
        }
        let (updates, is_catching_up) = self.regressions.process_batch(reader, config, now)?;
        for update in &updates {
            self.deadlines.invalidate_predictor(update.key);
        }
        let (deadlines, changes) =
            self.deadlines.evaluate_all(reader, config, &self.catalog, now, should_resave_all);
        let diagnostic = (self.catalog.get_first_diagnostic())
            .or(self.deadlines.diagnostic())
            .or(self.regressions.get_first_diagnostic());
        let snapshot = AlertSnapshot {
            evaluated_at: Some(now),
            deadlines,
            regressions: self.regressions.statuses(),
            is_catching_up,
            diagnostic: diagnostic.cloned(),
        };
        Ok((snapshot, PendingWrites { detectors: updates, deadlines: changes }))
    }
}
