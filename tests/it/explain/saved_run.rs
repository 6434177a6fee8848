//! Running `explain --file` on activity rows that a test builds.

use serde_json::{Value, json};

use super::builders::to_timestamp;
use super::files::{expect_stdout, explain_files};

/// A row of a `queryactivityruns` response. `start` and `end` are seconds, as for [`to_timestamp`].
pub fn build_row(name: &str, activity_type: &str, start: i64, end: i64, output: Value) -> Value {
    json!({
        "activityRunId": format!("{name} at {start}"),
        "activityName": name,
        "activityType": activity_type,
        "status": "Succeeded",
        "activityRunStart": to_timestamp(start),
        "activityRunEnd": to_timestamp(end),
        "output": output,
    })
}

/// The standard output of `explain --file` for `rows`, with each run of whitespace as one space.
pub async fn explain_rows(rows: &[Value], args: &[&str]) -> String {
    let output = expect_stdout(explain_files(&[json!(rows).to_string().as_bytes()], args).await);
    output.split_whitespace().collect::<Vec<_>>().join(" ")
}
