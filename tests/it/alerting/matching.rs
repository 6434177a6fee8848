//! Deadlines that match no pipeline or several, and which shard reports them.

use fabric_latency_exporter::alerting::State::{self, *};
use fabric_latency_exporter::config::{Config, Shard};
use fabric_latency_exporter::model::{PipelineId, WorkspaceId};
use uuid::Uuid;

use super::fixture::*;

fn build_config(workspace: &str, pipeline: &str) -> String {
    let names = format!("workspace: '{workspace}', pipeline: '{pipeline}'");
    format!("deadlines: [{{{names}, starts: '5:00', {DUE_AT_SIX}}}]")
}

async fn list_states(fixture: &AlertingFixture, now: &str) -> Vec<(String, State)> {
    let snapshot = fixture.evaluate_at(now).await;
    let deadlines = snapshot.deadlines.iter();
    deadlines
        .map(|entry| (format!("{}/{}", entry.workspace, entry.pipeline), entry.status.state))
        .collect()
}

#[tokio::test]
async fn state_is_waiting_throughout_first_discovery() {
    let config = format!("deadlines: [{{workspace: Finance, pipeline: load, {DUE_AT_SIX}}}]");
    let fixture = AlertingFixture::with_empty_ledger(Config::from_yaml(&config).unwrap());
    assert_eq!(fixture.evaluate_status("07:00:00").await.state, Waiting);
    fixture.store_workspaces(vec![build_workspace(FINANCE, "Finance", true)], "07:00:01").await;
    assert_eq!(fixture.evaluate_status("07:00:01").await.state, Waiting);
    fixture.discover_pipeline(LOAD, "load", "07:00:02").await;
    assert_eq!(fixture.evaluate_status("07:00:02").await.state, Waiting);
    fixture.store_schedules(vec![build_daily_schedule("05:00", "UTC")], None).await;
    assert_eq!(fixture.evaluate_status("07:00:03").await.state, Waiting);
    fixture.store_run(build_completed_run("05:00", "05:30")).await;
    assert_eq!(fixture.poll_status("07:00:04").await.state, Met);
}

#[tokio::test]
async fn state_is_unknown_if_fabric_is_never_reached() {
    let fixture = AlertingFixture::with_empty_ledger(
        Config::from_yaml(&build_config("Finance", "load")).unwrap(),
    );
    fixture.evaluate_status("05:00").await;
    let status = fixture.evaluate_status("05:06").await;
    assert_eq!((status.state, status.get_urgent_time()), (Unknown, Some(parse_time("05:00"))));
}

#[tokio::test]
async fn unmatched_name_is_misconfigured_until_it_matches() {
    let fixture = AlertingFixture::new(&build_config("finance", "lode")).await;
    assert_eq!(list_states(&fixture, "04:00").await, [("Finance/lode".into(), Misconfigured)]);
    fixture.discover_pipeline(PipelineId(Uuid::from_u128(9)), "lode", "05:30").await;
    assert_ne!(
        fixture.evaluate_status("05:30").await.state,
        Unknown,
        "the pipeline was just discovered"
    );

    let exclusion_config =
        format!("workspaces: [{{name: Sales, exclude: true}}]\n{}", build_config("Sales", "load"));
    for (config, reason) in
        [(build_config("Finnance", "load"), "does not exist"), (exclusion_config, "not monitored")]
    {
        let fixture = AlertingFixture::new(&config).await;
        let sales_workspace = build_workspace(WorkspaceId(Uuid::from_u128(8)), "Sales", false);
        fixture
            .store_workspaces(
                vec![build_workspace(FINANCE, "Finance", true), sales_workspace],
                "03:00",
            )
            .await;
        let status = fixture.evaluate_status("04:00").await;
        assert_eq!(status.state, Misconfigured);
        assert!(status.reason.contains(reason), "{}", status.reason);
    }
}

#[tokio::test]
async fn workspace_newly_matched_by_glob_is_pending_unless_personal() {
    for (is_shared, reason) in [(true, "not been read yet"), (false, "not monitored")] {
        let fixture =
            AlertingFixture::new(&format!("workspaces: ['*']\n{}", build_config("Sales", "load")))
                .await;
        let mut sales_workspace = build_workspace(WorkspaceId(Uuid::from_u128(8)), "Sales", false);
        sales_workspace.is_shared = is_shared;
        fixture
            .store_workspaces(
                vec![build_workspace(FINANCE, "Finance", true), sales_workspace],
                "03:00",
            )
            .await;
        let status = fixture.evaluate_status("04:00").await;
        assert!(status.reason.contains(reason), "{}", status.reason);
    }
}

#[tokio::test]
async fn glob_has_one_state_per_pipeline_and_drops_deleted_ones() {
    let fixture = AlertingFixture::new(&build_config("*", "load*")).await;
    fixture.discover_pipeline(PipelineId(Uuid::from_u128(9)), "load_fx", "03:00").await;
    fixture.store_run(build_completed_run("05:00", "05:01")).await;
    let other_entry = ("Finance/load_fx".to_owned(), Waiting);
    assert_eq!(list_states(&fixture, "05:02").await, [("Finance/load".into(), Met), other_entry]);
    fixture.rediscover_pipeline(None, "05:03").await;
    assert_eq!(list_states(&fixture, "05:20").await, [("Finance/load_fx".into(), Unknown)]);
}

#[tokio::test]
async fn exactly_one_shard_reports_each_deadline() {
    for (workspace, pipeline, state) in [
        ("Finance", "load", Waiting),
        ("Finance", "lode", Misconfigured),
        ("Nowhere", "load", Misconfigured),
    ] {
        let mut reported_states = Vec::new();
        for index in 0..3 {
            let shard = Shard::new(index, 3).unwrap();
            let fixture = AlertingFixture::with_empty_ledger(Config {
                shard,
                ..Config::from_yaml(&build_config(workspace, pipeline)).unwrap()
            });
            fixture
                .store_workspaces(
                    vec![build_workspace(FINANCE, "Finance", shard.owns_workspace(FINANCE))],
                    "03:00",
                )
                .await;
            if shard.owns_workspace(FINANCE) {
                fixture.discover_pipeline(LOAD, "load", "03:00").await;
            }
            reported_states.extend(list_states(&fixture, "05:01").await);
        }
        assert_eq!(reported_states, [(format!("{workspace}/{pipeline}"), state)]);
    }
}
