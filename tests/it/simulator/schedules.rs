//! Schedule occurrences and their API representation.

use fabric_latency_exporter::simulator::{Pipeline, Schedule, Tenant, shapes};
use jiff::civil::Weekday;
use serde_json::json;

use super::{DAY, HOUR, SimulatorFixture, build_tenant, format_jobs_path, offset_history_start};

fn list_due_times(tenant: &Tenant, days: std::ops::Range<i64>) -> Vec<String> {
    let runs = tenant
        .list_runs(offset_history_start(days.start * DAY)..offset_history_start(days.end * DAY));
    runs.iter().map(|run| run.scheduled.unwrap().strftime("%m-%d %H:%M").to_string()).collect()
}

fn list_schedule_due_times(schedule: Schedule, days: std::ops::Range<i64>) -> Vec<String> {
    list_due_times(
        &build_tenant(Pipeline::new("load", shapes::build_short()).schedule(schedule)).0,
        days,
    )
}

#[test]
fn ambiguous_local_time_fires_once_and_skipped_time_moves_forward() {
    let nightly_schedule = Schedule::new_daily(&["01:30"]).zone("GMT Standard Time");
    assert_eq!(
        list_schedule_due_times(nightly_schedule.clone(), 23..26),
        ["10-24 00:30", "10-25 00:30", "10-26 01:30"]
    );
    assert_eq!(
        list_schedule_due_times(nightly_schedule, 177..180),
        ["03-27 01:30", "03-28 01:30", "03-29 00:30"]
    );
}

#[test]
fn each_schedule_type_fires_on_configured_days() {
    let weekly_schedule = Schedule::new_weekly(&[Weekday::Monday], &["18:09", "17:12"]);
    assert_eq!(list_schedule_due_times(weekly_schedule, 0..7), ["10-05 17:12", "10-05 18:09"]);
    assert_eq!(
        list_schedule_due_times(Schedule::new_monthly(1, 31, &["06:00"]), 0..100),
        ["10-31 06:00", "12-31 06:00"]
    );
    let second_tuesday = Schedule::new_monthly_by_weekday(2, 2, Weekday::Tuesday, &["06:00"]);
    assert_eq!(list_schedule_due_times(second_tuesday, 0..100), ["10-13 06:00", "12-08 06:00"]);
    let bounded_schedule = Schedule::new_interval(90)
        .with_start(offset_history_start(600))
        .with_end(offset_history_start(600 + 3 * HOUR));
    assert_eq!(
        list_schedule_due_times(bounded_schedule, 0..1),
        ["10-01 00:10", "10-01 01:40", "10-01 03:10"]
    );
}

#[tokio::test]
async fn schedule_change_does_not_affect_past_runs() {
    let (tenant, pipeline) = build_tenant(
        Pipeline::new("load", shapes::build_short()).schedule(Schedule::new_daily(&["05:00"])),
    );
    let fixture = SimulatorFixture::start_at(tenant, offset_history_start(2 * DAY)).await;
    fixture.simulator.update_tenant(|tenant| {
        tenant.skip_run(pipeline, offset_history_start(5 * HOUR));
        tenant.replace_schedule(pipeline, Schedule::new_weekly(&[Weekday::Sunday], &["07:00"]));
    });
    fixture.set_time(offset_history_start(7 * DAY));
    fixture.simulator.update_tenant(|tenant| tenant.disable_schedules(pipeline));
    assert_eq!(list_due_times(&fixture.simulator.tenant(), 0..30), ["10-02 05:00", "10-04 07:00"]);

    let schedules = fixture
        .fetch_all_pages(&format!("{}/Pipeline/schedules", format_jobs_path(pipeline)))
        .await;
    let [schedule] = &schedules[..] else { panic!("{schedules:?}") };
    assert_eq!(schedule["enabled"], false);
    let configuration = json!({
        "type": "Weekly", "weekdays": ["Sunday"], "times": ["07:00"], "localTimeZoneId": "UTC",
        "startDateTime": "2026-10-03T00:00:00", "endDateTime": "2100-01-01T00:00:00",
    });
    assert_eq!(schedule["configuration"], configuration);
}

#[tokio::test]
async fn schedule_bounds_are_local_times_and_interval_start_rounds_up_to_minute() {
    let tokyo_schedule = Schedule::new_interval(360).zone("Tokyo Standard Time");
    let schedule = tokyo_schedule
        .with_start(offset_history_start(46))
        .with_end(offset_history_start(7 * HOUR));
    let (tenant, pipeline) =
        build_tenant(Pipeline::new("load", shapes::build_short()).schedule(schedule));
    assert_eq!(list_due_times(&tenant, 0..1), ["10-01 00:01", "10-01 06:01"]);

    let fixture = SimulatorFixture::start_at(tenant, offset_history_start(DAY)).await;
    let schedules = fixture
        .fetch_all_pages(&format!("{}/Pipeline/schedules", format_jobs_path(pipeline)))
        .await;
    assert_eq!(schedules[0]["configuration"]["startDateTime"], "2026-10-01T09:00:46");
    assert_eq!(schedules[0]["configuration"]["endDateTime"], "2026-10-01T16:00:00");
}

#[test]
fn interval_counts_elapsed_or_wall_clock_time_across_daylight_saving_change() {
    let list_london_due_times =
        |schedule: Schedule| list_schedule_due_times(schedule.zone("GMT Standard Time"), 24..25);
    assert_eq!(list_london_due_times(Schedule::new_interval(720)), ["10-25 00:00", "10-25 12:00"]);
    assert_eq!(
        list_london_due_times(Schedule::new_wall_clock_interval(720)),
        ["10-25 00:00", "10-25 13:00"]
    );
}
