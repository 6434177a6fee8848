//! Findings for Spark sessions that started too often or too slowly.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::analysis::breakdown::{ActivityState, Execution, compute_concurrency};
use crate::analysis::findings::{Finding, FindingKind, RunAnalysis};
use crate::analysis::stats::compute_median;
use crate::format::{format_count, format_name_list, quote_name};
use crate::model::{Layer, Seconds, SessionExecutions};

/// Fabric's default limit of notebooks per high-concurrency session.
const NOTEBOOKS_PER_SESSION: usize = 5;
/// A warm session also takes one or two minutes to reach its first job.
const MIN_COLD_START: Seconds = Seconds::from_minutes(4);

pub(super) fn collect_findings(analysis: &RunAnalysis) -> Vec<Finding> {
    let notebooks = analysis
        .timeline
        .executions
        .iter()
        .filter(|execution| get_session_use(execution).is_some());
    let mut notebooks_by_tag: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for notebook in notebooks {
        let tag = notebook.activity.spark_output().and_then(|spark| spark.tag.as_deref());
        notebooks_by_tag.entry(tag).or_default().push(notebook);
    }
    let untagged_notebooks = notebooks_by_tag.remove(&None).unwrap_or_default();
    let mut findings = (notebooks_by_tag.iter())
        .filter_map(|(&tag, notebooks)| find_tag_without_reuse(analysis, tag?, notebooks))
        .collect_vec();
    // A notebook whose tag is unique cannot share a session, like an untagged one.
    let unique_tag_notebooks =
        notebooks_by_tag.into_values().filter(|notebooks| notebooks.len() == 1).flatten();
    findings.extend(find_repeated_startup(
        analysis,
        &list_session_creators(untagged_notebooks.into_iter().chain(unique_tag_notebooks)),
    ));
    if findings.is_empty() || analysis.compute_layer_growth(Layer::Startup).is_some() {
        findings.extend(find_slow_startup(analysis));
    }
    findings
}

fn get_session_use(execution: &Execution) -> Option<SessionExecutions> {
    execution.activity.spark_output()?.get_session_use()
}

/// The `notebooks` that created a session, excluding retries, which always need a new one.
fn list_session_creators<'a>(
    notebooks: impl Iterator<Item = &'a Execution<'a>>,
) -> Vec<&'a Execution<'a>> {
    let has_created_session =
        |execution: &&Execution| execution.activity.get_created_session().is_some();
    notebooks.filter(|execution| execution.attempt == 1).filter(has_created_session).collect()
}

/// The start-up time of the sessions beyond `required_count`, and the median start-up time.
fn estimate_extra_startup(
    analysis: &RunAnalysis,
    creators: &[&Execution],
    required_count: usize,
) -> Option<(Seconds, Seconds)> {
    let iter_startups = || {
        creators
            .iter()
            .filter(|execution| execution.is_startup_known())
            .map(|execution| execution.sum_state_time(ActivityState::Starting))
    };
    let median_startup = Seconds::from(compute_median(iter_startups())?);
    let wall_time = iter_startups()
        .sum::<Seconds>()
        .min(analysis.timeline.profile.sum_state_time(ActivityState::Starting));
    Some((wall_time - median_startup.mul_f64(required_count as f64), median_startup))
}

fn find_tag_without_reuse(
    analysis: &RunAnalysis,
    tag: &str,
    notebooks: &[&Execution],
) -> Option<Finding> {
    let creators = list_session_creators(notebooks.iter().copied());
    let required_count = notebooks.len().div_ceil(NOTEBOOKS_PER_SESSION);
    // Notebooks that start simultaneously race to create a session, so a few extra are normal.
    if creators.len() <= required_count || creators.len() * 2 <= notebooks.len() {
        return None;
    }
    let extra_startup = estimate_extra_startup(analysis, &creators, required_count);
    let is_shared = creators.iter().any(|execution| {
        execution.activity.spark_output().is_some_and(|spark| spark.sharing.is_some())
    });
    let evidence = format!(
        "{} with the tag {} started {}, instead of {required_count}{}.{}",
        format_count(notebooks.len(), "notebook"),
        quote_name(tag),
        format_count(creators.len(), "session"),
        extra_startup
            .map_or_default(|(_, median_startup)| format!(", at about {median_startup} each")),
        if is_shared { "" } else { " None was a high-concurrency session." },
    );
    let saving = extra_startup.map(|(saving, _)| saving);
    Some(
        Finding::new(FindingKind::TagWithoutReuse, saving, evidence)
            .with_activity(creators.last()?.name()),
    )
}

fn find_repeated_startup(analysis: &RunAnalysis, creators: &[&Execution]) -> Option<Finding> {
    let names = format_name_list(creators.iter().map(|execution| execution.name()));
    let description =
        format!("{} each started a session ({names})", format_count(creators.len(), "notebook"));
    match estimate_extra_startup(analysis, creators, 1) {
        Some((saving, median_startup)) => analysis.is_significant_saving(saving).then(|| {
            let evidence = format!("{description}, with about {median_startup} of start-up each.");
            Finding::new(FindingKind::RepeatedStartup, saving, evidence)
        }),
        None => {
            let is_sequential =
                compute_concurrency(creators.iter().map(|execution| execution.interval))?.peak == 1;
            (is_sequential && creators.len() >= 3).then(|| {
                let evidence =
                    format!("{description}, sequentially. Their start-up times are unknown.");
                Finding::new(FindingKind::RepeatedStartup, None, evidence)
            })
        }
    }
}

fn find_slow_startup(analysis: &RunAnalysis) -> Option<Finding> {
    let entry = analysis.find_top_activity(Layer::Startup)?;
    let [_, startup, _] = entry.compare_layers();
    let mean = startup.mean?;
    let startup_growth = entry.baseline.and_then(|baseline| {
        baseline.get_layer(Layer::Startup)?.compute_growth(entry.sum_layer(Layer::Startup)?)
    });
    let saving = match startup_growth {
        Some(growth) => entry.to_wall_time(growth),
        None if mean >= MIN_COLD_START => entry.to_wall_time(entry.sum_layer(Layer::Startup)?),
        None => return None,
    };
    let evidence = format!(
        "{} took {} to reach its first Spark job{}.",
        quote_name(entry.name()),
        startup.format_mean(),
        startup
            .baseline_mean
            .map_or_default(|baseline_mean| format!("; it usually takes {baseline_mean}")),
    );
    analysis.is_significant_saving(saving).then(|| {
        Finding::new(FindingKind::SlowStartup, saving, evidence).with_activity(entry.name())
    })
}
