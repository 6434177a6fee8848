//! Plain data types that all other modules share. They do no I/O and depend on no other module.

mod activity;
mod activity_outcome;
mod catalog;
mod clock;
mod copy;
mod cost_exclusions;
mod detail;
mod evidence;
mod health;
mod ids;
mod layers;
pub mod policy;
mod run;
mod run_metrics;
mod schedule;
mod spark;
mod summary;
mod time;
mod units;

pub use activity::{
    Activity, ActivityKind, ActivityOutput, ActivityStatus, ActivityType, ChildLink,
};
pub use activity_outcome::{
    ActivityOutcome, ActivityOutcomes, CheckProgress, RunAddress, StalledCheck,
};
pub use catalog::{
    AGGREGATED_LABEL, CapacityPause, NO_PIPELINE_LABEL, Pipeline, ProbeRoute, SeriesMode, Workspace,
};
pub use clock::{Clock, ManualClock};
pub use copy::{CopyOutput, CopyStep};
pub use cost_exclusions::CostExclusions;
pub use detail::{ActivitySource, ChildRun, RunDetail};
pub use evidence::{CapacitySample, CapacityState, QueryStatus, WarehouseMetrics, WarehouseQuery};
pub use health::{
    Diagnostic, Health, RunSource, Source, SourceHealth, TaskStats, TaskStatsRegistry,
    WorkspaceHealth,
};
pub use ids::{CapacityId, ItemId, LivyId, PipelineId, PipelineKey, RunId, WorkspaceId};
pub use layers::{Layer, Layers};
pub use run::{IngestState, Run, RunStatus, StoredRun, Trigger};
pub use run_metrics::{Buckets, Histogram, HistogramKind, QueueKind, RunMetrics};
pub use schedule::{IntervalClock, MonthDay, Recurrence, Schedule, Schedules};
pub use spark::{
    CoreUsage, Session, SessionExecutions, SessionOrigin, SessionSharing, SparkApplication,
    SparkItem, SparkItemKind, SparkJob, SparkOutput, SparkPhase,
};
pub use summary::{ActivityTotals, Cost, CumulativeDurations, Meter, RunSummary, RunTotals};
pub use time::Interval;
pub use units::{CuSeconds, Seconds};
