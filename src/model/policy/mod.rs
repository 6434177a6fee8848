//! Policy types: the configured rules that `analysis` applies.

mod cost;
mod deadline;
mod maintenance;
mod pattern;
mod pipeline;
mod weekdays;

pub use cost::CostRates;
pub use deadline::{CompletionRequirement, DeadlineRule, DueTime};
pub use maintenance::{MaintenanceSchedule, MaintenanceWindow, RecurringWindow};
pub use pattern::{MatchTarget, Pattern, normalize_name};
pub use pipeline::PipelineSettings;
pub use weekdays::Weekdays;
