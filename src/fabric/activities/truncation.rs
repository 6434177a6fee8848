//! Detection of values that PowerShell's `ConvertTo-Json` replaced with a lossy representation.
//!
//! The lenient parsers treat such a value as absent, which would count a queue as work, or replace
//! a billed duration with an estimate.

use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::saved::ENVELOPE_KEYS;
use crate::fabric::wire::{FromJson, KeySeed, Lenient, find_key};

/// The keys inside `input` and `output` on the paths to the fields that are read. Other keys
/// contain user data, whose truncation is harmless.
const PAYLOAD_KEYS: [&str; 14] = [
    "result",
    "durationInQueue",
    "highConcurrencyModeStatus",
    "billingReference",
    "billableDuration",
    "totalBillableDuration",
    "executionDetails",
    "detailedDurations",
    "profile",
    "transfer",
    "details",
    "listingSource",
    "readingFromSource",
    "writingToSink",
];

/// How a value was lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Truncation {
    /// An object below `-Depth` became a string such as `@{copyDuration=28}`.
    #[error(
        "ConvertTo-Json replaced nested objects with strings at its depth limit; save the \
         response again with ConvertTo-Json -Depth 20"
    )]
    DepthLimit,
    /// A Json.NET object became an array of its properties.
    #[error(
        "an activity's output is an array, as ConvertTo-Json writes it in Windows PowerShell 5.1; \
         save the response again in PowerShell 7 with ConvertTo-Json -Depth 20"
    )]
    OutputAsArray,
}

/// Returns the first truncated value in the documents of `json`, up to its first syntax error.
pub(super) fn find_truncation(json: &str) -> Option<Truncation> {
    // A substring search avoids a second parse of most files.
    if !["\"@{", "Hashtable\"", "\"Output\""].iter().any(|marker| json.contains(marker)) {
        return None;
    }
    let documents = serde_json::Deserializer::from_str(json).into_iter();
    documents
        .map_while(Result::ok)
        .find_map(|Lenient(truncation)| truncation)
        .map(|ResponseTruncation(kind)| kind)
}

/// Whether `text` is PowerShell's string form of an object. The pipeline expression `@{f(a=b)}`
/// is not.
fn is_stringified_object(text: &str) -> bool {
    let first_property = text.strip_prefix("@{").and_then(|remainder| remainder.split_once('='));
    first_property.is_some_and(|(name, _)| name.chars().all(char::is_alphanumeric))
        || ["System.Collections.Hashtable", "System.Management.Automation.OrderedHashtable"]
            .contains(&text)
}

/// Consumes `array`, and returns the first element that parses as a `T`.
fn find_element<'de, T: FromJson, A: SeqAccess<'de>>(mut array: A) -> Result<Option<T>, A::Error> {
    let mut first_element = None;
    while let Some(Lenient(element)) = array.next_element()? {
        first_element = first_element.or(element);
    }
    Ok(first_element)
}

/// A truncation in an envelope, a page or a row.
struct ResponseTruncation(Truncation);

impl FromJson for ResponseTruncation {
    fn from_text(text: &str) -> Option<Self> {
        is_stringified_object(text).then_some(Self(Truncation::DepthLimit))
    }

    fn from_array<'de, A: SeqAccess<'de>>(array: A) -> Result<Option<Self>, A::Error> {
        find_element(array)
    }

    fn from_object<'de, A: MapAccess<'de>>(mut object: A) -> Result<Option<Self>, A::Error> {
        let find_nested_key = |name: &[u8]| {
            find_key(&["value", "input", "output"], name).or_else(|| find_key(&ENVELOPE_KEYS, name))
        };
        let mut first_truncation = None;
        while let Some(key) = object.next_key_seed(KeySeed(find_nested_key))? {
            first_truncation = first_truncation.or(match key {
                Some("input" | "output") => {
                    object.next_value::<Lenient<_>>()?.0.map(|PayloadTruncation(kind)| Self(kind))
                }
                Some(_) => object.next_value::<Lenient<_>>()?.0,
                None => object.next_value::<IgnoredAny>().map(|_| None)?,
            });
        }
        Ok(first_truncation)
    }
}

/// A truncation of a row's `input` or `output`, or inside it.
struct PayloadTruncation(Truncation);

impl FromJson for PayloadTruncation {
    fn from_text(text: &str) -> Option<Self> {
        is_stringified_object(text).then_some(Self(Truncation::DepthLimit))
    }

    fn from_array<'de, A: SeqAccess<'de>>(array: A) -> Result<Option<Self>, A::Error> {
        Ok(find_element(array)?.map(|JsonNetProperty| Self(Truncation::OutputAsArray)))
    }

    fn from_object<'de, A: MapAccess<'de>>(object: A) -> Result<Option<Self>, A::Error> {
        Ok(StringifiedObject::from_object(object)?.map(|_| Self(Truncation::DepthLimit)))
    }
}

/// An object that became a string, at any depth under [`PAYLOAD_KEYS`].
struct StringifiedObject;

impl FromJson for StringifiedObject {
    fn from_text(text: &str) -> Option<Self> {
        is_stringified_object(text).then_some(Self)
    }

    fn from_array<'de, A: SeqAccess<'de>>(array: A) -> Result<Option<Self>, A::Error> {
        find_element(array)
    }

    fn from_object<'de, A: MapAccess<'de>>(mut object: A) -> Result<Option<Self>, A::Error> {
        let mut first_truncation = None;
        while let Some(key) = object.next_key_seed(KeySeed(|name| find_key(&PAYLOAD_KEYS, name)))? {
            first_truncation = first_truncation.or(match key {
                Some(_) => object.next_value::<Lenient<_>>()?.0,
                None => object.next_value::<IgnoredAny>().map(|_| None)?,
            });
        }
        Ok(first_truncation)
    }
}

/// A Json.NET property as Windows PowerShell writes it: an array, or at the depth limit the string
/// `"name": value`.
struct JsonNetProperty;

impl FromJson for JsonNetProperty {
    fn from_text(text: &str) -> Option<Self> {
        text.starts_with('"').then_some(Self)
    }

    fn from_array<'de, A: SeqAccess<'de>>(array: A) -> Result<Option<Self>, A::Error> {
        IgnoredAny.visit_seq(array).map(|_| Some(Self))
    }
}
