//! Reading a ledger from a process that is not its writer, possibly without write permission.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode};
use url::Url;

use super::connection::{open_read_only, open_reader};
use super::copy::has_stale_wal;
use super::paths::{DatabasePaths, is_not_found};
use super::{Error, Result};

/// How a connection reads the database.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ReadMode {
    /// With locks and the `-shm` file, which is safe beside a writer.
    Shared,
    /// The database file alone, without locks.
    Immutable,
    /// With the `-wal` file indexed in this process's memory, without locks.
    PrivateWalIndex,
}

/// A database that is opened for reading only.
#[derive(Debug)]
pub(super) struct ReadOnlyDatabase {
    file: PathBuf,
    mode: ReadMode,
    modified_at: SystemTime,
}

impl ReadOnlyDatabase {
    pub fn open(file: &Path) -> Result<Self> {
        let to_error = |error| Error::from_read_error(file, error);
        let paths = DatabasePaths::resolve(file).map_err(|error| {
            if is_not_found(&error) { Error::NotFound(file.to_owned()) } else { to_error(error) }
        })?;
        let modified_at = get_modification_time(file).map_err(to_error)?;
        let mode = choose_mode(&paths).map_err(to_error)?;
        Ok(Self { file: paths.database, mode, modified_at })
    }

    pub fn connect(&self) -> Result<Connection> {
        let parameter = match self.mode {
            ReadMode::Shared => return open_reader(&self.file),
            ReadMode::Immutable => "immutable=1",
            ReadMode::PrivateWalIndex if cfg!(windows) => "vfs=win32-none",
            ReadMode::PrivateWalIndex => "vfs=unix-none",
        };
        let uri = Url::from_file_path(&self.file)
            .map_err(|()| Error::from_read_error(&self.file, "the path is not a valid file URI"))?;
        let connection = open_read_only(Path::new(&format!("{uri}?{parameter}")))?;
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        // Set before the first read, this makes SQLite index the WAL without a `-shm` file.
        connection.execute_batch("PRAGMA main.locking_mode = EXCLUSIVE")?;
        Ok(connection)
    }

    /// Fails if a writer modified the file while it was read without locks.
    pub fn verify_unmodified(&self) -> Result<()> {
        if self.mode == ReadMode::Shared
            || get_modification_time(&self.file).is_ok_and(|time| time == self.modified_at)
        {
            return Ok(());
        }
        Err(Error::ModifiedDuringRead(self.file.clone()))
    }
}

fn choose_mode(paths: &DatabasePaths) -> io::Result<ReadMode> {
    if has_stale_wal(paths)? {
        return Ok(ReadMode::Immutable);
    }
    // Any other error is reported by the first query.
    let Err(Error::Sqlite(_, Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly))) =
        open_reader(&paths.database)
    else {
        return Ok(ReadMode::Shared);
    };
    // A running writer has both files, so if either is absent no lock is needed.
    match File::open(&paths.wal) {
        Err(error) if is_not_found(&error) => Ok(ReadMode::Immutable),
        Err(error) => Err(error),
        Ok(_) if paths.shm.try_exists()? => Ok(ReadMode::Shared),
        Ok(_) => Ok(ReadMode::PrivateWalIndex),
    }
}

fn get_modification_time(file: &Path) -> io::Result<SystemTime> {
    fs::metadata(file)?.modified()
}
