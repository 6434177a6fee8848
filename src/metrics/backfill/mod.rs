//! Exports the runs from before counting began as counters and histograms with timestamps.

mod points;
mod spool;
mod timeline;

use std::collections::BTreeMap;
use std::io::{self, Write};

use itertools::Itertools;
use jiff::Timestamp;

use super::sample::Labels;
use crate::analysis::run_metrics;
use crate::ledger::{self, ReadTransaction, SeriesKey};
use crate::model::{
    AGGREGATED_LABEL, IngestState, Interval, Pipeline, RunMetrics, Seconds, SeriesMode, StoredRun,
    Workspace,
};
use spool::Spool;
use timeline::Timeline;

/// The time span of runs that one ledger query reads.
const READ_BATCH_SPAN: Seconds = Seconds::from_days(7);

#[derive(Debug, thiserror::Error)]
pub enum BackfillError {
    /// A target label would overwrite one of the series' labels.
    #[error("the label `{0}` is already used by the backfilled series: remove it from --label")]
    ReservedLabel(String),
    #[error("--step is {0}: use a value from 1m to 1d")]
    Step(Seconds),
    #[error(transparent)]
    Ledger(#[from] ledger::Error),
    #[error("cannot write a temporary file: set TMPDIR to a directory with free space")]
    Spool(#[source] io::Error),
    #[error("cannot write the backfill")]
    Output(#[source] io::Error),
}

/// Counts of a backfill's input and output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct BackfillTotals {
    /// The runs replayed.
    pub run_count: u64,
    /// The replayed runs whose activities the daemon has not fetched yet.
    pub unread_run_count: u64,
    /// The pipelines that were skipped because they have no series assignment yet.
    pub unassigned_pipeline_count: u64,
    /// The samples written.
    pub sample_count: u64,
}

/// Writes history as OpenMetrics with timestamps, for `promtool tsdb create-blocks-from`.
#[derive(Debug)]
pub struct Backfill {
    target: Labels,
    step: i64,
    since: Timestamp,
}

impl Backfill {
    /// `target` is the labels that Prometheus gives the exporter. Runs before `since` are skipped.
    /// A counter gets a sample at each run and every `step`.
    pub fn new(
        target: BTreeMap<String, String>,
        step: Seconds,
        since: Timestamp,
    ) -> Result<Self, BackfillError> {
        let series = points::collect_series(&Labels::default(), &RunMetrics::default());
        let static_label_names = series.filter_map(|(_, sample)| Some(sample.static_label?.0));
        let mut reserved_names = static_label_names.chain(["workspace", "pipeline", "le"]);
        if let Some(name) = reserved_names.find(|&name| target.contains_key(name)) {
            return Err(BackfillError::ReservedLabel(name.to_owned()));
        }
        if !(Seconds::from_minutes(1)..=Seconds::from_days(1)).contains(&step) {
            return Err(BackfillError::Step(step));
        }
        Ok(Self { target: Labels::default().with_pairs(target), step: step.as_f64() as i64, since })
    }

    /// Writes the history of every monitored workspace, with one pipeline's in memory at a time.
    pub fn write_history(
        &self,
        reader: &ReadTransaction,
        output: &mut impl Write,
    ) -> Result<BackfillTotals, BackfillError> {
        let (mut spool, mut totals) = (Spool::default(), BackfillTotals::default());
        for workspace in reader.list_workspaces()? {
            let live_start = workspace.counting_from.as_second();
            let mut pipelines = reader.list_workspace_pipelines(workspace.id)?;
            pipelines.sort_by_key(SeriesKey::from_pipeline);
            for (series_key, pipelines) in
                &pipelines.iter().chunk_by(|pipeline| SeriesKey::from_pipeline(pipeline))
            {
                let (mut history, mut label) =
                    (Timeline::new(self.step, live_start - 1), AGGREGATED_LABEL);
                for pipeline in pipelines {
                    match (pipeline.series, pipeline.deleted_at) {
                        (SeriesMode::Aggregated, _) => {}
                        (SeriesMode::Dedicated, None) => label = &pipeline.label,
                        (SeriesMode::Unassigned, None) => {
                            totals.unassigned_pipeline_count += 1;
                            continue;
                        }
                        (_, Some(_)) => continue,
                    }
                    self.replay_pipeline(reader, &workspace, pipeline, &mut history, &mut totals)?;
                }
                let labels =
                    Labels::from_workspace(&workspace.label).with_pairs([("pipeline", label)]);
                let live_metrics = reader.get_run_metrics(workspace.id, series_key)?;
                points::spool_history(
                    &mut spool,
                    &labels.with_group(&self.target),
                    &history,
                    (live_start, &live_metrics),
                )
                .map_err(BackfillError::Spool)?;
            }
        }
        totals.sample_count = spool.sample_count;
        spool.write_exposition(output).map_err(BackfillError::Output)?;
        Ok(totals)
    }

    /// Adds to `history` the runs of `pipeline` that the live counters do not include.
    fn replay_pipeline(
        &self,
        reader: &ReadTransaction,
        workspace: &Workspace,
        pipeline: &Pipeline,
        history: &mut Timeline,
        totals: &mut BackfillTotals,
    ) -> ledger::Result<()> {
        let mut batch_end = workspace.counting_from;
        // Each batch ends at an existing run, so periods without runs cost no query.
        while let Some(latest_run) = reader.list_runs_before(pipeline.key, batch_end, 1)?.pop() {
            let start = (latest_run.run.start.unwrap_or(batch_end).min(batch_end)
                - READ_BATCH_SPAN)
                .max(self.since);
            for stored_run in reader.list_runs(pipeline.key, Interval::new(start, batch_end))? {
                let StoredRun { run, ingest_state, is_counted, .. } = stored_run;
                let end_time = run.end.or(run.start).or(run.scheduled);
                let Some(end_time) =
                    end_time.filter(|_| !is_counted && ingest_state != IngestState::Active)
                else {
                    continue;
                };
                let detail = if ingest_state == IngestState::DetailStored {
                    reader.get_run_detail(run.id)?
                } else {
                    None
                };
                history.add_run(
                    end_time.as_second(),
                    run_metrics::compute_all_metrics(&stored_run, detail.as_ref()),
                );
                totals.run_count += 1;
                totals.unread_run_count += u64::from(ingest_state == IngestState::AwaitingDetail);
            }
            if start <= self.since {
                break;
            }
            batch_end = start;
        }
        Ok(())
    }
}
