//! Template filters over [`crate::format`]. They are trait methods so that templates can chain
//! them.

use std::fmt::Display;

use jiff::Timestamp;

use crate::alerting::{Measure, RegressionCause};
use crate::format;
use crate::model::{CuSeconds, Interval, Layer, Seconds};
use crate::query::NamedId;
use crate::query::overview::{describe_cause, get_measure_name};

/// The placeholder for an unknown value.
const UNKNOWN: &str = "–";

/// The default format of a value on a page.
pub(super) trait DisplayValue {
    fn to_text(&self) -> String;
}

impl<T: DisplayValue> DisplayValue for Option<T> {
    fn to_text(&self) -> String {
        self.as_ref().map_or_else(|| UNKNOWN.into(), T::to_text)
    }
}

impl DisplayValue for Seconds {
    fn to_text(&self) -> String {
        self.to_string()
    }
}

impl DisplayValue for Timestamp {
    fn to_text(&self) -> String {
        format::format_date_time(*self)
    }
}

impl DisplayValue for Interval {
    fn to_text(&self) -> String {
        format::format_date_range(*self)
    }
}

impl DisplayValue for CuSeconds {
    fn to_text(&self) -> String {
        format::format_cu_seconds(*self)
    }
}

impl DisplayValue for Layer {
    fn to_text(&self) -> String {
        format::get_layer_name(*self).into()
    }
}

impl DisplayValue for Measure {
    fn to_text(&self) -> String {
        get_measure_name(*self).into()
    }
}

impl DisplayValue for RegressionCause {
    fn to_text(&self) -> String {
        describe_cause(self)
    }
}

impl<Id: Display> DisplayValue for NamedId<Id> {
    fn to_text(&self) -> String {
        self.name.clone().unwrap_or_else(|| self.id.to_string())
    }
}

pub(super) trait CountFilters: Display {
    /// Formats the count with `noun`: `2,185 activities`.
    fn format_count(&self, noun: &str) -> String {
        format::format_count(self, noun)
    }
}

macro_rules! impl_count_filters {
    ($($number:ty),*) => {$(
        impl CountFilters for $number {}

        impl DisplayValue for $number {
            fn to_text(&self) -> String {
                format::format_number(self)
            }
        }
    )*};
}

impl_count_filters!(u32, u64, usize);

/// Filters for a ratio that may be unknown.
pub(super) trait RatioFilters: Copy + Into<Option<f64>> {
    fn format_percent(self) -> String {
        self.into().map_or_else(|| UNKNOWN.into(), format::format_percent)
    }

    /// Formats a signed percentage: `+40%`.
    fn format_change(self) -> String {
        self.into().map_or_else(|| UNKNOWN.into(), format::format_change)
    }
}

impl RatioFilters for f64 {}
impl RatioFilters for Option<f64> {}

pub(super) trait TimestampFilters: Copy + Into<Timestamp> {
    /// `05:02:10`, in UTC.
    fn format_time(self) -> String {
        format::format_time_of_day(self.into())
    }

    /// `5 Oct`.
    fn format_day(self) -> String {
        format::format_date(self.into())
    }

    /// `12m 05s ago`, or `in 3h 10m`.
    fn format_relative(self, now: &Timestamp) -> String {
        format::format_relative_time(self.into(), *now)
    }
}

impl TimestampFilters for Timestamp {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unknown_values_are_formatted_as_dash() {
        let texts = [None::<Seconds>.to_text(), None.format_percent(), None.format_change()];
        assert_eq!(texts, ["–"; 3]);
    }

    #[test]
    fn change_is_rounded_before_sign_is_added() {
        let texts = [0.404, -0.001, -0.25].map(RatioFilters::format_change);
        assert_eq!(texts, ["+40%", "0%", "−25%"]);
    }
}
