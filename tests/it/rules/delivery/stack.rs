//! Runs Prometheus with the documented config and the shipped rules, Alertmanager with the shipped
//! routing, and a webhook receiver.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::SocketAddr;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;

use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpListener;
use tokio::process::{Child, Command};

use crate::operations::doc_snippets::extract_yaml_blocks;
use crate::rules::files::{list_yaml_files, read_file, resolve_path};
use test_support::port::ReservedPort;
use test_support::process::wait_until;
use test_support::prometheus::Prometheus;

/// Divisor for every duration and range. Nothing else in the rules or routes is changed.
const TIME_DIVISOR: u128 = 20;
const RULE_DIRECTORY: &str = "deploy/prometheus";

/// What Alertmanager posts to a webhook.
#[derive(Clone, Debug, Deserialize)]
pub struct Notification {
    pub receiver: String,
    pub alerts: Vec<Alert>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Alert {
    pub status: String,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
}

/// The requests that the webhook server received.
#[derive(Default)]
pub struct WebhookLog {
    pub notifications: Vec<Notification>,
    /// The same notifications as chat messages from the shipped templates: title, then text.
    pub messages: Vec<String>,
}

pub struct AlertingStack {
    pub webhook_log: Arc<Mutex<WebhookLog>>,
    pub prometheus: Prometheus,
    _alertmanager: Child,
    _directory: TempDir,
}

impl AlertingStack {
    pub async fn start_for_exporter(exporter: SocketAddr) -> Self {
        let directory = TempDir::new().unwrap();
        let webhook_log = Arc::default();
        let webhook = serve_webhook(Arc::clone(&webhook_log)).await;
        let (alertmanager, address) = start_alertmanager(directory.path(), webhook).await;

        let rule_directory = directory.path().join(RULE_DIRECTORY);
        fs::create_dir_all(&rule_directory).unwrap();
        for source_path in list_yaml_files(RULE_DIRECTORY) {
            let target_path = rule_directory.join(source_path.file_name().unwrap());
            fs::write(target_path, shorten_durations(&fs::read_to_string(source_path).unwrap()))
                .unwrap();
        }
        let config = build_prometheus_config(exporter, address, &rule_directory);
        let prometheus = Prometheus::start(&config, None).await;
        Self { webhook_log, prometheus, _alertmanager: alertmanager, _directory: directory }
    }
}

/// Returns the `prometheus.yml` of `docs/alerts.md`. Only its two addresses, its rule directory
/// and its scrape interval are replaced.
fn build_prometheus_config(
    exporter: SocketAddr,
    alertmanager: SocketAddr,
    rule_directory: &Path,
) -> String {
    let page = read_file("docs/alerts.md");
    let snippet = extract_yaml_blocks(&page).find(|block| block.starts_with("# prometheus.yml"));
    snippet
        .expect("docs/alerts.md has a prometheus.yml")
        .replace("exporter:10731", &exporter.to_string())
        .replace("alertmanager:9093", &alertmanager.to_string())
        .replace(RULE_DIRECTORY, rule_directory.to_str().unwrap())
        .replace("scrape_interval: 30s", "scrape_interval: 1s")
}

/// Divides each range, offset, `for` and interval in `yaml` by [`TIME_DIVISOR`].
fn shorten_durations(yaml: &str) -> String {
    let markers = ["[", "offset ", "for: ", "interval: ", "group_wait: "];
    markers.into_iter().fold(yaml.to_owned(), |yaml, marker| {
        let pieces = yaml.split(marker).map(|piece| {
            let end = piece
                .find(|character: char| !character.is_ascii_alphanumeric())
                .unwrap_or(piece.len());
            match humantime::parse_duration(&piece[..end]) {
                Ok(duration) => {
                    format!("{}ms{}", duration.as_millis() / TIME_DIVISOR, &piece[end..])
                }
                Err(_) => piece.to_owned(),
            }
        });
        pieces.collect::<Vec<_>>().join(marker)
    })
}

async fn serve_webhook(webhook_log: Arc<Mutex<WebhookLog>>) -> SocketAddr {
    type WebhookState = State<Arc<Mutex<WebhookLog>>>;
    let handle_webhook = async |webhook_log: WebhookState,
                                Json(notification): Json<Notification>| {
        webhook_log.lock().notifications.push(notification);
    };
    let handle_chat = async |webhook_log: WebhookState, Json(payload): Json<Value>| {
        let get_field = |name| payload["attachments"][0][name].as_str().unwrap();
        webhook_log.lock().messages.push(format!("{}\n{}", get_field("title"), get_field("text")));
        "ok"
    };
    let routes =
        Router::new().route("/webhook", post(handle_webhook)).route("/chat", post(handle_chat));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(axum::serve(listener, routes.with_state(webhook_log)).into_future());
    address
}

/// Starts Alertmanager on the shipped config, with every receiver posting to `webhook`.
async fn start_alertmanager(directory: &Path, webhook: SocketAddr) -> (Child, SocketAddr) {
    let config_text = read_file("deploy/alertmanager/alertmanager.yml");
    let mut config: Value = serde_norway::from_str(&shorten_durations(&config_text)).unwrap();
    for receiver in config["receivers"].as_array_mut().unwrap() {
        receiver["webhook_configs"] = json!([{"url": format!("http://{webhook}/webhook")}]);
        receiver["slack_configs"] = json!([{
            "api_url": format!("http://{webhook}/chat"),
            "title": r#"{{ template "fabric.title" . }}"#,
            "text": r#"{{ template "fabric.text" . }}"#,
        }]);
    }
    fs::write(directory.join("alertmanager.yml"), config.to_string()).unwrap();
    fs::copy(resolve_path("deploy/alertmanager/fabric.tmpl"), directory.join("fabric.tmpl"))
        .unwrap();

    let port = ReservedPort::bind_any();
    let address = port.address();
    let log_path = directory.join("alertmanager.log");
    let mut child = Command::new("prometheus-alertmanager")
        .current_dir(directory)
        .args([
            "--config.file=alertmanager.yml",
            "--storage.path=data",
            "--cluster.listen-address=",
        ])
        .arg(format!("--web.listen-address={address}"))
        .stdin(Stdio::null())
        .stderr(File::create(&log_path).unwrap())
        .kill_on_drop(true)
        .spawn()
        .expect("prometheus-alertmanager is on PATH");
    wait_until("Alertmanager to listen", async || {
        assert!(child.try_wait().unwrap().is_none(), "{}", fs::read_to_string(&log_path).unwrap());
        tokio::net::TcpStream::connect(address).await.ok()
    })
    .await;
    (child, address)
}

#[test]
fn shorten_durations_changes_only_durations() {
    assert_eq!(
        shorten_durations("expr: a[5m] offset 1h > 300\nfor: 2m\ngroup_by: [alertname]"),
        "expr: a[15000ms] offset 180000ms > 300\nfor: 6000ms\ngroup_by: [alertname]"
    );
}
