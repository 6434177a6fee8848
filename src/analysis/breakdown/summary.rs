//! Reduces a timeline to a [`RunSummary`].

use super::{ActivityGroup, ActivityState, Execution, Timeline, estimate_cost};
use crate::model::policy::CostRates;
use crate::model::{
    ActivityKind, ActivityStatus, ActivityTotals, CumulativeDurations, Interval, Layer, Layers,
    Run, RunDetail, RunSummary, Seconds,
};

/// The totals of one run. Its known layers sum exactly to its duration. Without a `run`, as for a
/// saved response, they sum to the span and the overhead is unknown.
pub fn summarise_run(run: Option<&Run>, detail: &RunDetail, rates: &CostRates) -> RunSummary {
    let timeline = Timeline::new(run, detail);
    timeline.build_summary(&timeline.group_by_name(), rates)
}

impl Timeline<'_> {
    /// Like [`summarise_run`], for a caller that already has the timeline and its `groups`.
    pub fn build_summary(&self, groups: &[ActivityGroup], rates: &CostRates) -> RunSummary {
        let is_true_for_all = |predicate: fn(&Execution) -> bool| {
            self.span.is_some() && self.executions.iter().all(predicate)
        };
        let (is_queue_known, is_startup_known) = (
            is_true_for_all(|execution| execution.is_queue_known()),
            is_true_for_all(|execution| execution.is_startup_known()),
        );
        let is_compute_queue_known = is_true_for_all(|execution| {
            execution.is_queue_known()
                || (execution.kind() == ActivityKind::Copy && execution.is_startup_known())
        });
        let sum_compute_queue_time = || {
            self.profile.sum_state_time(ActivityState::SparkQueue)
                + self.profile.sum_state_time(ActivityState::RuntimeQueue)
        };
        let has_failed = |execution: &Execution| {
            execution.activity.status == ActivityStatus::Failed && !execution.is_retried
        };
        RunSummary {
            layers: self.compute_layers(is_queue_known, is_startup_known),
            span: self.span.map_or_default(Interval::duration),
            compute_queued: is_compute_queue_known.then(sum_compute_queue_time),
            startup_known: is_startup_known,
            cost: estimate_cost(&self.executions, rates),
            has_failed_activity: self.executions.iter().any(has_failed),
            activities: groups.iter().map(|group| self.compute_totals(group)).collect(),
        }
    }

    fn compute_layers(&self, is_queue_known: bool, is_startup_known: bool) -> Layers {
        if self.span.is_none() {
            return Layers::default()
                .with_layer(Layer::Unknown, self.window.map(Interval::duration));
        }
        Layers {
            start_delay: None,
            queued: to_known_time(self.profile.sum_layer_time(Layer::Queued), is_queue_known),
            startup: to_known_time(self.profile.sum_layer_time(Layer::Startup), is_startup_known),
            work: to_known_time(self.profile.sum_layer_time(Layer::Work), is_startup_known),
            idle: Some(self.profile.sum_layer_time(Layer::Idle)),
            overhead: self.window.map(|_| self.profile.sum_layer_time(Layer::Overhead)),
            unknown: Some(self.profile.sum_layer_time(Layer::Unknown)),
        }
    }

    fn compute_totals(&self, group: &ActivityGroup) -> ActivityTotals {
        let origin = self.window.or(self.span).map_or(group.bounds.start, |bounds| bounds.start);
        let is_true_for_all = |predicate: fn(&Execution) -> bool| {
            group.executions.iter().all(|execution| predicate(execution))
        };
        let (is_queue_known, is_startup_known) = (
            is_true_for_all(|execution| execution.is_queue_known()),
            is_true_for_all(|execution| execution.is_startup_known()),
        );
        let sum_layer = |layer| {
            let segments = group.executions.iter().flat_map(|execution| execution.iter_segments());
            segments
                .filter(|segment| segment.state.layer() == layer)
                .map(|segment| segment.interval.duration())
                .sum()
        };
        ActivityTotals {
            name: group.first_activity.name.clone(),
            activity_type: group.first_activity.activity_type.clone(),
            executions: u32::try_from(group.executions.len()).unwrap_or(u32::MAX),
            offset: Seconds::between(origin, group.bounds.start),
            wall: group.compute_wall_time(),
            queued: to_known_time(group.profile.sum_layer_time(Layer::Queued), is_queue_known),
            startup: to_known_time(group.profile.sum_layer_time(Layer::Startup), is_startup_known),
            unknown: to_known_time(group.profile.sum_layer_time(Layer::Unknown), false),
            rows: group.aggregate_copy_outputs().and_then(|output| output.rows),
            cumulative: (group.sum_durations() > group.compute_wall_time()).then(|| {
                CumulativeDurations {
                    duration: group.sum_durations(),
                    queued: to_known_time(sum_layer(Layer::Queued), is_queue_known),
                    startup: to_known_time(sum_layer(Layer::Startup), is_startup_known),
                    unknown: to_known_time(sum_layer(Layer::Unknown), false),
                }
            }),
        }
    }
}

/// `None` for a zero `time` that is only a lower bound, because `is_complete` is false.
fn to_known_time(time: Seconds, is_complete: bool) -> Option<Seconds> {
    (is_complete || time > Seconds::ZERO).then_some(time)
}
