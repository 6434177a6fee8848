//! The state that a config reload keeps, and the changes that it applies.

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{Access, Api, Monitoring, Pipeline, Workspace, shapes};
use itertools::Itertools;
use test_support::fault_injection::{Fault, FaultRule};
use test_support::oracle::assert_matches_oracle;
use test_support::tenants::{START, build_single_pipeline_tenant, offset_start_by_minutes};
use test_support::{HarnessBuilder, TestHarness};

use super::failover::get_run_source;

fn count_discovery_requests(harness: &TestHarness) -> [u64; 3] {
    [Api::Workspaces, Api::Items, Api::KqlDatabases]
        .map(|api| harness.simulator.count_requests_to(api))
}

/// The sorted values of `label` on the samples of the metric `name`.
async fn list_label_values(harness: &mut TestHarness, name: &str, label: &str) -> Vec<String> {
    let scrape = harness.scrape_metrics().await;
    let samples = scrape.select_samples(name, &[]).into_iter();
    samples.map(|sample| sample.labels[label].clone()).sorted().dedup().collect()
}

#[tokio::test]
async fn reload_keeps_health_task_stats_and_discovery() {
    for monitoring in [Monitoring::Legacy, Monitoring::None] {
        let (tenant, ..) = build_single_pipeline_tenant(
            monitoring,
            10,
            Seconds::from_hours(1),
            offset_start_by_minutes(30),
        );
        let mut harness = TestHarness::start_with_config(tenant, START, "").await;
        harness.run_until(offset_start_by_minutes(12)).await;
        let health = harness.exporter.poller.health().borrow().clone();
        let task_stats = harness.exporter.poller.task_stats().get_snapshot();
        let request_counts = count_discovery_requests(&harness);

        harness.reload_config();
        assert_eq!(*harness.exporter.poller.health().borrow(), health);
        assert_eq!(harness.exporter.poller.task_stats().get_snapshot(), task_stats);
        harness.run_until(offset_start_by_minutes(14)).await;
        assert_eq!(count_discovery_requests(&harness), request_counts);

        harness.run_until(offset_start_by_minutes(16)).await;
        assert_eq!(count_discovery_requests(&harness)[0], request_counts[0] + 1);
        harness.run_until(offset_start_by_minutes(45)).await;
        assert_matches_oracle(
            &harness.scrape_metrics().await,
            &harness.simulator.tenant(),
            START..offset_start_by_minutes(45),
        );
    }
}

#[tokio::test]
async fn reload_keeps_failover_timer() {
    let (tenant, ..) = build_single_pipeline_tenant(
        Monitoring::Legacy,
        10,
        Seconds::from_hours(1),
        offset_start_by_minutes(30),
    );
    let builder = HarnessBuilder::new(tenant, START, "").without_rate_limits();
    let (mut harness, fault_injector) = builder.start_with_fault_injector().await;
    harness.run_until(offset_start_by_minutes(2)).await;
    let required_substrings = vec!["rest/query".to_owned()];
    fault_injector.set_rule(Some(FaultRule {
        fault: Fault::ServerError,
        required_substrings,
        probability: 1.0,
    }));
    for (minute, expected) in [(4, "monitoring"), (6, "monitoring"), (9, "rest")] {
        harness.run_until(offset_start_by_minutes(minute)).await;
        harness.reload_config();
        assert_eq!(get_run_source(&mut harness).await, expected, "at minute {minute}");
    }
}

#[tokio::test]
async fn reload_includes_and_excludes_workspaces_immediately() {
    let (mut tenant, ..) = build_single_pipeline_tenant(
        Monitoring::Legacy,
        10,
        Seconds::from_hours(1),
        offset_start_by_minutes(30),
    );
    let sales = tenant.add_workspace(Workspace::new("Sales"));
    tenant.add_pipeline(sales, Pipeline::new("orders", shapes::build_short()));
    let builder = HarnessBuilder::new(tenant, START, "workspaces: [Finance]");
    let mut harness = builder.without_rate_limits().start_harness().await;
    harness.run_until(offset_start_by_minutes(2)).await;

    harness.reload_with_config("workspaces: [Sales]");
    harness.run_for(Seconds::ZERO).await;
    for name in ["fabric_pipeline_info", "fabric_exporter_source_up"] {
        assert_eq!(list_label_values(&mut harness, name, "workspace").await, ["Sales"]);
    }
}

#[tokio::test]
async fn reload_applies_changed_run_source_immediately() {
    let (tenant, ..) = build_single_pipeline_tenant(
        Monitoring::Legacy,
        10,
        Seconds::from_hours(1),
        offset_start_by_minutes(30),
    );
    let mut harness =
        HarnessBuilder::new(tenant, START, "").without_rate_limits().start_harness().await;
    for (minute, source) in [(8, "rest"), (19, "monitoring")] {
        harness.run_until(offset_start_by_minutes(minute)).await;
        harness.reload_with_config(&format!("workspaces: [{{name: Finance, source: {source}}}]"));
        harness.run_for(Seconds::ZERO).await;
        assert_eq!(get_run_source(&mut harness).await, source);
    }
    harness.run_until(offset_start_by_minutes(45)).await;
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..offset_start_by_minutes(45),
    );
}

#[tokio::test]
async fn reload_polls_deadline_of_newly_created_pipeline_immediately() {
    let (tenant, finance, _) = build_single_pipeline_tenant(
        Monitoring::Legacy,
        10,
        Seconds::from_hours(1),
        offset_start_by_minutes(30),
    );
    let mut harness =
        HarnessBuilder::new(tenant, START, "").without_rate_limits().start_harness().await;
    harness.run_until(offset_start_by_minutes(2)).await;
    let report = Pipeline::new("report", shapes::build_short());
    harness.simulator.update_tenant(|tenant| tenant.add_pipeline(finance, report));
    assert_eq!(harness.simulator.count_requests_to(Api::JobInstances), 0);

    harness.reload_with_config(
        "deadlines: [{workspace: Finance, pipeline: report, starts: '04:30', by: '05:00', timezone: UTC}]",
    );
    harness.run_for(Seconds::ZERO).await;
    let pipelines = list_label_values(&mut harness, "fabric_pipeline_info", "pipeline").await;
    assert_eq!(pipelines, ["load", "report"]);
    assert!(harness.simulator.count_requests_to(Api::JobInstances) > 0);
}

#[tokio::test]
async fn reload_retries_failing_tasks_immediately() {
    let (mut tenant, finance, _) = build_single_pipeline_tenant(
        Monitoring::None,
        10,
        Seconds::from_hours(1),
        offset_start_by_minutes(30),
    );
    tenant.set_access(finance, Access::Forbidden);
    let mut harness =
        HarnessBuilder::new(tenant, START, "").without_rate_limits().start_harness().await;
    harness.run_until(offset_start_by_minutes(20)).await;
    harness.simulator.update_tenant(|tenant| tenant.set_access(finance, Access::Open));

    harness.reload_config();
    let labels = [("source", "runs")];
    assert_eq!(
        harness.scrape_metrics().await.get_value("fabric_exporter_source_up", &labels),
        Some(0.0)
    );
    harness.run_for(Seconds::ZERO).await;
    assert_eq!(
        harness.scrape_metrics().await.get_value("fabric_exporter_source_up", &labels),
        Some(1.0)
    );
}

#[tokio::test]
async fn reload_discovers_named_workspace_that_became_visible() {
    let (tenant, ..) =
        build_single_pipeline_tenant(Monitoring::Legacy, 10, Seconds::from_hours(1), START);
    let builder = HarnessBuilder::new(tenant, START, "workspaces: [Finance, Sales]");
    let mut harness = builder.without_rate_limits().start_harness().await;
    harness.run_for(Seconds::from_minutes(2)).await;
    harness.simulator.update_tenant(|tenant| {
        let sales = tenant.add_workspace(Workspace::new("Sales"));
        tenant.add_pipeline(sales, Pipeline::new("orders", shapes::build_short()));
    });

    harness.reload_config();
    harness.run_for(Seconds::ZERO).await;
    let workspaces = list_label_values(&mut harness, "fabric_pipeline_info", "workspace").await;
    assert_eq!(workspaces, ["Finance", "Sales"]);
}

#[tokio::test]
async fn reload_to_other_source_replaces_failing_database_search_immediately() {
    for source in ["rest", "auto"] {
        let (tenant, ..) =
            build_single_pipeline_tenant(Monitoring::None, 10, Seconds::from_hours(1), START);
        let builder =
            HarnessBuilder::new(tenant, START, "workspaces: [{name: Finance, source: monitoring}]");
        let mut harness = builder.without_rate_limits().start_harness().await;
        harness.run_for(Seconds::from_minutes(10)).await;

        harness.reload_with_config(&format!("workspaces: [{{name: Finance, source: {source}}}]"));
        harness.run_for(Seconds::ZERO).await;
        assert_eq!(get_run_source(&mut harness).await, "rest", "source: {source}");
    }
}

#[tokio::test]
async fn source_change_during_capacity_pause_keeps_deadlines() {
    let build_yaml = |source| {
        format!(
            "workspaces: [{{name: Finance, source: {source}}}]\n\
             deadlines: [{{workspace: Finance, pipeline: load, starts: '04:00', by: '05:00', timezone: UTC}}]"
        )
    };
    let (tenant, finance, _) =
        build_single_pipeline_tenant(Monitoring::None, 10, Seconds::from_hours(1), START);
    let builder = HarnessBuilder::new(tenant, START, &build_yaml("auto"));
    let mut harness = builder.without_rate_limits().start_harness().await;
    harness.run_for(Seconds::from_minutes(1)).await;
    harness.simulator.update_tenant(|tenant| tenant.set_access(finance, Access::Paused));
    harness.run_for(Seconds::from_minutes(10)).await;

    harness.reload_with_config(&build_yaml("rest"));
    let initial_count = harness.simulator.count_requests_to(Api::JobInstances);
    harness.run_for(Seconds::from_minutes(10)).await;
    // A workspace with deadlines is probed every poll interval, and one without every fourth.
    let probe_count = harness.simulator.count_requests_to(Api::JobInstances) - initial_count;
    assert!((19..=21).contains(&probe_count), "{probe_count} probes in 20 poll intervals");
}
