//! Fuzz targets: the parsers' invariants. Each returns whether its input was accepted.
//!
//! `cargo test` runs the targets on `fuzz/seeds/` and on mutations of it.
//! For coverage-guided fuzzing:
//!
//! ```text
//! mkdir -p fuzz/corpus/activities
//! cargo +nightly fuzz run activities fuzz/corpus/activities fuzz/seeds/activities
//! ```
//!
//! Add each failing input to `fuzz/seeds/`, where it becomes a regression test.

use fabric_latency_exporter::analysis::{breakdown, schedule};
use fabric_latency_exporter::fabric::offline;
use fabric_latency_exporter::model::policy::CostRates;
use fabric_latency_exporter::model::{Interval, Seconds, Trigger};
use fabric_latency_exporter::query;
use jiff::Timestamp;

/// Asserts that a parsed timestamp has whole microseconds and is not a placeholder.
pub fn fuzz_timestamp_parser(input: &[u8]) -> bool {
    let Some(time) = offline::parse_timestamp(&String::from_utf8_lossy(input)) else {
        return false;
    };
    assert_eq!(time.subsec_nanosecond() % 1000, 0);
    assert!(time > Timestamp::UNIX_EPOCH && time + Seconds::from_days(366) < Timestamp::MAX);
    true
}

/// Asserts the invariants of `Run`, and that a truncated response is rejected.
pub fn fuzz_kusto_frame_parser(input: &[u8]) -> bool {
    let Ok(events) = offline::parse_job_events(input) else { return false };
    for event in events.items {
        assert!(event.run.end.is_none() || event.run.status.is_terminal());
        assert!(event.run.scheduled.is_none() || event.run.trigger == Trigger::Scheduled);
    }
    let truncated_input = input.trim_ascii_end().split_last().map_or(input, |(_, prefix)| prefix);
    assert!(offline::parse_job_events(truncated_input).is_err());
    true
}

/// Asserts that activities are sorted, a repeated page is idempotent, and layers sum to the span.
pub fn fuzz_activity_parser(input: &[u8]) -> bool {
    let Ok(detail) = query::parse_saved_file(input) else { return false };
    assert!(detail.activities.is_sorted_by_key(|activity| (activity.start, &activity.name)));
    assert!(
        detail
            .activities
            .iter()
            .all(|activity| activity.end.is_none_or(|end| end >= activity.start))
    );
    let repeated_count = query::parse_saved_files(&[input, input])
        .map(|repeated_detail| repeated_detail.activities.len());
    assert_eq!(repeated_count, Ok(detail.activities.len()));

    let summary = breakdown::summarise_run(None, &detail, &CostRates::default());
    assert_eq!(summary.layers.sum_known(), summary.span);
    assert!(summary.cost.data_movement.is_none_or(|cost| cost.0.is_finite() && cost.0 >= 0.0));
    true
}

/// Asserts that occurrences can be computed for every accepted schedule.
pub fn fuzz_schedule_parser(input: &[u8]) -> bool {
    let Ok(schedules) = offline::parse_schedules(input) else { return false };
    // Daylight saving time starts in Europe within this interval.
    let start = Timestamp::constant(1_774_699_200, 0);
    let day = Interval::new(start, start + Seconds::from_days(1));
    let occurrences = schedule::list_occurrence_times(&schedules.items, day);
    assert!(occurrences.is_sorted() && occurrences.iter().all(|&time| day.contains(time)));
    assert!(
        schedule::find_next_occurrence(&schedules.items, start)
            .is_none_or(|next_occurrence| next_occurrence > start)
    );
    !schedules.items.is_empty()
}
