//! HTTP routes, content negotiation and connection limits.

use std::io::Read;

use flate2::read::GzDecoder;
use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{start_simulator, sum_series};
use test_support::process::TestDirectory;

#[tokio::test]
async fn metrics_endpoint_negotiates_format_and_compression() {
    let simulator = start_simulator(1).await;
    let directory = TestDirectory::new(simulator.url(), "");
    let exporter = directory.start_exporter(&[]).await;
    let client = reqwest::Client::builder().no_proxy().no_gzip().build().unwrap();

    let plain_response = client.get(exporter.build_url("/metrics")).send().await.unwrap();
    assert!(plain_response.headers()["content-type"].to_str().unwrap().starts_with("text/plain"));
    assert!(!plain_response.headers().contains_key("content-encoding"));
    assert!(plain_response.text().await.unwrap().contains("\nfabric_exporter_build_info{"));

    let request = client.get(exporter.build_url("/metrics")).header("accept-encoding", "gzip");
    let request =
        request.header("accept", "application/openmetrics-text;version=1.0.0,text/plain;q=0.5");
    let response = request.send().await.unwrap();
    assert!(response.headers()["content-type"].to_str().unwrap().contains("openmetrics-text"));
    assert_eq!(response.headers()["content-encoding"], "gzip");
    let mut text = String::new();
    GzDecoder::new(&*response.bytes().await.unwrap()).read_to_string(&mut text).unwrap();
    assert!(text.contains("\nfabric_exporter_build_info{") && text.ends_with("# EOF\n"));
}

#[tokio::test]
async fn probes_succeed_while_fabric_rejects_the_token() {
    let simulator = start_simulator(1).await;
    simulator.set_token("another");
    let directory = TestDirectory::new(simulator.url(), "");
    let exporter = directory.start_exporter(&[]).await;
    exporter
        .scrape_until("discovery to fail", |text| text.contains("\nfabric_exporter_discovery_up 0"))
        .await;
    for probe in ["/-/healthy", "/-/ready"] {
        assert_eq!(exporter.send_get(probe).await.status(), 200);
    }
}

#[tokio::test]
async fn routes_answer_with_and_without_the_external_prefix() {
    let simulator = start_simulator(0).await;
    let directory = TestDirectory::new(simulator.url(), "");
    let exporter =
        directory.start_exporter(&["--web.external-url=https://example.com/tools/fabric/"]).await;
    for (path, status) in [
        ("/tools/fabric/metrics", 200),
        ("/tools/fabric/-/ready?verbose", 200),
        ("/metrics", 200),
        ("/tools/fabricmetrics", 404),
    ] {
        assert_eq!(exporter.send_get(path).await.status(), status, "{path}");
    }
    assert!(exporter.scrape_metrics().await.contains("{url=\"https://example.com/tools/fabric"));
}

#[tokio::test]
async fn stalled_clients_do_not_block_scrapes_polling_or_shutdown() {
    let simulator = start_simulator(1).await;
    let directory = TestDirectory::new(simulator.url(), "");
    let mut exporter = directory.start_exporter(&[]).await;
    let mut stalled_clients = Vec::new();
    for _ in 0..600 {
        let mut client = TcpStream::connect(exporter.address).await.unwrap();
        client.write_all(b"GET /metrics HTTP/1.1\r\nHost: a").await.unwrap();
        stalled_clients.push(client);
    }

    let scrapes = join_all((0..50).map(|_| exporter.scrape_metrics())).await;
    assert!(scrapes.iter().all(|scrape| scrape.contains("fabric_exporter_build_info")));
    let count_requests = |scrape: &str| sum_series(scrape, "fabric_exporter_requests_total");
    let later_scrape = exporter
        .scrape_until("more polls", |text| count_requests(text) > count_requests(&scrapes[0]))
        .await;
    assert!(sum_series(&later_scrape, "process_open_fds") < 600.0);
    assert_eq!(
        stalled_clients[0].read(&mut [0]).await.unwrap_or(0),
        0,
        "the oldest connection is still open"
    );
    assert!(exporter.stop_process().await.success());
}
