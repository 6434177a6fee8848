//! The evidence sections of the run page, and the reasons for missing evidence.

use askama::Template;
use askama::filters::HtmlSafe;

use crate::analysis::breakdown::Lane;
use crate::config::Config;
use crate::model::{Diagnostic, Health, QueryStatus, RunSource, Seconds, Source};
use crate::pages::badge::ToBadge;
use crate::pages::chart::{Percent, Scale, build_line_path};
use crate::pages::filters::{CountFilters, DisplayValue, RatioFilters, TimestampFilters};
use crate::query::RunView;
use crate::query::run::{CapacityPoint, CapacityView};

/// The current error of each evidence source, if any.
#[derive(Debug, Default)]
pub(in crate::pages) struct EvidenceErrors {
    capacity: Option<Diagnostic>,
    spark: Option<Diagnostic>,
    warehouse: Option<Diagnostic>,
}

impl EvidenceErrors {
    pub fn new(view: &RunView, config: &Config, health: &Health) -> Self {
        let workspace =
            view.workspace.as_ref().and_then(|workspace| health.workspaces.get(&workspace.id));
        let get_diagnostic = |source| workspace?.sources.get(&source)?.problem.clone();
        let unconfigured_diagnostic = config.capacity.is_none().then(|| Diagnostic {
            cause: "No table of capacity events is configured".into(),
            remedy: "Send the capacity's events to an Eventhouse, and set the table in the \
                     `capacity` section of the config"
                .into(),
        });
        let rest_workspace =
            workspace.filter(|workspace| workspace.run_source == Some(RunSource::Rest));
        let unmonitored_diagnostic = rest_workspace.map(|_| Diagnostic {
            cause: "This workspace's monitoring database is not being read".into(),
            remedy: "Warehouse queries are logged only with workspace monitoring".into(),
        });
        Self {
            capacity: unconfigured_diagnostic.or_else(|| health.capacity.as_ref()?.problem.clone()),
            spark: get_diagnostic(Source::Spark),
            warehouse: get_diagnostic(Source::Warehouse).or(unmonitored_diagnostic),
        }
    }
}

#[derive(Template)]
#[template(path = "run/evidence.html")]
pub(super) struct EvidenceSections<'a> {
    pub view: &'a RunView,
    pub errors: &'a EvidenceErrors,
}

impl HtmlSafe for EvidenceSections<'_> {}

/// The SVG paths of a capacity's readings, and the y position of 100%.
struct CapacityChart {
    utilisation: String,
    throttling: String,
    limit_position: Percent,
}

impl EvidenceSections<'_> {
    fn build_capacity_chart(&self, capacity: &CapacityView) -> Option<CapacityChart> {
        let points = &capacity.points;
        let start = points.first()?.window.start;
        let scale = Scale(Seconds::between(start, points.last()?.window.end));
        let ratios =
            points.iter().flat_map(|point| [point.utilisation, point.throttling]).flatten();
        let max_ratio = ratios.fold(1.0, f64::max);
        let to_height = |ratio: f64| Percent(ratio.max(0.0) / max_ratio * 100.0);
        let build_path = |get_ratio: fn(&CapacityPoint) -> Option<f64>| {
            let mut last_end = start;
            build_line_path(points.iter().flat_map(|point| {
                let build_point = |time| {
                    Some((
                        scale.to_percent(Seconds::between(start, time)),
                        to_height(get_ratio(point)?),
                    ))
                };
                // The line has a gap where there are no readings.
                let has_gap =
                    point.window.start > std::mem::replace(&mut last_end, point.window.end);
                let middle = point.window.start + point.window.duration().mul_f64(0.5);
                has_gap.then_some(None).into_iter().chain([build_point(middle)])
            }))
        };
        Some(CapacityChart {
            utilisation: build_path(|point| point.utilisation),
            throttling: build_path(|point| point.throttling),
            limit_position: to_height(1.0).to_flipped(),
        })
    }

    fn explain_missing_capacity(&self) -> String {
        let fallback = "The capacity events table has no rows for the time of this run. Check the \
                        `capacity` section of the config.";
        format_reason(self.errors.capacity.as_ref(), fallback)
    }

    fn explain_missing_efficiency(&self) -> String {
        let fallback = "Core usage was not fetched. It is available only after a session ends, and \
                        is skipped for old runs and when the request quota is low.";
        self.explain_missing_evidence(Lane::Spark, self.errors.spark.as_ref(), fallback)
    }

    fn explain_missing_queries(&self) -> String {
        let fallback = "No query is known to have overlapped a SQL activity that grew or took a \
                         minute or more.";
        self.explain_missing_evidence(Lane::Sql, self.errors.warehouse.as_ref(), fallback)
    }

    fn explain_missing_evidence(
        &self,
        lane: Lane,
        error: Option<&Diagnostic>,
        fallback: &str,
    ) -> String {
        if self.view.activities == 0 {
            "The run's activities are not available.".into()
        } else if self.view.lanes.iter().all(|view| view.lane != lane) {
            format!("The run has no {lane} activity of its own.")
        } else {
            format_reason(error, fallback)
        }
    }
}

fn format_reason(error: Option<&Diagnostic>, fallback: &str) -> String {
    error.map_or(fallback.into(), |Diagnostic { cause, remedy }| format!("{cause}. {remedy}."))
}
