//! Tracking a workspace's pipelines through renames, deletions and redeploys.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;

use super::labels::{LabelRequest, assign_unique_labels};
use crate::analysis::deadline;
use crate::fabric::{FabricClient, Item, Priority};
use crate::health::Component;
use crate::ingest::Ingestor;
use crate::ledger;
use crate::model::{Pipeline, PipelineId, Seconds, Source, WorkspaceId};
use crate::scheduler::{
    Execution, NextRun, PipelineTarget, Pool, Task, TaskResult, TaskSpec, Trigger,
};
use crate::sources::capacity::detection::probe_on_pause_error;
use crate::sources::capacity::pause::restore_pause;
use crate::sources::context::Context;
use crate::sources::event::Event;

/// A deleted pipeline that is created again with its name within this time keeps its identity.
pub const REDEPLOY_WINDOW: Seconds = Seconds::from_days(7);
/// For this long after a deadline's pipeline is deleted, pipelines are listed every poll interval.
const REDEPLOY_POLL_PERIOD: Seconds = Seconds::from_minutes(15);

/// Starts polling a workspace's stored pipelines. It makes no request, so deadlines do not wait for
/// the pipeline list, which may fail or be queued behind those of other workspaces.
pub struct LoadPipelines;

impl Task<Context> for LoadPipelines {
    type Target = WorkspaceId;

    const TRIGGERS: &[Trigger<Context>] = &[Trigger::On(Event::WorkspaceAdded)];

    fn build_spec(context: &Context, _: WorkspaceId) -> TaskSpec<Context> {
        TaskSpec {
            name: "load_pipelines",
            is_enabled: true,
            pool: Pool::Local,
            priority: Priority::Discovery,
            component: None,
            backoff: context.build_retry_policy(context.config.poll.interval).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, _: &Execution, id: WorkspaceId) -> TaskResult {
        if context.check_workspace(id, |state| state.pipelines.is_none()) {
            register_pipelines(context, id, Registration::Changed(&HashSet::new())).await?;
        }
        context.emit_event(Event::PipelineListExpired, id);
        Ok(NextRun::OnDemand)
    }
}

pub struct ListPipelines;

impl Task<Context> for ListPipelines {
    type Target = WorkspaceId;

    const TRIGGERS: &[Trigger<Context>] =
        &[Trigger::On(Event::PipelineListExpired), Trigger::Expedite(Event::CapacityResumed)];

    fn build_spec(context: &Context, id: WorkspaceId) -> TaskSpec<Context> {
        let component = Component::Source(id, Source::Runs);
        let blocks_deadlines = context.check_workspace(id, |state| {
            let mut deadlines = context.config.deadlines.iter();
            state.pipelines.is_none()
                && deadlines.any(|rule| rule.workspace.matches(id.0, &state.name))
        });
        // Retries do not use the share of the quota that the deadlines of other workspaces need.
        let is_urgent = blocks_deadlines && !context.scheduler.has_failing_task(component);
        TaskSpec {
            name: "list_pipelines",
            is_enabled: true,
            pool: Pool::Rest,
            priority: if is_urgent { Priority::DeadlineListing } else { Priority::Discovery },
            component: Some(component),
            backoff: context.build_priority_retry_policy(Priority::Discovery).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, execution: &Execution, id: WorkspaceId) -> TaskResult {
        let delay = refresh_pipelines(context, &context.get_client(execution), id).await?;
        if context
            .check_workspace(id, |state| state.pipelines.as_ref().is_some_and(HashSet::is_empty))
        {
            context.health.record_success(Component::Source(id, Source::Runs), context.now());
        }
        Ok(context.repeat_after(delay))
    }
}

/// Lists and stores the pipelines of workspace `id`. Returns the delay until the next listing.
pub async fn refresh_pipelines(
    context: &Context,
    client: &FabricClient,
    id: WorkspaceId,
) -> TaskResult<Seconds> {
    let sent_at = context.now();
    let listed_items = client.list_pipelines(id).await?;
    let received_at = context.now();
    let changed_ids = context.ingest_with(move |ingestor| {
        let transaction = ingestor.transaction();
        let stored_at =
            transaction.get_workspace(id)?.and_then(|workspace| workspace.discovered_at);
        if stored_at.is_some_and(|at| sent_at < at && at <= received_at) {
            // A list that was requested later has already been stored.
            return Ok(HashSet::new());
        }
        transaction.mark_discovered(id, sent_at)?;
        reconcile_pipelines(
            ingestor,
            id,
            &listed_items.items,
            listed_items.unreadable_count == 0,
            sent_at,
        )
    });
    let changed_ids = changed_ids.await?;
    let awaits_redeploy =
        register_pipelines(context, id, Registration::Changed(&changed_ids)).await?;
    let poll = context.config.poll;
    Ok(if awaits_redeploy { poll.interval.min(poll.discovery) } else { poll.discovery })
}

/// Updates the stored pipelines to match `listed_items`. Returns the live items that are new or
/// changed.
fn reconcile_pipelines(
    ingestor: &Ingestor,
    workspace: WorkspaceId,
    listed_items: &[Item<PipelineId>],
    is_list_complete: bool,
    now: Timestamp,
) -> ledger::Result<HashSet<PipelineId>> {
    let transaction = ingestor.transaction();
    let stored_pipelines = transaction.list_workspace_pipelines(workspace)?;
    let names: HashMap<_, _> = listed_items.iter().map(|item| (item.id, &item.name)).collect();
    let mut updated_pipelines = stored_pipelines.clone();
    for pipeline in &mut updated_pipelines {
        match names.get(&pipeline.id) {
            Some(&name) => (pipeline.name, pipeline.deleted_at) = (name.clone(), None),
            // This may be the entry that could not be parsed.
            None if !is_list_complete => {}
            None => pipeline.deleted_at = pipeline.deleted_at.or(Some(now)),
        }
    }
    let stored_ids: HashSet<_> = stored_pipelines.iter().map(|pipeline| pipeline.id).collect();
    let mut deleted_indexes: HashMap<_, _> = (updated_pipelines.iter().enumerate())
        .filter(|(_, pipeline)| pipeline.deleted_at.is_some_and(|at| now <= at + REDEPLOY_WINDOW))
        .map(|(index, pipeline)| (pipeline.name.to_lowercase(), index))
        .collect();
    let new_items = listed_items.iter().unique_by(|item| item.id);
    for Item { id, name } in new_items.filter(|item| !stored_ids.contains(&item.id)) {
        let index = deleted_indexes.remove(&name.to_lowercase());
        match index.and_then(|index| updated_pipelines.get_mut(index)) {
            Some(redeployed_pipeline) => {
                (
                    redeployed_pipeline.id,
                    redeployed_pipeline.name,
                    redeployed_pipeline.deleted_at,
                ) = (*id, name.clone(), None);
            }
            None => {
                let key = transaction.add_pipeline(workspace, *id, name, None)?;
                updated_pipelines.extend(transaction.get_pipeline(key)?);
            }
        }
    }
    update_labels(&mut updated_pipelines, &stored_pipelines);

    let mut changed_ids = HashSet::new();
    for (index, pipeline) in updated_pipelines.iter().enumerate() {
        if stored_pipelines.get(index) != Some(pipeline) {
            ingestor.update_pipeline_identity(pipeline)?;
            changed_ids.extend(pipeline.deleted_at.is_none().then_some(pipeline.id));
        }
    }
    Ok(changed_ids)
}

/// `updated_pipelines` has the pipelines of `stored_pipelines` at the same indexes, followed by the
/// new ones.
fn update_labels(updated_pipelines: &mut [Pipeline], stored_pipelines: &[Pipeline]) {
    let is_live = |pipeline: &Pipeline| pipeline.deleted_at.is_none();
    let live_pipelines =
        updated_pipelines.iter().enumerate().filter(|(_, pipeline)| is_live(pipeline));
    let requests = live_pipelines.map(|(index, pipeline)| LabelRequest {
        id: pipeline.id.0,
        name: &pipeline.name,
        previous_label: stored_pipelines
            .get(index)
            .filter(|previous_pipeline| is_live(previous_pipeline))
            .map(|previous_pipeline| &*previous_pipeline.label),
    });
    let labels = assign_unique_labels(&requests.collect_vec());
    for (pipeline, label) in
        updated_pipelines.iter_mut().filter(|pipeline| is_live(pipeline)).zip(labels)
    {
        pipeline.label = label;
    }
}

/// The reason for a call of [`register_pipelines`].
#[derive(Clone, Copy)]
pub enum Registration<'a> {
    /// These items are new or changed.
    Changed(&'a HashSet<PipelineId>),
    /// The deadlines may have changed, and follow-up events may have been lost.
    Reload,
}

/// Loads the stored pipelines of workspace `id` and their deadlines, and starts their tasks: for
/// the changed ones or, the first time and after a reload, for those with unfinished work. Returns
/// whether a deadline's pipeline was deleted within [`REDEPLOY_POLL_PERIOD`].
pub async fn register_pipelines(
    context: &Context,
    id: WorkspaceId,
    registration: Registration<'_>,
) -> TaskResult<bool> {
    let read_result = context.ledger.read(move |reader| {
        let (keys_with_work, pause) =
            (reader.list_pipelines_with_pending_work(id)?, reader.get_capacity_pause(id)?);
        Ok((reader.get_workspace(id)?, reader.list_workspace_pipelines(id)?, keys_with_work, pause))
    });
    let (Some(workspace), pipelines, keys_with_work, pause) = read_result.await? else {
        return Ok(false);
    };
    if workspace.discovered_at.is_none() {
        return Ok(false);
    }
    let list_deadlines =
        |pipeline| context.config.find_deadline_rules(&workspace, pipeline).cloned().collect_vec();
    let deadlines: HashMap<_, _> = (pipelines.iter())
        .map(|pipeline| (pipeline.key, list_deadlines(pipeline)))
        .filter(|(_, rules)| !rules.is_empty())
        .collect();
    let keys_needing_schedules = (deadlines.iter())
        .filter(|(_, rules)| rules.iter().any(deadline::uses_schedules))
        .map(|(&key, _)| key)
        .collect_vec();
    let keys_lacking_schedules = context.ledger.read(move |reader| {
        let lacks_schedules = |&key: &_| matches!(reader.get_schedules(key), Ok(None));
        Ok(keys_needing_schedules.into_iter().filter(lacks_schedules).collect())
    });
    let keys_lacking_schedules = keys_lacking_schedules.await?;
    let deleted_after = Some(context.now() - REDEPLOY_POLL_PERIOD);
    let awaits_redeploy = (pipelines.iter()).any(|pipeline| {
        pipeline.deleted_at > deleted_after && deadlines.contains_key(&pipeline.key)
    });
    let live_pipelines = pipelines.iter().filter(|pipeline| pipeline.deleted_at.is_none());
    let is_first_load = context.with_workspace(id, |state| {
        state.run_trees.retain(|key, _| deadlines.contains_key(key));
        state.deadlines = deadlines;
        state.pipelines_lacking_schedules = keys_lacking_schedules;
        let unlisted_pipelines =
            live_pipelines.clone().filter(|pipeline| pipeline.listed_at.is_none());
        state.unlisted_pipelines = unlisted_pipelines.map(|pipeline| pipeline.key).collect();
        state.pipelines.replace(live_pipelines.map(|pipeline| pipeline.key).collect()).is_none()
    }) == Some(true);

    let changed_ids = match registration {
        Registration::Changed(changed_ids) if !is_first_load => Some(changed_ids),
        Registration::Changed(_) | Registration::Reload => None,
    };
    if let (Some(pause), None) = (pause, changed_ids) {
        restore_pause(context, id, pause);
    }
    for pipeline in &pipelines {
        let target = PipelineTarget { workspace: id, key: pipeline.key };
        let has_deadline = context.has_deadline(target);
        let has_work = match changed_ids {
            Some(changed_ids) => changed_ids.contains(&pipeline.id),
            None => has_deadline || keys_with_work.contains(&pipeline.key),
        };
        if has_work {
            context.emit_event(Event::PipelineRegistered, target);
        }
        if has_deadline {
            context.emit_event(Event::DeadlinesAssigned, target);
        }
    }
    if is_first_load {
        context.emit_event(Event::PipelinesLoaded, id);
    }
    if matches!(registration, Registration::Changed(changed_ids) if !changed_ids.is_empty()) {
        context.emit_event(Event::PipelinesChanged, id);
    }
    Ok(awaits_redeploy)
}
