//! Formats names, numbers, durations and times as text.

use std::fmt::Display;

use itertools::Itertools;
use jiff::Timestamp;

use crate::model::{CostExclusions, CuSeconds, Interval, Layer, Seconds};

/// The name of `layer` in a sentence.
pub fn get_layer_name(layer: Layer) -> &'static str {
    match layer {
        Layer::StartDelay => "start delay",
        Layer::Queued => "queueing",
        Layer::Startup => "start-up",
        Layer::Work => "work",
        Layer::Idle => "idle time",
        Layer::Overhead => "overhead",
        Layer::Unknown => "unknown",
    }
}

/// `name` in quotation marks, truncated to 80 characters.
pub fn quote_name(name: impl Display) -> String {
    const MAX_CHARS: usize = 80;
    let name = name.to_string();
    let ellipsis = if name.chars().count() > MAX_CHARS { "…" } else { "" };
    format!("“{name:.MAX_CHARS$}{ellipsis}”")
}

/// `number` with thousands separators: `1,234,567`.
pub fn format_number(number: impl Display) -> String {
    let digits: Vec<char> = number.to_string().chars().collect();
    digits.rchunks(3).rev().map(String::from_iter).join(",")
}

/// `number` and `noun`, which must have a regular plural: `1 run`, `2,185 activities`.
pub fn format_count(number: impl Display, noun: &str) -> String {
    let number = format_number(number);
    match noun.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
        _ if number == "1" => format!("1 {noun}"),
        Some(stem) => format!("{number} {stem}ies"),
        None => format!("{number} {noun}s"),
    }
}

/// `amount` rounded to an integer, with thousands separators.
pub fn format_rounded(amount: f64) -> String {
    format_number(amount.round() as u64)
}

/// A copy's throughput: `1,533 KB/s`, `0.42 KB/s`.
pub fn format_throughput(kilobytes_per_second: f64) -> String {
    match kilobytes_per_second {
        ..10.0 => format!("{kilobytes_per_second:.2} KB/s"),
        _ => format!("{} KB/s", format_rounded(kilobytes_per_second)),
    }
}

/// `value` for a table cell, or a dash if it is unknown.
pub fn format_or_dash(value: Option<impl Display>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

/// `value`, preceded by `at least` if `is_lower_bound`.
pub fn format_bound(value: impl Display, is_lower_bound: bool) -> String {
    if is_lower_bound { format!("at least {value}") } else { value.to_string() }
}

/// ` (usually 4s)`, or an empty string if `baseline_value` is unknown.
pub fn format_baseline_suffix(baseline_value: Option<impl Display>) -> String {
    baseline_value.map_or_default(|baseline_value| format!(" (usually {baseline_value})"))
}

/// `ratio` as an integer percentage.
pub fn format_percent(ratio: f64) -> String {
    format!("{:.0}%", ratio * 100.0)
}

/// A relative change as a signed integer percentage: `+40%`, `0%`, `−25%`.
pub fn format_change(ratio: f64) -> String {
    match (ratio * 100.0).round() {
        percent if percent > 0.0 => format!("+{percent:.0}%"),
        percent if percent < 0.0 => format!("−{:.0}%", -percent),
        _ => "0%".into(),
    }
}

/// An amount of capacity: `36,000 CU-s`.
pub fn format_cu_seconds(amount: CuSeconds) -> String {
    format!("{} CU-s", format_rounded(amount.0))
}

/// What a cost excludes, if anything: `Spark 52m 00s (billed separately); 1 copy of unknown cost`.
pub fn format_exclusions(exclusions: CostExclusions) -> Option<String> {
    let times = [
        ("Spark", exclusions.spark_seconds),
        ("dataflows", exclusions.dataflow_seconds),
        ("warehouse and SQL", exclusions.sql_seconds),
        ("semantic models", exclusions.semantic_model_seconds),
        ("child runs", exclusions.child_run_seconds),
        ("other services", exclusions.other_seconds),
    ];
    let times = (times.into_iter().filter(|&(_, seconds)| seconds > Seconds::ZERO))
        .map(|(service, seconds)| format!("{service} {seconds}"))
        .join(", ");
    let clauses = [
        (!times.is_empty()).then(|| format!("{times} (billed separately)")),
        exclusions.has_unpriced_copies().then(|| {
            format!("{} of unknown cost", format_count(exclusions.unpriced_copies, "copy"))
        }),
    ];
    Some(clauses.into_iter().flatten().join("; ")).filter(|text| !text.is_empty())
}

/// `amount`, a cost of data movement, as a lower bound if `exclusions` has unpriced copies.
pub fn format_copy_cost(amount: impl Display, exclusions: Option<CostExclusions>) -> String {
    format_bound(amount, exclusions.is_some_and(CostExclusions::has_unpriced_copies))
}

/// A time of day: `05:02:10 UTC`.
pub fn format_utc_time(instant: Timestamp) -> String {
    format!("{} UTC", format_time_of_day(instant))
}

/// A time of day in UTC, without the zone: `05:02:10`.
pub fn format_time_of_day(instant: Timestamp) -> String {
    instant.strftime("%H:%M:%S").to_string()
}

/// A date and time in UTC, without the zone: `Mon 5 Oct 05:02`.
pub fn format_date_time(instant: Timestamp) -> String {
    instant.strftime("%a %-d %b %H:%M").to_string()
}

/// `time` relative to `now`: `12m 05s ago`, `in 3h 10m`.
pub fn format_relative_time(time: Timestamp, now: Timestamp) -> String {
    if time <= now {
        format!("{} ago", Seconds::between(time, now))
    } else {
        format!("in {}", Seconds::between(now, time))
    }
}

/// The UTC dates of `interval`: `on 5 Oct`, `from 5 Oct to 9 Oct`.
pub fn format_date_range(interval: Interval) -> String {
    let (start, end) = (format_date(interval.start), format_date(interval.end));
    if start == end { format!("on {start}") } else { format!("from {start} to {end}") }
}

/// A date in UTC: `5 Oct`.
pub fn format_date(instant: Timestamp) -> String {
    instant.strftime("%-d %b").to_string()
}

/// The first three distinct `names`, and the number of omitted ones.
pub fn format_name_list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const MAX_LISTED: usize = 3;
    let names: Vec<_> = names.into_iter().unique().collect();
    let listed_names = names.iter().take(MAX_LISTED).map(quote_name).join(", ");
    match names.len().saturating_sub(MAX_LISTED) {
        0 => listed_names,
        omitted_count => format!("{listed_names} and {} more", format_number(omitted_count)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn change_is_rounded_before_choosing_sign() {
        assert_eq!([0.4, 0.004, -0.004, -0.25].map(format_change), ["+40%", "0%", "0%", "−25%"]);
    }

    #[test]
    fn relative_times_and_date_ranges_depend_on_order_and_day() {
        let start: Timestamp = "2026-10-05T05:00:00Z".parse().unwrap();
        let end = start + Seconds::new(725);
        assert_eq!(format_relative_time(start, end), "12m 05s ago");
        assert_eq!(format_relative_time(end, start), "in 12m 05s");
        assert_eq!(format_date_range(Interval::new(start, end)), "on 5 Oct");
        let four_days = Interval::new(start, start + Seconds::from_days(4));
        assert_eq!(format_date_range(four_days), "from 5 Oct to 9 Oct");
    }

    #[test]
    fn counts_use_plurals_and_thousands_separators() {
        assert_eq!(format_count(1, "copy"), "1 copy");
        assert_eq!(format_count(14, "day"), "14 days");
        assert_eq!(format_count(2185, "activity"), "2,185 activities");
        assert_eq!(format_count(100_000, "run"), "100,000 runs");
        assert_eq!(format_name_list(["a", "b", "a", "c", "d"]), "“a”, “b”, “c” and 1 more");
    }
}
