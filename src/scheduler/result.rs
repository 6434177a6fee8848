//! The result of one execution of a task.

use jiff::Timestamp;

use crate::fabric::{self, ErrorKind};
use crate::ledger;
use crate::model::{Diagnostic, Seconds};

/// After an `Err`, the task is retried with its backoff.
pub type TaskResult<T = NextRun> = Result<T, TaskError>;

/// When a task runs next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NextRun {
    At(Timestamp),
    /// No work was due yet, so this execution does not show that an earlier failure has ended.
    Deferred(Timestamp),
    /// Only when an event triggers it.
    OnDemand,
}

impl From<Option<Timestamp>> for NextRun {
    fn from(due_at: Option<Timestamp>) -> Self {
        due_at.map_or(Self::OnDemand, Self::At)
    }
}

#[derive(Debug)]
pub enum TaskError {
    Fabric(fabric::Error),
    Ledger(ledger::Error),
    /// Every call succeeded, but the result is unusable.
    Other(Diagnostic),
}

impl TaskError {
    pub fn new(cause: &str, remedy: &str) -> Self {
        Self::Other(Diagnostic { cause: cause.to_owned(), remedy: remedy.to_owned() })
    }

    /// `None` unless a call to Fabric failed.
    pub fn kind(&self) -> Option<ErrorKind> {
        match self {
            Self::Fabric(error) => Some(error.kind()),
            Self::Ledger(_) | Self::Other(_) => None,
        }
    }

    pub fn retry_after(&self) -> Option<Seconds> {
        match self {
            Self::Fabric(error) => error.retry_after(),
            Self::Ledger(_) | Self::Other(_) => None,
        }
    }

    pub fn is_capacity_paused(&self) -> bool {
        self.kind() == Some(ErrorKind::CapacityPaused)
    }

    /// Whether a request ended in a timeout, or a network or server error.
    pub fn is_unavailable(&self) -> bool {
        self.kind() == Some(ErrorKind::Unavailable)
    }

    pub fn is_denied(&self) -> bool {
        matches!(self.kind(), Some(ErrorKind::Forbidden | ErrorKind::Rejected))
    }

    pub fn to_diagnostic(&self) -> Diagnostic {
        match self {
            Self::Fabric(error) => error.to_diagnostic(),
            Self::Ledger(error) => Diagnostic {
                cause: error.to_string(),
                remedy: "Check the free space and permissions under storage.path. Runs that \
                         Fabric still lists are read when the ledger is writable again"
                    .to_owned(),
            },
            Self::Other(diagnostic) => diagnostic.clone(),
        }
    }
}

impl From<Diagnostic> for TaskError {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Other(diagnostic)
    }
}

impl From<fabric::Error> for TaskError {
    fn from(error: fabric::Error) -> Self {
        Self::Fabric(error)
    }
}

impl From<ledger::Error> for TaskError {
    fn from(error: ledger::Error) -> Self {
        Self::Ledger(error)
    }
}
