//! Runs from the job instance API. Each listing is one request for one pipeline.

pub mod listing;
mod poll_policy;
mod task;

pub use task::ListJobInstances;
