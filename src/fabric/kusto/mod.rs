//! Eventhouse queries over Kusto's REST protocol.
//!
//! Each query is constant text that filters and projects one table. All values are parameters.

mod activity_log;
mod capacity;
mod error_kind;
mod frames;
mod job_events;
mod row;
mod warehouse;

use jiff::Timestamp;
use serde_json::{Value, json};
use url::Url;

pub(super) use self::error_kind::KustoErrorKind;
pub(super) use self::frames::QueryResponse;
pub use self::job_events::JobEvent;
use super::http::Request;
use super::wire::{Batch, ListItem};
use super::{Api, FabricClient, KqlDatabase, Result, append_path};
use crate::config;
use crate::model::{Interval, Seconds, WorkspaceId};

/// The maximum delay between an event and the ingestion of its row in an Eventhouse.
pub const EVENTHOUSE_LAG: Seconds = Seconds::from_minutes(15);
/// The maximum number of Kusto requests in flight, across all workspaces. It bounds memory, since
/// each response can buffer 100,000 rows.
pub const MAX_KUSTO_CONCURRENCY: usize = 32;

/// The address of a KQL database.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Database {
    /// The Eventhouse's query URI.
    pub uri: Url,
    /// The database's item ID or name.
    pub name: String,
}

impl From<&KqlDatabase> for Database {
    fn from(database: &KqlDatabase) -> Self {
        Self { uri: database.uri.clone(), name: database.id.to_string() }
    }
}

impl From<&config::MonitoringConfig> for Database {
    fn from(monitoring: &config::MonitoringConfig) -> Self {
        Self { uri: monitoring.uri.clone(), name: monitoring.database.clone() }
    }
}

impl FabricClient {
    /// Returns the rows of `query`, or an error if any frame of the response reports a failure.
    async fn query_kusto<T: ListItem>(
        &self,
        database: &Database,
        query: &'static str,
        parameters: Value,
    ) -> Result<Batch<T>> {
        // Kusto accepts a server timeout from one second to one hour.
        let timeout_seconds = self.shared.timeout.as_f64().clamp(1.0, 3_599.0) as u32;
        let body = json!({
            "db": database.name,
            "csl": query,
            "properties": {
                "Options": {
                    "servertimeout": format!("00:{:02}:{:02}", timeout_seconds / 60, timeout_seconds % 60),
                    "request_readonly": true,
                },
                "Parameters": parameters,
            },
        });
        let request = Request::post(
            Api::Kusto,
            append_path(database.uri.clone(), ["v2", "rest", "query"]),
            &body,
        );
        let rows = self.send_request::<QueryResponse<T>>(&request).await?.into_rows();
        Ok(self.build_batch(
            Api::Kusto,
            &request.url,
            rows.map_err(|error| self.count_discarded(Api::Kusto, error))?,
        ))
    }
}

/// Builds the parameters of a query for the rows of `workspace` in `period`.
fn build_period_parameters(workspace: WorkspaceId, period: Interval) -> Value {
    json!({
        "workspace_id": workspace,
        "since": format_datetime(period.start),
        "until": format_datetime(period.end),
    })
}

/// Formats `instant` as a KQL literal. Kusto does not support years before 1.
fn format_datetime(instant: Timestamp) -> String {
    format!("datetime({:.6})", instant.max(Timestamp::UNIX_EPOCH))
}

/// Returns the ingestion time of a row. Without one, returns the earliest event time that a later
/// row can have.
fn estimate_ingestion_time(
    ingested_at: Option<Timestamp>,
    produced_at: Option<Timestamp>,
) -> Option<Timestamp> {
    ingested_at.or_else(|| Some(produced_at? - EVENTHOUSE_LAG))
}

/// A row with its `WorkspaceId` column. One database can contain the rows of several workspaces.
pub(super) struct WorkspaceRow<T> {
    workspace: Option<WorkspaceId>,
    pub row: T,
}

impl<T> WorkspaceRow<T> {
    fn filter_by_workspace(self, workspace: WorkspaceId) -> Option<T> {
        self.workspace.is_none_or(|row_workspace| row_workspace == workspace).then_some(self.row)
    }
}
