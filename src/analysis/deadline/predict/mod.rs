//! Predicts a run's finish from earlier runs.

mod profile;
mod progress;
mod remaining;

use jiff::Timestamp;

use crate::analysis::baseline::BaselinePolicy;
use crate::model::{Run, RunDetail, RunStatus, Seconds, StoredRun};
use profile::RunProfile;
use remaining::{DurationStats, RemainingTime};

const POLICY: BaselinePolicy = BaselinePolicy::FORECAST;
/// The number of earlier runs that a forecast uses.
pub const MAX_FORECAST_RUNS: usize = POLICY.max_runs;
/// Older provisional detail is not used to estimate a run's progress.
const MAX_DETAIL_AGE: Seconds = Seconds::from_minutes(5);

/// The predicted finish of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Forecast {
    /// The median estimate.
    pub finish: Timestamp,
    /// The optimistic estimate.
    pub earliest: Timestamp,
}

impl Forecast {
    fn from_remaining(now: Timestamp, remaining_time: RemainingTime) -> Self {
        Self { finish: now + remaining_time.likely, earliest: now + remaining_time.optimistic }
    }
}

/// A model of a pipeline's duration and of the order of its activities.
#[derive(Clone, Debug, Default)]
pub struct Predictor {
    duration: Option<DurationStats>,
    profile: Option<RunProfile>,
}

impl Predictor {
    /// Fits the model to the latest completed runs in `history`, which is oldest first.
    pub fn from_history(history: &[StoredRun]) -> Self {
        let mut runs: Vec<_> = history
            .iter()
            .rev()
            .filter(|stored_run| stored_run.run.status == RunStatus::Completed)
            .collect();
        POLICY.retain_preferred_runs(&mut runs, |stored_run| stored_run.run.trigger);
        let durations = runs.iter().filter_map(|stored_run| stored_run.run.duration());
        let summaries = runs.iter().filter_map(|stored_run| {
            Some((stored_run.run.duration()?, stored_run.summary.as_ref()?))
        });
        Self {
            duration: DurationStats::from_durations(
                durations.take(MAX_FORECAST_RUNS).collect(),
                POLICY.min_runs,
            ),
            profile: RunProfile::from_summaries(
                &summaries.take(MAX_FORECAST_RUNS).collect::<Vec<_>>(),
            ),
        }
    }

    /// The finish of a run that starts at `start`; `None` without enough history.
    pub fn predict_from_start(&self, start: Timestamp) -> Option<Forecast> {
        Some(Forecast::from_remaining(
            start,
            self.duration.as_ref()?.estimate_remaining(Seconds::ZERO),
        ))
    }

    /// The finish of `run`, given that it was still in progress at `now`.
    pub fn predict_active_run(
        &self,
        run: &Run,
        detail: Option<&RunDetail>,
        now: Timestamp,
    ) -> Option<Forecast> {
        let predict_from_activities = || {
            let detail = detail?;
            let read_at =
                detail.provisional_at.filter(|&read_at| now <= read_at + MAX_DETAIL_AGE)?;
            let remaining_time = progress::estimate_remaining_time(
                self.profile.as_ref()?,
                &detail.activities,
                read_at,
            )?;
            let Forecast { finish, earliest } = Forecast::from_remaining(read_at, remaining_time);
            Some(Forecast { finish: finish.max(now), earliest: earliest.max(now) })
        };
        predict_from_activities().or_else(|| {
            let elapsed = Seconds::between(run.start.unwrap_or(now), now);
            Some(Forecast::from_remaining(now, self.duration.as_ref()?.estimate_remaining(elapsed)))
        })
    }
}
