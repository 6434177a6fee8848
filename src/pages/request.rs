//! Per-request state: the concurrency limit, the response format and the response headers.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderName, header};
use axum::response::{Html, IntoResponse, Response};
use serde::Serialize;
use serde_json::json;
use tokio::sync::Semaphore;

use super::PagesState;
use super::error::{ErrorPage, PageError};
use super::layout::{CONTENT_SECURITY_POLICY, PageLayout};
use crate::config::Config;
use crate::ledger::ReadTransaction;

/// The path suffix that selects JSON.
pub(super) const JSON_SUFFIX: &str = ".json";
/// The maximum number of pages rendered concurrently. Each uses a ledger connection and keeps a
/// run's activities in memory.
const MAX_CONCURRENCY: usize = 2;
/// How long a request waits for a permit before it gets a 503.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(10);

/// The state that all requests share.
#[derive(Clone)]
pub(super) struct SharedState {
    state: PagesState,
    semaphore: Arc<Semaphore>,
}

impl SharedState {
    pub fn new(state: PagesState) -> Self {
        Self { state, semaphore: Arc::new(Semaphore::new(MAX_CONCURRENCY)) }
    }
}

pub(super) struct RequestContext {
    shared_state: SharedState,
    pub layout: PageLayout,
    pub is_json: bool,
}

impl FromRequestParts<SharedState> for RequestContext {
    type Rejection = !;

    async fn from_request_parts(
        request: &mut Parts,
        shared_state: &SharedState,
    ) -> Result<Self, !> {
        let (PagesState { prefix, app_state, .. }, path) =
            (&shared_state.state, request.uri.path());
        let page = if path == "/" { "/index" } else { path };
        let query = request.uri.query().map_or_default(|query| format!("?{query}"));
        let layout = PageLayout {
            prefix: Some(Arc::clone(prefix)),
            json_url: Some(format!("{prefix}{page}{JSON_SUFFIX}{query}")),
            simulated: app_state.is_simulated(),
        };
        Ok(Self {
            shared_state: shared_state.clone(),
            layout,
            is_json: path.ends_with(JSON_SUFFIX),
        })
    }
}

impl RequestContext {
    pub fn state(&self) -> &PagesState {
        &self.shared_state.state
    }

    pub fn config(&self) -> Arc<Config> {
        Arc::clone(&self.shared_state.state.config.borrow())
    }

    /// Waits for a permit, then runs `handler` on a task of its own.
    pub async fn respond_limited<F>(self, handler: impl FnOnce(Arc<Self>) -> F) -> Response
    where
        F: Future<Output = Result<Response, PageError>> + Send + 'static,
    {
        let permit_future = Arc::clone(&self.shared_state.semaphore).acquire_owned();
        let Ok(Ok(permit)) = tokio::time::timeout(QUEUE_TIMEOUT, permit_future).await else {
            return self.finish_response(Err(PageError::Busy));
        };
        let request = Arc::new(self);
        let response = handler(Arc::clone(&request));
        // Blocking work continues if the client disconnects, so the task owns the permit.
        let task = tokio::spawn(async move {
            let _permit = permit;
            response.await
        });
        request.finish_response(task.await.unwrap_or_else(|join_error| Err(join_error.into())))
    }

    /// Waits for a permit, then runs `handler` in a read transaction on a blocking thread.
    pub async fn respond_from_ledger(
        self,
        handler: impl FnOnce(&Self, &ReadTransaction) -> Result<Response, PageError> + Send + 'static,
    ) -> Response {
        self.respond_limited(async move |request| {
            let run_handler = move || {
                request.state().ledger.read_blocking(|transaction| handler(&request, transaction))
            };
            tokio::task::spawn_blocking(run_handler).await?
        })
        .await
    }

    /// Renders `json_body` or the result of `build_page`, in the requested format.
    pub fn render_response<P: Template>(
        &self,
        json_body: &impl Serialize,
        build_page: impl FnOnce() -> P,
    ) -> Result<Response, PageError> {
        if self.is_json {
            return Ok(Json(json_body).into_response());
        }
        Ok(Html(build_page().render().map_err(PageError::from_internal)?).into_response())
    }

    /// Renders an error `result` as an error page, and adds the security headers.
    pub fn finish_response(&self, result: Result<Response, PageError>) -> Response {
        let response = result.unwrap_or_else(|error| {
            if matches!(error, PageError::Ledger(_) | PageError::Internal(_)) {
                tracing::error!(%error, "cannot render page");
            }
            let layout =
                PageLayout { json_url: None, prefix: self.layout.prefix.clone(), ..self.layout };
            let build_page = || ErrorPage { layout: &layout, error: &error };
            let body = self.render_response(&json!({ "error": error.to_string() }), build_page);
            (error.status(), body.map_err(|_| error.to_string())).into_response()
        });
        let policy = format!("{}; frame-ancestors 'none'", *CONTENT_SECURITY_POLICY);
        let headers: [(HeaderName, &str); 4] = [
            (header::CONTENT_SECURITY_POLICY, &policy),
            (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (header::REFERRER_POLICY, "no-referrer"),
            (header::CACHE_CONTROL, "no-cache"),
        ];
        (headers, response).into_response()
    }
}
