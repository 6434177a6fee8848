//! The tables of Spark phases and copy steps.

use askama::Template;
use askama::filters::HtmlSafe;
use strum::IntoEnumIterator;

use crate::format::format_throughput;
use crate::model::{Layer, Seconds, SparkPhase};
use crate::pages::chart::{Fill, Scale, Strip};
use crate::pages::filters::{CountFilters, DisplayValue, RatioFilters};
use crate::query::run::{CopyView, SessionView, SparkView};

const REMAINDER: Fill = Fill { class: "unknown", name: "remainder" };
const COPY_STEPS: [Fill; 4] = [
    Fill { class: "queued", name: "queue" },
    Fill { class: "script", name: "pre-copy script" },
    Fill { class: "first_byte", name: "first byte" },
    Fill { class: "work", name: "transfer" },
];

/// Each phase uses the fill of the most similar layer.
impl From<SparkPhase> for Fill {
    fn from(phase: SparkPhase) -> Self {
        let (class, name) = match phase {
            SparkPhase::Queued => (Layer::Queued.into(), "queued"),
            SparkPhase::LivyToApp => (Layer::Startup.into(), "Livy to app"),
            SparkPhase::Boot => ("boot", "boot"),
            SparkPhase::Jobs => (Layer::Work.into(), "jobs"),
            SparkPhase::Gaps => (Layer::Idle.into(), "gaps"),
            SparkPhase::Teardown => (Layer::Overhead.into(), "teardown"),
        };
        Self { class, name }
    }
}

#[derive(Template)]
#[template(path = "run/spark.html")]
pub(super) struct SessionTable<'a> {
    pub spark: &'a SparkView,
}

impl HtmlSafe for SessionTable<'_> {}

impl SessionTable<'_> {
    fn list_fills(&self) -> Vec<Fill> {
        SparkPhase::iter().map(Fill::from).chain([REMAINDER]).collect()
    }

    fn build_strip(&self, session: &SessionView) -> Strip {
        let scale = Scale::from_max(
            self.spark
                .sessions
                .iter()
                .map(|session| iter_phases(session).map(|(_, seconds)| seconds).sum()),
        );
        Strip::from_stack(scale, iter_phases(session))
    }
}

fn iter_phases(session: &SessionView) -> impl Iterator<Item = (Fill, Seconds)> {
    let known_phases =
        session.phases.iter().filter_map(|time| Some((time.phase.into(), time.seconds?)));
    known_phases.chain(session.remainder_seconds.map(|seconds| (REMAINDER, seconds)))
}

#[derive(Template)]
#[template(path = "run/copies.html")]
pub(super) struct CopyTable<'a> {
    pub copies: &'a [CopyView],
}

impl HtmlSafe for CopyTable<'_> {}

impl CopyTable<'_> {
    fn get_step_times(&self, copy: &CopyView) -> [Option<Seconds>; 4] {
        [
            copy.queue_seconds,
            copy.pre_copy_script_seconds,
            copy.first_byte_seconds,
            copy.transfer_seconds,
        ]
    }

    fn build_strip(&self, copy: &CopyView) -> Strip {
        let scale = Scale::from_max(
            self.copies.iter().map(|copy| self.get_step_times(copy).into_iter().flatten().sum()),
        );
        let steps = COPY_STEPS.into_iter().zip(self.get_step_times(copy));
        Strip::from_stack(scale, steps.filter_map(|(fill, seconds)| Some((fill, seconds?))))
    }

    fn format_cost(&self, copy: &CopyView) -> String {
        super::format_data_movement(copy.cu_seconds, copy.cost_excludes)
    }

    /// Formats the known details of the transfer. Listing, reading and writing overlap.
    fn format_transfer(&self, copy: &CopyView) -> String {
        let format_time = |name, time: Option<Seconds>| time.map(|time| format!("{name} {time}"));
        let connections = copy.source_connections.zip(copy.sink_connections);
        let details = [
            format_time("listing", copy.listing_seconds),
            format_time("reading", copy.reading_seconds),
            format_time("writing", copy.writing_seconds),
            copy.kilobytes_per_second.map(format_throughput),
            copy.units.map(|unit_count| unit_count.format_count("unit")),
            copy.parallel_copies.map(|copy_count| copy_count.format_count("parallel copy")),
            connections.map(|(source, sink)| format!("connections {source} in, {sink} out")),
            copy.usual_rows.map(|row_count| format!("usually {}", row_count.format_count("row"))),
        ];
        details.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }
}
