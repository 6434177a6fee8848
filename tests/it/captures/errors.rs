//! Error responses, and Kusto responses, which report failures with status 200.

use fabric_latency_exporter::fabric::{self, Batch, ErrorKind, JobEvent};
use fabric_latency_exporter::model::{Interval, Seconds};

use super::captures;
use test_support::mock::{
    MockServer, WORKSPACE, build_page, build_response, parse_timestamp, respond_ok, with_header,
};

/// Serves `text` with `status`, and returns the error kind and the message text after "answered".
async fn fetch_error(status: u16, text: String) -> (ErrorKind, String) {
    let mock = MockServer::start(move |_| build_response(status, &text)).await;
    let error = mock.create_client().list_pipelines(WORKSPACE).await.unwrap_err();
    (error.kind(), error.to_diagnostic().cause.split_once("answered ").unwrap().1.to_owned())
}

/// Queries job events from `text`. The captures are from other tables, so `renames` maps some of
/// their columns to job event columns.
async fn query_job_events(text: &str, renames: &[(&str, &str)]) -> fabric::Result<Batch<JobEvent>> {
    let rename_column = |text: String, (old_name, new_name): &(&str, &str)| {
        text.replace(&format!("\"{old_name}\""), &format!("\"{new_name}\""))
    };
    let mock =
        MockServer::start_with_body(renames.iter().fold(text.to_owned(), rename_column)).await;
    mock.create_client()
        .query_job_events(&mock.build_database(), WORKSPACE, Interval::UNBOUNDED)
        .await
}

captures! {
    "errors/429-request-blocked.json" => async fn rate_limited_request_is_retried_after_header_delay(text) {
        let mock = MockServer::start_with_sequence([with_header(build_response(429, text), "retry-after", "36"), respond_ok(build_page([]))]).await;
        mock.create_client().list_workspaces().await.unwrap();
        assert_eq!(mock.list_requests()[1].received_at, mock.list_requests()[0].received_at + Seconds::new(36));
    }

    "errors/404-capacity-not-active.json" => async fn capacity_not_active_maps_to_capacity_paused(text) {
        assert_eq!(fetch_error(404, text).await, (ErrorKind::CapacityPaused, "404 CapacityNotActive".into()));
    }

    "errors/404-entity-not-found.json" => async fn entity_not_found_maps_to_not_found(text) {
        assert_eq!(fetch_error(404, text).await, (ErrorKind::NotFound, "404 EntityNotFound".into()));
    }

    "errors/400-workspace-has-no-capacity.json" => async fn workspace_without_capacity_maps_to_no_capacity(text) {
        let expected = (ErrorKind::NoCapacity, "400 WorkspaceHasNoCapacityAssigned".into());
        assert_eq!(fetch_error(400, text).await, expected);
    }

    "errors/401-power-bi-not-authorized.json" => async fn nested_error_code_is_extracted(text) {
        assert_eq!(fetch_error(401, text).await, (ErrorKind::SignIn, "401 PowerBINotAuthorizedException".into()));
    }

    "errors/403-power-bi-not-for-application.json" => async fn error_without_code_reports_status_only(text) {
        assert_eq!(fetch_error(403, text).await, (ErrorKind::Forbidden, "403".into()));
    }

    "kusto/v2-truncated-error-among-rows.json" => async fn kusto_error_row_maps_to_too_large(text) {
        assert_eq!(query_job_events(&text, &[]).await.unwrap_err().kind(), ErrorKind::TooLarge);
    }

    "kusto/v2-truncated-has-errors-false.json" => async fn kusto_error_level_is_detected_when_has_errors_is_false(text) {
        assert_eq!(query_job_events(&text, &[]).await.unwrap_err().kind(), ErrorKind::TooLarge);
    }

    "kusto/v1-truncated.json" => async fn kusto_v1_truncation_maps_to_too_large(text) {
        assert_eq!(query_job_events(&text, &[]).await.unwrap_err().kind(), ErrorKind::TooLarge);
    }

    "kusto/v2-no-rows.json" => async fn kusto_parser_skips_properties_table_before_empty_result(text) {
        assert_eq!(query_job_events(&text, &[]).await, Ok(Batch { items: Vec::new(), unreadable_count: 0 }));
    }

    "kusto/v2-fragmented-all-types.json" => async fn kusto_fragments_parse_all_column_types(text) {
        let guid = "90ec8f74-d2f9-4fdc-b746-a603ca7076ad";
        let renames = [("vguid", "JobInstanceId"), ("vdate", "IngestedAt"), ("vstr", "ItemName"), ("vdec", "ItemId"), ("2.00000000000001", guid)];
        let Batch { items, unreadable_count } = query_job_events(&text, &renames).await.unwrap();
        assert_eq!((items.len(), unreadable_count), (1, 1), "the second row is all nulls");
        assert_eq!((items[0].run.id.to_string(), items[0].pipeline_name.as_deref()), (guid.into(), Some("asdf")));
        assert_eq!(items[0].ingested_at, parse_timestamp("2020-03-04T14:05:01.310996Z"));
    }

    "kusto/v2-progressive.json" => async fn kusto_progressive_frames_yield_each_row_once(text) {
        assert_eq!(query_job_events(&text, &[]).await.unwrap().unreadable_count, 5, "expected each row exactly once");

        let guid = "90ec8f74-d2f9-4fdc-b746-a603ca7076ad";
        let renames = [
            ("Source", "JobInstanceId"), ("COOP Observer", guid), ("State", "ItemId"), ("WISCONSIN", guid),
            ("EndTime", "JobStartTime"), ("EventType", "ItemName"),
        ];
        let event = query_job_events(&text, &renames).await.unwrap().items.remove(0);
        assert_eq!((event.pipeline_name.as_deref(), event.run.start), (Some("Winter Storm"), Some(parse_timestamp("2007-01-01T05:00:00Z"))));
    }
}
