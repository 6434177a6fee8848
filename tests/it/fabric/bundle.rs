//! `check --bundle` redacts private data, and its responses remain parseable.

use std::sync::Arc;

use fabric_latency_exporter::fabric::{ResponseRecorder, offline};
use fabric_latency_exporter::model::Interval;
use fabric_latency_exporter::query::parse_saved_file;
use fabric_latency_exporter::simulator::{self, Access, Monitoring};
use serde_json::{Value, json};

use super::check::{CommandOutput, create_test_directory, start_simulator};
use test_support::mock::*;

#[tokio::test]
async fn bundle_has_no_names_ids_or_payloads_and_remains_parseable() {
    let simulator = start_simulator(&[
        ("Finance", Monitoring::Item, Access::Open),
        ("Closed", Monitoring::None, Access::Forbidden),
    ])
    .await;
    let directory = create_test_directory(&simulator, "");
    CommandOutput::from_output(
        directory.run_command(&["check", "--bundle", "bundle.json"]).await,
        1,
    )
    .assert_contains("responses to bundle.json");

    let text = std::fs::read_to_string(directory.join_path("bundle.json")).unwrap();
    for private_value in [
        "Finance",
        "Closed",
        "daily_load",
        "hourly",
        "127.0.0.1",
        simulator::MARKER,
        &simulator.token(),
    ] {
        assert!(!text.contains(private_value), "{private_value}");
    }
    let ids = Vec::from_iter(text.split('"').filter_map(|text| uuid::Uuid::try_parse(text).ok()));
    assert!(!ids.is_empty() && ids.iter().all(|id| id.as_u128() < 100_000));

    let bundle: Value = text.parse().unwrap();
    let iter_bodies = |api: &'static str| {
        let responses = bundle["replies"].as_array().unwrap().iter();
        responses
            .filter(move |response| response["api"] == api && response["status"] == 200)
            .map(|response| response["body"].to_string())
    };
    let activities = parse_saved_file(iter_bodies("activity_runs").next().unwrap().as_bytes())
        .unwrap()
        .activities;
    assert!(
        activities
            .iter()
            .any(|activity| activity.spark_output().is_some_and(|spark| spark.session.is_some()))
    );
    let events = iter_bodies("kusto").find(|body| body.contains("JobInstanceId")).unwrap();
    let events = offline::parse_job_events(events.as_bytes()).unwrap();
    assert!(
        events.unreadable_count == 0
            && events.items.iter().any(|event| event.run.start_delay().is_some())
    );
    assert_eq!(
        offline::parse_schedules(iter_bodies("schedules").next().unwrap().as_bytes())
            .unwrap()
            .items
            .len(),
        1
    );
    assert!(text.contains("Failed to resolve table"), "Kusto's error pattern is kept");
    assert!(text.contains("InsufficientPrivileges") && text.contains("/v1/workspaces/{id}/items"));
}

#[tokio::test]
async fn recorder_redacts_user_data_and_keeps_service_fields() {
    let data = json!({MARKER: 4_242_424, "status": MARKER, "at": "2001-02-03T04:05:06Z"});
    let build_row = |activity_type, output| {
        let error = json!({"errorCode": MARKER, "message": MARKER, "details": [data]});
        merge_fields(
            build_activity(MARKER, activity_type, 0, 9),
            json!({"input": data, "output": output, "userProperties": data, "error": error}),
        )
    };
    let profile =
        json!({"transfer": {"duration": 7, "details": {"writingToSink": {"workingDuration": 5}}}});
    let mock = MockServer::start_with_body(build_page([
        build_row("WebActivity", data.clone()),
        build_row("Lookup", json!([data])),
        build_row("Copy", json!({"errors": [data], "logFilePath": MARKER, "executionDetails": [{"profile": profile}]})),
        build_row("SparkJobDefinition", json!({"result": {"exitValue": 4_242_424, "newLivyField": build_id(5)}})),
        build_row("InvokePipeline", json!({"properties": {"returnValue": data}, "pipelineRunId": build_id(6)})),
        build_row("InvokePipeline", json!({"id": build_id(7), "itemId": build_id(8), "failureReason": data})),
        build_row("InvokePipeline", json!({"pipelineReturnValue": data, format!("{MARKER}@example.org"): 1})),
    ]))
    .await;
    let recorder = Arc::<ResponseRecorder>::default();
    mock.create_client()
        .with_recorder(recorder.clone())
        .list_activity_runs(WORKSPACE, RUN, Interval::UNBOUNDED)
        .await
        .unwrap();

    let text = json!(recorder.list_responses()).to_string();
    for private_value in [MARKER, "4242424", "2001-02-03", &RUN.to_string(), &WORKSPACE.to_string()]
    {
        assert!(!text.contains(private_value), "{private_value} is in {text}");
    }
    for expected in [
        "\"newLivyField\":\"0000",
        "\"workingDuration\":5",
        "SparkJobDefinition",
        "Succeeded",
        "\"id\":\"0000",
        "\"pipelineRunId\":\"0000",
    ] {
        assert!(text.contains(expected), "{expected} is not in {text}");
    }
}
