//! Page errors and their HTTP status codes.

use askama::Template;
use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::http::StatusCode;
use tokio::task::JoinError;

use super::layout::PageLayout;
use crate::ledger;

/// The `Display` text is sent to the client.
#[derive(Debug, thiserror::Error)]
pub(super) enum PageError {
    #[error("There is no page at this URL. Check the path, or search from the overview page.")]
    PageNotFound,
    #[error(
        "The exporter has no run “{0}”. The run may not be polled yet, be older than \
         `storage.retention`, or be in a workspace that this exporter does not monitor."
    )]
    RunNotFound(String),
    #[error(
        "The exporter has no pipeline “{0}”. It may have been renamed or deleted, or be in a \
         workspace that this exporter does not monitor."
    )]
    PipelineNotFound(String),
    #[error("Invalid query parameter. {}.", .0.body_text())]
    Query(#[from] QueryRejection),
    #[error("Invalid URL path. {}.", .0.body_text())]
    Path(#[from] PathRejection),
    #[error("Too many concurrent page requests. Retry in a few seconds.")]
    Busy,
    #[error("The ledger cannot be read: {0}.")]
    Ledger(#[from] ledger::Error),
    #[error("Cannot render the page: {0}. This is a bug; please report it.")]
    Internal(String),
}

impl From<JoinError> for PageError {
    fn from(error: JoinError) -> Self {
        Self::from_internal(error)
    }
}

impl PageError {
    pub fn from_internal(error: impl ToString) -> Self {
        Self::Internal(error.to_string())
    }

    pub fn status(&self) -> StatusCode {
        match self {
            Self::PageNotFound | Self::RunNotFound(_) | Self::PipelineNotFound(_) => {
                StatusCode::NOT_FOUND
            }
            Self::Query(_) | Self::Path(_) => StatusCode::BAD_REQUEST,
            Self::Busy => StatusCode::SERVICE_UNAVAILABLE,
            Self::Ledger(_) | Self::Internal(_) => StatusCode::INTERNAL_SERVER_ERROR,
        }
    }

    fn heading(&self) -> &'static str {
        match self {
            Self::PageNotFound => "Page not found",
            Self::RunNotFound(_) => "Run not found",
            Self::PipelineNotFound(_) => "Pipeline not found",
            Self::Query(_) | Self::Path(_) => "Bad request",
            Self::Busy => "Server busy",
            Self::Ledger(_) | Self::Internal(_) => "Internal error",
        }
    }
}

#[derive(Template)]
#[template(path = "error.html")]
pub(super) struct ErrorPage<'a> {
    pub layout: &'a PageLayout,
    pub error: &'a PageError,
}
