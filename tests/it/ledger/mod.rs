//! The ledger's files: backups, external changes, corruption, format and permissions.

mod backup;
mod bucket_bounds;
mod corruption;
mod external_changes;
mod permissions;
mod read_only;
mod restore;
mod serialized_names;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Output;

use fabric_latency_exporter::ledger::Ledger;
use fabric_latency_exporter::model::Seconds;
use fabric_latency_exporter::simulator::Monitoring;
use tempfile::TempDir;
use tokio::process::Command;

use test_support::process::{TestDirectory, get_executable_path};
use test_support::tenants::{START, build_single_pipeline_tenant, offset_start_by_minutes};
use test_support::{HarnessBuilder, TestHarness};

const DATABASE: &str = "ledger.sqlite";
const WAL: &str = "ledger.sqlite-wal";
const SHM: &str = "ledger.sqlite-shm";
const STORAGE_PATH: &str = "FABRIC_EXPORTER_STORAGE__PATH";
/// `nobody`. File permissions do not apply to root, so a test that runs as root switches to it.
const UNPRIVILEGED_ID: u32 = 65_534;

/// Starts a harness and polls until `minute`. Its pipeline runs every 5 minutes until minute 60.
async fn start_harness(minute: u64) -> TestHarness {
    let (tenant, ..) = build_single_pipeline_tenant(
        Monitoring::None,
        5,
        Seconds::from_hours(1),
        offset_start_by_minutes(60),
    );
    let mut harness =
        HarnessBuilder::new(tenant, START, "").without_rate_limits().start_harness().await;
    harness.run_until(offset_start_by_minutes(minute)).await;
    harness
}

/// Closes the harness's ledger, and restarts on the ledger in `directory`, which may be the same.
fn reopen_ledger(harness: &mut TestHarness, directory: &Path) {
    close_ledger(harness);
    harness.ledger = Ledger::open(directory).unwrap();
    harness.restart_after(Seconds::ZERO);
}

/// Drops every handle on the harness's ledger, by switching the harness to an empty one.
fn close_ledger(harness: &mut TestHarness) {
    harness.ledger = Ledger::open(&create_directory(harness)).unwrap();
    harness.restart_after(Seconds::ZERO);
}

/// Creates an empty directory that is removed with the harness.
fn create_directory(harness: &TestHarness) -> PathBuf {
    TempDir::new_in(&harness.directory).unwrap().keep()
}

/// Copies `names` from an idle `storage.path` to a new directory, as `kill -9` leaves them.
fn copy_ledger_files(harness: &TestHarness, names: &[&str]) -> PathBuf {
    let directory = create_directory(harness);
    // In a child process, because closing a file here would release SQLite's POSIX locks on it.
    let mut copy_command = std::process::Command::new("cp");
    copy_command.current_dir(&harness.config.storage.path).args(names).arg(&directory);
    assert!(copy_command.status().unwrap().success(), "cannot copy {names:?}");
    directory
}

/// Runs the binary with `arguments` and the given `storage.path`.
async fn run_command(harness: &TestHarness, storage_path: &Path, arguments: &[&str]) -> Output {
    let test_directory = TestDirectory::new(harness.simulator.url(), "");
    test_directory.build_command(arguments).env(STORAGE_PATH, storage_path).output().await.unwrap()
}

/// Creates a backup of the harness's ledger, named `ledger.sqlite`, and returns its path.
async fn create_backup(harness: &TestHarness) -> PathBuf {
    let file = create_directory(harness).join(DATABASE);
    let arguments = ["backup", file.to_str().unwrap()];
    get_stdout(run_command(harness, &harness.config.storage.path, &arguments).await);
    file
}

/// Builds a command that runs the binary as a user to whom file permissions apply.
fn build_unprivileged_command(test_directory: &TestDirectory, arguments: &[&str]) -> Command {
    // The build directory may not be accessible to that user.
    let executable = test_directory.join_path("exporter");
    if !executable.exists() {
        let mut copy_command = std::process::Command::new("cp");
        copy_command.arg(get_executable_path()).arg(&executable);
        assert!(copy_command.status().unwrap().success());
    }
    for name in ["", "exporter", "config.yaml", "token"] {
        set_mode(&test_directory.join_path(name), 0o755);
    }
    let template = test_directory.build_command(&[]);
    let variables = template.as_std().get_envs().map(|(name, value)| (name, value.unwrap()));
    let mut command = Command::new(executable);
    command.env_clear().envs(variables).args(arguments);
    command.current_dir(test_directory.join_path("")).kill_on_drop(true);
    if rustix::process::geteuid().is_root() {
        command.uid(UNPRIVILEGED_ID).gid(UNPRIVILEGED_ID);
    }
    command
}

/// Returns the standard output of a command that must have succeeded.
#[track_caller]
fn get_stdout(output: Output) -> Vec<u8> {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Asserts that a command exited with status 1 and printed `expected`.
#[track_caller]
fn assert_fails_with(output: &Output, expected: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && stderr.contains(expected), "{stderr}");
}

async fn get_ledger_up(harness: &mut TestHarness) -> f64 {
    harness.scrape_metrics().await.get_value("fabric_exporter_ledger_up", &[]).unwrap()
}

fn list_files(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn get_mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o7777
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}
