//! Reports which layer of a Microsoft Fabric pipeline run grew, and warns before a missed deadline.
//!
//! Data flows in one direction: [`sources`] fetch runs through [`fabric`], [`ingest`] commits them
//! to the [`ledger`], and [`alerting`], [`metrics`] and [`query`] read them. See
//! `docs/architecture.md`. Modules are public only for the tests and benchmarks: the library is not
//! a stable API.

pub mod alerting;
pub mod analysis;
pub mod app;
pub mod cli;
pub mod config;
pub mod fabric;
mod format;
mod health;
pub mod ingest;
pub mod ledger;
pub mod metrics;
pub mod model;
pub mod pages;
pub mod query;
mod retry;
mod scheduler;
#[cfg(feature = "demo")]
pub mod simulator;
pub mod sources;
pub mod state;
mod web;
