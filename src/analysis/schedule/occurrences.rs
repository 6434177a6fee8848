//! The instants at which schedules fire.

use itertools::{EitherOrBoth, Itertools};
use jiff::civil::{Date, DateTime, DateTimeRound, Time, Weekday};
use jiff::tz::TimeZone;
use jiff::{RoundMode, Timestamp, ToSpan, Unit};

use super::interval_clock::{CLOCKS, depends_on_interval_clock};
use crate::model::{Interval, IntervalClock, MonthDay, Recurrence, Schedule, Seconds};

/// The ranges to search for one occurrence, shortest first. The last covers a yearly schedule.
const SEARCH_RANGES: [Seconds; 4] = [
    Seconds::from_hours(1),
    Seconds::from_days(1),
    Seconds::from_days(35),
    Seconds::from_days(370),
];
/// The largest daylight-saving shift of any time zone.
const MAX_OFFSET_CHANGE: Seconds = Seconds::from_hours(2);

/// A run is scheduled at `earliest` or at `latest`. They differ only for an interval whose
/// [`IntervalClock`] matters and is unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Occurrence {
    /// The time by which the run is due under either clock.
    pub latest: Timestamp,
    /// The time from which it can be due.
    pub earliest: Timestamp,
}

/// Every occurrence of an enabled schedule whose `latest` is in `interval`, ascending. One that two
/// schedules share is listed twice, since each starts a run.
pub fn list_occurrences(schedules: &[Schedule], interval: Interval) -> Vec<Occurrence> {
    let enabled_schedules = schedules.iter().filter(|schedule| schedule.enabled);
    enabled_schedules
        .flat_map(|schedule| expand_schedule(schedule, interval))
        .sorted_unstable()
        .collect()
}

/// The `latest` time of each of [`list_occurrences`].
pub fn list_occurrence_times(schedules: &[Schedule], interval: Interval) -> Vec<Timestamp> {
    list_occurrences(schedules, interval).iter().map(|occurrence| occurrence.latest).collect()
}

/// The earliest time at which the run that is due by `latest` can be scheduled.
pub fn get_earliest_start(schedules: &[Schedule], latest: Timestamp) -> Timestamp {
    let occurrences = list_occurrences(schedules, Interval::new(latest, latest + Seconds::new(1)));
    occurrences.first().map_or(latest, |occurrence| occurrence.earliest)
}

/// The last occurrence that is in `interval` under both clocks, or else one that is under one
/// clock.
pub fn find_last_start(schedules: &[Schedule], interval: Interval) -> Option<Timestamp> {
    list_occurrence_times(schedules, interval).pop().or_else(|| {
        let next_interval = Interval::new(interval.end, interval.end + MAX_OFFSET_CHANGE);
        let occurrences = list_occurrences(schedules, next_interval).into_iter();
        occurrences.map(|occurrence| occurrence.earliest).find(|&time| interval.contains(time))
    })
}

/// The first occurrence later than `instant`, if there is one within a year.
pub fn find_next_occurrence(schedules: &[Schedule], instant: Timestamp) -> Option<Timestamp> {
    SEARCH_RANGES.into_iter().find_map(|range| {
        let times = list_occurrence_times(schedules, Interval::new(instant, instant + range));
        times.into_iter().find(|&occurrence| occurrence > instant)
    })
}

/// The last occurrence earlier than `instant`, if there is one within a year.
pub fn find_previous_occurrence(schedules: &[Schedule], instant: Timestamp) -> Option<Timestamp> {
    SEARCH_RANGES.into_iter().find_map(|range| {
        list_occurrence_times(schedules, Interval::new(instant - range, instant)).pop()
    })
}

fn expand_schedule(schedule: &Schedule, interval: Interval) -> Vec<Occurrence> {
    let list_times =
        |clock, interval| list_fire_times(schedule, clock, interval).unwrap_or_default();
    let step = match (&schedule.recurrence, schedule.interval_clock) {
        (&Recurrence::Every { minutes }, None)
            if depends_on_interval_clock(schedule, interval.end) =>
        {
            Seconds::from_minutes(minutes.into())
        }
        (_, clock) => {
            let times = list_times(clock.unwrap_or(IntervalClock::Elapsed), interval).into_iter();
            return times.map(|time| Occurrence { earliest: time, latest: time }).collect();
        }
    };
    // A time of one clock is paired with the adjacent time of the other, up to half a step away.
    let max_gap = step.mul_f64(0.5).min(MAX_OFFSET_CHANGE);
    let extended_interval = Interval::new(interval.start - max_gap, interval.end);
    let [elapsed_times, wall_clock_times] =
        CLOCKS.map(|clock| list_times(clock, extended_interval));
    let mut previous_time = None;
    (elapsed_times.into_iter().merge_join_by(wall_clock_times, Timestamp::cmp))
        .filter_map(|time| match (previous_time.replace(time), time) {
            (_, EitherOrBoth::Both(time, _)) => Some(Occurrence { earliest: time, latest: time }),
            (Some(EitherOrBoth::Left(earliest)), EitherOrBoth::Right(latest))
            | (Some(EitherOrBoth::Right(earliest)), EitherOrBoth::Left(latest)) => {
                (latest <= earliest + max_gap).then_some(Occurrence { earliest, latest })
            }
            _ => None,
        })
        .filter(|occurrence| interval.contains(occurrence.latest))
        .collect()
}

fn list_fire_times(
    schedule: &Schedule,
    clock: IntervalClock,
    interval: Interval,
) -> Option<Vec<Timestamp>> {
    let zone = TimeZone::get(&schedule.zone).ok()?;
    let to_timestamp = |local_time: Option<DateTime>| zone.to_timestamp(local_time?).ok();
    let start = to_timestamp(schedule.start);
    let validity = Interval::new(
        start.max(schedule.created).unwrap_or(Timestamp::MIN),
        to_timestamp(schedule.end).map_or(Timestamp::MAX, |end| end + Seconds::new(1)),
    );
    let interval = interval.intersect(validity)?;
    Some(match &schedule.recurrence {
        Recurrence::Every { minutes } => {
            let rounding = DateTimeRound::new().smallest(Unit::Minute).mode(RoundMode::Ceil);
            let first_time = schedule.start?.round(rounding).ok()?;
            match clock {
                IntervalClock::Elapsed => {
                    list_interval_steps(to_timestamp(Some(first_time))?, *minutes, interval)
                }
                IntervalClock::WallClock => {
                    list_wall_clock_steps(&zone, first_time, *minutes, interval)?
                }
            }
        }
        Recurrence::Daily { times } => list_daily_times(&zone, times, interval, |_| true),
        Recurrence::Weekly { times, weekdays } => {
            list_daily_times(&zone, times, interval, |date| {
                weekdays.contains(&date.weekday().to_monday_one_offset())
            })
        }
        Recurrence::Monthly { times, months, day } => {
            let first_month = schedule.start.map(|start| to_month_number(start.date()));
            list_daily_times(&zone, times, interval, |date| {
                let elapsed_months =
                    first_month.map_or(0, |first_month| to_month_number(date) - first_month);
                elapsed_months % i32::from(*months).max(1) == 0 && matches_month_day(*day, date)
            })
        }
    })
}

fn list_interval_steps(first_time: Timestamp, minutes: u32, interval: Interval) -> Vec<Timestamp> {
    let minutes = u64::from(minutes.max(1));
    let elapsed_steps =
        (Seconds::between(first_time, interval.start).as_f64() / 60.0) as u64 / minutes;
    (elapsed_steps..)
        .map(|step| first_time + Seconds::from_minutes(step * minutes))
        .skip_while(|&instant| instant < interval.start)
        .take_while(|&instant| instant < interval.end)
        .collect()
}

/// Steps through local time as if it were UTC. Skipped and repeated times are handled as in
/// [`list_daily_times`].
fn list_wall_clock_steps(
    zone: &TimeZone,
    first_time: DateTime,
    minutes: u32,
    interval: Interval,
) -> Option<Vec<Timestamp>> {
    let as_utc = |local_time| TimeZone::UTC.to_timestamp(local_time).ok();
    let local_range = Interval::new(
        as_utc(zone.to_datetime(interval.start))? - MAX_OFFSET_CHANGE,
        as_utc(zone.to_datetime(interval.end))? + MAX_OFFSET_CHANGE,
    );
    let instants = (list_interval_steps(as_utc(first_time)?, minutes, local_range).into_iter())
        .filter_map(|step| zone.to_timestamp(TimeZone::UTC.to_datetime(step)).ok())
        .filter(|&instant| interval.contains(instant));
    Some(instants.sorted_unstable().dedup().collect())
}

/// A local time that daylight saving skips moves forward; a repeated local time fires once.
fn list_daily_times(
    zone: &TimeZone,
    times: &[Time],
    interval: Interval,
    is_scheduled_date: impl Fn(Date) -> bool,
) -> Vec<Timestamp> {
    let last_date = zone.to_datetime(interval.end).date();
    let mut instants: Vec<_> = (zone.to_datetime(interval.start).date().series(1.day()))
        .take_while(|&date| date <= last_date)
        .filter(|&date| is_scheduled_date(date))
        .flat_map(|date| times.iter().map(move |&time| date.to_datetime(time)))
        .filter_map(|local_time| zone.to_timestamp(local_time).ok())
        .filter(|&instant| interval.contains(instant))
        .collect();
    instants.sort_unstable();
    instants.dedup();
    instants
}

fn to_month_number(date: Date) -> i32 {
    i32::from(date.year()) * 12 + i32::from(date.month())
}

fn matches_month_day(day: MonthDay, date: Date) -> bool {
    match day {
        MonthDay::Number(number) => date.day() == number,
        MonthDay::Weekday { nth, weekday } => Weekday::from_monday_one_offset(weekday)
            .and_then(|weekday| date.nth_weekday_of_month(nth, weekday))
            .is_ok_and(|matching_date| matching_date == date),
    }
}

#[cfg(test)]
pub(super) mod tests {
    use jiff::civil::{date, time};

    use super::*;

    pub fn parse_utc(text: &str) -> Timestamp {
        format!("{text}Z").parse().unwrap()
    }

    pub fn build_schedule(zone: &str, recurrence: Recurrence) -> Schedule {
        Schedule {
            created: None,
            enabled: true,
            zone: zone.to_owned(),
            start: Some(date(2026, 1, 1).at(0, 0, 0, 0)),
            end: None,
            recurrence,
            interval_clock: None,
        }
    }

    fn list_times_between(schedule: Schedule, start: &str, end: &str) -> Vec<Timestamp> {
        list_occurrence_times(&[schedule], Interval::new(parse_utc(start), parse_utc(end)))
    }

    #[test]
    fn daylight_saving_moves_skipped_time_forward_and_fires_repeated_time_once() {
        let schedule =
            build_schedule("Europe/London", Recurrence::Daily { times: vec![time(1, 30, 0, 0)] });
        assert_eq!(
            list_times_between(schedule.clone(), "2026-03-28T00:00", "2026-03-30T12:00"),
            ["2026-03-28T01:30", "2026-03-29T01:30", "2026-03-30T00:30"].map(parse_utc)
        );
        assert_eq!(
            list_times_between(schedule, "2026-10-25T00:00", "2026-10-26T12:00"),
            ["2026-10-25T00:30", "2026-10-26T01:30"].map(parse_utc)
        );
    }

    #[test]
    fn schedule_stored_without_interval_clock_has_local_bounds() {
        let stored_json = r#"{"created":null,"enabled":true,"zone":"Asia/Tokyo",
            "start":"2026-01-01T09:00:46","end":"2026-01-01T16:00:00",
            "recurrence":{"every":{"minutes":360}}}"#;
        assert_eq!(
            list_times_between(
                serde_json::from_str(stored_json).unwrap(),
                "2025-12-31T00:00",
                "2026-01-03T00:00"
            ),
            ["2026-01-01T00:01", "2026-01-01T06:01"].map(parse_utc)
        );
    }

    #[test]
    fn unknown_interval_clock_gives_both_possible_times() {
        // From local midnight in winter: in summer, 23:00 UTC on the wall clock, else 00:00 UTC.
        let schedules = [build_schedule("Europe/London", Recurrence::Every { minutes: 1_440 })];
        let (earliest, latest) = (parse_utc("2026-06-01T23:00"), parse_utc("2026-06-02T00:00"));
        let find_start_before = |end| {
            find_last_start(
                &schedules,
                Interval::new(parse_utc("2026-06-01T12:00"), parse_utc(end)),
            )
        };
        assert_eq!(find_start_before("2026-06-02T06:00"), Some(latest));
        assert_eq!(find_start_before("2026-06-01T23:30"), Some(earliest));
        assert_eq!(get_earliest_start(&schedules, latest), earliest);
    }

    #[test]
    fn weekdays_use_schedule_time_zone() {
        let times = vec![time(8, 0, 0, 0)];
        let monday_schedule =
            build_schedule("Australia/Sydney", Recurrence::Weekly { times, weekdays: vec![1] });
        let sunday_in_utc = parse_utc("2026-01-04T21:00");
        assert_eq!(
            list_times_between(monday_schedule, "2026-01-01T00:00", "2026-01-08T00:00"),
            [sunday_in_utc]
        );
    }

    #[test]
    fn monthly_schedule_skips_months_without_matching_day() {
        let build_monthly = |months, day| {
            build_schedule(
                "UTC",
                Recurrence::Monthly { times: vec![Time::midnight()], months, day },
            )
        };
        assert_eq!(
            list_times_between(
                build_monthly(1, MonthDay::Number(31)),
                "2026-01-01T00:00",
                "2026-05-01T00:00"
            ),
            ["2026-01-31T00:00", "2026-03-31T00:00"].map(parse_utc)
        );
        let fifth_friday = MonthDay::Weekday { nth: 5, weekday: 5 };
        assert_eq!(
            list_times_between(
                build_monthly(3, fifth_friday),
                "2026-01-01T00:00",
                "2026-09-01T00:00"
            ),
            ["2026-01-30T00:00", "2026-07-31T00:00"].map(parse_utc)
        );
    }

    #[test]
    fn interval_schedule_counts_from_start_and_stops_at_end() {
        let interval_schedule = Schedule {
            end: Some(date(2026, 1, 1).at(2, 15, 0, 0)),
            ..build_schedule("UTC", Recurrence::Every { minutes: 45 })
        };
        assert_eq!(
            list_times_between(interval_schedule.clone(), "2026-01-01T00:01", "2026-01-02T00:00"),
            ["2026-01-01T00:45", "2026-01-01T01:30", "2026-01-01T02:15"].map(parse_utc)
        );
        let interval_schedule = [interval_schedule];
        assert_eq!(
            find_next_occurrence(&interval_schedule, parse_utc("2026-01-01T00:45")),
            Some(parse_utc("2026-01-01T01:30"))
        );
        assert_eq!(find_next_occurrence(&interval_schedule, parse_utc("2026-01-01T02:15")), None);
        assert_eq!(
            find_previous_occurrence(&interval_schedule, parse_utc("2026-03-01T00:00")),
            Some(parse_utc("2026-01-01T02:15"))
        );
    }
}
