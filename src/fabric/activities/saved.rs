//! Parses saved responses: rows, pages and tool envelopes, in any combination.

use std::mem;

use itertools::Itertools;
use serde::Deserializer;
use serde::de::{MapAccess, SeqAccess};
use serde_json::error::Category;

use super::row::{ActivityRow, Interner, WireActivityRow, assemble_activities};
use super::truncation::{Truncation, find_truncation};
use crate::fabric::wire::{
    self, Code, FromJson, Lenient, ListItem, Page, ParsedItems, Record, find_key, record,
};
use crate::model::{Activity, RunId};

/// The keys under which tools put a response body: `text` for `fab api`, inside `result.data` with
/// `--output_format json`, and `Content` for PowerShell.
pub(super) const ENVELOPE_KEYS: [&str; 4] = ["text", "result", "data", "Content"];
/// The maximum number of times that a response body may be encoded as a JSON string.
const MAX_STRING_NESTING: usize = 2;

/// The reason that a saved file cannot be parsed. It never quotes the file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SavedResponseError {
    #[error("the input is empty")]
    Empty,
    #[error(
        "the input is not JSON (line {line}, column {column}); save the response body unchanged"
    )]
    NotJson {
        /// One-based.
        line: usize,
        /// One-based.
        column: usize,
    },
    /// The file uses a common extension of JSON.
    #[error(
        "the input is not JSON: line {line} has {syntax}; remove it, or save the response unchanged"
    )]
    NonstandardSyntax {
        /// One-based.
        line: usize,
        /// The name of the extension.
        syntax: &'static str,
    },
    /// The file contains Python's `repr` of a dictionary.
    #[error("the input is printed Python, not JSON; save it with json.dump, or save response.text")]
    PythonRepr,
    /// The JSON is truncated at this line.
    #[error("the JSON ends unexpectedly at line {0}; the file was cut off, so save it again")]
    UnexpectedEnd(usize),
    /// The file is an error response with this HTTP status or error code.
    #[error("the input is an error response ({0}), not a list of activity runs")]
    ErrorResponse(String),
    /// The file is JSON without activity rows.
    #[error(
        "the input contains no activity runs; save the response of queryactivityruns, whose rows have \
         activityName and activityRunStart"
    )]
    UnrecognizedJson,
    /// The activity list is empty.
    #[error(
        "the activity list has no activities that ran; Fabric also returns an empty list when lastUpdatedAfter and \
         lastUpdatedBefore do not cover the run"
    )]
    NoActivities,
    /// Some rows have no valid start time, so any computed duration would be wrong.
    #[error("{unreadable_count} of its {row_count} rows have no readable activityRunStart")]
    UnreadableRows { unreadable_count: usize, row_count: usize },
    /// Some rows have no type, so work cannot be distinguished from idle time.
    #[error(
        "{untyped_count} of its {row_count} rows have no activityType, which distinguishes work \
         from idle time; save the rows with all their fields"
    )]
    MissingActivityType { untyped_count: usize, row_count: usize },
    /// PowerShell lost values that the analysis reads.
    #[error(transparent)]
    Truncated(Truncation),
    #[error("the input mixes the activities of several runs ({0} and {1}); save one run to a file")]
    MultipleRuns(RunId, RunId),
    /// Some rows have a run ID and others do not.
    #[error(
        "some rows belong to run {0} and others have no pipelineRunId, so the input may mix several \
         runs; give every row its id, or save one run to a file"
    )]
    MissingRunId(RunId),
    /// Every page has a continuation token.
    #[error(
        "the last page is missing: send the continuationToken back in the request's body, and \
         add each further page to the file"
    )]
    LastPageMissing,
    #[error("the input contains more than {} activities", ActivityRow::LIMIT)]
    TooLarge,
}

/// Parses the activities in saved `queryactivityruns` responses, with the parser for live ones.
pub fn parse_saved_activities(json: &str) -> Result<Vec<Activity>, SavedResponseError> {
    if json.trim().is_empty() {
        return Err(SavedResponseError::Empty);
    }
    let mut content = SavedContent::default();
    content.read_documents(json)?;
    for _ in 0..MAX_STRING_NESTING {
        for body in mem::take(&mut content.string_bodies) {
            // The HTTP status takes precedence over a malformed body.
            let result = content.read_documents(&body);
            if content.http_error_status.is_none() {
                result?;
            }
        }
    }
    content.unrecognized_count += content.string_bodies.len();
    content.validate_content()?;
    Interner::default().intern_rows(&mut content.rows.items);
    Ok(assemble_activities(content.rows.items))
}

fn classify_syntax_error(json: &str, error: &serde_json::Error) -> SavedResponseError {
    match error.classify() {
        Category::Eof => SavedResponseError::UnexpectedEnd(error.line()),
        _ if wire::is_item_limit_error(error) => SavedResponseError::TooLarge,
        _ if json.trim_start_matches(['[', '{', ' ', '\r', '\n']).starts_with('\'') => {
            SavedResponseError::PythonRepr
        }
        _ => match find_nonstandard_syntax(json, error) {
            Some(syntax) => SavedResponseError::NonstandardSyntax { line: error.line(), syntax },
            None => SavedResponseError::NotJson { line: error.line(), column: error.column() },
        },
    }
}

/// Returns the name of the JSON extension at the position of `error`, if it is a common one.
fn find_nonstandard_syntax(json: &str, error: &serde_json::Error) -> Option<&'static str> {
    if error.to_string().starts_with("trailing comma") {
        return Some("a trailing comma");
    }
    let line = json.lines().nth(error.line().checked_sub(1)?)?;
    let remainder = line.get(error.column().checked_sub(1)?..)?;
    let extensions = [
        (&["NaN", "Infinity"][..], "NaN or Infinity"),
        (&["//", "/*", "#"], "a comment"),
        (&["```"], "a Markdown code fence"),
    ];
    extensions.into_iter().find_map(|(prefixes, name)| {
        prefixes.iter().any(|prefix| remainder.starts_with(prefix)).then_some(name)
    })
}

/// The accumulated content of a row, a page, or nested arrays of them.
#[derive(Default)]
struct SavedContent {
    rows: ParsedItems<ActivityRow>,
    /// The number of values that are neither rows nor pages.
    unrecognized_count: usize,
    has_page_with_token: bool,
    has_last_page: bool,
    error: Option<Code>,
    /// The first status of an envelope that is not a success.
    http_error_status: Option<u32>,
    /// Strings that contain JSON and are not parsed yet.
    string_bodies: Vec<String>,
}

impl SavedContent {
    fn from_unrecognized() -> Self {
        Self { unrecognized_count: 1, ..Self::default() }
    }

    /// Adds the concatenated documents in `json`.
    fn read_documents(&mut self, json: &str) -> Result<(), SavedResponseError> {
        for document in serde_json::Deserializer::from_str(json).into_iter() {
            let Lenient(document) =
                document.map_err(|error| classify_syntax_error(json, &error))?;
            self.merge_content(document.unwrap_or_else(Self::from_unrecognized));
            if self.rows.exceeds_item_limit() {
                return Err(SavedResponseError::TooLarge);
            }
        }
        find_truncation(json)
            .map_or(Ok(()), |truncation| Err(SavedResponseError::Truncated(truncation)))
    }

    fn merge_content(&mut self, other: Self) {
        self.rows.append(other.rows);
        self.unrecognized_count += other.unrecognized_count;
        self.has_page_with_token |= other.has_page_with_token;
        self.has_last_page |= other.has_last_page;
        self.error = self.error.take().or(other.error);
        self.http_error_status = self.http_error_status.or(other.http_error_status);
        self.string_bodies.extend(other.string_bodies);
    }

    fn validate_content(&self) -> Result<(), SavedResponseError> {
        let unreadable_count = self.rows.unreadable_count + self.unrecognized_count;
        let row_count = self.rows.total_count + self.unrecognized_count;
        let mut runs = self.rows.items.iter().map(|row| row.run);
        let first_run = runs.clone().flatten().next();
        let conflicting_runs = first_run.zip(runs.find(|&run| run != first_run));
        let untyped_count = self.rows.items.iter().filter(|row| !row.has_activity_type()).count();
        let status = self.http_error_status.map(|status| format!("HTTP {status}"));
        let code = self.error.as_ref().map(|Code(code)| code.escape_debug().to_string());
        Err(if status.is_some() || code.is_some() {
            SavedResponseError::ErrorResponse(status.into_iter().chain(code).join(" "))
        } else if unreadable_count > 0 && self.rows.items.is_empty() {
            SavedResponseError::UnrecognizedJson
        } else if unreadable_count > 0 {
            SavedResponseError::UnreadableRows { unreadable_count, row_count }
        } else if untyped_count > 0 {
            SavedResponseError::MissingActivityType { untyped_count, row_count }
        } else if let Some((expected_run, conflicting_run)) = conflicting_runs {
            conflicting_run
                .map_or(SavedResponseError::MissingRunId(expected_run), |conflicting_run| {
                    SavedResponseError::MultipleRuns(expected_run, conflicting_run)
                })
        } else if self.has_page_with_token && !self.has_last_page {
            SavedResponseError::LastPageMissing
        } else if self.rows.items.is_empty() {
            SavedResponseError::NoActivities
        } else {
            return Ok(());
        })
    }
}

impl FromJson for SavedContent {
    fn from_text(text: &str) -> Option<Self> {
        let is_json = text.trim_start().starts_with(['{', '[']);
        is_json.then(|| Self { string_bodies: vec![text.to_owned()], ..Self::default() })
    }

    fn from_array<'de, A: SeqAccess<'de>>(mut array: A) -> Result<Option<Self>, A::Error> {
        let mut content = Self::default();
        while let Some(Lenient(element)) = array.next_element()? {
            content.merge_content(element.unwrap_or_else(Self::from_unrecognized));
            content.rows.check_item_limit()?;
        }
        Ok(Some(content))
    }

    fn from_object<'de, A: MapAccess<'de>>(object: A) -> Result<Option<Self>, A::Error> {
        let UnclassifiedObject { page, row, failure, body } =
            UnclassifiedObject::parse_object(object)?;
        let mut content = Self::default();
        match page.entries {
            Some(rows) => {
                content.rows = rows;
                content.has_page_with_token = page.token.is_some();
                content.has_last_page = page.token.is_none();
            }
            None if row.is_activity() => content.rows.push(Some(row))?,
            None => {
                content.http_error_status = failure.http_status.filter(|&status| status >= 300);
                content.error = failure.error_code.or_else(|| row.into_error_code());
                content.merge_content(body.unwrap_or_else(Self::from_unrecognized));
            }
        }
        Ok(Some(content))
    }
}

record! {
    /// The fields of an envelope or an error response that report a failure.
    struct FailureFields {
        "statusCode" | "status_code" => http_status: u32,
        "errorCode" | "error_code" => error_code: Code,
    }
}

/// An object that is not yet known to be a page, a row, an envelope or an error.
#[derive(Default)]
struct UnclassifiedObject {
    page: Page<ActivityRow>,
    row: WireActivityRow,
    failure: FailureFields,
    body: Option<SavedContent>,
}

impl Record for UnclassifiedObject {
    fn resolve_key(name: &[u8]) -> Option<&'static str> {
        (WireActivityRow::resolve_key(name).or_else(|| Page::<ActivityRow>::resolve_key(name)))
            .or_else(|| FailureFields::resolve_key(name))
            .or_else(|| find_key(&ENVELOPE_KEYS, name))
    }

    fn set_field<'de, D: Deserializer<'de>>(
        &mut self,
        key: &str,
        value: D,
    ) -> Result<(), D::Error> {
        if ENVELOPE_KEYS.contains(&key) {
            let body = wire::parse_field(value)?.unwrap_or_else(SavedContent::from_unrecognized);
            self.body.get_or_insert_default().merge_content(body);
            Ok(())
        } else if FailureFields::resolve_key(key.as_bytes()).is_some() {
            self.failure.set_field(key, value)
        } else if Page::<ActivityRow>::resolve_key(key.as_bytes()).is_some() {
            self.page.set_field(key, value)
        } else {
            self.row.set_field(key, value)
        }
    }
}
