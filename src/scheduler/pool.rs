//! Concurrency limits, and round-robin order among workspaces.

use std::collections::{BTreeMap, VecDeque};

use super::scope::TaskKey;
use crate::model::WorkspaceId;

/// The resource that a task uses. Each priority has separate slots within a pool, so that slow
/// requests of one priority cannot delay another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pool {
    /// Only the ledger.
    Local,
    /// REST requests. A workspace's tasks in this pool can be paused.
    Rest,
    /// Requests to many workspaces. They are paused as in [`Self::Rest`], but a slow workspace
    /// delays all of them, so they have their own slots.
    Search,
    /// REST requests that continue while their workspace is paused.
    Probe,
    /// Kusto queries for new rows.
    Query,
    /// Kusto queries for history, which have large responses.
    Bulk,
}

/// The most tasks that one workspace runs in one pool and priority.
const MAX_TASKS_PER_WORKSPACE: usize = 8;

#[derive(Clone, Copy, Debug)]
struct Limits {
    /// No task starts while this many are running.
    total: usize,
    /// The slots that any task can use. The rest are reserved for the first task of a workspace
    /// that is responding, so that workspaces whose requests time out cannot occupy every slot.
    shared: usize,
}

impl Pool {
    pub(super) fn is_pausable(self) -> bool {
        matches!(self, Self::Rest | Self::Search)
    }

    fn limits(self) -> Limits {
        match self {
            Self::Local | Self::Rest | Self::Search | Self::Probe => {
                Limits { total: 64, shared: 32 }
            }
            Self::Query => Limits { total: 24, shared: 12 },
            Self::Bulk => Limits { total: 2, shared: 2 },
        }
    }
}

/// The due and running tasks of one pool and priority.
#[derive(Debug)]
pub(super) struct PoolState {
    limits: Limits,
    queues: BTreeMap<Option<WorkspaceId>, ReadyQueue>,
    running_count: usize,
    start_count: u64,
}

/// One workspace's tasks in one [`PoolState`].
#[derive(Debug, Default)]
struct ReadyQueue {
    tasks: VecDeque<TaskKey>,
    running_count: usize,
    /// The pool's `start_count` when the workspace last started a task.
    last_start: u64,
    /// Whether its last execution ended in a timeout, or a network or server error.
    is_unresponsive: bool,
}

impl PoolState {
    pub fn new(pool: Pool) -> Self {
        Self { limits: pool.limits(), queues: BTreeMap::new(), running_count: 0, start_count: 0 }
    }

    pub fn push_task(&mut self, key: TaskKey) {
        self.queues.entry(key.workspace()).or_default().tasks.push_back(key);
    }

    /// Acquires a slot for the next task, if the limits allow one. The workspace with the fewest
    /// running tasks goes first, and among equals the one that has waited longest.
    pub fn acquire_slot(&mut self) -> Option<TaskKey> {
        let Limits { total, shared } = self.limits;
        if self.running_count >= total {
            return None;
        }
        let unresponsive_queues = self.queues.values().filter(|queue| queue.is_unresponsive);
        let unresponsive_count: usize = unresponsive_queues.map(|queue| queue.running_count).sum();
        let can_start = |queue: &ReadyQueue| match queue.running_count {
            0 => !queue.is_unresponsive || unresponsive_count < shared,
            count => count < MAX_TASKS_PER_WORKSPACE && self.running_count < shared,
        };
        let queue = (self.queues.values_mut())
            .filter(|queue| !queue.tasks.is_empty() && can_start(queue))
            .min_by_key(|queue| (queue.running_count, queue.last_start))?;
        self.start_count += 1;
        self.running_count += 1;
        queue.last_start = self.start_count;
        queue.running_count += 1;
        queue.tasks.pop_front()
    }

    pub fn release_slot(&mut self, key: TaskKey, is_unresponsive: bool) {
        if let Some(queue) = self.queues.get_mut(&key.workspace()) {
            self.running_count -= 1;
            queue.running_count -= 1;
            queue.is_unresponsive = is_unresponsive;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::iter::from_fn;

    use itertools::Itertools;
    use uuid::Uuid;

    use super::*;
    use crate::scheduler::scope::Scope;

    fn build_key(workspace_number: u128, task_index: usize) -> TaskKey {
        let scope = Scope::Workspace(WorkspaceId(Uuid::from_u128(workspace_number)));
        TaskKey { scope, task_index }
    }

    fn build_pool(pool: Pool, workspace_count: u128, tasks_per_workspace: usize) -> PoolState {
        let mut state = PoolState::new(pool);
        for (number, index) in (1..=workspace_count).cartesian_product(0..tasks_per_workspace) {
            state.push_task(build_key(number, index));
        }
        state
    }

    fn start_tasks(state: &mut PoolState) -> Vec<TaskKey> {
        from_fn(|| state.acquire_slot()).collect()
    }

    #[test]
    fn total_limit_applies_to_any_number_of_workspaces() {
        for (pool, limit) in [(Pool::Rest, 64), (Pool::Query, 24), (Pool::Bulk, 2)] {
            assert_eq!(start_tasks(&mut build_pool(pool, 1_000, 3)).len(), limit, "{pool:?}");
        }
    }

    #[test]
    fn one_workspace_is_limited_to_eight_tasks() {
        assert_eq!(start_tasks(&mut build_pool(Pool::Rest, 1, 100)).len(), 8);
    }

    #[test]
    fn hung_workspaces_leave_a_slot_for_another_workspace() {
        let mut state = build_pool(Pool::Rest, 8, 100);
        let task_counts = start_tasks(&mut state).into_iter().counts_by(TaskKey::workspace);
        assert_eq!(task_counts.into_values().collect_vec(), [4; 8]);

        state.push_task(build_key(9, 0));
        assert_eq!(start_tasks(&mut state), [build_key(9, 0)]);
    }

    #[test]
    fn workspaces_that_timed_out_cannot_use_reserved_slots() {
        let mut state = build_pool(Pool::Query, 48, 10);
        for _ in 0..2 {
            start_tasks(&mut state).into_iter().for_each(|key| state.release_slot(key, true));
        }
        assert_eq!(start_tasks(&mut state).len(), 12);

        state.push_task(build_key(49, 0));
        assert_eq!(start_tasks(&mut state), [build_key(49, 0)]);
    }

    #[test]
    fn saturated_pool_serves_every_workspace_before_any_twice() {
        let mut state = build_pool(Pool::Query, 100, 5);
        let mut started_tasks = start_tasks(&mut state);
        for index in 0..76 {
            state.release_slot(started_tasks[index], false);
            started_tasks.extend(start_tasks(&mut state));
        }
        assert_eq!(started_tasks.len(), 100);
        assert!(started_tasks.into_iter().map(TaskKey::workspace).all_unique());
    }
}
