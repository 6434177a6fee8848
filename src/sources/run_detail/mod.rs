//! The detail of runs: their activities, Spark sessions and child runs.

mod active_runs;
mod activities;
mod activity_log;
mod baseline;
mod follow_up;
mod queue;
mod sessions;

pub use active_runs::PollActiveRuns;
pub use activities::{FetchHistoryDetail, FetchRunDetail};
pub use activity_log::QueryActivityLog;
pub use baseline::QueueBaselineRuns;
pub use follow_up::FetchFollowUp;
