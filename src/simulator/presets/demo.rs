//! The tenant of the `demo` command.

use jiff::Timestamp;
use jiff::civil::Weekday;

use super::shapes;
use crate::simulator::Behavior;
use crate::simulator::tenant::{
    Cause, CauseKind, Monitoring, Pipeline, RunScript, Schedule, Step, Tenant, Workspace,
    WorkspaceRef,
};
use crate::simulator::time::{DAY, HOUR, MINUTE, Millis, to_millis, to_timestamp};

const LONDON: &str = "GMT Standard Time";
const HISTORY_DAYS: u32 = 56;

/// Builds four workspaces with eight weeks of history up to `now`, without quotas or lag.
pub fn build_demo_tenant(now: Timestamp) -> Tenant {
    let now = to_millis(now);
    let mut tenant = Tenant::new(2185, to_timestamp(now - Millis::from(HISTORY_DAYS) * DAY));
    tenant.behavior = Behavior {
        retention_days: HISTORY_DAYS,
        session_list_days: 2,
        ..Behavior::without_quotas_or_lag()
    };
    let shared_capacity = tenant.add_capacity("departments", 16);
    let finance = tenant.add_workspace(Workspace::new("Finance"));
    let platform =
        tenant.add_workspace(Workspace::new("Data Platform").monitoring(Monitoring::Item));
    let sales =
        Workspace::new("Sales").monitoring(Monitoring::SentTo(platform)).capacity(shared_capacity);
    let sales = tenant.add_workspace(sales);
    let marketing =
        Workspace::new("Marketing").monitoring(Monitoring::None).capacity(shared_capacity);
    let marketing = tenant.add_workspace(marketing);

    add_daily_load(&mut tenant, finance, now);
    let mut add_pipeline = |workspace, name, steps, schedule| {
        tenant.add_pipeline(
            workspace,
            Pipeline::new(name, steps).schedule(schedule).failure_rate(0.02),
        )
    };
    let build_daily_schedule = |time| Schedule::new_daily(&[time]).zone(LONDON);
    add_pipeline(
        finance,
        "bank_statements",
        shapes::build_wait_heavy(),
        build_daily_schedule("07:15"),
    );
    add_pipeline(
        platform,
        "medallion_refresh",
        shapes::build_sequential_notebooks(),
        build_daily_schedule("03:00"),
    );
    let orders =
        add_pipeline(sales, "orders_load", shapes::build_healthy(), Schedule::new_interval(240));
    let weekly_schedule = Schedule::new_weekly(&[Weekday::Monday, Weekday::Thursday], &["09:30"]);
    add_pipeline(
        marketing,
        "campaign_attribution",
        shapes::build_edge_cases(),
        weekly_schedule.zone(LONDON),
    );
    add_pipeline(
        marketing,
        "web_analytics",
        shapes::build_healthy(),
        build_daily_schedule("06:30"),
    );
    add_group_reporting(&mut tenant, finance, sales);

    // The pipelines with the most activities or runs have less history, so the demo starts quickly.
    tenant.set_current_time(to_timestamp(now - 8 * DAY));
    let erp = Pipeline::new("erp_ingest", shapes::build_many_copies(200))
        .schedule(build_daily_schedule("01:00"));
    tenant.add_pipeline(platform, erp);
    let estate = Pipeline::new("estate_load", shapes::build_large_load())
        .spread(0.3)
        .schedule(build_daily_schedule("02:00"));
    tenant.add_pipeline(platform, estate);
    tenant.set_current_time(to_timestamp(now - 2 * DAY));
    add_frequent_pipelines(&mut tenant, platform, sales);

    // One run of `orders_load`, four to eight hours before `now`, is delayed by a throttled
    // capacity.
    let due_time = now - now % (4 * HOUR) - 4 * HOUR;
    tenant.throttle_capacity(
        shared_capacity,
        to_timestamp(due_time - 10 * MINUTE)..to_timestamp(due_time + 35 * MINUTE),
    );
    let queue_cause = Cause::new(CauseKind::SparkQueue, "Build silver", 600.0);
    tenant.add_run(
        orders,
        RunScript::new_scheduled(to_timestamp(due_time)).start_delay(840.0).cause(queue_cause),
    );
    tenant
}

/// Adds `daily_load`, which normally ends just before 06:00. In the last ten days a queued notebook
/// delays it until about 07:40.
fn add_daily_load(tenant: &mut Tenant, finance: WorkspaceRef, now: Millis) {
    let copy_step = Step::new_copy("Copy ledger", 230.0).units(8).first_byte(6.0);
    let steps = vec![
        Step::new_lookup("Get open periods", 9.0).with_queue_time(1.5),
        Step::new_for_each("For each company", 12, 4, vec![copy_step]),
        Step::new_notebook("Conform journals", 780.0).startup(45.0),
        Step::new_notebook("Allocate costs", 900.0).with_queue_time(20.0).startup(45.0),
        Step::new_sql("Publish balances", 330.0),
        Step::new_task("Refresh finance model", "PBISemanticModelRefresh", 280.0)
            .with_queue_time(2.0),
    ];
    let queue_cause = Cause::new(CauseKind::SparkQueue, "Allocate costs", 6300.0);
    let pipeline = Pipeline::new("daily_load", steps)
        .schedule(Schedule::new_daily(&["05:00"]).zone(LONDON))
        .with_regression(to_timestamp(now - 10 * DAY), queue_cause);
    tenant.add_pipeline(finance, pipeline);
}

/// Adds a parent with an invoked child in another workspace, and a legacy child.
fn add_group_reporting(tenant: &mut Tenant, finance: WorkspaceRef, sales: WorkspaceRef) {
    let revenue = vec![
        Step::new_copy("Copy invoices", 140.0),
        Step::new_notebook("Recognise revenue", 260.0),
    ];
    let revenue = tenant.add_pipeline(sales, Pipeline::new("revenue_extract", revenue));
    let rates =
        vec![Step::new_task("Fetch rates", "WebActivity", 5.0), Step::new_sql("Revalue", 70.0)];
    let rates = tenant.add_pipeline(finance, Pipeline::new("fx_revaluation", rates));
    let parent = Pipeline::new("group_reporting", shapes::build_parent(revenue, rates));
    tenant.add_pipeline(finance, parent.schedule(Schedule::new_daily(&["08:00"]).zone(LONDON)));
}

/// Adds pipelines with short intervals. `stock_snapshot` often waits for its previous run.
fn add_frequent_pipelines(tenant: &mut Tenant, platform: WorkspaceRef, sales: WorkspaceRef) {
    let build_interval_pipeline =
        |minutes, name, steps| Pipeline::new(name, steps).schedule(Schedule::new_interval(minutes));
    tenant.add_pipeline(
        sales,
        build_interval_pipeline(2, "pos_sync", shapes::build_short()).failure_rate(0.01),
    );
    tenant.add_pipeline(
        platform,
        build_interval_pipeline(5, "telemetry_ingest", shapes::build_short()).start_delay(9.0),
    );
    tenant.add_pipeline(
        platform,
        build_interval_pipeline(30, "feature_refresh", shapes::build_shared_session()),
    );
    let stock =
        vec![Step::new_lookup("List stores", 7.0), Step::new_copy("Copy stock levels", 1400.0)];
    let full_load = Cause::new(CauseKind::RowsJump, "Copy stock levels", 1200.0);
    let stock = build_interval_pipeline(30, "stock_snapshot", stock)
        .with_serial_runs()
        .with_intermittent_cause(0.2, full_load);
    tenant.add_pipeline(sales, stock);
    let scoring = Step::new_notebook("Score churn", 200.0).with_queue_time(25.0);
    tenant.add_standalone_job(platform, scoring, Schedule::new_interval(120));
}
