//! Layers, idle time, Spark phases, copy steps, cost and the critical path of one run.
//!
//! A [`Timeline`] resolves the end of every activity and splits it into [`Segment`]s. All other
//! values come from a sweep over the segments of the run, of one activity name, or of a loop's
//! members. `docs/definitions.md` defines the rules.

mod copy;
mod cost;
mod coverage;
mod execution;
mod group;
mod lanes;
mod nesting;
mod profile;
mod spark;
mod summary;
mod sweep;
mod timeline;

pub use cost::estimate_cost;
pub use coverage::Coverage;
pub use execution::Execution;
pub use group::ActivityGroup;
pub use lanes::{Concurrency, Lane, LimitUsage, WorkspaceLimit, compute_concurrency};
pub use nesting::{Iteration, group_iterations, infer_parents};
pub use profile::{ActivityState, Segment, StateProfile};
pub use spark::{SparkPhases, compute_spark_phases, compute_spark_phases_within};
pub use summary::summarise_run;
pub use timeline::Timeline;
