//! Soak tests: ledger size and memory use are bounded over simulated weeks.

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{
    CAPACITY_DATABASE, CAPACITY_FLAT_TABLE, Monitoring, Pipeline, Schedule, Step, Tenant,
    Workspace, shapes,
};
use rusqlite::Connection;

use test_support::HarnessBuilder;
use test_support::oracle::assert_matches_oracle;
use test_support::tenants::START;

/// Ingests every kind of record for `day_count` days, then compares the counters with the oracle.
/// Calls `on_day_end` after each day, and returns the ledger size in bytes for each day.
async fn run_soak(day_count: u64, retention_days: u64, mut on_day_end: impl FnMut()) -> Vec<i64> {
    let end = START + Seconds::from_days(day_count);
    let build_schedule =
        |minutes| Schedule::new_interval(minutes).with_end(end - Seconds::from_hours(6));
    let mut tenant = Tenant::new(8, START);
    for (name, monitoring) in [("Finance", Monitoring::Legacy), ("Sales", Monitoring::None)] {
        let workspace = tenant.add_workspace(Workspace::new(name).monitoring(monitoring));
        let load = Pipeline::new("load", shapes::build_healthy()).failure_rate(0.1);
        tenant.add_pipeline(workspace, load.schedule(build_schedule(120)));
        tenant.add_standalone_job(
            workspace,
            Step::new_notebook("Alone", 60.0),
            build_schedule(480),
        );
    }
    let config = format!(
        "poll: {{interval: 20m, discovery: 4h}}\nstorage: {{retention: {retention_days}d}}\n\
         capacity: {{uri: '$URL', database: {CAPACITY_DATABASE}, table: {CAPACITY_FLAT_TABLE}}}"
    );
    tenant.behavior.session_list_days = 1;
    let mut harness =
        HarnessBuilder::new(tenant, START, &config).without_rate_limits().start_harness().await;
    let mut sizes = Vec::new();
    for day in 1..=day_count {
        harness.run_until(START + Seconds::from_days(day)).await;
        harness.fetch_exposition().await;
        let sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size";
        let connection = Connection::open(harness.ledger.file()).unwrap();
        sizes.push(connection.query_row(sql, [], |row| row.get(0)).unwrap());
        on_day_end();
    }
    assert_matches_oracle(&harness.scrape_metrics().await, &harness.simulator.tenant(), START..end);
    sizes
}

#[tokio::test]
async fn ledger_size_is_bounded_by_retention() {
    let sizes = run_soak(6, 2, || ()).await;
    assert!(sizes[2] > sizes[0] * 3 / 2, "{sizes:?}");
    assert!(sizes[5] < sizes[2] * 11 / 10, "{sizes:?}");
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod memory {
    use malloc_info::info::{SystemType, TotalType};
    use procfs::process::Process;

    const KIB: i64 = 1024;

    /// Returns the bytes that are allocated and not freed, by both Rust and SQLite.
    fn measure_allocated_bytes() -> i64 {
        let heap = malloc_info::malloc_info().unwrap();
        let system_bytes =
            heap.system.iter().find(|entry| entry.r#type == SystemType::Current).unwrap().size;
        let get_total = |kind| heap.total.iter().find(|entry| entry.r#type == kind).unwrap().size;
        (system_bytes + get_total(TotalType::Mmap)
            - get_total(TotalType::Fast)
            - get_total(TotalType::Rest)) as i64
    }

    fn measure_resident_bytes() -> i64 {
        Process::myself().unwrap().status().unwrap().rssanon.unwrap() as i64 * KIB
    }

    /// The minimum of the last week minus the maximum of the fifth, which ignores weekly variation.
    fn compute_growth(daily_bytes: &[i64]) -> i64 {
        daily_bytes[83..].iter().min().unwrap() - daily_bytes[28..35].iter().max().unwrap()
    }

    /// Memory is measured for a whole process, so this runs `test_name` in a child process.
    async fn run_in_child_process(test_name: &str) -> bool {
        let mut command = tokio::process::Command::new(std::env::current_exe().unwrap());
        command.args(["--ignored", "--nocapture", test_name]).env("SOAK_CHILD_PROCESS", "1");
        // One heap for all threads, as the daemon has.
        command.env("MALLOC_ARENA_MAX", "1");
        // The per-thread cache of freed blocks is bounded, but fills slowly enough to resemble a
        // leak.
        command.env("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");
        let output = command.output().await.unwrap();
        let output_text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        println!("{output_text}");
        output_text.contains("ok. 1 passed")
    }

    #[tokio::test]
    #[ignore = "takes two minutes"]
    async fn memory_and_ledger_size_are_stable_for_90_days() {
        if std::env::var_os("SOAK_CHILD_PROCESS").is_none() {
            return assert!(
                run_in_child_process("memory_and_ledger_size_are_stable_for_90_days").await
            );
        }
        let (mut allocated_bytes, mut resident_bytes) = (Vec::new(), Vec::new());
        let ledger_sizes = super::run_soak(90, 14, || {
            allocated_bytes.push(measure_allocated_bytes());
            resident_bytes.push(measure_resident_bytes());
        });
        let ledger_sizes = ledger_sizes.await;
        println!(
            "growth: {} bytes in use, {} resident",
            compute_growth(&allocated_bytes),
            compute_growth(&resident_bytes)
        );
        assert!(ledger_sizes[89] < ledger_sizes[29] * 21 / 20, "{ledger_sizes:?}");
        assert!(compute_growth(&allocated_bytes) < 512 * KIB, "{allocated_bytes:?}");
        // This detects fragmentation. Resident size is a high-water mark that varies with timing.
        assert!(compute_growth(&resident_bytes) < 2048 * KIB, "{resident_bytes:?}");
    }
}
