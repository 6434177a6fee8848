//! First start on the large tenant under the default quota: the latency of a deadline's run while
//! the history is still loading.

use std::time::{Duration, Instant};

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{Pipeline, RunScript, Step, build_large_tenant};
use jiff::Timestamp;

use crate::environment::{
    self, BenchEnvironment, DEFAULT_QUOTA, build_deadline_config, count_listed_workspaces,
    read_peak_mib, scrape_series,
};
use crate::table::{ResultTable, Target};

/// Number of runs. They end 5 s apart, so that one of them ends just after a poll.
const PROBE_COUNT: u64 = 6;

pub async fn run_benchmark(table: &mut ResultTable, seed: u64) {
    let now = Timestamp::now();
    let mut tenant = build_large_tenant(seed, now);
    let workspace = tenant.find_workspace("workspace_000").unwrap();
    let (lag, mut visible_times) = (Seconds::from(tenant.behavior.status_lag), Vec::new());
    for number in 0..PROBE_COUNT {
        let steps = vec![Step::new_task("Refresh", "WebActivity", 100.0 + 5.0 * number as f64)];
        let probe = Pipeline::new(&format!("probe_{number}"), steps).spread(0.0);
        let probe = tenant.add_pipeline(workspace, probe);
        let run = tenant.add_run(probe, RunScript::new_manual(now + Seconds::new(20)));
        visible_times.push(tenant.find_run(run).unwrap().end.unwrap() + lag);
    }
    let [start_time, due_time] =
        [now, now + Seconds::from_hours(1)].map(|time| time.strftime("%H:%M").to_string());
    let probe_deadline = format!(
        "  - {{workspace: '*', pipeline: 'probe_*', starts: '{start_time}', by: '{due_time}', timezone: UTC}}"
    );
    let environment = BenchEnvironment::new(tenant, Duration::ZERO).await;
    environment.write_config(DEFAULT_QUOTA, &(build_deadline_config() + &probe_deadline));
    let started_at = Instant::now();
    let exporter = environment.directory.start_exporter(&[]).await;

    let mut max_latency = Seconds::ZERO;
    let mut pending_probes: Vec<_> = visible_times.into_iter().enumerate().collect();
    tokio::time::sleep(Seconds::between(Timestamp::now(), pending_probes[0].1).into()).await;
    environment::wait_until(500, async || {
        let success_series = scrape_series(&exporter, "fabric_pipeline_last_success").await;
        pending_probes.retain(|&(number, visible_at)| {
            let name = format!("probe_{number}");
            let is_exported = success_series.0.iter().any(|line| line.labels["pipeline"] == name);
            max_latency = max_latency.max(Seconds::between(visible_at, Timestamp::now()));
            !is_exported
        });
        pending_probes.is_empty()
    })
    .await;
    let backlog = scrape_series(&exporter, "fabric_exporter_backlog_runs").await;
    assert!(backlog.0.iter().any(|line| line.value > 0.0), "the backlog must not be empty yet");
    let measure =
        "A deadline's run, from Fabric showing its end to `/metrics`, large, during catch-up";
    table.add_row(measure, max_latency.as_f64(), "s", Target::AtMost(30.0));

    environment::wait_until(1_000, async || count_listed_workspaces(&exporter) == 100).await;
    let listing_seconds = started_at.elapsed().as_secs_f64();
    table.add_row(
        "Discovery and history of large under the default quota",
        listing_seconds,
        "s",
        Target::None,
    );
    table.add_row(
        "Peak memory in that time",
        read_peak_mib(&exporter),
        "MiB",
        Target::AtMost(100.0),
    );
}
