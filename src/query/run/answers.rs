//! Answers to the four diagnostic questions about a slow run.

use std::collections::HashSet;

use itertools::Itertools;
use serde::Serialize;

use super::ChildView;
use crate::analysis::findings::{
    ActivityEntry, ActivityGrowth, ActivityLayerComparison, IdleReason, RunAnalysis, find_child_run,
};
use crate::analysis::stats::is_majority;
use crate::format::{
    format_baseline_suffix, format_count, format_percent, format_utc_time, get_layer_name,
    quote_name,
};
use crate::model::{ActivityKind, ActivitySource, ActivityTotals, Layer, Seconds, Trigger};

/// A start delay of at least this length is reported. Fabric normally starts a run within seconds.
const LATE_START_THRESHOLD: Seconds = Seconds::from_minutes(1);

/// A diagnostic question and its answer, relative to the pipeline's baseline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Answer {
    pub question: &'static str,
    pub text: String,
    /// Whether the answer indicates a problem.
    pub notable: bool,
}

pub(super) fn build_answers(analysis: &RunAnalysis, children: &[ChildView]) -> Vec<Answer> {
    let growth = analysis.find_main_growth();
    let subject = growth.map(|growth| growth.entry).or_else(|| find_longest_work(analysis));
    let answers = [
        ("Did it start late?", describe_start_delay(analysis)),
        ("How much was idle?", describe_idle_time(analysis)),
        ("Which activity grew?", describe_grown_activity(analysis, growth, subject)),
        ("Queue, start-up or work?", describe_activity_layers(analysis, growth, subject, children)),
    ];
    answers
        .map(|(question, (text, is_notable))| Answer { question, text, notable: is_notable })
        .into()
}

fn format_usual_layer(analysis: &RunAnalysis, layer: Layer) -> String {
    format_baseline_suffix(
        analysis.context.baseline.get_layer(layer).map(|stats| stats.format_medians()),
    )
}

fn describe_start_delay(analysis: &RunAnalysis) -> (String, bool) {
    let Some(delay) = analysis.get_delay_interval() else {
        let reason = match analysis.run.map(|run| run.trigger) {
            Some(Trigger::Manual) => "No schedule started it.",
            Some(_) => "Unknown: the scheduled time is not available.",
            None => "Unknown: activity rows do not include the scheduled time.",
        };
        return (reason.into(), false);
    };
    let is_late = delay.duration() >= LATE_START_THRESHOLD
        || analysis.compute_layer_growth(Layer::StartDelay).is_some();
    let (answer, due_text) = (if is_late { "Yes" } else { "No" }, format_utc_time(delay.start));
    (
        format!(
            "{answer}: {} after {due_text}{}.",
            delay.duration(),
            format_usual_layer(analysis, Layer::StartDelay)
        ),
        is_late,
    )
}

fn describe_idle_time(analysis: &RunAnalysis) -> (String, bool) {
    let (Some(idle), Some(share)) =
        (analysis.summary.layers.idle, analysis.summary.compute_idle_share())
    else {
        return ("Unknown: the run has no activity times.".into(), false);
    };
    let is_notable = analysis.compute_layer_growth(Layer::Idle).is_some()
        || analysis.is_significant_saving(idle);
    let idle_time = is_notable.then(|| analysis.attribute_idle_time().first().copied()).flatten();
    let text = format!(
        "{idle}{}: {} of a span of {}{}.",
        format_usual_layer(analysis, Layer::Idle),
        format_percent(share),
        analysis.summary.span,
        idle_time.map_or_default(|idle_time| analysis.describe_idle_time(idle_time, idle)),
    );
    (text, is_notable)
}

fn find_longest_work<'a>(analysis: &'a RunAnalysis) -> Option<ActivityEntry<'a>> {
    let work_entries = analysis.iter_entries().filter(|entry| entry.group.kind().is_work());
    work_entries.max_by_key(|&entry| (analysis.is_critical(entry), entry.totals.wall))
}

fn describe_grown_activity(
    analysis: &RunAnalysis,
    growth: Option<ActivityGrowth>,
    subject: Option<ActivityEntry>,
) -> (String, bool) {
    let Some(entry) = subject else {
        let reason = analysis
            .timeline
            .span
            .map_or("Unknown without its activities.", |_| "None did any work.");
        return (reason.into(), false);
    };
    let (name, wall) = (quote_name(entry.name()), entry.totals.wall);
    let baseline_text =
        entry.baseline.map(|baseline| format!(" (usually {})", baseline.wall_time.median));
    let text = match (growth, baseline_text) {
        (Some(_), None) => format!("{name} is new, and took {wall}."),
        (Some(_), Some(baseline_text)) if analysis.is_critical(entry) => {
            format!("{name}: {wall}{baseline_text}.")
        }
        (Some(_), Some(baseline_text)) => {
            format!("{name}: {wall}{baseline_text}, off the critical path.")
        }
        (None, baseline_text) if analysis.context.baseline.has_detail() => {
            match describe_grown_control(analysis) {
                Some(description) => return (description, true),
                None => format!(
                    "None. The longest work activity is {name}: {wall}{}.",
                    baseline_text.unwrap_or_default()
                ),
            }
        }
        (None, _) if analysis.context.baseline.duration.is_some() => {
            format!(
                "Unknown: its usual runs' activities were not read. The longest work activity is \
                 {name}: {wall}."
            )
        }
        (None, _) => {
            format!("No history to compare with. The longest work activity is {name}: {wall}.")
        }
    };
    (text, growth.is_some())
}

/// Describes the Wait activity, or other control activity, whose idle time grew most.
fn describe_grown_control(analysis: &RunAnalysis) -> Option<String> {
    let waits = analysis.iter_entries().filter(|entry| entry.group.kind() == ActivityKind::Wait);
    let controls = analysis
        .attribute_idle_time()
        .into_iter()
        .filter(|idle_time| idle_time.reason == IdleReason::Control);
    let candidates = (waits.map(|entry| (entry, entry.totals.wall)))
        .chain(controls.map(|idle_time| (idle_time.entry, idle_time.duration)));
    let grown_entries = candidates.filter_map(|(entry, own_time)| {
        let baseline_wall = entry.baseline?.wall_time;
        let growth = baseline_wall.compute_growth(entry.totals.wall)?;
        is_majority(own_time, growth).then_some((growth, baseline_wall.median, entry))
    });
    let (_, baseline_median, entry) = grown_entries.max_by_key(|&(growth, ..)| growth)?;
    let ActivityTotals { activity_type, wall, .. } = entry.totals;
    Some(format!(
        "Only the {activity_type} {}: {wall} (usually {baseline_median}).",
        quote_name(entry.name())
    ))
}

fn describe_activity_layers(
    analysis: &RunAnalysis,
    growth: Option<ActivityGrowth>,
    subject: Option<ActivityEntry>,
    children: &[ChildView],
) -> (String, bool) {
    let Some(entry) = subject else { return ("No activity to break down.".into(), false) };
    let child = find_child_run(entry, children).filter(|child| child.run.verdict.layer.is_some());
    if let Some(child) = child {
        return (format!("In its child run, {}.", child.run.verdict.clause), growth.is_some());
    }
    if entry.group.executions.iter().any(|execution| execution.is_session_pending()) {
        return ("Unknown until it ends: only then does it name its Spark session.".into(), false);
    }
    if analysis.timeline.detail.origin == ActivitySource::ActivityLog {
        return ("Unknown: the source has times only.".into(), false);
    }
    let attachment = describe_attachment(analysis, entry);
    let is_shown = |comparison: &ActivityLayerComparison| match comparison.layer {
        Layer::Startup if !entry.group.kind().is_spark() => false,
        Layer::Queued | Layer::Startup if attachment.is_some() => {
            comparison.mean > Some(Seconds::ZERO)
        }
        _ => true,
    };
    let execution_count = entry.totals.executions;
    let to_mean = |total: Seconds| total.mul_f64(1.0 / f64::from(execution_count));
    let unknown_time = entry.totals.get_cumulative_unknown().map(to_mean);
    let comparisons = entry.compare_layers();
    let times = comparisons.iter().map(|comparison| (comparison.mean, comparison.layer));
    let (longest_time, largest_layer) =
        times.chain([(unknown_time, Layer::Unknown)]).max().unwrap_or((None, Layer::Unknown));
    let main_layer = growth.map_or(largest_layer, |growth| growth.layer);

    let known_comparisons = comparisons
        .into_iter()
        .filter(is_shown)
        .filter(|comparison| comparison.mean.is_some() || unknown_time.is_none());
    let mut clauses = known_comparisons
        .sorted_by_key(|comparison| comparison.layer != main_layer)
        .map(describe_layer_comparison)
        .collect_vec();
    const REASON: &str = "its Spark session or history is unavailable";
    let prefix = match (main_layer, unknown_time) {
        (Layer::Unknown, Some(unknown_time)) => {
            clauses.insert(0, format!("{unknown_time}, because {REASON}"));
            "Unknown for"
        }
        (Layer::Unknown, None) => "Unknown, because its usual runs cannot be split. This run has",
        _ => {
            clauses.extend(
                unknown_time
                    .map(|unknown_time| format!("unknown, {unknown_time}, because {REASON}")),
            );
            match (growth, longest_time) {
                (Some(_), _) => "More",
                (None, Some(longest_time))
                    if is_majority(longest_time, to_mean(entry.group.sum_durations())) =>
                {
                    "Mostly"
                }
                (None, _) => "The largest part is",
            }
        }
    };
    clauses.extend(
        (execution_count > 1)
            .then(|| format!("each the mean of {}", format_count(execution_count, "execution"))),
    );
    (
        format!("{prefix} {}.{}", clauses.join("; "), attachment.unwrap_or_default()),
        growth.is_some(),
    )
}

/// Describes the session of `entry`, if all its executions attached to an existing session.
fn describe_attachment(analysis: &RunAnalysis, entry: ActivityEntry) -> Option<String> {
    let session_ids: HashSet<_> = (entry.group.executions.iter())
        .map(|execution| {
            execution.activity.spark_output().filter(|spark| spark.is_attached())?.session
        })
        .collect::<Option<_>>()?;
    let unread_creator = analysis.timeline.executions.iter().find(|execution| {
        execution.activity.get_created_session().is_some_and(|id| session_ids.contains(&id))
            && !execution.is_startup_known()
    });
    let startup = unread_creator.map_or_default(|creator| {
        format!(", whose start-up, in {}, is unknown", quote_name(creator.name()))
    });
    Some(format!(" {} attached to an existing session{startup}.", quote_name(entry.name())))
}

fn describe_layer_comparison(comparison: ActivityLayerComparison) -> String {
    format!(
        "{}, {}{}",
        get_layer_name(comparison.layer),
        comparison.format_mean(),
        format_baseline_suffix(comparison.baseline_mean)
    )
}
