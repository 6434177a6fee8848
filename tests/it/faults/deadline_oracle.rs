//! A pipeline with a deadline for the fault schedules, and an oracle for its valid states.

use fabric_latency_exporter::alerting::{State, Status};
use fabric_latency_exporter::model::{Interval, Seconds};
use fabric_latency_exporter::simulator::{
    self, ExpectedRun, Pipeline, PipelineRef, Schedule, Step, Tenant,
};
use jiff::Timestamp;
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64;

use test_support::tenants::START;

pub const DEADLINE_CONFIG: &str = "deadlines: [{workspace: Finance, pipeline: close, \
    starts: '04:15', by: '04:30', timezone: UTC, grace: 3m, stale_after: 6m, \
    require: no_failed_activities}]";
/// 04:15 on the day of [`START`].
pub const WINDOW_START: Timestamp = Timestamp::constant(1_790_828_100, 0);
const WINDOW_DURATION: Seconds = Seconds::from_minutes(15);
const GRACE: Seconds = Seconds::from_minutes(3);
const POLL_INTERVAL: Seconds = Seconds::from_minutes(2);
const STALE_AFTER: Seconds = Seconds::from_minutes(6);
/// An upper bound on the lag of a job instance's status.
const STATUS_LAG: Seconds = Seconds::new(30);

/// `Finance/close`, which runs at most once and starts a child run.
pub struct DeadlineOracle {
    pub pipeline: PipelineRef,
    has_failing_child: bool,
    /// The time of the exporter's latest start or clock correction.
    pub started_at: Timestamp,
    /// The time since which Fabric has rejected every request for Finance.
    pub rejected_since: Option<Timestamp>,
    /// When the last fault other than a capacity pause ended. `Timestamp::MAX` during one.
    pub fault_ended_at: Timestamp,
    /// The latest pause of Finance's capacity.
    pub pause: Option<Interval>,
}

impl DeadlineOracle {
    /// Adds the pipeline. Its run is skipped, fails, is late, has a failed child or is in time.
    pub fn add_to_tenant(tenant: &mut Tenant, rng: &mut Pcg64) -> Self {
        let [finance, sales] =
            ["Finance", "Sales"].map(|name| tenant.find_workspace(name).unwrap());
        let (has_failing_child, is_legacy) = (rng.random_bool(0.3), rng.random_bool(0.3));
        let step = Step::new_task("Post", "WebActivity", 40.0);
        let child = Pipeline::new(
            "posting",
            vec![if has_failing_child { step.with_failure() } else { step }],
        );
        let child = tenant.add_pipeline(if is_legacy { finance } else { sales }, child);
        let build_invoke_step =
            if is_legacy { Step::new_execute_pipeline } else { Step::new_invoke_pipeline };
        let steps = vec![build_invoke_step("Invoke", child), Step::new_lookup("Verify", 5.0)];
        let pipeline = Pipeline::new("close", steps)
            .schedule(Schedule::new_daily(&["04:15"]).with_end(WINDOW_START + WINDOW_DURATION))
            .start_delay(*[4.0, 4.0, 400.0, 1_000.0].choose(rng).unwrap())
            .failure_rate(0.15);
        let pipeline = tenant.add_pipeline(finance, pipeline);
        if rng.random_bool(0.15) {
            tenant.skip_run(pipeline, WINDOW_START);
        }
        Self {
            pipeline,
            has_failing_child,
            started_at: START,
            rejected_since: None,
            fault_ended_at: Timestamp::MIN,
            pause: None,
        }
    }

    pub fn find_run(&self, tenant: &Tenant) -> Option<ExpectedRun> {
        tenant
            .list_pipeline_runs(self.pipeline, WINDOW_START..WINDOW_START + Seconds::from_hours(1))
            .pop()
    }

    /// Whether `status` is valid at `now`. If the exporter `has_recovered`, only the final state of
    /// a window that is past due is valid.
    pub fn is_valid_status(
        &self,
        tenant: &Tenant,
        status: &Status,
        now: Timestamp,
        has_recovered: bool,
    ) -> bool {
        let day_count = (now.as_second() - WINDOW_START.as_second()).div_euclid(86_400);
        let window_start =
            Timestamp::from_second(WINDOW_START.as_second() + day_count * 86_400).unwrap();
        let due_at = window_start + WINDOW_DURATION;
        let run = self.find_run(tenant).filter(|_| window_start == WINDOW_START);
        let end = run.as_ref().and_then(|run| run.end).filter(|&end| end <= now);
        let is_successful = !self.has_failing_child
            && run.as_ref().is_some_and(|run| run.status == simulator::Status::Completed);
        let passed_at = end.filter(|_| is_successful);
        let is_final_state = |state| match passed_at {
            Some(end) if end <= due_at => state == State::Met,
            Some(_) => state == State::Late,
            None => state == State::Missed,
        };
        if has_recovered && due_at + STALE_AFTER < now {
            return is_final_state(status.state);
        }
        // A non-paging state requires data from Fabric that is no older than `stale_after`.
        let visible_until =
            self.rejected_since.unwrap_or(now).min(due_at + STALE_AFTER + STATUS_LAG);
        let is_non_paging_state_valid =
            now <= visible_until.max(window_start).max(self.started_at) + STALE_AFTER;
        let is_completed_before = |limit| passed_at.is_some_and(|end| end + STATUS_LAG < limit);
        let is_fault_free_at = |time| self.fault_ended_at + STALE_AFTER + POLL_INTERVAL < time;
        let pause = self.pause.filter(|pause| now <= pause.end + STALE_AFTER);
        // A pause hides the outcome only if it began after `window_start` and before the run's end
        // was observed.
        let is_hidden_by_pause = pause.is_some_and(|pause| {
            let is_end_observed = end.is_some_and(|end| end + POLL_INTERVAL < pause.start);
            !is_fault_free_at(pause.start)
                || (window_start < pause.start + POLL_INTERVAL + STATUS_LAG && !is_end_observed)
        });
        let is_observable = is_fault_free_at(now) && !is_hidden_by_pause;
        // The time since which no run has been in progress. `None` if a run has passed.
        let idle_since = match &run {
            Some(run) if run.start <= now => end.filter(|_| !is_successful && pause.is_none()),
            _ => Some(window_start),
        };
        let is_overdue =
            idle_since.is_some_and(|since| since + GRACE + POLL_INTERVAL.mul_f64(2.0) < now);
        match status.state {
            State::Waiting | State::Running if is_observable && is_overdue => false,
            State::Met | State::Late => is_final_state(status.state),
            State::Missed => due_at <= now && !is_completed_before(due_at),
            State::Failed => end.is_some() && !is_successful,
            State::NotStarted => {
                run.is_none_or(|run| run.start > window_start + Seconds::from_minutes(2))
            }
            // It has too little history for a forecast, and its config is correct.
            State::AtRisk | State::Misconfigured => false,
            State::Waiting | State::Running => {
                is_non_paging_state_valid
                    || end.is_some_and(|end| now <= end + STALE_AFTER.mul_f64(2.0))
            }
            State::Unknown => {
                let is_urgent = status.get_urgent_time().is_some_and(|urgent_at| urgent_at <= now);
                if is_urgent { !is_observable } else { end.is_some() && status.awaits_resume }
            }
        }
    }
}
