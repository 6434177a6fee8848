//! Discovery: workspaces, capacities and items.

use serde_json::{Value, json};
use uuid::Uuid;

use super::paging::paginate_entries;
use crate::simulator::ids::IdKind;
use crate::simulator::response::{ApiError, ApiResult, RequestContext};
use crate::simulator::tenant::{Access, MONITORING_ITEM, WorkspaceState};

const REGION: &str = "West Europe";

struct ItemEntry<'a> {
    id: Uuid,
    item_type: &'static str,
    name: &'a str,
}

pub fn list_workspaces(context: &RequestContext) -> ApiResult {
    let visible_workspaces =
        context.tenant.workspaces.iter().filter(|state| state.access != Access::Hidden);
    let entries: Vec<_> = [None].into_iter().chain(visible_workspaces.map(Some)).collect();
    paginate_entries(context, &entries, |workspace| match workspace {
        Some(workspace) => serialize_workspace(workspace),
        None => json!({
            "id": context.tenant.ids.encode_id(IdKind::Other, 0, 0),
            "displayName": "My workspace",
            "description": "",
            "type": "Personal",
        }),
    })
}

pub fn get_workspace(_: &RequestContext, workspace: &WorkspaceState) -> ApiResult {
    Ok(serialize_workspace(workspace).to_string())
}

pub fn list_capacities(context: &RequestContext) -> ApiResult {
    paginate_entries(context, &context.tenant.capacities, |capacity| {
        let mut hosted_workspaces =
            context.tenant.workspaces.iter().filter(|state| state.capacity == capacity.handle);
        let is_paused = hosted_workspaces.any(|state| state.access == Access::Paused);
        json!({
            "id": capacity.handle.id,
            "displayName": capacity.name,
            "sku": format!("F{}", capacity.units),
            "region": REGION,
            "state": if is_paused { "Inactive" } else { "Active" },
        })
    })
}

pub fn list_items(
    context: &RequestContext,
    workspace: &WorkspaceState,
    route_type: Option<&str>,
) -> ApiResult {
    let requested_type = route_type.or(context.query.get("type").map(String::as_str));
    let mut entries = collect_item_entries(context, workspace);
    entries.retain(|entry| {
        requested_type
            .is_none_or(|requested_type| requested_type.eq_ignore_ascii_case(entry.item_type))
    });
    paginate_entries(context, &entries, |entry| serialize_item(workspace, entry))
}

pub fn get_item(context: &RequestContext, workspace: &WorkspaceState, id: &str) -> ApiResult {
    let entry = collect_item_entries(context, workspace)
        .into_iter()
        .find(|entry| Ok(entry.id) == id.parse());
    Ok(serialize_item(workspace, &entry.ok_or_else(|| ApiError::new_not_found("ItemNotFound"))?)
        .to_string())
}

pub fn list_kql_databases(context: &RequestContext, workspace: &WorkspaceState) -> ApiResult {
    paginate_entries(
        context,
        &collect_database_entries(context, workspace).collect::<Vec<_>>(),
        |entry| {
            let mut database = serialize_item(workspace, entry);
            database["properties"] = json!({
                "parentEventhouseItemId": context.tenant.ids.encode_id(IdKind::Other, workspace.handle.index, 1),
                "queryServiceUri": context.origin,
                "ingestionServiceUri": context.origin,
                "databaseType": "ReadWrite",
            });
            database
        },
    )
}

pub fn list_monitoring_items(context: &RequestContext, workspace: &WorkspaceState) -> ApiResult {
    let item_databases: Vec<_> =
        workspace.database.iter().filter(|database| !database.is_legacy).collect();
    paginate_entries(context, &item_databases, |database| {
        let id = context.tenant.ids.encode_id(IdKind::Other, workspace.handle.index, 2);
        let mut item = serialize_item(
            workspace,
            &ItemEntry { id, item_type: "Monitoring", name: MONITORING_ITEM },
        );
        let state = if database.is_collecting_at(context.now) { "Enabled" } else { "Disabled" };
        item["properties"] = json!({"dataCollectionState": state});
        item
    })
}

fn collect_item_entries<'a>(
    context: &RequestContext<'a>,
    workspace: &WorkspaceState,
) -> Vec<ItemEntry<'a>> {
    let tenant = context.tenant;
    let pipelines = (workspace.roots.iter().map(|&root_index| &tenant.pipelines[root_index]))
        .filter(|state| state.is_listed() && state.handle.workspace == workspace.handle)
        .map(|state| ItemEntry {
            id: state.handle.id,
            item_type: "DataPipeline",
            name: state.name(),
        });
    let other_items = (tenant.items.iter().enumerate())
        .filter(|(_, item)| item.workspace == workspace.handle)
        .map(|(index, item)| ItemEntry {
            id: tenant.ids.encode_id(IdKind::Item, index, 0),
            item_type: item.item_type,
            name: &item.name,
        });
    pipelines.chain(other_items).chain(collect_database_entries(context, workspace)).collect()
}

fn collect_database_entries<'a>(
    context: &RequestContext<'a>,
    host: &WorkspaceState,
) -> impl Iterator<Item = ItemEntry<'a>> {
    (context.tenant.workspaces.iter().flat_map(WorkspaceState::list_databases))
        .filter(|database| database.host == host.handle)
        .map(|database| ItemEntry {
            id: database.id,
            item_type: "KQLDatabase",
            name: &database.name,
        })
}

fn serialize_item(workspace: &WorkspaceState, entry: &ItemEntry) -> Value {
    json!({
        "id": entry.id,
        "type": entry.item_type,
        "displayName": entry.name,
        "description": "",
        "workspaceId": workspace.handle.id,
    })
}

fn serialize_workspace(workspace: &WorkspaceState) -> Value {
    json!({
        "id": workspace.handle.id,
        "displayName": workspace.name,
        "description": "",
        "type": "Workspace",
        "capacityId": workspace.capacity.id,
        "capacityRegion": REGION,
    })
}
