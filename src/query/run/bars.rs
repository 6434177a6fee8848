//! Layer intervals positioned on the axis of a Gantt chart.

use std::ops::Range;

use jiff::Timestamp;
use serde::Serialize;
use strum::IntoEnumIterator;

use crate::analysis::breakdown::Segment;
use crate::model::{Layer, Seconds};

/// A contiguous interval of one layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Bar {
    pub layer: Layer,
    /// The start, relative to the start of the axis.
    pub offset_seconds: Seconds,
    pub seconds: Seconds,
}

impl Bar {
    /// The end, relative to the start of the axis.
    pub fn end(self) -> Seconds {
        self.offset_seconds + self.seconds
    }
}

/// Converts sorted `segments` to at most `max_bars` bars on an axis that starts at `origin`. More
/// segments than that are downsampled, so durations must not be computed from bars.
pub(super) fn build_bars(
    segments: impl IntoIterator<Item = Segment>,
    origin: Timestamp,
    max_bars: usize,
) -> Vec<Bar> {
    let exact_bars = merge_adjacent(segments.into_iter().map(|Segment { interval, state }| Bar {
        layer: state.layer(),
        offset_seconds: Seconds::between(origin, interval.start),
        seconds: interval.duration(),
    }));
    let (Some(first_bar), Some(last_bar), true) =
        (exact_bars.first(), exact_bars.last(), exact_bars.len() > max_bars)
    else {
        return exact_bars;
    };
    let (start, length) = (first_bar.offset_seconds, last_bar.end() - first_bar.offset_seconds);
    let compute_cell_start = |cell: usize| start + length.mul_f64(cell as f64 / max_bars as f64);
    let cell_layers =
        rasterize_bars(&exact_bars, start..last_bar.end(), max_bars).into_iter().enumerate();
    merge_adjacent(cell_layers.filter_map(|(cell, layer)| {
        Some(Bar {
            layer: layer?,
            offset_seconds: compute_cell_start(cell),
            seconds: compute_cell_start(cell + 1) - compute_cell_start(cell),
        })
    }))
}

fn merge_adjacent(bars: impl Iterator<Item = Bar>) -> Vec<Bar> {
    let mut merged_bars: Vec<Bar> = Vec::new();
    for bar in bars {
        match merged_bars.last_mut() {
            Some(last_bar)
                if last_bar.layer == bar.layer && last_bar.end() == bar.offset_seconds =>
            {
                last_bar.seconds += bar.seconds;
            }
            _ => merged_bars.push(bar),
        }
    }
    merged_bars
}

/// Divides `axis` into `cell_count` equal cells and returns the dominant layer of each. A cell is
/// `None` only if no bar overlaps it, so short activities stay visible.
pub fn rasterize_bars(bars: &[Bar], axis: Range<Seconds>, cell_count: usize) -> Vec<Option<Layer>> {
    let scale = cell_count as f64 / (axis.end - axis.start).as_f64();
    let to_position =
        |offset: Seconds| ((offset - axis.start).as_f64() * scale).min(cell_count as f64);
    let mut coverage = vec![[0.0; Layer::Unknown as usize + 1]; cell_count];
    for bar in bars {
        let (start, end) = (to_position(bar.offset_seconds), to_position(bar.end()));
        let overlapping_cells =
            coverage.iter_mut().enumerate().take(end.ceil() as usize).skip(start as usize);
        for (cell, layer_coverage) in overlapping_cells {
            layer_coverage[bar.layer as usize] +=
                end.min(cell as f64 + 1.0) - start.max(cell as f64);
        }
    }
    let find_dominant_layer = |layer_coverage: [f64; _]| {
        let present_layers = Layer::iter().zip(layer_coverage).filter(|&(_, share)| share > 1e-9);
        present_layers.max_by(|a, b| a.1.total_cmp(&b.1)).map(|(layer, _)| layer)
    };
    coverage.into_iter().map(find_dominant_layer).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rasterize_bars_selects_dominant_layer_of_partly_covered_cells() {
        let build_bar = |layer, offset, seconds| Bar {
            layer,
            offset_seconds: Seconds::new(offset),
            seconds: Seconds::new(seconds),
        };
        let bars = [
            build_bar(Layer::Queued, 0, 13),
            build_bar(Layer::Work, 13, 7),
            build_bar(Layer::Idle, 38, 1),
        ];
        assert_eq!(
            rasterize_bars(&bars, Seconds::ZERO..Seconds::new(40), 4),
            [Some(Layer::Queued), Some(Layer::Work), None, Some(Layer::Idle)]
        );
        assert_eq!(rasterize_bars(&bars, Seconds::ZERO..Seconds::ZERO, 1).len(), 1);
    }
}
