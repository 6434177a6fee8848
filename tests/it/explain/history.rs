//! Baseline selection for a run, and the size limit of its view.

use fabric_latency_exporter::analysis::breakdown::summarise_run;
use fabric_latency_exporter::analysis::findings::CauseBasis;
use fabric_latency_exporter::model::policy::CostRates;
use fabric_latency_exporter::model::{
    ActivitySource, IngestState, Layer, PipelineKey, Run, RunDetail, RunStatus, Seconds, StoredRun,
};

use super::builders::*;

/// A notebook run with `queued_seconds` of queueing, 60 s of start-up and `work_seconds` of work.
fn build_notebook_run(start: i64, queued_seconds: i64, work_seconds: i64) -> (Run, RunDetail) {
    let (startup_end, end) =
        (start + queued_seconds + 60, start + queued_seconds + 60 + work_seconds);
    let session =
        build_session(1, start, queued_seconds, (startup_end - 30, end), &[(startup_end, end)]);
    let rows = [build_notebook("Notebook", start, end, build_spark_output(1, None))];
    (build_scheduled_run(start - 3, start, end), build_detail(rows, [session]))
}

#[test]
fn slowdown_is_reported_when_it_covers_most_of_history() {
    for (day_count, period) in [(14, DAY), (56, DAY), (14, 3600)] {
        let build_run_at = |start: i64| {
            let queued_seconds = if start >= (day_count - 10) * DAY { 900 } else { 10 };
            build_notebook_run(start, queued_seconds, 600 + start / period % 7 * 5)
        };
        let view = build_run_view(&build_latest_run_data(
            (0..day_count * DAY / period).map(|index| build_run_at(index * period)),
        ));
        assert_eq!(
            (view.verdict.basis, view.verdict.layer),
            (CauseBasis::Grew, Some(Layer::Queued))
        );
        let baseline = view.baseline.unwrap();
        assert_eq!(baseline.layers.queued, to_seconds(10));
        assert!(baseline.slower_since >= Some(to_timestamp((day_count - 10) * DAY)));
    }
}

#[test]
fn baseline_uses_only_runs_after_lasting_speedup() {
    let get_work_seconds = |day| if (30..39).contains(&day) { 300 } else { 900 };
    let view = build_run_view(&build_latest_run_data(
        (0..40).map(|day| build_notebook_run(day * DAY, 10, get_work_seconds(day))),
    ));
    assert_eq!((view.verdict.basis, view.verdict.seconds), (CauseBasis::Grew, to_seconds(600)));
}

#[test]
fn weekend_run_is_compared_with_weekend_runs() {
    let get_work_seconds = |day: i64| if day % 7 >= 5 { 1500 } else { 600 };
    let view = build_run_view(&build_latest_run_data(
        (0..=40).map(|day| build_notebook_run(day * DAY, 10, get_work_seconds(day))),
    ));
    assert_eq!(view.verdict.basis, CauseBasis::Usual);
    assert_eq!(view.baseline.unwrap().layers.work, to_seconds(1500));
}

#[test]
fn unknown_values_and_failed_runs_are_excluded_from_baseline() {
    let build_run_on = |day: i64| {
        let (mut run, mut detail) = build_notebook_run(day * DAY, 10, 600);
        match day % 7 {
            0 | 1 => detail.sessions[0].application = None,
            2 => {
                detail = RunDetail {
                    origin: ActivitySource::ActivityLog,
                    sessions: Vec::new(),
                    ..detail
                }
            }
            3 => run = Run { status: RunStatus::Failed, end: run.start, ..run },
            _ => {}
        }
        (run, detail)
    };
    let view = build_run_view(&build_latest_run_data((0..=25).map(build_run_on)));
    let layers = view.baseline.unwrap().layers;
    assert_eq!(
        (layers.queued, layers.startup, layers.work),
        (to_seconds(10), to_seconds(60), to_seconds(600))
    );
    assert_eq!(view.verdict.basis, CauseBasis::Usual);
}

#[test]
fn two_earlier_runs_give_no_baseline() {
    let view = build_run_view(&build_latest_run_data(
        (0..3).map(|day| build_notebook_run(day * DAY, 10, 300 * (day + 1))),
    ));
    assert_eq!((view.verdict.basis, view.baseline), (CauseBasis::Largest, None));
}

#[test]
fn queued_member_of_parallel_loop_is_root_cause() {
    let build_run_on = |day: i64| {
        let queued_seconds = if day == 4 { 100 } else { 2 };
        let (start, iteration_time) = (day * DAY, 40 + queued_seconds);
        let end = start + 11 * iteration_time;
        let mut rows = vec![build_activity("Each", "ForEach", start, end)];
        for index in 0..100 {
            let iteration_start = start + index * iteration_time / 10;
            rows.push(with_iteration(
                index,
                build_activity("Audit", "Script", iteration_start, iteration_start + 20),
            ));
            let output = build_queued_output(queued_seconds.cast_unsigned());
            rows.push(with_iteration(
                index,
                build_copy("Copy", iteration_start + 20, iteration_start + iteration_time, output),
            ));
        }
        (build_manual_run(start, end), build_detail(rows, []))
    };
    let root_cause = build_run_view(&build_latest_run_data((0..=4).map(build_run_on))).verdict;
    assert_eq!(
        (root_cause.layer, root_cause.activity.as_deref()),
        (Some(Layer::Queued), Some("Copy"))
    );
}

#[test]
fn view_size_is_independent_of_activity_count() {
    let measure_json = |activity_count: i64, format_name: fn(i64) -> String| {
        let rows = (0..activity_count).map(|index| {
            with_iteration(
                index,
                build_copy(&format_name(index), index * 9, index * 9 + 8, build_queued_output(2)),
            )
        });
        let rows = rows.chain([build_activity("Each", "ForEach", 0, activity_count * 9)]);
        let view = build_run_view(&build_run_data(
            build_manual_run(0, activity_count * 9),
            build_detail(rows, []),
        ));
        assert_eq!(view.layers.sum_known(), Seconds::new(activity_count.cast_unsigned() * 9));
        assert_eq!(view.critical_path.len() + view.omitted_path_steps, activity_count as usize);
        serde_json::to_string(&view).unwrap().len()
    };
    for format_name in [|_| "Copy".to_owned(), |index| format!("Copy {index:05}")] {
        let (small_size, large_size) =
            (measure_json(3_000, format_name), measure_json(12_000, format_name));
        assert!(
            large_size < 400_000 && large_size < small_size + small_size / 20,
            "{small_size} and {large_size} bytes"
        );
    }
}

#[test]
fn baseline_from_activity_log_detects_growth() {
    let build_logged_run = |day: i64| {
        let (run, mut detail) = build_notebook_run(day * DAY, 10, 600);
        detail.activities[0].output = None;
        (run, RunDetail { origin: ActivitySource::ActivityLog, sessions: Vec::new(), ..detail })
    };
    for (queued_seconds, work_seconds, layer) in
        [(900, 600, Layer::Queued), (10, 1500, Layer::Work)]
    {
        let view = build_run_view(&build_latest_run_data(
            (0..4).map(build_logged_run).chain([build_notebook_run(
                4 * DAY,
                queued_seconds,
                work_seconds,
            )]),
        ));
        assert_eq!((view.verdict.basis, view.verdict.layer), (CauseBasis::Grew, Some(layer)));
        assert_eq!(view.baseline.unwrap().layers.queued, None);
    }
}

#[test]
fn unreadable_startup_is_not_reported_as_work_growth() {
    let build_nightly_run = |day: i64, work_seconds: i64| {
        let (start, end) = (day * DAY, day * DAY + 240 + work_seconds);
        let rows = [build_notebook("Shape", start, end, build_spark_output(1, None))];
        let sessions = [build_session(1, start, 0, (start + 60, end), &[(start + 240, end)])];
        (build_manual_run(start, end), build_detail(rows, sessions))
    };
    let baseline =
        build_latest_run_data((0..6).map(|day| build_nightly_run(day, 300))).context.baseline;
    let find_layer = |(run, detail): (Run, RunDetail)| {
        let summary = Some(summarise_run(Some(&run), &detail, &CostRates::default()));
        let (key, ingest_state) = (PipelineKey(1), IngestState::DetailStored);
        let stored_run =
            StoredRun { run, key, ingest_state, is_counted: true, awaits_schedule: false, summary };
        baseline.find_grown_layer(&stored_run)
    };
    assert_eq!(find_layer(build_nightly_run(6, 540)), Some(Layer::Work));
    let (run, detail) = build_nightly_run(6, 300);
    assert_eq!(find_layer((run, RunDetail { sessions: Vec::new(), ..detail })), None);
}
