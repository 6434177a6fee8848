//! Capacity overview events, as streamed to an Eventhouse.

use std::ops::Range;

use jiff::Timestamp;
use serde_json::json;

use super::ingestion::Ingestion;
use super::tables::Table;
use super::value::{Row, Value};
use crate::simulator::tenant::{CapacitySample, CapacityState, WINDOW};
use crate::simulator::time::{Millis, to_millis, to_timestamp};

/// One event. The envelope table and the flat table expose the same `data` members.
struct CapacityEvent {
    event_type: &'static str,
    time: Millis,
    data: serde_json::Value,
    reading: Option<CapacitySample>,
}

/// Ingests every capacity's events in `period`. The flat table gets only the summaries.
pub fn scan_capacity_events(ingestion: &mut Ingestion, table: Table, period: Range<Millis>) {
    let tenant = ingestion.context.tenant;
    for capacity in &tenant.capacities {
        let key = capacity.handle.index as u64;
        let end_range = to_timestamp(period.start)..to_timestamp(period.end + WINDOW);
        let mut readings = tenant.list_capacity_readings(capacity.handle, end_range);
        readings.chunks_mut(3).for_each(<[_]>::reverse);
        for reading in readings {
            ingestion.ingest_event(
                to_millis(reading.end),
                key,
                &build_summary_event(capacity, reading),
            );
        }
        for throttled_period in
            capacity.throttled_periods.iter().filter(|_| table == Table::CapacityEnvelopes)
        {
            for event in [
                build_state_event(capacity, throttled_period.end, "Active", "NotOverloaded"),
                build_state_event(
                    capacity,
                    throttled_period.start,
                    "Overloaded",
                    "InteractiveDelay",
                ),
            ] {
                ingestion.ingest_event(event.time, key, &event);
            }
        }
    }
}

fn build_summary_event(capacity: &CapacityState, reading: CapacitySample) -> CapacityEvent {
    let used_unit_ms = reading.utilisation * f64::from(capacity.units) * WINDOW as f64;
    let data = json!({
        "capacityId": capacity.handle.id,
        "capacityName": capacity.name,
        "capacitySku": format!("F{}", capacity.units),
        "windowStartTime": format_event_time(reading.start),
        "windowEndTime": format_event_time(reading.end),
        "baseCapacityUnits": capacity.units,
        "capacityUnitMs": used_unit_ms,
        "interactiveDelayThresholdPercentage": reading.interactive_delay,
        "interactiveRejectionThresholdPercentage": reading.interactive_rejection,
        "backgroundRejectionThresholdPercentage": reading.background_rejection,
        "utilizationBackground": used_unit_ms,
        "utilizationInteractive": 0.0,
        "overageTotalCapacityUnitMs": 0.0,
        "overageAddCapacityUnitMs": 0.0,
        "overageBurndownCapacityUnitMs": 0.0,
    });
    let event_type = "Microsoft.Fabric.Capacity.Summary";
    CapacityEvent { event_type, time: to_millis(reading.end), data, reading: Some(reading) }
}

fn build_state_event(
    capacity: &CapacityState,
    time: Millis,
    state: &str,
    reason: &str,
) -> CapacityEvent {
    let data = json!({
        "capacityId": capacity.handle.id,
        "capacityName": capacity.name,
        "transitionTime": format_event_time(to_timestamp(time)),
        "capacityState": state,
        "stateChangeReason": reason,
    });
    CapacityEvent { event_type: "Microsoft.Fabric.Capacity.State", time, data, reading: None }
}

fn format_event_time(time: Timestamp) -> String {
    format!("{time:.7}").replace('T', " ").replace('Z', "")
}

impl Row for CapacityEvent {
    fn get_cell(&self, column: &str) -> Value<'_> {
        match (column, self.reading, &self.data[column]) {
            ("type", ..) => self.event_type.into(),
            ("time", ..) => Value::from_time(self.time),
            ("data", ..) => Value::Dynamic(self.data.clone()),
            ("specversion", ..) => "1.0".into(),
            ("windowStartTime", Some(reading), _) => Value::Time(reading.start),
            ("windowEndTime", Some(reading), _) => Value::Time(reading.end),
            (.., serde_json::Value::Number(number)) => match number.as_i64() {
                Some(integer) => Value::Long(integer),
                None => number.as_f64().map_or(Value::Null, Value::Real),
            },
            (.., text) => text.as_str().unwrap_or("").into(),
        }
    }
}
