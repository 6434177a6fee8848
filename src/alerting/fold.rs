//! Runs the detector over a pipeline's stored runs.
//!
//! Runs are stored out of order, and their detail later, but the result must depend on the history
//! alone. So the stored checkpoint lags the latest run, and the current state is folded from it on
//! each update. A change before the checkpoint replays the complete history.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::analysis::baseline::is_eligible_run;
use crate::analysis::regression::{
    DETECTOR_HISTORY, Detector, Measure, RegressionCause, RegressionPeriod, Sample,
};
use crate::ledger::{ReadTransaction, Result};
use crate::model::policy::PipelineSettings;
use crate::model::{IngestState, Interval, PipelineKey, Seconds};

/// How far the checkpoint lags the latest run, to allow for runs that arrive out of order.
const CHECKPOINT_LAG: Seconds = Seconds::from_minutes(20);
/// The maximum number of runs that the checkpoint lags by while runs await their detail.
const MAX_LAG_RUN_COUNT: usize = 100;
/// How many runs before and after a regression's start are compared to find its cause.
const CAUSE_RUN_COUNT: u32 = 60;

/// Returns a string that differs for any two `settings` that change the detector's result.
pub(super) fn compute_fingerprint(settings: &PipelineSettings) -> String {
    let baseline_prefix = settings.baseline_since.map_or_default(|since| format!("{since};"));
    format!("{baseline_prefix}{}", settings.maintenance)
}

/// The detector's state after every run that ended before `until`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Checkpoint {
    pub until: Timestamp,
    detector: Detector,
}

impl Default for Checkpoint {
    fn default() -> Self {
        Self { until: Timestamp::MIN, detector: Detector::default() }
    }
}

pub(super) struct FoldResult {
    pub checkpoint: Checkpoint,
    pub current: Detector,
    pub run_count: usize,
}

/// One pipeline's runs, filtered by its `settings`.
pub(super) struct RunHistory<'a> {
    pub reader: &'a ReadTransaction<'a>,
    pub key: PipelineKey,
    pub settings: &'a PipelineSettings,
}

impl RunHistory<'_> {
    /// Folds in every run after the checkpoint `start`, and calls `on_sample` after each.
    pub fn fold_runs(
        &self,
        start: Checkpoint,
        mut on_sample: impl FnMut(&Detector, &Sample),
    ) -> Result<FoldResult> {
        let Checkpoint { until: resumed_at, mut detector } = start;
        let (mut samples, first_incomplete_end) =
            self.load_samples(Interval::from_start(resumed_at))?;
        let checkpoint_time =
            compute_checkpoint_time(&samples, first_incomplete_end).max(resumed_at);
        let (mut checkpoint, mut has_history, mut index) = (None, resumed_at == Timestamp::MIN, 0);
        while let Some(&sample) = samples.get(index) {
            if sample.end >= checkpoint_time && checkpoint.is_none() {
                checkpoint = Some(detector.clone());
            }
            if !has_history && detector.needs_refit(&sample) {
                let (earlier_samples, _) =
                    self.load_samples(Interval::new(sample.end - DETECTOR_HISTORY, resumed_at))?;
                (has_history, index) = (true, index + earlier_samples.len());
                samples.splice(..0, earlier_samples);
            }
            detector.add_sample(&sample, &samples[..index]);
            on_sample(&detector, &sample);
            index += 1;
        }
        let checkpoint = Checkpoint {
            until: checkpoint_time,
            detector: checkpoint.unwrap_or_else(|| detector.clone()),
        };
        Ok(FoldResult { checkpoint, current: detector, run_count: samples.len() })
    }

    /// Finds the layer and the activity that had grown when the regression `period` opened.
    pub fn find_cause(
        &self,
        measure: Measure,
        period: RegressionPeriod,
    ) -> Result<RegressionCause> {
        let mut runs =
            self.reader.list_summarized_runs_before(self.key, period.opened, CAUSE_RUN_COUNT)?;
        runs.extend(self.reader.list_summarized_runs_before(
            self.key,
            period.since,
            CAUSE_RUN_COUNT,
        )?);
        runs.retain(|stored_run| is_eligible_run(&stored_run.run, self.settings));
        runs.sort_by_key(|stored_run| (stored_run.run.end, stored_run.run.id));
        runs.dedup_by_key(|stored_run| stored_run.run.id);
        Ok(RegressionCause::from_runs(measure, period, &runs))
    }

    /// Whether any run that [`Self::find_cause`] compares still awaits its detail.
    pub fn is_awaiting_detail(&self, period: RegressionPeriod) -> Result<bool> {
        let runs = self.reader.list_runs_before(self.key, period.opened, CAUSE_RUN_COUNT)?;
        Ok(runs.iter().any(|stored_run| {
            stored_run.ingest_state == IngestState::AwaitingDetail
                && stored_run.run.end < Some(period.opened)
        }))
    }

    /// Returns the samples of the runs that ended in `interval`, and the end of the first run that
    /// still awaits its detail or its scheduled time.
    fn load_samples(&self, interval: Interval) -> Result<(Vec<Sample>, Option<Timestamp>)> {
        let (mut samples, mut first_incomplete_end) = (Vec::new(), None);
        self.reader.for_each_ended_run(self.key, interval, |stored_run| {
            if is_eligible_run(&stored_run.run, self.settings) {
                samples.extend(Sample::from_stored_run(&stored_run));
            }
            if stored_run.ingest_state == IngestState::AwaitingDetail || stored_run.awaits_schedule
            {
                first_incomplete_end = first_incomplete_end.or(stored_run.run.end);
            }
        })?;
        Ok((samples, first_incomplete_end))
    }
}

fn compute_checkpoint_time(
    samples: &[Sample],
    first_incomplete_end: Option<Timestamp>,
) -> Timestamp {
    let Some(latest_sample) = samples.last() else { return Timestamp::MIN };
    let min_checkpoint_time = samples.iter().nth_back(MAX_LAG_RUN_COUNT).map(|sample| sample.end);
    first_incomplete_end
        .unwrap_or(Timestamp::MAX)
        .max(min_checkpoint_time.unwrap_or(Timestamp::MIN))
        .min(latest_sample.end - CHECKPOINT_LAG)
}
