//! The schedule API.

use jiff::Timestamp;
use jiff::civil::{DateTime, Time};
use windows_timezones::WindowsTimezone;

use super::wire::{Batch, ListItem, NormalizedEnum, ParseError, record};
use super::{Api, ErrorKind, FabricClient, Result};
use crate::model::{MonthDay, PipelineId, Recurrence, Schedule, WorkspaceId};

const WEEKDAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const ORDINALS: [&str; 5] = ["first", "second", "third", "fourth", "fifth"];

impl FabricClient {
    /// Lists the schedules of `pipeline` in a stable order. Only an enabled one can count as
    /// unreadable.
    ///
    /// Fabric rejects the whole request if the pipeline has one of the portal's interval-based
    /// schedules. That is returned as one unreadable schedule.
    pub async fn list_schedules(
        &self,
        workspace: WorkspaceId,
        pipeline: PipelineId,
    ) -> Result<Batch<Schedule>> {
        let path = ["items", &pipeline.to_string(), "jobs", "Pipeline", "schedules"];
        let url = self.build_workspace_url(workspace, &path);
        let mut schedules = match self.list_all::<Schedule>(Api::Schedules, url).await {
            Err(error) if error.kind() == ErrorKind::UnsupportedSchedule => {
                Batch { items: Vec::new(), unreadable_count: 1 }
            }
            result => result?,
        };
        schedules.items.sort();
        Ok(schedules)
    }
}

record! {
    pub(super) struct WireSchedule {
        "enabled" => is_enabled: bool,
        "createdDateTime" => created_at: Timestamp,
        "configuration" => configuration: ScheduleConfiguration,
    }

    struct ScheduleConfiguration {
        "type" => kind: NormalizedEnum,
        "startDateTime" => start: DateTime,
        "endDateTime" => end: DateTime,
        "localTimeZoneId" => zone: String,
        "interval" => minutes: u32,
        "times" => times: Vec<Option<Time>>,
        "weekdays" => weekdays: Vec<Option<NormalizedEnum>>,
        "recurrence" => months: u32,
        "occurrence" => occurrence: Occurrence,
    }

    struct Occurrence {
        "occurrenceType" => kind: NormalizedEnum,
        "dayOfMonth" => day: u32,
        "weekIndex" => week_index: NormalizedEnum,
        "weekday" => weekday: NormalizedEnum,
    }
}

impl ListItem for Schedule {
    type Wire = WireSchedule;

    fn from_wire(wire: WireSchedule) -> Result<Option<Self>, ParseError> {
        let is_enabled = wire.is_enabled.ok_or("a schedule without an enabled flag")?;
        let parse_schedule = || {
            let configuration = wire.configuration.ok_or("a schedule without a configuration")?;
            let zone = configuration.zone.as_deref().and_then(resolve_iana_zone);
            Ok(Some(Self {
                created: wire.created_at,
                enabled: is_enabled,
                zone: zone.ok_or("a schedule in an unknown time zone")?,
                start: configuration.start,
                end: configuration.end,
                interval_clock: None,
                recurrence: configuration
                    .into_recurrence()
                    .ok_or("a schedule of an unsupported type")?,
            }))
        };
        parse_schedule().or_else(|reason| if is_enabled { Err(reason) } else { Ok(None) })
    }
}

fn resolve_iana_zone(name: &str) -> Option<String> {
    let name = name.parse().map_or(name, |zone: WindowsTimezone| zone.tzdb_id());
    jiff::tz::db().get(name).ok()?.iana_name().map(str::to_owned)
}

impl ScheduleConfiguration {
    /// Returns `None` if any part is invalid, because one missing time would mismatch every later
    /// run.
    fn into_recurrence(self) -> Option<Recurrence> {
        let parse_times = || collect_sorted_unique(self.times?);
        Some(match self.kind?.as_str() {
            "cron" => Recurrence::Every { minutes: self.minutes.filter(|&minutes| minutes > 0)? },
            "daily" => Recurrence::Daily { times: parse_times()? },
            "weekly" => {
                let days = self.weekdays?.into_iter().map(|day| find_ordinal(&WEEKDAYS, &day?));
                Recurrence::Weekly { times: parse_times()?, weekdays: collect_sorted_unique(days)? }
            }
            "monthly" => Recurrence::Monthly {
                times: parse_times()?,
                months: self.months.filter(|months| (1..=12).contains(months))?.try_into().ok()?,
                day: self.occurrence?.into_month_day()?,
            },
            _ => return None,
        })
    }
}

impl Occurrence {
    fn into_month_day(self) -> Option<MonthDay> {
        match self.kind?.as_str() {
            "dayofmonth" => {
                self.day.filter(|day| (1..=31).contains(day))?.try_into().ok().map(MonthDay::Number)
            }
            "ordinalweekday" => Some(MonthDay::Weekday {
                nth: find_ordinal(&ORDINALS, &self.week_index?)?,
                weekday: find_ordinal(&WEEKDAYS, &self.weekday?)?,
            }),
            _ => None,
        }
    }
}

/// Returns the one-based index of `value` in `names`.
fn find_ordinal(names: &[&str], value: &NormalizedEnum) -> Option<i8> {
    names.iter().zip(1..).find_map(|(name, ordinal)| (*name == value.as_str()).then_some(ordinal))
}

/// Returns the sorted, distinct `values`, or `None` if there are none or any is `None`.
fn collect_sorted_unique<T: Ord>(values: impl IntoIterator<Item = Option<T>>) -> Option<Vec<T>> {
    let mut values: Vec<T> = values.into_iter().collect::<Option<_>>()?;
    values.sort();
    values.dedup();
    (!values.is_empty()).then_some(values)
}
