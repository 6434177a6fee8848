//! Queries a user-created table of capacity overview events, flat or in their envelopes.

use std::sync::Arc;

use itertools::{Either, Itertools};
use jiff::Timestamp;
use serde_json::json;

use super::{Database, format_datetime};
use crate::config;
use crate::fabric::wire::{Code, ListItem, ParseError, record};
use crate::fabric::{Error, ErrorKind, FabricClient, Result};
use crate::model::{CapacityId, CapacitySample, CapacityState, Interval, Seconds};

const WINDOW: Seconds = Seconds::new(30);
/// Multiplied by a capacity's size in capacity units, this gives one window's CU-milliseconds.
const WINDOW_MILLISECONDS: f64 = 30_000.0;

impl FabricClient {
    /// Returns the distinct readings and state changes that were ingested in `period`, in time
    /// order.
    pub async fn query_capacity_events(
        &self,
        table: &config::CapacityConfig,
        period: Interval,
    ) -> Result<(Vec<CapacitySample>, Vec<CapacityState>)> {
        let database = Database { uri: table.uri.clone(), name: table.database.clone() };
        let parameters = json!({"table_name": table.table, "since": format_datetime(period.start), "until": format_datetime(period.end)});
        let events = self
            .query_kusto::<CapacityEvent>(&database, include_str!("capacity.kql"), parameters)
            .await;
        let events = events.map_err(|error| match error.kind() {
            ErrorKind::MissingTable => Error::new(
                ErrorKind::MissingTable,
                error.to_diagnostic().cause,
                "Check capacity.table",
            ),
            _ => error,
        })?;
        if events.items.is_empty() && events.unreadable_count > 0 {
            return Err(Error::new(
                ErrorKind::Unreadable,
                "The rows of capacity.table are not capacity overview events",
                "Keep the events' own column names, or their `data`: see docs/evidence.md",
            ));
        }
        let (mut readings, mut states): (Vec<_>, Vec<_>) =
            events.items.into_iter().partition_map(|CapacityEvent(event)| event);
        readings.sort_by_key(|reading| (reading.window.start, reading.capacity));
        readings.dedup_by_key(|reading| (reading.window.start, reading.capacity));
        states.sort_by_key(|state| (state.since, state.capacity));
        states.dedup_by_key(|state| (state.since, state.capacity));
        Ok((readings, states))
    }
}

record! {
    struct WireEvent {
        "data" => data: Envelope,
        "capacityId" => capacity: CapacityId,
        "capacityName" => name: Arc<str>,
        "capacitySku" => sku: Arc<str>,
        "windowStartTime" => start: Timestamp,
        "windowEndTime" => end: Timestamp,
        "baseCapacityUnits" => size: f64,
        "capacityUnitMs" => used_cu_milliseconds: f64,
        "interactiveDelayThresholdPercentage" => interactive_delay: f64,
        "interactiveRejectionThresholdPercentage" => interactive_rejection: f64,
        "backgroundRejectionThresholdPercentage" => background_rejection: f64,
        "transitionTime" => transition_time: Timestamp,
        "capacityState" => state: Code,
        "stateChangeReason" => reason: Code,
    }
}

/// An envelope's `data` has the same fields as a flat row.
type Envelope = Box<WireEvent>;

struct CapacityEvent(Either<CapacitySample, CapacityState>);

impl ListItem for CapacityEvent {
    type Wire = WireEvent;

    fn from_wire(mut wire: WireEvent) -> Result<Option<Self>, ParseError> {
        let wire =
            wire.data.take().filter(|data| data.capacity.is_some()).map_or(wire, |data| *data);
        let capacity = wire.capacity.ok_or("an event without a capacityId")?;
        if let (Some(since), Some(Code(state))) = (wire.transition_time, wire.state) {
            let reason = wire.reason.map(|Code(reason)| reason.to_string());
            let state = CapacityState { capacity, since, state: state.to_string(), reason };
            return Ok(Some(Self(Either::Right(state))));
        }
        let start = wire.start.ok_or("an event without a window or a transition")?;
        // A P SKU may have been autoscaled, which its base size does not reflect.
        let is_fixed_size = wire.sku.is_none_or(|sku| !sku.starts_with(['P', 'p']));
        let size = wire.size.filter(|&size| is_fixed_size && size > 0.0);
        let to_ratio = |percent: Option<f64>| Some(percent? / 100.0);
        Ok(Some(Self(Either::Left(CapacitySample {
            capacity,
            name: wire.name.map(|name| name.to_string()),
            window: Interval {
                start,
                end: wire.end.filter(|&end| end > start).unwrap_or(start + WINDOW),
            },
            utilisation: wire.used_cu_milliseconds.zip(size).map(|(used_cu_milliseconds, size)| {
                used_cu_milliseconds / (size * WINDOW_MILLISECONDS)
            }),
            interactive_delay: to_ratio(wire.interactive_delay),
            interactive_rejection: to_ratio(wire.interactive_rejection),
            background_rejection: to_ratio(wire.background_rejection),
        }))))
    }
}
