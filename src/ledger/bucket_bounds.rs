//! The bucket bounds of the stored histograms.
//!
//! A stored histogram has only its counts, by bucket index. The bounds are stored once for the
//! whole ledger, and opening it converts every histogram to the current bounds or fails.

use std::collections::BTreeMap;
use std::path::Path;

use rusqlite::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;
use strum::IntoEnumIterator;

use super::columns::Json;
use super::{Error, ReadTransaction, Result, WriteTransaction, connection, schema};
use crate::model::{Histogram, HistogramKind, RunMetrics, WarehouseMetrics};

const BOUNDS_KEY: &str = "histogram bounds";
/// The bounds of a ledger that stores none. This file is part of the format: never edit it.
const FORMAT_1_BOUNDS: &str = include_str!("migrations/1.bounds.json");

/// The finite upper bounds of each [`HistogramKind`], by its name.
type BoundsByKind = BTreeMap<String, Vec<f64>>;

fn collect_current_bounds() -> BoundsByKind {
    HistogramKind::iter().map(|kind| (kind.to_string(), kind.buckets().bounds().to_vec())).collect()
}

fn read_stored_bounds(reader: &ReadTransaction) -> Result<BoundsByKind> {
    match reader.get_metadata(BOUNDS_KEY)? {
        Some(bounds) => Ok(bounds),
        None => {
            serde_json::from_str(FORMAT_1_BOUNDS).map_err(|error| Error::Corrupt(error.to_string()))
        }
    }
}

/// Fails unless the histograms in `file` use the current bounds.
pub(super) fn check_bounds(reader: &ReadTransaction, file: &Path) -> Result<()> {
    if read_stored_bounds(reader)? != collect_current_bounds() {
        return Err(Error::UnconvertedBuckets(file.to_owned()));
    }
    Ok(())
}

/// Converts every histogram to the current bounds and stores those bounds, in one transaction.
pub(super) fn migrate_bounds(connection: &mut Connection, file: &Path) -> Result<()> {
    let current_bounds = collect_current_bounds();
    let (is_recorded, stored_bounds) =
        connection::run_read_transaction(connection, None, |reader| {
            Ok::<_, Error>((
                reader.get_metadata::<BoundsByKind>(BOUNDS_KEY)?.is_some(),
                read_stored_bounds(reader)?,
            ))
        })?;
    let needs_conversion = stored_bounds != current_bounds;
    if is_recorded && !needs_conversion {
        return Ok(());
    }
    let result = connection::run_write_transaction(connection, None, |writer| {
        // A damaged ledger must not be modified.
        schema::check_schema(writer, file)?;
        if needs_conversion {
            convert_histograms(writer, &stored_bounds, file)?;
        }
        writer.save_metadata(BOUNDS_KEY, &current_bounds)
    });
    match result {
        // The format 1 bounds still apply, so a full disk does not prevent the start.
        Err(error @ Error::Sqlite(..)) if !needs_conversion => {
            tracing::warn!(%error, "cannot store the histogram bounds; the next start retries");
            Ok(())
        }
        result => result.map(drop),
    }
}

fn convert_histograms(
    writer: &WriteTransaction,
    stored_bounds: &BoundsByKind,
    file: &Path,
) -> Result<()> {
    let convert_histogram = |kind: HistogramKind, histogram: &mut Histogram| {
        let old_bounds = stored_bounds.get(&kind.to_string()).map_or_default(Vec::as_slice);
        *histogram = (histogram.convert_buckets(old_bounds, kind.buckets().bounds()))
            .ok_or_else(|| Error::IncompatibleBuckets(file.to_owned(), kind))?;
        Ok(())
    };
    update_rows(writer, "tallies", |metrics: &mut RunMetrics| {
        metrics
            .histograms_mut()
            .try_for_each(|(kind, histogram)| convert_histogram(kind, histogram))
    })?;
    update_rows(writer, "warehouses", |metrics: &mut WarehouseMetrics| {
        convert_histogram(HistogramKind::QueryDuration, &mut metrics.duration)
    })
}

/// Applies `update` to each value in the `tally` column of `table`.
fn update_rows<T: Serialize + DeserializeOwned>(
    writer: &WriteTransaction,
    table: &str,
    update: impl Fn(&mut T) -> Result<()>,
) -> Result<()> {
    let sql = format!("SELECT rowid, tally FROM {table} WHERE tally IS NOT NULL");
    let rows: Vec<(i64, Json<T>)> = writer.query_rows(&sql, [], |row| row.try_into())?;
    let sql = format!("UPDATE {table} SET tally = ? WHERE rowid = ?");
    for (row_id, Json(mut metrics)) in rows {
        update(&mut metrics)?;
        writer.execute(&sql, (Json(metrics), row_id))?;
    }
    Ok(())
}
