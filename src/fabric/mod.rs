//! The client for Microsoft's APIs: authentication, HTTP transport, and one file per API.
//!
//! This module returns [`model`](crate::model) data. Wire types, payloads and tokens are private.

mod activities;
mod auth;
mod catalog;
mod client_config;
mod error;
mod history;
mod http;
mod jobs;
mod kusto;
mod livy;
pub mod monitoring;
#[cfg(feature = "demo")]
#[doc(hidden)]
pub mod offline;
mod recorder;
pub mod run_detail;
mod schedules;
mod stats;
mod wire;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use url::Url;

pub use self::activities::{SavedResponseError, parse_saved_activities};
pub use self::auth::AuthEnvironment;
use self::auth::{Audience, TokenProvider};
pub use self::catalog::{Item, KqlDatabase, ListedWorkspace};
pub use self::client_config::ClientConfig;
pub use self::error::{Error, ErrorKind, Result};
pub use self::history::ApplicationAddress;
pub use self::http::Priority;
use self::http::{ConnectionPools, HostAllowlist, RateLimitPauses, RateLimiter};
pub use self::kusto::{Database, EVENTHOUSE_LAG, JobEvent, MAX_KUSTO_CONCURRENCY};
use self::monitoring::DatabaseListCache;
pub use self::recorder::{RecordedResponse, ResponseRecorder};
pub use self::stats::{Api, RequestCounts, RequestOutcome, RequestStats};
pub use self::wire::Batch;
use crate::config::AuthMethod;
use crate::model::{Clock, Seconds, WorkspaceId};

/// A client for one tenant. Clones share connections, tokens, caches and limits.
#[derive(Clone)]
pub struct FabricClient {
    shared: Arc<SharedState>,
    priority: Priority,
    stats: Arc<RequestStats>,
    /// One permit per Kusto request in flight. It is shared with the client that a reload replaces.
    kusto_permits: Arc<Semaphore>,
    recorder: Option<Arc<ResponseRecorder>>,
}

struct SharedState {
    api_url: Url,
    /// Each workspace's own endpoint from the latest listing, if `fabric.workspace_endpoints` is
    /// set.
    private_links: Option<Mutex<HashMap<WorkspaceId, Url>>>,
    database_lists: DatabaseListCache,
    /// Limits the search queries to other workspaces, so that they cannot use every Kusto permit.
    search_permits: Semaphore,
    connections: ConnectionPools,
    allowlist: HostAllowlist,
    tokens: TokenProvider,
    rate_limiter: RateLimiter,
    pauses: Mutex<RateLimitPauses>,
    timeout: Seconds,
    clock: Clock,
}

impl FabricClient {
    /// Creates a client with [`Priority::NewRuns`]. It acquires a token on its first request.
    pub fn new(config: ClientConfig, clock: Clock) -> Result<Self> {
        Self::with_auth_environment(config, clock, AuthEnvironment::from_process())
    }

    /// Like [`Self::new`], but authenticates with the variables and transport of `environment`.
    #[doc(hidden)]
    pub fn with_auth_environment(
        config: ClientConfig,
        clock: Clock,
        environment: AuthEnvironment,
    ) -> Result<Self> {
        let connections = ConnectionPools::new(&config.fabric)?;
        let shared = SharedState {
            api_url: config.fabric.api_url.clone(),
            private_links: config.fabric.workspace_endpoints.then(Mutex::default),
            database_lists: DatabaseListCache::default(),
            search_permits: Semaphore::new(MAX_KUSTO_CONCURRENCY / 4),
            allowlist: HostAllowlist::new(&config),
            tokens: TokenProvider::new(&config, environment, &connections, clock.clone())?,
            rate_limiter: RateLimiter::new(config.fabric.requests_per_minute, clock.clone()),
            pauses: Mutex::default(),
            timeout: config.fabric.timeout,
            connections,
            clock,
        };
        Ok(Self {
            shared: Arc::new(shared),
            priority: Priority::NewRuns,
            stats: Arc::default(),
            kusto_permits: Arc::new(Semaphore::new(MAX_KUSTO_CONCURRENCY)),
            recorder: None,
        })
    }

    /// Continues from `previous`, the client that a reload replaces.
    ///
    /// Request counts and all rate and concurrency limits carry over. Tokens, database lists and
    /// workspace endpoints carry over only if the `auth` settings are unchanged. A token also
    /// requires the same scope, and the others the same `fabric.api_url`.
    #[must_use]
    pub fn with_state_from(self, previous: &Self) -> Self {
        let (shared, previous_shared) = (&*self.shared, &*previous.shared);
        shared.rate_limiter.copy_window_from(&previous_shared.rate_limiter);
        let pauses = previous_shared.pauses.lock().clone();
        *shared.pauses.lock() = pauses;
        shared.tokens.copy_tokens_from(&previous_shared.tokens);
        if shared.api_url == previous_shared.api_url
            && shared.tokens.has_same_identity(&previous_shared.tokens)
        {
            shared.database_lists.copy_lists_from(&previous_shared.database_lists);
            if let (Some(links), Some(previous_links)) =
                (&shared.private_links, &previous_shared.private_links)
            {
                let endpoints = previous_links.lock().clone();
                *links.lock() = endpoints;
            }
        }
        Self { stats: previous.stats(), kusto_permits: previous.kusto_permits.clone(), ..self }
    }

    /// Records a redacted copy of each response in `recorder`.
    #[must_use]
    pub fn with_recorder(self, recorder: Arc<ResponseRecorder>) -> Self {
        Self { recorder: Some(recorder), ..self }
    }

    /// Returns a clone whose requests have `priority` in the rate limiter.
    #[must_use]
    pub fn with_priority(&self, priority: Priority) -> Self {
        Self { priority, ..self.clone() }
    }

    pub fn stats(&self) -> Arc<RequestStats> {
        self.stats.clone()
    }

    /// The current time of the client's clock.
    pub fn now(&self) -> jiff::Timestamp {
        self.shared.clock.now()
    }

    /// The resolved authentication method, which is never `auto`.
    pub fn auth_method(&self) -> AuthMethod {
        self.shared.tokens.method()
    }

    /// Acquires a token for the Fabric API, to verify the credentials without an API request.
    pub async fn sign_in(&self) -> Result<()> {
        self.shared.tokens.get_bearer_header(Audience::Fabric).await.map(drop)
    }

    fn build_tenant_url(&self, path: &[&str]) -> Url {
        append_path(self.shared.api_url.clone(), ["v1"].iter().chain(path))
    }

    fn build_workspace_url(&self, workspace: WorkspaceId, path: &[&str]) -> Url {
        let links = self.shared.private_links.as_ref();
        let endpoint = links.and_then(|links| links.lock().get(&workspace).cloned());
        let base = endpoint.unwrap_or_else(|| self.shared.api_url.clone());
        append_path(base, ["v1", "workspaces", &workspace.to_string()].iter().chain(path))
    }
}

/// Appends `path` to `base`. Each segment is escaped, so an ID from a response cannot change the
/// route.
fn append_path(mut base: Url, path: impl IntoIterator<Item = impl AsRef<str>>) -> Url {
    if let Ok(mut segments) = base.path_segments_mut() {
        segments.pop_if_empty().extend(path);
    }
    base
}

impl fmt::Debug for FabricClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FabricClient")
            .field("api_url", &self.shared.api_url.as_str())
            .field("priority", &self.priority)
            .finish_non_exhaustive()
    }
}
