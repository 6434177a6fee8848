//! A serde `Deserializer` for the untyped value tree. It applies the rules common to all keys: a
//! null value is unset, a list may be one item or a comma-separated string, enum variants ignore
//! case and separators, and an error records the path of its value.

use std::borrow::Cow;
use std::fmt::Display;

use config::{Value, ValueKind};
use serde::de::{self, DeserializeSeed, IntoDeserializer, Visitor};

use super::error::find_similar_name;

/// Replaces a value whose error has been reported, so that it is skipped. The tree has no other
/// booleans, because all of its scalars are strings.
pub(super) const REJECTED: ValueKind = ValueKind::Boolean(false);

/// Sections with required keys, for which `{}` means unset.
const OPTIONAL_SECTIONS: [&str; 3] = ["capacity", "monitoring", "tls_server_config"];

#[derive(Clone, Debug)]
pub(super) enum PathSegment {
    Key(String),
    /// An index among the list items that are not [`REJECTED`].
    Index(usize),
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct DeserializeError {
    /// The path to the invalid value, or to the mapping that lacks `missing_key`.
    pub path: Vec<PathSegment>,
    pub missing_key: Option<&'static str>,
    pub message: String,
}

impl DeserializeError {
    fn with_parent(mut self, segment: PathSegment) -> Self {
        self.path.insert(0, segment);
        self
    }
}

impl de::Error for DeserializeError {
    fn custom<T: Display>(message: T) -> Self {
        Self { path: Vec::new(), missing_key: None, message: message.to_string() }
    }

    fn unknown_field(key: &str, valid_keys: &'static [&'static str]) -> Self {
        let suggestion = find_similar_name(key, valid_keys)
            .map_or(".".to_owned(), |similar_key| format!("; did you mean `{similar_key}`?"));
        let valid_keys = valid_keys.join(", ");
        Self::custom(format!("unknown key{suggestion} The keys here are: {valid_keys}"))
    }

    fn missing_field(key: &'static str) -> Self {
        let expected = match key {
            "name" => "a name, a glob or an id",
            "pipeline" => "a pipeline's name, a glob or an id",
            "uri" => "the Eventhouse's query URI",
            "database" => "the KQL database's name",
            "table" => "the table of capacity events",
            _ => "a value",
        };
        Self { missing_key: Some(key), ..Self::custom(format!("is missing; give {expected}")) }
    }
}

type Result<T> = std::result::Result<T, DeserializeError>;

pub(super) struct ValueDeserializer<'a>(pub &'a Value);

impl<'a> ValueDeserializer<'a> {
    fn get_text(&self) -> Result<&'a str> {
        match &self.0.kind {
            ValueKind::String(text) => Ok(text.trim()),
            ValueKind::Nil => Ok(""),
            _ => Err(de::Error::custom("expected one value, not a list or a mapping")),
        }
    }
}

impl<'de> de::Deserializer<'de> for ValueDeserializer<'_> {
    type Error = DeserializeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_str(self.get_text()?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let text = self.get_text()?;
        match text.to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => visitor.visit_bool(true),
            "false" | "no" | "off" | "0" => visitor.visit_bool(false),
            _ => Err(de::Error::custom(format!("{text:?} is neither true nor false"))),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        // An unset key is omitted from its mapping, so a value that reaches here is set.
        visitor.visit_some(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let text = self.get_text()?;
        let normalize_variant = |name: &str| name.replace(['_', '-', ' '], "").to_lowercase();
        match variants
            .iter()
            .copied()
            .find(|variant| normalize_variant(variant) == normalize_variant(text))
        {
            Some(variant) => visitor.visit_enum(variant.into_deserializer()),
            None => {
                Err(de::Error::custom(format!("{text:?} is not one of: {}", variants.join(", "))))
            }
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let items = split_items(self.0);
        visitor.visit_seq(ItemAccess(items.iter().filter(|item| item.kind != REJECTED).enumerate()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_struct("", &[], visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value> {
        let table = match &self.0.kind {
            ValueKind::Table(table) => Some(table),
            ValueKind::Nil => None,
            _ => return Err(de::Error::custom("expected settings, each as `key: value`")),
        };
        let entries = table.into_iter().flatten().filter(|(key, value)| {
            let is_unset = match &value.kind {
                ValueKind::Table(table) => {
                    table.is_empty() && OPTIONAL_SECTIONS.contains(&key.as_str())
                }
                kind => *kind == ValueKind::Nil,
            };
            !(value.kind == REJECTED || is_unset && fields.contains(&key.as_str()))
        });
        visitor.visit_map(EntryAccess { entries, current_entry: None })
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct
        newtype_struct tuple tuple_struct identifier ignored_any
    }
}

/// Interprets any value as a list.
pub(super) fn split_items(list: &Value) -> Cow<'_, [Value]> {
    match &list.kind {
        ValueKind::Nil => Cow::default(),
        ValueKind::Array(items) => Cow::Borrowed(items),
        ValueKind::String(text) => {
            let origin = list.origin().map(str::to_owned);
            let items = text.split(',').filter(|item| !item.trim().is_empty());
            items.map(|item| Value::new(origin.as_ref(), item)).collect()
        }
        _ => Cow::Borrowed(std::slice::from_ref(list)),
    }
}

struct ItemAccess<I>(I);

impl<'de, 'a, I: Iterator<Item = (usize, &'a Value)>> de::SeqAccess<'de> for ItemAccess<I> {
    type Error = DeserializeError;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        let Some((index, item)) = self.0.next() else { return Ok(None) };
        let result = seed.deserialize(ValueDeserializer(item));
        result.map(Some).map_err(|error| error.with_parent(PathSegment::Index(index)))
    }
}

struct EntryAccess<'a, I> {
    entries: I,
    current_entry: Option<(&'a String, &'a Value)>,
}

impl<'de, 'a, I> de::MapAccess<'de> for EntryAccess<'a, I>
where
    I: Iterator<Item = (&'a String, &'a Value)>,
{
    type Error = DeserializeError;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>> {
        self.current_entry = self.entries.next();
        let Some((key, _)) = self.current_entry else { return Ok(None) };
        let result: Result<_> = seed.deserialize(key.as_str().into_deserializer());
        result.map(Some).map_err(|error| error.with_parent(PathSegment::Key(key.clone())))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value> {
        let (key, value) = self.current_entry.expect("serde reads each key before its value");
        let result = seed.deserialize(ValueDeserializer(value));
        result.map_err(|error| error.with_parent(PathSegment::Key(key.clone())))
    }
}
