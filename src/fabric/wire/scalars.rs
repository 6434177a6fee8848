//! Parsers of scalar types.

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use parking_lot::Mutex;
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use url::Url;
use uuid::Uuid;

use super::{FromJson, Lenient};
use crate::model::{CapacityId, ItemId, LivyId, PipelineId, RunId, Seconds, WorkspaceId};

/// Fabric allows 256 characters in a name.
const MAX_NAME_LENGTH: usize = 1024;
const MAX_CODE_LENGTH: usize = 128;
/// The longest array expected inside an item is a schedule's 100 times.
const MAX_ARRAY_LENGTH: usize = 1000;
/// A longer duration is a placeholder or invalid.
const MAX_DURATION: Seconds = Seconds::from_days(366);

impl FromJson for bool {
    fn from_flag(flag: bool) -> Option<Self> {
        Some(flag)
    }

    fn from_text(text: &str) -> Option<Self> {
        text.to_ascii_lowercase().parse().ok()
    }
}

/// Every parsed quantity is finite and non-negative, so any other number yields `None`.
macro_rules! impl_quantities {
    ($($type:ty = |$number:ident| $convert:expr;)*) => {$(
        impl FromJson for $type {
            fn from_number($number: f64) -> Option<Self> {
                ($number.is_finite() && $number >= 0.0).then(|| $convert)?
            }

            fn from_text(text: &str) -> Option<Self> {
                Self::from_number(text.parse().ok()?)
            }
        }
    )*};
}

impl_quantities! {
    f64 = |number| Some(number);
    u64 = |number| (number.fract() == 0.0 && number < u64::MAX as f64).then_some(number as u64);
    u32 = |number| u64::from_number(number)?.try_into().ok();
    Seconds = |number| Some(Seconds::from(number)).filter(|&duration| duration <= MAX_DURATION);
}

/// Pipeline definitions use the nil GUID for "this workspace", so it yields `None`.
macro_rules! impl_ids {
    ($($id:ident)*) => {$(
        impl FromJson for $id {
            fn from_text(text: &str) -> Option<Self> {
                Uuid::try_parse(text).ok().filter(|id| !id.is_nil()).map(Self)
            }
        }
    )*};
}

impl_ids!(WorkspaceId PipelineId ItemId RunId LivyId CapacityId);

/// Unbounded text that is not retained, such as a continuation token.
impl FromJson for String {
    fn from_text(text: &str) -> Option<Self> {
        Some(text.to_owned())
    }
}

/// A name. It is retained, so its length is bounded.
impl FromJson for Arc<str> {
    fn from_text(text: &str) -> Option<Self> {
        text.get(..text.floor_char_boundary(MAX_NAME_LENGTH)).map(Self::from)
    }
}

impl FromJson for Url {
    fn from_text(text: &str) -> Option<Self> {
        text.parse().ok()
    }
}

/// A small array, with `None` for each element that could not be parsed.
impl<T: FromJson> FromJson for Vec<Option<T>> {
    fn from_array<'de, A: SeqAccess<'de>>(mut array: A) -> Result<Option<Self>, A::Error> {
        let mut elements = Self::new();
        while let Some(Lenient(element)) = array.next_element()? {
            if elements.len() == MAX_ARRAY_LENGTH {
                return IgnoredAny.visit_seq(array).map(|_| None);
            }
            elements.push(element);
        }
        Ok(Some(elements))
    }
}

/// A recursive record.
impl<T: FromJson> FromJson for Box<T> {
    fn from_text(text: &str) -> Option<Self> {
        T::from_text(text).map(Self::new)
    }

    fn from_object<'de, A: MapAccess<'de>>(object: A) -> Result<Option<Self>, A::Error> {
        Ok(T::from_object(object)?.map(Self::new))
    }
}

/// An error code or a free-form ID. A longer value is a message, and is discarded.
pub(in crate::fabric) struct Code(pub Arc<str>);

impl FromJson for Code {
    fn from_text(text: &str) -> Option<Self> {
        (text.len() <= MAX_CODE_LENGTH).then(|| Self(text.into()))
    }

    fn from_number(number: f64) -> Option<Self> {
        Self::from_text(&number.to_string())
    }
}

/// The hash of a value that is only compared for equality.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(in crate::fabric) struct Fingerprint(u64);

impl Fingerprint {
    pub fn from_value(value: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        value.hash(&mut hasher);
        Self(hasher.finish())
    }
}

impl FromJson for Fingerprint {
    fn from_text(text: &str) -> Option<Self> {
        Some(Uuid::try_parse(text).map_or_else(|_| Self::from_value(text), Self::from_value))
    }
}

/// An enum's value, in lower case and without separators: `In progress` is `inprogress`.
#[derive(Default)]
pub(in crate::fabric) struct NormalizedEnum(String);

impl NormalizedEnum {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Logs one warning per unknown value of `field`. `read_as` describes how the value is treated.
    pub fn warn_unknown_value(&self, field: &'static str, read_as: &'static str) {
        const MAX_REPORTED_COUNT: usize = 100;
        static REPORTED_VALUES: Mutex<BTreeSet<(&str, String)>> = Mutex::new(BTreeSet::new());

        let mut reported_values = REPORTED_VALUES.lock();
        if reported_values.len() < MAX_REPORTED_COUNT
            && reported_values.insert((field, self.0.clone()))
        {
            tracing::warn!(field, value = self.0, read_as, "Fabric sent an unfamiliar value");
        }
    }
}

impl FromJson for NormalizedEnum {
    fn from_text(text: &str) -> Option<Self> {
        let mut normalized_text =
            (text.len() <= MAX_CODE_LENGTH).then(|| text.to_ascii_lowercase())?;
        normalized_text.retain(|character| character.is_ascii_alphanumeric());
        Some(Self(normalized_text))
    }
}
