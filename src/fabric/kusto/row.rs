//! Parses one row of a Kusto table by column name.

use std::fmt;

use serde::Deserializer;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::KustoErrorKind;
use crate::fabric::wire::{FieldSeed, FromJson, Record};

/// Parses a row's cells into a record. A JSON object instead of a row reports a query failure.
pub(super) struct RowSeed<'a, R> {
    fields: &'a [Option<&'static str>],
    record: R,
}

impl<'a, R: Record> RowSeed<'a, R> {
    pub fn new(fields: &'a [Option<&'static str>]) -> Self {
        Self { fields, record: R::default() }
    }
}

impl<'de, R: Record> DeserializeSeed<'de> for RowSeed<'_, R> {
    type Value = Result<Option<R>, KustoErrorKind>;

    fn deserialize<D: Deserializer<'de>>(self, row: D) -> Result<Self::Value, D::Error> {
        row.deserialize_any(self)
    }
}

impl<'de, R: Record> Visitor<'de> for RowSeed<'_, R> {
    type Value = Result<Option<R>, KustoErrorKind>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a row")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Self::Value, E> {
        Ok(Ok(None))
    }

    /// A row whose cell count differs from the column count is unreadable, since its cells may be
    /// shifted.
    fn visit_seq<A: SeqAccess<'de>>(mut self, mut cells: A) -> Result<Self::Value, A::Error> {
        for &field in self.fields {
            if cells.next_element_seed(FieldSeed(&mut self.record, field))?.is_none() {
                return Ok(Ok(None));
            }
        }
        if cells.next_element::<IgnoredAny>()?.is_some() {
            return IgnoredAny.visit_seq(cells).map(|_| Ok(None));
        }
        Ok(Ok(Some(self.record)))
    }

    fn visit_map<A: MapAccess<'de>>(self, error: A) -> Result<Self::Value, A::Error> {
        Ok(Err(KustoErrorKind::from_object(error)?.unwrap_or(KustoErrorKind::Other)))
    }
}
