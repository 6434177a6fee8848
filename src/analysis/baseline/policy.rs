//! The selection rules for each use of a baseline.

use crate::model::policy::PipelineSettings;
use crate::model::{Interval, Run, RunStatus, Trigger};

/// The days of history from which `explain` and the regression detector select runs.
pub const HISTORY_DAYS: u64 = 56;

/// How many runs a baseline uses, and which triggers it prefers.
#[derive(Clone, Copy, Debug)]
pub struct BaselinePolicy {
    /// With fewer runs there is no baseline.
    pub min_runs: usize,
    /// More runs would cost time and barely change a median.
    pub max_runs: usize,
    preferred_triggers: TriggerFilter,
}

#[derive(Clone, Copy, Debug)]
enum TriggerFilter {
    Scheduled,
    NotManual,
}

impl BaselinePolicy {
    /// For `explain`, findings and pages: the latest comparable runs before any lasting slowdown.
    pub const EXPLAIN: Self =
        Self { min_runs: 3, max_runs: 30, preferred_triggers: TriggerFilter::Scheduled };

    /// For the regression detector: an evenly spaced sample of complete days.
    pub const REGRESSION: Self =
        Self { min_runs: 7, max_runs: 2_000, preferred_triggers: TriggerFilter::NotManual };

    /// For a deadline's predicted finish: the latest completed runs, including slow ones, because
    /// a forecast must follow the present duration.
    pub const FORECAST: Self =
        Self { min_runs: 3, max_runs: 20, preferred_triggers: TriggerFilter::NotManual };

    pub(crate) fn prefers_trigger(self, trigger: Trigger) -> bool {
        match self.preferred_triggers {
            TriggerFilter::Scheduled => trigger == Trigger::Scheduled,
            TriggerFilter::NotManual => trigger != Trigger::Manual,
        }
    }

    /// Keeps only the `runs` with a preferred trigger if there are `min_runs` of them, and returns
    /// whether there were. Manual runs of a scheduled pipeline often process other data.
    pub(crate) fn retain_preferred_runs<T>(
        self,
        runs: &mut Vec<T>,
        get_trigger: impl Fn(&T) -> Trigger,
    ) -> bool {
        retain_if_enough(runs, self.min_runs, |run| self.prefers_trigger(get_trigger(run)))
    }

    /// At most `max_runs` evenly spaced elements of `runs`, in order.
    pub(crate) fn sample_evenly<T>(self, runs: &[T]) -> impl Iterator<Item = &T> {
        let sample_size = runs.len().min(self.max_runs);
        (0..sample_size).filter_map(move |index| runs.get(index * runs.len() / sample_size))
    }
}

/// Whether `explain` and the detector may use `run`: it completed, started no earlier than
/// `baseline_since`, and neither started nor ended in a maintenance window.
pub fn is_eligible_run(run: &Run, settings: &PipelineSettings) -> bool {
    run.status == RunStatus::Completed
        && run.interval().is_some_and(|Interval { start, end }| {
            settings.baseline_since.is_none_or(|since| since <= start)
                && !settings.maintenance.contains(start)
                && !settings.maintenance.contains(end)
        })
}

/// Filters `runs` by `predicate` if at least `min_count` match, and returns whether it did.
pub(super) fn retain_if_enough<T>(
    runs: &mut Vec<T>,
    min_count: usize,
    predicate: impl Fn(&T) -> bool,
) -> bool {
    let has_enough_runs = runs.iter().filter(|run| predicate(run)).count() >= min_count;
    if has_enough_runs {
        runs.retain(predicate);
    }
    has_enough_runs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn manual_runs_are_excluded_only_with_min_runs_of_preferred_triggers() {
        for policy in
            [BaselinePolicy::EXPLAIN, BaselinePolicy::REGRESSION, BaselinePolicy::FORECAST]
        {
            for scheduled_count in [policy.min_runs - 1, policy.min_runs] {
                let mut triggers = vec![Trigger::Scheduled; scheduled_count];
                triggers.push(Trigger::Manual);
                let is_filtered = policy.retain_preferred_runs(&mut triggers, |&trigger| trigger);
                assert_eq!(is_filtered, scheduled_count == policy.min_runs);
                assert_eq!(triggers.contains(&Trigger::Manual), !is_filtered);
            }
        }
    }

    #[test]
    fn sampling_is_evenly_spaced_and_limited_to_max_runs() {
        let runs: Vec<_> = (0..60).collect();
        let sample: Vec<_> = BaselinePolicy::FORECAST.sample_evenly(&runs).copied().collect();
        assert_eq!(sample, Vec::from_iter((0..60).step_by(3)));
        assert_eq!(BaselinePolicy::FORECAST.sample_evenly(&runs[..0]).count(), 0);
    }
}
