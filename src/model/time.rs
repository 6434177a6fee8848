//! Half-open time ranges.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Seconds;

/// The time from `start` up to, but not including, `end`. It is empty unless `end` is later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Interval {
    pub start: Timestamp,
    pub end: Timestamp,
}

impl Interval {
    pub const UNBOUNDED: Self = Self { start: Timestamp::MIN, end: Timestamp::MAX };

    /// From `start` to `end`, or empty at `start` if `end` comes first.
    pub fn new(start: Timestamp, end: Timestamp) -> Self {
        Self { start, end: end.max(start) }
    }

    /// The range from `start`, with no upper bound.
    pub fn from_start(start: Timestamp) -> Self {
        Self { start, end: Timestamp::MAX }
    }

    pub fn duration(self) -> Seconds {
        Seconds::between(self.start, self.end)
    }

    pub fn contains(self, instant: Timestamp) -> bool {
        (self.start..self.end).contains(&instant)
    }

    /// Returns the intersection with `other`, or `None` if it is empty.
    pub fn intersect(self, other: Self) -> Option<Self> {
        let (start, end) = (self.start.max(other.start), self.end.min(other.end));
        (start < end).then_some(Self { start, end })
    }
}
