//! Initial load of the small tenant, compared with DataHub's Fabric client.

use std::time::{Duration, Instant};

use fabric_latency_exporter::ledger::Ledger;
use fabric_latency_exporter::simulator::{Api, SmallTenantOptions, build_small_tenant};
use jiff::Timestamp;
use serde::Deserialize;

use crate::environment::{
    self, BenchEnvironment, TimingClient, UNLIMITED_QUOTA, count_listed_workspaces,
    measure_quantile, read_peak_mib,
};
use crate::peers;
use crate::table::{ResultTable, Target};
use test_support::process::ExporterProcess;

#[derive(Deserialize)]
struct PeerResult {
    runs: u64,
    seconds: f64,
    peak_kib: f64,
}

pub async fn run_benchmark(table: &mut ResultTable, seed: u64) {
    let mut comparisons = Vec::new();
    for _ in 0..5 {
        comparisons.push(CatchUpComparison::measure_exporter_and_peer(seed, Duration::ZERO).await);
    }
    comparisons.sort_by(|a, b| a.compute_speedup().total_cmp(&b.compute_speedup()));
    let CatchUpComparison { environment, seconds, peak_mib, peer } = comparisons.swap_remove(2);
    table.add_row(
        "Catch-up of small, 0 ms a call",
        seconds,
        "s",
        Target::PeerRatio(peer.seconds, 4.0),
    );
    let target = Target::PeerRatio(peer.peak_kib / 1024.0, 3.0);
    table.add_row("Peak memory in that catch-up", peak_mib, "MiB", target);
    let kib_per_run = environment.measure_ledger_bytes() / 1024.0 / 1_000.0;
    table.add_row(
        "Ledger of small, per run of 10 activities",
        kib_per_run,
        "KiB",
        Target::AtMost(2.0),
    );
    table.add_row(
        "`check`, small",
        environment.time_command_median(&["check"]).await,
        "ms",
        Target::None,
    );

    let exporter = environment.directory.start_exporter(&[]).await;
    let (client, url) = (TimingClient::new(), exporter.build_url("/metrics"));
    let scrape_p99_ms =
        measure_quantile(500, 0.99, async || client.time_request(&url, &[]).await.0).await;
    table.add_row("Scrape of small, text, p99", scrape_p99_ms, "ms", Target::None);
    drop(exporter);

    let CatchUpComparison { seconds, peer, .. } =
        CatchUpComparison::measure_exporter_and_peer(seed, Duration::from_millis(50)).await;
    table.add_row(
        "Catch-up of small, 50 ms a call",
        seconds,
        "s",
        Target::PeerRatio(peer.seconds, 10.0),
    );
}

/// Results of the exporter and of the peer against the same simulator.
struct CatchUpComparison {
    environment: BenchEnvironment,
    seconds: f64,
    peak_mib: f64,
    peer: PeerResult,
}

impl CatchUpComparison {
    async fn measure_exporter_and_peer(seed: u64, latency: Duration) -> Self {
        let environment = BenchEnvironment::new(
            build_small_tenant(seed, Timestamp::now(), SmallTenantOptions::default()),
            latency,
        )
        .await;
        environment.write_config(UNLIMITED_QUOTA, "");
        let (mut exporter, seconds) = time_catch_up(&environment, 5).await;
        let (peak_mib, request_count) =
            (read_peak_mib(&exporter), environment.simulator.count_requests_to(Api::ActivityRuns));
        exporter.stop_process().await;

        let mut datahub = peers::build_python_command("datahub_catch_up.py").await;
        let datahub =
            datahub.args([environment.simulator.url(), &environment.simulator.token()]).spawn();
        let output = datahub.unwrap().wait_with_output().await.unwrap();
        let peer: PeerResult = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(
            (peer.runs, request_count),
            (1_000, 1_000),
            "the peer and the exporter must fetch each run's activities once"
        );
        Self { environment, seconds, peak_mib, peer }
    }

    fn compute_speedup(&self) -> f64 {
        self.peer.seconds / self.seconds
    }
}

/// Starts the exporter, and returns it with the seconds until every run's detail is stored.
pub async fn time_catch_up(
    environment: &BenchEnvironment,
    workspace_count: usize,
) -> (ExporterProcess, f64) {
    let started_at = Instant::now();
    let exporter = environment.directory.start_exporter(&[]).await;
    let ledger = Ledger::open_read_only(&environment.directory.join_path("data")).unwrap();
    environment::wait_until(10, async || {
        count_listed_workspaces(&exporter) == workspace_count && {
            let backlog = ledger
                .read_blocking(|transaction| transaction.count_backlog_by_workspace())
                .unwrap();
            backlog.values().all(|backlog| backlog.counted + backlog.history == 0)
        }
    })
    .await;
    let seconds = started_at.elapsed().as_secs_f64();
    (exporter, seconds)
}
