//! The typical order and duration of a run's activities. The order is inferred from timestamps,
//! because the Viewer role cannot read the pipeline definition.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::POLICY;
use super::remaining::{DurationStats, RemainingTime};
use crate::analysis::stats::compute_median;
use crate::model::{ActivityKind, ActivityTotals, RunSummary, Seconds};

/// Fabric allows 120 activities per pipeline. Above this limit only the run's duration is used.
const MAX_STEPS: usize = 500;
/// Timestamps are rounded, so a step may appear to start this long before its predecessor ends.
const OVERLAP_TOLERANCE: Seconds = Seconds::new(1);

/// The activities that occur in most runs, ordered by start.
#[derive(Clone, Debug)]
pub(super) struct RunProfile {
    pub steps: Vec<ProfileStep>,
    /// From the last activity's end to the run's end.
    trailing_overhead: Seconds,
}

/// The median timing of one activity name.
#[derive(Clone, Debug)]
pub(super) struct ProfileStep {
    pub name: Arc<str>,
    pub kind: ActivityKind,
    pub execution_count: f64,
    pub wall_time: DurationStats,
    start: Seconds,
    pub end: Seconds,
    /// The time from the preceding step's end to this step's start.
    dispatch_delay: Seconds,
}

impl ProfileStep {
    /// Whether this step usually starts while `container` is running.
    pub fn is_inside(&self, container: &Self) -> bool {
        self.name != container.name && (container.start..container.end).contains(&self.start)
    }

    fn from_samples(samples: &[&ActivityTotals]) -> Option<Self> {
        let first_sample = samples.first()?;
        let get_median = |get_time: fn(&ActivityTotals) -> Seconds| {
            compute_median(samples.iter().map(|activity| get_time(activity))).map(Seconds::from)
        };
        Some(Self {
            name: Arc::clone(&first_sample.name),
            kind: first_sample.activity_type.kind(),
            execution_count: compute_median(samples.iter().map(|activity| activity.executions))?,
            wall_time: DurationStats::from_durations(
                samples.iter().map(|activity| activity.wall).collect(),
                1,
            )?,
            start: get_median(|activity| activity.offset)?,
            end: get_median(|activity| activity.offset + activity.wall)?,
            dispatch_delay: Seconds::ZERO,
        })
    }
}

impl RunProfile {
    /// `runs` pairs each summary with its run's duration. `None` with too few runs or too many
    /// steps.
    pub fn from_summaries(runs: &[(Seconds, &RunSummary)]) -> Option<Self> {
        let mut samples_by_name: BTreeMap<&str, Vec<&ActivityTotals>> = BTreeMap::new();
        for activity in runs.iter().flat_map(|(_, summary)| &summary.activities) {
            samples_by_name.entry(&activity.name).or_default().push(activity);
        }
        samples_by_name.retain(|_, samples| 2 * samples.len() > runs.len());
        if runs.len() < POLICY.min_runs || samples_by_name.len() > MAX_STEPS {
            return None;
        }
        let mut steps: Vec<_> = samples_by_name
            .values()
            .filter_map(|samples| ProfileStep::from_samples(samples))
            .collect();
        steps.sort_by_key(|step| step.start);
        let ends: Vec<_> = steps.iter().map(|step| step.end).collect();
        for step in &mut steps {
            let previous_end =
                ends.iter().filter(|&&end| end <= step.start + OVERLAP_TOLERANCE).max();
            step.dispatch_delay = previous_end.map_or(Seconds::ZERO, |&end| step.start - end);
        }
        let overheads = runs.iter().filter_map(|(duration, summary)| {
            Some(*duration - (summary.activities.first()?.offset + summary.span))
        });
        Some(Self { steps, trailing_overhead: compute_median(overheads)?.into() })
    }

    /// The longest paths through the steps for which `has_started` is false.
    pub fn build_remaining_path(
        &self,
        has_started: impl Fn(&ProfileStep) -> bool,
    ) -> RemainingPath {
        let mut path = RemainingPath {
            chains: Vec::new(),
            trailing_overhead: RemainingTime::from_exact(self.trailing_overhead),
        };
        for step in self.steps.iter().rev().filter(|step| !has_started(step)) {
            let step_time = RemainingTime::from_exact(step.dispatch_delay)
                + step.wall_time.estimate_remaining(Seconds::ZERO);
            let longest_time =
                (step_time + path.get_time_after(step.end)).max(path.get_time_after(Seconds::ZERO));
            path.chains.push((step.start, longest_time));
        }
        path
    }
}

/// The longest paths from any step to the end of the run.
pub(super) struct RemainingPath {
    /// A step's start and the longest path through it and all later steps, latest start first.
    chains: Vec<(Seconds, RemainingTime)>,
    trailing_overhead: RemainingTime,
}

impl RemainingPath {
    /// The remaining time after a step that usually ends at offset `end`.
    pub fn get_time_after(&self, end: Seconds) -> RemainingTime {
        let following_count =
            self.chains.partition_point(|&(start, _)| start + OVERLAP_TOLERANCE >= end);
        self.chains[..following_count]
            .last()
            .map_or(self.trailing_overhead, |&(_, longest_time)| longest_time)
    }
}
