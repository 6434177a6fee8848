//! Discovery, job instances and activity runs.

use fabric_latency_exporter::simulator::{
    Access, Api, Behavior, MARKER, Monitoring, Pipeline, RunScript, Schedule, Workspace, shapes,
};
use itertools::Itertools;

use super::{
    DAY, HOUR, SimulatorFixture, as_str, build_tenant, format_jobs_path, offset_history_start,
};

#[tokio::test]
async fn authentication_accepts_only_current_token() {
    let fixture = SimulatorFixture::start_at(
        build_tenant(Pipeline::new("load", shapes::build_short())).0,
        offset_history_start(0),
    )
    .await;
    let revoked_token = fixture.simulator.token();
    fixture.simulator.set_token("renewed");
    let request = fixture.client.get(format!("{}/v1/workspaces", fixture.simulator.url()));
    assert_eq!(request.bearer_auth(revoked_token).send().await.unwrap().status(), 401);
    assert_eq!(fixture.fetch_all_pages("/v1/workspaces").await.len(), 2);
    assert_eq!(fixture.simulator.count_requests_to(Api::Workspaces), 2);
}

#[tokio::test]
async fn continuation_token_is_percent_encoded_and_preserves_filter() {
    let (mut tenant, first_pipeline) =
        build_tenant(Pipeline::new("first", shapes::build_healthy()));
    tenant.add_pipeline(first_pipeline.workspace, Pipeline::new("second", shapes::build_healthy()));
    tenant.behavior.page_size = 1;
    let fixture = SimulatorFixture::start_at(tenant, offset_history_start(0)).await;
    let path = format!("/v1/workspaces/{}/items?type=DataPipeline", first_pipeline.workspace.id);
    let items = fixture.fetch_all_pages(&path).await;
    assert_eq!(
        items.iter().map(|item| as_str(&item["displayName"])).collect_vec(),
        ["first", "second"]
    );

    let token = as_str(&fixture.get_json(&path).await["continuationToken"]).to_owned();
    assert!(token.ends_with("%3D"));
    let double_encoded_path = format!("{path}&continuationToken={}", token.replace('%', "%25"));
    assert_eq!(fixture.request_json(&double_encoded_path, None).await.0, 400);
}

#[tokio::test]
async fn redirected_monitoring_database_is_listed_in_host_workspace() {
    let (mut tenant, pipeline) = build_tenant(Pipeline::new("load", shapes::build_short()));
    let host = pipeline.workspace;
    let source =
        tenant.add_workspace(Workspace::new("Sales EU").monitoring(Monitoring::SentTo(host)));
    let fixture = SimulatorFixture::start_at(tenant, offset_history_start(0)).await;
    let databases =
        fixture.fetch_all_pages(&format!("/v1/workspaces/{}/kqlDatabases", host.id)).await;
    let names = databases.iter().map(|database| as_str(&database["displayName"])).collect_vec();
    assert_eq!(names, ["Monitoring KQL database", "Sales_EU_Monitoring_Database"]);
    assert_eq!(databases[1]["properties"]["queryServiceUri"], fixture.simulator.url());
    assert!(
        fixture
            .fetch_all_pages(&format!("/v1/workspaces/{}/kqlDatabases", source.id))
            .await
            .is_empty()
    );
    let items =
        fixture.fetch_all_pages(&format!("/v1/workspaces/{}/monitoringItems", source.id)).await;
    assert_eq!(items[0]["properties"]["dataCollectionState"], "Enabled");
}

#[tokio::test]
async fn job_list_contains_100_terminal_runs_and_all_active_runs() {
    let (mut tenant, pipeline) = build_tenant(
        Pipeline::new("load", shapes::build_short()).schedule(Schedule::new_interval(60)),
    );
    let hung_run_id = tenant.add_run(
        pipeline,
        RunScript::new_manual(offset_history_start(90)).with_hung_activity("Copy changes"),
    );
    let now = offset_history_start(10 * DAY + 20);
    let finished_runs = tenant.list_runs(offset_history_start(0)..now);
    assert_eq!(finished_runs.len(), 240);
    let fixture = SimulatorFixture::start_at(tenant, now).await;

    let job_instances =
        fixture.fetch_all_pages(&format!("{}/instances", format_jobs_path(pipeline))).await;
    let (active_runs, terminal_runs): (Vec<_>, Vec<_>) =
        job_instances.iter().partition(|run| run["endTimeUtc"].is_null());
    let latest_run_ids =
        finished_runs.iter().rev().take(100).map(|run| run.id.to_string()).collect_vec();
    assert_eq!(terminal_runs.iter().map(|run| as_str(&run["id"])).collect_vec(), latest_run_ids);
    assert_eq!(active_runs.len(), 2);
    assert_eq!(active_runs[1]["id"], hung_run_id.to_string());

    let rows = fixture.fetch_activities(pipeline, hung_run_id, offset_history_start(0)).await;
    assert_eq!(
        rows.iter().map(|row| as_str(&row["status"])).collect_vec(),
        ["Succeeded", "InProgress"]
    );
    assert!(rows[1]["activityRunEnd"].is_null() && rows[1]["output"].is_null());
}

#[tokio::test]
async fn job_status_lags_and_start_time_is_updated() {
    let (mut tenant, pipeline) =
        build_tenant(Pipeline::new("load", shapes::build_short()).spread(0.0));
    tenant.behavior = Behavior::default();
    let id = tenant.add_run(
        pipeline,
        RunScript::new_manual(offset_history_start(100)).with_cancellation_without_end(),
    );
    let fixture = SimulatorFixture::start_at(tenant, offset_history_start(101)).await;
    let path = format!("{}/instances/{id}", format_jobs_path(pipeline));
    assert_eq!(fixture.request_json(&path, None).await.0, 404);
    for (offset_seconds, status, start) in [
        (110, "NotStarted", "2026-10-01T00:01:39.82"),
        (120, "InProgress", "2026-10-01T00:01:40"),
        (HOUR, "Cancelled", "2026-10-01T00:01:40"),
    ] {
        fixture.set_time(offset_history_start(offset_seconds));
        let run = fixture.get_json(&path).await;
        assert_eq!((as_str(&run["status"]), as_str(&run["startTimeUtc"])), (status, start));
        assert!(run["endTimeUtc"].is_null());
    }
}

#[tokio::test]
async fn activity_runs_are_paginated_and_filtered_by_time_window() {
    let (mut tenant, pipeline) =
        build_tenant(Pipeline::new("load", shapes::build_with_activity_count(250)));
    let id = tenant.add_run(pipeline, RunScript::new_manual(offset_history_start(0)));
    let fixture = SimulatorFixture::start_at(tenant, offset_history_start(DAY)).await;
    let rows = fixture.fetch_activities(pipeline, id, offset_history_start(0)).await;
    assert_eq!(rows.iter().map(|row| as_str(&row["activityRunId"])).unique().count(), 250);
    assert_eq!(rows.iter().map(|row| as_str(&row["iterationHash"])).unique().count(), 250);
    assert_eq!(fixture.simulator.count_requests_to(Api::ActivityRuns), 3);
    assert!(fixture.fetch_activities(pipeline, id, offset_history_start(HOUR)).await.is_empty());
}

#[tokio::test]
async fn completed_run_contains_failed_rows_and_every_payload_contains_marker() {
    let (mut tenant, pipeline) =
        build_tenant(Pipeline::new("load \"odd\"", shapes::build_edge_cases()));
    let id = tenant.add_run(pipeline, RunScript::new_manual(offset_history_start(0)));
    let fixture = SimulatorFixture::start_at(tenant, offset_history_start(DAY)).await;
    let run = fixture.get_json(&format!("{}/instances/{id}", format_jobs_path(pipeline))).await;
    assert_eq!(run["status"], "Completed");
    let rows = fixture.fetch_activities(pipeline, id, offset_history_start(0)).await;
    let failed_rows = rows.iter().filter(|row| row["status"] == "Failed").collect_vec();
    let names = failed_rows.iter().map(|row| as_str(&row["activityName"])).collect_vec();
    assert_eq!(names, ["Flaky copy", "Flaky copy", "Optional call", "Turned away"]);
    assert!(failed_rows.iter().all(|row| as_str(&row["error"]["message"]).contains(MARKER)));
    assert_eq!(failed_rows[3]["error"]["errorCode"], "430");
    assert!(failed_rows[3]["output"]["result"]["sessionId"].is_null());
    for row in rows.iter().filter(|row| row["status"] != "Inactive") {
        assert!(row["retryAttempt"].is_null());
        assert!(
            row["input"].to_string().contains(MARKER) && row["output"].to_string().contains(MARKER)
        );
    }
}

#[tokio::test]
async fn invoked_child_is_listed_and_legacy_child_is_not() {
    let (mut tenant, legacy_child) = build_tenant(Pipeline::new("legacy", shapes::build_short()));
    let sales = tenant.add_workspace(Workspace::new("Sales"));
    let invoked_child = tenant.add_pipeline(sales, Pipeline::new("invoked", shapes::build_short()));
    let parent = Pipeline::new("parent", shapes::build_parent(invoked_child, legacy_child));
    let parent = tenant.add_pipeline(legacy_child.workspace, parent);
    let id = tenant.add_run(parent, RunScript::new_manual(offset_history_start(0)));
    let children = tenant.find_run(id).unwrap().children;
    let fixture = SimulatorFixture::start_at(tenant, offset_history_start(DAY)).await;

    let rows = fixture.fetch_activities(parent, id, offset_history_start(0)).await;
    let child_ids = rows.iter().filter_map(|row| match as_str(&row["activityType"]) {
        "InvokePipeline" => row["output"]["id"].as_str(),
        _ => row["output"]["pipelineRunId"].as_str(),
    });
    assert!(child_ids.eq(children.iter().map(|child| child.to_string())));
    let job_instances =
        fixture.fetch_all_pages(&format!("{}/instances", format_jobs_path(invoked_child))).await;
    assert_eq!(
        job_instances.iter().map(|run| as_str(&run["id"])).collect_vec(),
        [children[0].to_string()]
    );
    assert!(
        fixture
            .fetch_all_pages(&format!("{}/instances", format_jobs_path(legacy_child)))
            .await
            .is_empty()
    );
    assert_eq!(
        fixture.fetch_activities(legacy_child, children[1], offset_history_start(0)).await.len(),
        2
    );
}

#[tokio::test]
async fn quota_uses_fixed_one_minute_window() {
    let (mut tenant, pipeline) = build_tenant(Pipeline::new("load", shapes::build_short()));
    tenant.behavior.quotas = true;
    let fixture = SimulatorFixture::start_at(tenant, offset_history_start(24)).await;
    let path = format!("{}/Pipeline/schedules", format_jobs_path(pipeline));
    for _ in 0..200 {
        fixture.get_json(&path).await;
    }
    let throttled_response = fixture.send_request(&path, None).await;
    assert_eq!(throttled_response.status(), 429);
    assert_eq!(throttled_response.headers()["retry-after"], "36");
    fixture.get_json("/v1/workspaces").await;
    fixture.set_time(offset_history_start(60));
    fixture.get_json(&path).await;
    assert_eq!(fixture.simulator.count_throttled_requests(), 1);
}

#[tokio::test]
async fn deleted_and_inaccessible_resources_return_error_codes() {
    let (tenant, deleted_pipeline) = build_tenant(
        Pipeline::new("load", shapes::build_short()).schedule(Schedule::new_interval(60)),
    );
    let fixture = SimulatorFixture::start_at(tenant, offset_history_start(DAY + 600)).await;
    let redeployed_pipeline =
        fixture.simulator.update_tenant(|tenant| tenant.redeploy_pipeline(deleted_pipeline));
    let fetch_error = async |pipeline| {
        let (status, body) =
            fixture.request_json(&format!("{}/instances", format_jobs_path(pipeline)), None).await;
        (status, as_str(&body["errorCode"]).to_owned())
    };
    assert_eq!(fetch_error(deleted_pipeline).await, (404, "ItemNotFound".to_owned()));
    fixture.set_time(offset_history_start(DAY + 2 * HOUR + 600));
    assert_eq!(
        fixture
            .fetch_all_pages(&format!("{}/instances", format_jobs_path(redeployed_pipeline)))
            .await
            .len(),
        2
    );
    let totals = fixture
        .simulator
        .tenant()
        .compute_totals(offset_history_start(0)..offset_history_start(DAY + 2 * HOUR + 600));
    assert_eq!(totals[&("Finance".to_owned(), "load".to_owned())].runs["completed"], 27);

    for (access, status, code) in [
        (Access::Forbidden, 403, "InsufficientPrivileges"),
        (Access::Paused, 404, "CapacityNotActive"),
        (Access::Hidden, 404, "WorkspaceNotFound"),
    ] {
        fixture
            .simulator
            .update_tenant(|tenant| tenant.set_access(redeployed_pipeline.workspace, access));
        assert_eq!(fetch_error(redeployed_pipeline).await, (status, code.to_owned()));
    }
}
