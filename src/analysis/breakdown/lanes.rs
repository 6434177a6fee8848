//! Concurrency of activities, and their usage of Fabric's workspace limits.

use serde::Serialize;
use strum::{Display, EnumIter};

use super::Execution;
use super::sweep::{WeightedInterval, sweep_intervals};
use crate::model::{ActivityKind, Interval, Seconds};

/// The number of simultaneous intervals.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Concurrency {
    /// The maximum at any instant.
    pub peak: u64,
    /// The mean over the time that at least one interval covers.
    pub mean: f64,
}

/// `None` if `intervals` cover no time.
pub fn compute_concurrency(intervals: impl IntoIterator<Item = Interval>) -> Option<Concurrency> {
    let weighted_intervals = intervals.into_iter().map(|interval| WeightedInterval {
        interval,
        counter_index: 0,
        amount: 1,
    });
    let (mut peak, mut covered_seconds, mut weighted_sum) = (0, 0.0, 0.0);
    for (span, [depth]) in sweep_intervals(weighted_intervals).filter(|&(_, [depth])| depth > 0) {
        peak = depth.unsigned_abs().max(peak);
        covered_seconds += span.duration().as_f64();
        weighted_sum += span.duration().as_f64() * depth as f64;
    }
    (covered_seconds > 0.0).then(|| Concurrency { peak, mean: weighted_sum / covered_seconds })
}

/// A category of work activities that compete for the same resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display, EnumIter)]
#[serde(rename_all = "snake_case")]
pub enum Lane {
    /// Notebooks and Spark jobs.
    Spark,
    Copy,
    /// Scripts and stored procedures.
    #[strum(to_string = "SQL")]
    Sql,
    /// `Lookup`, `GetMetadata` and `Delete`.
    #[strum(to_string = "Lookup and metadata")]
    Metadata,
    /// Web calls, dataflows, refreshes and all other work activities.
    External,
}

impl Lane {
    /// `None` for control activities and child pipelines.
    pub fn from_activity_kind(kind: ActivityKind) -> Option<Self> {
        match kind {
            ActivityKind::Notebook | ActivityKind::SparkJob => Some(Self::Spark),
            ActivityKind::Copy => Some(Self::Copy),
            ActivityKind::Sql => Some(Self::Sql),
            ActivityKind::Metadata => Some(Self::Metadata),
            ActivityKind::External => Some(Self::External),
            _ => None,
        }
    }
}

/// A concurrency limit that Fabric applies per workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display, EnumIter)]
#[serde(rename_all = "snake_case")]
pub enum WorkspaceLimit {
    /// Activities that run on other compute: the Spark, SQL and external lanes together.
    #[strum(to_string = "external activities")]
    ExternalActivities,
    /// The Lookup and metadata lane.
    #[strum(to_string = "Lookup, GetMetadata and Delete activities")]
    MetadataActivities,
    /// The throughput units of the copies.
    #[strum(to_string = "throughput units")]
    ThroughputUnits,
}

/// One run's demand against a limit. Other runs in the workspace also count towards the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct LimitUsage {
    pub limit: WorkspaceLimit,
    /// The value of the limit.
    pub allowed: u64,
    /// The run's maximum simultaneous demand.
    pub peak: u64,
    /// The time in which the demand was at or above `allowed`.
    #[serde(rename = "reached_seconds")]
    pub reached: Seconds,
}

impl WorkspaceLimit {
    /// The usage of this limit by `executions`; `None` if none counts towards it.
    pub fn compute_usage(self, executions: &[Execution]) -> Option<LimitUsage> {
        let max_demand = match self {
            Self::ExternalActivities | Self::MetadataActivities => 100,
            Self::ThroughputUnits => 400,
        };
        let weighted_intervals = executions.iter().filter_map(|execution| {
            Some(WeightedInterval {
                interval: execution.interval,
                counter_index: 0,
                amount: self.get_demand(execution)?,
            })
        });
        let mut usage =
            LimitUsage { limit: self, allowed: max_demand, peak: 0, reached: Seconds::ZERO };
        for (span, [demand]) in sweep_intervals(weighted_intervals) {
            usage.peak = demand.unsigned_abs().max(usage.peak);
            if demand.unsigned_abs() >= max_demand {
                usage.reached += span.duration();
            }
        }
        (usage.peak > 0).then_some(usage)
    }

    /// The amount of this limit that `execution` uses while it runs, if any.
    pub fn get_demand(self, execution: &Execution) -> Option<u32> {
        match (self, Lane::from_activity_kind(execution.kind())?) {
            (Self::ExternalActivities, Lane::Spark | Lane::Sql | Lane::External)
            | (Self::MetadataActivities, Lane::Metadata) => Some(1),
            (Self::ThroughputUnits, Lane::Copy) => execution.activity.copy_output()?.units,
            _ => None,
        }
    }
}
