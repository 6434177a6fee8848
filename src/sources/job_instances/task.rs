//! Listing a pipeline's job instances when its poll policy requires it.

use jiff::Timestamp;

use super::listing::{MAX_LISTED_RUN_COUNT, list_job_instances, mark_listed};
use super::poll_policy::ItemPollState;
use crate::analysis::deadline;
use crate::fabric::Priority;
use crate::health::Component;
use crate::ledger::{self, ReadTransaction};
use crate::model::policy::DeadlineRule;
use crate::model::{Interval, Pipeline, RunSource, Seconds, Source};
use crate::scheduler::{
    Execution, NextRun, PipelineTarget, Pool, Task, TaskResult, TaskSpec, Trigger,
};
use crate::sources::capacity::detection::probe_on_pause_error;
use crate::sources::context::Context;
use crate::sources::event::Event;

/// Requests per poll interval for the sweep of pipelines that have no expected run.
const SWEEP_REQUESTS_PER_INTERVAL: f64 = 6.0;
/// The minimum and maximum share of the quota for that sweep.
const SWEEP_QUOTA_SHARES: [f64; 2] = [0.1, 0.5];
/// The listing period of a deadline's pipeline, in poll intervals. It is below 1, to allow for the
/// rate limiter and for the next snapshot.
const DEADLINE_PERIOD_INTERVALS: f64 = 0.6;

pub struct ListJobInstances;

impl Task<Context> for ListJobInstances {
    type Target = PipelineTarget;

    const TRIGGERS: &[Trigger<Context>] = &[
        Trigger::On(Event::PipelineRegistered),
        Trigger::On(Event::RunSourceChanged),
        Trigger::On(Event::MonitoringGapFound),
        Trigger::On(Event::ActiveRunRecorded),
        Trigger::On(Event::SchedulesFetched),
        Trigger::On(Event::CapacityResumed),
    ];

    fn build_spec(context: &Context, target: PipelineTarget) -> TaskSpec<Context> {
        let priority = context.select_priority(target, Priority::NewRuns);
        TaskSpec {
            name: "list_job_instances",
            is_enabled: true,
            pool: Pool::Rest,
            priority,
            component: Some(Component::Source(target.workspace, Source::Runs)),
            backoff: context.build_priority_retry_policy(priority).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, target: PipelineTarget) -> TaskResult {
        let (policy, now) = (PollPolicy::new(context, target), context.now());
        let has_deadline = !policy.deadlines.is_empty();
        if policy.run_source.is_none() && !has_deadline {
            return Ok(NextRun::OnDemand);
        }
        let read_result = context.ledger.read(move |reader| {
            let live_pipeline =
                reader.get_pipeline(target.key)?.filter(|pipeline| pipeline.deleted_at.is_none());
            let Some(pipeline) = live_pipeline else { return Ok(None) };
            Ok(Some((policy.compute_next_listing(reader, &pipeline, now)?, pipeline)))
        });
        match read_result.await? {
            None => {
                mark_listed(context, target);
                Ok(NextRun::OnDemand)
            }
            Some((Some(due_at), pipeline)) if due_at <= now => {
                list_job_instances(context, &context.get_client(execution), pipeline).await?;
                if has_deadline {
                    context.emit_event(Event::DeadlinePipelineListed, target);
                }
                Ok(context.repeat_after(Seconds::ZERO))
            }
            Some((due_at, pipeline)) => {
                // After a restart, a stored listing that is still fresh counts as a success.
                if let Some(listed_at) = pipeline.listed_at {
                    if context.get_run_source(target.workspace) == Some(RunSource::Rest) {
                        let component = Component::Source(target.workspace, Source::Runs);
                        context.health.restore_success(component, listed_at);
                    }
                    mark_listed(context, target);
                }
                let recheck_at = now + context.scale_interval(DEADLINE_PERIOD_INTERVALS);
                Ok(due_at.into_iter().chain(has_deadline.then_some(recheck_at)).min().into())
            }
        }
    }
}

/// The inputs to a pipeline's next listing time that are not in the ledger.
struct PollPolicy {
    run_source: Option<RunSource>,
    deadlines: Vec<DeadlineRule>,
    started_at: Timestamp,
    interval: Seconds,
    sweep_period: Seconds,
}

impl PollPolicy {
    fn new(context: &Context, target: PipelineTarget) -> Self {
        let swept_count: usize = (context.workspaces.lock().values())
            .filter(|state| state.source_state.run_source() == Some(RunSource::Rest))
            .filter_map(|state| Some(state.pipelines.as_ref()?.len()))
            .sum();
        let quota = f64::from(context.config.fabric.requests_per_minute);
        let [min_rate, max_rate] = SWEEP_QUOTA_SHARES.map(|share| share * quota);
        let interval = context.config.poll.interval;
        let requests_per_minute =
            (SWEEP_REQUESTS_PER_INTERVAL * 60.0 / interval.as_f64()).clamp(min_rate, max_rate);
        let sweep_period =
            Seconds::from_minutes(1).mul_f64(swept_count as f64 / requests_per_minute);
        Self {
            run_source: context.get_run_source(target.workspace),
            deadlines: context.get_deadlines(target),
            started_at: context.started_at,
            interval,
            sweep_period: sweep_period.max(interval),
        }
    }

    fn compute_next_listing(
        &self,
        reader: &ReadTransaction,
        pipeline: &Pipeline,
        now: Timestamp,
    ) -> ledger::Result<Option<Timestamp>> {
        let key = pipeline.key;
        let listed_at = pipeline.get_listing_time(now).unwrap_or(Timestamp::MIN);
        let schedules = reader.get_schedules(key)?;
        let state = ItemPollState {
            listed_at,
            schedules: schedules.as_ref().map_or(&[], |schedules| &schedules.list),
            active_runs: &reader.list_active_runs(key)?,
            last_duration: pipeline.last_duration,
            last_start: reader.list_latest_runs(key, 1)?.pop().and_then(|run| run.start),
            quarter_full_since: reader
                .get_nth_latest_start(key, MAX_LISTED_RUN_COUNT as u32 / 4)?,
        };
        let mut due_at = match self.run_source {
            None => None,
            Some(RunSource::Rest) => {
                Some(state.compute_next_listing(self.interval, self.sweep_period))
            }
            Some(RunSource::Monitoring) => {
                let unreliable_until = reader.get_cursor(pipeline.workspace)?.unreliable_until;
                if unreliable_until.is_some_and(|until| listed_at < until && until <= now) {
                    Some(now)
                } else {
                    reader.get_oldest_active_time(key)?.map(|since| state.compute_next_check(since))
                }
            }
        };
        for rule in &self.deadlines {
            let since = deadline::get_lookback_start(rule, schedules.as_ref(), now);
            let runs = reader.list_run_times(key, Interval::from_start(since))?;
            if listed_at < self.started_at.min(now)
                || deadline::needs_frequent_listing(rule, schedules.as_ref(), &runs, now)
            {
                let deadline_due = listed_at + self.interval.mul_f64(DEADLINE_PERIOD_INTERVALS);
                due_at = due_at.into_iter().chain([deadline_due]).min();
            }
        }
        Ok(due_at)
    }
}
