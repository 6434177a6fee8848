//! The Livy session API.

use std::sync::Arc;

use jiff::Timestamp;
use url::Url;

use super::http::{Paginator, Request};
use super::wire::{Batch, Code, FromJson, ListItem, NormalizedEnum, Page, ParseError, record};
use super::{Api, Error, ErrorKind, FabricClient, Result};
use crate::model::{
    ItemId, LivyId, RunId, Seconds, Session, SessionOrigin, SparkItem, SparkItemKind, WorkspaceId,
};

const LIST_PATH: [&str; 2] = ["spark", "livySessions"];
/// The list has no filter and is polled repeatedly, so this limits its use of the quota.
const MAX_PAGE_COUNT: usize = 50;

impl FabricClient {
    /// Lists the sessions of `workspace`, unordered. Pages beyond the limit count as one unreadable
    /// item.
    pub async fn list_sessions(&self, workspace: WorkspaceId) -> Result<Batch<Session>> {
        let url = self.build_workspace_url(workspace, &LIST_PATH);
        let mut paginator = Paginator::new(Api::LivySessions, MAX_PAGE_COUNT);
        match self.read_pages(&url, &mut paginator).await {
            Err(error)
                if error.kind() == ErrorKind::TooLarge && paginator.entries.total_count > 0 =>
            {
                paginator.entries.unreadable_count += 1;
                paginator.entries.first_error = Some("sessions beyond the page limit");
            }
            result => result?,
        }
        Ok(self.build_batch(Api::LivySessions, &url, paginator.entries))
    }

    /// Lists only the first page of sessions, which is enough to verify access.
    pub async fn list_first_session_page(&self, workspace: WorkspaceId) -> Result<Batch<Session>> {
        let request =
            Request::get(Api::LivySessions, self.build_workspace_url(workspace, &LIST_PATH));
        let page: Page<Session> = self.send_request(&request).await?;
        Ok(self.build_batch(request.api, &request.url, page.entries.unwrap_or_default()))
    }

    /// Fetches one session of a notebook or Spark job, without its application.
    pub async fn get_session(&self, item: SparkItem, id: LivyId) -> Result<Session> {
        let session =
            self.get_one(Api::LivySessions, self.build_session_url(item, id, &[])).await?;
        let session = session.filter(|session: &Session| session.id == id);
        let session = session.ok_or_else(|| {
            Error::from_invalid_response(
                Api::LivySessions,
                "sent a different session than the requested one",
            )
        })?;
        // The session was found under `item`, so its History Server data is requested there too.
        Ok(Session { item: Some(item), ..session })
    }

    pub(super) fn build_session_url(&self, item: SparkItem, id: LivyId, suffix: &[&str]) -> Url {
        let collection = match item.kind {
            SparkItemKind::Notebook => "notebooks",
            SparkItemKind::SparkJob => "sparkJobDefinitions",
            SparkItemKind::Lakehouse => "lakehouses",
        };
        let session = [collection, &item.id.to_string(), "livySessions", &id.to_string()];
        self.build_workspace_url(item.workspace, &[&session, suffix].concat())
    }
}

record! {
    pub(super) struct WireSession {
        "livyId" => id: LivyId,
        "livyName" => name: Arc<str>,
        "state" => state: NormalizedEnum,
        "sparkApplicationId" => application: Code,
        "jobInstanceId" => job_instance: RunId,
        "item" => item: ItemReference,
        "itemType" => item_type: NormalizedEnum,
        "operationName" => operation: NormalizedEnum,
        "isHighConcurrency" => is_high_concurrency: bool,
        "submittedDateTime" => submitted_at: Timestamp,
        "startDateTime" => start: Timestamp,
        "endDateTime" => end: Timestamp,
        "queuedDuration" => queued_duration: WireDuration,
    }

    struct ItemReference {
        "workspaceId" => workspace: WorkspaceId,
        "itemId" => id: ItemId,
    }

    struct WireDuration {
        "value" => value: f64,
        "timeUnit" => unit: NormalizedEnum,
    }
}

impl ListItem for Session {
    type Wire = WireSession;

    fn from_wire(wire: WireSession) -> Result<Option<Self>, ParseError> {
        let state = wire.state.as_ref().map_or("", NormalizedEnum::as_str);
        let has_ended = match state {
            "notstarted" | "inprogress" => false,
            "succeeded" | "failed" | "cancelled" | "canceled" | "stopped" => true,
            _ => {
                let state_name = wire.state.as_ref();
                state_name.inspect(|state_name| {
                    state_name.warn_unknown_value("session state", "terminal if it has an end time")
                });
                wire.end.is_some()
            }
        };
        let has_left_queue = has_ended || state == "inprogress";
        Ok(Some(Self {
            id: wire.id.ok_or("a session without a livyId")?,
            item: wire.to_spark_item(),
            origin: wire.infer_origin(),
            job_instance: wire.job_instance,
            ended: has_ended,
            submitted: wire.submitted_at,
            start: wire.start,
            end: wire.end.filter(|_| has_ended),
            queued: wire
                .queued_duration
                .filter(|_| has_left_queue)
                .and_then(WireDuration::into_seconds),
            application_id: wire.application.map(|Code(id)| id),
            application: None,
            usage: None,
        }))
    }
}

impl WireSession {
    fn parse_item_kind(&self) -> Option<SparkItemKind> {
        match self.item_type.as_ref()?.as_str() {
            "notebook" | "synapsenotebook" => Some(SparkItemKind::Notebook),
            "sparkjobdefinition" => Some(SparkItemKind::SparkJob),
            "lakehouse" => Some(SparkItemKind::Lakehouse),
            _ => None,
        }
    }

    fn to_spark_item(&self) -> Option<SparkItem> {
        let item = self.item.as_ref()?;
        Some(SparkItem { workspace: item.workspace?, id: item.id?, kind: self.parse_item_kind()? })
    }

    /// Only the operation name indicates the origin, so an ambiguous name yields `MaybePipeline`.
    fn infer_origin(&self) -> SessionOrigin {
        let operation = self.operation.as_ref().map_or("", NormalizedEnum::as_str);
        let has_shared_name = || self.name.as_ref().is_some_and(|name| name.starts_with("HC_"));
        let is_shared = self.is_high_concurrency.unwrap_or_else(has_shared_name);
        if operation.contains("pipeline") {
            SessionOrigin::MaybePipeline
        } else if self.parse_item_kind() == Some(SparkItemKind::SparkJob) {
            SessionOrigin::Batch
        } else if operation.contains("scheduled") || operation.contains("interactive") {
            SessionOrigin::Standalone
        } else if is_shared {
            SessionOrigin::MaybePipeline
        } else if operation == "batchlivyrun" {
            SessionOrigin::Batch
        } else if matches!(operation, "notebookrun" | "sessionlivyrun") {
            SessionOrigin::Standalone
        } else {
            SessionOrigin::MaybePipeline
        }
    }
}

impl WireDuration {
    fn into_seconds(self) -> Option<Seconds> {
        let unit = self.unit?;
        let seconds_per_unit = match unit.as_str() {
            "seconds" => 1.0,
            "minutes" => 60.0,
            "hours" => 3_600.0,
            "days" => 86_400.0,
            _ => {
                unit.warn_unknown_value("time unit", "no duration");
                return None;
            }
        };
        Seconds::from_number(self.value? * seconds_per_unit)
    }
}
