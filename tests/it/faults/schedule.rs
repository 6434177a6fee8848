//! One seeded schedule of faults, run in-process and compared with the simulator's oracle.

use std::fs;

use fabric_latency_exporter::alerting::State;
use fabric_latency_exporter::model::{Interval, Seconds};
use fabric_latency_exporter::simulator::{
    Access, Monitoring, Pipeline, PipelineRef, RunScript, Schedule, Status, Step, Tenant,
    Workspace, shapes,
};
use jiff::SignedDuration;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::deadline_oracle::{DEADLINE_CONFIG, DeadlineOracle, WINDOW_START};
use super::monotonicity::MonotonicityChecker;
use test_support::fault_injection::{Fault, FaultInjector, FaultRule};
use test_support::oracle::{
    collect_counters, compute_expected_counters, list_differences, sum_samples,
};
use test_support::scrape::Scrape;
use test_support::tenants::{START, offset_start_by_minutes};
use test_support::{HarnessBuilder, TestHarness};

const FAULTS_PER_SCHEDULE: usize = 4;
/// Runs are scheduled for this many minutes.
const SCHEDULED_RUN_MINUTES: u64 = 45;
/// Long enough for every backoff to expire.
const RECOVERY_PERIOD: Seconds = Seconds::from_minutes(45);
const MONITORING_MODES: [Monitoring; 3] = [Monitoring::Legacy, Monitoring::Item, Monitoring::None];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ScheduledFault {
    Response(Fault),
    Kill,
    Downtime,
    ClockJump,
    LedgerFailure,
    TokenRevoked,
    AccessDenied(Access),
    MonitoringChange,
    Rename,
    Redeploy,
    Reloads,
    LateChild,
}

const SCHEDULED_FAULTS: [ScheduledFault; 37] = {
    use Fault::*;
    use ScheduledFault::*;
    [
        Response(RateLimit),
        Response(RateLimitWithoutRetryAfter),
        Response(CapacityOverloaded),
        Response(ServerError),
        Response(ErrorWithoutBody),
        Response(Hang),
        Response(SlowBody),
        Response(ConnectionReset),
        Response(TruncatedBody),
        Response(KustoErrorAmongRows),
        Response(KustoHasErrors),
        Response(KustoDeferredError),
        Response(KustoMissingFinalFrame),
        Response(RepeatedToken),
        Response(EmptyPageWithToken),
        Response(NoActivitiesYet),
        Response(UnreadableEntry),
        Response(UnknownFields),
        Kill,
        Kill,
        Downtime,
        ClockJump,
        ClockJump,
        LedgerFailure,
        TokenRevoked,
        AccessDenied(Access::Forbidden),
        AccessDenied(Access::MonitoringForbidden),
        AccessDenied(Access::Paused),
        AccessDenied(Access::Paused),
        AccessDenied(Access::Hidden),
        MonitoringChange,
        MonitoringChange,
        Rename,
        Redeploy,
        Reloads,
        Reloads,
        LateChild,
    ]
};

/// Builds a tenant with Finance, which receives the faults, and Sales, which must be unaffected.
/// Also returns Finance's pipeline `load`.
pub fn build_tenant(rng: &mut Pcg64, start: jiff::Timestamp) -> (Tenant, PipelineRef) {
    let mut tenant = Tenant::new(rng.random(), start - Seconds::from_minutes(30));
    tenant.behavior.page_size = 8;
    tenant.behavior.activity_page_size = 6;
    let [finance, sales] = ["Finance", "Sales"].map(|name| {
        tenant
            .add_workspace(Workspace::new(name).monitoring(*MONITORING_MODES.choose(rng).unwrap()))
    });
    let mut add_pipeline = |workspace, name, steps, minutes| {
        let schedule = Schedule::new_interval(minutes)
            .with_end(start + Seconds::from_minutes(SCHEDULED_RUN_MINUTES));
        tenant.add_pipeline(
            workspace,
            Pipeline::new(name, steps).schedule(schedule).failure_rate(0.2),
        )
    };
    let load = add_pipeline(finance, "load", shapes::build_short(), 10);
    let notebooks =
        ["First", "Second"].map(|name| Step::new_notebook(name, 40.0).with_session_tag("tag"));
    add_pipeline(finance, "spark", notebooks.into(), 20);
    add_pipeline(sales, "orders", shapes::build_short(), 15);

    let edge_cases = tenant.add_pipeline(finance, Pipeline::new("odd", shapes::build_edge_cases()));
    let mut build_random_run = || {
        RunScript::new_manual(
            start + Seconds::from_minutes(rng.random_range(1..SCHEDULED_RUN_MINUTES)),
        )
    };
    tenant.add_run(edge_cases, build_random_run());
    tenant.add_run(edge_cases, build_random_run().with_hung_activity("Optional call"));
    tenant.add_run(
        edge_cases,
        build_random_run().with_cancellation_without_end().with_stop_activity("Optional call"),
    );
    tenant.add_run(edge_cases, build_random_run().status(Status::Deduped));
    (tenant, load)
}

/// The faults of a schedule, and the invariant violations that they caused.
#[derive(Debug, Default)]
pub struct ScheduleReport {
    pub faults: Vec<ScheduledFault>,
    pub log_lines: Vec<String>,
    pub injected_response_count: u64,
    pub run_count: f64,
    /// Each deadline state that was compared with the oracle.
    pub deadline_states: Vec<State>,
    pub violations: Vec<String>,
}

struct ScheduleRunner {
    harness: TestHarness,
    rng: Pcg64,
    injector: FaultInjector,
    monotonicity: MonotonicityChecker,
    oracle: DeadlineOracle,
    load: PipelineRef,
    original_load: PipelineRef,
    /// Whether any fault so far has affected more than Finance.
    has_global_fault: bool,
    report: ScheduleReport,
}

pub async fn run_schedule(seed: u64) -> ScheduleReport {
    let mut rng = Pcg64::seed_from_u64(seed);
    let ((mut tenant, load), injector) = (build_tenant(&mut rng, START), FaultInjector::new(seed));
    let oracle = DeadlineOracle::add_to_tenant(&mut tenant, &mut rng);
    let config = format!("poll: {{interval: 2m}}\n{DEADLINE_CONFIG}");
    let mut builder = HarnessBuilder::new(tenant, START, &config).without_rate_limits();
    builder.fabric_yaml += "timeout: 1s, ";
    builder.middleware = injector.build_middleware();
    let (harness, monotonicity, report) =
        (builder.start_harness().await, MonotonicityChecker::default(), ScheduleReport::default());
    let mut runner = ScheduleRunner {
        harness,
        rng,
        injector,
        monotonicity,
        oracle,
        load,
        original_load: load,
        has_global_fault: false,
        report,
    };

    // Counting begins when the workspaces are first seen.
    runner.harness.run_until(START).await;
    for _ in 0..FAULTS_PER_SCHEDULE {
        let fault_free_duration = Seconds::new(runner.rng.random_range(0..400));
        runner.poll_and_check(fault_free_duration).await;
        let unused_faults =
            SCHEDULED_FAULTS.iter().filter(|fault| !runner.report.faults.contains(fault));
        let fault = **unused_faults.collect::<Vec<_>>().choose(&mut runner.rng).unwrap();
        runner.report.faults.push(fault);
        runner.inject_fault(fault).await;
    }
    runner
        .poll_and_check(
            Seconds::between(
                runner.harness.now(),
                offset_start_by_minutes(SCHEDULED_RUN_MINUTES + 10),
            ) + RECOVERY_PERIOD,
        )
        .await;
    runner.check_final_state().await
}

impl ScheduleRunner {
    async fn inject_fault(&mut self, fault: ScheduledFault) {
        let finance = self.load.workspace;
        let duration = Seconds::from_minutes(self.rng.random_range(3..10));
        let long_duration = duration.mul_f64(*[1.0, 1.0, 5.0].choose(&mut self.rng).unwrap());
        self.append_log_line(format!(
            "{} {fault:?} {duration} or {long_duration}",
            self.harness.now()
        ));
        let is_pause = fault == ScheduledFault::AccessDenied(Access::Paused);
        if !is_pause {
            self.oracle.fault_ended_at = jiff::Timestamp::MAX;
        }
        match fault {
            ScheduledFault::Response(response_fault) => {
                self.inject_response_fault(response_fault, duration).await
            }
            ScheduledFault::Kill => {
                for _ in 0..3 {
                    let kill_point = self.injector.wait_for_requests(self.rng.random_range(1..25));
                    tokio::select! {
                        () = kill_point => {}
                        () = self.harness.run_for(duration) => {}
                    }
                    self.harness.restart_after(Seconds::new(self.rng.random_range(0..300)));
                    self.oracle.started_at = self.harness.now();
                    self.scrape_and_check().await;
                }
            }
            ScheduledFault::Downtime => {
                self.harness.restart_after(long_duration.mul_f64(30.0));
                self.oracle.started_at = self.harness.now();
            }
            ScheduledFault::ClockJump => {
                let minutes =
                    *[-600_000, -1500, -20, 20, 1500, 600_000].choose(&mut self.rng).unwrap();
                self.append_log_line(format!("by {minutes} minutes"));
                self.has_global_fault = true;
                self.harness.set_skew(SignedDuration::from_mins(minutes));
                self.harness.run_for(duration).await;
                self.harness.set_skew(SignedDuration::ZERO);
                self.oracle.started_at = self.harness.now();
            }
            ScheduledFault::LedgerFailure => self.fail_ledger(long_duration).await,
            ScheduledFault::TokenRevoked => {
                self.has_global_fault = true;
                self.harness.simulator.set_token("renewed");
                self.oracle.rejected_since = Some(self.harness.now());
                self.poll_and_check(long_duration).await;
                self.check_source_down("Sales").await;
                self.oracle.rejected_since = None;
                fs::write(self.harness.directory.path().join("token"), "renewed").unwrap();
            }
            ScheduledFault::AccessDenied(Access::Paused) => {
                self.pause_capacity(long_duration).await
            }
            ScheduledFault::AccessDenied(access) => {
                self.set_access(access);
                self.poll_and_check(long_duration).await;
                if access != Access::MonitoringForbidden {
                    self.check_source_down("Finance").await;
                }
                self.scrape_and_check().await;
                self.set_access(Access::Open);
            }
            ScheduledFault::Reloads => {
                let access = *[Access::Open, Access::Forbidden].choose(&mut self.rng).unwrap();
                self.set_access(access);
                for _ in 0..4 {
                    self.poll_and_check(Seconds::from_minutes(4)).await;
                    self.harness.reload_config();
                }
                self.poll_and_check(Seconds::new(1)).await;
                self.set_access(Access::Open);
            }
            ScheduledFault::LateChild => self.delay_child(duration).await,
            ScheduledFault::MonitoringChange => {
                let monitoring = *MONITORING_MODES.choose(&mut self.rng).unwrap();
                self.append_log_line(format!("to {monitoring:?}"));
                self.harness
                    .simulator
                    .update_tenant(|tenant| tenant.set_monitoring(finance, monitoring));
            }
            ScheduledFault::Rename => self.rename_pipeline().await,
            ScheduledFault::Redeploy => self.redeploy_pipeline().await,
        }
        if !is_pause {
            self.oracle.fault_ended_at = self.harness.now();
        }
        self.scrape_and_check().await;
    }

    /// Polls for `duration`, and checks the deadline every few minutes while its run can change it.
    async fn poll_and_check(&mut self, duration: Seconds) {
        let end = self.harness.now() + duration;
        while self.harness.now() < end.min(WINDOW_START + Seconds::from_minutes(35)) {
            self.harness.run_until(end.min(self.harness.now() + Seconds::from_minutes(4))).await;
            self.harness.exporter.reporting.evaluate_and_publish().await;
            self.check_deadline(false);
        }
        self.harness.run_until(end).await;
    }

    /// Compares the deadline state in the latest snapshot with the oracle.
    fn check_deadline(&mut self, has_recovered: bool) {
        let (snapshot, now) = (self.harness.exporter.state.alerts().unwrap(), self.harness.now());
        let tenant = self.harness.simulator.tenant();
        match &snapshot.deadlines[..] {
            [deadline]
                if self.oracle.is_valid_status(&tenant, &deadline.status, now, has_recovered) =>
            {
                self.report.deadline_states.push(deadline.status.state);
            }
            actual_deadlines => {
                let run = self.oracle.find_run(&tenant).map(|run| (run.status, run.start, run.end));
                self.report
                    .violations
                    .push(format!("at {now}, with the run {run:?}: {actual_deadlines:?}"));
            }
        }
    }

    fn set_access(&mut self, access: Access) {
        let is_rejected = matches!(access, Access::Forbidden | Access::Hidden);
        self.oracle.rejected_since = is_rejected.then(|| self.harness.now());
        self.harness
            .simulator
            .update_tenant(|tenant| tenant.set_access(self.load.workspace, access));
    }

    /// A paused capacity starts no run, so the deadline's run is skipped if it is due meanwhile.
    async fn pause_capacity(&mut self, duration: Seconds) {
        if (self.harness.now()..=self.harness.now() + duration).contains(&WINDOW_START) {
            self.harness
                .simulator
                .update_tenant(|tenant| tenant.skip_run(self.oracle.pipeline, WINDOW_START));
        }
        self.oracle.pause = Some(Interval::new(self.harness.now(), self.harness.now() + duration));
        self.set_access(Access::Paused);
        self.poll_and_check(duration).await;
        let scrape = self.scrape_and_check().await;
        let finance_labels = [("workspace", "Finance")];
        let paused_value = scrape.get_value("fabric_workspace_capacity_paused", &finance_labels);
        let source_samples = scrape.select_samples("fabric_exporter_source_up", &finance_labels);
        if paused_value != Some(1.0) || !source_samples.is_empty() {
            self.report
                .violations
                .push(format!("Finance is paused, but capacity_paused and source_up are {paused_value:?}, {source_samples:?}"));
        }
        self.set_access(Access::Open);
    }

    /// The child run of the deadline's run has no activities until `delay` after its parent ends.
    async fn delay_child(&mut self, delay: Seconds) {
        let Some(run) = self.oracle.find_run(&self.harness.simulator.tenant()) else { return };
        let required_substrings = vec![format!("{}/queryactivityruns", run.children[0])];
        self.injector.set_rule(Some(FaultRule {
            fault: Fault::NoActivitiesYet,
            required_substrings,
            probability: 1.0,
        }));
        self.poll_and_check(Seconds::between(self.harness.now(), run.end.unwrap()) + delay).await;
        self.injector.set_rule(None);
    }

    async fn inject_response_fault(&mut self, fault: Fault, duration: Seconds) {
        let routes = ["", "", "rest/query", "queryactivityruns", "livySessions", "jobs/"];
        let mut required_substrings = vec![routes.choose(&mut self.rng).unwrap().to_string()];
        // A rate limit applies to the identity, so it affects every workspace.
        let is_rate_limit = matches!(fault, Fault::RateLimit | Fault::RateLimitWithoutRetryAfter);
        if is_rate_limit || self.rng.random() {
            self.has_global_fault = true;
        } else {
            required_substrings.push(self.load.workspace.id.to_string());
        }
        let rule = FaultRule {
            fault,
            required_substrings,
            probability: *[0.3, 1.0].choose(&mut self.rng).unwrap(),
        };
        self.append_log_line(format!("{rule:?}"));
        self.injector.set_rule(Some(rule));
        self.poll_and_check(duration).await;
        self.injector.set_rule(None);
    }

    async fn fail_ledger(&mut self, duration: Seconds) {
        self.has_global_fault = true;
        self.harness.inject_insert_failure("tallies");
        self.harness.run_for(duration).await;
        self.scrape_and_check().await;
        self.harness.remove_insert_failure();
    }

    async fn rename_pipeline(&mut self) {
        if self.load != self.original_load {
            // Only the name links two deployments, so the exporter must first list it unchanged.
            self.harness.run_for(Seconds::from_minutes(25)).await;
        }
        self.harness.simulator.update_tenant(|tenant| {
            // The oracle groups runs by name, so the earlier deployment must be renamed too.
            for deployment in [self.original_load, self.load] {
                tenant.rename_pipeline(deployment, "nightly");
            }
        });
    }

    /// Fabric drops a deleted item's job list, so this waits until all of its runs have been read.
    async fn redeploy_pipeline(&mut self) {
        let previous_pipeline = self.load;
        self.harness.simulator.update_tenant(|tenant| tenant.disable_schedules(previous_pipeline));
        self.harness.run_for(Seconds::from_minutes(30)).await;
        self.load = self
            .harness
            .simulator
            .update_tenant(|tenant| tenant.redeploy_pipeline(previous_pipeline));
        let rerun = RunScript::new_manual(self.harness.now() + Seconds::new(30));
        self.harness.simulator.update_tenant(|tenant| tenant.add_run(self.load, rerun));
    }

    /// Scrapes, and checks the invariants that apply at all times.
    async fn scrape_and_check(&mut self) -> Scrape {
        let scrape = self.harness.scrape_metrics().await;
        self.report.violations.extend(self.monotonicity.find_decreases(&scrape));
        self.check_deadline(false);
        let name = "fabric_exporter_source_last_success_timestamp_seconds";
        let last_success = scrape.get_value(name, &[("workspace", "Sales"), ("source", "runs")]);
        let age =
            last_success.map(|last_success| self.harness.now().as_second() as f64 - last_success);
        let has_restarted = self
            .report
            .faults
            .iter()
            .any(|fault| matches!(fault, ScheduledFault::Kill | ScheduledFault::Downtime));
        if !self.has_global_fault && !has_restarted && age > Some(300.0) {
            self.report.violations.push(format!(
                "Sales has no fault, but its last successful poll was {age:?} s ago"
            ));
        }
        scrape
    }

    async fn check_source_down(&mut self, workspace: &str) {
        let labels = [("workspace", workspace), ("source", "runs")];
        if self.scrape_and_check().await.get_value("fabric_exporter_source_up", &labels)
            != Some(0.0)
        {
            self.report
                .violations
                .push(format!("{workspace} is inaccessible, but its source_up is not 0"));
        }
    }

    fn append_log_line(&mut self, line: String) {
        self.report.log_lines.push(line);
    }

    async fn check_final_state(mut self) -> ScheduleReport {
        let scrape = self.scrape_and_check().await;
        self.check_deadline(true);
        let actual_counters = collect_counters(&scrape);
        let mut expected_counters = compute_expected_counters(
            self.harness.simulator.tenant().compute_totals(START..self.harness.now()),
        );
        if self.report.faults.contains(&ScheduledFault::Response(Fault::UnreadableEntry)) {
            // A start delay is not observed if the scheduled time is unresolved, so values may be
            // lower.
            for (key, value) in &mut expected_counters {
                if key.2.contains("start_delay") || key.3 == "start_delay" {
                    *value = value.min(actual_counters.get(key).copied().unwrap_or(0.0));
                }
            }
        }
        let mut violations = list_differences(&actual_counters, &expected_counters);
        let source_samples =
            scrape.select_samples("fabric_exporter_source_up", &[("source", "runs")]).into_iter();
        violations.extend(
            source_samples
                .filter(|sample| sample.value != 1.0)
                .map(|sample| format!("source_up is not 1 after recovery: {sample:?}")),
        );
        if sum_samples(&scrape, "fabric_exporter_backlog_runs", &[]) > 0.0 {
            violations.push("backlog_runs is not 0 after recovery".to_owned());
        }
        self.report.violations.extend(violations);
        self.report.run_count = sum_samples(&scrape, "fabric_pipeline_runs_total", &[]);
        self.report.injected_response_count = self.injector.injected_count();
        self.report
    }
}
