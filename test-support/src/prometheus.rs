//! A real Prometheus on a free loopback port, and `promtool`. Both must be on `PATH`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::port::ReservedPort;

/// The `job` label that [`build_scrape_config`] gives its targets.
pub const JOB: &str = "fabric-latency-exporter";
const TIMEOUT: Duration = Duration::from_secs(90);

/// One series of a query result. For a range query, `value` is the last sample.
#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

/// A Prometheus process, killed on drop.
pub struct Prometheus {
    /// The base URL, such as `http://127.0.0.1:40123`.
    pub url: String,
    client: reqwest::Client,
    process: Child,
    directory: TempDir,
}

/// A config that scrapes `targets` and evaluates rules every second. Add keys to it as needed.
pub fn build_scrape_config(targets: &[SocketAddr]) -> Value {
    json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "scrape_configs": [{"job_name": JOB, "static_configs": [{"targets": targets}]}],
    })
}

impl Prometheus {
    /// Starts a server that scrapes `targets` every second.
    pub async fn start_scraping(targets: &[SocketAddr]) -> Self {
        Self::start(&build_scrape_config(targets).to_string(), None).await
    }

    /// Starts a server with `config` (YAML, with absolute paths) and its TSDB in `data_directory`.
    pub async fn start(config: &str, data_directory: Option<&Path>) -> Self {
        let directory = tempfile::tempdir().unwrap();
        fs::write(directory.path().join("prometheus.yml"), config).unwrap();
        let port = ReservedPort::bind_any();
        let address = port.address();
        let process = Command::new("prometheus")
            .current_dir(directory.path())
            .args(["--config.file=prometheus.yml", "--storage.tsdb.retention.time=10y"])
            .arg(format!("--web.listen-address={address}"))
            .arg("--storage.tsdb.path")
            .arg(data_directory.unwrap_or(Path::new("data")))
            .stderr(File::create(directory.path().join("log")).unwrap())
            .spawn()
            .expect("prometheus is on PATH");
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let mut prometheus = Self { url: format!("http://{address}"), client, process, directory };
        prometheus.wait_until_ready().await;
        prometheus
    }

    async fn wait_until_ready(&mut self) {
        let started_at = Instant::now();
        loop {
            let response = self.client.get(format!("{}/-/ready", self.url)).send().await;
            if response.is_ok_and(|response| response.status().is_success()) {
                return;
            }
            let is_running = self.process.try_wait().unwrap().is_none();
            assert!(
                is_running && started_at.elapsed() < TIMEOUT,
                "Prometheus is not ready:\n{}",
                self.read_log()
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    pub fn read_log(&self) -> String {
        fs::read_to_string(self.directory.path().join("log")).unwrap()
    }

    /// Returns the `data` field of the response from `/api/v1/<path>`. Panics on an error response.
    pub async fn call_api(&self, path: &str, parameters: &[(&str, &str)]) -> Value {
        let request = self.client.get(format!("{}/api/v1/{path}", self.url)).query(parameters);
        let mut response: Value = request.send().await.unwrap().json().await.unwrap();
        assert_eq!(response["status"], "success", "{parameters:?}: {response}");
        response["data"].take()
    }

    /// Runs an instant query at the current time.
    pub async fn query_now(&self, expression: &str) -> Vec<Series> {
        self.query_at(expression, Timestamp::now()).await
    }

    /// Runs an instant query at `time`.
    pub async fn query_at(&self, expression: &str, time: Timestamp) -> Vec<Series> {
        parse_series(
            &self.call_api("query", &[("query", expression), ("time", &time.to_string())]).await,
        )
    }

    /// Repeats an instant query until the result is not empty.
    pub async fn wait_for_series(&self, expression: &str) -> Vec<Series> {
        let started_at = Instant::now();
        loop {
            let result = self.query_now(expression).await;
            if !result.is_empty() {
                return result;
            }
            assert!(
                started_at.elapsed() < TIMEOUT,
                "timed out on {expression}\n{}",
                self.read_log()
            );
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

impl Drop for Prometheus {
    fn drop(&mut self) {
        // The process may have exited already, and a panic here would hide the test's failure.
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// Parses the `data` field of a query response.
pub fn parse_series(data: &Value) -> Vec<Series> {
    let parse_single_series = |series: &Value| {
        let point = series["values"].as_array().and_then(|points| points.last());
        Series {
            labels: serde_json::from_value(series["metric"].clone()).unwrap(),
            value: point.unwrap_or(&series["value"])[1].as_str().unwrap().parse().unwrap(),
        }
    };
    data["result"].as_array().unwrap().iter().map(parse_single_series).collect()
}

/// Runs `promtool` with `input` on stdin, and returns stdout and stderr. Panics on failure.
pub fn run_promtool(arguments: &[&str], input: &str) -> String {
    let mut stdin = tempfile::NamedTempFile::new().unwrap();
    stdin.write_all(input.as_bytes()).unwrap();
    let mut command = Command::new("promtool");
    command.args(arguments).stdin(Stdio::from(stdin.reopen().unwrap()));
    let output = command.output().expect("promtool is on PATH");
    let output_text = String::from_utf8_lossy_owned([output.stdout, output.stderr].concat());
    assert!(output.status.success(), "promtool {arguments:?}:\n{output_text}");
    output_text
}

/// Creates TSDB blocks in `data_directory` from `backfill`, with the documented command.
pub fn create_blocks(backfill: &[u8], data_directory: &Path) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, backfill).unwrap();
    let (file, data_directory) = (file.path().to_str().unwrap(), data_directory.to_str().unwrap());
    run_promtool(
        &[
            "tsdb",
            "create-blocks-from",
            "openmetrics",
            "--max-block-duration=480h",
            file,
            data_directory,
        ],
        "",
    );
}
