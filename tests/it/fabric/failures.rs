//! The error kind, retries and statistics of each request failure.

use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use fabric_latency_exporter::fabric::{Api, ErrorKind, RequestOutcome};
use fabric_latency_exporter::model::Seconds;
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::net::TcpListener;

use super::check::CommandOutput;
use test_support::mock::*;
use test_support::process::TestDirectory;

#[tokio::test]
async fn error_statuses_map_to_kinds_and_only_transient_ones_are_retried() {
    for (status, code, expected_kind, request_count) in [
        (400, "InvalidJobType", ErrorKind::Rejected, 1),
        (401, "TokenExpired", ErrorKind::SignIn, 1),
        (403, "InsufficientPrivileges", ErrorKind::Forbidden, 1),
        (404, "WorkspaceNotFound", ErrorKind::Forbidden, 1),
        (404, "ItemNotFound", ErrorKind::NotFound, 1),
        (404, "CapacityNotActive", ErrorKind::CapacityPaused, 1),
        (503, "capacitynotactive", ErrorKind::CapacityPaused, 1),
        (500, "UnknownError", ErrorKind::Unavailable, 3),
        (504, "", ErrorKind::Unavailable, 3),
    ] {
        let mock = MockServer::start(move |_| {
            if code.is_empty() { build_response(status, "") } else { respond_error(status, code) }
        })
        .await;
        let fabric = mock.create_client();
        let error = fabric.list_pipelines(WORKSPACE).await.unwrap_err();
        assert_eq!(error.kind(), expected_kind, "{status} {code}");
        assert_eq!(
            error.to_diagnostic().cause,
            format!("Fabric's item list answered {status} {code}").trim()
        );
        let expected = [((Api::Items, RequestOutcome::Status(status)), request_count)];
        assert_eq!(fabric.stats().get_counts().requests, expected.into());
    }
}

#[tokio::test]
async fn transient_failures_are_retried_with_backoff() {
    let body = build_page([json!({"id": PIPELINE, "displayName": "load"})]).to_string();
    let unavailable_response = with_header(build_response(503, ""), "retry-after", "7");
    let mock = MockServer::start_with_sequence([
        unavailable_response,
        respond_ok(&body[..30]),
        respond_ok(&body),
    ])
    .await;
    assert_eq!(mock.create_client().list_pipelines(WORKSPACE).await.unwrap().items.len(), 1);
    // The delays are the 7 s of `Retry-After`, then 2 s less jitter.
    let elapsed = Seconds::between(mock.list_requests()[0].received_at, mock.clock.now()).as_f64();
    assert!((8.5..=9.0).contains(&elapsed), "{elapsed}");
}

#[tokio::test]
async fn response_that_is_not_a_list_is_an_error() {
    for body in
        ["{}", "null", r#"{"value": null}"#, r#"{"value": "PRIVATEMARKER"}"#, "<html>PRIVATEMARKER"]
    {
        let mock = MockServer::start_with_body(body).await;
        let fabric = mock.create_client();
        let error = fabric.list_pipelines(WORKSPACE).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unreadable, "{body}");
        assert!(!format!("{error:?}").contains(MARKER));
        assert_eq!(fabric.stats().get_counts().unreadable_counts, [(Api::Items, 1)].into());
    }
}

#[tokio::test]
async fn error_code_containing_free_text_is_not_quoted() {
    let mock = MockServer::start(|_| respond_error(400, "no table PRIVATEMARKER")).await;
    assert!(
        !mock.create_client().list_workspaces().await.unwrap_err().to_string().contains(MARKER)
    );
}

#[tokio::test]
async fn unresponsive_server_times_out() {
    let idle_listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mock = MockServer::start_with_body("").await;
    let client = mock.create_client_with(|config| {
        config.fabric.api_url =
            format!("http://{}", idle_listener.local_addr().unwrap()).parse().unwrap();
        config.fabric.timeout = Seconds::from(0.1);
    });
    assert_eq!(client.list_workspaces().await.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(
        client.stats().get_counts().requests,
        [((Api::Workspaces, RequestOutcome::Timeout), 1)].into()
    );
}

#[tokio::test]
async fn slow_body_times_out_whether_buffered_or_streamed() {
    for prefix_size in [0, 2 << 20] {
        let mock = MockServer::start(move |_| {
            let slow_chunks = stream::repeat(()).then(async |()| {
                tokio::time::sleep(Duration::from_millis(10)).await;
                " ".to_owned()
            });
            let chunks =
                stream::iter([format!("{{{}", " ".repeat(prefix_size))]).chain(slow_chunks);
            Response::new(Body::from_stream(chunks.map(Ok::<_, !>)))
        })
        .await;
        let fabric = mock.create_client_with(|config| config.fabric.timeout = Seconds::from(0.5));
        assert_eq!(fabric.list_workspaces().await.unwrap_err().kind(), ErrorKind::Unavailable);
        assert_eq!(
            fabric.stats().get_counts().requests,
            [((Api::Workspaces, RequestOutcome::Timeout), 1)].into()
        );
    }
}

#[tokio::test]
async fn closed_connection_is_attempted_three_times() {
    let mock = MockServer::start(|_| {
        let chunks = [Ok("{\"value\": ["), Err(std::io::Error::other("cut"))];
        Response::new(Body::from_stream(stream::iter(chunks)))
    })
    .await;
    let fabric = mock.create_client();
    assert_eq!(fabric.list_workspaces().await.unwrap_err().kind(), ErrorKind::Unavailable);
    assert_eq!(
        fabric.stats().get_counts().requests,
        [((Api::Workspaces, RequestOutcome::Error), 3)].into()
    );
}

#[tokio::test]
async fn request_counts_persist_across_a_reload() {
    let mock = MockServer::start_with_body(build_page([])).await;
    let previous_client = mock.create_client();
    previous_client.list_workspaces().await.unwrap();
    mock.create_client().with_state_from(&previous_client).list_workspaces().await.unwrap();
    assert_eq!(
        previous_client.stats().get_counts().requests,
        [((Api::Workspaces, RequestOutcome::Status(200)), 2)].into()
    );
}

#[tokio::test]
async fn unreadable_items_and_unknown_values_are_logged_without_payloads() {
    let run = json!({"id": RUN, "status": "Completed", "startTimeUtc": build_timestamp(0), "endTimeUtc": build_timestamp(9)});
    let unreadable_row =
        json!({"activityName": MARKER, "activityRunStart": MARKER, "status": "Failed"});
    let build_unknown_type_row =
        |start| merge_fields(build_activity("a", "DoWhile", start, 9), json!({"output": MARKER}));
    let mock = MockServer::start(move |request| match request.path().rsplit('/').next().unwrap() {
        "workspaces" | "items" => respond_ok(build_page([json!({"id": build_id(1)})])),
        "instances" => respond_ok(build_page([run.clone()])),
        "queryactivityruns" => respond_ok(build_page([
            unreadable_row.clone(),
            build_unknown_type_row(0),
            build_unknown_type_row(1),
        ])),
        _ => respond_ok(build_page([])),
    })
    .await;
    let output =
        TestDirectory::new(&mock.url, "").run_command(&["check", "--log.level=trace"]).await;
    let output = CommandOutput::from_output(output, 0);
    output
        .assert_contains("1 of 3 items in the response cannot be parsed")
        .assert_contains("an activity without a start");
    assert_eq!(output.0.matches("value=dowhile").count(), 1, "{}", output.0);
    assert!(!output.0.contains(MARKER), "{}", output.0);
}
