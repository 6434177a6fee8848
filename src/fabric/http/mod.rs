//! The request pipeline: host allowlist, rate and concurrency limits, token, timeout, retries and
//! statistics.

mod allowlist;
mod body;
mod connections;
mod error_response;
mod paging;
mod pauses;
mod rate_limiter;

use std::time::SystemTime;

use bytes::Bytes;
use headers::{Date, HeaderMapExt};
use jiff::Timestamp;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderValue};
use reqwest::{Method, StatusCode};
use url::Url;

pub(super) use self::allowlist::HostAllowlist;
use self::body::{Body, BodyError, MIB};
pub(super) use self::connections::ConnectionPools;
use self::connections::USER_AGENT;
use self::error_response::ErrorResponse;
pub(super) use self::paging::Paginator;
pub(super) use self::pauses::RateLimitPauses;
pub use self::rate_limiter::Priority;
pub(super) use self::rate_limiter::RateLimiter;
use super::auth::Audience;
use super::error::{RETRY_HINT, format_root_cause};
use super::wire::{Batch, FromJson, ParsedItems};
use super::{Api, Error, ErrorKind, FabricClient, RequestOutcome, Result};
use crate::model::Seconds;
use crate::retry::{Jitter, RetryPolicy};

/// The retries of a transient failure are few and short, because the scheduler retries the task.
const TRANSIENT_RETRY_POLICY: RetryPolicy = RetryPolicy::new(Seconds::new(1), Seconds::new(2));
const MAX_TRANSIENT_RETRY_COUNT: u32 = 2;
/// The pauses of an API after a 429 response without `Retry-After`.
const RATE_LIMIT_RETRY_POLICY: RetryPolicy = RetryPolicy::new(Seconds::new(5), Seconds::new(40));
const MAX_RATE_LIMIT_RETRY_COUNT: u32 = 3;
/// A request that would have to wait longer than this fails instead of blocking its caller.
const MAX_INLINE_DELAY: Seconds = Seconds::new(10);

/// An API request. Every request is read-only, so it is safe to retry.
pub(super) struct Request {
    pub api: Api,
    pub url: Url,
    /// The JSON body of a POST request.
    pub body: Option<Bytes>,
}

impl Request {
    pub fn get(api: Api, url: Url) -> Self {
        Self { api, url, body: None }
    }

    pub fn post(api: Api, url: Url, body: &serde_json::Value) -> Self {
        Self { api, url, body: Some(body.to_string().into()) }
    }

    /// A page of 100 Lookup activities can contain 4 MB for each. Kusto truncates at 64 MB.
    fn get_byte_limit(&self) -> u64 {
        if self.api == Api::ActivityRuns { 1024 * MIB } else { 128 * MIB }
    }
}

/// The cause of a failed attempt.
enum AttemptError {
    ErrorStatus(ErrorResponse),
    Body(BodyError),
}

impl FabricClient {
    /// Sends `request`, with retries, and parses the response as a `T`.
    pub(super) async fn send_request<T: FromJson + Send + 'static>(
        &self,
        request: &Request,
    ) -> Result<T> {
        let (shared, api) = (&*self.shared, request.api);
        shared.allowlist.check_url(&request.url)?;
        let audience = if api == Api::Kusto { Audience::Kusto } else { Audience::Fabric };
        let (mut transient_retry_count, mut rate_limit_retry_count) = (0, 0);
        let mut has_refreshed_token = false;
        loop {
            let kusto_permit = match audience {
                // The semaphore is never closed.
                Audience::Kusto => self.kusto_permits.acquire().await.ok(),
                Audience::Fabric => {
                    self.wait_for_permit(api).await?;
                    None
                }
            };
            let token = shared.tokens.get_bearer_header(audience).await?;
            let attempt_error = match self.send_attempt(request, token.clone()).await {
                Ok(response) => return Ok(response),
                Err(attempt_error) => attempt_error,
            };
            // Other queries can run during the backoff.
            drop(kusto_permit);
            let error = self.build_error(request, &attempt_error);
            tracing::debug!(%api, path = request.url.path(), %error, "request failed");
            let jitter = Jitter::new((request.url.path(), &request.body), shared.clock.now());
            match attempt_error {
                AttemptError::ErrorStatus(response)
                    if response.status == StatusCode::UNAUTHORIZED =>
                {
                    if has_refreshed_token || !shared.tokens.replace_token(audience, &token).await?
                    {
                        return Err(error);
                    }
                    has_refreshed_token = true;
                }
                AttemptError::ErrorStatus(response) if response.is_rate_limit() => {
                    // `Retry-After` is the end of Fabric's rate window, so it replaces the backoff.
                    let pause = response.retry_after.unwrap_or_else(|| {
                        RATE_LIMIT_RETRY_POLICY.compute_delay(rate_limit_retry_count, None, jitter)
                    });
                    self.pause_api(api, pause.max(Seconds::new(1)));
                    if rate_limit_retry_count == MAX_RATE_LIMIT_RETRY_COUNT {
                        return Err(error);
                    }
                    rate_limit_retry_count += 1;
                }
                // The caller has already waited for a full timeout.
                AttemptError::Body(BodyError::TimedOut) => return Err(error),
                _ => {
                    let delay = compute_inline_retry_delay(&error, transient_retry_count, jitter)
                        .ok_or_else(|| self.count_discarded(api, error))?;
                    shared.clock.sleep(delay).await;
                    transient_retry_count += 1;
                }
            }
        }
    }

    async fn send_attempt<T: FromJson + Send + 'static>(
        &self,
        request: &Request,
        token: HeaderValue,
    ) -> Result<T, AttemptError> {
        let mut outcome = RequestOutcome::Error;
        let result = self.send_and_parse(request, token, &mut outcome).await;
        let outcome = match result {
            Err(AttemptError::Body(BodyError::TimedOut)) => RequestOutcome::Timeout,
            Err(AttemptError::Body(BodyError::Network(_) | BodyError::Truncated)) => {
                RequestOutcome::Error
            }
            _ => outcome,
        };
        self.stats.count_request(request.api, outcome);
        result
    }

    async fn send_and_parse<T: FromJson + Send + 'static>(
        &self,
        request: &Request,
        token: HeaderValue,
        outcome: &mut RequestOutcome,
    ) -> Result<T, AttemptError> {
        let timeout = self.shared.timeout.into();
        let response =
            tokio::time::timeout(timeout, self.build_http_request(request, token).send())
                .await
                .map_err(|_| AttemptError::Body(BodyError::TimedOut))?
                .map_err(|error| AttemptError::Body(BodyError::Network(error.without_url())))?;
        let status = response.status();
        *outcome = RequestOutcome::Status(status.as_u16());
        let retry_after =
            error_response::parse_retry_after(response.headers(), self.shared.clock.now());
        let date = response.headers().typed_get::<Date>().map(SystemTime::from);
        if let Some(sent_at) = date.and_then(|date| Timestamp::try_from(date).ok()) {
            self.stats.record_clock_offset(self.shared.clock.now().duration_since(sent_at));
        }
        let mut body = Body::new(response, request.get_byte_limit(), timeout);
        let prefix = body.read_prefix().await;
        if let (Some(recorder), Ok(prefix)) = (&self.recorder, &prefix) {
            recorder.record_response(
                request.api,
                &request.url,
                status.as_u16(),
                prefix.is_complete.then_some(&prefix.bytes),
            );
        }
        if !status.is_success() {
            let bytes = prefix.map_or_default(|prefix| prefix.bytes);
            return Err(AttemptError::ErrorStatus(ErrorResponse::new(
                request.api,
                status,
                retry_after,
                &bytes,
            )));
        }
        body.parse_json(prefix.map_err(AttemptError::Body)?).await.map_err(AttemptError::Body)
    }

    fn build_http_request(&self, request: &Request, token: HeaderValue) -> reqwest::RequestBuilder {
        let method = if request.body.is_some() { Method::POST } else { Method::GET };
        let mut builder = (self.shared.connections.select_client(&request.url))
            .request(method, request.url.clone())
            .header(AUTHORIZATION, token)
            .header(ACCEPT, "application/json");
        if request.api == Api::Kusto {
            builder = builder.header("x-ms-app", USER_AGENT).header("x-ms-readonly", "true");
        }
        match request.body.clone() {
            Some(body) => {
                builder.header(CONTENT_TYPE, "application/json; charset=utf-8").body(body)
            }
            None => builder,
        }
    }

    fn build_error(&self, request: &Request, attempt_error: &AttemptError) -> Error {
        let (api, service_name) = (request.api, request.api.service_name());
        let network_hint =
            "Check the network, fabric.proxy and fabric.ca_file; the request is retried later";
        let build_transient_error =
            |message, hint| Error::new(ErrorKind::Unavailable, message, hint);
        match attempt_error {
            AttemptError::ErrorStatus(response) => response.to_error(),
            AttemptError::Body(BodyError::TimedOut) => build_transient_error(
                format!("{service_name} did not respond within {}", self.shared.timeout),
                "Check the network, or raise fabric.timeout; the request is retried later",
            ),
            AttemptError::Body(BodyError::Network(error)) => {
                let host = request.url.host_str().unwrap_or_default();
                build_transient_error(
                    format!("The connection to {host} failed: {}", format_root_cause(error)),
                    network_hint,
                )
            }
            AttemptError::Body(BodyError::Truncated) => build_transient_error(
                format!("{service_name} sent a truncated response"),
                RETRY_HINT,
            ),
            AttemptError::Body(BodyError::TooManyBytes) => Error::from_exceeded_limit(
                api,
                &format!("more than {} MiB", request.get_byte_limit() / MIB),
            ),
            AttemptError::Body(BodyError::TooManyItems) => {
                Error::from_exceeded_limit(api, "more items than the limit for one list")
            }
            AttemptError::Body(BodyError::NotJson) => {
                Error::from_invalid_response(api, "sent a response that is not JSON")
            }
            AttemptError::Body(BodyError::UnexpectedStructure) => {
                Error::from_invalid_response(api, "sent JSON with an unexpected structure")
            }
        }
    }

    /// Waits for the rate limiter and for any pause of `api`. The Spark APIs are optional, so a
    /// request to them fails instead of blocking its caller for a long pause.
    async fn wait_for_permit(&self, api: Api) -> Result<()> {
        let shared = &*self.shared;
        let get_pause =
            || shared.pauses.lock().get_remaining_pause(api, self.priority, shared.clock.now());
        loop {
            match get_pause() {
                Some(pause) if api.is_spark() && pause > MAX_INLINE_DELAY => {
                    return Err(ErrorResponse::from_rate_limit(api, pause).to_error());
                }
                Some(pause) => shared.clock.sleep(pause).await,
                None => {
                    shared.rate_limiter.acquire_permit(self.priority).await;
                    // A 429 may have arrived during the wait for the rate limiter.
                    if get_pause().is_none() {
                        return Ok(());
                    }
                }
            }
        }
    }

    fn pause_api(&self, api: Api, pause: Seconds) {
        let added_time = self.shared.pauses.lock().add_pause(api, pause, self.shared.clock.now());
        self.stats.count_throttled(added_time);
        if added_time >= Seconds::new(1) {
            tracing::warn!(%api, %pause, "Fabric's rate limit was reached; pausing requests to this API");
        }
    }

    /// Counts `error` if it means that a response was discarded, and returns it.
    pub(super) fn count_discarded(&self, api: Api, error: Error) -> Error {
        match error.kind() {
            ErrorKind::TooLarge => self.stats.count_oversized_response(api),
            ErrorKind::Unreadable => self.stats.count_unreadable(api, 1),
            _ => {}
        }
        error
    }

    /// Counts and logs the `entries` that could not be parsed, and returns the others.
    pub(super) fn build_batch<T>(&self, api: Api, url: &Url, entries: ParsedItems<T>) -> Batch<T> {
        let ParsedItems { items, unreadable_count, first_error, .. } = entries;
        if let Some(reason) = first_error {
            self.stats.count_unreadable(api, unreadable_count);
            tracing::warn!(%api, path = url.path(), unreadable = unreadable_count, reason, "some items cannot be read");
        }
        Batch { items, unreadable_count }
    }
}

/// Returns the delay before a request is repeated after `error` and `retry_count` earlier retries,
/// or `None` to return the error to the caller.
fn compute_inline_retry_delay(error: &Error, retry_count: u32, jitter: Jitter) -> Option<Seconds> {
    let retry_after = error.retry_after();
    let can_retry = error.kind() == ErrorKind::Unavailable
        || (error.kind() == ErrorKind::Throttled && retry_after.is_some());
    let delay = TRANSIENT_RETRY_POLICY.compute_delay(retry_count, retry_after, jitter);
    (can_retry && retry_count < MAX_TRANSIENT_RETRY_COUNT && delay <= MAX_INLINE_DELAY)
        .then_some(delay)
}
