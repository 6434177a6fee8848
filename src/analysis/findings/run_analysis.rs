//! The analysis of one run, shared by the root cause, the findings and the views.

use std::collections::{HashMap, HashSet};
use std::iter::successors;

use crate::analysis::baseline::{ActivityBaseline, Baseline, get_summed_duration};
use crate::analysis::breakdown::{self, ActivityGroup, Execution, Timeline};
use crate::model::policy::CostRates;
use crate::model::{
    ActivityKind, ActivityTotals, CapacitySample, Interval, Layer, Layers, Run, RunSummary, Seconds,
};

/// The data that a run is compared with. A field is empty if its data is unavailable.
#[derive(Clone, Debug, Default)]
pub struct RunContext {
    pub baseline: Baseline,
    /// The pipeline's other runs near this run's start.
    pub adjacent_runs: Vec<Run>,
    /// The capacity readings from the run's scheduled time to its end, in order.
    pub capacity: Vec<CapacitySample>,
}

/// A run with its breakdown and its context.
pub struct RunAnalysis<'a> {
    /// `None` if only the activities are known.
    pub run: Option<&'a Run>,
    pub timeline: &'a Timeline<'a>,
    pub context: &'a RunContext,
    pub rates: &'a CostRates,
    pub summary: RunSummary,
    /// The critical path, in execution order.
    pub critical_path: Vec<&'a Execution<'a>>,
    groups: Vec<ActivityGroup<'a>>,
    parents: Vec<Option<usize>>,
    time_on_path: HashMap<&'a str, Seconds>,
    loops_on_path: HashSet<usize>,
}

/// One activity name of a [`RunAnalysis`], with its totals and its baseline.
#[derive(Clone, Copy)]
pub struct ActivityEntry<'a> {
    /// The index in the order of first start.
    pub index: usize,
    pub group: &'a ActivityGroup<'a>,
    pub totals: &'a ActivityTotals,
    /// `None` for an activity that is new or rarely runs.
    pub baseline: Option<&'a ActivityBaseline>,
    /// The index of the enclosing loop or branch.
    pub parent: Option<usize>,
    /// The time on the critical path; `None` if the activity is not on it.
    pub critical_path_time: Option<Seconds>,
}

impl<'a> RunAnalysis<'a> {
    pub fn new(
        run: Option<&'a Run>,
        timeline: &'a Timeline<'a>,
        context: &'a RunContext,
        rates: &'a CostRates,
    ) -> Self {
        let groups = timeline.group_by_name();
        let parents = breakdown::infer_parents(&groups);
        let critical_path = timeline.find_critical_path();
        let mut time_on_path = HashMap::new();
        for step in &critical_path {
            *time_on_path.entry(step.name()).or_default() += step.duration();
        }
        let groups_on_path = groups
            .iter()
            .zip(&parents)
            .filter(|(group, _)| time_on_path.contains_key(group.name()));
        let loops_on_path = groups_on_path.filter_map(|(_, &parent)| parent).collect();
        let summary = timeline.build_summary(&groups, rates);
        Self {
            run,
            timeline,
            context,
            rates,
            summary,
            critical_path,
            groups,
            parents,
            time_on_path,
            loops_on_path,
        }
    }

    /// One entry per activity name, in the order of first start.
    pub fn iter_entries(&self) -> impl Iterator<Item = ActivityEntry<'_>> {
        (0..self.groups.len()).filter_map(|index| self.get_entry(index))
    }

    pub fn get_entry(&self, index: usize) -> Option<ActivityEntry<'_>> {
        let group = self.groups.get(index)?;
        Some(ActivityEntry {
            index,
            group,
            totals: self.summary.activities.get(index)?,
            baseline: self.context.baseline.get_activity(group.name()),
            parent: *self.parents.get(index)?,
            critical_path_time: self.time_on_path.get(group.name()).copied(),
        })
    }

    /// The innermost container of `kind` that `entry` ran in.
    pub fn find_container(
        &self,
        entry: ActivityEntry,
        kind: ActivityKind,
    ) -> Option<ActivityEntry<'_>> {
        let mut ancestors =
            successors(self.get_entry(entry.parent?), |member| self.get_entry(member.parent?));
        ancestors.find(|container| container.group.kind() == kind)
    }

    /// Whether `entry` is on the critical path, or in a loop that has a member on it.
    pub fn is_critical(&self, entry: ActivityEntry) -> bool {
        entry.critical_path_time.is_some()
            || entry.parent.is_some_and(|index| self.loops_on_path.contains(&index))
    }

    /// All layers from the scheduled time to the end, including the start delay.
    pub fn get_layers(&self) -> Layers {
        self.summary.layers.with_layer(Layer::StartDelay, self.run.and_then(Run::start_delay))
    }

    /// From the scheduled time to the start.
    pub fn get_delay_interval(&self) -> Option<Interval> {
        let run = self.run?;
        Some(Interval::new(run.scheduled?, run.scheduled? + run.start_delay()?))
    }
}

impl<'a> ActivityEntry<'a> {
    pub fn name(self) -> &'a str {
        self.group.name()
    }

    /// Scales `summed_time`, a sum over executions that may overlap, to wall-clock time.
    pub(super) fn to_wall_time(self, summed_time: Seconds) -> Seconds {
        summed_time
            .mul_f64(self.totals.wall.divide_by(get_summed_duration(self.totals)).unwrap_or(1.0))
    }
}
