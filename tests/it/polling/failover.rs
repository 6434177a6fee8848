//! Selecting monitoring or job instances, and failing over between them without losing a run.

use fabric_latency_exporter::model::{Seconds, Source};
use fabric_latency_exporter::simulator::{
    Access, Api, Monitoring, Pipeline, RunScript, Schedule, Tenant, Workspace, WorkspaceRef, shapes,
};

use test_support::TestHarness;
use test_support::oracle::assert_matches_oracle;
use test_support::tenants::{START, build_single_pipeline_tenant, offset_start_by_minutes};

pub async fn get_run_source(harness: &mut TestHarness) -> String {
    let scrape = harness.scrape_metrics().await;
    scrape.select_samples("fabric_workspace_info", &[("workspace", "Finance")])[0].labels["run_source"]
        .clone()
}

/// Applies `change` after 30 minutes, asserts that no run is lost, and returns the final source.
async fn run_with_tenant_change(
    monitoring: Monitoring,
    change: fn(&mut Tenant, WorkspaceRef),
) -> String {
    let (mut tenant, finance, _) = build_single_pipeline_tenant(
        monitoring,
        10,
        Seconds::from_hours(1),
        offset_start_by_minutes(150),
    );
    let rare_pipeline = tenant.add_pipeline(finance, Pipeline::new("rare", shapes::build_short()));
    tenant.add_run(rare_pipeline, RunScript::new_manual(offset_start_by_minutes(27)));
    tenant.add_run(rare_pipeline, RunScript::new_manual(offset_start_by_minutes(31)));
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    harness.run_until(offset_start_by_minutes(30)).await;
    harness.simulator.update_tenant(|tenant| change(tenant, finance));
    harness.run_until(offset_start_by_minutes(180)).await;
    let scrape = harness.scrape_metrics().await;
    assert_matches_oracle(
        &scrape,
        &harness.simulator.tenant(),
        START..offset_start_by_minutes(180),
    );
    assert_eq!(scrape.get_value("fabric_exporter_source_up", &[("source", "runs")]), Some(1.0));
    get_run_source(&mut harness).await
}

#[tokio::test]
async fn monitoring_is_selected_when_enabled() {
    let enable_monitoring =
        |tenant: &mut Tenant, finance| tenant.set_monitoring(finance, Monitoring::Item);
    assert_eq!(run_with_tenant_change(Monitoring::None, enable_monitoring).await, "monitoring");
}

#[tokio::test]
async fn deleted_database_falls_back_to_job_instances() {
    let disable_monitoring =
        |tenant: &mut Tenant, finance| tenant.set_monitoring(finance, Monitoring::None);
    assert_eq!(run_with_tenant_change(Monitoring::Legacy, disable_monitoring).await, "rest");
}

#[tokio::test]
async fn recreated_database_is_rediscovered() {
    let recreate_database =
        |tenant: &mut Tenant, finance| tenant.set_monitoring(finance, Monitoring::Item);
    assert_eq!(run_with_tenant_change(Monitoring::Legacy, recreate_database).await, "monitoring");
}

#[tokio::test]
async fn stalled_database_falls_back_to_job_instances() {
    let stop_collecting = |tenant: &mut Tenant, finance| tenant.set_collecting(finance, false);
    assert_eq!(run_with_tenant_change(Monitoring::Legacy, stop_collecting).await, "rest");
}

#[tokio::test]
async fn runs_missed_during_short_outage_are_recovered_for_every_pipeline() {
    let (mut tenant, finance, _) = build_single_pipeline_tenant(
        Monitoring::Legacy,
        10,
        Seconds::from_hours(1),
        offset_start_by_minutes(100),
    );
    for name in ["rare", "rarer", "rarest"] {
        let rare_pipeline =
            tenant.add_pipeline(finance, Pipeline::new(name, shapes::build_short()));
        tenant.add_run(rare_pipeline, RunScript::new_manual(offset_start_by_minutes(21)));
    }
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    for (minute, is_collecting) in [(19, false), (29, true)] {
        harness.run_until(offset_start_by_minutes(minute)).await;
        harness.simulator.update_tenant(|tenant| tenant.set_collecting(finance, is_collecting));
    }
    harness.run_until(offset_start_by_minutes(120)).await;
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..offset_start_by_minutes(120),
    );
    assert_eq!(get_run_source(&mut harness).await, "monitoring");
    let request_count = harness.simulator.count_requests_to(Api::JobInstances);
    assert!(
        request_count <= 1 + 4 + 120 / 6,
        "{request_count} requests for one occurrence, one sweep and a sample every 6 minutes"
    );
}

#[tokio::test]
async fn forbidden_database_falls_back_and_reports_required_role() {
    let (mut tenant, finance, _) = build_single_pipeline_tenant(
        Monitoring::Legacy,
        10,
        Seconds::from_hours(1),
        offset_start_by_minutes(30),
    );
    tenant.set_access(finance, Access::MonitoringForbidden);
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    harness.run_until(offset_start_by_minutes(45)).await;
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..offset_start_by_minutes(45),
    );
    let health = harness.exporter.state.health();
    let fallback = health.workspaces.values().next().unwrap().fallback.clone().unwrap();
    assert!(fallback.remedy.contains("Contributor"), "{fallback:?}");
}

async fn start_with_source(monitoring: Monitoring, source: &str) -> TestHarness {
    let last_due_time = offset_start_by_minutes(30);
    let (tenant, ..) =
        build_single_pipeline_tenant(monitoring, 10, Seconds::from_hours(1), last_due_time);
    let yaml = format!("workspaces: [{{name: Finance, source: {source}}}]");
    TestHarness::start_with_config(tenant, START, &yaml).await
}

#[tokio::test]
async fn monitoring_source_does_not_fall_back_to_job_instances() {
    let mut harness = start_with_source(Monitoring::None, "monitoring").await;
    harness.run_until(offset_start_by_minutes(20)).await;
    let source_up = harness
        .scrape_metrics()
        .await
        .get_value("fabric_exporter_source_up", &[("source", "runs")]);
    assert_eq!((source_up, harness.simulator.count_requests_to(Api::JobInstances)), (Some(0.0), 0));
}

#[tokio::test]
async fn rest_source_does_not_query_monitoring_database() {
    let mut harness = start_with_source(Monitoring::Legacy, "rest").await;
    harness.run_until(offset_start_by_minutes(45)).await;
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..offset_start_by_minutes(45),
    );
    assert_eq!(harness.simulator.count_requests_to(Api::Kusto), 0);
}

#[tokio::test]
async fn database_in_unmonitored_workspace_is_found() {
    let mut tenant = Tenant::new(5, START - Seconds::from_hours(2));
    let central_workspace =
        tenant.add_workspace(Workspace::new("Central").monitoring(Monitoring::None));
    for name in ["Finance EU", "Finance"] {
        let sender = tenant
            .add_workspace(Workspace::new(name).monitoring(Monitoring::SentTo(central_workspace)));
        let schedule = Schedule::new_interval(10).with_end(offset_start_by_minutes(20));
        tenant
            .add_pipeline(sender, Pipeline::new("load", shapes::build_short()).schedule(schedule));
    }
    let mut harness =
        TestHarness::start_with_config(tenant, START, "workspaces: [{name: 'Finance*'}]").await;
    harness.run_until(offset_start_by_minutes(40)).await;
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..offset_start_by_minutes(40),
    );
    assert_eq!(harness.simulator.count_requests_to(Api::JobInstances), 0);
}

#[tokio::test]
async fn forbidden_workspace_is_reported_down_and_recovers_without_loss() {
    for (monitoring, access) in
        [(Monitoring::Legacy, Access::Forbidden), (Monitoring::None, Access::Forbidden)]
    {
        let (mut tenant, finance, _) = build_single_pipeline_tenant(
            monitoring,
            10,
            Seconds::from_hours(1),
            offset_start_by_minutes(60),
        );
        let sales = tenant.add_workspace(Workspace::new("Sales").monitoring(monitoring));
        let schedule = Schedule::new_interval(10).with_end(offset_start_by_minutes(60));
        tenant
            .add_pipeline(sales, Pipeline::new("orders", shapes::build_short()).schedule(schedule));
        let mut harness = TestHarness::start_with_config(tenant, START, "").await;
        harness.run_until(offset_start_by_minutes(10)).await;
        harness.simulator.update_tenant(|tenant| tenant.set_access(finance, access));
        harness.run_until(offset_start_by_minutes(50)).await;

        let scrape = harness.scrape_metrics().await;
        let get_source_up = |name| {
            scrape
                .get_value("fabric_exporter_source_up", &[("workspace", name), ("source", "runs")])
        };
        assert_eq!(
            [get_source_up("Finance"), get_source_up("Sales")],
            [Some(0.0), Some(1.0)],
            "{access:?}"
        );
        assert_eq!(
            scrape.select_samples("fabric_pipeline_info", &[]).len(),
            2,
            "nothing was deleted"
        );

        harness.simulator.update_tenant(|tenant| tenant.set_access(finance, Access::Open));
        harness.run_until(offset_start_by_minutes(90)).await;
        assert_matches_oracle(
            &harness.scrape_metrics().await,
            &harness.simulator.tenant(),
            START..offset_start_by_minutes(90),
        );
        let health = harness.exporter.state.health();
        assert!(
            health
                .workspaces
                .values()
                .all(|workspace| workspace.sources[&Source::Runs].problem.is_none())
        );
    }
}

#[tokio::test]
async fn schedule_change_is_not_measured_as_start_delay() {
    let (tenant, _, load) = build_single_pipeline_tenant(
        Monitoring::None,
        60,
        Seconds::from_hours(3),
        offset_start_by_minutes(600),
    );
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    harness.run_until(offset_start_by_minutes(70)).await;
    let new_schedule = Schedule::new_daily(&["05:40", "06:40", "07:40"]);
    harness.simulator.update_tenant(|tenant| tenant.replace_schedule(load, new_schedule));
    harness.run_until(offset_start_by_minutes(240)).await;

    let scrape = harness.scrape_metrics().await;
    let get_delay = |part| {
        scrape.get_value(&format!("fabric_pipeline_start_delay_seconds_{part}"), &[]).unwrap()
    };
    assert!(get_delay("count") >= 3.0);
    assert!(get_delay("sum") < 60.0, "{}", get_delay("sum"));
}

#[tokio::test]
async fn start_delay_uses_schedules_if_monitoring_omits_scheduled_time() {
    let (mut tenant, ..) = build_single_pipeline_tenant(
        Monitoring::Legacy,
        10,
        Seconds::from_hours(1),
        offset_start_by_minutes(30),
    );
    tenant.behavior.schedule_time = false;
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    harness.run_until(offset_start_by_minutes(60)).await;
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..offset_start_by_minutes(60),
    );
}

#[tokio::test]
async fn search_skips_similarly_named_database_of_other_workspace() {
    let mut tenant = Tenant::new(5, START - Seconds::from_hours(2));
    let central_workspace =
        tenant.add_workspace(Workspace::new("Central").monitoring(Monitoring::None));
    let finance = tenant
        .add_workspace(Workspace::new("Finance").monitoring(Monitoring::SentTo(central_workspace)));
    tenant.add_workspace(Workspace::new("Finance EU").monitoring(Monitoring::SentTo(finance)));
    let schedule = Schedule::new_interval(10).with_end(offset_start_by_minutes(20));
    tenant.add_pipeline(finance, Pipeline::new("load", shapes::build_short()).schedule(schedule));
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    harness.run_until(offset_start_by_minutes(30)).await;
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..offset_start_by_minutes(30),
    );
}
