//! Failover of a workspace between its monitoring database and job instances.

pub mod effects;
pub mod state;
