//! Connections and transactions.

use std::cell::Cell;
use std::ops::Deref;
use std::path::Path;

use rusqlite::types::FromSql;
use rusqlite::{
    CachedStatement, Connection, OpenFlags, OptionalExtension, Params, Row, TransactionBehavior,
};

use super::corruption::CorruptionMonitor;
use super::{Error, Result, schema};

/// Exceeds the number of distinct statements, so that each is prepared only once.
const STATEMENT_CACHE_CAPACITY: usize = 96;

/// A consistent snapshot of the ledger.
#[derive(Debug)]
pub struct ReadTransaction<'a> {
    pub(super) connection: &'a Connection,
    corruption: Option<&'a CorruptionMonitor>,
}

impl ReadTransaction<'_> {
    /// Runs `sql` and records any corruption. Every statement goes through this method.
    fn run_statement<T>(
        &self,
        sql: &str,
        run: impl FnOnce(&mut CachedStatement) -> rusqlite::Result<T>,
    ) -> Result<T> {
        let result =
            self.connection.prepare_cached(sql).and_then(|mut statement| run(&mut statement));
        result.map_err(|error| match self.corruption {
            Some(corruption) => corruption.record_error(error.into()),
            None => error.into(),
        })
    }

    pub(super) fn query_rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        decode_row: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        self.run_statement(sql, |statement| statement.query_map(params, decode_row)?.collect())
    }

    pub(super) fn query_row<T>(
        &self,
        sql: &str,
        params: impl Params,
        decode_row: impl FnOnce(&Row) -> rusqlite::Result<T>,
    ) -> Result<Option<T>> {
        self.run_statement(sql, |statement| statement.query_row(params, decode_row).optional())
    }

    /// Returns the first column of the first row, or `None` if there is no row or it is null.
    pub(super) fn query_value<T: FromSql>(
        &self,
        sql: &str,
        params: impl Params,
    ) -> Result<Option<T>> {
        Ok(self.query_row(sql, params, |row| row.get(0))?.flatten())
    }
}

/// A write transaction. Its queries see its own uncommitted writes.
#[derive(Debug)]
pub struct WriteTransaction<'a> {
    reader: ReadTransaction<'a>,
    has_metric_changes: Cell<bool>,
}

impl<'a> Deref for WriteTransaction<'a> {
    type Target = ReadTransaction<'a>;

    fn deref(&self) -> &Self::Target {
        &self.reader
    }
}

impl WriteTransaction<'_> {
    /// Runs a statement that affects no exported metric, and returns the number of changed rows.
    pub(super) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.run_statement(sql, |statement| statement.execute(params))
    }

    /// Runs a statement that affects exported metrics, and returns the number of changed rows.
    pub(super) fn execute_and_invalidate(&self, sql: &str, params: impl Params) -> Result<usize> {
        let row_count = self.execute(sql, params)?;
        self.has_metric_changes.set(self.has_metric_changes.get() || row_count > 0);
        Ok(row_count)
    }
}

/// Opens a path or a URI for reading. Nothing is read yet.
pub(super) fn open_read_only(file: &Path) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY
        | OpenFlags::SQLITE_OPEN_NO_MUTEX
        | OpenFlags::SQLITE_OPEN_URI;
    let connection = Connection::open_with_flags(file, flags)?;
    connection.set_prepared_statement_cache_capacity(STATEMENT_CACHE_CAPACITY);
    Ok(connection)
}

/// Opens `file` for reading, and with it the `-wal` and `-shm` files.
pub(super) fn open_reader(file: &Path) -> Result<Connection> {
    let connection = open_read_only(file)?;
    connection.execute_batch("PRAGMA cache_size = -256; PRAGMA schema_version")?;
    Ok(connection)
}

/// Opens `file` for writing and migrates it. Errors name `displayed_path`.
pub(super) fn open_writer(file: &Path, displayed_path: &Path) -> Result<Connection> {
    let mut connection = Connection::open(file)?;
    // A commit is not synced: `Ledger::sync` does that for many in one call. `Storage` checkpoints.
    connection.execute_batch(
        "PRAGMA synchronous = NORMAL;
         PRAGMA wal_autocheckpoint = 0;
         PRAGMA cache_size = -4096;
         PRAGMA journal_size_limit = 16777216;",
    )?;
    schema::migrate_schema(&mut connection, displayed_path)?;
    connection.set_prepared_statement_cache_capacity(STATEMENT_CACHE_CAPACITY);
    Ok(connection)
}

pub(super) fn run_read_transaction<T, E: From<Error>>(
    connection: &Connection,
    corruption: Option<&CorruptionMonitor>,
    query: impl FnOnce(&ReadTransaction) -> Result<T, E>,
) -> Result<T, E> {
    let transaction = connection.unchecked_transaction().map_err(Error::from)?;
    query(&ReadTransaction { connection: &transaction, corruption })
}

/// Runs `update` as one transaction. Also returns whether it changed any exported metric.
pub(super) fn run_write_transaction<T>(
    connection: &mut Connection,
    corruption: Option<&CorruptionMonitor>,
    update: impl FnOnce(&WriteTransaction) -> Result<T>,
) -> Result<(T, bool)> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let reader = ReadTransaction { connection: &transaction, corruption };
    let writer = WriteTransaction { reader, has_metric_changes: Cell::new(false) };
    let result = update(&writer)?;
    let has_metric_changes = writer.has_metric_changes.get();
    transaction.commit()?;
    Ok((result, has_metric_changes))
}
