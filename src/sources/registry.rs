//! The list of all tasks.

use super::capacity::{ProbeCapacity, QueryCapacityEvents};
use super::context::Context;
use super::deadlines::{CheckActivities, ListDeadlinePipeline};
use super::discovery::{
    AllocateSeries, FindDatabase, ListPipelines, ListWorkspaces, LoadPipelines, RestoreWorkspaces,
};
use super::job_events::{AuditDatabase, QueryEventHistory, QueryJobEvents};
use super::job_instances::ListJobInstances;
use super::reload::ApplyConfig;
use super::retention::PruneLedger;
use super::run_detail::{
    FetchFollowUp, FetchHistoryDetail, FetchRunDetail, PollActiveRuns, QueryActivityLog,
    QueueBaselineRuns,
};
use super::schedules::{RefreshSchedules, ResolveScheduledTimes};
use super::spark_sessions::ListSparkSessions;
use super::warehouse::QueryWarehouseLog;
use crate::scheduler::TaskRegistry;

pub fn build_registry() -> TaskRegistry<Context> {
    TaskRegistry::default()
        // Global tasks.
        .with_task::<RestoreWorkspaces>()
        .with_task::<ApplyConfig>()
        .with_task::<ListWorkspaces>()
        .with_task::<AllocateSeries>()
        .with_task::<PruneLedger>()
        .with_task::<QueryCapacityEvents>()
        // Workspace tasks.
        .with_task::<LoadPipelines>()
        .with_task::<ListPipelines>()
        .with_task::<FindDatabase>()
        .with_task::<QueryJobEvents>()
        .with_task::<QueryEventHistory>()
        .with_task::<AuditDatabase>()
        .with_task::<RefreshSchedules>()
        .with_task::<QueryActivityLog>()
        .with_task::<QueueBaselineRuns>()
        .with_task::<ListSparkSessions>()
        .with_task::<QueryWarehouseLog>()
        .with_task::<ProbeCapacity>()
        // Pipeline tasks.
        .with_task::<ListJobInstances>()
        .with_task::<ResolveScheduledTimes>()
        .with_task::<PollActiveRuns>()
        .with_task::<FetchRunDetail>()
        .with_task::<FetchHistoryDetail>()
        .with_task::<FetchFollowUp>()
        .with_task::<ListDeadlinePipeline>()
        .with_task::<CheckActivities>()
}
