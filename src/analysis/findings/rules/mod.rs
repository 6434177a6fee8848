//! The rules that produce findings, one module per subject.

mod copies;
mod queues;
mod sequential;
mod spark;
mod start;
mod waits;

use super::{Finding, RunAnalysis, rank_findings};
use crate::model::Seconds;

/// A saving is significant if it reaches both the duration and the fraction of the run in any pair.
const SAVING_THRESHOLDS: [(Seconds, f64); 3] = [
    (Seconds::from_minutes(1), 0.25),
    (Seconds::from_minutes(2), 0.10),
    (Seconds::from_minutes(5), 0.02),
];

impl RunAnalysis<'_> {
    /// The run's findings, largest saving first. A healthy run has none.
    pub fn collect_findings(&self) -> Vec<Finding> {
        let rules = [
            start::collect_findings,
            waits::collect_findings,
            sequential::collect_findings,
            spark::collect_findings,
            queues::collect_findings,
            copies::collect_findings,
        ];
        let mut findings = rules.into_iter().flat_map(|rule| rule(self)).collect();
        rank_findings(&mut findings);
        findings
    }

    /// Whether `saving` reaches one of `SAVING_THRESHOLDS` for this run.
    pub fn is_significant_saving(&self, saving: Seconds) -> bool {
        let total = self.get_layers().sum_known();
        SAVING_THRESHOLDS
            .iter()
            .any(|&(minimum, share)| saving >= minimum.max(total.mul_f64(share)))
    }
}
