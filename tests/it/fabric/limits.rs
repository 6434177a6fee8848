//! Large responses: streamed below the limits, rejected above them.

use std::io::Write;

use axum::body::{Body, Bytes};
use axum::response::Response;
use fabric_latency_exporter::fabric::{Api, ErrorKind};
use fabric_latency_exporter::model::Interval;
use flate2::write::GzEncoder;
use futures_util::{StreamExt, stream};
use itertools::Itertools;
use serde_json::json;

use test_support::mock::*;

fn build_streamed_response(chunks: impl Iterator<Item = Bytes> + Send + 'static) -> Response {
    Response::new(Body::from_stream(stream::iter(chunks).map(Ok::<_, !>)))
}

/// Streams a page of `lookup_count` Lookups that each return 4 MB. The timestamps follow the
/// payload.
fn build_lookup_page(lookup_count: u64) -> Response {
    let rows = vec![json!({"text": MARKER.repeat(62)}); 5_000];
    let payload = Bytes::from(json!({"count": rows.len(), "value": rows}).to_string());
    let build_row_chunks = move |row_index: u64| {
        let fields = build_activity("lookup", "Lookup", row_index, row_index + 1)
            .to_string()
            .replacen('{', ",", 1);
        let prefix = if row_index == 0 { r#"{"value":[{"output":"# } else { r#",{"output":"# };
        [prefix.into(), payload.clone(), fields.into()]
    };
    build_streamed_response((0..lookup_count).flat_map(build_row_chunks).chain(["]}".into()]))
}

#[tokio::test]
async fn large_page_is_parsed_as_a_stream() {
    let activities = MockServer::start(|_| build_lookup_page(3)).await.fetch_activities().await;
    assert_eq!(
        Vec::from_iter(activities.iter().map(|activity| activity.end)),
        [1, 2, 3].map(|end| Some(build_timestamp(end)))
    );
}

#[tokio::test]
async fn oversized_content_length_is_rejected_without_reading_the_body() {
    let mock = MockServer::start(|_| {
        let stalled_body = stream::iter([Ok::<_, !>(" ")]).chain(stream::pending());
        with_header(Response::new(Body::from_stream(stalled_body)), "content-length", "134217729")
    })
    .await;
    let fabric = mock.create_client();
    let error = fabric.list_workspaces().await.unwrap_err();
    assert_eq!(error.to_diagnostic().cause, "Fabric's workspace list sent more than 128 MiB");
    assert_eq!(fabric.stats().get_counts().oversized_counts, [(Api::Workspaces, 1)].into());
}

#[tokio::test]
async fn endless_response_is_rejected_at_the_item_limit() {
    let build_endless_handler = |prefix: &'static str, item: &'static str| {
        move |_: &RecordedRequest| {
            build_streamed_response(
                [prefix.into()].into_iter().chain(std::iter::repeat(item.repeat(10_000).into())),
            )
        }
    };
    let mock = MockServer::start(build_endless_handler(r#"{"value":["#, "{},")).await;
    assert_eq!(
        mock.create_client().list_pipelines(WORKSPACE).await.unwrap_err().kind(),
        ErrorKind::TooLarge
    );

    let prefix = r#"[{"FrameType":"DataTable","TableKind":"PrimaryResult","Columns":[],"Rows":["#;
    let mock = MockServer::start(build_endless_handler(prefix, "[],")).await;
    let fabric = mock.create_client();
    let error = fabric
        .query_job_events(&mock.build_database(), WORKSPACE, Interval::UNBOUNDED)
        .await
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::TooLarge);
    assert_eq!(fabric.stats().get_counts().oversized_counts, [(Api::Kusto, 1)].into());
}

#[tokio::test]
async fn loop_iterations_share_one_name_allocation() {
    let pages = (0..300).map(|start| build_activity("copy", "Copy", start, start + 1)).chunks(100);
    let build_response_page = |(page_index, rows)| {
        respond_ok(merge_fields(
            build_page(rows),
            json!({"continuationToken": (page_index < 2).then_some(page_index)}),
        ))
    };
    let activities =
        MockServer::start_with_sequence(pages.into_iter().enumerate().map(build_response_page))
            .await
            .fetch_activities()
            .await;
    assert_eq!(activities.len(), 300);
    assert!(activities.iter().map(|activity| activity.name.as_ptr()).all_equal());
}

#[tokio::test]
async fn deeply_nested_payload_is_skipped() {
    let nested_output =
        format!("{}{}", "[{\"a\":".repeat(50_000), "1}]".to_owned() + &"}]".repeat(49_999));
    let row = build_activity("web", "WebActivity", 0, 1).to_string().replacen(
        '{',
        &format!("{{\"output\":{nested_output},"),
        1,
    );
    assert_eq!(
        MockServer::start_with_body(format!("[{row}]")).await.fetch_activities().await.len(),
        1
    );
}

/// Returns the peak resident memory of `check`, in KiB, after it has parsed a page of
/// `lookup_count` Lookups.
#[cfg(target_os = "linux")]
async fn measure_peak_memory(lookup_count: u64) -> u64 {
    use std::sync::{Arc, OnceLock};

    let (process_id, peak_kib) = (Arc::new(OnceLock::new()), Arc::new(OnceLock::new()));
    let (shared_process_id, shared_peak_kib) = (process_id.clone(), peak_kib.clone());
    let run = json!({"id": RUN, "status": "Completed", "startTimeUtc": build_timestamp(0), "endTimeUtc": build_timestamp(999)});
    let mock = MockServer::start(move |request| match request.path().rsplit('/').next().unwrap() {
        "workspaces" => respond_ok(build_page([json!({"id": WORKSPACE})])),
        "items" => respond_ok(build_page([json!({"id": PIPELINE})])),
        "instances" => respond_ok(build_page([run.clone()])),
        "queryactivityruns" => build_lookup_page(lookup_count),
        "livySessions" => {
            let status =
                procfs::process::Process::new(*shared_process_id.get().unwrap()).unwrap().status();
            shared_peak_kib.set(status.unwrap().vmhwm.unwrap()).unwrap();
            respond_ok(build_page([]))
        }
        _ => respond_ok(build_page([])),
    })
    .await;
    let directory = test_support::process::TestDirectory::new(&mock.url, "");
    let child =
        directory.build_command(&["check"]).stdout(std::process::Stdio::piped()).spawn().unwrap();
    process_id.set(child.id().unwrap() as i32).unwrap();
    super::check::CommandOutput::from_output(child.wait_with_output().await.unwrap(), 0)
        .assert_contains("ok (rest) ok ok ok");
    *peak_kib.get().unwrap()
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn peak_memory_does_not_grow_with_page_size() {
    let (small_peak, large_peak) = (measure_peak_memory(1).await, measure_peak_memory(100).await);
    assert!(
        large_peak < small_peak + 8 * 1024,
        "{small_peak} KiB for 4 MB, and {large_peak} KiB for 400 MB"
    );
}

#[tokio::test]
async fn responses_are_requested_with_gzip() {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    write!(encoder, "\u{feff}{}", build_page([build_activity("a", "Wait", 0, 1)])).unwrap();
    let response = Response::new(encoder.finish().unwrap().into());
    let mock =
        MockServer::start_with_sequence([with_header(response, "content-encoding", "gzip")]).await;
    assert_eq!(mock.fetch_activities().await.len(), 1);
    assert_eq!(mock.list_requests()[0].get_header("accept-encoding"), "gzip");
}
