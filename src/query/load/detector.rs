//! The open regressions of a pipeline. While one is open, its baseline and start time replace
//! those that a view would compute, so that views and alerts show the same values.

use itertools::Itertools;
use strum::IntoEnumIterator;

use crate::alerting::{AlertSnapshot, Regressions, load_regressions};
use crate::analysis::baseline::{OpenRegression, is_eligible_run};
use crate::analysis::regression::{Detector, Measure, Sample};
use crate::ledger::{ReadTransaction, Result};
use crate::model::policy::PipelineSettings;
use crate::model::{PipelineKey, Run};

/// Where a view of stored runs gets the regression detector's state.
#[derive(Clone, Copy)]
pub enum DetectorSource<'a> {
    /// The snapshot that `/metrics` is built from.
    Snapshot(&'a AlertSnapshot),
    /// The detector's checkpoint and the runs in the ledger.
    Ledger,
}

impl<'a> DetectorSource<'a> {
    /// Uses `snapshot` if there is one, and otherwise the ledger.
    pub fn from_snapshot(snapshot: Option<&'a AlertSnapshot>) -> Self {
        snapshot.map_or(Self::Ledger, Self::Snapshot)
    }

    pub(in crate::query) fn list_open_regressions(
        self,
        transaction: &ReadTransaction,
        key: PipelineKey,
        settings: &PipelineSettings,
    ) -> Result<Vec<OpenRegression>> {
        Ok(match self {
            Self::Snapshot(snapshot) => snapshot
                .regressions
                .get(&key)
                .map_or_default(|status| select_open_regressions(status)),
            Self::Ledger => select_open_regressions(&load_regressions(transaction, key, settings)?),
        })
    }
}

fn select_open_regressions(regressions: &Regressions) -> Vec<OpenRegression> {
    let open_regressions = regressions.measures.iter().filter_map(|status| {
        let since = status.open.as_ref()?.episode.since;
        Some(OpenRegression {
            measure: status.measure,
            since,
            baseline_median: status.baseline?.p50,
        })
    });
    open_regressions.collect()
}

/// Runs the detector over `runs`. They have no activities, so only `duration` and `start_delay`
/// can regress.
pub(super) fn detect_regressions(runs: &[Run], settings: &PipelineSettings) -> Vec<OpenRegression> {
    let samples = (runs.iter().filter(|run| is_eligible_run(run, settings)))
        .sorted_by_key(|run| (run.end, run.id))
        .filter_map(|run| Sample::new(run, None))
        .collect_vec();
    let mut detector = Detector::default();
    for (index, sample) in samples.iter().enumerate() {
        detector.add_sample(sample, &samples[..index]);
    }
    let open_regressions = Measure::iter().filter_map(|measure| {
        let summary = detector.summarise_measure(measure)?;
        Some(OpenRegression {
            measure,
            since: summary.open?.since,
            baseline_median: summary.baseline?.p50,
        })
    });
    open_regressions.collect()
}
