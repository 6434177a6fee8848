//! Parsing of activity rows and their outputs.

use fabric_latency_exporter::fabric::Api;
use fabric_latency_exporter::model::{
    Activity, ActivityStatus, ChildLink, Interval, ItemId, LivyId, SessionSharing, SparkOutput,
};
use serde_json::{Value, json};

use test_support::mock::*;

async fn fetch_activities(rows: impl IntoIterator<Item = Value>) -> Vec<Activity> {
    MockServer::start_with_body(build_page(rows)).await.fetch_activities().await
}

async fn fetch_single_activity(activity_type: &str, overrides: Value) -> Activity {
    fetch_activities([merge_fields(build_activity("a", activity_type, 0, 60), overrides)])
        .await
        .remove(0)
}

#[tokio::test]
async fn statuses_parse_in_any_spelling_and_unstarted_rows_are_omitted() {
    let spellings =
        ["Inactive", "skipped", "In Progress", "Queued", "TimedOut", "CANCELED", "Paused"];
    let rows = (0..).zip(spellings).map(|(start, status)| {
        merge_fields(build_activity("a", "Copy", start, 9), json!({"status": status}))
    });
    let not_started_row = json!({"activityName": "b", "status": "Queued", "activityRunStart": "0001-01-01T00:00:00Z"});
    let statuses = Vec::from_iter(
        fetch_activities(rows.chain([not_started_row]))
            .await
            .iter()
            .map(|activity| activity.status),
    );
    use ActivityStatus::*;
    assert_eq!(statuses, [Active, Active, Failed, Cancelled, Other]);
}

#[tokio::test]
async fn duplicate_rows_are_merged_but_retries_and_iterations_are_kept() {
    let build_row = |id: &str, start, overrides| {
        merge_fields(
            merge_fields(build_activity("a", "Copy", start, 50), json!({"activityRunId": id})),
            overrides,
        )
    };
    let mut rows = vec![
        build_row("retried", 0, json!({"status": "Failed"})),
        build_row("retried", 30, json!({"status": "InProgress", "activityRunEnd": null})),
        build_row("retried", 30, json!({})),
        build_row("retried", 30, json!({})),
        build_row("", 40, json!({"iterationHash": "x"})),
        build_row("", 40, json!({"iterationHash": "y"})),
        build_row("last", 45, json!({"iterationHash": "x"})),
    ];
    let activities = fetch_activities(rows.clone()).await;
    assert_eq!(
        Vec::from_iter(activities.iter().map(|activity| activity.start)),
        [0, 30, 40, 40, 45].map(build_timestamp)
    );
    assert_eq!(activities[1].status, ActivityStatus::Succeeded);
    assert_ne!(activities[2].iteration, activities[3].iteration);
    assert!([2, 3].map(|index| activities[index].iteration).contains(&activities[4].iteration));
    rows.reverse();
    assert_eq!(fetch_activities(rows).await, activities);
}

#[tokio::test]
async fn row_without_valid_start_is_skipped_and_counted() {
    let invalid_row =
        merge_fields(build_activity("odd", "Copy", 0, 9), json!({"activityRunStart": MARKER}));
    let mock = MockServer::start_with_body(build_page([
        invalid_row,
        json!(7),
        build_activity("good", "Copy", 0, 9),
    ]))
    .await;
    let fabric = mock.create_client();
    let batch = fabric
        .list_activity_runs(WORKSPACE, RUN, Interval::from_start(build_timestamp(0)))
        .await
        .unwrap();
    assert_eq!((batch.items.len(), batch.unreadable_count), (1, 2));
    assert_eq!(fabric.stats().get_counts().unreadable_counts, [(Api::ActivityRuns, 2)].into());
}

#[tokio::test]
async fn end_is_derived_from_duration_only_for_completed_rows() {
    for (status, expected_end) in
        [("Succeeded", Some(build_timestamp(20))), ("InProgress", None), ("Cancelled", None)]
    {
        let overrides = json!({"status": status, "activityRunEnd": null, "durationInMs": 20_000});
        assert_eq!(fetch_single_activity("Copy", overrides).await.end, expected_end, "{status}");
    }
}

#[tokio::test]
async fn output_of_unexpected_type_affects_only_the_output_field() {
    for output in [
        json!(null),
        json!({}),
        json!(MARKER),
        json!([1]),
        json!({"executionDetails": {"a": 1}, "copyDuration": "long"}),
    ] {
        let copy = fetch_single_activity(
            "Copy",
            json!({"output": output, "input": output, "error": output}),
        )
        .await;
        assert_eq!((copy.end, copy.output), (Some(build_timestamp(60)), None), "{output}");
    }
}

#[tokio::test]
async fn session_sharing_prefers_the_nested_field() {
    for (nested_status, top_level_source, expected) in [
        (json!({"sessionSource": "Created"}), "attached", Some(SessionSharing::Created)),
        (json!({"sessionSource": "attached"}), "", Some(SessionSharing::Attached)),
        (json!(null), "reused", Some(SessionSharing::Attached)),
        (json!(null), "", None),
        (json!({"sessionSource": "borrowed"}), "", None),
    ] {
        let output = json!({"result": {"highConcurrencyModeStatus": nested_status}, "sessionSource": top_level_source});
        let notebook = fetch_single_activity("TridentNotebook", json!({"output": output})).await;
        assert_eq!(notebook.spark_output().unwrap().sharing, expected, "{output}");
    }
}

#[tokio::test]
async fn notebook_output_keeps_ids_and_discards_payloads() {
    let overrides = json!({
        "input": {"notebookId": build_id(1), "workspaceId": build_id(0), "parameters": {"a": MARKER}},
        "output": {"result": {"sessionId": build_id(2), "exitValue": MARKER}, "sessionTag": "etl", "message": MARKER},
        "error": {"errorCode": "2451", "message": format!("[TooManyRequestsForCapacity] {MARKER}")},
    });
    let notebook = fetch_single_activity("TridentNotebook", overrides).await;
    let expected = SparkOutput {
        item: Some(ItemId(build_id(1))),
        workspace: None,
        session: Some(LivyId(build_id(2))),
        sharing: None,
        tag: Some("etl".into()),
        rejected: true,
    };
    assert_eq!(
        (notebook.spark_output(), notebook.error_code.as_deref()),
        (Some(&expected), Some("2451"))
    );
    assert!(!format!("{notebook:?}").contains(MARKER));
}

#[tokio::test]
async fn child_run_id_is_read_from_each_output_key_only_for_pipeline_activities() {
    let expected = ChildLink { run: RUN, pipeline: Some(PIPELINE), workspace: Some(WORKSPACE) };
    for key in ["id", "pipelineRunId", "runId"] {
        let input = json!({"pipelineId": PIPELINE, "workspaceId": WORKSPACE});
        let overrides = json!({"input": input, "output": {key: RUN}});
        let invoke_activity = fetch_single_activity("InvokePipeline", overrides.clone()).await;
        assert_eq!(invoke_activity.child_link(), Some(&expected), "{key}");
        for activity_type in ["WebActivity", "InvokeCopyJob", "AzureMLExecutePipeline"] {
            let other_activity = fetch_single_activity(activity_type, overrides.clone()).await;
            assert_eq!(
                (other_activity.child_link(), other_activity.starts_child_run()),
                (None, false),
                "{key}"
            );
        }
    }
}

#[tokio::test]
async fn child_pipeline_id_is_read_from_the_job_instance_when_the_input_is_secure() {
    let output = json!({"id": RUN, "itemId": PIPELINE, "rootActivityId": build_id(9)});
    let overrides = json!({"input": {"SecureInput": "**********"}, "output": output});
    let expected = ChildLink { run: RUN, pipeline: Some(PIPELINE), workspace: None };
    assert_eq!(
        fetch_single_activity("InvokePipeline", overrides).await.child_link(),
        Some(&expected)
    );
}

#[tokio::test]
async fn parent_waits_for_its_child_unless_wait_on_completion_is_false() {
    for activity_type in ["InvokePipeline", "ExecutePipeline"] {
        for (value, expected) in [(json!(false), false), (json!(true), true), (json!(null), true)] {
            let overrides = json!({"input": {"waitOnCompletion": value}});
            let parent = fetch_single_activity(activity_type, overrides).await;
            assert!(parent.starts_child_run() && parent.child_link().is_none());
            assert_eq!(parent.waits_for_child(), expected, "{value}");
            let deserialized_activity: Activity = serde_json::from_value(json!(parent)).unwrap();
            assert_eq!(deserialized_activity, parent);
        }
    }
}

#[tokio::test]
async fn staged_copy_steps_are_summed_unless_hops_overlap() {
    let hop = json!({"detailedDurations": {"queuingDuration": 5, "transferDuration": 20}});
    for (duration, expected_queue) in [(52, to_optional_seconds(10)), (30, None)] {
        let output = json!({"copyDuration": duration, "executionDetails": [hop, hop]});
        assert_eq!(
            fetch_single_activity("Copy", json!({"output": output}))
                .await
                .copy_output()
                .unwrap()
                .queue,
            expected_queue
        );
    }
}

#[tokio::test]
async fn copy_profile_excludes_time_to_first_byte_from_transfer() {
    let transfer =
        json!({"duration": 15, "details": {"readingFromSource": {"timeToFirstByte": 4}}});
    let output = json!({"executionDetails": [{"profile": {"queue": {"duration": 9}, "transfer": transfer}}]});
    let activity = fetch_single_activity("Copy", json!({"output": output})).await;
    let copy = activity.copy_output().unwrap();
    assert_eq!([copy.queue, copy.first_byte, copy.transfer], [9, 4, 11].map(to_optional_seconds));
}

#[tokio::test]
async fn error_message_with_lone_surrogate_does_not_fail_the_page() {
    let row = merge_fields(
        build_activity("a", "Copy", 0, 9),
        json!({"error": {"errorCode": 2200, "message": "HALF"}}),
    );
    let page = build_page([row]).to_string().replace("HALF", "\\ud83d");
    assert_eq!(
        MockServer::start_with_body(page).await.fetch_activities().await[0].error_code.as_deref(),
        Some("2200")
    );
}
