//! The tasks that read Fabric, one module for each source, and the [`Poller`] that runs them.
//!
//! A task reads what it needs from the ledger, calls Fabric, commits through the
//! [`Ingestor`](crate::ingest::Ingestor), emits events and returns when it runs next. All state
//! that affects a counter is in the ledger, so a stop at any point is safe. `docs/polling.md` has
//! the polling rules.

mod capacity;
mod context;
mod deadlines;
mod discovery;
mod event;
mod failover;
mod job_events;
mod job_instances;
mod poller;
mod registry;
mod reload;
mod retention;
mod run_detail;
mod schedules;
mod spark_sessions;
mod time_range;
mod warehouse;
mod workspace_state;

pub use poller::{Poller, PollerState};
