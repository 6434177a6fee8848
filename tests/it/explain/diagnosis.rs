//! Diagnosis of injected causes, with the real client against the simulator.

use std::sync::Arc;

use fabric_latency_exporter::analysis::findings::{CauseBasis, FindingKind};
use fabric_latency_exporter::config::Config;
use fabric_latency_exporter::fabric::{ClientConfig, FabricClient};
use fabric_latency_exporter::model::{Clock, Layer, ManualClock, RunId, RunStatus, Seconds};
use fabric_latency_exporter::query::{
    FabricSource, RunData, RunDataSource, RunTarget, RunView, load_run_data,
};
use fabric_latency_exporter::simulator::{
    Behavior, CAPACITY_DATABASE, CAPACITY_FLAT_TABLE, MARKER, Pipeline, PipelineRef, RunScript,
    Schedule, Simulator, Step, Tenant, Workspace, WorkspaceRef, shapes,
};
use jiff::Timestamp;
use uuid::Uuid;

use super::builders::{DAY, to_timestamp};
use test_support::process::TestDirectory;

const HOUR: i64 = 3_600;

/// A simulated tenant at a fixed time, and a client for it.
struct DiagnosisFixture {
    simulator: Simulator,
    client: FabricClient,
    config: Arc<Config>,
    _directory: TestDirectory,
}

impl DiagnosisFixture {
    async fn start_at(now: Timestamp, tenant: Tenant) -> Self {
        let simulator = Simulator::start(tenant, Arc::new(move || now)).await.unwrap();
        let url = simulator.url();
        let table =
            format!("uri: '{url}', database: {CAPACITY_DATABASE}, table: {CAPACITY_FLAT_TABLE}");
        let directory = TestDirectory::new(url, "");
        directory.write_file("token", simulator.token());
        let config = Config::from_yaml(&format!(
            "fabric: {{api_url: '{url}', requests_per_minute: 1000000}}\n\
             auth: {{method: token_file, token_file: '{}'}}\ncapacity: {{{table}}}",
            directory.join_path("token").display()
        ))
        .unwrap();
        let client = FabricClient::new(
            ClientConfig::from_config(&config),
            Clock::Manual(ManualClock::new(now)),
        )
        .unwrap();
        Self { simulator, client, config: Arc::new(config), _directory: directory }
    }

    async fn load_run(&self, run: Uuid, baseline_run_count: usize) -> RunData {
        let Self { client, config, simulator, .. } = self;
        let pipeline = simulator.tenant().find_run(run).unwrap().pipeline;
        let pipeline = simulator.tenant().get_pipeline_name(pipeline).to_owned();
        let target = RunTarget { run: Some(RunId(run)), pipeline: Some(pipeline), workspace: None };
        let source = FabricSource {
            client,
            target: &target,
            baseline_run_count: Some(baseline_run_count),
            ledger: None,
            on_progress: &|_| {},
        };
        load_run_data(RunDataSource::Fabric(source), config).await.unwrap()
    }

    async fn explain_run(&self, run: Uuid) -> RunView {
        RunView::new(&self.load_run(run, 5).await, &self.config.cost)
    }
}

fn build_tenant(seed: u64) -> (Tenant, WorkspaceRef) {
    let mut tenant = Tenant::new(seed, to_timestamp(-HOUR));
    tenant.behavior = Behavior::without_quotas_or_lag();
    let workspace = tenant.add_workspace(Workspace::new("Finance"));
    (tenant, workspace)
}

fn add_daily_pipeline(
    tenant: &mut Tenant,
    workspace: WorkspaceRef,
    name: &str,
    steps: Vec<Step>,
) -> PipelineRef {
    tenant.add_pipeline(
        workspace,
        Pipeline::new(name, steps).schedule(Schedule::new_daily(&["05:00"])),
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn root_cause_names_injected_layer_and_activity() {
    const RUN_COUNT: u64 = 220;
    let (mut tenant, workspace) = build_tenant(41);
    let other_workspace = tenant.add_workspace(Workspace::new("Sales"));
    let mut injected_runs = Vec::new();
    for seed in 0..RUN_COUNT {
        let mut add_child = |workspace, seed| {
            tenant.add_pipeline(
                workspace,
                Pipeline::new(&format!("child {seed}"), shapes::build_random(seed)),
            )
        };
        let steps = match seed % 22 {
            0 | 1 => shapes::build_parent(
                add_child(other_workspace, seed + 1000),
                add_child(workspace, seed + 2000),
            ),
            2 => shapes::build_healthy(),
            3 => shapes::build_wait_heavy(),
            4 => shapes::build_shared_session(),
            _ => shapes::build_random(seed),
        };
        let pipeline = add_daily_pipeline(&mut tenant, workspace, &format!("load {seed}"), steps);
        let cause = tenant.sample_cause(pipeline, seed);
        let script = RunScript::new_scheduled(to_timestamp(7 * DAY)).cause(cause.clone());
        injected_runs.push((tenant.add_run(pipeline, script), cause));
    }

    let mut fixture = DiagnosisFixture::start_at(to_timestamp(7 * DAY + 12 * HOUR), tenant).await;
    // Neither affects the root cause, and querying them is most of the simulator's work.
    let config = Arc::get_mut(&mut fixture.config).unwrap();
    config.capacity = None;
    config.workspaces =
        Config::from_yaml("workspaces: [{name: '*', source: rest}]").unwrap().workspaces;
    let mut mismatches = Vec::new();
    for (run, cause) in injected_runs {
        let root_cause = fixture.explain_run(run).await.verdict;
        let actual = (root_cause.layer.map(<&str>::from), root_cause.activity.as_deref());
        if root_cause.basis != CauseBasis::Grew
            || actual != (Some(cause.layer()), cause.activity.as_deref())
        {
            mismatches.push(format!("{cause:?}: {}", root_cause.sentence));
        }
    }
    println!("missed {} of {RUN_COUNT}: {mismatches:#?}", mismatches.len());
    assert!(mismatches.len() as u64 * 20 <= RUN_COUNT);
}

#[tokio::test]
async fn healthy_runs_match_simulator_layers_and_have_no_findings() {
    let (mut tenant, workspace) = build_tenant(42);
    let pipeline = add_daily_pipeline(&mut tenant, workspace, "load", shapes::build_healthy());
    let runs = tenant.list_pipeline_runs(pipeline, to_timestamp(7 * DAY)..to_timestamp(19 * DAY));
    let fixture = DiagnosisFixture::start_at(to_timestamp(19 * DAY), tenant).await;
    assert_eq!(runs.len(), 12);
    for expected_run in runs {
        let view = fixture.explain_run(expected_run.id).await;
        assert_eq!(view.findings, []);
        for (layer, seconds) in view.layers.iter_known() {
            let expected = expected_run.layers.get(<&str>::from(layer)).copied().unwrap_or(0.0);
            assert!(
                (seconds.as_f64() - expected).abs() < 0.01,
                "{layer}: {seconds} for {expected}"
            );
        }
        assert!(view.capacity.is_some() && view.spark.as_ref().unwrap().core_efficiency.is_some());
        assert!(!serde_json::to_string(&view).unwrap().contains(MARKER));
    }
}

#[tokio::test]
async fn start_delay_finding_depends_on_throttling_and_overlap() {
    let (mut tenant, workspace) = build_tenant(43);
    let build_steps = || vec![Step::new_sql("Load", 900.0)];
    let throttled_pipeline =
        tenant.add_pipeline(workspace, Pipeline::new("throttled", build_steps()));
    let overlapped_pipeline =
        tenant.add_pipeline(workspace, Pipeline::new("overlapped", build_steps()).spread(0.0));
    let isolated_pipeline = tenant.add_pipeline(workspace, Pipeline::new("alone", build_steps()));
    tenant.throttle_capacity(tenant.get_first_capacity(), to_timestamp(-300)..to_timestamp(900));
    tenant.add_run(overlapped_pipeline, RunScript::new_manual(to_timestamp(4 * HOUR - 330)));
    let late_runs =
        [(throttled_pipeline, 0), (overlapped_pipeline, 4 * HOUR), (isolated_pipeline, 8 * HOUR)]
            .map(|(pipeline, scheduled_at)| {
                tenant.add_run(
                    pipeline,
                    RunScript::new_scheduled(to_timestamp(scheduled_at)).start_delay(600.0),
                )
            });

    let fixture = DiagnosisFixture::start_at(to_timestamp(10 * HOUR), tenant).await;
    let kinds = [
        FindingKind::LateOnThrottledCapacity,
        FindingKind::LateBehindRun,
        FindingKind::LateOnSpareCapacity,
    ];
    for (run, kind) in late_runs.into_iter().zip(kinds) {
        let view = fixture.explain_run(run).await;
        let actual: Vec<_> =
            view.findings.iter().map(|finding| (finding.kind, finding.seconds)).collect();
        assert_eq!(actual, [(kind, Some(Seconds::new(600)))]);
        assert!(view.capacity.unwrap().start_delay.is_some());
        assert_eq!((view.warehouse[0].activity.as_str(), view.warehouse[0].queries), ("Load", 1));
    }
}

#[tokio::test]
async fn hung_run_is_explained_provisionally() {
    let (mut tenant, workspace) = build_tenant(44);
    let pipeline = add_daily_pipeline(&mut tenant, workspace, "load", shapes::build_healthy());
    let run = tenant.add_run(
        pipeline,
        RunScript::new_scheduled(to_timestamp(7 * DAY)).with_hung_activity("Copy orders"),
    );
    let now = to_timestamp(7 * DAY + 2 * HOUR);
    let view = DiagnosisFixture::start_at(now, tenant).await.explain_run(run).await;
    assert_eq!((view.status, view.provisional_at), (Some(RunStatus::InProgress), Some(now)));
    assert_eq!(view.layers.sum_known(), Seconds::from_hours(2));
    assert_eq!((view.verdict.basis, view.verdict.layer), (CauseBasis::Grew, Some(Layer::Work)));
    assert_eq!(view.verdict.activity.unwrap(), "Copy orders");
}

#[tokio::test]
async fn running_notebook_is_reported_as_unknown_layer() {
    let (mut tenant, workspace) = build_tenant(45);
    let pipeline =
        add_daily_pipeline(&mut tenant, workspace, "load", shapes::build_ten_activities(true));
    let run = tenant.add_run(
        pipeline,
        RunScript::new_scheduled(to_timestamp(7 * DAY)).with_hung_activity("Transform"),
    );
    let view = DiagnosisFixture::start_at(to_timestamp(7 * DAY + 2 * HOUR), tenant)
        .await
        .explain_run(run)
        .await;
    assert_eq!(view.layers.sum_known(), Seconds::from_hours(2));
    assert_eq!((view.verdict.basis, view.verdict.layer), (CauseBasis::Grew, Some(Layer::Unknown)));
    assert_eq!(view.verdict.activity.unwrap(), "Transform");
    assert!(view.answers[3].text.starts_with("Unknown until it ends"), "{:?}", view.answers);
}

#[tokio::test]
async fn scheduled_times_come_from_databases_before_and_after_migration() {
    use fabric_latency_exporter::simulator::Monitoring;

    let (mut tenant, workspace) = build_tenant(43);
    let central_workspace = tenant.add_workspace(Workspace::new("Central"));
    // The schedules API rejects this type, so only monitoring has the scheduled times.
    let definition =
        Pipeline::new("load", shapes::build_short()).schedule(Schedule::new_portal_interval(1_440));
    let pipeline = tenant.add_pipeline(workspace, definition);
    tenant.set_current_time(to_timestamp(DAY + HOUR));
    tenant.migrate_monitoring(workspace, Monitoring::SentTo(central_workspace), "Telemetry");
    let runs = tenant.list_pipeline_runs(pipeline, to_timestamp(0)..to_timestamp(3 * DAY));
    assert_eq!(runs.len(), 3);

    let fixture = DiagnosisFixture::start_at(to_timestamp(3 * DAY - HOUR), tenant).await;
    for run in runs {
        assert_eq!(fixture.load_run(run.id, 0).await.run.unwrap().scheduled, run.scheduled);
    }
}

#[tokio::test]
async fn monitoring_database_search_is_limited_to_20_other_workspaces() {
    use fabric_latency_exporter::simulator::{Api, Monitoring};

    let (mut tenant, workspace) = build_tenant(44);
    tenant.set_monitoring(workspace, Monitoring::None);
    for index in 0..100 {
        tenant.add_workspace(Workspace::new(&format!("Team {index}")).monitoring(Monitoring::None));
    }
    let pipeline =
        tenant.add_pipeline(workspace, Pipeline::new("load", vec![Step::new_sql("Merge", 60.0)]));
    let run = tenant.add_run(pipeline, RunScript::new_manual(to_timestamp(0)));
    let fixture = DiagnosisFixture::start_at(to_timestamp(HOUR), tenant).await;
    fixture.explain_run(run).await;
    assert_eq!(fixture.simulator.count_requests_to(Api::KqlDatabases), 1 + 20);
}
