//! Spark activities whose session or history is unavailable.

use fabric_latency_exporter::analysis::breakdown::summarise_run;
use fabric_latency_exporter::analysis::regression::{Measure, RegressionCause, RegressionPeriod};
use fabric_latency_exporter::model::policy::CostRates;
use fabric_latency_exporter::model::{
    Activity, IngestState, Layer, PipelineKey, Run, RunDetail, Seconds, Session, SessionSharing,
    SparkJob, SparkOutput, StoredRun,
};

use super::builders::*;

/// The `queued`, `startup`, `work` and `unknown` layers of a run from 0 to 1,000 s.
fn get_layers(rows: Vec<Activity>, session: Option<Session>) -> [Option<Seconds>; 4] {
    let layers = summarise_run(
        Some(&build_manual_run(0, 1000)),
        &build_detail(rows, session),
        &CostRates::default(),
    )
    .layers;
    assert_eq!(layers.sum_known(), Seconds::new(1000));
    [layers.queued, layers.startup, layers.work, layers.unknown]
}

fn to_stored_run((run, detail): (Run, RunDetail)) -> StoredRun {
    let summary = Some(summarise_run(Some(&run), &detail, &CostRates::default()));
    let (key, ingest_state) = (PipelineKey(1), IngestState::DetailStored);
    StoredRun { run, key, ingest_state, is_counted: true, awaits_schedule: false, summary }
}

/// The seconds in each part of a run: a Wait, a Script, then a notebook with 60 s of start-up.
#[derive(Clone, Copy)]
struct RunTimings {
    wait: i64,
    script: i64,
    queued: i64,
    work: i64,
    has_session: bool,
    has_history: bool,
}

const BASELINE: RunTimings = RunTimings {
    wait: 10,
    script: 100,
    queued: 20,
    work: 200,
    has_session: true,
    has_history: true,
};
const NO_SESSION: RunTimings = RunTimings { has_session: false, ..BASELINE };
const NO_HISTORY: RunTimings = RunTimings { has_history: false, ..BASELINE };

fn build_run(day: i64, timings: RunTimings) -> (Run, RunDetail) {
    let start = day * DAY;
    let submitted_at = start + timings.wait + timings.script;
    let startup_end = submitted_at + timings.queued + 60;
    let end = startup_end + timings.work;
    let rows = [
        build_activity("Pause", "Wait", start, start + timings.wait),
        build_activity("Merge", "Script", start + timings.wait, submitted_at),
        build_notebook("Allocate", submitted_at, end, build_spark_output(1, None)),
    ];
    let mut session = build_session(
        1,
        submitted_at,
        timings.queued,
        (startup_end - 30, end),
        &[(startup_end, end)],
    );
    session.application.take_if(|_| !timings.has_history);
    (build_manual_run(start, end), build_detail(rows, timings.has_session.then_some(session)))
}

/// Ten runs of `timings_before`, then `after_count` runs of `timings_after`.
fn build_history(
    timings_before: RunTimings,
    timings_after: RunTimings,
    after_count: i64,
) -> Vec<(Run, RunDetail)> {
    (0..10 + after_count)
        .map(|day| build_run(day, if day < 10 { timings_before } else { timings_after }))
        .collect()
}

#[test]
fn spark_activity_without_readable_session_is_unknown() {
    for row in [
        build_notebook("Allocate", 0, 1000, build_spark_output(1, None)),
        build_notebook("Allocate", 0, 1000, SparkOutput::default()),
        build_notebook(
            "Allocate",
            0,
            1000,
            SparkOutput { rejected: true, ..build_spark_output(1, None) },
        ),
        build_activity("Allocate", "FabricSparkJobDefinition", 0, 1000),
    ] {
        assert_eq!(get_layers(vec![row], None), [None, None, None, to_seconds(1000)]);
    }
}

#[test]
fn partly_readable_session_keeps_known_layers() {
    let build_complete_session = || build_session(1, 10, 100, (150, 1000), &[(200, 990)]);
    let compute_layers = |session| {
        get_layers(vec![build_notebook("Allocate", 0, 1000, build_spark_output(1, None))], session)
    };
    let session_without_history = Session { application: None, ..build_complete_session() };
    assert_eq!(
        compute_layers(Some(session_without_history)),
        [to_seconds(100), to_seconds(10), None, to_seconds(890)]
    );

    // Start-up ends at most 300 s after the application's start.
    for jobs in [None, Some(vec![SparkJob { start: None, end: None }])] {
        let mut session = build_complete_session();
        session.application.as_mut().unwrap().jobs = jobs;
        assert_eq!(compute_layers(Some(session)), [100, 50, 550, 300].map(to_seconds));
    }

    let session_without_queue = Session { queued: None, ..build_complete_session() };
    assert_eq!(
        compute_layers(Some(session_without_queue)),
        [None, to_seconds(90), to_seconds(800), to_seconds(110)]
    );
    let unstarted_session = Session {
        queued: None,
        start: None,
        application_id: None,
        application: None,
        ..build_complete_session()
    };
    assert_eq!(compute_layers(Some(unstarted_session)), [None, None, None, to_seconds(1000)]);
}

#[test]
fn concurrent_work_and_attached_notebooks_stay_known() {
    let rows = vec![
        build_notebook("Open", 0, 600, build_spark_output(1, Some(SessionSharing::Created))),
        build_activity("Merge", "Script", 0, 250),
        build_notebook("Attach", 600, 1000, build_spark_output(1, Some(SessionSharing::Attached))),
    ];
    assert_eq!(get_layers(rows, None), [None, None, to_seconds(650), to_seconds(350)]);
}

#[test]
fn detector_names_layer_only_if_its_growth_is_known() {
    let long_queue = RunTimings { queued: 1800, ..BASELINE };
    for (index, (timings_before, timings_after, expected_layer, expected_activity)) in [
        (BASELINE, RunTimings { queued: 1800, ..NO_SESSION }, None, "Allocate"),
        (NO_SESSION, RunTimings { queued: 1800, ..NO_SESSION }, None, "Allocate"),
        (BASELINE, RunTimings { queued: 900, wait: 400, ..NO_SESSION }, None, "Allocate"),
        (
            RunTimings { queued: 1800, ..NO_SESSION },
            RunTimings { work: 900, ..long_queue },
            None,
            "Allocate",
        ),
        (NO_HISTORY, RunTimings { queued: 200, ..NO_HISTORY }, Some(Layer::Queued), "Allocate"),
        (NO_SESSION, RunTimings { script: 250, ..NO_SESSION }, Some(Layer::Work), "Merge"),
    ]
    .into_iter()
    .enumerate()
    {
        let runs: Vec<_> = build_history(timings_before, timings_after, 5)
            .into_iter()
            .map(to_stored_run)
            .collect();
        let period =
            RegressionPeriod { since: to_timestamp(10 * DAY), opened: to_timestamp(15 * DAY) };
        let cause = RegressionCause::from_runs(Measure::Duration, period, &runs);
        let activity = cause.activity.as_ref().map(|growth| &*growth.name);
        assert_eq!((cause.layer, activity), (expected_layer, Some(expected_activity)), "{index}");
    }
}

#[test]
fn detector_does_not_attribute_growth_to_work_in_legacy_summaries() {
    let history = build_history(BASELINE, RunTimings { queued: 1800, ..NO_SESSION }, 5);
    let mut runs: Vec<_> = history.into_iter().map(to_stored_run).collect();
    for summary in runs.iter_mut().filter_map(|stored_run| stored_run.summary.as_mut()) {
        let unknown_time = summary.layers.unknown.replace(Seconds::ZERO).unwrap();
        summary.layers.work = summary.layers.work.map(|work_time| work_time + unknown_time);
        summary.activities.iter_mut().for_each(|totals| totals.unknown = None);
    }
    let period = RegressionPeriod { since: to_timestamp(10 * DAY), opened: to_timestamp(15 * DAY) };
    assert_eq!(RegressionCause::from_runs(Measure::Duration, period, &runs).layer, None);
}

#[test]
fn growth_in_unknown_time_has_unknown_root_cause_layer() {
    let slow_timings = RunTimings { queued: 1800, ..NO_SESSION };
    let run_data = build_latest_run_data(build_history(BASELINE, slow_timings, 1));
    let view = build_run_view(&run_data);
    assert_eq!(view.verdict.layer, Some(Layer::Unknown));
    assert_eq!(view.verdict.activity.as_deref(), Some("Allocate"));
    assert!(view.answers[3].text.starts_with("Unknown for 34m 20s"), "{:?}", view.answers);
    let stored_run = to_stored_run(build_run(10, RunTimings { wait: 100, ..slow_timings }));
    assert_eq!(run_data.context.baseline.find_grown_layer(&stored_run), Some(Layer::Unknown));

    // The queue is as long as in the earlier runs, whose sessions were not read.
    let long_work_timings = RunTimings { queued: 1800, work: 900, ..BASELINE };
    let root_cause =
        build_run_view(&build_latest_run_data(build_history(slow_timings, long_work_timings, 1)))
            .verdict;
    assert_eq!(root_cause.layer, Some(Layer::Unknown), "{}", root_cause.sentence);
}

#[test]
fn partly_known_layer_is_shown_as_lower_bound() {
    let mut session = build_session(1, 0, 600, (640, 2000), &[]);
    session.application.as_mut().unwrap().jobs = None;
    let detail =
        build_detail([build_notebook("Allocate", 0, 1000, build_spark_output(1, None))], [session]);
    let answer =
        build_run_view(&build_run_data(build_manual_run(0, 1000), detail)).answers.remove(3).text;
    assert!(answer.starts_with("Mostly queueing, 10m 00s; start-up, at least 40s"), "{answer}");
}

#[test]
fn unknown_time_in_child_run_is_unknown_in_parent_root_cause() {
    let parent_detail = build_detail([build_activity("Run child", "InvokePipeline", 0, 2200)], []);
    let mut parent_data = build_run_data(build_manual_run(0, 2200), parent_detail);
    let (child_run, child_detail) = build_run(0, RunTimings { queued: 1800, ..NO_SESSION });
    parent_data.children.push(("Run child".into(), build_run_data(child_run, child_detail)));
    let root_cause = build_run_view(&parent_data).verdict;
    assert_eq!(
        (root_cause.layer, root_cause.via),
        (Some(Layer::Unknown), vec!["Run child".to_owned()])
    );
}
