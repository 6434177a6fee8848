//! One-line summaries of Spark sessions, copies, concurrency, evidence, cost and the baseline.

use anstyle::Style;
use itertools::Itertools;

use super::buffer::TextBuffer;
use crate::cli::terminal::{DIM, apply_style};
use crate::format::{
    format_count, format_cu_seconds, format_date, format_exclusions, format_number, format_percent,
    format_throughput, quote_name,
};
use crate::model::{CostExclusions, CuSeconds, Seconds};
use crate::query::RunView;
use crate::query::run::{CopyView, SparkView, WarehouseOverlap};

const LABEL_WIDTH: usize = 11;
/// The capacity's load during a shorter wait is not reported separately.
const MIN_REPORTED_WAIT: Seconds = Seconds::from_minutes(1);

pub(super) fn write_summary(buffer: &mut TextBuffer, view: &RunView, is_full: bool) {
    let parts = [
        ("Spark", view.spark.as_ref().filter(|spark| spark.session_count > 0).map(describe_spark)),
        ("Copy", view.copies.first().filter(|_| !is_full).map(describe_copy)),
        ("Parallel", describe_concurrency(view, is_full)),
        ("Capacity", describe_capacity(view)),
        ("Warehouse", view.warehouse.first().filter(|_| !is_full).map(describe_overlap)),
        ("Cost", describe_cost(view)),
        ("Baseline", describe_baseline(view)),
    ];
    buffer.push_blank_line();
    for (label, text) in parts {
        text.into_iter()
            .for_each(|text| buffer.push_labelled_text(label, LABEL_WIDTH, Style::new(), &text));
    }
    for note in &view.notes {
        buffer.push_labelled_text("Note", LABEL_WIDTH, DIM, note);
    }
    // The URL is not wrapped, so that terminals can open it.
    view.portal_url.iter().for_each(|link| buffer.push_lines(apply_style(DIM, link)));
}

fn describe_spark(spark: &SparkView) -> String {
    let phases =
        spark.phases.iter().filter_map(|time| Some(format!("{} {}", time.phase, time.seconds?)));
    let clauses = [
        Some(spark.describe_session_use()),
        Some(phases.format(", ").to_string()).filter(|phases| !phases.is_empty()),
        spark.core_efficiency.map(|ratio| format!("cores {} efficient", format_percent(ratio))),
    ];
    clauses.into_iter().flatten().join("; ")
}

fn describe_copy(copy: &CopyView) -> String {
    let steps = [
        ("queue", copy.queue_seconds),
        ("pre_copy_script", copy.pre_copy_script_seconds),
        ("first_byte", copy.first_byte_seconds),
        ("transfer", copy.transfer_seconds),
    ];
    let to_mean = |time: Seconds| time.mul_f64(1.0 / copy.executions as f64);
    let steps =
        steps.into_iter().filter_map(|(step, time)| Some(format!("{step} {}", to_mean(time?))));
    let (count_suffix, mean_suffix, total_suffix) = match copy.executions {
        1 => (String::new(), "", ""),
        execution_count => (format!(" ×{}", format_number(execution_count)), " each", " in all"),
    };
    let details = [
        copy.rows.map(|row_count| format_count(row_count, "row") + total_suffix),
        copy.kilobytes_per_second.map(format_throughput),
        copy.units.map(|unit_count| format_count(unit_count, "unit")),
        copy.source_connections
            .map(|connection_count| format_count(connection_count, "connection")),
    ];
    let steps = Some(steps.format(", ").to_string())
        .filter(|text| !text.is_empty())
        .map(|text| text + mean_suffix);
    let details = Some(details.into_iter().flatten().join(", ")).filter(|text| !text.is_empty());
    format!(
        "{}{count_suffix}: {}",
        quote_name(&copy.name),
        steps.into_iter().chain(details).join("; ")
    )
}

/// Unless `is_full`, omits lanes with a peak of 1 and limits used below 20%.
fn describe_concurrency(view: &RunView, is_full: bool) -> Option<String> {
    let parallel_lanes = view.lanes.iter().filter(|lane| is_full || lane.concurrency.peak > 1);
    let lanes = parallel_lanes
        .map(|lane| {
            format!("{} {} (mean {:.1})", lane.lane, lane.concurrency.peak, lane.concurrency.mean)
        })
        .join(", ");
    let used_limits = view.limits.iter().filter(|usage| is_full || usage.peak * 5 >= usage.allowed);
    let limits = used_limits
        .map(|usage| format!("; {} of {} {}", usage.peak, usage.allowed, usage.limit))
        .join("");
    (!lanes.is_empty()).then(|| lanes + &limits)
}

fn describe_capacity(view: &RunView) -> Option<String> {
    let capacity = view.capacity.as_ref()?;
    let name = capacity.name.as_ref().map_or("It".into(), quote_name);
    let waits = [
        ("start delay", view.layers.start_delay, capacity.start_delay),
        ("Spark queue", view.layers.queued, capacity.spark_queue),
    ];
    let waits = waits.into_iter().filter_map(|(wait, length, load)| {
        let load = load.filter(|_| length >= Some(MIN_REPORTED_WAIT))?;
        Some(match load.pressure == capacity.whole_run.pressure {
            true => format!("; likewise during the {wait}"),
            false => format!("; during the {wait} it {}", load.describe_load()),
        })
    });
    Some(format!("{name} {}{}", capacity.summary, waits.format("")))
}

fn describe_overlap(overlap: &WarehouseOverlap) -> String {
    let qualifier = if overlap.queries > 1 { "up to " } else { "" };
    let duration_text =
        overlap.longest.first().map(|query| format!(" of {qualifier}{}", query.seconds));
    let (query_count_text, activity) =
        (format_count(overlap.queries, "query"), quote_name(&overlap.activity));
    format!(
        "{query_count_text}{} overlapped {activity} (an overlap, not a cause)",
        duration_text.unwrap_or_default()
    )
}

fn describe_cost(view: &RunView) -> Option<String> {
    let orchestration = format_cu_seconds(view.cu_seconds.orchestration?);
    let waste = view.rounding_waste_cu_seconds.filter(|waste| waste.0 >= 0.5);
    let waste =
        waste.map_or_default(|waste| format!(" ({} of it rounding)", format_cu_seconds(waste)));
    let estimate = match view.cu_seconds.data_movement {
        Some(CuSeconds(0.0)) => format!("about {orchestration} of orchestration"),
        Some(data_movement) => {
            let is_partial = view.cost_excludes.is_some_and(CostExclusions::has_unpriced_copies);
            let qualifier = if is_partial { "at least" } else { "about" };
            let data_movement = format_cu_seconds(data_movement);
            format!(
                "{qualifier} {data_movement} of data movement{waste}, {orchestration} of orchestration"
            )
        }
        None => format!("about {orchestration} of orchestration; data movement unknown"),
    };
    let exclusions = view.cost_excludes.and_then(format_exclusions);
    Some(estimate + &exclusions.map_or_default(|exclusions| format!(". It excludes {exclusions}")))
}

fn describe_baseline(view: &RunView) -> Option<String> {
    let baseline = view.baseline.as_ref()?;
    if let Some(slower_since) = baseline.slower_since.filter(|_| baseline.from_detector) {
        return Some(format!(
            "the regression detector's median; the pipeline has been slower since {}",
            format_date(slower_since)
        ));
    }
    let period = baseline.period.map(|period| {
        format!(
            ", {}",
            [format_date(period.start), format_date(period.end)].iter().dedup().join(" to ")
        )
    });
    let slowdown_text = baseline.slower_since.map(|slower_since| {
        format!("; the pipeline has been slower since {}", format_date(slower_since))
    });
    let run_count_text = format_count(baseline.runs, "completed run");
    Some(format!(
        "the median of {run_count_text}{}{}",
        period.unwrap_or_default(),
        slowdown_text.unwrap_or_default()
    ))
}
