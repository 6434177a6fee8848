//! Checks the oracle's values against explicit arithmetic.

use std::collections::{BTreeMap, BTreeSet};

use fabric_latency_exporter::simulator::{
    Cause, CauseKind, ExpectedRun, ExpectedTotals, Pipeline, RunScript, Schedule, Status, Step,
    shapes,
};

use super::{DAY, HOUR, build_tenant, offset_history_start};

fn generate_exact_run(steps: Vec<Step>, script: RunScript) -> ExpectedRun {
    let (mut tenant, pipeline) = build_tenant(Pipeline::new("load", steps).spread(0.0));
    let id = tenant.add_run(pipeline, script);
    tenant.find_run(id).unwrap()
}

#[test]
fn run_without_spread_has_exact_layers_phases_and_queue_times() {
    let steps = vec![
        Step::new_lookup("Look", 30.0).with_queue_time(5.0),
        Step::new_copy("Copy", 100.0).with_queue_time(20.0),
        Step::new_wait("Wait", 180.0),
        Step::new_notebook("Notebook", 200.0).with_queue_time(100.0).startup(50.0),
    ];
    let run = generate_exact_run(
        steps,
        RunScript::new_scheduled(offset_history_start(0)).start_delay(120.0),
    );
    // A copy adds 1 s to first byte and 3 s of overhead; a notebook adds 2 s before and 12 s after.
    let layers = [
        ("start_delay", 120.0),
        ("queued", 5.0 + 20.0 + 100.0),
        ("startup", 2.0 + 50.0),
        ("work", 30.0 + 104.0 + 212.0),
        ("idle", 180.0 + 3.0),
        ("overhead", 8.0 + 3.0),
    ];
    assert_eq!(run.layers, BTreeMap::from(layers));
    assert_eq!((run.duration, run.compute_idle_share()), (Some(717.0), Some(183.0 / 706.0)));
    let phases = [
        ("queued", 100.0),
        ("livy_to_app", 20.0),
        ("boot", 30.0),
        ("jobs", 192.0),
        ("gaps", 8.0),
        ("teardown", 5.0),
    ];
    assert_eq!(run.spark_phases, BTreeMap::from(phases));
    let queue_times = [("runtime", vec![5.0, 0.0]), ("copy", vec![20.0]), ("spark", vec![100.0])];
    assert_eq!(run.queued, BTreeMap::from(queue_times));
}

#[test]
fn hundred_ten_second_copies_cost_36000_cu_seconds() {
    let copy = Step::new_copy("Copy", 2.0);
    let run = generate_exact_run(
        vec![Step::new_for_each("Each", 100, 10, vec![copy])],
        RunScript::new_manual(offset_history_start(0)),
    );
    assert_eq!(run.cost, BTreeMap::from([("data_movement", 36_000.0), ("orchestration", 20.16)]));
    assert_eq!(run.rounding_waste, 30_000.0);
}

#[test]
fn totals_measure_only_completed_and_failed_runs() {
    let statuses =
        [Status::Completed, Status::Failed, Status::Cancelled, Status::Deduped, Status::Hung];
    let runs = statuses.map(|status| {
        generate_exact_run(
            shapes::build_shared_session(),
            RunScript::new_scheduled(offset_history_start(0)).status(status),
        )
    });
    assert_eq!(runs.each_ref().map(|run| run.status), statuses);
    let totals = ExpectedTotals::from_runs(&runs);
    assert_eq!(totals.runs.values().collect::<Vec<_>>(), [&1; 4]);
    assert_eq!((totals.start_delay.count, totals.start_delay.sum), (2, 8.0));
    assert_eq!((totals.hc_reuse.sum, totals.hc_created, totals.hc_attached), (1.5, 2, 6));
    assert!((totals.cost["orchestration"] - 12.0 * 20.16).abs() < 1e-9);
}

#[test]
fn injected_cause_grows_its_layer_most_and_layers_sum_to_total() {
    let mut kinds = BTreeSet::new();
    for seed in 0..300 {
        let (mut tenant, pipeline) =
            build_tenant(Pipeline::new("load", shapes::build_random(seed)).spread(0.0));
        let cause = tenant.sample_cause(pipeline, seed);
        let scripts = [
            RunScript::new_scheduled(offset_history_start(0)),
            RunScript::new_scheduled(offset_history_start(DAY)).cause(cause.clone()),
        ];
        let [baseline_run, slow_run] = scripts.map(|script| {
            let id = tenant.add_run(pipeline, script);
            tenant.find_run(id).unwrap()
        });
        let compute_growth = |layer: &&&str| {
            ((slow_run.layers[**layer] - baseline_run.layers[**layer]) * 1e3) as i64
        };
        assert_eq!(
            slow_run.layers.keys().max_by_key(compute_growth),
            Some(&cause.layer()),
            "{seed}: {cause:?}"
        );
        let total_seconds = slow_run.start_delay.unwrap() + slow_run.duration.unwrap();
        assert!((slow_run.layers.values().sum::<f64>() - total_seconds).abs() < 1e-6);
        kinds.insert(cause.kind);
    }
    assert_eq!(kinds.len(), 8);
}

#[test]
fn child_cause_counts_as_work_in_parent() {
    let (mut tenant, child) = build_tenant(Pipeline::new("child", shapes::build_healthy()));
    let parent =
        Pipeline::new("parent", vec![Step::new_invoke_pipeline("Call", child)]).spread(0.0);
    let parent =
        tenant.add_pipeline(child.workspace, parent.schedule(Schedule::new_daily(&["05:00"])));
    tenant.inject_regression(
        child,
        offset_history_start(DAY),
        Cause::new(CauseKind::SparkQueue, "Build silver", 30_000.0),
    );
    let compute_growth = |pipeline, layer| {
        let baseline_run = &tenant
            .list_pipeline_runs(pipeline, offset_history_start(0)..offset_history_start(DAY))[0];
        let regressed_run = &tenant.list_pipeline_runs(
            pipeline,
            offset_history_start(DAY + 13 * HOUR)..offset_history_start(2 * DAY),
        )[0];
        (regressed_run.layers[layer] - baseline_run.layers[layer]).round()
    };
    assert_eq!([compute_growth(parent, "work"), compute_growth(parent, "queued")], [30_000.0, 0.0]);
    assert_eq!([compute_growth(child, "work"), compute_growth(child, "queued")], [0.0, 30_000.0]);
}

#[test]
fn adjacent_periods_return_same_runs_as_full_period() {
    let slow_cause = Cause::new(CauseKind::SlowWork, "Build silver", 1500.0);
    let pipeline = Pipeline::new("load", shapes::build_healthy())
        .spread(0.3)
        .with_intermittent_cause(0.1, slow_cause);
    let (tenant, _) =
        build_tenant(pipeline.with_serial_runs().schedule(Schedule::new_interval(30)));
    let all_runs = tenant.list_runs(offset_history_start(0)..offset_history_start(2 * DAY));
    let windowed_runs = (0..2 * DAY).step_by(600).flat_map(|offset_seconds| {
        tenant.list_runs(
            offset_history_start(offset_seconds)..offset_history_start(offset_seconds + 600),
        )
    });
    assert_eq!(windowed_runs.collect::<Vec<_>>(), all_runs);
    assert!(all_runs.iter().all(|run| tenant.find_run(run.id).as_ref() == Some(run)));
    assert!(
        all_runs
            .array_windows()
            .all(|[earlier_run, later_run]| earlier_run.end.unwrap() < later_run.start)
    );
    assert!(all_runs.iter().any(|run| run.start_delay.unwrap() > 60.0));
}
