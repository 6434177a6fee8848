//! Capacity metrics. A paused or idle capacity sends no events, so a stale reading is omitted.

use jiff::Timestamp;

use super::to_label_value;
use crate::ledger::CapacityStatus;
use crate::metrics::Metric;
use crate::metrics::sample::{Labels, MetricFamilies};
use crate::model::{Health, Seconds};

const STALE_AFTER: Seconds = Seconds::from_minutes(10);

pub fn add_capacity(
    families: &mut MetricFamilies,
    capacity: &CapacityStatus,
    health: &Health,
    now: Timestamp,
) {
    let is_fresh = |instant| Seconds::between(instant, now) < STALE_AFTER;
    let id = capacity.id.to_string();
    let labels = &Labels::default().with_pairs([("capacity_id", &id)]);
    let name = capacity.name.as_ref().unwrap_or(&id);
    families.add_sample(Metric::CapacityInfo, &labels.with_pairs([("capacity", name)]), true);

    let reading = capacity.reading.as_ref();
    families.add_if_known(
        Metric::CapacityReadingTime,
        labels,
        reading.map(|reading| reading.window.end),
    );
    if let Some(reading) = reading.filter(|reading| is_fresh(reading.window.end)) {
        families.add_if_known(Metric::Utilisation, labels, reading.utilisation);
        for (limit, ratio) in [
            ("interactive_delay", reading.interactive_delay),
            ("interactive_rejection", reading.interactive_rejection),
            ("background_rejection", reading.background_rejection),
        ] {
            if let Some(ratio) = ratio {
                families.add_with_label(Metric::Throttling, labels, ("limit", limit), ratio);
            }
        }
    }

    // Fabric sends a state only when it changes, so it is valid while the table can be read.
    let last_success = health.capacity.as_ref().and_then(|table_health| table_health.last_success);
    if let Some(latest_state) =
        capacity.state.as_ref().filter(|_| last_success.is_some_and(is_fresh))
    {
        let state_labels = [
            ("state", latest_state.state.clone()),
            ("reason", to_label_value(latest_state.reason.as_ref())),
        ];
        families.add_sample(Metric::CapacityState, &labels.with_pairs(state_labels), true);
    }
}
