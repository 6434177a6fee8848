//! Chooses the timestamps at which a backfilled series has a sample.
//!
//! A sample per scrape interval would take terabytes. `increase` needs only one on each side of a
//! change, and enough in between to limit its extrapolation.

use std::collections::BTreeMap;

use crate::metrics::MetricKind;
use crate::model::RunMetrics;

/// The time resolution of counters, as slots per step.
const SLOTS_PER_STEP: i64 = 60;
/// Slots older than this many seconds are merged, to limit the size of a busy pipeline.
const FULL_RESOLUTION_SECONDS: i64 = 14 * 86_400;
/// The number of old slots that are merged into one.
const MERGED_SLOTS: i64 = 5;
/// The steps between samples of an unchanged histogram. It has 14 to 24 series, and extrapolation
/// does not affect its quantiles.
const HISTOGRAM_IDLE_STEPS: i64 = 6;
/// A run that follows more idle steps than this gets a sample just before it, so that a query range
/// that starts between two samples still counts it.
const MAX_IDLE_STEPS: i64 = 2;

/// The increments of one pipeline's history, by Unix time in seconds. Its size is proportional to
/// the time span, not to the number of runs.
#[derive(Debug)]
pub struct Timeline {
    step: i64,
    end: i64,
    slots: BTreeMap<i64, Slot>,
}

/// The runs that ended within one slot.
#[derive(Debug)]
struct Slot {
    first_end: i64,
    last_end: i64,
    increment: RunMetrics,
}

impl Timeline {
    /// `end` is the time of the last sample. `step` must be at least 60 seconds.
    pub fn new(step: i64, end: i64) -> Self {
        Self { step, end, slots: BTreeMap::new() }
    }

    /// Adds the `increment` of a run that ended at `timestamp`.
    pub fn add_run(&mut self, timestamp: i64, increment: RunMetrics) {
        let timestamp = timestamp.min(self.end);
        let merge_factor =
            if self.end - timestamp > FULL_RESOLUTION_SECONDS { MERGED_SLOTS } else { 1 };
        let slot = self
            .slots
            .entry(timestamp - timestamp.rem_euclid(self.step / SLOTS_PER_STEP * merge_factor));
        let slot = slot.or_insert(Slot {
            first_end: timestamp,
            last_end: timestamp,
            increment: RunMetrics::default(),
        });
        (slot.first_end, slot.last_end) =
            (slot.first_end.min(timestamp), slot.last_end.max(timestamp));
        slot.increment += increment;
    }

    /// Calls `emit_sample` with each timestamp for a series of `kind`, ascending, and the totals at
    /// it.
    pub fn emit_samples(&self, kind: MetricKind, mut emit_sample: impl FnMut(i64, &RunMetrics)) {
        let (resolution, idle_interval) = match kind {
            MetricKind::Histogram => (self.step, self.step * HISTOGRAM_IDLE_STEPS),
            MetricKind::Counter | MetricKind::Gauge => (1, self.step),
        };
        let mut totals = RunMetrics::default();
        let mut last_run_end = None;
        let mut slots = self.slots.values().peekable();
        while let Some(slot) = slots.next() {
            if last_run_end
                .is_none_or(|end_time| slot.first_end - end_time > self.step * MAX_IDLE_STEPS)
            {
                emit_sample(slot.first_end - 1, &totals);
            }
            totals += slot.increment.clone();
            last_run_end = Some(slot.last_end);
            let next_slot = slots.peek();
            if next_slot.is_some_and(|next_slot| {
                next_slot.last_end.div_euclid(resolution) == slot.last_end.div_euclid(resolution)
            }) {
                continue;
            }
            let idle_time =
                next_slot.map_or(self.end, |next_slot| next_slot.first_end - 1) - slot.last_end;
            let sample_count = ((idle_time + idle_interval / 2) / idle_interval).max(1);
            (0..sample_count).for_each(|index| {
                emit_sample(slot.last_end + idle_time * index / sample_count, &totals)
            });
        }
        if last_run_end.is_some_and(|end_time| end_time < self.end) {
            emit_sample(self.end, &totals);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::model::RunStatus;

    const HOUR: i64 = 3_600;
    /// Places the change from merged to full-resolution slots among the runs in `0..1_000`.
    const END: i64 = FULL_RESOLUTION_SECONDS + 470;

    fn collect_samples(kind: MetricKind, end_times: &[i64], end: i64) -> Vec<(i64, u64)> {
        let mut timeline = Timeline::new(HOUR, end);
        for &timestamp in end_times {
            timeline.add_run(
                timestamp,
                RunMetrics { runs: [(RunStatus::Completed, 1)].into(), ..RunMetrics::default() },
            );
        }
        let mut samples = Vec::new();
        timeline.emit_samples(kind, |timestamp, totals| {
            samples.push((timestamp, totals.runs.values().sum()))
        });
        samples
    }

    #[test]
    fn single_run_has_sample_before_and_after() {
        let expected = [(99, 0), (100, 1), (100 + HOUR, 1), (100 + 2 * HOUR, 1)];
        assert_eq!(collect_samples(MetricKind::Counter, &[100], 100 + 2 * HOUR), expected);
    }

    #[test]
    fn busy_histogram_has_one_sample_per_step() {
        let end_times: Vec<_> = (0..24 * 60).map(|minute| minute * 60).collect();
        assert_eq!(collect_samples(MetricKind::Histogram, &end_times, 24 * HOUR).len(), 1 + 24 + 1);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..Default::default() })]

        #[test]
        fn samples_are_ordered_and_cumulative(
            end_times in prop::collection::vec(prop_oneof![0..1_000i64, 0..=END], 1..60),
            kind in prop_oneof![Just(MetricKind::Counter), Just(MetricKind::Histogram)],
        ) {
            let samples = collect_samples(kind, &end_times, END);
            prop_assert!(samples.is_sorted_by(|earlier, later| earlier.0 < later.0));
            prop_assert_eq!(samples[0].1, 0);
            prop_assert_eq!(samples[samples.len() - 1].0, END);
            for (timestamp, run_count) in samples {
                prop_assert_eq!(run_count, end_times.iter().filter(|&&end| end <= timestamp).count() as u64);
            }
        }
    }
}
