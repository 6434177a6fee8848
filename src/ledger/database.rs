//! The writer's open database: checkpoints, and whether its files are still at their paths.
//!
//! Only [`OpenDatabase::checkpoint`] writes to the database file. Any other change to its contents
//! therefore means that a file was copied over it, and no checkpoint may follow.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use rusqlite::Connection;
use rusqlite::config::DbConfig;

use super::connection::{open_reader, open_writer};
use super::copy::{has_stale_wal, sync_directory};
use super::paths::{DatabasePaths, FileId, get_parent, is_not_found};
use super::{Error, Result, permissions};

/// The length of the compared prefix of the database file. It covers every table's root page.
const FINGERPRINT_BYTES: u64 = 128 * 1024;

/// The state of the files at the database's paths, relative to the open files.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FileState {
    /// The files that are open.
    Intact,
    /// The open database file, but not the open `-wal` or `-shm` file.
    WalDeleted,
    /// No database file.
    Deleted,
    /// Another database file. The open one is still complete.
    Replaced,
    /// The open database file, with other contents.
    Overwritten,
}

/// The number of frames in the WAL, and how many of them are in the database file.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct WalProgress {
    pub frame_count: i64,
    checkpointed_count: i64,
}

impl WalProgress {
    pub fn from_connection(connection: &Connection) -> Result<Self> {
        Self::from_pragma(connection, "PRAGMA wal_checkpoint(NOOP)")
    }

    fn from_pragma(connection: &Connection, sql: &str) -> Result<Self> {
        Ok(connection.prepare_cached(sql)?.query_row([], |row| {
            Ok(Self { frame_count: row.get(1)?, checkpointed_count: row.get(2)? })
        })?)
    }
}

/// A fingerprint of the database file after the latest checkpoint.
#[derive(Debug)]
struct Fingerprint {
    modified_at: SystemTime,
    length: u64,
    prefix: Vec<u8>,
}

impl Fingerprint {
    fn from_file(mut file: &File) -> io::Result<Self> {
        let (metadata, mut prefix) =
            (file.metadata()?, Vec::with_capacity(FINGERPRINT_BYTES as usize));
        file.rewind()?;
        file.take(FINGERPRINT_BYTES).read_to_end(&mut prefix)?;
        Ok(Self { modified_at: metadata.modified()?, length: metadata.len(), prefix })
    }
}

/// Handles on the files that the writing connection has open.
#[derive(Debug)]
pub(super) struct OpenDatabase {
    pub paths: DatabasePaths,
    /// Holds a read transaction between checkpoints, which blocks those of other processes.
    checkpoint_blocker: Connection,
    /// Closed only with the database: closing it releases this process's POSIX locks on the file.
    file: File,
    pub wal: Arc<File>,
    shm_id: Option<FileId>,
    fingerprint: Fingerprint,
    last_checkpoint: WalProgress,
}

impl OpenDatabase {
    /// Opens the database at `path`, creating or migrating it as needed, with its one writing
    /// connection.
    pub fn open(path: &Path) -> Result<(Self, Connection)> {
        let to_error = |error| Error::from_write_error(path, &error);
        // SQLite gives the `-wal` and `-shm` files the mode of this one.
        let file = permissions::build_open_options().open(path).map_err(to_error)?;
        let paths = DatabasePaths::resolve(path).map_err(to_error)?;
        if has_stale_wal(&paths).map_err(to_error)? {
            move_stale_wal(&paths).map_err(to_error)?;
        }
        let connection = open_writer(&paths.database, path)?;
        let checkpoint_blocker = open_reader(&paths.database)?;
        for path in [&paths.database, &paths.wal, &paths.shm] {
            permissions::restrict_file(path);
        }
        sync_directory(get_parent(&paths.database)).map_err(to_error)?;
        let mut database = Self {
            checkpoint_blocker,
            wal: File::options().read(true).write(true).open(&paths.wal).map_err(to_error)?.into(),
            shm_id: FileId::from_path(&paths.shm).map_err(to_error)?,
            fingerprint: Fingerprint::from_file(&file).map_err(to_error)?,
            last_checkpoint: WalProgress::default(),
            file,
            paths,
        };
        // The ledger is still readable on a full disk, where this fails.
        if let Err(error) = database.checkpoint(&connection) {
            tracing::warn!(%error, "cannot checkpoint the ledger's write-ahead log");
        }
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        Ok((database, connection))
    }

    /// Copies the WAL into the database file. The caller checks that it was not overwritten.
    pub fn checkpoint(&mut self, connection: &Connection) -> Result<()> {
        if !self.checkpoint_blocker.is_autocommit() {
            self.checkpoint_blocker.execute_batch("ROLLBACK")?;
        }
        let progress = WalProgress::from_pragma(connection, "PRAGMA wal_checkpoint(PASSIVE)");
        let blocker_result = self.checkpoint_blocker.execute_batch("BEGIN; PRAGMA schema_version");
        // A failed checkpoint may also have written to the file.
        self.fingerprint = Fingerprint::from_file(&self.file)
            .map_err(|error| Error::from_write_error(&self.paths.database, &error))?;
        self.last_checkpoint = progress?;
        Ok(blocker_result?)
    }

    /// Closes `connection` last, so that it can checkpoint, and before the file handles.
    pub fn close(self, connection: Connection) {
        drop(self.checkpoint_blocker);
        drop(connection);
    }

    /// Compares the open files with those at their paths.
    pub fn inspect_files(&mut self) -> io::Result<FileState> {
        let open_id = FileId::from_metadata(&self.file.metadata()?);
        Ok(match FileId::from_path(&self.paths.database)? {
            None => FileState::Deleted,
            Some(id) if id != open_id => FileState::Replaced,
            Some(_) if self.is_overwritten()? => FileState::Overwritten,
            Some(_) if self.is_wal_linked()? && self.is_shm_linked()? => FileState::Intact,
            Some(_) => FileState::WalDeleted,
        })
    }

    fn is_overwritten(&mut self) -> io::Result<bool> {
        let (metadata, expected) = (self.file.metadata()?, &self.fingerprint);
        if (metadata.modified()?, metadata.len()) == (expected.modified_at, expected.length) {
            return Ok(false);
        }
        let actual = Fingerprint::from_file(&self.file)?;
        if (actual.length, &actual.prefix) != (expected.length, &expected.prefix) {
            // Another process can complete a checkpoint that a reader or an error interrupted.
            let progress = open_reader(&self.paths.database)
                .and_then(|connection| WalProgress::from_connection(&connection))
                .unwrap_or_default();
            if progress.checkpointed_count <= self.last_checkpoint.checkpointed_count {
                return Ok(true);
            }
            self.last_checkpoint = progress;
        }
        self.fingerprint = actual;
        Ok(false)
    }

    /// Whether the file at the `-wal` path is this database's.
    pub fn is_wal_linked(&self) -> io::Result<bool> {
        let open_id = FileId::from_metadata(&self.wal.metadata()?);
        Ok(FileId::from_path(&self.paths.wal)? == Some(open_id))
    }

    fn is_shm_linked(&self) -> io::Result<bool> {
        Ok(FileId::from_path(&self.paths.shm)? == self.shm_id)
    }
}

/// Moves the `-wal` file to a name that SQLite ignores, and deletes its index.
pub(super) fn move_stale_wal(paths: &DatabasePaths) -> io::Result<()> {
    let destination = paths.wal.with_added_extension("stale");
    fs::rename(&paths.wal, &destination)?;
    permissions::restrict_file(&destination);
    tracing::warn!(
        file = %destination.display(),
        "moved the write-ahead log of the previous ledger; delete it unless that ledger is needed"
    );
    remove_if_present(&paths.shm)
}

pub(super) fn remove_if_present(file: &Path) -> io::Result<()> {
    fs::remove_file(file).or_else(|error| if is_not_found(&error) { Ok(()) } else { Err(error) })
}
