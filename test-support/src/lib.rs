//! The harness and fixtures that the integration tests, the benchmarks and `xtask` share.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

pub mod fault_injection;
pub mod fuzz_targets;
pub mod golden;
pub mod harness;
pub mod metrics_fixture;
pub mod mock;
pub mod oracle;
pub mod port;
pub mod process;
pub mod prometheus;
pub mod scrape;
pub mod tenants;

pub use harness::{HarnessBuilder, TestHarness};
