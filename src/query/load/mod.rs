//! Loads the [`RunData`] of one run from the ledger, from Fabric or from saved responses.

mod detector;
mod evidence;
mod fabric;
mod files;
mod ledger;
mod locate;

use std::sync::Arc;

pub use detector::DetectorSource;
pub use fabric::FabricSource;
pub use files::{parse_saved_file, parse_saved_files};
pub(super) use ledger::load_baseline;
pub use locate::{LocateError, LocatedRun, RunTarget, locate_run};

use super::RunData;
use crate::alerting::AlertSnapshot;
use crate::config::Config;
use crate::fabric::SavedResponseError;
use crate::ledger::Ledger;
use crate::model::RunId;

pub enum RunDataSource<'a> {
    Ledger {
        ledger: &'a Ledger,
        run: RunId,
        /// The exporter's latest alert snapshot. If `None`, the detector's state is computed from
        /// the ledger.
        snapshot: Option<Arc<AlertSnapshot>>,
    },
    Fabric(FabricSource<'a>),
    /// The contents of files with the `queryactivityruns` responses of one run.
    Files(&'a [Vec<u8>]),
}

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the ledger has no run {0}")]
    RunNotStored(RunId),
    #[error(transparent)]
    Ledger(#[from] crate::ledger::Error),
    #[error("loading the run failed")]
    Task(#[from] tokio::task::JoinError),
    #[error(transparent)]
    Locate(#[from] LocateError),
    #[error("cannot read the run's activities")]
    Activities(#[source] crate::fabric::Error),
    #[error(transparent)]
    Files(#[from] SavedResponseError),
}

/// Loads a run with its baseline, evidence and child runs, as far as `source` has them. Missing
/// optional data is described in [`RunData::notes`] and is not an error.
pub async fn load_run_data(
    source: RunDataSource<'_>,
    config: &Arc<Config>,
) -> Result<RunData, LoadError> {
    match source {
        RunDataSource::Ledger { ledger, run, snapshot } => {
            let (ledger, config) = (ledger.clone(), Arc::clone(config));
            let read_run = move || {
                let detector = DetectorSource::from_snapshot(snapshot.as_deref());
                ledger.read_blocking(|transaction| {
                    ledger::load_run(transaction, &config, detector, run, 0)
                })
            };
            tokio::task::spawn_blocking(read_run).await??.ok_or(LoadError::RunNotStored(run))
        }
        RunDataSource::Fabric(source) => {
            let located_run = locate_run(source.client, config, source.target).await?;
            source.fetch_run(config, &located_run).await.map_err(LoadError::Activities)
        }
        RunDataSource::Files(files) => {
            Ok(RunData { detail: parse_saved_files(files)?, ..RunData::default() })
        }
    }
}
