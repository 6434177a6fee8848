//! The expected metric values for a set of runs.

use std::collections::BTreeMap;

use super::{CoreUsage, ExpectedRun};
use crate::simulator::runs::Status;

/// A histogram's count and sum.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HistogramTotals {
    pub count: u64,
    pub sum: f64,
}

impl HistogramTotals {
    fn observe_values(&mut self, values: impl IntoIterator<Item = f64>) {
        for value in values {
            self.count += 1;
            self.sum += value;
        }
    }
}

/// An expected `/metrics` sample, without its `workspace` and `pipeline` labels.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// The sample's full name.
    pub name: String,
    /// The name and value of the additional label, if any.
    pub label: Option<(&'static str, &'static str)>,
    pub value: f64,
}

/// The counters and histograms of a set of runs. Each field totals the `ExpectedRun` measure of the
/// same name. Map keys are label values; a missing key means zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExpectedTotals {
    pub runs: BTreeMap<&'static str, u64>,
    pub run_duration: HistogramTotals,
    pub start_delay: HistogramTotals,
    pub idle_share: HistogramTotals,
    pub queued: BTreeMap<&'static str, HistogramTotals>,
    pub hc_reuse: HistogramTotals,
    pub hc_created: u64,
    pub hc_attached: u64,
    pub layers: BTreeMap<&'static str, f64>,
    pub spark_phases: BTreeMap<&'static str, f64>,
    pub copy_steps: BTreeMap<&'static str, f64>,
    pub cost: BTreeMap<&'static str, f64>,
    pub rounding_waste: f64,
    pub core_usage: CoreUsage,
}

impl ExpectedTotals {
    pub fn from_runs<'a>(runs: impl IntoIterator<Item = &'a ExpectedRun>) -> Self {
        let mut totals = Self::default();
        runs.into_iter().for_each(|run| totals.add_run(run));
        totals
    }

    /// Adds a run. A cancelled or deduped run contributes only its count and its cost.
    pub fn add_run(&mut self, run: &ExpectedRun) {
        if run.status == Status::Hung {
            return;
        }
        *self.runs.entry(run.status.label()).or_default() += 1;
        merge_totals(&mut self.cost, &run.cost);
        self.rounding_waste += run.rounding_waste;
        if !matches!(run.status, Status::Completed | Status::Failed) {
            return;
        }
        self.run_duration.observe_values(run.duration);
        self.start_delay.observe_values(run.start_delay);
        self.idle_share.observe_values(run.compute_idle_share());
        for (queue, queue_times) in &run.queued {
            self.queued.entry(queue).or_default().observe_values(queue_times.iter().copied());
        }
        self.hc_reuse.observe_values(run.compute_hc_reuse());
        self.hc_created += run.hc_created;
        self.hc_attached += run.hc_attached;
        merge_totals(&mut self.layers, &run.layers);
        merge_totals(&mut self.spark_phases, &run.spark_phases);
        merge_totals(&mut self.copy_steps, &run.copy_steps);
        self.core_usage.measured += run.core_usage.measured;
        self.core_usage.efficient += run.core_usage.efficient;
        self.core_usage.idle += run.core_usage.idle;
    }

    /// The `_count` and `_sum` of each pipeline histogram, and the counters of runs, notebooks,
    /// layers, Spark phases, copy steps and cost.
    pub fn to_samples(&self) -> Vec<Sample> {
        let mut samples = Vec::new();
        let mut push_sample = |name: &str, suffix: &str, label, value| {
            samples.push(Sample { name: format!("fabric_pipeline_{name}_{suffix}"), label, value });
        };
        let unlabeled_histograms = [
            ("run_duration_seconds", None, self.run_duration),
            ("start_delay_seconds", None, self.start_delay),
            ("idle_share_ratio", None, self.idle_share),
            ("hc_reuse_ratio", None, self.hc_reuse),
        ];
        let queues = self.queued.iter();
        let queues = queues.map(|(&queue, &queue_times)| {
            ("queued_duration_seconds", Some(("queue", queue)), queue_times)
        });
        for (name, label, histogram) in unlabeled_histograms.into_iter().chain(queues) {
            push_sample(name, "count", label, histogram.count as f64);
            push_sample(name, "sum", label, histogram.sum);
        }
        for (&status, &count) in &self.runs {
            push_sample("runs", "total", Some(("status", status)), count as f64);
        }
        for (session, count) in [("created", self.hc_created), ("attached", self.hc_attached)] {
            push_sample("hc_notebooks", "total", Some(("session", session)), count as f64);
        }
        for (name, label, values) in [
            ("layer_seconds", "layer", &self.layers),
            ("spark_phase_seconds", "phase", &self.spark_phases),
            ("copy_seconds", "step", &self.copy_steps),
            ("cu_seconds", "meter", &self.cost),
        ] {
            values
                .iter()
                .for_each(|(&key, &value)| push_sample(name, "total", Some((label, key)), value));
        }
        samples
    }
}

fn merge_totals(
    totals: &mut BTreeMap<&'static str, f64>,
    increments: &BTreeMap<&'static str, f64>,
) {
    for (key, value) in increments {
        *totals.entry(key).or_default() += value;
    }
}
