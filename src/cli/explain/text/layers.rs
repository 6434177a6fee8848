//! The table of layers and their baseline values. It is also the legend of the Gantt chart.

use anstyle::{Ansi256Color, Style};
use itertools::Itertools;
use strum::IntoEnumIterator;

use super::buffer::TextBuffer;
use crate::analysis::findings::CauseBasis;
use crate::cli::terminal::{Cell, DIM, Table, WARNING};
use crate::format::format_or_dash;
use crate::model::{Layer, Seconds};
use crate::query::RunView;

/// Returns the character that identifies `layer` without colour, and the ANSI colour closest to
/// that of the pages.
pub(super) fn get_symbol(layer: Layer) -> (char, Style) {
    let (symbol, colour) = match layer {
        Layer::StartDelay => ('»', 175),
        Layer::Queued => ('░', 166),
        Layer::Startup => ('▒', 178),
        Layer::Work => ('█', 32),
        Layer::Idle => ('·', 74),
        Layer::Overhead => ('─', 246),
        Layer::Unknown => ('?', 240),
    };
    (symbol, Ansi256Color(colour).on_default())
}

pub(super) fn write_layers(buffer: &mut TextBuffer, view: &RunView) {
    if view.layers.sum_known() == Seconds::ZERO {
        return;
    }
    let is_shown =
        |&layer: &Layer| layer != Layer::Unknown || view.layers.unknown > Some(Seconds::ZERO);
    let layers = Layer::iter().filter(is_shown).collect_vec();
    let build_heading = |&layer: &Layer| {
        let (symbol, style) = get_symbol(layer);
        Cell::with_style(style, format_args!("{symbol} {layer}"))
    };
    let root_cause = &view.verdict;
    let grown_layer = root_cause
        .layer
        .filter(|_| root_cause.basis == CauseBasis::Grew && root_cause.via.is_empty());
    let build_value = |&layer: &Layer| {
        let style = if grown_layer == Some(layer) { WARNING } else { Style::new() };
        Cell::with_style(style, format_or_dash(view.layers.get(layer)))
    };

    let mut table = Table::new([""; 0]).align_right(1..=layers.len());
    table.add_row([Cell::from("")].into_iter().chain(layers.iter().map(build_heading)));
    table.add_row([Cell::from("this run")].into_iter().chain(layers.iter().map(build_value)));
    if let Some(baseline) = &view.baseline {
        let baseline_values =
            layers.iter().map(|&layer| format_or_dash(baseline.layers.get(layer)));
        table.add_row(
            ["usual".into()]
                .into_iter()
                .chain(baseline_values)
                .map(|text| Cell::with_style(DIM, text)),
        );
    }
    buffer.push_blank_line();
    buffer.push_lines(table.to_string().trim_start_matches('\n'));
}
