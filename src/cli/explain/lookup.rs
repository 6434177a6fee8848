//! Chooses between the ledger and Fabric for the requested run.

use std::sync::Arc;

use anyhow::{Context as _, anyhow, bail};
use itertools::Itertools;

use super::Source;
use crate::cli::Context;
use crate::cli::terminal::Spinner;
use crate::config::Config;
use crate::fabric::{ClientConfig, FabricClient};
use crate::ledger::{self, Ledger, ReadTransaction};
use crate::model::policy::Pattern;
use crate::model::{PipelineKey, RunId, RunStatus};
use crate::query::{
    FabricSource, LoadError, LocateError, PipelineIndex, RunData, RunDataSource, RunTarget,
    load_run_data,
};

/// The number of recent runs that are searched for one that was not skipped.
const LATEST_RUN_SEARCH_LIMIT: u32 = 200;

pub(super) struct RunLookup<'a> {
    pub context: &'a Context,
    pub config: &'a Arc<Config>,
    pub baseline_run_count: Option<usize>,
}

enum LedgerResult {
    /// Fabric has nothing to add.
    Complete(RunData),
    /// The run lacks activities, or may no longer be the pipeline's latest.
    Partial(RunData),
    /// The ledger does not have the run, for this reason.
    Absent(anyhow::Error),
}

impl RunLookup<'_> {
    pub async fn find_run(&self, target: &RunTarget, source: Source) -> anyhow::Result<RunData> {
        if source == Source::Fabric {
            return self.load_from_fabric(target, None).await;
        }
        let (result, current_ledger) = match self.context.open_ledger(self.config) {
            Err(ledger::Error::NotFound(file)) => {
                (LedgerResult::Absent(anyhow!("there is no ledger at {}", file.display())), None)
            }
            open_result => {
                let ledger = open_result?;
                let is_current = self.is_current(&ledger)?;
                let result = self.load_from_ledger(&ledger, target, is_current).await?;
                (result, is_current.then_some(ledger))
            }
        };
        let ledger = current_ledger.as_ref();
        match (result, source) {
            (LedgerResult::Complete(run_data), _)
            | (LedgerResult::Partial(run_data), Source::Ledger) => Ok(run_data),
            (LedgerResult::Absent(reason), Source::Ledger) => Err(reason),
            (LedgerResult::Absent(reason), _) => {
                self.load_from_fabric(target, ledger).await.map_err(|error| {
                    match error.downcast_ref() {
                        // If Fabric is unreachable, the ledger's reason is the more useful one.
                        Some(LocateError::Fabric(_)) | None => {
                            error.context(format!("{reason:#}; asking Fabric failed too"))
                        }
                        Some(_) => error,
                    }
                })
            }
            (LedgerResult::Partial(stored_data), _) => {
                Ok(self.update_from_fabric(stored_data, target, ledger).await)
            }
        }
    }

    /// Whether an exporter is updating `ledger`: it lists the workspaces every `poll.discovery`.
    fn is_current(&self, ledger: &Ledger) -> ledger::Result<bool> {
        let cutoff = self.context.clock().now() - self.config.poll.discovery.mul_f64(2.0);
        let listed_at =
            ledger.read_blocking(|transaction| transaction.get_workspace_listing_time())?;
        Ok(listed_at.is_some_and(|listed_at| listed_at > cutoff))
    }

    /// Merges `stored` with Fabric's data. Returns `stored` with a note if Fabric fails.
    async fn update_from_fabric(
        &self,
        mut stored_data: RunData,
        target: &RunTarget,
        ledger: Option<&Ledger>,
    ) -> RunData {
        let resolved_target = RunTarget {
            workspace: stored_data.workspace.as_ref().map(|workspace| workspace.id.to_string()),
            pipeline: stored_data.pipeline.as_ref().map(|pipeline| pipeline.id.to_string()),
            run: target.run,
        };
        match self.load_from_fabric(&resolved_target, ledger).await {
            Ok(fetched_data) if fetched_data.id != stored_data.id => fetched_data,
            Ok(fetched_data) if fetched_data.detail.activities.is_empty() => stored_data,
            Ok(mut fetched_data) => {
                // The ledger's history is longer than Fabric's list of runs.
                if stored_data.context.baseline.has_detail() {
                    fetched_data.context.baseline = stored_data.context.baseline;
                }
                fetched_data.run = stored_data
                    .run
                    .zip(fetched_data.run)
                    .map(|(stored_run, fetched_run)| stored_run.merge(fetched_run));
                fetched_data
            }
            Err(error) => {
                stored_data
                    .notes
                    .push(format!("Showing the ledger's data. Asking Fabric failed: {error:#}"));
                stored_data
            }
        }
    }

    async fn load_from_fabric(
        &self,
        target: &RunTarget,
        ledger: Option<&Ledger>,
    ) -> anyhow::Result<RunData> {
        let spinner = Spinner::start("Searching Fabric for the run");
        let client =
            FabricClient::new(ClientConfig::from_config(self.config), self.context.clock())?;
        let source = FabricSource {
            client: &client,
            target,
            baseline_run_count: self.baseline_run_count,
            ledger,
            on_progress: &|message| spinner.set_message(message),
        };
        match load_run_data(RunDataSource::Fabric(source), self.config).await {
            Err(LoadError::Locate(error)) => Err(error.into()),
            result => Ok(result?),
        }
    }

    async fn load_from_ledger(
        &self,
        ledger: &Ledger,
        target: &RunTarget,
        is_current: bool,
    ) -> anyhow::Result<LedgerResult> {
        let run = match (target.run, &target.pipeline) {
            (Some(run), _) => run,
            (None, Some(name)) => {
                match ledger.read_blocking(|transaction| {
                    find_latest_run(transaction, target.workspace.as_deref(), name)
                })? {
                    Ok(run) => run,
                    Err(reason) => return Ok(LedgerResult::Absent(reason)),
                }
            }
            (None, None) => bail!(LocateError::EmptyTarget),
        };
        let source = RunDataSource::Ledger { ledger, run, snapshot: None };
        let run_data = match load_run_data(source, self.config).await {
            Err(error @ LoadError::RunNotStored(_)) => {
                return Ok(LedgerResult::Absent(error.into()));
            }
            Err(LoadError::Ledger(error)) => bail!(error),
            result => result?,
        };
        let is_skipped = run_data.run.is_some_and(|run| run.status == RunStatus::Deduped);
        let has_detail = !run_data.detail.activities.is_empty() || is_skipped;
        let is_final = target.run.is_some() && run_data.detail.provisional_at.is_none();
        Ok(if has_detail && (is_current || is_final) {
            LedgerResult::Complete(run_data)
        } else {
            LedgerResult::Partial(run_data)
        })
    }
}

/// Finds the latest run of the one pipeline that matches `workspace` and `name`. The outer error
/// is fatal; after the inner error, Fabric may still have the run.
fn find_latest_run(
    transaction: &ReadTransaction,
    workspace: Option<&str>,
    name: &str,
) -> anyhow::Result<anyhow::Result<RunId>> {
    let workspace = workspace.map_or_default(Pattern::new);
    let index = PipelineIndex::from_ledger(transaction)?;
    let mut matches = match index.select_pipelines(&workspace, &Pattern::new(name)) {
        Ok(matches) => matches,
        Err(error) => return Ok(Err(error.into())),
    };
    if matches.iter().any(|(_, pipeline)| pipeline.deleted_at.is_none()) {
        matches.retain(|(_, pipeline)| pipeline.deleted_at.is_none());
    }
    match matches.as_slice() {
        [] => Ok(Err(anyhow!("the ledger has no pipelines yet"))),
        [(_, pipeline)] => Ok(find_last_started_run(transaction, pipeline.key)?
            .with_context(|| format!("the ledger has no run of {:?}", pipeline.name))),
        ambiguous_matches => {
            let names = ambiguous_matches
                .iter()
                .map(|(workspace, pipeline)| format!("{}/{}", workspace.name, pipeline.name));
            bail!(LocateError::AmbiguousPipeline(names.take(10).collect_vec()))
        }
    }
}

fn find_last_started_run(
    transaction: &ReadTransaction,
    key: PipelineKey,
) -> ledger::Result<Option<RunId>> {
    let runs = transaction.list_runs_before(key, jiff::Timestamp::MAX, LATEST_RUN_SEARCH_LIMIT)?;
    let has_started = |status| !matches!(status, RunStatus::NotStarted | RunStatus::Deduped);
    Ok(runs
        .into_iter()
        .find(|stored_run| has_started(stored_run.run.status))
        .map(|stored_run| stored_run.run.id))
}
