//! Classifies HTTP error responses. Only the status and error code are kept, because messages can
//! contain user data.

use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};

use crate::fabric::error::{REPORT_HINT, RETRY_HINT};
use crate::fabric::kusto::KustoErrorKind;
use crate::fabric::wire::{self, Code, FromJson, record};
use crate::fabric::{Api, Error, ErrorKind};
use crate::model::Seconds;

/// Fabric's rate windows last one minute, so a much longer `Retry-After` is capped to keep data
/// fresh.
const MAX_RETRY_AFTER: Seconds = Seconds::from_minutes(15);

record! {
    struct ErrorBody {
        "errorCode" => code: Code,
        "error" => nested_error: NestedError,
    }

    struct NestedError {
        "code" => code: Code,
    }
}

/// A response whose status is not 2xx.
pub(super) struct ErrorResponse {
    api: Api,
    pub status: StatusCode,
    code: Option<Code>,
    error_kind: Option<KustoErrorKind>,
    pub retry_after: Option<Seconds>,
}

impl ErrorResponse {
    pub fn new(api: Api, status: StatusCode, retry_after: Option<Seconds>, body: &[u8]) -> Self {
        let error_body: ErrorBody = wire::from_slice(body).ok().flatten().unwrap_or_default();
        let is_identifier = |Code(code): &Code| {
            code.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
        };
        let code = error_body.code.or_else(|| error_body.nested_error?.code).filter(is_identifier);
        let error_kind = (api == Api::Kusto)
            .then(|| KustoErrorKind::from_message(&String::from_utf8_lossy(body)));
        Self { api, status, code, error_kind, retry_after }
    }

    /// Builds the response that `api` would send while its rate limit lasts for another
    /// `retry_after`.
    pub fn from_rate_limit(api: Api, retry_after: Seconds) -> Self {
        Self::new(api, StatusCode::TOO_MANY_REQUESTS, Some(retry_after), &[])
    }

    /// Whether this is Fabric's rate limit for the identity, as opposed to an overloaded capacity.
    pub fn is_rate_limit(&self) -> bool {
        self.status == StatusCode::TOO_MANY_REQUESTS
            && self.api != Api::Kusto
            && !self.has_code("CapacityLimitExceeded")
    }

    fn has_code(&self, code: &str) -> bool {
        self.code.as_ref().is_some_and(|Code(actual_code)| actual_code.eq_ignore_ascii_case(code))
    }

    pub fn to_error(&self) -> Error {
        let (kind, hint) = self.classify_status();
        let code = self.code.as_ref().map_or_default(|Code(code)| format!(" {code}"));
        let message =
            format!("{} answered {}{code}", self.api.service_name(), self.status.as_u16());
        let kusto_error = match (kind, self.error_kind) {
            (ErrorKind::SignIn | ErrorKind::Forbidden | ErrorKind::Throttled, _) => None,
            (_, None | Some(KustoErrorKind::Other)) => None,
            (_, Some(error_kind)) => Some(error_kind.to_error()),
        };
        kusto_error
            .unwrap_or_else(|| Error::new(kind, message, hint))
            .with_retry_after(self.retry_after)
    }

    fn classify_status(&self) -> (ErrorKind, &'static str) {
        use ErrorKind::*;

        // A paused capacity returns 404, which must not be treated as a deletion.
        if self.has_code("CapacityNotActive") {
            return (CapacityPaused, "The workspace's capacity is paused: resume it");
        }
        if self.has_code("WorkspaceHasNoCapacityAssigned") {
            return (NoCapacity, "Assign the workspace to a capacity, or exclude it");
        }
        match (self.status.as_u16(), self.api) {
            (400, Api::Schedules) if self.has_code("InvalidConfiguration") => {
                (UnsupportedSchedule, "Set `by` and `starts` on the pipeline's deadlines")
            }
            (401, Api::Kusto) => (
                SignIn,
                "Use a token for fabric.kusto_scope; Eventhouses reject a token for the Fabric API",
            ),
            (401, _) if self.has_code("InsufficientPrivileges") => (Forbidden, GRANT_VIEWER_HINT),
            (401, _) => (
                SignIn,
                "Check that the token is current and is one for fabric.scope, and that the tenant \
                 setting \"Service principals can call Fabric public APIs\" includes the identity",
            ),
            (403, Api::Kusto) => (
                Forbidden,
                "Give the identity the Contributor role in the workspace that contains the database",
            ),
            (403, Api::Workspaces) => (
                Forbidden,
                "Have a Fabric admin include the identity in the tenant setting \
                 \"Service principals can call Fabric public APIs\"",
            ),
            (403, _) => (Forbidden, GRANT_VIEWER_HINT),
            (404, Api::Kusto) => (NotFound, "Check the Eventhouse's address and the database"),
            (404, Api::Workspaces) => (NotFound, "Check fabric.api_url"),
            // Fabric returns this code to an identity that has no role in the workspace.
            (404, _) if self.has_code("WorkspaceNotFound") => (Forbidden, NOT_FOUND_HINT),
            (404, _) => (NotFound, NOT_FOUND_HINT),
            (429, _) if self.is_rate_limit() => (
                Throttled,
                "Lower fabric.requests_per_minute, or give the exporter an identity of its own",
            ),
            (429 | 430, _) => {
                (Throttled, "The capacity is overloaded; the request is retried later")
            }
            (408 | 500.., _) => (Unavailable, RETRY_HINT),
            (407, _) => (Rejected, "Put the proxy's user name and password in fabric.proxy"),
            (300..=308, _) => {
                (Rejected, "Redirects are not followed: set fabric.api_url to the final address")
            }
            _ => (Rejected, REPORT_HINT),
        }
    }
}

const GRANT_VIEWER_HINT: &str = "Give the identity the Viewer role in the workspace";
const NOT_FOUND_HINT: &str =
    "If it still exists, give the identity the Viewer role in the workspace";

/// Parses `Retry-After`, which is either seconds or a date.
pub(super) fn parse_retry_after(headers: &HeaderMap, now: Timestamp) -> Option<Seconds> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let parse_date =
        || Some(Seconds::between(now, DateTimeParser::new().parse_timestamp(value).ok()?));
    f64::from_text(value)
        .map(Seconds::from)
        .or_else(parse_date)
        .map(|delay| delay.min(MAX_RETRY_AFTER))
}
