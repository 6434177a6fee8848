//! Days, holidays and daylight saving time, and when a pipeline needs frequent polling.

use fabric_latency_exporter::alerting::State::*;
use fabric_latency_exporter::analysis::deadline::{Calendar, needs_frequent_listing};
use fabric_latency_exporter::config::Config;
use fabric_latency_exporter::model::policy::DeadlineRule;
use fabric_latency_exporter::model::{Run, Schedule, Schedules, Seconds};
use jiff::Timestamp;

use super::fixture::*;

fn parse_deadline(settings: &str) -> DeadlineRule {
    let yaml = format!("deadlines: [{{pipeline: load, {settings}}}]");
    Config::from_yaml(&yaml).unwrap().deadlines.remove(0)
}

fn list_next_three_windows(
    settings: &str,
    schedules: &[Schedule],
    now: &str,
) -> Vec<(Timestamp, Timestamp)> {
    let deadline = parse_deadline(settings);
    let calendar = Calendar::new(&deadline, schedules);
    calendar
        .iter_upcoming_windows(parse_time(now))
        .take(3)
        .map(|window| (window.opens.unwrap(), window.due))
        .collect()
}

#[tokio::test]
async fn deadline_follows_dst_changes_in_both_hemispheres() {
    // The zone, and its local 05:00 in UTC on the day before the change and on the day of it.
    for (zone, previous_start, next_start) in [
        ("Europe/London", "2026-03-28 05:00", "2026-03-29 04:00"),
        ("Europe/London", "2026-10-24 04:00", "2026-10-25 05:00"),
        ("Australia/Sydney", "2026-04-03 18:00", "2026-04-04 19:00"),
        ("Australia/Sydney", "2026-10-02 19:00", "2026-10-03 18:00"),
    ] {
        let settings = format!("by: '06:00', timezone: {zone}");
        let fixture =
            AlertingFixture::with_deadline(&settings, build_daily_schedule("05:00", zone)).await;
        fixture
            .store_run(build_run_with_duration(
                parse_time(previous_start),
                Seconds::from_minutes(55),
            ))
            .await;
        let times = [-1, 1, 11, 59, 60].map(|minutes| {
            (parse_time(next_start) + jiff::SignedDuration::from_mins(minutes))
                .strftime("%F %T")
                .to_string()
        });
        let states = fixture.poll_states(times.each_ref().map(String::as_str)).await;
        assert_eq!(states, [Met, Waiting, NotStarted, NotStarted, Missed], "{zone} {next_start}");
    }
}

#[test]
fn skipped_local_time_moves_forward_and_repeated_time_counts_once() {
    for (zone, due_time, now, due_times) in [
        ("Europe/London", "01:30", "2026-03-28 12:00", ["2026-03-29 01:30", "2026-03-30 00:30"]),
        ("Europe/London", "01:30", "2026-10-24 12:00", ["2026-10-25 00:30", "2026-10-26 01:30"]),
        ("Australia/Sydney", "02:30", "2026-10-03 00:00", ["2026-10-03 16:30", "2026-10-04 15:30"]),
        ("Australia/Sydney", "02:30", "2026-04-04 00:00", ["2026-04-04 15:30", "2026-04-05 16:30"]),
    ] {
        let windows = list_next_three_windows(
            &format!("starts: '00:10', by: '{due_time}', timezone: {zone}"),
            &[],
            now,
        );
        assert_eq!([windows[0].1, windows[1].1], due_times.map(parse_time), "{zone} {now}");
    }
}

#[test]
fn skipped_start_time_stays_before_due_time() {
    let settings = "starts: '01:45', by: '02:15', timezone: Europe/London";
    let window = list_next_three_windows(settings, &[], "2026-03-28 12:00")[0];
    assert_eq!(window, (parse_time("2026-03-29 00:45"), parse_time("2026-03-29 01:15")));
}

#[test]
fn days_and_except_apply_to_due_date() {
    let settings =
        "by: '02:00', timezone: UTC, days: [mon, tue, wed, thu, fri], except: [2026-10-26]";
    let windows =
        list_next_three_windows(settings, &[build_daily_schedule("22:00", "UTC")], "22 12:00");
    let expected = [("22 22:00", "23 02:00"), ("26 22:00", "27 02:00"), ("27 22:00", "28 02:00")];
    assert_eq!(windows, expected.map(|(opens, due)| (parse_time(opens), parse_time(due))));
}

#[test]
fn within_skips_excluded_days() {
    let windows = list_next_three_windows(
        "within: 45m, timezone: UTC, days: [fri, mon]",
        &[build_interval_schedule(60)],
        "23 22:30",
    );
    let open_times: Vec<_> = windows.iter().map(|window| window.0).collect();
    assert_eq!(open_times, ["23 23:00", "26 00:00", "26 01:00"].map(parse_time));
}

#[tokio::test]
async fn friday_state_persists_over_weekend() {
    let settings = format!("{DUE_AT_SIX}, days: [mon, tue, wed, thu, fri]");
    let fixture =
        AlertingFixture::with_deadline(&settings, build_daily_schedule("05:00", "UTC")).await;
    fixture.store_run(build_completed_run("23 05:00", "23 05:30")).await;
    assert_eq!(fixture.poll_states(["24 07:00", "25 07:00", "26 06:00"]).await, [Met, Met, Missed]);
}

#[test]
fn frequent_polling_is_needed_only_around_unmet_window() {
    let schedule_list = vec![build_daily_schedule("05:00", "UTC")];
    let schedules = Schedules {
        list: schedule_list,
        partial: false,
        read_at: parse_time("00:00"),
        changed_at: None,
    };
    let needs_polling = |settings: &str, runs: &[Run], now| {
        needs_frequent_listing(&parse_deadline(settings), Some(&schedules), runs, parse_time(now))
    };
    let (previous_run, current_run) =
        (build_completed_run("19 05:00", "19 05:30"), build_completed_run("05:00", "05:30"));
    assert!(!needs_polling(DUE_AT_SIX, &[previous_run], "04:49"));
    assert!(needs_polling(DUE_AT_SIX, &[previous_run], "04:50"));
    assert!(needs_polling(DUE_AT_SIX, &[previous_run], "18:00"), "missed, and waiting for a rerun");
    assert!(!needs_polling(DUE_AT_SIX, &[current_run], "05:31"));

    let strict_settings = format!("{DUE_AT_SIX}, require: no_failed_activities");
    assert!(needs_polling(&strict_settings, &[current_run], "05:31"), "it may need a rerun");
    assert!(!needs_polling(&strict_settings, &[current_run], "12:00"));
}
