//! The `demo` command: the daemon on a simulated tenant. It reads no credentials, endpoints or
//! settings from the environment, and removes its files on exit.

use std::fmt::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::{fs, io};

use anyhow::Context as _;
use serde_json::json;

use super::Context;
use super::terminal::{self, BOLD, DIM, WARNING, apply_style};
use crate::app::{Daemon, run_until_signal};
use crate::config::Config;
use crate::simulator::{self, CAPACITY_DATABASE, CAPACITY_ENVELOPE_TABLE, Simulator};
use crate::state::AppState;
use crate::web;

/// The settings that do not depend on the simulator's URL or the temporary directory.
const STATIC_CONFIG: &str = include_str!("demo.yaml");

const EXAMPLE_COMMANDS: [(&str, &str); 5] = [
    ("explain daily_load", "the time breakdown of the latest run"),
    ("report", "runs, p50 and p95 for each pipeline and day"),
    ("check", "source permissions and upcoming deadlines"),
    ("backtest", "the alerts that this history would have raised"),
    ("backfill > history.om", "the history, for Prometheus"),
];

pub async fn run_demo(options: &web::WebOptions, context: &Context) -> anyhow::Result<ExitCode> {
    let (shard, clock) = (context.get_shard()?, context.clock());
    let directory = tempfile::Builder::new().prefix("fabric-demo-").tempdir();
    let directory = directory.context(
        "cannot create the demo's temporary directory: set TMPDIR to a writable directory",
    )?;
    let simulator_clock = clock.clone();
    let simulator = Simulator::start(
        simulator::build_demo_tenant(clock.now()),
        Arc::new(move || simulator_clock.now()),
    )
    .await?;
    let file = write_config(directory.path(), &simulator)?;
    tracing::warn!(config = %file.display(), "this is a demo: the tenant is simulated");
    if let Some(ignored_file) = context.config_file() {
        tracing::warn!(file = %ignored_file.display(), "the demo ignores --config.file and writes its own config");
    }

    let config_file = file.clone();
    let load_config =
        Box::new(move || Config::from_file(&config_file)?.with_shard(shard).map(Arc::new));
    run_until_signal(async {
        let daemon = Daemon::start(load_config, options, clock, AppState::simulated()).await?;
        // A closed standard output must not stop the daemon.
        terminal::print_output(format_instructions(&daemon, options, &file)?).ok();
        Ok(daemon)
    })
    .await?;
    Ok(ExitCode::SUCCESS)
}

fn write_config(directory: &Path, simulator: &Simulator) -> io::Result<PathBuf> {
    let (file, token) = (directory.join("config.yaml"), directory.join("token"));
    fs::write(&token, simulator.token())?;
    // A JSON string is valid YAML for any path.
    let quote_path = |path: &Path| json!(path.to_string_lossy());
    let (url, token, ledger) =
        (json!(simulator.url()), quote_path(&token), quote_path(&directory.join("data")));
    let (database, table) = (CAPACITY_DATABASE, CAPACITY_ENVELOPE_TABLE);
    let config = format!(
        "{STATIC_CONFIG}\n\
         fabric: {{api_url: {url}, requests_per_minute: 1000000}}\n\
         auth: {{method: token_file, token_file: {token}}}\n\
         storage: {{path: {ledger}}}\n\
         capacity: {{uri: {url}, database: {database}, table: {table}}}\n"
    );
    fs::write(&file, config)?;
    Ok(file)
}

fn format_instructions(
    daemon: &Daemon,
    options: &web::WebOptions,
    file: &Path,
) -> anyhow::Result<String> {
    let mut text = String::new();
    let simulated_label = apply_style(WARNING.bold(), "SIMULATED");
    writeln!(
        text,
        "\nThis demo monitors a {simulated_label} tenant. Nothing is read from Fabric.\n"
    )?;
    for address in daemon.addresses() {
        let url = format!(
            "{}://{}{}/",
            daemon.scheme(),
            to_connectable_address(*address),
            options.path_prefix()
        );
        writeln!(text, "  Pages    {}\n  Metrics  {url}metrics", apply_style(BOLD, &url))?;
    }
    writeln!(
        text,
        "  Config   {}\n\nWhile it runs, try these in another terminal:\n",
        file.display()
    )?;
    // The path as invoked, because after `cargo run` the binary is not on the PATH.
    let program = std::env::args_os().next().unwrap_or_default();
    for (command, description) in EXAMPLE_COMMANDS {
        writeln!(text, "  {}", apply_style(DIM, format_args!("# {description}")))?;
        writeln!(text, "  {} --config.file {} {command}", program.display(), file.display())?;
    }
    if cfg!(unix) {
        let description = "# reload the config, for example after you add a deadline";
        writeln!(text, "  {}\n  kill -HUP {}", apply_style(DIM, description), std::process::id())?;
    }
    writeln!(text, "\nCtrl-C stops it and removes its files.\n")?;
    Ok(text)
}

/// Replaces an unspecified IP address with localhost, so that a browser can connect to it.
fn to_connectable_address(bound_address: SocketAddr) -> SocketAddr {
    if bound_address.ip().is_unspecified() {
        (Ipv4Addr::LOCALHOST, bound_address.port()).into()
    } else {
        bound_address
    }
}
