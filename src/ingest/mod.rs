//! The [`Ingestor`], the only writer of runs and counters.
//!
//! Each state change of a run commits in one transaction with the counters that it increments, so
//! every run is counted exactly once. The ingestor makes no request and schedules no task: it
//! returns the [`FollowUp`] work that its writes created.

mod detail;
mod ingestor;
mod pipelines;
mod runs;
mod scheduled_times;
mod sessions;
mod warehouse;

pub use ingestor::{FollowUp, FollowUpKind, Ingestor};
pub use runs::{RunObservation, RunPolicy};
pub use sessions::SessionWait;
