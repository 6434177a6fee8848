//! The Gantt chart of the run page.

use askama::Template;
use askama::filters::HtmlSafe;
use itertools::Itertools;

use crate::analysis::findings::CauseBasis;
use crate::format::format_exclusions;
use crate::model::{RunId, Seconds};
use crate::pages::badge::ToBadge;
use crate::pages::chart::{Legend, Scale, Strip};
use crate::pages::filters::{CountFilters, DisplayValue, TimestampFilters};
use crate::query::RunView;
use crate::query::run::{Bar, Gantt, GanttRow};

/// In a chart with at most this many rows, all loops are expanded.
const MAX_EXPANDED_ROWS: usize = 30;
/// A longer critical path is shown as its first and last steps.
const MAX_PATH_STEPS: usize = 40;

#[derive(Clone, Copy, Template)]
#[template(path = "run/gantt.html")]
pub(super) struct Timeline<'a> {
    view: &'a RunView,
    gantt: &'a Gantt,
    scale: Scale,
    is_short: bool,
}

impl HtmlSafe for Timeline<'_> {}

impl<'a> Timeline<'a> {
    pub fn new(view: &'a RunView) -> Option<Self> {
        let gantt = view.gantt.as_ref().filter(|gantt| !gantt.rows.is_empty())?;
        let is_short = gantt.flatten_rows().len() <= MAX_EXPANDED_ROWS;
        Some(Self { view, gantt, scale: Scale(gantt.seconds), is_short })
    }

    fn build_strip(&self, bars: &[Bar]) -> Strip {
        Strip::from_bars(self.scale, bars)
    }

    fn build_legend(&self) -> Legend {
        let rows = self.gantt.flatten_rows().into_iter().flat_map(|(_, row)| &row.bars);
        let used_layers = rows.chain(&self.gantt.overview).map(|bar| bar.layer).unique().sorted();
        Legend(used_layers.map(Into::into).collect())
    }

    fn build_row(&self, row: &'a GanttRow) -> TimelineRow<'a> {
        TimelineRow { timeline: *self, row }
    }

    fn format_offset(&self, offset: &Seconds) -> String {
        (self.gantt.start + *offset).format_time()
    }

    /// The names on the critical path, with consecutive repeats merged.
    fn list_path_steps(&self) -> Vec<String> {
        let names = self.view.critical_path.iter().map(|step| &step.name).dedup_with_count();
        let steps = names.map(|(repeat_count, name)| match repeat_count {
            1 => name.clone(),
            _ => format!("{name} ×{}", repeat_count.to_text()),
        });
        let mut steps = steps.collect_vec();
        if steps.len() > MAX_PATH_STEPS {
            steps.splice(MAX_PATH_STEPS / 2..steps.len() - MAX_PATH_STEPS / 2, ["…".into()]);
        }
        steps
    }
}

/// The row of one activity name. It expands to show executions and members.
#[derive(Template)]
#[template(path = "run/row.html")]
struct TimelineRow<'a> {
    timeline: Timeline<'a>,
    row: &'a GanttRow,
}

impl HtmlSafe for TimelineRow<'_> {}

impl TimelineRow<'_> {
    fn is_root_cause(&self) -> bool {
        self.is_cause_row(self.row)
    }

    fn is_cause_row(&self, row: &GanttRow) -> bool {
        let root_cause = &self.timeline.view.verdict;
        let name = root_cause.via.first().or(root_cause.activity.as_ref());
        root_cause.basis == CauseBasis::Grew && name == Some(&row.name)
    }

    fn contains_cause_row(&self, row: &GanttRow) -> bool {
        row.members
            .iter()
            .any(|member| self.is_cause_row(member) || self.contains_cause_row(member))
    }

    fn is_open(&self) -> bool {
        let Self { timeline, row } = self;
        self.is_root_cause()
            || self.contains_cause_row(row)
            || row.failed > 0
            || (!row.members.is_empty() && (timeline.is_short || row.critical))
    }

    fn format_details(&self) -> String {
        let row = self.row;
        let format_time = |name, time: Option<Seconds>| {
            time.filter(|&time| time > Seconds::ZERO).map(|time| format!("{name} {time}"))
        };
        let loop_view = row.loop_view.as_ref();
        let details = [
            Some(format!(
                "{} from {}",
                row.activity_type,
                self.timeline.format_offset(&row.offset_seconds)
            )),
            loop_view.map(|view| view.iterations.format_count("iteration")),
            loop_view
                .and_then(|view| view.parallelism)
                .map(|parallelism| format!("up to {} concurrently", parallelism.peak)),
            loop_view.and_then(|view| format_time("median", view.median_seconds)),
            format_time("usually", row.usual_seconds),
            format_time("queued", row.queued_seconds),
            format_time("start-up", row.startup_seconds),
            (row.retries > 0).then(|| row.retries.format_count("retry")),
            row.cu_seconds.map(|cost| cost.to_text()),
            row.cost_excludes
                .and_then(format_exclusions)
                .map(|text| format!("cost excludes {text}")),
        ];
        details.into_iter().flatten().join(" · ")
    }

    /// The IDs of this activity's child runs that the page shows.
    fn list_child_runs(&self) -> Vec<RunId> {
        let children =
            self.timeline.view.children.iter().filter(|child| child.activity == self.row.name);
        children.filter_map(|child| child.run.id).collect()
    }
}
