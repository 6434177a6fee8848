//! The limit on Kusto requests in flight.

use std::time::Duration;

use axum::body::Body;
use axum::response::Response;
use fabric_latency_exporter::fabric::MAX_KUSTO_CONCURRENCY;
use fabric_latency_exporter::model::Interval;
use futures_util::stream;
use tokio::sync::watch;
use tokio::task::JoinSet;

use test_support::mock::*;

/// The time allowed for requests above the limit to arrive, if the client were to send them.
const SETTLE_TIME: Duration = Duration::from_millis(200);
const TEST_TIMEOUT: Duration = Duration::from_secs(30);

#[tokio::test]
async fn kusto_requests_in_flight_are_limited_across_a_reload() {
    // The server withholds every Kusto response body until `is_released` is set.
    let (is_released, request_count) = (watch::Sender::new(false), watch::Sender::new(0));
    let (release_receiver, counter) = (is_released.subscribe(), request_count.clone());
    let mock = MockServer::start(move |request| {
        if request.path() != "/v2/rest/query" {
            return respond_ok(build_page([]));
        }
        counter.send_modify(|count| *count += 1);
        let mut release_receiver = release_receiver.clone();
        Response::new(Body::from_stream(stream::once(async move {
            release_receiver.wait_for(|&is_released| is_released).await.unwrap();
            Ok::<_, !>(build_kusto_response(&[]).to_string())
        })))
    })
    .await;

    let previous_client = mock.create_client();
    let reloaded_client = mock.create_client().with_state_from(&previous_client);
    let mut queries = JoinSet::new();
    for fabric in
        [&previous_client, &reloaded_client].into_iter().cycle().take(3 * MAX_KUSTO_CONCURRENCY)
    {
        let (fabric, database) = (fabric.clone(), mock.build_database());
        queries.spawn(async move {
            fabric.query_job_events(&database, WORKSPACE, Interval::UNBOUNDED).await
        });
    }
    let mut count_receiver = request_count.subscribe();
    let limit_future = count_receiver.wait_for(|&count| count >= MAX_KUSTO_CONCURRENCY);
    drop(tokio::time::timeout(TEST_TIMEOUT, limit_future).await.unwrap().unwrap());
    // REST requests do not wait for Kusto permits.
    reloaded_client.list_workspaces().await.unwrap();
    tokio::time::sleep(SETTLE_TIME).await;
    assert_eq!(*request_count.borrow(), MAX_KUSTO_CONCURRENCY);

    is_released.send_replace(true);
    assert!(queries.join_all().await.iter().all(Result::is_ok));
    assert_eq!(*request_count.borrow(), 3 * MAX_KUSTO_CONCURRENCY);
}
