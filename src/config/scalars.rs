//! Newtypes that parse and validate one scalar, and the parsers for text, numbers and durations.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use unicode_normalization::UnicodeNormalization;

use crate::model::Seconds;
use crate::model::policy::Pattern;

/// The error is a message that says how to correct the value.
pub(super) type ParseResult<T> = Result<T, String>;

/// Defines newtypes, each as `Name(Inner): JSON Schema type = parser;`.
///
/// A field of type `Inner` or `Option<Inner>` can use `deserialize_with = "Name::deserialize_inner"`.
macro_rules! define_scalars {
    ($($(#[$attribute:meta])* $name:ident($inner:ty): $json_type:tt = $parser:expr;)*) => {$(
        $(#[$attribute])*
        #[allow(dead_code, reason = "some types are used only through `deserialize_inner`")]
        pub(super) struct $name(pub $inner);

        impl $name {
            pub fn deserialize_inner<'de, D, T>(deserializer: D) -> Result<T, D::Error>
            where
                D: serde::Deserializer<'de>,
                T: From<$inner>,
            {
                $crate::config::scalars::deserialize_scalar::<D, $inner>(deserializer, $parser).map(T::from)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Self::deserialize_inner(deserializer).map(Self)
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({ "type": $json_type })
            }
        }
    )*};
}
pub(super) use define_scalars;

define_scalars! {
    // YAML editors see a name such as `007` or `true` as a number or a boolean.
    Text(String): ["string", "number", "boolean"] = parse_text;
    NamePattern(Pattern): ["string", "number", "boolean"] =
        |text| Ok(Pattern::new(&parse_text(text)?));
    FilePath(PathBuf): "string" = |text| require_non_empty(text).map(PathBuf::from);
    /// A duration of up to one day that may be zero.
    Delay(Seconds): "string" = |text| parse_duration(text, Seconds::ZERO..=Seconds::from_days(1));
}

pub(super) fn deserialize_scalar<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    parse: fn(&str) -> ParseResult<T>,
) -> Result<T, D::Error> {
    parse(&String::deserialize(deserializer)?).map_err(de::Error::custom)
}

/// Applies Unicode NFC, so that a label equals the same word typed on another system.
pub(super) fn parse_text(text: &str) -> ParseResult<String> {
    require_non_empty(text).map(|text| text.nfc().collect())
}

fn require_non_empty(text: &str) -> ParseResult<&str> {
    if text.is_empty() { Err("is empty; give a value".to_owned()) } else { Ok(text) }
}

pub(super) fn parse_number<T: FromStr + PartialOrd + Display>(
    text: &str,
    range: RangeInclusive<T>,
) -> ParseResult<T> {
    let number = text.replace('_', "").parse().ok().filter(|number| range.contains(number));
    let (min, max) = (range.start(), range.end());
    number.ok_or_else(|| format!("{text:?} is not valid; give a number from {min} to {max}"))
}

pub(super) fn parse_duration(text: &str, range: RangeInclusive<Seconds>) -> ParseResult<Seconds> {
    if text.split(|character: char| !character.is_alphabetic()).any(|unit| unit == "M") {
        return Err(format!("{text:?} could be minutes or months; write `m`, or days as `d`"));
    }
    let duration = humantime::parse_duration(&text.to_lowercase()).map_err(|_| {
        format!("{text:?} is not a duration; give a number and a unit, as in 30s, 5m, 2h or 90d")
    })?;
    Some(Seconds::from(duration)).filter(|duration| range.contains(duration)).ok_or_else(|| {
        let (min, max) = (format_duration(*range.start()), format_duration(*range.end()));
        format!("{text:?} is out of range; give from {min} to {max}")
    })
}

/// Parses the length of a lookback period given on the command line.
pub fn parse_lookback(text: &str) -> ParseResult<Seconds> {
    parse_duration(text, Seconds::new(1)..=Seconds::from_days(3_660))
}

/// Formats `duration` in the syntax of the configuration file.
fn format_duration(duration: Seconds) -> String {
    const SECONDS_PER_DAY: u64 = 86_400;
    match Duration::from(duration) {
        duration if duration.as_secs() > SECONDS_PER_DAY => {
            format!("{}d", duration.as_secs() / SECONDS_PER_DAY)
        }
        duration => humantime::format_duration(duration).to_string(),
    }
}
