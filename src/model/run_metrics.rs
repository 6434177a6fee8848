//! The counters and histograms that the ledger stores for each series.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoStaticStr};

use super::{CopyStep, CuSeconds, Layer, Meter, RunStatus, Seconds, SessionSharing, SparkPhase};

/// The resource that a queue time was spent waiting for.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum QueueKind {
    /// Spark capacity, for a Livy session.
    Spark,
    /// An integration runtime, for any activity but a Copy.
    Runtime,
    /// A Copy's own queue.
    Copy,
}

/// A set of upper bounds. The ledger stores the bounds that it counted with, and refuses to open if
/// its counts cannot be converted exactly, so only removing a bound is always safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Buckets {
    /// For queue times and delays, in seconds.
    Wait,
    /// For run durations, in seconds.
    Duration,
    /// For ratios, from 0 to 1.
    Ratio,
}

impl Buckets {
    /// The finite upper bounds, ascending.
    pub fn bounds(self) -> &'static [f64] {
        match self {
            Self::Wait => &[
                1.0, 2.0, 5.0, 10.0, 20.0, 30.0, 45.0, 60.0, 90.0, 120.0, 180.0, 300.0, 450.0,
                600.0, 900.0, 1800.0, 3600.0, 7200.0,
            ],
            Self::Duration => &[
                10.0, 20.0, 30.0, 45.0, 60.0, 90.0, 120.0, 180.0, 300.0, 450.0, 600.0, 900.0,
                1200.0, 1800.0, 2700.0, 3600.0, 5400.0, 7200.0, 10800.0, 21600.0, 43200.0,
            ],
            Self::Ratio => &[0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0],
        }
    }
}

/// The histograms that the ledger stores. The names are the keys of its stored bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumIter)]
#[strum(serialize_all = "snake_case")]
pub enum HistogramKind {
    StartDelay,
    IdleShare,
    Queued,
    HcReuse,
    RunDuration,
    QueryDuration,
}

impl HistogramKind {
    pub fn buckets(self) -> Buckets {
        match self {
            Self::StartDelay | Self::Queued | Self::QueryDuration => Buckets::Wait,
            Self::IdleShare | Self::HcReuse => Buckets::Ratio,
            Self::RunDuration => Buckets::Duration,
        }
    }
}

/// Observation counts by bucket index. The ledger stores the bounds once for all histograms.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Histogram {
    /// Not cumulative, and without trailing zeros.
    counts: Vec<u64>,
    sum: f64,
}

impl Histogram {
    pub fn observe(&mut self, buckets: Buckets, value: f64) {
        self.add_to_bucket(buckets.bounds().partition_point(|&bound| bound < value), 1);
        self.sum += value;
    }

    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    pub fn sum(&self) -> f64 {
        self.sum
    }

    /// Iterates over each upper bound, infinity last, with its non-cumulative count.
    pub fn iter_buckets(&self, buckets: Buckets) -> impl Iterator<Item = (f64, u64)> {
        let bounds = buckets.bounds().iter().copied().chain([f64::INFINITY]);
        bounds.zip(self.counts.iter().copied().chain(std::iter::repeat(0)))
    }

    /// Converts the counts from `old_bounds` to `new_bounds`. Returns `None` if a new bound splits
    /// a bucket that has observations.
    pub fn convert_buckets(&self, old_bounds: &[f64], new_bounds: &[f64]) -> Option<Self> {
        let mut converted_histogram = Self { counts: Vec::new(), sum: self.sum };
        for (index, &count) in self.counts.iter().enumerate().filter(|&(_, &count)| count > 0) {
            let lower_bound = old_bounds.get(..index)?.last().copied().unwrap_or(f64::NEG_INFINITY);
            let upper_bound = old_bounds.get(index).copied().unwrap_or(f64::INFINITY);
            if new_bounds.iter().any(|&bound| lower_bound < bound && bound < upper_bound) {
                return None;
            }
            converted_histogram
                .add_to_bucket(new_bounds.partition_point(|&bound| bound < upper_bound), count);
        }
        Some(converted_histogram)
    }

    fn add_to_bucket(&mut self, bucket_index: usize, count: u64) {
        self.counts.resize(self.counts.len().max(bucket_index + 1), 0);
        self.counts[bucket_index] += count;
    }
}

impl AddAssign for Histogram {
    fn add_assign(&mut self, other: Self) {
        for (bucket_index, count) in other.counts.into_iter().enumerate() {
            self.add_to_bucket(bucket_index, count);
        }
        self.sum += other.sum;
    }
}

/// The counters and histograms of one series. Values only increase, and a missing key is zero.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunMetrics {
    /// Start delays, in [`Buckets::Wait`].
    pub start_delay: Histogram,
    /// Idle shares, in [`Buckets::Ratio`].
    pub idle_share: Histogram,
    /// Queue times, in [`Buckets::Wait`].
    pub queued: BTreeMap<QueueKind, Histogram>,
    /// High-concurrency reuse per run, in [`Buckets::Ratio`].
    pub hc_reuse: Histogram,
    /// Run durations, in [`Buckets::Duration`].
    pub run_duration: Histogram,
    /// Run counts by terminal status.
    pub runs: BTreeMap<RunStatus, u64>,
    /// Notebooks that used a high-concurrency session.
    pub hc_notebooks: BTreeMap<SessionSharing, u64>,
    /// Time by layer.
    pub layers: BTreeMap<Layer, Seconds>,
    /// Session time by phase.
    pub spark_phases: BTreeMap<SparkPhase, Seconds>,
    /// Copy time by step.
    pub copy_steps: BTreeMap<CopyStep, Seconds>,
    /// Estimated cost.
    pub cost: BTreeMap<Meter, CuSeconds>,
    /// The part of `cost` that is caused by rounding up billed time.
    pub rounding_waste: CuSeconds,
    /// Application time for which core usage is known.
    pub spark_measured: Seconds,
    /// `spark_measured`, weighted by core efficiency.
    pub spark_efficient: Seconds,
    /// The part of `spark_measured` in which executors were idle.
    pub spark_executor_idle: Seconds,
}

impl RunMetrics {
    pub fn histograms_mut(&mut self) -> impl Iterator<Item = (HistogramKind, &mut Histogram)> {
        let queue_histograms =
            self.queued.values_mut().map(|histogram| (HistogramKind::Queued, histogram));
        queue_histograms.chain([
            (HistogramKind::StartDelay, &mut self.start_delay),
            (HistogramKind::IdleShare, &mut self.idle_share),
            (HistogramKind::HcReuse, &mut self.hc_reuse),
            (HistogramKind::RunDuration, &mut self.run_duration),
        ])
    }
}

impl AddAssign for RunMetrics {
    fn add_assign(&mut self, other: Self) {
        self.start_delay += other.start_delay;
        self.idle_share += other.idle_share;
        add_by_key(&mut self.queued, other.queued);
        self.hc_reuse += other.hc_reuse;
        self.run_duration += other.run_duration;
        add_by_key(&mut self.runs, other.runs);
        add_by_key(&mut self.hc_notebooks, other.hc_notebooks);
        add_by_key(&mut self.layers, other.layers);
        add_by_key(&mut self.spark_phases, other.spark_phases);
        add_by_key(&mut self.copy_steps, other.copy_steps);
        add_by_key(&mut self.cost, other.cost);
        self.rounding_waste += other.rounding_waste;
        self.spark_measured += other.spark_measured;
        self.spark_efficient += other.spark_efficient;
        self.spark_executor_idle += other.spark_executor_idle;
    }
}

fn add_by_key<K: Ord, V: AddAssign + Default>(
    totals: &mut BTreeMap<K, V>,
    increments: BTreeMap<K, V>,
) {
    for (key, increment) in increments {
        *totals.entry(key).or_default() += increment;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bucket_upper_bound_is_inclusive() {
        let mut histogram = Histogram::default();
        for value in [0.0, 0.3, 0.31, 1.0] {
            histogram.observe(Buckets::Ratio, value);
        }
        let non_empty_buckets: Vec<_> =
            histogram.iter_buckets(Buckets::Ratio).filter(|&(_, count)| count > 0).collect();
        assert_eq!(non_empty_buckets, [(0.0, 1), (0.3, 1), (0.4, 1), (1.0, 1)]);
    }

    #[test]
    fn bucket_conversion_merges_buckets_and_rejects_splits() {
        let convert_counts = |counts: &[u64], new_bounds: &[f64]| {
            let histogram = Histogram { counts: counts.to_vec(), sum: 0.0 };
            histogram
                .convert_buckets(&[1.0, 2.0], new_bounds)
                .map(|converted_histogram| converted_histogram.counts)
        };
        assert_eq!(convert_counts(&[1, 2, 4], &[1.0, 2.0]), Some(vec![1, 2, 4]));
        assert_eq!(convert_counts(&[1, 2, 4], &[2.0]), Some(vec![3, 4]));
        assert_eq!(convert_counts(&[1, 2, 4], &[1.0]), Some(vec![1, 6]));
        assert_eq!(convert_counts(&[0, 2], &[0.5, 1.0, 2.0, 9.0]), Some(vec![0, 0, 2]));
        for split_bound in [0.5, 1.5, 9.0] {
            assert_eq!(convert_counts(&[1, 2, 4], &[split_bound]), None, "{split_bound}");
        }
        assert_eq!(convert_counts(&[0, 0, 0, 1], &[1.0, 2.0]), None, "more counts than buckets");
    }
}
