//! The Copy activities of a run.

use serde::Serialize;

use super::select_largest_sorted;
use crate::analysis::breakdown::estimate_cost;
use crate::analysis::findings::{ActivityEntry, RunAnalysis};
use crate::model::{ActivityKind, CostExclusions, CuSeconds, Seconds};

const MAX_COPIES: usize = 25;

/// The executions of one Copy activity. Times, rows, bytes and cost are sums; units and connections
/// are maximums.
#[derive(Clone, Debug, Serialize)]
pub struct CopyView {
    pub name: String,
    /// The number of executions.
    pub executions: usize,
    /// The summed duration.
    pub seconds: Seconds,
    /// Step 1: waiting for the integration runtime.
    pub queue_seconds: Option<Seconds>,
    /// Step 2: the sink's pre-copy script.
    pub pre_copy_script_seconds: Option<Seconds>,
    /// Step 3: waiting for the source's first byte.
    pub first_byte_seconds: Option<Seconds>,
    /// Step 4: the data transfer.
    pub transfer_seconds: Option<Seconds>,
    /// Listing the source. Listing, reading and writing overlap within the transfer.
    pub listing_seconds: Option<Seconds>,
    pub reading_seconds: Option<Seconds>,
    pub writing_seconds: Option<Seconds>,
    /// Throughput units.
    pub units: Option<u32>,
    pub parallel_copies: Option<u32>,
    pub source_connections: Option<u32>,
    pub sink_connections: Option<u32>,
    pub rows: Option<u64>,
    /// The median row count in the baseline.
    pub usual_rows: Option<u64>,
    pub bytes_read: Option<u64>,
    pub bytes_written: Option<u64>,
    /// The mean throughput per execution.
    pub kilobytes_per_second: Option<f64>,
    /// The estimated cost.
    pub cu_seconds: Option<CuSeconds>,
    /// The part of `cu_seconds` caused by billing in whole minutes.
    pub rounding_waste_cu_seconds: Option<CuSeconds>,
    /// What `cu_seconds` excludes.
    pub cost_excludes: Option<CostExclusions>,
}

impl CopyView {
    /// Returns the `MAX_COPIES` longest Copy activities, longest first.
    pub(super) fn list_longest(analysis: &RunAnalysis) -> Vec<Self> {
        let copies =
            analysis.iter_entries().filter(|entry| entry.group.kind() == ActivityKind::Copy);
        let longest_entries = select_largest_sorted(copies, MAX_COPIES, |entry| entry.totals.wall);
        longest_entries.into_iter().filter_map(|entry| Self::new(analysis, entry)).collect()
    }

    fn new(analysis: &RunAnalysis, entry: ActivityEntry) -> Option<Self> {
        let output = entry.group.aggregate_copy_outputs()?;
        let cost = estimate_cost(entry.group.executions.iter().copied(), analysis.rates);
        Some(Self {
            name: entry.name().into(),
            executions: entry.group.executions.len(),
            seconds: entry.group.sum_durations(),
            queue_seconds: output.queue,
            pre_copy_script_seconds: output.pre_copy_script,
            first_byte_seconds: output.first_byte,
            transfer_seconds: output.transfer,
            listing_seconds: output.listing,
            reading_seconds: output.reading,
            writing_seconds: output.writing,
            units: output.units,
            parallel_copies: output.parallel_copies,
            source_connections: output.source_connections,
            sink_connections: output.sink_connections,
            rows: output.rows,
            usual_rows: entry.baseline.and_then(|baseline| baseline.row_count),
            bytes_read: output.bytes_read,
            bytes_written: output.bytes_written,
            kilobytes_per_second: output.kilobytes_per_second,
            cu_seconds: cost.data_movement,
            rounding_waste_cu_seconds: cost.rounding_waste,
            cost_excludes: cost.exclusions,
        })
    }
}
