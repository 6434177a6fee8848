//! The rows of a workspace's monitoring database.

use std::ops::Range;

use super::ingestion::Ingestion;
use super::tables::Table;
use super::value::{Row, Value};
use crate::simulator::ids::IdKind;
use crate::simulator::runs::{ActivityOutput, Run, Status};
use crate::simulator::tenant::{Database, Tenant, WorkspaceState};
use crate::simulator::time::Millis;

/// A monitored workspace and one of its databases.
pub type MonitoringSource<'a> = (&'a WorkspaceState, &'a Database);

/// The state transition that a row reports.
#[derive(Clone, Copy, PartialEq)]
enum EventStage {
    Submitted,
    Started,
    Ended,
}

#[derive(Clone, Copy)]
enum EventSubject {
    Run,
    /// The notebook or Spark job of the session at this index. It has its own job events.
    SparkJob(usize),
    Activity(usize),
    Query(usize),
}

struct MonitoringEvent<'a> {
    tenant: &'a Tenant,
    workspace: &'a WorkspaceState,
    database: &'a Database,
    table: Table,
    run: &'a Run,
    subject: EventSubject,
    stage: EventStage,
    interval: Range<Millis>,
    time: Millis,
}

/// Ingests job or activity events, later stages first, so that a client cannot rely on order.
pub fn scan_run_events(
    ingestion: &mut Ingestion,
    (workspace, database): MonitoringSource,
    table: Table,
    period: Range<Millis>,
) {
    let tenant = ingestion.context.tenant;
    tenant.visit_runs(&workspace.roots, period, |run| {
        let mut emit_events = |subject, interval: Range<Millis>, stages: &[EventStage]| {
            for &stage in stages {
                let time = match stage {
                    EventStage::Submitted => run.submitted_at,
                    EventStage::Started => interval.start,
                    EventStage::Ended => interval.end,
                };
                if database.is_collecting_at(time) {
                    let interval = interval.clone();
                    let event = MonitoringEvent {
                        tenant,
                        workspace,
                        database,
                        table,
                        run,
                        subject,
                        stage,
                        interval,
                        time,
                    };
                    ingestion.ingest_event(time, run.key.to_bits()[0], &event);
                }
            }
        };
        if table == Table::JobEvents {
            for (index, session) in run.sessions.iter().enumerate() {
                if tenant.items[session.item].workspace == workspace.handle {
                    let creator = &run.activities[session.creator_index];
                    emit_events(
                        EventSubject::SparkJob(index),
                        creator.start..creator.end,
                        &[EventStage::Ended],
                    );
                }
            }
        }
        if !run.is_listed || run.pipeline.workspace != workspace.handle {
            return;
        }
        if table == Table::JobEvents {
            let stages = &[EventStage::Ended, EventStage::Started, EventStage::Submitted];
            // A third of the runs also have a row from before they start.
            let is_final_only = run.status == Status::Deduped || !tenant.behavior.active_run_rows;
            let row_count = if is_final_only { 1 } else { 2 + usize::from(run.start % 3 == 0) };
            return emit_events(EventSubject::Run, run.start..run.end, &stages[..row_count]);
        }
        for (index, activity) in run.activities.iter().enumerate() {
            if !matches!(activity.output, ActivityOutput::Inactive) {
                let interval = activity.start..activity.end;
                emit_events(
                    EventSubject::Activity(index),
                    interval,
                    &[EventStage::Ended, EventStage::Started],
                );
            }
        }
    });
}

/// Ingests the Warehouse queries of every run in the workspace.
pub fn scan_queries(
    ingestion: &mut Ingestion,
    (workspace, database): MonitoringSource,
    period: Range<Millis>,
) {
    let tenant = ingestion.context.tenant;
    tenant.visit_runs(&workspace.roots, period, |run| {
        for (index, activity) in run.activities.iter().enumerate() {
            let ActivityOutput::Sql { query, .. } = &activity.output else { continue };
            if run.pipeline.workspace == workspace.handle && database.is_collecting_at(query.end) {
                let event = MonitoringEvent {
                    tenant,
                    workspace,
                    database,
                    table: Table::WarehouseExecutions,
                    run,
                    subject: EventSubject::Query(index),
                    stage: EventStage::Ended,
                    interval: query.clone(),
                    time: query.end,
                };
                ingestion.ingest_event(query.end, index as u64, &event);
            }
        }
    });
}

impl Row for MonitoringEvent<'_> {
    fn get_cell(&self, column: &str) -> Value<'_> {
        let subject_value = match self.subject {
            EventSubject::Run => self.get_run_cell(column),
            EventSubject::SparkJob(index) => self.get_spark_job_cell(index, column),
            EventSubject::Activity(index) => self.get_activity_cell(index, column),
            EventSubject::Query(index) => self.get_query_cell(index, column),
        };
        subject_value.unwrap_or_else(|| self.get_common_cell(column))
    }
}

impl MonitoringEvent<'_> {
    fn encode_id(&self, kind: IdKind, part_index: usize) -> Value<'static> {
        Value::from_id(self.tenant.ids.encode_in_run(kind, self.run.key, part_index))
    }

    fn get_reported_end(&self) -> Option<Millis> {
        let is_end_omitted = matches!(self.subject, EventSubject::Run) && self.run.is_end_omitted;
        (self.stage == EventStage::Ended && !is_end_omitted).then_some(self.interval.end)
    }

    fn get_common_cell(&self, column: &str) -> Value<'_> {
        let pipeline = self.run.pipeline;
        match column {
            "Timestamp" | "IngestionTime" => Value::from_time(self.time),
            "JobStartTime" | "OperationStartTime" if self.stage == EventStage::Submitted => {
                Value::Null
            }
            "JobStartTime" | "OperationStartTime" => Value::from_time(self.interval.start),
            "JobEndTime" | "OperationEndTime" => Value::from_time(self.get_reported_end()),
            "DurationMs" => self
                .get_reported_end()
                .map_or(Value::Null, |end| Value::Long(end - self.interval.start)),
            "ItemId" => Value::from_id(pipeline.id),
            "ItemKind" => "Pipeline".into(),
            "ItemName" => {
                self.tenant.pipelines[pipeline.index].get_name_at(self.time).as_ref().into()
            }
            "WorkspaceId" => Value::from_id(self.workspace.handle.id),
            "WorkspaceName" => self.workspace.name.as_ref().into(),
            "CapacityId" => Value::from_id(self.workspace.capacity.id),
            "WorkspaceMonitoringTableName" => self.table.name().into(),
            "JobScheduleTime" | "CpuCoreMs" | "CpuTimeMs" | "ActivityIterationCount" => Value::Null,
            // A missing string is empty, never null.
            _ => "".into(),
        }
    }

    /// Legacy monitoring and the monitoring item each use one of the two documented spellings.
    fn get_run_cell(&self, column: &str) -> Option<Value<'_>> {
        let run = self.run;
        let is_legacy = self.database.is_legacy;
        let select_spelling = |legacy_spelling: &'static str, item_spelling| {
            Value::from(if is_legacy { legacy_spelling } else { item_spelling })
        };
        Some(match column {
            "JobInstanceId" => self.encode_id(IdKind::Run, 0),
            "JobType" => select_spelling("Data Pipeline", "Pipeline"),
            "JobInvokeType" => run.invoke_type().into(),
            "JobScheduleTime" if !self.tenant.behavior.schedule_time => Value::Null,
            // The real value for a manual run is unknown: either null or the submission time.
            "JobScheduleTime" => {
                Value::from_time(run.scheduled.or((!is_legacy).then_some(run.submitted_at)))
            }
            "JobStatus" => match self.stage {
                EventStage::Submitted => select_spelling("Not started", "NotStarted"),
                EventStage::Started => select_spelling("In progress", "InProgress"),
                EventStage::Ended => run.status.as_job_status().into(),
            },
            "JobDefinitionObjectId" => {
                let versions = &self.tenant.pipelines[run.pipeline.index].schedule_versions;
                let due_time = run.scheduled?;
                let matching_version = versions
                    .iter()
                    .find(|version| !version.list_occurrences(due_time..due_time + 1).is_empty())?;
                Value::from_id(self.tenant.ids.encode_id(
                    IdKind::Schedule,
                    run.pipeline.index,
                    matching_version.schedule_index,
                ))
            }
            _ => return None,
        })
    }

    fn get_spark_job_cell(&self, index: usize, column: &str) -> Option<Value<'_>> {
        let session = &self.run.sessions[index];
        let item = &self.tenant.items[session.item];
        let is_notebook = item.item_type == "Notebook";
        let is_standalone = self.tenant.pipelines[self.run.key.root_index].is_standalone;
        Some(match column {
            "ItemKind" => if is_notebook { "SynapseNotebook" } else { item.item_type }.into(),
            "ItemId" => Value::from_id(self.tenant.ids.encode_id(IdKind::Item, session.item, 0)),
            "ItemName" => item.name.as_ref().into(),
            "JobInstanceId" => self.encode_id(IdKind::Activity, session.creator_index),
            "JobType" if !is_notebook => "sparkjob".into(),
            "JobType" => if is_standalone { "RunNotebook" } else { "PipelineRunNotebook" }.into(),
            "JobInvokeType" => if is_standalone { "Scheduled" } else { "Manual" }.into(),
            "JobStatus" => session.status.as_job_status().into(),
            _ => return None,
        })
    }

    fn get_activity_cell(&self, index: usize, column: &str) -> Option<Value<'_>> {
        let activity = &self.run.activities[index];
        Some(match column {
            "OperationId" => self.encode_id(IdKind::Activity, index),
            "PipelineRunId" => self.encode_id(IdKind::Run, 0),
            "ActivityName" => activity.name.as_ref().into(),
            "ActivityType" if activity.activity_type == "TridentNotebook" => "Notebook".into(),
            "ActivityType" => activity.activity_type.into(),
            "ActivityIterationCount" => Value::Long(activity.iteration.into()),
            "Status" if self.stage == EventStage::Ended => {
                activity.status.as_activity_status().into()
            }
            "Status" => "In Progress".into(),
            "FailureType" => {
                self.get_reported_end().and(activity.get_error_code()).map(|_| "UserError")?.into()
            }
            _ => return None,
        })
    }

    fn get_query_cell(&self, index: usize, column: &str) -> Option<Value<'_>> {
        Some(match column {
            "OperationId" => self.encode_id(IdKind::Query, index),
            "ItemId" => Value::from_id(self.tenant.ids.encode_id(
                IdKind::Item,
                self.workspace.warehouse?,
                0,
            )),
            "ItemKind" => "Warehouse".into(),
            "Status" => self.run.activities[index].status.as_activity_status().into(),
            "Identity" => Value::Null,
            _ => return None,
        })
    }
}
