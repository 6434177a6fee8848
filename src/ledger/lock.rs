//! The lock that limits a ledger to one writing process.

use std::fs::{File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use super::paths::{FileId, LOCK_NAME};
use super::{Error, Result, permissions};

/// An exclusive lock on `storage.path`, released on drop.
#[derive(Debug)]
pub(super) struct DirectoryLock {
    directory: PathBuf,
    file: File,
}

impl DirectoryLock {
    /// Creates `directory` if needed, and locks it.
    pub fn acquire(directory: &Path) -> Result<Self> {
        let path = directory.join(LOCK_NAME);
        let file = permissions::create_directory(directory)
            .and_then(|()| permissions::build_open_options().open(&path))
            .map_err(|error| Error::from_write_error(directory, &error))?;
        file.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::InUse(directory.to_owned()),
            TryLockError::Error(error) => Error::from_write_error(directory, &error),
        })?;
        permissions::restrict_file(&path);
        Ok(Self { directory: directory.to_owned(), file })
    }

    /// Whether the locked file is still the one that another process would try to lock.
    pub fn is_valid(&self) -> io::Result<bool> {
        let locked_file_id = FileId::from_metadata(&self.file.metadata()?);
        Ok(FileId::from_path(&self.directory.join(LOCK_NAME))? == Some(locked_file_id))
    }

    /// Acquires the lock again if its file was deleted or replaced.
    pub fn reacquire(&mut self) -> Result<()> {
        if !self.is_valid().map_err(|error| Error::from_write_error(&self.directory, &error))? {
            *self = Self::acquire(&self.directory)?;
        }
        Ok(())
    }
}
