//! The in-memory state of a monitored workspace. A restart rebuilds all of it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::failover::state::SourceState;
use crate::analysis::deadline::RunTreeCache;
use crate::config::WorkspaceSettings;
use crate::fabric::Database;
use crate::model::policy::DeadlineRule;
use crate::model::{PipelineKey, RunSource, Seconds};

pub struct WorkspaceState {
    pub name: String,
    /// `name`, made unique.
    pub label: String,
    pub settings: WorkspaceSettings,
    pub availability: Availability,
    pub source_state: SourceState,
    pub database: Option<Database>,
    /// Whether its runs from before the start have yet to be listed.
    pub is_listing_history: bool,
    /// Its live pipelines, once they have been registered.
    pub pipelines: Option<HashSet<PipelineKey>>,
    /// The live pipelines whose job instances have never been listed.
    pub unlisted_pipelines: HashSet<PipelineKey>,
    pub deadlines: HashMap<PipelineKey, Vec<DeadlineRule>>,
    /// The pipelines with a deadline that awaits the first attempt to fetch their schedules.
    pub pipelines_lacking_schedules: HashSet<PipelineKey>,
    /// The activity checks of each pipeline with a deadline.
    pub run_trees: HashMap<PipelineKey, Arc<Mutex<RunTreeCache>>>,
    /// When an activity query for a terminal run last succeeded.
    pub activities_fetched_at: Option<Timestamp>,
    /// When a fetch of a run's sessions last failed, if none has succeeded since.
    pub session_failed_at: Option<Timestamp>,
    pub audit: AuditState,
    /// The last pipeline of the current pass that refreshes all schedules.
    pub schedule_cursor: Option<PipelineKey>,
    /// The length of the time range of the next query for earlier job events.
    pub history_range_length: Seconds,
    pub warehouses_listed_at: Option<Timestamp>,
}

/// The conditions under which no run of a workspace can be read.
#[derive(Clone, Copy, Default)]
pub struct Availability {
    pub is_capacity_paused: bool,
    /// The config refers to the workspace, but Fabric does not list it.
    pub is_unlisted: bool,
}

/// The progress of the audit of a monitoring database.
#[derive(Clone, Copy, Default)]
pub struct AuditState {
    /// Occurrences before this have been checked.
    pub checked_until: Option<Timestamp>,
    pub sample_count: u32,
    /// Consecutive failed samples. That many candidates are skipped, so that none blocks the rest.
    pub failed_sample_count: usize,
}

impl WorkspaceState {
    pub fn new(
        name: String,
        label: String,
        settings: WorkspaceSettings,
        availability: Availability,
    ) -> Self {
        Self {
            name,
            label,
            settings,
            availability,
            source_state: SourceState::INITIAL,
            database: None,
            is_listing_history: true,
            pipelines: None,
            unlisted_pipelines: HashSet::new(),
            deadlines: HashMap::new(),
            pipelines_lacking_schedules: HashSet::new(),
            run_trees: HashMap::new(),
            activities_fetched_at: None,
            session_failed_at: None,
            audit: AuditState::default(),
            schedule_cursor: None,
            history_range_length: Seconds::from_days(1),
            warehouses_listed_at: None,
        }
    }

    /// Whether the latest runs of every pipeline have been read.
    pub fn has_latest_runs(&self) -> bool {
        match self.source_state.run_source() {
            Some(RunSource::Monitoring) => true,
            Some(RunSource::Rest) => self.unlisted_pipelines.is_empty(),
            None => false,
        }
    }
}
