//! A set of days of the week.

use jiff::civil::Weekday;

/// A bit set of weekdays. Bit 0 is Monday.
///
/// The `Debug` output is part of the stored maintenance fingerprint, so it must not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Weekdays(u8);

impl Weekdays {
    pub const ALL: Self = Self(0b111_1111);

    /// The inclusive range between two offsets from Monday (0 to 6). It may wrap past Sunday.
    pub fn from_range(first_offset: usize, last_offset: usize) -> Self {
        let length = (last_offset + 7 - first_offset) % 7;
        Self((first_offset..=first_offset + length).fold(0, |bits, day| bits | 1 << (day % 7)))
    }

    pub fn contains(self, day: Weekday) -> bool {
        self.0 & (1 << day.to_monday_zero_offset()) != 0
    }
}

/// Collects the union of the sets.
impl FromIterator<Self> for Weekdays {
    fn from_iter<I: IntoIterator<Item = Self>>(sets: I) -> Self {
        Self(sets.into_iter().fold(0, |bits, set| bits | set.0))
    }
}
