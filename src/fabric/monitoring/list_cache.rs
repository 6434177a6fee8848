//! A cache of each workspace's KQL databases, so that one listing serves every search.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use crate::fabric::{ErrorKind, FabricClient, KqlDatabase, Result};
use crate::model::{Seconds, WorkspaceId};

/// A retryable failure is cached for one round of searches at most.
const MAX_FAILURE_AGE: Seconds = Seconds::from_minutes(5);

#[derive(Default)]
pub(in crate::fabric) struct DatabaseListCache(Mutex<HashMap<WorkspaceId, CacheSlot>>);

/// Locked during a listing, so that concurrent searches send one request.
type CacheSlot = Arc<tokio::sync::Mutex<Option<CachedList>>>;

#[derive(Clone)]
struct CachedList {
    requested_at: Timestamp,
    result: Result<Arc<[KqlDatabase]>>,
}

impl DatabaseListCache {
    /// Returns the databases of `workspace`, from the cache if the entry was younger than `max_age`
    /// at `search_start`.
    pub(super) async fn list_databases(
        &self,
        fabric: &FabricClient,
        workspace: WorkspaceId,
        search_start: Timestamp,
        max_age: Seconds,
    ) -> Result<Arc<[KqlDatabase]>> {
        let slot = Arc::clone(self.0.lock().entry(workspace).or_default());
        let mut slot = slot.lock().await;
        let now = fabric.now();
        if let Some(cached_list) = &*slot
            && cached_list.is_fresh(search_start, max_age, now)
        {
            return cached_list.result.clone();
        }
        let result = fabric.list_kql_databases(workspace).await.map(Arc::from);
        let previous_list = slot.replace(CachedList { requested_at: now, result: result.clone() });
        // A workspace without a capacity, or one that Fabric does not find, hosts no database.
        if let Err(error) = &result
            && !matches!(error.kind(), ErrorKind::NoCapacity | ErrorKind::NotFound)
            && previous_list.is_none_or(|previous_list| previous_list.result.is_ok())
        {
            tracing::warn!(
                %workspace,
                %error,
                "cannot list the workspace's KQL databases; a monitoring database in it will not \
                 be found"
            );
        }
        result
    }

    /// Copies the successful listings of `previous`. Failures are requested again, because a reload
    /// often follows a permission change.
    pub fn copy_lists_from(&self, previous: &Self) {
        let copy_slot = |(&workspace, slot): (&WorkspaceId, &CacheSlot)| {
            let cached_list =
                slot.try_lock().ok()?.clone().filter(|cached_list| cached_list.result.is_ok())?;
            Some((workspace, Arc::new(tokio::sync::Mutex::new(Some(cached_list)))))
        };
        let slots = previous.0.lock().iter().filter_map(copy_slot).collect();
        *self.0.lock() = slots;
    }
}

impl CachedList {
    fn is_fresh(&self, search_start: Timestamp, max_age: Seconds, now: Timestamp) -> bool {
        let max_age = match &self.result {
            Err(error) if error.is_retryable() => max_age.min(MAX_FAILURE_AGE),
            _ => max_age,
        };
        // An entry from the future predates a backward step of the clock.
        self.requested_at <= now && search_start < self.requested_at + max_age
    }
}
