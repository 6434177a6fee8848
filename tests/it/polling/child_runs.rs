//! Child runs that no run source lists, which are stored with their parent.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::body::to_bytes;
use axum::extract::Request;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use fabric_latency_exporter::model::{ActivityStatus, RunId};
use fabric_latency_exporter::simulator::{Monitoring, Pipeline, Schedule, Step, Tenant, Workspace};
use test_support::HarnessBuilder;
use test_support::tenants::{START, offset_start_by_minutes};

#[tokio::test]
async fn grandchild_that_was_active_is_fetched_again() {
    let mut tenant = Tenant::new(1, START);
    let workspace = tenant.add_workspace(Workspace::new("Finance").monitoring(Monitoring::None));
    let grandchild = Pipeline::new("grandchild", vec![Step::new_sql("Merge", 5.0)]);
    let grandchild = tenant.add_pipeline(workspace, grandchild);
    let child = Pipeline::new("child", vec![Step::new_execute_pipeline("Inner", grandchild)]);
    let child = tenant.add_pipeline(workspace, child);
    let parent = Pipeline::new("parent", vec![Step::new_execute_pipeline("Outer", child)]);
    let parent = tenant.add_pipeline(workspace, parent.schedule(Schedule::new_daily(&["04:10"])));
    let end = offset_start_by_minutes(40);
    let parent_run = RunId(tenant.list_pipeline_runs(parent, START..end)[0].id);

    // The first response with the grandchild's activity reports it as active.
    let has_modified_response = Arc::new(AtomicBool::new(false));
    let shared_flag = Arc::clone(&has_modified_response);
    let middleware = from_fn(move |request: Request, next: Next| {
        let has_modified_response = Arc::clone(&shared_flag);
        async move {
            let (head, body) = next.run(request).await.into_parts();
            let body = to_bytes(body, usize::MAX).await.unwrap();
            let text = String::from_utf8_lossy(&body);
            if text.contains("\"Merge\"") && !has_modified_response.swap(true, Ordering::SeqCst) {
                return text.replace("Succeeded", "InProgress").into_response();
            }
            (head, body).into_response()
        }
    });
    let mut builder = HarnessBuilder::new(tenant, START, "").without_rate_limits();
    builder.middleware = Box::new(|routes| routes.layer(middleware));
    let mut harness = builder.start_harness().await;
    harness.run_until(end).await;

    assert!(has_modified_response.load(Ordering::SeqCst));
    let detail = harness.ledger.read(move |reader| reader.get_run_detail(parent_run)).await;
    let grandchild_detail = &detail.unwrap().unwrap().children[0].detail.children[0].detail;
    assert_eq!(grandchild_detail.activities[0].status, ActivityStatus::Succeeded);
    assert_eq!(grandchild_detail.provisional_at, None);
}
