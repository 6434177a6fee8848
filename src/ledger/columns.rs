//! Conversions between model types and SQLite column values.

use std::cell::Cell;
use std::error::Error;
use std::io::Read;

use flate2::bufread::{DeflateDecoder, DeflateEncoder};
use flate2::{Compress, Compression, Decompress};
use jiff::Timestamp;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Row, ToSql};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::SessionMetricKind;
use crate::model::{
    CapacityId, IngestState, ItemId, LivyId, PipelineId, PipelineKey, QueryStatus, RunId,
    RunStatus, Seconds, SeriesMode, Trigger, WorkspaceId,
};

/// Stores a newtype as its inner value.
macro_rules! impl_sql_newtype {
    ($($name:ident),*) => {$(
        impl ToSql for $name {
            fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
                self.0.to_sql(column)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                FromSql::column_result(value).map(Self)
            }
        }
    )*};
}
impl_sql_newtype!(WorkspaceId, PipelineId, ItemId, RunId, LivyId, CapacityId, PipelineKey);

/// Stores an enum as its strum variant name.
macro_rules! impl_sql_enum {
    ($($name:ident),*) => {$(
        impl ToSql for $name {
            fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
                <&str>::from(self).to_sql(column)
            }
        }

        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                value.as_str()?.parse().map_err(to_decode_error)
            }
        }
    )*};
}
impl_sql_enum!(RunStatus, Trigger, IngestState, SeriesMode, QueryStatus, SessionMetricKind);

impl ToSql for Seconds {
    fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
        self.as_f64().to_sql(column)
    }
}

impl FromSql for Seconds {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        f64::column_result(value).map(Self::from)
    }
}

/// A timestamp, stored as microseconds since the Unix epoch.
pub(super) struct SqlTimestamp(pub Timestamp);

impl ToSql for SqlTimestamp {
    fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
        self.0.as_microsecond().to_sql(column)
    }
}

impl FromSql for SqlTimestamp {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        Timestamp::from_microsecond(value.as_i64()?).map(Self).map_err(to_decode_error)
    }
}

/// Decodes the nullable timestamp in `column` of `row`.
pub(super) fn get_optional_timestamp(
    row: &Row,
    column: usize,
) -> rusqlite::Result<Option<Timestamp>> {
    Ok(row.get::<_, Option<SqlTimestamp>>(column)?.map(|time| time.0))
}

/// A small value, stored as JSON text.
pub(super) struct Json<T>(pub T);

impl<T: Serialize> ToSql for Json<T> {
    fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
        serde_json::to_string(&self.0).map_err(to_encode_error)?.to_sql(column)
    }
}

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(to_decode_error)
    }
}

/// The preset deflate dictionary of common field names. It is part of the format: never edit it.
const DICTIONARY: &[u8] = include_bytes!("migrations/1.dictionary");

/// A large value, stored as JSON that is deflated with [`DICTIONARY`].
pub(super) struct CompressedJson<T>(pub T);

thread_local! {
    /// Initializing a compressor costs more than compressing one run.
    static CACHED_COMPRESSOR: Cell<Option<Compress>> = const { Cell::new(None) };
}

impl<T: Serialize> ToSql for CompressedJson<T> {
    fn to_sql(&self, column: Assign) -> rusqlite::Result<()> {
        let json = serde_json::to_vec(&self.0).map_err(to_encode_error)?;
        let mut compressor =
            CACHED_COMPRESSOR.take().unwrap_or_else(|| Compress::new(Compression::new(3), false));
        compressor.reset();
        compressor.set_dictionary(DICTIONARY).map_err(to_encode_error)?;
        let mut encoder = DeflateEncoder::new_with_compress(&json[..], compressor);
        let mut compressed_bytes = Vec::with_capacity(json.len() / 4);
        encoder.read_to_end(&mut compressed_bytes).map_err(to_encode_error)?;
        CACHED_COMPRESSOR.set(Some(encoder.into_parts().1));
        compressed_bytes.to_sql(column)
    }
}

impl<T: DeserializeOwned> FromSql for CompressedJson<T> {
    fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
        let compressed_bytes = value.as_blob()?;
        let (mut decompressor, mut json) =
            (Decompress::new(false), String::with_capacity(compressed_bytes.len() * 8));
        decompressor.set_dictionary(DICTIONARY).map_err(to_decode_error)?;
        DeflateDecoder::new_with_decompress(compressed_bytes, decompressor)
            .read_to_string(&mut json)
            .map_err(to_decode_error)?;
        serde_json::from_str(&json).map(Self).map_err(to_decode_error)
    }
}

fn to_decode_error(error: impl Error + Send + Sync + 'static) -> FromSqlError {
    FromSqlError::Other(Box::new(error))
}

fn to_encode_error(error: impl Error + Send + Sync + 'static) -> rusqlite::Error {
    rusqlite::Error::ToSqlConversionFailure(Box::new(error))
}
