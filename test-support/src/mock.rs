//! A scripted HTTP server on loopback, with a client for it and builders of Fabric responses.

use std::collections::VecDeque;
use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use fabric_latency_exporter::config::Config;
use fabric_latency_exporter::fabric::{ClientConfig, Database, FabricClient};
use fabric_latency_exporter::model::{
    Activity, Clock, Interval, ManualClock, PipelineId, RunId, Seconds, WorkspaceId,
};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

pub const WORKSPACE: WorkspaceId = WorkspaceId(build_id(0xA1));
pub const PIPELINE: PipelineId = PipelineId(build_id(0xB1));
pub const RUN: RunId = RunId(build_id(0xC1));
pub const TOKEN: &str = "secret-token";
/// A value placed in fields that contain user data. It must not appear in any output.
pub const MARKER: &str = "PRIVATEMARKER";

pub const fn build_id(number: u128) -> Uuid {
    Uuid::from_u128(number << 96 | number)
}

/// Returns the time `seconds` after the start of the tests' fixed date.
pub fn build_timestamp(seconds: u64) -> Timestamp {
    parse_timestamp("2026-10-01T00:00:00Z") + Seconds::new(seconds)
}

pub fn parse_timestamp(text: &str) -> Timestamp {
    text.parse().unwrap()
}

pub fn to_optional_seconds(seconds: u64) -> Option<Seconds> {
    Some(Seconds::new(seconds))
}

/// A request that the server received.
#[derive(Clone, Debug)]
pub struct RecordedRequest {
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub received_at: Timestamp,
}

impl RecordedRequest {
    pub fn path(&self) -> &str {
        self.uri.path()
    }

    pub fn parse_json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    pub fn get_header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}

pub struct MockServer {
    pub url: String,
    pub clock: ManualClock,
    pub token_file: NamedTempFile,
    requests: Arc<Mutex<Vec<RecordedRequest>>>,
    _server: AbortOnDropHandle<()>,
}

impl MockServer {
    pub async fn start(handler: impl FnMut(&RecordedRequest) -> Response + Send + 'static) -> Self {
        Self::from_listener(TcpListener::bind("127.0.0.1:0").await.unwrap(), handler)
    }

    /// Starts a server that returns `body` for every request.
    pub async fn start_with_body(body: impl ToString) -> Self {
        let body = body.to_string();
        Self::start(move |_| respond_ok(&body)).await
    }

    /// Starts a server that returns `responses` in order, then status 418.
    pub async fn start_with_sequence(responses: impl IntoIterator<Item = Response>) -> Self {
        let mut responses = VecDeque::from_iter(responses);
        Self::start(move |_| {
            responses.pop_front().unwrap_or_else(|| respond_error(418, "ScriptEnded"))
        })
        .await
    }

    pub fn from_listener(
        listener: TcpListener,
        handler: impl FnMut(&RecordedRequest) -> Response + Send + 'static,
    ) -> Self {
        let url = format!("http://{}", listener.local_addr().unwrap());
        let clock = ManualClock::new(build_timestamp(86_400));
        let requests = Arc::<Mutex<Vec<RecordedRequest>>>::default();
        let (request_log, server_clock, handler) =
            (requests.clone(), clock.clone(), Arc::new(Mutex::new(handler)));
        let router =
            Router::new().fallback(move |uri: Uri, headers: HeaderMap, body: Bytes| async move {
                let request =
                    RecordedRequest { uri, headers, body, received_at: server_clock.now() };
                request_log.lock().push(request.clone());
                handler.lock()(&request)
            });
        let server = tokio::spawn(async move { axum::serve(listener, router).await.unwrap() });
        let token_file = NamedTempFile::new().unwrap();
        std::fs::write(&token_file, TOKEN).unwrap();
        Self { url, clock, token_file, requests, _server: AbortOnDropHandle::new(server) }
    }

    pub fn list_requests(&self) -> Vec<RecordedRequest> {
        self.requests.lock().clone()
    }

    pub fn build_config(&self) -> Config {
        let mut config = Config::default();
        config.fabric.api_url = self.url.parse().unwrap();
        config.fabric.requests_per_minute = 1_000_000;
        config.auth.token_file = Some(self.token_file.path().into());
        config
    }

    pub fn create_client(&self) -> FabricClient {
        self.create_client_with(|_| {})
    }

    pub fn create_client_with(&self, configure: impl FnOnce(&mut Config)) -> FabricClient {
        let mut config = self.build_config();
        configure(&mut config);
        FabricClient::new(ClientConfig::from_config(&config), Clock::Manual(self.clock.clone()))
            .unwrap()
    }

    pub fn build_database(&self) -> Database {
        Database { uri: self.url.parse().unwrap(), name: "monitoring".into() }
    }

    /// Fetches the activities of `RUN`, and asserts that every row is readable.
    pub async fn fetch_activities(&self) -> Vec<Activity> {
        let batch = self
            .create_client()
            .list_activity_runs(WORKSPACE, RUN, Interval::from_start(build_timestamp(0)))
            .await
            .unwrap();
        assert_eq!(batch.unreadable_count, 0);
        batch.items
    }
}

pub fn respond_ok(body: impl ToString) -> Response {
    build_response(200, body)
}

pub fn build_response(status: u16, body: impl ToString) -> Response {
    (StatusCode::from_u16(status).unwrap(), body.to_string()).into_response()
}

pub fn respond_error(status: u16, code: &str) -> Response {
    build_response(status, json!({"errorCode": code, "message": MARKER}))
}

pub fn with_header(mut response: Response, name: &'static str, value: &str) -> Response {
    response.headers_mut().insert(name, value.parse().unwrap());
    response
}

/// Builds the last page of a list.
pub fn build_page(items: impl IntoIterator<Item = Value>) -> Value {
    json!({"value": Vec::from_iter(items)})
}

/// Returns `base` with the fields of `overrides` added or replaced.
pub fn merge_fields(mut base: Value, overrides: Value) -> Value {
    base.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    base
}

/// Builds a succeeded `queryactivityruns` row, with an ID derived from `name` and `start`.
pub fn build_activity(name: &str, activity_type: &str, start: u64, end: u64) -> Value {
    json!({
        "activityName": name, "activityType": activity_type, "activityRunId": format!("{name}-{start}"),
        "pipelineRunId": RUN, "status": "Succeeded",
        "activityRunStart": build_timestamp(start), "activityRunEnd": build_timestamp(end),
    })
}

/// Builds a complete Kusto response. Each of `rows` is an object, and the columns are the union of
/// their keys.
pub fn build_kusto_response(rows: &[Value]) -> Value {
    let keys = rows.iter().flat_map(|row| row.as_object().unwrap().keys());
    let names = std::collections::BTreeSet::from_iter(keys);
    let columns = Vec::from_iter(names.iter().map(|name| json!({"ColumnName": name})));
    let build_cells = |row: &Value| Value::from_iter(names.iter().map(|name| row[name].clone()));
    json!([
        {"FrameType": "DataSetHeader", "IsProgressive": false, "Version": "v2.0"},
        {"FrameType": "DataTable", "TableId": 1, "TableKind": "PrimaryResult",
         "Columns": columns, "Rows": Value::from_iter(rows.iter().map(build_cells))},
        {"FrameType": "DataSetCompletion", "HasErrors": false, "Cancelled": false},
    ])
}

/// Builds an `ItemJobEventLogs` row in which run `number` has completed.
pub fn build_job_event(number: u128) -> Value {
    json!({
        "Timestamp": build_timestamp(61), "IngestedAt": build_timestamp(100), "WorkspaceId": WORKSPACE, "ItemId": PIPELINE,
        "ItemKind": "Pipeline", "ItemName": "load", "JobInstanceId": build_id(number),
        "JobInvokeType": "Scheduled", "JobStatus": "Completed",
        "JobScheduleTime": build_timestamp(0), "JobStartTime": build_timestamp(5), "JobEndTime": build_timestamp(60),
    })
}
