//! The phases of a Livy session.

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;
use strum::IntoEnumIterator;

use super::Coverage;
use crate::model::{Interval, Seconds, Session, SparkJob, SparkPhase};

/// Gaps between jobs up to this length are Spark's scheduling latency, and are not listed.
const MAX_UNLISTED_GAP: Seconds = Seconds::new(1);

/// The duration of each phase of a session. It is `None` if the phase's start or end is unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SparkPhases {
    queued: Option<Seconds>,
    livy_to_app: Option<Seconds>,
    boot: Option<Seconds>,
    jobs: Option<Seconds>,
    gaps: Option<Seconds>,
    teardown: Option<Seconds>,
    /// From the session's submission to its end.
    #[serde(skip)]
    pub total: Option<Seconds>,
    /// The gaps between jobs that exceed `MAX_UNLISTED_GAP`, in ascending order.
    #[serde(skip)]
    pub long_gaps: Vec<Interval>,
}

impl SparkPhases {
    /// The duration of `phase`.
    pub fn get_duration(&self, phase: SparkPhase) -> Option<Seconds> {
        match phase {
            SparkPhase::Queued => self.queued,
            SparkPhase::LivyToApp => self.livy_to_app,
            SparkPhase::Boot => self.boot,
            SparkPhase::Jobs => self.jobs,
            SparkPhase::Gaps => self.gaps,
            SparkPhase::Teardown => self.teardown,
        }
    }

    /// The phases with a known duration, in order.
    pub fn iter_known(&self) -> impl Iterator<Item = (SparkPhase, Seconds)> {
        SparkPhase::iter().filter_map(|phase| Some((phase, self.get_duration(phase)?)))
    }

    /// The part of `total` that is in no known phase.
    pub fn compute_remainder(&self) -> Option<Seconds> {
        Some(self.total? - self.iter_known().map(|(_, time)| time).sum())
    }
}

/// The phases of `session` from `first_use` on. A starter pool's session starts before its use.
pub fn compute_spark_phases(session: &Session, first_use: Timestamp) -> SparkPhases {
    let phases = compute_spark_phases_within(session, Interval::from_start(first_use));
    // The queue's length is known even when its start is not.
    SparkPhases { queued: phases.queued.or(session.queued), ..phases }
}

/// The phases of `session` clipped to `window`, such as one notebook's interval in a shared
/// session.
pub fn compute_spark_phases_within(session: &Session, window: Interval) -> SparkPhases {
    let clip_interval = |interval: Interval| interval.intersect(window);
    let measure_interval = |start: Option<Timestamp>, end: Option<Timestamp>| {
        Some(clip_interval(Interval::new(start?, end?)).map_or(Seconds::ZERO, Interval::duration))
    };
    let application = session.application.as_ref();
    let (app_start, app_end) = application.map_or((None, None), |app| (app.start, app.end));
    let jobs = application.and_then(|app| list_job_intervals(app.jobs.as_deref()?, app_end));
    let first_job_start = jobs.iter().flatten().map(|job| job.start).min();
    let last_job_end = jobs.iter().flatten().map(|job| job.end).max();

    let job_coverage = jobs.map(Coverage::from_iter);
    let job_intervals = job_coverage.iter().flat_map(Coverage::intervals);
    let gaps = job_intervals
        .tuple_windows()
        .filter_map(|(a, b)| clip_interval(Interval::new(a.end, b.start)));
    let job_time = job_coverage.as_ref().map(|job_coverage| job_coverage.measure_overlap(window));
    let queue_end = session
        .submitted
        .zip(session.queued)
        .map(|(submitted_at, queue_duration)| submitted_at + queue_duration);
    SparkPhases {
        queued: measure_interval(session.submitted, queue_end),
        livy_to_app: measure_interval(session.start, app_start),
        boot: measure_interval(app_start, first_job_start),
        jobs: job_time,
        gaps: job_time.map(|job_time| {
            measure_interval(first_job_start, last_job_end).unwrap_or_default() - job_time
        }),
        teardown: measure_interval(last_job_end, app_end),
        total: measure_interval(session.submitted.or(session.start), session.end.or(app_end)),
        long_gaps: gaps.filter(|gap| gap.duration() > MAX_UNLISTED_GAP).collect(),
    }
}

/// The intervals of `jobs`; `None` if there are jobs and none has a start. A job without an end
/// extends to `app_end`.
fn list_job_intervals(jobs: &[SparkJob], app_end: Option<Timestamp>) -> Option<Vec<Interval>> {
    let get_interval = |job: &SparkJob| {
        let start = job.start?;
        Some(Interval::new(start, job.end.or(app_end).unwrap_or(start)))
    };
    let intervals: Vec<_> = jobs.iter().filter_map(get_interval).collect();
    (jobs.is_empty() || !intervals.is_empty()).then_some(intervals)
}
