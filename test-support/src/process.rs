//! Runs the exporter binary as a child process.

use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Output, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::process::{Child, Command};

/// The timeout for every wait. It is long because a passing test never reaches it.
const WAIT_TIMEOUT: Duration = Duration::from_secs(90);

/// Builds a command for the binary with an empty environment, so no credentials or proxies.
pub fn build_exporter_command() -> Command {
    let mut command = Command::new(get_executable_path());
    command.env_clear().stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// Polls `probe` until it returns `Some`. Panics with `description` on timeout.
pub async fn wait_until<T>(description: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let started_at = tokio::time::Instant::now();
    loop {
        if let Some(value) = probe().await {
            return value;
        }
        assert!(started_at.elapsed() < WAIT_TIMEOUT, "timed out waiting for {description}");
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

/// A temporary working directory with `config.yaml`, a token file and the ledger.
pub struct TestDirectory(TempDir);

impl TestDirectory {
    /// The initial content of the token file.
    pub const TOKEN: &str = "token-that-must-stay-secret";

    /// Configures the exporter for the loopback server at `api_url`, with a short poll interval and
    /// no effective rate limit. `yaml` adds any sections except `fabric`, `auth` and `storage`, and
    /// may replace `poll`.
    pub fn new(api_url: &str, yaml: &str) -> Self {
        let directory = Self(TempDir::new().unwrap());
        directory.write_file("token", Self::TOKEN);
        directory.write_config(api_url, yaml);
        directory
    }

    /// Rewrites `config.yaml`. The parameters are those of [`Self::new`].
    pub fn write_config(&self, api_url: &str, yaml: &str) {
        let has_poll_section = yaml.lines().any(|line| line.starts_with("poll:"));
        let poll = if has_poll_section { "" } else { "poll: {interval: 200ms, settle: 0s}" };
        let config = format!(
            "fabric: {{api_url: '{api_url}', requests_per_minute: 1000000}}\n\
             auth: {{method: token_file, token_file: token}}\n\
             storage: {{path: data}}\n{poll}\n{yaml}\n"
        );
        self.write_file("config.yaml", config);
    }

    /// The path of `name` in the directory. The ledger is in `data`.
    pub fn join_path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Replaces the file atomically, so that the exporter never reads a partial write.
    pub fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.join_path("next"), contents).unwrap();
        fs::rename(self.join_path("next"), self.join_path(name)).unwrap();
    }

    /// Builds a command that runs in this directory, uses its config and listens on a free port.
    pub fn build_command(&self, args: &[&str]) -> Command {
        let mut command = build_exporter_command();
        command.current_dir(&self.0).args(args);
        command.env("FABRIC_EXPORTER_CONFIG_FILE", "config.yaml");
        command.env("FABRIC_EXPORTER_WEB_LISTEN_ADDRESS", "127.0.0.1:0");
        command
    }

    /// Runs the binary with `args` until it exits.
    pub async fn run_command(&self, args: &[&str]) -> Output {
        let output = tokio::time::timeout(WAIT_TIMEOUT, self.build_command(args).output()).await;
        output.expect("the command timed out").unwrap()
    }

    /// Starts the daemon, and waits until it listens.
    pub async fn start_exporter(&self, args: &[&str]) -> ExporterProcess {
        ExporterProcess::spawn_process(self.build_command(args)).await
    }
}

/// A running exporter process, killed on drop.
pub struct ExporterProcess {
    /// The first listen address.
    pub address: SocketAddr,
    child: Child,
    temp_directory: TempDir,
    client: reqwest::Client,
}

impl ExporterProcess {
    /// Starts `demo` on a free port, and waits until it listens.
    pub async fn start_demo(args: &[&str]) -> Self {
        let mut command = build_exporter_command();
        command.arg("demo").args(args).env("FABRIC_EXPORTER_WEB_LISTEN_ADDRESS", "127.0.0.1:0");
        Self::spawn_process(command).await
    }

    /// Starts `command`, and waits until it listens.
    pub async fn spawn_process(mut command: Command) -> Self {
        // Dropping this directory also removes the temporary files of a killed `demo`.
        let temp_directory = TempDir::new().unwrap();
        let log_path = temp_directory.path().join("log");
        command.env("TMPDIR", temp_directory.path()).stderr(File::create(&log_path).unwrap());
        command.stdout(File::create(temp_directory.path().join("output")).unwrap());
        let mut child = command.spawn().unwrap();
        let address = wait_until("the exporter to listen", async || {
            assert!(
                child.try_wait().unwrap().is_none(),
                "the exporter exited:\n{}",
                read_file_lossy(&log_path)
            );
            parse_listen_addresses(&read_file_lossy(&log_path)).first().copied()
        })
        .await;
        let client = reqwest::Client::builder().no_proxy().timeout(WAIT_TIMEOUT).build().unwrap();
        Self { address, child, temp_directory, client }
    }

    /// The plain HTTP URL of `path`.
    pub fn build_url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub async fn send_get(&self, path: &str) -> reqwest::Response {
        self.client.get(self.build_url(path)).send().await.unwrap()
    }

    pub async fn send_post(&self, path: &str) -> reqwest::Response {
        self.client.post(self.build_url(path)).send().await.unwrap()
    }

    /// Fetches `/metrics` in the Prometheus text format.
    pub async fn scrape_metrics(&self) -> String {
        self.send_get("/metrics").await.error_for_status().unwrap().text().await.unwrap()
    }

    /// Returns the first scrape for which `predicate` is true.
    pub async fn scrape_until(
        &self,
        description: &str,
        predicate: impl Fn(&str) -> bool,
    ) -> String {
        wait_until(description, async || {
            Some(self.scrape_metrics().await).filter(|text| predicate(text))
        })
        .await
    }

    /// Reads the standard error written so far.
    pub fn read_log(&self) -> String {
        read_file_lossy(&self.temp_directory.path().join("log"))
    }

    /// Reads the standard output written so far.
    pub fn read_stdout(&self) -> String {
        read_file_lossy(&self.temp_directory.path().join("output"))
    }

    pub fn pid(&self) -> u32 {
        self.child.id().unwrap()
    }

    pub fn send_signal(&self, signal: Signal) {
        let pid = Pid::from_raw(self.pid().try_into().unwrap());
        kill_process(pid.unwrap(), signal).unwrap();
    }

    /// Sends SIGTERM and waits for the process to exit.
    pub async fn stop_process(&mut self) -> ExitStatus {
        self.send_signal(Signal::TERM);
        wait_until("the exporter to stop", async || self.child.try_wait().unwrap()).await
    }

    /// Sends SIGKILL and waits for the process to exit.
    pub async fn kill_process(&mut self) {
        self.child.kill().await.unwrap();
    }
}

impl Drop for ExporterProcess {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The exporter's log:\n{}", self.read_log());
        }
    }
}

/// Parses the listen addresses from a logfmt or JSON log.
pub fn parse_listen_addresses(log: &str) -> Vec<SocketAddr> {
    let complete_lines = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    let listen_lines = complete_lines.filter(|line| line.contains("listening"));
    listen_lines.flat_map(|line| line.split([' ', '=', '"', '\n'])).flat_map(str::parse).collect()
}

fn read_file_lossy(path: &Path) -> String {
    String::from_utf8_lossy_owned(fs::read(path).unwrap())
}

/// The binary under test, which Cargo names in the environment of tests and benchmarks.
pub fn get_executable_path() -> PathBuf {
    const VARIABLE: &str = "CARGO_BIN_EXE_fabric-latency-exporter";
    std::env::var_os(VARIABLE).unwrap_or_else(|| panic!("{VARIABLE} is not set")).into()
}
