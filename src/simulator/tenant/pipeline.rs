//! Pipeline definitions, and the tenant methods that add and modify pipelines.

use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use uuid::Uuid;

use super::{
    Cause, Item, RunScript, Schedule, ScheduleVersion, Step, StepAction, Tenant, WorkspaceRef,
};
use crate::simulator::ids::{IdKind, RunKey};
use crate::simulator::time::{Millis, NEVER, SECOND, convert_seconds_to_millis, to_millis};

/// A pipeline to add to a tenant.
#[derive(Clone, Debug)]
pub struct Pipeline {
    name: Arc<str>,
    schedules: Vec<Schedule>,
    pub(in crate::simulator) steps: Vec<Step>,
    pub(in crate::simulator) spread: f64,
    pub(in crate::simulator) start_delay: Millis,
    pub(in crate::simulator) failure_rate: f64,
    pub(in crate::simulator) has_serial_runs: bool,
    pub(in crate::simulator) injections: Vec<CauseInjection>,
}

/// A cause that affects each run due at or after `start_time` with the given `probability`.
#[derive(Clone, Debug)]
pub struct CauseInjection {
    pub start_time: Millis,
    pub probability: f64,
    pub cause: Cause,
}

impl Pipeline {
    /// A pipeline with these `steps`, no schedule, a start delay of about 4 s and no failures.
    pub fn new(name: &str, steps: Vec<Step>) -> Self {
        Self {
            name: name.into(),
            schedules: Vec::new(),
            steps,
            spread: 0.08,
            start_delay: 4 * SECOND,
            failure_rate: 0.0,
            has_serial_runs: false,
            injections: Vec::new(),
        }
    }

    /// Adds a schedule.
    #[must_use]
    pub fn schedule(mut self, schedule: Schedule) -> Self {
        self.schedules.push(schedule);
        self
    }

    /// Sets the relative standard deviation of all durations. The default is 0.08; 0 disables
    /// noise.
    #[must_use]
    pub fn spread(self, spread: f64) -> Self {
        Self { spread, ..self }
    }

    /// Sets the mean start delay.
    #[must_use]
    pub fn start_delay(self, seconds: f64) -> Self {
        Self { start_delay: convert_seconds_to_millis(seconds), ..self }
    }

    /// Sets the fraction of unscripted runs that fail.
    #[must_use]
    pub fn failure_rate(self, failure_rate: f64) -> Self {
        Self { failure_rate, ..self }
    }

    /// Makes each unscripted run wait for the previous one to end, with a queue of up to four runs.
    #[must_use]
    pub fn with_serial_runs(self) -> Self {
        Self { has_serial_runs: true, ..self }
    }

    /// Injects `cause` into each run with this `probability`.
    #[must_use]
    pub fn with_intermittent_cause(mut self, probability: f64, cause: Cause) -> Self {
        self.injections.push(CauseInjection { start_time: 0, probability, cause });
        self
    }

    /// Injects `cause` into every run that is due at or after `start_time`.
    #[must_use]
    pub fn with_regression(mut self, start_time: Timestamp, cause: Cause) -> Self {
        self.injections.push(CauseInjection {
            start_time: to_millis(start_time),
            probability: 1.0,
            cause,
        });
        self
    }
}

/// A pipeline in a tenant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PipelineRef {
    pub(in crate::simulator) index: usize,
    /// The item id.
    pub id: Uuid,
    pub workspace: WorkspaceRef,
}

#[derive(Debug)]
pub struct PipelineState {
    pub handle: PipelineRef,
    pub spec: Pipeline,
    /// Later names, each with the time at which it took effect.
    renames: Vec<(Millis, Arc<str>)>,
    pub is_deleted: bool,
    /// Whether this entry represents a scheduled notebook or Spark job instead of a pipeline.
    pub is_standalone: bool,
    pub schedule_versions: Vec<ScheduleVersion>,
    /// Each script, with the cached end time of its run.
    pub scripts: Vec<(RunScript, OnceLock<Millis>)>,
    /// The due times of occurrences that were skipped or replaced by a script.
    pub excluded_due_times: BTreeSet<Millis>,
    /// The pipelines whose run trees can contain a run of this one: itself and its callers.
    pub roots: BTreeSet<usize>,
    /// A cached upper bound on the time from an unscripted run's due time to its end.
    pub max_duration: OnceLock<Millis>,
}

impl PipelineState {
    pub fn get_name_at(&self, time: Millis) -> &Arc<str> {
        let latest_rename = self.renames.iter().rfind(|(renamed_at, _)| *renamed_at <= time);
        latest_rename.map_or(&self.spec.name, |(_, name)| name)
    }

    pub fn name(&self) -> &Arc<str> {
        self.get_name_at(NEVER)
    }

    pub fn is_listed(&self) -> bool {
        !self.is_deleted && !self.is_standalone
    }

    fn stop_schedules(&mut self, stop_time: Millis) {
        for version in &mut self.schedule_versions {
            version.enabled_period.end = version.enabled_period.end.min(stop_time);
        }
    }
}

impl Tenant {
    /// Adds a pipeline, with the notebooks, job definitions and Warehouse that it uses.
    pub fn add_pipeline(&mut self, workspace: WorkspaceRef, mut spec: Pipeline) -> PipelineRef {
        let index = self.pipelines.len();
        let handle =
            PipelineRef { index, id: self.ids.encode_id(IdKind::Pipeline, index, 0), workspace };
        self.workspaces[workspace.index].roots.insert(index);
        for step in &mut spec.steps {
            step.visit_steps(&mut |step| self.register_step_dependencies(step, handle));
        }
        let schedules = spec.schedules.iter().cloned().enumerate();
        let build_version = |(schedule_index, schedule)| {
            ScheduleVersion::new(schedule, schedule_index, self.current_time, self.current_time)
        };
        self.pipelines.push(PipelineState {
            handle,
            schedule_versions: schedules.map(build_version).collect(),
            spec,
            renames: Vec::new(),
            is_deleted: false,
            is_standalone: false,
            scripts: Vec::new(),
            excluded_due_times: BTreeSet::new(),
            roots: BTreeSet::from([index]),
            max_duration: OnceLock::new(),
        });
        handle
    }

    /// Adds a notebook or Spark job that runs on its own schedule, outside any pipeline. The result
    /// can be passed to [`Self::add_run`].
    pub fn add_standalone_job(
        &mut self,
        workspace: WorkspaceRef,
        step: Step,
        schedule: Schedule,
    ) -> PipelineRef {
        let handle = self.add_pipeline(workspace, Pipeline::new("", vec![step]).schedule(schedule));
        self.pipelines[handle.index].is_standalone = true;
        handle
    }

    /// Adds one run, and returns its id.
    pub fn add_run(&mut self, pipeline: PipelineRef, script: RunScript) -> Uuid {
        self.earliest_due_time = self.earliest_due_time.min(script.due_time);
        let state = &mut self.pipelines[pipeline.index];
        if script.is_scheduled {
            state.excluded_due_times.insert(script.due_time);
        }
        let slot = state.scripts.len() as u32;
        state.scripts.push((script, OnceLock::new()));
        let key = RunKey { root_index: pipeline.index, is_scripted: true, slot, member_index: 0 };
        self.ids.encode_in_run(IdKind::Run, key, 0)
    }

    /// Removes the scheduled run at `due_time`.
    pub fn skip_run(&mut self, pipeline: PipelineRef, due_time: Timestamp) {
        self.pipelines[pipeline.index].excluded_due_times.insert(to_millis(due_time));
    }

    /// Injects `cause` into every run that is due at or after `start_time`.
    pub fn inject_regression(
        &mut self,
        pipeline: PipelineRef,
        start_time: Timestamp,
        cause: Cause,
    ) {
        let injection =
            CauseInjection { start_time: to_millis(start_time), probability: 1.0, cause };
        self.pipelines[pipeline.index].spec.injections.push(injection);
        for root_index in self.pipelines[pipeline.index].roots.clone() {
            let root = &mut self.pipelines[root_index];
            root.max_duration = OnceLock::new();
            root.scripts.iter_mut().for_each(|(_, cached_end)| *cached_end = OnceLock::new());
        }
        self.run_cache = Default::default();
    }

    /// Renames a pipeline. Monitoring rows keep the name that they were written with.
    pub fn rename_pipeline(&mut self, pipeline: PipelineRef, name: &str) {
        self.pipelines[pipeline.index].renames.push((self.current_time, name.into()));
    }

    /// Deletes a pipeline and its job list. Its monitoring rows remain.
    pub fn delete_pipeline(&mut self, pipeline: PipelineRef) {
        self.disable_schedules(pipeline);
        self.pipelines[pipeline.index].is_deleted = true;
    }

    /// Deletes a pipeline if it still exists, and adds a copy with a new id.
    pub fn redeploy_pipeline(&mut self, pipeline: PipelineRef) -> PipelineRef {
        self.delete_pipeline(pipeline);
        let previous_state = &self.pipelines[pipeline.index];
        let spec = Pipeline { name: previous_state.name().clone(), ..previous_state.spec.clone() };
        self.add_pipeline(pipeline.workspace, spec)
    }

    /// Disables a pipeline's schedules. They are still listed.
    pub fn disable_schedules(&mut self, pipeline: PipelineRef) {
        self.pipelines[pipeline.index].stop_schedules(self.current_time);
    }

    /// Replaces and enables a pipeline's first schedule, and removes any others.
    pub fn replace_schedule(&mut self, pipeline: PipelineRef, schedule: Schedule) {
        let state = &mut self.pipelines[pipeline.index];
        state.stop_schedules(self.current_time);
        state.schedule_versions.iter_mut().for_each(|version| version.is_listed = false);
        let created_at =
            state.schedule_versions.first().map_or(self.current_time, |version| version.created_at);
        state.spec.schedules = vec![schedule.clone()];
        state.schedule_versions.push(ScheduleVersion::new(
            schedule,
            0,
            created_at,
            self.current_time,
        ));
    }

    /// Creates the items that `step` needs, and adds `pipeline` to the `roots` of what it uses.
    fn register_step_dependencies(&mut self, step: &mut Step, pipeline: PipelineRef) {
        match &mut step.action {
            StepAction::Spark(options) => {
                let workspace = options.workspace.unwrap_or(pipeline.workspace);
                let is_notebook = step.activity_type == "TridentNotebook";
                let item_type = if is_notebook { "Notebook" } else { "SparkJobDefinition" };
                options.item =
                    self.add_item(Item { workspace, item_type, name: step.name.clone() });
                self.workspaces[workspace.index].roots.insert(pipeline.index);
            }
            StepAction::Sql if self.workspaces[pipeline.workspace.index].warehouse.is_none() => {
                let workspace = pipeline.workspace;
                let name = format!("{} warehouse", self.get_workspace_name(workspace)).into();
                let item = self.add_item(Item { workspace, item_type: "Warehouse", name });
                self.workspaces[workspace.index].warehouse = Some(item);
            }
            StepAction::Invoke(child) => {
                let pipeline_roots = self.pipelines.iter_mut().map(|state| &mut state.roots);
                let workspace_roots = self.workspaces.iter_mut().map(|state| &mut state.roots);
                for roots in pipeline_roots.chain(workspace_roots) {
                    if roots.contains(&child.index) {
                        roots.insert(pipeline.index);
                    }
                }
            }
            _ => {}
        }
    }

    fn add_item(&mut self, item: Item) -> usize {
        self.items.push(item);
        self.items.len() - 1
    }
}
