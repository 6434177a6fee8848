//! Each deadline state, and which runs count towards a window.

use fabric_latency_exporter::alerting::State::*;
use fabric_latency_exporter::model::{
    Activity, ActivityOutput, ActivityStatus, ChildLink, ChildRun, Run, RunDetail, RunStatus,
    Schedule,
};

use super::fixture::*;

#[tokio::test]
async fn completed_run_is_met_until_next_window_opens() {
    let fixture = AlertingFixture::with_nightly_deadline().await;
    assert_eq!(fixture.poll_status("05:00:10").await.state, Waiting);
    fixture.store_run(build_running_run(parse_time("05:00:20"))).await;
    assert_eq!(fixture.poll_status("05:20").await.state, Running);
    let run = build_completed_run("05:00:20", "05:40");
    fixture.store_run(run).await;

    let status = fixture.poll_status("05:41").await;
    assert_eq!((status.state, status.run), (Met, Some(run.id)));
    assert_eq!(status.reason, "Completed at Tue 05:40 UTC, with 20m 00s to spare.");
    let window = status.window.unwrap();
    assert_eq!((window.opens, window.due), (Some(parse_time("05:00")), parse_time("06:00")));
    assert_eq!(fixture.evaluate_status("21 04:59").await.state, Met, "a met window needs no poll");
    assert_eq!(fixture.evaluate_status("21 05:00").await.state, Waiting);
}

#[tokio::test]
async fn absent_run_is_missed_until_one_completes() {
    let fixture = AlertingFixture::with_nightly_deadline().await;
    let states = fixture.poll_states(["05:09", "05:11", "05:59", "06:00", "23:00"]).await;
    assert_eq!(states, [Waiting, NotStarted, NotStarted, Missed, Missed]);
    fixture.store_run(into_manual_run(build_running_run(parse_time("23:10")))).await;
    assert_eq!(fixture.poll_status("23:20").await.state, Missed);
    fixture.store_run(into_manual_run(build_completed_run("23:10", "23:30"))).await;
    assert_eq!(fixture.poll_status("23:31").await.state, Late);
}

#[tokio::test]
async fn failure_is_reported_after_grace_and_cleared_by_rerun() {
    for outcome in [RunStatus::Failed, RunStatus::Cancelled] {
        let fixture = AlertingFixture::with_nightly_deadline().await;
        fixture.store_run(build_finished_run(outcome, "05:00", "05:05")).await;
        assert_eq!(fixture.poll_states(["05:14", "05:16"]).await, [Waiting, Failed]);
        fixture.store_run(into_manual_run(build_running_run(parse_time("05:20")))).await;
        assert_eq!(fixture.poll_status("05:21").await.state, Running);
        fixture.store_run(into_manual_run(build_completed_run("05:20", "05:50"))).await;
        assert_eq!(fixture.poll_status("05:51").await.state, Met);
    }
}

#[tokio::test]
async fn manual_run_before_window_does_not_change_state() {
    let fixture = AlertingFixture::with_nightly_deadline().await;
    fixture.store_run(build_completed_run("19 05:00", "19 05:30")).await;
    fixture
        .store_run(into_manual_run(build_finished_run(RunStatus::Failed, "19 21:00", "19 21:05")))
        .await;
    assert_eq!(fixture.poll_status("19 21:30").await.state, Met);
    fixture.store_run(into_manual_run(build_completed_run("19 22:00", "19 22:30"))).await;
    assert_eq!(fixture.poll_states(["04:59", "05:01", "05:11"]).await, [Met, Waiting, NotStarted]);
}

#[tokio::test]
async fn run_counts_up_to_five_minutes_before_window() {
    for (start, state) in [("04:55", Met), ("04:54", NotStarted)] {
        let fixture = AlertingFixture::with_nightly_deadline().await;
        fixture.store_run(build_completed_run(start, "05:20")).await;
        assert_eq!(fixture.poll_status("05:30").await.state, state, "{start}");
    }
}

#[tokio::test]
async fn disabled_or_late_schedule_is_misconfigured() {
    let disabled_schedule = Schedule { enabled: false, ..build_daily_schedule("05:00", "UTC") };
    let expired_schedule =
        Schedule { end: "2026-10-20T09:00".parse().ok(), ..build_daily_schedule("05:00", "UTC") };
    for (schedules, reason) in [
        (vec![disabled_schedule], "is disabled"),
        (vec![build_daily_schedule("07:00", "UTC")], "12 hours before Wed 06:00 UTC"),
        (vec![expired_schedule], "12 hours before Wed 06:00 UTC"),
        (vec![], "has no schedule"),
    ] {
        let fixture = AlertingFixture::with_nightly_deadline().await;
        fixture.store_run(build_completed_run("05:00", "05:30")).await;
        assert_eq!(fixture.poll_status("11:00").await.state, Met);
        fixture.store_schedules(schedules, Some("12:00")).await;
        let status = fixture.poll_status("12:01").await;
        assert_eq!(status.state, Misconfigured);
        assert!(status.reason.contains(reason), "{}", status.reason);
        assert_eq!(
            status.get_urgent_time(),
            Some(parse_time("21 05:00")),
            "a ticket, until an hour before"
        );
    }
}

#[tokio::test]
async fn schedule_change_keeps_previous_window_met() {
    let fixture =
        AlertingFixture::with_deadline(DUE_AT_SIX, build_daily_schedule("03:00", "UTC")).await;
    fixture.store_run(build_completed_run("03:00", "03:30")).await;
    fixture.store_schedules(vec![build_daily_schedule("05:00", "UTC")], Some("12:00")).await;
    assert_eq!(
        fixture.poll_states(["12:01", "21 04:00", "21 05:11"]).await,
        [Met, Met, NotStarted]
    );
}

#[tokio::test]
async fn new_schedule_has_no_missed_window_before_creation() {
    let fixture = AlertingFixture::with_nightly_deadline().await;
    let schedule =
        Schedule { created: Some(parse_time("12:00")), ..build_daily_schedule("05:00", "UTC") };
    fixture.store_schedules(vec![schedule], None).await;
    assert_eq!(
        fixture.poll_states(["12:01", "12:02", "21 05:11"]).await,
        [Waiting, Waiting, NotStarted]
    );
}

#[tokio::test]
async fn starts_setting_replaces_schedule() {
    let yaml = "deadlines: [{pipeline: load, starts: '23:00', by: '02:00', timezone: UTC}]";
    let fixture = AlertingFixture::new(yaml).await;
    let status = fixture.poll_status("23:11").await;
    assert_eq!((status.state, status.window.unwrap().due), (NotStarted, parse_time("21 02:00")));
    fixture.store_run(into_manual_run(build_completed_run("23:30", "21 01:00"))).await;
    assert_eq!(fixture.poll_status("21 01:01").await.state, Met);
}

#[tokio::test]
async fn within_follows_each_scheduled_time() {
    let fixture = AlertingFixture::with_deadline("within: 45m", build_interval_schedule(60)).await;
    fixture.store_run(build_completed_run("04:00", "04:20")).await;
    let states = fixture.poll_states(["04:50", "05:05", "05:11", "05:46", "06:01"]).await;
    assert_eq!(states, [Met, Waiting, NotStarted, Missed, Waiting]);
    fixture.store_run(build_completed_run("06:00", "06:50")).await;
    assert_eq!(fixture.poll_status("06:51").await.state, Late);
}

#[tokio::test]
async fn overlapping_windows_report_worst_state() {
    let fixture = AlertingFixture::with_deadline("within: 40m", build_interval_schedule(15)).await;
    fixture.store_run(build_completed_run("04:45", "04:50")).await;
    for start in ["05:00", "05:15", "05:30"] {
        fixture.store_run(build_running_run(parse_time(start))).await;
    }
    assert_eq!(fixture.poll_status("05:39").await.state, Running);
    let status = fixture.poll_status("05:41").await;
    assert_eq!((status.state, status.window.unwrap().opens), (Missed, Some(parse_time("05:00"))));
}

#[tokio::test]
async fn previous_run_does_not_count_on_frequent_schedule() {
    let fixture = AlertingFixture::with_deadline("within: 4m", build_interval_schedule(5)).await;
    fixture.store_run(build_completed_run("05:00:10", "05:02")).await;
    assert_eq!(fixture.poll_states(["05:04:30", "05:09:30"]).await, [Met, Missed]);
}

#[tokio::test]
async fn deduplicated_run_does_not_alert_if_next_run_is_before_due_time() {
    for (settings, state) in [("within: 45m", Waiting), ("within: 14m", NotStarted)] {
        let fixture = AlertingFixture::with_deadline(settings, build_interval_schedule(15)).await;
        fixture.store_run(build_completed_run("05:00", "05:20")).await;
        fixture.store_run(build_finished_run(RunStatus::Deduped, "05:15", "05:15")).await;
        assert_eq!(fixture.poll_status("05:27").await.state, state, "{settings}");
    }
}

async fn create_strict_fixture() -> AlertingFixture {
    let settings = format!("{DUE_AT_SIX}, require: no_failed_activities");
    AlertingFixture::with_deadline(&settings, build_daily_schedule("05:00", "UTC")).await
}

fn build_attempt(status: ActivityStatus, start: &str, end: &str) -> Activity {
    Activity { status, ..build_activity("Copy", "Copy", parse_time(start), Some(parse_time(end))) }
}

fn build_detail(activities: Vec<Activity>) -> RunDetail {
    RunDetail { activities, ..RunDetail::default() }
}

#[tokio::test]
async fn no_failed_activities_is_running_until_activities_are_read() {
    let failed_attempt = build_attempt(ActivityStatus::Failed, "05:01", "05:05");
    let retry =
        Activity { retry: Some(1), ..build_attempt(ActivityStatus::Succeeded, "05:06", "05:10") };
    for (activities, state) in
        [(vec![failed_attempt.clone()], Missed), (vec![failed_attempt, retry], Met)]
    {
        let (fixture, run) =
            (create_strict_fixture().await, build_completed_run("05:00", "05:59:50"));
        fixture.store_run(run).await;
        assert_eq!(fixture.poll_status("06:00:30").await.state, Running);
        fixture.store_runs([(run, Some(build_detail(activities)))]).await;
        assert_eq!(fixture.poll_status("06:01").await.state, state);
    }
}

#[tokio::test]
async fn unreadable_activities_make_state_unknown() {
    let fixture = create_strict_fixture().await;
    fixture.store_run(build_completed_run("05:00", "05:30")).await;
    assert_eq!(fixture.poll_states(["05:31", "05:36", "05:38"]).await, [Running, Running, Unknown]);
}

#[tokio::test]
async fn failed_child_is_ignored_only_without_wait_on_completion() {
    let child = build_completed_run("19 12:00", "19 12:10");
    let link = ActivityOutput::Child(ChildLink { run: child.id, pipeline: None, workspace: None });
    // The child's activity starts 3 seconds after the activity that invoked it ends.
    let child_detail =
        build_detail(vec![build_attempt(ActivityStatus::Failed, "05:11:03", "05:11:30")]);
    for (wait_on_completion, expected) in [(Some(true), Failed), (Some(false), Met), (None, Met)] {
        let invoke_activity = build_activity(
            "Invoke",
            "InvokePipeline",
            parse_time("05:01"),
            Some(parse_time("05:11")),
        );
        let invoke_activity = Activity {
            wait_on_completion,
            output: Some(Box::new(link.clone())),
            ..invoke_activity
        };
        let parent =
            (build_completed_run("05:00", "05:12"), Some(build_detail(vec![invoke_activity])));
        let fixture = create_strict_fixture().await;
        fixture.store_runs([(child, Some(child_detail.clone())), parent]).await;
        assert_eq!(fixture.poll_status("05:25").await.state, expected, "{wait_on_completion:?}");
    }
}

#[tokio::test]
async fn failed_activity_in_child_fails_parent() {
    // The child's own times put it outside the window.
    let child: Run = build_completed_run("19 12:00", "19 12:10");
    let child_detail =
        build_detail(vec![build_attempt(ActivityStatus::Failed, "19 12:01", "19 12:05")]);
    let link = ActivityOutput::Child(ChildLink { run: child.id, pipeline: None, workspace: None });
    let invoke_activity =
        build_activity("Invoke", "InvokePipeline", parse_time("05:01"), Some(parse_time("05:11")));
    let parent = build_detail(vec![Activity { output: Some(Box::new(link)), ..invoke_activity }]);
    let embedded_child =
        ChildRun { id: child.id, workspace: FINANCE, detail: child_detail.clone() };

    for (children, stored_child, state) in [
        (vec![embedded_child], None, Failed),
        (vec![], Some(child_detail), Failed),
        (vec![], None, Unknown),
    ] {
        let fixture = create_strict_fixture().await;
        fixture.store_runs(stored_child.map(|child_detail| (child, Some(child_detail)))).await;
        let parent = RunDetail { children, ..parent.clone() };
        fixture.store_runs([(build_completed_run("05:00", "05:12"), Some(parent))]).await;
        fixture.poll_status("05:13").await;
        assert_eq!(fixture.poll_status("05:25").await.state, state);
    }
}
