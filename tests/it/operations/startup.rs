//! Startup, shutdown and startup failures.

use std::net::TcpListener;

use super::{parse_startup_error, start_simulator, sum_series};
use test_support::process::{
    ExporterProcess, TestDirectory, build_exporter_command, parse_listen_addresses, wait_until,
};
use test_support::scrape::Scrape;

const INITIAL_WINDOW_YAML: &str = "metrics: {initial_window: 1d}";

#[tokio::test]
async fn counters_persist_across_sigterm_and_sigkill() {
    let simulator = start_simulator(1).await;
    let run_count =
        simulator.tenant().list_runs(jiff::Timestamp::UNIX_EPOCH..jiff::Timestamp::now()).len();
    let directory = TestDirectory::new(simulator.url(), INITIAL_WINDOW_YAML);
    let count_runs = |scrape: &str| sum_series(scrape, "fabric_pipeline_runs_total");

    let mut exporter = directory.start_exporter(&[]).await;
    // The last run may end after the simulator's frozen time.
    let initial_scrape =
        exporter.scrape_until("the runs", |text| count_runs(text) >= (run_count - 1) as f64).await;
    assert!(exporter.stop_process().await.success());
    assert!(exporter.read_log().trim_end().ends_with("stopped"), "{}", exporter.read_log());

    for _ in 0..2 {
        let mut exporter = directory.start_exporter(&["serve"]).await;
        let restored_count = count_runs(&exporter.scrape_metrics().await);
        assert!(
            (count_runs(&initial_scrape)..=run_count as f64).contains(&restored_count),
            "{restored_count} of {run_count}"
        );
        exporter.kill_process().await;
    }
}

#[tokio::test]
async fn config_error_is_reported_before_binding() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let directory = TestDirectory::new(&format!("http://{address}"), "poll: {interval: soon}");
    for args in [&["--web.listen-address", &address][..], &["--config.check"]] {
        let (message, status) = parse_startup_error(directory.run_command(args).await);
        assert!(message.starts_with("error: config.yaml:5: poll.interval: "), "{message}");
        assert_eq!(status, 64);
    }
    assert!(!directory.join_path("data").exists());
}

#[tokio::test]
async fn invalid_flags_exit_with_usage_status() {
    let simulator = start_simulator(0).await;
    let directory = TestDirectory::new(simulator.url(), "");
    let (message, status) =
        parse_startup_error(directory.run_command(&["--shard=3", "--total-shards=3"]).await);
    assert!(message.contains("shards count from 0") && status == 64, "{message}");
    let (message, status) =
        parse_startup_error(directory.run_command(&["--config.file=absent.yaml"]).await);
    assert!(message.contains("absent.yaml: cannot be read") && status == 64, "{message}");
    assert_eq!(directory.run_command(&["--log.level=loud"]).await.status.code(), Some(64));
}

#[tokio::test]
async fn config_check_creates_no_files_and_sends_no_requests() {
    let simulator = start_simulator(1).await;
    let directory = TestDirectory::new(simulator.url(), "");
    assert!(directory.run_command(&["--config.check"]).await.status.success());
    assert!(!directory.join_path("data").exists());
    assert_eq!(simulator.count_all_requests(), 0);
}

#[tokio::test]
async fn port_in_use_fails_startup() {
    let simulator = start_simulator(0).await;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let directory = TestDirectory::new(simulator.url(), "");
    let (message, status) =
        parse_startup_error(directory.run_command(&["--web.listen-address", &address]).await);
    assert!(message.contains(&format!("cannot listen on {address}")) && status == 1, "{message}");
    assert!(message.contains("stop the process that uses the port"), "{message}");
}

#[tokio::test]
async fn unwritable_storage_directory_fails_startup() {
    let simulator = start_simulator(0).await;
    let directory = TestDirectory::new(simulator.url(), "");
    // Permissions do not restrict root, so a file takes the directory's path instead.
    directory.write_file("data", "");
    let (message, status) = parse_startup_error(directory.run_command(&[]).await);
    assert!(
        message.contains("data") && message.contains("storage.path") && status == 1,
        "{message}"
    );
}

#[tokio::test]
async fn second_process_on_a_ledger_exits_and_first_keeps_running() {
    let simulator = start_simulator(1).await;
    let directory = TestDirectory::new(simulator.url(), "");
    let first_exporter = directory.start_exporter(&[]).await;
    let (message, status) = parse_startup_error(directory.run_command(&[]).await);
    assert!(message.contains("another exporter is using the ledger") && status == 1, "{message}");
    first_exporter
        .scrape_until("a pipeline", |text| sum_series(text, "fabric_pipeline_info") == 1.0)
        .await;
}

#[tokio::test]
async fn version_appears_in_flag_output_and_build_info() {
    let version = env!("CARGO_PKG_VERSION");
    let stdout = build_exporter_command().arg("--version").output().await.unwrap().stdout;
    assert_eq!(stdout, format!("fabric-latency-exporter {version}\n").into_bytes());

    let simulator = start_simulator(0).await;
    let scrape =
        TestDirectory::new(simulator.url(), "").start_exporter(&[]).await.scrape_metrics().await;
    let build_info =
        Scrape::parse(&scrape).get_value("fabric_exporter_build_info", &[("version", version)]);
    assert_eq!(build_info, Some(1.0));
}

#[tokio::test]
async fn exporter_listens_on_every_address_and_logs_json() {
    let simulator = start_simulator(1).await;
    let directory = TestDirectory::new(simulator.url(), "");
    let listen_flag = "--web.listen-address=127.0.0.1:0";
    let mut exporter =
        directory.start_exporter(&[listen_flag, listen_flag, "--log.format=json"]).await;
    let find_second_address = async || parse_listen_addresses(&exporter.read_log()).get(1).copied();
    let second_address = wait_until("the second address", find_second_address).await;
    assert_ne!(second_address, exporter.address);
    exporter.address = second_address;
    assert_eq!(exporter.send_get("/-/ready").await.status(), 200);

    exporter.stop_process().await;
    for line in exporter.read_log().lines() {
        let entry: serde_json::Value = serde_json::from_str(line).unwrap();
        assert!(entry["level"].is_string() && entry["message"].is_string(), "{line}");
    }
}

#[tokio::test]
async fn secrets_do_not_appear_in_logs_pages_or_metrics() {
    let simulator = start_simulator(1).await;
    let directory = TestDirectory::new(simulator.url(), INITIAL_WINDOW_YAML);
    let mut command = directory.build_command(&["--log.level=trace"]);
    command.env("AZURE_CLIENT_SECRET", TestDirectory::TOKEN);
    let mut exporter = ExporterProcess::spawn_process(command).await;
    let has_detail = |text: &str| sum_series(text, "fabric_pipeline_idle_share_ratio_count") > 0.0;
    let mut output_text = exporter.scrape_until("a run's detail", has_detail).await;

    // Error paths are the most likely to include a secret.
    simulator.set_token("another");
    let has_401 = |text: &str| text.contains("code=\"401\"");
    output_text += &exporter.scrape_until("the token to be refused", has_401).await;
    output_text += &exporter.send_get("/").await.text().await.unwrap();
    exporter.stop_process().await;
    output_text += &(exporter.read_log() + &exporter.read_stdout());
    output_text += &format!("{:?}", directory.run_command(&["check", "--log.level=trace"]).await);
    assert!(!output_text.contains(TestDirectory::TOKEN));
}
