//! Request counters and Fabric's rate limits.

use std::collections::BTreeMap;

use super::time::{MINUTE, Millis};

/// The API category under which a request is counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Api {
    /// The lists of workspaces and capacities.
    Workspaces,
    /// A workspace's items, pipelines, Warehouses or monitoring items.
    Items,
    /// A workspace's KQL databases.
    KqlDatabases,
    /// A pipeline's job instances.
    JobInstances,
    /// One job instance.
    JobInstance,
    /// A pipeline's schedules.
    Schedules,
    /// `queryactivityruns`.
    ActivityRuns,
    /// A list of Livy sessions.
    LivySessions,
    /// One Livy session.
    LivySession,
    /// A Spark application or its jobs.
    SparkHistory,
    /// A Spark application's `resourceUsage`.
    ResourceUsage,
    /// Kusto queries.
    Kusto,
    /// A route that does not exist.
    Unknown,
}

impl Api {
    /// Returns the name and requests per minute of each limit that applies to this API.
    fn get_rate_limits(self) -> &'static [(&'static str, u32)] {
        match self {
            Self::Kusto => &[],
            Self::JobInstance => &[("one job", 100), ("job scheduler", 200)],
            Self::JobInstances | Self::Schedules => &[("job scheduler", 200)],
            _ => &[("platform", 500)],
        }
    }
}

#[derive(Debug, Default)]
pub struct QuotaTracker {
    pub request_counts: BTreeMap<Api, u64>,
    pub throttled_count: u64,
    window_end: Millis,
    window_counts: BTreeMap<&'static str, u32>,
}

impl QuotaTracker {
    /// Consumes quota in the current minute. If a limit is reached, returns the end of that minute.
    pub fn consume_quota(&mut self, api: Api, now: Millis) -> Result<(), Millis> {
        let window_end = now - now % MINUTE + MINUTE;
        if std::mem::replace(&mut self.window_end, window_end) != window_end {
            self.window_counts.clear();
        }
        for &(limit_name, max_requests) in api.get_rate_limits() {
            let request_count = self.window_counts.entry(limit_name).or_default();
            if *request_count == max_requests {
                self.throttled_count += 1;
                return Err(window_end);
            }
            *request_count += 1;
        }
        Ok(())
    }
}
