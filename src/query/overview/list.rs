//! The pipeline list: search, sorting and pagination.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::num::NonZeroUsize;

use itertools::Itertools;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::Catalog;
use super::status::get_urgency;
use crate::alerting::{AlertSnapshot, Measure, State};
use crate::model::{Layers, Pipeline, PipelineId, Seconds};

const DEFAULT_PAGE_SIZE: usize = 50;
const MAX_PAGE_SIZE: usize = 1_000;
/// Further search terms are ignored, which bounds the cost of a search.
const MAX_SEARCH_TERMS: usize = 16;

/// The query parameters of the pipeline list.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ListQuery {
    /// Terms that must each occur in the pipeline or workspace name, or equal the pipeline ID.
    #[serde(rename = "q")]
    pub search: String,
    pub sort: SortKey,
    /// Reverses the sort order. Unknown values stay last.
    pub reverse: bool,
    /// The 1-based page number, clamped to the last page.
    pub page: Option<NonZeroUsize>,
    /// The page size, at most 1,000.
    pub limit: Option<NonZeroUsize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SortKey {
    /// By deadline urgency, open regression, failed last run, and name.
    #[default]
    Attention,
    /// By pipeline name.
    Name,
    /// By the end of the last run, descending.
    LastRun,
    /// By the duration of the last run, descending.
    Duration,
    /// By the recent median relative to the baseline, descending.
    Change,
}

/// One page of the pipelines that match a search.
#[derive(Clone, Debug, Serialize)]
pub struct PipelineList {
    /// The number of monitored pipelines, excluding deleted ones.
    pub watched: usize,
    /// The number of pipelines that match the search.
    pub matching: usize,
    /// The 1-based page number.
    pub page: usize,
    /// The page count.
    pub pages: usize,
    pub rows: Vec<PipelineRow>,
}

/// One row of the pipeline list. `pipeline` and `workspace` are metric labels.
#[derive(Clone, Debug, Serialize)]
pub struct PipelineRow {
    pub id: PipelineId,
    pub pipeline: String,
    pub workspace: String,
    /// When the exporter detected that the pipeline was deleted.
    pub deleted_at: Option<Timestamp>,
    /// The state of the most urgent deadline.
    pub deadline_state: Option<State>,
    /// Whether a regression is open.
    pub regressed: bool,
    /// Whether the detector has too little history for a duration baseline.
    pub learning: bool,
    /// The start of the oldest active run.
    pub running_since: Option<Timestamp>,
    /// The end of the latest completed or failed run.
    pub last_end: Option<Timestamp>,
    pub last_failed: bool,
    pub last_duration_seconds: Option<Seconds>,
    /// The layers of the latest run with activity detail.
    pub last_layers: Option<Layers>,
    /// The median duration in the detector's baseline.
    pub usual_duration_seconds: Option<Seconds>,
    /// The recent median divided by `usual_duration_seconds`, minus 1.
    pub change: Option<f64>,
}

impl PipelineList {
    pub(super) fn new(catalog: &Catalog, snapshot: &AlertSnapshot, query: &ListQuery) -> Self {
        let deadlines = (snapshot.deadlines.iter())
            .filter_map(|deadline| Some((deadline.key?, deadline.status.state)))
            .into_grouping_map();
        let deadlines: HashMap<_, _> = deadlines.max_by_key(|_, &state| get_urgency(state));
        let search = query.search.to_lowercase();
        let terms = search.split_whitespace().take(MAX_SEARCH_TERMS);
        let terms = terms.map(|term| (term, term.parse::<PipelineId>().ok())).collect_vec();

        let matching_entries = catalog.pipelines.values().filter_map(|&pipeline| {
            let workspace = catalog.get_workspace_label(pipeline);
            let names = format!("{}\n{workspace}", pipeline.label).to_lowercase();
            terms.iter().all(|&(term, id)| names.contains(term) || id == Some(pipeline.id)).then(
                || {
                    let deadline = deadlines.get(&pipeline.key).copied();
                    (names, PipelineRow::new(workspace, pipeline, deadline, snapshot))
                },
            )
        });
        let mut matching_entries = matching_entries.collect_vec();
        matching_entries.sort_unstable_by(|a, b| query.compare_entries(a, b));

        let page_size =
            query.limit.map_or(DEFAULT_PAGE_SIZE, |limit| limit.get().min(MAX_PAGE_SIZE));
        let page_count = matching_entries.len().div_ceil(page_size).max(1);
        let page = query.page.map_or(1, |page| page.get().min(page_count));
        Self {
            watched: catalog
                .pipelines
                .values()
                .filter(|pipeline| pipeline.deleted_at.is_none())
                .count(),
            matching: matching_entries.len(),
            page,
            pages: page_count,
            rows: matching_entries
                .into_iter()
                .skip((page - 1) * page_size)
                .take(page_size)
                .map(|entry| entry.1)
                .collect(),
        }
    }
}

/// A row with its lowercase pipeline and workspace names, which break ties.
type SortEntry = (String, PipelineRow);

impl ListQuery {
    fn compare_entries(&self, (a_names, a): &SortEntry, (b_names, b): &SortEntry) -> Ordering {
        let apply_direction = |order: Ordering| if self.reverse { order.reverse() } else { order };
        let value_order = match (a.get_sort_value(self.sort), b.get_sort_value(self.sort)) {
            (Some(a), Some(b)) => apply_direction(b.total_cmp(&a)),
            (a, b) => b.is_some().cmp(&a.is_some()),
        };
        value_order
            .then_with(|| apply_direction(a_names.cmp(b_names)))
            .then_with(|| a.id.cmp(&b.id))
    }
}

impl PipelineRow {
    fn new(
        workspace: &str,
        pipeline: &Pipeline,
        deadline_state: Option<State>,
        snapshot: &AlertSnapshot,
    ) -> Self {
        let regressions = snapshot.regressions.get(&pipeline.key);
        let duration =
            regressions.and_then(|regressions| regressions.get_measure(Measure::Duration));
        let baseline_median =
            duration.and_then(|status| status.baseline).map(|baseline| baseline.p50);
        let ratio = duration
            .zip(baseline_median)
            .and_then(|(status, baseline_median)| status.recent.p50.divide_by(baseline_median));
        let is_open = regressions.is_some_and(|regressions| {
            regressions.measures.iter().any(|status| status.open.is_some())
        });
        Self {
            id: pipeline.id,
            pipeline: pipeline.label.clone(),
            workspace: workspace.into(),
            deleted_at: pipeline.deleted_at,
            deadline_state,
            regressed: is_open && pipeline.deleted_at.is_none(),
            learning: baseline_median.is_none(),
            running_since: pipeline.running_since,
            last_end: pipeline.last_end,
            last_failed: pipeline.last_end > pipeline.last_success,
            last_duration_seconds: pipeline.last_duration,
            last_layers: pipeline.last_layers,
            usual_duration_seconds: baseline_median,
            change: ratio.map(|ratio| ratio - 1.0),
        }
    }

    /// The value that `sort` orders by, descending.
    fn get_sort_value(&self, sort: SortKey) -> Option<f64> {
        match sort {
            SortKey::Attention => self.deleted_at.is_none().then(|| {
                let urgency = self.deadline_state.map_or(0, get_urgency);
                f64::from(4 * urgency + 2 * u8::from(self.regressed) + u8::from(self.last_failed))
            }),
            SortKey::Name => None,
            SortKey::LastRun => self.last_end.map(|end| end.as_second() as f64),
            SortKey::Duration => self.last_duration_seconds.map(Seconds::as_f64),
            SortKey::Change => self.change,
        }
    }
}
