//! Migration from legacy monitoring to a Monitoring item, which does not delete the old database.

use fabric_latency_exporter::model::{Seconds, WorkspaceId};
use fabric_latency_exporter::simulator::{
    Monitoring, Pipeline, RunScript, Tenant, Workspace, WorkspaceRef, shapes,
};

use super::failover::get_run_source;
use test_support::fault_injection::{Fault, FaultInjector, FaultRule};
use test_support::oracle::assert_matches_oracle;
use test_support::tenants::{START, build_single_pipeline_tenant, offset_start_by_minutes};
use test_support::{HarnessBuilder, TestHarness};

const FINANCE_ONLY: &str = "workspaces: [Finance]";

/// A Monitoring item that writes to its own workspace, or to a new central one.
fn create_destination(tenant: &mut Tenant, is_central: bool) -> Monitoring {
    let central_workspace =
        tenant.add_workspace(Workspace::new("Central").monitoring(Monitoring::None));
    if is_central { Monitoring::SentTo(central_workspace) } else { Monitoring::Item }
}

async fn assert_reads_current_database(harness: &mut TestHarness, workspace: WorkspaceRef) {
    let cursor = harness
        .ledger
        .read_blocking(|reader| reader.get_cursor(WorkspaceId(workspace.id)))
        .unwrap();
    let expected = harness.simulator.tenant().get_database_id(workspace).map(|id| id.to_string());
    assert_eq!(cursor.database, expected);
    assert_eq!(get_run_source(harness).await, "monitoring");
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..harness.now(),
    );
}

#[tokio::test]
async fn database_with_newest_rows_is_selected_at_startup() {
    for is_central in [false, true] {
        let (mut tenant, finance, _) = build_single_pipeline_tenant(
            Monitoring::Legacy,
            10,
            Seconds::from_hours(5),
            offset_start_by_minutes(10),
        );
        let destination = create_destination(&mut tenant, is_central);
        tenant.set_current_time(START - Seconds::from_hours(2));
        tenant.migrate_monitoring(finance, destination, "Telemetry");
        let mut harness = TestHarness::start_with_config(tenant, START, FINANCE_ONLY).await;
        harness.run_until(offset_start_by_minutes(14)).await;
        assert_reads_current_database(&mut harness, finance).await;
    }
}

#[tokio::test]
async fn database_with_rows_is_selected_despite_failing_candidate() {
    let (mut tenant, finance, _) = build_single_pipeline_tenant(
        Monitoring::Legacy,
        10,
        Seconds::from_hours(5),
        offset_start_by_minutes(10),
    );
    let required_substrings = vec![tenant.get_database_id(finance).unwrap().to_string()];
    tenant.set_current_time(START - Seconds::from_hours(2));
    tenant.migrate_monitoring(finance, Monitoring::Item, "Telemetry");
    let fault_injector = FaultInjector::new(0);
    fault_injector.set_rule(Some(FaultRule {
        fault: Fault::ServerError,
        required_substrings,
        probability: 1.0,
    }));
    let mut builder = HarnessBuilder::new(tenant, START, FINANCE_ONLY);
    builder.middleware = fault_injector.build_middleware();
    let mut harness = builder.start_harness().await;
    harness.run_until(offset_start_by_minutes(14)).await;
    assert_reads_current_database(&mut harness, finance).await;
}

#[tokio::test]
async fn migration_while_running_loses_no_run() {
    for (is_central, source) in [(false, "auto"), (true, "auto"), (true, "monitoring")] {
        let (mut tenant, finance, _) = build_single_pipeline_tenant(
            Monitoring::Legacy,
            10,
            Seconds::from_hours(1),
            offset_start_by_minutes(40),
        );
        let destination = create_destination(&mut tenant, is_central);
        let manual_pipeline =
            tenant.add_pipeline(finance, Pipeline::new("manual", shapes::build_short()));
        for minute in [18, 19, 21] {
            tenant.add_run(manual_pipeline, RunScript::new_manual(offset_start_by_minutes(minute)));
        }
        let yaml = format!("workspaces: [{{name: Finance, source: {source}}}]");
        let mut harness = TestHarness::start_with_config(tenant, START, &yaml).await;
        harness.run_until(offset_start_by_minutes(20)).await;
        harness
            .simulator
            .update_tenant(|tenant| tenant.migrate_monitoring(finance, destination, "Telemetry"));
        harness.run_until(offset_start_by_minutes(50)).await;
        assert_reads_current_database(&mut harness, finance).await;
    }
}

#[tokio::test]
async fn migration_during_downtime_drains_previous_database() {
    let (mut tenant, finance, _) = build_single_pipeline_tenant(
        Monitoring::Legacy,
        60,
        Seconds::from_hours(2),
        offset_start_by_minutes(3_000),
    );
    tenant.behavior.max_listed_runs = 3;
    let mut harness = TestHarness::start_with_config(tenant, START, FINANCE_ONLY).await;
    harness.run_until(offset_start_by_minutes(10)).await;
    harness.clock.set(offset_start_by_minutes(600));
    harness
        .simulator
        .update_tenant(|tenant| tenant.migrate_monitoring(finance, Monitoring::Item, "Telemetry"));
    harness.restart_after(Seconds::from_minutes(2_400));
    harness.run_until(offset_start_by_minutes(3_020)).await;
    assert_reads_current_database(&mut harness, finance).await;
}

#[tokio::test]
async fn database_of_renamed_workspace_is_found() {
    let mut tenant = Tenant::new(5, START - Seconds::from_hours(2));
    let workspace = tenant.add_workspace(Workspace::new("Accounts").monitoring(Monitoring::Item));
    let load = tenant.add_pipeline(workspace, Pipeline::new("load", shapes::build_short()));
    for start in [START - Seconds::from_hours(1), offset_start_by_minutes(1)] {
        tenant.add_run(load, RunScript::new_manual(start));
    }
    tenant.rename_workspace(workspace, "Finance");
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    harness.run_until(offset_start_by_minutes(10)).await;
    assert_reads_current_database(&mut harness, workspace).await;
}
