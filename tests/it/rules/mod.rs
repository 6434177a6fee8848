//! The Prometheus rules, their routing and their runbooks. `.ci/checks/azure` checks the Bicep.

mod cases;
mod conventions;
mod delivery;
pub mod files;
mod p95_model;
