//! What a task or an event applies to.

use crate::model::{PipelineKey, WorkspaceId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PipelineTarget {
    pub workspace: WorkspaceId,
    pub key: PipelineKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scope {
    Global,
    Workspace(WorkspaceId),
    Pipeline(PipelineTarget),
}

impl Scope {
    pub fn workspace(self) -> Option<WorkspaceId> {
        match self {
            Self::Global => None,
            Self::Workspace(id) => Some(id),
            Self::Pipeline(target) => Some(target.workspace),
        }
    }
}

/// The argument of a task: `()` for a global one, a [`WorkspaceId`] or a [`PipelineTarget`].
pub trait Target: Copy + Send + Into<Scope> {
    /// The target that contains `scope`. `None` if `scope` is wider than this type.
    fn from_scope(scope: Scope) -> Option<Self>;
}

impl Target for () {
    fn from_scope(_: Scope) -> Option<Self> {
        Some(())
    }
}

impl Target for WorkspaceId {
    fn from_scope(scope: Scope) -> Option<Self> {
        scope.workspace()
    }
}

impl Target for PipelineTarget {
    fn from_scope(scope: Scope) -> Option<Self> {
        match scope {
            Scope::Pipeline(target) => Some(target),
            Scope::Global | Scope::Workspace(_) => None,
        }
    }
}

impl From<()> for Scope {
    fn from((): ()) -> Self {
        Self::Global
    }
}

impl From<WorkspaceId> for Scope {
    fn from(id: WorkspaceId) -> Self {
        Self::Workspace(id)
    }
}

impl From<PipelineTarget> for Scope {
    fn from(target: PipelineTarget) -> Self {
        Self::Pipeline(target)
    }
}

/// One task applied to one target. Executions with the same key never overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct TaskKey {
    pub scope: Scope,
    /// The task's index in the registry.
    pub task_index: usize,
}

impl TaskKey {
    pub fn workspace(self) -> Option<WorkspaceId> {
        self.scope.workspace()
    }
}
