//! The `/metrics` exposition.
//!
//! The [`MetricsPublisher`] converts the ledger, the alert snapshot and the poller's health to
//! samples, and publishes them as an encoded [`MetricsSnapshot`]. It runs on its own task, so
//! neither a stalled poller nor a stalled evaluator stops it, and a scrape only reads the latest
//! snapshot.

mod backfill;
mod chunk_cache;
mod descriptors;
mod encoding;
mod gzip;
mod inputs;
mod publisher;
mod sample;
mod series;
mod snapshot;

pub use backfill::{Backfill, BackfillError, BackfillTotals};
pub use descriptors::{Descriptor, Metric, MetricKind};
pub use encoding::{Encoding, Format};
pub use inputs::{ApiStats, ClientStats, DaemonStatus, MetricsInputs};
pub use publisher::{MetricsPublisher, Publication};
pub use snapshot::{MetricsSnapshot, ResponseBody};

/// Runs `work` on the blocking thread pool, and propagates its panic.
async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops this task next.
        Err(Err(_)) => std::future::pending().await,
    }
}
