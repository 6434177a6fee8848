//! One search for a workspace's monitoring database.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::candidates::{Candidate, list_candidates};
use crate::fabric::{Database, Error, FabricClient, Result};
use crate::model::{Seconds, WorkspaceId};

/// A database with a row this recent is collecting, so no further workspace needs to be searched.
const MAX_LIVE_ROW_AGE: Seconds = Seconds::from_minutes(5);
const UNLIMITED_AGE: Seconds = Seconds::new(u64::MAX);

/// The parameters of a search.
#[derive(Clone, Copy, Debug)]
pub struct SearchRequest<'a> {
    pub(super) workspace: WorkspaceId,
    pub(super) workspace_name: &'a str,
    pub(super) previous_id: Option<&'a str>,
    since: Timestamp,
    target: SearchTarget,
    max_own_list_age: Seconds,
    max_other_list_age: Seconds,
}

#[derive(Clone, Copy, Debug)]
enum SearchTarget {
    /// The database that is collecting now.
    Current,
    /// The database that was collecting at `since`.
    Historical,
}

impl<'a> SearchRequest<'a> {
    /// A request for the current database of `workspace`, which accepts cached lists of any age.
    pub fn new(workspace: WorkspaceId, workspace_name: &'a str) -> Self {
        Self {
            workspace,
            workspace_name,
            previous_id: None,
            since: Timestamp::MIN,
            target: SearchTarget::Current,
            max_own_list_age: UNLIMITED_AGE,
            max_other_list_age: UNLIMITED_AGE,
        }
    }

    /// Ignores rows before `since`, and makes the database with the ID `previous_id` a candidate
    /// regardless of its name.
    #[must_use]
    pub fn with_cursor(self, since: Timestamp, previous_id: Option<&'a str>) -> Self {
        Self { since, previous_id, ..self }
    }

    /// Requests the database that was collecting at `start`, instead of the current one.
    #[must_use]
    pub fn with_run_start(self, start: Timestamp) -> Self {
        Self { since: start, target: SearchTarget::Historical, ..self }
    }

    /// Limits the age of cached database lists, for the requested workspace and for the others.
    #[must_use]
    pub fn with_max_list_ages(
        self,
        max_own_list_age: Seconds,
        max_other_list_age: Seconds,
    ) -> Self {
        Self { max_own_list_age, max_other_list_age, ..self }
    }
}

/// A search in progress, which advances one host workspace at a time.
#[derive(Debug)]
pub struct DatabaseSearch<'a> {
    fabric: &'a FabricClient,
    request: SearchRequest<'a>,
    started_at: Timestamp,
    probes: Vec<ProbeResult>,
    /// The first transient failure of a probe. It fails the search only if nothing is found.
    transient_error: Option<Error>,
}

#[derive(Debug)]
struct ProbeResult {
    candidate: Candidate,
    /// The time of the candidate's newest row for the workspace, if it has one.
    newest_row_at: Option<Timestamp>,
}

impl<'a> DatabaseSearch<'a> {
    pub(super) async fn start(
        fabric: &'a FabricClient,
        request: SearchRequest<'a>,
    ) -> Result<Self> {
        let started_at = fabric.now();
        let mut search =
            Self { fabric, request, started_at, probes: Vec::new(), transient_error: None };
        search.probe_workspace(request.workspace, request.max_own_list_age).await?;
        Ok(search)
    }

    /// Probes the candidates in `host`, unless the search is complete or `host` is the requested
    /// workspace. A host whose databases cannot be listed is skipped; the cache logs the failure.
    pub async fn search_workspace(&mut self, host: WorkspaceId) {
        if host != self.request.workspace && !self.is_complete() {
            self.probe_workspace(host, self.request.max_other_list_age).await.ok();
        }
    }

    /// Whether the requested database has been found, so that further workspaces can be skipped.
    pub fn is_complete(&self) -> bool {
        let min_row_time = match self.request.target {
            SearchTarget::Current => self.started_at - MAX_LIVE_ROW_AGE,
            SearchTarget::Historical => Timestamp::MIN,
        };
        self.probes.iter().any(|probe| probe.newest_row_at >= Some(min_row_time))
    }

    /// Returns the database with the ID `previous_id`, if it has been listed.
    pub fn find_previous_database(&self) -> Option<&Database> {
        let mut databases = self.probes.iter().map(|probe| &probe.candidate.database);
        databases.find(|database| self.request.previous_id == Some(&database.name))
    }

    /// Returns the database with the newest row so far, or else the previous database.
    pub fn find_newest_database(&self) -> Option<&Database> {
        let newest_probe =
            self.iter_nonempty_probes().min_by_key(|probe| Reverse(probe.newest_row_at));
        newest_probe
            .map(|probe| &probe.candidate.database)
            .or_else(|| self.find_previous_database())
    }

    /// Returns the result of the search over the workspaces that were probed.
    pub async fn select_database(&self) -> Result<Option<Database>> {
        let selected_database = match self.request.target {
            SearchTarget::Current => self.find_newest_database(),
            // Of the databases with rows after `since`, the first to stop predates any migration.
            SearchTarget::Historical => (self.iter_nonempty_probes())
                .min_by_key(|probe| probe.newest_row_at)
                .map(|probe| &probe.candidate.database),
        };
        match (selected_database, &self.transient_error, self.request.target) {
            (Some(database), ..) => Ok(Some(database.clone())),
            (None, Some(error), _) => Err(error.clone()),
            (None, None, SearchTarget::Current) => self.find_empty_default().await,
            (None, None, SearchTarget::Historical) => Ok(None),
        }
    }

    /// Returns a default candidate with no rows at all, as when monitoring was just enabled. One
    /// that has only rows before `since` has been replaced.
    async fn find_empty_default(&self) -> Result<Option<Database>> {
        let candidates = self.probes.iter().map(|probe| &probe.candidate);
        for Candidate { database, .. } in candidates.filter(|candidate| candidate.is_default) {
            if self.request.since == Timestamp::MIN
                || self.probe_database(database, Timestamp::MIN).await?.is_none()
            {
                return Ok(Some(database.clone()));
            }
        }
        Ok(None)
    }

    fn iter_nonempty_probes(&self) -> impl Iterator<Item = &ProbeResult> {
        self.probes.iter().filter(|probe| probe.newest_row_at.is_some())
    }

    async fn probe_workspace(&mut self, host: WorkspaceId, max_list_age: Seconds) -> Result<()> {
        let fabric = self.fabric;
        let databases = (fabric.shared.database_lists)
            .list_databases(fabric, host, self.started_at, max_list_age)
            .await?;
        for candidate in list_candidates(&self.request, host, &databases) {
            // A workspace has no run source until its own candidates are probed, so only probes of
            // other hosts are limited. The semaphore is never closed.
            let _permit = if host == self.request.workspace {
                None
            } else {
                fabric.shared.search_permits.acquire().await.ok()
            };
            let result = self.probe_database(&candidate.database, self.request.since).await;
            let newest_row_at = result.unwrap_or_else(|error| {
                self.transient_error.get_or_insert(error);
                None
            });
            self.probes.push(ProbeResult { candidate, newest_row_at });
        }
        Ok(())
    }

    /// Returns the time of the newest row. A database that rejects the query counts as empty.
    async fn probe_database(
        &self,
        database: &Database,
        since: Timestamp,
    ) -> Result<Option<Timestamp>> {
        match self.fabric.get_newest_row_time(database, self.request.workspace, since).await {
            Err(error) if !error.is_transient() => Ok(None),
            result => result,
        }
    }
}
