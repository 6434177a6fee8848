//! The HTTP server that exposes a tenant on a loopback port.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::net::Ipv4Addr;
use std::ops::Deref;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{Query, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use jiff::Timestamp;
use parking_lot::{Mutex, RwLock};
use tokio::net::TcpListener;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::quota::{Api, QuotaTracker};
use super::response::{ApiError, ApiResult, RequestContext};
use super::time::to_millis;
use super::{Tenant, kusto, rest};

/// Returns the current simulated time.
pub type ClockFn = Arc<dyn Fn() -> Timestamp + Send + Sync>;

/// A running simulator. Dropping it closes the port.
pub struct Simulator {
    url: String,
    state: Arc<ServerState>,
    _shutdown_guard: DropGuard,
}

struct ServerState {
    tenant: RwLock<Tenant>,
    clock: ClockFn,
    token: Mutex<String>,
    quota: Mutex<QuotaTracker>,
}

impl Simulator {
    /// Serves `tenant` on a free port of 127.0.0.1.
    pub async fn start(tenant: Tenant, clock: ClockFn) -> io::Result<Self> {
        Self::start_with_middleware(tenant, clock, |router| router).await
    }

    /// Like [`Self::start`], but `add_middleware` can add middleware to the router, for faults or
    /// latency.
    pub async fn start_with_middleware(
        tenant: Tenant,
        clock: ClockFn,
        add_middleware: impl FnOnce(Router) -> Router,
    ) -> io::Result<Self> {
        let state = Arc::new(ServerState {
            tenant: RwLock::new(tenant),
            clock,
            token: Mutex::new("simulated-token".to_owned()),
            quota: Mutex::default(),
        });
        let router =
            add_middleware(Router::new().fallback(handle_request).with_state(state.clone()));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}", listener.local_addr()?);
        // `TCP_NODELAY` only reduces latency, so a failure to set it is ignored.
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let shutdown = CancellationToken::new();
        let server = axum::serve(listener, router);
        tokio::spawn(
            server.with_graceful_shutdown(shutdown.clone().cancelled_owned()).into_future(),
        );
        Ok(Self { url, state, _shutdown_guard: shutdown.drop_guard() })
    }

    /// `http://127.0.0.1:PORT`: the API base URL, without `/v1`, and the URI of every Eventhouse.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The only bearer token that is accepted.
    pub fn token(&self) -> String {
        self.state.token.lock().clone()
    }

    /// Replaces the accepted bearer token.
    pub fn set_token(&self, token: &str) {
        token.clone_into(&mut self.state.token.lock());
    }

    /// Returns a read guard for the tenant. Drop it before calling [`Self::update_tenant`].
    pub fn tenant(&self) -> impl Deref<Target = Tenant> + '_ {
        self.state.tenant.read()
    }

    /// Applies `update` to the tenant, effective at the current simulated time.
    pub fn update_tenant<T>(&self, update: impl FnOnce(&mut Tenant) -> T) -> T {
        let mut tenant = self.state.tenant.write();
        tenant.set_current_time((self.state.clock)());
        update(&mut tenant)
    }

    /// Returns the request count of each API, including rejected requests.
    pub fn get_request_counts(&self) -> BTreeMap<Api, u64> {
        self.state.quota.lock().request_counts.clone()
    }

    pub fn count_requests_to(&self, api: Api) -> u64 {
        self.get_request_counts().get(&api).copied().unwrap_or(0)
    }

    pub fn count_all_requests(&self) -> u64 {
        self.get_request_counts().values().sum()
    }

    /// Returns the number of 429 responses.
    pub fn count_throttled_requests(&self) -> u64 {
        self.state.quota.lock().throttled_count
    }
}

async fn handle_request(
    State(state): State<Arc<ServerState>>,
    Query(query): Query<HashMap<String, String>>,
    request: Parts,
    body: Bytes,
) -> Response {
    // Generating weeks of history is CPU-bound, and the client may share this runtime.
    match tokio::task::spawn_blocking(move || state.dispatch_request(&request, &query, &body)).await
    {
        Ok(Ok(json)) => {
            ([(header::CONTENT_TYPE, "application/json; charset=utf-8")], json).into_response()
        }
        Ok(Err(error)) => error.into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

impl ServerState {
    fn dispatch_request(
        &self,
        request: &Parts,
        query: &HashMap<String, String>,
        body: &[u8],
    ) -> ApiResult {
        let get_header = |name| request.headers.get(name).and_then(|value| value.to_str().ok());
        let tenant = &*self.tenant.read();
        let now = to_millis((self.clock)());
        let origin = &format!("http://{}", get_header(header::HOST).unwrap_or_default());
        let context = RequestContext { tenant, now, origin, path: request.uri.path(), query, body };

        let path = context.path.to_ascii_lowercase();
        let segments: Vec<_> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        let (api, handler): rest::Route = match (&request.method, &segments[..]) {
            (&Method::POST, ["v2", "rest", "query"]) => (Api::Kusto, Box::new(kusto::handle_query)),
            (method, segments) => rest::resolve_route(method, segments),
        };

        *self.quota.lock().request_counts.entry(api).or_default() += 1;
        let token =
            get_header(header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
        if token != Some(&self.token.lock()) {
            let message = "Access token is invalid or has expired";
            return Err(ApiError::new_fabric(StatusCode::UNAUTHORIZED, "InvalidToken", message));
        }
        if tenant.behavior.quotas {
            self.quota
                .lock()
                .consume_quota(api, now)
                .map_err(|blocked_until| ApiError::new_rate_limited(now, blocked_until))?;
        }
        handler(&context)
    }
}
