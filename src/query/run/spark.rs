//! The Spark sessions of a run.

use std::ops::Add;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;
use strum::IntoEnumIterator;

use super::select_largest;
use crate::analysis::breakdown::{
    Execution, SparkPhases, Timeline, compute_spark_phases, compute_spark_phases_within,
};
use crate::format::format_count;
use crate::model::{Interval, LivyId, Seconds, Session, SessionSharing, SparkPhase};

const MAX_SESSIONS: usize = 12;
const MAX_GAPS: usize = 8;
const MAX_SHARED_USES: usize = 10;

/// The Spark sessions of a run.
#[derive(Clone, Debug, Serialize)]
pub struct SparkView {
    /// The number of notebook and Spark job executions.
    pub activities: usize,
    /// How many of `activities` report a session ID.
    pub activities_with_session: usize,
    /// How many of `activities` the capacity rejected before a session was created.
    pub rejected_activities: usize,
    pub session_count: usize,
    /// How many of `activities` created a high-concurrency session.
    pub hc_created: usize,
    /// How many of `activities` attached to a high-concurrency session.
    pub hc_attached: usize,
    /// Each phase, summed over the sessions for which it is known.
    pub phases: Vec<PhaseTime>,
    /// The share of executor cores that ran tasks, over the sessions with usage data.
    pub core_efficiency: Option<f64>,
    /// The executor idle time of the sessions with usage data.
    pub executor_idle_seconds: Option<Seconds>,
    /// The longest sessions that were fetched, sorted by start time.
    pub sessions: Vec<SessionView>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct PhaseTime {
    pub phase: SparkPhase,
    pub seconds: Option<Seconds>,
}

/// One Livy session.
#[derive(Clone, Debug, Serialize)]
pub struct SessionView {
    pub id: LivyId,
    /// The first activity that used the session.
    pub activity: String,
    /// From submission to end.
    pub seconds: Option<Seconds>,
    /// All six phases, in order.
    pub phases: Vec<PhaseTime>,
    /// The part of `seconds` that no known phase accounts for.
    pub remainder_seconds: Option<Seconds>,
    /// The number of Spark jobs.
    pub jobs: Option<usize>,
    /// The longest gaps of more than one second between jobs, in time order.
    pub gaps: Vec<Interval>,
    /// The share of executor cores that ran tasks.
    pub core_efficiency: Option<f64>,
    pub executor_idle_seconds: Option<Seconds>,
    /// For a shared session, its longest notebooks in time order.
    #[serde(rename = "turns")]
    pub shared_uses: Vec<SharedSessionUse>,
    /// Short reasons why `phases` is incomplete.
    pub notes: Vec<&'static str>,
}

/// One notebook's use of a shared session. Spark does not attribute jobs to notebooks, so they are
/// matched by time.
#[derive(Clone, Debug, Serialize)]
pub struct SharedSessionUse {
    pub activity: String,
    /// Whether the notebook created the session or attached to it.
    pub sharing: Option<SessionSharing>,
    pub seconds: Seconds,
    /// The part of `seconds` in which the session ran a job.
    pub jobs_seconds: Option<Seconds>,
    /// The part of `seconds` between jobs.
    pub gaps_seconds: Option<Seconds>,
}

/// A session and the executions that used it, sorted by start time.
struct SessionExecutions<'a> {
    session: &'a Session,
    executions: Vec<&'a Execution<'a>>,
    phases: SparkPhases,
    predates_first_use: bool,
}

impl SparkView {
    pub(super) fn new(timeline: &Timeline) -> Option<Self> {
        let activities = timeline
            .executions
            .iter()
            .filter(|execution| execution.kind().is_spark())
            .collect_vec();
        let run_start = timeline.window.or(timeline.span).filter(|_| !activities.is_empty())?.start;
        let count_sharing = |expected| {
            activities.iter().filter(|execution| get_sharing(execution) == Some(expected)).count()
        };
        let executions_by_session = (activities.iter())
            .filter_map(|&execution| Some((execution.activity.spark_output()?.session?, execution)))
            .into_group_map();
        let session_count = executions_by_session.len();
        let activities_with_session = executions_by_session.values().map(Vec::len).sum();
        let outputs = activities.iter().filter_map(|execution| execution.activity.spark_output());
        let rejected_activities = outputs.filter(|spark| spark.is_rejected_submission()).count();
        let session_uses = executions_by_session
            .into_iter()
            .filter_map(|(id, executions)| {
                Some(SessionExecutions::new(
                    timeline.detail.find_session(id)?,
                    executions,
                    run_start,
                ))
            })
            .sorted_by_key(|entry| {
                (entry.executions.first().map(|execution| execution.interval), entry.session.id)
            })
            .collect_vec();

        let iter_usages = || session_uses.iter().filter_map(|entry| entry.session.usage);
        let busy_time: Seconds =
            iter_usages().map(|usage| usage.duration.mul_f64(usage.efficiency)).sum();
        Some(Self {
            activities: activities.len(),
            activities_with_session,
            rejected_activities,
            session_count,
            hc_created: count_sharing(SessionSharing::Created),
            hc_attached: count_sharing(SessionSharing::Attached),
            phases: collect_phase_times(|phase| {
                session_uses
                    .iter()
                    .filter_map(|session_use| session_use.phases.get_duration(phase))
                    .reduce(Add::add)
            }),
            core_efficiency: busy_time.divide_by(iter_usages().map(|usage| usage.duration).sum()),
            executor_idle_seconds: iter_usages().map(|usage| usage.idle).reduce(Add::add),
            sessions: select_largest(session_uses, MAX_SESSIONS, |session_use| {
                session_use.phases.total
            })
            .iter()
            .map(SessionExecutions::to_view)
            .collect(),
        })
    }

    /// `2 sessions for 3 activities`, followed by the activities that name no session.
    pub fn describe_session_use(&self) -> String {
        let sessionless_count =
            self.activities - self.activities_with_session - self.rejected_activities;
        let sessions = format!("{} for ", format_count(self.session_count, "session"));
        let clauses = [
            (sessions.as_str(), self.activities_with_session, ""),
            ("", self.rejected_activities, " rejected by the capacity"),
            ("", sessionless_count, " with no session id"),
        ];
        (clauses.into_iter().filter(|&(_, activity_count, _)| activity_count > 0))
            .map(|(prefix, activity_count, suffix)| {
                format!("{prefix}{}{suffix}", format_count(activity_count, "activity"))
            })
            .join("; ")
    }
}

impl<'a> SessionExecutions<'a> {
    fn new(session: &'a Session, executions: Vec<&'a Execution<'a>>, run_start: Timestamp) -> Self {
        let app_start = session.application.as_ref().and_then(|application| application.start);
        let first_use = executions.first().map_or(run_start, |execution| execution.interval.start);
        let predates_first_use =
            session.start.into_iter().chain(app_start).any(|start| start < first_use);
        Self {
            session,
            executions,
            phases: compute_spark_phases(session, first_use),
            predates_first_use,
        }
    }

    fn to_view(&self) -> SessionView {
        let Self { session, executions, phases, .. } = self;
        let build_shared_use = |execution: &Execution| {
            let own_phases = compute_spark_phases_within(session, execution.interval);
            SharedSessionUse {
                activity: execution.name().into(),
                sharing: get_sharing(execution),
                seconds: execution.duration(),
                jobs_seconds: own_phases.get_duration(SparkPhase::Jobs),
                gaps_seconds: own_phases.get_duration(SparkPhase::Gaps),
            }
        };
        let is_shared = executions.iter().any(|execution| get_sharing(execution).is_some())
            || executions.len() > 1;
        let longest_executions = select_largest(
            executions.clone(),
            if is_shared { MAX_SHARED_USES } else { 0 },
            |execution| execution.duration(),
        );
        SessionView {
            id: session.id,
            activity: executions.first().map_or_default(|execution| execution.name().into()),
            seconds: phases.total,
            phases: collect_phase_times(|phase| phases.get_duration(phase)),
            remainder_seconds: phases.compute_remainder(),
            jobs: session
                .application
                .as_ref()
                .and_then(|application| application.jobs.as_ref())
                .map(Vec::len),
            gaps: select_largest(phases.long_gaps.clone(), MAX_GAPS, |gap| gap.duration()),
            core_efficiency: session.usage.map(|usage| usage.efficiency),
            executor_idle_seconds: session.usage.map(|usage| usage.idle),
            shared_uses: longest_executions.into_iter().map(build_shared_use).collect(),
            notes: self.build_notes(),
        }
    }

    fn build_notes(&self) -> Vec<&'static str> {
        let application = self.session.application.as_ref();
        let history = match application.map(|application| application.jobs.as_deref()) {
            None if self.session.application_id.is_none() => Some("no Spark application"),
            None => Some("not in the History Server"),
            Some(None) => Some("its jobs could not be read"),
            Some(Some([])) => Some("no Spark jobs"),
            Some(Some(_)) => {
                self.phases.get_duration(SparkPhase::Jobs).is_none().then_some("jobs without times")
            }
        };
        let notes = [
            history,
            application
                .filter(|application| application.attempts > 1)
                .map(|_| "the last of several attempts"),
            self.predates_first_use.then_some(
                "started before its first notebook; measured from that notebook's start",
            ),
            (!self.session.ended).then_some("still running when it was fetched"),
        ];
        notes.into_iter().flatten().collect()
    }
}

fn get_sharing(execution: &Execution) -> Option<SessionSharing> {
    execution.activity.spark_output()?.get_session_sharing()
}

fn collect_phase_times(get_seconds: impl Fn(SparkPhase) -> Option<Seconds>) -> Vec<PhaseTime> {
    SparkPhase::iter().map(|phase| PhaseTime { phase, seconds: get_seconds(phase) }).collect()
}
