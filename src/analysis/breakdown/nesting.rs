//! Infers from timestamps which loop or branch contains an activity. Fabric does not report it.

use std::collections::BTreeMap;

use super::{ActivityGroup, Coverage, Execution};
use crate::model::{ActivityKind, Interval};

/// Fabric allows 120 activities per pipeline. The limit prevents O(n²) time on invalid input.
const MAX_CONTAINERS: usize = 120;

/// For each of `groups`, the index of the innermost container that it ran in.
pub fn infer_parents(groups: &[ActivityGroup]) -> Vec<Option<usize>> {
    let has_iteration_id = |group: &ActivityGroup| {
        group.executions.iter().any(|execution| execution.activity.iteration.is_some())
    };
    // If the source identifies iterations, a row without an ID is not a member of a ForEach.
    let has_iteration_ids = groups.iter().any(has_iteration_id);

    let mut containers: Vec<_> = (groups.iter().enumerate())
        .filter(|(_, group)| group.kind().is_container())
        .take(MAX_CONTAINERS)
        .map(|(index, group)| {
            (
                index,
                group,
                group.executions.iter().map(|execution| execution.interval).collect::<Coverage>(),
            )
        })
        .collect();
    containers
        .sort_by_cached_key(|(_, group, _)| (group.compute_wall_time(), !has_iteration_id(group)));

    let find_parent = |(index, group): (usize, &ActivityGroup)| {
        // A container's parent must rank after it, so that two equal containers form no cycle.
        let own_rank =
            containers.iter().position(|&(container_index, ..)| container_index == index);
        let is_repeated = has_iteration_id(group) || group.executions.len() > 1;
        // Parallel containers that run once can enclose each other by coincidence.
        let may_be_member = !has_iteration_ids && (is_repeated || !group.kind().is_container());
        let (may_be_in_for_each, may_be_in_until) =
            (has_iteration_id(group) || may_be_member, is_repeated || may_be_member);
        containers[own_rank.map_or(0, |rank| rank + 1)..]
            .iter()
            .filter(|(_, container, _)| match container.kind() {
                ActivityKind::ForEach => may_be_in_for_each,
                ActivityKind::Until => may_be_in_until,
                _ => group.kind() != ActivityKind::Branch,
            })
            .filter(|(_, container, _)| contains_interval(container.bounds, group.bounds))
            .find(|(.., coverage)| {
                group.executions.iter().all(|execution| {
                    coverage.measure_overlap(execution.interval) == execution.duration()
                })
            })
            .map(|&(container_index, ..)| container_index)
    };
    groups.iter().enumerate().map(find_parent).collect()
}

fn contains_interval(outer: Interval, inner: Interval) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

/// One execution of a loop's body.
#[derive(Clone, Debug)]
pub struct Iteration<'a> {
    /// From the first activity's start to the last activity's end.
    pub interval: Interval,
    pub executions: Vec<&'a Execution<'a>>,
}

/// Groups a loop's `members` into iterations, ordered by start. Without iteration IDs, the nth
/// execution of each name is assigned to the nth iteration.
pub fn group_iterations<'a>(members: &[&ActivityGroup<'a>]) -> Vec<Iteration<'a>> {
    let mut iterations_by_key: BTreeMap<_, Iteration> = BTreeMap::new();
    for member in members {
        let mut ordinal = 0_usize;
        for &execution in &member.executions {
            ordinal += usize::from(execution.attempt == 1);
            let key = execution.activity.iteration.ok_or(ordinal);
            let Iteration { interval, executions } = iterations_by_key
                .entry(key)
                .or_insert(Iteration { interval: execution.interval, executions: Vec::new() });
            interval.start = interval.start.min(execution.interval.start);
            interval.end = interval.end.max(execution.interval.end);
            executions.push(execution);
        }
    }
    let mut iterations: Vec<_> = iterations_by_key.into_values().collect();
    iterations.sort_by_key(|iteration| iteration.interval);
    iterations
}
