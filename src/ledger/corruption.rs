//! Reporting corruption that a query finds after start-up.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

use super::Error;

/// Tracks whether any query has found corruption. Later successful queries do not reset it.
#[derive(Debug)]
pub(super) struct CorruptionMonitor {
    file: PathBuf,
    /// False for a command, which prints the error itself. In the daemon, a caller may drop it.
    should_log_corruption: bool,
    is_corrupt: AtomicBool,
}

impl CorruptionMonitor {
    pub fn new(file: &Path, should_log_corruption: bool) -> Self {
        Self { file: file.to_owned(), should_log_corruption, is_corrupt: AtomicBool::new(false) }
    }

    /// Records `error` if it indicates corruption, and adds the file path and a hint to it.
    pub fn record_error(&self, error: Error) -> Error {
        let Error::Corrupt(cause) = error else { return error };
        let error = Error::CorruptFile(self.file.clone(), cause);
        if !self.is_corrupt.swap(true, Ordering::Relaxed) && self.should_log_corruption {
            tracing::error!(%error, "fabric_exporter_ledger_up is 0 until the exporter restarts");
        }
        error
    }

    pub fn is_corrupt(&self) -> bool {
        self.is_corrupt.load(Ordering::Relaxed)
    }
}
