//! Consistent single-file copies of a database.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use tempfile::NamedTempFile;

use super::paths::{DatabasePaths, get_parent};
use super::{Error, Result};

/// The offset in a database header of the file format write version.
const WRITE_VERSION_OFFSET: usize = 18;
/// That version in rollback journal mode. In WAL mode it is 2.
const ROLLBACK_JOURNAL_VERSION: u8 = 1;

/// A copy in a temporary file with mode 0600, which is deleted unless it is persisted.
#[derive(Debug)]
pub(super) struct DatabaseCopy(pub NamedTempFile);

impl DatabaseCopy {
    /// Copies one snapshot of `connection` into `directory`. The copy is in rollback journal mode.
    pub fn create(connection: &Connection, directory: &Path) -> Result<Self> {
        let file = tempfile::Builder::new().prefix("ledger.partial-").tempfile_in(directory);
        let file = file.map_err(|error| Error::from_copy_error(directory, error))?;
        let path = ValueRef::Text(file.path().as_os_str().as_encoded_bytes());
        connection.execute("VACUUM INTO ?", [path]).map_err(|error| match Error::from(error) {
            Error::Sqlite(cause, _) => Error::from_copy_error(directory, cause),
            error => error,
        })?;
        Ok(Self(file))
    }

    /// Renames the copy to `destination`, atomically and durably. It fails if that exists.
    pub fn persist_new(self, destination: &Path) -> Result<()> {
        self.persist_with(destination, |file| file.persist_noclobber(destination))
    }

    /// Like [`Self::persist_new`], but replaces an existing `destination`.
    pub fn persist_replacing(self, destination: &Path) -> Result<()> {
        self.persist_with(destination, |file| file.persist(destination))
    }

    fn persist_with(
        self,
        destination: &Path,
        rename: impl FnOnce(NamedTempFile) -> Result<File, tempfile::PersistError>,
    ) -> Result<()> {
        (self.0.as_file().sync_all())
            .and_then(|()| Ok(rename(self.0)?))
            .and_then(|_| sync_directory(get_parent(destination)))
            .map_err(|error| Error::from_copy_error(destination, error))
    }
}

/// Makes the entries of `directory` durable. Windows and some file systems have no such operation.
pub(super) fn sync_directory(directory: &Path) -> io::Result<()> {
    if cfg!(windows) {
        return Ok(());
    }
    File::open(directory)?.sync_all().or_else(|error| match error.kind() {
        io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported => Ok(()),
        _ => Err(error),
    })
}

/// Whether a `-wal` file is beside a copy that has never been in WAL mode, and so belongs to
/// another database. SQLite would apply it regardless, and corrupt the copy.
///
/// Call it before connecting: closing the file releases this process's POSIX locks on it.
pub(super) fn has_stale_wal(paths: &DatabasePaths) -> io::Result<bool> {
    if !paths.wal.try_exists()? {
        return Ok(false);
    }
    let mut header = Vec::new();
    File::open(&paths.database)?.take(100).read_to_end(&mut header)?;
    Ok(header.get(WRITE_VERSION_OFFSET) == Some(&ROLLBACK_JOURNAL_VERSION))
}
