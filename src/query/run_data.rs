//! The input of a run's analysis, from any source.

use std::collections::BTreeMap;

use serde::Serialize;

use super::run::build_unread_child_note;
use crate::analysis::baseline::{Baseline, BaselineRuns};
use crate::analysis::breakdown::summarise_run;
use crate::analysis::findings::RunContext;
use crate::config::Config;
use crate::model::policy::CostRates;
use crate::model::{
    CapacitySample, ChildLink, ChildRun, ItemId, PipelineId, Run, RunDetail, RunId, WarehouseQuery,
    WorkspaceId,
};

/// The maximum number of child runs loaded per run at each depth. This bounds the size of a view.
const MAX_CHILDREN_BY_DEPTH: [usize; 4] = [8, 3, 2, 1];
/// The maximum number of child links tried per run. Some child runs may be unavailable.
const MAX_CHILD_LINKS: usize = 40;

/// An ID and its display name, if known.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct NamedId<Id> {
    pub id: Id,
    pub name: Option<String>,
}

/// The input of [`RunView::new`](super::RunView::new). Unavailable fields are empty.
#[derive(Clone, Debug, Default)]
pub struct RunData {
    pub id: Option<RunId>,
    pub workspace: Option<NamedId<WorkspaceId>>,
    pub pipeline: Option<NamedId<PipelineId>>,
    /// The run's status and timestamps. Saved files do not contain them.
    pub run: Option<Run>,
    /// The activities, Spark sessions and embedded child runs.
    pub detail: RunDetail,
    /// The baseline, the overlapping runs and the capacity readings.
    pub context: RunContext,
    /// The workspace's Warehouse queries during the run, sorted by start time.
    pub queries: Vec<WarehouseQuery>,
    /// The display names of the warehouses in `queries`.
    pub warehouses: BTreeMap<ItemId, String>,
    /// The loaded child runs, each with the name of the activity that started it.
    pub children: Vec<(String, RunData)>,
    /// One sentence for each piece of unavailable data, with the cause.
    pub notes: Vec<String>,
}

impl RunData {
    /// Stores the capacity `readings`, and adds a note if `config` expects some and there are none.
    pub(super) fn set_capacity(&mut self, readings: Vec<CapacitySample>, config: &Config) {
        if readings.is_empty() && config.capacity.is_some() {
            self.notes
                .push("The capacity events table has no rows for the time of this run.".into());
        }
        self.context.capacity = readings;
    }

    /// Loads the slowest child runs. `depth` is 0 for the requested run.
    ///
    /// `load_child` returns a child that is stored as a separate run, with its own children. Any
    /// other child must be embedded in `self.detail`; its baseline comes from the matching children
    /// in `baseline_details`.
    pub(super) fn load_children<E>(
        &mut self,
        baseline_details: &[&RunDetail],
        depth: usize,
        rates: &CostRates,
        load_child: &mut impl FnMut(RunId, usize) -> Result<Option<Self>, E>,
    ) -> Result<(), E> {
        let max_children = MAX_CHILDREN_BY_DEPTH.get(depth).copied().unwrap_or(0);
        let mut unread_activities = Vec::new();
        for (activity, link) in iter_slowest_children(&self.detail) {
            if self.children.len() == max_children {
                break;
            }
            let child = match (
                load_child(link.run, depth + 1)?,
                find_embedded_child(&self.detail, link.run),
            ) {
                (Some(child), _) => child,
                (None, Some(child)) => {
                    let baseline_details = find_matching_children(baseline_details, activity);
                    let mut run_data =
                        self.build_embedded_child(link, child, &baseline_details, rates);
                    run_data.load_children(&baseline_details, depth + 1, rates, load_child)?;
                    run_data
                }
                (None, None) => {
                    unread_activities.push(activity);
                    continue;
                }
            };
            self.children.push((activity.into(), child));
        }
        self.notes.extend(build_unread_child_note(&unread_activities));
        Ok(())
    }

    fn build_embedded_child(
        &self,
        link: ChildLink,
        child: &ChildRun,
        baseline_details: &[&RunDetail],
        rates: &CostRates,
    ) -> Self {
        let summaries: Vec<_> =
            baseline_details.iter().map(|detail| summarise_run(None, detail, rates)).collect();
        let same_workspace =
            self.workspace.clone().filter(|workspace| workspace.id == child.workspace);
        Self {
            id: Some(child.id),
            pipeline: link.pipeline.map(|id| NamedId { id, name: None }),
            detail: child.detail.clone(),
            context: RunContext {
                baseline: Baseline::new(&BaselineRuns::default(), &summaries),
                adjacent_runs: Vec::new(),
                // Another workspace may be on another capacity.
                capacity: if same_workspace.is_some() {
                    self.context.capacity.clone()
                } else {
                    Vec::new()
                },
            },
            workspace: same_workspace.or(Some(NamedId { id: child.workspace, name: None })),
            ..Self::default()
        }
    }
}

fn iter_slowest_children(detail: &RunDetail) -> impl Iterator<Item = (&str, ChildLink)> {
    let slowest_children = detail.rank_children_by_duration().into_iter().take(MAX_CHILD_LINKS);
    slowest_children.map(|(activity, link)| (&*activity.name, link))
}

fn find_embedded_child(detail: &RunDetail, id: RunId) -> Option<&ChildRun> {
    detail.children.iter().find(|child| child.id == id)
}

/// Returns the slowest child run of `activity` in each of `baseline_details`.
fn find_matching_children<'a>(
    baseline_details: &[&'a RunDetail],
    activity: &str,
) -> Vec<&'a RunDetail> {
    let find_match = |&detail: &&'a RunDetail| {
        let mut links = iter_slowest_children(detail).filter(|&(name, _)| name == activity);
        links.find_map(|(_, link)| Some(&find_embedded_child(detail, link.run)?.detail))
    };
    baseline_details.iter().filter_map(find_match).collect()
}
