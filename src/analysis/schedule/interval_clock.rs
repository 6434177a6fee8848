//! Infers from a pipeline's runs how its interval schedules handle daylight saving time.

use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::matching::{MAX_EARLY_START, MAX_ON_TIME_DELAY};
use super::occurrences::list_occurrence_times;
use crate::model::{Interval, IntervalClock, Recurrence, Run, Schedule, Trigger};

pub(super) const CLOCKS: [IntervalClock; 2] = [IntervalClock::Elapsed, IntervalClock::WallClock];

/// Whether `schedule` is an interval whose zone changes its UTC offset between its start and
/// `end`, so that the two clocks can give different occurrences.
pub fn depends_on_interval_clock(schedule: &Schedule, end: Timestamp) -> bool {
    let find_first_transition = || {
        let zone = TimeZone::get(&schedule.zone).ok()?;
        let start = zone.to_timestamp(schedule.start?).ok()?;
        Some(zone.following(start).next()?.timestamp())
    };
    matches!(schedule.recurrence, Recurrence::Every { .. })
        && find_first_transition().is_some_and(|transition| transition <= end)
}

/// A copy of `schedules` with `interval_clock` set on each.
pub fn with_interval_clock(
    schedules: &[Schedule],
    interval_clock: Option<IntervalClock>,
) -> Vec<Schedule> {
    schedules.iter().map(|schedule| Schedule { interval_clock, ..schedule.clone() }).collect()
}

/// The clock that matches the scheduled runs among `runs`, if they determine one.
pub fn infer_interval_clock<'a>(
    schedules: &[Schedule],
    runs: impl IntoIterator<Item = &'a Run>,
) -> Option<IntervalClock> {
    let scheduled_runs = runs.into_iter().filter(|run| run.trigger == Trigger::Scheduled);
    let times = scheduled_runs.filter_map(|run| run.scheduled.or(run.start)).sorted().collect_vec();
    infer_from_start_times(schedules, &times)
}

/// Among the ascending `times` that are on time under exactly one clock, the latest two must agree,
/// because a single run can be late by exactly the offset between the clocks.
pub(super) fn infer_from_start_times(
    schedules: &[Schedule],
    times: &[Timestamp],
) -> Option<IntervalClock> {
    let variants = CLOCKS.map(|clock| (clock, with_interval_clock(schedules, Some(clock))));
    let find_only_matching_clock = |&time: &Timestamp| {
        let on_time_interval = Interval::new(time - MAX_ON_TIME_DELAY, time + MAX_EARLY_START);
        let matching_variants = variants.iter().filter(|(_, schedules)| {
            !list_occurrence_times(schedules, on_time_interval).is_empty()
        });
        matching_variants.map(|&(clock, _)| clock).exactly_one().ok()
    };
    let (latest_clock, previous_clock) =
        times.iter().rev().filter_map(find_only_matching_clock).next_tuple()?;
    (latest_clock == previous_clock).then_some(latest_clock)
}
