//! The test harness: a poller, a ledger, and alert and metric reporting, connected to a simulator.

use std::fs;
use std::sync::Arc;

use axum::Router;
use fabric_latency_exporter::app::ReportingTasks;
use fabric_latency_exporter::config::Config;
use fabric_latency_exporter::fabric::{ClientConfig, FabricClient};
use fabric_latency_exporter::ledger::Ledger;
use fabric_latency_exporter::model::{Clock, ManualClock, Seconds};
use fabric_latency_exporter::simulator::{Simulator, Tenant};
use fabric_latency_exporter::sources::Poller;
use fabric_latency_exporter::state::AppState;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use rusqlite::Connection;
use tempfile::TempDir;

use crate::metrics_fixture::{PLAIN_TEXT, get_exposition};
use crate::scrape::Scrape;

/// The initial state of a [`TestHarness`].
pub struct HarnessBuilder {
    pub tenant: Tenant,
    pub start: Timestamp,
    /// Top-level config sections, except `fabric` and `auth`. `$URL` expands to the simulator's
    /// URL.
    pub yaml: String,
    /// Further keys of the `fabric` section, such as `timeout: 1s`.
    pub fabric_yaml: String,
    /// Middleware in front of the simulator.
    pub middleware: Box<dyn FnOnce(Router) -> Router + Send>,
}

impl HarnessBuilder {
    pub fn new(tenant: Tenant, start: Timestamp, yaml: &str) -> Self {
        let (yaml, fabric_yaml) = (yaml.to_owned(), String::new());
        Self { tenant, start, yaml, fabric_yaml, middleware: Box::new(|routes| routes) }
    }

    /// Disables the rate limits of the client and the simulator, so requests take no simulated
    /// time.
    pub fn without_rate_limits(mut self) -> Self {
        self.tenant.behavior.quotas = false;
        self.fabric_yaml += "requests_per_minute: 100000000, ";
        self
    }

    pub async fn start_harness(self) -> TestHarness {
        let clock = ManualClock::new(self.start);
        let skew = Arc::new(Mutex::new(SignedDuration::ZERO));
        let (shared_clock, shared_skew) = (clock.clone(), Arc::clone(&skew));
        let now = Arc::new(move || shared_clock.now() - *shared_skew.lock());
        let simulator = Simulator::start_with_middleware(self.tenant, now, self.middleware);
        let (simulator, directory) = (simulator.await.unwrap(), TempDir::new().unwrap());
        fs::write(directory.path().join("token"), simulator.token()).unwrap();
        let config = build_config(&simulator, &directory, &self.fabric_yaml, &self.yaml);
        let ledger = Ledger::open(&config.storage.path).unwrap();
        let exporter = ExporterComponents::new(&config, &ledger, &clock, AppState::default());
        TestHarness {
            simulator,
            clock,
            config,
            ledger,
            exporter,
            skew,
            fabric_yaml: self.fabric_yaml,
            directory,
        }
    }
}

pub struct TestHarness {
    pub simulator: Simulator,
    pub clock: ManualClock,
    pub config: Arc<Config>,
    pub ledger: Ledger,
    pub exporter: ExporterComponents,
    /// How far the exporter's clock is ahead of Fabric's.
    skew: Arc<Mutex<SignedDuration>>,
    fabric_yaml: String,
    /// Contains the file `token`, and the ledger in `data`.
    pub directory: TempDir,
}

/// The in-memory components, which a restart replaces.
pub struct ExporterComponents {
    pub poller: Poller,
    pub reporting: ReportingTasks,
    pub state: AppState,
}

impl ExporterComponents {
    pub fn new(
        config: &Arc<Config>,
        ledger: &Ledger,
        clock: &ManualClock,
        state: AppState,
    ) -> Self {
        Self::from_previous(None, config, ledger, clock, state)
    }

    /// With `previous_poller`, this is a reload: its client and poller pass on their state.
    fn from_previous(
        previous_poller: Option<&Poller>,
        config: &Arc<Config>,
        ledger: &Ledger,
        clock: &ManualClock,
        state: AppState,
    ) -> Self {
        let clock = Clock::Manual(clock.clone());
        let client = FabricClient::new(ClientConfig::from_config(config), clock.clone()).unwrap();
        let build_poller =
            |client| Poller::new(Arc::clone(config), client, ledger.clone(), clock.clone());
        let poller = match previous_poller {
            Some(previous_poller) => build_poller(client.with_state_from(previous_poller.client()))
                .with_state_from(&previous_poller.state()),
            None => build_poller(client),
        };
        let reporting = ReportingTasks::new(
            Arc::clone(config),
            ledger.clone(),
            clock,
            poller.health(),
            poller.client().stats(),
            poller.task_stats(),
            state.clone(),
        );
        Self { poller, reporting, state }
    }
}

impl TestHarness {
    /// Starts with the default rate limits of the client and the simulator.
    pub async fn start_with_config(tenant: Tenant, start: Timestamp, yaml: &str) -> Self {
        HarnessBuilder::new(tenant, start, yaml).start_harness().await
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Sets the exporter's clock `skew` ahead of the simulator's, which does not change.
    pub fn set_skew(&self, skew: SignedDuration) {
        let previous_skew = std::mem::replace(&mut *self.skew.lock(), skew);
        self.clock.set(self.now() - previous_skew + skew);
    }

    /// Polls up to `until`. Waiting for the rate limiter can advance the clock past it.
    pub async fn run_until(&mut self, until: Timestamp) {
        self.exporter.poller.run_until(until).await;
    }

    pub async fn run_for(&mut self, duration: Seconds) {
        self.run_until(self.now() + duration).await;
    }

    /// Aborts the exporter, and starts another on the same ledger after `downtime`.
    pub fn restart_after(&mut self, downtime: Seconds) {
        self.clock.set(self.now() + downtime);
        self.exporter =
            ExporterComponents::new(&self.config, &self.ledger, &self.clock, AppState::default());
    }

    /// Reloads the current config, as the daemon does.
    pub fn reload_config(&mut self) {
        let (previous_poller, state) = (Some(&self.exporter.poller), self.exporter.state.clone());
        self.exporter = ExporterComponents::from_previous(
            previous_poller,
            &self.config,
            &self.ledger,
            &self.clock,
            state,
        );
    }

    /// Reloads with the config sections in `yaml`.
    pub fn reload_with_config(&mut self, yaml: &str) {
        self.config = build_config(&self.simulator, &self.directory, &self.fabric_yaml, yaml);
        self.reload_config();
    }

    /// Makes each transaction fail when it inserts into `table`, as on a full disk.
    pub fn inject_insert_failure(&self, table: &str) {
        self.execute_ledger_sql(&format!(
            "CREATE TRIGGER full BEFORE INSERT ON {table}
             BEGIN SELECT raise(ABORT, 'database or disk is full'); END"
        ));
    }

    pub fn remove_insert_failure(&self) {
        self.execute_ledger_sql("DROP TRIGGER full");
    }

    pub fn execute_ledger_sql(&self, sql: &str) {
        Connection::open(self.ledger.file()).unwrap().execute_batch(sql).unwrap();
    }

    /// Restarts with the config sections in `yaml`.
    pub fn restart_with_config(&mut self, yaml: &str) {
        self.config = build_config(&self.simulator, &self.directory, &self.fabric_yaml, yaml);
        self.restart_after(Seconds::ZERO);
    }

    /// Refreshes and parses `/metrics`.
    pub async fn scrape_metrics(&mut self) -> Scrape {
        Scrape::parse(&self.fetch_exposition().await)
    }

    pub async fn fetch_exposition(&mut self) -> String {
        self.exporter.reporting.evaluate_and_publish().await;
        get_exposition(&self.exporter.state, PLAIN_TEXT).await
    }
}

fn build_config(
    simulator: &Simulator,
    directory: &TempDir,
    fabric_yaml: &str,
    yaml: &str,
) -> Arc<Config> {
    let (url, token_file) = (simulator.url(), directory.path().join("token"));
    let yaml = format!(
        "fabric: {{{fabric_yaml} api_url: '{url}'}}\n\
         auth: {{method: token_file, token_file: '{}'}}\n{}",
        token_file.display(),
        yaml.replace("$URL", url),
    );
    let mut config = Config::from_yaml(&yaml).unwrap_or_else(|error| panic!("{error}"));
    config.storage.path = directory.path().join("data");
    Arc::new(config)
}
