//! Injected causes of slow runs, against which a diagnosis is checked.

use std::collections::HashSet;
use std::sync::Arc;

use super::{PipelineRef, Step, StepAction, Tenant};
use crate::simulator::rng::Rng;
use crate::simulator::time::to_seconds;

/// The type of an injected delay.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CauseKind {
    /// The run starts late.
    LateStart,
    /// A Wait is longer or, if it is directly inside an Until, the loop has more iterations.
    LongerWait,
    /// A session waits in Spark's queue.
    SparkQueue,
    /// A session is slow to start.
    SparkStartup,
    /// A notebook creates a session although it could attach to a shared one.
    LostReuse,
    /// A Copy waits in its queue.
    CopyQueue,
    /// An activity works for longer.
    SlowWork,
    /// A Copy transfers more rows at the same throughput.
    RowsJump,
}

/// An injected delay.
#[derive(Clone, Debug, PartialEq)]
pub struct Cause {
    pub kind: CauseKind,
    /// The affected activity, in the pipeline or a child. `None` matches every applicable activity.
    pub activity: Option<Arc<str>>,
    /// The delay per execution of the activity. `LostReuse` adds a session startup instead.
    pub seconds: f64,
}

impl Cause {
    /// A cause that affects the activity named `activity`.
    pub fn new(kind: CauseKind, activity: &str, seconds: f64) -> Self {
        Self { kind, activity: Some(activity.into()), seconds }
    }

    /// A cause that adds `seconds` to the start delay.
    pub fn new_late_start(seconds: f64) -> Self {
        Self { kind: CauseKind::LateStart, activity: None, seconds }
    }

    /// The layer that grows in the run that contains the activity.
    pub fn layer(&self) -> &'static str {
        match self.kind {
            CauseKind::LateStart => "start_delay",
            CauseKind::LongerWait => "idle",
            CauseKind::SparkQueue | CauseKind::CopyQueue => "queued",
            CauseKind::SparkStartup | CauseKind::LostReuse => "startup",
            CauseKind::SlowWork | CauseKind::RowsJump => "work",
        }
    }

    pub(in crate::simulator) fn applies_to(&self, kind: CauseKind, activity: &str) -> bool {
        self.kind == kind && self.activity.as_deref().is_none_or(|name| name == activity)
    }
}

impl Tenant {
    /// Samples a cause for a scheduled run of `pipeline` or one of its children. It adds 40% to
    /// 120% of the nominal duration, at a step where no concurrent activity can mask its layer.
    pub fn sample_cause(&self, pipeline: PipelineRef, seed: u64) -> Cause {
        let mut rng = Rng::new(&[self.ids.0, pipeline.index as u64, seed]);
        let nominal_seconds = to_seconds(self.compute_nominal_duration(pipeline.index, &[]));
        let added_seconds = (nominal_seconds * rng.sample_range(0.4, 1.2)).max(120.0).round();
        let mut causes = vec![Cause::new_late_start(added_seconds)];
        self.collect_candidate_causes(
            &self.pipelines[pipeline.index].spec.steps,
            added_seconds,
            true,
            &mut causes,
        );
        // The kind is sampled first, so that a shape with many copies does not bias the
        // distribution.
        let mut kinds: Vec<_> = causes.iter().map(|cause| cause.kind).collect();
        kinds.sort_unstable();
        kinds.dedup();
        let kind = kinds[rng.sample_index(kinds.len())];
        causes.retain(|cause| cause.kind == kind);
        causes.swap_remove(rng.sample_index(causes.len()))
    }

    fn collect_candidate_causes(
        &self,
        steps: &[Step],
        added_seconds: f64,
        is_sequential: bool,
        causes: &mut Vec<Cause>,
    ) {
        use CauseKind::{
            CopyQueue, LongerWait, LostReuse, RowsJump, SlowWork, SparkQueue, SparkStartup,
        };
        let mut open_tags = HashSet::new();
        for step in steps {
            let kinds: &[CauseKind] = match &step.action {
                StepAction::Loop { iteration_count, concurrency, body } => {
                    let seconds_per_iteration = (added_seconds
                        / f64::from(iteration_count.div_ceil(*concurrency).max(1)))
                    .ceil();
                    if step.activity_type == "Until" {
                        let wait_steps =
                            body.iter().filter(|step| matches!(step.action, StepAction::Wait));
                        causes.extend(
                            wait_steps
                                .map(|wait| Cause::new(LongerWait, &wait.name, added_seconds)),
                        );
                    } else {
                        self.collect_candidate_causes(
                            body,
                            seconds_per_iteration,
                            is_sequential && *concurrency == 1,
                            causes,
                        );
                    }
                    &[]
                }
                StepAction::Invoke(child) => {
                    self.collect_candidate_causes(
                        &self.pipelines[child.index].spec.steps,
                        added_seconds,
                        is_sequential,
                        causes,
                    );
                    &[]
                }
                StepAction::Spark(options) if options.is_rejected => &[],
                StepAction::Spark(options) if is_sequential && !options.has_starter_pool => {
                    match &options.tag {
                        Some(tag) if !open_tags.insert(tag) => &[LostReuse, SlowWork],
                        _ => &[SparkQueue, SparkStartup, SlowWork],
                    }
                }
                StepAction::Copy(_) if is_sequential => &[CopyQueue, SlowWork, RowsJump],
                StepAction::Copy(_) => &[SlowWork, RowsJump],
                StepAction::Task | StepAction::Sql | StepAction::Spark(_) => &[SlowWork],
                StepAction::Wait if is_sequential => &[LongerWait],
                StepAction::Wait
                | StepAction::SetVariable
                | StepAction::Inactive
                | StepAction::Parallel(_) => &[],
            };
            causes.extend(kinds.iter().map(|&kind| Cause::new(kind, &step.name, added_seconds)));
        }
    }
}
