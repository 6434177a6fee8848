//! The time since which the exporter has been able to poll each deadline's pipeline. `stale_after`
//! starts no earlier, so it is persisted: a reload or a crash loop must not keep renewing it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::deadlines::DeadlineLabels;
use crate::model::{Pipeline, PipelineId, Seconds};

/// The item that a deadline tracks. A change restarts the tracking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct TrackedItem {
    pub pipeline: Option<PipelineId>,
    is_deleted: bool,
    has_schedules: bool,
}

impl TrackedItem {
    pub fn new(pipeline: &Pipeline, has_schedules: bool) -> Self {
        let is_deleted = pipeline.deleted_at.is_some();
        Self { pipeline: Some(pipeline.id), is_deleted, has_schedules }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct TrackingEntry {
    item: TrackedItem,
    since: Timestamp,
    /// The pipeline's `listed_at` when a restart last renewed `since`.
    renewed_after: Option<Timestamp>,
}

pub(super) type StoredTracking = Vec<(DeadlineLabels, TrackingEntry)>;

#[derive(Debug, Default)]
pub(super) struct TrackingTable {
    entries: BTreeMap<DeadlineLabels, TrackingEntry>,
    /// The entries that a previous process stored, until their first use in this one.
    inherited_labels: BTreeSet<DeadlineLabels>,
    is_dirty: bool,
}

impl TrackingTable {
    /// A reload does not interrupt polling, so no entry is renewed.
    pub fn new(stored_entries: StoredTracking, is_reload: bool) -> Self {
        let entries = BTreeMap::from_iter(stored_entries);
        let inherited_labels = entries.keys().filter(|_| !is_reload).cloned().collect();
        Self { entries, inherited_labels, is_dirty: false }
    }

    /// Returns the time since which `item` has been tracked under `labels`. A restart renews it
    /// only if half of `stale_after` has passed since `listed_at`, and once per successful listing.
    pub fn update_start_time(
        &mut self,
        labels: &DeadlineLabels,
        item: TrackedItem,
        listed_at: Option<Timestamp>,
        stale_after: Seconds,
        now: Timestamp,
    ) -> Timestamp {
        let is_restart = self.inherited_labels.remove(labels);
        let is_half_stale = listed_at.is_some_and(|time| time + stale_after.mul_f64(0.5) < now);
        let renewed_after = match self.entries.get(labels) {
            Some(entry) if entry.item != item || entry.since > now => None,
            Some(entry) if is_restart && is_half_stale && entry.renewed_after != listed_at => {
                listed_at
            }
            Some(entry) => return entry.since,
            None => None,
        };
        self.entries.insert(labels.clone(), TrackingEntry { item, since: now, renewed_after });
        self.is_dirty = true;
        now
    }

    pub fn get_pipeline_id(&self, labels: &DeadlineLabels) -> Option<PipelineId> {
        self.entries.get(labels)?.item.pipeline
    }

    /// Removes the entries that fail `is_in_use`, and returns the rest if they changed or
    /// `is_forced`.
    pub fn take_changes(
        &mut self,
        is_in_use: impl Fn(&DeadlineLabels) -> bool,
        is_forced: bool,
    ) -> Option<StoredTracking> {
        let dropped_count = self.entries.extract_if(.., |labels, _| !is_in_use(labels)).count();
        let has_changed = std::mem::take(&mut self.is_dirty) || dropped_count > 0 || is_forced;
        has_changed.then(|| self.entries.clone().into_iter().collect())
    }
}
