//! Classifies Kusto error messages. They can quote user data, so their text is not kept.

use serde::Deserialize;
use serde::de::MapAccess;
use serde::de::value::MapAccessDeserializer;
use serde_json::Value;

use crate::fabric::error::{REPORT_HINT, RETRY_HINT};
use crate::fabric::wire::FromJson;
use crate::fabric::{Error, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::fabric) enum KustoErrorKind {
    TooLarge,
    MissingTable,
    MissingColumn,
    MissingDatabase,
    Throttled,
    Other,
}

/// Most failures have the same error code, so only the message distinguishes them.
const ERROR_PATTERNS: [(&str, KustoErrorKind); 10] = [
    ("E_QUERY_RESULT_SET_TOO_LARGE", KustoErrorKind::TooLarge),
    ("80DA0003", KustoErrorKind::TooLarge),
    ("Failed to resolve table", KustoErrorKind::MissingTable),
    ("of kind 'Table' was not found", KustoErrorKind::MissingTable),
    ("Failed to resolve scalar", KustoErrorKind::MissingColumn),
    ("Failed to resolve column", KustoErrorKind::MissingColumn),
    ("of kind 'Database'", KustoErrorKind::MissingDatabase),
    ("EntityNotFound", KustoErrorKind::MissingDatabase),
    ("Throttl", KustoErrorKind::Throttled),
    ("TooManyRequests", KustoErrorKind::Throttled),
];

impl KustoErrorKind {
    pub fn from_message(message: &str) -> Self {
        Self::match_error_pattern(message).map_or(Self::Other, |(_, error_kind)| error_kind)
    }

    /// Returns the first pattern that `message` contains, with its error kind.
    pub fn match_error_pattern(message: &str) -> Option<(&'static str, Self)> {
        ERROR_PATTERNS.into_iter().find(|(pattern, _)| message.contains(pattern))
    }

    pub fn to_error(self) -> Error {
        let (kind, cause, hint) = match self {
            Self::TooLarge => (
                ErrorKind::TooLarge,
                "The query's result exceeded Kusto's limit",
                "The query is retried with a shorter period",
            ),
            Self::MissingTable => (
                ErrorKind::MissingTable,
                "The database has no such table",
                "Switch workspace monitoring off and on again, which adds the tables that it lacks",
            ),
            Self::MissingColumn => {
                (ErrorKind::Rejected, "The table lacks a documented column", REPORT_HINT)
            }
            Self::MissingDatabase => (
                ErrorKind::NotFound,
                "The Eventhouse has no such database",
                "Check that the database exists and, if it is configured, that its name is correct",
            ),
            Self::Throttled => {
                (ErrorKind::Throttled, "The Eventhouse is overloaded", "The query is retried later")
            }
            Self::Other => {
                (ErrorKind::Unavailable, "The query failed during execution", RETRY_HINT)
            }
        };
        Error::new(kind, cause, hint)
    }
}

impl FromJson for KustoErrorKind {
    fn from_text(message: &str) -> Option<Self> {
        Some(Self::from_message(message))
    }

    fn from_object<'de, A: MapAccess<'de>>(message: A) -> Result<Option<Self>, A::Error> {
        Ok(Self::from_text(&Value::deserialize(MapAccessDeserializer::new(message))?.to_string()))
    }
}
