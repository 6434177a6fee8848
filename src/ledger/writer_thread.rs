//! The thread that owns the write connection, and its bounded queue.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::{mpsc, oneshot};

use super::storage::Storage;
use super::{Error, Result, bucket_bounds};

/// The maximum number of queued tasks. Further callers wait, in order of arrival.
const QUEUE_CAPACITY: usize = 64;

type Task = Box<dyn FnOnce(&Storage, &mut Connection) + Send>;
/// The caller owns its task until the thread starts it, so a cancelled call frees the task
/// immediately.
type QueueEntry = Weak<Mutex<Option<Task>>>;

#[derive(Debug)]
pub(super) struct WriterThread {
    /// `None` only during drop.
    handles: Option<(mpsc::Sender<QueueEntry>, JoinHandle<()>)>,
    pub storage: Arc<Storage>,
}

impl WriterThread {
    pub fn start(directory: &Path, file: &Path) -> Result<Self> {
        let (storage, mut connection) = Storage::open(directory, file)?;
        if let Err(error) = bucket_bounds::migrate_bounds(&mut connection, file) {
            storage.close(connection);
            return Err(error.with_file_context(file));
        }
        let storage = Arc::new(storage);
        let thread_storage = Arc::clone(&storage);
        let (sender, mut receiver) = mpsc::channel::<QueueEntry>(QUEUE_CAPACITY);
        let thread = thread::Builder::new().name("ledger".to_owned()).spawn(move || {
            while let Some(entry) = receiver.blocking_recv() {
                let Some(task) = entry.upgrade().and_then(|task| task.lock().take()) else {
                    continue;
                };
                // A panic rolls back the task's transaction, and must not stop later tasks.
                let _ = catch_unwind(AssertUnwindSafe(|| task(&thread_storage, &mut connection)));
            }
            thread_storage.close(connection);
        });
        let thread = thread.map_err(|error| Error::from_write_error(directory, &error))?;
        Ok(Self { handles: Some((sender, thread)), storage })
    }

    /// Runs `task` on the thread, after the tasks that are already queued. Dropping the future
    /// discards `task` unless it has started.
    pub async fn run_task<T: Send + 'static>(
        &self,
        task: impl FnOnce(&Storage, &mut Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (result_sender, result_receiver) = oneshot::channel();
        let task: Task = Box::new(move |storage, connection| {
            let _ = result_sender.send(task(storage, connection));
        });
        let task = Arc::new(Mutex::new(Some(task)));
        let (queue, _) = self.handles.as_ref().ok_or(Error::Closed)?;
        queue.send(Arc::downgrade(&task)).await.map_err(|_| Error::Closed)?;
        result_receiver.await.map_err(|_| Error::Panicked)?
    }
}

/// Waits until the running task has finished and the database is closed, which releases the lock.
impl Drop for WriterThread {
    fn drop(&mut self) {
        if let Some((queue, thread)) = self.handles.take() {
            drop(queue);
            if thread.thread().id() != thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;
    use std::sync::mpsc::Sender;

    use futures_util::FutureExt;
    use futures_util::future::join_all;
    use tempfile::TempDir;
    use tokio::task::unconstrained;

    use super::*;
    use crate::ledger::Ledger;

    fn open_ledger() -> (Ledger, TempDir) {
        let directory = TempDir::new().unwrap();
        (Ledger::open(directory.path()).unwrap(), directory)
    }

    /// Blocks the writer thread inside a transaction until the returned sender is dropped. The
    /// transaction's caller is cancelled once it has started.
    async fn stall_writer(ledger: &Ledger) -> Sender<()> {
        let (resume_sender, resume_receiver) = std::sync::mpsc::channel();
        let (start_sender, start_receiver) = oneshot::channel();
        let write = ledger.write(move |writer| {
            start_sender.send(()).unwrap();
            resume_receiver.recv().ok();
            writer.save_metadata("stalled", &true)
        });
        tokio::select! {
            _ = write => unreachable!("the transaction is blocked"),
            _ = start_receiver => resume_sender,
        }
    }

    #[tokio::test]
    async fn cancelled_writes_are_freed_and_never_run() {
        let (ledger, _directory) = open_ledger();
        let resume_sender = stall_writer(&ledger).await;
        let payload = Arc::new(true);
        for _ in 0..QUEUE_CAPACITY * 4 {
            let payload_clone = Arc::clone(&payload);
            let write =
                ledger.write(move |writer| writer.save_metadata("cancelled", &payload_clone));
            assert!(unconstrained(write).now_or_never().is_none());
            assert_eq!(Arc::strong_count(&payload), 1);
        }
        drop(resume_sender);
        let values = ledger.write(|writer| {
            Ok([writer.get_metadata("stalled")?, writer.get_metadata("cancelled")?])
        });
        assert_eq!(values.await.unwrap(), [Some(true), None]);
    }

    #[tokio::test]
    async fn full_queue_delays_callers_and_loses_no_write() {
        let (ledger, _directory) = open_ledger();
        let resume_sender = stall_writer(&ledger).await;
        let write_count = QUEUE_CAPACITY * 3;
        let increment_count = || {
            ledger.write(|writer| {
                writer.save_metadata(
                    "count",
                    &(writer.get_metadata::<usize>("count")?.unwrap_or(0) + 1),
                )
            })
        };
        let mut writes: Vec<_> = (0..write_count).map(|_| Box::pin(increment_count())).collect();
        for write in &mut writes {
            assert!(unconstrained(write).now_or_never().is_none());
        }
        let (queue, _) = ledger.get_writer().unwrap().handles.as_ref().unwrap();
        assert_eq!((queue.max_capacity(), queue.capacity()), (QUEUE_CAPACITY, 0));

        drop(resume_sender);
        assert!(join_all(writes).await.iter().all(Result::is_ok));
        assert_eq!(
            ledger.read_blocking(|reader| reader.get_metadata("count")).unwrap(),
            Some(write_count)
        );
    }

    #[tokio::test]
    async fn panic_rolls_back_and_is_reported_as_panic() {
        let (ledger, _directory) = open_ledger();
        let write = ledger.write::<()>(|writer| {
            writer.save_metadata("key", &true)?;
            panic!("injected")
        });
        assert_matches!(write.await, Err(Error::Panicked));
        assert_matches!(ledger.read::<()>(|_| panic!("injected")).await, Err(Error::Panicked));
        assert_eq!(ledger.write(|writer| writer.get_metadata::<bool>("key")).await.unwrap(), None);
    }
}
