//! Maintenance windows: periods in which a pipeline's duration is expected to be atypical.

use std::fmt;

use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;

use super::Weekdays;
use crate::model::Interval;

/// All maintenance windows of one pipeline.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MaintenanceSchedule(Vec<MaintenanceWindow>);

impl MaintenanceSchedule {
    pub fn contains(&self, instant: Timestamp) -> bool {
        self.0.iter().any(|window| match window {
            MaintenanceWindow::Once(interval) => interval.contains(instant),
            MaintenanceWindow::Recurring(recurring_window) => recurring_window.contains(instant),
        })
    }
}

impl FromIterator<MaintenanceWindow> for MaintenanceSchedule {
    fn from_iter<I: IntoIterator<Item = MaintenanceWindow>>(windows: I) -> Self {
        Self(windows.into_iter().collect())
    }
}

/// A fingerprint of the windows. It is stored with detector state, which is rebuilt if it differs.
impl fmt::Display for MaintenanceSchedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|window| match window {
            MaintenanceWindow::Once(Interval { start, end }) => write!(f, "{start}/{end};"),
            MaintenanceWindow::Recurring(window) => {
                let RecurringWindow { zone, weekdays, month_days, months, from, to } = window;
                let zone = zone.iana_name().unwrap_or_default();
                let (month_days, months) = (month_days.iter().join(","), months.iter().join(","));
                write!(f, "{from}-{to} {zone} {weekdays:?} {month_days} {months};")
            }
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MaintenanceWindow {
    Once(Interval),
    Recurring(RecurringWindow),
}

/// Starts at `from` on each date that matches every filter, and ends at the next `to`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecurringWindow {
    pub zone: TimeZone,
    pub weekdays: Weekdays,
    /// Negative numbers count from the end of the month. An empty list matches every day.
    pub month_days: Vec<i8>,
    /// An empty list matches every month.
    pub months: Vec<i8>,
    pub from: Time,
    pub to: Time,
}

impl RecurringWindow {
    fn contains(&self, instant: Timestamp) -> bool {
        let local_datetime = self.zone.to_datetime(instant);
        let (date, time) = (local_datetime.date(), local_datetime.time());
        let is_overnight = self.to <= self.from;
        if time >= self.from {
            (is_overnight || time < self.to) && self.matches_date(date)
        } else {
            is_overnight
                && time < self.to
                && date.yesterday().is_ok_and(|start_date| self.matches_date(start_date))
        }
    }

    fn matches_date(&self, date: Date) -> bool {
        let day_numbers = [date.day(), date.day() - date.days_in_month() - 1];
        self.weekdays.contains(date.weekday())
            && (self.months.is_empty() || self.months.contains(&date.month()))
            && (self.month_days.is_empty()
                || day_numbers.iter().any(|day| self.month_days.contains(day)))
    }
}
