//! The job instance API, which lists an item's last 100 finished runs and its active runs.

use jiff::Timestamp;
use uuid::Uuid;

use super::wire::{Batch, ListItem, NormalizedEnum, ParseError, record};
use super::{Api, Error, FabricClient, Result};
use crate::model::{PipelineId, Run, RunId, RunStatus, SparkItem, Trigger, WorkspaceId};

impl FabricClient {
    /// Lists the runs that Fabric retains for `pipeline`, oldest first.
    pub async fn list_job_instances(
        &self,
        workspace: WorkspaceId,
        pipeline: PipelineId,
    ) -> Result<Batch<Run>> {
        let url = self
            .build_workspace_url(workspace, &["items", &pipeline.to_string(), "jobs", "instances"]);
        let instances = self.list_all::<RawJobInstance>(Api::JobInstances, url).await?;
        let mut runs = instances.filter_map(|instance| Some(instance.into_run(pipeline)));
        runs.items.sort_by_key(|run| (run.start.unwrap_or(Timestamp::MAX), run.id));
        Ok(runs)
    }

    /// Fetches one run. A run that has only just started can be `NotFound`.
    pub async fn get_job_instance(
        &self,
        workspace: WorkspaceId,
        pipeline: PipelineId,
        run: RunId,
    ) -> Result<Run> {
        Ok(self.get_raw_job_instance(workspace, pipeline.0, run).await?.into_run(pipeline))
    }

    /// Returns what started the job instance `run` of a Spark item.
    pub async fn get_job_trigger(&self, item: SparkItem, run: RunId) -> Result<Trigger> {
        let instance = self.get_raw_job_instance(item.workspace, item.id.0, run).await?;
        Ok(instance.invoke_type.as_ref().map_or(Trigger::Unknown, parse_trigger))
    }

    async fn get_raw_job_instance(
        &self,
        workspace: WorkspaceId,
        item_id: Uuid,
        run: RunId,
    ) -> Result<RawJobInstance> {
        let path = ["items", &item_id.to_string(), "jobs", "instances", &run.to_string()];
        let instance: Option<RawJobInstance> =
            self.get_one(Api::JobInstances, self.build_workspace_url(workspace, &path)).await?;
        let matching_instance = instance.filter(|instance| instance.id == run);
        matching_instance.ok_or_else(|| {
            Error::from_invalid_response(
                Api::JobInstances,
                "sent a different run than the requested one",
            )
        })
    }
}

/// A run as the REST API or the monitoring database reports it, before normalization.
pub(super) struct RawJobInstance {
    pub id: RunId,
    pub status: Option<NormalizedEnum>,
    pub invoke_type: Option<NormalizedEnum>,
    pub scheduled: Option<Timestamp>,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
}

impl RawJobInstance {
    pub fn into_run(self, pipeline: PipelineId) -> Run {
        let status = parse_run_status(&self.status.unwrap_or_default());
        let trigger = self.invoke_type.as_ref().map_or(Trigger::Unknown, parse_trigger);
        Run {
            id: self.id,
            pipeline,
            status,
            trigger,
            // For a manual run this may be the submission time, which would yield a false start
            // delay.
            scheduled: self.scheduled.filter(|_| trigger == Trigger::Scheduled),
            start: self.start,
            end: self.end.filter(|_| status.is_terminal()),
        }
    }
}

fn parse_run_status(value: &NormalizedEnum) -> RunStatus {
    match value.as_str() {
        "notstarted" => RunStatus::NotStarted,
        "inprogress" => RunStatus::InProgress,
        "completed" | "succeeded" => RunStatus::Completed,
        "failed" => RunStatus::Failed,
        "cancelled" | "canceled" => RunStatus::Cancelled,
        "deduped" => RunStatus::Deduped,
        _ => {
            value.warn_unknown_value("run status", "in progress");
            RunStatus::InProgress
        }
    }
}

fn parse_trigger(value: &NormalizedEnum) -> Trigger {
    match value.as_str() {
        "scheduled" => Trigger::Scheduled,
        "manual" | "ondemand" => Trigger::Manual,
        _ => {
            value.warn_unknown_value("invoke type", "not scheduled");
            Trigger::Unknown
        }
    }
}

record! {
    pub(super) struct WireJob {
        "id" => id: RunId,
        "status" => status: NormalizedEnum,
        "invokeType" => invoke_type: NormalizedEnum,
        "startTimeUtc" => start: Timestamp,
        "endTimeUtc" => end: Timestamp,
    }
}

impl ListItem for RawJobInstance {
    type Wire = WireJob;

    fn from_wire(wire: WireJob) -> Result<Option<Self>, ParseError> {
        let WireJob { id, status, invoke_type, start, end } = wire;
        let id = id.ok_or("a job instance without an id")?;
        Ok(Some(Self { id, status, invoke_type, scheduled: None, start, end }))
    }
}
