//! The `backtest` command.

use std::process::ExitCode;

use clap::ValueEnum;
use itertools::Itertools;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::Context;
use super::terminal::{self, BOLD, Cell, ERROR, Spinner, Table, WARNING, apply_style};
use crate::alerting::backtest::{Backtest, DeadlineAlert, RegressionAlert};
use crate::config::{Config, parse_lookback, parse_time_zone};
use crate::format;
use crate::model::policy::{DeadlineRule, Pattern};
use crate::model::{Interval, Seconds};
use crate::query::PipelineIndex;

#[derive(clap::Args)]
#[command(after_help = "\
Deadlines and pipeline settings come from --config.file, so a change can be tested before use:
  fabric-latency-exporter backtest --config.file trial.yaml --pipeline daily_load")]
pub struct Args {
    /// Include only matching workspaces: a name, a glob or an ID
    #[arg(long, value_name = "NAME", default_value = "*", hide_default_value = true)]
    workspace: String,
    /// Include only matching pipelines: a name, a glob or an ID
    #[arg(long, value_name = "NAME", default_value = "*", hide_default_value = true)]
    pipeline: String,
    /// Replay only this much history, such as 14d [default: all stored history]
    #[arg(long, value_name = "DURATION", value_parser = parse_lookback)]
    since: Option<Seconds>,
    /// IANA time zone for the times in the table, such as Europe/Amsterdam
    #[arg(long, value_name = "ZONE", default_value = "UTC", value_parser = parse_time_zone)]
    timezone: TimeZone,
    /// Output format
    #[arg(long, value_enum, default_value_t = OutputFormat::Table)]
    format: OutputFormat,
}

#[derive(Clone, Copy, ValueEnum)]
enum OutputFormat {
    /// Aligned columns, for a terminal
    #[value(alias = "text")]
    Table,
    /// JSON. Times are in UTC, durations are in seconds, and missing values are null
    Json,
}

#[derive(Serialize)]
struct BacktestOutput {
    pipelines_replayed: usize,
    /// The pipelines that have a deadline or a regression.
    pipelines: Vec<Backtest>,
    /// One message for each deadline that matches no stored pipeline.
    unmatched_deadlines: Vec<String>,
}

pub async fn run_backtest(args: Args, context: &Context) -> anyhow::Result<ExitCode> {
    let config = context.load_config()?;
    let ledger = context.open_ledger(&config)?;
    let now = context.clock().now();
    let since = args.since.map_or(Timestamp::MIN, |lookback| now - lookback);

    let pipeline_index = ledger.read_blocking(PipelineIndex::from_ledger)?;
    let selected_pipelines = pipeline_index
        .select_pipelines(&Pattern::new(&args.workspace), &Pattern::new(&args.pipeline))?;

    let spinner = Spinner::start("Replaying");
    let mut output = BacktestOutput {
        pipelines_replayed: selected_pipelines.len(),
        pipelines: Vec::new(),
        unmatched_deadlines: list_unmatched_deadlines(&config, &pipeline_index),
    };
    for (index, (workspace, pipeline)) in selected_pipelines.iter().enumerate() {
        spinner.set_message(format_args!(
            "Replaying pipeline {} of {}",
            index + 1,
            selected_pipelines.len()
        ));
        // One snapshot for each pipeline, so that a running daemon can checkpoint its WAL.
        let period = Interval::new(since, now);
        let backtest = ledger.read_blocking(|transaction| {
            Backtest::replay_pipeline(transaction, &config, workspace, pipeline, period)
        })?;
        if !backtest.deadlines.is_empty() || !backtest.regressions.is_empty() {
            output.pipelines.push(backtest);
        }
    }
    drop(spinner);

    terminal::print_output(match args.format {
        OutputFormat::Table => format_tables(&output, &args.timezone),
        OutputFormat::Json => serde_json::to_string_pretty(&output)? + "\n",
    })?;
    Ok(ExitCode::SUCCESS)
}

fn list_unmatched_deadlines(config: &Config, pipeline_index: &PipelineIndex) -> Vec<String> {
    let format_mismatch = |deadline: &DeadlineRule| {
        let error =
            pipeline_index.select_pipelines(&deadline.workspace, &deadline.pipeline).err()?;
        Some(format!("Deadline {}: {error}", deadline.label()))
    };
    config.deadlines.iter().filter_map(format_mismatch).collect()
}

fn format_tables(output: &BacktestOutput, zone: &TimeZone) -> String {
    let mut deadline_table =
        Table::new(["workspace", "pipeline", "deadline", "met", "late", "missed", "alerts"])
            .align_right(3..7);
    let (mut alerts, mut notes) = (Vec::new(), output.unmatched_deadlines.clone());
    for backtest in &output.pipelines {
        let Backtest { workspace, pipeline, deadlines, regressions } = backtest;
        for record in deadlines {
            let label = &record.deadline;
            let counts = [record.met, record.late, record.missed, record.alerts.len() as u32];
            let names = [workspace, pipeline, label].map(Cell::from);
            deadline_table.add_row(names.into_iter().chain(counts.map(Cell::from)));
            notes.extend(
                record.caveat.iter().map(|caveat| format!("{pipeline}, {label}: {caveat}")),
            );
            alerts.extend(record.alerts.iter().map(|alert| {
                let name = Cell::with_style(ERROR, format_args!("deadline {label}"));
                (alert.fired, alert.resolved, backtest, name, format_deadline_alert(alert))
            }));
        }
        alerts.extend(regressions.iter().map(|alert| {
            let name = Cell::with_style(WARNING, format_args!("regression {}", alert.measure));
            (alert.fired, alert.resolved, backtest, name, format_regression_alert(alert))
        }));
    }

    let fired_header = format!("fired ({})", zone.iana_name().unwrap_or("UTC"));
    let mut alert_table =
        Table::new([&fired_header, "duration", "workspace", "pipeline", "alert", "description"]);
    let (alert_count, pipeline_count) = (alerts.len(), output.pipelines_replayed);
    for (fired_at, resolved_at, backtest, name, description) in
        alerts.into_iter().sorted_by_key(|alert| alert.0)
    {
        let duration = resolved_at.map_or("firing".into(), |resolved_at| {
            Seconds::between(fired_at, resolved_at).to_string()
        });
        let fired_text = zone.to_datetime(fired_at).strftime("%F %H:%M").to_string();
        let cells =
            [&fired_text, &duration, &backtest.workspace, &backtest.pipeline].map(Cell::from);
        alert_table.add_row(cells.into_iter().chain([name, description.into()]));
    }
    let headline = format!(
        "{} would have fired, on the history of {}.",
        format::format_count(alert_count, "alert"),
        format::format_count(pipeline_count, "pipeline")
    );
    let has_deadlines = output.pipelines.iter().any(|backtest| !backtest.deadlines.is_empty());
    let notes = notes.iter().map(|note| apply_style(WARNING, note) + "\n").join("");
    [
        Some(apply_style(BOLD, headline) + "\n"),
        (alert_count > 0).then(|| alert_table.to_string()),
        has_deadlines.then(|| deadline_table.to_string()),
        (!notes.is_empty()).then_some(notes),
    ]
    .into_iter()
    .flatten()
    .join("\n")
}

fn format_deadline_alert(alert: &DeadlineAlert) -> String {
    let outcome =
        alert.resolved.map(|_| &alert.outcome).filter(|state| !alert.states.contains(state));
    format!("{}. {}", alert.states.iter().chain(outcome).join(", then "), alert.reason)
}

fn format_regression_alert(alert: &RegressionAlert) -> String {
    let RegressionAlert { recent, baseline, cause, .. } = alert;
    let layer = cause.layer.map_or_default(|layer| format!("; layer {layer}"));
    let activity = (cause.activity.as_ref())
        .map_or_default(|growth| format!("; \"{}\" grew by {}", growth.name, growth.by));
    format!(
        "p50 {} to {}, p95 {} to {}{layer}{activity}",
        baseline.p50, recent.p50, baseline.p95, recent.p95
    )
}
