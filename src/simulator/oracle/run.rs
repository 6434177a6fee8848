//! The expected measures of one run.

use std::collections::BTreeMap;

use jiff::Timestamp;
use uuid::Uuid;

use super::layers;
use crate::simulator::ids::IdKind;
use crate::simulator::runs::{Activity, ActivityOutput, CopyOutput, Run, Session, Status};
use crate::simulator::tenant::{Cause, PipelineRef, Tenant};
use crate::simulator::time::{Millis, to_seconds, to_timestamp};

/// CU-seconds for one throughput unit for one second.
const DATA_MOVEMENT_RATE: f64 = 1.5;
/// CU-seconds for any activity but a Copy.
const ORCHESTRATION_COST: f64 = 20.16;

/// Executor core usage, summed over sessions.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CoreUsage {
    /// Total application seconds.
    pub measured: f64,
    /// Application seconds, weighted by core efficiency.
    pub efficient: f64,
    /// The seconds in which executors were idle.
    pub idle: f64,
}

/// The expected measures of a run. Durations are in seconds; map keys are metric label values.
#[derive(Clone, Debug, PartialEq)]
pub struct ExpectedRun {
    /// The job instance id.
    pub id: Uuid,
    pub pipeline: PipelineRef,
    /// Whether a run source lists the run. False for a legacy child.
    pub is_listed: bool,
    pub status: Status,
    /// The due time of a scheduled run.
    pub scheduled: Option<Timestamp>,
    pub start: Timestamp,
    /// `None` if Fabric never reports an end time.
    pub end: Option<Timestamp>,
    /// Start minus scheduled time.
    pub start_delay: Option<f64>,
    /// End minus start.
    pub duration: Option<f64>,
    /// From the start of the first activity to the end of the last.
    pub span: Option<f64>,
    /// The part of the span in which no work activity runs.
    pub idle: Option<f64>,
    /// Time by `layer`. Empty unless the run has an end time and activities.
    pub layers: BTreeMap<&'static str, f64>,
    /// Every queue time, by `queue`.
    pub queued: BTreeMap<&'static str, Vec<f64>>,
    /// Notebooks that create a high-concurrency session.
    pub hc_created: u64,
    /// Notebooks that attach to a high-concurrency session.
    pub hc_attached: u64,
    /// Session time by `phase`.
    pub spark_phases: BTreeMap<&'static str, f64>,
    /// Copy time by `step`.
    pub copy_steps: BTreeMap<&'static str, f64>,
    /// CU-seconds by `meter`.
    pub cost: BTreeMap<&'static str, f64>,
    /// The CU-seconds that result from rounding copies up to a full minute.
    pub rounding_waste: f64,
    pub core_usage: CoreUsage,
    /// The number of activity runs, including each iteration and attempt.
    pub activity_count: usize,
    /// The Livy ids of the sessions that the run creates.
    pub sessions: Vec<Uuid>,
    /// The ids of the child runs.
    pub children: Vec<Uuid>,
    /// The injected causes.
    pub causes: Vec<Cause>,
}

impl ExpectedRun {
    /// Returns `idle` divided by `span`.
    pub fn compute_idle_share(&self) -> Option<f64> {
        Some(self.idle? / self.span.filter(|&span| span > 0.0)?)
    }

    /// Returns the fraction of high-concurrency notebooks that attached to an existing session.
    pub fn compute_hc_reuse(&self) -> Option<f64> {
        let notebook_count = self.hc_created + self.hc_attached;
        (notebook_count > 0).then(|| self.hc_attached as f64 / notebook_count as f64)
    }

    pub(super) fn from_run(tenant: &Tenant, run: &Run) -> Self {
        let encode_id = |kind, part_index| tenant.ids.encode_in_run(kind, run.key, part_index);
        let mut expected_run = Self {
            id: encode_id(IdKind::Run, 0),
            pipeline: run.pipeline,
            is_listed: run.is_listed,
            status: run.status,
            scheduled: run.scheduled.map(to_timestamp),
            start: to_timestamp(run.start),
            end: run.get_reported_end().map(to_timestamp),
            start_delay: run.scheduled.map(|due_time| to_seconds((run.start - due_time).max(0))),
            duration: run.get_reported_end().map(|end| to_seconds(end - run.start)),
            span: None,
            idle: None,
            layers: BTreeMap::new(),
            queued: BTreeMap::new(),
            hc_created: 0,
            hc_attached: 0,
            spark_phases: BTreeMap::new(),
            copy_steps: BTreeMap::new(),
            cost: BTreeMap::new(),
            rounding_waste: 0.0,
            core_usage: CoreUsage::default(),
            activity_count: 0,
            sessions: (0..run.sessions.len())
                .map(|part_index| encode_id(IdKind::Session, part_index))
                .collect(),
            children: Vec::new(),
            causes: run.causes.clone(),
        };
        expected_run.add_layers(run);
        for activity in list_executed_activities(run) {
            expected_run.add_activity(activity);
            if let ActivityOutput::Child { member_index, .. } = activity.output {
                expected_run.children.push(tenant.ids.encode_member_id(run.key, member_index));
            }
        }
        for session in &run.sessions {
            expected_run.add_session(session, run.activities[session.creator_index].start);
        }
        expected_run
    }

    fn add_layers(&mut self, run: &Run) {
        let span_start = list_executed_activities(run).map(|activity| activity.start).min();
        let span_end = list_executed_activities(run).map(|activity| activity.end).max();
        let (Some(span_start), Some(span_end), Some(end)) =
            (span_start, span_end, run.get_reported_end())
        else {
            return;
        };
        let span_layers = layers::compute_span_layers(run, &(span_start..span_end)).map(to_seconds);
        self.span = Some(to_seconds(span_end - span_start));
        self.idle = Some(span_layers[0]);
        self.layers.extend(layers::SPAN_LAYERS.into_iter().zip(span_layers));
        self.layers.insert("overhead", to_seconds(span_start - run.start + end - span_end));
        self.layers.extend(self.start_delay.map(|delay| ("start_delay", delay)));
    }

    fn add_activity(&mut self, activity: &Activity) {
        self.activity_count += 1;
        if activity.activity_type != "Copy" {
            *self.cost.entry("orchestration").or_default() += ORCHESTRATION_COST;
        }
        match &activity.output {
            ActivityOutput::Copy(output) => self.add_copy(output),
            ActivityOutput::Task { runtime_queue } | ActivityOutput::Sql { runtime_queue, .. } => {
                self.add_queue_time("runtime", *runtime_queue);
            }
            ActivityOutput::Spark(spark) if spark.session.is_some() => {
                self.add_queue_time("runtime", 0);
                self.hc_attached += u64::from(spark.is_attached);
                self.hc_created += u64::from(spark.tag.is_some() && !spark.is_attached);
            }
            _ => {}
        }
    }

    fn add_copy(&mut self, output: &CopyOutput) {
        self.add_queue_time("copy", output.queue);
        let steps = [
            ("queue", output.queue),
            ("pre_copy_script", output.pre_copy_script),
            ("first_byte", output.first_byte),
            ("transfer", output.transfer),
        ];
        add_durations(&mut self.copy_steps, steps);
        let cost = DATA_MOVEMENT_RATE * output.compute_billed_unit_minutes() * 60.0;
        *self.cost.entry("data_movement").or_default() += cost;
        self.rounding_waste +=
            cost - DATA_MOVEMENT_RATE * f64::from(output.units) * to_seconds(output.duration);
    }

    fn add_session(&mut self, session: &Session, activity_start: Millis) {
        self.add_queue_time("spark", session.compute_queue_time());
        // A starter pool starts before the notebook, and that time is not part of the run.
        let application_start = session.application_start.max(activity_start);
        let livy_to_app = application_start - session.start.max(activity_start);
        add_durations(
            &mut self.spark_phases,
            [("queued", session.compute_queue_time()), ("livy_to_app", livy_to_app)],
        );
        if let Some(first_job) = session.jobs.first() {
            let (mut gap_time, mut last_job_end) = (0, first_job.start);
            for job in &session.jobs {
                gap_time += (job.start - last_job_end).max(0);
                last_job_end = last_job_end.max(job.end);
            }
            let phases = [
                ("boot", first_job.start - application_start),
                ("jobs", last_job_end - first_job.start - gap_time),
                ("gaps", gap_time),
                ("teardown", session.end - last_job_end),
            ];
            add_durations(&mut self.spark_phases, phases);
        }
        let measured_seconds = to_seconds(session.end - session.application_start);
        self.core_usage.measured += measured_seconds;
        self.core_usage.efficient += measured_seconds * session.efficiency;
        self.core_usage.idle += to_seconds(session.compute_executor_idle_time());
    }

    fn add_queue_time(&mut self, queue: &'static str, queue_time: Millis) {
        self.queued.entry(queue).or_default().push(to_seconds(queue_time));
    }
}

fn list_executed_activities(run: &Run) -> impl Iterator<Item = &Activity> {
    run.activities.iter().filter(|activity| !matches!(activity.output, ActivityOutput::Inactive))
}

fn add_durations<const N: usize>(
    totals: &mut BTreeMap<&'static str, f64>,
    parts: [(&'static str, Millis); N],
) {
    for (key, duration) in parts {
        *totals.entry(key).or_default() += to_seconds(duration);
    }
}
