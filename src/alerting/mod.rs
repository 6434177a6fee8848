//! Evaluates every deadline and regression against the ledger.
//!
//! The rules are pure functions in [`analysis::deadline`](crate::analysis::deadline) and
//! [`analysis::regression`](crate::analysis::regression). This module loads their inputs and
//! persists their state.

mod activity_check;
pub mod backtest;
mod catalog;
mod catch_up;
mod deadlines;
mod evaluator;
mod fold;
mod isolation;
mod regressions;
mod snapshot;
mod tracking;

pub use catch_up::is_catching_up;
pub use evaluator::{AlertEvaluator, compute_evaluation_interval};
pub use regressions::load_regressions;
pub use snapshot::{AlertSnapshot, DeadlineStatus, MeasureStatus, Regression, Regressions};

pub use crate::analysis::deadline::{State, Status, Window};
pub use crate::analysis::regression::{
    GrownActivity, Measure, Percentiles, RegressionCause, RegressionPeriod,
};
