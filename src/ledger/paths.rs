//! The names of the ledger's files, and the identity of a file.

use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

pub(super) const DATABASE_NAME: &str = "ledger.sqlite";
pub(super) const LOCK_NAME: &str = "lock";
/// The prefix of every file in `storage.path` that the exporter creates, except the lock.
pub(super) const NAME_PREFIX: &str = "ledger.";

/// A database file and the files that SQLite keeps beside it.
#[derive(Clone, Debug)]
pub(super) struct DatabasePaths {
    pub database: PathBuf,
    pub wal: PathBuf,
    pub shm: PathBuf,
    pub journal: PathBuf,
}

impl DatabasePaths {
    /// Resolves symbolic links in `database`, as SQLite does before it derives the other names.
    pub fn resolve(database: &Path) -> io::Result<Self> {
        let database = fs::canonicalize(database)?;
        let [wal, shm, journal] = ["-wal", "-shm", "-journal"].map(|suffix| {
            let mut path = database.clone().into_os_string();
            path.push(suffix);
            PathBuf::from(path)
        });
        Ok(Self { database, wal, shm, journal })
    }
}

/// The directory that contains `file`.
pub(super) fn get_parent(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A device and inode number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct FileId(u64, u64);

impl FileId {
    /// The identity of the file at `path`, or `None` if there is none.
    pub fn from_path(path: &Path) -> io::Result<Option<Self>> {
        match fs::metadata(path) {
            Ok(metadata) => Ok(Some(Self::from_metadata(&metadata))),
            Err(error) if is_not_found(&error) => Ok(None),
            Err(error) => Err(error),
        }
    }

    #[cfg(unix)]
    pub fn from_metadata(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        Self(metadata.dev(), metadata.ino())
    }

    /// Windows does not let a file that SQLite has open be deleted or renamed.
    #[cfg(windows)]
    pub fn from_metadata(_: &Metadata) -> Self {
        Self(0, 0)
    }
}

/// Whether `error` means that the path names no file.
pub(super) fn is_not_found(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}
