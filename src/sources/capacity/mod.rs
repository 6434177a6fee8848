//! Capacities: their events table, and whether a workspace's capacity is paused.
//!
//! A `CapacityNotActive` response to any task starts a probe, since the paused capacity may be
//! another workspace's. While the pause lasts, the probe is the workspace's only REST request.

pub mod detection;
mod events;
pub mod pause;
mod probe;

pub use events::QueryCapacityEvents;
pub use probe::ProbeCapacity;
