//! A keyed pseudorandom number generator, so that each run can be regenerated independently.

use super::time::Millis;

/// SplitMix64's output function.
pub fn mix_bits(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

/// A SplitMix64 stream that depends only on the `key` passed to `new`.
pub struct Rng(u64);

impl Rng {
    pub fn new(key: &[u64]) -> Self {
        Self(key.iter().fold(0, |state, part| mix_bits(state ^ part)))
    }

    /// Returns a uniform value in `0.0..1.0`.
    pub fn sample_unit(&mut self) -> f64 {
        self.0 = mix_bits(self.0);
        (self.0 >> 11) as f64 / (1_u64 << 53) as f64
    }

    pub fn sample_bool(&mut self, probability: f64) -> bool {
        self.sample_unit() < probability
    }

    pub fn sample_range(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.sample_unit()
    }

    pub fn sample_index(&mut self, count: usize) -> usize {
        (self.sample_unit() * count as f64) as usize
    }

    /// Samples a duration with this `mean` and a standard deviation of `spread * mean`. The
    /// triangular distribution is bounded, so a query can bound the start time of a run that ends
    /// in its period.
    pub fn sample_duration(&mut self, mean: Millis, spread: f64) -> Millis {
        let deviation =
            (self.sample_unit() + self.sample_unit() - 1.0) * Self::MAX_DEVIATION * spread;
        (mean as f64 * (1.0 + deviation).max(0.1)) as Millis
    }

    /// The maximum deviation of [`Self::sample_duration`] from its mean, in standard deviations.
    pub const MAX_DEVIATION: f64 = 2.45;
}
