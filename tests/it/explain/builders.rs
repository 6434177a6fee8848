//! Builders for test runs. Times are seconds from 05:00:00 UTC on a Monday.

use fabric_latency_exporter::analysis::baseline::{Baseline, BaselineRuns};
use fabric_latency_exporter::analysis::breakdown::summarise_run;
use fabric_latency_exporter::model::policy::{CostRates, PipelineSettings};
use fabric_latency_exporter::model::{
    Activity, ActivityOutput, ActivityStatus, CopyOutput, Interval, LivyId, PipelineId, Run,
    RunDetail, RunId, RunStatus, Seconds, Session, SessionOrigin, SessionSharing, SparkApplication,
    SparkJob, SparkOutput, Trigger,
};
use fabric_latency_exporter::query::{RunData, RunView};
use jiff::Timestamp;
use uuid::Uuid;

pub fn to_timestamp(second: i64) -> Timestamp {
    let origin: Timestamp = "2026-10-05T05:00:00Z".parse().unwrap();
    Timestamp::from_second(origin.as_second() + second).unwrap()
}

pub fn to_interval(start: i64, end: i64) -> Interval {
    Interval::new(to_timestamp(start), to_timestamp(end))
}

pub fn to_seconds(seconds: u64) -> Option<Seconds> {
    Some(Seconds::new(seconds))
}

/// A completed manual run.
pub fn build_manual_run(start: i64, end: i64) -> Run {
    Run {
        id: RunId(Uuid::from_u64_pair(1, start.cast_unsigned())),
        pipeline: PipelineId(Uuid::from_u128(2)),
        status: RunStatus::Completed,
        trigger: Trigger::Manual,
        scheduled: None,
        start: Some(to_timestamp(start)),
        end: Some(to_timestamp(end)),
    }
}

pub fn build_scheduled_run(scheduled_at: i64, start: i64, end: i64) -> Run {
    Run {
        trigger: Trigger::Scheduled,
        scheduled: Some(to_timestamp(scheduled_at)),
        ..build_manual_run(start, end)
    }
}

pub fn build_activity(name: &str, activity_type: &str, start: i64, end: i64) -> Activity {
    Activity {
        name: name.into(),
        activity_type: activity_type.into(),
        status: ActivityStatus::Succeeded,
        start: to_timestamp(start),
        end: Some(to_timestamp(end)),
        iteration: None,
        retry: None,
        error_code: None,
        runtime_queue: None,
        wait_on_completion: None,
        output: None,
    }
}

pub fn mark_failed(activity: Activity) -> Activity {
    Activity { status: ActivityStatus::Failed, ..activity }
}

pub fn mark_running(activity: Activity) -> Activity {
    Activity { status: ActivityStatus::Active, end: None, ..activity }
}

pub fn with_iteration(number: i64, activity: Activity) -> Activity {
    Activity { iteration: Some(number.try_into().unwrap()), ..activity }
}

/// A Copy with four units by default, whose `copyDuration` equals its duration.
pub fn build_copy(name: &str, start: i64, end: i64, output: CopyOutput) -> Activity {
    let output = CopyOutput {
        duration: Some(to_interval(start, end).duration()),
        units: output.units.or(Some(4)),
        ..output
    };
    Activity {
        output: Some(Box::new(ActivityOutput::Copy(output))),
        ..build_activity(name, "Copy", start, end)
    }
}

pub fn build_queued_output(seconds: u64) -> CopyOutput {
    CopyOutput { queue: to_seconds(seconds), ..CopyOutput::default() }
}

pub fn build_spark_output(id: u128, sharing: Option<SessionSharing>) -> SparkOutput {
    SparkOutput { session: Some(LivyId(Uuid::from_u128(id))), sharing, ..SparkOutput::default() }
}

pub fn build_notebook(name: &str, start: i64, end: i64, output: SparkOutput) -> Activity {
    let output = Some(Box::new(ActivityOutput::Spark(output)));
    Activity { output, ..build_activity(name, "TridentNotebook", start, end) }
}

/// An ended session that started as it left the queue. `app_interval` is its application's start
/// and end.
pub fn build_session(
    id: u128,
    submitted_at: i64,
    queued_seconds: i64,
    app_interval: (i64, i64),
    jobs: &[(i64, i64)],
) -> Session {
    let build_job = |&(start, end): &(i64, i64)| SparkJob {
        start: Some(to_timestamp(start)),
        end: Some(to_timestamp(end)),
    };
    Session {
        id: LivyId(Uuid::from_u128(id)),
        item: None,
        origin: SessionOrigin::MaybePipeline,
        job_instance: None,
        ended: true,
        submitted: Some(to_timestamp(submitted_at)),
        start: Some(to_timestamp(submitted_at + queued_seconds)),
        end: Some(to_timestamp(app_interval.1)),
        queued: to_seconds(queued_seconds.cast_unsigned()),
        application_id: Some("application_1_0001".into()),
        application: Some(SparkApplication {
            attempt_id: None,
            attempts: 1,
            start: Some(to_timestamp(app_interval.0)),
            end: Some(to_timestamp(app_interval.1)),
            jobs: Some(jobs.iter().map(build_job).collect()),
        }),
        usage: None,
    }
}

pub fn build_detail(
    activities: impl IntoIterator<Item = Activity>,
    sessions: impl IntoIterator<Item = Session>,
) -> RunDetail {
    let mut detail = RunDetail {
        activities: activities.into_iter().collect(),
        sessions: sessions.into_iter().collect(),
        ..RunDetail::default()
    };
    detail.activities.sort_by_key(|row| (row.start, row.name.clone()));
    detail.sessions.sort_by_key(|session| session.id);
    detail
}

/// The example of `docs/definitions.md`: due at 05:00:00, and run from 05:02:00 to 05:20:00.
pub fn build_documented_run() -> (Run, RunDetail) {
    let activities = [
        build_activity("Lookup", "Lookup", 130, 160),
        build_activity("Each", "ForEach", 160, 600),
        build_copy("Copy A", 160, 400, build_queued_output(60)),
        build_copy("Copy B", 180, 600, build_queued_output(20)),
        build_activity("Wait", "Wait", 600, 780),
        build_notebook("Notebook", 780, 1190, build_spark_output(1, None)),
    ];
    let sessions = [build_session(1, 785, 100, (920, 1185), &[(1020, 1180)])];
    (build_scheduled_run(0, 120, 1200), build_detail(activities, sessions))
}

/// The data of a run without baseline, capacity readings or adjacent runs.
pub fn build_run_data(run: Run, detail: RunDetail) -> RunData {
    RunData { id: Some(run.id), run: Some(run), detail, ..RunData::default() }
}

/// The last of `runs`, with the others as its history.
pub fn build_latest_run_data(runs: impl IntoIterator<Item = (Run, RunDetail)>) -> RunData {
    let mut runs: Vec<_> = runs.into_iter().collect();
    let (run, detail) = runs.pop().unwrap();
    let history: Vec<_> = runs.iter().map(|(run, _)| *run).collect();
    let selection = BaselineRuns::select_for_run(&run, &history, &PipelineSettings::default(), &[]);
    let summaries: Vec<_> = (runs.iter().filter(|(run, _)| selection.runs.contains(run)))
        .map(|(run, detail)| summarise_run(Some(run), detail, &CostRates::default()))
        .collect();
    let mut run_data = build_run_data(run, detail);
    run_data.context.baseline = Baseline::new(&selection, &summaries);
    run_data
}

pub fn build_run_view(run_data: &RunData) -> RunView {
    RunView::new(run_data, &CostRates::default())
}

pub const DAY: i64 = 86_400;
