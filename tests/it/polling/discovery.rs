//! Series through renames, deletions and redeploys, and the limit on their number.

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{
    Monitoring, Pipeline, RunScript, Schedule, Tenant, Workspace, shapes,
};
use itertools::Itertools;

use test_support::TestHarness;
use test_support::oracle::sum_samples;
use test_support::scrape::Scrape;
use test_support::tenants::{START, build_single_pipeline_tenant, offset_start_by_minutes};

const RUNS: &str = "fabric_pipeline_runs_total";

fn list_pipeline_labels(scrape: &Scrape, name: &str) -> Vec<String> {
    let lines = scrape.select_samples(name, &[]).into_iter();
    lines.map(|line| line.labels["pipeline"].clone()).sorted().dedup().collect()
}

fn count_expected_runs(harness: &TestHarness) -> f64 {
    harness.simulator.tenant().list_runs(START..harness.now()).len() as f64
}

#[tokio::test]
async fn counters_continue_across_pipeline_rename_and_redeploy() {
    for monitoring in [Monitoring::Legacy, Monitoring::None] {
        let (tenant, _, load) = build_single_pipeline_tenant(
            monitoring,
            10,
            Seconds::from_hours(1),
            offset_start_by_minutes(80),
        );
        let mut harness = TestHarness::start_with_config(tenant, START, "").await;
        harness.run_until(offset_start_by_minutes(24)).await;
        harness.simulator.update_tenant(|tenant| tenant.rename_pipeline(load, "nightly"));
        harness.run_until(offset_start_by_minutes(54)).await;
        let load = harness.simulator.update_tenant(|tenant| tenant.redeploy_pipeline(load));
        harness.run_until(offset_start_by_minutes(100)).await;

        let scrape = harness.scrape_metrics().await;
        assert_eq!(list_pipeline_labels(&scrape, RUNS), ["nightly"]);
        assert_eq!(sum_samples(&scrape, RUNS, &[]), count_expected_runs(&harness));

        harness.simulator.update_tenant(|tenant| tenant.delete_pipeline(load));
        harness.run_for(Seconds::from_minutes(16)).await;
        assert!(!harness.fetch_exposition().await.contains("nightly"));
    }
}

#[tokio::test]
async fn new_pipeline_is_counted_from_first_run() {
    let (tenant, finance, _) =
        build_single_pipeline_tenant(Monitoring::Legacy, 60, Seconds::from_hours(1), START);
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    harness.run_until(offset_start_by_minutes(1)).await;
    harness.simulator.update_tenant(|tenant| {
        let duplicate = tenant.add_pipeline(finance, Pipeline::new("LOAD", shapes::build_short()));
        tenant.add_run(duplicate, RunScript::new_manual(offset_start_by_minutes(2)));
    });
    harness.run_until(offset_start_by_minutes(14)).await;

    let scrape = harness.scrape_metrics().await;
    let info = &scrape
        .select_samples("fabric_pipeline_info", &[])
        .into_iter()
        .find(|line| line.labels["pipeline"] != "load");
    let label = format!("LOAD ({})", &info.unwrap().labels["pipeline_id"][..8]);
    assert_eq!(sum_samples(&scrape, RUNS, &[("pipeline", &label)]), 1.0);
}

/// Two workspaces, each with `a`, `b` and `c`, which last ran in that order.
fn build_six_pipeline_tenant(monitoring: Monitoring) -> Tenant {
    let mut tenant = Tenant::new(9, START - Seconds::from_hours(3));
    for workspace in ["Finance", "Sales"] {
        let workspace = tenant.add_workspace(Workspace::new(workspace).monitoring(monitoring));
        for (name, times) in
            [("a", ["02:00", "04:30"]), ("b", ["02:30", "04:20"]), ("c", ["03:00", "04:10"])]
        {
            let pipeline =
                Pipeline::new(name, shapes::build_short()).schedule(Schedule::new_daily(&times));
            tenant.add_pipeline(workspace, pipeline);
        }
    }
    tenant
}

#[tokio::test]
async fn series_allocation_follows_workspace_order_then_latest_run_and_is_stable() {
    let build_config = |series_limit| {
        format!(
            "workspaces: [{{name: Sales}}, {{name: Finance}}]\n\
             pipelines: [{{workspace: Finance, name: a, detailed: true}}]\n\
             metrics: {{max_detailed_pipelines: {series_limit}, initial_window: 3h}}"
        )
    };
    let format_series = |scrape: &Scrape| {
        let lines = scrape.select_samples(RUNS, &[("status", "completed")]).into_iter();
        lines
            .map(|line| format!("{}/{}", line.labels["workspace"], line.labels["pipeline"]))
            .sorted()
            .join(" ")
    };
    for monitoring in [Monitoring::Legacy, Monitoring::None] {
        let mut harness = TestHarness::start_with_config(
            build_six_pipeline_tenant(monitoring),
            START,
            &build_config(2),
        )
        .await;
        harness.run_until(offset_start_by_minutes(45)).await;
        harness.restart_after(Seconds::ZERO);
        harness.run_until(offset_start_by_minutes(50)).await;
        let scrape = harness.scrape_metrics().await;
        assert_eq!(
            format_series(&scrape),
            "Finance/(other) Finance/a Sales/(other) Sales/b Sales/c"
        );
        assert_eq!(sum_samples(&scrape, RUNS, &[]), 12.0);
        assert_eq!(
            scrape.select_samples("fabric_pipeline_last_run_duration_seconds", &[]).len(),
            6
        );

        harness.restart_with_config(&build_config(10));
        harness.run_until(offset_start_by_minutes(55)).await;
        let scrape = harness.scrape_metrics().await;
        assert_eq!(
            sum_samples(&scrape, RUNS, &[("pipeline", "(other)")]),
            6.0,
            "(other) never decreases"
        );
        assert_eq!(sum_samples(&scrape, RUNS, &[]), 12.0, "no run is counted twice");
    }
}

#[tokio::test]
async fn reincluded_workspace_causes_no_counter_spike() {
    let (tenant, ..) = build_single_pipeline_tenant(
        Monitoring::Legacy,
        10,
        Seconds::from_hours(1),
        offset_start_by_minutes(120),
    );
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    harness.run_until(offset_start_by_minutes(24)).await;
    let initial_count = sum_samples(&harness.scrape_metrics().await, RUNS, &[]);
    harness.restart_with_config("workspaces: [{name: Finance, exclude: true}]");
    harness.run_until(offset_start_by_minutes(84)).await;
    assert!(!harness.fetch_exposition().await.contains("Finance"));

    harness.restart_with_config("");
    harness.run_until(offset_start_by_minutes(140)).await;
    let added_count = harness
        .simulator
        .tenant()
        .list_runs(offset_start_by_minutes(84)..offset_start_by_minutes(140))
        .len() as f64;
    assert_eq!(
        sum_samples(&harness.scrape_metrics().await, RUNS, &[]),
        initial_count + added_count
    );
}

#[tokio::test]
async fn counters_continue_across_workspace_rename() {
    for yaml in ["", "workspaces: [{name: Finance}, {name: Accounts, labels: {team: ledger}}]"] {
        let (tenant, finance, _) = build_single_pipeline_tenant(
            Monitoring::Item,
            10,
            Seconds::from_hours(1),
            offset_start_by_minutes(50),
        );
        let mut harness = TestHarness::start_with_config(tenant, START, yaml).await;
        harness.run_until(offset_start_by_minutes(24)).await;
        harness.simulator.update_tenant(|tenant| tenant.rename_workspace(finance, "Accounts"));
        harness.run_until(offset_start_by_minutes(70)).await;

        let scrape = harness.scrape_metrics().await;
        assert_eq!(
            sum_samples(&scrape, RUNS, &[("workspace", "Accounts")]),
            count_expected_runs(&harness)
        );
        assert_eq!(scrape.select_samples(RUNS, &[("workspace", "Finance")]).len(), 0);
        let is_named_in_config = !yaml.is_empty();
        assert_eq!(harness.fetch_exposition().await.contains("Finance"), is_named_in_config);
    }
}
