//! Kusto's protocol, tested through the job event query.

use fabric_latency_exporter::fabric::{self, Batch, ErrorKind, JobEvent};
use fabric_latency_exporter::model::{Interval, Run, RunId, RunStatus, Seconds, Trigger};
use serde_json::{Value, json};

use test_support::mock::*;

async fn query_events(mock: &MockServer) -> fabric::Result<Batch<JobEvent>> {
    mock.create_client()
        .query_job_events(
            &mock.build_database(),
            WORKSPACE,
            Interval::from_start(build_timestamp(0)),
        )
        .await
}

async fn parse_response(response: impl ToString) -> fabric::Result<Batch<JobEvent>> {
    query_events(&MockServer::start_with_body(response).await).await
}

fn extract_run_numbers(result: fabric::Result<Batch<JobEvent>>) -> Vec<u128> {
    result.unwrap().items.iter().map(|event| event.run.id.0.as_u128() >> 96).collect()
}

/// Serializes `frames` with `Rows` last, as Kusto does. `Value` sorts its keys, which puts `Rows`
/// before `TableKind`.
fn serialize_with_rows_last(frames: &Value) -> String {
    let renamed_frames: Value =
        frames.to_string().replace("\"Rows\"", "\"zRows\"").parse().unwrap();
    renamed_frames.to_string().replace("zRows", "Rows")
}

#[tokio::test]
async fn row_parses_into_a_run_and_values_are_sent_as_parameters() {
    let mock = MockServer::start_with_body(serialize_with_rows_last(&build_kusto_response(&[
        merge_fields(build_job_event(1), json!({"Extra": [1]})),
    ])))
    .await;
    let run = Run {
        id: RunId(build_id(1)),
        pipeline: PIPELINE,
        status: RunStatus::Completed,
        trigger: Trigger::Scheduled,
        scheduled: Some(build_timestamp(0)),
        start: Some(build_timestamp(5)),
        end: Some(build_timestamp(60)),
    };
    let event =
        JobEvent { run, pipeline_name: Some("load".into()), ingested_at: build_timestamp(100) };
    assert_eq!(query_events(&mock).await, Ok(Batch { items: vec![event], unreadable_count: 0 }));

    let request = &mock.list_requests()[0];
    assert_eq!(
        (request.path(), request.get_header("accept")),
        ("/v2/rest/query", "application/json")
    );
    assert_eq!(request.get_header("content-type"), "application/json; charset=utf-8");
    assert_eq!(
        request.parse_json(),
        json!({
            "db": "monitoring",
            "csl": include_str!("../../../src/fabric/kusto/job_events.kql"),
            "properties": {
                "Options": {"servertimeout": "00:01:00", "request_readonly": true},
                "Parameters": {
                    "workspace_id": WORKSPACE,
                    "since": "datetime(2026-10-01T00:00:00.000000Z)",
                    "until": "datetime(9999-12-30T22:00:00.999999Z)",
                },
            },
        })
    );
}

#[tokio::test]
async fn rows_outside_the_query_filter_are_discarded() {
    let rows = [
        merge_fields(build_job_event(1), json!({"ItemKind": "SynapseNotebook"})),
        merge_fields(build_job_event(2), json!({"WorkspaceId": build_id(0xA2)})),
        merge_fields(
            build_job_event(3),
            json!({"WorkspaceId": WORKSPACE.to_string().to_uppercase(), "ItemKind": "Data Pipeline"}),
        ),
    ];
    assert_eq!(extract_run_numbers(parse_response(build_kusto_response(&rows)).await), [3]);
}

#[tokio::test]
async fn in_progress_manual_run_has_no_end_or_scheduled_time() {
    let overrides =
        json!({"JobInvokeType": "On demand", "JobStatus": "In progress", "IngestedAt": null});
    let event =
        parse_response(build_kusto_response(&[merge_fields(build_job_event(1), overrides)]))
            .await
            .unwrap()
            .items
            .remove(0);
    assert_eq!(
        (event.run.status, event.run.scheduled, event.run.end),
        (RunStatus::InProgress, None, None)
    );
    assert_eq!(event.ingested_at, build_timestamp(61) - Seconds::from_minutes(15));
}

#[tokio::test]
async fn unreadable_row_does_not_affect_other_rows() {
    let mut response = build_kusto_response(&[
        build_job_event(1),
        merge_fields(build_job_event(2), json!({"JobInstanceId": ""})),
        build_job_event(3),
        build_job_event(4),
    ]);
    response[1]["Rows"][2].as_array_mut().unwrap().remove(0);
    let result = parse_response(response).await;
    assert_eq!(result.as_ref().unwrap().unreadable_count, 2);
    assert_eq!(extract_run_numbers(result), [1, 4]);
}

/// Builds a fragmented result. Each of `fragments` is a fragment's type and its run numbers.
fn build_fragmented_response(fragments: &[(&str, &[u128])], completion: Value) -> Value {
    let build_table = |runs: &[u128]| {
        build_kusto_response(&Vec::from_iter(runs.iter().copied().map(build_job_event)))
    };
    let header = json!({"FrameType": "TableHeader", "TableId": 1, "TableKind": "PrimaryResult", "Columns": build_table(&[1])[1]["Columns"]});
    let build_fragment = |&(kind, runs): &(&str, &[u128])| {
        let rows = json!({"FrameType": "TableFragment", "TableId": 1, "TableFragmentType": kind, "Rows": build_table(runs)[1]["Rows"]});
        [rows, json!({"FrameType": "TableProgress", "TableId": 1, "TableProgress": 50.0})]
    };
    let final_frames = [
        merge_fields(json!({"FrameType": "TableCompletion", "TableId": 1}), completion),
        build_table(&[])[2].clone(),
    ];
    [header]
        .into_iter()
        .chain(fragments.iter().flat_map(build_fragment))
        .chain(final_frames)
        .collect()
}

#[tokio::test]
async fn fragments_append_and_replace_in_any_key_order() {
    let response = build_fragmented_response(
        &[("DataAppend", &[1]), ("DataReplace", &[2, 3]), ("DataAppend", &[4])],
        json!({"RowCount": 3}),
    );
    assert_eq!(
        extract_run_numbers(parse_response(serialize_with_rows_last(&response)).await),
        [2, 3, 4]
    );
    assert_eq!(extract_run_numbers(parse_response(response).await), [2, 3, 4]);
}

#[tokio::test]
async fn failure_inside_http_200_discards_the_rows() {
    let build_errors = |message: &str| json!([{"error": {"code": "LimitsExceeded", "@message": format!("{message} {MARKER}")}}]);
    let build_modified_response = |modify: &dyn Fn(&mut Vec<Value>)| {
        let mut response = build_kusto_response(&[build_job_event(1)]);
        modify(response.as_array_mut().unwrap());
        response
    };
    let build_completion = |level: u8| {
        let columns = json!([{"ColumnName": "Payload"}, {"ColumnName": "Level"}]);
        json!({"FrameType": "DataTable", "TableKind": "QueryCompletionInformation", "Columns": columns, "Rows": [[MARKER, 6], [MARKER, level]]})
    };
    use ErrorKind::*;
    for (response, expected_kind) in [
        (
            build_modified_response(&|frames| {
                frames[1]["Rows"]
                    .as_array_mut()
                    .unwrap()
                    .push(json!({"OneApiErrors": build_errors("")}))
            }),
            Unavailable,
        ),
        (build_modified_response(&|frames| frames[2]["HasErrors"] = true.into()), Unavailable),
        (build_modified_response(&|frames| frames[2]["Cancelled"] = true.into()), Unavailable),
        (
            build_modified_response(&|frames| {
                frames[2]["OneApiErrors"] = build_errors("E_QUERY_RESULT_SET_TOO_LARGE")
            }),
            TooLarge,
        ),
        (build_modified_response(&|frames| frames.insert(2, build_completion(2))), Unavailable),
        (build_modified_response(&|frames| frames.insert(2, build_completion(3))), Unavailable),
        (build_modified_response(&|frames| frames.truncate(2)), Unavailable),
        (build_modified_response(&|frames| drop(frames.remove(1))), Unreadable),
        (build_modified_response(&|frames| frames[1]["Rows"] = MARKER.into()), Unreadable),
        (
            build_fragmented_response(
                &[("DataAppend", &[1])],
                json!({"OneApiErrors": build_errors("Throttled")}),
            ),
            Throttled,
        ),
        (build_fragmented_response(&[("DataAppend", &[1])], json!({"RowCount": 2})), Unavailable),
        (build_errors("Failed to resolve table or column expression")[0].clone(), MissingTable),
    ] {
        for text in [serialize_with_rows_last(&response), response.to_string()] {
            let error = parse_response(&text).await.unwrap_err();
            assert_eq!(error.kind(), expected_kind, "{text}");
            assert!(!format!("{error:?}").contains(MARKER));
        }
    }
    assert_eq!(
        extract_run_numbers(
            parse_response(
                build_modified_response(&|frames| frames.insert(2, build_completion(4)))
            )
            .await
        ),
        [1]
    );
}

#[tokio::test]
async fn error_response_is_classified_by_its_inner_message() {
    for (status, message, expected_kind) in [
        (
            400,
            "Semantic error: 'where' operator: Failed to resolve table or column expression named 'ItemJobEventLogs'",
            ErrorKind::MissingTable,
        ),
        (
            400,
            "Semantic error: Failed to resolve scalar expression named 'JobScheduleTime'",
            ErrorKind::Rejected,
        ),
        (400, "Entity ID 'x' of kind 'Database' was not found.", ErrorKind::NotFound),
        (403, "Principal is not authorized to read database", ErrorKind::Forbidden),
        (520, "Internal service error", ErrorKind::Unavailable),
    ] {
        let body = json!({"error": {"code": "General_BadRequest", "message": "Request is invalid", "@message": message}});
        let mock = MockServer::start(move |_| build_response(status, &body)).await;
        assert_eq!(query_events(&mock).await.unwrap_err().kind(), expected_kind, "{message}");
    }
}

#[tokio::test]
async fn scheduled_time_after_start_is_discarded() {
    let row = merge_fields(build_job_event(1), json!({"JobScheduleTime": build_timestamp(3_600)}));
    let events = parse_response(build_kusto_response(&[row])).await.unwrap().items;
    assert_eq!((events[0].run.scheduled, events[0].run.start), (None, Some(build_timestamp(5))));
}
