//! Checks each source of one workspace, on a small sample of its pipelines.

use itertools::Itertools;

use super::collection::LatestRuns;
use super::demand::{self, WorkspaceDemand};
use super::result::{CheckResult, Severity};
use crate::config::{Config, RunSourceMode, WorkspaceSettings};
use crate::fabric::monitoring::{self, SearchRequest};
use crate::fabric::run_detail::{DetailRequest, SessionDepth, fetch_run_detail};
use crate::fabric::{
    self, ApplicationAddress, Batch, Database, ErrorKind, FabricClient, Item, ListedWorkspace,
};
use crate::model::{
    Diagnostic, Interval, PipelineId, Run, RunDetail, RunSource, Seconds, Session, WorkspaceId,
};

/// The maximum number of pipelines whose job instances and schedules are listed.
const SAMPLE_SIZE: usize = 5;
/// The note of a source that `sources` in the config turns off.
const DISABLED_NOTE: &str = "disabled";

pub const SOURCES: [&str; 6] =
    ["pipelines", "runs", "schedules", "activities", "spark", "warehouse"];

pub struct WorkspaceCheck {
    pub workspace: ListedWorkspace,
    /// `None` if the pipelines could not be listed.
    pub pipelines: Option<Vec<Item<PipelineId>>>,
    /// One for each of [`SOURCES`].
    pub results: [CheckResult; SOURCES.len()],
    pub demand: WorkspaceDemand,
}

pub struct WorkspaceChecker<'a> {
    pub client: &'a FabricClient,
    pub config: &'a Config,
    /// The workspaces that may host a monitoring database.
    pub visible_workspaces: &'a [ListedWorkspace],
}

/// A sample of a workspace's runs, and the result of fetching it.
struct RunSample {
    result: CheckResult,
    runs: Vec<Run>,
    runs_per_day: f64,
    database: Option<Database>,
}

impl WorkspaceChecker<'_> {
    pub async fn check_workspace(
        &self,
        workspace: &ListedWorkspace,
        settings: &WorkspaceSettings,
    ) -> WorkspaceCheck {
        let id = workspace.id;
        let listing = self.client.list_pipelines(id).await;
        let mut results = SOURCES.map(|_| CheckResult::skipped(""));
        let mut demand = WorkspaceDemand::default();
        results[0] = CheckResult::from_batch(&listing);
        let pipelines = listing.ok().map(|listing| listing.items);
        if let Some(pipelines) = &pipelines {
            let sample = self.check_runs(workspace, settings, pipelines).await;
            let latest_run = (sample.runs.iter())
                .filter(|run| {
                    run.status.is_measured()
                        && pipelines.iter().any(|pipeline| pipeline.id == run.pipeline)
                })
                .max_by_key(|run| run.end);
            let (activities, detail) = self.check_activities(id, latest_run).await;
            demand = WorkspaceDemand::new(sample.runs_per_day, sample.database.is_some(), &detail);
            // A workspace of reports may have no capacity, in which case every Spark call fails.
            let max_spark_severity =
                if pipelines.is_empty() { Severity::Warning } else { Severity::Failure };
            results = [
                results[0].clone().with_note(pipelines.len()),
                sample.result,
                self.check_schedules(id, pipelines, sample.database.is_some()).await,
                activities,
                self.check_spark(id, detail).await.limit_severity(max_spark_severity),
                self.check_warehouse(id, sample.database.as_ref()).await,
            ];
        }
        WorkspaceCheck { workspace: workspace.clone(), pipelines, results, demand }
    }

    async fn check_runs(
        &self,
        workspace: &ListedWorkspace,
        settings: &WorkspaceSettings,
        pipelines: &[Item<PipelineId>],
    ) -> RunSample {
        if settings.source == RunSourceMode::Rest {
            return self.sample_job_instances(workspace.id, pipelines).await;
        }
        match self.sample_job_events(workspace, settings).await {
            Ok((mut sample, latest_runs)) => {
                // Deadlines, and runs from before monitoring was enabled, also need job instances.
                let now = self.client.now();
                let selected_pipelines = latest_runs.select_pipelines(pipelines, SAMPLE_SIZE, now);
                let rest_sample =
                    self.sample_job_instances(workspace.id, &selected_pipelines).await;
                let has_deadline = (self.config.deadlines.iter())
                    .any(|deadline| deadline.workspace.matches(workspace.id.0, &workspace.name));
                let max_severity = if has_deadline { Severity::Failure } else { Severity::Warning };
                let can_fall_back = settings.source == RunSourceMode::Auto;
                let severity = if can_fall_back { Severity::Warning } else { Severity::Failure };
                if let Some(outage) = latest_runs.find_outage(&rest_sample.runs, severity, now) {
                    sample.result = sample.result.merge_by_severity(outage);
                }
                sample.runs.extend(rest_sample.runs);
                let result = sample
                    .result
                    .merge_by_severity(rest_sample.result.limit_severity(max_severity));
                RunSample { result: result.with_note(RunSource::Monitoring), ..sample }
            }
            Err(diagnostic) if settings.source == RunSourceMode::Monitoring => {
                let result = CheckResult::from_diagnostic(Severity::Failure, diagnostic)
                    .with_note(RunSource::Monitoring);
                RunSample { result, runs: Vec::new(), runs_per_day: 0.0, database: None }
            }
            Err(Diagnostic { cause, remedy }) => {
                let mut sample = self.sample_job_instances(workspace.id, pipelines).await;
                let cause =
                    format!("{cause}, so job instances are read instead, which takes more calls");
                sample.result.diagnostic.get_or_insert(Diagnostic { cause, remedy });
                sample
            }
        }
    }

    async fn sample_job_events(
        &self,
        workspace: &ListedWorkspace,
        settings: &WorkspaceSettings,
    ) -> Result<(RunSample, LatestRuns), Diagnostic> {
        let database = match &settings.monitoring {
            Some(configured_database) => Database::from(configured_database),
            None => {
                let request = SearchRequest::new(workspace.id, &workspace.name);
                let hosts = self.visible_workspaces.iter().map(|host| host.id);
                let database =
                    self.client.database_resolver().resolve_database(request, hosts).await;
                database
                    .map_err(|error| error.to_diagnostic())?
                    .ok_or_else(monitoring::build_not_found_diagnostic)?
            }
        };
        let query_events = |period| {
            self.client.query_job_events(
                &database,
                workspace.id,
                Interval::from_start(self.client.now() - period),
            )
        };
        let (events, periods_per_day) = match query_events(Seconds::from_days(1)).await {
            Err(error) if error.kind() == ErrorKind::TooLarge => {
                (query_events(Seconds::from_minutes(10)).await, 144.0)
            }
            events => (events, 1.0),
        };
        let result = CheckResult::from_batch(&events);
        let runs = events
            .map_err(|error| error.to_diagnostic())?
            .items
            .iter()
            .map(|event| event.run)
            .collect_vec();
        let runs_per_day = runs.iter().map(|run| run.id).unique().count() as f64 * periods_per_day;
        let latest_runs = LatestRuns::load_runs(self.client, &database, workspace.id, &runs).await;
        Ok((RunSample { result, runs, runs_per_day, database: Some(database) }, latest_runs))
    }

    async fn sample_job_instances(
        &self,
        workspace: WorkspaceId,
        pipelines: &[Item<PipelineId>],
    ) -> RunSample {
        let sampled_pipelines = sample_pipelines(pipelines).collect_vec();
        let mut sample = RunSample {
            result: CheckResult::ok(""),
            runs: Vec::new(),
            runs_per_day: 0.0,
            database: None,
        };
        for pipeline in &sampled_pipelines {
            let listing = self.client.list_job_instances(workspace, pipeline.id).await;
            sample.result = sample.result.merge_by_severity(CheckResult::from_batch(&listing));
            let Ok(Batch { items, .. }) = listing else { break };
            let weight = pipelines.len() as f64 / sampled_pipelines.len() as f64;
            sample.runs_per_day +=
                demand::estimate_runs_per_day(&items, self.client.now()) * weight;
            sample.runs.extend(items);
        }
        RunSample { result: sample.result.with_note(RunSource::Rest), ..sample }
    }

    /// With monitoring, runs are read without schedules. Deadline schedules are checked separately.
    async fn check_schedules(
        &self,
        workspace: WorkspaceId,
        pipelines: &[Item<PipelineId>],
        uses_monitoring: bool,
    ) -> CheckResult {
        let (mut result, mut unreadable_names) = (CheckResult::skipped(""), Vec::new());
        for pipeline in sample_pipelines(pipelines) {
            match self.client.list_schedules(workspace, pipeline.id).await {
                Ok(Batch { unreadable_count: 0, .. }) => result = CheckResult::ok(""),
                Ok(_) => unreadable_names.push(format!("\"{}\"", pipeline.name)),
                Err(error) => {
                    result = CheckResult::from_error(&error);
                    break;
                }
            }
        }
        if !unreadable_names.is_empty() {
            result = result.merge_by_severity(CheckResult::new(
                Severity::Warning,
                format!(
                    "The schedule of {} has an unsupported type, such as the portal's \
                     interval-based schedule",
                    unreadable_names.join(", ")
                ),
                "Its deadlines need `by` and `starts`, and its start delay needs workspace monitoring",
            ));
        }
        result.limit_severity(if uses_monitoring { Severity::Warning } else { Severity::Failure })
    }

    async fn check_activities(
        &self,
        workspace: WorkspaceId,
        run: Option<&Run>,
    ) -> (CheckResult, RunDetail) {
        let Some((run, period)) = run.and_then(|run| Some((run, run.interval()?))) else {
            return (CheckResult::skipped("no finished run"), RunDetail::default());
        };
        let request = DetailRequest::new(workspace, run.id, period);
        let response = fetch_run_detail(self.client, request).await.map(|fetch_result| Batch {
            items: fetch_result.detail.activities,
            unreadable_count: fetch_result.unreadable_count,
        });
        let result = match &response {
            Ok(Batch { items, unreadable_count: 0 }) if items.is_empty() => {
                build_missing_activities_warning(run)
            }
            Err(error) if error.kind() == ErrorKind::NotFound => {
                build_missing_activities_warning(run)
            }
            response => CheckResult::from_batch(response),
        };
        let activities = response.map_or_default(|response| response.items);
        (result, RunDetail { activities, ..RunDetail::default() })
    }

    /// Checks the session list, then the history of one session, preferably from `detail`.
    /// `sources.spark_sessions` disables only the list: the daemon always reads a run's sessions.
    async fn check_spark(&self, workspace: WorkspaceId, mut detail: RunDetail) -> CheckResult {
        let (list_result, sessions) = if self.config.sources.spark_sessions {
            let batch = self.client.list_first_session_page(workspace).await;
            (CheckResult::from_batch(&batch), batch.map_or_default(|batch| batch.items))
        } else {
            (CheckResult::skipped(DISABLED_NOTE), Vec::new())
        };
        detail.activities.retain(|activity| {
            activity.spark_output().is_some_and(|output| output.session.is_some())
        });
        detail.activities.truncate(1);
        let (result, error) = if detail.activities.is_empty() {
            let ended_sessions =
                sessions.iter().filter(|session| session.ended && session.application_id.is_some());
            let latest_session = ended_sessions.max_by_key(|session| session.end);
            (list_result, self.check_history_server(latest_session).await.err())
        } else {
            let request =
                DetailRequest::from_detail(workspace, detail).with_sessions(SessionDepth::Usage);
            let response = fetch_run_detail(self.client, request).await;
            let error = response.map_or_else(Some, |fetch_result| fetch_result.session_error);
            (list_result.merge_by_severity(CheckResult::ok("")), error)
        };
        let error = error.filter(|error| error.kind() != ErrorKind::NotFound);
        error.iter().map(CheckResult::from_error).fold(result, CheckResult::merge_by_severity)
    }

    async fn check_history_server(&self, session: Option<&Session>) -> fabric::Result<()> {
        if let Some(Session { id: session, item: Some(item), application_id: Some(id), .. }) =
            session
        {
            self.client
                .get_application(ApplicationAddress { item: *item, session: *session, id })
                .await?;
        }
        Ok(())
    }

    async fn check_warehouse(
        &self,
        workspace: WorkspaceId,
        database: Option<&Database>,
    ) -> CheckResult {
        if !self.config.sources.warehouse {
            return CheckResult::skipped(DISABLED_NOTE);
        }
        let Some(database) = database else { return CheckResult::skipped("") };
        let period = Interval::from_start(self.client.now() - Seconds::from_hours(1));
        match self.client.query_warehouse_executions(database, workspace, period).await {
            Err(error) if error.kind() == ErrorKind::MissingTable => {
                CheckResult::from_diagnostic(Severity::Skipped, error.to_diagnostic())
                    .with_note("no table")
            }
            response => CheckResult::from_batch(&response).limit_severity(Severity::Warning),
        }
    }
}

/// Returns up to [`SAMPLE_SIZE`] evenly spaced `pipelines`.
fn sample_pipelines(pipelines: &[Item<PipelineId>]) -> impl Iterator<Item = &Item<PipelineId>> {
    pipelines.iter().step_by(pipelines.len().div_ceil(SAMPLE_SIZE).max(1))
}

fn build_missing_activities_warning(run: &Run) -> CheckResult {
    CheckResult::new(
        Severity::Warning,
        format!("Fabric returned no activities for run {}, the latest in the sample", run.id),
        "They may have expired or not be available yet. Run a pipeline, then run `check` again",
    )
}
