//! The HTTP server. Connections are limited in number and duration, so that no client can exhaust
//! the server or keep an old snapshot in memory.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{Request, Uri};
use futures_util::future::select_all;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tower::ServiceExt;

use super::WebOptions;
use super::access::{self, AccessControl};
use crate::config;

/// At this limit the oldest connection is closed, so that a new scraper can always connect.
const MAX_CONNECTIONS: usize = 512;
/// The timeout for a TLS handshake and for each request's headers. It also closes idle connections,
/// so it differs from the common scrape intervals.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(12);
/// How long a connection accepts new requests, and also the timeout for its last request.
const MAX_CONNECTION_AGE: Duration = Duration::from_secs(60);
/// The timeout for in-flight requests during shutdown.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_BUFFER_BYTES: usize = 256 << 10;

/// A failure to bind a listen address.
#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}: {cause}; {}", get_bind_hint(.cause))]
pub struct BindError {
    address: String,
    cause: io::Error,
}

fn get_bind_hint(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::AddrInUse => {
            "stop the process that uses the port, or change --web.listen-address"
        }
        _ => "give --web.listen-address as HOST:PORT or :PORT, with a host of this machine",
    }
}

pub struct Server {
    listeners: Vec<TcpListener>,
    prefix: Arc<str>,
    access: AccessControl,
}

impl Server {
    /// Loads and validates the web configuration, without binding a socket.
    pub fn new(options: &WebOptions) -> Result<Self, config::Error> {
        let access = AccessControl::load(options.web_config_file.as_deref())?;
        Ok(Self { listeners: Vec::new(), prefix: options.path_prefix().into(), access })
    }

    /// Adds a listener on `address`. Connections queue until [`Server::serve_routes`] is called.
    pub async fn bind_address(&mut self, address: &str) -> Result<SocketAddr, BindError> {
        let host = if address.starts_with(':') { "0.0.0.0" } else { "" };
        let build_error = |cause| BindError { address: address.to_owned(), cause };
        let listener = TcpListener::bind(format!("{host}{address}")).await.map_err(build_error)?;
        let local_address = listener.local_addr().map_err(build_error)?;
        self.listeners.push(listener);
        Ok(local_address)
    }

    /// `https` or `http`.
    pub fn scheme(&self) -> &'static str {
        if self.access.policy().tls.is_some() { "https" } else { "http" }
    }

    /// Serves `routes`, with and without the path prefix, until `shutdown_token` is cancelled.
    pub async fn serve_routes(self, routes: Router, shutdown_token: CancellationToken) {
        let Self { listeners, prefix, access } = self;
        let _reload_task = AbortOnDropHandle::new(tokio::spawn(access.clone().watch_files()));
        let middleware =
            axum::middleware::from_fn_with_state(access.clone(), access::enforce_access);
        let handler = ConnectionHandler {
            routes: routes.layer(middleware),
            prefix,
            access,
            shutdown_token: shutdown_token.clone(),
        };

        let mut connections: VecDeque<AbortOnDropHandle<()>> = VecDeque::new();
        while let Some(accept_result) =
            shutdown_token.run_until_cancelled(accept_connection(&listeners)).await
        {
            connections.retain(|connection| !connection.is_finished());
            if connections.len() >= MAX_CONNECTIONS || accept_result.is_err() {
                connections.pop_front();
            }
            match accept_result {
                Ok(stream) => {
                    let connection = tokio::spawn(handler.clone().accept_tls(stream));
                    connections.push_back(AbortOnDropHandle::new(connection));
                }
                Err(error) => {
                    // The usual cause is file descriptor exhaustion, and closing a connection freed
                    // one.
                    tracing::warn!(%error, "could not accept a connection");
                    sleep(Duration::from_millis(50)).await;
                }
            }
        }
        drop(listeners);
        timeout(SHUTDOWN_TIMEOUT, futures_util::future::join_all(connections)).await.ok();
    }
}

async fn accept_connection(listeners: &[TcpListener]) -> io::Result<TcpStream> {
    if listeners.is_empty() {
        return std::future::pending().await;
    }
    let (accept_result, ..) =
        select_all(listeners.iter().map(|listener| Box::pin(listener.accept()))).await;
    accept_result.map(|(stream, _)| stream)
}

#[derive(Clone)]
struct ConnectionHandler {
    routes: Router,
    prefix: Arc<str>,
    access: AccessControl,
    shutdown_token: CancellationToken,
}

impl ConnectionHandler {
    async fn accept_tls(self, stream: TcpStream) {
        stream.set_nodelay(true).ok();
        let policy = self.access.policy();
        let Some(tls) = &policy.tls else { return self.serve_connection(stream).await };
        match timeout(HANDSHAKE_TIMEOUT, tls.accept_tls(stream))
            .await
            .unwrap_or_else(|elapsed| Err(elapsed.into()))
        {
            Ok(stream) => self.serve_connection(stream).await,
            Err(error) => tracing::debug!(%error, "a TLS handshake failed"),
        }
    }

    async fn serve_connection(self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let Self { routes, prefix, shutdown_token, .. } = self;
        let service = routes.map_request(move |mut request: Request<Incoming>| {
            if let Some(stripped_uri) = strip_path_prefix(request.uri(), &prefix) {
                *request.uri_mut() = stripped_uri;
            }
            request
        });
        let mut connection = pin!(
            http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(HANDSHAKE_TIMEOUT)
                .max_buf_size(MAX_BUFFER_BYTES)
                .serve_connection(TokioIo::new(stream), TowerToHyperService::new(service))
        );
        tokio::select! {
            _ = connection.as_mut() => return,
            () = sleep(MAX_CONNECTION_AGE) => {}
            () = shutdown_token.cancelled() => {}
        }
        connection.as_mut().graceful_shutdown();
        timeout(MAX_CONNECTION_AGE, connection).await.ok();
    }
}

/// Returns `uri` without `prefix`. The prefix is optional, because some proxies remove it.
fn strip_path_prefix(uri: &Uri, prefix: &str) -> Option<Uri> {
    let suffix = uri.path_and_query()?.as_str().strip_prefix(prefix)?;
    match suffix.chars().next() {
        Some('/') => suffix.parse().ok(),
        Some('?') | None => format!("/{suffix}").parse().ok(),
        Some(_) => None,
    }
}
