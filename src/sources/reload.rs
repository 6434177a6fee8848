//! Applying a reloaded config to the state that the previous poller left.

use std::collections::HashSet;

use itertools::Itertools;

use super::capacity::detection::probe_on_pause_error;
use super::context::Context;
use super::discovery::pipelines::{Registration, register_pipelines};
use super::discovery::workspaces::{reapply_workspace_settings, restore_workspaces};
use super::event::Event;
use crate::config::Config;
use crate::fabric::Priority;
use crate::health::Component;
use crate::model::policy::DeadlineRule;
use crate::model::{RunSource, Source, WorkspaceId};
use crate::scheduler::{Execution, NextRun, Pool, Task, TaskResult, TaskSpec, Trigger};

/// Reschedules the interrupted and failing tasks, and expires the discovery results that the
/// change from `previous_config` invalidates.
pub fn prepare_reload(context: &Context, previous_config: &Config) {
    let config = &*context.config;
    context.scheduler.reschedule_unfinished(context.now());
    // The rescheduled tasks start together with `ApplyConfig`, and must see the new settings.
    reapply_workspace_settings(context);
    context.emit_event(Event::Reloaded, ());

    let expires_all = config.auth != previous_config.auth
        || config.fabric.api_url != previous_config.fabric.api_url
        || config.fabric.workspace_endpoints != previous_config.fabric.workspace_endpoints
        || config.poll.discovery < previous_config.poll.discovery;
    // A new deadline may name a workspace or a pipeline that was created after the last listing.
    let new_deadlines = list_new_deadlines(config, previous_config);
    let workspaces = context.workspaces.lock();
    // The identity may have been given access to a named workspace since the last listing.
    let lacks_named_workspace = (config.workspaces.iter())
        .filter(|rule| rule.settings.is_some() && !rule.name.is_glob())
        .any(|rule| !workspaces.iter().any(|(id, state)| rule.name.matches(id.0, &state.name)));
    if expires_all
        || lacks_named_workspace
        || !new_deadlines.is_empty()
        || has_other_workspace_rules(config, previous_config)
        || workspaces.values().any(|state| state.availability.is_unlisted)
    {
        context.emit_event(Event::WorkspaceListExpired, ());
    }
    for (&id, state) in workspaces.iter() {
        if expires_all || new_deadlines.iter().any(|rule| rule.workspace.matches(id.0, &state.name))
        {
            context.emit_event(Event::PipelineListExpired, id);
        }
        if expires_all && state.pipelines.is_some() {
            context.emit_event(Event::DatabaseSearchExpired, id);
        }
    }

    let mut disabled_components =
        Vec::from_iter(config.capacity.is_none().then_some(Component::Capacity));
    for &id in workspaces.keys() {
        if !config.sources.warehouse {
            disabled_components.push(Component::Source(id, Source::Warehouse));
        }
        // The next fetch of a run's sessions reports this source again.
        if !config.sources.spark_sessions && previous_config.sources.spark_sessions {
            disabled_components.push(Component::Source(id, Source::Spark));
        }
    }
    disabled_components
        .into_iter()
        .for_each(|component| context.health.remove_component(component));
}

/// The deadlines whose workspace and pipeline patterns are not in `previous_config`.
fn list_new_deadlines<'a>(config: &'a Config, previous_config: &Config) -> Vec<&'a DeadlineRule> {
    let format_patterns =
        |rule: &DeadlineRule| (rule.workspace.to_string(), rule.pipeline.to_string());
    let known_patterns: HashSet<_> =
        previous_config.deadlines.iter().map(format_patterns).collect();
    config
        .deadlines
        .iter()
        .filter(|rule| !known_patterns.contains(&format_patterns(rule)))
        .collect()
}

/// Whether the configs can select different workspaces.
fn has_other_workspace_rules(config: &Config, previous_config: &Config) -> bool {
    let list_rules = |config: &Config| {
        let rules = config.workspaces.iter();
        rules.map(|rule| (rule.name.to_string(), rule.settings.is_some())).collect_vec()
    };
    list_rules(config) != list_rules(previous_config)
}

/// Applies the reloaded workspace settings and deadlines. It reads only the ledger.
pub struct ApplyConfig;

impl Task<Context> for ApplyConfig {
    type Target = ();

    const TRIGGERS: &[Trigger<Context>] = &[Trigger::On(Event::Reloaded)];

    fn build_spec(context: &Context, (): ()) -> TaskSpec<Context> {
        TaskSpec {
            name: "apply_config",
            is_enabled: true,
            pool: Pool::Local,
            priority: Priority::Discovery,
            component: None,
            backoff: context.build_retry_policy(context.config.poll.interval).into(),
            on_error: probe_on_pause_error,
        }
    }

    async fn run(context: &Context, _: &Execution, (): ()) -> TaskResult {
        for id in restore_workspaces(context).await? {
            // `LoadPipelines` registers the pipelines of a workspace whose state was reset.
            if context.check_workspace(id, |state| state.pipelines.is_some()) {
                register_pipelines(context, id, Registration::Reload).await?;
                repeat_source_events(context, id);
            }
        }
        context.emit_event(Event::ConfigApplied, ());
        Ok(NextRun::OnDemand)
    }
}

/// Emits the events that led to the workspace's current state, so that a source that the config
/// has enabled starts, and the others use the new intervals.
fn repeat_source_events(context: &Context, id: WorkspaceId) {
    context.emit_event(Event::ConfigApplied, id);
    let Some(run_source) = context.get_run_source(id) else { return };
    context.emit_pipeline_events(Event::RunSourceChanged, id);
    if run_source == RunSource::Monitoring {
        context.emit_event(Event::MonitoringSelected, id);
    }
    if context.check_workspace(id, |state| !state.is_listing_history) {
        context.emit_event(Event::HistoryListed, id);
    }
}
