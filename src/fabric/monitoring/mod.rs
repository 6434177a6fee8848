//! Resolution of a workspace's monitoring database: candidates are selected by name, then probed
//! for their newest row.
//!
//! The database may be in another workspace. A migration leaves the previous database in place,
//! with its old rows.

mod candidates;
mod list_cache;
mod search;

#[doc(hidden)]
pub use self::candidates::list_candidates;
pub(super) use self::list_cache::DatabaseListCache;
pub use self::search::{DatabaseSearch, SearchRequest};
use super::{Database, FabricClient, Result};
use crate::model::{Diagnostic, WorkspaceId};

/// Finds monitoring databases. All resolvers of one client share its cache of database lists.
#[derive(Clone, Copy)]
pub struct MonitoringDatabaseResolver<'a> {
    fabric: &'a FabricClient,
}

impl FabricClient {
    pub fn database_resolver(&self) -> MonitoringDatabaseResolver<'_> {
        MonitoringDatabaseResolver { fabric: self }
    }
}

impl<'a> MonitoringDatabaseResolver<'a> {
    /// Searches the requested workspace, then each of `hosts` until the search is complete.
    pub async fn resolve_database(
        self,
        request: SearchRequest<'a>,
        hosts: impl IntoIterator<Item = WorkspaceId>,
    ) -> Result<Option<Database>> {
        let mut search = self.start_search(request).await?;
        for host in hosts {
            search.search_workspace(host).await;
        }
        search.select_database().await
    }

    /// Searches only the requested workspace, for a caller that acts between workspaces. Fails if
    /// that workspace's databases cannot be listed.
    pub async fn start_search(self, request: SearchRequest<'a>) -> Result<DatabaseSearch<'a>> {
        DatabaseSearch::start(self.fabric, request).await
    }
}

/// Returns the diagnostic for a workspace without a monitoring database.
pub fn build_not_found_diagnostic() -> Diagnostic {
    Diagnostic {
        cause: "The workspace has no monitoring database".to_owned(),
        remedy: "A workspace admin can turn on monitoring in the workspace's settings".to_owned(),
    }
}
