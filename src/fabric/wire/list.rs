//! Lists whose items are converted one at a time during streaming.

use serde::Deserializer;
use serde::de::{self, MapAccess, SeqAccess};

use super::{FromJson, Lenient, Record, find_key, parse_field};

const TOO_MANY_ITEMS: &str = "too many items";

/// The result of parsing a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch<T> {
    /// The items that were parsed.
    pub items: Vec<T>,
    /// The number of items that could not be parsed. If it is not zero, `items` is incomplete.
    pub unreadable_count: usize,
}

impl<T> Batch<T> {
    pub(in crate::fabric) fn filter_map<U>(self, convert: impl FnMut(T) -> Option<U>) -> Batch<U> {
        let items = self.items.into_iter().filter_map(convert).collect();
        Batch { items, unreadable_count: self.unreadable_count }
    }
}

/// The reason that an item could not be parsed. It is static text, so it cannot contain a payload.
pub(in crate::fabric) type ParseError = &'static str;

/// An item of a list or a row of a table.
pub(in crate::fabric) trait ListItem: Sized + Send + 'static {
    type Wire: Record + FromJson;

    /// The maximum number of items in one list.
    const LIMIT: usize = 100_000;

    /// Converts `wire`. Returns `None` for a valid item that the exporter ignores.
    fn from_wire(wire: Self::Wire) -> Result<Option<Self>, ParseError>;
}

/// The items parsed so far, with counts of the others.
pub(in crate::fabric) struct ParsedItems<T> {
    pub items: Vec<T>,
    /// The number of items, including ignored and unreadable ones.
    pub total_count: usize,
    pub unreadable_count: usize,
    pub first_error: Option<ParseError>,
}

impl<T> Default for ParsedItems<T> {
    fn default() -> Self {
        Self { items: Vec::new(), total_count: 0, unreadable_count: 0, first_error: None }
    }
}

impl<T: ListItem> ParsedItems<T> {
    /// Adds one item. The error stops the parser at the item limit: see [`is_item_limit_error`].
    pub fn push<E: de::Error>(&mut self, wire: Option<T::Wire>) -> Result<(), E> {
        self.total_count += 1;
        match wire.ok_or("an item with an unexpected structure").and_then(T::from_wire) {
            Ok(item) => self.items.extend(item),
            Err(reason) => {
                self.unreadable_count += 1;
                self.first_error.get_or_insert(reason);
            }
        }
        self.check_item_limit()
    }

    pub fn append(&mut self, mut other: Self) {
        self.items.append(&mut other.items);
        self.total_count += other.total_count;
        self.unreadable_count += other.unreadable_count;
        self.first_error = self.first_error.or(other.first_error);
    }

    pub fn exceeds_item_limit(&self) -> bool {
        self.items.len() + self.unreadable_count > T::LIMIT
    }

    pub fn check_item_limit<E: de::Error>(&self) -> Result<(), E> {
        if self.exceeds_item_limit() { Err(E::custom(TOO_MANY_ITEMS)) } else { Ok(()) }
    }
}

/// Whether the parser stopped because a list exceeded its item limit.
pub(in crate::fabric) fn is_item_limit_error(error: &serde_json::Error) -> bool {
    error.is_data() && error.to_string().starts_with(TOO_MANY_ITEMS)
}

impl<T: ListItem> FromJson for ParsedItems<T> {
    fn from_array<'de, A: SeqAccess<'de>>(mut array: A) -> Result<Option<Self>, A::Error> {
        let mut entries = Self::default();
        while let Some(Lenient(wire)) = array.next_element()? {
            entries.push(wire)?;
        }
        Ok(Some(entries))
    }
}

/// One page of a list: `{value, continuationToken?, continuationUri?}`, or a bare array.
pub(in crate::fabric) struct Page<T> {
    pub entries: Option<ParsedItems<T>>,
    pub token: Option<String>,
    pub uri: Option<String>,
}

impl<T> Default for Page<T> {
    fn default() -> Self {
        Self { entries: None, token: None, uri: None }
    }
}

impl<T: ListItem> Record for Page<T> {
    fn resolve_key(name: &[u8]) -> Option<&'static str> {
        find_key(&["value", "continuationToken", "continuation_token", "continuationUri"], name)
    }

    fn set_field<'de, D: Deserializer<'de>>(
        &mut self,
        key: &str,
        value: D,
    ) -> Result<(), D::Error> {
        match key {
            "value" => self.entries = parse_field(value)?,
            "continuationToken" | "continuation_token" => {
                self.token = parse_field(value)?.map(|ContinuationToken(token)| token)
            }
            _ => self.uri = parse_field(value)?,
        }
        Ok(())
    }
}

impl<T: ListItem> FromJson for Page<T> {
    fn from_array<'de, A: SeqAccess<'de>>(array: A) -> Result<Option<Self>, A::Error> {
        Ok(Some(Self { entries: ParsedItems::from_array(array)?, ..Self::default() }))
    }

    /// An object with neither items nor a token is an error, since an empty list would imply
    /// deletions.
    fn from_object<'de, A: MapAccess<'de>>(object: A) -> Result<Option<Self>, A::Error> {
        Ok(Some(Self::parse_object(object)?)
            .filter(|page| page.entries.is_some() || page.token.is_some()))
    }
}

/// A continuation token. A non-string token is sent back as JSON, because ignoring it would
/// truncate the list.
struct ContinuationToken(String);

impl FromJson for ContinuationToken {
    fn from_text(text: &str) -> Option<Self> {
        Some(Self(text.to_owned()))
    }

    fn from_number(number: f64) -> Option<Self> {
        Some(Self(number.to_string()))
    }

    fn from_object<'de, A: MapAccess<'de>>(object: A) -> Result<Option<Self>, A::Error> {
        let token: serde_json::Value =
            serde::Deserialize::deserialize(de::value::MapAccessDeserializer::new(object))?;
        Ok(Some(Self(token.to_string())))
    }
}
