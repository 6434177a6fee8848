//! Sharding a tenant across processes.

use std::collections::BTreeMap;

use futures_util::future::join_all;
use itertools::Itertools;
use rustix::process::Signal;

use super::{parse_startup_error, start_simulator, sum_series};
use test_support::process::{ExporterProcess, TestDirectory, wait_until};
use test_support::scrape::Scrape;

const WORKSPACE_COUNT: usize = 9;

/// Parses the samples of all pipeline counters and histograms.
fn parse_counters(scrape: &str) -> impl Iterator<Item = (&str, f64)> {
    let series = scrape.lines().filter(|line| line.starts_with("fabric_pipeline_"));
    let series = series.filter_map(|line| line.rsplit_once(' '));
    series
        .filter(|(name, _)| {
            ["_total{", "_bucket{", "_sum{"].iter().any(|suffix| name.contains(suffix))
        })
        .map(|(name, value)| (name, value.parse().unwrap()))
}

/// Waits until all workspaces are ingested, and returns the concatenated scrapes.
async fn wait_for_catch_up(exporters: &[ExporterProcess]) -> String {
    wait_until("the exporters to catch up", async || {
        let scrape = join_all(exporters.iter().map(ExporterProcess::scrape_metrics)).await.concat();
        let pipeline_count = scrape.matches("\nfabric_pipeline_last_run_duration_seconds{").count();
        let pending_count = sum_series(&scrape, "fabric_exporter_catching_up")
            + sum_series(&scrape, "fabric_exporter_backlog_runs");
        (pipeline_count >= WORKSPACE_COUNT && pending_count == 0.0).then_some(scrape)
    })
    .await
}

async fn start_shards(directories: &[TestDirectory]) -> Vec<ExporterProcess> {
    let shard_count = directories.len().to_string();
    let start_shard = async |(shard, directory): (usize, &TestDirectory)| {
        directory
            .start_exporter(&["--shard", &shard.to_string(), "--total-shards", &shard_count])
            .await
    };
    join_all(directories.iter().enumerate().map(start_shard)).await
}

#[tokio::test]
async fn counters_of_three_shards_sum_to_those_of_one_process() {
    let simulator = start_simulator(WORKSPACE_COUNT).await;
    let directories =
        [(); 4].map(|()| TestDirectory::new(simulator.url(), "metrics: {initial_window: 1d}"));
    let (unsharded_exporters, shards) =
        tokio::join!(start_shards(&directories[..1]), start_shards(&directories[1..]));

    let sharded_scrape = wait_for_catch_up(&shards).await;
    let scrape = Scrape::parse(&sharded_scrape);
    let samples = scrape.select_samples("fabric_workspace_info", &[]);
    let workspaces: Vec<_> =
        samples.iter().map(|sample| sample.labels["workspace"].clone()).sorted().collect();
    assert_eq!(
        workspaces,
        (0..WORKSPACE_COUNT).map(|index| format!("team_{index}")).collect::<Vec<_>>()
    );
    for shard in &shards {
        assert!(
            sum_series(&shard.scrape_metrics().await, "fabric_workspace_info") > 0.0,
            "a shard has no workspaces"
        );
    }

    // Spark usage is fetched last, so some counters may not be final yet.
    let unsharded_scrape = wait_until("the sums to be equal", async || {
        let (unsharded_scrape, sharded_scrape) =
            (wait_for_catch_up(&unsharded_exporters).await, wait_for_catch_up(&shards).await);
        let sums = parse_counters(&sharded_scrape).into_grouping_map().sum();
        let expected: BTreeMap<_, _> = parse_counters(&unsharded_scrape).collect();
        let is_close = |(name, value): (&&str, &f64)| (sums[name] - value).abs() < 1e-6;
        let is_equal = sums.len() == expected.len() && expected.iter().all(is_close);
        is_equal.then(|| unsharded_scrape.clone())
    })
    .await;
    assert!(
        sum_series(&unsharded_scrape, "fabric_pipeline_idle_share_ratio_count")
            >= 3.0 * WORKSPACE_COUNT as f64
    );
}

#[tokio::test]
async fn resharding_does_not_count_history_again() {
    let simulator = start_simulator(WORKSPACE_COUNT).await;
    let directories = [(); 3].map(|()| TestDirectory::new(simulator.url(), ""));
    // Some workspaces move to a new ledger, then back to their original one.
    for shard_count in [2, 3, 2] {
        let shards = start_shards(&directories[..shard_count]).await;
        let scrape = wait_for_catch_up(&shards).await;
        assert!(parse_counters(&scrape).all(|(_, value)| value == 0.0), "history was counted");
        let check_assignment = async || {
            (sum_series(&wait_for_catch_up(&shards).await, "fabric_workspace_info")
                == WORKSPACE_COUNT as f64)
                .then_some(())
        };
        wait_until("each workspace to be in one shard", check_assignment).await;
        join_all(shards.into_iter().map(async |mut shard| shard.stop_process().await)).await;
    }
}

#[tokio::test]
async fn deadline_is_evaluated_only_by_the_owning_shard() {
    let simulator = start_simulator(WORKSPACE_COUNT).await;
    let deadline = "deadlines: [{workspace: team_4, pipeline: load, within: 50m}]";
    let directories = [(); 3].map(|()| TestDirectory::new(simulator.url(), deadline));
    let shards = start_shards(&directories).await;
    wait_for_catch_up(&shards).await;
    // Discovery is complete, and a reload forces a new evaluation.
    for shard in &shards {
        shard.send_signal(Signal::HUP);
        wait_until("the reload", async || shard.read_log().contains("reloaded").then_some(()))
            .await;
    }
    let scrape = Scrape::parse(&wait_for_catch_up(&shards).await);
    let mut active_states = scrape.select_samples("fabric_pipeline_deadline_state", &[]);
    active_states.retain(|sample| sample.value == 1.0);
    assert!(
        active_states.len() == 1 && active_states[0].labels["state"] != "misconfigured",
        "{active_states:?}"
    );
}

#[tokio::test]
async fn sharding_requires_a_literal_workspace_in_deadlines() {
    let simulator = start_simulator(0).await;
    for workspace in ["", "workspace: 'team_*',"] {
        let deadline = format!("deadlines: [{{{workspace} pipeline: load, within: 1h}}]");
        let directory = TestDirectory::new(simulator.url(), &deadline);
        assert!(directory.run_command(&["--config.check"]).await.status.success());
        let (message, status) = parse_startup_error(
            directory.run_command(&["--config.check", "--total-shards=2"]).await,
        );
        assert!(message.contains("deadlines[0] (load).workspace: with shards, name"), "{message}");
        assert_eq!(status, 64);
    }
}
