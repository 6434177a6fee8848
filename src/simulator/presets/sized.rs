//! The benchmark tenants.

use std::ops::Range;

use jiff::Timestamp;

use super::shapes;
use crate::simulator::rng::Rng;
use crate::simulator::tenant::{Monitoring, Pipeline, Schedule, Step, Tenant, Workspace};
use crate::simulator::time::{DAY, HOUR, MINUTE, Millis, to_millis, to_timestamp};

/// Options for the small tenant. By default it has monitoring and daily schedules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SmallTenantOptions {
    /// Every pipeline runs hourly. If false they run daily, and none runs within two hours after
    /// `now`.
    pub is_hourly: bool,
    /// No workspace has monitoring.
    pub without_monitoring: bool,
}

/// Builds 5 workspaces and 200 pipelines, with 1,000 runs of 10 activities due by `now`.
pub fn build_small_tenant(seed: u64, now: Timestamp, options: SmallTenantOptions) -> Tenant {
    let (interval, idle_period) = if options.is_hourly { (HOUR, 0) } else { (DAY, 2 * HOUR) };
    let history_start = compute_next_minute(now) - 5 * interval;
    let monitoring = if options.without_monitoring { Monitoring::None } else { Monitoring::Legacy };
    let mut tenant = Tenant::new(seed, to_timestamp(history_start));
    let first_due_range = history_start + idle_period..history_start + interval - idle_period;
    populate_tenant(
        &mut tenant,
        (5, 40),
        monitoring,
        (interval, first_due_range),
        shapes::build_ten_activities(true),
    );
    tenant
}

/// Builds 100 workspaces and 5,000 pipelines, with 20,000 runs a day for the 56 days up to `now`.
/// `pipeline_0000` has 2,185 activities; the others have 10.
pub fn build_large_tenant(seed: u64, now: Timestamp) -> Tenant {
    let history_start = compute_next_minute(now) - 56 * DAY;
    let mut tenant = Tenant::new(seed, to_timestamp(history_start));
    tenant.behavior.retention_days = 56;
    let timing = (6 * HOUR, history_start..history_start + 6 * HOUR);
    populate_tenant(&mut tenant, (100, 50), Monitoring::Legacy, timing, shapes::build_large_load());
    tenant
}

fn compute_next_minute(now: Timestamp) -> Millis {
    (to_millis(now) / MINUTE + 1) * MINUTE
}

/// Adds workspaces from `workspace_000` and pipelines from `pipeline_0000`. One pipeline in four
/// uses Spark.
fn populate_tenant(
    tenant: &mut Tenant,
    (workspace_count, pipelines_per_workspace): (usize, usize),
    monitoring: Monitoring,
    (interval, first_due_range): (Millis, Range<Millis>),
    first_shape: Vec<Step>,
) {
    let mut rng = Rng::new(&[tenant.ids.0]);
    let minute_count = ((first_due_range.end - first_due_range.start) / MINUTE) as usize;
    for workspace_index in 0..workspace_count {
        let workspace =
            Workspace::new(&format!("workspace_{workspace_index:03}")).monitoring(monitoring);
        let workspace = tenant.add_workspace(workspace);
        for pipeline_index in workspace_index * pipelines_per_workspace
            ..(workspace_index + 1) * pipelines_per_workspace
        {
            let steps = match pipeline_index {
                0 => first_shape.clone(),
                _ => shapes::build_ten_activities(pipeline_index % 4 == 0),
            };
            let start = to_timestamp(
                first_due_range.start + rng.sample_index(minute_count) as Millis * MINUTE,
            );
            let schedule = Schedule::new_interval((interval / MINUTE) as u32).with_start(start);
            let pipeline = Pipeline::new(&format!("pipeline_{pipeline_index:04}"), steps);
            tenant.add_pipeline(workspace, pipeline.schedule(schedule).failure_rate(0.01));
        }
    }
}
