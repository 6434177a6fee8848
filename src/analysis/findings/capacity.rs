//! The load of a capacity during a set of intervals.

use serde::Serialize;

use crate::analysis::breakdown::Coverage;
use crate::format::format_percent;
use crate::model::{CapacitySample, Seconds};

/// From this smoothed utilisation, a capacity is not reported as having spare capacity.
const HIGH_UTILISATION: f64 = 0.8;

/// The aggregate of some capacity readings. A ratio of 1 equals the capacity's size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CapacityLoad {
    pub pressure: CapacityPressure,
    /// The number of readings.
    pub readings: usize,
    pub mean_utilisation: Option<f64>,
    pub peak_utilisation: Option<f64>,
    /// The maximum of the three throttling ratios.
    pub peak_throttling: Option<f64>,
    /// The time in which any throttling ratio was above 1.
    pub throttled_seconds: Seconds,
}

/// Whether the capacity can have delayed a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CapacityPressure {
    Throttled,
    /// Utilisation was high or is unknown.
    Inconclusive,
    /// Utilisation was below `HIGH_UTILISATION`, without throttling.
    Spare,
}

impl CapacityLoad {
    /// The load during `intervals`; `None`, not zero, if no reading overlaps them.
    pub fn from_readings(readings: &[CapacitySample], intervals: &Coverage) -> Option<Self> {
        let compute_overlap = |reading: &CapacitySample| intervals.measure_overlap(reading.window);
        let readings: Vec<_> =
            readings.iter().filter(|reading| compute_overlap(reading) > Seconds::ZERO).collect();
        let utilisations: Vec<_> =
            readings.iter().filter_map(|reading| reading.utilisation).collect();
        let mean = (!utilisations.is_empty())
            .then(|| utilisations.iter().sum::<f64>() / utilisations.len() as f64);
        let peak_throttling =
            readings.iter().filter_map(|reading| get_max_throttling(reading)).reduce(f64::max);
        let throttled_readings = readings
            .iter()
            .filter(|reading| get_max_throttling(reading).is_some_and(|ratio| ratio > 1.0));
        let throttled_seconds = throttled_readings.map(|reading| compute_overlap(reading)).sum();
        let pressure = match mean {
            _ if throttled_seconds > Seconds::ZERO => CapacityPressure::Throttled,
            Some(mean) if mean < HIGH_UTILISATION => CapacityPressure::Spare,
            _ => CapacityPressure::Inconclusive,
        };
        (!readings.is_empty()).then(|| Self {
            pressure,
            readings: readings.len(),
            mean_utilisation: mean,
            peak_utilisation: utilisations.into_iter().reduce(f64::max),
            peak_throttling,
            throttled_seconds,
        })
    }

    /// The predicate of a sentence that starts with "the capacity".
    pub fn describe_load(&self) -> String {
        let utilisation_clause =
            self.mean_utilisation.map(|mean| format!("was {} used", format_percent(mean)));
        match (self.pressure, self.peak_throttling, utilisation_clause) {
            (CapacityPressure::Throttled, Some(peak), _) => format!(
                "was throttled for {}, at up to {} of its throttling threshold",
                self.throttled_seconds,
                format_percent(peak)
            ),
            (_, Some(_), Some(utilisation_clause)) => {
                format!("{utilisation_clause} and not throttled")
            }
            (_, None, Some(utilisation_clause)) => utilisation_clause,
            (_, Some(_), None) => "was not throttled".into(),
            (_, None, None) => "reported no utilisation or throttling values".into(),
        }
    }
}

/// The maximum of the throttling ratios of `reading`. Throttling begins above 1.
pub fn get_max_throttling(reading: &CapacitySample) -> Option<f64> {
    let ratios =
        [reading.interactive_delay, reading.interactive_rejection, reading.background_rejection];
    ratios.into_iter().flatten().reduce(f64::max)
}
