//! Evaluates a deadline's state from its pipeline's runs and schedules.

use jiff::Timestamp;

use super::calendar::{Calendar, MAX_LEAD_TIME, OpenWindow, Window};
use super::freshness::{get_lookback_start, uses_schedules};
use super::input::{ActivityCheckResult, Attempt, DeadlineInput, TrackingState, get_start_time};
use super::window_evaluator::{WindowEvaluator, format_local_time};
use super::{PreviousState, REDEPLOY_GRACE, State, Status};
use crate::model::policy::{DeadlineRule, DueTime};
use crate::model::{Interval, RunStatus, Schedules, Seconds, Trigger};

/// The limit on overlapping unmet windows to evaluate. The oldest have the worst states.
const MAX_EVALUATED_WINDOWS: usize = 32;
/// How long past its due time an unmet window stays open if no later window will close it.
const ORPHANED_WINDOW_TIMEOUT: Seconds = Seconds::from_days(1);

/// The status of `deadline` at `now`.
pub fn evaluate_deadline(deadline: &DeadlineRule, input: &DeadlineInput, now: Timestamp) -> Status {
    if input.schedules.is_none() && uses_schedules(deadline) && input.deleted_at.is_none() {
        return evaluate_without_data(deadline, "The pipeline's schedules", input.tracking, now);
    }
    let calendar = Calendar::from_stored_schedules(deadline, input.schedules);
    let next_window = calendar.iter_upcoming_windows(now).next();
    let current_status =
        evaluate_worst_window(deadline, input, calendar.list_open_windows(now), now);
    let unmet_status = current_status
        .as_ref()
        .filter(|status| !status.state.is_completed() && !status.awaits_resume);
    let mut open_window = unmet_status.and_then(|status| status.window);

    let status = if let Some(reason) =
        find_misconfiguration(deadline, input, open_window, next_window, now)
    {
        open_window = open_window.filter(|window| now < window.due + ORPHANED_WINDOW_TIMEOUT);
        Status::new(State::Misconfigured, open_window.or(next_window), reason)
    } else {
        current_status.unwrap_or_else(|| {
            let reason = match next_window.and_then(|window| window.opens) {
                Some(opens) => {
                    format!("The next run is expected at {}.", format_local_time(deadline, opens))
                }
                None => "The pipeline is being redeployed.".to_owned(),
            };
            Status::new(State::Waiting, next_window, reason)
        })
    };
    Status { unmet: open_window.or(next_window), ..status }
}

/// The due time and state of each open window whose due time satisfies `is_requested`.
/// [`evaluate_deadline`] returns only the worst window.
pub fn evaluate_each_window(
    deadline: &DeadlineRule,
    input: &DeadlineInput,
    now: Timestamp,
    is_requested: impl Fn(Timestamp) -> bool,
) -> Vec<(Timestamp, State)> {
    (Calendar::from_stored_schedules(deadline, input.schedules).list_open_windows(now).into_iter())
        .filter(|window| is_requested(window.due))
        .filter_map(|window| correct_for_schedule_change(deadline, input, window))
        .map(|window| {
            (window.due, WindowEvaluator::new(deadline, input, window, now).evaluate_window().state)
        })
        .collect()
}

/// The status of a deadline that matches no pipeline.
pub fn evaluate_without_pipeline(
    deadline: &DeadlineRule,
    reason: String,
    now: Timestamp,
) -> Status {
    build_status_from_config(deadline, State::Misconfigured, reason, now)
}

/// The status of a deadline whose pipeline was renamed, or deleted at `deleted_at`, if the window
/// of its `previous_state` was open then and is still unmet. `load_attempts` returns the runs that
/// started since a given time.
pub fn evaluate_after_removal<E>(
    previous_state: PreviousState,
    deleted_at: Option<Timestamp>,
    load_attempts: impl FnOnce(Timestamp) -> Result<Vec<Attempt>, E>,
    reason: String,
    now: Timestamp,
) -> Result<Option<Status>, E> {
    let Some(Window { opens: Some(opens), due }) = previous_state.window else { return Ok(None) };
    if previous_state.state.is_completed()
        || deleted_at.unwrap_or(now) < opens
        || now >= due + ORPHANED_WINDOW_TIMEOUT
    {
        return Ok(None);
    }
    let attempts = load_attempts(OpenWindow::new(opens, due).counts_from)?;
    let is_met =
        attempts.iter().any(|attempt| attempt.is_completed_with(ActivityCheckResult::Passed));
    let status = Status::new(State::Misconfigured, previous_state.window, reason);
    Ok((!is_met).then_some(Status { unmet: previous_state.window, ..status }))
}

/// The status of a deadline whose evaluation failed after `previous_state`.
pub fn evaluate_after_failure(
    deadline: &DeadlineRule,
    previous_state: Option<PreviousState>,
    reason: String,
    now: Timestamp,
) -> Status {
    let status = build_status_from_config(deadline, State::Unknown, reason, now);
    let open_window = previous_state
        .filter(|previous_state| !previous_state.state.is_completed())
        .and_then(|previous_state| previous_state.window);
    // A `within` deadline has no window without its schedules, so it is critical immediately.
    let unmet_window = open_window.or(status.unmet).or(Some(Window { opens: None, due: now }));
    Status { window: unmet_window, unmet: unmet_window, ..status }
}

/// The status of a deadline while its input, which `data_name` describes, has never been read.
pub fn evaluate_without_data(
    deadline: &DeadlineRule,
    data_name: &str,
    tracking: TrackingState,
    now: Timestamp,
) -> Status {
    if now > tracking.get_staleness_start() + deadline.stale_after {
        let reason = format!("{data_name} could not be read.");
        return build_status_from_config(deadline, State::Unknown, reason, now);
    }
    let reason = format!("{data_name} have not been read yet.");
    let status = build_status_from_config(deadline, State::Waiting, reason, now);
    // A redeployed pipeline is read again; until then it keeps its previous state.
    match tracking.previous_state {
        Some(PreviousState { state, window }) => {
            let unmet_window = window.filter(|_| !state.is_completed()).or(status.unmet);
            Status { state, window, unmet: unmet_window, ..status }
        }
        None => status,
    }
}

fn build_status_from_config(
    deadline: &DeadlineRule,
    state: State,
    reason: String,
    now: Timestamp,
) -> Status {
    let calendar = Calendar::new(deadline, &[]);
    let open_windows = calendar
        .list_open_windows(now)
        .into_iter()
        .filter(|window| now < window.due)
        .map(Window::from);
    let unmet_window = open_windows.chain(calendar.iter_upcoming_windows(now)).next();
    Status { unmet: unmet_window, ..Status::new(state, unmet_window, reason) }
}

fn find_misconfiguration(
    deadline: &DeadlineRule,
    input: &DeadlineInput,
    open_window: Option<Window>,
    next_window: Option<Window>,
    now: Timestamp,
) -> Option<String> {
    if let Some(deleted_at) = input.deleted_at {
        let reason = format!(
            "The pipeline has been missing from its workspace since {}.",
            format_local_time(deadline, deleted_at)
        );
        return (now >= deleted_at + REDEPLOY_GRACE).then_some(reason);
    }
    // A next window without a start must not hide the state of the open window.
    if next_window.is_some_and(|window| window.opens.is_some())
        || open_window.is_some_and(|window| now < window.due)
    {
        return None;
    }
    let schedules = input.schedules.filter(|_| uses_schedules(deadline));
    Some(match (schedules, next_window) {
        (Some(Schedules { partial: true, .. }), _) => {
            "The pipeline's schedule type is not supported. Use `by` with `starts`.".into()
        }
        (Some(Schedules { list, .. }), _) if list.is_empty() => {
            "The pipeline has no schedule. If something else starts it, use `by` with `starts`."
                .into()
        }
        (Some(Schedules { list, .. }), _) if list.iter().all(|schedule| !schedule.enabled) => {
            "The pipeline's schedule is disabled. Enable it in Fabric.".into()
        }
        (_, Some(next_window)) => {
            format!(
                "No run is scheduled in the 12 hours before {}.",
                format_local_time(deadline, next_window.due)
            )
        }
        (_, None) => "No run is scheduled on any of the deadline's days.".into(),
    })
}

fn evaluate_worst_window(
    deadline: &DeadlineRule,
    input: &DeadlineInput,
    mut open_windows: Vec<OpenWindow>,
    now: Timestamp,
) -> Option<Status> {
    let newest_window = open_windows.pop()?;
    let passed_attempts = input
        .attempts
        .iter()
        .filter(|attempt| attempt.is_completed_with(ActivityCheckResult::Passed));
    let latest_passed_start = passed_attempts.map(|attempt| get_start_time(&attempt.run)).max();
    let older_windows =
        open_windows.into_iter().filter(|window| Some(window.counts_from) > latest_passed_start);
    (older_windows.take(MAX_EVALUATED_WINDOWS).chain([newest_window]))
        .filter_map(|window| correct_for_schedule_change(deadline, input, window))
        .filter(|&window| !is_pruned(input, window, now))
        .map(|window| WindowEvaluator::new(deadline, input, window, now).evaluate_window())
        .reduce(|worst_status, status| {
            if status.get_severity() > worst_status.get_severity() { status } else { worst_status }
        })
}

/// Whether `window` is past, its runs are pruned and its outcome is not stored.
fn is_pruned(input: &DeadlineInput, window: OpenWindow, now: Timestamp) -> bool {
    let has_completed_run = || {
        let mut runs = input.attempts.iter().map(|attempt| &attempt.run);
        runs.any(|run| {
            run.status == RunStatus::Completed && get_start_time(run) >= window.counts_from
        })
    };
    window.counts_from < input.pruned_before
        && window.due < now
        && input.tracking.get_previous_state(window.due).is_none()
        && !has_completed_run()
}

/// Corrects a `window` that opened before the schedules changed, using the starts of the actual
/// runs. Returns `None` if it has no run and was never observed to be open.
fn correct_for_schedule_change(
    deadline: &DeadlineRule,
    input: &DeadlineInput,
    window: OpenWindow,
) -> Option<OpenWindow> {
    let schedules = input.schedules.filter(|_| uses_schedules(deadline));
    let Some(changed_at) =
        schedules.and_then(get_effective_time).filter(|&changed_at| changed_at > window.opens)
    else {
        return Some(window);
    };
    let iter_runs = || input.attempts.iter().map(|attempt| &attempt.run);
    if matches!(deadline.due, DueTime::By { .. }) {
        let lead_interval = Interval::new(window.due - MAX_LEAD_TIME, window.due.min(changed_at));
        let scheduled_starts =
            iter_runs().filter(|run| run.trigger == Trigger::Scheduled).map(get_start_time);
        if let Some(opens) = scheduled_starts.filter(|&start| lead_interval.contains(start)).max() {
            return Some(OpenWindow::new(opens.min(window.opens), window.due));
        }
        if changed_at < window.due {
            return Some(window);
        }
    }
    let was_open = (input.tracking.get_previous_state(window.due))
        .is_some_and(|state| !state.is_completed() && state != State::Misconfigured);
    (was_open || iter_runs().any(|run| get_start_time(run) >= window.counts_from)).then_some(window)
}

/// The earliest start of a run that can meet a window that is open at `now`. It equals
/// [`get_lookback_start`] only if the schedules have changed since that window opened.
pub fn get_counting_start(
    deadline: &DeadlineRule,
    schedules: Option<&Schedules>,
    now: Timestamp,
) -> Timestamp {
    match Calendar::from_stored_schedules(deadline, schedules).list_open_windows(now).first() {
        Some(window) if schedules.and_then(get_effective_time) <= Some(window.opens) => {
            window.counts_from
        }
        _ => get_lookback_start(deadline, schedules, now),
    }
}

fn get_effective_time(schedules: &Schedules) -> Option<Timestamp> {
    let enabled_schedules = schedules.list.iter().filter(|schedule| schedule.enabled);
    enabled_schedules.map(|schedule| schedule.created).min().flatten().max(schedules.changed_at)
}
