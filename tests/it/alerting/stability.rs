//! No alert on stale data, and no flapping between polls, in a redeploy or across a restart.

use fabric_latency_exporter::alerting::State::*;
use fabric_latency_exporter::model::{PipelineId, Run, RunStatus, Schedule, Seconds};
use uuid::Uuid;

use super::fixture::*;

#[tokio::test]
async fn state_does_not_change_between_polls() {
    let fixture = AlertingFixture::with_nightly_deadline().await;
    fixture.store_baseline_runs(&[("Copy", "Copy", 30)]).await;
    fixture.poll_status("05:09:50").await;
    assert_eq!(
        fixture.evaluate_status("05:10:15").await.state,
        Waiting,
        "it may have started since"
    );

    fixture.store_run(build_running_run(parse_time("05:29:55"))).await;
    assert_eq!(fixture.poll_status("05:59:50").await.state, Running);
    assert_eq!(fixture.evaluate_status("06:00:15").await.state, Running, "it may have ended since");
    fixture.store_run(build_completed_run("05:29:55", "05:59:55")).await;
    assert_eq!(fixture.poll_status("06:00:20").await.state, Met);
}

#[tokio::test]
async fn fabric_outage_is_unknown_not_missed() {
    let fixture = AlertingFixture::with_nightly_deadline().await;
    fixture.store_run(build_completed_run("19 05:00", "19 05:30")).await;
    fixture.poll_status("19 05:31").await;
    for (now, state) in [("05:04", Waiting), ("05:06", Unknown), ("07:00", Unknown)] {
        let status = fixture.evaluate_status(now).await;
        assert_eq!(
            (status.state, status.get_urgent_time()),
            (state, Some(parse_time("05:00"))),
            "{now}"
        );
    }
    assert_eq!(fixture.poll_status("07:01").await.state, Missed);
}

#[tokio::test]
async fn restart_preserves_state() {
    let mut fixture = AlertingFixture::with_nightly_deadline().await;
    for (polled_at, now, state) in
        [("05:11", "05:12", NotStarted), ("06:01", "06:02", Missed), ("06:03", "06:10", Unknown)]
    {
        fixture.poll_status(polled_at).await;
        assert_eq!(fixture.evaluate_status(now).await.state, state);
        fixture.restart_evaluator();
        assert_eq!(fixture.evaluate_status(now).await.state, state, "after a restart");
    }
}

#[tokio::test]
async fn restart_after_72_hours_waits_for_first_poll() {
    let mut fixture = AlertingFixture::with_nightly_deadline().await;
    fixture.store_run(build_completed_run("05:00", "05:30")).await;
    // The last published value: the rules page from the next window's opening, indefinitely.
    assert_eq!(fixture.poll_status("07:00").await.get_urgent_time(), Some(parse_time("21 05:00")));

    fixture.restart_evaluator();
    assert_eq!(
        fixture.evaluate_status("23 07:00").await.state,
        Waiting,
        "no poll since the restart"
    );
    fixture.store_run(build_completed_run("23 05:00", "23 05:30")).await;
    assert_eq!(fixture.poll_status("23 07:00:05").await.state, Met);

    fixture.restart_evaluator();
    assert_eq!(fixture.evaluate_status("26 07:00").await.state, Waiting);
    assert_eq!(
        fixture.evaluate_status("26 07:06").await.state,
        Unknown,
        "stale_after has passed since the restart"
    );
    assert_eq!(fixture.poll_status("26 07:07").await.state, Missed);
}

#[tokio::test]
async fn immediate_failure_continues_incident() {
    let fixture = AlertingFixture::with_nightly_deadline().await;
    assert_eq!(fixture.poll_status("05:11").await.state, NotStarted);
    fixture.store_run(build_finished_run(RunStatus::Failed, "05:11:05", "05:11:20")).await;
    assert_eq!(fixture.poll_status("05:11:30").await.state, Failed);
}

const REDEPLOYED_PIPELINE_ID: PipelineId = PipelineId(Uuid::from_u128(3));

#[tokio::test]
async fn redeploy_keeps_open_window() {
    let fixture = AlertingFixture::with_nightly_deadline().await;
    fixture.store_run(build_running_run(parse_time("05:00"))).await;
    assert_eq!(fixture.poll_status("05:02").await.state, Running);
    fixture.rediscover_pipeline(None, "05:02:30").await;
    assert_eq!(
        fixture.evaluate_status("05:15").await.state,
        Waiting,
        "within the redeploy grace period"
    );

    fixture.rediscover_pipeline(Some(REDEPLOYED_PIPELINE_ID), "05:16").await;
    assert_eq!(fixture.evaluate_status("05:16").await.state, Waiting);
    let new_schedule =
        Schedule { created: Some(parse_time("05:16")), ..build_daily_schedule("05:00", "UTC") };
    fixture.store_schedules(vec![new_schedule], None).await;
    assert_eq!(fixture.evaluate_status("05:16:10").await.state, Waiting);
    assert_eq!(
        fixture.poll_status("05:16:20").await.state,
        NotStarted,
        "the run was deleted with the old item"
    );
    fixture
        .store_run(Run {
            pipeline: REDEPLOYED_PIPELINE_ID,
            ..into_manual_run(build_completed_run("05:20", "05:50"))
        })
        .await;
    assert_eq!(fixture.poll_status("05:51").await.state, Met);
}

#[tokio::test]
async fn redeploy_continues_incident() {
    let fixture = AlertingFixture::with_nightly_deadline().await;
    assert_eq!(fixture.poll_status("06:30").await.state, Missed);
    fixture.rediscover_pipeline(Some(REDEPLOYED_PIPELINE_ID), "06:31").await;
    assert_eq!(fixture.evaluate_status("06:31").await.state, Missed);
    let new_schedule =
        Schedule { created: Some(parse_time("06:31")), ..build_daily_schedule("05:00", "UTC") };
    fixture.store_schedules(vec![new_schedule], None).await;
    assert_eq!(fixture.evaluate_status("06:31:10").await.state, Missed);
    assert_eq!(fixture.poll_status("06:31:20").await.state, Missed);
}

#[tokio::test]
async fn deleted_pipeline_is_misconfigured_after_15_minutes() {
    let fixture = AlertingFixture::with_nightly_deadline().await;
    fixture.store_run(build_completed_run("05:00", "05:30")).await;
    fixture.poll_status("11:59").await;
    fixture.rediscover_pipeline(None, "12:00").await;
    assert_eq!(fixture.evaluate_status("12:14").await.state, Met);
    assert_eq!(fixture.evaluate_status("12:15").await.state, Misconfigured);
}

#[tokio::test]
async fn pruned_run_does_not_make_window_missed() {
    let settings = format!("{DUE_AT_SIX}, days: [tue]");
    for (was_evaluated, state) in [(true, Met), (false, Waiting)] {
        let fixture =
            AlertingFixture::with_deadline(&settings, build_daily_schedule("05:00", "UTC")).await;
        fixture.store_run(build_completed_run("05:00", "05:30")).await;
        if was_evaluated {
            assert_eq!(fixture.poll_status("05:31").await.state, Met);
        }
        fixture.store_run(build_finished_run(RunStatus::Failed, "23 05:00", "23 05:30")).await;
        let (key, now) = (fixture.key, parse_time("23 06:00"));
        fixture
            .write_ledger(move |writer| {
                writer.advance_retention_cutoff(now, Seconds::from_days(2))?;
                writer.prune_pipeline(key, now)
            })
            .await;
        assert_eq!(fixture.poll_states(["23 06:00", "23 06:01"]).await, [state; 2]);
        assert_eq!(fixture.poll_status("27 05:11").await.state, NotStarted);
    }
}

#[tokio::test]
async fn failed_save_of_deadline_state_is_retried() {
    let mut fixture = AlertingFixture::with_nightly_deadline().await;
    fixture.poll_status("05:09").await;
    let database = rusqlite::Connection::open(fixture.ledger.file()).unwrap();
    let trigger =
        "CREATE TRIGGER full BEFORE INSERT ON notes BEGIN SELECT raise(ABORT, 'disk is full'); END";
    database.execute_batch(trigger).unwrap();
    assert_eq!(fixture.poll_status("05:11").await.state, NotStarted);
    database.execute_batch("DROP TRIGGER full").unwrap();
    assert_eq!(fixture.poll_status("05:11:01").await.state, NotStarted);

    // Without the stored incident, this failure would get a new grace period and be `waiting`.
    fixture.restart_evaluator();
    fixture.store_run(build_finished_run(RunStatus::Failed, "05:11:05", "05:11:20")).await;
    assert_eq!(fixture.poll_status("05:11:30").await.state, Failed);
}
