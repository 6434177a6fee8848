//! An arithmetic model of the p95 rule for one pipeline. The study would take hours in Prometheus.

use std::ops::RangeInclusive;

use fabric_latency_exporter::model::Buckets;

/// The rule is evaluated every 15 minutes.
pub const STEP_SECONDS: i64 = 900;
pub const HOUR: usize = 4;
pub const DAY: usize = 24 * HOUR;

const BUCKET_COUNT: usize = 19;
/// Observations at or below each bound, and then all of them.
type BucketCounts = [u32; BUCKET_COUNT];

/// A histogram of waits, as it is scraped at each step.
pub struct ScrapeHistory(pub Vec<BucketCounts>);

impl ScrapeHistory {
    /// `waits` contains each observation as the step of its first scrape and its value in seconds.
    pub fn from_observations(
        waits: impl IntoIterator<Item = (usize, f64)>,
        step_count: usize,
    ) -> Self {
        let mut increments = vec![[0; BUCKET_COUNT]; step_count];
        for (step, wait) in waits.into_iter().filter(|&(step, _)| step < step_count) {
            let bucket = Buckets::Wait.bounds().partition_point(|&le| le < wait);
            increments[step][bucket..].iter_mut().for_each(|count| *count += 1);
        }
        Self(accumulate_counts(increments))
    }

    /// Whether the alert fires, at each step.
    pub fn evaluate_rule(&self) -> Vec<bool> {
        let hourly_increases = (0..self.0.len()).map(|step| self.compute_increase(step, HOUR));
        let totals = accumulate_counts(hourly_increases.collect());
        // Prometheus 2 includes both bounds of a range.
        let sum_steps = |steps: RangeInclusive<usize>| {
            subtract_counts(totals[*steps.end()], totals[steps.start().saturating_sub(1)])
        };
        let sum_recent_steps = |step: usize| sum_steps(step.saturating_sub(3 * DAY)..=step);

        let check_worsening = |step: usize| -> Option<bool> {
            let (recent_counts, previous_week_counts) =
                (sum_recent_steps(step), sum_recent_steps(step.checked_sub(7 * DAY)?));
            let baseline = sum_steps(step.saturating_sub(14 * DAY)..=step - 3 * DAY);
            let (p95, baseline_p95) =
                (compute_quantile(0.95, recent_counts)?, compute_quantile(0.95, baseline)?);
            Some(
                p95 / baseline_p95 > 1.4
                    && p95 - baseline_p95 > 30.0
                    && compute_quantile(0.85, recent_counts)?
                        > 1.3 * compute_quantile(0.85, baseline)?
                    && compute_quantile(0.85, recent_counts)?
                        > 1.25 * compute_quantile(0.85, previous_week_counts)?
                    && self.compute_increase(step, 3 * DAY)[BUCKET_COUNT - 1] >= 30,
            )
        };
        let mut last_worsening = None;
        (0..self.0.len())
            .map(|step| {
                if check_worsening(step) == Some(true) {
                    last_worsening = Some(step);
                }
                // The alert reads the recorded series through a range, which adds one step.
                last_worsening.is_some_and(|worsening_step| step <= worsening_step + DAY + 1)
            })
            .collect()
    }

    fn compute_increase(&self, step: usize, range: usize) -> BucketCounts {
        subtract_counts(self.0[step], self.0[step.saturating_sub(range)])
    }
}

fn subtract_counts(minuend: BucketCounts, subtrahend: BucketCounts) -> BucketCounts {
    std::array::from_fn(|bucket| minuend[bucket] - subtrahend[bucket])
}

fn accumulate_counts(mut counts: Vec<BucketCounts>) -> Vec<BucketCounts> {
    for step in 1..counts.len() {
        counts[step] =
            std::array::from_fn(|bucket| counts[step][bucket] + counts[step - 1][bucket]);
    }
    counts
}

/// Interpolates as `histogram_quantile` does.
fn compute_quantile(quantile: f64, counts: BucketCounts) -> Option<f64> {
    let rank = quantile * f64::from(Some(counts[BUCKET_COUNT - 1]).filter(|&total| total > 0)?);
    let (mut lower_bound, mut count_below) = (0.0, 0.0);
    for (&upper_bound, count) in Buckets::Wait.bounds().iter().zip(counts.map(f64::from)) {
        if count >= rank {
            return Some(
                lower_bound
                    + (upper_bound - lower_bound) * ((rank - count_below) / (count - count_below)),
            );
        }
        (lower_bound, count_below) = (upper_bound, count);
    }
    Some(lower_bound)
}
