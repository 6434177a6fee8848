//! The `explain` command.

mod files;
mod lookup;
mod target;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::ValueEnum;

use super::{Context, terminal};
use crate::pages;
use crate::query::RunView;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("subject").required(true))]
pub struct Args {
    /// A run ID, a Fabric portal URL, or [WORKSPACE/]PIPELINE for the pipeline's latest run
    #[arg(group = "subject")]
    run: Option<String>,
    /// Read one run from saved queryactivityruns responses; - is standard input
    #[arg(long, group = "subject", num_args = 1.., value_name = "FILE")]
    file: Vec<PathBuf>,
    /// Output format
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Show every activity, finding, Spark session, copy and child run
    #[arg(long)]
    full: bool,
    /// Where to read the run from
    #[arg(long, value_enum, default_value_t = Source::Auto, conflicts_with = "file")]
    source: Source,
    /// Number of baseline runs to fetch from Fabric [default: 3 to 10, depending on run size]
    #[arg(long, value_name = "N", conflicts_with = "file")]
    history: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// Text for a terminal
    Text,
    /// JSON with all values. Durations are in seconds; missing values are null
    Json,
    /// The run page as a standalone HTML file
    Html,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Source {
    /// The ledger if it has the run, otherwise Fabric
    Auto,
    /// Only the ledger
    Ledger,
    /// Only Fabric
    Fabric,
}

pub async fn run_explain(args: Args, context: &Context) -> anyhow::Result<ExitCode> {
    let config = context.load_config()?;
    let run_data = match &args.run {
        Some(argument) => {
            let lookup =
                lookup::RunLookup { context, config: &config, baseline_run_count: args.history };
            lookup.find_run(&target::parse_target(argument), args.source).await?
        }
        None => files::load_files(&args.file, &config).await?,
    };
    let view = RunView::new(&run_data, &config.cost);
    terminal::print_output(match args.format {
        Format::Text => text::render_run(&view, terminal::get_terminal_width(), args.full),
        Format::Json => serde_json::to_string_pretty(&view)? + "\n",
        Format::Html => terminal::escape_lines(&pages::render_standalone(&view)?),
    })?;
    Ok(ExitCode::SUCCESS)
}
