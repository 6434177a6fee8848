//! The real binary under `kill -9`, a full disk and a power failure.

use std::sync::Arc;
use std::time::Duration;

use fabric_latency_exporter::model::{ManualClock, Seconds};
use fabric_latency_exporter::simulator::Simulator;
use jiff::Timestamp;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::monotonicity::MonotonicityChecker;
use super::schedule;
use test_support::fault_injection::FaultInjector;
use test_support::oracle::{collect_counters, compute_expected_counters, list_differences};
use test_support::process::{ExporterProcess, TestDirectory, get_executable_path, wait_until};
use test_support::scrape::Scrape;

const KILLS_PER_SCHEDULE: usize = 4;

/// A tenant whose runs began three hours ago, on a manual clock that the test advances.
pub struct ProcessFixture {
    pub directory: TestDirectory,
    simulator: Simulator,
    clock: ManualClock,
    injector: FaultInjector,
    monotonicity: MonotonicityChecker,
}

impl ProcessFixture {
    pub async fn new(rng: &mut Pcg64) -> Self {
        let start = Timestamp::now() - Seconds::from_hours(3);
        let (mut tenant, _) = schedule::build_tenant(rng, start);
        tenant.behavior.quotas = false;
        let (clock, injector) = (ManualClock::new(start), FaultInjector::new(0));
        let simulator_clock = clock.clone();
        let simulator = Simulator::start_with_middleware(
            tenant,
            Arc::new(move || simulator_clock.now()),
            injector.build_middleware(),
        );
        let simulator = simulator.await.unwrap();
        simulator.set_token(TestDirectory::TOKEN);
        let directory = TestDirectory::new(simulator.url(), "metrics: {initial_window: 6h}");
        Self { directory, simulator, clock, injector, monotonicity: MonotonicityChecker::default() }
    }

    pub fn advance_minutes(&self, minutes: u64) {
        self.clock.set(self.clock.now() + Seconds::from_minutes(minutes));
    }

    async fn scrape_and_check(&mut self, exporter: &ExporterProcess) -> Scrape {
        let scrape = Scrape::parse(&exporter.scrape_metrics().await);
        assert_eq!(self.monotonicity.find_decreases(&scrape), [""; 0]);
        scrape
    }

    pub async fn wait_for_expected_counters(&mut self, exporter: &ExporterProcess) {
        let period = Timestamp::UNIX_EPOCH..self.clock.now();
        let expected_counters =
            compute_expected_counters(self.simulator.tenant().compute_totals(period));
        let started_at = std::time::Instant::now();
        wait_until("the expected counters", async || {
            let mismatches = list_differences(
                &collect_counters(&self.scrape_and_check(exporter).await),
                &expected_counters,
            );
            assert!(
                mismatches.is_empty() || started_at.elapsed().as_secs() < 60,
                "{mismatches:#?}"
            );
            mismatches.is_empty().then_some(())
        })
        .await;
        assert!(!exporter.read_log().contains("panicked"));
    }
}

/// Kills the binary while it creates or opens the ledger, during catch-up and in the steady state.
pub async fn run_kill_schedule(seed: u64) {
    let mut rng = Pcg64::seed_from_u64(seed);
    let mut fixture = ProcessFixture::new(&mut rng).await;
    for _ in 0..KILLS_PER_SCHEDULE {
        fixture.advance_minutes(rng.random_range(0..25));
        let (request_count, delay_millis) = (rng.random_range(0..70), rng.random_range(0..12));
        let kill_point =
            fixture.injector.wait_for_requests(if request_count < 10 { 0 } else { request_count });
        let mut command = fixture.directory.build_command(&[]);
        let mut child = command.stderr(std::process::Stdio::null()).spawn().unwrap();
        // An idle tenant may not receive `request_count` requests in time. Any kill point is valid.
        let _ = tokio::time::timeout(Duration::from_secs(1), kill_point).await;
        tokio::time::sleep(Duration::from_millis(delay_millis)).await;
        assert!(
            child.try_wait().unwrap().is_none(),
            "seed {seed}: the exporter exited at start-up"
        );
        child.kill().await.unwrap();
    }
    let mut exporter = fixture.directory.start_exporter(&[]).await;
    fixture.scrape_and_check(&exporter).await;
    exporter.kill_process().await;
    fixture.advance_minutes(80);
    let exporter = fixture.directory.start_exporter(&[]).await;
    fixture.wait_for_expected_counters(&exporter).await;
}

/// A file size limit of zero makes every write fail, as a full disk does.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn full_disk_sets_ledger_up_to_zero_and_loses_no_run() {
    use rustix::process::{Pid, Resource, Rlimit, prlimit};

    let mut fixture = ProcessFixture::new(&mut Pcg64::seed_from_u64(1)).await;
    let mut command = tokio::process::Command::new("/bin/sh");
    command.env_clear().kill_on_drop(true).current_dir(fixture.directory.join_path(""));
    command.args(["-c", r#"trap '' XFSZ; echo $$ > pid; exec "$0" "$@""#]);
    command.arg(get_executable_path());
    command.args(["--config.file=config.yaml", "--web.listen-address=127.0.0.1:0"]);
    let exporter = ExporterProcess::spawn_process(command).await;
    let pid = std::fs::read_to_string(fixture.directory.join_path("pid")).unwrap();
    let pid = Pid::from_raw(pid.trim().parse().unwrap());
    let set_file_size_limit =
        |limit| prlimit(pid, Resource::Fsize, Rlimit { current: limit, maximum: None }).unwrap();
    exporter.scrape_until("a first run", |text| text.contains("fabric_pipeline_runs_total{")).await;
    fixture.scrape_and_check(&exporter).await;

    set_file_size_limit(Some(0));
    fixture.advance_minutes(120);
    exporter.scrape_until("ledger_up 0", |text| text.contains("fabric_exporter_ledger_up 0")).await;
    fixture.scrape_and_check(&exporter).await;

    set_file_size_limit(None);
    fixture.wait_for_expected_counters(&exporter).await;
    exporter.scrape_until("ledger_up 1", |text| text.contains("fabric_exporter_ledger_up 1")).await;
}

/// After the kill, the ledger is replaced with the bytes that `record_fsync.c` saw synced.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[tokio::test]
async fn power_failure_loses_no_served_counter_value() {
    use std::fs;

    let mut fixture = ProcessFixture::new(&mut Pcg64::seed_from_u64(2)).await;
    let [library, durable_directory, ledger_directory] =
        ["record_fsync.so", "durable", "data"].map(|name| fixture.directory.join_path(name));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/faults/record_fsync.c");
    let mut compiler = std::process::Command::new("cc");
    compiler.args(["-shared", "-fPIC", source, "-o"]).arg(&library);
    assert!(compiler.status().unwrap().success());
    fs::create_dir(&durable_directory).unwrap();

    let mut command = fixture.directory.build_command(&[]);
    command.env("LD_PRELOAD", &library).env("DURABLE_DIRECTORY", &durable_directory);
    fixture.advance_minutes(150);
    let mut exporter = ExporterProcess::spawn_process(command).await;
    fixture.wait_for_expected_counters(&exporter).await;
    let served_counters = collect_counters(&fixture.scrape_and_check(&exporter).await);
    exporter.kill_process().await;
    fs::remove_dir_all(&ledger_directory).unwrap();
    fs::rename(&durable_directory, &ledger_directory).unwrap();

    // Without a valid token, lost commits cannot be read from the simulator again.
    fixture.directory.write_file("token", "revoked");
    let exporter = fixture.directory.start_exporter(&[]).await;
    assert_eq!(
        list_differences(
            &collect_counters(&fixture.scrape_and_check(&exporter).await),
            &served_counters
        ),
        [""; 0]
    );
}
