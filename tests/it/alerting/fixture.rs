//! An alert evaluator over a ledger that the test writes directly.

use std::sync::Arc;

use fabric_latency_exporter::alerting::{
    AlertEvaluator, AlertSnapshot, Regressions, State, Status,
};
use fabric_latency_exporter::analysis::breakdown::summarise_run;
use fabric_latency_exporter::config::Config;
use fabric_latency_exporter::ingest::Ingestor;
use fabric_latency_exporter::ledger::{self, Ledger, VisibleWorkspace, WriteTransaction};
use fabric_latency_exporter::model::policy::CostRates;
use fabric_latency_exporter::model::{
    Activity, ActivityStatus, Clock, IngestState, ManualClock, Pipeline, PipelineId, PipelineKey,
    Recurrence, Run, RunDetail, RunId, RunStatus, Schedule, Schedules, Seconds, StoredRun, Trigger,
    WorkspaceId,
};
use jiff::Timestamp;
use tempfile::TempDir;
use uuid::Uuid;

pub const FINANCE: WorkspaceId = WorkspaceId(Uuid::from_u128(1));
pub const LOAD: PipelineId = PipelineId(Uuid::from_u128(2));
/// The deadline of most tests, for a pipeline that is scheduled at 05:00.
pub const DUE_AT_SIX: &str = "by: '06:00', timezone: UTC";

/// Parses a UTC time: `YYYY-MM-DD hh:mm`, `DD hh:mm` in October 2026, or `hh:mm` on Tuesday the
/// 20th.
pub fn parse_time(text: &str) -> Timestamp {
    let rfc3339 = match text.split_once(' ') {
        Some((date, time)) if date.contains('-') => format!("{date}T{time}Z"),
        Some((day, time)) => format!("2026-10-{day}T{time}Z"),
        None => format!("2026-10-20T{text}Z"),
    };
    rfc3339.parse().unwrap()
}

pub fn build_daily_schedule(time: &str, zone: &str) -> Schedule {
    let recurrence = Recurrence::Daily { times: vec![time.parse().unwrap()] };
    Schedule {
        created: None,
        enabled: true,
        zone: zone.into(),
        start: None,
        end: None,
        recurrence,
        interval_clock: None,
    }
}

pub fn build_interval_schedule(minutes: u32) -> Schedule {
    let start = Some("2026-01-01T00:00".parse().unwrap());
    Schedule {
        start,
        recurrence: Recurrence::Every { minutes },
        ..build_daily_schedule("00:00", "UTC")
    }
}

/// A scheduled run in progress. Its ID is derived from `start`.
pub fn build_running_run(start: Timestamp) -> Run {
    Run {
        id: RunId(Uuid::from_u128(start.as_second() as u128)),
        pipeline: LOAD,
        status: RunStatus::InProgress,
        trigger: Trigger::Scheduled,
        scheduled: None,
        start: Some(start),
        end: None,
    }
}

pub fn build_finished_run(status: RunStatus, start: &str, end: &str) -> Run {
    Run { status, end: Some(parse_time(end)), ..build_running_run(parse_time(start)) }
}

pub fn build_completed_run(start: &str, end: &str) -> Run {
    build_finished_run(RunStatus::Completed, start, end)
}

pub fn build_run_with_duration(start: Timestamp, duration: Seconds) -> Run {
    Run { status: RunStatus::Completed, end: Some(start + duration), ..build_running_run(start) }
}

pub fn into_manual_run(run: Run) -> Run {
    Run { trigger: Trigger::Manual, ..run }
}

/// An activity that succeeded, or is in progress if `end` is `None`.
pub fn build_activity(
    name: &str,
    activity_type: &str,
    start: Timestamp,
    end: Option<Timestamp>,
) -> Activity {
    Activity {
        name: name.into(),
        activity_type: activity_type.into(),
        status: end.map_or(ActivityStatus::Active, |_| ActivityStatus::Succeeded),
        start,
        end,
        iteration: None,
        retry: None,
        error_code: None,
        runtime_queue: None,
        wait_on_completion: None,
        output: None,
    }
}

/// A completed run of sequential `steps`, each a name, an activity type and minutes.
pub fn build_sequential_run(
    start: Timestamp,
    steps: &[(&str, &str, u64)],
) -> (Run, Option<RunDetail>) {
    let (mut activities, mut now) = (Vec::new(), start);
    for &(name, activity_type, minutes) in steps {
        let end = now + Seconds::from_minutes(minutes);
        activities.push(build_activity(name, activity_type, now, Some(end)));
        now = end;
    }
    (
        build_run_with_duration(start, Seconds::between(start, now)),
        Some(RunDetail { activities, ..RunDetail::default() }),
    )
}

pub fn build_workspace(id: WorkspaceId, name: &str, is_watched: bool) -> VisibleWorkspace {
    VisibleWorkspace {
        id,
        name: name.into(),
        label: name.into(),
        capacity: None,
        is_shared: true,
        is_watched,
    }
}

/// The workspace `Finance`, with the pipeline `load`.
pub struct AlertingFixture {
    pub ledger: Ledger,
    pub config: Arc<Config>,
    pub key: PipelineKey,
    evaluator: AlertEvaluator,
    clock: ManualClock,
    pub directory: TempDir,
}

impl AlertingFixture {
    /// No workspace or pipeline has been discovered.
    pub fn with_empty_ledger(config: Config) -> Self {
        let (directory, config) = (TempDir::new().unwrap(), Arc::new(config));
        let ledger = Ledger::open(directory.path()).unwrap();
        let clock = ManualClock::new(Timestamp::UNIX_EPOCH);
        let evaluator = create_evaluator(&config, &ledger, &clock);
        Self { ledger, config, key: PipelineKey(1), evaluator, clock, directory }
    }

    pub async fn new(yaml: &str) -> Self {
        let mut fixture = Self::with_empty_ledger(Config::from_yaml(yaml).unwrap());
        fixture.store_workspaces(vec![build_workspace(FINANCE, "Finance", true)], "01 00:00").await;
        fixture.key = fixture.discover_pipeline(LOAD, "load", "01 00:00").await;
        fixture
    }

    /// One deadline with `settings`, and one `schedule`.
    pub async fn with_deadline(settings: &str, schedule: Schedule) -> Self {
        let yaml = format!("deadlines: [{{workspace: finance, pipeline: load, {settings}}}]");
        let fixture = Self::new(&yaml).await;
        fixture.store_schedules(vec![schedule], None).await;
        fixture
    }

    /// Due by 06:00 and scheduled at 05:00, with no run history.
    pub async fn with_nightly_deadline() -> Self {
        Self::with_deadline(DUE_AT_SIX, build_daily_schedule("05:00", "UTC")).await
    }

    pub async fn write_ledger<T: Send + 'static>(
        &self,
        apply_change: impl FnOnce(&WriteTransaction) -> ledger::Result<T> + Send + 'static,
    ) -> T {
        self.ledger.write(apply_change).await.unwrap()
    }

    pub async fn store_workspaces(&self, workspaces: Vec<VisibleWorkspace>, now: &str) {
        let now = parse_time(now);
        self.write_ledger(move |writer| {
            writer
                .replace_workspaces(&workspaces, now)
                .and_then(|()| writer.mark_workspaces_listed(now))
        })
        .await;
    }

    pub async fn discover_pipeline(
        &self,
        id: PipelineId,
        name: &'static str,
        now: &str,
    ) -> PipelineKey {
        let now = parse_time(now);
        self.write_ledger(move |writer| {
            writer.mark_discovered(FINANCE, now)?;
            writer.add_pipeline(FINANCE, id, name, None)
        })
        .await
    }

    /// Marks `load` as deleted if `id` is `None`, and otherwise as present under `id`.
    pub async fn rediscover_pipeline(&self, id: Option<PipelineId>, now: &str) {
        let stored_pipeline =
            self.ledger.read_blocking(|reader| reader.get_pipeline(self.key)).unwrap().unwrap();
        let (now, id, is_deleted) =
            (parse_time(now), id.unwrap_or(stored_pipeline.id), id.is_none());
        let pipeline = Pipeline { id, deleted_at: is_deleted.then_some(now), ..stored_pipeline };
        self.write_ledger(move |writer| {
            Ingestor::new(writer)
                .update_pipeline_identity(&pipeline)
                .and_then(|()| writer.mark_discovered(FINANCE, now))
        })
        .await;
    }

    pub async fn store_schedules(&self, schedules: Vec<Schedule>, changed_at: Option<&str>) {
        let (key, changed_at) = (self.key, changed_at.map(parse_time));
        let schedules = Schedules {
            list: schedules,
            partial: false,
            read_at: parse_time("01 00:00"),
            changed_at,
        };
        self.write_ledger(move |writer| writer.save_schedules(key, &schedules)).await;
    }

    /// Stores a run whose activities have not been fetched.
    pub async fn store_run(&self, run: Run) {
        self.store_runs([(run, None)]).await;
    }

    pub async fn store_runs(&self, runs: impl IntoIterator<Item = (Run, Option<RunDetail>)>) {
        let (key, runs) = (self.key, Vec::from_iter(runs));
        self.write_ledger(move |writer| {
            for (run, detail) in &runs {
                let ingest_state = match (run.status.is_terminal(), detail) {
                    (false, _) => IngestState::Active,
                    (true, None) => IngestState::AwaitingDetail,
                    (true, Some(_)) => IngestState::DetailStored,
                };
                let (run, is_counted, awaits_schedule) = (*run, true, false);
                let stored_run = StoredRun {
                    run,
                    key,
                    ingest_state,
                    is_counted,
                    awaits_schedule,
                    summary: None,
                };
                writer.save_run(&stored_run, Timestamp::UNIX_EPOCH)?;
                if let Some(detail) = detail {
                    let summary = summarise_run(Some(&run), detail, &CostRates::default());
                    writer.save_detail(key, run.id, detail, &summary)?;
                }
            }
            writer.refresh_pipeline_gauges(key, runs.iter().filter_map(|(run, _)| run.end).min())
        })
        .await;
    }

    /// Stores ten nightly runs of `steps`, at 05:00 from the 10th to the 19th.
    pub async fn store_baseline_runs(&self, steps: &[(&str, &str, u64)]) {
        self.store_runs(
            (10..20).map(|day| build_sequential_run(parse_time(&format!("{day} 05:00")), steps)),
        )
        .await;
    }

    /// Simulates a process restart on the same ledger.
    pub fn restart_evaluator(&mut self) {
        self.evaluator = create_evaluator(&self.config, &self.ledger, &self.clock);
    }

    pub fn restart_with_config(&mut self, yaml: &str) {
        self.config = Arc::new(Config::from_yaml(yaml).unwrap());
        self.restart_evaluator();
    }

    pub async fn evaluate_at(&self, now: &str) -> Arc<AlertSnapshot> {
        self.clock.set(parse_time(now));
        let snapshot = self.evaluator.evaluate_once().await;
        assert_eq!(snapshot.evaluated_at, Some(parse_time(now)), "{:?}", snapshot.diagnostic);
        snapshot
    }

    /// Evaluates the only deadline, without simulating a poll.
    pub async fn evaluate_status(&self, now: &str) -> Status {
        let snapshot = self.evaluate_at(now).await;
        assert_eq!(snapshot.deadlines.len(), 1, "{:?}", snapshot.deadlines);
        snapshot.deadlines[0].status.clone()
    }

    /// Evaluates the only deadline just after a poll of the pipeline's runs.
    pub async fn poll_status(&self, now: &str) -> Status {
        let (key, listed_at) = (self.key, parse_time(now));
        self.write_ledger(move |writer| writer.mark_listed(key, listed_at)).await;
        self.evaluate_status(now).await
    }

    /// Returns the state after a poll at each of `times`.
    pub async fn poll_states<const N: usize>(&self, times: [&str; N]) -> Vec<State> {
        let mut states = Vec::new();
        for now in times {
            states.push(self.poll_status(now).await.state);
        }
        states
    }

    pub async fn evaluate_regressions(&self) -> Arc<Regressions> {
        Arc::clone(&self.evaluate_at("2027-01-01 00:00").await.regressions[&self.key])
    }
}

fn create_evaluator(config: &Arc<Config>, ledger: &Ledger, clock: &ManualClock) -> AlertEvaluator {
    let clock = Clock::Manual(clock.clone());
    AlertEvaluator::new(Arc::clone(config), ledger.clone(), clock, Default::default(), None)
}
