//! The ingestor's transaction, and the follow-up work that it collects.

use jiff::Timestamp;

use crate::ledger::{FetchQueue, WriteTransaction};
use crate::model::{PipelineKey, WorkspaceId};

/// Writes runs and counters within one transaction.
pub struct Ingestor<'a> {
    transaction: &'a WriteTransaction<'a>,
    follow_ups: Vec<FollowUp>,
}

/// Work on one pipeline that is needed once the transaction has committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FollowUp {
    pub workspace: WorkspaceId,
    pub key: PipelineKey,
    pub kind: FollowUpKind,
    /// `None` means immediately.
    pub due: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FollowUpKind {
    /// An active run was added or changed.
    ActiveRun,
    /// A run was added to this queue.
    Detail(FetchQueue),
    /// A terminal run lacks its scheduled time.
    ScheduledTime,
}

impl<'a> Ingestor<'a> {
    pub fn new(transaction: &'a WriteTransaction<'a>) -> Self {
        Self { transaction, follow_ups: Vec::new() }
    }

    /// For reads, and for source state that must commit with the runs, such as a cursor.
    pub fn transaction(&self) -> &'a WriteTransaction<'a> {
        self.transaction
    }

    pub fn into_follow_ups(self) -> Vec<FollowUp> {
        self.follow_ups
    }

    pub(super) fn add_follow_up(&mut self, follow_up: FollowUp) {
        let mut same_pipeline = self
            .follow_ups
            .iter()
            .rev()
            .take_while(|existing_follow_up| existing_follow_up.key == follow_up.key);
        if !same_pipeline.any(|existing_follow_up| *existing_follow_up == follow_up) {
            self.follow_ups.push(follow_up);
        }
    }
}
