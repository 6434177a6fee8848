//! Pagination and its failure modes.

use fabric_latency_exporter::fabric::{Api, ErrorKind};
use fabric_latency_exporter::model::Interval;
use serde_json::{Value, json};

use test_support::mock::*;

fn build_page_response(numbers: &[u128], paging_fields: Value) -> axum::response::Response {
    respond_ok(merge_fields(
        build_page(numbers.iter().map(|&number| json!({"id": build_id(number)}))),
        paging_fields,
    ))
}

fn list_query_strings(mock: &MockServer) -> Vec<String> {
    mock.list_requests()
        .iter()
        .map(|request| request.uri.query().unwrap_or_default().to_owned())
        .collect()
}

#[tokio::test]
async fn continuation_tokens_are_encoded_once_and_the_filter_is_kept() {
    let mock = MockServer::start_with_sequence([
        build_page_response(&[1], json!({"continuationToken": "LDA%3D"})),
        build_page_response(&[], json!({"continuationToken": "a+b/c=&d"})),
        build_page_response(
            &[2],
            json!({"continuationUri": "https://elsewhere.invalid/x?continuationToken=e%3D"}),
        ),
        build_page_response(
            &[3],
            json!({"continuationToken": "f", "continuationUri": "/x?next=f&type=DataPipeline"}),
        ),
        build_page_response(&[4], json!({"continuationToken": null, "continuationUri": ""})),
    ])
    .await;
    let pipelines = mock.create_client().list_pipelines(WORKSPACE).await.unwrap().items;
    assert_eq!(Vec::from_iter(pipelines.iter().map(|item| item.id.0)), [1, 2, 3, 4].map(build_id));
    assert_eq!(
        list_query_strings(&mock),
        [
            "type=DataPipeline",
            "type=DataPipeline&continuationToken=LDA%3D",
            "type=DataPipeline&continuationToken=a%2Bb%2Fc%3D%26d",
            "type=DataPipeline&continuationToken=e%3D",
            "next=f&type=DataPipeline",
        ]
    );
}

#[tokio::test]
async fn incomplete_list_is_an_error() {
    let build_page_with_token =
        |token: &str| build_page_response(&[1], json!({"continuationToken": token}));
    for (responses, expected_kind) in [
        (
            vec![
                build_page_with_token("a"),
                build_page_with_token("b"),
                build_page_with_token("a"),
            ],
            ErrorKind::Unreadable,
        ),
        (
            vec![build_page_response(
                &[1],
                json!({"continuationUri": "https://elsewhere.invalid/2"}),
            )],
            ErrorKind::Unreadable,
        ),
        (
            vec![build_page_with_token("a"), respond_error(403, "InsufficientPrivileges")],
            ErrorKind::Forbidden,
        ),
    ] {
        let request_count = responses.len();
        let mock = MockServer::start_with_sequence(responses).await;
        assert_eq!(
            mock.create_client().list_pipelines(WORKSPACE).await.unwrap_err().kind(),
            expected_kind
        );
        assert_eq!(mock.list_requests().len(), request_count);
    }
}

async fn start_endless_list(item: Option<Value>) -> MockServer {
    let mut page_numbers = 0..;
    MockServer::start(move |_| {
        respond_ok(merge_fields(
            build_page(item.clone()),
            json!({"continuationToken": page_numbers.next()}),
        ))
    })
    .await
}

#[tokio::test]
async fn endless_list_is_rejected_and_counted() {
    for (item, request_count) in [(None, 51), (Some(json!({"id": PIPELINE})), 1000)] {
        let mock = start_endless_list(item).await;
        let fabric = mock.create_client();
        assert_eq!(fabric.list_pipelines(WORKSPACE).await.unwrap_err().kind(), ErrorKind::TooLarge);
        assert_eq!(mock.list_requests().len(), request_count);
        assert_eq!(fabric.stats().get_counts().oversized_counts, [(Api::Items, 1)].into());
    }
}

#[tokio::test]
async fn session_list_beyond_page_limit_is_returned_as_partial() {
    let mock = start_endless_list(Some(json!({"livyId": build_id(1)}))).await;
    let sessions = mock.create_client().list_sessions(WORKSPACE).await.unwrap();
    assert_eq!((sessions.items.len(), sessions.unreadable_count), (50, 1));
}

#[tokio::test]
async fn activity_continuation_token_is_sent_in_an_otherwise_unchanged_body() {
    let token = r#"{"token":"+RID:~a==#RT:1","range":{"min":""}}"#;
    let mock = MockServer::start_with_sequence([
        respond_ok(
            json!({"value": [build_activity("b", "Wait", 5, 9)], "continuationToken": token}),
        ),
        respond_ok(json!({"value": [], "continuationToken": "next"})),
        respond_ok(json!([build_activity("a", "Wait", 0, 5)])),
    ])
    .await;
    let period = Interval::new(build_timestamp(7_200), build_timestamp(7_260));
    let batch = mock.create_client().list_activity_runs(WORKSPACE, RUN, period).await.unwrap();
    assert_eq!(Vec::from_iter(batch.items.iter().map(|activity| &*activity.name)), ["a", "b"]);

    let first_body = json!({
        "filters": [], "orderBy": [{"orderBy": "ActivityRunStart", "order": "ASC"}],
        "lastUpdatedAfter": "2026-10-01T01:00:00Z", "lastUpdatedBefore": "2026-10-01T03:01:00Z",
    });
    let later_bodies = [token, "next"]
        .map(|token| merge_fields(first_body.clone(), json!({"continuationToken": token})));
    assert_eq!(
        Vec::from_iter(mock.list_requests().iter().map(RecordedRequest::parse_json)),
        [&[first_body], &later_bodies[..]].concat()
    );
    assert_eq!(
        mock.list_requests()[2].uri,
        format!("/v1/workspaces/{WORKSPACE}/datapipelines/pipelineruns/{RUN}/queryactivityruns")
            .as_str()
    );
}
