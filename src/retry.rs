//! The retry policy: exponential backoff with jitter.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;

use crate::model::Seconds;

/// Jitter shortens a delay by up to this fraction, so no delay exceeds `max_delay`.
const MAX_JITTER_FRACTION: f64 = 0.25;

/// Delays that grow from `initial_delay` by `multiplier` on each attempt, up to `max_delay`.
#[derive(Clone, Copy, Debug)]
pub struct RetryPolicy {
    initial_delay: Seconds,
    max_delay: Seconds,
    multiplier: f64,
}

impl RetryPolicy {
    /// A policy whose delay doubles on each attempt.
    pub const fn new(initial_delay: Seconds, max_delay: Seconds) -> Self {
        Self { initial_delay, max_delay, multiplier: 2.0 }
    }

    #[must_use]
    pub const fn with_multiplier(self, multiplier: f64) -> Self {
        Self { multiplier, ..self }
    }

    /// Returns the delay after a failure that follows `attempt_index` earlier failures. It is at
    /// least `retry_after`, the server's `Retry-After`, even if that exceeds `max_delay`.
    pub fn compute_delay(
        &self,
        attempt_index: u32,
        retry_after: Option<Seconds>,
        jitter: Jitter,
    ) -> Seconds {
        let delay = self.initial_delay.mul_f64(self.multiplier.powf(attempt_index.into()));
        jitter.shorten_delay(delay.min(self.max_delay)).max(retry_after.unwrap_or_default())
    }

    /// Returns the delay before polling again for incomplete data, for a caller that stores the
    /// `elapsed` sum of its earlier delays instead of their count. The sum grows by `multiplier`.
    pub fn compute_poll_delay(&self, elapsed: Seconds, jitter: Jitter) -> Seconds {
        let delay = elapsed.mul_f64(self.multiplier - 1.0).max(self.initial_delay);
        jitter.shorten_delay(delay.min(self.max_delay))
    }
}

/// The pseudorandom fraction by which one delay is shortened.
#[derive(Clone, Copy, Debug)]
pub struct Jitter(f64);

impl Jitter {
    /// Seeds the fraction from `key`, which separates the callers in one process, and from `now`,
    /// whose microseconds separate replicas. With a manual clock the result is reproducible.
    pub fn new(key: impl Hash, now: Timestamp) -> Self {
        let mut hasher = DefaultHasher::new();
        (key, now).hash(&mut hasher);
        Self(fastrand::Rng::with_seed(hasher.finish()).f64() * MAX_JITTER_FRACTION)
    }

    fn shorten_delay(self, delay: Seconds) -> Seconds {
        delay - delay.mul_f64(self.0)
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;

    use super::*;

    const POLICY: RetryPolicy = RetryPolicy::new(Seconds::new(10), Seconds::new(60));
    const NO_JITTER: Jitter = Jitter(0.0);
    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    #[test]
    fn delay_grows_by_multiplier_up_to_max_delay() {
        for (multiplier, expected) in [(2.0, [10, 20, 40, 60, 60]), (4.0, [10, 40, 60, 60, 60])] {
            let policy = POLICY.with_multiplier(multiplier);
            let delays = [0, 1, 2, 3, u32::MAX]
                .map(|attempt_index| policy.compute_delay(attempt_index, None, NO_JITTER));
            assert_eq!(delays, expected.map(Seconds::new));
        }
    }

    #[test]
    fn poll_delay_grows_with_elapsed_time_within_bounds() {
        let policy = POLICY.with_multiplier(1.5);
        let delays =
            [0, 50, 500].map(|elapsed| policy.compute_poll_delay(Seconds::new(elapsed), NO_JITTER));
        assert_eq!(delays, [10, 25, 60].map(Seconds::new));
    }

    #[test]
    fn jitter_spreads_delays_over_the_quarter_below_max_delay() {
        let delays = (0..1_000).map(|key| POLICY.compute_delay(9, None, Jitter::new(key, NOW)));
        let (min_delay, max_delay) = delays.minmax().into_option().unwrap();
        assert!((45.0..46.0).contains(&min_delay.as_f64()), "{min_delay}");
        assert!((59.0..=60.0).contains(&max_delay.as_f64()), "{max_delay}");
    }

    #[test]
    fn jitter_is_reproducible_and_differs_between_clocks() {
        let compute_delay = |now| POLICY.compute_delay(0, None, Jitter::new("task", now));
        assert_eq!(compute_delay(NOW), compute_delay(NOW));
        assert_ne!(compute_delay(NOW), compute_delay(NOW + Seconds::from(0.000_001)));
    }

    #[test]
    fn retry_after_is_a_lower_bound_even_above_max_delay() {
        let retry_after = Seconds::new(90);
        assert_eq!(POLICY.compute_delay(0, Some(retry_after), Jitter::new(0, NOW)), retry_after);
        assert_eq!(POLICY.compute_delay(1, Some(Seconds::new(1)), NO_JITTER), Seconds::new(20));
    }
}
