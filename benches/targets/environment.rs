//! The release binary against a simulator on the system clock, and the measurement functions.

use std::fs;
use std::process::Stdio;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use axum::extract::Request;
use axum::middleware::{self, Next};
use fabric_latency_exporter::simulator::{Simulator, Tenant};
use jiff::Timestamp;
use tokio::runtime::Runtime;

use test_support::process::{ExporterProcess, TestDirectory};
use test_support::scrape::Scrape;

pub const MIB: f64 = 1024.0 * 1024.0;
/// A quota, in requests per minute, that is never reached.
pub const UNLIMITED_QUOTA: u32 = 100_000_000;
pub const DEFAULT_QUOTA: u32 = 120;

/// A separate runtime for the simulator, so that slow responses do not delay measurements.
static SIMULATOR_RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

pub struct BenchEnvironment {
    pub simulator: Simulator,
    pub directory: TestDirectory,
}

impl BenchEnvironment {
    /// Serves `tenant`, delaying each response by `latency`.
    pub async fn new(tenant: Tenant, latency: Duration) -> Self {
        let delay_response = move |request: Request, next: Next| async move {
            if !latency.is_zero() {
                tokio::time::sleep(latency).await;
            }
            next.run(request).await
        };
        let add_middleware =
            move |routes: axum::Router| routes.layer(middleware::from_fn(delay_response));
        let simulator = SIMULATOR_RUNTIME.spawn(Simulator::start_with_middleware(
            tenant,
            Arc::new(Timestamp::now),
            add_middleware,
        ));
        let simulator = simulator.await.unwrap().unwrap();
        let directory = TestDirectory::new(simulator.url(), "");
        directory.write_file("token", simulator.token());
        Self { simulator, directory }
    }

    /// Sets the quota on both sides. Every other setting is the default, or in `yaml`.
    pub fn write_config(&self, quota: u32, yaml: &str) {
        self.simulator.update_tenant(|tenant| tenant.behavior.quotas = quota != UNLIMITED_QUOTA);
        let url = self.simulator.url();
        let config = format!(
            "fabric: {{api_url: '{url}', requests_per_minute: {quota}}}\n\
             auth: {{method: token_file, token_file: token}}\n{yaml}"
        );
        self.directory.write_file("config.yaml", config);
    }

    /// Returns the wall time of the command in ms, including process start.
    pub async fn time_command(&self, args: &[&str]) -> f64 {
        let mut command = self.directory.build_command(args);
        command.stdout(Stdio::null()).stderr(Stdio::piped());
        let started_at = Instant::now();
        let output = command.spawn().unwrap().wait_with_output().await.unwrap();
        assert!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
        started_at.elapsed().as_secs_f64() * 1e3
    }

    /// Returns the median of five [`Self::time_command`] results.
    pub async fn time_command_median(&self, args: &[&str]) -> f64 {
        measure_quantile(5, 0.5, async || self.time_command(args).await).await
    }

    pub fn measure_ledger_bytes(&self) -> f64 {
        let files = fs::read_dir(self.directory.join_path("data")).unwrap();
        files.map(|file| file.unwrap().metadata().unwrap().len() as f64).sum()
    }
}

/// Polls `is_done` every `interval_ms`. Panics after 15 minutes.
pub async fn wait_until(interval_ms: u64, mut is_done: impl AsyncFnMut() -> bool) {
    let started_at = Instant::now();
    while !is_done().await {
        assert!(started_at.elapsed() < Duration::from_secs(900), "timed out after 15 minutes");
        tokio::time::sleep(Duration::from_millis(interval_ms)).await;
    }
}

/// Counts the workspaces whose history the log reports as listed.
pub fn count_listed_workspaces(exporter: &ExporterProcess) -> usize {
    exporter.read_log().matches("earlier runs have been listed").count()
}

pub async fn measure_quantile(
    sample_count: usize,
    quantile: f64,
    mut measure_sample: impl AsyncFnMut() -> f64,
) -> f64 {
    let mut values = Vec::new();
    for _ in 0..sample_count {
        values.push(measure_sample().await);
    }
    values.sort_by(f64::total_cmp);
    values[(quantile * sample_count as f64).ceil() as usize - 1]
}

/// Fetches over one connection, as Prometheus does, and discards bodies without decompressing.
pub struct TimingClient(reqwest::Client);

impl TimingClient {
    pub fn new() -> Self {
        Self(reqwest::Client::builder().no_proxy().no_gzip().build().unwrap())
    }

    /// Returns the time to the last byte in ms, and the body size in bytes.
    pub async fn time_request(&self, url: &str, headers: &[(&str, &str)]) -> (f64, usize) {
        let request = headers
            .iter()
            .fold(self.0.get(url), |request, &(name, value)| request.header(name, value));
        let started_at = Instant::now();
        let mut response = request.send().await.unwrap().error_for_status().unwrap();
        let mut byte_count = 0;
        while let Some(chunk) = response.chunk().await.unwrap() {
            byte_count += chunk.len();
        }
        (started_at.elapsed().as_secs_f64() * 1e3, byte_count)
    }
}

/// Scrapes the lines of `/metrics` that begin with `prefix`.
pub async fn scrape_series(exporter: &ExporterProcess, prefix: &str) -> Scrape {
    let text = exporter.scrape_metrics().await;
    let lines = text.split_inclusive('\n').filter(|line| line.starts_with(prefix));
    Scrape::parse(&lines.collect::<String>())
}

pub fn read_peak_mib(exporter: &ExporterProcess) -> f64 {
    let status = procfs::process::Process::new(exporter.pid() as i32).unwrap().status().unwrap();
    status.vmhwm.unwrap() as f64 / 1024.0
}

pub fn read_cpu_seconds(exporter: &ExporterProcess) -> f64 {
    let stat = procfs::process::Process::new(exporter.pid() as i32).unwrap().stat().unwrap();
    (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64
}

/// Builds the large tenant's 40 deadlines: every 125th pipeline, including the one with 2,185
/// activities.
pub fn build_deadline_config() -> String {
    let format_entry =
        |number| format!("  - {{workspace: '*', pipeline: pipeline_{number:04}, within: 3h}}\n");
    "deadlines:\n".to_owned() + &(0..5_000).step_by(125).map(format_entry).collect::<String>()
}
