//! Scrapes the binary's demo with a real Prometheus.

use test_support::process::{ExporterProcess, build_exporter_command};
use test_support::prometheus::{Prometheus, create_blocks, run_promtool};
use test_support::scrape::Scrape;

const HISTOGRAMS: [&str; 4] = [
    "fabric_pipeline_start_delay_seconds",
    "fabric_pipeline_idle_share_ratio",
    "fabric_pipeline_queued_duration_seconds",
    "fabric_pipeline_hc_reuse_ratio",
];

#[tokio::test]
#[ignore = "needs prometheus and promtool: .ci/run installs them"]
async fn prometheus_computes_p95_of_each_histogram() {
    let demo = ExporterProcess::start_demo(&[]).await;
    let prometheus = Prometheus::start_scraping(&[demo.address]).await;
    for name in HISTOGRAMS {
        let p95_query = format!("histogram_quantile(0.95, sum by (le) ({name}_bucket)) > 0");
        let max_value = if name.ends_with("_ratio") { 1.0 } else { 7_200.0 };
        assert!(prometheus.wait_for_series(&p95_query).await[0].value <= max_value, "{name}");
    }
    assert_eq!(prometheus.query_now("fabric_exporter_simulated").await[0].value, 1.0);
    assert_eq!(run_promtool(&["check", "metrics"], &demo.scrape_metrics().await), "");
}

#[tokio::test]
#[ignore = "needs prometheus and promtool: .ci/run installs them"]
async fn promtool_imports_backfill_of_running_demo() {
    let demo = ExporterProcess::start_demo(&[]).await;
    let has_read_history = |text: &str| {
        let scrape = Scrape::parse(text);
        let is_zero_everywhere = |name| {
            scrape.select_samples(name, &[]).iter().filter(|sample| sample.value == 0.0).count()
                == 4
        };
        is_zero_everywhere("fabric_exporter_catching_up")
            && is_zero_everywhere("fabric_exporter_backlog_runs")
    };
    demo.scrape_until("the four workspaces' history", has_read_history).await;
    let banner = demo.read_stdout();
    let config_path = banner.split_whitespace().find(|word| word.ends_with("config.yaml")).unwrap();
    let arguments =
        ["backfill", "--config.file", config_path, "--label", "job=a b", "--since", "10d"];
    let output = build_exporter_command().args(arguments).output().await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let data_directory = tempfile::tempdir().unwrap();
    create_blocks(&output.stdout, data_directory.path());
    let prometheus = Prometheus::start("{}", Some(data_directory.path())).await;
    let query =
        r#"max_over_time(fabric_pipeline_runs_total{job="a b", pipeline="daily_load"}[11d])"#;
    // Ten days, minus the one that the demo counts live; a run may cross either boundary.
    let run_count = prometheus.query_now(query).await[0].value;
    assert!((8.0..=10.0).contains(&run_count), "{run_count}");
}
