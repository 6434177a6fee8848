//! The publisher's inputs other than the ledger.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;

use crate::alerting::AlertSnapshot;
use crate::model::{Health, Seconds, TaskStatsRegistry};

/// Handles on the output of other tasks.
pub struct MetricsInputs {
    pub alerts: watch::Receiver<Arc<AlertSnapshot>>,
    pub health: watch::Receiver<Health>,
    pub daemon_status: watch::Receiver<DaemonStatus>,
    /// The publisher also records its own executions here.
    pub task_stats: TaskStatsRegistry,
    pub get_client_stats: Box<dyn Fn() -> ClientStats + Send + Sync>,
}

impl fmt::Debug for MetricsInputs {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("MetricsInputs").finish_non_exhaustive()
    }
}

#[derive(Clone, Debug, Default)]
pub struct DaemonStatus {
    /// `--web.external-url`, without a trailing slash.
    pub external_url: Option<String>,
    pub is_simulated: bool,
    pub has_failed_reload: bool,
    pub config_loaded_at: Option<Timestamp>,
}

/// The Fabric client's cumulative statistics.
#[derive(Clone, Debug)]
pub struct ClientStats {
    /// Every API, including those with no request yet.
    pub apis: Vec<ApiStats>,
    /// The time for which a 429 response had paused at least one API.
    pub throttled_time: Seconds,
    /// The local clock minus the `Date` header of the latest response.
    pub clock_offset: Option<SignedDuration>,
}

#[derive(Clone, Debug)]
pub struct ApiStats {
    /// The `api` label.
    pub name: &'static str,
    /// By the `code` label.
    pub request_counts: BTreeMap<String, u64>,
    /// Items and responses that could not be parsed.
    pub unreadable_count: u64,
    /// Responses that exceeded a size limit.
    pub oversized_count: u64,
}
