//! The run page.

use fabric_latency_exporter::model::{RunId, Seconds};
use fabric_latency_exporter::pages;
use fabric_latency_exporter::query::{RunData, RunDataSource, RunView, load_run_data};
use fabric_latency_exporter::simulator::{
    CAPACITY_DATABASE, CAPACITY_ENVELOPE_TABLE, MARKER, Monitoring, Pipeline, RunScript, Step,
    Tenant, Workspace, shapes,
};
use uuid::Uuid;

use super::{PageClient, assert_contains, extract_section, extract_text, start_exporter};
use test_support::TestHarness;
use test_support::tenants::START;

const MEGABYTE: usize = 1_000_000;

/// Starts an exporter that has counted one run of `steps`.
async fn start_with_run(
    monitoring: Monitoring,
    steps: Vec<Step>,
    yaml: &str,
) -> (TestHarness, Uuid) {
    let mut tenant = Tenant::new(2185, START - Seconds::from_days(1));
    let workspace = tenant.add_workspace(Workspace::new("Platform").monitoring(monitoring));
    let pipeline = tenant.add_pipeline(workspace, Pipeline::new("load", steps).spread(0.3));
    let run = tenant.add_run(pipeline, RunScript::new_manual(START - Seconds::from_hours(5)));
    (start_exporter(tenant, &format!("metrics: {{initial_window: 24h}}\n{yaml}")).await, run)
}

#[tokio::test]
async fn large_run_page_shows_all_evidence_within_one_megabyte() {
    let capacity = format!(
        "capacity: {{uri: '$URL', database: {CAPACITY_DATABASE}, table: {CAPACITY_ENVELOPE_TABLE}}}"
    );
    let (mut harness, run) =
        start_with_run(Monitoring::Item, shapes::build_large_load(), &capacity).await;
    let page = PageClient::from_harness(&mut harness).await.get_page(&format!("/runs/{run}")).await;
    assert!(page.len() < MEGABYTE, "{} bytes", page.len());
    assert!(!page.contains(MARKER));
    assert_contains(&extract_text(&page), "2,185 activities");

    let usage = harness.simulator.tenant().find_run(run).unwrap().core_usage;
    let efficiency = format!("{:.0}% of executor cores", usage.efficient / usage.measured * 100.0);
    assert_contains(&extract_section(&page, "efficiency"), &efficiency);
    assert_contains(&extract_section(&page, "capacity"), "% used and not throttled");
    assert_contains(&extract_section(&page, "warehouse"), "queries overlapped “Merge fact”");
    assert_contains(&extract_section(&page, "warehouse"), "An overlap, not a cause");
}

#[tokio::test]
async fn run_page_with_many_long_names_is_within_one_megabyte() {
    let build_copy = |number| Step::new_copy(&format!("{number:x<250}"), 20.0).with_queue_time(5.0);
    let steps = vec![Step::new_for_each("Each", 14, 1, (0..156).map(build_copy).collect())];
    let mut tenant = Tenant::new(1, START - Seconds::from_days(2));
    let workspace = tenant.add_workspace(Workspace::new("Platform"));
    let pipeline = tenant.add_pipeline(workspace, Pipeline::new("load", steps));
    let run = tenant.add_run(pipeline, RunScript::new_manual(START - Seconds::from_hours(30)));
    let page = PageClient::from_harness(&mut start_exporter(tenant, "").await)
        .await
        .get_page(&format!("/runs/{run}"))
        .await;
    assert_contains(&extract_text(&page), "2,185 activities");
    assert!(page.len() < MEGABYTE, "{} bytes", page.len());
}

#[tokio::test]
async fn missing_evidence_shows_reason() {
    let (mut harness, run) =
        start_with_run(Monitoring::None, vec![Step::new_sql("Merge", 300.0)], "").await;
    let page = PageClient::from_harness(&mut harness).await.get_page(&format!("/runs/{run}")).await;
    assert_contains(
        &extract_section(&page, "capacity"),
        "No table of capacity events is configured",
    );
    assert_contains(&extract_section(&page, "efficiency"), "The run has no Spark activity");
    assert_contains(&extract_section(&page, "warehouse"), "only with workspace monitoring");
    assert_contains(&extract_section(&page, "layers"), "start delay –");
}

#[tokio::test]
async fn json_and_standalone_file_match_run_page() {
    let (mut harness, run) = start_with_run(Monitoring::Item, shapes::build_wait_heavy(), "").await;
    let client = PageClient::from_harness(&mut harness).await;
    let (page, json) = (format!("/runs/{run}"), format!("/runs/{run}.json"));
    let (page, json) = (client.get_page(&page).await, client.get_json(&json).await);
    let idle_seconds = harness.simulator.tenant().find_run(run).unwrap().layers["idle"];
    assert!((json["layers"]["idle"].as_f64().unwrap() - idle_seconds).abs() < 0.01);

    let source = RunDataSource::Ledger { ledger: &harness.ledger, run: RunId(run), snapshot: None };
    let run_data = load_run_data(source, &harness.config).await.unwrap();
    let file = pages::render_standalone(&RunView::new(&run_data, &harness.config.cost)).unwrap();
    for html in [&page, &file] {
        assert_contains(
            &extract_section(html, "layers"),
            &format!("idle time {}", Seconds::from(idle_seconds)),
        );
        assert_contains(&extract_text(html), json["verdict"]["sentence"].as_str().unwrap());
        assert_contains(html, json["portal_url"].as_str().unwrap());
    }
    assert!(!file.contains("href=\"/") && file.contains("Content-Security-Policy"));
}

#[test]
fn empty_run_data_renders_with_unknown_values() {
    let page =
        pages::render_standalone(&RunView::new(&RunData::default(), &Default::default())).unwrap();
    assert_contains(&extract_section(&page, "layers"), "work –");
    assert_contains(&extract_section(&page, "efficiency"), "activities are not available");
}
