//! Middleware that injects faults into the simulator's responses.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use serde_json::{Value, json};
use tokio::sync::watch;

use crate::{HarnessBuilder, TestHarness};

/// The continuation token of an empty page that is inserted before a list's real first page.
const INJECTED_TOKEN: &str = "detour";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    RateLimit,
    RateLimitWithoutRetryAfter,
    CapacityOverloaded,
    CapacityPaused,
    ServerError,
    NotFound,
    Forbidden,
    /// Like `Hang`, for every request.
    Stall,
    ErrorWithoutBody,
    Hang,
    SlowBody,
    ConnectionReset,
    TruncatedBody,
    KustoErrorAmongRows,
    KustoHasErrors,
    KustoDeferredError,
    KustoMissingFinalFrame,
    RepeatedToken,
    EmptyPageWithToken,
    NoActivitiesYet,
    UnreadableEntry,
    UnknownFields,
}

/// A fault, and the requests that it applies to.
#[derive(Clone, Debug)]
pub struct FaultRule {
    pub fault: Fault,
    /// Substrings that must all occur in the request's URI or body.
    pub required_substrings: Vec<String>,
    pub probability: f64,
}

#[derive(Clone)]
pub struct FaultInjector(Arc<InjectorState>);

struct InjectorState {
    rule: Mutex<(Option<FaultRule>, Pcg64)>,
    /// The number of responses, and the number of those with an injected fault.
    counts: watch::Sender<(u64, u64)>,
}

impl HarnessBuilder {
    /// Starts the harness behind a [`FaultInjector`] that has no rule yet. No request is sent until
    /// the harness polls.
    pub async fn start_with_fault_injector(mut self) -> (TestHarness, FaultInjector) {
        let injector = FaultInjector::new(0);
        self.middleware = injector.build_middleware();
        (self.start_harness().await, injector)
    }
}

impl FaultInjector {
    pub fn new(seed: u64) -> Self {
        let rule = Mutex::new((None, Pcg64::seed_from_u64(seed)));
        Self(Arc::new(InjectorState { rule, counts: watch::Sender::default() }))
    }

    pub fn build_middleware(&self) -> Box<dyn FnOnce(Router) -> Router + Send> {
        let injector = self.clone();
        Box::new(move |routes| routes.layer(from_fn_with_state(injector, handle_request)))
    }

    pub fn set_rule(&self, rule: Option<FaultRule>) {
        self.0.rule.lock().0 = rule;
    }

    pub fn injected_count(&self) -> u64 {
        self.0.counts.borrow().1
    }

    /// Resolves after `request_count` further responses.
    pub fn wait_for_requests(&self, request_count: u64) -> impl Future<Output = ()> + use<> {
        let mut counts = self.0.counts.subscribe();
        let target_count = counts.borrow().0 + request_count;
        async move { drop(counts.wait_for(|&(response_count, _)| response_count >= target_count).await) }
    }

    fn sample_fault(&self, request: &str) -> Option<Fault> {
        let (current_rule, rng) = &mut *self.0.rule.lock();
        let matches_request = |rule: &&FaultRule| {
            rule.required_substrings.iter().all(|substring| request.contains(substring))
        };
        let rule = current_rule.as_ref().filter(matches_request)?;
        let fault = rng.random_bool(rule.probability).then_some(rule.fault);
        if matches!(fault, Some(Fault::Hang | Fault::SlowBody)) {
            // Each costs a timeout in real time, so the rule applies only once.
            *current_rule = None;
        }
        fault
    }
}

async fn handle_request(
    State(injector): State<FaultInjector>,
    request: Request,
    next: Next,
) -> Response {
    let (mut head, body) = request.into_parts();
    let Ok(body) = to_bytes(body, usize::MAX).await else { return ().into_response() };
    let request_text = format!("{} {}", head.uri, String::from_utf8_lossy(&body));
    let (fault, mut body) = (injector.sample_fault(&request_text), Body::from(body.clone()));
    let has_injected_token = request_text.contains(INJECTED_TOKEN);
    if has_injected_token {
        let (uri, request_body) = request_text.split_once(' ').unwrap();
        head.uri = uri.replace(&format!("continuationToken={INJECTED_TOKEN}"), "").parse().unwrap();
        body = request_body.replace(&format!("\"{INJECTED_TOKEN}\""), "null").into();
    }
    let response = next.run(Request::from_parts(head, body)).await;
    let is_first_page =
        !request_text.contains("continuationToken=") && !request_text.contains("ationToken\":\"");
    let fault = fault.filter(|&fault| {
        let needs_first_page = matches!(fault, Fault::EmptyPageWithToken | Fault::NoActivitiesYet);
        response.status().is_success() && (is_first_page || !needs_first_page)
    });
    injector.0.counts.send_modify(|(response_count, injected_count)| {
        *response_count += 1;
        *injected_count += u64::from(fault.is_some());
    });
    match fault {
        Some(fault) => {
            build_faulty_response(fault, to_bytes(response.into_body(), usize::MAX).await.unwrap())
                .await
        }
        None => response,
    }
}

async fn build_faulty_response(fault: Fault, original_body: Bytes) -> Response {
    let build_error = |status: u16, code: &str| {
        (StatusCode::from_u16(status).unwrap(), json!({"errorCode": code}).to_string())
    };
    let first_half = original_body.slice(..original_body.len() / 2);
    match fault {
        Fault::RateLimit => {
            ([(header::RETRY_AFTER, "20")], build_error(429, "RequestBlocked")).into_response()
        }
        Fault::RateLimitWithoutRetryAfter => build_error(429, "RequestBlocked").into_response(),
        Fault::CapacityOverloaded => build_error(429, "CapacityLimitExceeded").into_response(),
        Fault::CapacityPaused => build_error(404, "CapacityNotActive").into_response(),
        Fault::ServerError => build_error(500, "UnknownError").into_response(),
        Fault::ErrorWithoutBody => StatusCode::BAD_GATEWAY.into_response(),
        Fault::Forbidden => build_error(403, "InsufficientPrivileges").into_response(),
        Fault::NotFound => build_error(404, "EntityNotFound").into_response(),
        Fault::Hang | Fault::Stall => std::future::pending().await,
        Fault::SlowBody => {
            let bytes = stream::iter(original_body).then(async |byte| {
                tokio::time::sleep(Duration::from_millis(100)).await;
                Ok::<_, std::io::Error>(vec![byte])
            });
            Body::from_stream(bytes).into_response()
        }
        Fault::ConnectionReset => {
            let chunks = [Ok(first_half), Err(std::io::Error::other("reset"))];
            Body::from_stream(stream::iter(chunks)).into_response()
        }
        Fault::TruncatedBody => first_half.into_response(),
        _ => {
            let mut response: Value = serde_json::from_slice(&original_body).unwrap();
            match &mut response {
                Value::Array(frames)
                    if frames.first().is_some_and(|frame| frame["FrameType"].is_string()) =>
                {
                    corrupt_kusto_frames(fault, frames);
                }
                list if list["value"].is_array() => corrupt_list_page(fault, list),
                _ => {}
            }
            response.to_string().into_response()
        }
    }
}

/// A failed response keeps only the newest row, so a client that accepts it would skip the others.
fn corrupt_kusto_frames(fault: Fault, frames: &mut Vec<Value>) {
    let errors = json!([{"error": {"code": "Internal", "@message": "Partial query failure"}}]);
    let rows = frames[2]["Rows"].as_array_mut().unwrap();
    rows.sort_by_key(|row| row.as_array().and_then(|row| row.last()).map(Value::to_string));
    let mut keep_newest_row = || drop(rows.drain(..rows.len().saturating_sub(1)));
    match fault {
        Fault::KustoErrorAmongRows => {
            keep_newest_row();
            rows.push(json!({"OneApiErrors": errors}));
        }
        Fault::KustoHasErrors => {
            keep_newest_row();
            frames.last_mut().unwrap()["HasErrors"] = true.into();
        }
        Fault::KustoDeferredError => {
            keep_newest_row();
            frames[3]["Rows"] = json!([[2, "Error", -1]]);
        }
        Fault::KustoMissingFinalFrame => {
            keep_newest_row();
            frames.pop();
        }
        Fault::UnreadableEntry => rows.iter_mut().step_by(2).for_each(|row| *row = json!(["?"])),
        Fault::UnknownFields => frames.insert(1, json!({"FrameType": "Novelty"})),
        _ => {}
    }
}

fn corrupt_list_page(fault: Fault, list: &mut Value) {
    let entries = list["value"].as_array_mut().unwrap();
    match fault {
        Fault::RepeatedToken => {
            entries.truncate(1);
            *list = json!({"value": entries, "continuationToken": INJECTED_TOKEN});
        }
        Fault::EmptyPageWithToken => {
            *list = json!({"value": [], "continuationToken": INJECTED_TOKEN})
        }
        Fault::NoActivitiesYet
            if entries.iter().any(|entry| entry["activityRunId"].is_string()) =>
        {
            *list = json!({"value": [], "continuationToken": null});
        }
        Fault::UnreadableEntry => {
            entries.iter_mut().step_by(2).for_each(|entry| *entry = json!({"id": 7}))
        }
        Fault::UnknownFields => {
            for entry in entries {
                entry["novelty"] = json!({"nested": [1, null]});
                entry["jobType"] = "SomethingNew".into();
                for field in ["failureReason", "description", "retryAttempt", "userProperties"] {
                    entry[field] = json!([0.5]);
                }
            }
        }
        _ => {}
    }
}
