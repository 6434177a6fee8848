//! The worked examples of `docs/definitions.md`, and the edge cases of each rule.

use fabric_latency_exporter::analysis::breakdown::{
    Timeline, WorkspaceLimit, compute_concurrency, compute_spark_phases,
    compute_spark_phases_within, group_iterations, infer_parents, summarise_run,
};
use fabric_latency_exporter::model::policy::CostRates;
use fabric_latency_exporter::model::{
    ActivitySource, CopyOutput, CuSeconds, Layers, Run, RunDetail, RunStatus, RunSummary, Seconds,
    Session, SessionSharing, SparkJob, SparkPhase,
};
use strum::IntoEnumIterator;

use super::builders::*;

fn build_summary(run: &Run, detail: &RunDetail) -> RunSummary {
    summarise_run(Some(run), detail, &CostRates::default())
}

fn list_phases(session: &Session) -> Vec<Option<Seconds>> {
    SparkPhase::iter()
        .map(|phase| compute_spark_phases(session, jiff::Timestamp::MIN).get_duration(phase))
        .collect()
}

#[test]
fn documented_run_has_expected_layers_and_critical_path() {
    let (run, detail) = build_documented_run();
    let summary = build_summary(&run, &detail);
    let expected = Layers {
        start_delay: None,
        queued: to_seconds(140),
        startup: to_seconds(140),
        work: to_seconds(600),
        idle: to_seconds(180),
        overhead: to_seconds(20),
        unknown: to_seconds(0),
    };
    assert_eq!(summary.layers, expected);
    assert_eq!(run.start_delay(), to_seconds(120));
    assert_eq!(summary.compute_idle_share(), Some(180.0 / 1060.0));
    assert_eq!(summary.compute_queued, to_seconds(100));
    assert!(summary.startup_known);

    let timeline = Timeline::new(Some(&run), &detail);
    let path: Vec<_> = timeline.find_critical_path().iter().map(|step| step.name()).collect();
    assert_eq!(path, ["Lookup", "Copy B", "Wait", "Notebook"]);
}

#[test]
fn documented_session_has_expected_phases() {
    let jobs = [(239, 260), (250, 270), (286, 300), (301, 312)];
    let session =
        Session { end: Some(to_timestamp(408)), ..build_session(1, 0, 101, (132, 387), &jobs) };
    assert_eq!(list_phases(&session), [101, 31, 107, 56, 17, 75].map(to_seconds));
    assert_eq!(
        compute_spark_phases(&session, jiff::Timestamp::MIN).compute_remainder(),
        to_seconds(21)
    );
    assert_eq!(
        compute_spark_phases(&session, jiff::Timestamp::MIN).long_gaps,
        [to_interval(270, 286)]
    );

    let clipped_phases = compute_spark_phases_within(&session, to_interval(265, 290));
    assert_eq!(
        (
            clipped_phases.get_duration(SparkPhase::Jobs),
            clipped_phases.get_duration(SparkPhase::Gaps)
        ),
        (to_seconds(9), to_seconds(16))
    );
}

#[test]
fn hundred_short_copies_cost_36000_cu_seconds() {
    let copies = (0..100)
        .map(|index| build_copy("Copy", index * 10, index * 10 + 10, CopyOutput::default()));
    let cost = build_summary(&build_manual_run(0, 1000), &build_detail(copies, [])).cost;
    assert_eq!(cost.data_movement, Some(CuSeconds(36_000.0)));
    assert_eq!(cost.rounding_waste, Some(CuSeconds(30_000.0)));
    assert_eq!(cost.orchestration, CuSeconds(0.0));
}

#[test]
fn billed_time_below_actual_usage_has_no_rounding_waste() {
    let billed_output = CopyOutput { billed_unit_time: to_seconds(60), ..CopyOutput::default() };
    let rows = [build_copy("Copy", 0, 20, billed_output), build_activity("Wait", "Wait", 20, 30)];
    let cost = build_summary(&build_manual_run(0, 30), &build_detail(rows, [])).cost;
    assert_eq!(cost.data_movement, Some(CuSeconds(90.0)));
    assert_eq!(cost.rounding_waste, Some(CuSeconds(0.0)));
    assert!((cost.orchestration.0 - 20.16).abs() < 1e-9);
}

#[test]
fn session_without_jobs_or_history_has_partial_phases() {
    let mut session = build_session(1, 0, 10, (30, 90), &[]);
    assert_eq!(
        list_phases(&session),
        [to_seconds(10), to_seconds(20), None, to_seconds(0), to_seconds(0), None]
    );
    session.application.as_mut().unwrap().jobs = Some(vec![SparkJob { start: None, end: None }]);
    assert_eq!(list_phases(&session), [to_seconds(10), to_seconds(20), None, None, None, None]);
    session.application = None;
    assert_eq!(list_phases(&session), [to_seconds(10), None, None, None, None, None]);
}

#[test]
fn startup_end_uses_best_available_timestamp() {
    let compute_startup = |sharing, session: Option<Session>| {
        let detail =
            build_detail([build_notebook("N", 0, 900, build_spark_output(1, sharing))], session);
        let summary = build_summary(&build_manual_run(0, 900), &detail);
        (summary.layers.startup, summary.startup_known)
    };
    let build_with_jobs = |jobs| build_session(1, 0, 10, (40, 900), jobs);
    assert_eq!(compute_startup(None, Some(build_with_jobs(&[(100, 200)]))), (to_seconds(90), true));
    assert_eq!(
        compute_startup(None, Some(build_with_jobs(&[(800, 850)]))),
        (to_seconds(330), true)
    );
    assert_eq!(compute_startup(None, Some(build_with_jobs(&[]))), (to_seconds(30), true));
    let session_without_history =
        Session { application: None, start: Some(to_timestamp(25)), ..build_with_jobs(&[]) };
    assert_eq!(compute_startup(None, Some(session_without_history)), (to_seconds(15), false));
    assert_eq!(compute_startup(None, None), (None, false));
    assert_eq!(
        compute_startup(Some(SessionSharing::Attached), Some(build_with_jobs(&[(100, 200)]))),
        (to_seconds(0), true)
    );
    let older_session = build_session(1, -240, 5, (-230, 900), &[(20, 800)]);
    assert_eq!(compute_startup(None, Some(older_session)), (to_seconds(20), true));
}

#[test]
fn row_without_end_extends_to_last_observation() {
    let mut detail = build_detail([mark_running(build_activity("Web", "WebActivity", 10, 0))], []);
    let compute_layers = |run: &Run, detail: &RunDetail| {
        let layers = build_summary(run, detail).layers;
        (layers.work, layers.overhead, layers.unknown)
    };
    assert_eq!(
        compute_layers(&build_manual_run(0, 100), &detail),
        (to_seconds(90), to_seconds(10), to_seconds(0))
    );

    detail.provisional_at = Some(to_timestamp(60));
    let active_run = Run { status: RunStatus::InProgress, end: None, ..build_manual_run(0, 0) };
    assert_eq!(
        compute_layers(&active_run, &detail),
        (to_seconds(50), to_seconds(10), to_seconds(0))
    );
    assert_eq!(
        compute_layers(&build_manual_run(0, 100), &detail),
        (to_seconds(50), to_seconds(10), to_seconds(40))
    );
}

#[test]
fn unavailable_values_are_none_instead_of_zero() {
    let (run, mut detail) = build_documented_run();
    assert_eq!(summarise_run(None, &detail, &CostRates::default()).layers.overhead, None);

    let empty_summary = build_summary(&run, &RunDetail::default());
    assert_eq!(empty_summary.layers, Layers { unknown: to_seconds(1080), ..Layers::default() });
    assert_eq!(empty_summary.compute_idle_share(), None);

    detail.origin = ActivitySource::ActivityLog;
    detail.activities.iter_mut().for_each(|row| row.output = None);
    let log_summary = build_summary(&run, &detail);
    let expected_layers = Layers {
        idle: to_seconds(180),
        overhead: to_seconds(20),
        unknown: to_seconds(880),
        ..Layers::default()
    };
    assert_eq!(log_summary.layers, expected_layers);
    assert_eq!((log_summary.compute_queued, log_summary.cost.data_movement), (None, None));
}

#[test]
fn only_last_attempt_counts_as_failure() {
    let build_attempt = |start| build_activity("Call", "WebActivity", start, start + 10);
    let recovered_detail = build_detail(
        [mark_failed(build_attempt(0)), mark_failed(build_attempt(40)), build_attempt(80)],
        [],
    );
    assert!(!build_summary(&build_manual_run(0, 90), &recovered_detail).has_failed_activity);
    let last_attempt = Timeline::new(None, &recovered_detail).executions[2];
    assert_eq!(
        (last_attempt.attempt, last_attempt.get_retry_wait()),
        (3, Some(to_interval(50, 80)))
    );

    let two_iteration_detail = build_detail(
        [with_iteration(1, mark_failed(build_attempt(0))), with_iteration(2, build_attempt(40))],
        [],
    );
    assert!(build_summary(&build_manual_run(0, 90), &two_iteration_detail).has_failed_activity);
}

#[test]
fn parallel_loops_keep_separate_members() {
    let mut rows = vec![
        build_activity("Long", "ForEach", 0, 400),
        build_activity("Short", "ForEach", 0, 200),
        build_activity("Beside", "Lookup", 5, 20),
    ];
    for index in 0..4 {
        rows.push(with_iteration(
            index,
            build_activity("In long", "Script", index * 100, index * 100 + 100),
        ));
        rows.push(with_iteration(
            9 + index,
            build_activity("In short", "Script", index / 2 * 99, index / 2 * 99 + 99),
        ));
    }
    let detail = build_detail(rows, []);
    let timeline = Timeline::new(None, &detail);
    let groups = timeline.group_by_name();
    let nesting: Vec<_> = (groups.iter().zip(infer_parents(&groups)))
        .filter_map(|(group, parent)| Some((group.name(), groups[parent?].name())))
        .collect();
    assert_eq!(nesting, [("In long", "Long"), ("In short", "Short")]);

    let loop_iterations = group_iterations(&[&groups[1]]);
    let concurrency =
        compute_concurrency(loop_iterations.iter().map(|iteration| iteration.interval)).unwrap();
    assert_eq!((loop_iterations.len(), concurrency.peak, concurrency.mean), (4, 2, 2.0));
}

#[test]
fn copies_count_towards_limit_by_throughput_units() {
    let build_output = || CopyOutput { units: Some(128), ..CopyOutput::default() };
    let detail =
        build_detail((0..4).map(|index| build_copy("Copy", index * 10, 100, build_output())), []);
    let timeline = Timeline::new(None, &detail);
    let usage = WorkspaceLimit::ThroughputUnits.compute_usage(&timeline.executions).unwrap();
    assert_eq!((usage.peak, usage.reached), (512, Seconds::new(70)));
    assert_eq!(WorkspaceLimit::ExternalActivities.compute_usage(&timeline.executions), None);
}

#[test]
fn unreadable_queue_time_is_none_instead_of_zero() {
    let unread_detail =
        build_detail([build_notebook("Notebook", 0, 300, build_spark_output(1, None))], []);
    let layers = build_summary(&build_manual_run(0, 300), &unread_detail).layers;
    assert_eq!((layers.queued, layers.work, layers.unknown), (None, None, to_seconds(300)));

    let session_without_queue =
        Session { queued: None, ..build_session(1, 0, 0, (20, 300), &[(60, 300)]) };
    let incomplete_detail = RunDetail { sessions: vec![session_without_queue], ..unread_detail };
    let layers = build_summary(&build_manual_run(0, 300), &incomplete_detail).layers;
    assert_eq!((layers.queued, layers.startup), (None, to_seconds(60)));

    let summary_without_output = build_summary(
        &build_manual_run(0, 300),
        &build_detail([build_activity("Copy", "Copy", 0, 300)], []),
    );
    assert_eq!(
        (summary_without_output.layers.queued, summary_without_output.compute_queued),
        (None, to_seconds(0))
    );
}

#[test]
fn each_failure_needs_separate_retry() {
    let build_attempt = |start| build_activity("Call", "WebActivity", start, start + 10);
    let has_failure = |rows: Vec<_>| {
        build_summary(&build_manual_run(0, 90), &build_detail(rows, [])).has_failed_activity
    };
    let build_parallel_failures =
        || vec![mark_failed(build_attempt(0)), mark_failed(build_attempt(1)), build_attempt(40)];
    assert!(has_failure(build_parallel_failures()));
    assert!(!has_failure([build_parallel_failures(), vec![build_attempt(41)]].concat()));

    let mut next_iteration = build_attempt(40);
    next_iteration.retry = Some(0);
    assert!(has_failure(vec![mark_failed(build_attempt(0)), next_iteration]));
}
