//! Pipelines' schedules, and the scheduled times of runs that job instances report.

pub mod fetch;
mod refresh;
mod resolve;

pub use refresh::RefreshSchedules;
pub use resolve::ResolveScheduledTimes;
