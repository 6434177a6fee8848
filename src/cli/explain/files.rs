//! Reads the `--file` arguments.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, ensure};
use itertools::Itertools;

use crate::cli::terminal::Spinner;
use crate::config::Config;
use crate::query::{RunData, RunDataSource, load_run_data};

/// The size limit of all files together: enough for 100,000 activities with inputs and outputs, in
/// UTF-16.
const MAX_TOTAL_BYTES: u64 = 1 << 30;

pub(super) async fn load_files(paths: &[PathBuf], config: &Arc<Config>) -> anyhow::Result<RunData> {
    let mut remaining_bytes = MAX_TOTAL_BYTES;
    let mut files = Vec::new();
    for path in paths {
        let bytes = read_file(path, remaining_bytes)
            .with_context(|| format!("cannot read {}", describe_path(path)))?;
        remaining_bytes -= bytes.len() as u64;
        files.push(bytes);
    }
    let _spinner = Spinner::start("Reading the activities");
    load_run_data(RunDataSource::Files(&files), config).await.with_context(|| {
        format!("cannot explain {}", paths.iter().map(|path| describe_path(path)).join(" + "))
    })
}

fn read_file(path: &Path, max_bytes: u64) -> anyhow::Result<Vec<u8>> {
    const SIZE_ERROR: &str =
        "the files exceed 1 GiB; save the responses without `input` and `output`";
    let (source, size): (Box<dyn Read>, _) = if is_standard_input(path) {
        (Box::new(io::stdin()), 0)
    } else {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        (Box::new(file), size)
    };
    ensure!(size <= max_bytes, SIZE_ERROR);
    let mut bytes = Vec::with_capacity(usize::try_from(size)?);
    source.take(max_bytes + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= max_bytes, SIZE_ERROR);
    Ok(bytes)
}

fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

fn describe_path(path: &Path) -> String {
    if is_standard_input(path) { "standard input".into() } else { path.display().to_string() }
}
