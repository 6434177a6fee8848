//! The run page.

mod evidence;
mod gantt;
mod steps;

use askama::Template;
use askama::filters::HtmlSafe;
use strum::IntoEnumIterator;

pub(super) use evidence::EvidenceErrors;
use evidence::EvidenceSections;
use gantt::Timeline;
use steps::{CopyTable, SessionTable};

use super::badge::{ToBadge, Tone};
use super::chart::{Fill, Scale, Strip};
use super::filters::{CountFilters, DisplayValue, RatioFilters, TimestampFilters};
use super::layout::PageLayout;
use crate::analysis::findings::CauseBasis;
use crate::format::{format_copy_cost, format_exclusions};
use crate::model::{CostExclusions, CuSeconds, Layer, Layers, RunStatus, Seconds};
use crate::query::RunView;

#[derive(Template)]
#[template(path = "run/page.html")]
pub(super) struct RunPage<'a> {
    layout: &'a PageLayout,
    view: &'a RunView,
    details: RunDetails<'a>,
    evidence: EvidenceSections<'a>,
}

/// One layer of the run and its baseline value.
struct LayerComparison {
    fill: Fill,
    seconds: Option<Seconds>,
    baseline_seconds: Option<Seconds>,
    has_grown: bool,
}

impl<'a> RunPage<'a> {
    pub fn new(layout: &'a PageLayout, view: &'a RunView, errors: &'a EvidenceErrors) -> Self {
        let details = RunDetails { layout, view };
        Self { layout, view, details, evidence: EvidenceSections { view, errors } }
    }

    fn format_title(&self) -> String {
        self.view.pipeline.as_ref().map_or("Saved run".into(), DisplayValue::to_text)
    }

    fn has_growth(&self) -> bool {
        self.view.verdict.basis == CauseBasis::Grew
    }

    fn select_tone(&self) -> Tone {
        match self.view.status {
            Some(RunStatus::Failed) => Tone::Bad,
            _ if self.has_growth() => Tone::Warning,
            _ => Tone::Plain,
        }
    }

    fn format_data_movement(&self) -> String {
        format_data_movement(self.view.cu_seconds.data_movement, self.view.cost_excludes)
    }

    fn format_cost_exclusions(&self) -> Option<String> {
        self.view.cost_excludes.and_then(format_exclusions)
    }

    fn get_baseline_layers(&self) -> Layers {
        self.view.baseline.as_ref().map_or_default(|baseline| baseline.layers)
    }

    /// Draws the run and its baseline on a common scale.
    fn build_comparison_strips(&self) -> Vec<(&'static str, Strip)> {
        let runs = [("This run", self.view.layers), ("Usually", self.get_baseline_layers())];
        let scale = Scale::from_max(runs.map(|(_, layers)| layers.sum_known()));
        (runs.into_iter().filter(|(_, layers)| layers.sum_known() > Seconds::ZERO))
            .map(|(name, layers)| (name, Strip::from_stack(scale, layers.iter_known())))
            .collect()
    }

    fn compare_layers(&self) -> Vec<LayerComparison> {
        let (layers, root_cause) = (self.view.layers, &self.view.verdict);
        let is_shown =
            |&layer: &Layer| layer != Layer::Unknown || layers.unknown > Some(Seconds::ZERO);
        let build_comparison = |layer: Layer| LayerComparison {
            fill: layer.into(),
            seconds: layers.get(layer),
            baseline_seconds: self.get_baseline_layers().get(layer),
            // Growth inside a child run counts as work in the parent.
            has_grown: self.has_growth()
                && if root_cause.via.is_empty() {
                    root_cause.layer == Some(layer)
                } else {
                    layer == Layer::Work
                },
        };
        Layer::iter().filter(is_shown).map(build_comparison).collect()
    }
}

/// `cost` as a table cell: a dash if it is unknown, and a lower bound if copies are unpriced.
fn format_data_movement(cost: Option<CuSeconds>, exclusions: Option<CostExclusions>) -> String {
    format_copy_cost(cost.to_text(), cost.and(exclusions))
}

/// The sections that a run and its child runs share: child runs, Spark phases and copy steps.
#[derive(Template)]
#[template(path = "run/details.html")]
struct RunDetails<'a> {
    layout: &'a PageLayout,
    view: &'a RunView,
}

impl HtmlSafe for RunDetails<'_> {}

impl<'a> RunDetails<'a> {
    fn build_timeline(&self) -> Option<Timeline<'a>> {
        Timeline::new(self.view)
    }

    fn build_session_table(&self) -> Option<SessionTable<'a>> {
        self.view.spark.as_ref().map(|spark| SessionTable { spark })
    }

    fn build_copy_table(&self) -> Option<CopyTable<'a>> {
        (!self.view.copies.is_empty()).then_some(CopyTable { copies: &self.view.copies })
    }

    fn build_child_details(&self, view: &'a RunView) -> Self {
        Self { layout: self.layout, view }
    }

    /// Whether the root cause is in the child run that `activity` started.
    fn contains_root_cause(&self, activity: &str) -> bool {
        self.view.verdict.via.first().is_some_and(|first_activity| first_activity == activity)
    }
}
