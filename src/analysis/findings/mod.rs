//! Explains a run's duration and suggests remedies.
//!
//! A [`RunAnalysis`] compares one run with its baseline, and gives its [`RootCause`] and its
//! [`Finding`]s.

mod capacity;
mod cause;
mod finding;
mod growth;
mod idle;
mod root_cause;
mod rules;
mod run_analysis;

pub use capacity::{CapacityLoad, CapacityPressure, get_max_throttling};
pub use cause::CauseBasis;
use cause::LayerCause;
pub use finding::{Finding, FindingKind, rank_findings};
pub use growth::{ActivityGrowth, ActivityLayerComparison};
pub use idle::{IdleReason, IdleTime};
pub use root_cause::{ChildRun, RootCause, find_child_run};
pub use run_analysis::{ActivityEntry, RunAnalysis, RunContext};
