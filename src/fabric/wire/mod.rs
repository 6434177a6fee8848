//! Lenient JSON parsing.
//!
//! Any field may be absent, null or of an unexpected type. That affects only the field, so every
//! field is an `Option`. Undeclared fields are skipped without buffering, which keeps payloads out
//! of memory. No parser here quotes a value in an error.

mod list;
mod scalars;
mod time;

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

pub use list::Batch;
pub(super) use list::{ListItem, Page, ParseError, ParsedItems, is_item_limit_error};
pub(super) use scalars::{Code, Fingerprint, NormalizedEnum};

/// A value that can be parsed from some JSON types. The other types yield `None`.
pub(super) trait FromJson: Sized {
    fn from_any<'de, D: Deserializer<'de>>(value: D) -> Result<Option<Self>, D::Error> {
        value.deserialize_any(AnyValueVisitor(PhantomData))
    }

    fn from_text(_text: &str) -> Option<Self> {
        None
    }

    fn from_number(_number: f64) -> Option<Self> {
        None
    }

    fn from_flag(_flag: bool) -> Option<Self> {
        None
    }

    fn from_array<'de, A: SeqAccess<'de>>(array: A) -> Result<Option<Self>, A::Error> {
        IgnoredAny.visit_seq(array).map(|_| None)
    }

    fn from_object<'de, A: MapAccess<'de>>(object: A) -> Result<Option<Self>, A::Error> {
        IgnoredAny.visit_map(object).map(|_| None)
    }
}

/// A set of named fields: a JSON object, or a Kusto row with its column names.
pub(super) trait Record: Default {
    /// Returns the declared spelling of `name`, if the record has that field.
    fn resolve_key(name: &[u8]) -> Option<&'static str>;

    /// Parses `value` into the field `key`, which [`Record::resolve_key`] returned.
    fn set_field<'de, D: Deserializer<'de>>(&mut self, key: &str, value: D)
    -> Result<(), D::Error>;

    fn parse_object<'de, A: MapAccess<'de>>(mut object: A) -> Result<Self, A::Error> {
        let mut record = Self::default();
        while let Some(key) = object.next_key_seed(KeySeed(Self::resolve_key))? {
            object.next_value_seed(FieldSeed(&mut record, key))?;
        }
        Ok(record)
    }
}

/// Returns the element of `keys` that equals `name`, ignoring letter case.
pub(super) fn find_key(keys: &[&'static str], name: &[u8]) -> Option<&'static str> {
    keys.iter().copied().find(|key| name.eq_ignore_ascii_case(key.as_bytes()))
}

/// Declares [`Record`]s, as `"jsonKey" | "alias" => field: Type`. Keys match in any letter case.
macro_rules! record {
    ($($(#[$meta:meta])* $vis:vis struct $name:ident {
        $($($key:literal)|+ => $field_vis:vis $field:ident: $type:ty,)*
    })*) => {$(
        $(#[$meta])*
        #[derive(Default)]
        $vis struct $name {
            $($field_vis $field: Option<$type>,)*
        }

        impl $crate::fabric::wire::Record for $name {
            fn resolve_key(name: &[u8]) -> Option<&'static str> {
                $crate::fabric::wire::find_key(&[$($($key,)+)*], name)
            }

            fn set_field<'de, D>(&mut self, key: &str, value: D) -> Result<(), D::Error>
            where
                D: serde::Deserializer<'de>,
            {
                match key {
                    $($($key)|+ => self.$field = $crate::fabric::wire::parse_field(value)?,)*
                    _ => $crate::fabric::wire::skip_value(value)?,
                }
                Ok(())
            }
        }

        impl $crate::fabric::wire::FromJson for $name {
            fn from_text(text: &str) -> Option<Self> {
                $crate::fabric::wire::parse_embedded_json(text)
            }

            fn from_object<'de, A>(object: A) -> Result<Option<Self>, A::Error>
            where
                A: serde::de::MapAccess<'de>,
            {
                $crate::fabric::wire::Record::parse_object(object).map(Some)
            }
        }
    )*};
}
pub(super) use record;

/// Parses one value of any JSON type.
pub(super) fn parse_field<'de, T: FromJson, D: Deserializer<'de>>(
    value: D,
) -> Result<Option<T>, D::Error> {
    T::from_any(value)
}

pub(super) fn skip_value<'de, D: Deserializer<'de>>(value: D) -> Result<(), D::Error> {
    IgnoredAny::deserialize(value).map(drop)
}

/// Parses an object that is encoded as a JSON string, as Kusto's `dynamic` values can be.
pub(super) fn parse_embedded_json<T: FromJson>(text: &str) -> Option<T> {
    text.starts_with('{').then(|| from_slice(text.as_bytes()).ok()?)?
}

/// Parses a complete document.
pub(super) fn from_slice<T: FromJson>(json: &[u8]) -> serde_json::Result<Option<T>> {
    serde_json::from_slice(json).map(|Lenient(value)| value)
}

/// Adapts a [`FromJson`] type to `Deserialize`.
pub(super) struct Lenient<T>(pub Option<T>);

impl<'de, T: FromJson> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        parse_field(value).map(Self)
    }
}

struct AnyValueVisitor<T>(PhantomData<T>);

impl<'de, T: FromJson> Visitor<'de> for AnyValueVisitor<T> {
    type Value = Option<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Self::Value, E> {
        Ok(T::from_flag(flag))
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Result<Self::Value, E> {
        Ok(T::from_number(number as f64))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Self::Value, E> {
        Ok(T::from_number(number as f64))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Self::Value, E> {
        Ok(T::from_number(number))
    }

    /// Fabric and Kusto both write a missing string as an empty one.
    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
        Ok(if text.is_empty() { None } else { T::from_text(text) })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, array: A) -> Result<Self::Value, A::Error> {
        T::from_array(array)
    }

    fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<Self::Value, A::Error> {
        T::from_object(object)
    }
}

/// Looks up an object key without copying it. It uses bytes, because user keys may be invalid
/// Unicode.
pub(super) struct KeySeed(pub fn(&[u8]) -> Option<&'static str>);

impl<'de> DeserializeSeed<'de> for KeySeed {
    type Value = Option<&'static str>;

    fn deserialize<D: Deserializer<'de>>(self, key: D) -> Result<Self::Value, D::Error> {
        key.deserialize_bytes(self)
    }
}

impl Visitor<'_> for KeySeed {
    type Value = Option<&'static str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_bytes<E: de::Error>(self, name: &[u8]) -> Result<Self::Value, E> {
        Ok(self.0(name))
    }
}

/// Parses a value into a record's field, or skips the value if the key is `None`.
pub(super) struct FieldSeed<'a, R>(pub &'a mut R, pub Option<&'static str>);

impl<'de, R: Record> DeserializeSeed<'de> for FieldSeed<'_, R> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, value: D) -> Result<(), D::Error> {
        match self.1 {
            Some(key) => self.0.set_field(key, value),
            None => skip_value(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    record! {
        struct SampleRecord {
            "rowCount" => row_count: u64,
            "name" => name: String,
            "inner" => inner: InnerRecord,
        }

        struct InnerRecord {
            "on" => is_enabled: bool,
        }
    }

    fn parse_sample(json: &str) -> (Option<u64>, Option<String>, Option<bool>) {
        let sample: SampleRecord = from_slice(json.as_bytes()).unwrap().unwrap();
        (sample.row_count, sample.name, sample.inner.and_then(|inner| inner.is_enabled))
    }

    #[test]
    fn field_of_unexpected_type_does_not_affect_other_fields() {
        for invalid_value in
            ["null", "true", "-1", "\"many\"", "[1, {\"a\": []}]", "{\"rowCount\": 1}"]
        {
            let json =
                format!(r#"{{"rowCount": {invalid_value}, "name": "a", "inner": {{"on": true}}}}"#);
            assert_eq!(
                parse_sample(&json),
                (None, Some("a".into()), Some(true)),
                "{invalid_value}"
            );
        }
    }

    #[test]
    fn keys_may_repeat_differ_in_case_or_be_invalid_unicode() {
        let json = r#"{"\ud800": "\ud800", "rowCount": 1, "ROWCOUNT": 2, "name": ""}"#;
        assert_eq!(parse_sample(json), (Some(2), None, None));
    }

    #[test]
    fn object_encoded_as_json_string_is_parsed() {
        assert_eq!(parse_sample(r#"{"inner": "{\"on\": false}"}"#), (None, None, Some(false)));
    }
}
