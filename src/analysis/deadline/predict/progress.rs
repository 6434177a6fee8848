//! Estimates a run's remaining time from its activities so far.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::profile::{ProfileStep, RunProfile};
use super::remaining::{DurationStats, RemainingTime};
use crate::model::{Activity, ActivityKind, ActivityStatus, Seconds};

/// A loop's observed rate is used once this many iterations have finished.
const MIN_ITERATIONS: usize = 3;

/// The run's remaining time at `now`; `None` if none of its `activities` is in `profile`.
pub(super) fn estimate_remaining_time(
    profile: &RunProfile,
    activities: &[Activity],
    now: Timestamp,
) -> Option<RemainingTime> {
    let mut progress_by_name: BTreeMap<&str, ActivityProgress> = BTreeMap::new();
    for activity in activities {
        progress_by_name
            .entry(&activity.name)
            .or_insert_with(|| ActivityProgress::new(activity))
            .add_execution(activity, now);
    }
    let path = profile.build_remaining_path(|step| progress_by_name.contains_key(&*step.name));
    let started_steps: Vec<_> = profile
        .steps
        .iter()
        .filter_map(|step| Some((step, progress_by_name.remove(&*step.name)?)))
        .collect();
    let (last_step, last_progress) =
        started_steps.iter().max_by_key(|(_, progress)| progress.latest_end)?;

    let loops: Vec<_> = (started_steps.iter())
        .filter(|(step, progress)| is_loop(step) && !progress.running_durations.is_empty())
        .map(|&(step, _)| step)
        .collect();
    let is_repeated_in =
        |step: &ProfileStep, container| step.execution_count > 1.0 && step.is_inside(container);
    let known_step_estimates = started_steps.iter().filter_map(|(step, progress)| {
        let duration_estimate =
            step.wall_time.estimate_remaining(*progress.running_durations.iter().max()?);
        if loops.iter().any(|container| is_repeated_in(step, container)) {
            return None;
        }
        let iteration_estimate = (started_steps.iter())
            .filter(|(member_step, _)| is_loop(step) && is_repeated_in(member_step, step))
            .filter_map(|(member_step, progress)| {
                progress.estimate_remaining_iterations(member_step, now)
            })
            .reduce(RemainingTime::max);
        Some(iteration_estimate.unwrap_or(duration_estimate) + path.get_time_after(step.end))
    });
    // The activities that remain in `progress_by_name` are new or rare, so they are overdue
    // immediately.
    let unknown_step_estimates = (progress_by_name.values())
        .filter_map(|progress| progress.running_durations.iter().max())
        .map(|&elapsed| RemainingTime::from_overdue(elapsed) + path.get_time_after(last_step.end));
    let estimate_between_steps = || {
        let gap = Seconds::between(last_progress.latest_end.unwrap_or(now), now);
        RemainingTime::from_overdue(gap) + path.get_time_after(last_step.end)
    };
    Some(
        known_step_estimates
            .chain(unknown_step_estimates)
            .reduce(RemainingTime::max)
            .unwrap_or_else(estimate_between_steps),
    )
}

fn is_loop(step: &ProfileStep) -> bool {
    matches!(step.kind, ActivityKind::ForEach | ActivityKind::Until)
}

/// The executions of one activity name so far.
struct ActivityProgress {
    first_start: Timestamp,
    latest_end: Option<Timestamp>,
    /// The durations of the finished executions.
    finished_durations: Vec<Seconds>,
    /// The elapsed times of the running executions.
    running_durations: Vec<Seconds>,
}

impl ActivityProgress {
    fn new(first_activity: &Activity) -> Self {
        Self {
            first_start: first_activity.start,
            latest_end: None,
            finished_durations: Vec::new(),
            running_durations: Vec::new(),
        }
    }

    fn add_execution(&mut self, activity: &Activity, now: Timestamp) {
        if activity.status == ActivityStatus::Active {
            self.running_durations.push(Seconds::between(activity.start, now));
        } else {
            let end = activity.end.unwrap_or(activity.start);
            self.finished_durations.push(Seconds::between(activity.start, end));
            self.latest_end = self.latest_end.max(Some(end));
        }
    }

    /// The time for the remaining iterations of `step`, at this run's rate and parallelism. `None`
    /// with fewer than `MIN_ITERATIONS` finished, or with more iterations than the median.
    fn estimate_remaining_iterations(
        &self,
        step: &ProfileStep,
        now: Timestamp,
    ) -> Option<RemainingTime> {
        let pending_count = step.execution_count
            - (self.finished_durations.len() + self.running_durations.len()) as f64;
        if self.finished_durations.len() < MIN_ITERATIONS || pending_count < 0.0 {
            return None;
        }
        let total_elapsed: Seconds =
            self.finished_durations.iter().chain(&self.running_durations).copied().sum();
        let parallelism = total_elapsed
            .divide_by(Seconds::between(self.first_start, now))
            .filter(|&ratio| ratio > 0.0)?;
        let stats = DurationStats::from_durations(self.finished_durations.clone(), MIN_ITERATIONS)?;
        let mean_duration = self
            .finished_durations
            .iter()
            .copied()
            .sum::<Seconds>()
            .mul_f64(1.0 / self.finished_durations.len() as f64);
        let pending_time =
            RemainingTime { likely: mean_duration, optimistic: stats.median().min(mean_duration) }
                .scale_by(pending_count);
        let running_estimates =
            self.running_durations.iter().map(|&elapsed| stats.estimate_remaining(elapsed));
        let total_time = running_estimates
            .clone()
            .fold(pending_time, |total_time, remaining_time| total_time + remaining_time);
        Some(running_estimates.fold(total_time.scale_by(1.0 / parallelism), RemainingTime::max))
    }
}
