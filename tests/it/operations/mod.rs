//! Tests of the exporter's configuration, process lifecycle and web server.

mod access;
mod config_docs;
mod config_errors;
mod config_limits;
mod config_parsing;
mod demo;
pub mod doc_snippets;
mod escaping;
mod http;
mod links;
mod reload;
mod shards;
mod startup;

use std::sync::Arc;

use fabric_latency_exporter::simulator::{
    Behavior, Pipeline, Schedule, Simulator, Tenant, Workspace, shapes,
};
use jiff::{SignedDuration, Timestamp};

use test_support::scrape::Scrape;

/// Starts a simulator with workspaces `team_0`, `team_1` and so on, each with four hours of runs of
/// an hourly pipeline `load`. Its clock is frozen, so that every exporter reads the same runs.
async fn start_simulator(workspace_count: usize) -> Simulator {
    let now = Timestamp::now() - SignedDuration::from_secs(5);
    let mut tenant = Tenant::new(6, now - SignedDuration::from_hours(4));
    tenant.behavior = Behavior::without_quotas_or_lag();
    for index in 0..workspace_count {
        let workspace = tenant.add_workspace(Workspace::new(&format!("team_{index}")));
        let pipeline =
            Pipeline::new("load", shapes::build_healthy()).schedule(Schedule::new_interval(60));
        tenant.add_pipeline(workspace, pipeline);
    }
    let simulator = Simulator::start(tenant, Arc::new(move || now)).await.unwrap();
    simulator.set_token(test_support::process::TestDirectory::TOKEN);
    simulator
}

fn sum_series(scrape: &str, name: &str) -> f64 {
    Scrape::parse(scrape).select_samples(name, &[]).iter().map(|sample| sample.value).sum()
}

/// Returns the single error line and the exit status of a failed startup.
#[track_caller]
fn parse_startup_error(output: std::process::Output) -> (String, i32) {
    let message = String::from_utf8(output.stderr).unwrap();
    assert!(message.starts_with("error: ") && message.lines().count() == 1, "{message}");
    (message, output.status.code().unwrap())
}
