//! Rules for when a pipeline run must complete.

use std::collections::BTreeSet;

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;
use strum::Display;

use super::{Pattern, Weekdays};
use crate::model::Seconds;

/// One entry of `deadlines`, with defaults applied.
#[derive(Clone, Debug)]
pub struct DeadlineRule {
    /// The configured `name`, or else the text of `by` or `within`.
    pub name: String,
    pub workspace: Pattern,
    pub pipeline: Pattern,
    pub due: DueTime,
    /// The time zone of `due`, `days` and `except`.
    pub timezone: TimeZone,
    pub days: Weekdays,
    /// Dates on which the deadline does not apply.
    pub except: BTreeSet<Date>,
    pub require: CompletionRequirement,
    /// The time allowed for recovery from a late start or a failure.
    pub grace: Seconds,
    /// The maximum age of the pipeline's data before the state becomes `unknown`.
    pub stale_after: Seconds,
}

/// When a run must complete.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DueTime {
    /// By a local time of day.
    By {
        time: Time,
        /// The expected start time, for a pipeline without a Fabric schedule.
        starts: Option<Time>,
    },
    /// Within this duration of each scheduled time.
    Within(Seconds),
}

/// The run outcome that meets a deadline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, Deserialize, JsonSchema)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum CompletionRequirement {
    /// The run has the status `Completed`.
    #[default]
    Completed,
    /// The run completed, and no activity in it or its child runs failed on its last attempt.
    NoFailedActivities,
}

impl DeadlineRule {
    /// The value of the `deadline` metric label.
    pub fn label(&self) -> &str {
        &self.name
    }

    /// Whether the deadline is due on `date`, a date in `timezone`.
    pub fn is_due_on(&self, date: Date) -> bool {
        self.days.contains(date.weekday()) && !self.except.contains(&date)
    }
}
