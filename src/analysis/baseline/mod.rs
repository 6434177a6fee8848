//! Selects the earlier runs that form a pipeline's baseline.
//!
//! Each use has a named [`BaselinePolicy`]. For `explain` and the pages, [`BaselineRuns`] applies
//! that policy and [`Baseline`] stores the resulting medians. While the detector has an
//! [`OpenRegression`], both take its start and its medians, so that pages agree with alerts.

mod change_point;
mod median_and_mad;
mod medians;
mod policy;
mod runs;

pub(super) use median_and_mad::MIN_GROWTH;
pub use median_and_mad::MedianAndMad;
pub(super) use medians::{
    ACTIVITY_LAYERS, compute_busy_time, get_summed_duration, get_summed_layer,
};
pub use medians::{ActivityBaseline, Baseline};
pub use policy::{BaselinePolicy, HISTORY_DAYS, is_eligible_run};
pub use runs::{BaselineRuns, OpenRegression, get_history_interval, is_weekend};
