//! Fabric's four schedule types, and their occurrences.

use std::collections::BTreeSet;
use std::ops::Range;

use jiff::civil::{Date, DateTime, Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use windows_timezones::WindowsTimezone;

use crate::simulator::time::{
    DAY, MINUTE, Millis, NEVER, to_millis, to_timestamp, truncate_to_seconds,
};

/// When a pipeline is due. The default zone is UTC, and the default start is midnight on the day
/// that the schedule is added.
#[derive(Clone, Debug)]
pub struct Schedule {
    rule: RecurrenceRule,
    zone_name: &'static str,
    zone: TimeZone,
    start: Option<Millis>,
    end: Millis,
}

#[derive(Clone, Debug)]
enum RecurrenceRule {
    Every { minutes: u32 },
    EveryOnWallClock { minutes: u32 },
    PortalInterval { minutes: u32 },
    At { days: DayFilter, times: Vec<Time> },
}

#[derive(Clone, Debug)]
enum DayFilter {
    All,
    Weekly(Vec<Weekday>),
    DayOfMonth { months: u8, day: i8 },
    NthWeekday { months: u8, nth: i8, weekday: Weekday },
}

impl Schedule {
    /// Every `minutes` of elapsed time from its start, rounded up to the minute: Fabric's `Cron`.
    pub fn new_interval(minutes: u32) -> Self {
        Self::new(RecurrenceRule::Every { minutes: minutes.max(1) })
    }

    /// A `Cron` that counts `minutes` in local time, so it follows daylight-saving changes.
    pub fn new_wall_clock_interval(minutes: u32) -> Self {
        Self::new(RecurrenceRule::EveryOnWallClock { minutes: minutes.max(1) })
    }

    /// The portal's interval-based schedule. It fires like [`Self::new_interval`], and makes the
    /// pipeline's schedule route return 400 `InvalidConfiguration`.
    pub fn new_portal_interval(minutes: u32) -> Self {
        Self::new(RecurrenceRule::PortalInterval { minutes: minutes.max(1) })
    }

    /// Fires daily at `times` (`hh:mm`). Every calendar constructor panics on an invalid time.
    pub fn new_daily(times: &[&str]) -> Self {
        Self::new_calendar(DayFilter::All, times)
    }

    /// Fires on `weekdays`.
    pub fn new_weekly(weekdays: &[Weekday], times: &[&str]) -> Self {
        Self::new_calendar(DayFilter::Weekly(weekdays.to_vec()), times)
    }

    /// Fires on `day` of every `months`th month that has that day.
    pub fn new_monthly(months: u8, day: i8, times: &[&str]) -> Self {
        Self::new_calendar(DayFilter::DayOfMonth { months: months.max(1), day }, times)
    }

    /// Fires on the `nth` (1 to 5) `weekday` of every `months`th month that has one.
    pub fn new_monthly_by_weekday(months: u8, nth: i8, weekday: Weekday, times: &[&str]) -> Self {
        Self::new_calendar(
            DayFilter::NthWeekday { months: months.max(1), nth: nth.clamp(1, 5), weekday },
            times,
        )
    }

    /// Sets the Windows time zone, such as `GMT Standard Time`. Panics if `windows_name` is
    /// unknown.
    #[must_use]
    pub fn zone(self, windows_name: &str) -> Self {
        let windows_zone: WindowsTimezone = windows_name.parse().expect("a Windows time zone");
        let zone = TimeZone::get(windows_zone.tzdb_id()).expect("a bundled time zone");
        Self { zone_name: windows_zone.name(), zone, ..self }
    }

    /// Sets `startDateTime`.
    #[must_use]
    pub fn with_start(self, start: Timestamp) -> Self {
        Self { start: Some(truncate_to_seconds(to_millis(start))), ..self }
    }

    /// Sets `endDateTime`, which is inclusive.
    #[must_use]
    pub fn with_end(self, end: Timestamp) -> Self {
        Self { end: to_millis(end), ..self }
    }

    fn new_calendar(days: DayFilter, times: &[&str]) -> Self {
        let times = times.iter().map(|time| time.parse().expect("a time as hh:mm")).collect();
        Self::new(RecurrenceRule::At { days, times })
    }

    fn new(rule: RecurrenceRule) -> Self {
        Self { rule, zone_name: "UTC", zone: TimeZone::UTC, start: None, end: NEVER }
    }
}

/// One current or past version of a pipeline's schedule.
#[derive(Clone, Debug)]
pub struct ScheduleVersion {
    schedule: Schedule,
    start: Millis,
    /// The index of the schedule within its pipeline.
    pub schedule_index: usize,
    /// When the schedule's first version was created.
    pub created_at: Millis,
    /// The period in which this version is enabled.
    pub enabled_period: Range<Millis>,
    /// Whether the API lists this version.
    pub is_listed: bool,
}

impl ScheduleVersion {
    pub fn new(
        schedule: Schedule,
        schedule_index: usize,
        created_at: Millis,
        enabled_at: Millis,
    ) -> Self {
        let start = schedule.start.unwrap_or(enabled_at - enabled_at % DAY);
        Self {
            schedule,
            start,
            schedule_index,
            created_at,
            enabled_period: enabled_at..NEVER,
            is_listed: true,
        }
    }

    /// Lists the due times in `period`.
    pub fn list_occurrences(&self, period: Range<Millis>) -> Vec<Millis> {
        let range_start = period.start.max(self.start).max(self.enabled_period.start);
        let range_end = period.end.min(self.schedule.end + 1).min(self.enabled_period.end);
        if range_start >= range_end {
            return Vec::new();
        }
        let first_due_time = self.start + (-self.start).rem_euclid(MINUTE);
        match &self.schedule.rule {
            RecurrenceRule::Every { minutes } | RecurrenceRule::PortalInterval { minutes } => {
                let step = Millis::from(*minutes) * MINUTE;
                (range_start + (first_due_time - range_start).rem_euclid(step)..range_end)
                    .step_by(step as usize)
                    .collect()
            }
            RecurrenceRule::EveryOnWallClock { minutes } => {
                let (step, origin) =
                    (Millis::from(*minutes) * MINUTE, self.to_local(first_due_time));
                let due_times: BTreeSet<_> = ((range_start - DAY - first_due_time).max(0) / step
                    ..=(range_end + DAY - first_due_time) / step)
                    .map(|index| origin + SignedDuration::from_millis(index * step))
                    .filter_map(|local_time| {
                        self.schedule.zone.to_timestamp(local_time).ok().map(to_millis)
                    })
                    .filter(|due_time| (range_start..range_end).contains(due_time))
                    .collect();
                due_times.into_iter().collect()
            }
            RecurrenceRule::At { days, times } => {
                let (start_date, end_date) =
                    (self.to_local_date(self.start), self.to_local_date(range_end));
                std::iter::successors(Some(self.to_local_date(range_start - DAY)), |date| {
                    date.tomorrow().ok()
                })
                .take_while(|&date| date <= end_date)
                .filter(|&date| days.includes_date(date, start_date))
                .flat_map(|date| times.iter().map(move |&time| date.to_datetime(time)))
                // A time in a daylight-saving gap moves forward; an ambiguous one uses its
                // first occurrence.
                .filter_map(|local_time| {
                    self.schedule.zone.to_timestamp(local_time).ok().map(to_millis)
                })
                .filter(|due_time| (range_start..range_end).contains(due_time))
                .collect()
            }
        }
    }

    /// Returns the API's `configuration` object, or `None` if the API cannot represent the rule.
    pub fn serialize_configuration(&self) -> Option<Value> {
        let mut configuration = match &self.schedule.rule {
            RecurrenceRule::PortalInterval { .. } => return None,
            RecurrenceRule::Every { minutes } | RecurrenceRule::EveryOnWallClock { minutes } => {
                json!({"type": "Cron", "interval": minutes})
            }
            RecurrenceRule::At { days, times } => {
                let mut configuration = days.serialize_configuration();
                configuration["times"] =
                    times.iter().map(|time| time.strftime("%H:%M").to_string()).collect();
                configuration
            }
        };
        configuration["startDateTime"] = self.to_local(self.start).to_string().into();
        configuration["endDateTime"] = self.to_local(self.schedule.end).to_string().into();
        configuration["localTimeZoneId"] = self.schedule.zone_name.into();
        Some(configuration)
    }

    fn to_local(&self, time: Millis) -> DateTime {
        self.schedule.zone.to_datetime(to_timestamp(time))
    }

    fn to_local_date(&self, time: Millis) -> Date {
        self.to_local(time).date()
    }
}

impl DayFilter {
    fn includes_date(&self, date: Date, start_date: Date) -> bool {
        let to_month_index = |date: Date| i32::from(date.year()) * 12 + i32::from(date.month());
        let is_active_month = |months: u8| {
            (to_month_index(date) - to_month_index(start_date)) % i32::from(months) == 0
        };
        match *self {
            Self::All => true,
            Self::Weekly(ref weekdays) => weekdays.contains(&date.weekday()),
            Self::DayOfMonth { months, day } => is_active_month(months) && date.day() == day,
            Self::NthWeekday { months, nth, weekday } => {
                is_active_month(months) && date.weekday() == weekday && (date.day() + 6) / 7 == nth
            }
        }
    }

    fn serialize_configuration(&self) -> Value {
        let format_weekday = |weekday: &Weekday| format!("{weekday:?}");
        let (months, occurrence) = match self {
            Self::All => return json!({"type": "Daily"}),
            Self::Weekly(days) => {
                let weekdays: Value = days.iter().map(format_weekday).collect();
                return json!({"type": "Weekly", "weekdays": weekdays});
            }
            Self::DayOfMonth { months, day } => {
                (months, json!({"occurrenceType": "DayOfMonth", "dayOfMonth": day}))
            }
            Self::NthWeekday { months, nth, weekday } => {
                let index = ["First", "Second", "Third", "Fourth", "Fifth"][*nth as usize - 1];
                let occurrence = json!({
                    "occurrenceType": "OrdinalWeekday",
                    "weekIndex": index,
                    "weekday": format_weekday(weekday),
                });
                (months, occurrence)
            }
        };
        json!({"type": "Monthly", "recurrence": months, "occurrence": occurrence})
    }
}
