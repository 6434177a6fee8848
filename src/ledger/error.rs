//! Ledger errors. Each message is one line, with the path and the next step.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

use rusqlite::ErrorCode;
use tokio::task::JoinError;

use crate::model::HistogramKind;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "there is no ledger at {0}: run the daemon first, or set storage.path to its directory"
    )]
    NotFound(PathBuf),
    #[error("cannot use {0}: {1}; set storage.path to a directory that this user can write to")]
    Unwritable(PathBuf, String),
    #[error("cannot read the ledger {0}: {1}; run the command as the user that owns it")]
    Unreadable(PathBuf, String),
    /// A writer started while the ledger was read without locks.
    #[error("the ledger {0} was modified while it was read: run the command again")]
    ModifiedDuringRead(PathBuf),
    /// A backup or another copy cannot be written.
    #[error("cannot write a copy of the ledger to {0}: {1}")]
    CopyFailed(PathBuf, String),
    /// The open files are not those at the ledger's paths, and recovery has yet to run.
    #[error("a file of the ledger {0} was deleted or replaced while the exporter was running")]
    Detached(PathBuf),
    /// Another file is at the ledger's path. The text says whether the previous one was saved.
    #[error(
        "the ledger {0} was replaced while the exporter was running: \
         restart the exporter to use the new file. The previous ledger {1}"
    )]
    Replaced(PathBuf, String),
    #[error("another exporter is using the ledger in {0}: stop it, or set another storage.path")]
    InUse(PathBuf),
    #[error("the ledger {0} has format {1}, newer than this exporter's {2}: upgrade the exporter")]
    UnsupportedFormat(PathBuf, u32, u32),
    /// The ledger needs a migration, which only the writer may run.
    #[error("the ledger {0} has the older format {1}: start the daemon once to upgrade it")]
    MigrationRequired(PathBuf, u32),
    /// The histograms need a conversion, which only the writer may run.
    #[error(
        "the ledger {0} has different histogram bucket bounds from this exporter: \
         start the daemon once to convert it"
    )]
    UnconvertedBuckets(PathBuf),
    /// A current bucket bound splits a stored bucket that has observations.
    #[error(
        "the {1} histograms in the ledger {0} cannot be converted to this exporter's bucket \
         bounds, so the ledger was not modified: run the exporter version that wrote it, or move \
         the file to start with an empty ledger"
    )]
    IncompatibleBuckets(PathBuf, HistogramKind),
    /// The file is corrupt, or is not a ledger.
    #[error(
        "the ledger {0} is damaged ({1}) and was not modified: \
         with the exporter stopped, restore a backup, or move the file to start with an empty ledger"
    )]
    CorruptFile(PathBuf, String),
    /// A page or a value cannot be decoded. [`Self::CorruptFile`] adds the path and a hint.
    #[error("the ledger is damaged: {0}")]
    Corrupt(String),
    #[error("the ledger is open for reading only")]
    ReadOnly,
    #[error("the ledger has been closed")]
    Closed,
    #[error(
        "a ledger transaction panicked and was rolled back: report the panic in the log as a bug"
    )]
    Panicked,
    #[error("SQLite error in the ledger: {0}")]
    Sqlite(String, Option<ErrorCode>),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        use rusqlite::Error::{FromSqlConversionFailure, InvalidColumnType};
        match (&error, error.sqlite_error_code()) {
            (FromSqlConversionFailure(..) | InvalidColumnType(..), _)
            | (_, Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)) => {
                Self::Corrupt(error.to_string())
            }
            (_, code) => Self::Sqlite(error.to_string(), code),
        }
    }
}

impl From<JoinError> for Error {
    fn from(error: JoinError) -> Self {
        if error.is_panic() { Self::Panicked } else { Self::Closed }
    }
}

impl Error {
    pub(super) fn from_write_error(path: &Path, error: &io::Error) -> Self {
        Self::Unwritable(path.to_owned(), error.to_string())
    }

    pub(super) fn from_read_error(path: &Path, cause: impl Display) -> Self {
        Self::Unreadable(path.to_owned(), cause.to_string())
    }

    pub(super) fn from_copy_error(destination: &Path, cause: impl Display) -> Self {
        Self::CopyFailed(destination.to_owned(), cause.to_string())
    }

    /// Adds `file` and a hint to an error from opening that file.
    pub(super) fn with_file_context(self, file: &Path) -> Self {
        match self {
            Self::Corrupt(cause) => Self::CorruptFile(file.to_owned(), cause),
            Self::Sqlite(cause, _) => Self::Unwritable(file.to_owned(), cause),
            error => error,
        }
    }
}
