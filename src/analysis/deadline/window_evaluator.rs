//! Evaluates the state of one open window.

use jiff::Timestamp;

use super::calendar::{Calendar, OpenWindow};
use super::input::{ActivityCheckResult, Attempt, DeadlineInput, get_start_time};
use super::{Forecast, State, Status};
use crate::model::policy::DeadlineRule;
use crate::model::{CapacityPause, CheckProgress, RunStatus, Seconds};

/// Activities are fetched shortly after a run ends, so they are not overdue before this delay.
const DETAIL_FETCH_DELAY: Seconds = Seconds::from_minutes(2);
/// To clear `at_risk`, the forecast must leave this fraction of the remaining time unused.
const RECOVERY_MARGIN: f64 = 0.2;

/// `instant` in the deadline's time zone: `Tue 05:40 UTC`.
pub(super) fn format_local_time(deadline: &DeadlineRule, instant: Timestamp) -> String {
    instant.to_zoned_datetime(deadline.timezone.clone()).strftime("%a %H:%M %Z").to_string()
}

pub(super) struct WindowEvaluator<'a> {
    deadline: &'a DeadlineRule,
    input: &'a DeadlineInput<'a>,
    window: OpenWindow,
    attempts: Vec<&'a Attempt>,
    /// The previous state of this window, if it was an alerting state.
    alerting_state: Option<State>,
    now: Timestamp,
}

impl<'a> WindowEvaluator<'a> {
    pub fn new(
        deadline: &'a DeadlineRule,
        input: &'a DeadlineInput,
        window: OpenWindow,
        now: Timestamp,
    ) -> Self {
        let attempts = input
            .attempts
            .iter()
            .filter(|attempt| get_start_time(&attempt.run) >= window.counts_from)
            .collect();
        let alerting_state =
            input.tracking.get_previous_state(window.due).filter(|state| state.is_alerting());
        Self { deadline, input, window, attempts, alerting_state, now }
    }

    pub fn evaluate_window(&self) -> Status {
        let evaluate_at_observation_time = || {
            let observed_at = self.get_observation_time()?.min(self.now);
            self.check_pending_activities()
                .or_else(|| self.check_missed(observed_at))
                .or_else(|| self.evaluate_progress(observed_at))
        };
        let final_status = self.get_stored_outcome().or_else(|| self.check_completion());
        if let Some(final_status) = final_status {
            return final_status;
        }
        let pending_status = self
            .get_deferred_status()
            .or_else(|| self.check_staleness())
            .or_else(evaluate_at_observation_time);
        let mut status = pending_status.unwrap_or_else(|| {
            let state =
                self.input.tracking.get_previous_state(self.window.due).unwrap_or(State::Waiting);
            self.build_status(state, None, "The pipeline's runs have not been read yet.".into())
        });
        if let Some(pause) = self.get_recent_pause().filter(|pause| !pause.has_ended) {
            let paused_since = self.format_local_time(pause.since);
            status.reason +=
                &format!(" The workspace's capacity is paused (seen since {paused_since}).");
        }
        status
    }

    /// The latest instant at which the window's runs are known. No run starts during a capacity
    /// pause, so a pause extends the last listing, unless a run was unfinished or could have
    /// started unobserved before it.
    fn get_observation_time(&self) -> Option<Timestamp> {
        let DeadlineInput { listed_at, pause, .. } = *self.input;
        let opens = self.window.opens;
        let window_listed_at = listed_at.filter(|&listed_at| listed_at >= opens);
        let known_until =
            window_listed_at.map_or(opens, |listed_at| listed_at + self.deadline.stale_after);
        let can_extend_listing = |pause: &CapacityPause| {
            pause.since <= known_until
                && self.attempts.iter().all(|attempt| attempt.run.status.is_terminal())
        };
        listed_at.max(pause.filter(can_extend_listing).map(|pause| pause.confirmed_at))
    }

    /// The capacity pause, if Fabric has reported it within `stale_after`.
    fn get_recent_pause(&self) -> Option<CapacityPause> {
        self.input.pause.filter(|pause| self.now <= pause.confirmed_at + self.deadline.stale_after)
    }

    /// A run that completed before a pause is checked when the capacity resumes.
    fn get_deferred_status(&self) -> Option<Status> {
        let attempt = self.find_first_completed(ActivityCheckResult::Pending)?;
        let stall = self.input.check_progress.stalled_check.filter(|stall| stall.is_paused);
        let own_pause_at = self.input.pause.map(|pause| pause.confirmed_at);
        let paused_at = own_pause_at.max(stall.map(|stall| stall.at))?;
        let is_recent = self.now <= paused_at + self.deadline.stale_after;
        let reason = "A run completed. Its activities, or a child run's, are checked when their \
                      capacity resumes.";
        (is_recent && attempt.get_end_time() <= paused_at).then(|| Status {
            awaits_resume: true,
            ..self.build_status(State::Unknown, Some(attempt), reason.into())
        })
    }

    /// Keeps a stored outcome after retention has pruned the run that it was based on.
    fn get_stored_outcome(&self) -> Option<Status> {
        let Self { input, window, .. } = self;
        let state =
            input.tracking.get_previous_state(window.due).filter(|state| state.is_completed())?;
        let is_pruned = window.counts_from < input.pruned_before
            && self.check_completion().is_none_or(|current_status| current_status.state != state);
        is_pruned.then(|| {
            self.build_status(
                state,
                None,
                "A run completed, and retention has since removed it.".into(),
            )
        })
    }

    fn check_completion(&self) -> Option<Status> {
        let attempt = self.find_first_completed(ActivityCheckResult::Passed)?;
        let (end, due) = (attempt.get_end_time(), self.window.due);
        let (state, margin) = if end <= due {
            (State::Met, format!("with {} to spare", Seconds::between(end, due)))
        } else {
            (State::Late, format!("{} late", Seconds::between(due, end)))
        };
        Some(self.build_status(
            state,
            Some(attempt),
            format!("Completed at {}, {margin}.", self.format_local_time(end)),
        ))
    }

    fn check_staleness(&self) -> Option<Status> {
        let Self { input, window, .. } = self;
        let is_stale = |needed_since: Timestamp| {
            self.now
                > needed_since.max(input.tracking.get_staleness_start()) + self.deadline.stale_after
        };
        if let Some(attempt) = self.find_first_completed(ActivityCheckResult::Unreadable) {
            let reason = "A run completed, but Fabric reports no run ID for one of its child \
                          runs, so its activities cannot be checked.";
            return Some(self.build_status(State::Unknown, Some(attempt), reason.into()));
        }
        if let Some(attempt) = self.find_first_completed(ActivityCheckResult::Pending) {
            let reason = "A run completed, but its activities, or a child run's, could not be \
                          read to check them.";
            let CheckProgress { stalled_check, last_fetch_at } = input.check_progress;
            // A check without errors stays queued while `last_fetch_at` is within `stale_after`.
            let is_queued = stalled_check.is_none_or(|stalled_check| {
                stalled_check.is_paused || stalled_check.at < attempt.get_end_time()
            }) && last_fetch_at
                .is_some_and(|fetched_at| self.now <= fetched_at + self.deadline.stale_after);
            let is_overdue = is_stale(attempt.get_end_time() + DETAIL_FETCH_DELAY) && !is_queued;
            return is_overdue
                .then(|| self.build_status(State::Unknown, Some(attempt), reason.into()));
        }

        // A window that was missed through a failed activity is not polled frequently indefinitely.
        let is_final = input.listed_at >= Some(window.due)
            && self.attempts.iter().any(|attempt| attempt.run.status == RunStatus::Completed);
        let changed_at = input.schedules.and_then(|schedules| schedules.changed_at);
        let needed_since = self
            .get_observation_time()
            .max(changed_at)
            .map_or(window.opens, |time| time.max(window.opens));
        (!is_final && input.deleted_at.is_none() && is_stale(needed_since)).then(|| {
            let reason = match input.listed_at {
                Some(listed_at) => {
                    format!(
                        "The pipeline's runs were last read at {}.",
                        self.format_local_time(listed_at)
                    )
                }
                None => "The pipeline's runs could not be read.".to_owned(),
            };
            self.build_status(State::Unknown, self.find_latest_attempt(), reason)
        })
    }

    /// A run that completed in time keeps the previous state until its activities are checked.
    fn check_pending_activities(&self) -> Option<Status> {
        let attempt = self.find_first_completed(ActivityCheckResult::Pending);
        let attempt = attempt.filter(|attempt| attempt.get_end_time() <= self.window.due)?;
        let reason = "A run completed, and its activities are being checked.".into();
        Some(self.build_status(
            self.alerting_state.unwrap_or(State::Running),
            Some(attempt),
            reason,
        ))
    }

    fn check_missed(&self, observed_at: Timestamp) -> Option<Status> {
        (observed_at >= self.window.due).then(|| {
            let (attempt, forecast) = self.forecast_finish(observed_at);
            let reason = format!(
                "Due at {}, and no run has completed. {}",
                self.format_local_time(self.window.due),
                self.describe_attempt(attempt)
            );
            let predicted_finish = forecast.map(|forecast| forecast.finish);
            Status { predicted_finish, ..self.build_status(State::Missed, attempt, reason) }
        })
    }

    fn evaluate_progress(&self, observed_at: Timestamp) -> Option<Status> {
        let (attempt, forecast) = self.forecast_finish(observed_at);
        let mut reason = self.describe_attempt(attempt);
        let state = if let Some(forecast) =
            forecast.filter(|&forecast| self.is_at_risk(forecast, observed_at))
        {
            let (finish, due) =
                (self.format_local_time(forecast.finish), self.format_local_time(self.window.due));
            reason = format!("Due at {due}, and predicted to finish at {finish}. {reason}");
            State::AtRisk
        } else if attempt.is_some_and(|attempt| attempt.run.status == RunStatus::InProgress) {
            State::Running
        } else {
            self.check_stalled(observed_at).unwrap_or(State::Waiting)
        };
        let predicted_finish = forecast.map(|forecast| forecast.finish);
        Some(Status { predicted_finish, ..self.build_status(state, attempt, reason) })
    }

    /// Applies hysteresis: `at_risk` starts on a late `earliest`, and ends with `RECOVERY_MARGIN`.
    fn is_at_risk(&self, forecast: Forecast, observed_at: Timestamp) -> bool {
        let due = self.window.due;
        if self.alerting_state == Some(State::AtRisk) {
            forecast.finish + Seconds::between(observed_at, due).mul_f64(RECOVERY_MARGIN) > due
        } else {
            forecast.earliest > due
        }
    }

    /// `failed` or `not_started`, once no run has been active for longer than `grace`.
    fn check_stalled(&self, observed_at: Timestamp) -> Option<State> {
        let failures = self.attempts.iter().filter(|attempt| has_failed(attempt));
        let failed_at = failures.map(|attempt| attempt.get_end_time()).max();
        let (state, stalled_since) = match failed_at {
            Some(failed_at) => (State::Failed, failed_at),
            None if self.has_timely_next_occurrence() => return None,
            None => (State::NotStarted, self.window.opens),
        };
        // A rerun that Fabric has accepted restarts the grace period.
        let grace_start = (self.attempts.iter().map(|attempt| &attempt.run))
            .filter(|run| run.status == RunStatus::NotStarted && failed_at.is_some())
            .map(get_start_time)
            .fold(stalled_since, Timestamp::max);
        (self.alerting_state.is_some() || observed_at > grace_start + self.deadline.grace)
            .then_some(state)
    }

    /// Whether Fabric skipped the run because of another run, and the next occurrence is in time.
    fn has_timely_next_occurrence(&self) -> bool {
        let calendar = Calendar::from_stored_schedules(self.deadline, self.input.schedules);
        let find_next_window = || calendar.iter_upcoming_windows(self.now).next();
        self.attempts.iter().any(|attempt| attempt.run.status == RunStatus::Deduped)
            && find_next_window()
                .and_then(|window| window.opens)
                .is_some_and(|opens| opens < self.window.due)
    }

    /// The most relevant attempt, and the earliest forecast of a run's finish.
    fn forecast_finish(&self, observed_at: Timestamp) -> (Option<&'a Attempt>, Option<Forecast>) {
        let predictor = self.input.predictor;
        (self.attempts.iter().filter(|attempt| attempt.run.status == RunStatus::InProgress))
            .map(|&attempt| {
                (
                    Some(attempt),
                    predictor.predict_active_run(
                        &attempt.run,
                        attempt.detail.as_ref(),
                        observed_at,
                    ),
                )
            })
            .min_by_key(|(_, forecast)| forecast.map(|forecast| forecast.finish))
            .unwrap_or_else(|| {
                (
                    self.find_latest_attempt(),
                    predictor.predict_from_start(observed_at.max(self.window.opens)),
                )
            })
    }

    fn describe_attempt(&self, attempt: Option<&Attempt>) -> String {
        let Some(attempt) = attempt else {
            return format!(
                "The run expected at {} has not started.",
                self.format_local_time(self.window.opens)
            );
        };
        let (start, end) = (
            self.format_local_time(get_start_time(&attempt.run)),
            self.format_local_time(attempt.get_end_time()),
        );
        match attempt.run.status {
            RunStatus::NotStarted => format!("A run has been waiting to start since {start}."),
            RunStatus::InProgress => format!("A run has been in progress since {start}."),
            RunStatus::Failed => format!("The last run failed at {end}."),
            RunStatus::Cancelled => format!("The run of {start} was cancelled."),
            RunStatus::Deduped => {
                format!("The run of {start} was skipped: another run was in progress.")
            }
            RunStatus::Completed if has_failed(attempt) => {
                format!("The last run ended at {end} with a failed activity.")
            }
            RunStatus::Completed => format!("The run that ended at {end} is being checked."),
        }
    }

    fn find_first_completed(&self, check_result: ActivityCheckResult) -> Option<&'a Attempt> {
        let completed_attempts =
            self.attempts.iter().filter(|attempt| attempt.is_completed_with(check_result));
        completed_attempts.min_by_key(|attempt| attempt.get_end_time()).copied()
    }

    fn find_latest_attempt(&self) -> Option<&'a Attempt> {
        let get_sort_key = |attempt: &&&Attempt| {
            (attempt.run.status != RunStatus::Deduped, get_start_time(&attempt.run))
        };
        self.attempts.iter().max_by_key(get_sort_key).copied()
    }

    fn build_status(&self, state: State, attempt: Option<&Attempt>, reason: String) -> Status {
        let run = attempt.map(|attempt| attempt.run.id);
        Status { run, ..Status::new(state, Some(self.window.into()), reason) }
    }

    fn format_local_time(&self, instant: Timestamp) -> String {
        format_local_time(self.deadline, instant)
    }
}

fn has_failed(attempt: &Attempt) -> bool {
    matches!(attempt.run.status, RunStatus::Failed | RunStatus::Cancelled)
        || attempt.is_completed_with(ActivityCheckResult::FailedActivity)
}
