//! The result of one check.

use anstyle::Style;

use crate::cli::terminal::{DIM, ERROR, SUCCESS, WARNING};
use crate::fabric::{self, Batch};
use crate::model::Diagnostic;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// There was nothing to check, or the source is optional and unavailable or disabled.
    Skipped,
    Ok,
    /// The exporter will work with reduced functionality.
    Warning,
    /// A configured feature will not work. Only this severity changes the exit status.
    Failure,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CheckResult {
    pub severity: Severity,
    /// A short detail that is printed after the severity.
    pub note: String,
    pub diagnostic: Option<Diagnostic>,
}

impl CheckResult {
    pub fn ok(note: impl ToString) -> Self {
        Self { severity: Severity::Ok, note: note.to_string(), diagnostic: None }
    }

    pub fn skipped(reason: &str) -> Self {
        Self { severity: Severity::Skipped, ..Self::ok(reason) }
    }

    pub fn new(severity: Severity, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::from_diagnostic(severity, Diagnostic { cause: message.into(), remedy: hint.into() })
    }

    pub fn from_diagnostic(severity: Severity, diagnostic: Diagnostic) -> Self {
        Self { severity, note: String::new(), diagnostic: Some(diagnostic) }
    }

    pub fn from_error(error: &fabric::Error) -> Self {
        Self::from_diagnostic(Severity::Failure, error.to_diagnostic())
    }

    /// `Ok` unless the request failed or some items of `batch` could not be parsed.
    pub fn from_batch<T>(batch: &fabric::Result<Batch<T>>) -> Self {
        match batch {
            Err(error) => Self::from_error(error),
            Ok(Batch { unreadable_count: 0, .. }) => Self::ok(""),
            Ok(Batch { items, unreadable_count }) => Self::new(
                if items.is_empty() { Severity::Failure } else { Severity::Warning },
                format!(
                    "{unreadable_count} of {} items in the response cannot be parsed",
                    items.len() + unreadable_count
                ),
                "See the log for the cause, and attach the file from `check --bundle FILE` to a bug report",
            ),
        }
    }

    pub fn with_note(self, note: impl ToString) -> Self {
        Self { note: note.to_string(), ..self }
    }

    /// Caps the severity at `severity`, for a source that the exporter does not require.
    pub fn limit_severity(self, severity: Severity) -> Self {
        Self { severity: self.severity.min(severity), ..self }
    }

    /// Returns the more severe result, or `self` if the severities are equal.
    pub fn merge_by_severity(self, other: Self) -> Self {
        if other.severity > self.severity { other } else { self }
    }

    /// Formats the severity and the note: `ok (monitoring)`.
    pub fn format_summary(&self) -> String {
        let status = match self.severity {
            Severity::Skipped if self.note.is_empty() => "-",
            Severity::Skipped => return self.note.clone(),
            Severity::Ok => "ok",
            Severity::Warning => "warning",
            Severity::Failure => "FAILED",
        };
        if self.note.is_empty() { status.to_owned() } else { format!("{status} ({})", self.note) }
    }

    pub fn get_style(&self) -> Style {
        match self.severity {
            Severity::Skipped => DIM,
            Severity::Ok => SUCCESS,
            Severity::Warning => WARNING,
            Severity::Failure => ERROR,
        }
    }
}
