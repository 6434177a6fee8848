//! Test tenants. Their schedules have an end time, so a test can wait until every run is counted.

use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::{
    Cause, Monitoring, Pipeline, PipelineRef, Schedule, Tenant, Workspace, WorkspaceRef, shapes,
};
use jiff::Timestamp;

/// The time of the exporter's first start: Thursday 1 October 2026, 04:03:20 UTC.
pub const START: Timestamp = Timestamp::constant(1_790_827_400, 0);

/// Returns [`START`] plus `minutes`.
pub fn offset_start_by_minutes(minutes: u64) -> Timestamp {
    START + Seconds::from_minutes(minutes)
}

/// Builds the workspace `Finance` with one short pipeline, `load`, that runs every
/// `interval_minutes`.
pub fn build_single_pipeline_tenant(
    monitoring: Monitoring,
    interval_minutes: u32,
    history_duration: Seconds,
    last_due_time: Timestamp,
) -> (Tenant, WorkspaceRef, PipelineRef) {
    let mut tenant = Tenant::new(11, START - history_duration);
    let finance = tenant.add_workspace(Workspace::new("Finance").monitoring(monitoring));
    let schedule = Schedule::new_interval(interval_minutes).with_end(last_due_time);
    let load = tenant
        .add_pipeline(finance, Pipeline::new("load", shapes::build_short()).schedule(schedule));
    (tenant, finance, load)
}

/// Builds two workspaces with a pipeline of every shape, on every schedule type.
pub fn build_varied_tenant(
    seed: u64,
    monitoring: Monitoring,
    history_duration: Seconds,
    last_due_time: Timestamp,
) -> Tenant {
    let mut tenant = Tenant::new(seed, START - history_duration);
    let [finance, sales] = ["Finance", "Sales"]
        .map(|name| tenant.add_workspace(Workspace::new(name).monitoring(monitoring)));
    let invoked_child = tenant.add_pipeline(sales, Pipeline::new("invoked", shapes::build_short()));
    let executed_child =
        tenant.add_pipeline(finance, Pipeline::new("executed", shapes::build_short()));
    let late_pipeline = Pipeline::new("late", shapes::build_short())
        .with_intermittent_cause(0.5, Cause::new_late_start(400.0));
    let thursday = [jiff::civil::Weekday::Thursday];
    for (workspace, pipeline, schedule) in [
        (
            finance,
            Pipeline::new("healthy", shapes::build_healthy()).failure_rate(0.2),
            Schedule::new_interval(30),
        ),
        (finance, late_pipeline, Schedule::new_interval(20)),
        (
            finance,
            Pipeline::new("copies", shapes::build_many_copies(120)),
            Schedule::new_daily(&["05:30"]).zone("GMT Standard Time"),
        ),
        (
            finance,
            Pipeline::new("parent", shapes::build_parent(invoked_child, executed_child)),
            Schedule::new_interval(60),
        ),
        (
            sales,
            Pipeline::new("waits", shapes::build_wait_heavy()),
            Schedule::new_weekly(&thursday, &["14:20"]).zone("AUS Eastern Standard Time"),
        ),
        (
            sales,
            Pipeline::new("series", shapes::build_sequential_notebooks()),
            Schedule::new_monthly(1, 1, &["00:15"]).zone("Eastern Standard Time"),
        ),
        (
            sales,
            Pipeline::new("shared", shapes::build_shared_session()),
            Schedule::new_interval(60),
        ),
        (sales, Pipeline::new("odd", shapes::build_edge_cases()), Schedule::new_interval(60)),
    ] {
        tenant.add_pipeline(workspace, pipeline.schedule(schedule.with_end(last_due_time)));
    }
    tenant
}
