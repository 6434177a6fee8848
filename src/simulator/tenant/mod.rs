//! The state of a simulated tenant. Runs are not stored: they are generated on demand.

mod capacity;
mod cause;
mod pipeline;
mod schedule;
mod script;
mod step;
mod workspace;

use std::sync::Arc;

use jiff::Timestamp;

pub use self::capacity::{CapacityRef, CapacitySample, CapacityState, WINDOW};
pub use self::cause::{Cause, CauseKind};
pub use self::pipeline::{Pipeline, PipelineRef, PipelineState};
pub use self::schedule::{Schedule, ScheduleVersion};
pub use self::script::RunScript;
pub use self::step::{CopyOptions, SparkOptions, Step, StepAction};
pub use self::workspace::{
    Access, Database, MONITORING_ITEM, Monitoring, Workspace, WorkspaceRef, WorkspaceState,
};
use super::Behavior;
use super::ids::IdCodec;
use super::runs::RunTreeCache;
use super::time::{Millis, to_millis};

/// Workspaces, pipelines and all their past and future runs, as a function of a seed.
///
/// Each addition or change takes effect at the tenant's current time. That is the argument of
/// [`Tenant::new`] or [`Tenant::set_current_time`], or the clock's time in
/// [`super::Simulator::update_tenant`].
#[derive(Debug)]
pub struct Tenant {
    pub behavior: Behavior,
    pub(super) ids: IdCodec,
    /// No run is due before this.
    pub(super) earliest_due_time: Millis,
    current_time: Millis,
    pub(super) capacities: Vec<CapacityState>,
    pub(super) workspaces: Vec<WorkspaceState>,
    pub(super) pipelines: Vec<PipelineState>,
    pub(super) items: Vec<Item>,
    pub(super) run_cache: RunTreeCache,
}

/// A notebook, Spark job definition or Warehouse.
#[derive(Debug)]
pub struct Item {
    pub workspace: WorkspaceRef,
    pub item_type: &'static str,
    pub name: Arc<str>,
}

impl Tenant {
    /// A tenant with one capacity and the default behavior, whose history begins at
    /// `history_start`.
    pub fn new(seed: u64, history_start: Timestamp) -> Self {
        let mut tenant = Self {
            behavior: Behavior::default(),
            ids: IdCodec(seed),
            earliest_due_time: to_millis(history_start),
            current_time: to_millis(history_start),
            capacities: Vec::new(),
            workspaces: Vec::new(),
            pipelines: Vec::new(),
            items: Vec::new(),
            run_cache: RunTreeCache::default(),
        };
        tenant.add_capacity("production", 64);
        tenant
    }

    /// Sets the time at which subsequent additions and changes take effect.
    pub fn set_current_time(&mut self, current_time: Timestamp) {
        self.current_time = to_millis(current_time);
        self.earliest_due_time = self.earliest_due_time.min(self.current_time);
    }

    /// Lists every workspace in insertion order.
    pub fn list_workspaces(&self) -> impl Iterator<Item = WorkspaceRef> {
        self.workspaces.iter().map(|state| state.handle)
    }

    /// Lists every pipeline that has not been deleted, in insertion order.
    pub fn list_pipelines(&self) -> impl Iterator<Item = PipelineRef> {
        self.pipelines.iter().filter(|state| state.is_listed()).map(|state| state.handle)
    }

    /// Returns the first workspace named `name`.
    pub fn find_workspace(&self, name: &str) -> Option<WorkspaceRef> {
        self.list_workspaces().find(|&workspace| self.get_workspace_name(workspace) == name)
    }

    /// Returns the first pipeline named `name`, in any workspace.
    pub fn find_pipeline(&self, name: &str) -> Option<PipelineRef> {
        self.list_pipelines().find(|&pipeline| self.get_pipeline_name(pipeline) == name)
    }

    pub fn get_workspace_name(&self, workspace: WorkspaceRef) -> &str {
        &self.workspaces[workspace.index].name
    }

    /// Returns the latest name of `pipeline`.
    pub fn get_pipeline_name(&self, pipeline: PipelineRef) -> &str {
        self.pipelines[pipeline.index].name()
    }
}
