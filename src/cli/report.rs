//! The `report` command.

use std::process::ExitCode;

use anyhow::Context as _;
use clap::ValueEnum;
use itertools::Itertools;
use jiff::ToSpan;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::Context;
use super::terminal::{self, BOLD, DIM, Spinner, Table, apply_style, escape_text};
use crate::config::{Config, parse_time_zone};
use crate::format::{
    format_count, format_date, format_exclusions, format_number, format_or_dash, format_rounded,
};
use crate::ledger::ReadTransaction;
use crate::model::Interval;
use crate::model::policy::Pattern;
use crate::query::overview::{RegressionView, describe_cause, get_measure_name};
use crate::query::{DayRow, PipelineIndex, RankingRow, Report};

/// The number of ranking rows shown without `--ranking`.
const DEFAULT_RANKING_ROWS: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Include only this workspace: a name, glob or ID
    #[arg(long, value_name = "NAME", default_value = "*", hide_default_value = true)]
    workspace: String,
    /// Include only this pipeline: a name, glob or ID
    #[arg(long, value_name = "NAME", default_value = "*", hide_default_value = true)]
    pipeline: String,
    /// Number of days to cover, including today
    #[arg(long, value_name = "N", default_value_t = 14)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=3_660))]
    days: u16,
    /// Time zone that defines the day boundaries
    #[arg(long, value_name = "ZONE", default_value = "UTC", value_parser = parse_time_zone)]
    timezone: TimeZone,
    /// Show only the full ranking of pipelines by potential saving in minutes and CU-seconds
    #[arg(long)]
    ranking: bool,
    /// Output format
    #[arg(long, value_enum, default_value_t = Format::Table)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Tables for a terminal
    #[value(alias = "text")]
    Table,
    /// CSV with one row per pipeline and day, or per pipeline with --ranking. Durations are in
    /// seconds; missing values are empty
    Csv,
    /// JSON with the days, the ranking and the open regressions. Durations are in seconds; missing
    /// values are null
    Json,
}

pub async fn run_report(args: Args, context: &Context) -> anyhow::Result<ExitCode> {
    let config = context.load_config()?;
    let today = context.clock().now().to_zoned_datetime(args.timezone.clone());
    let first_day = today.checked_sub(i64::from(args.days - 1).days())?.start_of_day()?;
    let period =
        Interval::new(first_day.timestamp(), today.tomorrow()?.start_of_day()?.timestamp());
    let mut report = context
        .open_ledger(&config)?
        .read_blocking(|transaction| load_report(transaction, &config, &args, period))?;
    if report.ranking.is_empty() {
        terminal::print_note(format_args!(
            "No run has finished in the last {}.",
            format_count(args.days, "day")
        ));
    }
    if args.ranking {
        report.days.clear();
    }
    terminal::print_output(match args.format {
        Format::Table => format_tables(&report, args.ranking),
        Format::Csv if args.ranking => {
            format_csv(report.ranking.into_iter().map(|row| RankingRow {
                workspace: escape_formula(&row.workspace),
                pipeline: escape_formula(&row.pipeline),
                ..row
            }))?
        }
        Format::Csv => format_csv(report.days.into_iter().map(|row| DayRow {
            workspace: escape_formula(&row.workspace),
            pipeline: escape_formula(&row.pipeline),
            ..row
        }))?,
        Format::Json => serde_json::to_string_pretty(&report)? + "\n",
    })?;
    Ok(ExitCode::SUCCESS)
}

fn load_report(
    transaction: &ReadTransaction,
    config: &Config,
    args: &Args,
    period: Interval,
) -> anyhow::Result<Report> {
    let (workspace, pipeline) = (Pattern::new(&args.workspace), Pattern::new(&args.pipeline));
    let index = PipelineIndex::from_ledger(transaction)?;
    let selected_pipelines = index.select_pipelines(&workspace, &pipeline)?;
    let spinner = Spinner::start("Reading the ledger");
    let pipelines = (1..).zip(&selected_pipelines).map(|(number, &pipeline)| {
        spinner
            .set_message(format_args!("Reading pipeline {number} of {}", selected_pipelines.len()));
        pipeline
    });
    Ok(Report::from_ledger(transaction, config, pipelines, period, &args.timezone)?)
}

fn format_tables(report: &Report, is_ranking_only: bool) -> String {
    let has_runs = !report.ranking.is_empty();
    let sections = [
        (has_runs && !is_ranking_only).then(|| build_days_table(&report.days).to_string()),
        has_runs.then(|| format_ranking(&report.ranking, is_ranking_only)),
        (!report.regressions.is_empty() && !is_ranking_only).then(|| {
            let title = apply_style(BOLD, "Open regressions");
            format!("{title}\n{}", build_regressions_table(&report.regressions))
        }),
    ];
    sections.into_iter().flatten().join("\n")
}

fn format_ranking(ranking: &[RankingRow], is_complete: bool) -> String {
    let row_count =
        if is_complete { ranking.len() } else { DEFAULT_RANKING_ROWS.min(ranking.len()) };
    let footer = match ranking.len() - row_count {
        0 => String::new(),
        omitted_count => {
            apply_style(
                DIM,
                format_args!("and {} more; --ranking shows them", format_number(omitted_count)),
            ) + "\n"
        }
    };
    let title = apply_style(
        BOLD,
        "Potential savings: minutes of waiting, and CU-seconds of Copy billing rounded up",
    );
    format!("{title}\n{}{footer}", build_ranking_table(&ranking[..row_count]))
}

/// One row per regressed measure, with the detector's values.
fn build_regressions_table(regressions: &[RegressionView]) -> Table {
    let headings =
        ["workspace", "pipeline", "measure", "since", "usual p50", "recent p50", "what grew"];
    let mut table = Table::new(headings).align_right([4, 5]);
    for regression in regressions {
        for status in &regression.measures {
            let Some(open_regression) = &status.open else { continue };
            table.add_row([
                regression.workspace.clone(),
                regression.pipeline.clone(),
                get_measure_name(status.measure).into(),
                format_date(open_regression.episode.since),
                format_or_dash(status.baseline.map(|baseline| baseline.p50)),
                status.recent.p50.to_string(),
                describe_cause(&open_regression.cause),
            ]);
        }
    }
    table
}

fn build_days_table(days: &[DayRow]) -> Table {
    let headings =
        ["workspace", "pipeline", "day", "runs", "failed", "p50", "p95", "p95 start delay"];
    let mut table = Table::new(headings).align_right(3..headings.len());
    for row in days {
        let names = [row.workspace.clone(), row.pipeline.clone(), row.day.to_string()];
        let times =
            [row.p50_seconds, row.p95_seconds, row.p95_start_delay_seconds].map(format_or_dash);
        table.add_row(
            names.into_iter().chain([row.runs, row.failed].map(format_number)).chain(times),
        );
    }
    table
}

fn build_ranking_table(ranking: &[RankingRow]) -> Table {
    let headings = [
        "workspace",
        "pipeline",
        "runs",
        "minutes",
        "start delay",
        "queued",
        "startup",
        "idle",
        "CU-s",
        "CU-s excludes",
    ];
    let mut table = Table::new(headings).align_right(2..headings.len() - 1);
    for row in ranking {
        let times = [
            row.waiting_seconds,
            row.start_delay_seconds,
            row.queued_seconds,
            row.startup_seconds,
            row.idle_seconds,
        ];
        let minutes =
            times.map(|time| format_or_dash(time.map(|time| format_rounded(time.as_f64() / 60.0))));
        let waste =
            format_or_dash(row.rounding_waste_cu_seconds.map(|waste| format_rounded(waste.0)));
        let exclusions = format_or_dash(
            row.cost_exclusions.map(|total| format_exclusions(total).unwrap_or("nothing".into())),
        );
        let labels = [row.workspace.clone(), row.pipeline.clone(), format_number(row.runs)];
        table.add_row(labels.into_iter().chain(minutes).chain([waste, exclusions]));
    }
    table
}

fn format_csv<Row: Serialize + Default>(rows: impl Iterator<Item = Row>) -> anyhow::Result<String> {
    // The writer derives the header from the first row, so an empty report needs a placeholder row.
    let mut rows = rows.peekable();
    let is_empty = rows.peek().is_none();
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows.chain(is_empty.then(Row::default)) {
        writer.serialize(row)?;
    }
    let text = String::from_utf8(writer.into_inner()?).context("the CSV is not UTF-8")?;
    Ok(if is_empty { text.split_inclusive('\n').take(1).collect() } else { text })
}

/// Escapes `name` so that a spreadsheet does not evaluate it as a formula.
fn escape_formula(name: &str) -> String {
    let name = escape_text(name);
    let is_formula = name.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{name}") } else { name.into_owned() }
}
