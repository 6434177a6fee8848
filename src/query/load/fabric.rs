//! Fetches a run from Fabric, for runs that the ledger does not have.
//!
//! Only the run's own activities are required. Any other failed request becomes a note.

use std::collections::HashSet;

use futures_util::{StreamExt, stream};
use itertools::Itertools;

use super::detector::detect_regressions;
use super::ledger::describe_detector_error;
use super::{DetectorSource, LocatedRun, RunTarget};
use crate::analysis::baseline::{Baseline, BaselineRuns, OpenRegression};
use crate::analysis::breakdown::summarise_run;
use crate::analysis::schedule::{ScheduleMatch, match_scheduled_times};
use crate::config::Config;
use crate::fabric::run_detail::{DetailRequest, SessionDepth, fetch_run_detail};
use crate::fabric::{self, FabricClient};
use crate::ledger::{self, Ledger};
use crate::model::policy::PipelineSettings;
use crate::model::{Interval, PipelineId, Run, RunDetail, Schedules, Trigger, WorkspaceId};
use crate::query::{NamedId, RunData};

/// The approximate number of requests spent on baseline runs: one minute of the default quota.
const BASELINE_REQUEST_BUDGET: usize = 120;
const MIN_BASELINE_RUNS: usize = 3;
const MAX_BASELINE_RUNS: usize = 10;
const ROWS_PER_PAGE: usize = 100;
/// One request each for the session, its application and its jobs.
const REQUESTS_PER_SESSION: usize = 3;
/// The maximum number of baseline runs fetched concurrently.
const MAX_CONCURRENCY: usize = 3;

pub struct FabricSource<'a> {
    pub client: &'a FabricClient,
    pub target: &'a RunTarget,
    /// The number of baseline runs whose detail is fetched. `None` fits it to the request budget.
    pub baseline_run_count: Option<usize>,
    /// A ledger that an exporter is updating. If it has the pipeline, its detector state is used;
    /// otherwise the detector runs over the runs that Fabric lists.
    pub ledger: Option<&'a Ledger>,
    /// Called with a description of each step.
    pub on_progress: &'a (dyn Fn(&str) + Sync),
}

impl FabricSource<'_> {
    pub(super) async fn fetch_run(
        &self,
        config: &Config,
        located_run: &LocatedRun,
    ) -> fabric::Result<RunData> {
        let LocatedRun { workspace, pipeline, run } = located_run;
        let mut run_data = RunData {
            id: Some(run.id),
            workspace: Some(NamedId { id: workspace.id, name: Some(workspace.name.clone()) }),
            pipeline: Some(NamedId { id: pipeline.id, name: Some(pipeline.name.clone()) }),
            ..RunData::default()
        };
        (self.on_progress)("Fetching the run's activities and Spark sessions");
        run_data.detail =
            self.fetch_detail(workspace.id, run, SessionDepth::Usage, &mut run_data.notes).await?;

        (self.on_progress)("Fetching the pipeline's runs and schedules");
        let history = self.fetch_history(located_run, &mut run_data.notes).await;
        let listed_run = history.iter().find(|candidate| candidate.id == run.id);
        let mut run =
            Run { scheduled: listed_run.and_then(|listed_run| listed_run.scheduled), ..*run };
        self.fetch_evidence(config, workspace, &mut run, &mut run_data).await;

        let settings = config.resolve_pipeline_settings_by_name(
            (workspace.id, &workspace.name),
            (pipeline.id, &pipeline.name),
        );
        let stored_regressions =
            self.load_stored_regressions(pipeline.id, &settings).unwrap_or_else(|error| {
                run_data.notes.push(describe_detector_error(&error));
                None
            });
        let regressions =
            stored_regressions.unwrap_or_else(|| detect_regressions(&history, &settings));
        let selected_runs = BaselineRuns::select_for_run(&run, &history, &settings, &regressions);
        let baseline_runs =
            self.fetch_baseline_runs(workspace.id, &selected_runs, &run_data.detail).await;
        let rates = &config.cost;
        let summaries = baseline_runs
            .iter()
            .map(|(run, detail)| summarise_run(Some(run), detail, rates))
            .collect_vec();
        run_data.context.baseline = Baseline::new(&selected_runs, &summaries);
        run_data.context.adjacent_runs = history;
        run_data.run = Some(run);

        let baseline_details = baseline_runs.iter().map(|(_, detail)| detail).collect_vec();
        let Ok(()) =
            run_data.load_children(&baseline_details, 0, rates, &mut |_, _| Ok::<_, !>(None));
        Ok(run_data)
    }

    /// Returns `None` if there is no ledger, or if it does not have `pipeline`.
    fn load_stored_regressions(
        &self,
        pipeline: PipelineId,
        settings: &PipelineSettings,
    ) -> ledger::Result<Option<Vec<OpenRegression>>> {
        let Some(ledger) = self.ledger else { return Ok(None) };
        ledger.read_blocking(|transaction| {
            let Some(stored_pipeline) = transaction.find_pipeline_by_id(pipeline)? else {
                return Ok(None);
            };
            DetectorSource::Ledger
                .list_open_regressions(transaction, stored_pipeline.key, settings)
                .map(Some)
        })
    }

    /// Fetches the activities, sessions and child runs of `run`. If any activity row is unreadable,
    /// the result is empty, because a partial list would give wrong durations.
    async fn fetch_detail(
        &self,
        workspace: WorkspaceId,
        run: &Run,
        depth: SessionDepth,
        notes: &mut Vec<String>,
    ) -> fabric::Result<RunDetail> {
        let Some(start) = run.start else { return Ok(RunDetail::default()) };
        let period = run.interval().unwrap_or(Interval::from_start(start));
        let provisional_at = (!run.status.is_terminal()).then(|| self.client.now());
        let request = DetailRequest::new(workspace, run.id, period)
            .with_sessions(depth)
            .with_children(HashSet::new());
        let fetch_result = fetch_run_detail(self.client, request).await?;
        if fetch_result.unreadable_count > 0 {
            notes.push(format!(
                "{} of the run's activity rows could not be read.",
                fetch_result.unreadable_count
            ));
            return Ok(RunDetail::default());
        }
        if fetch_result.detail.activities.is_empty() {
            notes.push(
                "Fabric lists no activities for this run: none has started, or they have expired."
                    .into(),
            );
        }
        notes.extend(
            fetch_result.session_error.map(|error| describe_error("Some Spark sessions", &error)),
        );
        let permanent_errors = fetch_result.permanent_child_errors.iter().map(|(_, error)| error);
        let child_error = fetch_result.child_error.iter().chain(permanent_errors).next();
        notes.extend(child_error.map(|error| describe_error("Some child runs", error)));
        Ok(RunDetail { provisional_at, ..fetch_result.detail })
    }

    /// Fetches the pipeline's runs, with scheduled times where the schedules determine them.
    async fn fetch_history(&self, located_run: &LocatedRun, notes: &mut Vec<String>) -> Vec<Run> {
        let (workspace, pipeline) = (located_run.workspace.id, located_run.pipeline.id);
        let mut runs = match self.client.list_job_instances(workspace, pipeline).await {
            Ok(listing) => listing.items,
            Err(error) => {
                notes.push(describe_error("The pipeline's run history", &error));
                return Vec::new();
            }
        };
        runs.retain(|run| run.id != located_run.run.id);
        runs.push(located_run.run);
        runs.sort_by_key(|run| run.start);
        if located_run.run.trigger != Trigger::Scheduled {
            return runs;
        }

        match self.client.list_schedules(workspace, pipeline).await {
            Ok(listing) => {
                let schedules = Schedules {
                    list: listing.items,
                    partial: listing.unreadable_count > 0,
                    read_at: self.client.now(),
                    changed_at: None,
                };
                assign_scheduled_times(&mut runs, &schedules);
            }
            Err(error) => notes.push(describe_error("The pipeline's schedules", &error)),
        }
        runs
    }

    /// Fetches the detail of the latest `selected_runs`, and omits those without activities. The
    /// size of `requested_detail` determines how many runs fit in the request budget.
    async fn fetch_baseline_runs(
        &self,
        workspace: WorkspaceId,
        selected_runs: &BaselineRuns,
        requested_detail: &RunDetail,
    ) -> Vec<(Run, RunDetail)> {
        if requested_detail.activities.is_empty() {
            return Vec::new();
        }
        let default_count = (BASELINE_REQUEST_BUDGET / estimate_request_count(requested_detail))
            .clamp(MIN_BASELINE_RUNS, MAX_BASELINE_RUNS);
        let max_count = self.baseline_run_count.unwrap_or(default_count);
        let runs = selected_runs.runs.iter().rev().take(max_count).copied().collect_vec();
        let run_count = runs.len();
        let report_progress = |fetched_count: usize| {
            (self.on_progress)(&format!("Fetching baseline runs: {fetched_count} of {run_count}"));
        };
        let mut results = stream::iter(runs)
            .map(|run| async move {
                (
                    run,
                    self.fetch_detail(workspace, &run, SessionDepth::Timing, &mut Vec::new()).await,
                )
            })
            .buffered(MAX_CONCURRENCY)
            .enumerate();
        let mut baseline_runs = Vec::new();
        report_progress(0);
        while let Some((index, (run, result))) = results.next().await {
            report_progress(index + 1);
            let detail = result.ok().filter(|detail| !detail.activities.is_empty());
            baseline_runs.extend(detail.map(|detail| (run, detail)));
        }
        baseline_runs
    }
}

/// `runs` must be sorted by start time.
fn assign_scheduled_times(runs: &mut [Run], schedules: &Schedules) {
    let is_scheduled = |run: &&mut Run| run.trigger == Trigger::Scheduled && run.start.is_some();
    let scheduled_runs = runs.iter_mut().filter(is_scheduled).collect_vec();
    let starts = scheduled_runs.iter().filter_map(|run| run.start).collect_vec();
    for (run, schedule_match) in
        scheduled_runs.into_iter().zip(match_scheduled_times(schedules, &starts))
    {
        if let ScheduleMatch::At(due_at) = schedule_match {
            run.scheduled = Some(due_at);
        }
    }
}

/// Estimates the number of requests that fetch a run of the size of `detail`.
fn estimate_request_count(detail: &RunDetail) -> usize {
    let child_request_count: usize =
        detail.children.iter().map(|child| estimate_request_count(&child.detail)).sum();
    1 + detail.activities.len() / ROWS_PER_PAGE
        + detail.sessions.len() * REQUESTS_PER_SESSION
        + child_request_count
}

pub(super) fn describe_error(subject: &str, error: &fabric::Error) -> String {
    format!("{subject} could not be read: {}.", error.to_diagnostic().cause.trim_end_matches('.'))
}
