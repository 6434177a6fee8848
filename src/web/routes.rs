//! The routes for Prometheus and Kubernetes.

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::header::{
    ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, VARY,
};
use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use futures_util::stream;
use itertools::Itertools;
use tokio::sync::{mpsc, oneshot};

use crate::metrics::Encoding;
use crate::state::AppState;

const HEALTHY_PATH: &str = "/-/healthy";
const READY_PATH: &str = "/-/ready";
/// The paths that are exempt from authentication.
pub(super) const PROBE_PATHS: [&str; 2] = [HEALTHY_PATH, READY_PATH];

const STARTING_RESPONSE: (StatusCode, &str) = (StatusCode::SERVICE_UNAVAILABLE, "Starting.\n");

/// A request to reload the configuration, as the channel for its result.
pub type ReloadRequest = oneshot::Sender<Result<(), String>>;

/// Builds `/metrics`, the probes and `/-/reload`, which returns 403 if `reload_sender` is `None`.
pub fn build_router(state: AppState, reload_sender: Option<mpsc::Sender<ReloadRequest>>) -> Router {
    Router::new()
        .route("/metrics", get(serve_metrics))
        .route(HEALTHY_PATH, get(|| async { "Healthy.\n" }))
        .route(READY_PATH, get(serve_readiness))
        .with_state(state)
        .route("/-/reload", post(handle_reload).put(handle_reload))
        .with_state(reload_sender)
}

async fn serve_metrics(State(state): State<AppState>, headers: HeaderMap) -> Response {
    let Some(snapshot) = state.snapshot() else { return STARTING_RESPONSE.into_response() };
    let join_header = |name: HeaderName| {
        headers.get_all(name).iter().filter_map(|value| value.to_str().ok()).join(",")
    };
    let encoding =
        Encoding::from_accept_headers(&join_header(ACCEPT), &join_header(ACCEPT_ENCODING));
    let body = snapshot.get_body(encoding).await;
    (
        [(CONTENT_TYPE, encoding.content_type()), (VARY, "Accept, Accept-Encoding")],
        [(CONTENT_LENGTH, body.size())],
        encoding.gzip.then_some([(CONTENT_ENCODING, "gzip")]),
        Body::from_stream(stream::iter(body.into_chunks().map(Ok::<_, !>))),
    )
        .into_response()
}

/// Readiness does not depend on Fabric, because the metrics must be scraped during an outage.
async fn serve_readiness(State(state): State<AppState>) -> (StatusCode, &'static str) {
    if state.snapshot().is_some() { (StatusCode::OK, "Ready.\n") } else { STARTING_RESPONSE }
}

async fn handle_reload(
    State(reload_sender): State<Option<mpsc::Sender<ReloadRequest>>>,
) -> Response {
    let Some(reload_sender) = reload_sender else {
        let message = "Reloading over HTTP is disabled. Start with --web.enable-lifecycle.\n";
        return (StatusCode::FORBIDDEN, message).into_response();
    };
    let (request, result_receiver) = oneshot::channel();
    reload_sender.send(request).await.ok();
    match result_receiver.await {
        Ok(Ok(())) => "Reloaded.\n".into_response(),
        Ok(Err(error)) => {
            let message =
                format!("Reload failed; the previous configuration is still active.\n{error}\n");
            (StatusCode::INTERNAL_SERVER_ERROR, message).into_response()
        }
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "Stopping.\n").into_response(),
    }
}
