//! The steps of a pipeline definition.

use std::sync::Arc;

use super::{PipelineRef, WorkspaceRef};
use crate::simulator::time::{Millis, SECOND, convert_seconds_to_millis};

/// One activity of a pipeline, with its mean durations. A shape is a list of sequential steps. An
/// option that does not apply to the step's type is ignored.
#[derive(Clone, Debug)]
pub struct Step {
    pub(in crate::simulator) name: Arc<str>,
    pub(in crate::simulator) activity_type: &'static str,
    pub(in crate::simulator) action: StepAction,
    pub(in crate::simulator) work: Millis,
    pub(in crate::simulator) queue_time: Millis,
    pub(in crate::simulator) failed_attempt_count: u32,
    pub(in crate::simulator) should_fail: bool,
}

#[derive(Clone, Debug)]
pub enum StepAction {
    /// An activity whose output reports only its integration runtime queue time.
    Task,
    /// A query on the workspace's Warehouse.
    Sql,
    Copy(CopyOptions),
    Spark(SparkOptions),
    Invoke(PipelineRef),
    Wait,
    SetVariable,
    Inactive,
    Loop {
        iteration_count: u32,
        concurrency: u32,
        body: Vec<Step>,
    },
    Parallel(Vec<Vec<Step>>),
}

#[derive(Clone, Copy, Debug)]
pub struct CopyOptions {
    pub pre_copy_script: Millis,
    pub first_byte: Millis,
    pub rows: u64,
    pub units: u32,
    pub connections: u32,
}

#[derive(Clone, Debug, Default)]
pub struct SparkOptions {
    /// The index of the notebook or job definition, assigned by `Tenant::add_pipeline`.
    pub item: usize,
    pub workspace: Option<WorkspaceRef>,
    pub startup: Millis,
    pub tag: Option<Arc<str>>,
    pub has_starter_pool: bool,
    pub should_skip_jobs: bool,
    pub is_rejected: bool,
}

impl Step {
    /// An activity of any other type, such as `WebActivity`, `GetMetadata` or `RefreshDataflow`.
    pub fn new_task(name: &str, activity_type: &'static str, seconds: f64) -> Self {
        Self::new(name, activity_type, StepAction::Task, seconds)
    }

    pub fn new_lookup(name: &str, seconds: f64) -> Self {
        Self::new_task(name, "Lookup", seconds)
    }

    /// A Script that runs one query on the workspace's Warehouse.
    pub fn new_sql(name: &str, seconds: f64) -> Self {
        Self::new(name, "Script", StepAction::Sql, seconds)
    }

    /// A Copy that is queued for 6 s, and then transfers for `transfer_seconds` at 4 units.
    pub fn new_copy(name: &str, transfer_seconds: f64) -> Self {
        let rows = (transfer_seconds * 9000.0) as u64;
        let options =
            CopyOptions { pre_copy_script: 0, first_byte: SECOND, rows, units: 4, connections: 4 };
        Self::new(name, "Copy", StepAction::Copy(options), transfer_seconds).with_queue_time(6.0)
    }

    /// A notebook that works for `seconds`, after 3 s in the Spark queue and 60 s of startup.
    pub fn new_notebook(name: &str, seconds: f64) -> Self {
        let action = StepAction::Spark(SparkOptions::default());
        Self::new(name, "TridentNotebook", action, seconds).with_queue_time(3.0).startup(60.0)
    }

    /// A Spark job definition, with the same timing as a notebook.
    pub fn new_spark_job(name: &str, seconds: f64) -> Self {
        Self { activity_type: "FabricSparkJobDefinition", ..Self::new_notebook(name, seconds) }
    }

    /// An `InvokePipeline`, whose child is listed as a run of its own, in any workspace.
    pub fn new_invoke_pipeline(name: &str, child: PipelineRef) -> Self {
        Self::new(name, "InvokePipeline", StepAction::Invoke(child), 0.0)
    }

    /// A legacy `ExecutePipeline`, whose child no run source lists.
    pub fn new_execute_pipeline(name: &str, child: PipelineRef) -> Self {
        Self::new(name, "ExecutePipeline", StepAction::Invoke(child), 0.0)
    }

    pub fn new_wait(name: &str, seconds: f64) -> Self {
        Self::new(name, "Wait", StepAction::Wait, seconds)
    }

    pub fn new_set_variable(name: &str) -> Self {
        Self::new(name, "SetVariable", StepAction::SetVariable, 0.3)
    }

    /// A deactivated activity: it has a row, and a duration of zero.
    pub fn new_inactive(name: &str) -> Self {
        Self::new(name, "Copy", StepAction::Inactive, 0.0)
    }

    /// A `ForEach` with `item_count` iterations, of which `concurrency` run concurrently.
    pub fn new_for_each(name: &str, item_count: u32, concurrency: u32, body: Vec<Self>) -> Self {
        Self::new(
            name,
            "ForEach",
            StepAction::Loop { iteration_count: item_count, concurrency: concurrency.max(1), body },
            0.0,
        )
    }

    /// An `Until` with `iteration_count` iterations.
    pub fn new_until(name: &str, iteration_count: u32, body: Vec<Self>) -> Self {
        Self::new(name, "Until", StepAction::Loop { iteration_count, concurrency: 1, body }, 0.0)
    }

    /// An `IfCondition` that executes `body`.
    pub fn new_if_condition(name: &str, body: Vec<Self>) -> Self {
        Self::new(
            name,
            "IfCondition",
            StepAction::Loop { iteration_count: 1, concurrency: 1, body },
            0.0,
        )
    }

    /// Concurrent `branches` that start together. The step has no activity row.
    pub fn new_parallel(branches: Vec<Vec<Self>>) -> Self {
        Self::new("", "", StepAction::Parallel(branches), 0.0)
    }

    /// Sets the time in the Spark queue, the Copy queue or the integration runtime queue.
    #[must_use]
    pub fn with_queue_time(self, seconds: f64) -> Self {
        Self { queue_time: convert_seconds_to_millis(seconds), ..self }
    }

    /// Adds `failed_attempt_count` failures, 30 s apart, before the last attempt. `retryAttempt`
    /// stays null.
    #[must_use]
    pub fn with_failed_attempts(self, failed_attempt_count: u32) -> Self {
        Self { failed_attempt_count, ..self }
    }

    /// Makes the activity fail. The pipeline continues and completes.
    #[must_use]
    pub fn with_failure(self) -> Self {
        Self { should_fail: true, ..self }
    }

    /// Sets the time from the start of the session to its first Spark job.
    #[must_use]
    pub fn startup(self, seconds: f64) -> Self {
        self.with_spark_options(|options| options.startup = convert_seconds_to_millis(seconds))
    }

    /// Shares a high-concurrency session among the notebooks with this `tag` on the same loop
    /// worker.
    #[must_use]
    pub fn with_session_tag(self, tag: &str) -> Self {
        self.with_spark_options(|options| options.tag = Some(tag.into()))
    }

    /// Uses a session that started four minutes before the activity.
    #[must_use]
    pub fn with_starter_pool(self) -> Self {
        self.with_queue_time(0.0)
            .startup(8.0)
            .with_spark_options(|options| options.has_starter_pool = true)
    }

    /// Makes the notebook run no Spark jobs.
    #[must_use]
    pub fn without_jobs(self) -> Self {
        self.with_spark_options(|options| options.should_skip_jobs = true)
    }

    /// Makes the activity fail with error 430 and no session. The pipeline continues.
    #[must_use]
    pub fn with_capacity_rejection(self) -> Self {
        self.with_failure().with_spark_options(|options| options.is_rejected = true)
    }

    /// Creates the notebook or job definition in `workspace`.
    #[must_use]
    pub fn with_item_workspace(self, workspace: WorkspaceRef) -> Self {
        self.with_spark_options(|options| options.workspace = Some(workspace))
    }

    /// Sets the duration of a Copy's pre-copy script.
    #[must_use]
    pub fn pre_copy_script(self, seconds: f64) -> Self {
        self.with_copy_options(|options| {
            options.pre_copy_script = convert_seconds_to_millis(seconds)
        })
    }

    /// Sets a Copy's time to first byte.
    #[must_use]
    pub fn first_byte(self, seconds: f64) -> Self {
        self.with_copy_options(|options| options.first_byte = convert_seconds_to_millis(seconds))
    }

    /// Sets a Copy's throughput units.
    #[must_use]
    pub fn units(self, units: u32) -> Self {
        self.with_copy_options(|options| options.units = units)
    }

    /// Sets a Copy's parallel copies and peak connections.
    #[must_use]
    pub fn connections(self, connections: u32) -> Self {
        self.with_copy_options(|options| options.connections = connections)
    }

    /// Calls `visitor` on this step and on every nested step.
    pub(super) fn visit_steps(&mut self, visitor: &mut impl FnMut(&mut Self)) {
        visitor(self);
        match &mut self.action {
            StepAction::Loop { body, .. } => {
                body.iter_mut().for_each(|step| step.visit_steps(visitor))
            }
            StepAction::Parallel(branches) => {
                branches.iter_mut().flatten().for_each(|step| step.visit_steps(visitor))
            }
            _ => {}
        }
    }

    fn new(name: &str, activity_type: &'static str, action: StepAction, seconds: f64) -> Self {
        let (name, work) = (name.into(), convert_seconds_to_millis(seconds));
        Self {
            name,
            activity_type,
            action,
            work,
            queue_time: 0,
            failed_attempt_count: 0,
            should_fail: false,
        }
    }

    fn with_spark_options(mut self, update: impl FnOnce(&mut SparkOptions)) -> Self {
        if let StepAction::Spark(options) = &mut self.action {
            update(options);
        }
        self
    }

    fn with_copy_options(mut self, update: impl FnOnce(&mut CopyOptions)) -> Self {
        if let StepAction::Copy(options) = &mut self.action {
            update(options);
        }
        self
    }
}
