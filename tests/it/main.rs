//! The integration tests, as one binary so that they link once.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod alerting;
mod architecture;
mod captures;
mod dashboards;
mod explain;
mod fabric;
mod faults;
mod ledger;
mod metrics;
mod operations;
mod pages;
mod polling;
mod rules;
mod simulator;
mod studies;
