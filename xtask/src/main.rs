//! The `cargo xtask` command.

use std::fs;
use std::path::Path;

use anyhow::{Context, ensure};
use clap::Parser;
use xtask::dashboards;
use xtask::study::Study;

#[derive(Parser)]
enum Command {
    /// Regenerate the files in dashboards/.
    Dashboards,
    /// Run a study, print its measurements, and fail if one misses its target.
    Study { study: Study },
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Dashboards => {
            let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../dashboards");
            for (file_name, dashboard) in dashboards::build_all() {
                let path = directory.join(file_name);
                fs::write(&path, format!("{dashboard:#}\n"))
                    .with_context(|| format!("cannot write {}", path.display()))?;
            }
        }
        Command::Study { study } => {
            let missed_targets = study.run();
            ensure!(missed_targets.is_empty(), "missed targets: {}", missed_targets.join("; "));
        }
    }
    Ok(())
}
