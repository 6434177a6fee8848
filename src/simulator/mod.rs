//! A seeded Fabric tenant, served over real HTTP on loopback.
//!
//! It shares no code with the rest of the crate, so it is an independent test oracle: it follows
//! Microsoft's API contract, and computes expected values from the runs that it generates.
//!
//! ```
//! use std::sync::Arc;
//!
//! use fabric_latency_exporter::simulator::*;
//! use jiff::{SignedDuration, Timestamp};
//!
//! # #[tokio::main] async fn main() -> std::io::Result<()> {
//! let since: Timestamp = "2026-10-01T00:00:00Z".parse().unwrap();
//! let now = since + SignedDuration::from_hours(24);
//! let mut tenant = Tenant::new(7, since);
//! let finance = tenant.add_workspace(Workspace::new("Finance"));
//! let hourly = Schedule::new_interval(60);
//! tenant.add_pipeline(finance, Pipeline::new("load", shapes::build_healthy()).schedule(hourly));
//!
//! let simulator = Simulator::start(tenant, Arc::new(move || now)).await?;
//! assert!(simulator.url().starts_with("http://127.0.0.1:"));
//! assert_eq!(simulator.tenant().list_runs(since..now).len(), 24);
//! # Ok(()) }
//! ```

mod behavior;
mod ids;
mod kusto;
mod oracle;
mod presets;
mod quota;
mod response;
mod rest;
mod rng;
mod runs;
mod server;
mod tenant;
mod time;

pub use self::behavior::Behavior;
pub use self::kusto::{CAPACITY_DATABASE, CAPACITY_ENVELOPE_TABLE, CAPACITY_FLAT_TABLE};
pub use self::oracle::{
    CoreUsage, ExpectedQuery, ExpectedRun, ExpectedSession, ExpectedTotals, HistogramTotals, Sample,
};
pub use self::presets::{
    SmallTenantOptions, build_demo_tenant, build_large_tenant, build_small_tenant, shapes,
};
pub use self::quota::Api;
pub use self::runs::Status;
pub use self::server::{ClockFn, Simulator};
pub use self::tenant::{
    Access, CapacityRef, CapacitySample, Cause, CauseKind, Monitoring, Pipeline, PipelineRef,
    RunScript, Schedule, Step, Tenant, Workspace, WorkspaceRef,
};

/// A canary string in every activity input, output, error message and Spark job description. It
/// must not appear in any output of the exporter.
pub const MARKER: &str = "PRIVATE-PAYLOAD-7f3a91";
