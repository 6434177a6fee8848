//! Workspaces, and their monitoring databases.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use uuid::Uuid;

use super::{CapacityRef, Tenant};
use crate::simulator::ids::IdKind;
use crate::simulator::time::{Millis, NEVER};

/// The default name of a monitoring item.
pub const MONITORING_ITEM: &str = "Monitoring";

/// The destination of a workspace's monitoring rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Monitoring {
    /// No database.
    None,
    /// `Monitoring KQL database`.
    Legacy,
    /// The database of the workspace's monitoring item.
    Item,
    /// A dedicated database in another workspace.
    SentTo(WorkspaceRef),
}

/// The client's access to a workspace. It does not affect the workspace's runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Everything can be read.
    Open,
    /// The workspace is listed, and every route in it returns 403.
    Forbidden,
    /// Only the monitoring database returns 403.
    MonitoringForbidden,
    /// The capacity is paused: every route returns 404 `CapacityNotActive`.
    Paused,
    /// The workspace is not listed, and returns 404 `WorkspaceNotFound`.
    Hidden,
}

/// A workspace to add to a tenant.
#[derive(Clone, Debug)]
pub struct Workspace {
    name: Arc<str>,
    monitoring: Monitoring,
    capacity: Option<CapacityRef>,
}

impl Workspace {
    /// A workspace with legacy monitoring, on the tenant's first capacity.
    pub fn new(name: &str) -> Self {
        Self { name: name.into(), monitoring: Monitoring::Legacy, capacity: None }
    }

    #[must_use]
    pub fn monitoring(self, monitoring: Monitoring) -> Self {
        Self { monitoring, ..self }
    }

    #[must_use]
    pub fn capacity(self, capacity: CapacityRef) -> Self {
        Self { capacity: Some(capacity), ..self }
    }
}

/// A workspace in a tenant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkspaceRef {
    pub(in crate::simulator) index: usize,
    pub id: Uuid,
}

#[derive(Debug)]
pub struct WorkspaceState {
    pub handle: WorkspaceRef,
    pub name: Arc<str>,
    pub capacity: CapacityRef,
    pub access: Access,
    pub database: Option<Database>,
    /// Databases from before a migration. They still return their existing rows.
    retired_databases: Vec<Database>,
    created_database_count: usize,
    /// The index of the workspace's Warehouse in `Tenant::items`.
    pub warehouse: Option<usize>,
    /// The pipelines whose run trees can produce runs, sessions or rows in this workspace.
    pub roots: BTreeSet<usize>,
}

impl WorkspaceState {
    /// Lists every database that contains rows of this workspace, retired or current.
    pub fn list_databases(&self) -> impl Iterator<Item = &Database> {
        self.retired_databases.iter().chain(&self.database)
    }
}

#[derive(Debug)]
pub struct Database {
    pub id: Uuid,
    pub name: String,
    /// The workspace that lists it.
    pub host: WorkspaceRef,
    pub is_legacy: bool,
    /// The periods in which events were collected.
    collection_periods: Vec<Range<Millis>>,
}

impl Database {
    pub fn is_collecting_at(&self, time: Millis) -> bool {
        self.collection_periods.iter().any(|period| period.contains(&time))
    }
}

impl Tenant {
    pub fn add_workspace(&mut self, spec: Workspace) -> WorkspaceRef {
        let index = self.workspaces.len();
        let handle = WorkspaceRef { index, id: self.ids.encode_id(IdKind::Workspace, index, 0) };
        self.workspaces.push(WorkspaceState {
            handle,
            name: spec.name,
            capacity: spec.capacity.unwrap_or(self.get_first_capacity()),
            access: Access::Open,
            database: None,
            retired_databases: Vec::new(),
            created_database_count: 0,
            warehouse: None,
            roots: BTreeSet::new(),
        });
        self.set_monitoring(handle, spec.monitoring);
        handle
    }

    /// Renames a workspace. Its monitoring database keeps its name.
    pub fn rename_workspace(&mut self, workspace: WorkspaceRef, name: &str) {
        self.workspaces[workspace.index].name = name.into();
    }

    pub fn set_access(&mut self, workspace: WorkspaceRef, access: Access) {
        self.workspaces[workspace.index].access = access;
    }

    /// Drops the workspace's monitoring database. A replacement is empty and has a new id.
    pub fn set_monitoring(&mut self, workspace: WorkspaceRef, monitoring: Monitoring) {
        self.create_database(workspace, monitoring, MONITORING_ITEM);
    }

    /// Moves collection to the database of a new monitoring item called `item_name`. The previous
    /// database stays listed, and keeps its rows.
    pub fn migrate_monitoring(
        &mut self,
        workspace: WorkspaceRef,
        monitoring: Monitoring,
        item_name: &str,
    ) {
        self.set_collecting(workspace, false);
        let state = &mut self.workspaces[workspace.index];
        state.retired_databases.extend(state.database.take());
        self.create_database(workspace, monitoring, item_name);
    }

    fn create_database(
        &mut self,
        workspace: WorkspaceRef,
        monitoring: Monitoring,
        item_name: &str,
    ) {
        let state = &mut self.workspaces[workspace.index];
        state.created_database_count += 1;
        let is_legacy = monitoring == Monitoring::Legacy;
        let owner = state.name.replace(|character: char| !character.is_alphanumeric(), "_");
        state.database = (monitoring != Monitoring::None).then(|| Database {
            id: self.ids.encode_id(IdKind::Database, workspace.index, state.created_database_count),
            name: match is_legacy {
                true => "Monitoring KQL database".to_owned(),
                false => format!("{owner}_{item_name}_Database"),
            },
            host: if let Monitoring::SentTo(host) = monitoring { host } else { workspace },
            is_legacy,
            collection_periods: std::iter::once(self.current_time..NEVER).collect(),
        });
    }

    /// Stops or resumes collection. The database remains queryable, and gaps are never filled.
    pub fn set_collecting(&mut self, workspace: WorkspaceRef, is_collecting: bool) {
        let Some(database) = &mut self.workspaces[workspace.index].database else { return };
        for period in &mut database.collection_periods {
            period.end = period.end.min(self.current_time);
        }
        database.collection_periods.extend(is_collecting.then_some(self.current_time..NEVER));
    }

    /// Returns the item id of the workspace's monitoring database.
    pub fn get_database_id(&self, workspace: WorkspaceRef) -> Option<Uuid> {
        self.workspaces[workspace.index].database.as_ref().map(|database| database.id)
    }
}
