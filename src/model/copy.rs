//! The output of a Copy activity.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoStaticStr};

use super::Seconds;

/// The steps of a copy. They are sequential, so their durations can be summed.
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
    IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CopyStep {
    /// Waiting for the integration runtime.
    Queue,
    /// Running the sink's pre-copy script.
    PreCopyScript,
    /// Waiting for the source's first byte.
    FirstByte,
    /// Moving the data.
    Transfer,
}

/// A Copy's output. Fabric omits fields that do not apply, so any field may be unknown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CopyOutput {
    /// `copyDuration`, which slightly exceeds the sum of the steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<Seconds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<Seconds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pre_copy_script: Option<Seconds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_byte: Option<Seconds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transfer: Option<Seconds>,
    /// Listing the source. Listing, reading and writing overlap within the transfer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub listing: Option<Seconds>,
    /// Reading from the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reading: Option<Seconds>,
    /// Writing to the sink.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writing: Option<Seconds>,
    /// Throughput units used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub units: Option<u32>,
    /// Parallel copies used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parallel_copies: Option<u32>,
    /// The peak number of concurrent connections to the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub source_connections: Option<u32>,
    /// The peak number of concurrent connections to the sink.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sink_connections: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_read: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes_written: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kilobytes_per_second: Option<f64>,
    /// The billed amount that Fabric reports: throughput units multiplied by duration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub billed_unit_time: Option<Seconds>,
}

impl CopyOutput {
    pub fn get_step_duration(&self, step: CopyStep) -> Option<Seconds> {
        match step {
            CopyStep::Queue => self.queue,
            CopyStep::PreCopyScript => self.pre_copy_script,
            CopyStep::FirstByte => self.first_byte,
            CopyStep::Transfer => self.transfer,
        }
    }
}
