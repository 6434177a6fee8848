//! An alert evaluator and a metrics publisher over a ledger that the test writes directly.

use std::io::read_to_string;
use std::sync::Arc;

use fabric_latency_exporter::analysis::breakdown::summarise_run;
use fabric_latency_exporter::app::ReportingTasks;
use fabric_latency_exporter::config::Config;
use fabric_latency_exporter::ingest::Ingestor;
use fabric_latency_exporter::ledger::{self, Ledger, VisibleWorkspace, WriteTransaction};
use fabric_latency_exporter::metrics::{Encoding, Format};
use fabric_latency_exporter::model::{
    Activity, ActivityStatus, CapacityId, CapacitySample, Clock, Health, IngestState, Interval,
    ManualClock, Pipeline, PipelineId, PipelineKey, Run, RunDetail, RunId, RunStatus, Seconds,
    SeriesMode, StoredRun, Trigger, WorkspaceId,
};
use fabric_latency_exporter::state::AppState;
use flate2::read::GzDecoder;
use jiff::Timestamp;
use tempfile::TempDir;
use tokio::sync::watch;
use uuid::Uuid;

use crate::scrape::Scrape;

/// 2026-10-14T05:20:00Z, a Wednesday. Counting begins at this time.
pub const NOW: Timestamp = Timestamp::constant(1_791_955_200, 0);
pub const WORKSPACE: WorkspaceId = WorkspaceId(Uuid::from_u128(1));
pub const CAPACITY: CapacityId = CapacityId(Uuid::from_u128(0xca));
pub const PLAIN_TEXT: Encoding = Encoding { format: Format::Text, gzip: false };

pub struct MetricsFixture {
    pub ledger: Ledger,
    pub clock: ManualClock,
    pub health: watch::Sender<Health>,
    pub state: AppState,
    pub reporting: ReportingTasks,
    pub directory: TempDir,
}

impl MetricsFixture {
    /// Monitors `workspaces`, by name. The first has the ID [`WORKSPACE`].
    pub async fn new(config: &str, workspaces: &[&str]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let (ledger, clock) = (Ledger::open(directory.path()).unwrap(), ManualClock::new(NOW));
        let (health, state) = (watch::Sender::default(), AppState::default());
        let reporting = ReportingTasks::new(
            Arc::new(Config::from_yaml(config).unwrap()),
            ledger.clone(),
            Clock::Manual(clock.clone()),
            health.subscribe(),
            Arc::default(),
            Default::default(),
            state.clone(),
        );
        let build_workspace = |(id, &name): (u128, &&str)| VisibleWorkspace {
            id: WorkspaceId(Uuid::from_u128(id)),
            name: name.to_owned(),
            label: name.to_owned(),
            capacity: Some(CAPACITY),
            is_shared: true,
            is_watched: true,
        };
        let visible_workspaces: Vec<_> = (1..).zip(workspaces).map(build_workspace).collect();
        let fixture = Self { ledger, clock, health, state, reporting, directory };
        fixture
            .write_ledger(move |writer| {
                writer.replace_workspaces(&visible_workspaces, NOW)?;
                writer.mark_workspaces_listed(NOW)?;
                visible_workspaces
                    .iter()
                    .try_for_each(|workspace| writer.mark_discovered(workspace.id, NOW))
            })
            .await;
        fixture
    }

    pub async fn write_ledger<T: Send + 'static>(
        &self,
        apply_change: impl FnOnce(&WriteTransaction) -> ledger::Result<T> + Send + 'static,
    ) -> T {
        self.ledger.write(apply_change).await.unwrap()
    }

    /// Adds a pipeline with the ID `id` to [`WORKSPACE`].
    pub async fn add_pipeline(&self, id: u128, name: &str, series: SeriesMode) -> Pipeline {
        let name = name.to_owned();
        self.write_ledger(move |writer| add_pipeline(writer, WORKSPACE, id, &name, series)).await
    }

    /// Stores `runs` without detail. Those that ended before [`NOW`] are not counted.
    pub async fn store_runs(&self, pipeline: &Pipeline, runs: Vec<Run>) {
        let key = pipeline.key;
        self.write_ledger(move |writer| {
            for &run in &runs {
                let ingest_state = if run.status.is_terminal() {
                    IngestState::DetailMissing
                } else {
                    IngestState::Active
                };
                writer.save_run(&build_stored_run(key, run, ingest_state), NOW)?;
            }
            writer.refresh_pipeline_gauges(key, runs.iter().filter_map(|run| run.end).min())
        })
        .await;
    }

    /// Stores `runs`, each with one activity that is named `activity` and spans the run.
    pub async fn store_analysed_runs(&self, pipeline: &Pipeline, runs: Vec<Run>, activity: &str) {
        let (key, name) = (pipeline.key, Arc::<str>::from(activity));
        self.write_ledger(move |writer| {
            for &run in &runs {
                let activities = vec![Activity {
                    name: Arc::clone(&name),
                    activity_type: "Script".into(),
                    status: ActivityStatus::Succeeded,
                    start: run.start.unwrap(),
                    end: run.end,
                    iteration: None,
                    retry: None,
                    error_code: None,
                    runtime_queue: None,
                    wait_on_completion: None,
                    output: None,
                }];
                let detail = RunDetail { activities, ..RunDetail::default() };
                writer.save_run(&build_stored_run(key, run, IngestState::DetailStored), NOW)?;
                let summary = summarise_run(Some(&run), &detail, &Config::default().cost);
                writer.save_detail(key, run.id, &detail, &summary)?;
            }
            writer.refresh_pipeline_gauges(key, runs.iter().filter_map(|run| run.end).min())
        })
        .await;
    }

    /// Publishes until the detector has no backlog, then parses the exposition.
    pub async fn scrape_metrics(&mut self) -> Scrape {
        self.reporting.evaluate_and_publish().await;
        while self.state.alerts().unwrap().is_catching_up {
            self.reporting.evaluate_and_publish().await;
        }
        Scrape::parse(&get_exposition(&self.state, PLAIN_TEXT).await)
    }
}

/// Returns the decompressed body of a scrape in `encoding`.
pub async fn get_exposition(state: &AppState, encoding: Encoding) -> String {
    let body = state.snapshot().unwrap().get_body(encoding).await;
    let bytes = body.clone().into_chunks().collect::<Vec<_>>().concat();
    assert_eq!(bytes.len(), body.size());
    if encoding.gzip {
        read_to_string(GzDecoder::new(&*bytes)).unwrap()
    } else {
        String::from_utf8(bytes).unwrap()
    }
}

fn build_stored_run(key: PipelineKey, run: Run, ingest_state: IngestState) -> StoredRun {
    let is_counted = run.end.is_none_or(|end| end >= NOW);
    StoredRun { run, key, ingest_state, is_counted, awaits_schedule: false, summary: None }
}

pub fn add_pipeline(
    writer: &WriteTransaction,
    workspace: WorkspaceId,
    id: u128,
    name: &str,
    series: SeriesMode,
) -> ledger::Result<Pipeline> {
    let key = writer.add_pipeline(workspace, PipelineId(Uuid::from_u128(id)), name, None)?;
    Ingestor::new(writer).assign_series_mode(&writer.get_pipeline(key)?.unwrap(), series)?;
    writer.mark_listed(key, NOW)?;
    Ok(writer.get_pipeline(key)?.unwrap())
}

/// A completed run that started 3 s after `scheduled` and lasted `duration_seconds`.
pub fn build_completed_run(
    pipeline: &Pipeline,
    scheduled: Timestamp,
    duration_seconds: u64,
) -> Run {
    let start = scheduled + Seconds::new(3);
    Run {
        id: RunId(Uuid::from_u64_pair(pipeline.key.0 as u64, scheduled.as_second() as u64)),
        pipeline: pipeline.id,
        status: RunStatus::Completed,
        trigger: Trigger::Scheduled,
        scheduled: Some(scheduled),
        start: Some(start),
        end: Some(start + Seconds::new(duration_seconds)),
    }
}

/// A 30-second reading of [`CAPACITY`] that ends at `end`.
pub fn build_capacity_reading(end: Timestamp) -> CapacitySample {
    CapacitySample {
        capacity: CAPACITY,
        name: Some("shared".to_owned()),
        window: Interval::new(end - Seconds::new(30), end),
        utilisation: Some(1.25),
        interactive_delay: Some(1.1),
        interactive_rejection: Some(0.4),
        background_rejection: None,
    }
}
