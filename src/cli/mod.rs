//! The command line: the global flags, and one module for each command.

mod backfill;
mod backtest;
mod backup;
mod check;
mod context;
#[cfg(feature = "demo")]
mod demo;
mod explain;
mod heap;
mod logging;
mod report;
mod serve;
pub mod terminal;

use std::io;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

pub use context::Context;

use crate::{config, web};

/// `EX_USAGE`: the flags or the configuration are invalid, so a retry cannot succeed.
const USAGE_EXIT_CODE: u8 = 64;

/// Prometheus exporter for Microsoft Fabric pipelines. Shows which layer of a run became slower,
/// and alerts before a deadline is missed.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    context: Context,
    /// Validate the config file and the web config file, then exit
    #[arg(long = "config.check", global = true)]
    check_config: bool,
    #[command(flatten)]
    web: web::WebOptions,
    #[command(flatten)]
    logging: logging::Args,
}

#[derive(Subcommand)]
enum Command {
    /// Poll Fabric, and serve /metrics and the web pages (the default)
    Serve,
    /// Run the exporter on a simulated tenant. Needs no credentials or config
    #[cfg(feature = "demo")]
    Demo,
    /// Verify credentials and API permissions, and print a fix for each failure
    Check(check::Args),
    /// Break down the duration of one run by layer and activity
    Explain(explain::Args),
    /// List run counts and p50 and p95 durations for each pipeline and day
    Report(report::Args),
    /// Replay the stored history, and list the alerts that would have fired
    Backtest(backtest::Args),
    /// Export the stored history as OpenMetrics, for import with promtool
    Backfill(backfill::Args),
    /// Write a consistent copy of the ledger, even while the daemon runs
    Backup(backup::Args),
}

/// Parses the process's arguments and runs the command.
pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(usage) if usage.use_stderr() => {
            terminal::print_note(usage.render());
            return USAGE_EXIT_CODE.into();
        }
        Err(help) => {
            terminal::print_output(help.render().ansi()).ok();
            return ExitCode::SUCCESS;
        }
    };
    cli.logging.install_subscriber();
    run_command(cli).unwrap_or_else(|error| report_error(&error))
}

fn run_command(Cli { command, context, check_config, web, .. }: Cli) -> anyhow::Result<ExitCode> {
    if check_config {
        return serve::check_config(&web, &context);
    }
    if matches!(command, None | Some(Command::Serve)) {
        heap::reexec_with_single_arena();
    }
    // The work is I/O-bound, so more threads would only use more memory.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .max_blocking_threads(16)
        .enable_all()
        .build()?;
    let result = runtime.block_on(async {
        match command.unwrap_or(Command::Serve) {
            Command::Serve => serve::run_daemon(&web, &context).await,
            #[cfg(feature = "demo")]
            Command::Demo => demo::run_demo(&web, &context).await,
            Command::Check(args) => check::run_check(args, &context).await,
            Command::Explain(args) => explain::run_explain(args, &context).await,
            Command::Report(args) => report::run_report(args, &context).await,
            Command::Backtest(args) => backtest::run_backtest(args, &context).await,
            Command::Backfill(args) => backfill::run_backfill(args, &context).await,
            Command::Backup(args) => backup::run_backup(args, &context).await,
        }
    });
    // A hung DNS lookup must not block the exit.
    runtime.shutdown_background();
    result
}

fn report_error(error: &anyhow::Error) -> ExitCode {
    let mut io_errors = error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>());
    if io_errors.any(|cause| cause.kind() == io::ErrorKind::BrokenPipe) {
        // The reader, such as `head`, closed the pipe deliberately.
        return ExitCode::SUCCESS;
    }
    let message = format!("{error:#}");
    if error.is::<config::Error>() {
        terminal::print_error(message);
        return USAGE_EXIT_CODE.into();
    }
    // Only a configuration error has several lines: any other newline comes from a name.
    terminal::print_error(terminal::escape_text(&message));
    ExitCode::FAILURE
}
