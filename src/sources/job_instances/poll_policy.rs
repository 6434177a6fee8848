//! Computing when a pipeline's job instances are next listed.

use jiff::Timestamp;

use crate::analysis::schedule::{self, MAX_EARLY_START};
use crate::fabric::EVENTHOUSE_LAG;
use crate::model::{Run, Schedule, Seconds};

/// The stored state of a pipeline as of its last listing.
pub struct ItemPollState<'a> {
    pub listed_at: Timestamp,
    pub schedules: &'a [Schedule],
    pub active_runs: &'a [Run],
    pub last_duration: Option<Seconds>,
    pub last_start: Option<Timestamp>,
    /// The start of the 25th latest run, a quarter of Fabric's list of 100.
    pub quarter_full_since: Option<Timestamp>,
}

impl ItemPollState<'_> {
    /// Without monitoring: when a run should have started or ended, or the list could overflow, and
    /// at the latest after `sweep_period`.
    pub fn compute_next_listing(&self, interval: Seconds, sweep_period: Seconds) -> Timestamp {
        let listed_at = self.listed_at;
        // The longer an event is overdue, the less likely it is in the next interval.
        let compute_recheck_time = |expected_at| {
            listed_at + Seconds::between(expected_at, listed_at).mul_f64(0.25).max(interval)
        };
        let end_checks = self.active_runs.iter().map(|run| {
            let expected_at =
                run.start.unwrap_or(listed_at) + self.last_duration.unwrap_or_default();
            compute_recheck_time(expected_at)
                .max(expected_at)
                .min(listed_at + interval.mul_f64(10.0))
        });
        let start_check = schedule::find_next_occurrence(self.schedules, listed_at)
            .map(|due_at| due_at + interval);
        let late_start_check = schedule::find_previous_occurrence(self.schedules, listed_at)
            .filter(|&due_at| self.last_start.is_none_or(|start| start + MAX_EARLY_START < due_at))
            .map(compute_recheck_time);
        let overflow_check = (self.quarter_full_since)
            .map(|since| listed_at + Seconds::between(since, listed_at).max(interval.mul_f64(0.2)));
        let checks = end_checks.chain(start_check).chain(late_start_check).chain(overflow_check);
        checks.fold(listed_at + sweep_period, Timestamp::min)
    }

    /// With monitoring: when a run has been active for so long that its last row may be lost.
    pub fn compute_next_check(&self, active_since: Timestamp) -> Timestamp {
        let last_duration = self.last_duration.unwrap_or_default();
        let overdue_at = active_since + last_duration.mul_f64(2.0) + EVENTHOUSE_LAG;
        let delay = Seconds::between(overdue_at, self.listed_at).mul_f64(0.5);
        overdue_at.max(self.listed_at + delay.clamp(EVENTHOUSE_LAG, Seconds::from_hours(6)))
    }
}

#[cfg(test)]
mod tests {
    use uuid::Uuid;

    use super::*;
    use crate::model::{PipelineId, Recurrence, RunId, RunStatus, Trigger};

    fn parse_time(time: &str) -> Timestamp {
        format!("2026-02-01T{time}Z").parse().unwrap()
    }

    fn compute_next_listing(listed_at: &str, last_start: &str, is_running: bool) -> Timestamp {
        let hourly_schedule = Schedule {
            created: None,
            enabled: true,
            zone: "UTC".to_owned(),
            start: Some(jiff::civil::date(2026, 1, 1).at(0, 0, 0, 0)),
            end: None,
            interval_clock: None,
            recurrence: Recurrence::Every { minutes: 60 },
        };
        let run = Run {
            id: RunId(Uuid::nil()),
            pipeline: PipelineId(Uuid::nil()),
            status: RunStatus::InProgress,
            trigger: Trigger::Scheduled,
            scheduled: None,
            start: Some(parse_time(last_start)),
            end: None,
        };
        let state = ItemPollState {
            listed_at: parse_time(listed_at),
            schedules: &[hourly_schedule],
            active_runs: if is_running { &[run] } else { &[] },
            last_duration: Some(Seconds::from_minutes(4)),
            last_start: run.start,
            quarter_full_since: None,
        };
        state.compute_next_listing(Seconds::new(30), Seconds::from_minutes(20))
    }

    #[test]
    fn next_listing_follows_expected_start_and_end_times() {
        assert_eq!(compute_next_listing("05:10", "05:00", false), parse_time("05:30"), "sweep");
        assert_eq!(compute_next_listing("05:50", "05:00", false), parse_time("06:00:30"), "due");
        assert_eq!(compute_next_listing("06:08", "05:00", false), parse_time("06:10"), "late");
        assert_eq!(
            compute_next_listing("06:00:30", "06:00", true),
            parse_time("06:04"),
            "should end"
        );
        assert_eq!(
            compute_next_listing("06:08", "06:00", true),
            parse_time("06:09"),
            "should have ended"
        );
    }
}
