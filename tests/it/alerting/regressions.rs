//! The regression detector over a ledger: causes, settings, restarts and replicas.

use std::ops::Range;
use std::sync::Arc;

use fabric_latency_exporter::alerting::{Measure, Regression, load_regressions};
use fabric_latency_exporter::model::{
    ActivityOutput, CopyOutput, Layer, PipelineId, Run, RunDetail, RunStatus, Seconds,
};
use jiff::Timestamp;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use uuid::Uuid;

use super::fixture::*;

/// Returns 05:00 on day `day_index`, where 0 is Monday 3 August 2026.
fn get_day_start(day_index: u64) -> Timestamp {
    parse_time("2026-08-03 05:00") + Seconds::from_days(day_index)
}

/// One run per day: a 10-minute copy, a wait and a script.
fn build_daily_runs(
    days: Range<u64>,
    wait_minutes: u64,
    script_minutes: u64,
) -> Vec<(Run, Option<RunDetail>)> {
    let steps = [
        ("Extract", "Copy", 10),
        ("Pause", "Wait", wait_minutes),
        ("Shape", "Script", script_minutes),
    ];
    days.map(|day_index| build_sequential_run(get_day_start(day_index), &steps)).collect()
}

async fn get_open_regression(fixture: &AlertingFixture, measure: Measure) -> Option<Regression> {
    fixture.evaluate_regressions().await.get_measure(measure)?.open.clone()
}

/// Stores 40 daily runs of 32 minutes, then 10 of 62 minutes.
async fn create_regressed_fixture(yaml: &str) -> AlertingFixture {
    let fixture = AlertingFixture::new(yaml).await;
    fixture
        .store_runs([build_daily_runs(0..40, 2, 20), build_daily_runs(40..50, 2, 50)].concat())
        .await;
    fixture
}

#[tokio::test]
async fn regression_opens_after_learning_and_closes_on_recovery() {
    let fixture = AlertingFixture::new("").await;
    fixture.store_runs(build_daily_runs(0..5, 2, 20)).await;
    assert!(fixture.evaluate_regressions().await.is_learning());
    fixture.store_runs(build_daily_runs(5..40, 2, 20)).await;
    assert!(!fixture.evaluate_regressions().await.is_learning());
    fixture.store_runs(build_daily_runs(40..42, 2, 50)).await;
    assert_eq!(
        get_open_regression(&fixture, Measure::Duration).await,
        None,
        "two slow runs are no regression"
    );

    fixture.store_runs(build_daily_runs(42..110, 2, 50)).await;
    let status =
        fixture.evaluate_regressions().await.get_measure(Measure::Duration).cloned().unwrap();
    let Regression { episode: period, cause } =
        status.open.expect("slow runs must not become the baseline");
    assert_eq!(period.since, get_day_start(40) + Seconds::from_minutes(62));
    let growth = cause.activity.unwrap();
    assert_eq!(
        (cause.layer, &*growth.name, growth.by),
        (Some(Layer::Work), "Shape", Seconds::from_minutes(30))
    );
    let (recent, baseline) = (status.recent, status.baseline.unwrap());
    assert_eq!(
        [recent.p50, recent.p95, baseline.p50, baseline.p95],
        [62, 62, 32, 32].map(Seconds::from_minutes)
    );
    assert_eq!(get_open_regression(&fixture, Measure::Idle).await, None);

    fixture.store_runs(build_daily_runs(110..116, 2, 20)).await;
    assert_eq!(get_open_regression(&fixture, Measure::Duration).await, None);
    fixture
        .store_runs([build_daily_runs(116..125, 2, 20), build_daily_runs(125..131, 2, 50)].concat())
        .await;
    assert!(
        get_open_regression(&fixture, Measure::Duration).await.is_some(),
        "the baseline must exclude the slow runs"
    );
}

#[tokio::test]
async fn longer_wait_is_attributed_to_idle_layer() {
    let fixture = AlertingFixture::new("").await;
    fixture
        .store_runs([build_daily_runs(0..40, 2, 20), build_daily_runs(40..50, 30, 20)].concat())
        .await;
    for measure in [Measure::Duration, Measure::Idle] {
        let cause = get_open_regression(&fixture, measure).await.unwrap().cause;
        assert_eq!((cause.layer, &*cause.activity.unwrap().name), (Some(Layer::Idle), "Pause"));
    }
}

#[tokio::test]
async fn regression_without_activities_has_no_layer() {
    let fixture = AlertingFixture::new("").await;
    let runs = [build_daily_runs(0..40, 2, 20), build_daily_runs(40..50, 2, 50)].concat();
    fixture.store_runs(runs.into_iter().map(|(run, _)| (run, None))).await;
    assert_eq!(
        get_open_regression(&fixture, Measure::Duration).await,
        None,
        "deferred until the activities are read"
    );
    fixture.evaluate_at("2027-01-01 00:10").await;
    assert_eq!(
        get_open_regression(&fixture, Measure::Duration).await.unwrap().cause,
        Default::default()
    );
    assert_eq!(fixture.evaluate_regressions().await.get_measure(Measure::Idle), None);
}

#[tokio::test]
async fn later_start_opens_only_start_delay_regression() {
    let fixture = AlertingFixture::new("").await;
    fixture
        .store_runs((0..50).map(|day_index| {
            let delay = Seconds::new(if day_index < 40 { 0 } else { 300 });
            (
                Run {
                    scheduled: Some(get_day_start(day_index)),
                    ..build_run_with_duration(
                        get_day_start(day_index) + delay,
                        Seconds::from_hours(1),
                    )
                },
                None,
            )
        }))
        .await;
    assert_eq!(
        get_open_regression(&fixture, Measure::StartDelay).await.unwrap().cause.layer,
        Some(Layer::StartDelay)
    );
    assert_eq!(get_open_regression(&fixture, Measure::Duration).await, None);
}

#[tokio::test]
async fn manual_and_failed_runs_are_ignored() {
    let into_failed_run: fn(Run) -> Run = |run| Run { status: RunStatus::Failed, ..run };
    for convert_run in [into_manual_run, into_failed_run] {
        let fixture = AlertingFixture::new("").await;
        fixture.store_runs(build_daily_runs(0..40, 2, 20)).await;
        fixture
            .store_runs(
                build_daily_runs(40..50, 2, 50)
                    .into_iter()
                    .map(|(run, detail)| (convert_run(run), detail)),
            )
            .await;
        assert_eq!(get_open_regression(&fixture, Measure::Duration).await, None);
    }
}

#[tokio::test]
async fn shifted_weekend_and_weekly_slow_day_are_not_regressions() {
    for (slow_days, step_hours) in itertools::iproduct!([[4, 5].as_slice(), &[0]], [1, 24]) {
        let fixture = AlertingFixture::new("").await;
        let build_runs = |hours: Range<u64>| {
            hours.step_by(step_hours).map(move |hour| {
                let is_slow = slow_days.contains(&(hour / 24 % 7));
                let duration = Seconds::from_minutes(if is_slow { 20 } else { 10 });
                (
                    build_run_with_duration(get_day_start(0) + Seconds::from_hours(hour), duration),
                    None,
                )
            })
        };

        fixture.store_runs(build_runs(0..24 * 70)).await;
        for day_index in 70..77 {
            fixture.store_runs(build_runs(24 * day_index..24 * (day_index + 1))).await;
            assert_eq!(
                get_open_regression(&fixture, Measure::Duration).await,
                None,
                "{slow_days:?}, each {step_hours}h"
            );
        }
    }
}

#[tokio::test]
async fn baseline_since_resets_baseline_and_is_reversible() {
    let mut fixture = create_regressed_fixture("").await;
    let initial_regression = get_open_regression(&fixture, Measure::Duration).await.unwrap();
    fixture.restart_with_config("pipelines: [{name: load, baseline_since: 2026-09-12}]");
    let status =
        fixture.evaluate_regressions().await.get_measure(Measure::Duration).cloned().unwrap();
    assert_eq!((status.open, status.baseline.unwrap().p50), (None, Seconds::from_minutes(62)));
    fixture.restart_with_config("");
    assert_eq!(get_open_regression(&fixture, Measure::Duration).await, Some(initial_regression));
}

#[tokio::test]
async fn maintenance_runs_are_excluded_from_scoring_and_baseline() {
    let window = "{from: 2026-09-12, to: 2026-09-21, timezone: UTC}";
    let fixture =
        create_regressed_fixture(&format!("pipelines: [{{name: load, maintenance: [{window}]}}]"))
            .await;
    fixture.store_runs(build_daily_runs(50..60, 2, 20)).await;
    let status =
        fixture.evaluate_regressions().await.get_measure(Measure::Duration).cloned().unwrap();
    assert_eq!([status.recent.p95, status.baseline.unwrap().p95], [Seconds::from_minutes(32); 2]);
    assert_eq!(status.open, None);
}

#[tokio::test]
async fn restart_reuses_stored_detector_result() {
    let mut fixture = create_regressed_fixture("").await;
    let initial_snapshot = fixture.evaluate_at("00:00").await;
    assert!(Arc::ptr_eq(
        &initial_snapshot.regressions,
        &fixture.evaluate_at("00:01").await.regressions
    ));
    // The runs change without marking the pipeline, so only the stored result can be equal.
    let key = fixture.key;
    let mut runs = fixture
        .ledger
        .read_blocking(|reader| reader.list_runs_before(key, parse_time("00:00"), 10))
        .unwrap();
    runs.iter_mut().for_each(|stored_run| stored_run.run.status = RunStatus::Failed);
    fixture
        .write_ledger(move |writer| {
            runs.iter().try_for_each(|stored_run| writer.save_run(stored_run, parse_time("00:00")))
        })
        .await;
    fixture.restart_evaluator();
    assert_eq!(fixture.evaluate_at("00:02").await.regressions, initial_snapshot.regressions);
}

#[tokio::test]
async fn detector_result_is_independent_of_arrival_order() {
    let mut rng = Pcg64Mcg::seed_from_u64(4);
    let history: Vec<_> = (0..240)
        .map(|index| {
            let extra_minutes = if (120..150).contains(&index) || index >= 215 { 30 } else { 0 };
            let steps = [
                ("Pause", "Wait", rng.random_range(1..4)),
                ("Shape", "Script", extra_minutes + rng.random_range(18..24)),
            ];
            build_sequential_run(get_day_start(0) + Seconds::from_hours(6 * index), &steps)
        })
        .collect();
    let batch_fixture = AlertingFixture::new("").await;
    batch_fixture.store_runs(history.clone()).await;
    let expected = batch_fixture.evaluate_regressions().await;
    assert!(expected.get_measure(Measure::Duration).unwrap().open.is_some());

    // In chronological order, each run before its activities, with restarts.
    let mut live_fixture = AlertingFixture::new("").await;
    for (index, (run, detail)) in history.iter().cloned().enumerate() {
        for detail in [None, detail] {
            live_fixture.store_runs([(run, detail)]).await;
            live_fixture.evaluate_regressions().await;
        }
        if index % 50 == 0 {
            live_fixture.restart_evaluator();
        }
    }
    assert_eq!(live_fixture.evaluate_regressions().await, expected);

    // As a history read delivers them: runs newest first, then activities in any order.
    let unordered_fixture = AlertingFixture::new("").await;
    let mut details = history.clone();
    details.shuffle(&mut rng);
    let runs_without_detail: Vec<_> = history.iter().rev().map(|&(run, _)| (run, None)).collect();
    for batch in runs_without_detail.chunks(40).chain(details.chunks(20)) {
        unordered_fixture.store_runs(batch.to_vec()).await;
        unordered_fixture.evaluate_regressions().await;
    }
    assert_eq!(unordered_fixture.evaluate_regressions().await, expected);
}

#[tokio::test]
async fn detector_processes_pipelines_in_batches() {
    let fixture = AlertingFixture::new("").await;
    fixture
        .write_ledger(|writer| {
            (10..1_209).try_for_each(|id| {
                let id = PipelineId(Uuid::from_u128(id));
                writer.add_pipeline(FINANCE, id, &id.to_string(), None).map(drop)
            })
        })
        .await;
    for expected in [(500, true), (1_000, true), (1_200, false)] {
        let snapshot = fixture.evaluate_at("00:00").await;
        assert_eq!((snapshot.regressions.len(), snapshot.is_catching_up), expected);
    }
}

#[tokio::test]
async fn queue_regression_never_names_copy_activity() {
    let fixture = AlertingFixture::new("").await;
    let mut runs = build_daily_runs(0..55, 2, 20);
    for (day_index, (_, detail)) in runs.iter_mut().enumerate() {
        let [copy, _, script] = &mut detail.as_mut().unwrap().activities[..] else { panic!() };
        let get_queue_time =
            |minutes| Some(Seconds::from_minutes(if day_index < 40 { 0 } else { minutes }));
        let copy_output = CopyOutput { queue: get_queue_time(9), ..CopyOutput::default() };
        copy.output = Some(Box::new(ActivityOutput::Copy(copy_output)));
        script.runtime_queue = get_queue_time(5);
    }
    fixture.store_runs(runs).await;
    let growth =
        get_open_regression(&fixture, Measure::Queued).await.unwrap().cause.activity.unwrap();
    assert_eq!((&*growth.name, growth.by), ("Shape", Seconds::from_minutes(5)));
}

#[tokio::test]
async fn historical_regression_is_deferred_until_layer_is_known() {
    let mut fixture = AlertingFixture::new("").await;
    let runs = [build_daily_runs(0..40, 2, 20), build_daily_runs(40..50, 30, 20)].concat();
    fixture.store_runs(runs.iter().map(|&(run, _)| (run, None))).await;
    assert_eq!(get_open_regression(&fixture, Measure::Duration).await, None);
    fixture.restart_evaluator();
    assert_eq!(get_open_regression(&fixture, Measure::Duration).await, None);
    fixture.store_runs(runs).await;
    assert_eq!(
        get_open_regression(&fixture, Measure::Duration).await.unwrap().cause.layer,
        Some(Layer::Idle)
    );
}

#[tokio::test]
async fn load_regressions_matches_evaluator_with_any_checkpoint() {
    let fixture = create_regressed_fixture("").await;
    let load_stored_regressions = || {
        fixture
            .ledger
            .read_blocking(|reader| load_regressions(reader, fixture.key, &Default::default()))
            .unwrap()
    };
    // No checkpoint, then a change after the checkpoint, then one before it.
    for runs in [vec![], build_daily_runs(50..52, 2, 50), build_daily_runs(20..40, 2, 10)] {
        fixture.store_runs(runs).await;
        let initial_regressions = load_stored_regressions();
        let expected = fixture.evaluate_regressions().await;
        assert!(expected.get_measure(Measure::Duration).unwrap().open.is_some());
        assert_eq!((&initial_regressions, &load_stored_regressions()), (&*expected, &*expected));
    }
}
