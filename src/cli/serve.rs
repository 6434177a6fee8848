//! The `serve` command and `--config.check`.

use std::process::ExitCode;

use super::{Context, terminal};
use crate::app::{Daemon, run_until_signal};
use crate::state::AppState;
use crate::web::{self, Server};

pub async fn run_daemon(options: &web::WebOptions, context: &Context) -> anyhow::Result<ExitCode> {
    let (clock, context) = (context.clock(), context.clone());
    let load_config = Box::new(move || context.load_config());
    run_until_signal(Daemon::start(load_config, options, clock, AppState::default())).await?;
    Ok(ExitCode::SUCCESS)
}

/// Runs `--config.check`. It needs no credentials and writes no file, so it can run in CI.
pub fn check_config(options: &web::WebOptions, context: &Context) -> anyhow::Result<ExitCode> {
    context.load_config()?;
    Server::new(options)?;
    terminal::print_output("The configuration is valid.\n")?;
    Ok(ExitCode::SUCCESS)
}
