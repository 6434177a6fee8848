//! One activity row with a resolved end, split into queueing, start-up and work.

use itertools::Itertools;
use jiff::Timestamp;

use super::{ActivityState, Segment};
use crate::model::{
    Activity, ActivityKind, ActivitySource, Interval, RunDetail, Seconds, Session, SparkOutput,
};

/// The maximum start-up time after the application's start. A notebook whose first job starts later
/// is executing cells that do not use Spark.
const MAX_BOOT_TIME: Seconds = Seconds::from_minutes(5);

/// An activity on its run's timeline.
#[derive(Clone, Copy, Debug)]
pub struct Execution<'a> {
    pub activity: &'a Activity,
    /// A row without an end extends to the last time at which the run was observed.
    pub interval: Interval,
    /// The attempt number, from 1.
    pub attempt: u32,
    /// When the previous attempt failed, if this is a retry.
    pub retry_after: Option<Timestamp>,
    /// Whether a later attempt followed.
    pub is_retried: bool,
    /// The Livy session that the activity created, if it could be read.
    pub created_session: Option<&'a Session>,
    origin: ActivitySource,
    /// Whether the activity was still running when it was read.
    is_running: bool,
}

impl<'a> Execution<'a> {
    pub(super) fn new(
        activity: &'a Activity,
        detail: &'a RunDetail,
        default_end: Timestamp,
    ) -> Self {
        let created_session = activity.get_created_session().and_then(|id| detail.find_session(id));
        Self {
            activity,
            interval: Interval::new(activity.start, activity.end.unwrap_or(default_end)),
            attempt: 1,
            retry_after: None,
            is_retried: false,
            created_session,
            origin: detail.origin,
            is_running: activity.end.is_none() && detail.provisional_at.is_some(),
        }
    }

    pub fn name(&self) -> &'a str {
        &self.activity.name
    }

    pub fn kind(&self) -> ActivityKind {
        self.activity.kind()
    }

    pub fn duration(&self) -> Seconds {
        self.interval.duration()
    }

    /// The interval between the previous attempt and this one, if this is a retry.
    pub fn get_retry_wait(&self) -> Option<Interval> {
        Some(Interval::new(self.retry_after?, self.interval.start))
    }

    /// Splits `interval` into consecutive segments, each with one state.
    pub fn iter_segments(&self) -> impl Iterator<Item = Segment> + use<> {
        let Interval { start, end } = self.interval;
        let empty_interval = Interval::new(start, start);
        let (queue_state, activity_wait) = match self.activity.copy_output() {
            Some(copy) => (ActivityState::CopyQueue, copy.queue),
            None => (ActivityState::RuntimeQueue, self.activity.runtime_queue),
        };
        let activity_wait = Interval::new(start, start + activity_wait.unwrap_or_default());
        let spark_wait = self.get_spark_wait().unwrap_or(empty_interval);
        let startup_end = self.find_startup_end().unwrap_or(start);
        let [unknown_queue, unknown_boot] = [self.find_unknown_queue(), self.find_unknown_boot()]
            .map(|interval| interval.unwrap_or(empty_interval));
        let fixed_state = match (self.kind().is_work(), self.origin) {
            (false, _) => Some(ActivityState::Idle),
            (true, ActivitySource::ActivityLog) => Some(ActivityState::Unknown),
            (true, ActivitySource::Rest) => None,
        };
        let get_state = move |instant| match fixed_state {
            Some(state) => state,
            None if spark_wait.contains(instant) => ActivityState::SparkQueue,
            None if activity_wait.contains(instant) => queue_state,
            None if unknown_queue.contains(instant) || unknown_boot.contains(instant) => {
                ActivityState::Unknown
            }
            None if instant < startup_end => ActivityState::Starting,
            None => ActivityState::Working,
        };

        // `unknown_queue` starts at `start`, and `unknown_boot` at `startup_end`.
        let mut boundaries = [
            start,
            activity_wait.end,
            spark_wait.start,
            spark_wait.end,
            unknown_queue.end,
            startup_end,
            unknown_boot.end,
            end,
        ]
        .map(|boundary| boundary.clamp(start, end));
        boundaries.sort_unstable();
        boundaries.into_iter().dedup().tuple_windows().map(move |(start, end)| Segment {
            interval: Interval { start, end },
            state: get_state(start),
        })
    }

    /// The total time in `state`.
    pub fn sum_state_time(&self, state: ActivityState) -> Seconds {
        self.iter_segments()
            .filter(|segment| segment.state == state)
            .map(|segment| segment.interval.duration())
            .sum()
    }

    /// Whether the activity's output and its session report all of its queue time.
    pub fn is_queue_known(&self) -> bool {
        let has_copy_queue = self.kind() != ActivityKind::Copy
            || self.activity.copy_output().is_some_and(|copy| copy.queue.is_some());
        let has_session_queue = self.created_session.is_none() || self.get_spark_wait().is_some();
        self.is_session_known() && has_copy_queue && has_session_queue
    }

    /// Whether the state of a running Spark activity is unknown. Its session ID is only in its
    /// output, which Fabric returns when the activity ends.
    pub fn is_session_pending(&self) -> bool {
        self.is_running && self.kind().is_spark() && !self.is_session_known()
    }

    /// Whether the activity's session was read, or it needs none of its own.
    fn is_session_known(&self) -> bool {
        let needs_no_session =
            |spark: &SparkOutput| spark.is_rejected_submission() || spark.is_attached();
        self.origin == ActivitySource::Rest
            && (!self.kind().is_spark()
                || self.created_session.is_some()
                || self.activity.spark_output().is_some_and(needs_no_session))
    }

    /// Whether all start-up time can be separated from queueing and work.
    pub fn is_startup_known(&self) -> bool {
        // Only an activity that created a session can have unknown time, so others skip
        // `iter_segments`.
        self.is_session_known()
            && (self.created_session.is_none()
                || self.sum_state_time(ActivityState::Unknown) == Seconds::ZERO)
    }

    /// The interval that contains a Spark queue of unknown length or position: up to the session's
    /// start, or the entire activity if that is unknown too.
    fn find_unknown_queue(&self) -> Option<Interval> {
        let end = match self.created_session {
            Some(session) if self.get_spark_wait().is_none() => {
                session.start.or_else(|| session.application.as_ref()?.start)
            }
            None if !self.is_session_known() => None,
            _ => return None,
        };
        Some(Interval::new(self.interval.start, end.unwrap_or(Timestamp::MAX)))
    }

    /// The interval in which start-up ended, if the time of the first Spark job is unknown.
    fn find_unknown_boot(&self) -> Option<Interval> {
        let session = self.created_session?;
        let startup_end = self.find_startup_end();
        let latest_end = match &session.application {
            None if session.application_id.is_none() && startup_end.is_some() => return None,
            None => None,
            Some(application) => match application.jobs.as_deref() {
                Some([]) if startup_end.is_some() => return None,
                Some(jobs) if jobs.iter().any(|job| job.start.is_some()) => return None,
                _ => application.start.map(|start| start + MAX_BOOT_TIME),
            },
        };
        let start = startup_end.unwrap_or(self.interval.start);
        Some(Interval::new(start, latest_end.unwrap_or(Timestamp::MAX)))
    }

    fn get_spark_wait(&self) -> Option<Interval> {
        let session = self.created_session?;
        let submitted_at = session.submitted?;
        match session.queued {
            Some(queue_duration) => {
                Some(Interval::new(submitted_at, submitted_at + queue_duration))
            }
            None => self.is_awaiting_session().then(|| Interval::from_start(submitted_at)),
        }
    }

    /// The end of start-up, or its earliest possible end if the first job is unknown.
    fn find_startup_end(&self) -> Option<Timestamp> {
        if self.is_awaiting_session() {
            return Some(Timestamp::MAX);
        }
        let session = self.created_session?;
        let Some(application) = &session.application else { return session.start };
        let first_job = application.jobs.iter().flatten().find_map(|job| job.start);
        match (application.start, first_job) {
            (Some(start), Some(job)) => Some(job.min(start + MAX_BOOT_TIME)),
            (start, job) => start.or(job).or(session.start),
        }
    }

    fn is_awaiting_session(&self) -> bool {
        self.activity.end.is_none()
            && self.created_session.is_some_and(|session| !session.ended && session.start.is_none())
    }
}
