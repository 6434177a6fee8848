//! The `demo` command, as run by a new user.

use std::path::Path;

use super::{start_simulator, sum_series};
use test_support::process::{ExporterProcess, build_exporter_command};

const HISTOGRAMS: [&str; 4] =
    ["start_delay_seconds", "idle_share_ratio", "queued_duration_seconds", "hc_reuse_ratio"];

#[tokio::test]
async fn demo_ignores_environment_suggests_working_commands_and_cleans_up() {
    let other_simulator = start_simulator(1).await;
    let mut command = build_exporter_command();
    command.args(["demo", "--web.listen-address=127.0.0.1:0", "--config.file=absent.yaml"]);
    for variable in ["FABRIC_EXPORTER_FABRIC__API_URL", "AZURE_AUTHORITY_HOST", "HTTP_PROXY"] {
        command.env(variable, other_simulator.url());
    }
    command.envs(
        ["TENANT_ID", "CLIENT_ID", "CLIENT_SECRET"].map(|suffix| (format!("AZURE_{suffix}"), "x")),
    );
    let mut demo = ExporterProcess::spawn_process(command).await;

    let has_observations =
        |text: &str, name| sum_series(text, &format!("fabric_pipeline_{name}_count")) > 0.0;
    let is_ready = |text: &str| {
        HISTOGRAMS.iter().all(|name| has_observations(text, name))
            && text
                .lines()
                .any(|line| line.contains("last_run_layer") && line.contains("daily_load"))
    };
    let scrape = demo.scrape_until("all four histograms", is_ready).await;
    assert_eq!(sum_series(&scrape, "fabric_exporter_simulated"), 1.0);
    let banner = demo.read_stdout();
    assert!(banner.contains("SIMULATED") && banner.contains(&demo.build_url("/")), "{banner}");
    assert!(demo.read_log().contains("ignores --config.file"), "{}", demo.read_log());
    assert!(!banner.contains('\x1b'), "ANSI escapes were written to a file");

    let suggestions = banner.lines().filter_map(|line| line.split_once(" --config.file "));
    let suggestions: Vec<Vec<_>> = suggestions
        .map(|(_, args)| args.split(' ').take_while(|word| *word != ">").collect())
        .collect();
    assert_eq!(suggestions.len(), 5);
    for args in &suggestions {
        let output =
            build_exporter_command().arg("--config.file").args(args).output().await.unwrap();
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && !output.stdout.is_empty(), "{args:?}: {stderr}");
    }

    assert!(demo.stop_process().await.success());
    assert!(!Path::new(suggestions[0][0]).parent().unwrap().exists());
    assert_eq!(other_simulator.count_all_requests(), 0);
}
