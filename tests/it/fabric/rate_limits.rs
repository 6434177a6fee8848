//! The client's rate limiter and Fabric's 429 responses, on a manual clock. The shares of the
//! priorities have unit tests, where network timing cannot reorder requests.

use fabric_latency_exporter::fabric::{ErrorKind, FabricClient, Priority};
use fabric_latency_exporter::model::{Interval, Seconds};
use jiff::Timestamp;

use test_support::mock::*;

fn create_limited_client(mock: &MockServer, requests_per_minute: u32) -> FabricClient {
    mock.create_client_with(|config| config.fabric.requests_per_minute = requests_per_minute)
}

async fn send_requests(fabric: &FabricClient, request_count: usize) {
    for _ in 0..request_count {
        fabric.list_workspaces().await.unwrap();
    }
}

/// Returns the seconds from the first request to each request.
fn compute_offsets(mock: &MockServer) -> Vec<f64> {
    let times: Vec<Timestamp> =
        mock.list_requests().iter().map(|request| request.received_at).collect();
    times.iter().map(|&time| Seconds::between(times[0], time).as_f64()).collect()
}

fn build_rate_limit_response(retry_after: &str) -> axum::response::Response {
    with_header(respond_error(429, "RequestBlocked"), "retry-after", retry_after)
}

#[tokio::test]
async fn rate_limiter_never_exceeds_and_nearly_fills_the_quota() {
    let mock = MockServer::start_with_body(build_page([])).await;
    send_requests(&create_limited_client(&mock, 120), 481).await;
    let offsets = compute_offsets(&mock);
    assert!(offsets.windows(121).all(|window| window[120] - window[0] > 60.0));
    assert_eq!(
        offsets.iter().filter(|&&offset| offset == 0.0).count(),
        12,
        "the burst is a tenth of the quota"
    );
    assert_eq!(offsets[480], 4.0 * 61.0);
}

#[tokio::test]
async fn backward_clock_step_does_not_stall_requests() {
    let mock = MockServer::start_with_body(build_page([])).await;
    let fabric = create_limited_client(&mock, 60);
    send_requests(&fabric, 30).await;
    mock.clock.set(build_timestamp(0));
    send_requests(&fabric, 5).await;
    assert_eq!(mock.clock.now(), build_timestamp(5));
}

#[tokio::test]
async fn kusto_queries_bypass_the_rate_limiter() {
    let mock = MockServer::start_with_body(build_kusto_response(&[])).await;
    let fabric = create_limited_client(&mock, 1);
    for _ in 0..3 {
        fabric
            .query_job_events(&mock.build_database(), WORKSPACE, Interval::UNBOUNDED)
            .await
            .unwrap();
    }
    assert_eq!(compute_offsets(&mock), [0.0; 3]);
}

#[tokio::test]
async fn retry_after_is_honored_as_seconds_or_date() {
    let responses = [
        build_rate_limit_response("36"),
        build_rate_limit_response("Fri, 02 Oct 2026 00:01:00 GMT"),
        respond_ok(build_page([])),
    ];
    let mock = MockServer::start_with_sequence(responses).await;
    let fabric = mock.create_client();
    send_requests(&fabric, 1).await;
    assert_eq!(compute_offsets(&mock), [0.0, 36.0, 60.0]);
    assert_eq!(fabric.stats().get_counts().throttled_duration, Seconds::new(60));
}

#[tokio::test]
async fn persistent_rate_limit_fails_the_request_and_pauses_its_api_for_all_priorities() {
    let responses = std::iter::repeat_with(|| build_response(429, "")).take(4);
    let mock = MockServer::start_with_sequence(responses.chain([respond_ok(build_page([]))])).await;
    let fabric = mock.create_client();
    assert_eq!(
        fabric.with_priority(Priority::Optional).list_workspaces().await.unwrap_err().kind(),
        ErrorKind::Throttled
    );
    send_requests(&fabric.with_priority(Priority::Deadline), 1).await;
    let offsets = compute_offsets(&mock);
    assert_eq!(offsets.len(), 5);
    for (pair, max_pause) in offsets.windows(2).zip([5.0, 10.0, 20.0, 40.0]) {
        assert!((0.75 * max_pause..=max_pause).contains(&(pair[1] - pair[0])), "{offsets:?}");
    }
}

#[tokio::test]
async fn livy_rate_limit_pauses_only_spark_and_persists_across_a_reload() {
    let mock = MockServer::start_with_sequence([
        build_rate_limit_response("60"),
        respond_ok(build_page([])),
    ])
    .await;
    let fabric = mock.create_client();
    fabric.list_sessions(WORKSPACE).await.unwrap_err();
    let fabric = mock.create_client().with_state_from(&fabric);
    send_requests(&fabric, 1).await;
    let error = fabric.list_sessions(WORKSPACE).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.retry_after()),
        (ErrorKind::Throttled, to_optional_seconds(60))
    );
    assert_eq!(compute_offsets(&mock), [0.0; 2]);
}

#[tokio::test]
async fn overloaded_capacity_or_eventhouse_does_not_pause_other_requests() {
    let overloaded_response =
        with_header(respond_error(429, "CapacityLimitExceeded"), "retry-after", "120");
    let mock = MockServer::start_with_sequence([
        overloaded_response,
        build_response(429, ""),
        respond_ok(build_page([])),
    ])
    .await;
    let fabric = mock.create_client();
    let error = fabric.list_pipelines(WORKSPACE).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.retry_after()),
        (ErrorKind::Throttled, to_optional_seconds(120))
    );
    let error = fabric
        .query_job_events(&mock.build_database(), WORKSPACE, Interval::UNBOUNDED)
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Throttled);
    send_requests(&fabric, 1).await;
    assert_eq!(compute_offsets(&mock), [0.0; 3]);
}

#[tokio::test]
async fn retry_after_on_a_successful_response_is_ignored() {
    let mock =
        MockServer::start(|_| with_header(respond_ok(build_page([])), "retry-after", "45")).await;
    send_requests(&mock.create_client(), 2).await;
    assert_eq!(compute_offsets(&mock), [0.0; 2]);
}
