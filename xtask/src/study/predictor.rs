//! A study of the finish predictor, through the full deadline evaluation once a minute.

use fabric_latency_exporter::analysis::breakdown::summarise_run;
use fabric_latency_exporter::analysis::deadline::{
    ActivityCheckResult, Attempt, DeadlineInput, Predictor, State, TrackingState, evaluate_deadline,
};
use fabric_latency_exporter::analysis::stats::{compute_median, compute_quantile};
use fabric_latency_exporter::config::Config;
use fabric_latency_exporter::model::policy::{CostRates, DeadlineRule};
use fabric_latency_exporter::model::{Run, RunStatus, Seconds, StoredRun};
use jiff::Timestamp;

use super::measurement::{Measurement, Target, run_in_parallel};
use super::nightly_pipelines::{NightlyPipeline, RunFault, SimulatedRun};
use super::pipelines::build_completed_run;

const HISTORY_NIGHTS: u64 = 20;
const FAULT_PROBABILITY: f64 = 0.25;
const EVALUATION_INTERVAL: Seconds = Seconds::from_minutes(1);
const REQUIRED_LEAD_TIME: Seconds = Seconds::from_minutes(15);

/// The result of one simulated run.
struct PredictionOutcome {
    is_missed: bool,
    /// Lead time of the first `at_risk` state, and of the first alert of the reference rule.
    lead_times: [Option<Seconds>; 2],
    /// How many times `at_risk` began.
    alarm_count: u32,
}

/// Computes the measurements from `run_count` runs of each of `pipeline_count` pipelines.
pub fn compute_measurements(seed: u64, pipeline_count: u64, run_count: u64) -> Vec<Measurement> {
    let outcomes = run_in_parallel(pipeline_count, |index| {
        simulate_pipeline(NightlyPipeline::new(seed, index), run_count)
    });
    let outcomes: Vec<_> = outcomes.into_iter().flatten().collect();
    let count_outcomes = |predicate: &dyn Fn(&PredictionOutcome) -> bool| {
        outcomes.iter().filter(|outcome| predicate(outcome)).count() as f64
    };
    let build_comparison = |name: &str, compute_value: &dyn Fn(usize) -> f64| {
        Measurement::new(name, compute_value(0)).with_reference(compute_value(1))
    };
    let miss_count = count_outcomes(&|outcome| outcome.is_missed);
    vec![
        Measurement::new("Nights", outcomes.len() as f64),
        Measurement::new("Nights missed", miss_count),
        build_comparison("Warnings that were right, %", &|method| {
            100.0
                * count_outcomes(&|outcome| {
                    outcome.is_missed && outcome.lead_times[method].is_some()
                })
                / count_outcomes(&|outcome| outcome.lead_times[method].is_some())
        })
        .with_target(Target::AtLeast(90.0)),
        build_comparison("Misses warned of 15 minutes ahead, %", &|method| {
            100.0
                * count_outcomes(&|outcome| {
                    outcome.is_missed && outcome.lead_times[method] >= Some(REQUIRED_LEAD_TIME)
                })
                / miss_count
        })
        .with_target(Target::AtLeast(60.0)),
        build_comparison("Median warning of a miss, minutes", &|method| {
            let missed_outcomes = outcomes.iter().filter(|outcome| outcome.is_missed);
            compute_median(
                missed_outcomes.map(|outcome| outcome.lead_times[method].unwrap_or_default()),
            )
            .unwrap()
                / 60.0
        }),
        Measurement::new(
            "Warned nights with a second warning, %",
            100.0 * count_outcomes(&|outcome| outcome.alarm_count > 1)
                / count_outcomes(&|outcome| outcome.alarm_count > 0),
        ),
    ]
}

fn simulate_pipeline(mut pipeline: NightlyPipeline, run_count: u64) -> Vec<PredictionOutcome> {
    let get_midnight =
        |day| "2025-01-06T00:00:00Z".parse::<Timestamp>().unwrap() + Seconds::from_days(day);
    let mut history: Vec<_> = (0..HISTORY_NIGHTS)
        .map(|day| {
            build_stored_run(
                get_midnight(day),
                &pipeline.simulate_run(get_midnight(day), RunFault::None),
            )
        })
        .collect();
    let median_seconds =
        compute_median(history.iter().filter_map(|stored_run| stored_run.run.duration())).unwrap();
    let deadline_minutes = (median_seconds * pipeline.sample_deadline_ratio() / 60.0).ceil() as u64;
    let due_time = format!("{}:{:02}", deadline_minutes / 60, deadline_minutes % 60);
    let yaml =
        format!("deadlines: [{{pipeline: p, starts: '0:00', by: '{due_time}', timezone: UTC}}]");
    let deadline = Config::from_yaml(&yaml).unwrap().deadlines.remove(0);

    (HISTORY_NIGHTS..HISTORY_NIGHTS + run_count)
        .map(|day| {
            let (opens, fault) = (get_midnight(day), pipeline.sample_fault(FAULT_PROBABILITY));
            let simulated_run = pipeline.simulate_run(opens, fault);
            let outcome = evaluate_run(
                &deadline,
                &history,
                &simulated_run,
                opens,
                opens + Seconds::from_minutes(deadline_minutes),
            );
            history.push(build_stored_run(opens, &simulated_run));
            outcome
        })
        .collect()
}

fn build_stored_run(opens: Timestamp, simulated_run: &SimulatedRun) -> StoredRun {
    let stored_run = build_completed_run(
        opens,
        Some(simulated_run.delay),
        Seconds::between(opens + simulated_run.delay, simulated_run.end),
    );
    let summary = summarise_run(
        Some(&stored_run.run),
        &simulated_run.build_detail_at(simulated_run.end),
        &CostRates::default(),
    );
    StoredRun { summary: Some(summary), ..stored_run }
}

fn evaluate_run(
    deadline: &DeadlineRule,
    history: &[StoredRun],
    simulated_run: &SimulatedRun,
    opens: Timestamp,
    due: Timestamp,
) -> PredictionOutcome {
    let predictor = Predictor::from_history(history);
    let run = build_completed_run(opens, Some(simulated_run.delay), Seconds::ZERO).run;
    let active_run = Run { status: RunStatus::InProgress, end: None, ..run };
    let start = opens + simulated_run.delay;

    let (mut tracking, mut now) = (TrackingState { since: opens, previous_state: None }, opens);
    let (mut was_at_risk, mut first_alarm_at, mut alarm_count) = (false, None, 0);
    while now < due.min(simulated_run.end) {
        let detail = Some(simulated_run.build_detail_at(now));
        let attempt =
            Attempt { run: active_run, check_result: ActivityCheckResult::Passed, detail };
        let attempts = if now >= start { &[attempt][..] } else { &[] };
        let (listed_at, predictor) = (Some(now), &predictor);
        let input = DeadlineInput {
            schedules: None,
            attempts,
            predictor,
            listed_at,
            deleted_at: None,
            pruned_before: Timestamp::MIN,
            pause: None,
            check_progress: Default::default(),
            tracking,
        };
        let status = evaluate_deadline(deadline, &input, now);
        let is_at_risk = status.state == State::AtRisk;
        if is_at_risk && !was_at_risk {
            (first_alarm_at, alarm_count) = (first_alarm_at.or(Some(now)), alarm_count + 1);
        }
        (was_at_risk, tracking.previous_state, now) =
            (is_at_risk, Some(status.to_previous_state()), now + EVALUATION_INTERVAL);
    }

    // The reference rule: running for longer than 1.25 times the p95 of the last 14 runs.
    let durations =
        history.iter().rev().take(14).filter_map(|stored_run| stored_run.run.duration());
    let threshold_time = start + Seconds::from(1.25 * compute_quantile(durations, 0.95).unwrap());
    let rule_fired_at = Some(threshold_time).filter(|&time| time < due.min(simulated_run.end));
    let lead_times = [first_alarm_at, rule_fired_at].map(|time| Some(Seconds::between(time?, due)));
    PredictionOutcome { is_missed: simulated_run.end > due, lead_times, alarm_count }
}
