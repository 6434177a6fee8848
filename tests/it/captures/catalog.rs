//! Discovery, job instances and schedules.

use fabric_latency_exporter::analysis::schedule::{find_next_occurrence, list_occurrence_times};
use fabric_latency_exporter::fabric::{KqlDatabase, monitoring};
use fabric_latency_exporter::model::{
    Interval, Recurrence, Run, RunStatus, Schedule, Seconds, Trigger,
};
use jiff::civil::{self, date};
use serde_json::Value;

use super::captures;
use test_support::mock::{
    MockServer, PIPELINE, WORKSPACE, build_page, parse_timestamp, respond_ok,
};

/// Starts a mock that returns `page`, and then an empty last page.
async fn start_page_mock(page: &str) -> MockServer {
    MockServer::start_with_sequence([respond_ok(page), respond_ok(build_page([]))]).await
}

async fn fetch_run(text: &str) -> Run {
    let id = text.parse::<Value>().unwrap()["id"].as_str().unwrap().parse().unwrap();
    start_page_mock(text)
        .await
        .create_client()
        .get_job_instance(WORKSPACE, PIPELINE, id)
        .await
        .unwrap()
}

async fn fetch_run_outcomes(mock: &MockServer) -> Vec<(RunStatus, Trigger, f64)> {
    let runs = mock.create_client().list_job_instances(WORKSPACE, PIPELINE).await.unwrap();
    assert_eq!(runs.unreadable_count, 0);
    runs.items
        .iter()
        .map(|run| (run.status, run.trigger, run.duration().unwrap().as_f64()))
        .collect()
}

async fn fetch_schedules(text: &str) -> Vec<Schedule> {
    let schedules = start_page_mock(text)
        .await
        .create_client()
        .list_schedules(WORKSPACE, PIPELINE)
        .await
        .unwrap();
    assert_eq!(schedules.unreadable_count, 0);
    schedules.items
}

async fn fetch_databases(text: &str) -> Vec<KqlDatabase> {
    let mock = start_page_mock(text).await;
    let databases = mock.create_client().list_kql_databases(WORKSPACE).await.unwrap();
    assert!(databases.iter().all(
        |database| database.uri.host_str() == Some("trd-example.z0.kusto.fabric.microsoft.com")
    ));
    let request = monitoring::SearchRequest::new(WORKSPACE, "Finance");
    assert_eq!(monitoring::list_candidates(&request, WORKSPACE, &databases).len(), 0);
    databases
}

captures! {
    "discovery/workspaces.json" => async fn personal_workspace_is_not_shared(text) {
        let workspaces = start_page_mock(&text).await.create_client().list_workspaces().await.unwrap().items;
        let actual = workspaces.iter().map(|workspace| (workspace.is_shared, workspace.capacity.map(|id| id.0.as_u128())));
        assert_eq!(Vec::from_iter(actual), [(false, None), (true, Some(4)), (true, Some(4)), (true, Some(4))]);
        assert_eq!(workspaces[2].name, "fabcli000001");
        assert_eq!(workspaces[2].id.to_string(), "a2fcbf14-483c-45b4-8a18-f8d2e3c5c606");
    }

    "discovery/example-workspaces-with-continuation.json" => async fn workspace_pagination_stays_on_configured_host(text) {
        let mock = start_page_mock(&text).await;
        let workspaces = mock.create_client().list_workspaces().await.unwrap().items;
        assert_eq!(Vec::from_iter(workspaces.iter().map(|workspace| &workspace.name)), ["My workspace", "Marketing", "Finance"]);
        assert_eq!(mock.list_requests()[1].uri, "/v1/workspaces?continuationToken=LDEsMTAwMDAwLDA%3D");
    }

    "discovery/items-many-types.json" => async fn items_are_filtered_by_type(text) {
        let mock = MockServer::start_with_body(&text).await;
        let pipelines = mock.create_client().list_pipelines(WORKSPACE).await.unwrap();
        assert_eq!((pipelines.items.len(), pipelines.unreadable_count), (0, 0));
        let count_items_of_type = |kind: &str| text.matches(&format!("\"type\": \"{kind}\"")).count();
        let warehouses = mock.create_client().list_warehouses(WORKSPACE).await.unwrap().items;
        assert_eq!(warehouses.len(), count_items_of_type("Warehouse") + count_items_of_type("SQLEndpoint") + count_items_of_type("Lakehouse"));
        assert!(warehouses.iter().any(|warehouse| warehouse.id.to_string() == "54a761c1-ae78-479b-b45a-c4642eade937"));
    }

    "discovery/kql-database.json" => async fn single_kql_database_parses(text) {
        let [database] = fetch_databases(&format!("{{\"value\": [{text}]}}")).await.try_into().unwrap();
        assert_eq!(database.id.to_string(), "2ff21d71-cccc-476e-b286-ad38dac07a01");
    }

    "discovery/example-kql-databases.json" => async fn kql_database_list_parses(text) {
        let names = fetch_databases(&text).await.into_iter().map(|database| database.name);
        assert_eq!(Vec::from_iter(names), ["KQLDatabase_1", "KQLDatabase_2"]);
    }

    "job-instances/pipeline-not-started-stale.json" => async fn not_started_run_keeps_reported_start_time(text) {
        let run = fetch_run(&text).await;
        assert_eq!((run.status, run.duration()), (RunStatus::NotStarted, None));
        assert_eq!(run.start, Some(parse_timestamp("2026-04-27T06:54:50.873333Z")));
    }

    "job-instances/pipeline-completed-start-moved.json" => async fn merge_uses_start_time_of_completed_run(text) {
        let completed_run = fetch_run(&text).await;
        let start = Some(parse_timestamp("2026-04-27T06:54:50.873333Z"));
        let merged_run = Run { status: RunStatus::NotStarted, start, end: None, ..completed_run }.merge(completed_run);
        assert_eq!((merged_run.status, merged_run.duration()), (RunStatus::Completed, Some(Seconds::from(53.213_531))));
    }

    "job-instances/pipeline-in-progress.json" => async fn in_progress_run_has_no_end_time(text) {
        let run = fetch_run(&text).await;
        assert_eq!((run.status, run.trigger, run.end), (RunStatus::InProgress, Trigger::Manual, None));
    }

    "job-instances/notebook-cancelled-no-end.json" => async fn cancelled_run_without_end_time_has_no_duration(text) {
        let run = fetch_run(&text).await;
        assert_eq!((run.status, run.duration()), (RunStatus::Cancelled, None));
        assert_eq!(run.start, Some(parse_timestamp("2025-09-07T14:58:22.311953Z")));
    }

    "job-instances/notebook-failed.json" => async fn failed_run_has_duration(text) {
        let run = fetch_run(&text).await;
        assert_eq!((run.status, run.duration()), (RunStatus::Failed, Some(Seconds::from(17.997_939))));
    }

    "job-instances/pipeline-list-scheduled-and-cancelled.json" => async fn job_instance_list_preserves_newest_first_order(text) {
        let expected = [(RunStatus::Cancelled, Trigger::Manual, 46.189_379), (RunStatus::Completed, Trigger::Scheduled, 554.077_227)];
        assert_eq!(fetch_run_outcomes(&start_page_mock(&text).await).await, expected);
    }

    "job-instances/example-list-with-continuation.json" => async fn continuation_token_is_not_encoded_twice(text) {
        let mock = start_page_mock(&text).await;
        assert_eq!(Vec::from_iter(fetch_run_outcomes(&mock).await.iter().map(|run| run.2)), [3_600.022_118, 0.022_118]);
        assert_eq!(mock.list_requests()[1].path(), mock.list_requests()[0].path());
        assert_eq!(mock.list_requests()[1].uri.query(), Some("continuationToken=LDEsMTAwMDAwLDA%3D"));
    }

    "job-instances/example-pipeline-execute-list.json" => async fn execute_job_type_is_accepted(text) {
        let expected = [(RunStatus::Completed, Trigger::Manual, 0.022_118), (RunStatus::Completed, Trigger::Scheduled, 3_600.022_118)];
        assert_eq!(fetch_run_outcomes(&start_page_mock(&text).await).await, expected);
    }

    "schedules/pipeline-none.json" => async fn empty_schedule_list_parses(text) {
        assert_eq!(fetch_schedules(&text).await, []);
    }

    "schedules/pipeline-cron-expired.json" => async fn expired_enabled_schedule_has_no_next_occurrence(text) {
        let expected = Schedule {
            created: Some(parse_timestamp("2026-04-27T07:09:17.156666Z")),
            enabled: true,
            zone: "America/Chicago".into(),
            start: Some(date(2024, 1, 23).at(0, 0, 0, 0)),
            end: Some(date(2024, 10, 7).at(23, 59, 0, 0)),
            recurrence: Recurrence::Every { minutes: 10 },
            interval_clock: None,
        };
        let schedules = fetch_schedules(&text).await;
        assert_eq!(schedules, [expected]);
        assert_eq!(find_next_occurrence(&schedules, parse_timestamp("2026-04-27T08:00:00Z")), None);
    }

    "schedules/notebook-weekly.json" => async fn weekly_schedule_parses_times_and_weekdays(text) {
        let [schedule] = fetch_schedules(&text).await.try_into().unwrap();
        let times = vec![civil::time(19, 43, 0, 0), civil::time(22, 0, 0, 0)];
        assert_eq!(schedule.recurrence, Recurrence::Weekly { times, weekdays: vec![1, 2] });
        assert_eq!(jiff::tz::TimeZone::get(&schedule.zone).unwrap().to_offset(parse_timestamp("2026-07-01T00:00:00Z")).seconds(), 0);
    }

    "schedules/example-cron-weekly-daily.json" => async fn cron_daily_and_weekly_schedules_parse_with_sorted_times(text) {
        let schedules = fetch_schedules(&text).await;
        let times = vec![civil::time(17, 12, 0, 0), civil::time(18, 9, 0, 0)];
        let weekly_recurrence = Recurrence::Weekly { times: times.clone(), weekdays: vec![1, 2] };
        let recurrences = Vec::from_iter(schedules.iter().map(|schedule| schedule.recurrence.clone()));
        assert_eq!(recurrences, [Recurrence::Every { minutes: 10 }, Recurrence::Daily { times }, weekly_recurrence]);
        // Chicago is UTC-5 in April.
        let monday = Interval::new(parse_timestamp("2024-04-29T00:00:00Z"), parse_timestamp("2024-04-30T00:00:00Z"));
        assert_eq!(list_occurrence_times(&schedules[2..], monday), ["2024-04-29T22:12:00Z", "2024-04-29T23:09:00Z"].map(parse_timestamp));
    }
}
