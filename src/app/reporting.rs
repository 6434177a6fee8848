//! Connects the alert evaluator to the metrics publisher, and the publisher to [`AppState`].

use std::sync::Arc;

use strum::IntoEnumIterator;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::alerting::AlertEvaluator;
use crate::config::Config;
use crate::fabric::{Api, RequestCounts, RequestStats};
use crate::ledger::Ledger;
use crate::metrics::{ApiStats, ClientStats, MetricsInputs, MetricsPublisher};
use crate::model::{Clock, Health, TaskStatsRegistry};
use crate::state::AppState;

/// The two tasks downstream of the ledger, for one config.
#[derive(Debug)]
pub struct ReportingTasks {
    pub evaluator: AlertEvaluator,
    pub publisher: MetricsPublisher,
}

impl ReportingTasks {
    /// Records in `state` that `config` has been loaded. If `state` has a publication, this is a
    /// reload, and the publication is served until the first [`Self::evaluate_and_publish`].
    pub fn new(
        config: Arc<Config>,
        ledger: Ledger,
        clock: Clock,
        health: watch::Receiver<Health>,
        request_stats: Arc<RequestStats>,
        task_stats: TaskStatsRegistry,
        state: AppState,
    ) -> Self {
        state.record_reload(true, clock.now());
        let previous_snapshot = state.alerts();
        let evaluator = AlertEvaluator::new(
            Arc::clone(&config),
            ledger.clone(),
            clock.clone(),
            task_stats.clone(),
            previous_snapshot,
        );
        let inputs = MetricsInputs {
            alerts: evaluator.subscribe(),
            health,
            daemon_status: state.subscribe_to_daemon_status(),
            task_stats,
            get_client_stats: Box::new(move || build_client_stats(&request_stats.get_counts())),
        };
        let publisher =
            MetricsPublisher::new(config, ledger, clock, inputs, state.publication_sender());
        Self { evaluator, publisher }
    }

    /// Evaluates once, then publishes the result with a fresh read of the ledger.
    pub async fn evaluate_and_publish(&mut self) {
        self.evaluator.evaluate_once().await;
        self.publisher.publish_once().await;
    }

    /// Runs each loop as a task of its own until `stop` is cancelled.
    pub fn spawn_tasks(self, tasks: &mut JoinSet<()>, stop: &CancellationToken) {
        tasks.spawn(self.evaluator.run(stop.clone()));
        tasks.spawn(self.publisher.run(stop.clone()));
    }
}

fn build_client_stats(counts: &RequestCounts) -> ClientStats {
    let build_api_stats = |api: Api| ApiStats {
        name: api.into(),
        request_counts: (counts.requests.iter())
            .filter(|&(&(request_api, _), _)| request_api == api)
            .map(|((_, outcome), &count)| (outcome.to_string(), count))
            .collect(),
        unreadable_count: counts.unreadable_counts.get(&api).copied().unwrap_or(0),
        oversized_count: counts.oversized_counts.get(&api).copied().unwrap_or(0),
    };
    ClientStats {
        apis: Api::iter().map(build_api_stats).collect(),
        throttled_time: counts.throttled_duration,
        clock_offset: counts.clock_offset,
    }
}
