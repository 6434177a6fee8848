//! Reconstructs stored runs as they were at an earlier time.

use std::collections::BTreeSet;

use jiff::Timestamp;
use jiff::civil::time;

use crate::model::policy::DeadlineRule;
use crate::model::{
    Activity, ActivityStatus, Recurrence, Run, RunDetail, RunStatus, Schedule, Schedules, Seconds,
};

/// How far before the latest run scheduled times are collected to infer a schedule.
const INFERENCE_LOOKBACK: Seconds = Seconds::from_days(14);

/// Returns `run`, which had started by `now`, as it was at `now`.
pub(super) fn rewind_run(run: &Run, now: Timestamp) -> Run {
    match run.end {
        Some(end) if end > now => Run { status: RunStatus::InProgress, end: None, ..*run },
        _ => *run,
    }
}

/// Returns the activities that had started by `now`, as they were at `now`.
pub(super) fn rewind_detail(detail: &RunDetail, now: Timestamp) -> RunDetail {
    let started_activities = detail.activities.iter().take_while(|activity| activity.start <= now);
    let activities = started_activities.map(|activity| {
        let end = activity.end.filter(|&end| end <= now);
        let status = end.map_or(ActivityStatus::Active, |_| activity.status);
        Activity { status, end, output: None, ..activity.clone() }
    });
    RunDetail {
        activities: activities.collect(),
        provisional_at: Some(now),
        ..RunDetail::default()
    }
}

/// Infers a daily schedule from the scheduled times of the latest `runs`, if any has one.
pub(super) fn infer_schedules(runs: &[Run], deadline: &DeadlineRule) -> Option<Schedules> {
    let iter_scheduled_times = || runs.iter().filter_map(|run| run.scheduled);
    let latest_time = iter_scheduled_times().max()?;
    let times: BTreeSet<_> = iter_scheduled_times()
        .filter(|&scheduled_at| scheduled_at + INFERENCE_LOOKBACK > latest_time)
        .map(|scheduled_at| deadline.timezone.to_datetime(scheduled_at))
        .map(|local_time| time(local_time.hour(), local_time.minute(), 0, 0))
        .collect();
    let schedule = Schedule {
        created: None,
        enabled: true,
        zone: deadline.timezone.iana_name()?.to_owned(),
        start: None,
        end: None,
        interval_clock: None,
        recurrence: Recurrence::Daily { times: times.into_iter().collect() },
    };
    Some(Schedules { list: vec![schedule], partial: false, read_at: latest_time, changed_at: None })
}
