//! Statistics of requests, discarded responses and rate limiting.

use std::collections::BTreeMap;
use std::fmt;

use jiff::SignedDuration;
use parking_lot::Mutex;
use strum::{Display, EnumIter, IntoStaticStr};

use crate::model::Seconds;

/// A larger offset of the system clock moves deadlines noticeably.
const MAX_CLOCK_OFFSET: SignedDuration = SignedDuration::from_mins(2);

/// A group of endpoints. It displays as the `api` label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Display, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Api {
    /// The list of workspaces.
    Workspaces,
    /// A workspace's pipelines or warehouses.
    Items,
    /// A workspace's KQL databases.
    KqlDatabases,
    /// A pipeline's job instances.
    JobInstances,
    /// A pipeline's schedules.
    Schedules,
    /// `queryactivityruns`.
    ActivityRuns,
    /// Livy sessions.
    LivySessions,
    /// The Spark History Server.
    SparkHistory,
    /// Eventhouse queries, which are outside Fabric's quota.
    Kusto,
}

impl Api {
    /// Whether the API is served by Fabric's Spark service.
    pub(super) fn is_spark(self) -> bool {
        matches!(self, Self::LivySessions | Self::SparkHistory)
    }
}

/// The outcome of a request. It displays as the `code` label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RequestOutcome {
    /// A response with this HTTP status.
    Status(u16),
    /// The response timed out.
    Timeout,
    /// The connection failed or closed early.
    Error,
}

impl fmt::Display for RequestOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status(status) => status.fmt(f),
            Self::Timeout => f.pad("timeout"),
            Self::Error => f.pad("error"),
        }
    }
}

/// A snapshot of the monotonic counters, and the latest clock offset.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RequestCounts {
    /// Requests sent, retries included.
    pub requests: BTreeMap<(Api, RequestOutcome), u64>,
    /// Items and whole responses that could not be parsed.
    pub unreadable_counts: BTreeMap<Api, u64>,
    /// Responses discarded for exceeding a limit on bytes, pages or rows.
    pub oversized_counts: BTreeMap<Api, u64>,
    /// The time for which Fabric's rate limit paused at least one API.
    pub throttled_duration: Seconds,
    /// How far the exporter's clock is ahead of the `Date` header of the latest response.
    pub clock_offset: Option<SignedDuration>,
}

/// The live counters of a client.
#[derive(Debug, Default)]
pub struct RequestStats(Mutex<RequestCounts>);

impl RequestStats {
    /// Returns a snapshot of the counters.
    pub fn get_counts(&self) -> RequestCounts {
        self.0.lock().clone()
    }

    pub(super) fn count_request(&self, api: Api, outcome: RequestOutcome) {
        *self.0.lock().requests.entry((api, outcome)).or_default() += 1;
    }

    pub(super) fn count_unreadable(&self, api: Api, item_count: usize) {
        *self.0.lock().unreadable_counts.entry(api).or_default() += item_count as u64;
    }

    pub(super) fn count_oversized_response(&self, api: Api) {
        *self.0.lock().oversized_counts.entry(api).or_default() += 1;
    }

    /// Records `offset`, and warns when it starts to exceed [`MAX_CLOCK_OFFSET`].
    pub(super) fn record_clock_offset(&self, offset: SignedDuration) {
        let is_excessive = |offset: SignedDuration| offset.abs() > MAX_CLOCK_OFFSET;
        let previous_offset = self.0.lock().clock_offset.replace(offset);
        if is_excessive(offset) && !previous_offset.is_some_and(is_excessive) {
            tracing::warn!(
                offset_seconds = offset.as_secs(),
                "the system clock differs from Fabric's, so deadlines are evaluated at the wrong \
                 time. Synchronize the clock with NTP"
            );
        }
    }

    pub(super) fn count_throttled(&self, pause: Seconds) {
        self.0.lock().throttled_duration += pause;
    }
}
