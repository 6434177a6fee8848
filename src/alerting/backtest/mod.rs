//! Replays stored history through the alerting code, to list the alerts that it would have raised.

mod as_of;
mod replay;

use jiff::Timestamp;
use serde::Serialize;
use strum::IntoEnumIterator;

use super::fold::{Checkpoint, RunHistory};
use super::{Measure, Percentiles, RegressionCause, State};
use crate::analysis::regression::MeasureSummary;
use crate::config::Config;
use crate::ledger::{ReadTransaction, Result};
use crate::model::{Interval, Pipeline, RunId, Workspace};

/// The backtest result of one pipeline.
#[derive(Clone, Debug, Serialize)]
pub struct Backtest {
    pub workspace: String,
    pub pipeline: String,
    pub deadlines: Vec<DeadlineBacktest>,
    /// The regressions that were open at some time in the period, in the order of opening.
    pub regressions: Vec<RegressionAlert>,
}

/// The outcomes and alerts of one deadline.
#[derive(Clone, Debug, Default, Serialize)]
pub struct DeadlineBacktest {
    pub deadline: String,
    /// The number of windows that ended `met`.
    pub met: u32,
    /// The number of windows that ended `late`.
    pub late: u32,
    /// The number of windows that passed their due time and ended with no completed run.
    pub missed: u32,
    pub alerts: Vec<DeadlineAlert>,
    /// Why the replay may differ from what the daemon would have reported.
    pub caveat: Option<String>,
}

/// One incident: a continuous period in the paging states, or in `misconfigured`.
#[derive(Clone, Debug, Serialize)]
pub struct DeadlineAlert {
    pub fired: Timestamp,
    /// `None` if it is still firing at the end of the period.
    pub resolved: Option<Timestamp>,
    /// The due time of the window that it fired for.
    pub due: Option<Timestamp>,
    /// The distinct states of the incident, in order.
    pub states: Vec<State>,
    /// The last state of that window.
    pub outcome: State,
    /// The run that it fired for.
    pub run: Option<RunId>,
    /// The status's reason when it fired.
    pub reason: String,
}

/// One regression, from opening to closing.
#[derive(Clone, Debug, Serialize)]
pub struct RegressionAlert {
    pub fired: Timestamp,
    /// `None` if it is still open.
    pub resolved: Option<Timestamp>,
    /// When its first slow run ended.
    pub since: Timestamp,
    pub measure: Measure,
    #[serde(flatten)]
    pub cause: RegressionCause,
    /// Percentiles of its runs when it opened.
    pub recent: Percentiles,
    pub baseline: Percentiles,
}

impl Backtest {
    /// Replays one pipeline under `config`, regardless of the config that recorded its runs.
    pub fn replay_pipeline(
        reader: &ReadTransaction,
        config: &Config,
        workspace: &Workspace,
        pipeline: &Pipeline,
        period: Interval,
    ) -> Result<Self> {
        // After the last poll, a missing run is unknown, not missed.
        let known_until = workspace.discovered_at.max(pipeline.listed_at).max(pipeline.last_end);
        let end =
            pipeline.deleted_at.or(known_until).map_or(period.start, |time| time.min(period.end));
        let known_period = Interval::new(period.start, end);
        let deadlines = (config.find_deadline_rules(workspace, pipeline))
            .map(|deadline| {
                replay::replay_deadline(reader, config, deadline, pipeline.key, known_period)
            })
            .collect::<Result<_>>()?;

        let settings = config.resolve_pipeline_settings(workspace, pipeline);
        let mut regressions =
            replay_regressions(&RunHistory { reader, key: pipeline.key, settings: &settings })?;
        regressions.retain(|alert| alert.resolved.is_none_or(|time| time >= period.start));
        let (workspace, pipeline) = (workspace.label.clone(), pipeline.label.clone());
        Ok(Self { workspace, pipeline, deadlines, regressions })
    }
}

fn replay_regressions(history: &RunHistory) -> Result<Vec<RegressionAlert>> {
    let mut regressions: Vec<(Measure, Option<MeasureSummary>, Option<Timestamp>)> = Vec::new();
    history.fold_runs(Checkpoint::default(), |detector, sample| {
        for measure in Measure::iter() {
            let latest_regression =
                regressions.iter_mut().rev().find(|(entry_measure, ..)| *entry_measure == measure);
            match (
                latest_regression.filter(|(.., closed_at)| closed_at.is_none()),
                detector.get_open_regression(measure),
            ) {
                (Some((.., closed_at)), None) => *closed_at = Some(sample.end),
                (None, Some(_)) => {
                    regressions.push((measure, detector.summarise_measure(measure), None))
                }
                _ => {}
            }
        }
    })?;

    let mut alerts = Vec::new();
    for (measure, summary, resolved) in regressions {
        if let Some(MeasureSummary { recent, baseline: Some(baseline), open: Some(period) }) =
            summary
        {
            let (fired, since, cause) =
                (period.opened, period.since, history.find_cause(measure, period)?);
            alerts.push(RegressionAlert {
                fired,
                resolved,
                since,
                measure,
                cause,
                recent,
                baseline,
            });
        }
    }
    Ok(alerts)
}
