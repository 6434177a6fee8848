//! Listing a deadline's pipeline before its last listing is older than `stale_after`.
//!
//! While the quota allows it, `ListJobInstances` lists the pipeline far more often, and this task
//! makes no request.

use jiff::Timestamp;

use super::demand::Requester;
use crate::analysis::deadline::{self, ActivityCheckResult, RunTreeCache};
use crate::fabric::Priority;
use crate::health::Component;
use crate::ledger::{self, ReadTransaction};
use crate::model::policy::{CompletionRequirement, DeadlineRule};
use crate::model::{Interval, PipelineKey, RunStatus, Source};
use crate::scheduler::{
    Execution, NextRun, PipelineTarget, Pool, Task, TaskResult, TaskSpec, Trigger,
};
use crate::sources::capacity::detection::probe_on_pause_error;
use crate::sources::context::Context;
use crate::sources::job_instances::listing::list_job_instances;

pub struct ListDeadlinePipeline;

impl Task<Context> for ListDeadlinePipeline {
    type Target = PipelineTarget;

    const TRIGGERS: &[Trigger<Context>] = super::TRIGGERS;

    fn build_spec(context: &Context, target: PipelineTarget) -> TaskSpec<Context> {
        TaskSpec {
            name: "list_deadline_pipeline",
            is_enabled: true,
            pool: Pool::Rest,
            priority: Priority::DeadlineListing,
            component: Some(Component::Source(target.workspace, Source::Runs)),
            backoff: context.build_deadline_retry_policy(target).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, target: PipelineTarget) -> TaskResult {
        let (deadlines, now) = (context.get_deadlines(target), context.now());
        let cache = context.get_run_tree_cache(target);
        let read_result = context.ledger.read(move |reader| {
            let live_pipeline =
                reader.get_pipeline(target.key)?.filter(|pipeline| pipeline.deleted_at.is_none());
            let Some(pipeline) = live_pipeline else { return Ok(None) };
            let mut periods = Vec::new();
            for deadline in &deadlines {
                if needs_listing(reader, &mut cache.lock(), deadline, target.key, now)? {
                    periods.push(deadline::get_listing_period(deadline));
                }
            }
            Ok(Some((pipeline, periods.into_iter().min())))
        });
        let read_result = read_result.await?;
        let period = read_result.as_ref().and_then(|&(_, period)| period);
        let quota = context.config.fabric.requests_per_minute;
        context.listing_demand.lock().set_period(Requester::Listing(target.key), period, quota);
        let Some((pipeline, _)) = read_result.filter(|_| context.has_deadline(target)) else {
            return Ok(NextRun::OnDemand);
        };
        // A window can open, or a run fail its activity check, at any time.
        let recheck_at = now + context.get_listing_period(target).mul_f64(0.25);
        let Some(period) = period else { return Ok(NextRun::At(recheck_at)) };
        match pipeline.get_listing_time(now).filter(|&listed_at| now < listed_at + period) {
            Some(listed_at) => Ok(NextRun::At(recheck_at.min(listed_at + period))),
            None => {
                list_job_instances(context, &context.get_client(execution), pipeline).await?;
                Ok(NextRun::At(recheck_at))
            }
        }
    }
}

fn needs_listing(
    reader: &ReadTransaction,
    cache: &mut RunTreeCache,
    deadline: &DeadlineRule,
    key: PipelineKey,
    now: Timestamp,
) -> ledger::Result<bool> {
    let schedules = reader.get_schedules(key)?;
    let since = deadline::get_lookback_start(deadline, schedules.as_ref(), now);
    let mut completed_runs = reader.list_run_times(key, Interval::from_start(since))?;
    completed_runs.retain(|run| run.status == RunStatus::Completed);
    if deadline.require == CompletionRequirement::NoFailedActivities {
        // The latest run that has not failed decides, so earlier ones need no check.
        while let Some(run) = completed_runs.last()
            && cache
                .check_run(
                    run,
                    || reader.get_activity_outcomes(key),
                    |id| reader.get_run_detail(id),
                )?
                .result
                == ActivityCheckResult::FailedActivity
        {
            completed_runs.pop();
        }
    }
    Ok(deadline::is_awaiting_completed_run(deadline, schedules.as_ref(), &completed_runs, now))
}
