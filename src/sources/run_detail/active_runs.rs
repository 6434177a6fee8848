//! Fetching the activities of running runs: for a deadline's predicted finish, and for the page of
//! a run that is slower than the previous one.

use jiff::Timestamp;

use super::queue::estimate_run_period;
use super::sessions::record_session_status;
use crate::fabric::run_detail::{DetailRequest, SessionDepth, fetch_run_detail};
use crate::fabric::{ErrorKind, Priority};
use crate::model::{Run, RunDetail, RunStatus, Seconds};
use crate::scheduler::{Execution, PipelineTarget, Pool, Task, TaskResult, TaskSpec, Trigger};
use crate::sources::capacity::detection::probe_on_pause_error;
use crate::sources::context::Context;
use crate::sources::event::Event;

/// Only this many of a pipeline's latest running runs are fetched.
const MAX_RUN_COUNT: usize = 3;
/// A run without a deadline is first fetched at this multiple of the previous run's duration, and
/// again each time its duration has grown by this factor.
const SLOWDOWN_FACTOR: f64 = 1.25;
/// The minimum time between two fetches of such a run, in poll intervals.
const MIN_PERIOD_INTERVALS: f64 = 10.0;
/// The minimum delay after a fetch, as a multiple of its duration. It leaves most of the time to
/// other tasks, however many pages a run has.
const IDLE_TIME_FACTOR: f64 = 3.0;

pub struct PollActiveRuns;

impl Task<Context> for PollActiveRuns {
    type Target = PipelineTarget;

    const TRIGGERS: &[Trigger<Context>] =
        &[Trigger::On(Event::PipelineRegistered), Trigger::On(Event::ActiveRunRecorded)];

    fn build_spec(context: &Context, target: PipelineTarget) -> TaskSpec<Context> {
        let priority = context.select_priority(target, Priority::Optional);
        TaskSpec {
            name: "poll_active_runs",
            is_enabled: true,
            pool: Pool::Rest,
            priority,
            component: None,
            backoff: context.build_priority_retry_policy(priority).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, target: PipelineTarget) -> TaskResult {
        let read_result = context.ledger.read(move |reader| {
            let last_duration =
                reader.get_pipeline(target.key)?.and_then(|pipeline| pipeline.last_duration);
            let running_runs: Result<Vec<_>, _> =
                (reader.list_active_runs(target.key)?.into_iter().rev())
                    .filter(|run| run.status == RunStatus::InProgress)
                    .take(MAX_RUN_COUNT)
                    .map(|run| reader.get_run_detail(run.id).map(|detail| (run, detail)))
                    .collect();
            Ok((last_duration.unwrap_or_default(), running_runs?))
        });
        let (last_duration, running_runs) = read_result.await?;
        let mut due_times = Vec::new();
        for (run, previous_detail) in running_runs {
            let (now, start) = (context.now(), run.start.unwrap_or(context.started_at));
            let compute_due_time = |fetched_at: Option<Timestamp>| {
                if context.has_deadline(target) {
                    return fetched_at.map_or(start, |at| at + context.config.poll.interval);
                }
                let duration = fetched_at.map_or(last_duration, |at| Seconds::between(start, at));
                let earliest_time =
                    fetched_at.unwrap_or(start) + context.scale_interval(MIN_PERIOD_INTERVALS);
                (start + duration.mul_f64(SLOWDOWN_FACTOR)).max(earliest_time)
            };
            let fetched_at = previous_detail.as_ref().and_then(|detail| detail.provisional_at);
            let due_at = compute_due_time(fetched_at.filter(|&at| at <= now));
            if due_at > now {
                due_times.push(due_at);
                continue;
            }
            fetch_active_run(context, execution, target, run, previous_detail).await?;
            let idle_time = Seconds::between(now, context.now()).mul_f64(IDLE_TIME_FACTOR);
            due_times.push(compute_due_time(Some(now)).max(context.now() + idle_time));
        }
        Ok(due_times.into_iter().min().into())
    }
}

async fn fetch_active_run(
    context: &Context,
    execution: &Execution,
    PipelineTarget { workspace, key }: PipelineTarget,
    run: Run,
    previous_detail: Option<RunDetail>,
) -> TaskResult<()> {
    let now = context.now();
    let request = DetailRequest::new(workspace, run.id, estimate_run_period(&run, now))
        .with_previous(previous_detail.unwrap_or_default())
        .with_sessions(SessionDepth::Timing);
    let fetch_result = match fetch_run_detail(&context.get_client(execution), request).await {
        Ok(fetch_result) if fetch_result.has_usable_activities() => fetch_result,
        Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
        // Fabric does not have the activities of a new run immediately.
        Ok(_) | Err(_) => return Ok(()),
    };
    record_session_status(context, execution, workspace, &fetch_result);
    let (detail, rates) =
        (RunDetail { provisional_at: Some(now), ..fetch_result.detail }, context.config.cost);
    let write_result = context.ingest_with(move |ingestor| {
        ingestor.record_provisional_detail(key, run.id, &detail, &rates)
    });
    Ok(write_result.await?)
}
