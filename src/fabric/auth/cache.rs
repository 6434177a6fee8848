//! The token cache of one audience. It refreshes early, and keeps a valid token if a refresh fails.

use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::header::HeaderValue;

use super::credential::Credential;
use crate::fabric::{Error, Result};
use crate::model::{Clock, Seconds};

/// The minimum interval between two refreshes with the same cause, which limits the load on Entra.
const MIN_REFRESH_INTERVAL: Seconds = Seconds::new(10);
/// The timeout of a refresh while the cached token is still valid.
const REFRESH_TIMEOUT: Seconds = Seconds::new(10);

pub(super) struct TokenCache {
    scope: String,
    clock: Clock,
    state: Mutex<CacheState>,
    /// Locked during a refresh, so that concurrent callers send one token request.
    refresh_lock: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct CacheState {
    token: Option<Token>,
    failure: Option<(Timestamp, Error)>,
    replaced_at: Option<Timestamp>,
}

#[derive(Clone)]
struct Token {
    header: HeaderValue,
    refresh_at: Timestamp,
    expires_at: Timestamp,
}

impl TokenCache {
    pub fn new(scope: &str, clock: Clock) -> Self {
        Self { scope: scope.to_owned(), clock, state: Mutex::default(), refresh_lock: ().into() }
    }

    /// Copies the token of `previous_cache` if it has the same scope. A cached failure is not
    /// copied, so that a reload retries immediately.
    pub fn copy_token_from(&self, previous_cache: &Self) {
        if self.scope == previous_cache.scope {
            let token = previous_cache.state.lock().token.clone();
            self.state.lock().token = token;
        }
    }

    pub async fn get_bearer_header(&self, credential: &Credential) -> Result<HeaderValue> {
        if let Some(header) = self.get_cached_token(|token| token.refresh_at) {
            return Ok(header);
        }
        let _guard =
            match (self.refresh_lock.try_lock(), self.get_cached_token(|token| token.expires_at)) {
                (Ok(guard), _) => guard,
                (Err(_), Some(valid_token)) => return Ok(valid_token),
                (Err(_), None) => self.refresh_lock.lock().await,
            };
        if let Some(header) = self.get_cached_token(|token| token.refresh_at) {
            return Ok(header);
        }
        self.refresh_token(credential)
            .await
            .or_else(|error| self.get_cached_token(|token| token.expires_at).ok_or(error))
    }

    /// Replaces `rejected_token`. It stays cached until then, because only one workspace may reject
    /// it.
    pub async fn replace_token(
        &self,
        credential: &Credential,
        rejected_token: &HeaderValue,
    ) -> Result<()> {
        let _guard = self.refresh_lock.lock().await;
        {
            let mut state = self.state.lock();
            let is_cached =
                state.token.as_ref().is_some_and(|token| token.header == rejected_token);
            if !is_cached || state.replaced_at.is_some_and(|time| self.is_recent(time)) {
                return Ok(());
            }
            state.replaced_at = Some(self.clock.now());
        }
        self.refresh_token(credential).await.map(drop)
    }

    fn get_cached_token(&self, get_deadline: fn(&Token) -> Timestamp) -> Option<HeaderValue> {
        let state = self.state.lock();
        let token = state.token.as_ref().filter(|token| self.clock.now() < get_deadline(token))?;
        Some(token.header.clone())
    }

    fn is_recent(&self, time: Timestamp) -> bool {
        (time..time + MIN_REFRESH_INTERVAL).contains(&self.clock.now())
    }

    async fn refresh_token(&self, credential: &Credential) -> Result<HeaderValue> {
        let failure = self.state.lock().failure.clone();
        if let Some((_, error)) = failure.filter(|(time, _)| self.is_recent(*time)) {
            return Err(error);
        }
        let max_timeout = self.get_cached_token(|token| token.expires_at).map(|_| REFRESH_TIMEOUT);
        let result = credential.request_token(&self.scope, max_timeout).await;
        let now = self.clock.now();
        let mut state = self.state.lock();
        match result {
            Ok((header, lifetime)) => {
                // Refreshing at half the lifetime leaves the other half to tolerate an Entra
                // outage.
                let refresh_at =
                    now + lifetime.mul_f64(0.5).max(MIN_REFRESH_INTERVAL.min(lifetime));
                state.token =
                    Some(Token { header: header.clone(), refresh_at, expires_at: now + lifetime });
                state.failure = None;
                Ok(header)
            }
            Err(error) => {
                if state.failure.replace((now, error.clone())).is_none() && state.token.is_some() {
                    tracing::warn!(%error, "token refresh failed; using the cached token until it expires");
                }
                Err(error)
            }
        }
    }
}
