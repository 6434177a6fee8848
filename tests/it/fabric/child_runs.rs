//! Child run IDs, from the simulator's responses through the client.

use std::sync::Arc;

use fabric_latency_exporter::config::Config;
use fabric_latency_exporter::fabric::run_detail::{DetailRequest, fetch_run_detail};
use fabric_latency_exporter::fabric::{ClientConfig, FabricClient};
use fabric_latency_exporter::model::{Clock, Interval, ManualClock, RunId, WorkspaceId};
use fabric_latency_exporter::simulator::{
    Access, Behavior, Pipeline, Schedule, Simulator, Step, Tenant, Workspace,
};
use serde_json::Value;
use tempfile::NamedTempFile;

use test_support::mock::build_timestamp;
use test_support::process::TestDirectory;

const DAY_SECONDS: u64 = 86_400;

/// A simulator with one parent run, whose child run is in another workspace.
struct ChildRunFixture {
    simulator: Simulator,
    parent_workspace: WorkspaceId,
    parent_run: RunId,
    child_workspace: WorkspaceId,
    child_run: RunId,
}

async fn start_fixture(child_access: Access) -> ChildRunFixture {
    let (mut tenant, now) = (Tenant::new(1, build_timestamp(0)), build_timestamp(DAY_SECONDS));
    tenant.behavior = Behavior::without_quotas_or_lag();
    let parent_workspace = tenant.add_workspace(Workspace::new("Finance"));
    let child_workspace = tenant.add_workspace(Workspace::new("Shared"));
    tenant.set_access(child_workspace, child_access);
    let child = Pipeline::new("child", vec![Step::new_wait("Pause", 600.0)]);
    let child = tenant.add_pipeline(child_workspace, child);
    let parent = Pipeline::new("parent", vec![Step::new_invoke_pipeline("Call", child)]);
    let parent =
        tenant.add_pipeline(parent_workspace, parent.schedule(Schedule::new_daily(&["05:00"])));
    let [parent_run, child_run] = [parent, child]
        .map(|pipeline| RunId(tenant.list_pipeline_runs(pipeline, build_timestamp(0)..now)[0].id));
    ChildRunFixture {
        simulator: Simulator::start(tenant, Arc::new(move || now)).await.unwrap(),
        parent_workspace: WorkspaceId(parent_workspace.id),
        parent_run,
        child_workspace: WorkspaceId(child_workspace.id),
        child_run,
    }
}

#[tokio::test]
async fn explain_reports_a_child_run_only_if_it_cannot_be_read() {
    for (access, is_note_expected) in [(Access::Open, false), (Access::Forbidden, true)] {
        let ChildRunFixture { simulator, .. } = start_fixture(access).await;
        let directory = TestDirectory::new(simulator.url(), "");
        directory.write_file("token", simulator.token());
        let arguments = ["explain", "Finance/parent", "--source", "fabric", "--format", "json"];
        let output = directory.run_command(&arguments).await;
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let notes = serde_json::from_slice::<Value>(&output.stdout).unwrap()["notes"].to_string();
        assert_eq!(notes.contains("child run of “Call”"), is_note_expected, "{notes}");
    }
}

#[tokio::test]
async fn invoked_child_is_read_from_its_own_workspace() {
    let ChildRunFixture { simulator, parent_workspace, parent_run, child_workspace, child_run } =
        start_fixture(Access::Open).await;
    let token_file = NamedTempFile::new().unwrap();
    std::fs::write(&token_file, simulator.token()).unwrap();
    let mut config = Config::default();
    config.fabric.api_url = simulator.url().parse().unwrap();
    config.auth.token_file = Some(token_file.path().into());
    let fabric = FabricClient::new(
        ClientConfig::from_config(&config),
        Clock::Manual(ManualClock::new(build_timestamp(DAY_SECONDS))),
    )
    .unwrap();

    let request =
        DetailRequest::new(parent_workspace, parent_run, Interval::from_start(build_timestamp(0)))
            .with_children([].into());
    let detail = fetch_run_detail(&fabric, request).await.unwrap().detail;
    let [actual_child] = &detail.children[..] else {
        panic!("expected one child run in {detail:?}")
    };
    assert_eq!((actual_child.id, actual_child.workspace), (child_run, child_workspace));
    assert_eq!(&*actual_child.detail.activities[0].name, "Pause");
}
