//! Evaluates the state of a deadline.
//!
//! Time limits are evaluated at the time of the last poll, not at the current time. So a state does
//! not change between polls, and a run is not reported as missing before it has been polled for.
//! `docs/deadlines.md` defines the states.

mod activity_check;
mod calendar;
mod evaluate;
mod freshness;
mod input;
mod predict;
mod status;
mod window_evaluator;

pub use activity_check::{RunTreeCache, RunTreeCheck, outlasts_parent, summarise_outcome};
pub use calendar::{Calendar, Window};
pub use evaluate::{
    evaluate_after_failure, evaluate_after_removal, evaluate_deadline, evaluate_each_window,
    evaluate_without_data, evaluate_without_pipeline, get_counting_start,
};
pub use freshness::{
    compute_listings_per_minute, get_listing_period, get_lookback_start, is_awaiting_completed_run,
    needs_frequent_listing, uses_schedules,
};
pub use input::{ActivityCheckResult, Attempt, DeadlineInput, TrackingState};
pub use predict::{Forecast, MAX_FORECAST_RUNS, Predictor};
pub use status::{PreviousState, State, Status};

use crate::model::Seconds;

/// How long a pipeline may be missing without an alert, since a redeploy deletes and recreates it.
pub const REDEPLOY_GRACE: Seconds = Seconds::from_minutes(15);
