//! The timers and states of all scheduled tasks.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use jiff::Timestamp;

use super::pool::{Pool, PoolState};
use super::result::NextRun;
use super::scope::TaskKey;
use crate::fabric::Priority;
use crate::model::WorkspaceId;

pub(super) type PoolKey = (Pool, Priority);

/// The REST tasks of a workspace that one pause applies to. The reads that keep deadlines from
/// turning `unknown` are paused separately, so that another read's failure does not delay them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PauseScope {
    DeadlineListing,
    ActivityCheck,
    Other,
}

impl From<Priority> for PauseScope {
    fn from(priority: Priority) -> Self {
        match priority {
            Priority::DeadlineListing => Self::DeadlineListing,
            Priority::ActivityCheck => Self::ActivityCheck,
            Priority::Deadline
            | Priority::NewRuns
            | Priority::Discovery
            | Priority::History
            | Priority::Optional => Self::Other,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct TaskQueue {
    entries: HashMap<TaskKey, Entry>,
    timers: BTreeSet<(Timestamp, TaskKey)>,
    pools: BTreeMap<PoolKey, PoolState>,
    pause_ends: HashMap<(WorkspaceId, PauseScope), Timestamp>,
}

#[derive(Debug)]
struct Entry {
    state: TaskState,
    /// Consecutive executions that returned an error.
    failure_count: u32,
}

#[derive(Clone, Copy, Debug)]
enum TaskState {
    Waiting(Timestamp),
    Ready,
    /// `rerun_at` is set if the task is scheduled again during its execution.
    Running {
        pool: PoolKey,
        rerun_at: Option<Timestamp>,
    },
}

impl TaskQueue {
    /// Makes `key` due at `at` or earlier, unless it is in backoff.
    pub fn schedule_task(&mut self, key: TaskKey, at: Timestamp) {
        match self.entries.get_mut(&key) {
            None => self.set_timer(key, at, 0),
            Some(Entry { state: TaskState::Waiting(_), failure_count: 0 }) => {
                self.reschedule_earlier(key, at);
            }
            Some(Entry { state: TaskState::Running { rerun_at, .. }, .. }) => {
                *rerun_at = Some(rerun_at.map_or(at, |previous_time| previous_time.min(at)));
            }
            Some(_) => {}
        }
    }

    /// Makes a waiting task due at `at` or earlier, even if it is in backoff.
    pub fn reschedule_earlier(&mut self, key: TaskKey, at: Timestamp) {
        if let Some(&Entry { state: TaskState::Waiting(due_at), failure_count }) =
            self.entries.get(&key)
        {
            self.timers.remove(&(due_at, key));
            self.set_timer(key, due_at.min(at), failure_count);
        }
    }

    /// Ends every pause and makes every waiting task due at `now`.
    pub fn reset_timers(&mut self, now: Timestamp) {
        self.pause_ends.clear();
        for (_, key) in self.timers.clone() {
            self.reschedule_earlier(key, now);
        }
    }

    /// Makes the tasks that were ready, running or in backoff due at `now`, and frees every slot.
    /// Call it only after all executions have been dropped.
    pub fn reschedule_unfinished(&mut self, now: Timestamp) {
        self.pools.clear();
        let states = self.entries.iter().map(|(&key, entry)| (key, entry.state));
        for (key, state) in Vec::from_iter(states) {
            match (state, self.get_failure_count(key)) {
                (TaskState::Waiting(_), 0) => {}
                (TaskState::Waiting(_), _) => self.reschedule_earlier(key, now),
                (_, failure_count) => self.set_timer(key, now, failure_count),
            }
        }
    }

    /// Starts no task of `workspace` in `scope` before `until`.
    pub fn pause_workspace(&mut self, workspace: WorkspaceId, scope: PauseScope, until: Timestamp) {
        let end = self.pause_ends.entry((workspace, scope)).or_insert(until);
        *end = until.max(*end);
    }

    /// Ends the pauses of `workspace`, and makes each task that they may have delayed due at `now`.
    pub fn resume_workspace(&mut self, workspace: WorkspaceId, now: Timestamp) {
        let ended_pauses = self.pause_ends.extract_if(|&(id, _), _| id == workspace);
        // A pause may have been extended after a task's timer was set to its end.
        let latest_end = ended_pauses.map(|(_, end)| end).max();
        let delayed_timers =
            self.timers.iter().take_while(|&&(due_at, _)| Some(due_at) <= latest_end);
        let delayed_timers = delayed_timers.filter(|(_, key)| key.workspace() == Some(workspace));
        for (_, key) in Vec::from_iter(delayed_timers.copied()) {
            self.reschedule_earlier(key, now);
        }
    }

    pub fn get_next_due_time(&self) -> Option<Timestamp> {
        self.timers.first().map(|&(due_at, _)| due_at)
    }

    pub fn get_failure_count(&self, key: TaskKey) -> u32 {
        self.entries.get(&key).map_or(0, |entry| entry.failure_count)
    }

    /// The tasks to start at `now`. Each must end in [`Self::complete_task`] or
    /// [`Self::fail_task`]. A task for which `get_pool` returns `None` is removed.
    pub fn take_due_tasks(
        &mut self,
        now: Timestamp,
        get_pool: impl Fn(TaskKey) -> Option<PoolKey>,
    ) -> Vec<TaskKey> {
        while let Some(&(due_at, key)) = self.timers.first().filter(|&&(due_at, _)| due_at <= now) {
            self.timers.remove(&(due_at, key));
            let Some(pool) = get_pool(key) else {
                self.entries.remove(&key);
                continue;
            };
            self.set_state(key, TaskState::Ready);
            self.pools.entry(pool).or_insert_with(|| PoolState::new(pool.0)).push_task(key);
        }
        let mut started_tasks = Vec::new();
        for pool in Vec::from_iter(self.pools.keys().copied()) {
            while let Some(key) = self.pools.get_mut(&pool).and_then(PoolState::acquire_slot) {
                match self.get_pause_end(key, pool).filter(|&end| end > now) {
                    Some(end) => {
                        self.release_slot(key, pool, false);
                        self.set_timer(key, end, self.get_failure_count(key));
                    }
                    None => {
                        self.set_state(key, TaskState::Running { pool, rerun_at: None });
                        started_tasks.push(key);
                    }
                }
            }
        }
        started_tasks
    }

    /// `is_unresponsive` is as in [`Self::fail_task`], for an error that the task handled.
    pub fn complete_task(&mut self, key: TaskKey, next_run: NextRun, is_unresponsive: bool) {
        let rerun_at = self.remove_running_task(key, is_unresponsive);
        if let NextRun::At(due_at) | NextRun::Deferred(due_at) = next_run {
            self.schedule_task(key, due_at);
        }
        if let Some(due_at) = rerun_at {
            self.schedule_task(key, due_at);
        }
    }

    /// `is_unresponsive` excludes the task's workspace from its pool's reserved slots.
    pub fn fail_task(&mut self, key: TaskKey, retry_at: Timestamp, is_unresponsive: bool) {
        let failure_count = self.get_failure_count(key).saturating_add(1);
        self.remove_running_task(key, is_unresponsive);
        self.set_timer(key, retry_at, failure_count);
    }

    /// Returns the task's `rerun_at`.
    fn remove_running_task(&mut self, key: TaskKey, is_unresponsive: bool) -> Option<Timestamp> {
        let TaskState::Running { pool, rerun_at } = self.entries.remove(&key)?.state else {
            return None;
        };
        self.release_slot(key, pool, is_unresponsive);
        rerun_at
    }

    fn get_pause_end(&self, key: TaskKey, (pool, priority): PoolKey) -> Option<Timestamp> {
        let workspace = key.workspace().filter(|_| pool.is_pausable())?;
        self.pause_ends.get(&(workspace, priority.into())).copied()
    }

    fn release_slot(&mut self, key: TaskKey, pool: PoolKey, is_unresponsive: bool) {
        if let Some(state) = self.pools.get_mut(&pool) {
            state.release_slot(key, is_unresponsive);
        }
    }

    fn set_timer(&mut self, key: TaskKey, due_at: Timestamp, failure_count: u32) {
        self.entries.insert(key, Entry { state: TaskState::Waiting(due_at), failure_count });
        self.timers.insert((due_at, key));
    }

    fn set_state(&mut self, key: TaskKey, state: TaskState) {
        self.entries.entry(key).and_modify(|entry| entry.state = state);
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::model::Seconds;
    use crate::scheduler::scope::Scope;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn build_workspace_id(number: u128) -> WorkspaceId {
        WorkspaceId(Uuid::from_u128(number))
    }

    fn build_key(workspace_number: u128) -> TaskKey {
        TaskKey { scope: Scope::Workspace(build_workspace_id(workspace_number)), task_index: 0 }
    }

    fn take_tasks(queue: &mut TaskQueue, now: Timestamp) -> Vec<TaskKey> {
        queue.take_due_tasks(now, |_| Some((Pool::Rest, Priority::NewRuns)))
    }

    fn build_queue_with_running_task() -> TaskQueue {
        let mut queue = TaskQueue::default();
        queue.schedule_task(build_key(1), NOW);
        assert_eq!(take_tasks(&mut queue, NOW), [build_key(1)]);
        queue
    }

    #[test]
    fn task_scheduled_while_running_runs_again_after_completion() {
        let mut queue = build_queue_with_running_task();
        queue.schedule_task(build_key(1), NOW);
        assert_eq!(take_tasks(&mut queue, NOW), []);
        queue.complete_task(build_key(1), NextRun::OnDemand, false);
        assert_eq!(take_tasks(&mut queue, NOW), [build_key(1)]);
    }

    #[test]
    fn scheduling_does_not_shorten_backoff() {
        let (mut queue, retry_at) =
            (build_queue_with_running_task(), NOW + Seconds::from_minutes(1));
        queue.fail_task(build_key(1), retry_at, false);
        queue.schedule_task(build_key(1), NOW);
        assert_eq!(queue.get_next_due_time(), Some(retry_at));
    }

    #[test]
    fn handled_timeouts_exclude_workspaces_from_reserved_slots() {
        let mut queue = TaskQueue::default();
        (1..=64).for_each(|number| queue.schedule_task(build_key(number), NOW));
        for key in take_tasks(&mut queue, NOW) {
            queue.complete_task(key, NextRun::At(NOW), true);
        }
        assert_eq!(take_tasks(&mut queue, NOW).len(), 32);
    }

    #[test]
    fn pause_applies_to_one_workspace() {
        let (mut queue, until) = (TaskQueue::default(), NOW + Seconds::from_minutes(1));
        queue.pause_workspace(build_workspace_id(1), PauseScope::Other, until);
        queue.schedule_task(build_key(1), NOW);
        queue.schedule_task(build_key(2), NOW);
        assert_eq!(take_tasks(&mut queue, NOW), [build_key(2)]);
        assert_eq!(take_tasks(&mut queue, until), [build_key(1)]);
    }

    #[test]
    fn saturated_pool_does_not_delay_deadline_tasks() {
        let mut queue = TaskQueue::default();
        (1..=500).for_each(|number| queue.schedule_task(build_key(number), NOW));
        assert_eq!(take_tasks(&mut queue, NOW).len(), 64);

        let deadline_task = TaskKey { task_index: 1, ..build_key(500) };
        queue.schedule_task(deadline_task, NOW);
        let started_tasks =
            queue.take_due_tasks(NOW, |_| Some((Pool::Rest, Priority::DeadlineListing)));
        assert_eq!(started_tasks, [deadline_task]);
    }

    #[test]
    fn reschedule_unfinished_repeats_running_and_failed_tasks_and_keeps_other_timers() {
        let (mut queue, later_time) =
            (build_queue_with_running_task(), NOW + Seconds::from_minutes(1));
        queue.schedule_task(build_key(2), NOW);
        take_tasks(&mut queue, NOW);
        queue.fail_task(build_key(2), later_time, false);
        queue.schedule_task(build_key(3), later_time);

        queue.reschedule_unfinished(NOW);
        assert_eq!(take_tasks(&mut queue, NOW), [build_key(1), build_key(2)]);
        assert_eq!(queue.get_next_due_time(), Some(later_time));
    }
}
