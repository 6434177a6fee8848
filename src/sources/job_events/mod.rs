//! Runs from `ItemJobEventLogs` in a workspace's monitoring database.

mod audit;
pub mod expected_rows;
mod history;
mod latest;
pub mod reader;

pub use audit::{AUDIT_INTERVAL, AuditDatabase};
pub use history::QueryEventHistory;
pub use latest::QueryJobEvents;
