//! The overview page and its links.

use std::sync::Arc;

use fabric_latency_exporter::model::{Seconds, SeriesMode};
use fabric_latency_exporter::simulator::{
    Access, Cause, CauseKind, Monitoring, Pipeline, RunScript, Schedule, Step, Tenant, Workspace,
};
use serde_json::Value;

use super::{PageClient, assert_contains, extract_section, extract_text, start_exporter};
use test_support::metrics_fixture::{
    MetricsFixture, NOW, WORKSPACE, add_pipeline, build_completed_run,
};
use test_support::tenants::{START, build_single_pipeline_tenant};

fn list_pipeline_names(overview: &Value) -> Vec<&str> {
    let rows = overview["pipelines"]["rows"].as_array().unwrap();
    rows.iter().map(|row| row["pipeline"].as_str().unwrap()).collect()
}

#[tokio::test]
async fn pipeline_list_searches_sorts_and_paginates_5000_pipelines() {
    let mut fixture = MetricsFixture::new("", &["Finance"]).await;
    let pipelines = fixture.write_ledger(|transaction| {
        let insert_pipeline = |number| {
            add_pipeline(
                transaction,
                WORKSPACE,
                number,
                &format!("Load_{number:04}"),
                SeriesMode::Aggregated,
            )
        };
        (1..=5_000).map(insert_pipeline).collect::<Result<Vec<_>, _>>()
    });
    let pipelines = pipelines.await;
    for (number, seconds) in [(7, 60), (4_000, 900), (30, 300)] {
        let pipeline = &pipelines[number - 1];
        fixture
            .store_runs(
                pipeline,
                vec![build_completed_run(pipeline, NOW - Seconds::from_hours(1), seconds)],
            )
            .await;
    }
    fixture.scrape_metrics().await;
    let client = PageClient::new(Arc::default(), &fixture.ledger, &fixture.state, &fixture.clock);

    let page = client.get_page("/").await;
    assert!(page.len() < 100_000, "{} bytes", page.len());
    assert_contains(&extract_text(&page), "5,000 pipelines, page 1 of 100");
    for (query, expected_count, expected_first_names) in [
        ("sort=duration", 50, ["Load_4000", "Load_0030", "Load_0007", "Load_0001"]),
        ("sort=duration&reverse=true", 50, ["Load_0007", "Load_0030", "Load_4000", "Load_5000"]),
        ("sort=name&page=3", 50, ["Load_0101", "Load_0102", "Load_0103", "Load_0104"]),
        ("q=FINANCE+d_499&sort=name", 10, ["Load_4990", "Load_4991", "Load_4992", "Load_4993"]),
        (
            "sort=name&limit=9999&page=99",
            1000,
            ["Load_4001", "Load_4002", "Load_4003", "Load_4004"],
        ),
    ] {
        let overview = client.get_json(&format!("/index.json?{query}")).await;
        assert_eq!(
            (list_pipeline_names(&overview).len(), &list_pipeline_names(&overview)[..4]),
            (expected_count, &expected_first_names[..]),
            "{query}"
        );
    }
    let next_link = "href=\"/?q=load_4&#38;sort=name&#38;page=2#pipelines\">Next";
    assert_contains(&client.get_page("/?q=load_4&sort=name").await, next_link);
    assert_contains(
        &extract_text(&client.get_page("/?q=sales").await),
        "No pipeline matches “sales”.",
    );
}

#[tokio::test]
async fn failed_source_is_shown_with_hint_until_it_recovers() {
    let (mut tenant, finance, _) =
        build_single_pipeline_tenant(Monitoring::None, 60, Seconds::from_hours(2), START);
    tenant.set_access(finance, Access::Forbidden);
    let mut harness = start_exporter(tenant, "deadlines: [{pipeline: '*', by: '23:00'}]").await;
    let client = PageClient::from_harness(&mut harness).await;
    let page = client.get_page("/").await;
    assert!(
        !page.contains("tile good") && !page.contains("Catching up"),
        "{}",
        extract_text(&page)
    );
    let page = extract_text(&page);
    assert_contains(&page, "1 without run data");
    assert_contains(&page, "Source down: runs in “Finance”");
    assert_contains(&page, "Viewer");
    assert_eq!(
        client.get_json("/index.json").await["sources"]["problems"][0]["workspaces"][0],
        "Finance"
    );

    harness.simulator.update_tenant(|tenant| tenant.set_access(finance, Access::Open));
    harness.run_for(Seconds::from_minutes(30)).await;
    assert_contains(
        &extract_text(&PageClient::from_harness(&mut harness).await.get_page("/").await),
        "All up",
    );
}

#[tokio::test]
async fn overview_is_not_healthy_before_first_discovery() {
    let fixture = MetricsFixture::new("", &[]).await;
    let client = PageClient::new(Arc::default(), &fixture.ledger, &fixture.state, &fixture.clock);
    let page = client.get_page("/").await;
    assert_contains(&extract_text(&page), "Waiting for the first list of workspaces");
    assert!(!page.contains("tile good") && !page.contains("Viewer"));
}

#[tokio::test]
async fn regression_and_missed_deadline_link_to_their_runs() {
    let mut tenant = Tenant::new(8, START - Seconds::from_days(40));
    let finance = tenant.add_workspace(Workspace::new("Finance").monitoring(Monitoring::None));
    let build_steps = || vec![Step::new_sql("Stage", 200.0), Step::new_sql("Publish", 400.0)];
    let slow_pipeline =
        Pipeline::new("slow", build_steps()).spread(0.0).schedule(Schedule::new_daily(&["02:00"]));
    let cause = Cause::new(CauseKind::SlowWork, "Publish", 900.0);
    let slow_pipeline = tenant
        .add_pipeline(finance, slow_pipeline.with_regression(START - Seconds::from_days(9), cause));
    let hung_pipeline = tenant.add_pipeline(finance, Pipeline::new("hung", build_steps()));
    let active_run = tenant.add_run(
        hung_pipeline,
        RunScript::new_manual(START - Seconds::from_hours(1)).with_hung_activity("Publish"),
    );
    tenant.add_pipeline(finance, Pipeline::new("inactive", build_steps()));
    let latest_run =
        tenant.list_pipeline_runs(slow_pipeline, START - Seconds::from_days(1)..START)[0].id;
    let yaml = "deadlines: [{workspace: Finance, pipeline: hung, starts: '03:00', by: '04:00', \
                timezone: UTC}]";
    let client = PageClient::from_harness(&mut start_exporter(tenant, yaml).await).await;

    assert_eq!(
        list_pipeline_names(&client.get_json("/index.json").await),
        ["hung", "slow", "inactive"]
    );
    let overview = client.get_page("/").await;
    assert_contains(&extract_section(&overview, "deadlines"), "missed hung Finance 04:00 missed ");
    assert_contains(&extract_text(&overview), "Deadlines 1 missed");
    assert_contains(&overview, &format!("/runs/{active_run}"));
    assert_contains(&extract_section(&overview, "regressions"), "work in “Publish”, +15m 00s");

    let page = client.get_page(&format!("/pipelines/{}", slow_pipeline.id)).await;
    assert_contains(&page, &format!("/runs/{latest_run}\">Open the latest slow run"));
    assert_contains(&extract_section(&page, "activities"), "Growth Publish Script");
    assert_contains(&extract_section(&page, "activities"), "+15m 00s Stage");

    let page = client.get_page(&format!("/pipelines/{}", hung_pipeline.id)).await;
    assert_contains(&page, &format!("/runs/{active_run}\">Open the current run"));
    assert_contains(
        &extract_section(&page, "measures"),
        "Learning: this pipeline has too little history",
    );
    assert_contains(
        &extract_text(&client.get_page(&format!("/runs/{active_run}")).await),
        "Publishactive",
    );
}
