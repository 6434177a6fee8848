//! Creating a backup, and resetting the counters of a restored one.

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use jiff::Timestamp;
use rusqlite::Connection;

use super::columns::{Json, SqlTimestamp};
use super::copy::DatabaseCopy;
use super::paths::{DatabasePaths, get_parent};
use super::{Error, Ledger, ReadTransaction, Result, WriteTransaction, connection};
use crate::model::WarehouseMetrics;

/// The metadata key that marks a file as a backup, until a daemon starts on it.
const IS_BACKUP_KEY: &str = "is_backup";
/// The metadata key of the latest restore time.
const RESTORED_AT_KEY: &str = "restored_at";

impl Ledger {
    /// Writes a backup to `file`, atomically and with mode 0600. It fails if `file` exists.
    pub fn save_backup(&self, file: &Path) -> Result<()> {
        if fs::symlink_metadata(file).is_ok() {
            return Err(Error::from_copy_error(
                file,
                "it already exists; remove it or use another name",
            ));
        }
        let to_error = |error| Error::from_copy_error(file, error);
        let directory = fs::canonicalize(get_parent(file)).map_err(to_error)?;
        let DatabasePaths { wal, shm, journal, .. } =
            DatabasePaths::resolve(self.file()).map_err(to_error)?;
        if [wal, shm, journal].contains(&directory.join(file.file_name().unwrap_or_default())) {
            return Err(Error::from_copy_error(
                file,
                "the name is reserved for the ledger; use another",
            ));
        }
        self.create_backup(&directory)?.persist_new(file)
    }

    /// Writes a backup to `output`, through a file in the temporary directory.
    pub fn stream_backup(&self, output: &mut impl Write) -> Result<()> {
        let DatabaseCopy(mut file) = self.create_backup(&std::env::temp_dir())?;
        io::copy(&mut file, output)
            .and_then(|_| output.flush())
            .map_err(|error| Error::from_copy_error(Path::new("the output"), error))
    }

    fn create_backup(&self, directory: &Path) -> Result<DatabaseCopy> {
        let copy = self.with_connection(|connection| {
            DatabaseCopy::create(connection, directory)
                .map_err(|error| self.0.corruption.record_error(error))
        })?;
        Connection::open(copy.0.path())
            .map_err(Error::from)
            .and_then(|mut backup| {
                connection::run_write_transaction(&mut backup, None, |writer| {
                    writer.save_metadata(IS_BACKUP_KEY, &true)
                })
            })
            .map_err(|error| Error::from_copy_error(directory, error))?;
        Ok(copy)
    }

    /// If the ledger is a restored backup, resets its counters to count from `now`. The daemon
    /// calls this before it polls or serves anything.
    pub async fn complete_restore(&self, now: Timestamp) -> Result<()> {
        if self.read(|reader| reader.get_metadata::<bool>(IS_BACKUP_KEY)).await?.is_some() {
            self.write(move |writer| writer.reset_counters(now)).await?;
            tracing::info!(
                "the ledger is a restored backup: history is kept, and counters start at zero \
                 and count the runs that end after {now:.0}"
            );
        }
        Ok(())
    }
}

impl ReadTransaction<'_> {
    /// Returns the time of the latest restore. The replaced ledger may have counted any run that
    /// ended earlier.
    pub(super) fn get_restore_time(&self) -> Result<Option<Timestamp>> {
        self.get_metadata(RESTORED_AT_KEY)
    }
}

impl WriteTransaction<'_> {
    /// Resets the counters, and excludes every run that ended before `now` from them.
    fn reset_counters(&self, now: Timestamp) -> Result<()> {
        self.execute("DELETE FROM notes WHERE name = ?", [IS_BACKUP_KEY])?;
        self.save_metadata(RESTORED_AT_KEY, &now)?;
        self.execute_and_invalidate("DELETE FROM tallies", [])?;
        let sql = "UPDATE warehouses SET tally = ? WHERE tally IS NOT NULL";
        self.execute_and_invalidate(sql, [Json(WarehouseMetrics::default())])?;
        let sql = "UPDATE workspaces
                   SET history_gaps = 0, counting_from = iif(counting_from IS NULL, NULL, ?)";
        self.execute_and_invalidate(sql, [SqlTimestamp(now)])?;
        // Detail, deferred layers, sessions and start delays are counted only for a `counted` run.
        self.execute("UPDATE runs SET counted = FALSE, layers_withheld = FALSE WHERE counted", [])?;

        // A job instance without an end time is dated by the first listing that shows it as ended,
        // if it or its pipeline was listed before. Both are therefore discovered again.
        self.execute("UPDATE pipelines SET listed_at = NULL", [])?;
        for workspace in self.list_workspaces()? {
            let cursor = self.get_cursor(workspace.id)?;
            if cursor.events_to.is_none() || cursor.uses_fallback {
                let sql = "DELETE FROM runs WHERE stage = 'active'
                           AND workspace = (SELECT key FROM workspaces WHERE id = ?)";
                self.execute(sql, [workspace.id])?;
            }
        }
        self.list_pipeline_keys()?
            .into_iter()
            .try_for_each(|key| self.refresh_pipeline_gauges(key, None))
    }
}
