//! Listing one pipeline's job instances, and recording them.

use jiff::Timestamp;

use crate::fabric::{EVENTHOUSE_LAG, ErrorKind, FabricClient};
use crate::health::Component;
use crate::ingest::RunObservation;
use crate::ledger::{self, ReadTransaction};
use crate::model::{Pipeline, Run, RunSource, Source};
use crate::scheduler::{PipelineTarget, TaskResult};
use crate::sources::context::Context;
use crate::sources::discovery::pipelines::refresh_pipelines;
use crate::sources::event::Event;
use crate::sources::failover::effects::update_listing_progress;
use crate::sources::job_events::expected_rows::register_listed_runs;

/// Fabric lists this many terminal runs of a pipeline.
pub const MAX_LISTED_RUN_COUNT: usize = 100;

pub async fn list_job_instances(
    context: &Context,
    client: &FabricClient,
    pipeline: Pipeline,
) -> TaskResult<()> {
    let (id, key, sent_at) = (pipeline.workspace, pipeline.key, context.now());
    let listed_runs = match client.list_job_instances(id, pipeline.id).await {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let delay = refresh_pipelines(context, client, id).await?;
            context.emit_event_at(Event::PipelineListExpired, id, sent_at + delay);
            let stored_pipeline =
                context.ledger.read(move |reader| reader.get_pipeline(key)).await?;
            let is_deleted = stored_pipeline.is_none_or(|stored_pipeline| {
                stored_pipeline.deleted_at.is_some() || stored_pipeline.id != pipeline.id
            });
            return if is_deleted { Ok(()) } else { Err(error.into()) };
        }
        result => result?,
    };
    let (poll, now) = (context.config.poll, context.now());
    let uses_monitoring = context.get_run_source(id) == Some(RunSource::Monitoring);
    let commit_result = context.ingest_with(move |ingestor| {
        let transaction = ingestor.transaction();
        let same_item = transaction
            .get_pipeline(key)?
            .filter(|stored_pipeline| stored_pipeline.id == pipeline.id);
        let (Some(workspace), Some(pipeline)) = (transaction.get_workspace(id)?, same_item) else {
            return Ok(());
        };
        if !uses_monitoring
            && has_overflowed(transaction, &pipeline, workspace.counting_from, &listed_runs.items)?
        {
            ingestor.count_history_gap(id)?;
        }
        if listed_runs.unreadable_count == 0 {
            ingestor.delete_unlisted_runs(key, &listed_runs.items, sent_at - EVENTHOUSE_LAG)?;
        }
        if uses_monitoring {
            register_listed_runs(transaction, &workspace, key, &listed_runs.items, sent_at)?;
        }
        let policy = ingestor.load_run_policy(&workspace, poll, now)?;
        let observations =
            listed_runs.items.into_iter().map(|run| RunObservation { run, logged_at: None });
        ingestor.record_runs(&policy, &pipeline, observations.collect())?;
        // A later listing with a higher priority may already have been stored.
        if pipeline.listed_at.is_none_or(|listed_at| listed_at < sent_at || listed_at > now) {
            transaction.mark_listed(key, sent_at)?;
        }
        Ok(())
    });
    commit_result.await?;
    if !uses_monitoring {
        context.health.record_success(Component::Source(id, Source::Runs), sent_at);
    }
    mark_listed(context, PipelineTarget { workspace: id, key });
    Ok(())
}

/// Records that `target` no longer needs a first listing.
pub fn mark_listed(context: &Context, PipelineTarget { workspace, key }: PipelineTarget) {
    if context.with_workspace(workspace, |state| state.unlisted_pipelines.remove(&key))
        == Some(true)
    {
        update_listing_progress(context, workspace);
    }
}

/// Whether `listed_runs` is full and starts after the last time that either source was read, so
/// that Fabric has dropped runs that were never stored.
fn has_overflowed(
    reader: &ReadTransaction,
    pipeline: &Pipeline,
    counting_from: Timestamp,
    listed_runs: &[Run],
) -> ledger::Result<bool> {
    let terminal_runs = listed_runs.iter().filter(|run| run.status.is_terminal());
    let oldest_run = terminal_runs.clone().filter_map(|run| Some((run.end?, run.id))).min();
    let Some((end, id)) = oldest_run.filter(|_| terminal_runs.count() >= MAX_LISTED_RUN_COUNT)
    else {
        return Ok(false);
    };
    let cursor = reader.get_cursor(pipeline.workspace)?;
    let logged_until = match cursor.stalled_since {
        Some(_) => cursor.events_to,
        None => cursor.events_read_at,
    };
    let read_until = pipeline.listed_at.max(logged_until);
    Ok(read_until.is_some_and(|until| until.max(counting_from) < end)
        && reader
            .get_pipeline_run(pipeline.key, id)?
            .is_none_or(|stored_run| !stored_run.run.status.is_terminal()))
}
