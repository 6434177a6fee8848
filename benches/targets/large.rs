//! The large tenant: loads its history without a quota, restarts under the defaults, and times
//! every interface while the exporter polls.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;
use std::time::{Duration, Instant};

use fabric_latency_exporter::ledger::Ledger;
use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::build_large_tenant;
use jiff::Timestamp;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::environment::{
    self, BenchEnvironment, DEFAULT_QUOTA, MIB, TimingClient, UNLIMITED_QUOTA,
    build_deadline_config, count_listed_workspaces, measure_quantile, read_cpu_seconds,
    read_peak_mib,
};
use crate::peers;
use crate::table::{ResultTable, Target};
use test_support::process::ExporterProcess;

const GZIP: (&str, &str) = ("accept-encoding", "gzip");
const OPENMETRICS: (&str, &str) = ("accept", "application/openmetrics-text; version=1.0.0");
const CPU_SAMPLE_PERIOD: Duration = Duration::from_secs(90);

pub async fn run_benchmark(table: &mut ResultTable, seed: u64) {
    let environment =
        BenchEnvironment::new(build_large_tenant(seed, Timestamp::now()), Duration::ZERO).await;
    measure_history_load(table, &environment).await;

    environment.write_config(DEFAULT_QUOTA, &build_deadline_config());
    let (client, started_at) = (TimingClient::new(), Instant::now());
    let exporter = environment.directory.start_exporter(&[]).await;
    let exposition = exporter.scrape_metrics().await;
    let restart_seconds = started_at.elapsed().as_secs_f64();
    assert_eq!(exposition.matches("\nfabric_pipeline_last_run_duration_seconds{").count(), 5_000);
    table.add_row("Restart to a full `/metrics`, large", restart_seconds, "s", Target::AtMost(2.0));

    // Workspaces resume at the pace of the quota, and use no CPU time until they have.
    environment::wait_until(1_000, async || count_listed_workspaces(&exporter) == 100).await;
    let resume_seconds = started_at.elapsed().as_secs_f64();
    table.add_row("Restart until every workspace is polled", resume_seconds, "s", Target::None);

    let (url, initial_cpu_seconds) = (exporter.build_url("/metrics"), read_cpu_seconds(&exporter));
    for _ in 0..CPU_SAMPLE_PERIOD.as_secs() / 15 {
        client.time_request(&url, &[GZIP]).await;
        tokio::time::sleep(Duration::from_secs(15)).await;
    }
    let cpu_percent = (read_cpu_seconds(&exporter) - initial_cpu_seconds)
        / CPU_SAMPLE_PERIOD.as_secs_f64()
        * 100.0;
    table.add_row(
        "CPU, large, polling and scraped every 15 s",
        cpu_percent,
        "%",
        Target::AtMost(2.0),
    );

    measure_scrapes(table, &environment, &exporter).await;
    measure_pages_and_commands(table, &environment, &exporter).await;
    table.add_row(
        "Peak memory, large, serving all that",
        read_peak_mib(&exporter),
        "MiB",
        Target::AtMost(100.0),
    );
}

async fn measure_history_load(table: &mut ResultTable, environment: &BenchEnvironment) {
    environment.write_config(UNLIMITED_QUOTA, &build_deadline_config());
    let (client, started_at) = (TimingClient::new(), Instant::now());
    let mut exporter = environment.directory.start_exporter(&[]).await;
    let ledger = Ledger::open_read_only(&environment.directory.join_path("data")).unwrap();
    let url = exporter.build_url("/metrics");
    environment::wait_until(1_000, async || {
        client.time_request(&url, &[GZIP]).await.1 > 0 && count_listed_workspaces(&exporter) == 100
    })
    .await;
    let listing_seconds = started_at.elapsed().as_secs_f64();
    table.add_row(
        "Reading 1.1 million runs of history",
        listing_seconds,
        "s",
        Target::AtMost(60.0),
    );

    environment::wait_until(1_000, async || {
        client.time_request(&url, &[GZIP]).await;
        let pending_work = ledger.read_blocking(|transaction| {
            transaction.list_changed_pipelines(1).and_then(|changed_pipelines| {
                Ok((changed_pipelines, transaction.count_backlog_by_workspace()?))
            })
        });
        pending_work.is_ok_and(|(changed_pipelines, backlog)| {
            changed_pipelines.is_empty() && backlog.values().all(|backlog| backlog.history == 0)
        })
    })
    .await;
    let detail_seconds = started_at.elapsed().as_secs_f64();
    table.add_row(
        "The same, with 150,000 runs' detail and every baseline",
        detail_seconds,
        "s",
        Target::None,
    );
    table.add_row(
        "Peak memory, large, reading history",
        read_peak_mib(&exporter),
        "MiB",
        Target::AtMost(100.0),
    );
    drop(ledger);
    exporter.stop_process().await;
    table.add_row("Ledger, large", environment.measure_ledger_bytes() / MIB, "MiB", Target::None);
}

async fn measure_scrapes(
    table: &mut ResultTable,
    environment: &BenchEnvironment,
    exporter: &ExporterProcess,
) {
    let text = exporter.scrape_metrics().await;
    table.add_row("Size of a scrape of large, text", text.len() as f64 / 1e6, "MB", Target::None);
    environment.directory.write_file("scrape.txt", &text);
    let mut python = peers::build_python_command("python_exporter.py").await;
    let mut python = python.arg(environment.directory.join_path("scrape.txt")).spawn().unwrap();
    let port = BufReader::new(python.stdout.take().unwrap()).lines().next_line().await;
    let peer_url = format!("http://127.0.0.1:{}/metrics", port.unwrap().unwrap());

    let (client, url) = (TimingClient::new(), exporter.build_url("/metrics"));
    for (name, headers) in [
        ("text", &[][..]),
        ("gzip", &[GZIP]),
        ("OpenMetrics", &[OPENMETRICS]),
        ("OpenMetrics gzip", &[OPENMETRICS, GZIP]),
    ] {
        let latency = measure_scrape_p99(&url, headers).await;
        let peer_latency =
            measure_quantile(10, 0.99, async || client.time_request(&peer_url, headers).await.0)
                .await;
        let measure = format!("Scrape of large, {name}, p99");
        table.add_row(&measure, latency, "ms", Target::PeerRatio(peer_latency, 100.0));
    }
    let min_latency = measure_scrape_p99(&start_static_server(&text), &[]).await;
    table.add_row("The same text from a bare socket, p99", min_latency, "ms", Target::None);
}

/// Returns the p99 latency in ms. The scrapes span several snapshots, to include their cost.
async fn measure_scrape_p99(url: &str, headers: &[(&str, &str)]) -> f64 {
    let client = TimingClient::new();
    let time_scrape = async || {
        tokio::time::sleep(Duration::from_millis(20)).await;
        client.time_request(url, headers).await.0
    };
    measure_quantile(500, 0.99, time_scrape).await
}

/// Starts a server that only writes `body`, as a lower bound for latency, and returns its URL.
fn start_static_server(body: &str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let response = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        while socket.read(&mut [0; 1024]).is_ok_and(|byte_count| byte_count > 0) {
            socket.write_all(response.as_bytes()).unwrap();
        }
    });
    url
}

async fn measure_pages_and_commands(
    table: &mut ResultTable,
    environment: &BenchEnvironment,
    exporter: &ExporterProcess,
) {
    let (pipeline, run) = {
        let tenant = environment.simulator.tenant();
        let (pipeline, now) = (tenant.find_pipeline("pipeline_0000").unwrap(), Timestamp::now());
        let runs = tenant.list_pipeline_runs(
            pipeline,
            now - Seconds::from_days(1)..now - Seconds::from_hours(1),
        );
        (pipeline.id, runs.last().unwrap().id.to_string())
    };
    let (client, interactive_target) = (TimingClient::new(), Target::AtMost(100.0));
    for (name, path) in [
        ("Front page", "/".to_owned()),
        ("Its JSON", "/index.json".to_owned()),
        ("Page of the pipeline of 2,185 activities", format!("/pipelines/{pipeline}")),
        ("Its JSON", format!("/pipelines/{pipeline}.json")),
        ("Page of one of its runs", format!("/runs/{run}")),
        ("Its JSON", format!("/runs/{run}.json")),
    ] {
        let url = exporter.build_url(&path);
        table.add_row(
            name,
            measure_quantile(9, 0.5, async || client.time_request(&url, &[]).await.0).await,
            "ms",
            interactive_target,
        );
    }
    let (_, byte_count) =
        client.time_request(&exporter.build_url(&format!("/runs/{run}")), &[]).await;
    table.add_row(
        "Size of that run's page",
        byte_count as f64 / 1e3,
        "kB",
        Target::AtMost(1_000.0),
    );

    table.add_row(
        "`explain` of that run",
        environment.time_command_median(&["explain", &run]).await,
        "ms",
        interactive_target,
    );
    for (command, target) in [("report", interactive_target), ("backtest", Target::None)] {
        let elapsed_ms =
            environment.time_command_median(&[command, "--pipeline", "pipeline_0000"]).await;
        table.add_row(&format!("`{command}` of that pipeline"), elapsed_ms, "ms", target);
    }
    for command in ["report", "backtest", "backfill"] {
        let elapsed_seconds = environment.time_command(&[command]).await / 1e3;
        table.add_row(&format!("`{command}` of all 5,000"), elapsed_seconds, "s", Target::None);
    }
}
