//! Selects the runs that `explain` and the pages compare with.

use jiff::Timestamp;
use jiff::civil::Weekday;
use jiff::tz::Offset;

use super::change_point::{ChangePoint, find_change_point};
use super::policy::retain_if_enough;
use super::{BaselinePolicy, HISTORY_DAYS, is_eligible_run};
use crate::analysis::regression::Measure;
use crate::model::policy::PipelineSettings;
use crate::model::{Interval, Run, Seconds};

const POLICY: BaselinePolicy = BaselinePolicy::EXPLAIN;
/// The filters by day type and by hour apply only if they leave this many runs, which span weeks.
const MIN_RUNS_PER_DAY_TYPE: usize = 8;
const MIN_RUNS_PER_HOUR: usize = 14;
/// With fewer summaries, a baseline also uses runs from other hours and days.
const MIN_SUMMARIES: usize = 8;

/// A regression that the detector has open, with the values that its alert reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OpenRegression {
    pub measure: Measure,
    /// The end of the first slow run.
    pub since: Timestamp,
    /// The median of `measure` in the detector's baseline.
    pub baseline_median: Seconds,
}

impl OpenRegression {
    /// Whether `run` is unfinished, or ended at or after `since`.
    fn includes_run(&self, run: &Run) -> bool {
        !run.status.is_terminal() || run.end.or(run.start) >= Some(self.since)
    }
}

/// The runs that a [`Baseline`](super::Baseline) is computed from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BaselineRuns {
    /// Completed runs, oldest first.
    pub runs: Vec<Run>,
    /// The start of a lasting slowdown. All `runs` precede it.
    pub slower_since: Option<Timestamp>,
    /// The start of a lasting speed-up. All `runs` follow it.
    pub faster_since: Option<Timestamp>,
    /// The start of the run that the selection is for, if it is for one run.
    pub compared_at: Option<Timestamp>,
    /// The open regressions that include the compared run.
    pub(super) regressions: Vec<OpenRegression>,
}

impl BaselineRuns {
    /// Selects from `history` the earlier runs with the day type and hour of `run`, from before any
    /// lasting slowdown. Those `regressions` that include `run` replace the change point search.
    pub fn select_for_run(
        run: &Run,
        history: &[Run],
        settings: &PipelineSettings,
        regressions: &[OpenRegression],
    ) -> Self {
        let Some(start) = run.start.or(run.scheduled) else { return Self::default() };
        let regressions = filter_regressions(regressions, run);
        let interval = get_history_interval(start, &regressions);
        let mut runs = list_candidate_runs(history, interval, settings, &regressions);
        let overall_change = find_change_point(&runs, Run::duration);
        retain_day_type(&mut runs, is_weekend(start));
        let hour = get_utc_hour(start);
        retain_if_enough(&mut runs, MIN_RUNS_PER_HOUR, |candidate| {
            // Adjacent hours match, so that a daylight saving change does not split a schedule.
            candidate
                .start
                .is_some_and(|time| matches!((get_utc_hour(time) - hour).abs(), 0 | 1 | 23))
        });
        let mut selection =
            Self { compared_at: Some(start), ..Self::from_candidates(runs, regressions) };
        // The first slow run at this hour may be days later than the first slow run at any hour.
        if selection.regressions.is_empty()
            && let Some(ChangePoint::Slower(overall_since)) = overall_change
            && let Some(since) = &mut selection.slower_since
            && selection.runs.last().is_some_and(|last_run| last_run.start < Some(overall_since))
        {
            *since = overall_since.min(*since);
        }
        selection
    }

    /// Selects from `history` the weekend runs if `is_weekend`, or else the weekday runs. Those
    /// `regressions` that include the latest run of `history` replace the change point search.
    pub fn select_for_day_type(
        is_weekend: bool,
        history: &[Run],
        settings: &PipelineSettings,
        regressions: &[OpenRegression],
    ) -> Self {
        let latest_run = history.iter().max_by_key(|run| run.start);
        let regressions = latest_run.map_or_default(|run| filter_regressions(regressions, run));
        let mut runs = list_candidate_runs(history, Interval::UNBOUNDED, settings, &regressions);
        retain_day_type(&mut runs, is_weekend);
        Self::from_candidates(runs, regressions)
    }

    /// The time before which to load more summarised runs, if `summary_count` is too low. Only a
    /// pipeline's latest runs have detail, whatever their hour.
    pub fn get_fallback_cutoff(&self, summary_count: usize) -> Option<Timestamp> {
        let last_start = self.runs.last()?.start.filter(|_| summary_count < MIN_SUMMARIES)?;
        Some(match self.slower_since {
            Some(_) => last_start,
            None => self.compared_at.unwrap_or(Timestamp::MAX),
        })
    }

    /// Whether `run`, from before [`Self::get_fallback_cutoff`], may supply an additional summary.
    pub fn accepts_fallback_run(&self, run: &Run, settings: &PipelineSettings) -> bool {
        is_eligible_run(run, settings) && run.start >= self.faster_since
    }

    /// Keeps the latest `runs` on the faster side of a change point.
    fn from_candidates(mut runs: Vec<Run>, regressions: Vec<OpenRegression>) -> Self {
        // With several open regressions, that of the duration is reported, or else the earliest.
        let reported_regression = (regressions.iter())
            .min_by_key(|regression| (regression.measure != Measure::Duration, regression.since));
        let change_point =
            reported_regression.map(|regression| ChangePoint::Slower(regression.since));
        let measures = [Run::duration, Run::start_delay];
        let estimate_change_point =
            || measures.into_iter().find_map(|get_value| find_change_point(&runs, get_value));
        let (mut slower_since, mut faster_since) = (None, None);
        match change_point.or_else(estimate_change_point) {
            Some(ChangePoint::Slower(since)) => {
                runs.retain(|run| run.start < Some(since));
                slower_since = Some(since);
            }
            Some(ChangePoint::Faster(since)) => {
                runs.retain(|run| run.start >= Some(since));
                faster_since = Some(since);
            }
            None => {}
        }
        runs.drain(..runs.len().saturating_sub(POLICY.max_runs));
        Self { runs, slower_since, faster_since, compared_at: None, regressions }
    }
}

/// The interval of run starts to load for a baseline that ends at `end`. It begins
/// [`HISTORY_DAYS`] before `end`, or before the earliest of `regressions` if that is earlier.
pub fn get_history_interval(end: Timestamp, regressions: &[OpenRegression]) -> Interval {
    let earliest_time =
        regressions.iter().map(|regression| regression.since).fold(end, Timestamp::min);
    Interval::new(earliest_time - Seconds::from_days(HISTORY_DAYS), end)
}

/// Whether `instant` is on a Saturday or Sunday in UTC.
pub fn is_weekend(instant: Timestamp) -> bool {
    matches!(Offset::UTC.to_datetime(instant).weekday(), Weekday::Saturday | Weekday::Sunday)
}

fn get_utc_hour(instant: Timestamp) -> i8 {
    Offset::UTC.to_datetime(instant).hour()
}

fn filter_regressions(regressions: &[OpenRegression], run: &Run) -> Vec<OpenRegression> {
    regressions.iter().copied().filter(|regression| regression.includes_run(run)).collect()
}

/// The eligible runs that started in `interval` and precede all `regressions`, oldest first.
fn list_candidate_runs(
    history: &[Run],
    interval: Interval,
    settings: &PipelineSettings,
    regressions: &[OpenRegression],
) -> Vec<Run> {
    let is_candidate = |run: &Run| {
        run.start.is_some_and(|start| interval.contains(start))
            && is_eligible_run(run, settings)
            && !regressions.iter().any(|regression| regression.includes_run(run))
    };
    let mut runs: Vec<_> = history.iter().copied().filter(is_candidate).collect();
    runs.sort_by_key(|run| (run.start, run.id));
    POLICY.retain_preferred_runs(&mut runs, |run| run.trigger);
    runs
}

fn retain_day_type(runs: &mut Vec<Run>, is_weekend_expected: bool) {
    retain_if_enough(runs, MIN_RUNS_PER_DAY_TYPE, |run| {
        run.start.map(is_weekend) == Some(is_weekend_expected)
    });
}
