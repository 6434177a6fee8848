//! Reloading the configuration at runtime.

use rustix::process::Signal;

use super::{start_simulator, sum_series};
use test_support::process::{ExporterProcess, TestDirectory};

const RELOAD_SUCCESS_METRIC: &str = "fabric_exporter_config_last_reload_successful";

async fn wait_for_state(
    exporter: &ExporterProcess,
    workspace_count: u8,
    is_reload_successful: bool,
) -> String {
    let expected = (f64::from(workspace_count), f64::from(is_reload_successful));
    let parse_state = |text: &str| {
        (sum_series(text, "fabric_pipeline_info"), sum_series(text, RELOAD_SUCCESS_METRIC))
    };
    exporter.scrape_until(&format!("{expected:?}"), |text| parse_state(text) == expected).await
}

#[tokio::test]
async fn sighup_applies_valid_config_and_keeps_previous_on_error() {
    let simulator = start_simulator(3).await;
    let directory = TestDirectory::new(simulator.url(), "workspaces: [team_0]");
    let exporter = directory.start_exporter(&[]).await;
    let initial_scrape = wait_for_state(&exporter, 1, true).await;

    directory.write_config(simulator.url(), "workspaces: [team_0, team_1]\npol: {}");
    exporter.send_signal(Signal::HUP);
    wait_for_state(&exporter, 1, false).await;
    assert!(exporter.read_log().contains("did you mean `poll`?"));

    directory.write_config(simulator.url(), "workspaces: [team_0, team_1]");
    exporter.send_signal(Signal::HUP);
    let reloaded_scrape = wait_for_state(&exporter, 2, true).await;
    let count_requests = |scrape| sum_series(scrape, "fabric_exporter_requests_total");
    assert!(count_requests(&reloaded_scrape) > count_requests(&initial_scrape));

    directory.write_config(simulator.url(), "workspaces: [team_2]");
    exporter.send_signal(Signal::HUP);
    let has_only_team_2 = |text: &str| text.contains("team_2") && !text.contains("team_0");
    exporter.scrape_until("the removed workspaces to disappear", has_only_team_2).await;
}

#[tokio::test]
async fn http_reload_reports_success_or_error() {
    let simulator = start_simulator(2).await;
    let directory = TestDirectory::new(simulator.url(), "workspaces: [team_0]");
    let exporter = directory.start_exporter(&["--web.enable-lifecycle"]).await;
    assert_eq!(exporter.send_get("/-/reload").await.status(), 405);

    directory.write_config(simulator.url(), "");
    assert_eq!(exporter.send_post("/-/reload").await.status(), 200);
    wait_for_state(&exporter, 2, true).await;

    let config = std::fs::read_to_string(directory.join_path("config.yaml")).unwrap();
    directory.write_file("config.yaml", config.replace("path: data", "path: elsewhere"));
    let response = exporter.send_post("/-/reload").await;
    assert_eq!(response.status(), 500);
    assert!(response.text().await.unwrap().contains("storage.path cannot change"));
    wait_for_state(&exporter, 2, false).await;
}

#[tokio::test]
async fn http_reload_is_disabled_by_default() {
    let simulator = start_simulator(0).await;
    let directory = TestDirectory::new(simulator.url(), "");
    assert_eq!(directory.start_exporter(&[]).await.send_post("/-/reload").await.status(), 403);
}
