//! Parses the timestamp formats of Fabric, Spark, Kusto and PowerShell.

use std::ops::Range;

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

use super::FromJson;

/// Other years are placeholders: .NET's 0001 and 9999, Spark's 1969 and Unix's 1970.
const VALID_YEARS: Range<i16> = 1971..9000;

/// Parses a date and time followed by `Z`, an offset, `GMT` or nothing (UTC). Truncates to
/// microseconds.
fn parse_timestamp(text: &str) -> Option<Timestamp> {
    let (datetime, offset) = parse_datetime_and_offset(text)?;
    Timestamp::from_microsecond(offset.to_timestamp(datetime).ok()?.as_microsecond()).ok()
}

fn parse_datetime_and_offset(text: &str) -> Option<(DateTime, Offset)> {
    let (datetime, offset) = match parse_dotnet_date(text) {
        Some(instant) => (Offset::UTC.to_datetime(instant), Offset::UTC),
        None => {
            let pieces = Pieces::parse(text.trim_suffix("GMT")).ok()?;
            let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
            (pieces.date().to_datetime(pieces.time()?), offset)
        }
    };
    VALID_YEARS.contains(&datetime.year()).then_some((datetime, offset))
}

/// Windows PowerShell's `/Date(1767229261410)/`: Unix milliseconds. An offset suffix such as
/// `+0200` names the writer's zone, and does not change the instant.
fn parse_dotnet_date(text: &str) -> Option<Timestamp> {
    let milliseconds = text.strip_prefix("/Date(")?.strip_suffix(")/")?.split(['+', '-']).next()?;
    Timestamp::from_millisecond(milliseconds.parse().ok()?).ok()
}

impl FromJson for Timestamp {
    fn from_text(text: &str) -> Option<Self> {
        parse_timestamp(text)
    }
}

/// A schedule's bound: a wall-clock time in the schedule's zone, regardless of its suffix.
impl FromJson for DateTime {
    fn from_text(text: &str) -> Option<Self> {
        parse_datetime_and_offset(text).map(|(datetime, _)| datetime)
    }
}

/// A schedule's `hh:mm`.
impl FromJson for Time {
    fn from_text(text: &str) -> Option<Self> {
        text.parse().or_else(|_| Self::strptime("%H:%M", text)).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn all_timestamp_formats_parse_to_the_same_instant() {
        let expected = Timestamp::from_millisecond(1_767_229_261_410).ok();
        for text in [
            "2026-01-01T01:01:01.41",
            "2026-01-01T01:01:01.4100009Z",
            "2026-01-01T01:01:01.410GMT",
            "2026-01-01T01:01:01.41+00:00",
            "2026-01-01T03:01:01.41+02:00",
            "2026-01-01 01:01:01.4100000",
            "/Date(1767229261410)/",
        ] {
            assert_eq!(parse_timestamp(text), expected, "{text}");
        }
    }

    #[test]
    fn placeholders_and_invalid_timestamps_parse_to_none() {
        for text in [
            "",
            "0001-01-01T00:00:00",
            "1969-12-31T23:59:59.999GMT",
            "9999-12-31T23:59:59.9999999Z",
            "/Date(-62135596800000)/",
            "/Date(0)/",
            "2026-01-01",
            "2026-02-30T00:00:00Z",
            "6/14/2025, 7:47:13 PM",
        ] {
            assert_eq!(parse_timestamp(text), None, "{text}");
        }
    }
}
