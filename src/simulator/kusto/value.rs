//! Kusto scalar values and table rows.

use std::borrow::Cow;
use std::cmp::Ordering;

use jiff::Timestamp;
use serde::Serialize;
use uuid::Uuid;

use crate::simulator::time::{Millis, to_timestamp};

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Value<'a> {
    Null,
    Bool(bool),
    Long(i64),
    Real(f64),
    Time(Timestamp),
    Text(Cow<'a, str>),
    Dynamic(serde_json::Value),
}

impl Value<'_> {
    pub fn from_time(time: impl Into<Option<Millis>>) -> Self {
        time.into().map_or(Self::Null, |time| Self::Time(to_timestamp(time)))
    }

    pub fn from_id(id: Uuid) -> Self {
        Self::Text(id.hyphenated().encode_lower(&mut Uuid::encode_buffer()).to_owned().into())
    }

    /// Returns `None` if either value is null or the types are incompatible.
    pub fn compare_to(&self, other: &Value) -> Option<Ordering> {
        match (self, other) {
            (Self::Bool(left), Value::Bool(right)) => Some(left.cmp(right)),
            (Self::Time(left), Value::Time(right)) => Some(left.cmp(right)),
            (Self::Text(left), Value::Text(right)) => Some(left.as_ref().cmp(right.as_ref())),
            _ => self.as_f64()?.partial_cmp(&other.as_f64()?),
        }
    }

    fn as_f64(&self) -> Option<f64> {
        match *self {
            Self::Long(number) => Some(number as f64),
            Self::Real(number) => Some(number),
            _ => None,
        }
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::Text(text.into())
    }
}

/// A row whose cells are computed on demand.
pub trait Row {
    fn get_cell(&self, column: &str) -> Value<'_>;
}

/// A row and its `ingestion_time()`.
#[derive(Clone, Copy)]
pub struct IngestedRow<'a> {
    pub row: &'a dyn Row,
    pub ingestion_time: Option<Millis>,
}
