//! The rates used to estimate the cost of a run.

/// Fabric's consumption rates, in CU-hours.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CostRates {
    /// Per throughput unit and hour of a copy activity.
    pub data_movement: f64,
    /// Per run of any other activity.
    pub orchestration: f64,
}

impl Default for CostRates {
    fn default() -> Self {
        Self { data_movement: 1.5, orchestration: 0.0056 }
    }
}
