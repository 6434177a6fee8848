//! The [`Health`] that metrics and pages show. It is output only: no polling decision reads it.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;

use crate::model::{Diagnostic, Health, Source, SourceHealth, WorkspaceHealth, WorkspaceId};

/// Something that is reported as up or down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Component {
    Discovery,
    Capacity,
    Ledger,
    Source(WorkspaceId, Source),
}

impl Component {
    pub fn workspace(self) -> Option<WorkspaceId> {
        match self {
            Self::Source(id, _) => Some(id),
            Self::Discovery | Self::Capacity | Self::Ledger => None,
        }
    }

    /// The value of the `source` field in logs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Discovery => "workspaces",
            Self::Capacity => "capacity",
            Self::Ledger => "ledger",
            Self::Source(_, source) => source.into(),
        }
    }
}

/// The origin of an error that persists until it is cleared. The first variant takes precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ErrorOrigin {
    /// Fabric's workspace list lacks the workspace.
    WorkspaceList,
    /// A task that reads the component is failing.
    Task,
}

/// Collects the status of each [`Component`], and publishes it as [`Health`].
///
/// A component with a persistent error stays down whatever else succeeds, so that the successes
/// of other pipelines cannot hide one that cannot be read.
#[derive(Default)]
pub struct HealthRegistry {
    health: watch::Sender<Health>,
    persistent_errors: Mutex<BTreeMap<(Component, ErrorOrigin), Diagnostic>>,
    workspace_labels: Mutex<HashMap<WorkspaceId, String>>,
}

impl HealthRegistry {
    pub fn subscribe(&self) -> watch::Receiver<Health> {
        self.health.subscribe()
    }

    /// Replaces the set of monitored workspaces. `labels` names each one in logs.
    pub fn set_workspaces(&self, labels: HashMap<WorkspaceId, String>) {
        self.health.send_modify(|health| {
            health.workspaces.retain(|id, _| labels.contains_key(id));
            for &id in labels.keys() {
                health.workspaces.entry(id).or_default();
            }
        });
        self.persistent_errors.lock().retain(|(component, _), _| {
            component.workspace().is_none_or(|id| labels.contains_key(&id))
        });
        *self.workspace_labels.lock() = labels;
    }

    /// Does nothing if workspace `id` is not monitored.
    pub fn update_workspace(&self, id: WorkspaceId, update: impl FnOnce(&mut WorkspaceHealth)) {
        self.health.send_modify(|health| {
            if let Some(workspace) = health.workspaces.get_mut(&id) {
                update(workspace);
            }
        });
    }

    /// While a workspace's capacity is paused, its sources are neither up nor down.
    pub fn set_capacity_paused(&self, id: WorkspaceId, is_paused: bool) {
        self.update_workspace(id, |health| {
            health.capacity_paused = is_paused;
            health.sources.clear();
        });
        self.persistent_errors.lock().retain(|(component, _), _| component.workspace() != Some(id));
    }

    /// Replaces the names in the config that match no workspace, and logs the new ones.
    pub fn set_unmatched_workspaces(&self, diagnostics: BTreeMap<String, Diagnostic>) {
        self.health.send_modify(|health| {
            for (workspace, diagnostic) in &diagnostics {
                if !health.unmatched_workspaces.contains_key(workspace) {
                    tracing::warn!(workspace, "{diagnostic}");
                }
            }
            health.unmatched_workspaces = diagnostics;
        });
    }

    pub fn record_success(&self, component: Component, at: Timestamp) {
        self.update_status(component, |status| status.last_success = Some(at));
        self.set_diagnostic(component, self.get_persistent_error(component));
    }

    /// Records a success from before a restart, unless `component` already has a status.
    pub fn restore_success(&self, component: Component, at: Timestamp) {
        self.update_status(component, |status| {
            if *status == SourceHealth::default() {
                status.last_success = Some(at);
            }
        });
    }

    /// Records a response that has no usable data, and logs a warning if `component` was up.
    pub fn record_unusable_response(
        &self,
        component: Component,
        at: Timestamp,
        diagnostic: Diagnostic,
    ) {
        self.update_status(component, |status| {
            status.last_success = Some(at);
            if status.problem.as_ref() != Some(&diagnostic) {
                tracing::warn!(source = component.name(), "{diagnostic}");
            }
            status.problem = Some(diagnostic);
        });
    }

    /// Shows `component` as down until its next success. The caller logs the error.
    pub fn record_error(&self, component: Component, diagnostic: Diagnostic) {
        self.set_diagnostic(component, Some(diagnostic));
    }

    /// Shows `component` as down until this is called with `None`. The caller logs the error.
    pub fn set_persistent_error(
        &self,
        component: Component,
        origin: ErrorOrigin,
        diagnostic: Option<Diagnostic>,
    ) {
        let is_set = diagnostic.is_some();
        let previous_error = match diagnostic {
            Some(diagnostic) => {
                self.persistent_errors.lock().insert((component, origin), diagnostic)
            }
            None => self.persistent_errors.lock().remove(&(component, origin)),
        };
        if is_set || previous_error.is_some() {
            self.set_diagnostic(component, self.get_persistent_error(component));
        }
    }

    /// Stops reporting a `component` that is switched off.
    pub fn remove_component(&self, component: Component) {
        self.persistent_errors
            .lock()
            .retain(|&(stored_component, _), _| stored_component != component);
        self.health.send_modify(|health| match component {
            Component::Discovery => health.discovery = None,
            Component::Capacity => health.capacity = None,
            Component::Ledger => health.ledger = None,
            Component::Source(id, source) => {
                if let Some(workspace) = health.workspaces.get_mut(&id) {
                    workspace.sources.remove(&source);
                }
            }
        });
    }

    fn get_persistent_error(&self, component: Component) -> Option<Diagnostic> {
        let origins = (component, ErrorOrigin::WorkspaceList)..=(component, ErrorOrigin::Task);
        self.persistent_errors
            .lock()
            .range(origins)
            .next()
            .map(|(_, diagnostic)| diagnostic.clone())
    }

    fn set_diagnostic(&self, component: Component, diagnostic: Option<Diagnostic>) {
        let (is_up, mut was_down) = (diagnostic.is_none(), false);
        self.update_status(component, |status| {
            was_down = std::mem::replace(&mut status.problem, diagnostic).is_some();
        });
        if was_down && is_up {
            let labels = self.workspace_labels.lock();
            let workspace = component.workspace().and_then(|id| labels.get(&id));
            tracing::info!(workspace, source = component.name(), "source recovered");
        }
    }

    /// Does nothing for a workspace that is paused or not monitored.
    fn update_status(&self, component: Component, update: impl FnOnce(&mut SourceHealth)) {
        self.health.send_modify(|health| match component {
            Component::Ledger => {
                let mut status = SourceHealth { last_success: None, problem: health.ledger.take() };
                update(&mut status);
                health.ledger = status.problem;
            }
            Component::Discovery => update(health.discovery.get_or_insert_default()),
            Component::Capacity => update(health.capacity.get_or_insert_default()),
            Component::Source(id, source) => {
                if let Some(workspace) = health.workspaces.get_mut(&id)
                    && !workspace.capacity_paused
                {
                    update(workspace.sources.entry(source).or_default());
                }
            }
        });
    }
}
