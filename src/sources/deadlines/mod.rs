//! The reads without which a deadline turns `unknown`. They have the highest priorities.

mod activity_check;
pub mod demand;
mod listing;

pub use activity_check::CheckActivities;
pub use listing::ListDeadlinePipeline;

use crate::scheduler::Trigger;
use crate::sources::context::Context;
use crate::sources::event::Event;

const TRIGGERS: &[Trigger<Context>] = &[
    // The delay lets the pipeline's other tasks run first, which usually fetches the same data.
    Trigger::Delayed(Event::DeadlinesAssigned, |context| context.scale_interval(0.5)),
    Trigger::Expedite(Event::CapacityResumed),
];
