//! Findings for copies with a slow step, an unusual row count or a very short duration.

use itertools::Itertools;
use strum::IntoEnumIterator;

use crate::analysis::breakdown::{Execution, estimate_cost};
use crate::analysis::findings::{ActivityEntry, Finding, FindingKind, RunAnalysis};
use crate::format::{
    format_count, format_cu_seconds, format_exclusions, format_name_list, format_number,
    format_percent, format_throughput, quote_name,
};
use crate::model::{ActivityKind, CopyOutput, CopyStep, Cost, CuSeconds, Seconds};

/// Transfer is a copy's normal work, so it is reported only if it grew or reaches these durations,
/// without and with a baseline.
const MIN_TRANSFER_WITHOUT_BASELINE: Seconds = Seconds::from_minutes(5);
const MIN_TRANSFER_WITH_BASELINE: Seconds = Seconds::from_minutes(20);
/// A step is dominant from this fraction of the copy's time.
const MIN_DOMINANT_SHARE: f64 = 0.4;
/// From this many connections, a slow read is attributed to the source.
const SUFFICIENT_CONNECTIONS: u32 = 4;
/// A row count is reported from this multiple of the baseline, and `MIN_EXTRA_ROWS` above it.
const MIN_ROW_FACTOR: u64 = 5;
const MIN_EXTRA_ROWS: u64 = 10_000;
const MIN_SHORT_COPIES: usize = 10;
const MIN_ROUNDING_WASTE: CuSeconds = CuSeconds(1_800.0);
const BILLED_MINIMUM: Seconds = Seconds::from_minutes(1);

pub(super) fn collect_findings(analysis: &RunAnalysis) -> Vec<Finding> {
    let mut findings = Vec::from_iter(find_short_copies(analysis));
    for entry in analysis.iter_entries().filter(|entry| entry.group.kind() == ActivityKind::Copy) {
        findings.extend(
            find_row_increase(analysis, entry).or_else(|| find_dominant_step(analysis, entry)),
        );
    }
    findings
}

fn find_dominant_step(analysis: &RunAnalysis, entry: ActivityEntry) -> Option<Finding> {
    let output = entry.group.aggregate_copy_outputs()?;
    let steps = CopyStep::iter().filter_map(|step| Some((output.get_step_duration(step)?, step)));
    let (time, step) = steps.max()?;
    let share =
        time.divide_by(entry.group.sum_durations()).filter(|&share| share >= MIN_DOMINANT_SHARE)?;
    let (kind, description, saving) = match step {
        CopyStep::Queue => (FindingKind::CopyQueue, "in the queue".into(), time),
        CopyStep::PreCopyScript => {
            (FindingKind::CopyPreCopyScript, "in its pre-copy script".into(), time)
        }
        CopyStep::FirstByte => {
            (FindingKind::CopyFirstByte, "waiting for the first byte".into(), time)
        }
        CopyStep::Transfer => {
            let (kind, description) = find_bottleneck(&output);
            (kind, description, estimate_transfer_saving(entry, time)?)
        }
    };
    let mean = time.mul_f64(1.0 / f64::from(entry.totals.executions));
    let evidence = format!(
        "{} spent {mean}{} ({} of its time) {description}.",
        quote_name(entry.name()),
        match entry.totals.executions {
            1 => String::new(),
            execution_count => format!(" in each of {}", format_count(execution_count, "copy")),
        },
        format_percent(share.min(1.0)),
    );
    let saving = entry.to_wall_time(saving);
    analysis
        .is_significant_saving(saving)
        .then(|| Finding::new(kind, saving, evidence).with_activity(entry.name()))
}

/// The part of `transfer_time` to report as a saving, if any.
fn estimate_transfer_saving(entry: ActivityEntry, transfer_time: Seconds) -> Option<Seconds> {
    let mean = transfer_time.mul_f64(1.0 / f64::from(entry.totals.executions));
    let Some(baseline) = entry.baseline else {
        return (mean >= MIN_TRANSFER_WITHOUT_BASELINE).then_some(transfer_time);
    };
    let growth = baseline.duration.compute_growth(entry.group.sum_durations());
    let large_growth = growth.filter(|&growth| growth >= baseline.duration.median.mul_f64(0.5));
    large_growth
        .map(|growth| growth.min(transfer_time))
        .or((mean >= MIN_TRANSFER_WITH_BASELINE).then_some(transfer_time))
}

/// Listing, reading and writing overlap, so the longest of them is the transfer's bottleneck.
fn find_bottleneck(output: &CopyOutput) -> (FindingKind, String) {
    let connection_count = output.source_connections.or(output.parallel_copies);
    let longest_duration =
        [output.listing, output.reading, output.writing].into_iter().flatten().max();
    let is_longest = |time: Option<Seconds>| time.is_some() && time == longest_duration;
    let describe_reading = |connection_count| {
        format!("reading through {}", format_count(connection_count, "connection"))
    };
    let (kind, bottleneck) = match connection_count {
        Some(connection_count)
            if is_longest(output.reading) && connection_count >= SUFFICIENT_CONNECTIONS =>
        {
            (FindingKind::CopySourceCeiling, Some(describe_reading(connection_count)))
        }
        Some(connection_count)
            if (is_longest(output.reading) || longest_duration.is_none())
                && connection_count < SUFFICIENT_CONNECTIONS =>
        {
            (FindingKind::CopyFewConnections, Some(describe_reading(connection_count)))
        }
        _ if is_longest(output.reading) => (FindingKind::CopyTransfer, Some("reading".into())),
        _ if is_longest(output.listing) => {
            (FindingKind::CopyListing, Some("listing the source".into()))
        }
        _ if is_longest(output.writing) => {
            (FindingKind::CopySink, Some("writing to the sink".into()))
        }
        _ => (FindingKind::CopyTransfer, None),
    };
    let throughput_clause = output
        .kilobytes_per_second
        .map(|throughput| format!("at {}", format_throughput(throughput)));
    let description = [
        Some("in transfer".into()),
        bottleneck.map(|step| format!("limited by {step}")),
        throughput_clause,
    ];
    (kind, description.into_iter().flatten().join(", "))
}

fn find_row_increase(analysis: &RunAnalysis, entry: ActivityEntry) -> Option<Finding> {
    let (baseline, row_count) = (entry.baseline?, entry.totals.rows?);
    let baseline_row_count = baseline.row_count?;
    let threshold = baseline_row_count
        .saturating_mul(MIN_ROW_FACTOR)
        .max(baseline_row_count.saturating_add(MIN_EXTRA_ROWS));
    let saving =
        baseline.wall_time.compute_growth(entry.totals.wall).filter(|_| row_count >= threshold)?;
    let cost = estimate_cost(entry.group.executions.iter().copied(), analysis.rates);
    let evidence = format!(
        "{} copied {} in {}; it usually copies {} in {}.{}",
        quote_name(entry.name()),
        format_count(row_count, "row"),
        entry.totals.wall,
        format_number(baseline_row_count),
        baseline.wall_time.median,
        describe_exclusions(cost),
    );
    let billed_share = cost.data_movement.zip(saving.divide_by(entry.totals.wall));
    Some(Finding {
        cu_seconds: billed_share.map(|(billed_cost, share)| CuSeconds(billed_cost.0 * share)),
        ..Finding::new(FindingKind::RowsJumped, saving, evidence).with_activity(entry.name())
    })
}

/// A sentence to append to a finding's evidence, or nothing if `cost` covers all its copies.
fn describe_exclusions(cost: Cost) -> String {
    let exclusions = cost.exclusions.and_then(format_exclusions);
    exclusions.map_or_default(|exclusions| format!(" The estimate excludes {exclusions}."))
}

fn find_short_copies(analysis: &RunAnalysis) -> Option<Finding> {
    let is_short = |execution: &&Execution| {
        execution
            .activity
            .copy_output()
            .is_some_and(|copy| copy.duration.unwrap_or(execution.duration()) < BILLED_MINIMUM)
    };
    let short_copies = analysis.timeline.executions.iter().filter(is_short).collect_vec();
    let cost = estimate_cost(short_copies.iter().copied(), analysis.rates);
    let waste = cost
        .rounding_waste
        .filter(|&waste| waste >= MIN_ROUNDING_WASTE && short_copies.len() >= MIN_SHORT_COPIES)?;
    let evidence = format!(
        "{} took under a minute each ({}). Of their {} of data movement, {} is rounding.{}",
        format_count(short_copies.len(), "copy"),
        format_name_list(short_copies.iter().map(|copy| copy.name())),
        format_cu_seconds(cost.data_movement?),
        format_cu_seconds(waste),
        describe_exclusions(cost),
    );
    let most_frequent_name = short_copies
        .iter()
        .map(|copy| copy.name())
        .counts()
        .into_iter()
        .max_by_key(|&(name, copy_count)| (copy_count, name));
    Some(Finding {
        cu_seconds: Some(waste),
        ..Finding::new(FindingKind::ShortCopies, None, evidence)
            .with_activity(most_frequent_name?.0)
    })
}
