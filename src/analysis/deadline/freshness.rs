//! Decides when a deadline's pipeline must be polled frequently.

use jiff::Timestamp;

use super::calendar::{Calendar, MAX_LEAD_TIME};
use super::input::get_start_time;
use crate::model::policy::{CompletionRequirement, DeadlineRule, DueTime};
use crate::model::{Run, RunStatus, Schedules, Seconds};

/// Polling starts this long before a window opens, to detect a moved schedule or an early run.
const POLL_LEAD_TIME: Seconds = Seconds::from_minutes(10);
/// How long past the due time to poll for the rerun of a run that may have failed activities.
const RERUN_POLL_TIMEOUT: Seconds = Seconds::from_hours(1);

/// The fraction of `stale_after` after which a listing is due. The rest allows for rate limiting.
const LISTING_SHARE: f64 = 0.8;

/// How often a pipeline must be listed while its `deadline` awaits a run.
pub fn get_listing_period(deadline: &DeadlineRule) -> Seconds {
    deadline.stale_after.mul_f64(LISTING_SHARE)
}

/// The requests per minute for listing one pipeline at each of `periods`.
pub fn compute_listings_per_minute(periods: impl IntoIterator<Item = Seconds>) -> f64 {
    let rates = periods.into_iter().filter_map(|period| Seconds::from_minutes(1).divide_by(period));
    rates.fold(0.0, |total, rate| total + rate)
}

/// The earliest start of a run that can affect `deadline` at `now`.
pub fn get_lookback_start(
    deadline: &DeadlineRule,
    schedules: Option<&Schedules>,
    now: Timestamp,
) -> Timestamp {
    let open_windows = Calendar::from_stored_schedules(deadline, schedules).list_open_windows(now);
    open_windows.first().map_or(now, |window| match deadline.due {
        // A schedule that has since been moved may have opened the window earlier.
        DueTime::By { starts: None, .. } => window.counts_from.min(window.due - MAX_LEAD_TIME),
        DueTime::By { .. } | DueTime::Within(_) => window.counts_from,
    })
}

/// Whether to list the pipeline at each poll, given its `runs` since [`get_lookback_start`].
pub fn needs_frequent_listing(
    deadline: &DeadlineRule,
    schedules: Option<&Schedules>,
    runs: &[Run],
    now: Timestamp,
) -> bool {
    let may_be_rerun = || {
        Calendar::from_stored_schedules(deadline, schedules)
            .list_open_windows(now)
            .last()
            .is_some_and(|window| {
                let mut runs = runs.iter().filter(|run| get_start_time(run) >= window.counts_from);
                now < window.due + RERUN_POLL_TIMEOUT || runs.any(|run| !run.status.is_terminal())
            })
    };
    is_awaiting_completed_run(deadline, schedules, runs, now)
        || deadline.require == CompletionRequirement::NoFailedActivities && may_be_rerun()
}

/// Whether a window is about to open, or is open and has no completed run among `runs`.
pub fn is_awaiting_completed_run(
    deadline: &DeadlineRule,
    schedules: Option<&Schedules>,
    runs: &[Run],
    now: Timestamp,
) -> bool {
    let calendar = Calendar::from_stored_schedules(deadline, schedules);
    let is_about_to_open =
        (calendar.iter_upcoming_windows(now).next()).is_some_and(|next_window| {
            now + POLL_LEAD_TIME >= next_window.opens.unwrap_or(next_window.get_urgent_time())
        });
    // A run that meets the newest window meets the older ones too.
    let has_unmet_window = calendar.list_open_windows(now).last().is_some_and(|window| {
        !runs.iter().any(|run| {
            run.status == RunStatus::Completed && get_start_time(run) >= window.counts_from
        })
    });
    is_about_to_open || has_unmet_window || schedules.is_none() && uses_schedules(deadline)
}

/// Whether the deadline's windows come from the pipeline's schedules.
pub fn uses_schedules(deadline: &DeadlineRule) -> bool {
    !matches!(deadline.due, DueTime::By { starts: Some(_), .. })
}
