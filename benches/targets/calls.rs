//! API calls, counted by the simulator over hours of simulated time, under the default settings.

use fabric_latency_exporter::ledger::{self, ReadTransaction};
use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{
    Api, SmallTenantOptions, build_large_tenant, build_small_tenant,
};
use jiff::Timestamp;

use crate::environment::build_deadline_config;
use crate::table::{ResultTable, Target};
use test_support::harness::TestHarness;

/// Calls per cycle of the best open monitor: it lists workspaces, their items, and each pipeline's
/// jobs.
const PEER_CALLS_PER_CYCLE: f64 = 1.0 + 5.0 + 200.0;
const CYCLES_PER_HOUR: f64 = 120.0;
const HOURS_PER_DAY: f64 = 24.0;

pub async fn run_benchmark(table: &mut ResultTable, seed: u64) {
    let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
    let mut harness = TestHarness::start_with_config(
        build_small_tenant(seed, now, SmallTenantOptions::default()),
        now,
        "",
    )
    .await;
    let (call_count, _) = count_calls_per_hour(&mut harness).await;
    let target = Target::PeerRatio(PEER_CALLS_PER_CYCLE, 30.0);
    table.add_row(
        "Calls per quiet cycle, small, with monitoring",
        call_count / CYCLES_PER_HOUR,
        "calls",
        target,
    );

    let hourly_options = SmallTenantOptions { is_hourly: true, without_monitoring: true };
    let mut harness =
        TestHarness::start_with_config(build_small_tenant(seed, now, hourly_options), now, "")
            .await;
    let (call_count, _) = count_calls_per_hour(&mut harness).await;
    let target = Target::PeerRatio(PEER_CALLS_PER_CYCLE * CYCLES_PER_HOUR, 10.0);
    table.add_row(
        "Calls per hour, small, hourly runs, without monitoring",
        call_count,
        "calls",
        target,
    );

    let mut harness = TestHarness::start_with_config(
        build_large_tenant(seed, now),
        now,
        &(build_deadline_config() + "poll: {history: 0s}"),
    )
    .await;
    let (_, rest_call_count) = count_calls_per_hour(&mut harness).await;
    table.add_row(
        "REST calls a minute, large",
        rest_call_count / 60.0,
        "calls",
        Target::AtMost(120.0),
    );
    let backlog = harness
        .ledger
        .read_blocking(|transaction| transaction.count_backlog_by_workspace())
        .unwrap();
    let backlog_run_count = backlog.values().map(|backlog| f64::from(backlog.counted)).sum();
    table.add_row("Runs awaiting detail after that hour", backlog_run_count, "runs", Target::None);
}

/// Returns the total and REST call counts for one hour after history and schedules are loaded.
/// Schedules are refreshed daily, so 1/24 of those calls is added.
async fn count_calls_per_hour(harness: &mut TestHarness) -> (f64, f64) {
    let count_requests = |harness: &TestHarness| {
        (harness.simulator.count_all_requests(), harness.simulator.count_requests_to(Api::Kusto))
    };
    loop {
        harness.run_for(Seconds::from_minutes(10)).await;
        if harness.ledger.read_blocking(is_caught_up).unwrap() {
            break;
        }
    }
    let (initial_total_count, initial_kusto_count) = count_requests(harness);
    harness.run_for(Seconds::from_hours(1)).await;
    let (total_count, kusto_count) = count_requests(harness);
    let pipeline_count =
        harness.ledger.read_blocking(|transaction| transaction.list_pipelines()).unwrap().len();
    let total_count =
        (total_count - initial_total_count) as f64 + pipeline_count as f64 / HOURS_PER_DAY;
    (total_count, total_count - (kusto_count - initial_kusto_count) as f64)
}

fn is_caught_up(transaction: &ReadTransaction) -> ledger::Result<bool> {
    for pipeline in transaction.list_pipelines()? {
        if transaction.get_schedules(pipeline.key)?.is_none() {
            return Ok(false);
        }
    }
    Ok(transaction.count_backlog_by_workspace()?.values().all(|backlog| backlog.history == 0))
}
