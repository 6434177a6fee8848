//! Parsers for times of day, dates, weekdays and time zones.

use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{self, TimeZone};
use windows_timezones::WindowsTimezone;

use super::error::find_similar_name;
use super::scalars::{ParseResult, define_scalars};
use super::validator::Validator;
use crate::model::policy::Weekdays;

const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

define_scalars! {
    TimeOfDay(Time): "string" = parse_time;
    CalendarDate(Date): "string" = parse_date;
    UtcInstant(Timestamp): "string" = |text| parse_instant(text, &TimeZone::UTC);
    ZoneName(TimeZone): "string" = parse_time_zone;
    WeekdayRange(Weekdays): "string" = parse_weekdays;
    Month(i8): ["string", "integer"] = parse_month;
    DayOfMonth(i8): ["string", "integer"] = parse_day_of_month;
}

/// Returns the items of the filter at `key`. An unset filter matches everything, so an empty list
/// is reported as an error.
pub(super) fn validate_filter<T>(
    key: &str,
    filter: Option<Vec<T>>,
    validator: &mut Validator,
) -> impl Iterator<Item = T> + use<T> {
    if filter.as_ref().is_some_and(Vec::is_empty) {
        validator.reject_key(key, "is empty; name some, or leave it out for all");
    }
    filter.into_iter().flatten()
}

pub(super) fn validate_days(
    days: Option<Vec<WeekdayRange>>,
    validator: &mut Validator,
) -> Weekdays {
    let days = days.or_else(|| Some(vec![WeekdayRange(Weekdays::ALL)]));
    validate_filter("days", days, validator).map(|range| range.0).collect()
}

/// Parses one day, or a range such as `mon-fri`, which may wrap past Sunday.
fn parse_weekdays(text: &str) -> ParseResult<Weekdays> {
    let (first_day, last_day) = match text.to_lowercase().trim_end_matches('s') {
        "weekday" => ("mon", "fri"),
        "weekend" => ("sat", "sun"),
        _ => text.split_once(['-', '–']).unwrap_or((text, text)),
    };
    let range = find_by_prefix(&WEEKDAYS, first_day).zip(find_by_prefix(&WEEKDAYS, last_day));
    range.map(|(first_day, last_day)| Weekdays::from_range(first_day, last_day)).ok_or_else(|| {
        format!("{text:?} is not a day; write mon, tue, wed, thu, fri, sat, sun or mon-fri")
    })
}

/// Parses a month name or number into a number from 1 to 12.
fn parse_month(text: &str) -> ParseResult<i8> {
    find_by_prefix(&MONTHS, text)
        .and_then(|index| i8::try_from(index + 1).ok())
        .or_else(|| text.parse().ok().filter(|month| (1..=12).contains(month)))
        .ok_or_else(|| format!("{text:?} is not a month; write jan to dec, or 1 to 12"))
}

fn parse_day_of_month(text: &str) -> ParseResult<i8> {
    let day = if text.eq_ignore_ascii_case("last") { Some(-1) } else { text.parse().ok() };
    day.filter(|day: &i8| (1..=31).contains(&day.unsigned_abs())).ok_or_else(|| {
        format!("{text:?} is not a day of the month; give 1 to 31, or -1 for the last, and so on")
    })
}

/// Returns the index of the name that starts with `prefix`, which needs at least three letters.
fn find_by_prefix(names: &[&str], prefix: &str) -> Option<usize> {
    let prefix = prefix.trim().to_lowercase();
    names.iter().position(|name| prefix.len() >= 3 && name.starts_with(&prefix))
}

pub(super) fn parse_time(text: &str) -> ParseResult<Time> {
    let compact_text = text.split_whitespace().collect::<String>();
    ["%H:%M", "%H:%M:%S", "%I:%M%p", "%I:%M:%S%p", "%I%p"]
        .iter()
        .find_map(|format| Time::strptime(format, &compact_text).ok())
        .ok_or_else(|| format!("{text:?} is not a time of day; write it as 06:00, up to 23:59"))
}

/// Requires the year first or a month name, because `01/02/2027` is ambiguous.
pub(super) fn parse_date(text: &str) -> ParseResult<Date> {
    let dashed_text =
        text.split(['/', '.', ',', ' ', '-']).filter(|part| !part.is_empty()).join("-");
    ["%Y-%m-%d", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y"]
        .iter()
        .find_map(|format| Date::strptime(format, &dashed_text).ok())
        .filter(|date| date.year() >= 1_000)
        .ok_or_else(|| format!("{text:?} is not a date; write year-month-day, as in 2027-12-25"))
}

/// Parses a timestamp with an offset, or a date with an optional time in `time_zone`.
pub(super) fn parse_instant(text: &str, time_zone: &TimeZone) -> ParseResult<Timestamp> {
    let parse_local_time = || {
        let separators = text.match_indices(['T', 't', ' ']).take(5);
        let (date, time) = separators
            .map(|(index, _)| (&text[..index], &text[index + 1..]))
            .find_map(|(date, time)| parse_date(date).ok().zip(parse_time(time).ok()))
            .or_else(|| Some((parse_date(text).ok()?, Time::MIN)))?;
        time_zone.to_timestamp(DateTime::from_parts(date, time)).ok()
    };
    text.parse().ok().or_else(parse_local_time).ok_or_else(|| {
        format!("{text:?} is not a date or an instant; write 2027-03-01 or 2027-03-01 18:00")
    })
}

/// Parses an IANA or Windows time zone name. The error suggests a similar name.
pub fn parse_time_zone(text: &str) -> ParseResult<TimeZone> {
    let windows_zone = to_windows_case(text).parse::<WindowsTimezone>();
    let name = windows_zone.map_or(text, |windows_zone| windows_zone.tzdb_id());
    TimeZone::get(name).ok().filter(|time_zone| !time_zone.is_unknown()).ok_or_else(|| {
        let list_names = || tz::db().available().map(|name| name.to_string());
        let city = format!("/{}", text.replace(' ', "_").to_lowercase());
        let suggestion = list_names()
            .find(|name| name.to_lowercase().ends_with(&city))
            .or_else(|| find_similar_name(text, list_names()))
            .map_or(".".to_owned(), |name| format!("; did you mean {name}?"));
        format!(
            "{text:?} is not a time zone{suggestion} Give an IANA name, as in Europe/London, or a \
             Windows one, as in GMT Standard Time"
        )
    })
}

/// Capitalizes `text` like a Windows time zone name.
fn to_windows_case(text: &str) -> String {
    const ACRONYMS: [&str; 8] = ["AUS", "FLE", "GMT", "GTB", "SA", "SE", "US", "UTC"];
    let is_separator = |character: char| !character.is_ascii_alphabetic();
    let capitalize_word = |word: &str| {
        let uppercase_word = word.to_ascii_uppercase();
        match uppercase_word.split_at_checked(1) {
            Some((initial, rest))
                if !ACRONYMS.contains(&uppercase_word.trim_end_matches(is_separator)) =>
            {
                format!("{initial}{}", rest.to_ascii_lowercase())
            }
            _ => uppercase_word,
        }
    };
    text.split_inclusive(is_separator).map(capitalize_word).collect()
}
