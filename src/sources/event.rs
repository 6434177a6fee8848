//! The events that connect tasks. A task emits one, and others declare it as a trigger.

use crate::ledger::FetchQueue;

/// Each variant's comment begins with the scope in which it is emitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// Global: the process started, or the clock was set back.
    Started,
    /// Global: the poller replaced one with an earlier config.
    Reloaded,
    /// Global: the ledger's workspaces are being monitored.
    WorkspacesRestored,
    /// Global and workspace: the reloaded config is in effect.
    ConfigApplied,
    /// Global: the reloaded config needs a new workspace list.
    WorkspaceListExpired,
    /// Workspace: it is newly monitored, or has a new run source in the config.
    WorkspaceAdded,
    /// Workspace: its pipelines must be listed by the event's time.
    PipelineListExpired,
    /// Workspace: its pipelines are known for the first time since it was added.
    PipelinesLoaded,
    /// Workspace: a pipeline was added, renamed or redeployed.
    PipelinesChanged,
    /// Pipeline: it is new or changed, or has unfinished work from before a restart.
    PipelineRegistered,
    /// Pipeline: it has at least one deadline.
    DeadlinesAssigned,

    /// Workspace: the reloaded config needs a new search for its monitoring database.
    DatabaseSearchExpired,
    /// Workspace: another monitoring database has been selected.
    DatabaseChanged,
    /// Workspace: its runs now come from the monitoring database.
    MonitoringSelected,
    /// Workspace: its monitoring database began to fail with an error that is not transient.
    MonitoringFailed,
    /// Workspace: the first read of a database that replaced another has completed.
    CursorReset,
    /// Pipeline: its workspace changed between monitoring and job instances.
    RunSourceChanged,
    /// Pipeline: the monitoring database may lack some of its runs.
    MonitoringGapFound,
    /// Workspace: its runs from before the start have been listed, from either source.
    HistoryListed,
    /// Workspace: its monitoring database has no earlier job events to read.
    JobHistoryQueried,

    /// Pipeline: it has a deadline, and its job instances were listed.
    DeadlinePipelineListed,
    /// Pipeline: its schedules were fetched.
    SchedulesFetched,
    /// Pipeline: an active run was added or changed.
    ActiveRunRecorded,
    /// Pipeline: a terminal run lacks its scheduled time.
    ScheduledTimeMissing,
    /// Pipeline: a run was added to this queue.
    DetailQueued(FetchQueue),

    /// Workspace: its capacity must be probed at the event's time.
    CapacityProbeDue,
    /// Workspace and pipeline: the capacity is no longer paused.
    CapacityResumed,
}
