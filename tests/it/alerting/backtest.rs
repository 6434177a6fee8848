//! `backtest`, on a history whose alerts are known.

use fabric_latency_exporter::alerting::State::*;
use fabric_latency_exporter::alerting::backtest::Backtest;
use fabric_latency_exporter::model::{Interval, Run, RunDetail, RunStatus, Seconds};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::fixture::*;
use test_support::process::build_exporter_command;

const BACKTEST_CONFIG: &str =
    "deadlines: [{workspace: Finance, pipeline: load, by: '06:00', timezone: UTC}]";

fn build_nightly_run(day: u64, script_minutes: u64) -> (Run, Option<RunDetail>) {
    let start = parse_time("01 05:00") + Seconds::from_days(day - 1);
    let (run, detail) =
        build_sequential_run(start, &[("Extract", "Copy", 5), ("Shape", "Script", script_minutes)]);
    (Run { scheduled: Some(start), ..run }, detail)
}

/// Stores October's runs without a deadline: no run on the 10th, a failure and a rerun on the 12th,
/// a hang on the 14th, and slow runs that still meet the deadline from the 24th.
async fn store_october_history() -> AlertingFixture {
    let fixture = AlertingFixture::new("").await;
    let get_script_minutes = |day| {
        if day == 14 {
            100
        } else if day >= 24 {
            28
        } else {
            15
        }
    };
    fixture
        .store_runs(
            (1..=30)
                .filter(|day| ![10, 12].contains(day))
                .map(|day| build_nightly_run(day, get_script_minutes(day))),
        )
        .await;
    fixture.store_run(build_finished_run(RunStatus::Failed, "12 05:00", "12 05:03")).await;
    fixture.store_run(into_manual_run(build_completed_run("12 05:30", "12 05:50"))).await;
    fixture
}

fn run_backtest(fixture: &AlertingFixture, until: Timestamp) -> Backtest {
    fixture
        .ledger
        .read_blocking(|reader| {
            let (workspace, pipeline) =
                (reader.get_workspace(FINANCE)?, reader.get_pipeline(fixture.key)?);
            let period = Interval::new(Timestamp::MIN, until);
            Backtest::replay_pipeline(
                reader,
                &fixture.config,
                &workspace.unwrap(),
                &pipeline.unwrap(),
                period,
            )
        })
        .unwrap()
}

#[tokio::test]
async fn backtest_lists_each_incident_once_and_stops_at_end_of_history() {
    let mut fixture = store_october_history().await;
    fixture.restart_with_config(BACKTEST_CONFIG);
    fixture.store_schedules(vec![build_daily_schedule("05:00", "UTC")], None).await;
    let Backtest { deadlines, regressions, .. } =
        run_backtest(&fixture, parse_time("2026-12-01 00:00"));

    let deadline_result = &deadlines[0];
    assert_eq!(
        (
            deadline_result.met,
            deadline_result.late,
            deadline_result.missed,
            &deadline_result.caveat
        ),
        (28, 1, 1, &None)
    );
    let incidents: Vec<_> = (deadline_result.alerts.iter())
        .map(|alert| (alert.states.clone(), alert.resolved.unwrap(), alert.outcome))
        .collect();
    assert_eq!(
        incidents,
        [
            (vec![NotStarted, AtRisk, Missed], parse_time("11 05:00"), Missed),
            (vec![Failed], parse_time("12 05:30"), Met),
            (vec![AtRisk, Missed], parse_time("14 06:45"), Late),
        ]
    );
    assert_eq!(
        [deadline_result.alerts[0].fired, deadline_result.alerts[1].fired],
        ["10 05:10:30", "12 05:13:30"].map(parse_time)
    );
    // Until 05:20 the hung run looked normal, so an earlier alert would have used future data.
    assert!(
        (parse_time("14 05:30")..parse_time("14 05:50")).contains(&deadline_result.alerts[2].fired)
    );

    let [regression] = &regressions[..] else { panic!("{regressions:?}") };
    assert_eq!((regression.since, regression.resolved), (parse_time("24 05:33"), None));
    assert_eq!(
        [regression.baseline.p50, regression.recent.p50],
        [20, 33].map(Seconds::from_minutes)
    );
}

async fn run_backtest_command(
    fixture: &AlertingFixture,
    yaml: &str,
    args: &[&str],
) -> (bool, String) {
    let config_path = fixture.directory.path().join("trial.yaml");
    let storage = format!("storage: {{path: '{}'}}", fixture.directory.path().display());
    std::fs::write(&config_path, format!("{storage}\n{yaml}")).unwrap();
    let mut command = build_exporter_command();
    let output = command.arg("backtest").arg("--config.file").arg(config_path).args(args).output();
    let output = output.await.unwrap();
    (output.status.success(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[tokio::test]
async fn backtest_command_evaluates_deadline_absent_from_daemon_config() {
    let fixture = store_october_history().await;
    let (is_success, json) =
        run_backtest_command(&fixture, BACKTEST_CONFIG, &["--format", "json"]).await;
    assert!(is_success, "{json}");
    let pipeline = &serde_json::from_str::<Value>(&json).unwrap()["pipelines"][0];
    assert_eq!(pipeline["deadlines"][0]["alerts"][1]["states"], json!(["failed"]));
    assert_eq!(pipeline["regressions"][0]["activity"], json!({"name": "Shape", "by": 780.0}));

    let (_, table) =
        run_backtest_command(&fixture, BACKTEST_CONFIG, &["--timezone", "Europe/London"]).await;
    for expected in
        ["4 alerts would have fired", "2026-10-12 06:13", "failed, then met", "inferred"]
    {
        assert!(table.contains(expected), "{expected} is not in:\n{table}");
    }
}

#[tokio::test]
async fn backtest_command_reports_unmatched_name() {
    let fixture = store_october_history().await;
    let hint = r#"no pipeline "lod"; did you mean "load"?"#;
    let (is_success, output) =
        run_backtest_command(&fixture, &BACKTEST_CONFIG.replace("load", "lod"), &[]).await;
    assert!(is_success && output.contains(hint), "{output}");
    let (is_success, output) =
        run_backtest_command(&fixture, BACKTEST_CONFIG, &["--pipeline", "lod"]).await;
    assert!(!is_success && output.contains(hint), "{output}");
}

#[tokio::test]
async fn backtest_counts_each_overlapping_window() {
    let fixture = AlertingFixture::with_deadline("within: 40m", build_interval_schedule(30)).await;
    fixture
        .store_runs((0..6).map(|index| {
            let duration = Seconds::from_minutes(if index == 3 { 45 } else { 20 });
            (
                build_run_with_duration(
                    parse_time("05:00") + Seconds::from_minutes(30 * index),
                    duration,
                ),
                None,
            )
        }))
        .await;
    let deadline_result = run_backtest(&fixture, parse_time("09:00")).deadlines.remove(0);
    assert_eq!((deadline_result.met, deadline_result.late, deadline_result.missed), (5, 1, 0));
    assert_eq!(Vec::from_iter(deadline_result.alerts.iter().map(|alert| alert.outcome)), [Late]);
}
