//! Where a run's time went: the analysis, the views, `explain` and `report`.

mod activity_notes;
mod attribution;
mod builders;
mod cost;
mod diagnosis;
mod examples;
mod files;
mod findings;
mod history;
mod open_regression;
mod properties;
mod saved_run;
mod stored;
mod unknown_time;
