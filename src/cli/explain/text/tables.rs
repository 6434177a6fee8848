//! The tables that `--full` adds: the critical path, sessions, copies and overlapping queries.

use anstyle::Style;
use itertools::Itertools;
use strum::IntoEnumIterator;

use super::buffer::{TextBuffer, truncate_middle};
use crate::cli::terminal::{BOLD, DIM, Table};
use crate::format::{
    format_copy_cost, format_count, format_number, format_or_dash, format_percent, format_rounded,
    format_utc_time, quote_name,
};
use crate::model::SparkPhase;
use crate::query::RunView;
use crate::query::run::{CopyView, SessionView, WarehouseOverlap};

const NAME_WIDTH: usize = 24;
const MAX_PATH_STEPS: usize = 40;

pub(super) fn write_tables(buffer: &mut TextBuffer, view: &RunView) {
    write_critical_path(buffer, view);
    let sessions = view.spark.iter().flat_map(|spark| &spark.sessions).collect_vec();
    if !sessions.is_empty() {
        write_sessions(buffer, &sessions);
    }
    if !view.copies.is_empty() {
        write_copies(buffer, &view.copies);
    }
    view.warehouse.iter().for_each(|overlap| write_overlap(buffer, overlap));
}

fn write_critical_path(buffer: &mut TextBuffer, view: &RunView) {
    let names = view.critical_path.iter().map(|step| &step.name).dedup_with_count();
    let steps = names.map(|(repeat_count, name)| match repeat_count {
        1 => name.clone(),
        _ => format!("{name} ×{}", format_number(repeat_count)),
    });
    let mut steps = steps.collect_vec();
    if steps.len() > MAX_PATH_STEPS {
        steps.splice(MAX_PATH_STEPS / 2..steps.len() - MAX_PATH_STEPS / 2, ["…".into()]);
    }
    if !steps.is_empty() {
        buffer.push_blank_line();
        buffer.push_paragraph(BOLD, "Critical path");
        buffer.push_paragraph(Style::new(), &steps.join(" → "));
    }
}

fn write_sessions(buffer: &mut TextBuffer, sessions: &[&SessionView]) {
    let phases = SparkPhase::iter().map(<&str>::from);
    let headings = ["Spark session of"].into_iter().chain(phases).chain(["remainder", "cores"]);
    let mut table = Table::new(headings).align_right(1..=8);
    for session in sessions {
        let times =
            session.phases.iter().map(|time| time.seconds).chain([session.remainder_seconds]);
        let values = times
            .map(format_or_dash)
            .chain([format_or_dash(session.core_efficiency.map(format_percent))]);
        table.add_row([truncate_middle(&session.activity, NAME_WIDTH)].into_iter().chain(values));
    }
    buffer.push_blank_line();
    buffer.push_lines(table);
    for session in sessions {
        let gaps = session.gaps.iter().map(|gap| gap.duration()).join(", ");
        let shared_uses = session.shared_uses.iter().map(|shared_use| {
            format!(
                "{} {} of {}",
                quote_name(&shared_use.activity),
                format_or_dash(shared_use.jobs_seconds),
                shared_use.seconds
            )
        });
        let lists =
            [("gaps between jobs", gaps), ("time in jobs", shared_uses.format(", ").to_string())];
        let lists = lists.into_iter().filter(|(_, list)| !list.is_empty());
        let notes = (session.notes.iter().map(ToString::to_string))
            .chain(lists.map(|(label, list)| format!("{label} {list}")))
            .join("; ");
        if !notes.is_empty() {
            buffer.push_labelled_text(
                "  -",
                4,
                DIM,
                &format!("{}: {notes}", quote_name(&session.activity)),
            );
        }
    }
}

fn write_copies(buffer: &mut TextBuffer, copies: &[CopyView]) {
    let steps = ["queue", "pre_copy_script", "first_byte", "transfer", "(list", "read", "write)"];
    let mut step_table = Table::new(["Copy steps"].into_iter().chain(steps)).align_right(1..=7);
    let volumes = ["units", "parallel", "connections", "rows", "bytes read", "KB/s", "CU-s"];
    let mut volume_table =
        Table::new(["Copy volumes"].into_iter().chain(volumes)).align_right(1..=7);
    for copy in copies {
        let name = match copy.executions {
            1 => truncate_middle(&copy.name, NAME_WIDTH),
            execution_count => truncate_middle(
                &format!("{} ×{}", copy.name, format_number(execution_count)),
                NAME_WIDTH,
            ),
        };
        let steps = [
            copy.queue_seconds,
            copy.pre_copy_script_seconds,
            copy.first_byte_seconds,
            copy.transfer_seconds,
            copy.listing_seconds,
            copy.reading_seconds,
            copy.writing_seconds,
        ];
        step_table.add_row([name.clone()].into_iter().chain(steps.map(format_or_dash)));
        volume_table.add_row([
            name,
            format_or_dash(copy.units),
            format_or_dash(copy.parallel_copies),
            format!(
                "{} → {}",
                format_or_dash(copy.source_connections),
                format_or_dash(copy.sink_connections)
            ),
            format_or_dash(copy.rows.map(format_number)),
            format_or_dash(copy.bytes_read.map(format_number)),
            format_or_dash(copy.kilobytes_per_second.map(format_rounded)),
            format_or_dash(
                copy.cu_seconds
                    .map(|cost| format_copy_cost(format_rounded(cost.0), copy.cost_excludes)),
            ),
        ]);
    }
    for table in [step_table, volume_table] {
        buffer.push_blank_line();
        buffer.push_lines(table);
    }
}

fn write_overlap(buffer: &mut TextBuffer, overlap: &WarehouseOverlap) {
    buffer.push_blank_line();
    let (query_count_text, activity) =
        (format_count(overlap.queries, "Warehouse query"), quote_name(&overlap.activity));
    buffer.push_paragraph(
        BOLD,
        &format!("{query_count_text} overlapped {activity} (an overlap, not a cause)"),
    );
    let mut table =
        Table::new(["statement", "warehouse", "started", "took", "status"]).align_right([3]);
    for query in &overlap.longest {
        table.add_row([
            truncate_middle(&query.operation, 36),
            truncate_middle(&query.warehouse, NAME_WIDTH),
            format_utc_time(query.start),
            query.seconds.to_string(),
            query.status.to_string(),
        ]);
    }
    buffer.push_lines(table);
}
