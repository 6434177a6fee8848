//! Time and memory for 10x the runs, and for 10x the activities in a run.

use std::time::Duration;

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{
    Pipeline, RunScript, Schedule, Step, Tenant, Workspace, shapes,
};
use jiff::Timestamp;
use serde_json::json;

use crate::catch_up::time_catch_up;
use crate::environment::{BenchEnvironment, UNLIMITED_QUOTA, read_peak_mib};
use crate::table::{ResultTable, Target};

pub async fn run_benchmark(table: &mut ResultTable, seed: u64) {
    let (small_result, large_result) =
        (measure_run_counting(seed, 2_000).await, measure_run_counting(seed, 20_000).await);
    table.add_row(
        "Counting 20,000 runs, over 2,000",
        large_result.0 / small_result.0,
        "x",
        Target::AtMost(12.0),
    );
    table.add_row(
        "Peak memory for 20,000 runs, over 2,000",
        large_result.1 / small_result.1,
        "x",
        Target::None,
    );

    let large_load_result = measure_single_run(seed, shapes::build_large_load()).await;
    table.add_row(
        "`explain --file`, 2,185 activities",
        large_load_result.explain_ms,
        "ms",
        Target::AtMost(100.0),
    );
    let small_result = measure_single_run(seed, shapes::build_with_activity_count(10_000)).await;
    let large_result = measure_single_run(seed, shapes::build_with_activity_count(100_000)).await;
    table.add_row(
        "`explain --file`, 100,000 activities",
        large_result.explain_ms,
        "ms",
        Target::AtMost(2_000.0),
    );
    table.add_row(
        "The same, over 10,000",
        large_result.explain_ms / small_result.explain_ms,
        "x",
        Target::AtMost(12.0),
    );
    let poll_time_ratio = large_result.poll_seconds / small_result.poll_seconds;
    table.add_row(
        "Polling a run of 100,000 activities, over 10,000",
        poll_time_ratio,
        "x",
        Target::AtMost(12.0),
    );
    table.add_row("Peak memory for that run", large_result.peak_mib, "MiB", Target::None);
}

/// Returns the seconds and peak MiB to count `run_count` runs of 40 pipelines.
async fn measure_run_counting(seed: u64, run_count: u64) -> (f64, f64) {
    let schedule_end = Timestamp::now() - Seconds::from_hours(2);
    let mut tenant = Tenant::new(seed, schedule_end - Seconds::from_hours(run_count / 40));
    let workspace = tenant.add_workspace(Workspace::new("Finance"));
    for number in 0..40 {
        let pipeline =
            Pipeline::new(&format!("load_{number}"), shapes::build_ten_activities(false));
        tenant.add_pipeline(
            workspace,
            pipeline.schedule(Schedule::new_interval(60).with_end(schedule_end)),
        );
    }
    let environment = BenchEnvironment::new(tenant, Duration::ZERO).await;
    environment.write_config(UNLIMITED_QUOTA, "metrics: {initial_window: 28d}");
    let (exporter, seconds) = time_catch_up(&environment, 1).await;
    (seconds, read_peak_mib(&exporter))
}

struct SingleRunResult {
    poll_seconds: f64,
    peak_mib: f64,
    explain_ms: f64,
}

async fn measure_single_run(seed: u64, steps: Vec<Step>) -> SingleRunResult {
    let (now, start) = (Timestamp::now(), Timestamp::now() - Seconds::from_days(20));
    let mut tenant = Tenant::new(seed, start - Seconds::from_days(1));
    let workspace = tenant.add_workspace(Workspace::new("Finance"));
    let pipeline = tenant.add_pipeline(workspace, Pipeline::new("load", steps));
    let run = tenant.add_run(pipeline, RunScript::new_manual(start));
    let environment = BenchEnvironment::new(tenant, Duration::ZERO).await;
    environment.write_config(UNLIMITED_QUOTA, "");
    let (mut exporter, poll_seconds) = time_catch_up(&environment, 1).await;
    let peak_mib = read_peak_mib(&exporter);
    exporter.stop_process().await;

    environment
        .simulator
        .update_tenant(|tenant| tenant.behavior.activity_page_size = usize::MAX / 2);
    let (url, workspace) = (environment.simulator.url(), workspace.id);
    let url = format!(
        "{url}/v1/workspaces/{workspace}/datapipelines/pipelineruns/{run}/queryactivityruns"
    );
    let window = json!({"lastUpdatedAfter": start, "lastUpdatedBefore": now});
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let response =
        client.post(url).bearer_auth(environment.simulator.token()).json(&window).send().await;
    environment.directory.write_file(
        "run.json",
        response.unwrap().error_for_status().unwrap().bytes().await.unwrap(),
    );
    SingleRunResult {
        poll_seconds,
        peak_mib,
        explain_ms: environment.time_command_median(&["explain", "--file", "run.json"]).await,
    }
}
