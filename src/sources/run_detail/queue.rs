//! Processing the ledger's queues of runs that await detail.

use jiff::Timestamp;

use crate::ledger::{FetchQueue, PendingFetch};
use crate::model::{Interval, Run, RunId, Seconds};
use crate::retry::Jitter;
use crate::scheduler::{NextRun, PipelineTarget, TaskResult};
use crate::sources::context::Context;

/// A queue is checked at least this often, in case a clock change has moved its due times.
const MAX_CHECK_INTERVAL: Seconds = Seconds::from_minutes(15);
const MAX_RETRY_DELAY: Seconds = Seconds::from_minutes(15);

/// Calls `fetch_run` with the next due run of `queue`. Each execution processes one run, so that a
/// pipeline with a long queue does not delay the others.
pub async fn process_next_run<F: Future<Output = TaskResult<()>>>(
    context: &Context,
    target: PipelineTarget,
    queue: FetchQueue,
    fetch_run: impl FnOnce(PendingFetch) -> F,
) -> TaskResult {
    let pending_fetch =
        context.ledger.read(move |reader| reader.get_next_fetch(target.key, queue)).await?;
    let Some(pending_fetch) = pending_fetch else { return Ok(NextRun::OnDemand) };
    let now = context.now();
    if pending_fetch.progress.due_at > now {
        return Ok(NextRun::Deferred(pending_fetch.progress.due_at.min(now + MAX_CHECK_INTERVAL)));
    }
    fetch_run(pending_fetch).await?;
    Ok(context.repeat_after(Seconds::ZERO))
}

/// When to retry a failed fetch of `run` that follows `attempt_count` earlier ones.
pub fn compute_retry_time(context: &Context, run: RunId, attempt_count: u32) -> Timestamp {
    let (now, policy) = (context.now(), context.build_retry_policy(MAX_RETRY_DELAY));
    now + policy.compute_delay(attempt_count, None, Jitter::new(run, now))
}

/// The period in which `run` executed. An unknown end is `now`, and an unknown start a day earlier.
pub fn estimate_run_period(run: &Run, now: Timestamp) -> Interval {
    let end = run.end.unwrap_or(now);
    Interval::new(run.start.or(run.scheduled).unwrap_or(end - Seconds::from_days(1)), end)
}
