//! Responses as the Fabric CLI, the Python SDK, the Azure CLI and PowerShell save them.

use fabric_latency_exporter::model::RunDetail;
use fabric_latency_exporter::query::{parse_saved_file, parse_saved_files};
use serde_json::{Value, json};

use test_support::mock::*;

/// A Copy in a loop from 0 s to 30 s, and a Wait from 30 s to 90 s, as the REST API returns them.
fn build_rows() -> [Value; 2] {
    let output = json!({
        "copyDuration": 28,
        "billingReference": {"billableDuration": [{"duration": 0.25, "unit": "DIUHours"}]},
        "executionDetails": [{"detailedDurations": {"queuingDuration": 10}}],
    });
    let copy_fields = json!({"output": output, "iterationHash": "a1", "retryAttempt": 1});
    let wait_fields = json!({"output": {}, "iterationHash": "", "retryAttempt": null});
    [
        merge_fields(build_activity("Copy é", "Copy", 0, 30), copy_fields),
        merge_fields(build_activity("Pause", "Wait", 30, 90), wait_fields),
    ]
}

/// The rows, after `convert_field` has been applied to each top-level field.
fn convert_rows(convert_field: impl Fn(&str, &Value) -> (String, Value)) -> [Value; 2] {
    build_rows().map(|row| {
        row.as_object().unwrap().iter().map(|(key, value)| convert_field(key, value)).collect()
    })
}

#[track_caller]
fn assert_expected_run(detail: &RunDetail) {
    let [copy, wait] = &detail.activities[..] else { panic!("expected two rows in {detail:?}") };
    assert_eq!(
        (&*copy.name, copy.start, copy.end),
        ("Copy é", build_timestamp(0), Some(build_timestamp(30)))
    );
    assert_eq!((copy.iteration, copy.retry), (Some(0), Some(1)));
    let copy_output = copy.copy_output().unwrap();
    assert_eq!(
        (copy_output.queue, copy_output.billed_unit_time),
        (to_optional_seconds(10), to_optional_seconds(900))
    );
    assert_eq!(
        (wait.kind().is_work(), wait.start, wait.end),
        (false, build_timestamp(30), Some(build_timestamp(90)))
    );
}

#[track_caller]
fn assert_readable(file: &Value) {
    assert_expected_run(&parse_saved_file(file.to_string().as_bytes()).unwrap());
}

#[track_caller]
fn assert_rejected(file: &Value, expected: &str) {
    let message = parse_saved_file(file.to_string().as_bytes()).unwrap_err().to_string();
    assert!(message.contains(expected), "expected {expected:?} in {message:?} for {file}");
    assert!(!message.contains(MARKER), "{message}");
}

#[test]
fn fabric_cli_envelope_is_read_in_text_and_json_output_formats() {
    let envelope =
        json!({"status_code": 200, "headers": {"a": "b"}, "text": build_page(build_rows())});
    assert_readable(&envelope);
    assert_readable(&json!({
        "timestamp": build_timestamp(99), "status": "Success", "command": "api", "result": {"data": [envelope]},
    }));
}

#[test]
fn pages_in_separate_envelopes_are_combined() {
    let [copy, wait] = build_rows();
    let first_envelope =
        json!({"status_code": 200, "text": {"value": [copy], "continuationToken": "2"}});
    let last_envelope = json!({"StatusCode": 200, "Content": build_page([wait]).to_string()});
    assert_expected_run(
        &parse_saved_files(&[first_envelope.to_string(), last_envelope.to_string()]).unwrap(),
    );
    assert_rejected(&first_envelope, "last page is missing");
}

#[test]
fn python_sdk_snake_case_keys_are_read() {
    let rows = convert_rows(|key, value| {
        let key_parts = key.chars().map(|letter| match letter {
            'A'..='Z' => format!("_{}", letter.to_ascii_lowercase()),
            _ => letter.to_string(),
        });
        (key_parts.collect(), value.clone())
    });
    assert_readable(&build_page(rows.clone()));
    assert_readable(&json!(rows));
    assert_rejected(&json!({"value": rows, "continuation_token": "2"}), "last page is missing");

    let [copy, wait] = rows;
    let duration_overrides = json!({"activity_run_end": null, "duration_in_ms": 60_000});
    assert_readable(&json!([copy, merge_fields(wait.clone(), duration_overrides)]));
    assert_rejected(
        &json!([copy, merge_fields(wait, json!({"pipeline_run_id": build_id(7)}))]),
        "several runs",
    );
}

#[test]
fn azure_cli_additional_properties_are_read() {
    let rows = build_rows().map(|mut row| {
        let fields = row.as_object_mut().unwrap();
        let additional_properties: Value = (["iterationHash", "retryAttempt"].into_iter())
            .map(|key| fields.remove_entry(key).unwrap())
            .collect();
        merge_fields(row, json!({"additionalProperties": additional_properties}))
    });
    let file = json!({"continuationToken": null, "value": rows}).to_string();
    assert_readable(&file.replace("Z\"", ".000000+00:00\"").parse().unwrap());
}

#[test]
fn powershell_envelope_with_string_content_is_read() {
    let content = build_page(build_rows()).to_string();
    assert_readable(&json!({"StatusCode": 200, "Content": content, "Method": "POST"}));
    assert_readable(&json!({
        "Content": content, "StatusCode": 200, "StatusDescription": "OK",
        "RawContent": format!("HTTP/1.1 200 OK\r\n\r\n{content}"),
        "BaseResponse": {"StatusCode": 200, "Content": {"Headers": ""}},
    }));
    assert_readable(&json!(content));
    assert_rejected(&json!({"StatusCode": 200, "Content": content[..40]}), "cut off");
}

#[test]
fn powershell_pascal_case_keys_and_epoch_dates_are_read_from_utf16() {
    for offset in ["", "+0900", "-0500"] {
        let rows = convert_rows(|key, value| {
            let value = match key {
                "activityRunStart" | "activityRunEnd" => {
                    let milliseconds = parse_timestamp(value.as_str().unwrap()).as_millisecond();
                    json!(format!("/Date({milliseconds}{offset})/"))
                }
                _ => value.clone(),
            };
            (key[..1].to_uppercase() + &key[1..], value)
        });
        let text = format!("\u{feff}{:#}", json!(rows)).replace('/', "\\/").replace('\n', "\r\n");
        let file = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        assert_expected_run(&parse_saved_file(&file).unwrap());
    }
}

#[test]
fn values_truncated_by_convert_to_json_are_rejected() {
    let [copy, wait] = build_rows();
    for output in [
        json!("@{copyDuration=28; billingReference=; executionDetails=System.Object[]}"),
        json!("System.Collections.Hashtable"),
        json!({"usedDataIntegrationUnits": 4, "billingReference": "@{activityType=DataMovement}"}),
        json!({"executionDetails": ["@{duration=28; detailedDurations=}"]}),
        json!({"executionDetails": [{"detailedDurations": "@{queuingDuration=10}"}]}),
    ] {
        let page =
            build_page([merge_fields(copy.clone(), json!({"output": output})), wait.clone()]);
        assert_rejected(&page, "-Depth");
        assert_rejected(&json!({"status_code": 200, "text": page}), "-Depth");
    }
    assert_rejected(&json!([{"value": ["@{activityName=Pause; status=Succeeded}"]}]), "-Depth");
    // Windows PowerShell 5.1 serializes a Json.NET object as an array of its properties.
    for output in [json!(["\"copyDuration\": 28"]), json!([[[]], [[]]])] {
        assert_rejected(
            &json!([merge_fields(
                build_activity("Copy", "Copy", 0, 30),
                json!({"Output": output})
            )]),
            "PowerShell 7",
        );
    }
}

#[test]
fn expressions_and_truncated_user_data_are_not_rejected() {
    let [copy, wait] = build_rows();
    let input = json!({"value": "@{pipeline().parameters.day}", "parameters": "@{day=1}"});
    for output in [
        json!({"value": "System.Collections.Generic.List`1[System.Object]"}),
        json!({"value": [{"text": "@{id=1}"}], "data": "@{id=1}", "result": "@{equals(a=b)}"}),
        json!([{"id": 1}]),
    ] {
        let fields = json!({"input": input, "output": output});
        assert_readable(&build_page([copy.clone(), merge_fields(wait.clone(), fields)]));
    }
}

#[test]
fn nonstandard_json_syntax_is_rejected_by_name() {
    for (text, expected) in [
        ("[\n{\"é\": 1, \"retryAttempt\": NaN}]", "line 2 has NaN or Infinity"),
        ("[{\"throughput\": -Infinity}]", "line 1 has NaN or Infinity"),
        ("```json\n[]\n```", "line 1 has a Markdown code fence"),
        ("[\r\n  // page 1\r\n]", "line 2 has a comment"),
        ("[{\"status\": \"Succeeded\",}]", "line 1 has a trailing comma"),
    ] {
        let message = parse_saved_file(text.as_bytes()).unwrap_err().to_string();
        assert!(message.contains(expected), "expected {expected:?} in {message:?}");
    }
}

#[test]
fn envelope_with_an_http_error_is_rejected_with_its_status_and_code() {
    let fabric_error = json!({"errorCode": "InsufficientPrivileges", "message": MARKER});
    let azure_error = json!({"error": {"code": "AuthorizationFailed", "message": MARKER}});
    let cli_error = json!({"message": MARKER, "error_code": "AuthenticationFailed"});
    for (file, expected) in [
        (json!({"status_code": 403, "text": fabric_error}), "HTTP 403 InsufficientPrivileges"),
        (json!({"status_code": 404, "text": "(Empty)"}), "error response (HTTP 404)"),
        (json!({"StatusCode": 502, "Content": format!("<p>{MARKER}")}), "(HTTP 502)"),
        (json!({"StatusCode": 500, "Content": "{\"value\": ["}), "(HTTP 500)"),
        (json!({"StatusCode": 403, "Content": azure_error.to_string()}), "403 AuthorizationFailed"),
        (json!([build_page(build_rows()), {"status_code": 429, "text": "(Empty)"}]), "(HTTP 429)"),
        (json!({"status": "Failure", "result": cli_error}), "(AuthenticationFailed)"),
        (azure_error.clone(), "error response (AuthorizationFailed)"),
    ] {
        assert_rejected(&file, expected);
    }
}

#[test]
fn rows_without_an_activity_type_are_rejected() {
    let [copy, wait] = build_rows();
    let file = json!([copy, merge_fields(wait, json!({"activityType": null}))]);
    assert_rejected(&file, "1 of its 2 rows have no activityType");
}

#[test]
fn deeply_nested_envelopes_are_rejected() {
    let nested_strings = (0..8).fold(build_page(build_rows()), |inner, _| json!(inner.to_string()));
    assert_rejected(&nested_strings, "contains no activity runs");
    let message =
        parse_saved_file("{\"text\":".repeat(100_000).as_bytes()).unwrap_err().to_string();
    assert!(message.contains("not JSON"), "{message}");
}
