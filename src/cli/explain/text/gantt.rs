//! The Gantt chart as text.

use std::cmp::Reverse;
use std::ops::Range;

use anstyle::Style;
use itertools::Itertools;
use unicode_width::UnicodeWidthStr;

use super::buffer::{TextBuffer, fit_to_width};
use super::layers::get_symbol;
use crate::cli::terminal::{DIM, ERROR, WARNING, apply_style};
use crate::format::{format_count, format_number};
use crate::model::{Layer, Seconds};
use crate::query::RunView;
use crate::query::run::{Bar, ExecutionView, Gantt, GanttRow, LoopView, rasterize_bars};

/// The number of rows that fit on one screen.
const MAX_ROWS: usize = 12;
const CRITICAL_PATH_LABEL: &str = "critical path";
const VALUE_WIDTH: usize = 8;
const MAX_INDENT_DEPTH: usize = 4;

/// One line of the chart.
struct ChartLine<'a> {
    is_critical: bool,
    label: String,
    style: Style,
    bars: &'a [Bar],
    seconds: Seconds,
    baseline_seconds: Option<Seconds>,
    /// Printed below the line.
    caption: Option<String>,
}

pub(super) fn write_gantt(buffer: &mut TextBuffer, view: &RunView, is_full: bool) {
    let Some(gantt) = view.gantt.as_ref().filter(|gantt| !gantt.rows.is_empty()) else { return };
    let rows = gantt.flatten_rows();
    let selected_rows = if is_full { rows.clone() } else { select_rows(&rows, view) };
    let omitted_count = gantt.omitted_rows + rows.len() - selected_rows.len();

    let total_line = ChartLine {
        baseline_seconds: view.baseline.as_ref().and_then(|baseline| baseline.duration_seconds),
        ..ChartLine::new(
            "whole run".into(),
            &gantt.overview,
            view.duration_seconds.unwrap_or(gantt.seconds),
        )
    };
    let mut lines = vec![total_line];
    for (depth, row) in selected_rows {
        let indent = "  ".repeat(depth.min(MAX_INDENT_DEPTH));
        lines.push(ChartLine::from_row(row, &indent));
        if is_full || row.executions == row.retries + 1 && (1..MAX_ROWS / 3).contains(&row.retries)
        {
            lines.extend(
                row.attempts.iter().map(|attempt| ChartLine::from_attempt(attempt, &indent)),
            );
        }
        for iteration in
            row.loop_view.iter().filter(|_| is_full).flat_map(|loop_view| &loop_view.slowest)
        {
            let label = format!("{indent}  iteration {}", format_number(iteration.number));
            lines.push(ChartLine {
                style: DIM,
                ..ChartLine::new(label, &iteration.bars, iteration.seconds)
            });
        }
    }

    let has_baseline = lines.iter().any(|line| line.baseline_seconds.is_some());
    let max_label_width = lines.iter().map(|line| line.label.width()).max().unwrap_or(0);
    let label_width = max_label_width.clamp(CRITICAL_PATH_LABEL.len(), buffer.width * 3 / 10);
    let column_count =
        buffer.width - label_width - 3 - VALUE_WIDTH * (1 + usize::from(has_baseline));
    let axis = compute_axis(gantt);
    let baseline_heading =
        if has_baseline { format!("{:>VALUE_WIDTH$}", "usual") } else { String::new() };
    buffer.push_blank_line();
    buffer.push_lines(apply_style(
        DIM,
        format_args!(
            "* {} {}{:>VALUE_WIDTH$}{baseline_heading}",
            fit_to_width(CRITICAL_PATH_LABEL, label_width),
            format_axis(gantt, &axis, column_count),
            "took"
        ),
    ));
    for line in lines {
        buffer.push_lines(format_args!(
            "{} {} {}{}{}",
            if line.is_critical { '*' } else { ' ' },
            apply_style(line.style, fit_to_width(&line.label, label_width)),
            draw_bars(line.bars, axis.clone(), column_count),
            apply_style(line.style, format_args!("{:>VALUE_WIDTH$}", line.seconds)),
            line.baseline_seconds.map_or_default(|baseline_seconds| apply_style(
                DIM,
                format_args!("{baseline_seconds:>VALUE_WIDTH$}")
            )),
        ));
        if let Some(caption) = line.caption {
            buffer.push_labelled_text("", label_width + 3, DIM, &caption);
        }
    }
    if omitted_count > 0 {
        let hint = if is_full { "" } else { "; --full shows more" };
        buffer.push_labelled_text(
            "",
            2,
            DIM,
            &format!("and {}{hint}", format_count(omitted_count, "shorter activity")),
        );
    }
}

/// Selects about `MAX_ROWS` rows by priority, with their ancestors, in their original order.
fn select_rows<'a>(rows: &[(usize, &'a GanttRow)], view: &RunView) -> Vec<(usize, &'a GanttRow)> {
    let cause_name = view.verdict.via.first().or(view.verdict.activity.as_ref());
    let ranked_rows = rows.iter().enumerate().sorted_by_key(|(_, (_, row))| {
        let weight = row.seconds.mul_f64(if row.critical { 2.0 } else { 1.0 });
        Reverse((
            cause_name == Some(&row.name),
            row.failed > 0,
            row.growth_seconds.is_some(),
            weight,
        ))
    });
    let mut is_selected = vec![false; rows.len()];
    for (index, &(depth, _)) in ranked_rows {
        if is_selected.iter().filter(|&&is_selected| is_selected).count() >= MAX_ROWS {
            break;
        }
        for level in 0..=depth {
            let ancestor = rows[..=index].iter().rposition(|&(depth, _)| depth == level);
            ancestor.into_iter().for_each(|ancestor| is_selected[ancestor] = true);
        }
    }
    rows.iter()
        .zip(is_selected)
        .filter_map(|(&row, is_selected)| is_selected.then_some(row))
        .collect()
}

impl<'a> ChartLine<'a> {
    fn new(label: String, bars: &'a [Bar], seconds: Seconds) -> Self {
        Self {
            is_critical: false,
            label,
            style: Style::new(),
            bars,
            seconds,
            baseline_seconds: None,
            caption: None,
        }
    }

    fn from_row(row: &'a GanttRow, indent: &str) -> Self {
        let suffix = match row.executions - row.retries {
            1 => String::new(),
            execution_count => format!(" ×{}", format_number(execution_count)),
        };
        let (state, style) = match row {
            GanttRow { failed: 1.., .. } => (" (failed)", ERROR),
            GanttRow { active: 1.., .. } => (" (running)", Style::new()),
            GanttRow { growth_seconds: Some(_), .. } => ("", WARNING),
            _ => ("", Style::new()),
        };
        Self {
            is_critical: row.critical,
            style,
            baseline_seconds: row.usual_seconds,
            caption: row.loop_view.as_ref().map(describe_loop),
            ..Self::new(format!("{indent}{}{suffix}{state}", row.name), &row.bars, row.seconds)
        }
    }

    fn from_attempt(attempt: &'a ExecutionView, indent: &str) -> Self {
        let wait = attempt.wait_seconds.map_or_default(|wait| format!(", after {wait}"));
        let label = format!("{indent}  attempt {}{wait}", attempt.attempt);
        Self { style: DIM, ..Self::new(label, &attempt.bars, attempt.seconds) }
    }
}

fn describe_loop(loop_view: &LoopView) -> String {
    let concurrency_text = loop_view.parallelism.map(|parallelism| match parallelism.peak {
        1 => "one at a time".into(),
        peak => format!("{:.1} at a time, {peak} at most", parallelism.mean),
    });
    let slowest_text = loop_view.slowest.first().zip(loop_view.median_seconds);
    let slowest_text = slowest_text
        .map(|(iteration, median)| format!("median {median}, slowest {}", iteration.seconds));
    [concurrency_text, slowest_text].into_iter().flatten().join("; ")
}

/// The range of offsets to draw. A long start delay would compress the activities, so it takes at
/// most half of the axis.
fn compute_axis(gantt: &Gantt) -> Range<Seconds> {
    let delay = gantt.overview.first().filter(|bar| bar.layer == Layer::StartDelay);
    let delay = delay.map_or_default(|bar| bar.end());
    delay - (gantt.seconds - delay)..gantt.seconds
}

/// Formats the times of day at the start, middle and end of `axis`.
fn format_axis(gantt: &Gantt, axis: &Range<Seconds>, column_count: usize) -> String {
    let length = axis.end - axis.start;
    let format = if length < Seconds::from_minutes(30) { "%H:%M:%S" } else { "%H:%M" };
    let format_time =
        |share| (gantt.start + axis.start + length.mul_f64(share)).strftime(format).to_string();
    let (start_label, middle_label, end_label) =
        (format_time(0.0), format_time(0.5), format_time(1.0));
    let middle_width = column_count - start_label.len() - end_label.len();
    format!("{start_label}{middle_label:^middle_width$}{end_label}")
}

fn draw_bars(bars: &[Bar], axis: Range<Seconds>, column_count: usize) -> String {
    let runs = rasterize_bars(bars, axis, column_count).into_iter().dedup_with_count();
    runs.map(|(length, layer)| match layer.map(get_symbol) {
        Some((symbol, style)) => apply_style(style, symbol.to_string().repeat(length)),
        None => " ".repeat(length),
    })
    .collect()
}
