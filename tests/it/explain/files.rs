//! `explain --file` with the formats that common tools save.

use std::process::{Output, Stdio};

use itertools::Itertools;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use unicode_width::UnicodeWidthStr;

use super::saved_run::build_row;
use test_support::process::TestDirectory;

fn build_private_row(
    name: &str,
    activity_type: &str,
    start: i64,
    end: i64,
    output: Value,
) -> Value {
    let mut row = build_row(name, activity_type, start, end, output);
    row["input"] = json!({"query": "PRIVATE"});
    row
}

fn build_copy_output(duration: i64, queued_seconds: i64) -> Value {
    let steps =
        json!({"queuingDuration": queued_seconds, "transferDuration": duration - queued_seconds});
    json!({
        "copyDuration": duration,
        "usedDataIntegrationUnits": 4,
        "executionDetails": [{"detailedDurations": steps}],
    })
}

/// The worked example's activities. A saved response has no sessions.
fn build_example_rows() -> Vec<Value> {
    vec![
        build_private_row("Lookup", "Lookup", 130, 160, json!({"firstRow": "PRIVATE"})),
        build_private_row("Each", "ForEach", 160, 600, json!({})),
        build_private_row("Copy A", "Copy", 160, 400, build_copy_output(240, 60)),
        build_private_row("Copy B", "Copy", 180, 600, build_copy_output(420, 20)),
        build_private_row("Wait", "Wait", 600, 780, json!({})),
        build_private_row("Notebook", "TridentNotebook", 780, 1190, json!({})),
    ]
}

/// A test directory whose API URL has no listener, because `--file` must send no request.
fn create_offline_directory() -> TestDirectory {
    TestDirectory::new("http://127.0.0.1:9", "")
}

pub async fn explain_files(files: &[&[u8]], args: &[&str]) -> Output {
    let directory = create_offline_directory();
    let names: Vec<_> = (0..files.len()).map(|index| format!("page{index}.json")).collect();
    names.iter().zip(files).for_each(|(name, bytes)| directory.write_file(name, bytes));
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    directory.run_command(&[&["explain", "--file"], &names[..], args].concat()).await
}

pub fn expect_stdout(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn expect_stderr(output: Output) -> String {
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
    String::from_utf8(output.stderr).unwrap()
}

async fn explain_as_json(files: &[&[u8]]) -> Value {
    serde_json::from_str(&expect_stdout(explain_files(files, &["--format", "json"]).await)).unwrap()
}

fn to_bytes(value: Value) -> Vec<u8> {
    value.to_string().into_bytes()
}

#[tokio::test]
async fn json_has_documented_fields_and_null_for_unknown_values() {
    let view = explain_as_json(&[&to_bytes(json!({"value": build_example_rows()}))]).await;
    assert_eq!((&view["span_seconds"], &view["idle_seconds"]), (&json!(1060.0), &json!(180.0)));
    assert_eq!(view["idle_share"], json!(180.0 / 1060.0));
    let layers = json!({
        "start_delay": null, "queued": 40.0, "startup": null, "work": 430.0, "idle": 180.0,
        "overhead": null, "unknown": 410.0,
    });
    assert_eq!(view["layers"], layers);
    let path: Vec<_> =
        view["critical_path"].as_array().unwrap().iter().map(|step| &step["name"]).collect();
    assert_eq!(path, ["Lookup", "Copy B", "Wait", "Notebook"]);
    assert_eq!(view["cu_seconds"]["data_movement"], json!(1.5 * 4.0 * 660.0));
    assert!(!view.to_string().contains("PRIVATE"));
}

#[tokio::test]
async fn all_encodings_and_stdin_give_identical_output() {
    let text = json!({"value": build_example_rows(), "continuationToken": null}).to_string();
    let expected = explain_as_json(&[text.as_bytes()]).await;
    let text_with_bom = format!("\u{feff}{text}");
    let utf16: Vec<_> = text_with_bom.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file_bytes in [to_bytes(json!(build_example_rows())), text_with_bom.into_bytes(), utf16] {
        assert_eq!(explain_as_json(&[&file_bytes]).await, expected);
    }

    let directory = create_offline_directory();
    let mut command = directory.build_command(&["explain", "--file", "-", "--format", "json"]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(text.as_bytes()).await.unwrap();
    let stdout = expect_stdout(child.wait_with_output().await.unwrap());
    assert_eq!(serde_json::from_str::<Value>(&stdout).unwrap(), expected);
}

#[tokio::test]
async fn row_order_paging_and_duplicates_do_not_affect_output() {
    for seed in 0..12 {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let mut rows = Vec::new();
        for index in 0..40 {
            let kind = *["Copy", "Wait", "Lookup", "ForEach"].choose(rng).unwrap();
            let (start, duration) = (index * 20 + rng.random_range(0..20), rng.random_range(5..50));
            rows.push(build_private_row(
                &format!("{kind} {}", index % 3),
                kind,
                start,
                start + duration,
                build_copy_output(duration, 4),
            ));
        }
        let expected = explain_as_json(&[&to_bytes(json!(rows))]).await;

        rows.extend_from_within(..10);
        rows.shuffle(rng);
        let pages: Vec<_> = rows.chunks(rng.random_range(7..30)).collect();
        let build_page = |(number, rows)| {
            let token = (number < pages.len()).then(|| format!("page {number}"));
            to_bytes(json!({"value": rows, "continuationToken": token}))
        };
        let files: Vec<_> = (1..).zip(&pages).map(build_page).collect();
        assert_eq!(
            explain_as_json(&files.iter().map(Vec::as_slice).collect::<Vec<_>>()).await,
            expected
        );
    }
}

#[tokio::test]
async fn invalid_file_error_names_file_and_cause() {
    let complete_file = to_bytes(json!(build_example_rows()));
    for (file_bytes, expected_cause) in [
        (&b""[..], "the input is empty"),
        (b"name,start\nCopy,05:00", "not JSON"),
        (&complete_file[..complete_file.len() / 2], "cut off"),
        (br#"{"errorCode": "TokenExpired"}"#, "error response (TokenExpired)"),
        (br#"{"value": []}"#, "no activities"),
    ] {
        let message = expect_stderr(explain_files(&[file_bytes], &[]).await);
        assert!(message.contains("page0.json") && message.contains(expected_cause), "{message}");
    }
    let message = expect_stderr(
        create_offline_directory().run_command(&["explain", "--file", "absent.json"]).await,
    );
    assert!(message.contains("cannot read absent.json"), "{message}");
}

#[tokio::test]
async fn control_characters_in_names_are_escaped_in_terminal() {
    let names = ["\u{1b}[2J\u{1b}]0;x\u{7}", "two\nlines\r", &"長".repeat(250), "\u{202e}🙂"];
    let rows = (0..).zip(names).map(|(index, name)| {
        build_private_row(name, "Copy", index * 400, index * 400 + 400, build_copy_output(400, 390))
    });
    let file_bytes = to_bytes(rows.collect());
    for args in [&[][..], &["--full"]] {
        let text = expect_stdout(explain_files(&[&file_bytes], args).await);
        assert!(
            text.chars()
                .all(|character| character == '\n'
                    || !character.is_control() && character != '\u{202e}'),
            "{text}"
        );
        assert!(text.contains(r"two\nlines\r"), "{text}");
        assert!(text.lines().all(|line| line.width() <= 100), "{text}");
    }
}

#[tokio::test]
async fn output_for_thousands_of_activities_fits_one_screen() {
    let build_file = |format_name: fn(&str, i64) -> String| {
        let mut rows = vec![build_private_row("Read catalogue", "Lookup", 0, 10, json!({}))];
        for (lane, kind, item_count, batch_count, duration) in [
            ("Spark", "TridentNotebook", 960, 24, 55),
            ("Dims", "Script", 660, 12, 38),
            ("Facts", "Script", 561, 12, 62),
        ] {
            let end = 10 + (item_count + batch_count - 1) / batch_count * duration;
            rows.push(build_private_row(&format!("{lane} lane"), "ForEach", 10, end, json!({})));
            for index in 0..item_count {
                let start = 10 + index / batch_count * duration;
                let mut row = build_private_row(
                    &format_name(lane, index),
                    kind,
                    start,
                    start + duration,
                    json!({}),
                );
                row["activityRunId"] = json!(format!("{lane} {index}"));
                row["iterationHash"] = json!(format!("{lane} {index}"));
                rows.push(row);
            }
        }
        to_bytes(json!(rows))
    };
    let text =
        expect_stdout(explain_files(&[&build_file(|lane, _| format!("Load {lane}"))], &[]).await);
    assert!(text.contains("2,185 activities") && text.contains("Load Spark ×960"), "{text}");
    assert!(text.contains("24.0 at a time") && text.lines().count() <= 40, "{text}");

    let text = expect_stdout(
        explain_files(&[&build_file(|lane, index| format!("{lane} {index}"))], &[]).await,
    );
    assert!(text.contains("shorter activities") && text.lines().count() <= 45, "{text}");
}

#[tokio::test]
async fn invalid_activity_intervals_are_rendered() {
    let build_copy_row = |name, start: &str, end: Value| {
        let mut row =
            build_private_row(name, "Copy", 0, 0, build_copy_output(i64::MAX, i64::MAX / 2));
        (row["activityRunStart"], row["activityRunEnd"]) = (json!(start), end);
        row
    };
    let noon = "2026-10-05T12:00:00Z";
    for (rows, expected_span) in [
        (json!([build_copy_row("instant", noon, json!(noon))]), "span 0s"),
        (json!([build_copy_row("backwards", noon, json!("2026-10-05T11:00:00Z"))]), "span 0s"),
        (json!([build_copy_row("open", noon, Value::Null)]), "span 0s"),
        (json!([build_copy_row("endless", noon, json!("2126-10-05T12:00:00Z"))]), "span 36524d"),
    ] {
        let text = expect_stdout(explain_files(&[&to_bytes(rows)], &["--full"]).await);
        assert!(text.contains(expected_span), "{text}");
    }
}

#[tokio::test]
async fn html_is_single_page_with_escaped_names() {
    let file_bytes = to_bytes(json!([build_private_row(
        "<script>alert(1)</script>",
        "Copy",
        0,
        90,
        build_copy_output(90, 5)
    )]));
    let page = expect_stdout(explain_files(&[&file_bytes], &["--format", "html"]).await);
    assert!(page.to_lowercase().starts_with("<!doctype html>"), "{page}");
    assert!(page.contains("alert(1)") && !page.contains("<script>alert"), "{page}");
}

/// The notes of `explain --file` for `rows`, one on each line.
async fn get_notes(rows: Value) -> String {
    let view = explain_as_json(&[&to_bytes(rows)]).await;
    view["notes"].as_array().unwrap().iter().map(|note| note.as_str().unwrap()).join("\n")
}

#[tokio::test]
async fn finished_pipeline_activity_without_child_run_id_gets_note() {
    let mut active_row = build_private_row("Running", "InvokePipeline", 20, 0, Value::Null);
    (active_row["status"], active_row["activityRunEnd"]) = (json!("InProgress"), Value::Null);
    let job_instance = json!({"id": "00000000-0000-4000-8000-000000000007"});
    let rows = json!([
        build_private_row("Hidden", "InvokePipeline", 0, 10, json!({"SecureOutput": "**********"})),
        build_private_row("Linked", "InvokePipeline", 10, 20, job_instance),
        active_row,
    ]);
    let expected = "No child run ID is available for “Hidden”, so";
    assert_contains(&get_notes(rows.clone()).await, expected);
    for format in ["text", "html"] {
        let output = explain_files(&[&to_bytes(rows.clone())], &["--format", format]).await;
        assert_contains(&expect_stdout(output), expected);
    }
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in {text:?}");
}
