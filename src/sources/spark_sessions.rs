//! Counting the queue time of Spark sessions that no pipeline started. They use the same capacity.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::capacity::detection::{probe_if_paused, probe_on_pause_error};
use super::context::Context;
use super::event::Event;
use crate::analysis::run_metrics;
use crate::fabric::{self, ErrorKind, Priority};
use crate::health::Component;
use crate::ingest::SessionWait;
use crate::ledger::{self, ReadTransaction, SessionMetricKind};
use crate::model::{self, RunId, Seconds, Session, SessionOrigin, Source, SparkItem, WorkspaceId};
use crate::scheduler::{Execution, Pool, Task, TaskResult, TaskSpec, Trigger};

/// How long a failed fetch of a run's session keeps the source down. It covers the next run of a
/// daily pipeline.
const SESSION_ERROR_TTL: Seconds = Seconds::from_hours(25);
/// Poll intervals until the next list after one that failed.
const LIST_RETRY_INTERVALS: f64 = 10.0;

/// A batch session. Only its job instance can show that no pipeline started it.
struct BatchSession {
    wait: SessionWait,
    item: SparkItem,
    job_instance: RunId,
}

/// Lists a workspace's Livy sessions, and counts those that no pipeline started. Its spec has no
/// health component, because it shares the `spark` status with the fetches of runs' sessions.
pub struct ListSparkSessions;

impl Task<Context> for ListSparkSessions {
    type Target = WorkspaceId;

    const TRIGGERS: &[Trigger<Context>] = &[Trigger::On(Event::HistoryListed)];

    fn build_spec(context: &Context, _: WorkspaceId) -> TaskSpec<Context> {
        TaskSpec {
            name: "list_spark_sessions",
            is_enabled: context.config.sources.spark_sessions,
            pool: Pool::Rest,
            priority: Priority::Optional,
            component: None,
            backoff: context.build_priority_retry_policy(Priority::Optional).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, id: WorkspaceId) -> TaskResult {
        let (now, component) = (context.now(), Component::Source(id, Source::Spark));
        let next_run = context.repeat_after(context.config.poll.discovery);
        let report_error = |error: &fabric::Error| {
            context.health.record_error(component, error.to_diagnostic());
            execution.record_handled_error(error.clone());
        };
        let listed_sessions = match context.get_client(execution).list_sessions(id).await {
            Ok(listed_sessions) => listed_sessions.items,
            Err(error) => {
                probe_if_paused(context, id, &error);
                report_error(&error);
                return Ok(context.repeat_after(context.scale_interval(LIST_RETRY_INTERVALS)));
            }
        };
        // A job instance can be 404 just after its submission, and each is requested only once.
        let settled_until = now - context.config.poll.settle;
        let (waits, batches) = context
            .ledger
            .read(move |reader| find_uncounted_sessions(reader, id, settled_until, listed_sessions))
            .await?;
        context.ingest_with(move |ingestor| ingestor.record_standalone_waits(id, waits)).await?;
        if let Some(error) = count_scheduled_batches(context, execution, id, batches).await? {
            report_error(&error);
            return Ok(next_run);
        }
        // The list can succeed while the History Server, or a notebook's own workspace, fails.
        let failed_at = context.with_workspace(id, |state| state.session_failed_at).flatten();
        if failed_at.is_none_or(|at| at + SESSION_ERROR_TTL < now) {
            context.health.record_success(component, now);
        }
        Ok(next_run)
    }
}

/// Selects from `listed_sessions` the uncounted waits of standalone sessions, and the batch
/// sessions that ended by `settled_until` and have not been looked up.
fn find_uncounted_sessions(
    reader: &ReadTransaction,
    id: WorkspaceId,
    settled_until: Timestamp,
    listed_sessions: Vec<Session>,
) -> ledger::Result<(Vec<SessionWait>, Vec<BatchSession>)> {
    let (mut waits, mut batches) = (Vec::new(), Vec::new());
    let Some(workspace) = reader.get_workspace(id)? else { return Ok((waits, batches)) };
    let counted_from = workspace.counting_from.max(reader.get_retention_cutoff()?);
    for session in listed_sessions {
        let Some(end) = session.end.filter(|&end| end >= counted_from) else { continue };
        if reader.is_counted(session.id, SessionMetricKind::Queue)? {
            continue;
        }
        let Some(metrics) = run_metrics::compute_session_queue_metrics(&session) else { continue };
        let wait = SessionWait { session: session.id, end, metrics };
        match (session.origin, session.item, session.job_instance) {
            (SessionOrigin::Standalone, ..) => waits.push(wait),
            (SessionOrigin::Batch, Some(item), Some(job_instance))
                if end <= settled_until
                    && !reader.is_counted(session.id, SessionMetricKind::TriggerLookup)? =>
            {
                batches.push(BatchSession { wait, item, job_instance });
            }
            _ => {}
        }
    }
    Ok((waits, batches))
}

/// Looks up the job instance of each batch session, and counts those that a schedule started,
/// since a scheduled run is never a pipeline's. Returns the first retryable error, if any.
async fn count_scheduled_batches(
    context: &Context,
    execution: &Execution,
    id: WorkspaceId,
    mut batches: Vec<BatchSession>,
) -> ledger::Result<Option<fabric::Error>> {
    // After a failure the item's other sessions wait for the next attempt. The newest go first,
    // so that a session that always fails does not block the later ones.
    batches.sort_by_key(|batch| Reverse(batch.wait.end));
    let client = context.get_client(execution);
    let mut failures: Vec<(SparkItem, fabric::Error)> = Vec::new();
    for BatchSession { wait, item, job_instance } in batches {
        if failures.iter().any(|(failed_item, _)| *failed_item == item) {
            continue;
        }
        let is_scheduled = match client.get_job_trigger(item, job_instance).await {
            Ok(trigger) => trigger == model::Trigger::Scheduled,
            Err(error) if error.is_retryable() || error.kind() == ErrorKind::Forbidden => {
                failures.push((item, error));
                continue;
            }
            Err(error) => {
                if error.kind() != ErrorKind::NotFound {
                    execution.record_handled_error(error);
                }
                false
            }
        };
        let write_result = context.ingest_with(move |ingestor| match is_scheduled {
            true => ingestor.record_standalone_waits(id, [wait]),
            false => ingestor.mark_session_unscheduled(&wait),
        });
        write_result.await?;
    }
    Ok(failures.into_iter().next().map(|(_, error)| error))
}
