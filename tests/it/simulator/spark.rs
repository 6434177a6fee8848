//! Livy sessions and the History Server.

use fabric_latency_exporter::simulator::{
    MARKER, Pipeline, RunScript, Schedule, Step, Workspace, shapes,
};
use itertools::Itertools;
use serde_json::Value;

use super::{DAY, SimulatorFixture, as_str, build_tenant, offset_history_start};

fn format_sessions_path(row: &Value) -> String {
    let (workspace, notebook) =
        (as_str(&row["input"]["workspaceId"]), as_str(&row["input"]["notebookId"]));
    format!("/v1/workspaces/{workspace}/notebooks/{notebook}/livySessions")
}

#[tokio::test]
async fn shared_session_is_listed_under_creator_and_outlives_run() {
    let (mut tenant, other_pipeline) = build_tenant(Pipeline::new("other", shapes::build_short()));
    let pipeline_workspace = tenant.add_workspace(Workspace::new("Sales"));
    let steps = shapes::build_shared_session()
        .into_iter()
        .map(|step| step.with_item_workspace(other_pipeline.workspace));
    let pipeline = tenant.add_pipeline(pipeline_workspace, Pipeline::new("load", steps.collect()));
    let id = tenant.add_run(pipeline, RunScript::new_manual(offset_history_start(0)));
    let expected_run = tenant.find_run(id).unwrap();
    let fixture = SimulatorFixture::start_at(tenant, expected_run.end.unwrap()).await;

    let rows = fixture.fetch_activities(pipeline, id, offset_history_start(0)).await;
    let get_session_source =
        |row: &Value| row["output"]["result"]["highConcurrencyModeStatus"]["sessionSource"].clone();
    assert_eq!(
        rows.iter().map(get_session_source).collect_vec(),
        ["created", "attached", "attached", "attached"]
    );
    let livy_id = expected_run.sessions[0];
    assert!(rows.iter().all(|row| row["output"]["result"]["sessionId"] == livy_id.to_string()));
    assert_eq!(
        fixture
            .request_json(&format!("{}/{livy_id}", format_sessions_path(&rows[1])), None)
            .await
            .0,
        404
    );

    let path = format!("{}/{livy_id}", format_sessions_path(&rows[0]));
    let session = fixture.get_json(&path).await;
    assert_eq!(session["state"], "InProgress");
    assert_eq!(session["item"]["workspaceId"], other_pipeline.workspace.id.to_string());
    assert_eq!(session["queuedDuration"]["value"].as_f64(), Some(expected_run.queued["spark"][0]));
    let application_path =
        format!("{path}/applications/{}", as_str(&session["sparkApplicationId"]));
    let attempt = &fixture.get_json(&application_path).await["attempts"][0];
    assert_eq!(attempt["endTime"], "1969-12-31T23:59:59.999GMT");
    assert_eq!(
        fixture.request_json(&format!("{application_path}/resourceUsage"), None).await.0,
        404
    );

    fixture.set_time(offset_history_start(DAY));
    assert_eq!(fixture.get_json(&path).await["state"], "Succeeded");
    let jobs = fixture.get_json(&format!("{application_path}/1/jobs")).await;
    assert_eq!(jobs[0]["jobId"], 11);
    assert!(as_str(&jobs[0]["description"]).contains(MARKER));
    let usage = fixture.get_json(&format!("{application_path}/resourceUsage")).await;
    assert_eq!(usage["duration"].as_f64().unwrap() / 1000.0, expected_run.core_usage.measured);
}

#[tokio::test]
async fn workspace_session_list_returns_each_session_once_across_pages() {
    let branches = ["A", "B", "C"].map(|name| vec![Step::new_notebook(name, 30.0)]);
    let pipeline = Pipeline::new("load", vec![Step::new_parallel(branches.into())]);
    let (mut tenant, pipeline) =
        build_tenant(pipeline.spread(0.0).schedule(Schedule::new_interval(60)));
    tenant.add_standalone_job(
        pipeline.workspace,
        Step::new_notebook("Alone", 30.0),
        Schedule::new_interval(120),
    );
    tenant.behavior.page_size = 8;
    let standalone_sessions = tenant.list_standalone_sessions(
        pipeline.workspace,
        offset_history_start(0)..offset_history_start(DAY),
    );
    assert_eq!(
        (
            standalone_sessions.len(),
            tenant.list_runs(offset_history_start(0)..offset_history_start(DAY)).len()
        ),
        (12, 24)
    );
    let fixture = SimulatorFixture::start_at(tenant, offset_history_start(DAY)).await;

    let sessions = fixture
        .fetch_all_pages(&format!("/v1/workspaces/{}/spark/livySessions", pipeline.workspace.id))
        .await;
    assert_eq!(sessions.len(), 3 * 24 + 12);
    assert!(sessions.iter().map(|session| as_str(&session["livyId"])).all_unique());
    let listed_standalone_sessions =
        sessions.iter().filter(|session| session["operationName"] == "Notebook Scheduled Run");
    let ids = listed_standalone_sessions.rev().map(|session| as_str(&session["livyId"]));
    assert!(ids.eq(standalone_sessions.iter().map(|session| session.id.to_string())));
}
