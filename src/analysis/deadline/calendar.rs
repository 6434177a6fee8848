//! The opening and due times of a deadline's windows.

use std::iter::successors;

use itertools::Either;
use jiff::civil::{Date, Time};
use jiff::{Timestamp, ToSpan};
use serde::{Deserialize, Serialize};

use crate::analysis::schedule;
use crate::model::policy::{DeadlineRule, DueTime};
use crate::model::{Interval, Schedule, Schedules, Seconds};

/// The maximum time from a window's expected start to `by`.
pub(super) const MAX_LEAD_TIME: Seconds = Seconds::from_hours(12);
/// A run that starts at most this long before a window opens counts for it.
const EARLY_START_TOLERANCE: Seconds = Seconds::from_minutes(5);
/// Older windows are ignored, because Fabric may no longer list their runs.
const MAX_LOOKBACK_DAYS: usize = 40;
/// The search limit for the next window.
const MAX_LOOKAHEAD_DAYS: usize = 800;
/// From this long before the due time, an `unknown` state is critical.
const URGENT_LEAD_TIME: Seconds = Seconds::from_hours(1);

/// One occurrence of a deadline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// The expected start; `None` if no schedule starts a run in time.
    pub opens: Option<Timestamp>,
    /// When a run must have completed.
    pub due: Timestamp,
}

impl Window {
    /// When an `unknown` state becomes critical: the earlier of `opens` and an hour before `due`.
    pub fn get_urgent_time(self) -> Timestamp {
        let latest_urgent_time = self.due - URGENT_LEAD_TIME;
        self.opens.map_or(latest_urgent_time, |opens| opens.min(latest_urgent_time))
    }
}

/// A window that has opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct OpenWindow {
    pub opens: Timestamp,
    pub due: Timestamp,
    /// Runs that start at or after this time count for the window.
    pub counts_from: Timestamp,
}

impl OpenWindow {
    pub fn new(opens: Timestamp, due: Timestamp) -> Self {
        Self { opens, due, counts_from: opens - EARLY_START_TOLERANCE }
    }
}

impl From<OpenWindow> for Window {
    fn from(window: OpenWindow) -> Self {
        Self { opens: Some(window.opens), due: window.due }
    }
}

/// The windows of one deadline for one pipeline.
#[derive(Clone, Debug)]
pub struct Calendar<'a> {
    deadline: &'a DeadlineRule,
    schedules: Vec<Schedule>,
}

impl<'a> Calendar<'a> {
    pub fn new(deadline: &'a DeadlineRule, schedules: &[Schedule]) -> Self {
        // A redeploy recreates the schedule, but the open window still requires a run.
        let clear_creation_time =
            |schedule: &Schedule| Schedule { created: None, ..schedule.clone() };
        Self { deadline, schedules: schedules.iter().map(clear_creation_time).collect() }
    }

    /// Like [`Self::new`], for schedules as the ledger stores them.
    pub fn from_stored_schedules(
        deadline: &'a DeadlineRule,
        schedules: Option<&Schedules>,
    ) -> Self {
        Self::new(deadline, schedules.map_or(&[], |schedules| &schedules.list))
    }

    /// The windows that have not opened by `now`, in order.
    pub fn iter_upcoming_windows(&self, now: Timestamp) -> impl Iterator<Item = Window> {
        match self.deadline.due {
            DueTime::By { time, starts } => Either::Left(
                (self.iter_dates(now - Seconds::from_days(1), 1).take(MAX_LOOKAHEAD_DAYS))
                    .filter_map(move |date| self.build_window(date, time, starts))
                    .filter(move |window| window.opens.unwrap_or(window.due) > now),
            ),
            DueTime::Within(time_limit) => Either::Right(
                successors(self.find_next_opening(now), move |&opens| {
                    self.find_next_opening(opens)
                })
                .map(move |opens| Window { opens: Some(opens), due: opens + time_limit }),
            ),
        }
    }

    /// The windows that are open at `now`, oldest first. A window stays open until another opens
    /// after its due time.
    pub(super) fn list_open_windows(&self, now: Timestamp) -> Vec<OpenWindow> {
        match self.deadline.due {
            DueTime::By { time, starts } => {
                (self.iter_dates(now + Seconds::from_days(2), -1).take(MAX_LOOKBACK_DAYS))
                    .filter_map(|date| self.build_window(date, time, starts))
                    .find(|window| window.opens.unwrap_or(window.due) <= now)
                    .and_then(|Window { opens, due }| {
                        let schedules = if starts.is_none() { &self.schedules[..] } else { &[] };
                        let counts_from =
                            schedule::get_earliest_start(schedules, opens?) - EARLY_START_TOLERANCE;
                        Some(OpenWindow { opens: opens?, due, counts_from })
                    })
                    .into_iter()
                    .collect()
            }
            DueTime::Within(time_limit) => (self.find_latest_opening(now))
                .map_or_else(Vec::new, |latest_opening| {
                    self.list_overlapping_windows(latest_opening, time_limit)
                }),
        }
    }

    fn iter_dates(&self, start: Timestamp, step_days: i64) -> impl Iterator<Item = Date> {
        self.to_local_date(start).series(step_days.days())
    }

    fn build_window(&self, date: Date, due_time: Time, starts: Option<Time>) -> Option<Window> {
        let due = self.to_timestamp(date, due_time).filter(|_| self.deadline.is_due_on(date))?;
        let opens = match starts {
            Some(starts) if starts < due_time => self.to_timestamp(date, starts).map(|opens| {
                // Daylight saving can move `starts` past `due_time`; then keep the configured
                // interval between them.
                let lead_time = Seconds::from(due_time.duration_since(starts).as_secs_f64());
                if opens < due { opens } else { due - lead_time }
            }),
            Some(starts) => self.to_timestamp(date.yesterday().ok()?, starts),
            None => {
                schedule::find_last_start(&self.schedules, Interval::new(due - MAX_LEAD_TIME, due))
            }
        };
        Some(Window { opens, due })
    }

    /// The window that opened at `latest_opening`, and the earlier windows that were not yet
    /// overdue then.
    fn list_overlapping_windows(
        &self,
        latest_opening: Timestamp,
        time_limit: Seconds,
    ) -> Vec<OpenWindow> {
        let earliest_opening = latest_opening - time_limit;
        let span = Interval::new(
            earliest_opening - EARLY_START_TOLERANCE - EARLY_START_TOLERANCE,
            latest_opening + Seconds::new(1),
        );
        let mut occurrences = schedule::list_occurrences(&self.schedules, span);
        occurrences.dedup_by_key(|occurrence| occurrence.latest);
        let previous_openings = [Timestamp::MIN]
            .into_iter()
            .chain(occurrences.iter().map(|occurrence| occurrence.latest));
        (previous_openings
            .zip(occurrences.iter().map(|occurrence| (occurrence.earliest, occurrence.latest))))
        .filter(|&(_, (_, opens))| {
            opens >= earliest_opening && self.deadline.is_due_on(self.to_local_date(opens))
        })
        .map(|(previous_opening, (earliest_start, opens))| {
            // On a frequent schedule, the previous run must not count as an early start.
            let tolerance =
                Seconds::between(previous_opening, opens).mul_f64(0.5).min(EARLY_START_TOLERANCE);
            OpenWindow { opens, due: opens + time_limit, counts_from: earliest_start - tolerance }
        })
        .collect()
    }

    fn find_next_opening(&self, instant: Timestamp) -> Option<Timestamp> {
        let epsilon = Seconds::from(0.001);
        let next_occurrence = schedule::find_next_occurrence(&self.schedules, instant);
        successors(next_occurrence, |&skipped_occurrence| {
            let midnight = self
                .to_timestamp(self.to_local_date(skipped_occurrence).tomorrow().ok()?, Time::MIN)?;
            schedule::find_next_occurrence(&self.schedules, midnight - epsilon)
        })
        .take(MAX_LOOKAHEAD_DAYS)
        .find(|&opens| self.deadline.is_due_on(self.to_local_date(opens)))
    }

    fn find_latest_opening(&self, now: Timestamp) -> Option<Timestamp> {
        let previous_occurrence =
            schedule::find_previous_occurrence(&self.schedules, now + Seconds::from(0.000_001));
        successors(previous_occurrence, |&skipped_occurrence| {
            schedule::find_previous_occurrence(
                &self.schedules,
                self.to_timestamp(self.to_local_date(skipped_occurrence), Time::MIN)?,
            )
        })
        .take(MAX_LOOKBACK_DAYS)
        .take_while(|&opens| now <= opens + Seconds::from_days(MAX_LOOKBACK_DAYS as u64))
        .find(|&opens| self.deadline.is_due_on(self.to_local_date(opens)))
    }

    fn to_local_date(&self, instant: Timestamp) -> Date {
        self.deadline.timezone.to_datetime(instant).date()
    }

    /// A local time that daylight saving skips moves forward; a repeated one uses its first
    /// instant.
    fn to_timestamp(&self, date: Date, time: Time) -> Option<Timestamp> {
        self.deadline.timezone.to_ambiguous_timestamp(date.to_datetime(time)).compatible().ok()
    }
}
