//! The scheduler's task statistics and concurrency limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use fabric_latency_exporter::model::{RunSource, Seconds};
use fabric_latency_exporter::simulator::{
    Api, Monitoring, Pipeline, Schedule, Tenant, Workspace, shapes,
};
use test_support::HarnessBuilder;
use test_support::fault_injection::{Fault, FaultRule};
use test_support::process::wait_until;
use test_support::tenants::{START, build_single_pipeline_tenant, offset_start_by_minutes};

#[tokio::test]
async fn task_failures_are_counted_whether_returned_or_handled() {
    for (route, expected_task) in
        [("schedules", "resolve_scheduled_times"), ("livySessions", "list_spark_sessions")]
    {
        let (tenant, ..) = build_single_pipeline_tenant(
            Monitoring::None,
            10,
            Seconds::from_hours(1),
            offset_start_by_minutes(30),
        );
        let builder = HarnessBuilder::new(tenant, START, "").without_rate_limits();
        let (mut harness, fault_injector) = builder.start_with_fault_injector().await;
        let required_substrings = vec![route.to_owned()];
        fault_injector.set_rule(Some(FaultRule {
            fault: Fault::ServerError,
            required_substrings,
            probability: 1.0,
        }));
        harness.run_until(offset_start_by_minutes(12)).await;

        let task_stats = harness.exporter.poller.task_stats().get_snapshot();
        let failing_tasks = task_stats.iter().filter(|(_, stats)| stats.failure_count > 0);
        assert_eq!(Vec::from_iter(failing_tasks.map(|(&name, _)| name)), [expected_task]);
        assert!(task_stats[expected_task].failure_count > 1);
        let listings = task_stats["list_job_instances"];
        assert!(listings.execution_count > 0 && listings.total_duration > Duration::ZERO);
        assert_eq!(task_stats["probe_capacity"].execution_count, 0);
    }
}

#[tokio::test]
async fn concurrent_requests_stay_within_pool_limit_and_every_workspace_is_served() {
    const WORKSPACE_COUNT: usize = 100;
    let mut tenant = Tenant::new(1, START);
    for number in 0..WORKSPACE_COUNT {
        let workspace = tenant.add_workspace(Workspace::new(&format!("Team {number}")));
        tenant.add_pipeline(workspace, Pipeline::new("load", shapes::build_short()));
    }
    let counters = Arc::new((AtomicUsize::new(0), AtomicUsize::new(0)));
    let shared_counters = Arc::clone(&counters);
    let middleware = from_fn(move |request: Request, next: Next| {
        let counters = Arc::clone(&shared_counters);
        async move {
            if request.uri().to_string().contains("type=DataPipeline") {
                let (in_flight, max_in_flight) = &*counters;
                let count = in_flight.fetch_add(1, Ordering::SeqCst) + 1;
                max_in_flight.fetch_max(count, Ordering::SeqCst);
                tokio::time::sleep(Duration::from_secs(1)).await;
                in_flight.fetch_sub(1, Ordering::SeqCst);
            }
            next.run(request).await
        }
    });
    let mut builder = HarnessBuilder::new(tenant, START, "workspaces: [{name: '*', source: rest}]")
        .without_rate_limits();
    builder.middleware = Box::new(|routes| routes.layer(middleware));
    let mut harness = builder.start_harness().await;
    harness.run_until(START).await;

    let max_in_flight = counters.1.load(Ordering::SeqCst);
    assert!((2..=64).contains(&max_in_flight), "{max_in_flight} concurrent requests");
    assert_eq!(
        harness.scrape_metrics().await.select_samples("fabric_pipeline_info", &[]).len(),
        WORKSPACE_COUNT
    );
}

#[tokio::test]
async fn deadlines_are_polled_after_restart_while_pipeline_lists_hang() {
    const WORKSPACE_COUNT: u64 = 70;
    let mut tenant = Tenant::new(1, START);
    for number in 0..WORKSPACE_COUNT {
        let workspace = tenant.add_workspace(Workspace::new(&format!("Team {number}")));
        tenant.add_pipeline(workspace, Pipeline::new("load", shapes::build_short()));
    }
    let yaml = "workspaces: [{name: '*', source: rest}]\n\
        deadlines: [{workspace: '*', pipeline: load, starts: '04:00', by: '05:00', timezone: UTC}]";
    let mut builder = HarnessBuilder::new(tenant, START, yaml).without_rate_limits();
    builder.fabric_yaml += "timeout: 10m, ";
    let (mut harness, fault_injector) = builder.start_with_fault_injector().await;
    harness.run_until(START).await;
    let expected_count = harness.simulator.count_requests_to(Api::JobInstances) + WORKSPACE_COUNT;
    let required_substrings = vec!["type=DataPipeline".to_owned()];
    fault_injector.set_rule(Some(FaultRule {
        fault: Fault::Stall,
        required_substrings,
        probability: 1.0,
    }));

    harness.restart_after(Seconds::from_minutes(1));
    let now = harness.now();
    let check_listings = async || {
        (harness.simulator.count_requests_to(Api::JobInstances) >= expected_count).then_some(())
    };
    tokio::select! {
        () = harness.exporter.poller.run_until(now) => unreachable!("the pipeline lists hang"),
        () = wait_until("a listing for every deadline", check_listings) => {}
    }
}

#[tokio::test]
async fn hung_database_search_does_not_delay_first_read_of_idle_workspaces() {
    // More than the 64 slots of a pool.
    const WORKSPACE_COUNT: usize = 70;
    let mut tenant = Tenant::new(1, START - Seconds::from_hours(2));
    let hung_workspace = tenant.add_workspace(Workspace::new("Hung"));
    for number in 0..WORKSPACE_COUNT {
        let workspace = Workspace::new(&format!("Team {number}")).monitoring(Monitoring::Legacy);
        let workspace = tenant.add_workspace(workspace);
        // Without recent rows in the workspace's own database, the search continues in the others.
        let schedule = Schedule::new_interval(30).with_end(START - Seconds::from_hours(1));
        let pipeline = Pipeline::new("load", shapes::build_short()).schedule(schedule);
        tenant.add_pipeline(workspace, pipeline);
    }
    let mut builder =
        HarnessBuilder::new(tenant, START, "workspaces: ['Team *']").without_rate_limits();
    builder.fabric_yaml += "timeout: 10m, ";
    let (mut harness, fault_injector) = builder.start_with_fault_injector().await;
    fault_injector.set_rule(Some(FaultRule {
        fault: Fault::Stall,
        required_substrings: vec![format!("{}/kqlDatabases", hung_workspace.id)],
        probability: 1.0,
    }));

    let mut health = harness.exporter.poller.health();
    let all_sources_selected = health.wait_for(|health| {
        let sources = health.workspaces.values().map(|workspace| workspace.run_source);
        sources.filter(|&source| source == Some(RunSource::Monitoring)).count() == WORKSPACE_COUNT
    });
    tokio::select! {
        () = harness.run_until(START) => panic!("expected the searches to hang"),
        result = tokio::time::timeout(Duration::from_secs(60), all_sources_selected) => {
            assert!(result.is_ok(), "expected every workspace to read its monitoring database");
        }
    }
}
