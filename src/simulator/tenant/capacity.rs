//! Capacities and their utilization.

use std::ops::Range;

use jiff::Timestamp;
use uuid::Uuid;

use super::Tenant;
use crate::simulator::ids::IdKind;
use crate::simulator::rng::Rng;
use crate::simulator::time::{Millis, SECOND, to_millis_range, to_timestamp};

/// The length of a capacity's reporting window.
pub const WINDOW: Millis = 30 * SECOND;

/// A capacity in a tenant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CapacityRef {
    pub(in crate::simulator) index: usize,
    pub id: Uuid,
}

#[derive(Debug)]
pub struct CapacityState {
    pub handle: CapacityRef,
    pub name: String,
    pub units: u32,
    pub throttled_periods: Vec<Range<Millis>>,
}

/// A capacity's utilization in one 30-second window.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CapacitySample {
    pub capacity: CapacityRef,
    pub start: Timestamp,
    pub end: Timestamp,
    /// Smoothed utilization, where 1 is 100% of the capacity.
    pub utilisation: f64,
    /// Percentage of the interactive delay threshold. Throttling starts above 100.
    pub interactive_delay: f64,
    /// Percentage of the interactive rejection threshold.
    pub interactive_rejection: f64,
    /// Percentage of the background rejection threshold.
    pub background_rejection: f64,
}

impl Tenant {
    /// Adds a capacity with `units` capacity units and about 18% utilization.
    pub fn add_capacity(&mut self, name: &str, units: u32) -> CapacityRef {
        let index = self.capacities.len();
        let handle = CapacityRef { index, id: self.ids.encode_id(IdKind::Capacity, index, 0) };
        let name = name.to_owned();
        self.capacities.push(CapacityState { handle, name, units, throttled_periods: Vec::new() });
        handle
    }

    /// The capacity that every tenant starts with.
    pub fn get_first_capacity(&self) -> CapacityRef {
        self.capacities[0].handle
    }

    /// Makes `capacity` report an overload in `time_range`. Runs are delayed only if scripted to
    /// be.
    pub fn throttle_capacity(&mut self, capacity: CapacityRef, time_range: Range<Timestamp>) {
        self.capacities[capacity.index].throttled_periods.push(to_millis_range(time_range));
    }

    /// Lists the readings of `capacity` whose windows end in `end_range`, oldest first.
    pub fn list_capacity_readings(
        &self,
        capacity: CapacityRef,
        end_range: Range<Timestamp>,
    ) -> Vec<CapacitySample> {
        let end_range = to_millis_range(end_range);
        let range_start = end_range.start.max(self.earliest_due_time + WINDOW);
        let end_times = (range_start + (-range_start).rem_euclid(WINDOW)..end_range.end)
            .step_by(WINDOW as usize);
        end_times.map(|end| self.generate_reading(capacity, end)).collect()
    }

    fn generate_reading(&self, capacity: CapacityRef, end: Millis) -> CapacitySample {
        let start = end - WINDOW;
        let throttled_periods = &self.capacities[capacity.index].throttled_periods;
        let is_throttled = throttled_periods.iter().any(|time_range| time_range.contains(&start));
        let (min_percent, max_percent) = if is_throttled { (125.0, 145.0) } else { (14.0, 22.0) };
        let percent = Rng::new(&[self.ids.0, capacity.index as u64, end as u64])
            .sample_range(min_percent, max_percent)
            .round();
        CapacitySample {
            capacity,
            start: to_timestamp(start),
            end: to_timestamp(end),
            utilisation: percent / 100.0,
            interactive_delay: percent - 2.0,
            interactive_rejection: percent * 0.5,
            background_rejection: percent * 0.25,
        }
    }
}
