//! Job instances, schedules and run lookup.

use fabric_latency_exporter::model::{MonthDay, Recurrence, RunId, RunStatus, Schedule, Trigger};
use fabric_latency_exporter::query::{LocatedRun, RunTarget, locate_run};
use jiff::civil::time;
use serde_json::{Value, json};

use test_support::mock::{
    MockServer, PIPELINE, RUN, WORKSPACE, build_activity, build_id, build_page, build_timestamp,
    merge_fields, respond_error, respond_ok,
};

fn build_job_instance(number: u128, status: &str, start: u64) -> Value {
    json!({"id": build_id(number), "status": status, "startTimeUtc": build_timestamp(start), "endTimeUtc": build_timestamp(start + 9)})
}

#[tokio::test]
async fn runs_are_sorted_and_unknown_status_is_in_progress() {
    let unknown_status_instance = merge_fields(
        build_job_instance(3, "Hibernating", 30),
        json!({"invokeType": 7, "failureReason": "text"}),
    );
    let uppercase_instance = merge_fields(
        build_job_instance(1, "DEDUPED", 10),
        json!({"id": build_id(1).to_string().to_uppercase(), "invokeType": "on-demand"}),
    );
    let mock = MockServer::start_with_body(build_page([
        unknown_status_instance,
        uppercase_instance,
        json!({"status": "Failed"}),
    ]))
    .await;
    let runs = mock.create_client().list_job_instances(WORKSPACE, PIPELINE).await.unwrap();
    assert_eq!(runs.unreadable_count, 1);
    assert_eq!(
        Vec::from_iter(runs.items.iter().map(|run| (run.id.0, run.status, run.trigger, run.end))),
        [
            (build_id(1), RunStatus::Deduped, Trigger::Manual, Some(build_timestamp(19))),
            (build_id(3), RunStatus::InProgress, Trigger::Unknown, None)
        ]
    );
}

async fn fetch_schedule(is_enabled: bool, overrides: Value) -> (Option<Schedule>, usize) {
    let monthly_configuration = json!({
        "type": "Monthly", "localTimeZoneId": "GMT Standard Time", "times": ["18:30", "6:05"], "recurrence": 3,
        "occurrence": {"occurrenceType": "OrdinalWeekday", "weekIndex": "Second", "weekday": "Tuesday"},
    });
    let mock = MockServer::start_with_body(build_page([
        json!({"enabled": is_enabled, "configuration": merge_fields(monthly_configuration, overrides)}),
    ]))
    .await;
    let mut batch = mock.create_client().list_schedules(WORKSPACE, PIPELINE).await.unwrap();
    assert!(
        mock.list_requests()[0]
            .path()
            .ends_with(&format!("/items/{PIPELINE}/jobs/Pipeline/schedules"))
    );
    (batch.items.pop(), batch.unreadable_count)
}

#[tokio::test]
async fn monthly_schedule_parses_by_day_number_and_ordinal_weekday() {
    let day_number_overrides =
        json!({"occurrence": {"occurrenceType": "DayOfMonth", "dayOfMonth": 31}});
    for (overrides, day) in [
        (json!({}), MonthDay::Weekday { nth: 2, weekday: 2 }),
        (day_number_overrides, MonthDay::Number(31)),
    ] {
        let schedule = fetch_schedule(true, overrides).await.0.unwrap();
        let times = vec![time(6, 5, 0, 0), time(18, 30, 0, 0)];
        assert_eq!(
            (&*schedule.zone, schedule.recurrence),
            ("Europe/London", Recurrence::Monthly { times, months: 3, day })
        );
    }
}

#[tokio::test]
async fn partially_invalid_schedule_is_unreadable_unless_disabled() {
    for overrides in [
        json!({"type": "Lunar"}),
        json!({"type": "Cron", "interval": 0}),
        json!({"type": "Weekly", "weekdays": ["Monday", "Someday"]}),
        json!({"localTimeZoneId": "Mars Standard Time"}),
        json!({"times": ["06:00", "25:00"]}),
        json!({"recurrence": 13}),
    ] {
        assert_eq!(fetch_schedule(true, overrides.clone()).await, (None, 1), "{overrides}");
        assert_eq!(fetch_schedule(false, overrides).await, (None, 0));
    }
}

/// Starts a tenant in which `Closed` returns 403 for everything, `Sales` and `Finance` each have a
/// pipeline `load`, and `RUN` belongs to `Finance`.
async fn start_tenant() -> MockServer {
    let build_item = |id, name| json!({"id": id, "displayName": name});
    MockServer::start(move |request| {
        let path = request
            .path()
            .replace(&WORKSPACE.to_string(), "finance")
            .replace(&build_id(1).to_string(), "closed");
        let path = path.replace(&PIPELINE.to_string(), "load").replace(&RUN.to_string(), "run");
        match path.trim_start_matches("/v1/workspaces") {
            "" => respond_ok(build_page([
                build_item(build_id(1), "Closed"),
                build_item(build_id(2), "Sales"),
                build_item(WORKSPACE.0, "Finance"),
            ])),
            path if path.starts_with("/closed") => respond_error(403, "InsufficientPrivileges"),
            "/finance/items" => respond_ok(build_page([
                build_item(build_id(4), "tidy"),
                build_item(PIPELINE.0, "load"),
            ])),
            "/finance/items/load/jobs/instances" => respond_ok(build_page([
                build_job_instance(8, "Deduped", 30),
                build_job_instance(9, "Failed", 20),
                build_job_instance(7, "Completed", 10),
            ])),
            "/finance/items/load/jobs/instances/run" => {
                respond_ok(merge_fields(build_job_instance(1, "Completed", 0), json!({"id": RUN})))
            }
            "/finance/datapipelines/pipelineruns/run/queryactivityruns" => respond_ok(build_page(
                [merge_fields(build_activity("a", "Wait", 0, 1), json!({"pipelineId": PIPELINE}))],
            )),
            path if path.ends_with("/items") => {
                respond_ok(build_page([build_item(build_id(3), "Load")]))
            }
            path if path.ends_with("/queryactivityruns") || path.ends_with("/instances") => {
                respond_ok(build_page([]))
            }
            _ => respond_error(404, "ItemNotFound"),
        }
    })
    .await
}

async fn locate_with_mock(mock: &MockServer, text: &str) -> Result<LocatedRun, String> {
    let run = text.parse().ok();
    let (workspace, pipeline) = match text.split_once('/') {
        Some((workspace, pipeline)) => (Some(workspace.to_owned()), Some(pipeline.to_owned())),
        None => (None, run.is_none().then(|| text.to_owned())),
    };
    locate_run(&mock.create_client(), &mock.build_config(), &RunTarget { workspace, pipeline, run })
        .await
        .map_err(|error| error.to_string())
}

#[tokio::test]
async fn run_is_located_by_id_without_querying_every_pipeline() {
    let mock = start_tenant().await;
    let located_run = locate_with_mock(&mock, &RUN.to_string()).await.unwrap();
    assert_eq!(
        (located_run.workspace.id, located_run.pipeline.id, located_run.run.id),
        (WORKSPACE, PIPELINE, RUN)
    );
    assert_eq!(
        mock.list_requests().iter().filter(|request| request.path().contains("/jobs/")).count(),
        1
    );
}

#[tokio::test]
async fn pipeline_name_locates_latest_executed_run_or_reports_an_error() {
    let mock = start_tenant().await;
    assert_eq!(locate_with_mock(&mock, "finance/LOAD").await.unwrap().run.id, RunId(build_id(9)));
    for (text, expected_message) in [
        ("load", r#"several pipelines fit; name one of "Sales/Load", "Finance/load""#),
        ("tidi", r#"no pipeline is called "tidi"; did you mean "tidy"?"#),
        ("tidy", r#"Fabric lists no run of "tidy""#),
        ("HR/load", r#"this identity sees no workspace "HR"; it needs the Viewer role there"#),
        (
            "Closed/load",
            "Fabric's item list answered 403 InsufficientPrivileges. Give the identity the Viewer role in the workspace",
        ),
    ] {
        assert_eq!(locate_with_mock(&mock, text).await.unwrap_err(), expected_message);
    }
}
