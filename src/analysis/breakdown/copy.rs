//! Aggregates the outputs of one Copy activity's executions.

use std::ops::Add;

use super::ActivityGroup;
use crate::model::{CopyOutput, Seconds};

impl ActivityGroup<'_> {
    /// The aggregate of all executions' outputs, if there are any. Times, rows and bytes are
    /// summed, units and connections are the maximum, and throughput is weighted by transfer time.
    pub fn aggregate_copy_outputs(&self) -> Option<CopyOutput> {
        let outputs: Vec<_> = self
            .executions
            .iter()
            .filter_map(|execution| execution.activity.copy_output())
            .collect();
        let iter_outputs = || outputs.iter().copied();
        let sum_times = |get_field: fn(&CopyOutput) -> Option<Seconds>| {
            iter_outputs().filter_map(get_field).reduce(Add::add)
        };
        let find_max =
            |get_field: fn(&CopyOutput) -> Option<u32>| iter_outputs().filter_map(get_field).max();
        let sum_counts = |get_field: fn(&CopyOutput) -> Option<u64>| {
            iter_outputs().filter_map(get_field).reduce(u64::saturating_add)
        };
        let weighted_throughputs = iter_outputs().filter_map(|output| {
            let weight = output.transfer.map_or(1.0, |transfer| transfer.as_f64().max(1.0));
            Some((output.kilobytes_per_second? * weight, weight))
        });
        let throughput = weighted_throughputs
            .reduce(|a, b| (a.0 + b.0, a.1 + b.1))
            .map(|(sum, weight)| sum / weight);
        let aggregate = CopyOutput {
            duration: sum_times(|output| output.duration),
            queue: sum_times(|output| output.queue),
            pre_copy_script: sum_times(|output| output.pre_copy_script),
            first_byte: sum_times(|output| output.first_byte),
            transfer: sum_times(|output| output.transfer),
            listing: sum_times(|output| output.listing),
            reading: sum_times(|output| output.reading),
            writing: sum_times(|output| output.writing),
            units: find_max(|output| output.units),
            parallel_copies: find_max(|output| output.parallel_copies),
            source_connections: find_max(|output| output.source_connections),
            sink_connections: find_max(|output| output.sink_connections),
            rows: sum_counts(|output| output.rows),
            bytes_read: sum_counts(|output| output.bytes_read),
            bytes_written: sum_counts(|output| output.bytes_written),
            kilobytes_per_second: throughput,
            billed_unit_time: sum_times(|output| output.billed_unit_time),
        };
        (!outputs.is_empty()).then_some(aggregate)
    }
}
