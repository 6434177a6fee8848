//! Parsing of saved responses in the forms and encodings that users produce.

use fabric_latency_exporter::model::RunId;
use fabric_latency_exporter::query::{SavedResponseError, parse_saved_file, parse_saved_files};
use serde_json::{Value, json};

use test_support::mock::*;

fn build_rows() -> [Value; 2] {
    [build_activity("Café", "Wait", 0, 10), build_activity("load", "Copy", 10, 30)]
}

fn build_pages() -> [Value; 2] {
    let [first_row, second_row] = build_rows();
    [
        json!({"value": [first_row], "continuationToken": "2"}),
        json!({"value": [second_row], "continuationToken": null}),
    ]
}

fn encode_as_utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(to_bytes).collect()
}

#[test]
fn all_supported_file_layouts_parse_to_the_same_run() {
    let ([wait, copy], [first_page, last_page]) = (build_rows(), build_pages());
    let page = build_page(build_rows());
    let expected = parse_saved_file(page.to_string().as_bytes()).unwrap();
    assert_eq!(
        Vec::from_iter(expected.activities.iter().map(|activity| &*activity.name)),
        ["Café", "load"]
    );
    assert_eq!(expected.provisional_at, None);

    let crlf_text = format!("{page:#}\n").replace('\n', "\r\n");
    let files: [Vec<u8>; 11] = [
        json!([copy, wait]).to_string().into(),
        json!([first_page, last_page]).to_string().into(),
        json!([[wait], [copy]]).to_string().into(),
        format!("{first_page}{last_page}").into(),
        format!("{last_page}\n{first_page}\n{first_page}\n").into(),
        format!("{wait}\n{copy}\n").into(),
        page.to_string().replace("activity", "Activity").replace("value", "Value").into(),
        format!("\u{feff}{crlf_text}").into(),
        format!("\u{feff}{first_page}\r\n\u{feff}{last_page}").into(),
        encode_as_utf16(&crlf_text, u16::to_le_bytes),
        encode_as_utf16(&crlf_text, u16::to_be_bytes),
    ];
    for (index, file) in files.iter().enumerate() {
        assert_eq!(parse_saved_file(file).as_ref(), Ok(&expected), "file {index}");
    }
    let separate_files =
        [encode_as_utf16(&first_page.to_string(), u16::to_le_bytes), last_page.to_string().into()];
    assert_eq!(parse_saved_files(&separate_files), Ok(expected));
}

#[test]
fn invalid_files_are_rejected_with_a_specific_error() {
    let [wait, copy] = build_rows();
    let other_run_row = merge_fields(copy.clone(), json!({"pipelineRunId": build_id(7)}));
    let row_without_run = merge_fields(copy.clone(), json!({"pipelineRunId": ""}));
    let invalid_start_row =
        merge_fields(copy, json!({"activityRunStart": "10/1/2026 12:00:10 AM"}));
    for (file, expected) in [
        (" \r\n".to_owned(), SavedResponseError::Empty),
        (format!("name,start\n{MARKER},1"), SavedResponseError::NotJson { line: 1, column: 2 }),
        ("{'value': [{'retryAttempt': None}]}".to_owned(), SavedResponseError::PythonRepr),
        (format!("{{\"value\": [\n{wait},"), SavedResponseError::UnexpectedEnd(2)),
        (
            json!({"errorCode": "TokenExpired"}).to_string(),
            SavedResponseError::ErrorResponse("TokenExpired".into()),
        ),
        (
            json!({"id": RUN, "startTimeUtc": build_timestamp(0)}).to_string(),
            SavedResponseError::UnrecognizedJson,
        ),
        (
            build_page([json!({"id": RUN, "status": "Completed"})]).to_string(),
            SavedResponseError::UnrecognizedJson,
        ),
        (json!(MARKER).to_string(), SavedResponseError::UnrecognizedJson),
        (build_page([]).to_string(), SavedResponseError::NoActivities),
        (
            json!([wait, invalid_start_row]).to_string(),
            SavedResponseError::UnreadableRows { unreadable_count: 1, row_count: 2 },
        ),
        (
            json!([wait, other_run_row]).to_string(),
            SavedResponseError::MultipleRuns(RUN, RunId(build_id(7))),
        ),
        (json!([row_without_run, wait]).to_string(), SavedResponseError::MissingRunId(RUN)),
        (build_pages()[0].to_string(), SavedResponseError::LastPageMissing),
        ("[".repeat(100_000), SavedResponseError::NotJson { line: 1, column: 128 }),
    ] {
        assert_eq!(parse_saved_file(file.as_bytes()), Err(expected));
    }
}

#[test]
fn run_saved_while_in_progress_is_provisional() {
    let active_row = merge_fields(
        build_activity("b", "Copy", 5, 0),
        json!({"status": "InProgress", "activityRunEnd": null}),
    );
    let file = json!([build_activity("a", "Wait", 0, 10), active_row]).to_string();
    assert_eq!(
        parse_saved_file(file.as_bytes()).unwrap().provisional_at,
        Some(build_timestamp(10))
    );
}
