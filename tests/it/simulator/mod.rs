//! Tests of the simulator through a plain HTTP client. It is the oracle for the other tests.

mod kusto;
mod oracle;
mod presets;
mod rest;
mod schedules;
mod spark;

use std::sync::Arc;

use fabric_latency_exporter::simulator::{
    Behavior, Pipeline, PipelineRef, Simulator, Tenant, Workspace,
};
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};
use uuid::Uuid;

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

/// Returns the time `seconds` after the start of the test tenants' history.
fn offset_history_start(seconds: i64) -> Timestamp {
    "2026-10-01T00:00:00Z".parse::<Timestamp>().unwrap() + SignedDuration::from_secs(seconds)
}

/// Builds a tenant that contains only `pipeline`, without quotas or lag.
fn build_tenant(pipeline: Pipeline) -> (Tenant, PipelineRef) {
    let mut tenant = Tenant::new(1, offset_history_start(0));
    tenant.behavior = Behavior::without_quotas_or_lag();
    let workspace = tenant.add_workspace(Workspace::new("Finance"));
    let pipeline = tenant.add_pipeline(workspace, pipeline);
    (tenant, pipeline)
}

fn as_str(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn format_jobs_path(pipeline: PipelineRef) -> String {
    format!("/v1/workspaces/{}/items/{}/jobs", pipeline.workspace.id, pipeline.id)
}

struct SimulatorFixture {
    simulator: Simulator,
    now: Arc<Mutex<Timestamp>>,
    client: reqwest::Client,
}

impl SimulatorFixture {
    async fn start_at(tenant: Tenant, now: Timestamp) -> Self {
        let now = Arc::new(Mutex::new(now));
        let clock = now.clone();
        let simulator = Simulator::start(tenant, Arc::new(move || *clock.lock())).await.unwrap();
        Self { simulator, now, client: reqwest::Client::builder().no_proxy().build().unwrap() }
    }

    fn set_time(&self, now: Timestamp) {
        *self.now.lock() = now;
    }

    async fn send_request(&self, path: &str, body: Option<&Value>) -> reqwest::Response {
        let url = format!("{}{path}", self.simulator.url());
        let request = match body {
            Some(body) => self.client.post(url).json(body),
            None => self.client.get(url),
        };
        request.bearer_auth(self.simulator.token()).send().await.unwrap()
    }

    async fn request_json(&self, path: &str, body: Option<&Value>) -> (u16, Value) {
        let response = self.send_request(path, body).await;
        (response.status().as_u16(), response.json().await.unwrap())
    }

    async fn get_json(&self, path: &str) -> Value {
        let (status, body) = self.request_json(path, None).await;
        assert_eq!(status, 200, "{path}: {body}");
        body
    }

    /// Fetches every page of the list at `path`.
    async fn fetch_all_pages(&self, path: &str) -> Vec<Value> {
        let (mut entries, mut next_path) = (Vec::new(), Some(path.to_owned()));
        while let Some(path) = next_path {
            let page = self.get_json(&path).await;
            entries.extend_from_slice(page["value"].as_array().unwrap());
            next_path =
                page["continuationUri"].as_str().map(|uri| uri.replace(self.simulator.url(), ""));
        }
        entries
    }

    /// Fetches every page of the activities of `run_id` that were last updated at or after
    /// `updated_after`.
    async fn fetch_activities(
        &self,
        pipeline: PipelineRef,
        run_id: Uuid,
        updated_after: Timestamp,
    ) -> Vec<Value> {
        let workspace = pipeline.workspace.id;
        let path = format!(
            "/v1/workspaces/{workspace}/datapipelines/pipelineruns/{run_id}/queryactivityruns"
        );
        let mut request = json!({"lastUpdatedAfter": updated_after, "lastUpdatedBefore": offset_history_start(999 * DAY)});
        let mut rows = Vec::new();
        loop {
            let (status, page) = self.request_json(&path, Some(&request)).await;
            assert_eq!(status, 200, "{page}");
            rows.extend_from_slice(page["value"].as_array().unwrap());
            if page["continuationToken"].is_null() {
                return rows;
            }
            request["continuationToken"] = page["continuationToken"].clone();
        }
    }
}
