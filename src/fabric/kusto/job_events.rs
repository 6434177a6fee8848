//! Queries `ItemJobEventLogs`, which has one row per state change of a run.

use std::collections::HashSet;
use std::sync::{Arc, Once};

use jiff::Timestamp;
use serde_json::json;

use super::{
    Database, WorkspaceRow, build_period_parameters, estimate_ingestion_time, format_datetime,
};
use crate::fabric::jobs::RawJobInstance;
use crate::fabric::wire::{Batch, ListItem, NormalizedEnum, ParseError, record};
use crate::fabric::{FabricClient, Result};
use crate::model::{Interval, PipelineId, Run, RunId, Seconds, WorkspaceId};

/// A `JobScheduleTime` later than the run's start by more than this is not its due time.
const MAX_EARLY_START: Seconds = Seconds::from_minutes(1);

/// One row of `ItemJobEventLogs`. A run has several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JobEvent {
    /// The run, as this row describes it.
    pub run: Run,
    /// The pipeline's name at the time of the event.
    pub pipeline_name: Option<Arc<str>>,
    /// The ingestion time of the row, up to which a cursor may advance.
    pub ingested_at: Timestamp,
}

impl FabricClient {
    /// Returns the pipeline events of `workspace` that were ingested in `period`, unordered.
    ///
    /// Above 100,000 rows or Kusto's own limit, the error is `TooLarge`: retry with a shorter
    /// period.
    pub async fn query_job_events(
        &self,
        database: &Database,
        workspace: WorkspaceId,
        period: Interval,
    ) -> Result<Batch<JobEvent>> {
        let query = include_str!("job_events.kql");
        let rows = self
            .query_kusto::<WorkspaceRow<JobEvent>>(
                database,
                query,
                build_period_parameters(workspace, period),
            )
            .await?;
        let mut names = HashSet::new();
        Ok(rows.filter_map(|row| {
            let mut event = row.filter_by_workspace(workspace)?;
            if let Some(name) = &mut event.pipeline_name {
                match names.get(name) {
                    Some(interned_name) => *name = Arc::clone(interned_name),
                    None => drop(names.insert(name.clone())),
                }
            }
            Some(event)
        }))
    }

    /// Returns the `Timestamp` of the newest job row of `workspace`, if there is one at or after
    /// `since`.
    pub async fn get_newest_row_time(
        &self,
        database: &Database,
        workspace: WorkspaceId,
        since: Timestamp,
    ) -> Result<Option<Timestamp>> {
        let parameters = json!({"workspace_id": workspace, "since": format_datetime(since)});
        let query = include_str!("probe.kql");
        let rows = self.query_kusto::<WorkspaceRow<Timestamp>>(database, query, parameters).await?;
        Ok(rows.items.into_iter().filter_map(|row| row.filter_by_workspace(workspace)).max())
    }
}

record! {
    pub(in crate::fabric) struct WireEvent {
        "Timestamp" => produced_at: Timestamp,
        "IngestedAt" => ingested_at: Timestamp,
        "WorkspaceId" => workspace: WorkspaceId,
        "ItemId" => item: PipelineId,
        "ItemKind" => kind: NormalizedEnum,
        "ItemName" => name: Arc<str>,
        "JobInstanceId" => id: RunId,
        "JobInvokeType" => invoke_type: NormalizedEnum,
        "JobStatus" => status: NormalizedEnum,
        "JobScheduleTime" => scheduled: Timestamp,
        "JobStartTime" => start: Timestamp,
        "JobEndTime" => end: Timestamp,
    }
}

impl ListItem for WorkspaceRow<JobEvent> {
    type Wire = WireEvent;

    fn from_wire(wire: WireEvent) -> Result<Option<Self>, ParseError> {
        let WireEvent { status, invoke_type, scheduled, start, end, .. } = wire;
        if wire.kind.is_some_and(|kind| !matches!(kind.as_str(), "pipeline" | "datapipeline")) {
            return Ok(None);
        }
        let id = wire.id.ok_or("a row without a JobInstanceId")?;
        let pipeline = wire.item.ok_or("a row without an ItemId")?;
        let ingested_at =
            estimate_ingestion_time(wire.ingested_at, wire.produced_at.or(end).or(start));
        let max_due_at = start.or(wire.produced_at).map(|time| time + MAX_EARLY_START);
        let scheduled =
            scheduled.filter(|&due_at| max_due_at.is_none_or(|max_due_at| due_at <= max_due_at));
        let row = JobEvent {
            run: RawJobInstance { id, status, invoke_type, scheduled, start, end }
                .into_run(pipeline),
            pipeline_name: wire.name,
            ingested_at: ingested_at.ok_or("a row without any time")?,
        };
        row.run.scheduled.into_iter().for_each(warn_unless_whole_minute);
        Ok(Some(Self { workspace: wire.workspace, row }))
    }
}

/// Every schedule is due on a whole minute, so any other `scheduled` time may be a submission time.
fn warn_unless_whole_minute(scheduled: Timestamp) {
    static WARNING: Once = Once::new();
    if scheduled.as_second() % 60 != 0 {
        WARNING.call_once(|| {
            tracing::warn!(
                %scheduled,
                "JobScheduleTime is not on a whole minute, so it may not be the due time and start \
                 delays may read low. With `source: rest` they are computed from the schedules"
            );
        });
    }
}

impl ListItem for WorkspaceRow<Timestamp> {
    type Wire = WireEvent;

    fn from_wire(wire: WireEvent) -> Result<Option<Self>, ParseError> {
        let row = wire.produced_at.ok_or("a row without a Timestamp")?;
        Ok(Some(Self { workspace: wire.workspace, row }))
    }
}
