//! Attributing Spark sessions to the pipeline that started them, or to `(none)`.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use fabric_latency_exporter::config::{Config, Shard};
use fabric_latency_exporter::model::{Seconds, WorkspaceId};
use fabric_latency_exporter::simulator::{
    Access, Monitoring, Pipeline, PipelineRef, RunScript, Schedule, Status, Step, Tenant,
    Workspace, WorkspaceRef,
};
use itertools::Itertools;
use jiff::SignedDuration;
use parking_lot::Mutex;

use test_support::oracle::{assert_close, assert_matches_oracle, sum_samples};
use test_support::tenants::{START, build_single_pipeline_tenant, offset_start_by_minutes};
use test_support::{HarnessBuilder, TestHarness};

/// A tenant with one hour of scheduled standalone notebook and Spark job sessions.
/// A pipeline also starts Spark jobs, 20 and 44 minutes after [`START`].
fn build_mixed_session_tenant(monitoring: Monitoring) -> (Tenant, WorkspaceRef) {
    let (mut tenant, finance, _) = build_single_pipeline_tenant(
        monitoring,
        10,
        Seconds::from_hours(2),
        offset_start_by_minutes(60),
    );
    let build_schedule =
        |minutes| Schedule::new_interval(minutes).with_end(offset_start_by_minutes(60));
    let batch =
        Pipeline::new("batch", vec![Step::new_spark_job("Job", 60.0).with_queue_time(30.0)]);
    tenant.add_pipeline(finance, batch.schedule(Schedule::new_daily(&["04:23", "04:47"])));
    tenant.add_standalone_job(
        finance,
        Step::new_notebook("Explore", 100.0).with_queue_time(20.0),
        build_schedule(20),
    );
    tenant.add_standalone_job(
        finance,
        Step::new_spark_job("Compact", 100.0).with_queue_time(45.0),
        build_schedule(30),
    );
    (tenant, finance)
}

/// Adds a workspace with a pipeline that starts a job in `job_workspace` and runs for 75 minutes.
fn add_cross_workspace_pipeline(
    tenant: &mut Tenant,
    job_workspace: WorkspaceRef,
    monitoring: Monitoring,
) -> PipelineRef {
    let sales = tenant.add_workspace(Workspace::new("Sales").monitoring(monitoring));
    let job = Step::new_spark_job("External", 60.0)
        .with_queue_time(25.0)
        .with_item_workspace(job_workspace);
    tenant.add_pipeline(sales, Pipeline::new("long", vec![job, Step::new_wait("Hold", 4_500.0)]))
}

async fn assert_sessions_are_attributed(harness: &mut TestHarness, finance: WorkspaceRef) {
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..offset_start_by_minutes(120),
    );
    assert_none_series_matches_oracle(harness, finance).await;
}

/// Returns the `count` or `sum` of the Spark queue histogram, over the series of `pipeline`.
async fn get_spark_queue(harness: &mut TestHarness, suffix: &str, pipeline: &str) -> f64 {
    let name = format!("fabric_pipeline_queued_duration_seconds_{suffix}");
    sum_samples(
        &harness.scrape_metrics().await,
        &name,
        &[("pipeline", pipeline), ("queue", "spark")],
    )
}

/// Asserts that `(none)` contains exactly the scheduled standalone sessions that have ended.
async fn assert_none_series_matches_oracle(harness: &mut TestHarness, workspace: WorkspaceRef) {
    let mut expected =
        harness.simulator.tenant().list_standalone_sessions(workspace, START..harness.now());
    expected.retain(|session| session.is_scheduled);
    assert_close(get_spark_queue(harness, "count", "(none)").await, expected.len() as f64);
    let expected_seconds = expected.iter().map(|session| session.queued).sum();
    assert_close(get_spark_queue(harness, "sum", "(none)").await, expected_seconds);
}

/// A workspace without pipelines, whose Spark job definition has three scheduled runs and one
/// manual run in the first hour.
fn build_spark_job_tenant() -> (Tenant, WorkspaceRef) {
    let mut tenant = Tenant::new(11, START);
    let finance = tenant.add_workspace(Workspace::new("Finance"));
    let step = Step::new_spark_job("Compact", 100.0).with_queue_time(45.0);
    let job =
        tenant.add_standalone_job(finance, step, Schedule::new_daily(&["04:10", "04:25", "04:40"]));
    tenant.add_run(job, RunScript::new_manual(offset_start_by_minutes(30)));
    (tenant, finance)
}

/// The paths of the requests for a single job instance, and the error that they get, if any.
#[derive(Default)]
struct LookupLog {
    paths: Vec<String>,
    injected_error: Option<StatusCode>,
}

async fn start_with_lookups(tenant: Tenant) -> (TestHarness, Arc<Mutex<LookupLog>>) {
    let lookups = Arc::new(Mutex::new(LookupLog::default()));
    let shared_lookups = Arc::clone(&lookups);
    let middleware = from_fn(move |request: Request, next: Next| {
        let (path, mut lookups) = (request.uri().path(), shared_lookups.lock());
        let is_lookup = path.contains("/jobs/instances/");
        lookups.paths.extend(is_lookup.then(|| path.to_owned()));
        let error = lookups.injected_error.filter(|_| is_lookup);
        async move {
            match error {
                Some(status) => status.into_response(),
                None => next.run(request).await,
            }
        }
    });
    let mut builder = HarnessBuilder::new(tenant, START, "");
    builder.middleware = Box::new(|routes| routes.layer(middleware));
    (builder.start_harness().await, lookups)
}

#[tokio::test]
async fn standalone_and_pipeline_sessions_are_counted_separately() {
    for monitoring in [Monitoring::Legacy, Monitoring::None] {
        let (tenant, finance) = build_mixed_session_tenant(monitoring);
        let mut harness = TestHarness::start_with_config(tenant, START, "").await;
        harness.run_until(offset_start_by_minutes(110)).await;
        assert_sessions_are_attributed(&mut harness, finance).await;
    }
}

#[tokio::test]
async fn spark_job_is_attributed_to_pipeline_when_monitoring_stalls() {
    let (tenant, finance) = build_mixed_session_tenant(Monitoring::Legacy);
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    harness.run_until(offset_start_by_minutes(15)).await;
    harness.simulator.update_tenant(|tenant| tenant.set_collecting(finance, false));
    harness.run_until(offset_start_by_minutes(150)).await;
    assert_sessions_are_attributed(&mut harness, finance).await;
}

#[tokio::test]
async fn spark_job_is_attributed_to_pipeline_despite_write_failures_and_clock_skew() {
    for monitoring in [Monitoring::Legacy, Monitoring::None] {
        let (tenant, finance) = build_mixed_session_tenant(monitoring);
        let mut harness = TestHarness::start_with_config(tenant, START, "").await;
        harness.run_until(START).await;
        harness.set_skew(SignedDuration::from_hours(3));
        harness.run_for(Seconds::from_minutes(15)).await;

        harness.inject_insert_failure("runs");
        harness.run_for(Seconds::from_minutes(50)).await;
        harness.remove_insert_failure();

        harness.run_for(Seconds::from_minutes(90)).await;
        assert_sessions_are_attributed(&mut harness, finance).await;
    }
}

#[tokio::test]
async fn spark_job_is_attributed_to_cross_workspace_run_even_if_cancelled() {
    let build_script = || RunScript::new_manual(offset_start_by_minutes(12));
    for script in
        [build_script(), build_script().status(Status::Cancelled).with_stop_activity("Hold")]
    {
        let (mut tenant, finance) = build_mixed_session_tenant(Monitoring::Legacy);
        let long_pipeline = add_cross_workspace_pipeline(&mut tenant, finance, Monitoring::Legacy);
        tenant.add_run(long_pipeline, script);
        let mut harness = TestHarness::start_with_config(tenant, START, "").await;
        harness.run_until(offset_start_by_minutes(120)).await;
        assert_sessions_are_attributed(&mut harness, finance).await;
    }
}

#[tokio::test]
async fn spark_job_is_attributed_to_pipeline_after_workspace_access_is_restored() {
    let (mut tenant, finance) = build_mixed_session_tenant(Monitoring::Legacy);
    let pipeline = add_cross_workspace_pipeline(&mut tenant, finance, Monitoring::Legacy);
    tenant.add_run(pipeline, RunScript::new_manual(offset_start_by_minutes(12)));
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    harness.run_until(offset_start_by_minutes(5)).await;
    harness
        .simulator
        .update_tenant(|tenant| tenant.set_access(pipeline.workspace, Access::Forbidden));
    harness.run_until(offset_start_by_minutes(100)).await;
    assert_none_series_matches_oracle(&mut harness, finance).await;

    harness.simulator.update_tenant(|tenant| tenant.set_access(pipeline.workspace, Access::Open));
    harness.run_until(offset_start_by_minutes(150)).await;
    assert_sessions_are_attributed(&mut harness, finance).await;
}

#[tokio::test]
async fn pipeline_spark_job_is_counted_once_across_shards() {
    let build_tenant = || {
        let (mut tenant, finance) = build_spark_job_tenant();
        let pipeline = add_cross_workspace_pipeline(&mut tenant, finance, Monitoring::Legacy);
        for minutes in [5, 12, 19] {
            tenant.add_run(pipeline, RunScript::new_manual(offset_start_by_minutes(minutes)));
        }
        (tenant, finance, pipeline.workspace)
    };
    let (_, finance, sales) = build_tenant();
    let find_shard = |workspace: WorkspaceRef, total| {
        let mut shards = (0..total).map(|index| Shard { index, total });
        shards.find(|shard| shard.owns_workspace(WorkspaceId(workspace.id))).unwrap()
    };
    let total =
        (2..).find(|&total| find_shard(finance, total) != find_shard(sales, total)).unwrap();

    let mut counts = Vec::new();
    for workspace in [finance, sales] {
        let mut harness = TestHarness::start_with_config(build_tenant().0, START, "").await;
        let config = Config::clone(&harness.config).with_shard(find_shard(workspace, total));
        harness.config = Arc::new(config.unwrap());
        harness.restart_after(Seconds::ZERO);
        harness.run_until(offset_start_by_minutes(120)).await;
        for pipeline in ["(none)", "long"] {
            counts.push(get_spark_queue(&mut harness, "count", pipeline).await);
        }
    }
    assert_eq!(counts, [3.0, 0.0, 0.0, 3.0]);
}

#[tokio::test]
async fn hung_run_does_not_delay_counting_of_scheduled_spark_job() {
    let (mut tenant, finance) = build_spark_job_tenant();
    let pipeline = add_cross_workspace_pipeline(&mut tenant, finance, Monitoring::Legacy);
    tenant.add_run(
        pipeline,
        RunScript::new_manual(offset_start_by_minutes(2)).with_hung_activity("Hold"),
    );
    let mut harness = TestHarness::start_with_config(tenant, START, "").await;
    harness.run_until(offset_start_by_minutes(60)).await;
    assert_none_series_matches_oracle(&mut harness, finance).await;
}

#[tokio::test]
async fn each_session_is_looked_up_once_across_restarts() {
    let (tenant, finance) = build_spark_job_tenant();
    let (mut harness, lookups) = start_with_lookups(tenant).await;
    harness.run_until(offset_start_by_minutes(70)).await;
    harness.restart_after(Seconds::from_minutes(1));
    harness.run_until(offset_start_by_minutes(120)).await;
    assert_none_series_matches_oracle(&mut harness, finance).await;
    let paths = &lookups.lock().paths;
    assert_eq!((paths.len(), paths.iter().unique().count()), (4, 4));
}

#[tokio::test]
async fn failed_lookup_is_reported_and_retried() {
    for status in [StatusCode::SERVICE_UNAVAILABLE, StatusCode::FORBIDDEN] {
        let (tenant, finance) = build_spark_job_tenant();
        let (mut harness, lookups) = start_with_lookups(tenant).await;
        let get_source_up = async |harness: &mut TestHarness| {
            sum_samples(
                &harness.scrape_metrics().await,
                "fabric_exporter_source_up",
                &[("source", "spark")],
            )
        };
        lookups.lock().injected_error = Some(status);
        harness.run_until(offset_start_by_minutes(70)).await;
        assert_eq!(get_spark_queue(&mut harness, "count", "(none)").await, 0.0);
        assert_eq!(get_source_up(&mut harness).await, 0.0);

        lookups.lock().injected_error = None;
        harness.run_until(offset_start_by_minutes(100)).await;
        assert_none_series_matches_oracle(&mut harness, finance).await;
        assert_eq!(get_source_up(&mut harness).await, 1.0);
    }
}

#[tokio::test]
async fn missing_job_instance_is_neither_counted_nor_requested_again() {
    let (mut harness, lookups) = start_with_lookups(build_spark_job_tenant().0).await;
    lookups.lock().injected_error = Some(StatusCode::NOT_FOUND);
    harness.run_until(offset_start_by_minutes(120)).await;
    assert_eq!(get_spark_queue(&mut harness, "count", "(none)").await, 0.0);
    assert_eq!(lookups.lock().paths.len(), 4);
}
