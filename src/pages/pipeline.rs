//! The pipeline page.

use askama::Template;
use itertools::Itertools;
use jiff::Timestamp;

use super::badge::ToBadge;
use super::chart::{Legend, Percent, Scale, Strip, StripSegment, Tick, build_line_path};
use super::filters::{CountFilters, DisplayValue, TimestampFilters};
use super::layout::PageLayout;
use crate::alerting::{MeasureStatus, Regression, State};
use crate::model::{RunStatus, Seconds, Trigger};
use crate::query::overview::PipelineStatus;
use crate::query::{ActivityTrend, PipelineView, RunBar};

/// The number of runs that are visible while the table is collapsed.
const COLLAPSED_RUN_COUNT: usize = 12;
/// With fewer runs, the chart is padded on the left and the columns keep their width.
const MIN_COLUMNS: usize = 24;
const DATE_LABEL_COUNT: usize = 4;
/// Leaves space above the tallest column for its marker.
const HEADROOM_FACTOR: f64 = 1.1;

#[derive(Template)]
#[template(path = "pipeline/page.html")]
pub(super) struct PipelinePage<'a> {
    pub layout: &'a PageLayout,
    pub view: &'a PipelineView,
    pub pipeline_status: &'a PipelineStatus,
    pub before: Option<Timestamp>,
    pub now: Timestamp,
}

/// One run in the chart.
struct Column<'a> {
    bar: &'a RunBar,
    left: Percent,
    width: Percent,
    segments: Vec<StripSegment>,
    top: Percent,
    mark: Option<&'static str>,
}

impl<'a> PipelinePage<'a> {
    /// The open regressions in `Measure` order, so `duration` is first.
    fn list_open_regressions(&self) -> Vec<(&'a MeasureStatus, &'a Regression)> {
        self.pipeline_status
            .measures
            .iter()
            .filter_map(|status| Some((status, status.open.as_ref()?)))
            .collect()
    }

    fn find_latest_slow_run(&self) -> Option<&'a RunBar> {
        let mut terminal_runs =
            self.view.runs.iter().rev().filter(|bar| bar.run.status.is_terminal());
        terminal_runs.find(|bar| bar.slow || bar.grew.is_some())
    }

    /// The baseline length of a bar: start delay plus duration.
    fn compute_baseline_length(&self) -> Option<Seconds> {
        let baseline = self.view.baseline.as_ref()?;
        Some(baseline.duration_seconds? + baseline.layers.start_delay.unwrap_or_default())
    }

    fn compute_scale(&self) -> Scale {
        let lengths = self
            .view
            .runs
            .iter()
            .map(|bar| bar.layers.sum_known())
            .chain(self.compute_baseline_length());
        Scale(Scale::from_max(lengths).0.mul_f64(HEADROOM_FACTOR))
    }

    fn compute_baseline_position(&self) -> Option<Percent> {
        self.compute_baseline_length()
            .map(|baseline_length| self.compute_scale().to_percent(baseline_length))
    }

    fn build_legend(&self) -> Legend {
        Legend::from_runs(self.view.runs.iter().map(|bar| bar.layers))
    }

    fn build_strip(&self, bar: &RunBar) -> Strip {
        Strip::from_stack(self.compute_scale(), bar.layers.iter_known())
            .with_baseline(self.compute_baseline_position())
    }

    /// The left edge and the width of the column at `index`.
    fn compute_column_bounds(&self, index: usize) -> (Percent, Percent) {
        let run_count = self.view.runs.len();
        let slot_count = run_count.max(MIN_COLUMNS);
        let width = 100.0 / slot_count as f64;
        (Percent((slot_count - run_count + index) as f64 * width), Percent(width))
    }

    fn build_columns(&self) -> Vec<Column<'a>> {
        let scale = self.compute_scale();
        let build_column = |(index, bar): (usize, &'a RunBar)| {
            let (left, width) = self.compute_column_bounds(index);
            let mark = match bar.run.status {
                RunStatus::Failed => Some("×"),
                RunStatus::InProgress => Some("…"),
                _ => bar.slow.then_some("▴"),
            };
            let segments = Strip::from_stack(scale, bar.layers.iter_known()).segments;
            Column {
                bar,
                left,
                width,
                segments,
                top: scale.to_percent(bar.layers.sum_known()).to_flipped(),
                mark,
            }
        };
        self.view.runs.iter().enumerate().map(build_column).collect()
    }

    /// Ticks for the start times of a few runs, spaced to be legible on a phone.
    fn build_date_ticks(&self) -> Vec<Tick> {
        let runs = &self.view.runs;
        let starts = runs.iter().filter_map(|bar| bar.run.start).minmax().into_option();
        let is_short_period = starts.is_some_and(|(first_start, last_start)| {
            Seconds::between(first_start, last_start) < Seconds::from_days(5)
        });
        let step = runs.len().max(MIN_COLUMNS).div_ceil(DATE_LABEL_COUNT);
        let labelled_runs = runs.iter().enumerate().rev().skip((step / 2).min(runs.len() / 2));
        let build_tick = |(index, bar): (usize, &RunBar)| {
            let (left, width) = self.compute_column_bounds(index);
            let label =
                bar.run.start?.strftime(if is_short_period { "%a %H:%M" } else { "%-d %b" });
            Some(Tick { position: Percent(left.0 + width.0 / 2.0), label: label.to_string() })
        };
        labelled_runs.step_by(step).filter_map(build_tick).collect()
    }

    /// Splits the runs, newest first, into visible and collapsed rows.
    fn split_runs(&self) -> (Vec<&'a RunBar>, Vec<&'a RunBar>) {
        let mut runs = self.view.runs.iter().rev();
        (runs.by_ref().take(COLLAPSED_RUN_COUNT).collect(), runs.collect())
    }

    /// Returns the SVG path of an activity's durations and the y position of its baseline.
    fn build_trend_line(&self, trend: &ActivityTrend) -> (String, Option<Percent>) {
        let known_durations = trend.seconds.iter().flatten().copied();
        // Keeping the baseline at or below mid-height stops noise from looking like a change.
        let scale = Scale::from_max(
            known_durations
                .chain(trend.usual_seconds.map(|baseline_seconds| baseline_seconds.mul_f64(2.0))),
        );
        // All lines begin at the first run whose activities are known.
        let first_indexes = self
            .view
            .activities
            .iter()
            .map(|activity| activity.seconds.iter().position(Option::is_some));
        let times = trend.seconds.iter().skip(first_indexes.flatten().min().unwrap_or_default());
        let step = 100.0 / times.len().max(1) as f64;
        let points = times.enumerate().map(|(index, &seconds)| {
            Some((Percent((index as f64 + 0.5) * step), scale.to_percent(seconds?)))
        });
        (
            build_line_path(points),
            trend
                .usual_seconds
                .map(|baseline_seconds| scale.to_percent(baseline_seconds).to_flipped()),
        )
    }
}
