//! Parses a Copy activity's output: step durations, data volumes and billing.

use super::output::WireOutput;
use crate::fabric::wire::{FromJson, NormalizedEnum, record};
use crate::model::{CopyOutput, Seconds};

/// Each stage is rounded to whole seconds, so their sum can slightly exceed the copy's duration.
const ROUNDING_TOLERANCE: Seconds = Seconds::new(4);

record! {
    pub(super) struct BillingReference {
        "billableDuration" => meters: Vec<Option<BillingMeter>>,
        "totalBillableDuration" => total_meters: Vec<Option<BillingMeter>>,
    }

    struct BillingMeter {
        "duration" => hours: f64,
        "unit" => unit: NormalizedEnum,
    }

    pub(super) struct ExecutionDetails {
        "detailedDurations" => stages: StageDurations,
        "profile" => profile: ExecutionProfile,
    }

    #[derive(Clone, Copy)]
    struct StageDurations {
        "queuingDuration" => queue: Seconds,
        "preCopyScriptDuration" => pre_copy_script: Seconds,
        "timeToFirstByte" => first_byte: Seconds,
        "transferDuration" => transfer: Seconds,
    }

    #[derive(Clone, Copy)]
    struct ExecutionProfile {
        "queue" => queue: ProfileStage,
        "preCopyScript" => pre_copy_script: ProfileStage,
        "transfer" => transfer: ProfileStage,
    }

    #[derive(Clone, Copy)]
    struct ProfileStage {
        "duration" => duration: Seconds,
        "details" => details: TransferDetails,
    }

    #[derive(Clone, Copy)]
    struct TransferDetails {
        "listingSource" => listing: TransferPhase,
        "readingFromSource" => reading: TransferPhase,
        "writingToSink" => writing: TransferPhase,
    }

    #[derive(Clone, Copy)]
    struct TransferPhase {
        "workingDuration" => working_duration: Seconds,
        "timeToFirstByte" => first_byte: Seconds,
    }
}

/// Returns `None` if `output` has no copy fields, as for a copy that is still running.
pub(super) fn build_copy_output(output: WireOutput) -> Option<CopyOutput> {
    let mut executions: Vec<_> = output.executions.into_iter().flatten().flatten().collect();
    // A staged copy has one entry per hop. If the hops overlap, their steps cannot be summed.
    let stage_total: Seconds =
        executions.iter().map(|hop| hop.compute_stages().sum_durations()).sum();
    if executions.len() > 1
        && output.copy_duration.is_some_and(|duration| stage_total > duration + ROUNDING_TOLERANCE)
    {
        executions.clear();
    }
    let sum_hops = |get_duration: fn(&ExecutionDetails) -> Option<Seconds>| {
        executions.iter().filter_map(get_duration).reduce(|sum, duration| sum + duration)
    };
    let copy_output = CopyOutput {
        duration: output.copy_duration,
        queue: sum_hops(|hop| hop.compute_stages().queue),
        pre_copy_script: sum_hops(|hop| hop.compute_stages().pre_copy_script),
        first_byte: sum_hops(|hop| hop.compute_stages().first_byte),
        transfer: sum_hops(|hop| hop.compute_stages().transfer),
        listing: sum_hops(|hop| hop.get_transfer_details()?.listing?.working_duration),
        reading: sum_hops(|hop| hop.get_transfer_details()?.reading?.working_duration),
        writing: sum_hops(|hop| hop.get_transfer_details()?.writing?.working_duration),
        units: output.units.or(output.legacy_units),
        parallel_copies: output.parallel_copies,
        source_connections: output.source_connections,
        sink_connections: output.sink_connections,
        rows: output.rows,
        bytes_read: output.bytes_read,
        bytes_written: output.bytes_written,
        kilobytes_per_second: output.kilobytes_per_second,
        billed_unit_time: output.billing.and_then(BillingReference::compute_unit_time),
    };
    (copy_output != CopyOutput::default()).then_some(copy_output)
}

impl ExecutionDetails {
    fn get_transfer_details(&self) -> Option<TransferDetails> {
        self.profile?.transfer?.details
    }

    /// Returns `detailedDurations`, or else the durations from `profile`, whose transfer includes
    /// the time to first byte.
    fn compute_stages(&self) -> StageDurations {
        self.stages.unwrap_or_else(|| {
            let profile = self.profile.unwrap_or_default();
            let get_duration = |stage: Option<ProfileStage>| stage?.duration;
            let first_byte =
                self.get_transfer_details().and_then(|details| details.reading?.first_byte);
            StageDurations {
                queue: get_duration(profile.queue),
                pre_copy_script: get_duration(profile.pre_copy_script),
                first_byte,
                transfer: get_duration(profile.transfer)
                    .map(|transfer| transfer - first_byte.unwrap_or_default()),
            }
        })
    }
}

impl StageDurations {
    fn sum_durations(self) -> Seconds {
        [self.queue, self.pre_copy_script, self.first_byte, self.transfer]
            .into_iter()
            .flatten()
            .sum()
    }
}

impl BillingReference {
    /// A gateway copy lists the gateway's own hours in `billableDuration`, and its data movement
    /// only in `totalBillableDuration`.
    fn compute_unit_time(self) -> Option<Seconds> {
        [self.meters, self.total_meters].into_iter().flatten().find_map(sum_data_movement)
    }
}

/// Only meters in throughput-unit hours are data movement.
fn sum_data_movement(meters: Vec<Option<BillingMeter>>) -> Option<Seconds> {
    let data_movement_meters = (meters.into_iter().flatten())
        .filter(|meter| meter.unit.as_ref().is_some_and(|unit| unit.as_str() == "diuhours"));
    let hours = data_movement_meters
        .map(|meter| meter.hours)
        .reduce(|sum, hours| Some(sum? + hours?))??;
    Seconds::from_number(hours * 3_600.0)
}
