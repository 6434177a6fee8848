//! Chart geometry. Positions are percentages, so a chart fits any width while its text and patterns
//! keep their size.

use std::fmt;

use askama::Template;
use askama::filters::HtmlSafe;
use jiff::Timestamp;
use strum::IntoEnumIterator;

use crate::format::get_layer_name;
use crate::model::{Layer, Layers, Seconds};
use crate::query::run::Bar;

/// The minimum width of a segment in percent, so that short activities stay visible.
const MIN_SEGMENT_WIDTH: f64 = 0.15;
/// A narrower segment is hard to hover over, so its tooltip is omitted to reduce the page size.
const MIN_TOOLTIP_WIDTH: f64 = 1.0;
/// A label beyond this position would be clipped on a phone.
const MAX_LABEL_POSITION: Percent = Percent(89.0);
const MAX_TICKS: f64 = 6.0;
const MINUTE: u64 = 60;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// A position or a length on a chart, from 0 to 100.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) struct Percent(pub f64);

impl Percent {
    /// The position measured from the opposite edge. The SVG y axis points down.
    pub fn to_flipped(self) -> Self {
        Self(100.0 - self.0)
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2}%", self.0)
    }
}

/// An axis of this length.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scale(pub Seconds);

/// A labelled position on an axis.
#[derive(Debug, PartialEq)]
pub(super) struct Tick {
    pub position: Percent,
    pub label: String,
}

impl Scale {
    /// The shortest axis that contains all of `lengths`.
    pub fn from_max(lengths: impl IntoIterator<Item = Seconds>) -> Self {
        Self(lengths.into_iter().max().unwrap_or_default())
    }

    pub fn to_percent(self, offset: Seconds) -> Percent {
        Percent(offset.divide_by(self.0).unwrap_or_default().min(1.0) * 100.0)
    }

    /// Ticks at round durations, starting at zero.
    pub fn build_duration_ticks(self) -> Vec<Tick> {
        let step = self.compute_step();
        let (unit, name) = [(DAY, "d"), (HOUR, "h"), (MINUTE, "m")]
            .into_iter()
            .find(|&(unit, _)| step >= unit)
            .unwrap_or((1, "s"));
        self.build_ticks(0, |offset| format!("{}{name}", offset / unit))
    }

    /// Ticks at round times of day, on an axis that begins at `start`.
    pub fn build_time_ticks(self, start: Timestamp) -> Vec<Tick> {
        let (format, step) = match self.compute_step() {
            step @ ..MINUTE => ("%H:%M:%S", step),
            step @ MINUTE..DAY => ("%H:%M", step),
            step => ("%-d %b", step),
        };
        let first_offset = (-start.as_second()).rem_euclid(step.cast_signed()).unsigned_abs();
        let format_label = |offset| (start + Seconds::new(offset)).strftime(format).to_string();
        self.build_ticks(first_offset, format_label)
            .into_iter()
            .filter(|tick| tick.position < MAX_LABEL_POSITION)
            .collect()
    }

    fn build_ticks(self, first_offset: u64, format_label: impl Fn(u64) -> String) -> Vec<Tick> {
        let step = self.compute_step();
        let offsets = (0..).map(|index| first_offset + index * step);
        (offsets.take_while(|&offset| Seconds::new(offset) < self.0))
            .map(|offset| Tick {
                position: self.to_percent(Seconds::new(offset)),
                label: format_label(offset),
            })
            .collect()
    }

    /// The seconds between ticks.
    fn compute_step(self) -> u64 {
        let min_step = (self.0.as_f64() / MAX_TICKS).ceil() as u64;
        let divisors = [1, 2, 5, 10, 15, 30];
        let candidates = divisors.into_iter().chain(divisors.map(|minutes| minutes * MINUTE));
        let mut candidates = candidates.chain([1, 2, 3, 6, 12].map(|hours| hours * HOUR));
        candidates.find(|&step| step >= min_step).unwrap_or(min_step.next_multiple_of(DAY))
    }
}

/// A category of time in a chart: its CSS class and its legend label.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fill {
    pub class: &'static str,
    pub name: &'static str,
}

impl From<Layer> for Fill {
    fn from(layer: Layer) -> Self {
        Self { class: layer.into(), name: get_layer_name(layer) }
    }
}

impl Fill {
    pub fn to_swatch(self) -> Swatch {
        Swatch(self.class)
    }
}

/// A legend swatch. The field is its CSS class.
#[derive(Template)]
#[template(
    source = r#"<svg class="swatch" aria-hidden="true"><rect class="{{ self.0 }}" width="100%" height="100%"/></svg>"#,
    ext = "html"
)]
pub(super) struct Swatch(&'static str);

impl HtmlSafe for Swatch {}

#[derive(Template)]
#[template(path = "legend.html")]
pub(super) struct Legend(pub Vec<Fill>);

impl HtmlSafe for Legend {}

impl Legend {
    /// The legend of the layers that are non-zero in any of `runs`.
    pub fn from_runs(runs: impl Iterator<Item = Layers> + Clone) -> Self {
        let is_used =
            |&layer: &Layer| runs.clone().any(|layers| layers.get(layer) > Some(Seconds::ZERO));
        Self(Layer::iter().filter(is_used).map(Fill::from).collect())
    }
}

/// One segment of a [`Strip`].
#[derive(Clone, Copy, Debug)]
pub(super) struct StripSegment {
    pub fill: Fill,
    pub seconds: Seconds,
    pub start: Percent,
    pub length: Percent,
}

impl StripSegment {
    fn new(scale: Scale, fill: Fill, offset: Seconds, seconds: Seconds) -> Self {
        let length = scale.to_percent(seconds).0.max(MIN_SEGMENT_WIDTH);
        let start = Percent(scale.to_percent(offset).0.min(100.0 - length));
        Self { fill, seconds, start, length: Percent(length) }
    }

    /// The position of the upper edge on a vertical axis.
    pub fn compute_top(&self) -> Percent {
        Percent(self.start.0 + self.length.0).to_flipped()
    }

    pub fn has_tooltip(&self) -> bool {
        self.length.0 >= MIN_TOOLTIP_WIDTH
    }
}

/// A horizontal bar of segments.
#[derive(Template)]
#[template(path = "strip.html")]
pub(super) struct Strip {
    pub segments: Vec<StripSegment>,
    baseline_position: Option<Percent>,
}

impl HtmlSafe for Strip {}

impl Strip {
    /// Draws each bar at its offset.
    pub fn from_bars(scale: Scale, bars: &[Bar]) -> Self {
        let build_segment =
            |bar: &Bar| StripSegment::new(scale, bar.layer.into(), bar.offset_seconds, bar.seconds);
        Self { segments: bars.iter().map(build_segment).collect(), baseline_position: None }
    }

    /// Draws `parts` end to end.
    pub fn from_stack<P: Into<Fill>>(
        scale: Scale,
        parts: impl IntoIterator<Item = (P, Seconds)>,
    ) -> Self {
        let parts = parts.into_iter().filter(|&(_, seconds)| seconds > Seconds::ZERO);
        let segments = parts.scan(Seconds::ZERO, |offset, (fill, seconds)| {
            let segment = StripSegment::new(scale, fill.into(), *offset, seconds);
            *offset += seconds;
            Some(segment)
        });
        Self { segments: segments.collect(), baseline_position: None }
    }

    /// Adds a marker at `baseline_position`.
    pub fn with_baseline(self, baseline_position: Option<Percent>) -> Self {
        Self { baseline_position, ..self }
    }
}

/// Builds an SVG path through `points` in a 100 by 100 view box, with a gap at each `None`.
pub(super) fn build_line_path(
    points: impl IntoIterator<Item = Option<(Percent, Percent)>>,
) -> String {
    let mut is_connected = false;
    let steps = points.into_iter().filter_map(|point| {
        let was_connected = std::mem::replace(&mut is_connected, point.is_some());
        let (x, y) = point.map(|(x, y)| (x.0, y.to_flipped().0))?;
        // With round caps, `h0` draws a point that has no neighbour as a dot.
        Some(if was_connected { format!("L{x:.1} {y:.0}") } else { format!("M{x:.1} {y:.0}h0") })
    });
    steps.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn collect_labels(ticks: Vec<Tick>) -> Vec<String> {
        ticks.into_iter().map(|tick| tick.label).collect()
    }

    #[test]
    fn ticks_are_aligned_to_round_times() {
        let start = "2027-01-04T05:10:00Z".parse().unwrap();
        let ticks = Scale(Seconds::from_minutes(100)).build_time_ticks(start);
        assert_eq!(ticks[0].position, Percent(20.0));
        assert_eq!(collect_labels(ticks), ["05:30", "06:00", "06:30"]);
        assert_eq!(
            collect_labels(Scale(Seconds::from_minutes(50)).build_duration_ticks())[..2],
            ["0m", "10m"]
        );
    }

    #[test]
    fn tick_count_is_bounded_for_extreme_axis_lengths() {
        assert_eq!(Scale(Seconds::ZERO).build_duration_ticks(), []);
        assert!(Scale(Seconds::from(1e300)).build_time_ticks(Timestamp::MIN).len() <= 7);
    }

    #[test]
    fn line_path_has_gap_at_unknown_point() {
        let build_point = |x, y| Some((Percent(x), Percent(y)));
        let path = build_line_path([
            build_point(0.0, 0.0),
            build_point(10.0, 50.0),
            None,
            build_point(30.0, 100.0),
        ]);
        assert_eq!(path, "M0.0 100h0L10.0 50M30.0 0h0");
    }
}
