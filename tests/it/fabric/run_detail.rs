//! `fetch_run_detail`: activities, Spark sessions and child runs.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use fabric_latency_exporter::fabric::ErrorKind;
use fabric_latency_exporter::fabric::run_detail::{
    DetailRequest, FetchedDetail, SessionDepth, fetch_run_detail,
};
use fabric_latency_exporter::model::{
    CoreUsage, Interval, RunDetail, RunId, Seconds, SessionOrigin,
};
use serde_json::{Value, json};

use test_support::mock::*;

fn build_notebook_row(item: u128, session: u128, sharing: &str, start: u64) -> Value {
    let fields = json!({
        "input": {"notebookId": build_id(item), "workspaceId": build_id(0xA2)},
        "output": {"result": {"sessionId": build_id(session)}, "sessionSource": sharing},
    });
    merge_fields(build_activity("notebook", "TridentNotebook", start, 100), fields)
}

fn parse_detail(rows: impl IntoIterator<Item = Value>) -> RunDetail {
    fabric_latency_exporter::query::parse_saved_file(build_page(rows).to_string().as_bytes())
        .unwrap()
}

async fn fetch_sessions(
    mock: &MockServer,
    detail: RunDetail,
    depth: SessionDepth,
) -> FetchedDetail {
    let request = DetailRequest::from_detail(WORKSPACE, detail).with_sessions(depth);
    fetch_run_detail(&mock.create_client(), request).await.unwrap()
}

async fn fetch_children(
    mock: &MockServer,
    parent: RunDetail,
    skipped_runs: HashSet<RunId>,
) -> FetchedDetail {
    let request = DetailRequest::from_detail(WORKSPACE, parent).with_children(skipped_runs);
    let fetched_detail = fetch_run_detail(&mock.create_client(), request).await.unwrap();
    assert_eq!(fetched_detail.child_error, None);
    fetched_detail
}

/// Starts a mock of the Spark APIs. While `status` is not zero, the route that ends in
/// `path_suffix` returns `status` and `body`.
async fn start_spark_mock(
    path_suffix: &'static str,
    body: Value,
    status: Arc<AtomicU16>,
) -> MockServer {
    MockServer::start(move |request| match request.path().rsplit('/').next().unwrap() {
        last_segment if last_segment == path_suffix && status.load(Ordering::Relaxed) != 0 => build_response(status.load(Ordering::Relaxed), &body),
        "app_1" => respond_ok(json!({"attempts": [{"attemptId": "1", "startTime": build_timestamp(20), "endTime": build_timestamp(90), "completed": true}]})),
        "jobs" => respond_ok(json!([{"jobId": 0, "submissionTime": build_timestamp(30), "completionTime": build_timestamp(80), "description": MARKER}])),
        "resourceUsage" => respond_ok(json!({"duration": 70_000, "idleTime": 20_000, "coreEfficiency": 0.5})),
        session => respond_ok(json!({
            "livyId": session, "state": "Succeeded", "sparkApplicationId": "app_1",
            "queuedDuration": {"value": 1.5, "timeUnit": "Minutes"},
        })),
    })
    .await
}

#[tokio::test]
async fn shared_session_is_fetched_once_under_the_notebook_that_created_it() {
    let mock = start_spark_mock("", json!({}), Arc::default()).await;
    let mut detail = parse_detail([
        build_notebook_row(1, 9, "attached", 0),
        build_notebook_row(2, 9, "created", 1),
        build_notebook_row(3, 9, "attached", 2),
    ]);
    for (depth, expected_count) in [
        (SessionDepth::Timing, 1),
        (SessionDepth::Timing, 0),
        (SessionDepth::Usage, 1),
        (SessionDepth::Usage, 0),
    ] {
        let fetched_detail = fetch_sessions(&mock, detail, depth).await;
        assert_eq!(
            (fetched_detail.session_count, fetched_detail.session_error),
            (expected_count, None)
        );
        detail = fetched_detail.detail;
    }

    let session_path = format!(
        "/v1/workspaces/{}/notebooks/{}/livySessions/{}",
        build_id(0xA2),
        build_id(2),
        build_id(9)
    );
    let window = format!(
        "start={}&end={}",
        build_timestamp(20).as_millisecond(),
        build_timestamp(21).as_millisecond()
    );
    let requested_paths = Vec::from_iter(
        mock.list_requests()
            .iter()
            .map(|request| request.uri.to_string().replace(&session_path, "")),
    );
    assert_eq!(
        requested_paths,
        [
            "",
            "/applications/app_1",
            "/applications/app_1/jobs",
            &format!("/applications/app_1/resourceUsage?{window}")
        ]
    );
    assert_eq!(detail.sessions[0].queued, to_optional_seconds(90));
    let usage = CoreUsage { duration: Seconds::new(70), idle: Seconds::new(20), efficiency: 0.5 };
    assert_eq!(detail.sessions[0].usage, Some(usage));
    assert!(!format!("{detail:?}").contains(MARKER));
}

#[tokio::test]
async fn session_failure_keeps_earlier_data_and_404_is_not_an_error() {
    for (code, expected_kind) in
        [(404, None), (403, Some(ErrorKind::Forbidden)), (500, Some(ErrorKind::Unavailable))]
    {
        let status = Arc::new(AtomicU16::new(code));
        let mock = start_spark_mock("jobs", json!({}), status.clone()).await;
        let detail = parse_detail([build_notebook_row(1, 9, "", 0)]);
        let FetchedDetail { detail, session_error, .. } =
            fetch_sessions(&mock, detail, SessionDepth::Timing).await;
        assert_eq!(session_error.map(|error| error.kind()), expected_kind);
        let application = detail.sessions[0].application.clone().unwrap();
        assert_eq!((application.start, application.jobs), (Some(build_timestamp(20)), None));

        status.store(0, Ordering::Relaxed);
        let detail = fetch_sessions(&mock, detail, SessionDepth::Timing).await.detail;
        assert_eq!(detail.sessions[0].application.clone().unwrap().jobs.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn transient_failure_stops_remaining_session_requests() {
    let mock = MockServer::start(|_| respond_error(500, "UnknownError")).await;
    let detail =
        parse_detail((1..200).map(|number| build_notebook_row(1, number, "", number as u64)));
    assert_eq!(fetch_sessions(&mock, detail, SessionDepth::Timing).await.session_count, 0);
    assert_eq!(mock.list_requests().len(), 4 * 3);
}

#[tokio::test]
async fn jobs_are_unknown_after_spark_evicts_the_first() {
    for (numbers, expected_count) in [(0..0, Some(0)), (0..1_200, Some(1_200)), (200..1_200, None)]
    {
        let jobs = numbers.map(|number| json!({"jobId": number})).collect();
        let mock = start_spark_mock("jobs", jobs, Arc::new(200.into())).await;
        let detail = parse_detail([build_notebook_row(1, 9, "", 0)]);
        let detail = fetch_sessions(&mock, detail, SessionDepth::Timing).await.detail;
        assert_eq!(
            detail.sessions[0].application.clone().unwrap().jobs.map(|jobs| jobs.len()),
            expected_count
        );
    }
}

#[tokio::test]
async fn unavailable_or_implausible_core_usage_is_absent_without_an_error() {
    let valid_usage = json!({"duration": 70_000, "idleTime": 0, "coreEfficiency": 0.5});
    for (status, overrides) in [
        (500, json!({})),
        (200, json!({"capacityExceeded": true})),
        (200, json!({"coreEfficiency": 50})),
        (200, json!({"duration": 1_000})),
        (200, json!({"idleTime": null})),
    ] {
        let mock = start_spark_mock(
            "resourceUsage",
            merge_fields(valid_usage.clone(), overrides),
            Arc::new(status.into()),
        )
        .await;
        let detail = parse_detail([build_notebook_row(1, 9, "", 0)]);
        let fetched_detail = fetch_sessions(&mock, detail, SessionDepth::Usage).await;
        assert_eq!(
            (fetched_detail.session_error, fetched_detail.detail.sessions[0].usage),
            (None, None)
        );
    }
}

#[tokio::test]
async fn session_origin_is_standalone_only_if_unambiguous() {
    use SessionOrigin::*;
    for (fields, expected_origin) in [
        (json!({"operationName": "Notebook Scheduled Run"}), Standalone),
        (json!({"operationName": "notebook interactive run"}), Standalone),
        (json!({"operationName": "Notebook pipeline run"}), MaybePipeline),
        (json!({"operationName": "Notebook HC run"}), MaybePipeline),
        (json!({"operationName": "Notebook run", "livyName": "HC_load_1"}), MaybePipeline),
        (
            json!({"operationName": "Notebook run", "livyName": "HC_load_1", "isHighConcurrency": false}),
            Standalone,
        ),
        (json!({"itemType": "SparkJobDefinition"}), Batch),
        (json!({"itemType": "SparkJobDefinition", "operationName": "Scheduled run"}), Batch),
        (json!({}), MaybePipeline),
    ] {
        let mock = MockServer::start_with_body(build_page([merge_fields(
            json!({"livyId": build_id(1)}),
            fields.clone(),
        )]))
        .await;
        assert_eq!(
            mock.create_client().list_sessions(WORKSPACE).await.unwrap().items[0].origin,
            expected_origin,
            "{fields}"
        );
    }
}

#[tokio::test]
async fn queue_time_is_unknown_while_queued_or_in_an_unknown_unit() {
    for (state, unit, expected_queue_time) in [
        ("NotStarted", "Seconds", None),
        ("InProgress", "hours", to_optional_seconds(7_200)),
        ("Failed", "Ticks", None),
    ] {
        let session = json!({"livyId": build_id(1), "state": state, "queuedDuration": {"value": 2, "timeUnit": unit}});
        let mock = MockServer::start_with_body(build_page([session])).await;
        assert_eq!(
            mock.create_client().list_sessions(WORKSPACE).await.unwrap().items[0].queued,
            expected_queue_time
        );
    }
}

fn build_invoke_row(child: u128, duration: u64) -> Value {
    let overrides =
        json!({"activityRunId": build_id(child), "output": {"pipelineRunId": build_id(child)}});
    merge_fields(build_activity("child", "InvokePipeline", 0, duration), overrides)
}

/// Starts a mock that returns `build_rows(run number)` as a run's activities, or 403 for `None`.
async fn start_run_tree_mock(build_rows: fn(u128) -> Option<Vec<Value>>) -> MockServer {
    MockServer::start(move |request| {
        let run: uuid::Uuid = request.path().rsplit('/').nth(1).unwrap().parse().unwrap();
        build_rows(run.as_u128() >> 96).map_or_else(
            || respond_error(403, "InsufficientPrivileges"),
            |rows| respond_ok(build_page(rows)),
        )
    })
    .await
}

fn compute_depth(detail: &RunDetail) -> usize {
    detail.children.iter().map(|child| 1 + compute_depth(&child.detail)).max().unwrap_or(0)
}

#[tokio::test]
async fn twenty_slowest_children_are_fetched_once_and_forbidden_ones_are_reported() {
    let mock =
        start_run_tree_mock(|run| (run != 28).then(|| vec![build_activity("work", "Copy", 0, 1)]))
            .await;
    let mut parent = parse_detail((1..=30).map(|child| build_invoke_row(child, child as u64)));
    for _ in 0..2 {
        let fetched_detail = fetch_children(&mock, parent, [RunId(build_id(30))].into()).await;
        let errors =
            fetched_detail.permanent_child_errors.iter().map(|(run, error)| (run.0, error.kind()));
        assert_eq!(Vec::from_iter(errors), [(build_id(28), ErrorKind::Forbidden)]);
        parent = fetched_detail.detail;
    }
    let expected = (10..30).rev().filter(|&child| child != 28).map(build_id);
    assert_eq!(
        Vec::from_iter(parent.children.iter().map(|child| child.id.0)),
        Vec::from_iter(expected)
    );
    assert_eq!(mock.list_requests().len(), 20 + 1);
}

#[tokio::test]
async fn child_traversal_limits_depth_and_width_and_detects_cycles() {
    let build_chain_rows: fn(u128) -> _ = |run| Some(vec![build_invoke_row(run + 1, 1)]);
    let build_cycle_rows: fn(u128) -> _ = |run| Some(vec![build_invoke_row(3 - run, 1)]);
    let build_tree_rows: fn(u128) -> _ =
        |run| Some((0..20).map(|child| build_invoke_row(run * 100 + child, 1)).collect());
    for (build_rows, expected_depth, request_count) in
        [(build_chain_rows, 4, 4), (build_cycle_rows, 2, 2), (build_tree_rows, 3, 100)]
    {
        let mock = start_run_tree_mock(build_rows).await;
        let parent = parse_detail([build_invoke_row(1, 1)]);
        let parent = fetch_children(&mock, parent, HashSet::new()).await.detail;
        assert_eq!(
            (compute_depth(&parent), mock.list_requests().len()),
            (expected_depth, request_count)
        );
    }
}

#[tokio::test]
async fn session_and_child_failures_are_returned_with_the_activities() {
    let mock = MockServer::start(|request| match request.path().contains(&RUN.to_string()) {
        true => respond_ok(build_page([build_notebook_row(1, 9, "", 0), build_invoke_row(2, 1)])),
        false => respond_error(500, "UnknownError"),
    })
    .await;
    let request = DetailRequest::new(WORKSPACE, RUN, Interval::UNBOUNDED)
        .with_sessions(SessionDepth::Timing)
        .with_children(HashSet::new());
    let fetched_detail = fetch_run_detail(&mock.create_client(), request).await.unwrap();
    assert_eq!(fetched_detail.detail.activities.len(), 2);
    for error in [fetched_detail.session_error, fetched_detail.child_error] {
        assert_eq!(error.unwrap().kind(), ErrorKind::Unavailable);
    }
}

#[tokio::test]
async fn sessions_and_children_are_skipped_for_unreadable_or_active_activities() {
    let active_row =
        merge_fields(build_activity("wait", "Wait", 0, 1), json!({"status": "InProgress"}));
    for (extra_row, requires_terminal, request_count) in
        [(json!(7), false, 1), (active_row.clone(), true, 1), (active_row, false, 3)]
    {
        let page = build_page([build_notebook_row(1, 9, "", 0), build_invoke_row(2, 1), extra_row]);
        let mock =
            MockServer::start(move |request| match request.path().contains(&RUN.to_string()) {
                true => respond_ok(&page),
                false => respond_error(404, "ItemNotFound"),
            })
            .await;
        let request = DetailRequest::new(WORKSPACE, RUN, Interval::UNBOUNDED)
            .with_sessions(SessionDepth::Timing)
            .with_children(HashSet::new())
            .with_terminal_activities_required(requires_terminal);
        fetch_run_detail(&mock.create_client(), request).await.unwrap();
        assert_eq!(mock.list_requests().len(), request_count);
    }
}
