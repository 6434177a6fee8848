//! Pipeline schedules.

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use serde::{Deserialize, Serialize};

/// A pipeline's schedules, from the latest fetch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Schedules {
    /// The schedules that could be parsed, in a stable order.
    pub list: Vec<Schedule>,
    /// Whether an enabled schedule could not be parsed, so that `list` is incomplete.
    pub partial: bool,
    pub read_at: Timestamp,
    /// The time of the latest fetch that differed from the previous one.
    pub changed_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Schedule {
    pub created: Option<Timestamp>,
    /// Remains `true` after `end`.
    pub enabled: bool,
    /// Its IANA time zone.
    pub zone: String,
    /// A wall-clock time in `zone`.
    pub start: Option<DateTime>,
    /// A wall-clock time in `zone`.
    pub end: Option<DateTime>,
    pub recurrence: Recurrence,
    /// The clock that its interval uses, once inferred from the pipeline's runs.
    #[serde(default)]
    pub interval_clock: Option<IntervalClock>,
}

/// How an interval counts across a daylight-saving change. Fabric does not document it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IntervalClock {
    /// Elapsed time: occurrences keep their UTC time of day.
    Elapsed,
    /// Local time: occurrences keep their local time of day.
    WallClock,
}

/// How a schedule repeats. Weekdays count from Monday, 1, to Sunday, 7.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Recurrence {
    /// Fabric's `Cron`: a fixed step from the schedule's start, rounded up to the minute.
    Every {
        /// The step, at least 1.
        minutes: u32,
    },
    /// Each day.
    Daily {
        /// Local times.
        times: Vec<Time>,
    },
    /// On some days of each week.
    Weekly {
        /// Local times.
        times: Vec<Time>,
        weekdays: Vec<i8>,
    },
    /// On one day of every few months. A month without that day is skipped.
    Monthly {
        /// Local times.
        times: Vec<Time>,
        /// The step from the month of the schedule's start, from 1 to 12.
        months: u8,
        day: MonthDay,
    },
}

/// A day of a month.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MonthDay {
    /// By its number, from 1 to 31.
    Number(i8),
    /// As in "the second Tuesday".
    Weekday {
        /// From 1 to 5.
        nth: i8,
        /// The day of the week.
        weekday: i8,
    },
}
