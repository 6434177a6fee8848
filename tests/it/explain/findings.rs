//! Each finding, on a run that has only the corresponding problem.

use fabric_latency_exporter::analysis::findings::{Finding, FindingKind};
use fabric_latency_exporter::model::{
    Activity, CapacityId, CapacitySample, CopyOutput, CuSeconds, Seconds, Session, SessionSharing,
    SparkOutput,
};
use fabric_latency_exporter::query::RunData;
use uuid::Uuid;

use super::builders::*;

/// A run from 0 until its last activity ends.
fn build_data_from_rows(
    rows: impl IntoIterator<Item = Activity>,
    sessions: Vec<Session>,
) -> RunData {
    let detail = build_detail(rows, sessions);
    let end = detail.activities.iter().filter_map(|row| row.end).max();
    build_run_data(fabric_latency_exporter::model::Run { end, ..build_manual_run(0, 0) }, detail)
}

/// The kind and the estimated saving of each finding.
fn list_findings(run_data: &RunData) -> Vec<(FindingKind, Option<Seconds>)> {
    build_run_view(run_data)
        .findings
        .iter()
        .map(|finding| (finding.kind, finding.seconds))
        .collect()
}

fn get_only_finding(run_data: &RunData) -> Finding {
    let [finding] = build_run_view(run_data).findings.try_into().unwrap();
    finding
}

/// Readings from 0 to 1,200 s.
fn build_capacity_readings(utilisation: f64, throttling: f64) -> Vec<CapacitySample> {
    let build_reading = |index: i64| CapacitySample {
        capacity: CapacityId(Uuid::nil()),
        name: Some("main".into()),
        window: to_interval(index * 30, index * 30 + 30),
        utilisation: Some(utilisation),
        interactive_delay: Some(throttling),
        interactive_rejection: None,
        background_rejection: Some(0.1),
    };
    (0..40).map(build_reading).collect()
}

/// Sequential notebooks of 200 s each. Those that create a session spend 120 s on start-up.
fn build_sequential_notebooks(outputs: impl IntoIterator<Item = SparkOutput>) -> RunData {
    let (mut rows, mut sessions) = (Vec::new(), Vec::new());
    for (index, output) in (0..).zip(outputs) {
        let (start, id) = (index * 200, output.session.unwrap().0.as_u128());
        if output.sharing != Some(SessionSharing::Attached) {
            let jobs = [(start + 120, start + 190)];
            sessions.push(build_session(id, start, 0, (start + 30, start + 195), &jobs));
        }
        rows.push(build_notebook(&format!("Step {index}"), start, start + 200, output));
    }
    build_data_from_rows(rows, sessions)
}

#[test]
fn healthy_run_has_no_findings() {
    let output = CopyOutput {
        transfer: to_seconds(170),
        source_connections: Some(1),
        ..build_queued_output(8)
    };
    let rows = [
        build_activity("Lookup", "Lookup", 8, 20),
        build_copy("Copy", 21, 201, output),
        build_activity("Settle", "Wait", 202, 212),
        build_notebook("Notebook", 213, 600, build_spark_output(1, None)),
    ];
    let detail = build_detail(rows, [build_session(1, 215, 5, (240, 598), &[(280, 590)])]);
    assert_eq!(list_findings(&build_run_data(build_scheduled_run(-4, 0, 603), detail)), []);
}

#[test]
fn late_start_is_attributed_to_overlap_or_capacity() {
    let get_finding_kind = |adjacent_runs, capacity| {
        let detail = build_detail([build_activity("Load", "Script", 600, 900)], []);
        let mut run_data = build_run_data(build_scheduled_run(0, 600, 900), detail);
        (run_data.context.adjacent_runs, run_data.context.capacity) = (adjacent_runs, capacity);
        let finding = get_only_finding(&run_data);
        assert_eq!(finding.seconds, to_seconds(600));
        finding.kind
    };
    assert_eq!(get_finding_kind(vec![build_manual_run(-900, -10)], vec![]), FindingKind::LateStart);
    assert_eq!(
        get_finding_kind(vec![build_manual_run(-900, 597)], build_capacity_readings(0.18, 0.1)),
        FindingKind::LateBehindRun
    );
    assert_eq!(
        get_finding_kind(vec![], build_capacity_readings(1.4, 1.3)),
        FindingKind::LateOnThrottledCapacity
    );
    assert_eq!(
        get_finding_kind(vec![build_manual_run(-900, 30)], build_capacity_readings(1.4, 1.3)),
        FindingKind::LateOnThrottledCapacity
    );
    assert_eq!(
        get_finding_kind(vec![], build_capacity_readings(0.18, 0.1)),
        FindingKind::LateOnSpareCapacity
    );
    assert_eq!(
        get_finding_kind(vec![], build_capacity_readings(0.95, 0.9)),
        FindingKind::LateStart
    );
}

#[test]
fn waits_and_polling_are_separate_findings_ranked_by_saving() {
    let mut rows = vec![
        build_activity("Until ready", "Until", 0, 650),
        build_activity("Settle", "Wait", 650, 950),
    ];
    for index in 0..10 {
        rows.push(with_iteration(
            index,
            build_activity("Check", "WebActivity", index * 65, index * 65 + 5),
        ));
        rows.push(with_iteration(
            index,
            build_activity("Pause", "Wait", index * 65 + 5, index * 65 + 65),
        ));
    }
    rows.push(build_activity("Load", "Script", 950, 1000));
    assert_eq!(
        list_findings(&build_data_from_rows(rows, vec![])),
        [(FindingKind::Polling, to_seconds(600)), (FindingKind::FixedWait, to_seconds(300))]
    );
}

#[test]
fn wait_in_parallel_with_work_has_no_finding() {
    let rows = [build_activity("Settle", "Wait", 0, 300), build_activity("Load", "Script", 0, 400)];
    assert_eq!(list_findings(&build_data_from_rows(rows, vec![])), []);
}

#[test]
fn retries_and_unexplained_gaps_have_findings() {
    let build_call = |start| build_activity("Call", "WebActivity", start, start + 20);
    let retry_data = build_data_from_rows(
        [mark_failed(build_call(0)), mark_failed(build_call(140)), build_call(280)],
        vec![],
    );
    assert_eq!(list_findings(&retry_data), [(FindingKind::Retries, to_seconds(280))]);
    let row = &build_run_view(&retry_data).gantt.unwrap().rows[0];
    let waits: Vec<_> =
        row.attempts.iter().map(|execution| (execution.attempt, execution.wait_seconds)).collect();
    assert_eq!(waits, [(1, None), (2, to_seconds(120)), (3, to_seconds(120))]);

    let gap_data =
        build_data_from_rows([build_call(0), build_activity("Load", "Script", 420, 500)], vec![]);
    assert_eq!(list_findings(&gap_data), [(FindingKind::Gaps, to_seconds(400))]);
    assert_eq!(get_only_finding(&gap_data).activity.unwrap(), "Load");
}

#[test]
fn sequential_loops_and_activities_have_findings() {
    let build_script =
        |name: &str, index: i64| build_activity(name, "Script", index * 100, index * 100 + 100);
    let build_loop = |batch_count| {
        let items = (0..6)
            .map(move |index| with_iteration(index, build_script("Merge", index / batch_count)));
        build_data_from_rows(
            items.chain([build_activity("Each", "ForEach", 0, 600 / batch_count)]),
            vec![],
        )
    };
    assert_eq!(list_findings(&build_loop(1)), [(FindingKind::SequentialLoop, to_seconds(500))]);
    assert_eq!(list_findings(&build_loop(3)), []);

    let sequence_data = build_data_from_rows(
        (0..5).map(|index| build_script(&format!("Merge {index}"), index)),
        vec![],
    );
    assert_eq!(
        list_findings(&sequence_data),
        [(FindingKind::SequentialActivities, to_seconds(400))]
    );
}

#[test]
fn repeated_startup_is_reported_unless_session_is_shared() {
    let separate_sessions =
        build_sequential_notebooks((1..=3).map(|id| build_spark_output(id, None)));
    assert_eq!(
        list_findings(&separate_sessions),
        [(FindingKind::RepeatedStartup, to_seconds(240))]
    );

    let build_tagged_output = |id, sharing| SparkOutput {
        tag: Some("etl".into()),
        ..build_spark_output(id, Some(sharing))
    };
    let shared_outputs =
        [SessionSharing::Created, SessionSharing::Attached, SessionSharing::Attached]
            .map(|sharing| build_tagged_output(1, sharing));
    assert_eq!(list_findings(&build_sequential_notebooks(shared_outputs)), []);

    let unshared_data = build_sequential_notebooks(
        (1..=3).map(|id| build_tagged_output(id, SessionSharing::Created)),
    );
    assert_eq!(list_findings(&unshared_data), [(FindingKind::TagWithoutReuse, to_seconds(240))]);
    assert!(get_only_finding(&unshared_data).remedy.contains("default lakehouse"));

    let cold_session = build_session(1, 0, 0, (200, 500), &[(290, 490)]);
    let cold_start_data = build_data_from_rows(
        [build_notebook("Notebook", 0, 500, build_spark_output(1, None))],
        vec![cold_session],
    );
    assert_eq!(list_findings(&cold_start_data), [(FindingKind::SlowStartup, to_seconds(290))]);
}

#[test]
fn spark_queue_finding_depends_on_capacity_load() {
    let list_queue_findings = |capacity| {
        let session = build_session(1, 0, 500, (510, 800), &[(530, 790)]);
        let mut run_data = build_data_from_rows(
            [build_notebook("Notebook", 0, 800, build_spark_output(1, None))],
            vec![session],
        );
        run_data.context.capacity = capacity;
        let remedy = get_only_finding(&run_data).remedy;
        assert!(remedy.contains("custom pool"), "{remedy}");
        list_findings(&run_data)
    };
    assert_eq!(list_queue_findings(vec![]), [(FindingKind::SparkQueue, to_seconds(500))]);
    assert_eq!(
        list_queue_findings(build_capacity_readings(1.4, 1.3)),
        [(FindingKind::SparkQueueOnThrottledCapacity, to_seconds(500))]
    );
    assert_eq!(
        list_queue_findings(build_capacity_readings(0.18, 0.1)),
        [(FindingKind::SparkQueueOnSpareCapacity, to_seconds(500))]
    );
}

#[test]
fn rejections_runtime_queues_and_limits_have_findings() {
    let output = SparkOutput { rejected: true, ..SparkOutput::default() };
    let rejection_data =
        build_data_from_rows([mark_failed(build_notebook("Notebook", 0, 12, output))], vec![]);
    assert_eq!(list_findings(&rejection_data), [(FindingKind::CapacityRejection, to_seconds(12))]);

    let queued_activity = Activity {
        runtime_queue: to_seconds(200),
        ..build_activity("Call", "WebActivity", 0, 230)
    };
    assert_eq!(
        list_findings(&build_data_from_rows([queued_activity], vec![])),
        [(FindingKind::RuntimeQueue, to_seconds(200))]
    );

    let build_lookups = |lookup_count| {
        build_data_from_rows(
            (0..lookup_count)
                .map(|index| with_iteration(index, build_activity("L", "Lookup", 0, 40))),
            vec![],
        )
    };
    assert_eq!(list_findings(&build_lookups(100)), [(FindingKind::WorkspaceLimit, to_seconds(40))]);
    assert_eq!(list_findings(&build_lookups(99)), []);
}

#[test]
fn each_dominant_copy_step_has_distinct_finding() {
    let build_default = CopyOutput::default;
    let step_duration = to_seconds(900);
    let build_transfer = || CopyOutput {
        transfer: step_duration,
        reading: to_seconds(20),
        writing: to_seconds(20),
        ..build_default()
    };
    let build_reading = |connection_count| CopyOutput {
        reading: step_duration,
        source_connections: Some(connection_count),
        ..build_transfer()
    };
    for (output, kind) in [
        (build_queued_output(900), FindingKind::CopyQueue),
        (
            CopyOutput { pre_copy_script: step_duration, ..build_default() },
            FindingKind::CopyPreCopyScript,
        ),
        (CopyOutput { first_byte: step_duration, ..build_default() }, FindingKind::CopyFirstByte),
        (CopyOutput { transfer: step_duration, ..build_default() }, FindingKind::CopyTransfer),
        (CopyOutput { listing: step_duration, ..build_transfer() }, FindingKind::CopyListing),
        (CopyOutput { writing: step_duration, ..build_transfer() }, FindingKind::CopySink),
        (build_reading(1), FindingKind::CopyFewConnections),
        (build_reading(16), FindingKind::CopySourceCeiling),
    ] {
        assert_eq!(
            list_findings(&build_data_from_rows([build_copy("Copy", 0, 930, output)], vec![])),
            [(kind, step_duration)]
        );
    }
}

#[test]
fn sharp_row_count_increase_has_finding() {
    let build_run = |day: i64| {
        let (row_count, duration) = if day == 5 { (9_000_000, 1200) } else { (40_000, 120) };
        let output = CopyOutput {
            rows: Some(row_count),
            transfer: to_seconds(duration as u64),
            ..build_queued_output(0)
        };
        let start = day * DAY;
        (
            build_manual_run(start, start + duration),
            build_detail([build_copy("Copy", start, start + duration, output)], []),
        )
    };
    let finding = get_only_finding(&build_latest_run_data((0..=5).map(build_run)));
    assert_eq!((finding.kind, finding.seconds), (FindingKind::RowsJumped, to_seconds(1080)));
    assert_eq!(finding.cu_seconds, Some(CuSeconds(1.5 * 4.0 * 1080.0)));
    assert!(finding.evidence.contains("9,000,000 rows") && finding.evidence.contains("40,000"));
}

#[test]
fn many_short_copies_report_rounding_waste() {
    let copies = (0..100).map(|index| {
        build_copy("Copy", index / 20 * 10, index / 20 * 10 + 10, build_queued_output(1))
    });
    let finding = get_only_finding(&build_data_from_rows(copies, vec![]));
    assert_eq!(
        (finding.kind, finding.cu_seconds),
        (FindingKind::ShortCopies, Some(CuSeconds(30_000.0)))
    );
}

#[test]
fn parallel_waits_are_counted_once() {
    let rows = [
        build_activity("Left", "Wait", 0, 300),
        build_activity("Right", "Wait", 100, 400),
        build_activity("Load", "Script", 400, 500),
    ];
    assert_eq!(
        list_findings(&build_data_from_rows(rows, vec![])),
        [(FindingKind::FixedWait, to_seconds(400))]
    );
}
