//! The task that builds and publishes metrics snapshots.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::chunk_cache::ChunkCache;
use super::sample::MetricFamilies;
use super::series::{StoredMetrics, capacities, deadlines, exporter, workspaces};
use super::{MetricsInputs, MetricsSnapshot, run_blocking};
use crate::alerting::{AlertSnapshot, compute_evaluation_interval};
use crate::config::Config;
use crate::ledger::{self, Ledger};
use crate::model::{Clock, Health};

/// The `task` label and span field of a publication.
const TASK_NAME: &str = "publish_metrics";
/// Reading the ledger costs time per pipeline, so the interval between reads scales with them.
const REFRESH_INTERVAL_PER_PIPELINE: Duration = Duration::from_millis(1);
/// An unchanged ledger is read this often, to detect that it has become unreadable.
const MAX_REFRESH_INTERVAL: Duration = Duration::from_secs(60);

/// A metrics snapshot, with the alerts and the health that it was built from.
#[derive(Clone, Debug)]
pub struct Publication {
    pub snapshot: Arc<MetricsSnapshot>,
    pub alerts: Arc<AlertSnapshot>,
    pub health: Arc<Health>,
}

/// Sends a [`Publication`] after each alert evaluation, and on a timer if evaluations stop.
#[derive(Debug)]
pub struct MetricsPublisher {
    config: Arc<Config>,
    ledger: Ledger,
    clock: Clock,
    inputs: MetricsInputs,
    output: watch::Sender<Option<Publication>>,
    /// The latest alert snapshot that a successful sync has followed.
    durable_alerts: Arc<AlertSnapshot>,
    /// The latest ledger read that a successful sync has followed.
    durable_read: Option<LedgerRead>,
    /// The few series that change with time or health, without a change in the ledger.
    live_chunks: ChunkCache,
    is_failing: bool,
}

#[derive(Debug)]
struct LedgerRead {
    stored_metrics: Arc<StoredMetrics>,
    /// The series that change only with the ledger, which are nearly all.
    chunks: Arc<ChunkCache>,
    revision: u64,
    /// The alert snapshot that was current at the time of the read.
    alerts: Arc<AlertSnapshot>,
    started_at: Instant,
}

impl MetricsPublisher {
    /// `output` keeps its value until the first publication.
    pub fn new(
        config: Arc<Config>,
        ledger: Ledger,
        clock: Clock,
        inputs: MetricsInputs,
        output: watch::Sender<Option<Publication>>,
    ) -> Self {
        inputs.task_stats.register_task(TASK_NAME);
        let durable_alerts =
            output.borrow().as_ref().map_or_default(|publication| Arc::clone(&publication.alerts));
        Self {
            config,
            ledger,
            clock,
            inputs,
            output,
            durable_alerts,
            durable_read: None,
            live_chunks: ChunkCache::default(),
            is_failing: false,
        }
    }

    /// Reads the ledger and publishes. Series that cannot be read keep their previous values.
    pub async fn publish_once(&mut self) {
        self.publish_snapshot(true).await;
    }

    /// Publishes until `stop` is cancelled, reading a large ledger less often than a small one.
    pub async fn run(mut self, stop: CancellationToken) {
        // Twice the interval, so that the timer fires only when an evaluation is overdue.
        let alert_timeout = 2 * compute_evaluation_interval(&self.config);
        let publication_loop = async {
            loop {
                tokio::select! {
                    Ok(()) = self.inputs.alerts.changed() => {}
                    // Tokio's timer, because sleeping on a manual clock would advance it.
                    () = tokio::time::sleep(alert_timeout) => {}
                }
                self.publish_snapshot(false).await;
            }
        };
        stop.run_until_cancelled(publication_loop).await;
    }

    #[tracing::instrument(name = "task", skip_all, fields(task_name = TASK_NAME))]
    async fn publish_snapshot(&mut self, should_force_read: bool) {
        let (started_at, now) = (Instant::now(), self.clock.now());
        let result = self.update_durable_state(should_force_read).await;
        self.record_result(result);
        if let Some(stored_metrics) = self.get_or_load_stored_metrics().await {
            let alerts = Arc::clone(&self.durable_alerts).expire_if_stale(now);
            let mut health = self.inputs.health.borrow().clone();
            health.ledger = health.ledger.or_else(|| alerts.diagnostic.clone());
            let live_series = self.collect_live_series(&stored_metrics, &alerts, &health, now);
            let (snapshot, health) = (self.encode_snapshot(live_series).await, Arc::new(health));
            self.output.send_replace(Some(Publication { snapshot, alerts, health }));
        }
        self.inputs.task_stats.record_execution(TASK_NAME, started_at.elapsed(), self.is_failing);
    }

    /// Takes the latest alert snapshot, reads the ledger if a read is due, and keeps both only if
    /// the sync that follows succeeds. So a power failure cannot undo anything that is published.
    async fn update_durable_state(&mut self, should_force_read: bool) -> ledger::Result<()> {
        let alerts = Arc::clone(&self.inputs.alerts.borrow_and_update());
        let ledger_read = if should_force_read || self.is_read_due(&alerts) {
            Some(self.read_ledger(Arc::clone(&alerts)).await)
        } else {
            None
        };
        self.ledger.sync().await?;
        self.durable_alerts = alerts;
        if let Some(ledger_read) = ledger_read {
            self.durable_read = Some(ledger_read?);
        }
        Ok(())
    }

    fn is_read_due(&self, alerts: &AlertSnapshot) -> bool {
        let Some(ledger_read) = self.durable_read.as_ref().filter(|_| !self.is_failing) else {
            return true;
        };
        let [previous_states, current_states] = [&*ledger_read.alerts, alerts]
            .map(|alerts| alerts.deadlines.iter().map(|deadline| deadline.status.state));
        let has_new_regressions =
            !Arc::ptr_eq(&ledger_read.alerts.regressions, &alerts.regressions);
        // A `met` deadline must not be published before the run that met it.
        let interval = if previous_states.ne(current_states) {
            Duration::ZERO
        } else if has_new_regressions || ledger_read.revision != self.ledger.revision() {
            let max_lag = Duration::from(self.config.poll.interval) / 4;
            REFRESH_INTERVAL_PER_PIPELINE
                .mul_f64(ledger_read.stored_metrics.pipeline_count as f64)
                .min(max_lag)
        } else {
            MAX_REFRESH_INTERVAL
        };
        ledger_read.started_at.elapsed() >= interval
    }

    async fn read_ledger(&self, alerts: Arc<AlertSnapshot>) -> ledger::Result<LedgerRead> {
        let (revision, started_at) = (self.ledger.revision(), Instant::now());
        let config = Arc::clone(&self.config);
        let previous_chunks = self
            .durable_read
            .as_ref()
            .map_or_default(|ledger_read| Arc::clone(&ledger_read.chunks));
        let read_future = self.ledger.read(move |reader| {
            let (stored_metrics, families) =
                StoredMetrics::load(reader, &config, &alerts.regressions)?;
            let (stored_metrics, chunks) =
                (Arc::new(stored_metrics), Arc::new(previous_chunks.rebuild_with(families)));
            Ok(LedgerRead { stored_metrics, chunks, revision, alerts, started_at })
        });
        read_future.await
    }

    /// If no read has succeeded, loads the workspaces alone, so that an undecodable counter does
    /// not keep the deadlines from being published.
    async fn get_or_load_stored_metrics(&self) -> Option<Arc<StoredMetrics>> {
        if let Some(ledger_read) = &self.durable_read {
            return Some(Arc::clone(&ledger_read.stored_metrics));
        }
        let config = Arc::clone(&self.config);
        let load_future =
            self.ledger.read(move |reader| StoredMetrics::load_workspaces(reader, &config));
        load_future.await.ok().map(Arc::new)
    }

    /// Logs the first of consecutive failures, and the recovery.
    fn record_result(&mut self, result: ledger::Result<()>) {
        match (&result, self.is_failing) {
            (Err(error), false) => {
                tracing::error!(%error, "cannot read or sync the ledger; serving stale metrics");
            }
            (Ok(()), true) => tracing::info!("the ledger recovered; serving current metrics"),
            _ => {}
        }
        self.is_failing = result.is_err();
    }

    fn collect_live_series(
        &self,
        stored_metrics: &StoredMetrics,
        alerts: &AlertSnapshot,
        health: &Health,
        now: Timestamp,
    ) -> MetricFamilies {
        let mut families = MetricFamilies::default();
        for (id, workspace) in &stored_metrics.workspaces {
            workspaces::add_workspace(&mut families, workspace, health.workspaces.get(id));
        }
        for name in health.unmatched_workspaces.keys() {
            workspaces::add_unmatched_workspace(&mut families, name, &self.config);
        }
        for capacity in &stored_metrics.capacities {
            capacities::add_capacity(&mut families, capacity, health, now);
        }
        for deadline in &alerts.deadlines {
            let workspace = deadline.workspace_id.and_then(|id| stored_metrics.workspaces.get(&id));
            deadlines::add_deadline(&mut families, deadline, workspace);
        }
        let is_ledger_readable = !self.is_failing && !self.ledger.is_corrupt();
        exporter::add_health(&mut families, health, is_ledger_readable, alerts.evaluated_at);
        exporter::add_client_stats(&mut families, (self.inputs.get_client_stats)());
        exporter::add_task_stats(&mut families, self.inputs.task_stats.get_snapshot());
        let daemon_status = self.inputs.daemon_status.borrow().clone();
        exporter::add_daemon_status(&mut families, &self.config, daemon_status);
        families
    }

    async fn encode_snapshot(&mut self, live_series: MetricFamilies) -> Arc<MetricsSnapshot> {
        self.live_chunks = self.live_chunks.rebuild_with(live_series);
        let stored_chunks = self.durable_read.as_ref().map(|ledger_read| &*ledger_read.chunks);
        let chunks = ChunkCache::merge_chunks(stored_chunks.into_iter().chain([&self.live_chunks]));
        let previous_snapshot =
            self.output.borrow().as_ref().map(|publication| Arc::clone(&publication.snapshot));
        Arc::new(
            run_blocking(move || MetricsSnapshot::new(chunks, previous_snapshot.as_deref())).await,
        )
    }
}
