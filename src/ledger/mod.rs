//! The SQLite ledger: runs, their detail and their metrics.
//!
//! All SQL is in this module. A read sees one consistent snapshot and never waits for a write.
//! Writes are transactions on one thread, so a run and its counter increments commit atomically.

mod backlog;
mod backup;
mod bucket_bounds;
mod capacities;
mod columns;
mod connection;
mod copy;
mod corruption;
mod database;
mod deadline_inputs;
mod detectors;
mod error;
mod lock;
mod metadata;
mod paths;
mod permissions;
mod pipelines;
mod pool;
mod pruning;
mod read_only;
mod run_metrics;
mod runs;
mod schema;
mod source_cursors;
mod storage;
mod warehouses;
mod workspaces;
mod writer_thread;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use rusqlite::Connection;
use tokio::sync::Semaphore;

pub use backlog::{Backlog, FetchProgress, FetchQueue, PendingFetch};
pub use capacities::CapacityStatus;
pub use connection::{ReadTransaction, WriteTransaction};
use corruption::CorruptionMonitor;
pub use detectors::PipelineChange;
pub use error::{Error, Result};
use paths::DATABASE_NAME;
use pool::ConnectionPool;
use read_only::ReadOnlyDatabase;
pub use run_metrics::{SeriesKey, SessionMetricKind};
pub use source_cursors::{ExpectedRow, SourceCursor};
pub use warehouses::Warehouse;
pub use workspaces::VisibleWorkspace;
use writer_thread::WriterThread;

/// The limit on concurrent async reads. Each uses a thread and a page cache.
const MAX_CONCURRENT_READS: usize = 4;

/// A shared handle on the ledger. Dropping the last clone closes the database.
#[derive(Clone, Debug)]
pub struct Ledger(Arc<LedgerInner>);

#[derive(Debug)]
struct LedgerInner {
    file: PathBuf,
    read_permits: Arc<Semaphore>,
    access: AccessMode,
    revision: Arc<AtomicU64>,
    corruption: Arc<CorruptionMonitor>,
}

#[derive(Debug)]
enum AccessMode {
    ReadWrite(WriterThread),
    ReadOnly(ReadOnlyDatabase, ConnectionPool),
}

impl Ledger {
    /// Opens the ledger in `directory` as its only writer, creating or migrating it as needed.
    pub fn open(directory: &Path) -> Result<Self> {
        let file = directory.join(DATABASE_NAME);
        let writer = WriterThread::start(directory, &file)?;
        Self::from_access(&file, AccessMode::ReadWrite(writer))
            .map_err(|error| error.with_file_context(&file))
    }

    /// Opens an existing ledger for reading, whether or not a daemon is writing to it. `path` is
    /// its directory, or a database file such as a backup. Neither has to be writable.
    pub fn open_read_only(path: &Path) -> Result<Self> {
        let file = if path.is_file() { path.to_owned() } else { path.join(DATABASE_NAME) };
        let access =
            AccessMode::ReadOnly(ReadOnlyDatabase::open(&file)?, ConnectionPool::default());
        Self::from_access(&file, access).map_err(|error| match error {
            Error::Sqlite(cause, _) => Error::from_read_error(&file, cause),
            error => error.with_file_context(&file),
        })
    }

    fn from_access(file: &Path, access: AccessMode) -> Result<Self> {
        let ledger = Self(Arc::new(LedgerInner {
            file: file.to_owned(),
            read_permits: Arc::new(Semaphore::new(MAX_CONCURRENT_READS)),
            corruption: Arc::new(CorruptionMonitor::new(
                file,
                matches!(access, AccessMode::ReadWrite(_)),
            )),
            access,
            revision: Arc::default(),
        }));
        ledger.with_connection(|connection| {
            connection::run_read_transaction(connection, None, |reader| {
                schema::check_schema(reader, file)?;
                bucket_bounds::check_bounds(reader, file)
            })
        })?;
        Ok(ledger)
    }

    fn with_connection<T, E: From<Error>>(
        &self,
        query: impl FnOnce(&Connection) -> Result<T, E>,
    ) -> Result<T, E> {
        match &self.0.access {
            AccessMode::ReadWrite(WriterThread { storage, .. }) => {
                storage.check_usable()?;
                storage.readers.with_connection(|| storage.connect(), query)
            }
            AccessMode::ReadOnly(database, readers) => {
                let result = readers.with_connection(|| database.connect(), query);
                database.verify_unmodified()?;
                result
            }
        }
    }

    fn get_writer(&self) -> Result<&WriterThread> {
        match &self.0.access {
            AccessMode::ReadWrite(writer) => Ok(writer),
            AccessMode::ReadOnly(..) => Err(Error::ReadOnly),
        }
    }

    /// Runs `query` against one snapshot, on the calling thread. Async code uses [`Self::read`].
    pub fn read_blocking<T, E: From<Error>>(
        &self,
        query: impl FnOnce(&ReadTransaction) -> Result<T, E>,
    ) -> Result<T, E> {
        self.with_connection(|connection| {
            connection::run_read_transaction(connection, Some(&self.0.corruption), query)
        })
    }

    /// Runs [`Self::read_blocking`] on the blocking thread pool.
    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&ReadTransaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (ledger, permit) =
            (self.clone(), Arc::clone(&self.0.read_permits).acquire_owned().await);
        let task = tokio::task::spawn_blocking(move || {
            // The query keeps the permit, so reads whose callers were cancelled cannot accumulate.
            let _permit = permit;
            ledger.read_blocking(query)
        });
        task.await?
    }

    /// Runs `update` as one transaction, which commits if it returns `Ok`. A power failure can undo
    /// the commit until the next [`Self::sync`].
    ///
    /// The call waits while the writer's queue is full. Dropping the future, as a timeout does,
    /// discards `update` unless it has already started.
    pub async fn write<T: Send + 'static>(
        &self,
        update: impl FnOnce(&WriteTransaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (revision, corruption) = (Arc::clone(&self.0.revision), Arc::clone(&self.0.corruption));
        let task = self.get_writer()?.run_task(move |storage, connection| {
            storage.check_usable()?;
            let (result, has_metric_changes) =
                connection::run_write_transaction(connection, Some(&corruption), update)?;
            revision.fetch_add(u64::from(has_metric_changes), Ordering::Release);
            // The commit succeeded. The next one retries the checkpoint, or fails on a full disk.
            if let Err(error) = storage.checkpoint_if_due(connection) {
                corruption.record_error(error);
            }
            Ok(result)
        });
        task.await
    }

    /// Makes everything that was read before this call durable at the ledger's path, and writes
    /// the ledger back if it was deleted. Read, then sync, then serve: a commit that follows the
    /// sync cannot be in a snapshot that preceded it.
    pub async fn sync(&self) -> Result<()> {
        let (ledger, writer) = (self.clone(), self.get_writer()?);
        // Not on the writer thread, where it would wait for the queued transactions.
        let result = tokio::task::spawn_blocking(move || ledger.get_writer()?.storage.sync());
        match result.await? {
            Err(Error::Detached(_)) => {
                let task = writer.run_task(|storage, connection| {
                    storage.recover_files(connection).and_then(|()| storage.sync())
                });
                task.await
            }
            result => result,
        }
    }

    /// Whether a query has found corruption since the ledger was opened.
    pub fn is_corrupt(&self) -> bool {
        self.0.corruption.is_corrupt()
    }

    /// Waits until [`Self::sync`] finds that another file or process has taken over the ledger's
    /// path. Every call fails from then on, and the process should exit.
    pub async fn wait_for_fatal_error(&self) -> Error {
        match self.get_writer() {
            Ok(writer) => writer.storage.fatal_error.wait().await.clone(),
            Err(_) => std::future::pending().await,
        }
    }

    /// A counter that increases whenever this process commits a change to an exported metric.
    pub fn revision(&self) -> u64 {
        self.0.revision.load(Ordering::Acquire)
    }

    pub fn file(&self) -> &Path {
        &self.0.file
    }
}
