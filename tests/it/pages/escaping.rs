//! Untrusted names are escaped in pages and JSON.

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{Pipeline, RunScript, Step, Tenant, Workspace, shapes};
use itertools::Itertools;
use url::form_urlencoded::Serializer;

use super::{PageClient, assert_contains, extract_text, start_exporter};
use test_support::tenants::START;

/// Builds a 250-character name that, unescaped, would close an attribute, a title and a style, and
/// open a script.
fn build_hostile_name(role: &str) -> String {
    let name = format!("{role}\"'></title></style><script>alert(1)</script>&amp;\n🐘 onload=\"x");
    format!("{name:x<250}")
}

fn assert_escaped(html: &str, names: &[&String]) {
    assert!(!html.contains("<script") && !html.contains("onload=\""), "{html}");
    assert_eq!(html.matches("</style>").count(), 1);
    for name in names {
        assert_contains(&extract_text(html), &name.split_whitespace().join(" "));
    }
}

#[tokio::test]
async fn hostile_names_are_escaped_in_pages_and_json() {
    let [
        workspace_name,
        pipeline_name,
        loop_name,
        copy_name,
        notebook_name,
        sql_name,
        invoke_name,
        deadline_name,
    ] = ["team", "load", "each", "copy", "notebook", "sql", "call", "deadline"]
        .map(build_hostile_name);
    let mut tenant = Tenant::new(5, START - Seconds::from_days(1));
    let workspace = tenant.add_workspace(Workspace::new(&workspace_name));
    let child = tenant.add_pipeline(workspace, Pipeline::new("child", shapes::build_short()));
    let steps = vec![
        Step::new_for_each(&loop_name, 3, 1, vec![Step::new_copy(&copy_name, 20.0)]),
        Step::new_notebook(&notebook_name, 60.0)
            .with_queue_time(400.0)
            .with_session_tag(&notebook_name),
        Step::new_sql(&sql_name, 120.0),
        Step::new_execute_pipeline(&invoke_name, child),
    ];
    let pipeline = tenant.add_pipeline(workspace, Pipeline::new(&pipeline_name, steps));
    let run = tenant.add_run(pipeline, RunScript::new_manual(START - Seconds::from_hours(1)));
    let yaml = format!(
        "deadlines: [{{name: {}, workspace: '*', pipeline: 'load*', by: '06:00', timezone: UTC}}]",
        serde_json::json!(deadline_name.replace('\n', " "))
    );
    let client = PageClient::from_harness(&mut start_exporter(tenant, &yaml).await).await;

    let (pipeline, run) = (format!("/pipelines/{}", pipeline.id), format!("/runs/{run}"));
    assert_escaped(&client.get_page("/").await, &[&workspace_name, &pipeline_name, &deadline_name]);
    assert_escaped(
        &client.get_page(&pipeline).await,
        &[&workspace_name, &pipeline_name, &deadline_name, &copy_name, &notebook_name],
    );
    assert_escaped(
        &client.get_page(&run).await,
        &[
            &workspace_name,
            &pipeline_name,
            &loop_name,
            &copy_name,
            &notebook_name,
            &sql_name,
            &invoke_name,
        ],
    );

    assert_eq!(
        client.get_json("/index.json").await["sources"]["workspaces"][0]["name"],
        workspace_name
    );
    assert_eq!(
        client.get_json(&format!("{pipeline}.json")).await["pipeline"]["name"],
        pipeline_name
    );
    assert_eq!(client.get_json(&format!("{run}.json")).await["verdict"]["activity"], notebook_name);

    let encode_query =
        |pairs: &[(&str, &String)]| Serializer::new(String::new()).extend_pairs(pairs).finish();
    let lookup_path = format!(
        "/pipeline?{}",
        encode_query(&[("workspace", &workspace_name), ("pipeline", &pipeline_name)])
    );
    assert_eq!(client.send_get(&lookup_path).await.headers["location"], pipeline);
    assert_escaped(
        &client.get_page(&format!("/?{}", encode_query(&[("q", &copy_name)]))).await,
        &[&copy_name],
    );
    let not_found_response =
        client.send_get(&format!("/pipeline?{}", encode_query(&[("pipeline", &sql_name)]))).await;
    assert_escaped(&not_found_response.body, &[&sql_name]);
}
