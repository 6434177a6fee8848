//! The root cause of a run's duration, as data and as one sentence.

use serde::Serialize;

use super::{
    ActivityEntry, ActivityLayerComparison, CauseBasis, IdleReason, IdleTime, LayerCause,
    RunAnalysis,
};
use crate::analysis::breakdown::Coverage;
use crate::analysis::stats::is_majority;
use crate::format::{
    format_baseline_suffix, format_count, format_date, format_number, get_layer_name, quote_name,
};
use crate::model::{ActivityKind, ActivityStatus, Interval, Layer, RunStatus, Seconds};

/// A second cause is reported if it is at least this fraction of the first.
const MIN_SECOND_CAUSE_RATIO: f64 = 1.0 / 3.0;
/// If executions slowed by less than this factor, growth is attributed to lower parallelism.
const MIN_SLOWDOWN_RATIO: f64 = 1.1;

/// The layer and activity that best explain a run's duration. They may be in a child run.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RootCause {
    pub basis: CauseBasis,
    /// `None` if no layer of the run is known.
    pub layer: Option<Layer>,
    /// `None` for a start delay and for overhead.
    pub activity: Option<String>,
    /// The activities that lead to the child run that contains `activity`, outermost first.
    pub via: Vec<String>,
    /// The growth of `layer` if `basis` is `grew`, or else its length.
    pub seconds: Option<Seconds>,
    /// The run's outcome and its cause, as text.
    pub sentence: String,
    /// The part of `sentence` that the parent run quotes.
    #[serde(skip)]
    pub clause: String,
}

/// An analysed run that an activity of the parent run started.
pub trait ChildRun {
    /// The name of the parent's activity.
    fn activity(&self) -> &str;

    fn root_cause(&self) -> &RootCause;
}

impl RootCause {
    /// `children` are the analysed child runs, slowest first.
    pub fn new(analysis: &RunAnalysis, children: &[impl ChildRun]) -> Self {
        let causes = analysis.find_causes();
        let outcome = describe_outcome(analysis);
        let has_failed = analysis.run.is_some_and(|run| run.status == RunStatus::Failed);
        let next_step = if has_failed {
            " Open the run in Fabric's Monitor for the error message."
        } else {
            ""
        };
        let Some(cause) = causes.first() else {
            return Self {
                basis: CauseBasis::Largest,
                layer: None,
                activity: None,
                via: Vec::new(),
                seconds: None,
                sentence: format!("{outcome}.{next_step}"),
                clause: String::new(),
            };
        };
        let parent_cause = Self {
            basis: cause.basis,
            layer: Some(cause.layer),
            activity: cause.get_entry().map(|entry| entry.name().into()),
            via: Vec::new(),
            seconds: Some(cause.seconds),
            sentence: String::new(),
            clause: describe_cause(analysis, cause),
        };
        let root_cause = match cause.work_activity.and_then(|entry| find_child_run(entry, children))
        {
            Some(child) if cause.layer == Layer::Work => parent_cause.merge_child(child),
            _ => parent_cause,
        };
        let is_within_baseline = root_cause.basis == CauseBasis::Usual && !has_failed;
        let prefix = if is_within_baseline { "no significant slowdown, and " } else { "" };
        let second_clause = (causes.get(1))
            .filter(|second_cause| {
                second_cause.seconds >= cause.seconds.mul_f64(MIN_SECOND_CAUSE_RATIO)
            })
            .map_or_default(|second_cause| {
                format!(", and {}", describe_cause(analysis, second_cause))
            });
        let sentence =
            format!("{outcome}: {prefix}{}{second_clause}.{next_step}", root_cause.clause);
        Self { sentence, ..root_cause }
    }

    /// Uses the root cause of `child`, unless it is less specific than `self`.
    fn merge_child(self, child: &impl ChildRun) -> Self {
        let (activity, child_cause) = (child.activity(), child.root_cause());
        let clause = match (self.basis, child_cause.basis) {
            _ if child_cause.activity.is_none()
                && child_cause.layer.is_none_or(|layer| layer == Layer::Unknown) =>
            {
                return self;
            }
            (CauseBasis::Grew, CauseBasis::Usual) => return self,
            (CauseBasis::Grew, CauseBasis::Largest) => {
                format!("{}; inside it, {}", self.clause, child_cause.clause)
            }
            _ => format!("in the child run of {}, {}", quote_name(activity), child_cause.clause),
        };
        Self {
            basis: if child_cause.basis == CauseBasis::Grew {
                CauseBasis::Grew
            } else {
                self.basis
            },
            via: [activity.to_owned()].into_iter().chain(child_cause.via.iter().cloned()).collect(),
            clause,
            ..child_cause.clone()
        }
    }
}

/// The first of `children` that the activity of `entry` started.
pub fn find_child_run<'a, C: ChildRun>(entry: ActivityEntry, children: &'a [C]) -> Option<&'a C> {
    children.iter().find(|child| child.activity() == entry.name())
}

/// The run's status and duration, compared with the baseline.
fn describe_outcome(analysis: &RunAnalysis) -> String {
    let Some(run) = analysis.run else {
        return match analysis.timeline.span {
            Some(span) => format!("The activities span {}", span.duration()),
            None => "There are no activities".into(),
        };
    };
    let duration = analysis.timeline.window.map(Interval::duration);
    let elapsed_clause = duration.map_or_default(|duration| format!(" after {duration}"));
    let baseline = &analysis.context.baseline;
    let comparison = match (baseline.duration, baseline.slower_since) {
        (Some(stats), Some(since)) => {
            format!(", against {} before {}", stats.format_medians(), format_date(since))
        }
        (Some(stats), None) => format!(", against a usual {}", stats.median),
        (None, _) => String::new(),
    };
    match (run.status, duration) {
        (RunStatus::NotStarted, _) if analysis.timeline.span.is_none() => {
            "The run has not started".into()
        }
        (RunStatus::NotStarted | RunStatus::InProgress, _) => {
            format!("Still running{elapsed_clause}{comparison}")
        }
        (RunStatus::Completed, Some(duration)) => format!("Took {duration}{comparison}"),
        (RunStatus::Completed, None) => "Completed".into(),
        (RunStatus::Failed, _) => {
            format!(
                "Failed{elapsed_clause}{}{comparison}",
                describe_failure(analysis).unwrap_or_default()
            )
        }
        (RunStatus::Cancelled, _) => format!("Cancelled{elapsed_clause}"),
        (RunStatus::Deduped, _) => "Skipped, because another run was in progress".into(),
    }
}

/// ` in “Copy CRM” with error 2200`, for the last activity that failed and was not retried.
fn describe_failure(analysis: &RunAnalysis) -> Option<String> {
    let failed_executions = analysis.timeline.executions.iter().filter(|execution| {
        execution.activity.status == ActivityStatus::Failed
            && !execution.is_retried
            && !execution.kind().is_container()
    });
    let last_failure = failed_executions.max_by_key(|execution| execution.interval.end)?;
    let code = last_failure.activity.error_code.as_ref().map(|code| format!(" with error {code}"));
    Some(format!(" in {}{}", quote_name(last_failure.name()), code.unwrap_or_default()))
}

fn describe_cause(analysis: &RunAnalysis, cause: &LayerCause) -> String {
    let layer = cause.layer;
    let time = analysis.get_layers().get(layer).unwrap_or(cause.seconds);
    let idle_location =
        cause.idle_time.map_or_default(|idle_time| analysis.describe_idle_time(idle_time, time));
    let overhead = analysis.describe_overhead().filter(|_| layer == Layer::Overhead);
    let overhead = overhead.map_or_default(|parts| format!(": {parts}"));
    let baseline_clause = format_baseline_suffix(
        analysis.context.baseline.get_layer(layer).map(|stats| stats.format_medians()),
    );
    match (cause.basis, cause.work_activity, layer) {
        (CauseBasis::Grew, Some(entry), _) => describe_growth(entry, layer),
        (CauseBasis::Grew, None, Layer::StartDelay) => {
            format!("it started {time} late{baseline_clause}")
        }
        (CauseBasis::Grew, None, Layer::Idle) => {
            format!("it was idle for {time}{baseline_clause}{idle_location}")
        }
        (CauseBasis::Grew, None, _) => {
            format!("its overhead was {time}{baseline_clause}{overhead}")
        }
        (_, None, Layer::Unknown) => {
            "its activities are unavailable, so its layers are unknown".into()
        }
        (_, Some(entry), Layer::Unknown) => format!(
            "{time} cannot be split into queueing, start-up and work{}",
            describe_contribution(analysis, entry, layer)
        ),
        (_, entry, _) => {
            let qualifier =
                if analysis.get_layers().unknown > Some(Seconds::ZERO) { "known " } else { "" };
            let location =
                entry.map_or(idle_location, |entry| describe_contribution(analysis, entry, layer));
            format!(
                "the largest {qualifier}layer is {} ({time}){location}{overhead}",
                get_layer_name(layer)
            )
        }
    }
}

/// How much of the run's `layer` is in `entry`, as the end of a sentence. "Chiefly" requires more
/// than half of the layer even if all `unknown` time belongs to it.
fn describe_contribution(analysis: &RunAnalysis, entry: ActivityEntry, layer: Layer) -> String {
    let layer_coverage: Coverage = analysis.timeline.profile.iter_layer_intervals(layer).collect();
    let intervals = entry.group.profile.iter_layer_intervals(layer);
    let seconds: Seconds = intervals.map(|interval| layer_coverage.measure_overlap(interval)).sum();
    let bounds = analysis.summary.get_layer_bounds(layer).filter(|_| layer != Layer::Unknown);
    let maximum = bounds.map_or(layer_coverage.total(), |[_, maximum]| maximum);
    if is_majority(seconds, maximum) {
        format!(", chiefly in {}", quote_name(entry.name()))
    } else {
        format!(", {seconds} of it in {}", quote_name(entry.name()))
    }
}

/// Whether `entry` ran more often, slower in `layer`, or with less parallelism than in the
/// baseline.
fn describe_growth(entry: ActivityEntry, layer: Layer) -> String {
    let name = quote_name(entry.name());
    let (wall_time, execution_count) = (entry.totals.wall, entry.totals.executions);
    let Some(baseline) = entry.baseline else {
        return format!("{name} took {wall_time}, and is not part of a usual run");
    };
    let total_text =
        format!("{wall_time}{}", format_baseline_suffix(Some(baseline.wall_time.median)));
    let comparison =
        entry.compare_layers().into_iter().find(|comparison| comparison.layer == layer);
    let Some(
        comparison @ ActivityLayerComparison {
            mean: Some(mean),
            baseline_mean: Some(baseline_mean),
            ..
        },
    ) = comparison
    else {
        return format!("{name} took {total_text}");
    };
    let mean_text = comparison.format_mean();
    let action = match layer {
        Layer::Queued => format!("queued for {mean_text}"),
        Layer::Startup => format!("took {mean_text} to start Spark"),
        _ if entry.group.kind() == ActivityKind::Pipeline => format!("took {mean_text}"),
        _ => format!("worked for {mean_text}"),
    };
    let slowdown_ratio = mean.divide_by(baseline_mean).unwrap_or(f64::INFINITY);
    let execution_ratio = f64::from(execution_count) / f64::from(baseline.execution_count);
    let (count_text, baseline_mean_clause) =
        (format_count(execution_count, "time"), format_baseline_suffix(Some(baseline_mean)));
    if execution_ratio > slowdown_ratio {
        let baseline_count_clause =
            format_baseline_suffix(Some(format_number(baseline.execution_count)));
        format!("{name} ran {count_text}{baseline_count_clause}, and took {total_text}")
    } else if execution_count == 1 {
        format!("{name} {action}{baseline_mean_clause}")
    } else if slowdown_ratio < MIN_SLOWDOWN_RATIO {
        format!("{name} ran with less parallelism, and took {total_text}")
    } else {
        format!("{name} {action}{baseline_mean_clause} on average, {count_text}")
    }
}

impl RunAnalysis<'_> {
    /// Where `idle_time` was spent and whether it is most of `total`, as the end of a sentence.
    pub fn describe_idle_time(&self, idle_time: IdleTime, total: Seconds) -> String {
        let name = quote_name(idle_time.entry.name());
        let until_loop = self.find_container(idle_time.entry, ActivityKind::Until);
        let location = match (idle_time.reason, until_loop) {
            (IdleReason::Wait, Some(until_loop)) => {
                format!("in {name}, polling in {}", quote_name(until_loop.name()))
            }
            (IdleReason::Wait, None) => format!("in {name}"),
            (IdleReason::Retry, _) => format!("waiting to retry {name}"),
            (IdleReason::Control, _) => format!("inside {name}"),
            (IdleReason::Gap, _) => format!("in gaps before {name}"),
        };
        let extent = if is_majority(idle_time.duration, total) { "mostly" } else { "partly" };
        format!(", {extent} {location}")
    }
}
