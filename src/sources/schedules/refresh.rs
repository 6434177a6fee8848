//! Fetching the schedules of all pipelines of a workspace once a day, for the monitoring audit.

use super::fetch::{MAX_SCHEDULE_AGE, fetch_schedules};
use crate::fabric::Priority;
use crate::model::{Diagnostic, Interval, RunSource, Seconds, WorkspaceId};
use crate::scheduler::{Execution, NextRun, Pool, Task, TaskResult, TaskSpec, Trigger};
use crate::sources::capacity::detection::probe_on_pause_error;
use crate::sources::context::Context;
use crate::sources::event::Event;
use crate::sources::job_events::AUDIT_INTERVAL;

/// The maximum number of pipelines in one execution.
const BATCH_SIZE: usize = 10;
/// The delay after Fabric denies a request for schedules, in discovery intervals.
const DENIED_DELAY_INTERVALS: f64 = 4.0;

pub struct RefreshSchedules;

impl Task<Context> for RefreshSchedules {
    type Target = WorkspaceId;

    const TRIGGERS: &[Trigger<Context>] =
        &[Trigger::Delayed(Event::MonitoringSelected, |_| AUDIT_INTERVAL)];

    fn build_spec(context: &Context, _: WorkspaceId) -> TaskSpec<Context> {
        TaskSpec {
            name: "refresh_schedules",
            is_enabled: true,
            pool: Pool::Rest,
            priority: Priority::History,
            component: None,
            backoff: context.build_priority_retry_policy(Priority::History).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, id: WorkspaceId) -> TaskResult {
        if context.get_run_source(id) != Some(RunSource::Monitoring) {
            return Ok(NextRun::OnDemand);
        }
        let cursor = context.with_workspace(id, |state| state.schedule_cursor).flatten();
        let now = context.now();
        let expired_pipelines = context.ledger.read(move |reader| {
            let mut expired_pipelines = Vec::new();
            let pipelines = reader.list_live_pipelines(id)?.into_iter();
            for pipeline in pipelines.filter(|pipeline| Some(pipeline.key) > cursor) {
                let read_at =
                    reader.get_schedules(pipeline.key)?.map(|schedules| schedules.read_at);
                if read_at.is_none_or(|at| !Interval::new(at, at + MAX_SCHEDULE_AGE).contains(now))
                {
                    expired_pipelines.push(pipeline);
                }
                if expired_pipelines.len() == BATCH_SIZE {
                    break;
                }
            }
            Ok(expired_pipelines)
        });
        let expired_pipelines = expired_pipelines.await?;
        if expired_pipelines.is_empty() {
            context.with_workspace(id, |state| state.schedule_cursor = None);
            return Ok(context.repeat_after(context.config.poll.discovery));
        }
        let client = context.get_client(execution);
        for pipeline in expired_pipelines {
            // A pipeline that fails is left to the next pass, so that it does not block the others.
            context.with_workspace(id, |state| state.schedule_cursor = Some(pipeline.key));
            let result = fetch_schedules(context, &client, &pipeline).await;
            if let Err(error) = &result
                && error.is_denied()
                && !context.is_source_down(id)
            {
                let Diagnostic { cause, remedy } = error.to_diagnostic();
                let cause = format!(
                    "Cannot read schedules, so a monitoring outage is detected later. {cause}"
                );
                execution.record_handled_error(Diagnostic { cause, remedy });
                return Ok(context
                    .repeat_after(context.config.poll.discovery.mul_f64(DENIED_DELAY_INTERVALS)));
            }
            result?;
        }
        Ok(context.repeat_after(Seconds::ZERO))
    }
}
