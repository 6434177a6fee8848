//! The reference PromQL rule: the last day's p95 exceeds 1.25 times that of the preceding two
//! weeks, both from histogram buckets.

use std::collections::VecDeque;

use fabric_latency_exporter::model::{Buckets, Seconds};
use jiff::Timestamp;

#[derive(Clone, Default)]
pub struct ReferenceRule {
    recent_window: BucketWindow,
    baseline_window: BucketWindow,
}

impl ReferenceRule {
    /// Records a run, and returns whether the rule then fires.
    pub fn observe_run(&mut self, end: Timestamp, duration: Seconds) -> bool {
        let bucket = Buckets::Duration.bounds().partition_point(|&le| le < duration.as_f64());
        self.recent_window.add_run((end, bucket));
        while let Some(older_run) = self.recent_window.remove_before(end - Seconds::from_days(1)) {
            self.baseline_window.add_run(older_run);
        }
        while self.baseline_window.remove_before(end - Seconds::from_days(15)).is_some() {}
        self.recent_window
            .compute_p95()
            .zip(self.baseline_window.compute_p95())
            .is_some_and(|(recent_p95, baseline_p95)| recent_p95 > 1.25 * baseline_p95)
    }
}

/// The increase of each bucket over a range of time.
#[derive(Clone, Default)]
struct BucketWindow {
    runs: VecDeque<(Timestamp, usize)>,
    counts: [u32; 32],
}

impl BucketWindow {
    fn add_run(&mut self, run: (Timestamp, usize)) {
        self.runs.push_back(run);
        self.counts[run.1] += 1;
    }

    fn remove_before(&mut self, cutoff: Timestamp) -> Option<(Timestamp, usize)> {
        let run = self.runs.pop_front_if(|(end, _)| *end < cutoff)?;
        self.counts[run.1] -= 1;
        Some(run)
    }

    /// Interpolates as `histogram_quantile` does.
    fn compute_p95(&self) -> Option<f64> {
        let (mut rank, mut lower_bound) = (0.95 * self.runs.len() as f64, 0.0);
        for (&upper_bound, &count) in Buckets::Duration.bounds().iter().zip(&self.counts) {
            let count = f64::from(count);
            if count > 0.0 && rank <= count {
                return Some(lower_bound + (upper_bound - lower_bound) * rank / count);
            }
            (rank, lower_bound) = (rank - count, upper_bound);
        }
        (!self.runs.is_empty()).then_some(lower_bound)
    }
}
