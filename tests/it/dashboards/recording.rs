//! The demo tenant in a real Prometheus: its backfill, then 26 hours of scrapes.
//!
//! Time is simulated, so the scrapes are imported as TSDB blocks with simulated timestamps.

use std::fmt::Write;
use std::fs;
use std::ops::Range;
use std::sync::Arc;

use fabric_latency_exporter::config::Config;
use fabric_latency_exporter::ledger::Ledger;
use fabric_latency_exporter::metrics::{Backfill, Encoding, Format};
use fabric_latency_exporter::model::{ManualClock, Seconds};
use fabric_latency_exporter::simulator::{
    self, CAPACITY_DATABASE, CAPACITY_ENVELOPE_TABLE, Simulator,
};
use fabric_latency_exporter::state::AppState;
use jiff::Timestamp;
use tempfile::TempDir;

use test_support::harness::ExporterComponents;
use test_support::metrics_fixture::get_exposition;
use test_support::prometheus::{Prometheus, create_blocks};

/// 2026-10-13T10:00:00Z, when the exporter first starts.
pub const START: Timestamp = Timestamp::constant(1_791_885_600, 0);
/// 26 hours later.
pub const END: Timestamp = Timestamp::constant(1_791_979_200, 0);
/// Below Prometheus's 5-minute lookback delta.
const SCRAPE_INTERVAL: Seconds = Seconds::from_minutes(4);
/// Hours after `START` in which the second replica is scraped. The gap is an outage.
const SECOND_REPLICA_HOURS: [Range<u64>; 2] = [22..23, 24..27];

pub struct Recording {
    pub prometheus: Prometheus,
    pub simulator: Simulator,
    _directory: TempDir,
}

impl Recording {
    pub async fn record_demo() -> Self {
        let (directory, clock) = (tempfile::tempdir().unwrap(), ManualClock::new(START));
        let simulator_clock = clock.clone();
        let simulator = Simulator::start(
            simulator::build_demo_tenant(START),
            Arc::new(move || simulator_clock.now()),
        )
        .await
        .unwrap();
        let config = Arc::new(build_config(&simulator, &directory));
        let ledger = Ledger::open(&directory.path().join("ledger")).unwrap();
        let ExporterComponents { mut poller, mut reporting, state } =
            ExporterComponents::new(&config, &ledger, &clock, AppState::simulated());

        let (mut scrapes, mut scrape_time) = (String::new(), START);
        while scrape_time < END {
            scrape_time = scrape_time + SCRAPE_INTERVAL;
            poller.run_until(scrape_time).await;
            reporting.evaluate_and_publish().await;
            let text =
                get_exposition(&state, Encoding { format: Format::OpenMetrics, gzip: false }).await;
            append_scrape(&mut scrapes, &text, "first", scrape_time, 0.0);
            let hour = Seconds::between(START, scrape_time).as_f64() as u64 / 3_600;
            if SECOND_REPLICA_HOURS.iter().any(|hours| hours.contains(&hour)) {
                append_scrape(&mut scrapes, &text, "second", scrape_time, 1_000.0);
            }
        }
        scrapes.push_str("# EOF\n");

        let target = [("job", "fabric"), ("instance", "first")];
        let target = target.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
        let backfill =
            Backfill::new(target, Seconds::from_hours(1), START - Seconds::from_days(15)).unwrap();
        let (mut history, block_directory) = (Vec::new(), directory.path().join("blocks"));
        ledger
            .read_blocking(|transaction| backfill.write_history(transaction, &mut history))
            .unwrap();
        create_blocks(&history, &block_directory);
        create_blocks(scrapes.as_bytes(), &block_directory);
        Self {
            prometheus: Prometheus::start("{}", Some(&block_directory)).await,
            simulator,
            _directory: directory,
        }
    }
}

/// The demo's workspaces and deadlines, polled less often and counted from the start.
fn build_config(simulator: &Simulator, directory: &TempDir) -> Config {
    let (url, token) = (simulator.url(), directory.path().join("token"));
    fs::write(&token, simulator.token()).unwrap();
    let (demo, _) = include_str!("../../../src/cli/demo.yaml").split_once("\npoll:").unwrap();
    Config::from_yaml(&format!(
        "{demo}\n\
         poll: {{interval: 2m, settle: 0s}}\n\
         fabric: {{api_url: '{url}', requests_per_minute: 1000000}}\n\
         auth: {{method: token_file, token_file: {token:?}}}\n\
         capacity: {{uri: '{url}', database: {CAPACITY_DATABASE}, \
                     table: {CAPACITY_ENVELOPE_TABLE}}}"
    ))
    .unwrap()
}

/// Appends the scrape `text` for `instance`, adding `offset` to each counter.
fn append_scrape(
    scrapes: &mut String,
    text: &str,
    instance: &str,
    scrape_time: Timestamp,
    offset: f64,
) {
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let (series, value) = line.rsplit_once(' ').unwrap();
        let (name, labels) = series.split_once('{').unwrap_or((series, "}"));
        let is_counter =
            ["_total", "_bucket", "_sum", "_count"].iter().any(|suffix| name.ends_with(suffix));
        let value = value.parse::<f64>().unwrap() + if is_counter { offset } else { 0.0 };
        let (comma, scrape_time) = (if labels == "}" { "" } else { "," }, scrape_time.as_second());
        writeln!(
            scrapes,
            r#"{name}{{job="fabric",instance="{instance}"{comma}{labels} {value} {scrape_time}"#
        )
        .unwrap();
    }
}
