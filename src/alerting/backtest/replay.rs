//! Evaluates a deadline at successive past times.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{DeadlineAlert, DeadlineBacktest, as_of};
use crate::alerting::activity_check::check_requirement;
use crate::alerting::deadlines::load_predictor;
use crate::analysis::deadline::{
    ActivityCheckResult, Attempt, Calendar, DeadlineInput, Predictor, RunTreeCache, State, Status,
    TrackingState, evaluate_deadline, evaluate_each_window, get_lookback_start, uses_schedules,
};
use crate::config::Config;
use crate::ledger::{ReadTransaction, Result};
use crate::model::policy::DeadlineRule;
use crate::model::{Interval, PipelineKey, Run, RunDetail, RunId, RunStatus, Schedules, Seconds};

/// The minimum time between evaluations. A smaller step costs time and barely moves an alert.
const MIN_STEP: Seconds = Seconds::new(30);
/// How long a predictor is used before it is retrained.
const PREDICTOR_TTL: Seconds = Seconds::from_hours(6);

/// Replays `deadline` over `period`, starting no earlier than the pipeline's first stored run.
pub(super) fn replay_deadline(
    reader: &ReadTransaction,
    config: &Config,
    deadline: &DeadlineRule,
    key: PipelineKey,
    period: Interval,
) -> Result<DeadlineBacktest> {
    let mut backtest = DeadlineBacktest { deadline: deadline.label().into(), ..Default::default() };
    let mut runs = reader.list_run_times(key, Interval::UNBOUNDED)?;
    runs.retain(|run| run.start.is_some());
    let stored_schedules = reader.get_schedules(key)?;
    let schedules = stored_schedules.clone().or_else(|| as_of::infer_schedules(&runs, deadline));
    if uses_schedules(deadline) {
        backtest.caveat = build_schedule_caveat(stored_schedules.as_ref(), schedules.is_some());
    }
    let Some(first_start) = runs.first().and_then(|run| run.start) else {
        return Ok(DeadlineBacktest { caveat: Some("No runs are stored.".into()), ..backtest });
    };
    if schedules.is_none() && uses_schedules(deadline) {
        return Ok(backtest);
    }

    let period = Interval::new(period.start.max(first_start), period.end);
    let mut replay = DeadlineReplay {
        reader,
        deadline,
        key,
        runs: &runs,
        schedules: schedules.as_ref(),
        tracking_state: TrackingState { since: period.start, previous_state: None },
        predictor: (Timestamp::MIN, Predictor::default()),
        run_trees: RunTreeCache::default(),
        details: BTreeMap::new(),
        outcomes: BTreeMap::new(),
    };
    let (mut now, step) = (period.start, config.poll.interval.max(MIN_STEP));
    // Of the windows open at the start, only the latest can have its runs inside the period.
    replay.evaluate_at(now)?;
    let first_due = replay.outcomes.keys().copied().fold(period.start, Timestamp::max);
    while now <= period.end {
        let status = replay.evaluate_at(now)?;
        if status.window.is_none_or(|window| window.due >= first_due) {
            update_alerts(&mut backtest.alerts, &status, now);
        }
        let next_time = replay.find_next_change(&status, now).max(now + step);
        now = if now < period.end { next_time.min(period.end) } else { Timestamp::MAX };
    }

    let outcomes = replay.outcomes.split_off(&first_due);
    for alert in backtest.alerts.iter_mut().filter(|alert| alert.outcome.is_alerting()) {
        alert.outcome =
            alert.due.and_then(|due_at| outcomes.get(&due_at).copied()).unwrap_or(alert.outcome);
    }
    let count_windows =
        |state| outcomes.values().filter(|&&outcome| outcome == state).count() as u32;
    let (met, late, missed) =
        (count_windows(State::Met), count_windows(State::Late), count_windows(State::Missed));
    Ok(DeadlineBacktest { met, late, missed, ..backtest })
}

fn build_schedule_caveat(
    stored_schedules: Option<&Schedules>,
    is_inferred: bool,
) -> Option<String> {
    Some(match stored_schedules {
        Some(schedules) => format!(
            "The schedule changed by {}. Earlier windows use the current schedule.",
            schedules.changed_at?.strftime("%F")
        ),
        None if is_inferred => "The schedule is inferred from the runs' scheduled times.".into(),
        None => {
            "Not replayed: no schedule is stored. Set `starts`, or run the daemon with this deadline.".into()
        }
    })
}

/// Fires, continues or resolves the latest alert.
fn update_alerts(alerts: &mut Vec<DeadlineAlert>, status: &Status, now: Timestamp) {
    let state = status.state;
    let is_firing = state.is_alerting() || state == State::Misconfigured;
    if let Some(open_alert) = alerts.last_mut().filter(|alert| alert.resolved.is_none()) {
        if is_firing && open_alert.outcome.is_alerting() == state.is_alerting() {
            open_alert.states.extend((!open_alert.states.contains(&state)).then_some(state));
            return;
        }
        open_alert.resolved = Some(now);
    }
    alerts.extend(is_firing.then(|| DeadlineAlert {
        fired: now,
        resolved: None,
        due: status.window.map(|window| window.due),
        states: vec![state],
        outcome: state,
        run: status.run,
        reason: status.reason.clone(),
    }));
}

struct DeadlineReplay<'a> {
    reader: &'a ReadTransaction<'a>,
    deadline: &'a DeadlineRule,
    key: PipelineKey,
    /// Sorted by start time.
    runs: &'a [Run],
    schedules: Option<&'a Schedules>,
    tracking_state: TrackingState,
    /// The training time, and the predictor.
    predictor: (Timestamp, Predictor),
    run_trees: RunTreeCache,
    /// The complete detail of each run that was in progress at the last evaluation.
    details: BTreeMap<RunId, Option<RunDetail>>,
    /// The last state of each window, by its due time.
    outcomes: BTreeMap<Timestamp, State>,
}

impl<'a> DeadlineReplay<'a> {
    fn evaluate_at(&mut self, now: Timestamp) -> Result<Status> {
        if now >= self.predictor.0 + PREDICTOR_TTL {
            self.predictor = (now, load_predictor(self.reader, self.key, now)?);
        }
        let (mut attempts, mut running_details) = (Vec::new(), BTreeMap::new());
        for run in self.get_relevant_runs(now).iter().map(|run| as_of::rewind_run(run, now)) {
            // A run whose activities were never read is evaluated by its status alone.
            let check_result = match check_requirement(
                self.reader,
                &mut self.run_trees,
                self.deadline.require,
                self.key,
                &run,
            )? {
                ActivityCheckResult::FailedActivity => ActivityCheckResult::FailedActivity,
                _ => ActivityCheckResult::Passed,
            };
            let mut detail = None;
            if run.status == RunStatus::InProgress {
                let complete_detail = self
                    .details
                    .remove(&run.id)
                    .map_or_else(|| self.reader.get_run_detail(run.id), Ok)?;
                detail = complete_detail
                    .as_ref()
                    .map(|complete_detail| as_of::rewind_detail(complete_detail, now));
                running_details.insert(run.id, complete_detail);
            }
            attempts.push(Attempt { run, check_result, detail });
        }
        self.details = running_details;
        self.run_trees.evict_unused();

        let input = DeadlineInput {
            schedules: self.schedules,
            attempts: &attempts,
            predictor: &self.predictor.1,
            listed_at: Some(now),
            deleted_at: None,
            pruned_before: Timestamp::MIN,
            pause: None,
            check_progress: Default::default(),
            tracking: self.tracking_state,
        };
        let status = evaluate_deadline(self.deadline, &input, now);
        let is_unmet =
            |due_at| self.outcomes.get(&due_at).is_none_or(|state| !state.is_completed());
        let states = evaluate_each_window(self.deadline, &input, now, is_unmet);
        self.outcomes.extend(states);
        self.tracking_state.previous_state = Some(status.to_previous_state());
        Ok(status)
    }

    /// Returns the runs that had started by `now` and can still affect the deadline.
    fn get_relevant_runs(&self, now: Timestamp) -> &'a [Run] {
        let lookback_start = get_lookback_start(self.deadline, self.schedules, now);
        let started_runs = &self.runs[..self.runs.partition_point(|run| run.start <= Some(now))];
        &started_runs[started_runs.partition_point(|run| run.start < Some(lookback_start))..]
    }

    /// Returns the earliest time at which `status` can change, or `now` if that is unknown.
    fn find_next_change(&self, status: &Status, now: Timestamp) -> Timestamp {
        let next_window = Calendar::from_stored_schedules(self.deadline, self.schedules)
            .iter_upcoming_windows(now)
            .next();
        let opens_at =
            next_window.map_or(Timestamp::MAX, |window| window.opens.unwrap_or(window.due));
        match status.state {
            State::Met | State::Late | State::Misconfigured => opens_at,
            State::Waiting if status.window == next_window => opens_at,
            State::Missed => {
                let later_runs =
                    &self.runs[self.runs.partition_point(|run| run.start <= Some(now))..];
                let end_times = self
                    .get_relevant_runs(now)
                    .iter()
                    .filter_map(|run| run.end)
                    .filter(|&end| end > now);
                end_times
                    .chain(later_runs.first().and_then(|run| run.start))
                    .fold(opens_at, Timestamp::min)
            }
            _ => now,
        }
    }
}
