//! Queries of the activity log, warehouse executions and capacity events.

use fabric_latency_exporter::config::CapacityConfig;
use fabric_latency_exporter::fabric::{self, ErrorKind};
use fabric_latency_exporter::model::{
    ActivityStatus, CapacityId, CapacitySample, CapacityState, Interval, QueryStatus, RunId,
};
use serde_json::{Value, json};

use test_support::mock::*;

#[tokio::test]
async fn activity_log_deduplicates_activities_and_groups_them_by_run() {
    let build_row = |run, name, status, start, end: Option<u64>| {
        json!({
            "PipelineRunId": build_id(run), "OperationId": "the same for all", "ActivityName": name, "ActivityType": "Copy",
            "Status": status, "OperationStartTime": build_timestamp(start), "OperationEndTime": end.map(build_timestamp),
        })
    };
    let mock = MockServer::start_with_body(build_kusto_response(&[
        build_row(1, "a", "In Progress", 0, None),
        build_row(1, "a", "Succeeded", 1, Some(9)),
        build_row(1, "a", "Succeeded", 1, Some(9)),
        build_row(1, "b", "Failed", 1, Some(5)),
        build_row(1, "b", "In Progress", 6, None),
        build_row(2, "a", "In Progress", 1, None),
    ]))
    .await;
    let runs = mock
        .create_client()
        .query_activity_log(&mock.build_database(), WORKSPACE, Interval::UNBOUNDED)
        .await
        .unwrap()
        .items;
    let statuses = runs.iter().map(|(run, activities)| {
        (*run, Vec::from_iter(activities.iter().map(|activity| activity.status)))
    });
    use ActivityStatus::*;
    assert_eq!(
        Vec::from_iter(statuses),
        [(RunId(build_id(1)), vec![Succeeded, Failed, Active]), (RunId(build_id(2)), vec![Active])]
    );
}

#[tokio::test]
async fn warehouse_queries_are_deduplicated_and_require_a_known_duration() {
    let build_row = |operation: &str, overrides| {
        let query = json!({
            "OperationId": operation, "ItemId": build_id(1), "Status": "Succeeded", "IngestedAt": build_timestamp(99),
            "OperationStartTime": build_timestamp(0), "OperationEndTime": build_timestamp(7),
        });
        merge_fields(query, overrides)
    };
    let mock = MockServer::start_with_body(build_kusto_response(&[
        build_row("A", json!({})),
        build_row("a", json!({})),
        build_row(
            "b",
            json!({"Status": "Canceled", "OperationEndTime": null, "DurationMs": 3_000}),
        ),
        build_row("c", json!({"OperationEndTime": null})),
        build_row("d", json!({"WorkspaceId": build_id(0xA2)})),
    ]))
    .await;
    let batch = mock
        .create_client()
        .query_warehouse_executions(&mock.build_database(), WORKSPACE, Interval::UNBOUNDED)
        .await
        .unwrap();
    let queries = batch
        .items
        .iter()
        .map(|(query, ingested_at)| (query.status, query.interval.end, *ingested_at));
    assert_eq!(
        Vec::from_iter(queries),
        [
            (QueryStatus::Succeeded, build_timestamp(7), build_timestamp(99)),
            (QueryStatus::Cancelled, build_timestamp(3), build_timestamp(99))
        ]
    );
    assert_eq!(batch.unreadable_count, 1);
}

const TABLE_NAME: &str = "Events'); drop";

async fn query_capacity_rows(
    rows: &[Value],
) -> fabric::Result<(Vec<CapacitySample>, Vec<CapacityState>)> {
    let mock = MockServer::start_with_body(build_kusto_response(rows)).await;
    let table = CapacityConfig {
        uri: mock.url.parse().unwrap(),
        database: "events".into(),
        table: TABLE_NAME.into(),
    };
    let result = mock
        .create_client()
        .query_capacity_events(&table, Interval::from_start(build_timestamp(0)))
        .await;
    let request = mock.list_requests()[0].parse_json();
    assert_eq!(request["properties"]["Parameters"]["table_name"], TABLE_NAME);
    assert!(!request["csl"].as_str().unwrap().contains(TABLE_NAME));
    result
}

fn build_summary_event(second: u8) -> Value {
    json!({
        "capacityId": build_id(1), "capacityName": "prod", "capacitySku": "F64",
        "windowStartTime": format!("2026-10-01 00:00:{second:02}.0000000"),
        "baseCapacityUnits": 64, "capacityUnitMs": 480_000,
        "interactiveDelayThresholdPercentage": 150, "backgroundRejectionThresholdPercentage": 12.5,
    })
}

#[tokio::test]
async fn flat_and_enveloped_capacity_events_are_deduplicated_and_sorted() {
    let state_change = json!({"capacityId": build_id(1), "transitionTime": build_timestamp(10), "capacityState": "Overloaded", "stateChangeReason": "InteractiveDelay"});
    let flat_rows = [
        build_summary_event(30),
        state_change.clone(),
        build_summary_event(0),
        build_summary_event(30),
        state_change,
    ];
    let build_reading = |start| CapacitySample {
        capacity: CapacityId(build_id(1)),
        name: Some("prod".into()),
        window: Interval::new(build_timestamp(start), build_timestamp(start + 30)),
        utilisation: Some(0.25),
        interactive_delay: Some(1.5),
        interactive_rejection: None,
        background_rejection: Some(0.125),
    };
    let (state, reason) = ("Overloaded".into(), Some("InteractiveDelay".into()));
    let expected = (
        vec![build_reading(0), build_reading(30)],
        vec![CapacityState {
            capacity: CapacityId(build_id(1)),
            since: build_timestamp(10),
            state,
            reason,
        }],
    );

    let enveloped_rows =
        flat_rows.clone().map(|data| json!({"type": "Microsoft.Fabric.Capacity", "data": data}));
    let string_encoded_rows = flat_rows.clone().map(|data| json!({"data": data.to_string()}));
    for rows in [flat_rows, enveloped_rows, string_encoded_rows] {
        assert_eq!(query_capacity_rows(&rows).await.as_ref(), Ok(&expected));
    }
}

#[tokio::test]
async fn utilization_is_unknown_if_capacity_size_is_uncertain() {
    for overrides in [json!({"capacitySku": "P1"}), json!({"baseCapacityUnits": 0})] {
        let (readings, _) =
            query_capacity_rows(&[merge_fields(build_summary_event(0), overrides)]).await.unwrap();
        assert_eq!((readings[0].utilisation, readings[0].interactive_delay), (None, Some(1.5)));
    }
}

#[tokio::test]
async fn capacity_table_with_unexpected_schema_is_an_error() {
    assert_eq!(
        query_capacity_rows(&[json!({"event": build_summary_event(0)})]).await.unwrap_err().kind(),
        ErrorKind::Unreadable
    );
}
