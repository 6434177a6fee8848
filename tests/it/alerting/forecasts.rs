//! `at_risk`, and the predicted finish.

use fabric_latency_exporter::alerting::State::*;
use fabric_latency_exporter::alerting::Status;
use fabric_latency_exporter::model::{Activity, RunDetail, Seconds};
use jiff::Timestamp;

use super::fixture::*;

const STEPS: [(&str, &str, u64); 3] =
    [("Extract", "Copy", 5), ("Shape", "Script", 10), ("Publish", "Script", 5)];

/// Returns the status at `now` of a run that started at 05:00 and has `activities` so far.
async fn poll_with_activities(
    fixture: &AlertingFixture,
    now: &str,
    activities: Vec<Activity>,
) -> Status {
    let detail =
        RunDetail { activities, provisional_at: Some(parse_time(now)), ..RunDetail::default() };
    fixture.store_runs([(build_running_run(parse_time("05:00")), Some(detail))]).await;
    fixture.poll_status(now).await
}

fn build_script_activity(name: &str, start: &str, end: Option<&str>) -> Activity {
    build_activity(name, "Script", parse_time(start), end.map(parse_time))
}

#[tokio::test]
async fn unstarted_run_is_at_risk_once_median_duration_exceeds_remaining_time() {
    let fixture = AlertingFixture::with_nightly_deadline().await;
    fixture.store_baseline_runs(&STEPS).await;
    assert_eq!(
        fixture.poll_states(["05:39", "05:41", "06:00"]).await,
        [NotStarted, AtRisk, Missed]
    );
}

#[tokio::test]
async fn prediction_sums_remaining_time_of_current_and_later_activities() {
    let fixture = AlertingFixture::with_nightly_deadline().await;
    fixture.store_baseline_runs(&STEPS).await;
    let activities = vec![
        build_script_activity("Extract", "05:00", Some("05:30")),
        build_script_activity("Shape", "05:30", None),
    ];
    let status = poll_with_activities(&fixture, "05:34", activities).await;
    assert_eq!((status.state, status.predicted_finish), (Running, Some(parse_time("05:45"))));
}

#[tokio::test]
async fn hang_in_last_activity_stays_at_risk_across_restarts() {
    let mut fixture = AlertingFixture::with_nightly_deadline().await;
    fixture.store_baseline_runs(&STEPS).await;
    let activities = vec![
        build_script_activity("Extract", "05:00", Some("05:05")),
        build_script_activity("Shape", "05:05", Some("05:15")),
        build_script_activity("Publish", "05:15", None),
    ];
    let mut states = Vec::new();
    for minute in 16..60 {
        states.push(
            poll_with_activities(&fixture, &format!("05:{minute}"), activities.clone()).await.state,
        );
        fixture.restart_evaluator();
    }
    let warning_minute = 16 + states.iter().position(|&state| state == AtRisk).unwrap();
    assert!((30..=45).contains(&warning_minute), "warned at 05:{warning_minute}");
    states.dedup();
    assert_eq!(states, [Running, AtRisk]);
    assert_eq!(poll_with_activities(&fixture, "06:00", activities).await.state, Missed);
}

#[tokio::test]
async fn prediction_without_activities_uses_median_duration() {
    let fixture = AlertingFixture::with_nightly_deadline().await;
    fixture.store_baseline_runs(&STEPS).await;
    fixture.store_run(build_running_run(parse_time("05:45"))).await;
    let status = fixture.poll_status("05:46").await;
    assert_eq!((status.state, status.predicted_finish), (AtRisk, Some(parse_time("06:05"))));
}

#[tokio::test]
async fn prediction_is_absent_without_history() {
    let fixture = AlertingFixture::with_nightly_deadline().await;
    fixture.store_run(build_running_run(parse_time("05:00"))).await;
    let status = fixture.poll_status("05:59").await;
    assert_eq!((status.state, status.predicted_finish), (Running, None));
}

/// A sequential loop from `start`, with `completed_count` iterations of `iteration_minutes`.
fn build_loop_activities(
    start: Timestamp,
    completed_count: u64,
    iteration_minutes: u64,
    is_finished: bool,
) -> Vec<Activity> {
    let get_end_time = |count| start + Seconds::from_minutes(count * iteration_minutes);
    let mut activities = vec![build_activity(
        "Each table",
        "ForEach",
        start,
        is_finished.then(|| get_end_time(completed_count)),
    )];
    activities.extend((0..completed_count).map(|index| {
        build_activity("Load", "Copy", get_end_time(index), Some(get_end_time(index + 1)))
    }));
    activities.extend(
        (!is_finished).then(|| build_activity("Load", "Copy", get_end_time(completed_count), None)),
    );
    activities
}

#[tokio::test]
async fn loop_prediction_extrapolates_from_completed_iterations() {
    let fixture = AlertingFixture::with_nightly_deadline().await;
    fixture
        .store_runs((10..20).map(|day| {
            let start = parse_time(&format!("{day} 05:00"));
            let detail = RunDetail {
                activities: build_loop_activities(start, 20, 2, true),
                ..RunDetail::default()
            };
            (build_run_with_duration(start, Seconds::from_minutes(40)), Some(detail))
        }))
        .await;
    // 4 of 20 iterations took twice their median time, though the loop is within its median
    // duration.
    let status = poll_with_activities(
        &fixture,
        "05:16",
        build_loop_activities(parse_time("05:00"), 4, 4, false),
    )
    .await;
    assert_eq!((status.state, status.predicted_finish), (AtRisk, Some(parse_time("06:20"))));
}

#[tokio::test]
async fn slow_branch_affects_prediction_only_when_longest() {
    let fixture = AlertingFixture::with_nightly_deadline().await;
    fixture
        .store_runs((10..20).map(|day| {
            let build_span = |name, start, end| {
                let [start, end] = [start, end].map(|time| parse_time(&format!("{day} {time}")));
                build_activity(name, "Script", start, Some(end))
            };
            let activities = vec![
                build_span("Long", "05:00", "05:40"),
                build_span("Short", "05:00", "05:05"),
                build_span("Join", "05:40", "05:50"),
            ];
            let run = build_run_with_duration(activities[0].start, Seconds::from_minutes(50));
            (run, Some(RunDetail { activities, ..RunDetail::default() }))
        }))
        .await;
    let branches = vec![
        build_script_activity("Long", "05:00", None),
        build_script_activity("Short", "05:00", None),
    ];
    let status = poll_with_activities(&fixture, "05:20", branches).await;
    assert_eq!((status.state, status.predicted_finish), (Running, Some(parse_time("05:50"))));
}
