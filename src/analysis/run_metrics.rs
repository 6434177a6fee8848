//! A run's increments to counters and histograms. Each part is counted once it is known.

use itertools::Itertools;
use jiff::Timestamp;
use strum::IntoEnumIterator;

use super::breakdown::compute_spark_phases;
use crate::model::{
    Activity, Buckets, CopyStep, IngestState, Layer, Meter, QueueKind, Run, RunDetail, RunMetrics,
    RunSummary, Seconds, Session, SessionSharing, SparkOutput, SparkPhase, StoredRun,
};

/// The status and the duration of a finished run.
pub fn compute_finish_metrics(run: &Run) -> RunMetrics {
    let mut metrics = compute_duration_metrics(run);
    metrics.runs.insert(run.status, 1);
    metrics
}

/// The duration of a finished run, if it is known.
pub fn compute_duration_metrics(run: &Run) -> RunMetrics {
    let mut metrics = RunMetrics::default();
    if let Some(duration) = run.duration().filter(|_| run.status.is_measured()) {
        metrics.run_duration.observe(Buckets::Duration, duration.as_f64());
    }
    metrics
}

/// The start delay of a finished run, if it is known.
pub fn compute_start_delay_metrics(run: &Run) -> RunMetrics {
    let mut metrics = RunMetrics::default();
    if let Some(delay) = run.start_delay().filter(|_| run.status.is_measured()) {
        metrics.start_delay.observe(Buckets::Wait, delay.as_f64());
        metrics.layers.insert(Layer::StartDelay, delay);
    }
    metrics
}

/// The metrics from a run's activities. A cancelled or deduplicated run contributes only its cost.
pub fn compute_activity_metrics(
    run: &Run,
    summary: &RunSummary,
    activities: &[Activity],
) -> RunMetrics {
    let mut metrics = RunMetrics::default();
    metrics.cost.insert(Meter::Orchestration, summary.cost.orchestration);
    metrics.cost.extend(summary.cost.data_movement.map(|cost| (Meter::DataMovement, cost)));
    metrics.rounding_waste = summary.cost.rounding_waste.unwrap_or_default();
    if !run.status.is_measured() {
        return metrics;
    }
    metrics.layers.extend(summary.layers.with_layer(Layer::StartDelay, None).iter_known());
    if let Some(share) = summary.compute_idle_share() {
        metrics.idle_share.observe(Buckets::Ratio, share);
    }
    for activity in activities {
        observe_wait(&mut metrics, QueueKind::Runtime, activity.runtime_queue);
        if let Some(copy) = activity.copy_output() {
            observe_wait(&mut metrics, QueueKind::Copy, copy.queue);
            for (step, duration) in
                CopyStep::iter().filter_map(|step| Some((step, copy.get_step_duration(step)?)))
            {
                *metrics.copy_steps.entry(step).or_default() += duration;
            }
        }
        if let Some(sharing) = activity.spark_output().and_then(SparkOutput::get_session_sharing) {
            *metrics.hc_notebooks.entry(sharing).or_default() += 1;
        }
    }
    let notebook_count: u64 = metrics.hc_notebooks.values().sum();
    if notebook_count > 0 {
        let attached_count =
            metrics.hc_notebooks.get(&SessionSharing::Attached).copied().unwrap_or(0);
        metrics.hc_reuse.observe(Buckets::Ratio, attached_count as f64 / notebook_count as f64);
    }
    metrics
}

/// The metrics of a run whose activities are unavailable: its entire duration is `unknown`.
pub fn compute_missing_detail_metrics(run: &Run) -> RunMetrics {
    let mut metrics = RunMetrics::default();
    let duration = run.duration().filter(|_| run.status.is_measured());
    metrics.layers.extend(duration.map(|duration| (Layer::Unknown, duration)));
    metrics
}

/// The distinct sessions that the activities of `run` created, each with its activity's start.
pub fn list_counted_sessions<'a>(
    run: &Run,
    detail: &'a RunDetail,
) -> Vec<(&'a Session, Timestamp)> {
    let get_created_session = |activity: &Activity| {
        let id = activity.get_created_session().filter(|_| run.status.is_measured())?;
        Some((detail.find_session(id)?, activity.start))
    };
    detail
        .activities
        .iter()
        .filter_map(get_created_session)
        .unique_by(|(session, _)| session.id)
        .collect()
}

/// The queue time of a session that has left the queue.
pub fn compute_session_queue_metrics(session: &Session) -> Option<RunMetrics> {
    let mut metrics = RunMetrics::default();
    metrics.spark_phases.insert(SparkPhase::Queued, session.queued?);
    observe_wait(&mut metrics, QueueKind::Spark, session.queued);
    Some(metrics)
}

/// The known phases of a session, except for `queued`.
pub fn compute_session_phase_metrics(session: &Session, first_use: Timestamp) -> RunMetrics {
    let phases = compute_spark_phases(session, first_use);
    let other_phases = SparkPhase::iter().filter(|&phase| phase != SparkPhase::Queued);
    let known_phases = other_phases.filter_map(|phase| Some((phase, phases.get_duration(phase)?)));
    RunMetrics { spark_phases: known_phases.collect(), ..RunMetrics::default() }
}

/// The core usage of a session, if it has been read.
pub fn compute_session_usage_metrics(session: &Session) -> Option<RunMetrics> {
    session.usage.map(|usage| RunMetrics {
        spark_measured: usage.duration,
        spark_efficient: usage.duration.mul_f64(usage.efficiency),
        spark_executor_idle: usage.idle,
        ..RunMetrics::default()
    })
}

/// All metrics of a finished stored run, whether or not it has been counted.
pub fn compute_all_metrics(stored_run: &StoredRun, detail: Option<&RunDetail>) -> RunMetrics {
    let run = &stored_run.run;
    let mut metrics = compute_finish_metrics(run);
    metrics += compute_start_delay_metrics(run);
    let (IngestState::DetailStored, Some(summary), Some(detail)) =
        (stored_run.ingest_state, &stored_run.summary, detail)
    else {
        metrics += compute_missing_detail_metrics(run);
        return metrics;
    };
    metrics += compute_activity_metrics(run, summary, &detail.activities);
    for (session, first_use) in list_counted_sessions(run, detail) {
        metrics += compute_session_queue_metrics(session).unwrap_or_default();
        metrics += compute_session_phase_metrics(session, first_use);
        metrics += compute_session_usage_metrics(session).unwrap_or_default();
    }
    metrics
}

fn observe_wait(metrics: &mut RunMetrics, queue: QueueKind, wait: Option<Seconds>) {
    if let Some(wait) = wait {
        metrics.queued.entry(queue).or_default().observe(Buckets::Wait, wait.as_f64());
    }
}
