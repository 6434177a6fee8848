//! Routing: unknown paths, lookup by name, and a path prefix.

use std::sync::Arc;

use axum::http::StatusCode;
use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{
    Behavior, Monitoring, Pipeline, RunScript, Simulator, Tenant, Workspace, shapes,
};
use jiff::Timestamp;
use uuid::Uuid;

use super::{PageClient, assert_contains, extract_text, start_exporter};
use test_support::process::{TestDirectory, wait_until};
use test_support::tenants::{START, build_single_pipeline_tenant};

#[tokio::test]
async fn unknown_paths_return_404_and_invalid_parameters_return_400() {
    let (tenant, ..) =
        build_single_pipeline_tenant(Monitoring::None, 60, Seconds::from_hours(2), START);
    let client = PageClient::from_harness(&mut start_exporter(tenant, "").await).await;
    let id = Uuid::from_u128(7);
    for (path, query, expected) in [
        (format!("/runs/{id}"), "", format!("no run “{id}”")),
        ("/runs/yesterday".into(), "", "no run “yesterday”".into()),
        (format!("/pipelines/{id}"), "", format!("no pipeline “{id}”")),
        ("/pipeline".into(), "?workspace=Finance&pipeline=x", "no pipeline “Finance / x”".into()),
        ("/elsewhere".into(), "", "no page".into()),
    ] {
        let page = client.send_get(&format!("{path}{query}")).await;
        let json = client.send_get(&format!("{path}.json{query}")).await;
        assert_eq!([page.status, json.status], [StatusCode::NOT_FOUND; 2], "{path}");
        assert_contains(&extract_text(&page.body), &expected);
        let json: serde_json::Value = serde_json::from_str(&json.body).unwrap();
        assert_contains(json["error"].as_str().unwrap(), &expected);
    }
    for (path, parameter) in [("/?sort=colour", "sort"), ("/?page=0", "page")] {
        let response = client.send_get(path).await;
        assert_eq!(response.status, StatusCode::BAD_REQUEST);
        assert_contains(&extract_text(&response.body), parameter);
    }
}

#[tokio::test]
async fn labels_and_previous_ids_resolve_to_pipeline() {
    let (tenant, _, pipeline) =
        build_single_pipeline_tenant(Monitoring::None, 60, Seconds::from_hours(2), START);
    let mut harness = start_exporter(tenant, "").await;
    let run = harness.simulator.tenant().list_runs(START - Seconds::from_hours(2)..START)[0].id;
    let redeployed_pipeline =
        harness.simulator.update_tenant(|tenant| tenant.redeploy_pipeline(pipeline));
    harness.run_for(Seconds::from_minutes(20)).await;
    let client = PageClient::from_harness(&mut harness).await;

    for (path, expected_location) in [
        (
            "/pipeline?workspace=Finance&pipeline=load",
            format!("/pipelines/{}", redeployed_pipeline.id),
        ),
        (
            "/pipeline.json?workspace=finance&pipeline=LOAD",
            format!("/pipelines/{}.json", redeployed_pipeline.id),
        ),
        ("/pipeline?workspace=Finance&pipeline=(other)", "/?q=Finance#pipelines".into()),
        (&format!("/?q={run}"), format!("/runs/{run}")),
    ] {
        let response = client.send_get(path).await;
        assert_eq!(response.status, StatusCode::TEMPORARY_REDIRECT, "{path}");
        assert_eq!(response.headers["location"], expected_location);
    }
    assert_contains(
        &client.get_page(&format!("/pipelines/{}", pipeline.id)).await,
        &format!("/runs/{run}"),
    );
}

#[tokio::test]
async fn runbooks_page_has_anchor_and_text_for_each_alert() {
    let (tenant, ..) = build_single_pipeline_tenant(Monitoring::None, 60, Seconds::ZERO, START);
    let page = PageClient::from_harness(&mut start_exporter(tenant, "").await)
        .await
        .get_page("/runbooks")
        .await;
    let (visible_text, source) = (extract_text(&page), include_str!("../../../docs/runbooks.md"));
    for line in source.lines().skip_while(|line| !line.starts_with("## ")) {
        match line.strip_prefix("## ") {
            Some(alert) => assert_contains(&page, &format!("id=\"{}\"", alert.to_lowercase())),
            None => assert_contains(
                &visible_text,
                &line.trim_start_matches("- ").replace("**", "").replace('`', ""),
            ),
        }
    }
    assert_contains(&page, "<b>Usual owner:</b>");
}

#[tokio::test]
async fn links_keep_external_url_prefix_and_resolve() {
    let now = Timestamp::now();
    let mut tenant = Tenant::new(3, now - Seconds::from_days(1));
    tenant.behavior = Behavior::without_quotas_or_lag();
    let finance = tenant.add_workspace(Workspace::new("Finance"));
    let pipeline = tenant.add_pipeline(finance, Pipeline::new("load", shapes::build_healthy()));
    let run = tenant.add_run(pipeline, RunScript::new_manual(now - Seconds::from_hours(1)));
    let simulator = Simulator::start(tenant, Arc::new(move || now)).await.unwrap();
    simulator.set_token(TestDirectory::TOKEN);
    let directory = TestDirectory::new(simulator.url(), "");
    let exporter =
        directory.start_exporter(&["--web.external-url=https://tools.example.com/fabric"]).await;
    let run = format!("/fabric/runs/{run}");
    wait_until("the run", async || exporter.send_get(&run).await.error_for_status().ok()).await;

    let (mut links, mut visited_count) = (vec!["/fabric/".to_owned()], 0);
    while let Some(link) = links.get(visited_count).cloned() {
        visited_count += 1;
        let response = exporter.send_get(&link).await.error_for_status().unwrap();
        if !response.headers()["content-type"].to_str().unwrap().starts_with("text/html") {
            continue;
        }
        let policy = response.headers()["content-security-policy"].to_str().unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
        let page = response.text().await.unwrap().replace("&#38;", "&");
        assert!(!page.contains("Simulated"));
        for target in
            ["href=\"/", "action=\"/"].iter().flat_map(|prefix| page.split(prefix).skip(1))
        {
            let target = format!("/{}", target.split(['"', '#']).next().unwrap());
            assert!(target.starts_with("/fabric/"), "{link} links to {target}");
            if !links.contains(&target) {
                links.push(target);
            }
        }
    }
    assert!(links.contains(&run) && links.contains(&format!("{run}.json")), "{links:?}");
    let lookup_response =
        exporter.send_get("/fabric/pipeline?workspace=Finance&pipeline=load").await;
    assert_eq!(lookup_response.url().path(), format!("/fabric/pipelines/{}", pipeline.id));
}
