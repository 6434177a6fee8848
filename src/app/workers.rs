//! The tasks that belong to one configuration, and that a reload replaces.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::ReportingTasks;
use crate::config::Config;
use crate::fabric::FabricClient;
use crate::ledger::Ledger;
use crate::model::Clock;
use crate::sources::{Poller, PollerState};
use crate::state::AppState;

/// How long the tasks have to exit before they are aborted. An abort loses no data, because each
/// step is one transaction.
const SHUTDOWN_GRACE_PERIOD: Duration = Duration::from_secs(3);

/// The resources that outlive a reload.
pub struct SharedResources {
    pub ledger: Ledger,
    pub clock: Clock,
    pub state: AppState,
}

/// The poller, the alert evaluator and the metrics publisher.
pub struct Workers {
    fabric: FabricClient,
    poller_state: PollerState,
    tasks: JoinSet<()>,
    stop: CancellationToken,
}

impl Workers {
    /// Returns after the first snapshot under `config` has been published. In a reload, the new
    /// workers take over the tokens, quota, health and discovery of `previous`, which has stopped.
    pub async fn start_tasks(
        config: Arc<Config>,
        mut fabric: FabricClient,
        resources: &SharedResources,
        previous: Option<&Self>,
    ) -> Self {
        let SharedResources { ledger, clock, state } = resources;
        if let Some(previous) = previous {
            fabric = fabric.with_state_from(&previous.fabric);
        }
        let mut poller = Poller::new(config.clone(), fabric.clone(), ledger.clone(), clock.clone());
        if let Some(previous) = previous {
            poller = poller.with_state_from(&previous.poller_state);
        }
        let poller_state = poller.state();
        let mut reporting = ReportingTasks::new(
            config,
            ledger.clone(),
            clock.clone(),
            poller.health(),
            fabric.stats(),
            poller.task_stats(),
            state.clone(),
        );
        let (mut tasks, stop) = (JoinSet::new(), CancellationToken::new());
        tasks.spawn(poller.run(stop.clone()));
        reporting.evaluate_and_publish().await;
        reporting.spawn_tasks(&mut tasks, &stop);
        Self { fabric, poller_state, tasks, stop }
    }

    /// Waits until a task panics or exits without being cancelled.
    pub async fn wait_for_failure(&mut self) -> anyhow::Error {
        match self.tasks.join_next().await {
            Some(Err(panic)) => anyhow!(panic).context("a background task panicked"),
            _ => anyhow!("a background task exited unexpectedly"),
        }
    }

    pub async fn stop(&mut self) {
        self.stop.cancel();
        let join_all = async { while self.tasks.join_next().await.is_some() {} };
        tokio::time::timeout(SHUTDOWN_GRACE_PERIOD, join_all).await.ok();
        self.tasks.shutdown().await;
    }
}
