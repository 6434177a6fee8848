//! Resolution of monitoring databases, and the cache of database lists.

use fabric_latency_exporter::fabric::monitoring::SearchRequest;
use fabric_latency_exporter::fabric::{ErrorKind, FabricClient};
use fabric_latency_exporter::model::{Seconds, WorkspaceId};
use serde_json::json;

use test_support::mock::*;

const HOST_COUNT: u128 = 30;
const FORBIDDEN_HOST: WorkspaceId = WorkspaceId(build_id(1));
const CENTRAL_HOST: WorkspaceId = WorkspaceId(build_id(25));
const LEGACY_DATABASE: u128 = 0xD1;
const CENTRAL_DATABASE: u128 = 0xD2;

/// Starts a tenant whose `WORKSPACE` has migrated: its legacy database stopped at 1,000 seconds,
/// and its database in `CENTRAL_HOST` is collecting.
async fn start_migrated_tenant() -> MockServer {
    MockServer::start(|request| {
        let build_list = |database, name| {
            let properties =
                json!({"queryServiceUri": format!("http://{}", request.get_header("host"))});
            respond_ok(build_page([
                json!({"id": build_id(database), "displayName": name, "properties": properties}),
            ]))
        };
        let is_request_for =
            |workspace: WorkspaceId| request.path().contains(&workspace.to_string());
        if request.path() == "/v2/rest/query" {
            let is_legacy = request.parse_json()["db"] == json!(build_id(LEGACY_DATABASE));
            let newest_row_at =
                if is_legacy { build_timestamp(1_000) } else { request.received_at };
            respond_ok(build_kusto_response(&[
                json!({"WorkspaceId": WORKSPACE, "Timestamp": newest_row_at}),
            ]))
        } else if is_request_for(WORKSPACE) {
            build_list(LEGACY_DATABASE, "Monitoring KQL database")
        } else if is_request_for(CENTRAL_HOST) {
            build_list(CENTRAL_DATABASE, "Sales_Monitoring_Database")
        } else if is_request_for(FORBIDDEN_HOST) {
            respond_error(403, "InsufficientPrivileges")
        } else {
            respond_ok(build_page([]))
        }
    })
    .await
}

async fn assert_resolves_to(fabric: &FabricClient, request: SearchRequest<'_>, expected: u128) {
    let hosts = (1..=HOST_COUNT).map(|number| WorkspaceId(build_id(number))).chain([WORKSPACE]);
    let database = fabric.database_resolver().resolve_database(request, hosts).await.unwrap();
    assert_eq!(database.unwrap().name, build_id(expected).to_string());
}

fn count_listings(mock: &MockServer) -> usize {
    mock.list_requests().iter().filter(|request| request.path().ends_with("/kqlDatabases")).count()
}

#[tokio::test]
async fn search_skips_forbidden_hosts_and_stops_at_the_live_database() {
    let mock = start_migrated_tenant().await;
    let request = SearchRequest::new(WORKSPACE, "Sales");
    assert_resolves_to(&mock.create_client(), request, CENTRAL_DATABASE).await;
    assert_eq!(count_listings(&mock), 1 + 25);
}

#[tokio::test]
async fn search_for_a_run_selects_the_database_that_was_collecting_at_its_start() {
    let mock = start_migrated_tenant().await;
    let request = SearchRequest::new(WORKSPACE, "Sales").with_run_start(build_timestamp(500));
    assert_resolves_to(&mock.create_client(), request, LEGACY_DATABASE).await;
    assert_eq!(count_listings(&mock), 1);
}

#[tokio::test]
async fn database_lists_are_cached_until_their_max_age() {
    let mock = start_migrated_tenant().await;
    let fabric = mock.create_client();
    let request = SearchRequest::new(WORKSPACE, "Sales")
        .with_max_list_ages(Seconds::from_minutes(1), Seconds::from_minutes(60));
    for (elapsed_minutes, expected_count) in [(0, 26), (0, 26), (1, 27), (59, 53)] {
        mock.clock.set(mock.clock.now() + Seconds::from_minutes(elapsed_minutes));
        assert_resolves_to(&fabric, request, CENTRAL_DATABASE).await;
        assert_eq!(count_listings(&mock), expected_count);
    }
}

#[tokio::test]
async fn reload_keeps_successful_database_lists_unless_auth_settings_change() {
    let mock = start_migrated_tenant().await;
    let (fabric, request) = (mock.create_client(), SearchRequest::new(WORKSPACE, "Sales"));
    assert_resolves_to(&fabric, request, CENTRAL_DATABASE).await;

    assert_resolves_to(&mock.create_client().with_state_from(&fabric), request, CENTRAL_DATABASE)
        .await;
    assert_eq!(count_listings(&mock), 26 + 1, "only the forbidden host is listed again");

    let other_identity_client =
        mock.create_client_with(|config| config.auth.client_id = Some("other".into()));
    assert_resolves_to(&other_identity_client.with_state_from(&fabric), request, CENTRAL_DATABASE)
        .await;
    assert_eq!(count_listings(&mock), 27 + 26);
}

#[tokio::test]
async fn search_fails_if_the_requested_workspace_cannot_be_listed() {
    let mock = start_migrated_tenant().await;
    let request = SearchRequest::new(FORBIDDEN_HOST, "Closed");
    let result = mock.create_client().database_resolver().resolve_database(request, []).await;
    assert_eq!(result.unwrap_err().kind(), ErrorKind::Forbidden);
}

#[tokio::test]
async fn only_a_row_of_the_requested_workspace_confirms_a_candidate() {
    for (row_workspace, is_confirmed) in [(WORKSPACE.0, true), (build_id(0xA2), false)] {
        let row = json!({"WorkspaceId": row_workspace, "Timestamp": build_timestamp(0)});
        let eventhouse = MockServer::start_with_body(build_kusto_response(&[row])).await;
        let mock = MockServer::start_with_body(build_page([json!({
            "id": build_id(1), "displayName": "Sales_Monitoring_Database",
            "properties": {"queryServiceUri": eventhouse.url},
        })]))
        .await;
        let fabric = mock.create_client();
        let request = SearchRequest::new(WORKSPACE, "Sales").with_cursor(build_timestamp(0), None);
        let search = fabric.database_resolver().start_search(request).await.unwrap();
        assert_eq!(search.find_newest_database().is_some(), is_confirmed);
    }
}
