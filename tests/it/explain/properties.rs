//! Property tests on random runs, checked against brute-force reference implementations.

use fabric_latency_exporter::analysis::breakdown::{Timeline, summarise_run};
use fabric_latency_exporter::model::policy::CostRates;
use fabric_latency_exporter::model::{Activity, Layer, Run, RunDetail, Seconds};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::builders::*;

const SEEDS: std::ops::Range<u64> = 0..300;
const CONTROL_TYPES: [&str; 5] = ["ForEach", "Until", "IfCondition", "Wait", "SetVariable"];
const WORK_TYPES: [&str; 4] = ["Copy", "TridentNotebook", "Lookup", "SomethingNew"];

/// A generated activity, with times in integer seconds.
struct GeneratedActivity {
    name: String,
    activity_type: &'static str,
    start: i64,
    end: i64,
    wait_seconds: i64,
    /// A notebook's session: when it was submitted, when it left the queue, and its first job.
    session: Option<(i64, i64, i64)>,
}

/// A run from 0 to 200, with rows that overlap, extend beyond it, are empty or have no end.
fn generate_run(rng: &mut Pcg64) -> (Run, RunDetail, Vec<GeneratedActivity>) {
    let (mut rows, mut activities, mut sessions) = (Vec::new(), Vec::new(), Vec::new());
    for id in 0..rng.random_range(1..14) {
        let activity_type = *[&CONTROL_TYPES[..], &WORK_TYPES].concat().choose(rng).unwrap();
        let name = format!("{activity_type} {}", rng.random_range(0..3));
        let start = rng.random_range(-4..40) * 5;
        let has_ended = rng.random_bool(0.9);
        let end = if has_ended { start + rng.random_range(0..12) * 5 } else { 200 };
        let wait_seconds = rng.random_range(-20..30_i64).max(0);
        let mut row =
            GeneratedActivity { name, activity_type, start, end, wait_seconds, session: None };
        let mut activity = match activity_type {
            "Copy" => {
                build_copy(&row.name, start, end, build_queued_output(wait_seconds.cast_unsigned()))
            }
            "TridentNotebook" => {
                let submitted_at = start + rng.random_range(-10..10);
                let queued_seconds = rng.random_range(0..20);
                let first_job_start = submitted_at + queued_seconds + rng.random_range(0..30);
                row.session = Some((submitted_at, submitted_at + queued_seconds, first_job_start));
                let app_interval = (submitted_at + queued_seconds, first_job_start + 9);
                sessions.push(build_session(
                    id,
                    submitted_at,
                    queued_seconds,
                    app_interval,
                    &[(first_job_start, first_job_start + 5)],
                ));
                build_notebook(&row.name, start, end, build_spark_output(id, None))
            }
            _ => build_activity(&row.name, activity_type, start, end),
        };
        if activity_type != "Copy" {
            activity =
                Activity { runtime_queue: to_seconds(wait_seconds.cast_unsigned()), ..activity };
        }
        activities.push(if has_ended { activity } else { mark_running(activity) });
        rows.push(row);
    }
    (build_manual_run(0, 200), build_detail(activities, sessions), rows)
}

fn get_expected_layer(rows: &[GeneratedActivity], second: i64) -> Layer {
    let get_row_layer = |row: &GeneratedActivity| match row.session {
        _ if second < row.start + row.wait_seconds => Layer::Queued,
        Some((submitted_at, queue_end, _)) if (submitted_at..queue_end).contains(&second) => {
            Layer::Queued
        }
        Some((.., first_job_start)) if second < first_job_start => Layer::Startup,
        _ => Layer::Work,
    };
    let layers: Vec<_> = (rows.iter())
        .filter(|row| {
            WORK_TYPES.contains(&row.activity_type) && (row.start..row.end).contains(&second)
        })
        .map(get_row_layer)
        .collect();
    let is_in_span =
        rows.iter().any(|row| row.start <= second) && rows.iter().any(|row| second < row.end);
    let busy_layer = [Layer::Work, Layer::Startup, Layer::Queued]
        .into_iter()
        .find(|layer| layers.contains(layer));
    busy_layer.unwrap_or(if is_in_span { Layer::Idle } else { Layer::Overhead })
}

#[test]
fn layers_match_per_second_reference_count() {
    for seed in SEEDS {
        let (run, detail, rows) = generate_run(&mut Pcg64::seed_from_u64(seed));
        let layers = summarise_run(Some(&run), &detail, &CostRates::default()).layers;
        assert_eq!(layers.sum_known(), Seconds::new(200), "seed {seed}");
        for layer in [Layer::Queued, Layer::Startup, Layer::Work, Layer::Idle, Layer::Overhead] {
            let expected_seconds =
                (0..200).filter(|&second| get_expected_layer(&rows, second) == layer).count();
            assert_eq!(
                layers.get(layer),
                to_seconds(expected_seconds as u64),
                "{layer} of seed {seed}"
            );
        }
    }
}

#[test]
fn missing_session_data_moves_time_only_to_unknown() {
    let mut total_unknown = Seconds::ZERO;
    for seed in SEEDS {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let (run, mut detail, rows) = generate_run(rng);
        detail.sessions.retain(|_| rng.random_bool(0.7));
        for session in &mut detail.sessions {
            match rng.random_range(0..4) {
                0 => session.application = None,
                1 => session.application.as_mut().unwrap().jobs = None,
                2 => session.queued = None,
                _ => {}
            }
        }
        let layers = summarise_run(Some(&run), &detail, &CostRates::default()).layers;
        assert_eq!(layers.sum_known(), Seconds::new(200), "seed {seed}");
        total_unknown += layers.unknown.unwrap();
        for layer in [Layer::Queued, Layer::Startup, Layer::Work, Layer::Idle, Layer::Overhead] {
            let expected_seconds =
                (0..200).filter(|&second| get_expected_layer(&rows, second) == layer).count();
            assert!(
                layers.get(layer) <= to_seconds(expected_seconds as u64),
                "{layer} of seed {seed}"
            );
        }
    }
    assert!(total_unknown > Seconds::ZERO);
}

#[test]
fn layers_sum_to_duration_at_nanosecond_precision() {
    for seed in SEEDS {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let (run, mut detail, _) = generate_run(rng);
        for row in &mut detail.activities {
            row.start += jiff::SignedDuration::from_nanos(rng.random_range(0..999_999_999));
        }
        let layers = summarise_run(Some(&run), &detail, &CostRates::default()).layers;
        assert_eq!(Some(layers.sum_known()), run.duration(), "seed {seed}");
    }
}

#[test]
fn summary_is_independent_of_row_order() {
    for seed in SEEDS {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let (run, mut detail, _) = generate_run(rng);
        let expected_summary = summarise_run(Some(&run), &detail, &CostRates::default());
        detail.activities.shuffle(rng);
        assert_eq!(
            summarise_run(Some(&run), &detail, &CostRates::default()),
            expected_summary,
            "seed {seed}"
        );
    }
}

#[test]
fn critical_path_matches_brute_force_search() {
    for seed in SEEDS {
        let (run, detail, mut rows) = generate_run(&mut Pcg64::seed_from_u64(seed));
        rows.retain(|row| !CONTROL_TYPES[..3].contains(&row.activity_type));
        let (mut expected, mut latest_end) = (Vec::new(), i64::MAX);
        while let Some(next_index) = (0..rows.len())
            .filter(|&index| rows[index].end <= latest_end)
            .min_by_key(|&index| (-rows[index].end, rows[index].start, &rows[index].name))
        {
            let row = rows.remove(next_index);
            latest_end = row.start;
            expected.insert(0, (row.name, to_interval(row.start, row.end)));
        }
        let timeline = Timeline::new(Some(&run), &detail);
        let path = timeline.find_critical_path();
        let actual: Vec<_> =
            path.iter().map(|step| (step.name().to_owned(), step.interval)).collect();
        assert_eq!(actual, expected, "seed {seed}");
    }
}

#[test]
fn view_satisfies_invariants_for_random_runs_and_histories() {
    for seed in SEEDS {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let mut history: Vec<_> =
            (0..5).map(|_| generate_run(rng)).map(|(run, detail, _)| (run, detail)).collect();
        for (offset_seconds, (run, _)) in (1..).zip(history.iter_mut().rev().skip(1)) {
            run.start = Some(to_timestamp(-offset_seconds));
        }
        let view = build_run_view(&build_latest_run_data(history));
        assert_eq!(view.layers.sum_known(), Seconds::new(200), "seed {seed}");
        assert!(view.findings.is_sorted_by(|a, b| a.seconds >= b.seconds), "seed {seed}");
        let gantt = view.gantt.unwrap();
        let rows = gantt.flatten_rows();
        assert_eq!(rows.iter().map(|(_, row)| row.executions).sum::<usize>(), view.activities);
        let mut bars = rows.iter().flat_map(|(_, row)| &row.bars).chain(&gantt.overview);
        assert!(bars.all(|bar| bar.end() <= gantt.seconds), "seed {seed}");
    }
}
