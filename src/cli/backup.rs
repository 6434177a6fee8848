//! The `backup` command.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;

use super::{Context, terminal};

#[derive(clap::Args)]
#[command(after_help = "\
To restore, stop the daemon and put the file in storage.path as ledger.sqlite.
History is kept, and counters restart from zero.")]
pub struct Args {
    /// Path of the backup, which must not exist, or - for standard output
    #[arg(value_name = "FILE")]
    file: PathBuf,
}

pub async fn run_backup(Args { file }: Args, context: &Context) -> anyhow::Result<ExitCode> {
    let ledger = context.open_ledger(&*context.load_config()?)?;
    if file.as_os_str() == "-" {
        ensure!(
            !io::stdout().is_terminal(),
            "standard output is a terminal: redirect it to a file, and run docker or kubectl \
             exec without a TTY"
        );
        ledger.stream_backup(&mut io::stdout().lock())?;
    } else {
        ledger.save_backup(&file)?;
        terminal::print_note(format_args!(
            "Backed up {} to {}.",
            ledger.file().display(),
            file.display()
        ));
    }
    Ok(ExitCode::SUCCESS)
}
