//! The HTML pages and their JSON. `browser/` tests them in Chromium.

mod escaping;
mod overview;
mod regressions;
mod routes;
mod runs;

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{HeaderMap, Request, StatusCode};
use fabric_latency_exporter::config::Config;
use fabric_latency_exporter::ledger::Ledger;
use fabric_latency_exporter::model::{Clock, ManualClock, Seconds};
use fabric_latency_exporter::pages;
use fabric_latency_exporter::simulator::{Behavior, Tenant};
use fabric_latency_exporter::state::AppState;
use serde_json::Value;
use tokio::sync::watch;
use tower::ServiceExt;

use test_support::tenants::START;
use test_support::{HarnessBuilder, TestHarness};

/// Sends requests to the page router in process.
struct PageClient(Router);

struct PageResponse {
    status: StatusCode,
    headers: HeaderMap,
    body: String,
}

impl PageClient {
    fn new(
        config: Arc<Config>,
        ledger: &Ledger,
        app_state: &AppState,
        clock: &ManualClock,
    ) -> Self {
        Self(pages::build_router(pages::PagesState {
            config: watch::channel(config).1,
            ledger: ledger.clone(),
            app_state: app_state.clone(),
            clock: Clock::Manual(clock.clone()),
            prefix: "".into(),
        }))
    }

    /// Publishes a snapshot of `harness`, and returns a client for its pages.
    async fn from_harness(harness: &mut TestHarness) -> Self {
        harness.scrape_metrics().await;
        Self::new(harness.config.clone(), &harness.ledger, &harness.exporter.state, &harness.clock)
    }

    async fn send_get(&self, path: &str) -> PageResponse {
        let request = Request::get(path).body(Body::empty()).unwrap();
        let (head, body) = self.0.clone().oneshot(request).await.unwrap().into_parts();
        let body = String::from_utf8(to_bytes(body, usize::MAX).await.unwrap().into()).unwrap();
        PageResponse { status: head.status, headers: head.headers, body }
    }

    async fn get_page(&self, path: &str) -> String {
        let response = self.send_get(path).await;
        assert_eq!(response.status, StatusCode::OK, "{path}: {}", extract_text(&response.body));
        response.body
    }

    async fn get_json(&self, path: &str) -> Value {
        serde_json::from_str(&self.get_page(path).await).unwrap()
    }
}

/// Starts an exporter for `tenant` and runs it for 3 simulated minutes, enough to catch up.
async fn start_exporter(mut tenant: Tenant, yaml: &str) -> TestHarness {
    tenant.behavior = Behavior::without_quotas_or_lag();
    let mut harness =
        HarnessBuilder::new(tenant, START, yaml).without_rate_limits().start_harness().await;
    harness.run_for(Seconds::from_minutes(3)).await;
    harness
}

/// Returns the visible text of `html` on one line.
fn extract_text(html: &str) -> String {
    let body = html.split_once("<body>").map_or(html, |(_, body)| body);
    let text_fragments =
        body.split('<').map(|fragment| fragment.split_once('>').map_or(fragment, |(_, text)| text));
    let mut text =
        text_fragments.collect::<String>().split_whitespace().collect::<Vec<_>>().join(" ");
    for character in ['<', '>', '"', '\'', '&'] {
        text = text.replace(&format!("&#{};", u32::from(character)), &character.to_string());
    }
    text
}

/// Returns the visible text of the section with this `id`.
fn extract_section(html: &str, id: &str) -> String {
    let (_, section_html) = html.split_once(&format!("<section id=\"{id}\">")).expect(id);
    extract_text(section_html.split_once("</section>").unwrap().0)
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "“{expected}” not found in: {text}");
}
