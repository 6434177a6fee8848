//! Activity concurrent with a run: capacity utilisation and Warehouse queries.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, EnumString, IntoStaticStr};

use super::{CapacityId, Histogram, Interval, ItemId};

/// One 30-second window of a capacity. Values are ratios: throttling begins above 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CapacitySample {
    pub capacity: CapacityId,
    pub name: Option<String>,
    pub window: Interval,
    /// Smoothed usage divided by the capacity's size.
    pub utilisation: Option<f64>,
    /// The fraction of the next 10 minutes' capacity that is already consumed.
    pub interactive_delay: Option<f64>,
    /// The same fraction of the next hour.
    pub interactive_rejection: Option<f64>,
    /// The same fraction of the next 24 hours.
    pub background_rejection: Option<f64>,
}

/// A change in a capacity's state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CapacityState {
    pub capacity: CapacityId,
    pub since: Timestamp,
    /// Fabric's name of the new state, such as `Overloaded`.
    pub state: String,
    /// Fabric's reason code, such as `InteractiveDelay`.
    pub reason: Option<String>,
}

/// The terminal status of a Warehouse query.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    Display,
    EnumIter,
    EnumString,
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum QueryStatus {
    Succeeded,
    Failed,
    Cancelled,
    /// An unrecognized status.
    Other,
}

/// A finished query of a warehouse or SQL endpoint. Only its time range relates it to a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct WarehouseQuery {
    /// Its operation id, which is `distributed_statement_id` in Query Insights.
    pub operation: String,
    pub warehouse: ItemId,
    pub interval: Interval,
    pub status: QueryStatus,
}

/// The query metrics of one warehouse.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct WarehouseMetrics {
    /// Query durations, in [`Buckets::Wait`](super::Buckets::Wait).
    pub duration: Histogram,
    /// Query counts by status.
    pub queries: BTreeMap<QueryStatus, u64>,
}
