//! The files of a ledger that is open for writing, and recovery when they are deleted or replaced.
//!
//! A deleted ledger is written back from the open connection. A replaced one is fatal: the new
//! file is assumed intentional, and the process has in-memory state from the old one.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

use jiff::Timestamp;
use parking_lot::Mutex;
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use tokio::sync::SetOnce;

use super::connection::open_reader;
use super::copy::DatabaseCopy;
use super::database::{FileState, OpenDatabase, WalProgress, move_stale_wal, remove_if_present};
use super::lock::DirectoryLock;
use super::paths::{NAME_PREFIX, get_parent};
use super::pool::ConnectionPool;
use super::{Error, Result};

/// The WAL frame count that triggers a checkpoint. It equals SQLite's default.
const CHECKPOINT_FRAME_COUNT: i64 = 1_000;

/// Shared by the writer thread, which owns the writing connection, and the ledger's handles.
#[derive(Debug)]
pub(super) struct Storage {
    file: PathBuf,
    pub readers: ConnectionPool,
    files: Mutex<OpenFiles>,
    /// The error that ended this process's use of the ledger.
    pub fatal_error: SetOnce<Error>,
    is_checkpoint_failing: AtomicBool,
}

#[derive(Debug)]
struct OpenFiles {
    /// `None` once it is closed.
    database: Option<OpenDatabase>,
    lock: DirectoryLock,
}

impl Storage {
    /// Locks `directory` and opens `file` in it, with its one writing connection.
    pub fn open(directory: &Path, file: &Path) -> Result<(Self, Connection)> {
        let lock = DirectoryLock::acquire(directory)?;
        let (database, connection) =
            OpenDatabase::open(file).map_err(|error| error.with_file_context(file))?;
        let storage = Self {
            file: file.to_owned(),
            readers: ConnectionPool::default(),
            files: Mutex::new(OpenFiles { database: Some(database), lock }),
            fatal_error: SetOnce::new(),
            is_checkpoint_failing: AtomicBool::new(false),
        };
        Ok((storage, connection))
    }

    /// Opens a read connection. It fails unless the path refers to the writer's database.
    pub fn connect(&self) -> Result<Connection> {
        self.with_intact_database(|database| open_reader(&database.paths.database))
    }

    /// Makes every completed commit durable at the ledger's path. A checkpoint syncs the frames
    /// that it removes from the WAL.
    pub fn sync(&self) -> Result<()> {
        let (wal, path) = self.with_intact_database(|database| {
            Ok((Arc::clone(&database.wal), database.paths.wal.clone()))
        })?;
        // Outside the lock, which checkpoints and new reading connections wait for.
        wal.sync_data().map_err(|error| Error::from_write_error(&path, &error))
    }

    /// Runs a checkpoint if the WAL is long enough. Logs the first of consecutive failures.
    pub fn checkpoint_if_due(&self, connection: &Connection) -> Result<()> {
        if WalProgress::from_connection(connection)?.frame_count < CHECKPOINT_FRAME_COUNT {
            return Ok(());
        }
        let result = self.with_intact_database(|database| database.checkpoint(connection));
        let was_failing = self.is_checkpoint_failing.swap(result.is_err(), Ordering::Relaxed);
        if let (Err(error), false) = (&result, was_failing) {
            tracing::warn!(%error, "cannot checkpoint the ledger; its write-ahead log will grow");
        }
        result
    }

    pub fn check_usable(&self) -> Result<()> {
        self.fatal_error.get().cloned().map_or(Ok(()), Err)
    }

    fn with_intact_database<T>(
        &self,
        action: impl FnOnce(&mut OpenDatabase) -> Result<T>,
    ) -> Result<T> {
        let OpenFiles { database, lock } = &mut *self.files.lock();
        self.check_usable()?;
        let database = database.as_mut().ok_or(Error::Closed)?;
        let to_error = |error| self.to_error(error);
        if database.inspect_files().map_err(to_error)? != FileState::Intact
            || !lock.is_valid().map_err(to_error)?
        {
            return Err(Error::Detached(self.file.clone()));
        }
        action(database)
    }

    /// Makes the files at the ledger's paths those of `connection` again, or sets the fatal error.
    pub fn recover_files(&self, connection: &mut Connection) -> Result<()> {
        let OpenFiles { database, lock } = &mut *self.files.lock();
        self.check_usable()?;
        let database = database.as_mut().ok_or(Error::Closed)?;
        match lock.reacquire() {
            Err(error @ Error::InUse(_)) => return Err(self.set_fatal_error(error)),
            result => result?,
        }
        match database.inspect_files().map_err(|error| self.to_error(error))? {
            FileState::Intact => Ok(()),
            FileState::Deleted => self.restore_deleted_files(database, connection),
            FileState::WalDeleted => {
                // This saves the commits even if the disk has no space for a copy.
                database.checkpoint(connection)?;
                self.restore_deleted_files(database, connection)
            }
            state @ (FileState::Replaced | FileState::Overwritten) => {
                Err(self.set_fatal_error(self.release_path(database, connection, state)))
            }
        }
    }

    fn restore_deleted_files(
        &self,
        database: &mut OpenDatabase,
        connection: &mut Connection,
    ) -> Result<()> {
        let paths = database.paths.clone();
        let copy = DatabaseCopy::create(connection, get_parent(&paths.database))?;
        // Copying takes time, in which a file may have been put at the path.
        let state = database.inspect_files().map_err(|error| self.to_error(error))?;
        match state {
            FileState::Deleted => copy.persist_new(&paths.database)?,
            FileState::WalDeleted => copy.persist_replacing(&paths.database)?,
            _ => return Err(Error::Detached(self.file.clone())),
        }
        // The copy has every commit. Opening it moves any WAL that is left at the path.
        let reopen_result = (database.is_wal_linked())
            .and_then(|is_linked| if is_linked { fs::remove_file(&paths.wal) } else { Ok(()) })
            .and_then(|()| remove_if_present(&paths.shm))
            .map_err(|error| self.to_error(error))
            .and_then(|()| OpenDatabase::open(&paths.database));
        (*database, *connection) = reopen_result.map_err(|error| self.set_fatal_error(error))?;
        self.readers.invalidate();
        tracing::warn!(
            ledger = %self.file.display(),
            "a file of the ledger was deleted while the exporter was running; the ledger was \
             written back and nothing was lost. To start with an empty one, stop the exporter first"
        );
        Ok(())
    }

    /// Stops using the path, which has a replacement file, and saves a copy of the open database.
    fn release_path(
        &self,
        database: &OpenDatabase,
        connection: &Connection,
        state: FileState,
    ) -> Error {
        let paths = &database.paths;
        let move_result = database
            .is_wal_linked()
            .and_then(|is_linked| if is_linked { move_stale_wal(paths) } else { Ok(()) });
        if let Err(error) = move_result {
            tracing::error!(
                file = %paths.wal.display(),
                %error,
                "cannot move the write-ahead log of the previous ledger; \
                 delete it before the next start, or it can corrupt the new ledger"
            );
        }
        if state == FileState::Overwritten {
            return Error::Replaced(self.file.clone(), "was overwritten in place".to_owned());
        }
        let time = Timestamp::now().strftime("%Y%m%dT%H%M%SZ");
        let file = paths.database.with_file_name(format!("{NAME_PREFIX}replaced-{time}.sqlite"));
        let save_result = DatabaseCopy::create(connection, get_parent(&file))
            .and_then(|copy| copy.persist_new(&file));
        let outcome = match save_result {
            Ok(()) => format!("is saved as {}", file.display()),
            Err(error) => format!("is lost: {error}"),
        };
        Error::Replaced(self.file.clone(), outcome)
    }

    /// Closes the database. Only if its files are intact may SQLite checkpoint and delete the WAL.
    pub fn close(&self, mut connection: Connection) {
        if self.check_usable().is_ok() {
            let result = self.recover_files(&mut connection).and_then(|()| {
                Ok(connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false)?)
            });
            if let Err(error) = result {
                tracing::error!(%error, "the ledger was not closed cleanly");
            }
        }
        self.readers.invalidate();
        if let Some(database) = self.files.lock().database.take() {
            database.close(connection);
        }
    }

    fn set_fatal_error(&self, error: Error) -> Error {
        self.fatal_error.set(error.clone()).ok();
        error
    }

    fn to_error(&self, error: io::Error) -> Error {
        Error::from_write_error(&self.file, &error)
    }
}
