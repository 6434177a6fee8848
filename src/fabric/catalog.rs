//! The workspace and item APIs.

use std::sync::Arc;

use url::Url;

use super::wire::{Batch, ListItem, NormalizedEnum, ParseError, record};
use super::{Api, FabricClient, Result};
use crate::model::{CapacityId, ItemId, PipelineId, WorkspaceId};

/// A workspace that is visible to the identity.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListedWorkspace {
    pub id: WorkspaceId,
    pub name: String,
    pub capacity: Option<CapacityId>,
    /// Whether it is an ordinary workspace, as opposed to a personal or admin workspace.
    pub is_shared: bool,
}

/// An item of a workspace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Item<Id> {
    pub id: Id,
    pub name: String,
}

/// A KQL database, which may be a monitoring database.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KqlDatabase {
    /// The item ID, which Kusto accepts as the database name.
    pub id: ItemId,
    pub name: String,
    /// The Eventhouse's query URI.
    pub uri: Url,
}

impl FabricClient {
    /// Lists the workspaces that are visible to the identity.
    pub async fn list_workspaces(&self) -> Result<Batch<ListedWorkspace>> {
        let mut url = self.build_tenant_url(&["workspaces"]);
        let private_links = self.shared.private_links.as_ref();
        if private_links.is_some() {
            url.set_query(Some("preferWorkspaceSpecificEndpoints=true"));
        }
        let workspaces = self.list_all::<WorkspaceWithEndpoint>(Api::Workspaces, url).await?;
        Ok(workspaces.filter_map(|WorkspaceWithEndpoint { workspace, endpoint }| {
            if let Some(links) = private_links {
                match endpoint {
                    Some(endpoint) => links.lock().insert(workspace.id, endpoint),
                    None => links.lock().remove(&workspace.id),
                };
            }
            Some(workspace)
        }))
    }

    pub async fn list_pipelines(&self, workspace: WorkspaceId) -> Result<Batch<Item<PipelineId>>> {
        let mut url = self.build_workspace_url(workspace, &["items"]);
        url.set_query(Some("type=DataPipeline"));
        let items = self.list_all::<TypedItem>(Api::Items, url).await?;
        Ok(items.filter_map(|TypedItem { item: Item { id, name }, kind }| {
            let is_pipeline = kind.is_none_or(|kind| kind.as_str() == "datapipeline");
            is_pipeline.then_some(Item { id: PipelineId(id.0), name })
        }))
    }

    /// Lists the warehouses and SQL endpoints of `workspace`: every item that its query log can
    /// name.
    pub async fn list_warehouses(&self, workspace: WorkspaceId) -> Result<Batch<Item<ItemId>>> {
        let url = self.build_workspace_url(workspace, &["items"]);
        let items = self.list_all::<TypedItem>(Api::Items, url).await?;
        Ok(items.filter_map(|TypedItem { item, kind }| {
            let kind = kind?;
            let has_sql_endpoint = matches!(kind.as_str(), "sqlendpoint" | "lakehouse");
            (has_sql_endpoint || kind.as_str().contains("warehouse")).then_some(item)
        }))
    }

    pub async fn list_kql_databases(&self, workspace: WorkspaceId) -> Result<Vec<KqlDatabase>> {
        let url = self.build_workspace_url(workspace, &["kqlDatabases"]);
        Ok(self.list_all(Api::KqlDatabases, url).await?.items)
    }
}

record! {
    pub(super) struct WireWorkspace {
        "id" => id: WorkspaceId,
        "displayName" => name: Arc<str>,
        "type" => kind: NormalizedEnum,
        "capacityId" => capacity: CapacityId,
        "apiEndpoint" => endpoint: Url,
    }

    pub(super) struct WireItem {
        "id" => id: ItemId,
        "displayName" => name: Arc<str>,
        "type" => kind: NormalizedEnum,
        "properties" => properties: DatabaseProperties,
    }

    struct DatabaseProperties {
        "queryServiceUri" => query_uri: Url,
    }
}

/// An item without a display name still exists, so its ID serves as the name.
fn resolve_display_name(name: Option<Arc<str>>, id: impl ToString) -> String {
    name.map_or_else(|| id.to_string(), |name| name.to_string())
}

struct WorkspaceWithEndpoint {
    workspace: ListedWorkspace,
    endpoint: Option<Url>,
}

impl ListItem for WorkspaceWithEndpoint {
    type Wire = WireWorkspace;

    fn from_wire(wire: WireWorkspace) -> Result<Option<Self>, ParseError> {
        let id = wire.id.ok_or("a workspace without an id")?;
        let is_shared =
            !matches!(wire.kind.unwrap_or_default().as_str(), "personal" | "adminworkspace");
        let workspace = ListedWorkspace {
            id,
            name: resolve_display_name(wire.name, id),
            capacity: wire.capacity,
            is_shared,
        };
        Ok(Some(Self { workspace, endpoint: wire.endpoint }))
    }
}

struct TypedItem {
    item: Item<ItemId>,
    kind: Option<NormalizedEnum>,
}

impl ListItem for TypedItem {
    type Wire = WireItem;

    fn from_wire(wire: WireItem) -> Result<Option<Self>, ParseError> {
        let id = wire.id.ok_or("an item without an id")?;
        Ok(Some(Self {
            item: Item { id, name: resolve_display_name(wire.name, id) },
            kind: wire.kind,
        }))
    }
}

impl ListItem for KqlDatabase {
    type Wire = WireItem;

    fn from_wire(wire: WireItem) -> Result<Option<Self>, ParseError> {
        let id = wire.id.ok_or("a database without an id")?;
        let uri = wire.properties.and_then(|properties| properties.query_uri);
        let uri = uri.ok_or("a database without a queryServiceUri")?;
        Ok(Some(Self { id, name: resolve_display_name(wire.name, id), uri }))
    }
}
