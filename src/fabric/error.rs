//! Request errors, each with a message and a hint.

use super::Api;
use crate::model::{Diagnostic, Seconds};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failed request. It never quotes a payload or a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{diagnostic}")]
pub struct Error {
    kind: ErrorKind,
    diagnostic: Diagnostic,
    retry_after: Option<Seconds>,
}

/// The category of an [`Error`], which determines how a caller handles it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// No token could be acquired, or the service rejected it.
    SignIn,
    /// The identity lacks a role.
    Forbidden,
    /// The resource does not exist, or is not visible to the identity.
    NotFound,
    /// The workspace's capacity is paused. Nothing was deleted.
    CapacityPaused,
    /// The workspace is not assigned to a capacity. Nothing was deleted.
    NoCapacity,
    /// The rate limit was exceeded, or the capacity is overloaded.
    Throttled,
    /// The database has no such table.
    MissingTable,
    /// The pipeline has a kind of schedule that the schedule API cannot return.
    UnsupportedSchedule,
    /// The response exceeded a limit on bytes, pages or rows.
    TooLarge,
    /// The response does not match the API's schema.
    Unreadable,
    /// The service or the host allowlist rejected the request, and a retry would not succeed.
    Rejected,
    /// The network or the service failed, and a retry may succeed.
    Unavailable,
}

pub(super) const REPORT_HINT: &str =
    "If the error persists, report it with the file that `check --bundle FILE` writes";
pub(super) const RETRY_HINT: &str =
    "The request is retried later; if the error persists, see Fabric's service status";

impl Error {
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Returns the message and the hint.
    pub fn to_diagnostic(&self) -> Diagnostic {
        self.diagnostic.clone()
    }

    /// Whether the failure is temporary and affects other requests too, so a batch should stop.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, ErrorKind::SignIn | ErrorKind::Throttled | ErrorKind::Unavailable)
    }

    /// Whether the error leaves the state of the requested resource unknown, so that a later
    /// request may succeed. This includes every transient error.
    pub fn is_retryable(&self) -> bool {
        self.is_transient()
            || matches!(
                self.kind,
                ErrorKind::Unreadable | ErrorKind::CapacityPaused | ErrorKind::NoCapacity
            )
    }

    /// The response's `Retry-After`.
    pub fn retry_after(&self) -> Option<Seconds> {
        self.retry_after
    }

    /// Prepends the sentence `context` to the message.
    #[must_use]
    pub fn with_context(mut self, context: &str) -> Self {
        self.diagnostic.cause = format!("{context}. {}", self.diagnostic.cause);
        self
    }

    pub(super) fn new(
        kind: ErrorKind,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) -> Self {
        let diagnostic = Diagnostic { cause: message.into(), remedy: hint.into() };
        Self { kind, diagnostic, retry_after: None }
    }

    pub(super) fn with_retry_after(self, retry_after: Option<Seconds>) -> Self {
        Self { retry_after, ..self }
    }

    pub(super) fn from_invalid_response(api: Api, description: &str) -> Self {
        Self::new(
            ErrorKind::Unreadable,
            format!("{} {description}", api.service_name()),
            REPORT_HINT,
        )
    }

    pub(super) fn from_exceeded_limit(api: Api, limit: &str) -> Self {
        Self::new(ErrorKind::TooLarge, format!("{} sent {limit}", api.service_name()), REPORT_HINT)
    }
}

impl Api {
    /// The name of the service, as the subject of an error message.
    pub(super) fn service_name(self) -> &'static str {
        match self {
            Self::Workspaces => "Fabric's workspace list",
            Self::Items => "Fabric's item list",
            Self::KqlDatabases => "Fabric's KQL database list",
            Self::JobInstances => "Fabric's job instance API",
            Self::Schedules => "Fabric's schedule API",
            Self::ActivityRuns => "Fabric's activity run API",
            Self::LivySessions => "Fabric's Livy session API",
            Self::SparkHistory => "The Spark History Server",
            Self::Kusto => "The Eventhouse",
        }
    }
}

/// Formats the innermost cause of a network error, such as "Connection refused", without the URL.
pub(super) fn format_root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.last().unwrap_or(error).to_string()
}
