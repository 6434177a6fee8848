//! The tasks that are failing: by health component, and by logged cause.

use std::collections::{BTreeMap, HashMap};

use super::scope::{Scope, TaskKey};
use crate::health::Component;
use crate::model::{Diagnostic, WorkspaceId};

#[derive(Default)]
pub(super) struct FailureTracker {
    /// No inner map is empty.
    by_component: BTreeMap<Component, BTreeMap<TaskKey, Diagnostic>>,
    /// The current cause of each failing target, by task index and workspace.
    causes: HashMap<(usize, Option<WorkspaceId>), HashMap<Scope, String>>,
}

impl FailureTracker {
    pub fn add_failure(&mut self, component: Component, key: TaskKey, diagnostic: Diagnostic) {
        self.by_component.entry(component).or_default().insert(key, diagnostic);
    }

    /// If `key` was failing on `component`, returns the other tasks that still are.
    pub fn remove_failure(&mut self, component: Component, key: TaskKey) -> Option<Vec<TaskKey>> {
        let tasks = self.by_component.get_mut(&component)?;
        tasks.remove(&key)?;
        let remaining_tasks = Vec::from_iter(tasks.keys().copied());
        if remaining_tasks.is_empty() {
            self.by_component.remove(&component);
        }
        Some(remaining_tasks)
    }

    pub fn get_first_error(&self, component: Component) -> Option<&Diagnostic> {
        self.by_component.get(&component)?.values().next()
    }

    pub fn retain_components(&mut self, mut is_retained: impl FnMut(Component) -> bool) {
        self.by_component.retain(|&component, _| is_retained(component));
    }

    /// Records the `cause` of a failure, and returns whether it needs a warning: it does unless the
    /// same task is already failing with that cause in the same workspace.
    pub fn record_cause(&mut self, key: TaskKey, cause: &str) -> bool {
        let causes = self.causes.entry((key.task_index, key.workspace())).or_default();
        let is_new = causes.values().all(|known_cause| known_cause != cause);
        causes.insert(key.scope, cause.to_owned());
        is_new
    }

    pub fn clear_cause(&mut self, key: TaskKey) {
        if let Some(causes) = self.causes.get_mut(&(key.task_index, key.workspace())) {
            causes.remove(&key.scope);
        }
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::model::PipelineKey;
    use crate::scheduler::scope::PipelineTarget;

    fn build_key(pipeline_number: i64) -> TaskKey {
        let (workspace, key) = (WorkspaceId(Uuid::nil()), PipelineKey(pipeline_number));
        TaskKey { scope: PipelineTarget { workspace, key }.into(), task_index: 0 }
    }

    #[test]
    fn warning_is_needed_on_first_failure_and_on_change_of_cause() {
        let mut tracker = FailureTracker::default();
        assert!(tracker.record_cause(build_key(1), "timeout"));
        assert!(!tracker.record_cause(build_key(1), "timeout"));
        assert!(tracker.record_cause(build_key(1), "forbidden"));
        tracker.clear_cause(build_key(1));
        assert!(tracker.record_cause(build_key(1), "forbidden"));
    }

    #[test]
    fn pipelines_of_one_workspace_share_one_warning_per_cause() {
        let mut tracker = FailureTracker::default();
        assert!(tracker.record_cause(build_key(1), "timeout"));
        assert!(!tracker.record_cause(build_key(2), "timeout"));
        assert!(tracker.record_cause(build_key(3), "forbidden"));
    }
}
