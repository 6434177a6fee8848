//! Workspaces and pipelines that the config refers to and that Fabric stops listing by that name.

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{
    Access, Monitoring, Pipeline, PipelineRef, Schedule, Tenant, Workspace, shapes,
};

use super::end_to_end::build_nightly_tenant;
use super::fixture::parse_time;
use test_support::{HarnessBuilder, TestHarness};

/// Starts an exporter for `Finance/load` and `Sales/load_fx`, which completes by 05:05.
async fn start_harness(config: &str, should_skip_run: bool) -> (TestHarness, PipelineRef) {
    let (mut tenant, pipeline) = build_nightly_tenant(Monitoring::Item, "19 00:00");
    let sales_workspace = tenant.add_workspace(Workspace::new("Sales"));
    let other_pipeline =
        Pipeline::new("load_fx", shapes::build_short()).schedule(Schedule::new_daily(&["05:00"]));
    tenant.add_pipeline(sales_workspace, other_pipeline);
    if should_skip_run {
        tenant.skip_run(pipeline, parse_time("05:00"));
    }
    let config = format!("poll: {{discovery: 5m}}\n{config}");
    let mut harness = HarnessBuilder::new(tenant, parse_time("04:55"), &config)
        .without_rate_limits()
        .start_harness()
        .await;
    advance_until(&mut harness, "05:03").await;
    (harness, pipeline)
}

async fn advance_until(harness: &mut TestHarness, time: &str) {
    while harness.now() < parse_time(time) {
        harness.run_for(Seconds::from_minutes(2)).await;
        harness.scrape_metrics().await;
    }
}

async fn get_runs_up(harness: &mut TestHarness, workspace: &str) -> Option<f64> {
    let labels = [("workspace", workspace), ("source", "runs")];
    harness.scrape_metrics().await.get_value("fabric_exporter_source_up", &labels)
}

/// The state of the deadline with the labels of `Finance/load`, and its reason.
async fn get_status(harness: &mut TestHarness) -> Option<(String, String)> {
    harness.scrape_metrics().await;
    let snapshot = harness.exporter.state.alerts().unwrap();
    let mut deadlines = snapshot.deadlines.iter();
    let deadline =
        deadlines.find(|entry| entry.workspace == "Finance" && entry.pipeline == "load")?;
    Some((deadline.status.state.to_string(), deadline.status.reason.clone()))
}

const GLOB_DEADLINE: &str = "deadlines: [{workspace: '*s*', pipeline: none, by: '07:00', timezone: UTC},\n\
     {workspace: '?????*', pipeline: 'load*', by: '06:00', timezone: UTC}]";

#[tokio::test]
async fn configured_workspace_stays_down_after_it_is_unlisted() {
    let deadline_config = "deadlines: [{workspace: finance, pipeline: other, by: '06:00'}]";
    for config in ["workspaces: [Finance, Sales]", deadline_config, GLOB_DEADLINE] {
        let (mut harness, pipeline) = start_harness(config, false).await;
        harness
            .simulator
            .update_tenant(|tenant| tenant.set_access(pipeline.workspace, Access::Hidden));
        advance_until(&mut harness, "05:15").await;
        harness.restart_after(Seconds::ZERO);
        advance_until(&mut harness, "05:30").await;
        assert_eq!(get_runs_up(&mut harness, "Finance").await, Some(0.0), "{config}");
        let health_json = serde_json::to_string(&*harness.exporter.state.health()).unwrap();
        assert!(
            health_json.contains("Viewer role") && health_json.contains("was deleted"),
            "{health_json}"
        );
        if config == GLOB_DEADLINE {
            assert_eq!(get_status(&mut harness).await.unwrap().0, "unknown");
        }

        harness
            .simulator
            .update_tenant(|tenant| tenant.set_access(pipeline.workspace, Access::Open));
        advance_until(&mut harness, "05:45").await;
        assert_eq!(get_runs_up(&mut harness, "Finance").await, Some(1.0), "{config}");
    }
}

#[tokio::test]
async fn unconfigured_workspace_is_removed_after_it_is_unlisted() {
    let (mut harness, pipeline) = start_harness("", false).await;
    harness.simulator.update_tenant(|tenant| tenant.set_access(pipeline.workspace, Access::Hidden));
    advance_until(&mut harness, "05:15").await;
    assert_eq!(get_runs_up(&mut harness, "Finance").await, None);
}

#[tokio::test]
async fn unmatched_workspace_name_is_down() {
    let (mut harness, pipeline) =
        start_harness("workspaces: [Finance, Sales, Legall]", false).await;
    assert_eq!(get_runs_up(&mut harness, "Legall").await, Some(0.0));
    harness
        .simulator
        .update_tenant(|tenant| tenant.rename_workspace(pipeline.workspace, "Accounts"));
    advance_until(&mut harness, "05:15").await;
    assert_eq!(get_runs_up(&mut harness, "Finance").await, Some(0.0));
}

#[tokio::test]
async fn pipeline_leaving_glob_during_unmet_window_is_misconfigured() {
    let changes: [fn(&mut Tenant, PipelineRef); 3] = [
        |tenant, pipeline| tenant.rename_pipeline(pipeline, "nightly"),
        |tenant, pipeline| tenant.rename_workspace(pipeline.workspace, "Fin"),
        Tenant::delete_pipeline,
    ];
    for apply_change in changes {
        let (mut harness, pipeline) = start_harness(GLOB_DEADLINE, true).await;
        harness.simulator.update_tenant(|tenant| apply_change(tenant, pipeline));
        advance_until(&mut harness, "05:30").await;
        harness.restart_after(Seconds::from_hours(1));
        let (state, reason) = get_status(&mut harness).await.unwrap();
        assert_eq!(state, "misconfigured", "{reason}");
        let metric_name = "fabric_pipeline_deadline_urgent_from_timestamp_seconds";
        let urgent_from =
            harness.scrape_metrics().await.get_value(metric_name, &[("pipeline", "load")]);
        assert_eq!(urgent_from, Some(parse_time("05:00").as_second() as f64));

        harness.restart_after(Seconds::from_days(1));
        assert_eq!(get_status(&mut harness).await, None, "a day after it was due");
    }
}

#[tokio::test]
async fn renamed_pipeline_leaves_deadline_after_run_completes() {
    let (mut harness, pipeline) = start_harness(GLOB_DEADLINE, false).await;
    harness.simulator.update_tenant(|tenant| tenant.rename_pipeline(pipeline, "nightly"));
    advance_until(&mut harness, "05:13").await;
    let (_, reason) = get_status(&mut harness).await.unwrap();
    assert!(reason.contains("Finance/nightly"), "{reason}");
    advance_until(&mut harness, "05:35").await;
    assert_eq!(get_status(&mut harness).await, None);
}
