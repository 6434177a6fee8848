//! Loads data for pages and commands, and builds their view models.
//!
//! A view model is plain data, and its serialised form is the public JSON: durations are in
//! seconds, and unknown values are null.

mod load;
pub mod overview;
mod pipeline;
mod pipeline_index;
mod report;
pub mod run;
mod run_data;

use serde::Serialize;

pub use crate::fabric::SavedResponseError;
pub use load::{
    DetectorSource, FabricSource, LoadError, LocateError, LocatedRun, RunDataSource, RunTarget,
    load_run_data, locate_run, parse_saved_file, parse_saved_files,
};
pub use pipeline::{ActivityTrend, PipelineView, RunBar};
pub use pipeline_index::{NoMatchError, PipelineIndex};
pub use report::{DayRow, RankingRow, Report};
pub use run::RunView;
pub use run_data::{NamedId, RunData};

use crate::analysis::baseline::Baseline;
use crate::model::{Interval, Layers, Seconds};

/// The medians of a pipeline's earlier completed runs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct BaselineView {
    /// The number of baseline runs.
    pub runs: usize,
    /// From the first baseline run to the last.
    pub period: Option<Interval>,
    /// The start of a lasting slowdown. The baseline then covers only runs before it.
    pub slower_since: Option<jiff::Timestamp>,
    /// Whether a regression is open, so that `slower_since` and the median of each regressed
    /// measure are the detector's.
    pub from_detector: bool,
    /// The median duration.
    pub duration_seconds: Option<Seconds>,
    /// The median of each layer. They need not sum to `duration_seconds`.
    pub layers: Layers,
}

impl BaselineView {
    /// Returns `None` if `baseline` has too few runs for any median.
    fn new(baseline: &Baseline) -> Option<Self> {
        (baseline.duration.is_some() || baseline.has_detail()).then(|| Self {
            runs: baseline.run_count,
            period: baseline.period,
            slower_since: baseline.slower_since,
            from_detector: baseline.is_from_detector,
            duration_seconds: baseline.duration.map(|statistics| statistics.median),
            layers: baseline.get_layer_medians(),
        })
    }
}
