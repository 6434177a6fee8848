//! Matches runs to schedule occurrences. Job instances have no scheduled time, so it is inferred,
//! and only if the match is unambiguous.

use jiff::Timestamp;

use super::interval_clock::{CLOCKS, infer_from_start_times, with_interval_clock};
use super::occurrences::list_occurrence_times;
use crate::model::{Interval, Schedules, Seconds};

/// The maximum time by which a run may start before its occurrence.
pub const MAX_EARLY_START: Seconds = Seconds::new(5);
/// A run with at most this delay is on time, so runs are not lagging by an entire period.
pub(super) const MAX_ON_TIME_DELAY: Seconds = Seconds::from_minutes(1);
/// An occurrence that has started no run within this time is treated as skipped.
const MAX_START_DELAY: Seconds = Seconds::from_hours(6);

/// The inferred scheduled time of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScheduleMatch {
    /// Exactly one occurrence matches.
    At(Timestamp),
    /// There are more occurrences than runs so far; the next run may resolve the match.
    Pending,
    /// No unambiguous match is possible.
    Unknown,
}

/// Matches the ascending `starts` of a pipeline's scheduled runs to occurrences, one to one and in
/// order. Occurrences before `schedules.changed_at` are ignored. If the interval clock is unknown,
/// a match must be the same under both clocks.
pub fn match_scheduled_times(schedules: &Schedules, starts: &[Timestamp]) -> Vec<ScheduleMatch> {
    let (Some(&first_start), Some(&last_start), false) =
        (starts.first(), starts.last(), schedules.partial)
    else {
        return vec![ScheduleMatch::Unknown; starts.len()];
    };
    let range_start =
        (first_start - MAX_START_DELAY).max(schedules.changed_at.unwrap_or(Timestamp::MIN));
    let match_with_clock = |clock| {
        let interval = Interval::new(range_start, last_start + MAX_EARLY_START + Seconds::new(1));
        let mut times =
            list_occurrence_times(&with_interval_clock(&schedules.list, Some(clock)), interval);
        // Earlier occurrences belong to runs that are not in `starts`.
        let first_occurrence =
            times.iter().rev().find(|&&time| time <= first_start + MAX_EARLY_START).copied();
        times.retain(|&time| Some(time) >= first_occurrence);
        match_in_order(&times, starts)
    };
    let known_clock =
        (schedules.list.iter().find_map(|schedule| schedule.interval_clock)).or_else(|| {
            let first_index = starts.partition_point(|&start| start < range_start);
            infer_from_start_times(&schedules.list, &starts[first_index..])
        });
    let [matches, alternatives] = match known_clock {
        Some(clock) => std::array::repeat(match_with_clock(clock)),
        None => CLOCKS.map(match_with_clock),
    };
    itertools::izip!(matches, alternatives, starts)
        .map(|(schedule_match, alternative, &start)| match schedule_match {
            _ if schedule_match != alternative => ScheduleMatch::Unknown,
            ScheduleMatch::At(time) if time + MAX_START_DELAY < start => ScheduleMatch::Unknown,
            schedule_match => schedule_match,
        })
        .collect()
}

/// Accumulates the unmatched `occurrences` and the unmatched `starts`, and pairs them in order
/// whenever their counts are equal.
fn match_in_order(occurrences: &[Timestamp], starts: &[Timestamp]) -> Vec<ScheduleMatch> {
    let mut matches = vec![ScheduleMatch::Unknown; starts.len()];
    let mut unmatched_times: Vec<Timestamp> = Vec::new();
    let mut slots = occurrences.chunk_by(|a, b| a == b).peekable();
    let count_started_before =
        |time: Timestamp| starts.partition_point(|&start| start + MAX_EARLY_START < time);
    let mut resolved_count = occurrences
        .first()
        .map_or(starts.len(), |&first_occurrence| count_started_before(first_occurrence));
    while let Some(slot) = slots.next() {
        let time = slot[0];
        let slot_runs = count_started_before(time)
            ..slots.peek().map_or(starts.len(), |next_slot| count_started_before(next_slot[0]));
        if unmatched_times.first().is_some_and(|&oldest_time| oldest_time + MAX_START_DELAY < time)
        {
            unmatched_times.clear();
            resolved_count = slot_runs.start;
        }
        unmatched_times.extend(slot);
        let pending_runs = resolved_count..slot_runs.end;
        let is_on_time = slot_runs.len() == slot.len()
            && starts[slot_runs.clone()].iter().all(|&start| start <= time + MAX_ON_TIME_DELAY);
        if pending_runs.len() == unmatched_times.len() {
            for (schedule_match, &time) in matches[pending_runs].iter_mut().zip(&unmatched_times) {
                *schedule_match = ScheduleMatch::At(time);
            }
        } else if pending_runs.len() < unmatched_times.len()
            && !(is_on_time && slots.peek().is_some())
        {
            continue;
        }
        // The runs were paired, or exceed the occurrences (event triggers), or one was skipped.
        unmatched_times.clear();
        resolved_count = slot_runs.end;
    }
    matches[resolved_count..].fill(ScheduleMatch::Pending);
    matches
}

#[cfg(test)]
mod tests {
    use super::super::occurrences::tests::{build_schedule, parse_utc};
    use super::*;
    use crate::model::Recurrence;

    fn build_interval_schedules(minutes: u32, zone: &str) -> Schedules {
        Schedules {
            list: vec![build_schedule(zone, Recurrence::Every { minutes })],
            partial: false,
            read_at: parse_utc("2026-02-02T00:00"),
            changed_at: None,
        }
    }

    /// The scheduled time of each of `starts` on one day: `hh:mm`, `?` (pending) or `-` (unknown).
    fn format_matches(schedules: &Schedules, starts: &[&str]) -> Vec<String> {
        let starts: Vec<_> =
            starts.iter().map(|time| parse_utc(&format!("2026-02-01T{time}"))).collect();
        let format_match = |schedule_match| match schedule_match {
            ScheduleMatch::At(time) => Timestamp::strftime(&time, "%H:%M").to_string(),
            ScheduleMatch::Pending => "?".to_owned(),
            ScheduleMatch::Unknown => "-".to_owned(),
        };
        match_scheduled_times(schedules, &starts).into_iter().map(format_match).collect()
    }

    #[test]
    fn late_and_slightly_early_runs_are_matched() {
        let matches = format_matches(
            &build_interval_schedules(60, "UTC"),
            &["05:00:03", "06:40", "06:59:56"],
        );
        assert_eq!(matches, ["05:00", "06:00", "07:00"]);
    }

    #[test]
    fn run_delayed_past_next_occurrence_matches_its_own_occurrence() {
        let hourly_schedules = build_interval_schedules(60, "UTC");
        assert_eq!(format_matches(&hourly_schedules, &["05:00", "07:10"]), ["05:00", "?"]);
        assert_eq!(
            format_matches(&hourly_schedules, &["05:00", "07:10", "07:20"]),
            ["05:00", "06:00", "07:00"]
        );
    }

    #[test]
    fn skipped_occurrence_is_not_reported_as_start_delay() {
        let matches = format_matches(
            &build_interval_schedules(60, "UTC"),
            &["05:00:02", "07:00:02", "08:00:02", "09:00:02"],
        );
        assert_eq!(matches, ["05:00", "-", "08:00", "09:00"]);
    }

    #[test]
    fn extra_run_makes_its_occurrence_unknown() {
        let matches = format_matches(
            &build_interval_schedules(60, "UTC"),
            &["05:00", "06:03", "06:30", "07:00"],
        );
        assert_eq!(matches, ["05:00", "-", "-", "07:00"]);
    }

    #[test]
    fn occurrences_before_schedule_change_are_not_matched() {
        let changed_schedules = Schedules {
            changed_at: Some(parse_utc("2026-02-01T06:30")),
            ..build_interval_schedules(60, "UTC")
        };
        assert_eq!(
            format_matches(&changed_schedules, &["06:00", "06:40", "07:01"]),
            ["-", "-", "07:00"]
        );
    }

    #[test]
    fn interval_schedule_counts_from_local_start() {
        // Every six hours from midnight in Berlin, which is 23:00 UTC.
        assert_eq!(
            format_matches(&build_interval_schedules(360, "Europe/Berlin"), &["06:02"]),
            ["05:00"]
        );
    }

    #[test]
    fn two_on_time_runs_determine_interval_clock() {
        // Started at 00:00 BST: in winter due at 05:00 by elapsed time, at 06:00 on the wall clock.
        let mut schedules = build_interval_schedules(360, "Europe/London");
        schedules.list[0].start = Some(jiff::civil::date(2025, 7, 1).at(0, 0, 0, 0));
        assert_eq!(format_matches(&schedules, &["06:00:04"]), ["-"]);
        assert_eq!(format_matches(&schedules, &["06:05", "12:05"]), ["-", "-"]);
        assert_eq!(format_matches(&schedules, &["06:00:04", "12:00:04"]), ["06:00", "12:00"]);
        let matches = format_matches(&schedules, &["05:00:04", "11:00:04", "18:05"]);
        assert_eq!(matches, ["05:00", "11:00", "17:00"]);
    }
}
