//! The Fabric REST API.

mod activities;
mod items;
mod jobs;
mod paging;
mod spark;

use axum::http::{Method, StatusCode};

use super::ids::IdKind;
use super::quota::Api;
use super::response::{ApiError, ApiResult, RequestContext};
use super::tenant::{Access, WorkspaceState};

/// The API category of a request, and its handler.
pub type Route<'a> = (Api, Box<dyn FnOnce(&RequestContext) -> ApiResult + 'a>);

/// Returns the route for a path, given as lowercase `segments`.
pub fn resolve_route<'a>(method: &Method, segments: &'a [&'a str]) -> Route<'a> {
    let build_unknown_route = || -> Route {
        (Api::Unknown, Box::new(|_| Err(ApiError::new_not_found("EntityNotFound"))))
    };
    let (workspace, subpath) = match (method, segments) {
        (&Method::GET, ["v1", "workspaces"]) => {
            return (Api::Workspaces, Box::new(items::list_workspaces));
        }
        (&Method::GET, ["v1", "capacities"]) => {
            return (Api::Workspaces, Box::new(items::list_capacities));
        }
        (_, ["v1", "workspaces", workspace, subpath @ ..]) => (*workspace, subpath),
        _ => return build_unknown_route(),
    };
    macro_rules! workspace_route {
        ($api:ident, $handler:path $(, $argument:expr)*) => {
            (Api::$api, Box::new(move |context| {
                $handler(context, resolve_workspace(context, workspace)? $(, $argument)*)
            }))
        };
    }
    if method == Method::POST {
        return match *subpath {
            ["datapipelines", "pipelineruns", run, "queryactivityruns"] => {
                workspace_route!(ActivityRuns, activities::query_activity_runs, run)
            }
            _ => build_unknown_route(),
        };
    }
    match *subpath {
        _ if method != Method::GET => build_unknown_route(),
        [] => workspace_route!(Workspaces, items::get_workspace),
        ["items"] => workspace_route!(Items, items::list_items, None),
        ["datapipelines"] => workspace_route!(Items, items::list_items, Some("DataPipeline")),
        ["notebooks"] => workspace_route!(Items, items::list_items, Some("Notebook")),
        ["warehouses"] => workspace_route!(Items, items::list_items, Some("Warehouse")),
        ["items" | "datapipelines", item] => workspace_route!(Items, items::get_item, item),
        ["monitoringitems"] => workspace_route!(Items, items::list_monitoring_items),
        ["kqldatabases"] => workspace_route!(KqlDatabases, items::list_kql_databases),
        ["items", item, "jobs", "instances"] => {
            workspace_route!(JobInstances, jobs::list_job_instances, item)
        }
        ["items", item, "jobs", "instances", run] => {
            workspace_route!(JobInstance, jobs::handle_get_job_instance, item, run)
        }
        ["items", item, "jobs", job_type, "schedules"] => {
            workspace_route!(Schedules, jobs::list_schedules, item, job_type)
        }
        ["spark", "livysessions"] => workspace_route!(LivySessions, spark::list_sessions, None),
        [collection, item, "livysessions"] => {
            workspace_route!(LivySessions, spark::list_sessions, Some((collection, item)))
        }
        [collection, item, "livysessions", livy_id] => {
            workspace_route!(LivySession, spark::get_session, (collection, item), livy_id)
        }
        [collection, item, "livysessions", livy_id, "applications", ref rest @ ..] => {
            match rest.last() {
                Some(&"resourceusage") => {
                    workspace_route!(
                        ResourceUsage,
                        spark::get_history_resource,
                        (collection, item),
                        livy_id,
                        rest
                    )
                }
                _ => workspace_route!(
                    SparkHistory,
                    spark::get_history_resource,
                    (collection, item),
                    livy_id,
                    rest
                ),
            }
        }
        _ => build_unknown_route(),
    }
}

/// Returns the workspace with this `id`, or the error response for its `Access` setting.
fn resolve_workspace<'a>(context: &RequestContext<'a>, id: &str) -> ApiResult<&'a WorkspaceState> {
    let index = context.tenant.ids.decode_index(IdKind::Workspace, id);
    let workspace = index.and_then(|index| context.tenant.workspaces.get(index));
    match workspace.map(|workspace| (workspace, workspace.access)) {
        Some((workspace, Access::Open | Access::MonitoringForbidden)) => Ok(workspace),
        Some((_, Access::Forbidden)) => Err(ApiError::new_fabric(
            StatusCode::FORBIDDEN,
            "InsufficientPrivileges",
            "The caller does not have sufficient permissions to access the requested resource",
        )),
        Some((workspace, Access::Paused)) => Err(ApiError::new_fabric(
            StatusCode::NOT_FOUND,
            "CapacityNotActive",
            &format!("Capacity {} is not active", workspace.capacity.id),
        )),
        Some((_, Access::Hidden)) | None => Err(ApiError::new_not_found("WorkspaceNotFound")),
    }
}
