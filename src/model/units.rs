//! Quantities with units.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const MICROS_PER_SECOND: u64 = 1_000_000;

/// A non-negative duration. It is stored as integer microseconds so that sums are exact, serializes
/// as a number of seconds, and saturates instead of overflowing.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(from = "f64", into = "f64")]
pub struct Seconds(u64);

impl Seconds {
    pub const ZERO: Self = Self(0);

    pub const fn new(seconds: u64) -> Self {
        Self(seconds.saturating_mul(MICROS_PER_SECOND))
    }

    pub const fn from_minutes(minutes: u64) -> Self {
        Self::new(minutes.saturating_mul(60))
    }

    pub const fn from_hours(hours: u64) -> Self {
        Self::from_minutes(hours.saturating_mul(60))
    }

    /// A day is always 24 hours.
    pub const fn from_days(days: u64) -> Self {
        Self::from_hours(days.saturating_mul(24))
    }

    /// Returns `end - start`, or zero if `end` is earlier.
    pub fn between(start: Timestamp, end: Timestamp) -> Self {
        Self(u64::try_from(end.as_microsecond() - start.as_microsecond()).unwrap_or(0))
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64 / MICROS_PER_SECOND as f64
    }

    #[must_use]
    pub fn mul_f64(self, factor: f64) -> Self {
        Self::from(self.as_f64() * factor)
    }

    /// Returns `self / total`, or `None` if `total` is zero.
    pub fn divide_by(self, total: Self) -> Option<f64> {
        (total > Self::ZERO).then(|| self.0 as f64 / total.0 as f64)
    }
}

/// Negative numbers and NaN become zero.
impl From<f64> for Seconds {
    fn from(seconds: f64) -> Self {
        Self((seconds * MICROS_PER_SECOND as f64).round() as u64)
    }
}

impl From<Seconds> for f64 {
    fn from(seconds: Seconds) -> Self {
        seconds.as_f64()
    }
}

impl From<Duration> for Seconds {
    fn from(duration: Duration) -> Self {
        Self(u64::try_from(duration.as_micros()).unwrap_or(u64::MAX))
    }
}

impl From<Seconds> for Duration {
    fn from(seconds: Seconds) -> Self {
        Self::from_micros(seconds.0)
    }
}

impl Add for Seconds {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Seconds {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// Saturates at zero.
impl Sub for Seconds {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Seconds {
    fn sum<I: Iterator<Item = Self>>(values: I) -> Self {
        values.fold(Self::ZERO, Add::add)
    }
}

/// Saturates at `Timestamp::MAX`, because both operands may be untrusted input.
impl Add<Seconds> for Timestamp {
    type Output = Self;

    fn add(self, duration: Seconds) -> Self {
        self.checked_add(Duration::from(duration)).unwrap_or(Self::MAX)
    }
}

/// Saturates at `Timestamp::MIN`.
impl Sub<Seconds> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Seconds) -> Self {
        self.checked_sub(Duration::from(duration)).unwrap_or(Self::MIN)
    }
}

/// Formats the two largest units: `0.4s`, `45s`, `2m 05s`, `1h 40m`, `3d 04h`.
impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.as_f64().round() as u64;
        f.pad(&match seconds {
            _ if self.0 > 0 && self.as_f64() < 0.95 => format!("{:.1}s", self.as_f64()),
            0..60 => format!("{seconds}s"),
            60..3_600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
            3_600..86_400 => format!("{}h {:02}m", seconds / 3_600, seconds % 3_600 / 60),
            _ => format!("{}d {:02}h", seconds / 86_400, seconds % 86_400 / 3_600),
        })
    }
}

/// Capacity used, in capacity-unit seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct CuSeconds(pub f64);

impl Add for CuSeconds {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for CuSeconds {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sum for CuSeconds {
    fn sum<I: Iterator<Item = Self>>(values: I) -> Self {
        values.fold(Self::default(), Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn display_uses_two_largest_units() {
        let formatted_durations = [0.0, 0.4, 45.2, 59.7, 125.0, 6_000.0, 273_600.0]
            .map(|seconds| Seconds::from(seconds).to_string());
        assert_eq!(
            formatted_durations,
            ["0s", "0.4s", "45s", "1m 00s", "2m 05s", "1h 40m", "3d 04h"]
        );
    }

    #[test]
    fn out_of_range_values_saturate() {
        assert_eq!(Seconds::from(-1.0), Seconds::ZERO);
        assert_eq!(Seconds::from(f64::NAN), Seconds::ZERO);
        assert_eq!(Timestamp::UNIX_EPOCH + Seconds::from(1e300), Timestamp::MAX);
        assert_eq!(Seconds::between(Timestamp::MAX, Timestamp::MIN), Seconds::ZERO);
    }
}
