//! The overview page.

use askama::Template;
use itertools::Itertools;
use jiff::Timestamp;
use strum::IntoEnumIterator;

use super::badge::{Badge, ToBadge, Tone};
use super::chart::{Legend, Scale, Strip};
use super::filters::{CountFilters, DisplayValue, RatioFilters, TimestampFilters};
use super::layout::PageLayout;
use crate::alerting::State;
use crate::format::format_name_list;
use crate::model::{RunSource, Source};
use crate::query::overview::{
    DiagnosticGroup, ListQuery, Overview, PipelineRow, SortKey, WorkspaceSources,
};

/// Longer tables are truncated to limit the page size. The JSON has all rows.
const MAX_ROWS: usize = 200;
/// The number of rows that are visible while a table is collapsed.
const COLLAPSED_ROW_COUNT: usize = 8;

#[derive(Template)]
#[template(path = "overview/page.html")]
pub(super) struct OverviewPage<'a> {
    pub layout: &'a PageLayout,
    pub view: &'a Overview,
    pub query: &'a ListQuery,
    pub reload_refused: bool,
}

/// A summary tile at the top of the page.
struct Tile {
    anchor: &'static str,
    title: &'static str,
    tone: Tone,
    headline: String,
    detail: String,
}

/// The rows of a table. `omitted_count` is the number of rows beyond `MAX_ROWS`.
struct CollapsibleRows<'a, T> {
    visible_rows: &'a [T],
    collapsed_rows: &'a [T],
    omitted_count: usize,
}

impl OverviewPage<'_> {
    fn build_tiles(&self) -> [Tile; 3] {
        [self.build_deadlines_tile(), self.build_regressions_tile(), self.build_sources_tile()]
    }

    fn build_deadlines_tile(&self) -> Tile {
        let deadlines = &self.view.deadlines;
        let attention_count = deadlines.iter().filter(|view| view.needs_attention()).count();
        let missed_count =
            deadlines.iter().filter(|view| view.deadline.status.state == State::Missed).count();
        let unobservable_count = self.view.count_unobservable_deadlines();
        let (tone, headline) = match deadlines.first() {
            None => (Tone::Plain, "None configured".into()),
            Some(most_urgent_deadline) if attention_count > 0 => {
                let counts =
                    [(missed_count, "missed"), (attention_count - missed_count, "to check")];
                let mut clauses = (counts.into_iter().filter(|&(count, _)| count > 0))
                    .map(|(count, label)| format!("{} {label}", count.to_text()));
                (most_urgent_deadline.deadline.status.state.to_badge().tone, clauses.join(", "))
            }
            Some(_) if unobservable_count > 0 => {
                (Tone::Plain, format!("{} without run data", unobservable_count.to_text()))
            }
            Some(_) => (Tone::Good, "On track".into()),
        };
        let detail = format!("{} monitored", deadlines.len().format_count("deadline"));
        Tile { anchor: "deadlines", title: "Deadlines", tone, headline, detail }
    }

    fn build_regressions_tile(&self) -> Tile {
        let (tone, headline) = match self.view.regressions.len() {
            0 if self.view.catching_up.is_some() => (Tone::Plain, "None so far".into()),
            0 if self.view.pipelines.watched == 0 => (Tone::Plain, "No pipelines".into()),
            0 if !self.view.sources.problems.is_empty() => (Tone::Plain, "None known".into()),
            0 => (Tone::Good, "None open".into()),
            open_count => {
                (Tone::Warning, format!("{} slower", open_count.format_count("pipeline")))
            }
        };
        let detail = format!("{} monitored", self.view.pipelines.watched.format_count("pipeline"));
        Tile { anchor: "regressions", title: "Regressions", tone, headline, detail }
    }

    fn build_sources_tile(&self) -> Tile {
        let sources = &self.view.sources;
        let paused_count =
            sources.workspaces.iter().filter(|workspace| workspace.health.capacity_paused).count();
        let (tone, headline) = match sources.problems.len() {
            0 if let Some(progress) = self.view.catching_up => {
                (Tone::Running, progress.label().into())
            }
            0 if sources.workspaces.is_empty() => (Tone::Warning, "No workspaces".into()),
            0 if paused_count > 0 => (Tone::Plain, format!("{} paused", paused_count.to_text())),
            0 => (Tone::Good, "All up".into()),
            problem_count => (Tone::Bad, problem_count.format_count("problem")),
        };
        let detail = format!("{} monitored", sources.workspaces.len().format_count("workspace"));
        Tile { anchor: "sources", title: "Sources", tone, headline, detail }
    }

    fn split_rows<'a, T>(&self, rows: &'a [T]) -> CollapsibleRows<'a, T> {
        let (included_rows, omitted_rows) = rows.split_at(rows.len().min(MAX_ROWS));
        let (visible_rows, collapsed_rows) =
            included_rows.split_at(included_rows.len().min(COLLAPSED_ROW_COUNT));
        CollapsibleRows { visible_rows, collapsed_rows, omitted_count: omitted_rows.len() }
    }

    fn describe_scope(&self, group: &DiagnosticGroup) -> String {
        let sources = group.sources.join(", ");
        match format_name_list(group.workspaces.iter().map(String::as_str)) {
            workspaces if workspaces.is_empty() => sources,
            workspaces => format!("{sources} in {workspaces}"),
        }
    }

    fn describe_run_source(&self, workspace: &WorkspaceSources) -> &'static str {
        match workspace.health.run_source {
            Some(RunSource::Monitoring) => "monitoring database",
            Some(RunSource::Rest) => "job instances",
            None => "source not selected yet",
        }
    }

    /// Lists each source with its badge and last success time, or `None` before its first request.
    fn list_source_statuses(
        &self,
        workspace: &WorkspaceSources,
    ) -> Vec<(Source, Option<SourceStatus>)> {
        let get_status = |source| {
            let health = workspace.health.sources.get(&source)?;
            // Most workspaces have no warehouse, so an error of this source is not shown as a
            // failure.
            let is_absent = source == Source::Warehouse && health.problem.is_some();
            let badge = if is_absent { Tone::Plain.to_badge("absent") } else { health.to_badge() };
            Some((badge, health.last_success))
        };
        Source::iter().map(|source| (source, get_status(source))).collect()
    }

    /// Draws the last run at full width: pipeline durations differ too much for a common scale.
    fn build_last_run_strip(&self, row: &PipelineRow) -> Strip {
        let layers = row.last_layers.unwrap_or_default();
        Strip::from_stack(Scale(layers.sum_known()), layers.iter_known())
    }

    fn build_legend(&self) -> Legend {
        Legend::from_runs(self.view.pipelines.rows.iter().filter_map(|row| row.last_layers))
    }

    /// Builds a column heading whose link sorts by `sort`, or reverses the current order.
    fn build_heading(&self, sort: SortKey, title: &'static str) -> ColumnHeading {
        let is_current = sort == self.query.sort;
        let is_ascending = (sort == SortKey::Name) != self.query.reverse;
        ColumnHeading {
            title,
            link: self.build_list_url(sort, is_current && !self.query.reverse, 1),
            order: is_current.then_some(if is_ascending { "ascending" } else { "descending" }),
        }
    }

    fn build_page_url(&self, page_offset: isize) -> Option<String> {
        let list = &self.view.pipelines;
        let page = list
            .page
            .checked_add_signed(page_offset)
            .filter(|page| (1..=list.pages).contains(page))?;
        Some(self.build_list_url(self.query.sort, self.query.reverse, page))
    }

    fn build_list_url(&self, sort: SortKey, is_reversed: bool, page: usize) -> String {
        let ListQuery { search, limit, .. } = self.query;
        let parameters = [
            (!search.is_empty()).then(|| ("q", search.clone())),
            Some(("sort", sort.to_string())),
            is_reversed.then(|| ("reverse", is_reversed.to_string())),
            (page > 1).then(|| ("page", page.to_string())),
            limit.map(|limit| ("limit", limit.to_string())),
        ];
        self.layout.build_list_url(parameters.into_iter().flatten())
    }
}

type SourceStatus = (Badge, Option<Timestamp>);

struct ColumnHeading {
    title: &'static str,
    link: String,
    order: Option<&'static str>,
}
