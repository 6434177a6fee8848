//! The Gantt chart of a run.

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use super::bars::{Bar, build_bars};
use super::rows::{GanttRow, build_rows};
use super::select_largest;
use crate::analysis::breakdown::ActivityState;
use crate::analysis::findings::{ActivityEntry, RunAnalysis};
use crate::model::{Layer, Seconds};

const MAX_ROWS: usize = 150;
const MAX_OVERVIEW_BARS: usize = 240;
const MAX_IDLE_GAPS: usize = 20;

/// The activities of a run on a time axis. Offsets are relative to `start`.
#[derive(Clone, Debug, Serialize)]
pub struct Gantt {
    /// The start of the axis: the scheduled time if known, otherwise the run's start.
    pub start: Timestamp,
    /// The length of the axis.
    pub seconds: Seconds,
    /// The layers of the entire run.
    pub overview: Vec<Bar>,
    /// The longest idle intervals, in time order.
    pub idle_gaps: Vec<Bar>,
    /// The top-level activities, sorted by start time.
    pub rows: Vec<GanttRow>,
    /// The number of short activities off the critical path that exceed `MAX_ROWS`.
    pub omitted_rows: usize,
}

impl Gantt {
    pub(super) fn new(analysis: &RunAnalysis) -> Option<Self> {
        let timeline = analysis.timeline;
        let iter_extents = || {
            [analysis.get_delay_interval(), timeline.window, timeline.span].into_iter().flatten()
        };
        let start = iter_extents().map(|extent| extent.start).min()?;
        let end = iter_extents().map(|extent| extent.end).max()?;

        let delay =
            analysis.get_delay_interval().filter(|delay| delay.start < delay.end).map(|delay| {
                Bar {
                    layer: Layer::StartDelay,
                    offset_seconds: Seconds::between(start, delay.start),
                    seconds: delay.duration(),
                }
            });
        let iter_segments = || timeline.profile.segments().iter().copied();
        let idle_segments =
            iter_segments().filter(|segment| segment.state == ActivityState::Idle).collect();
        let idle_segments =
            select_largest(idle_segments, MAX_IDLE_GAPS, |gap| gap.interval.duration());

        let compute_priority = |entry: &ActivityEntry| {
            (
                entry.group.kind().is_container(),
                entry.critical_path_time.unwrap_or_default() + entry.totals.wall,
            )
        };
        let selected_entries =
            select_largest(analysis.iter_entries().collect(), MAX_ROWS, compute_priority);
        Some(Self {
            start,
            seconds: Seconds::between(start, end),
            overview: delay
                .into_iter()
                .chain(build_bars(iter_segments(), start, MAX_OVERVIEW_BARS))
                .collect(),
            idle_gaps: build_bars(idle_segments, start, MAX_IDLE_GAPS),
            rows: build_rows(analysis, &selected_entries, start),
            omitted_rows: analysis.summary.activities.len() - selected_entries.len(),
        })
    }

    /// Returns every row with its depth, in pre-order.
    pub fn flatten_rows(&self) -> Vec<(usize, &GanttRow)> {
        let mut pending_rows = self.rows.iter().rev().map(|row| (0, row)).collect_vec();
        let mut rows = Vec::new();
        while let Some((depth, row)) = pending_rows.pop() {
            rows.push((depth, row));
            pending_rows.extend(row.members.iter().rev().map(|member| (depth + 1, member)));
        }
        rows
    }
}
