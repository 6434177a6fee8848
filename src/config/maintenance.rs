//! The `pipelines[].maintenance` list.

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;

use super::calendar::{
    DayOfMonth, Month, WeekdayRange, ZoneName, parse_date, parse_instant, parse_time,
    validate_days, validate_filter,
};
use super::validator::Validator;
use crate::model::Interval;
use crate::model::policy::{MaintenanceWindow, RecurringWindow};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct MaintenanceEntry {
    /// An IANA or Windows time zone name. Defaults to UTC.
    timezone: Option<ZoneName>,
    /// The start: an instant for a single window, or a time of day for a recurring one.
    from: Option<String>,
    /// The end. A date includes that whole day; a time at or before `from` is on the next day.
    to: Option<String>,
    /// The days of the week on which the window starts.
    days: Option<Vec<WeekdayRange>>,
    /// From 1 to 31. -1 is the last day of the month, and -2 the day before it.
    days_of_month: Option<Vec<DayOfMonth>>,
    /// Month names or numbers.
    months: Option<Vec<Month>>,
}

impl MaintenanceEntry {
    pub fn into_window(self, validator: &mut Validator) -> Option<MaintenanceWindow> {
        let zone = self.timezone.map_or(TimeZone::UTC, |name| name.0);
        let has_filter =
            self.days.is_some() || self.days_of_month.is_some() || self.months.is_some();
        let weekdays = validate_days(self.days, validator);
        let month_days = validate_filter("days_of_month", self.days_of_month, validator);
        let months = validate_filter("months", self.months, validator);
        let [from, to] = [("from", self.from), ("to", self.to)].map(|(key, text)| {
            let Some(text) = text else { return Some(Boundary::Unset) };
            let boundary = parse_boundary(&text, &zone, key == "to");
            if boundary.is_none() {
                let hint = "write 22:00, 2027-03-01 or 2027-03-01 22:00";
                validator.reject_key(key, format!("{text:?} is not a time or a date; {hint}"));
            }
            boundary
        });
        let (month_days, months) =
            (month_days.map(|day| day.0).collect(), months.map(|month| month.0).collect());
        let build_recurring = |from, to| {
            let window = RecurringWindow { zone, weekdays, month_days, months, from, to };
            Some(MaintenanceWindow::Recurring(window))
        };
        let message = match (from?, to?) {
            (Boundary::Unset, Boundary::Unset) if has_filter => {
                return build_recurring(Time::MIN, Time::MIN);
            }
            (Boundary::Daily(from), Boundary::Daily(to)) => return build_recurring(from, to),
            (Boundary::Once(_), Boundary::Once(_)) if has_filter => {
                "is a date, but the window also names days; give times of day, or remove the days"
            }
            (Boundary::Once(start), Boundary::Once(end)) if start < end => {
                return Some(MaintenanceWindow::Once(Interval { start, end }));
            }
            (Boundary::Once(_), Boundary::Once(_)) => "must come before `to`",
            _ => "and `to` go together; give two dates, two times of day, or only the days",
        };
        validator.reject_key("from", message);
        None
    }
}

/// The start or the end of a window.
enum Boundary {
    Unset,
    Daily(Time),
    Once(Timestamp),
}

fn parse_boundary(text: &str, zone: &TimeZone, is_end: bool) -> Option<Boundary> {
    if let Ok(time) = parse_time(text) {
        return Some(Boundary::Daily(time));
    }
    // A window that ends on a date includes that whole day.
    let next_date = parse_date(text).ok().filter(|_| is_end).and_then(|date| date.tomorrow().ok());
    let text = next_date.map_or_else(|| text.to_owned(), |date| date.to_string());
    parse_instant(&text, zone).ok().map(Boundary::Once)
}
