//! The request context and the error responses of route handlers.

use std::collections::HashMap;

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::Tenant;
use super::time::{Millis, SECOND, to_timestamp};

/// One request, with the current tenant state and simulated time.
pub struct RequestContext<'a> {
    pub tenant: &'a Tenant,
    pub now: Millis,
    /// The scheme and host that the client used.
    pub origin: &'a str,
    pub path: &'a str,
    pub query: &'a HashMap<String, String>,
    pub body: &'a [u8],
}

/// A JSON body, or an error response.
pub type ApiResult<T = String> = Result<T, ApiError>;

pub struct ApiError {
    status: StatusCode,
    body: Value,
    retry_after: Option<Millis>,
}

impl ApiError {
    /// An error in the format of the Fabric REST API.
    pub fn new_fabric(status: StatusCode, code: &str, message: &str) -> Self {
        let body = json!({
            "requestId": uuid::Uuid::nil(),
            "errorCode": code,
            "message": message,
            "isRetriable": status == StatusCode::TOO_MANY_REQUESTS,
        });
        Self { status, body, retry_after: None }
    }

    pub fn new_not_found(code: &str) -> Self {
        Self::new_fabric(StatusCode::NOT_FOUND, code, "The requested resource could not be found")
    }

    pub fn new_bad_request(code: &str) -> Self {
        Self::new_fabric(StatusCode::BAD_REQUEST, code, "The request has an invalid input")
    }

    pub fn new_rate_limited(now: Millis, blocked_until: Millis) -> Self {
        let formatted_time = to_timestamp(blocked_until).strftime("%-m/%-d/%Y %-I:%M:%S %p");
        let message =
            format!("Request is blocked by the upstream service until: {formatted_time} (UTC)");
        Self {
            retry_after: Some((blocked_until - now + SECOND - 1) / SECOND),
            ..Self::new_fabric(StatusCode::TOO_MANY_REQUESTS, "RequestBlocked", &message)
        }
    }

    /// An error in Kusto's format. Only `@message` contains `detail`.
    pub fn new_kusto(status: StatusCode, code: &str, detail: &str) -> Self {
        Self { status, body: build_kusto_error(code, detail), retry_after: None }
    }
}

pub fn build_kusto_error(code: &str, detail: &str) -> Value {
    json!({"error": {
        "code": code,
        "message": "Request is invalid and cannot be executed.",
        "@type": "Kusto.Data.Exceptions.KustoRequestException",
        "@message": detail,
        "@permanent": true,
    }})
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let retry_after =
            self.retry_after.map(|seconds| [(header::RETRY_AFTER, seconds.to_string())]);
        (self.status, retry_after, Json(self.body)).into_response()
    }
}
