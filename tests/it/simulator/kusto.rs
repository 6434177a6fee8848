//! The simulated Eventhouse: KQL subset, ingestion lag and limits.

use fabric_latency_exporter::simulator::{
    Behavior, CAPACITY_DATABASE, CAPACITY_ENVELOPE_TABLE, CAPACITY_FLAT_TABLE, Monitoring,
    Pipeline, Schedule, WorkspaceRef, shapes,
};
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{DAY, HOUR, SimulatorFixture, as_str, build_tenant, offset_history_start};

const FINAL_ROWS: &str = "ItemJobEventLogs | where ItemKind =~ 'pipeline' and isnotnull(JobEndTime) | project JobInstanceId";

impl SimulatorFixture {
    async fn post_kusto_query(
        &self,
        database: &str,
        query: &str,
        parameters: Value,
    ) -> (u16, Value) {
        let body = json!({"db": database, "csl": query, "properties": {"Parameters": parameters}});
        self.request_json("/v2/rest/query", Some(&body)).await
    }

    async fn query_rows(&self, database: &str, query: &str, parameters: Value) -> Vec<Value> {
        let (status, frames) = self.post_kusto_query(database, query, parameters).await;
        assert_eq!((status, &frames[2]["TableKind"]), (200, &json!("PrimaryResult")), "{frames}");
        frames[2]["Rows"].as_array().unwrap().clone()
    }

    fn get_database_id(&self, workspace: WorkspaceRef) -> String {
        self.simulator.tenant().get_database_id(workspace).unwrap().to_string()
    }

    async fn count_terminal_runs(&self, workspace: WorkspaceRef) -> usize {
        let rows = self.query_rows(&self.get_database_id(workspace), FINAL_ROWS, json!({})).await;
        rows.iter().map(|row| as_str(&row[0])).unique().count()
    }
}

async fn start_hourly_fixture(
    behavior: Behavior,
    now: Timestamp,
) -> (SimulatorFixture, WorkspaceRef) {
    let (mut tenant, pipeline) = build_tenant(
        Pipeline::new("load", shapes::build_healthy()).schedule(Schedule::new_interval(60)),
    );
    tenant.behavior = behavior;
    (SimulatorFixture::start_at(tenant, now).await, pipeline.workspace)
}

#[tokio::test]
async fn adjacent_time_windows_return_same_rows_as_full_scan() {
    let (fixture, workspace) = start_hourly_fixture(
        Behavior { late_row_ratio: 0.3, ..Behavior::default() },
        offset_history_start(DAY),
    )
    .await;
    let database = fixture.get_database_id(workspace);
    for table in ["ItemJobEventLogs", "FabricDataPipelinesActivityRunsLogs", "WarehouseExecutions"]
    {
        let query = "declare query_parameters(name:string, since:datetime, until:datetime);
            table(name) | extend IngestedAt = ingestion_time()
            | where (IngestedAt >= since and IngestedAt < until)
                or (isnull(IngestedAt) and Timestamp between (since .. until))";
        let mut windowed_rows = Vec::new();
        for offset_seconds in (0..DAY).step_by(1000) {
            let [window_start, window_end] = [offset_seconds, offset_seconds + 1000]
                .map(|time| format!("datetime({})", offset_history_start(time)));
            let parameters = json!({"name": table, "since": window_start, "until": window_end});
            windowed_rows.extend(fixture.query_rows(&database, query, parameters).await);
        }
        let full_query = format!("{table} | extend IngestedAt = ingestion_time()");
        let all_rows = fixture.query_rows(&database, &full_query, json!({})).await;
        assert!(all_rows.len() >= 24);
        let sort_rows = |rows: &[Value]| rows.iter().map(Value::to_string).sorted().collect_vec();
        assert_eq!(sort_rows(&windowed_rows), sort_rows(&all_rows), "{table}");
    }
}

#[tokio::test]
async fn final_rows_are_delayed_duplicated_and_match_oracle() {
    let (fixture, workspace) =
        start_hourly_fixture(Behavior::default(), offset_history_start(5 * DAY)).await;
    let expected_runs = fixture
        .simulator
        .tenant()
        .list_runs(offset_history_start(0)..offset_history_start(5 * DAY));
    let query =
        "ItemJobEventLogs | where ItemKind == 'Pipeline' and JobStatus in ('Completed', 'Failed')
        | project JobInstanceId, JobScheduleTime, JobStartTime, JobEndTime";
    let rows = fixture.query_rows(&fixture.get_database_id(workspace), query, json!({})).await;
    let expected =
        expected_runs.iter().map(|run| json!([run.id, run.scheduled, run.start, run.end]));
    assert!(rows.len() > expected_runs.len());
    assert_eq!(rows.into_iter().dedup().collect_vec(), expected.collect_vec());

    fixture.set_time(expected_runs[0].end.unwrap());
    assert_eq!(fixture.count_terminal_runs(workspace).await, 0);
}

#[tokio::test]
async fn unsupported_kql_returns_bad_request() {
    let (fixture, workspace) =
        start_hourly_fixture(Behavior::without_quotas_or_lag(), offset_history_start(DAY)).await;
    for (query, expected_message) in [
        ("Missing | take 1", "Failed to resolve table"),
        ("ItemJobEventLogs | project JobId", "named 'JobId'"),
        ("ItemJobEventLogs | project ItemId | where JobStatus == 'x'", "named 'JobStatus'"),
        ("ItemJobEventLogs | where Timestamp > 'today'", "Cannot compare"),
        ("ItemJobEventLogs | summarize count()", "Syntax error"),
        ("ItemJobEventLogs | where ItemName == 'open", "Syntax error"),
        ("declare query_parameters(since:datetime); ItemJobEventLogs", "'since'"),
    ] {
        let (status, body) =
            fixture.post_kusto_query(&fixture.get_database_id(workspace), query, json!({})).await;
        assert_eq!(
            (status, as_str(&body["error"]["code"])),
            (400, "General_BadRequest"),
            "{query}"
        );
        assert!(as_str(&body["error"]["@message"]).contains(expected_message), "{query}: {body}");
    }
}

#[tokio::test]
async fn result_over_row_limit_fails_with_status_200() {
    let (fixture, workspace) = start_hourly_fixture(
        Behavior { kusto_row_limit: 5, ..Behavior::without_quotas_or_lag() },
        offset_history_start(DAY),
    )
    .await;
    let database = fixture.get_database_id(workspace);
    let (status, frames) = fixture.post_kusto_query(&database, FINAL_ROWS, json!({})).await;
    assert_eq!((status, &frames[3]["HasErrors"]), (200, &json!(true)));
    assert_eq!(frames[2]["Rows"][5]["OneApiErrors"][0]["error"]["code"], "LimitsExceeded");
    assert_eq!(
        fixture.query_rows(&database, "ItemJobEventLogs | take 5", json!({})).await.len(),
        5
    );
}

#[tokio::test]
async fn database_returns_only_collected_rows_within_retention() {
    let (fixture, workspace) =
        start_hourly_fixture(Behavior::without_quotas_or_lag(), offset_history_start(40 * DAY))
            .await;
    assert_eq!(fixture.count_terminal_runs(workspace).await, 30 * 24);

    let dropped_database = fixture.get_database_id(workspace);
    fixture.simulator.update_tenant(|tenant| tenant.set_monitoring(workspace, Monitoring::Item));
    assert_eq!(fixture.post_kusto_query(&dropped_database, FINAL_ROWS, json!({})).await.0, 404);
    for (hours, is_collecting) in [(2, false), (10, true)] {
        fixture.set_time(offset_history_start(40 * DAY + hours * HOUR));
        fixture.simulator.update_tenant(|tenant| tenant.set_collecting(workspace, is_collecting));
    }
    fixture.set_time(offset_history_start(40 * DAY + 13 * HOUR));
    assert_eq!(fixture.count_terminal_runs(workspace).await, 2 + 3);
}

#[tokio::test]
async fn envelope_and_flat_capacity_tables_contain_same_readings() {
    let (fixture, _) =
        start_hourly_fixture(Behavior::without_quotas_or_lag(), offset_history_start(HOUR)).await;
    let readings = fixture.simulator.update_tenant(|tenant| {
        tenant.throttle_capacity(
            tenant.get_first_capacity(),
            offset_history_start(600)..offset_history_start(1200),
        );
        tenant.list_capacity_readings(
            tenant.get_first_capacity(),
            offset_history_start(0)..offset_history_start(HOUR + 1),
        )
    });
    assert_eq!(readings.iter().filter(|reading| reading.interactive_delay > 100.0).count(), 20);
    let expected = readings.iter().map(|reading| json!(reading.interactive_delay)).collect_vec();
    let sort_and_deduplicate = |rows: Vec<(String, Value)>| {
        assert!(!rows.is_sorted_by_key(|row| &row.0) && rows.len() > readings.len());
        rows.into_iter().sorted_by_key(|row| row.0.clone()).dedup().map(|row| row.1).collect_vec()
    };

    let column = "interactiveDelayThresholdPercentage";
    let query = format!("{CAPACITY_FLAT_TABLE} | project windowEndTime, {column}");
    let flat_rows = fixture.query_rows(CAPACITY_DATABASE, &query, json!({})).await;
    assert_eq!(
        sort_and_deduplicate(
            flat_rows.iter().map(|row| (row[0].to_string(), row[1].clone())).collect()
        ),
        expected
    );

    let query = format!("{CAPACITY_ENVELOPE_TABLE} | project data");
    let events = fixture.query_rows(CAPACITY_DATABASE, &query, json!({})).await;
    let (states, summaries): (Vec<_>, Vec<_>) =
        events.iter().map(|row| &row[0]).partition(|data| data["capacityState"].is_string());
    let extract_reading = |data: &&Value| (data["windowEndTime"].to_string(), data[column].clone());
    assert_eq!(sort_and_deduplicate(summaries.iter().map(extract_reading).collect()), expected);
    assert_eq!(states.last().unwrap()["transitionTime"], "2026-10-01 00:10:00.0000000");
}
