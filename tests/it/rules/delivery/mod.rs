//! From the simulator to a webhook, through the real binary, Prometheus and Alertmanager.
//!
//! One scenario on the system clock: four pipelines are due together, the exporter restarts while
//! two of them are firing, and then Fabric fails just before a fifth is due.

mod stack;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use fabric_latency_exporter::simulator::{
    Behavior, Cause, CauseKind, Pipeline, RunScript, Schedule, Simulator, Status, Step, Tenant,
    Workspace,
};
use itertools::Itertools;
use jiff::{SignedDuration, Timestamp};

use stack::{Alert, AlertingStack, Notification};
use test_support::port::ReservedPort;
use test_support::process::{TestDirectory, wait_until};

const CONFIG: &str = "
poll: {interval: 1s, settle: 0s, discovery: 10s}
workspaces:
  - {name: Finance, labels: {team: finance}}
deadlines:
  - {pipeline: 'nightly_*', within: 75s, grace: 15s, stale_after: 15s}
  - {pipeline: unseen, within: 35s, grace: 15s, stale_after: 15s}
  - {pipeline: slower, within: 2h}
";

/// Offsets in seconds from the time at which the first four pipelines are due.
const OUTAGE_OFFSET: i64 = 115;
const UNSEEN_DUE_OFFSET: i64 = 120;

fn to_seconds(count: i64) -> SignedDuration {
    SignedDuration::from_secs(count)
}

fn to_days(count: i64) -> SignedDuration {
    SignedDuration::from_hours(24 * count)
}

fn build_tenant(due_at: Timestamp) -> Tenant {
    let mut tenant = Tenant::new(4, due_at - to_days(29));
    tenant.behavior = Behavior::without_quotas_or_lag();
    let finance = tenant.add_workspace(Workspace::new("Finance"));
    // A run takes 11 s longer than its one step.
    let build_daily_pipeline = |name, step_seconds, due_at| {
        let schedule = Schedule::new_interval(24 * 60).with_start(due_at - to_days(28));
        let steps = vec![Step::new_lookup("Read", step_seconds)];
        Pipeline::new(name, steps).schedule(schedule).spread(0.0).start_delay(1.0)
    };

    tenant.add_pipeline(finance, build_daily_pipeline("nightly_healthy", 5.0, due_at));
    let skipped_pipeline =
        tenant.add_pipeline(finance, build_daily_pipeline("nightly_never_starts", 5.0, due_at));
    tenant.skip_run(skipped_pipeline, due_at);
    let hung_pipeline =
        tenant.add_pipeline(finance, build_daily_pipeline("nightly_hangs", 5.0, due_at));
    tenant.add_run(hung_pipeline, RunScript::new_scheduled(due_at).with_hung_activity("Read"));
    let rerun_pipeline =
        tenant.add_pipeline(finance, build_daily_pipeline("nightly_rerun", 5.0, due_at));
    tenant.add_run(rerun_pipeline, RunScript::new_scheduled(due_at).status(Status::Failed));
    tenant.add_run(rerun_pipeline, RunScript::new_manual(due_at + to_seconds(22)));
    tenant.add_pipeline(
        finance,
        build_daily_pipeline("unseen", 5.0, due_at + to_seconds(UNSEEN_DUE_OFFSET)),
    );

    let cause = Cause::new(CauseKind::SlowWork, "Read", 600.0);
    let regressed_pipeline =
        build_daily_pipeline("slower", 289.0, due_at + SignedDuration::from_hours(12));
    tenant.add_pipeline(finance, regressed_pipeline.with_regression(due_at - to_days(7), cause));
    tenant
}

/// Starts a simulator that responds with 503 to every request while `outage_flag` is set.
async fn start_simulator(tenant: Tenant, outage_flag: Arc<AtomicBool>) -> Simulator {
    let outage_layer = from_fn(move |request: Request, next: Next| {
        let is_down = outage_flag.load(Ordering::Relaxed);
        async move {
            if is_down {
                return StatusCode::SERVICE_UNAVAILABLE.into_response();
            }
            next.run(request).await
        }
    });
    let simulator = Simulator::start_with_middleware(tenant, Arc::new(Timestamp::now), |router| {
        router.layer(outage_layer)
    });
    let simulator = simulator.await.unwrap();
    simulator.set_token(TestDirectory::TOKEN);
    simulator
}

async fn sleep_until(instant: Timestamp) {
    tokio::time::sleep(Timestamp::now().duration_until(instant).try_into().unwrap_or_default())
        .await;
}

impl AlertingStack {
    /// Formats each notification as one line, and sorts the lines.
    fn list_notifications(&self) -> Vec<String> {
        let format_alert = |Alert { status, labels, .. }: &Alert| {
            let pipeline = labels.get("pipeline").map_or("-", String::as_str);
            format!("{status} {} {pipeline}", labels["alertname"])
        };
        let format_notification = |Notification { receiver, alerts }: &Notification| {
            format!("{receiver}: {}", alerts.iter().map(format_alert).join(", "))
        };
        self.webhook_log.lock().notifications.iter().map(format_notification).sorted().collect()
    }

    /// Waits for `expected.len()` notifications, and asserts that they equal `expected`.
    async fn assert_notifications(&self, expected: &[&str]) {
        let poll_notifications = async || {
            Some(self.list_notifications())
                .filter(|notifications| notifications.len() >= expected.len())
        };
        let notifications = wait_until(&format!("{expected:#?}"), poll_notifications).await;
        assert_eq!(notifications, expected.iter().copied().sorted().collect_vec());
    }

    /// Returns the first delivered alert whose `pipeline` label equals `pipeline`.
    fn find_alert(&self, pipeline: &str) -> Alert {
        let webhook_log = self.webhook_log.lock();
        let mut alerts =
            webhook_log.notifications.iter().flat_map(|notification| &notification.alerts);
        let matches_pipeline =
            |alert: &&Alert| alert.labels.get("pipeline").is_some_and(|label| label == pipeline);
        alerts.find(matches_pipeline).unwrap().clone()
    }

    async fn wait_for_state(&self, pipeline: &str, state: &str) {
        let labels = format!("pipeline={pipeline:?},state={state:?}");
        self.prometheus
            .wait_for_series(&format!("fabric_pipeline_deadline_state{{{labels}}} == 1"))
            .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs prometheus and prometheus-alertmanager: .ci/run installs them"]
async fn each_incident_produces_one_notification() {
    // An interval schedule fires on whole minutes.
    let due_at = Timestamp::from_second((Timestamp::now().as_second() + 80) / 60 * 60).unwrap();
    let outage_flag = Arc::new(AtomicBool::new(false));
    let simulator = start_simulator(build_tenant(due_at), Arc::clone(&outage_flag)).await;
    let directory = TestDirectory::new(simulator.url(), CONFIG);
    let mut exporter = directory.start_exporter(&[]).await;
    let stack = AlertingStack::start_for_exporter(exporter.address).await;

    let mut expected = vec![
        "finance-pager: firing FabricDeadlineInDanger nightly_hangs",
        "finance-pager: firing FabricDeadlineInDanger nightly_never_starts",
        "tickets: firing FabricPipelineRegression slower",
    ];
    sleep_until(due_at).await;
    stack.assert_notifications(&expected).await;

    let regression = stack.find_alert("slower").annotations;
    let message = &regression["description"];
    assert!(message.starts_with("duration: p50 15m 0s (was 5m 0s), p95 15m 0s (was 5m 0s)."));
    assert!(
        message.contains(r#"work layer grew most. The activity "Read" grew by 10m"#),
        "{message}"
    );
    let critical_alert = stack.find_alert("nightly_never_starts");
    assert!(
        critical_alert.annotations["description"]
            .starts_with("The run has not started. The deadline is in")
    );
    let label_names = ["alertname", "deadline", "job", "pipeline", "severity", "team", "workspace"];
    assert_eq!(critical_alert.labels.keys().collect_vec(), label_names);
    for (link, expected_text) in
        [("page_url", "nightly_never_starts"), ("runbook_url", "fabricdeadlineindanger")]
    {
        let path = critical_alert.annotations[link].strip_prefix(&exporter.build_url("")).unwrap();
        let body = exporter.send_get(path).await.error_for_status().unwrap().text().await.unwrap();
        assert!(body.contains(expected_text), "{path}");
    }

    exporter.stop_process().await;
    let _port = ReservedPort::bind_address(exporter.address);
    stack.prometheus.wait_for_series("up == 0").await;
    let _restarted_exporter =
        directory.start_exporter(&["--web.listen-address", &exporter.address.to_string()]).await;
    for (pipeline, state) in [
        ("nightly_healthy", "met"),
        ("nightly_rerun", "met"),
        ("nightly_hangs", "missed"),
        ("nightly_never_starts", "missed"),
    ] {
        stack.wait_for_state(pipeline, state).await;
    }
    sleep_until(due_at + to_seconds(OUTAGE_OFFSET)).await;
    stack.assert_notifications(&expected).await;

    outage_flag.store(true, Ordering::Relaxed);
    expected.push("finance-pager: firing FabricDeadlineBlind unseen");
    expected.push("tickets: firing FabricExporterBlind -");
    stack.assert_notifications(&expected).await;
    stack
        .prometheus
        .wait_for_series(
            r#"fabric_pipeline_deadline_due_timestamp_seconds{pipeline="unseen"} < time()"#,
        )
        .await;
    stack.wait_for_state("unseen", "unknown").await;

    outage_flag.store(false, Ordering::Relaxed);
    expected.push("finance-pager: resolved FabricDeadlineBlind unseen");
    expected.push("tickets: resolved FabricExporterBlind -");
    stack.wait_for_state("unseen", "met").await;
    stack.assert_notifications(&expected).await;

    let annotations = stack.find_alert("unseen").annotations;
    let [summary, description, page_url, runbook_url] =
        ["summary", "description", "page_url", "runbook_url"].map(|key| &annotations[key]);
    assert!(description.starts_with("The exporter cannot read this pipeline"), "{description}");
    let message = format!(
        "{summary}\n{summary}\n{description}\nDetails: {page_url}\nRunbook: {runbook_url}\n\n"
    );
    let messages = stack.webhook_log.lock().messages.clone();
    assert!(messages.contains(&message), "{messages:#?}");
    let log = stack.prometheus.read_log();
    assert!(!log.contains("Evaluating rule failed") && !log.contains("template failed"), "{log}");
}
