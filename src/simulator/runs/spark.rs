//! Generates the Livy sessions that a run creates and shares.

use std::sync::Arc;

use super::generate::TimingModel;
use super::{Activity, ActivityOutput, Session, SparkOutput, Status};
use crate::simulator::tenant::{CauseKind, SparkOptions, Step};
use crate::simulator::time::{MINUTE, Millis, SECOND, truncate_to_seconds};

const SUBMISSION_DELAY: Millis = 2 * SECOND;
const STARTER_POOL_LEAD_TIME: Millis = 4 * MINUTE;
const TEARDOWN: Millis = 5 * SECOND;
const SHARED_SESSION_IDLE_TIMEOUT: Millis = 2 * MINUTE;
const ACTIVITY_END_DELAY: Millis = 12 * SECOND;
/// A notebook's job intervals, in percent of its work: two that overlap, a gap, and a third.
const JOB_INTERVALS: [(Millis, Millis); 3] = [(0, 40), (30, 62), (66, 100)];

/// A high-concurrency session to which later notebooks may attach.
struct SharedSession {
    tag: Arc<str>,
    worker: u32,
    session_index: usize,
    created_at: Millis,
    ready_at: Millis,
}

#[derive(Default)]
pub struct SessionPool {
    sessions: Vec<Session>,
    shared_sessions: Vec<SharedSession>,
}

impl SessionPool {
    /// Simulates a notebook or Spark job, and returns its end time and output.
    pub fn simulate_activity(
        &mut self,
        timing: &mut TimingModel,
        (step, options): (&Step, &SparkOptions),
        start: Millis,
        worker: u32,
        status: Status,
    ) -> (Millis, ActivityOutput) {
        let (item, tag) = (options.item, options.tag.clone());
        let requested_at = start + timing.sample_duration(SUBMISSION_DELAY);
        if options.is_rejected {
            let output = SparkOutput { item, session: None, is_attached: false, tag };
            return (requested_at + ACTIVITY_END_DELAY, ActivityOutput::Spark(output));
        }
        let shared_session = self.shared_sessions.iter().rfind(|shared_session| {
            let is_active = (shared_session.created_at
                ..self.sessions[shared_session.session_index].end)
                .contains(&start);
            is_active
                && shared_session.worker == worker
                && Some(&shared_session.tag) == tag.as_ref()
        });
        let reused_session =
            shared_session.filter(|_| !timing.has_cause(CauseKind::LostReuse, step));
        let is_attached = reused_session.is_some();
        let (index, ready_at) = match reused_session {
            Some(shared_session) => {
                (shared_session.session_index, shared_session.ready_at.max(requested_at))
            }
            None => {
                let (session_index, ready_at) =
                    (self.sessions.len(), self.create_session(timing, step, options, requested_at));
                let build_shared_session =
                    |tag| SharedSession { tag, worker, session_index, created_at: start, ready_at };
                self.shared_sessions.extend(tag.clone().map(build_shared_session));
                (session_index, ready_at)
            }
        };

        let (session, work_duration) =
            (&mut self.sessions[index], timing.sample_work_duration(step));
        if !options.should_skip_jobs {
            let compute_job_time = |percent| ready_at + work_duration * percent / 100;
            session.jobs.extend(JOB_INTERVALS.map(|(start_percent, end_percent)| {
                compute_job_time(start_percent)..compute_job_time(end_percent)
            }));
        }
        let end = ready_at + work_duration + timing.sample_duration(ACTIVITY_END_DELAY);
        if session.is_shared {
            session.end = session.end.max(end + SHARED_SESSION_IDLE_TIMEOUT);
        } else {
            session.end = end.min(ready_at + work_duration + timing.sample_duration(TEARDOWN));
            session.status = status;
        }
        (end, ActivityOutput::Spark(SparkOutput { item, session: Some(index), is_attached, tag }))
    }

    /// Returns the sessions. `activities` must be in their final order, because indexes are stored.
    pub fn into_sessions(mut self, activities: &[Activity]) -> Vec<Session> {
        for (activity_index, activity) in activities.iter().enumerate() {
            if let ActivityOutput::Spark(SparkOutput {
                session: Some(index),
                is_attached: false,
                ..
            }) = activity.output
            {
                self.sessions[index].creator_index = activity_index;
                self.sessions[index].jobs.sort_by_key(|job| job.start);
            }
        }
        self.sessions
    }

    /// Creates a session, and returns the time at which it can run its first job.
    fn create_session(
        &mut self,
        timing: &mut TimingModel,
        step: &Step,
        options: &SparkOptions,
        requested_at: Millis,
    ) -> Millis {
        let added_queue_time = timing.sum_injected_delay(CauseKind::SparkQueue, &step.name);
        let queue_time =
            truncate_to_seconds(timing.sample_duration(step.queue_time) + added_queue_time);
        let startup_time = timing.sample_duration(options.startup);
        let added_startup_time = timing.sum_injected_delay(CauseKind::SparkStartup, &step.name);
        let submitted_at =
            requested_at - if options.has_starter_pool { STARTER_POOL_LEAD_TIME } else { 0 };
        self.sessions.push(Session {
            item: options.item,
            creator_index: 0,
            is_shared: options.tag.is_some(),
            status: Status::Completed,
            submitted_at,
            start: submitted_at + queue_time,
            application_start: submitted_at
                + queue_time
                + startup_time * 2 / 5
                + added_startup_time,
            jobs: Vec::new(),
            end: submitted_at,
            efficiency: timing.rng.sample_range(0.86, 0.95),
        });
        requested_at + queue_time + startup_time + added_startup_time
    }
}
