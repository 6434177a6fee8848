//! Redacts the values of a response and preserves its structure.
//!
//! Text is replaced unless it is a timestamp or the value of an enum field. Equal names and IDs
//! stay equal. Payloads are removed entirely, including their keys and numbers.

use std::collections::HashMap;

use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::Time;
use serde_json::{Map, Value};
use url::Url;
use uuid::Uuid;

use crate::fabric::kusto::KustoErrorKind;
use crate::fabric::wire::{Fingerprint, FromJson};
use crate::model::{ActivityKind, ActivityType};

/// The maximum number of structurally distinct items kept per list.
const MAX_ITEM_COUNT: usize = 20;
const PAYLOAD_PLACEHOLDER: &str = "[payload]";

/// The keys and columns whose values are enums defined by Microsoft.
const ENUM_KEYS: [&str; 36] = [
    "activityType",
    "capacitySku",
    "capacityState",
    "ColumnName",
    "ColumnType",
    "databaseType",
    "failureType",
    "FrameType",
    "invokeType",
    "ItemKind",
    "itemType",
    "JobInvokeType",
    "JobStatus",
    "jobType",
    "LevelName",
    "localTimeZoneId",
    "meterType",
    "occurrenceType",
    "operationName",
    "origin",
    "recoveryStatus",
    "referenceType",
    "runStatus",
    "sessionSource",
    "state",
    "stateChangeReason",
    "status",
    "TableFragmentType",
    "TableKind",
    "timeUnit",
    "type",
    "unit",
    "Version",
    "weekday",
    "weekdays",
    "weekIndex",
];

/// The keys whose values are user data of any structure.
const PAYLOAD_KEYS: [&str; 12] = [
    "@context",
    "conf",
    "details",
    "errors",
    "exitValue",
    "killedTasksSummary",
    "moreDetails",
    "parameters",
    "tags",
    "traceback",
    "userProperties",
    "variables",
];

/// The keys kept in an activity's input.
const KEPT_INPUT_KEYS: [&str; 6] = [
    "notebookId",
    "pipelineId",
    "sessionTag",
    "sparkJobDefinitionId",
    "waitOnCompletion",
    "workspaceId",
];
/// The keys kept in the output of activities such as Lookup and Web, which is otherwise user data.
const KEPT_USER_OUTPUT_KEYS: [&str; 2] = ["billingReference", "durationInQueue"];
/// The keys kept in the output of a child pipeline, which can return arbitrary data.
const KEPT_CHILD_OUTPUT_KEYS: [&str; 6] =
    ["billingReference", "durationInQueue", "id", "itemId", "pipelineRunId", "runId"];

fn contains_key(keys: &[&str], key: &str) -> bool {
    keys.iter().any(|candidate| candidate.eq_ignore_ascii_case(key))
}

fn is_plain_text(text: &str) -> bool {
    text.len() <= 64
        && text
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || " ._-+@".contains(character))
}

#[derive(Default)]
pub(super) struct Redactor {
    placeholder_numbers: HashMap<Fingerprint, usize>,
    /// The column names of the Kusto table whose rows follow.
    columns: Vec<String>,
}

impl Redactor {
    pub fn redact_response(&mut self, response: &Value) -> Value {
        let mut redacted_value = self.redact_value("", response);
        // A top-level code comes from the service. An activity's code can come from the pipeline
        // author.
        for path in ["/errorCode", "/error/code"] {
            let code =
                response.pointer(path).filter(|code| code.as_str().is_some_and(is_plain_text));
            if let (Some(code), Some(slot)) = (code, redacted_value.pointer_mut(path)) {
                slot.clone_from(code);
            }
        }
        redacted_value
    }

    fn redact_value(&mut self, key: &str, value: &Value) -> Value {
        match value {
            Value::String(text) => self.redact_text(key, text).into(),
            Value::Array(items) if key == "Rows" => {
                sample_distinct_items(items.iter().map(|row| self.redact_row(row)))
            }
            Value::Array(items) if matches!(key, "" | "value") && !is_kusto_frame_array(items) => {
                sample_distinct_items(items.iter().map(|item| self.redact_value(key, item)))
            }
            Value::Array(items) => {
                items.iter().take(100).map(|item| self.redact_value(key, item)).collect()
            }
            Value::Object(object) => self.redact_object(object),
            // Rows are omitted, so the original count would make the response look truncated.
            Value::Number(_) if key == "RowCount" => Value::Null,
            Value::Null | Value::Bool(_) | Value::Number(_) => value.clone(),
        }
    }

    fn redact_object(&mut self, object: &Map<String, Value>) -> Value {
        if let Some(Value::Array(columns)) = object.get("Columns") {
            let get_column_name =
                |column: &Value| column["ColumnName"].as_str().unwrap_or_default().to_owned();
            self.columns = columns.iter().map(get_column_name).collect();
        }
        let kind = object
            .get("activityType")
            .and_then(Value::as_str)
            .map(|name| ActivityType::from(name).kind());
        let has_service_output =
            kind.is_some_and(|kind| kind.is_spark() || kind == ActivityKind::Copy);
        let fields = object.iter().map(|(key, value)| {
            let is_profile = key == "details" && object.contains_key("duration");
            let redacted_value = match key.to_ascii_lowercase().as_str() {
                "input" => self.redact_payload(&KEPT_INPUT_KEYS, value),
                "output" if kind == Some(ActivityKind::Pipeline) => {
                    self.redact_payload(&KEPT_CHILD_OUTPUT_KEYS, value)
                }
                "output" if !(has_service_output && value.is_object()) => {
                    self.redact_payload(&KEPT_USER_OUTPUT_KEYS, value)
                }
                _ if contains_key(&PAYLOAD_KEYS, key) && !is_profile => {
                    self.redact_payload(&[], value)
                }
                _ => self.redact_value(key, value),
            };
            let is_name = is_plain_text(key)
                && !key.contains([' ', '-'])
                && key.rfind('@').is_none_or(|index| index == 0);
            (if is_name { key.clone() } else { self.redact_text("", key) }, redacted_value)
        });
        Value::Object(fields.collect())
    }

    /// Preserves only the JSON type of `payload` and its fields in `kept_keys`.
    fn redact_payload(&mut self, kept_keys: &[&str], payload: &Value) -> Value {
        match payload {
            Value::Object(object) => {
                let fields = object.iter().filter(|(key, _)| contains_key(kept_keys, key));
                Value::Object(
                    fields
                        .map(|(key, value)| (key.clone(), self.redact_value(key, value)))
                        .collect(),
                )
            }
            Value::Array(_) => Value::Array(Vec::new()),
            Value::Null => Value::Null,
            Value::String(text) if text.is_empty() => "".into(),
            _ => PAYLOAD_PLACEHOLDER.into(),
        }
    }

    fn redact_row(&mut self, row: &Value) -> Value {
        let Value::Array(cells) = row else { return self.redact_value("", row) };
        let columns = self.columns.clone();
        let names = columns.iter().map(String::as_str).chain(std::iter::repeat(""));
        cells.iter().zip(names).map(|(cell, column)| self.redact_value(column, cell)).collect()
    }

    fn redact_text(&mut self, key: &str, text: &str) -> String {
        let is_time = Timestamp::from_text(text).is_some() && !text.contains('[')
            || text.starts_with("0001-01-01T") && is_plain_text(&text.replace(':', ""))
            || key == "times" && text.len() <= 8 && Time::from_text(text).is_some();
        if text.is_empty()
            || is_time
            || (contains_key(&ENUM_KEYS, key)
                && is_plain_text(text)
                && Uuid::try_parse(text).is_err())
        {
            return text.to_owned();
        }
        if let Some(object @ Value::Object(_)) =
            (key == "data").then(|| text.parse().ok()).flatten()
        {
            return self.redact_value(key, &object).to_string();
        }
        if let Some((pattern, _)) = KustoErrorKind::match_error_pattern(text) {
            return pattern.to_owned();
        }
        let next_number = self.placeholder_numbers.len() + 1;
        let number = Fingerprint::from_text(text).map_or(0, |fingerprint| {
            *self.placeholder_numbers.entry(fingerprint).or_insert(next_number)
        });
        match Uuid::try_parse(text) {
            Ok(id) if id.is_nil() => id.to_string(),
            Ok(_) => Uuid::from_u128(number as u128).to_string(),
            Err(_) if Url::parse(text).is_ok_and(|url| url.has_host()) => {
                format!("https://host-{number}.invalid")
            }
            Err(_) => format!("text-{number}"),
        }
    }
}

fn is_kusto_frame_array(items: &[Value]) -> bool {
    items.first().is_some_and(|frame| frame.get("FrameType").is_some())
}

/// Keeps one item of each structure, up to `MAX_ITEM_COUNT`.
fn sample_distinct_items(items: impl Iterator<Item = Value>) -> Value {
    items.unique_by(hash_structure).take(MAX_ITEM_COUNT).collect()
}

/// Hashes a redacted value without its numbers, which leaves its keys, types and enum values.
pub(super) fn hash_structure(redacted_value: &Value) -> Fingerprint {
    let mut text = redacted_value.to_string();
    text.retain(|character| !character.is_ascii_hexdigit() && character != '.');
    Fingerprint::from_value(text)
}
