//! Pure functions of runs. This module does no I/O and reads no clock.

pub mod baseline;
pub mod breakdown;
pub mod deadline;
pub mod findings;
pub mod regression;
pub mod run_metrics;
pub mod schedule;
pub mod stats;
