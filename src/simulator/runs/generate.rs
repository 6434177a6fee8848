//! Generates a run and its child runs from a pipeline's steps.

use super::spark::SessionPool;
use super::{Activity, ActivityOutput, CopyOutput, Run, Status};
use crate::simulator::ids::RunKey;
use crate::simulator::rng::Rng;
use crate::simulator::tenant::{
    Cause, CauseKind, CopyOptions, PipelineRef, RunScript, Step, StepAction, Tenant,
};
use crate::simulator::time::{
    Millis, NEVER, SECOND, convert_seconds_to_millis, truncate_to_seconds,
};

// Orchestration delays, as measured in captures of real runs.
const RUN_START_DELAY: Millis = 180;
const FIRST_ACTIVITY_DELAY: Millis = 7 * SECOND;
const DISPATCH_DELAY: Millis = SECOND;
const RUN_END_DELAY: Millis = 3 * SECOND;
const RETRY_INTERVAL: Millis = 30 * SECOND;

/// Samples the durations of a run tree from its RNG and its active causes.
pub struct TimingModel {
    pub rng: Rng,
    spread: f64,
    causes: Vec<Cause>,
}

impl TimingModel {
    pub fn sample_duration(&mut self, mean: Millis) -> Millis {
        self.rng.sample_duration(mean, self.spread)
    }

    pub fn has_cause(&self, kind: CauseKind, step: &Step) -> bool {
        self.causes.iter().any(|cause| cause.applies_to(kind, &step.name))
    }

    /// Returns the total delay that causes of this `kind` add to `activity`.
    pub fn sum_injected_delay(&self, kind: CauseKind, activity: &str) -> Millis {
        let causes = self.causes.iter().filter(|cause| cause.applies_to(kind, activity));
        causes.map(|cause| convert_seconds_to_millis(cause.seconds)).sum()
    }

    pub fn sample_work_duration(&mut self, step: &Step) -> Millis {
        self.sample_duration(step.work) + self.sum_injected_delay(CauseKind::SlowWork, &step.name)
    }
}

/// The position of a step within a run's loops.
#[derive(Clone, Copy, Default)]
struct StepPosition {
    iteration: u32,
    worker: u32,
    is_in_until: bool,
    /// Whether this is the last step. A scripted stop that names no activity happens here.
    is_last: bool,
}

#[derive(Default)]
struct RunBuilder {
    activities: Vec<Activity>,
    sessions: SessionPool,
    iteration_count: u32,
}

pub struct RunGenerator<'a> {
    tenant: &'a Tenant,
    script: &'a RunScript,
    key: RunKey,
    timing: TimingModel,
    /// The terminal status, once an activity has stopped the run.
    stop_status: Option<Status>,
    tree: Vec<Run>,
}

impl<'a> RunGenerator<'a> {
    pub fn new(tenant: &'a Tenant, key: RunKey, script: &'a RunScript, spread: f64) -> Self {
        let [first_word, second_word] = key.to_bits();
        let rng = Rng::new(&[tenant.ids.0, first_word, second_word]);
        let timing = TimingModel { rng, spread, causes: script.causes.clone() };
        Self { tenant, script, key, timing, stop_status: None, tree: Vec::new() }
    }

    /// Generates the run tree. The root run starts at or after `not_before`.
    pub fn generate_tree(mut self, not_before: Millis) -> Vec<Run> {
        let (script, state) = (self.script, &self.tenant.pipelines[self.key.root_index]);
        self.sample_injected_causes(state.handle);
        let sampled_delay = self.timing.sample_duration(state.spec.start_delay);
        let delay = script
            .delay
            .unwrap_or(sampled_delay + self.timing.sum_injected_delay(CauseKind::LateStart, ""));
        self.generate_run(
            state.handle,
            (script.due_time + delay).max(not_before),
            !state.is_standalone,
            true,
        );
        let root_run = &mut self.tree[0];
        root_run.scheduled = script.is_scheduled.then_some(script.due_time);
        root_run.submitted_at = root_run.submitted_at.min(script.due_time);
        root_run.is_end_omitted = script.is_end_omitted;
        self.tree
    }

    fn sample_injected_causes(&mut self, pipeline: PipelineRef) {
        for injection in &self.tenant.pipelines[pipeline.index].spec.injections {
            if self.script.due_time >= injection.start_time
                && self.timing.rng.sample_bool(injection.probability)
            {
                self.timing.causes.push(injection.cause.clone());
            }
        }
    }

    /// Generates one run, and returns its index in the run tree.
    fn generate_run(
        &mut self,
        pipeline: PipelineRef,
        start: Millis,
        is_listed: bool,
        is_last: bool,
    ) -> usize {
        let member_index = self.tree.len();
        self.tree.push(Run {
            key: RunKey { member_index, ..self.key },
            pipeline,
            is_listed,
            status: Status::Deduped,
            scheduled: None,
            submitted_at: start - RUN_START_DELAY,
            start,
            end: start + 30,
            is_end_omitted: false,
            causes: self.timing.causes.clone(),
            activities: Vec::new(),
            sessions: Vec::new(),
        });
        if self.script.status == Status::Deduped {
            return member_index;
        }
        let mut builder = RunBuilder::default();
        let steps = &self.tenant.pipelines[pipeline.index].spec.steps;
        let first_step_start = start + self.timing.sample_duration(FIRST_ACTIVITY_DELAY);
        let last_step_end = self.simulate_sequence(
            &mut builder,
            steps,
            first_step_start,
            StepPosition { is_last, ..StepPosition::default() },
        );
        builder.activities.sort_by_key(|activity| activity.start);

        let run = &mut self.tree[member_index];
        let default_status = if member_index == 0 { self.script.status } else { Status::Completed };
        run.status = self.stop_status.unwrap_or(default_status);
        run.end = match run.status {
            Status::Hung => NEVER,
            _ => last_step_end + self.timing.sample_duration(RUN_END_DELAY),
        };
        run.sessions = builder.sessions.into_sessions(&builder.activities);
        run.activities = builder.activities;
        member_index
    }

    fn simulate_sequence(
        &mut self,
        builder: &mut RunBuilder,
        steps: &[Step],
        mut time: Millis,
        position: StepPosition,
    ) -> Millis {
        for (index, step) in steps.iter().enumerate() {
            if self.stop_status.is_some() {
                break;
            }
            let is_last = position.is_last && index + 1 == steps.len();
            time = self.simulate_step(builder, step, time, StepPosition { is_last, ..position });
        }
        time
    }

    fn simulate_step(
        &mut self,
        builder: &mut RunBuilder,
        step: &Step,
        ready_at: Millis,
        position: StepPosition,
    ) -> Millis {
        if let StepAction::Parallel(branches) = &step.action {
            let end_times = branches
                .iter()
                .map(|branch| self.simulate_sequence(builder, branch, ready_at, position));
            return end_times.max().unwrap_or(ready_at);
        }
        let mut start = ready_at + self.timing.sample_duration(DISPATCH_DELAY);
        for _ in 0..step.failed_attempt_count {
            start = self.simulate_attempt(builder, step, start, position, Status::Failed)
                + RETRY_INTERVAL;
        }
        let is_container = matches!(step.action, StepAction::Loop { .. } | StepAction::Invoke(_));
        let is_stop_activity = self.script.stop_activity.as_ref().map(|name| *name == step.name);
        let should_stop_run = self.script.status != Status::Completed
            && is_stop_activity.unwrap_or(position.is_last && !is_container);
        let status = match (should_stop_run, step.should_fail) {
            (true, _) => self.script.status,
            (false, true) => Status::Failed,
            (false, false) => Status::Completed,
        };
        let end = self.simulate_attempt(builder, step, start, position, status);
        self.stop_status = self.stop_status.or(should_stop_run.then_some(status));
        end
    }

    /// Adds one activity row, and returns its end time.
    fn simulate_attempt(
        &mut self,
        builder: &mut RunBuilder,
        step: &Step,
        start: Millis,
        position: StepPosition,
        status: Status,
    ) -> Millis {
        let is_interrupted = matches!(status, Status::Cancelled | Status::Hung);
        let timing = &mut self.timing;
        let (end, output) = match &step.action {
            StepAction::Inactive | StepAction::Parallel(_) => (start, ActivityOutput::Inactive),
            StepAction::SetVariable => {
                (start + timing.sample_duration(step.work), ActivityOutput::Control)
            }
            StepAction::Wait if position.is_in_until => {
                (start + step.work, ActivityOutput::Control)
            }
            StepAction::Wait => {
                let added_delay = timing.sum_injected_delay(CauseKind::LongerWait, &step.name);
                (start + step.work + added_delay, ActivityOutput::Control)
            }
            StepAction::Loop { iteration_count, concurrency, body } => {
                let position =
                    StepPosition { is_in_until: step.activity_type == "Until", ..position };
                (
                    self.simulate_loop(
                        builder,
                        body,
                        (*iteration_count, *concurrency),
                        start,
                        position,
                    ),
                    ActivityOutput::Control,
                )
            }
            StepAction::Invoke(child) => self.simulate_invocation(step, *child, start, position),
            _ if is_interrupted => {
                (start + timing.sample_work_duration(step) / 2, ActivityOutput::Interrupted)
            }
            StepAction::Task | StepAction::Sql => simulate_task(timing, step, start),
            StepAction::Copy(options) => simulate_copy(timing, step, options, start),
            StepAction::Spark(options) => builder.sessions.simulate_activity(
                timing,
                (step, options),
                start,
                position.worker,
                status,
            ),
        };
        let status = self.stop_status.unwrap_or(status);
        let end = if status == Status::Hung { NEVER } else { end };
        let (name, activity_type) = (step.name.clone(), step.activity_type);
        let iteration = position.iteration;
        builder.activities.push(Activity {
            name,
            activity_type,
            status,
            start,
            end,
            iteration,
            output,
        });
        end
    }

    /// Assigns each iteration to the worker that is free first, and returns the loop's end time.
    fn simulate_loop(
        &mut self,
        builder: &mut RunBuilder,
        body: &[Step],
        (iteration_count, concurrency): (u32, u32),
        start: Millis,
        outer_position: StepPosition,
    ) -> Millis {
        let wait_steps = body
            .iter()
            .filter(|step| outer_position.is_in_until && matches!(step.action, StepAction::Wait));
        let count_extra_iterations = |wait: &Step| {
            let added_delay = self.timing.sum_injected_delay(CauseKind::LongerWait, &wait.name);
            (added_delay as u64).div_ceil(wait.work.max(SECOND) as u64) as u32
        };
        let iteration_count = iteration_count + wait_steps.map(count_extra_iterations).sum::<u32>();
        let mut worker_end_times = vec![start; concurrency as usize];
        for iteration in 1..=iteration_count {
            let worker = (0..worker_end_times.len())
                .min_by_key(|&worker| worker_end_times[worker])
                .unwrap_or(0);
            builder.iteration_count += 1;
            let position = StepPosition {
                iteration: if iteration_count > 1 {
                    builder.iteration_count
                } else {
                    outer_position.iteration
                },
                worker: outer_position.worker * concurrency + worker as u32,
                is_last: outer_position.is_last && iteration == iteration_count,
                ..outer_position
            };
            worker_end_times[worker] =
                self.simulate_sequence(builder, body, worker_end_times[worker], position);
        }
        worker_end_times.into_iter().max().unwrap_or(start)
            + self.timing.sample_duration(DISPATCH_DELAY)
    }

    fn simulate_invocation(
        &mut self,
        step: &Step,
        child: PipelineRef,
        start: Millis,
        position: StepPosition,
    ) -> (Millis, ActivityOutput) {
        let inherited_count = self.timing.causes.len();
        self.sample_injected_causes(child);
        let is_listed = step.activity_type == "InvokePipeline";
        let child_start = start + self.timing.sample_duration(2 * SECOND);
        let member_index = self.generate_run(child, child_start, is_listed, position.is_last);
        self.timing.causes.truncate(inherited_count);
        let end = self.tree[member_index].end + self.timing.sample_duration(2 * SECOND);
        (end, ActivityOutput::Child { member_index, pipeline: child })
    }
}

fn simulate_task(timing: &mut TimingModel, step: &Step, start: Millis) -> (Millis, ActivityOutput) {
    let runtime_queue = truncate_to_seconds(timing.sample_duration(step.queue_time));
    let (work_start, work_duration) = (start + runtime_queue, timing.sample_work_duration(step));
    let query = work_start + work_duration / 20..work_start + work_duration - work_duration / 20;
    let output = match step.action {
        StepAction::Sql => ActivityOutput::Sql { runtime_queue, query },
        _ => ActivityOutput::Task { runtime_queue },
    };
    (work_start + work_duration, output)
}

fn simulate_copy(
    timing: &mut TimingModel,
    step: &Step,
    options: &CopyOptions,
    start: Millis,
) -> (Millis, ActivityOutput) {
    let added_queue_time = timing.sum_injected_delay(CauseKind::CopyQueue, &step.name);
    let added_transfer_time = timing.sum_injected_delay(CauseKind::RowsJump, &step.name);
    let row_factor = 1.0 + added_transfer_time as f64 / step.work.max(1) as f64;
    let queue = truncate_to_seconds(timing.sample_duration(step.queue_time) + added_queue_time);
    let pre_copy_script = truncate_to_seconds(timing.sample_duration(options.pre_copy_script));
    let first_byte = truncate_to_seconds(timing.sample_duration(options.first_byte));
    let transfer = truncate_to_seconds(timing.sample_work_duration(step) + added_transfer_time);
    let output = CopyOutput {
        duration: queue + pre_copy_script + first_byte + transfer + SECOND,
        queue,
        pre_copy_script,
        first_byte,
        transfer,
        rows: (timing.sample_duration(options.rows as i64) as f64 * row_factor) as u64,
        units: options.units,
        connections: options.connections,
    };
    (start + output.duration + timing.sample_duration(2 * SECOND), ActivityOutput::Copy(output))
}
