//! Control characters in names are escaped in the log, in errors and in the output of commands.

use std::sync::Arc;

use fabric_latency_exporter::simulator::{
    Behavior, Monitoring, Pipeline, RunScript, Simulator, Step, Tenant, Workspace,
};
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{parse_startup_error, sum_series};
use test_support::process::{ExporterProcess, TestDirectory, wait_until};

/// DEL, C1 controls, bidirectional controls, and the line and paragraph separators.
const NON_C0_CONTROLS: &str =
    "\u{7f}\u{85}\u{9b}\u{61c}\u{200e}\u{200f}\u{2028}\u{2029}\u{202a}\u{202e}\u{2066}\u{2069}";
const C0_CONTROLS: &str = "\u{7}\u{8}\r\u{1b}";
const READABLE_PREFIX: &str = "Café日本";

/// A name without C0 controls or spaces, which logfmt writes without quotes.
fn build_unquoted_name() -> String {
    format!("{READABLE_PREFIX}{NON_C0_CONTROLS}x")
}

/// A name with every class of control character.
fn build_name() -> String {
    format!("{READABLE_PREFIX}{NON_C0_CONTROLS}{C0_CONTROLS}x")
}

#[track_caller]
fn assert_escaped(output: &str) {
    let is_control =
        |character| NON_C0_CONTROLS.contains(character) || C0_CONTROLS.contains(character);
    let unescaped_line = output.lines().find(|line| line.contains(is_control));
    assert_eq!(unescaped_line, None);
    assert!(output.contains(READABLE_PREFIX), "{output}");
}

/// Starts a tenant with one finished run, whose workspace, pipeline and activity have `name`.
async fn start_simulator(name: &str) -> Simulator {
    let now = Timestamp::now();
    let mut tenant = Tenant::new(6, now - SignedDuration::from_hours(4));
    tenant.behavior = Behavior::without_quotas_or_lag();
    let workspace = tenant.add_workspace(Workspace::new(name).monitoring(Monitoring::None));
    let pipeline =
        tenant.add_pipeline(workspace, Pipeline::new(name, vec![Step::new_copy(name, 60.0)]));
    tenant.add_run(pipeline, RunScript::new_manual(now - SignedDuration::from_hours(1)));
    let simulator = Simulator::start(tenant, Arc::new(move || now)).await.unwrap();
    simulator.set_token(TestDirectory::TOKEN);
    simulator
}

async fn wait_for_history(exporter: &ExporterProcess) {
    let is_logged =
        async || exporter.read_log().contains("earlier runs have been listed").then_some(());
    wait_until("the workspace to be logged", is_logged).await;
    let is_complete = |scrape: &str| {
        sum_series(scrape, "fabric_pipeline_last_run_duration_seconds") > 0.0
            && sum_series(scrape, "fabric_exporter_history_backlog_runs") == 0.0
    };
    exporter.scrape_until("the run's detail", is_complete).await;
}

#[tokio::test]
async fn both_log_formats_escape_control_characters() {
    for name in [build_unquoted_name(), build_name()] {
        let simulator = start_simulator(&name).await;
        for format in ["logfmt", "json"] {
            let directory = TestDirectory::new(simulator.url(), "");
            let mut exporter = directory.start_exporter(&["--log.format", format]).await;
            wait_for_history(&exporter).await;
            exporter.stop_process().await;
            let log = exporter.read_log();
            assert_escaped(&log);
            if format == "json" {
                let entries: Vec<Value> =
                    log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
                assert!(entries.iter().any(|entry| entry["workspace"] == name), "{log}");
            }
        }
    }
}

#[tokio::test]
async fn commands_escape_control_characters() {
    let name = build_name();
    let simulator = start_simulator(&name).await;
    let directory =
        TestDirectory::new(simulator.url(), "deadlines: [{pipeline: 'Caf*', by: '06:00'}]");
    let exporter = directory.start_exporter(&[]).await;
    wait_for_history(&exporter).await;

    for (args, json_pointer) in [
        (&["report", "--format=json"][..], Some("/ranking/0/pipeline")),
        (&["backtest", "--format=json"], Some("/pipelines/0/pipeline")),
        (&["explain", "Caf*", "--format=json"], Some("/verdict/activity")),
        (&["explain", "Caf*", "--format=html"], None),
        (&["explain", "Caf*"], None),
        (&["report"], None),
        (&["report", "--format=csv"], None),
        (&["backtest"], None),
        (&["check"], None),
    ] {
        let output = directory.run_command(args).await;
        assert!(!output.stdout.is_empty(), "{args:?}: {output:?}");
        let stdout = String::from_utf8(output.stdout).unwrap();
        assert_escaped(&stdout);
        if let Some(pointer) = json_pointer {
            let document: Value = serde_json::from_str(&stdout).unwrap();
            assert_eq!(document.pointer(pointer), Some(&json!(name)), "{args:?}: {stdout}");
        }
    }
}

#[tokio::test]
async fn errors_escape_control_characters() {
    let simulator = start_simulator("Finance").await;
    let name = format!("{}\nsecond", build_name());
    let directory = TestDirectory::new(simulator.url(), "");
    for args in [&["--config.check", "--config.file", &name][..], &["explain", "--file", &name]] {
        let (message, _) = parse_startup_error(directory.run_command(args).await);
        assert_escaped(&message);
    }
    let usage_error = directory.run_command(&["report", "--days", &build_unquoted_name()]).await;
    assert_eq!(usage_error.status.code(), Some(64));
    assert_escaped(&String::from_utf8(usage_error.stderr).unwrap());
}
