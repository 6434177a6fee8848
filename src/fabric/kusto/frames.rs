//! Parses Kusto's v2 response: an array of frames, any of which can report a failure despite HTTP
//! 200.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde::Deserializer;
use serde::de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::KustoErrorKind;
use super::row::RowSeed;
use crate::fabric::error::RETRY_HINT;
use crate::fabric::wire::{
    FieldSeed, FromJson, KeySeed, ListItem, NormalizedEnum, ParsedItems, Record, record,
};
use crate::fabric::{Api, Error, ErrorKind, Result};

/// The level `Info`. Microsoft's client treats any lower level as a failure.
const MIN_SUCCESS_LEVEL: u32 = 4;

/// The state accumulated from the frames parsed so far.
pub(in crate::fabric) struct QueryResponse<T> {
    rows: ParsedItems<T>,
    /// The tables that arrive in fragments, by table ID.
    open_tables: HashMap<Option<u32>, TableLayout>,
    has_result: bool,
    has_ended: bool,
    error_kind: Option<KustoErrorKind>,
}

/// The kind of a table, with the record field that each column maps to.
#[derive(Clone)]
enum TableLayout {
    Result(Arc<[Option<&'static str>]>),
    Completion(Arc<[Option<&'static str>]>),
    Other,
}

record! {
    struct Frame {
        "FrameType" => kind: NormalizedEnum,
        "TableId" => table: u32,
        "TableKind" => table_kind: NormalizedEnum,
        "Columns" => columns: Vec<Option<Column>>,
        "TableFragmentType" => fragment_type: NormalizedEnum,
        "RowCount" => row_count: u64,
        "HasErrors" => has_errors: bool,
        "Cancelled" => is_cancelled: bool,
        "OneApiErrors" => errors: Vec<Option<KustoErrorKind>>,
    }

    struct Column {
        "ColumnName" => name: String,
    }

    struct CompletionRow {
        "Level" => level: u32,
        "StatusCodeName" => status: String,
        "Payload" => payload: String,
    }
}

impl<T: ListItem> QueryResponse<T> {
    fn new() -> Self {
        Self {
            rows: ParsedItems::default(),
            open_tables: HashMap::new(),
            has_result: false,
            has_ended: false,
            error_kind: None,
        }
    }

    /// Returns the rows if the response is known to be complete.
    pub fn into_rows(self) -> Result<ParsedItems<T>> {
        match self.error_kind {
            Some(error_kind) => Err(error_kind.to_error()),
            None if !self.has_ended => Err(Error::new(
                ErrorKind::Unavailable,
                "The Eventhouse's response has no final frame",
                RETRY_HINT,
            )),
            None if !self.has_result => {
                Err(Error::from_invalid_response(Api::Kusto, "sent no result table"))
            }
            None => Ok(self.rows),
        }
    }

    fn record_error(&mut self, error_kind: KustoErrorKind) {
        if matches!(self.error_kind, None | Some(KustoErrorKind::Other)) {
            self.error_kind = Some(error_kind);
        }
    }

    /// Returns the layout of the table that `frame` belongs to, once its fields determine it.
    fn find_table_layout(&self, frame: &Frame) -> Option<TableLayout> {
        if frame.fragment_type.is_some() {
            return self.open_tables.get(&Some(frame.table?)).cloned();
        }
        let columns = frame.columns.as_ref()?;
        let map_columns = |resolve_key: fn(&[u8]) -> Option<&'static str>| {
            columns
                .iter()
                .map(|column| resolve_key(column.as_ref()?.name.as_ref()?.as_bytes()))
                .collect()
        };
        Some(match frame.table_kind.as_ref()?.as_str() {
            "primaryresult" => TableLayout::Result(map_columns(T::Wire::resolve_key)),
            "querycompletioninformation" => {
                TableLayout::Completion(map_columns(CompletionRow::resolve_key))
            }
            _ => TableLayout::Other,
        })
    }

    fn read_rows<'de, D: Deserializer<'de>>(
        &mut self,
        frame: &Frame,
        table: TableLayout,
        rows: D,
    ) -> Result<(), D::Error> {
        let is_replacement =
            frame.fragment_type.as_ref().is_some_and(|kind| kind.as_str() == "datareplace");
        if is_replacement && matches!(table, TableLayout::Result(_)) {
            self.rows = ParsedItems::default();
        }
        rows.deserialize_seq(RowsVisitor { response: self, table })
    }

    /// Applies all fields of `frame` except its rows.
    fn finish_frame(&mut self, frame: Frame) {
        let table = self.find_table_layout(&frame);
        self.has_result |= matches!(table, Some(TableLayout::Result(_)));
        let mut has_failed = frame.has_errors == Some(true) || frame.is_cancelled == Some(true);
        match (frame.kind.unwrap_or_default().as_str(), table) {
            ("tableheader", Some(table)) => drop(self.open_tables.insert(frame.table, table)),
            ("tablecompletion", _) => {
                let is_result =
                    matches!(self.open_tables.remove(&frame.table), Some(TableLayout::Result(_)));
                has_failed |= is_result
                    && frame
                        .row_count
                        .is_some_and(|row_count| row_count > self.rows.total_count as u64);
            }
            ("datasetcompletion", _) => self.has_ended = true,
            _ => {}
        }
        let error_kinds = frame.errors.into_iter().flatten();
        for error_kind in error_kinds.chain(has_failed.then_some(None)) {
            self.record_error(error_kind.unwrap_or(KustoErrorKind::Other));
        }
    }
}

impl<T: ListItem> FromJson for QueryResponse<T> {
    fn from_array<'de, A: SeqAccess<'de>>(mut frames: A) -> Result<Option<Self>, A::Error> {
        let mut response = Self::new();
        while frames.next_element_seed(FrameSeed(&mut response))?.is_some() {}
        Ok(Some(response))
    }

    /// A JSON object is never a v2 result, but it may describe an error.
    fn from_object<'de, A: MapAccess<'de>>(object: A) -> Result<Option<Self>, A::Error> {
        record! {
            struct ErrorObject {
                "error" => error: KustoErrorKind,
                "Exceptions" => exceptions: Vec<Option<KustoErrorKind>>,
            }
        }
        let ErrorObject { error, exceptions } = ErrorObject::parse_object(object)?;
        let error_kind = error.or_else(|| exceptions?.into_iter().flatten().next());
        Ok(error_kind.is_some().then(|| Self { error_kind, ..Self::new() }))
    }
}

struct FrameSeed<'a, T>(&'a mut QueryResponse<T>);

impl<'de, T: ListItem> DeserializeSeed<'de> for FrameSeed<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, frame: D) -> Result<(), D::Error> {
        frame.deserialize_map(self)
    }
}

impl<'de, T: ListItem> Visitor<'de> for FrameSeed<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a frame")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        let response = self.0;
        let mut frame = Frame::default();
        // Kusto sends `Rows` last. If the keys were reordered, the rows are buffered until the
        // frame ends.
        let mut buffered_rows: Option<Box<RawValue>> = None;
        let resolve_key =
            |name: &[u8]| if name == b"Rows" { Some("Rows") } else { Frame::resolve_key(name) };
        while let Some(key) = object.next_key_seed(KeySeed(resolve_key))? {
            if key != Some("Rows") {
                object.next_value_seed(FieldSeed(&mut frame, key))?;
            } else if let Some(table) = response.find_table_layout(&frame) {
                object.next_value_seed(RowsSeed { response, frame: &frame, table })?;
            } else {
                buffered_rows = Some(object.next_value()?);
            }
        }
        if let Some(rows) = buffered_rows {
            let table = response
                .find_table_layout(&frame)
                .or_else(|| response.open_tables.get(&frame.table).cloned());
            let table = table.ok_or_else(|| de::Error::custom("rows without a table"))?;
            response.read_rows(&frame, table, &*rows).map_err(de::Error::custom)?;
        }
        response.finish_frame(frame);
        Ok(())
    }
}

struct RowsSeed<'a, T> {
    response: &'a mut QueryResponse<T>,
    frame: &'a Frame,
    table: TableLayout,
}

impl<'de, T: ListItem> DeserializeSeed<'de> for RowsSeed<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, rows: D) -> Result<(), D::Error> {
        self.response.read_rows(self.frame, self.table, rows)
    }
}

struct RowsVisitor<'a, T> {
    response: &'a mut QueryResponse<T>,
    table: TableLayout,
}

impl<'de, T: ListItem> Visitor<'de> for RowsVisitor<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("rows")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut rows: A) -> Result<(), A::Error> {
        match &self.table {
            TableLayout::Result(fields) => {
                while let Some(row) = rows.next_element_seed(RowSeed::new(fields))? {
                    match row {
                        Ok(wire) => self.response.rows.push(wire)?,
                        Err(error_kind) => self.response.record_error(error_kind),
                    }
                }
            }
            TableLayout::Completion(fields) => {
                while let Some(row) = rows.next_element_seed(RowSeed::new(fields))? {
                    let error_kind =
                        row.map_or_else(Some, |row| CompletionRow::into_error_kind(row?));
                    error_kind
                        .into_iter()
                        .for_each(|error_kind| self.response.record_error(error_kind));
                }
            }
            TableLayout::Other => drop(IgnoredAny.visit_seq(rows)?),
        }
        Ok(())
    }
}

impl CompletionRow {
    /// With deferred partial failures, this row is the only indication of a failure.
    fn into_error_kind(self) -> Option<KustoErrorKind> {
        let message = [self.status, self.payload].map(Option::unwrap_or_default).concat();
        (self.level? < MIN_SUCCESS_LEVEL).then(|| KustoErrorKind::from_message(&message))
    }
}
