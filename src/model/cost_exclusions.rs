//! What a cost estimate excludes.

use std::iter::Sum;

use serde::{Deserialize, Serialize};

use super::Seconds;

/// The time of activities whose compute is billed separately, and the copies of unknown cost.
///
/// Each time is the sum of the activities' durations, minus their known queue time. Fields that are
/// zero are not serialised.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CostExclusions {
    /// Notebooks and Spark jobs.
    #[serde(skip_serializing_if = "is_default")]
    pub spark_seconds: Seconds,
    /// Dataflow refreshes.
    #[serde(skip_serializing_if = "is_default")]
    pub dataflow_seconds: Seconds,
    /// Scripts and stored procedures, on a warehouse or another database.
    #[serde(skip_serializing_if = "is_default")]
    pub sql_seconds: Seconds,
    /// Semantic model refreshes.
    #[serde(skip_serializing_if = "is_default")]
    pub semantic_model_seconds: Seconds,
    /// Child pipelines.
    #[serde(skip_serializing_if = "is_default")]
    pub child_run_seconds: Seconds,
    /// All other work activities except Copy: Lookups, web calls, Copy jobs, KQL and others.
    #[serde(skip_serializing_if = "is_default")]
    pub other_seconds: Seconds,
    /// Copies that report neither billed usage nor their units.
    #[serde(skip_serializing_if = "is_default")]
    pub unpriced_copies: usize,
}

impl CostExclusions {
    /// Whether the estimate of data movement is only a lower bound.
    pub fn has_unpriced_copies(self) -> bool {
        self.unpriced_copies > 0
    }
}

impl Sum for CostExclusions {
    fn sum<I: Iterator<Item = Self>>(items: I) -> Self {
        items.fold(Self::default(), |total, item| Self {
            spark_seconds: total.spark_seconds + item.spark_seconds,
            dataflow_seconds: total.dataflow_seconds + item.dataflow_seconds,
            sql_seconds: total.sql_seconds + item.sql_seconds,
            semantic_model_seconds: total.semantic_model_seconds + item.semantic_model_seconds,
            child_run_seconds: total.child_run_seconds + item.child_run_seconds,
            other_seconds: total.other_seconds + item.other_seconds,
            unpriced_copies: total.unpriced_copies + item.unpriced_copies,
        })
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
