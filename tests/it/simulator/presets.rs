//! The predefined tenants match their documented sizes and scenarios.

use fabric_latency_exporter::simulator::{
    ExpectedTotals, SmallTenantOptions, build_demo_tenant, build_large_tenant, build_small_tenant,
};
use itertools::Itertools;

use super::{DAY, HOUR, offset_history_start};

#[test]
fn small_tenant_has_1000_runs_and_none_in_next_two_hours() {
    let tenant = build_small_tenant(3, offset_history_start(0), SmallTenantOptions::default());
    assert_eq!((tenant.list_workspaces().count(), tenant.list_pipelines().count()), (5, 200));
    let runs = tenant.list_runs(offset_history_start(-30 * DAY)..offset_history_start(0));
    assert_eq!(runs.len(), 1000);
    assert!(runs.iter().all(|run| run.activity_count == 10));
    assert!(runs.iter().map(|run| run.id.as_fields().0).all_unique());
    assert!(tenant.list_runs(offset_history_start(0)..offset_history_start(2 * HOUR)).is_empty());

    let hourly_tenant = build_small_tenant(
        3,
        offset_history_start(0),
        SmallTenantOptions { is_hourly: true, without_monitoring: true },
    );
    let due_runs = hourly_tenant
        .list_runs(offset_history_start(-DAY)..offset_history_start(HOUR))
        .into_iter()
        .filter(|run| run.scheduled <= Some(offset_history_start(0)));
    assert_eq!(due_runs.count(), 1000);
    assert!(
        hourly_tenant
            .list_workspaces()
            .all(|workspace| hourly_tenant.get_database_id(workspace).is_none())
    );
}

#[test]
fn large_tenant_runs_each_pipeline_four_times_per_day() {
    let tenant = build_large_tenant(3, offset_history_start(0));
    assert_eq!((tenant.list_workspaces().count(), tenant.list_pipelines().count()), (100, 5000));
    let last_pipeline = tenant.list_pipelines().last().unwrap();
    let runs = tenant.list_pipeline_runs(
        last_pipeline,
        offset_history_start(-99 * DAY)..offset_history_start(DAY),
    );
    assert_eq!(
        runs.iter().filter(|run| run.scheduled <= Some(offset_history_start(0))).count(),
        4 * 56
    );
    let large_pipeline = tenant.find_pipeline("pipeline_0000").unwrap();
    assert_eq!(
        tenant.list_pipeline_runs(
            large_pipeline,
            offset_history_start(-DAY)..offset_history_start(0)
        )[0]
        .activity_count,
        2185
    );
}

#[test]
fn demo_tenant_contains_documented_scenarios() {
    let now = offset_history_start(100 * DAY + 12 * HOUR);
    let tenant = build_demo_tenant(now);
    let today = offset_history_start(100 * DAY)..now;
    let list_runs =
        |name, period| tenant.list_pipeline_runs(tenant.find_pipeline(name).unwrap(), period);

    let end_times = list_runs("daily_load", offset_history_start(70 * DAY)..now)
        .into_iter()
        .map(|run| run.end.unwrap());
    let hours =
        end_times.map(|end| end.strftime("%H").to_string()).dedup_with_count().collect_vec();
    assert_eq!(hours, [(21, "05".to_owned()), (10, "07".to_owned())]);

    let large_run = &list_runs("estate_load", today.clone())[0];
    assert_eq!((large_run.activity_count, large_run.sessions.len()), (2185, 24));
    let queries = tenant.list_warehouse_queries(large_run.pipeline.workspace, today.clone());
    assert_eq!(queries.len(), 660 + 560 + 1);

    for pipeline_name in ["orders_load", "stock_snapshot"] {
        assert!(
            list_runs(pipeline_name, today.clone()).iter().any(|run| run.start_delay > Some(300.0)),
            "{pipeline_name}"
        );
    }
    let totals = ExpectedTotals::from_runs(
        &tenant.list_runs(offset_history_start(100 * DAY + 11 * HOUR)..now),
    );
    assert!(totals.run_duration.count >= 45 && totals.hc_reuse.count > 0);
    assert_eq!(totals.queued.keys().collect_vec(), [&"copy", &"runtime", &"spark"]);
}
