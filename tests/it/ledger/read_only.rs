//! Commands that read a ledger whose directory and files are not writable.

use std::fs;
use std::path::Path;

use super::{
    DATABASE, SHM, WAL, assert_fails_with, build_unprivileged_command, close_ledger,
    copy_ledger_files, get_stdout, list_files, run_command, set_mode, start_harness,
};
use test_support::TestHarness;
use test_support::process::TestDirectory;

const REPORT_ARGUMENTS: [&str; 5] = ["report", "--days", "3660", "--format", "csv"];

/// Moves `directory` to the `storage.path` of a new test directory, and removes write permission.
fn create_read_only_directory(harness: &TestHarness, directory: &Path) -> TestDirectory {
    let test_directory = TestDirectory::new(harness.simulator.url(), "");
    fs::rename(directory, test_directory.join_path("data")).unwrap();
    list_files(&test_directory.join_path("data")).iter().for_each(|file| set_mode(file, 0o444));
    set_mode(&test_directory.join_path("data"), 0o555);
    test_directory
}

#[tokio::test]
async fn commands_read_every_commit_of_read_only_copy() {
    let mut harness = start_harness(90).await;
    let expected =
        get_stdout(run_command(&harness, &harness.config.storage.path, &REPORT_ARGUMENTS).await);
    assert!(String::from_utf8_lossy(&expected).contains("load"));
    let wal_copy = copy_ledger_files(&harness, &[DATABASE, WAL]);
    let wal_and_shm_copy = copy_ledger_files(&harness, &[DATABASE, WAL, SHM]);
    assert!(fs::metadata(wal_copy.join(WAL)).unwrap().len() > 0);
    close_ledger(&mut harness);
    let database_only_copy = copy_ledger_files(&harness, &[DATABASE]);

    for directory in [database_only_copy, wal_copy, wal_and_shm_copy] {
        let test_directory = create_read_only_directory(&harness, &directory);
        let run_unprivileged = async |arguments| {
            get_stdout(
                build_unprivileged_command(&test_directory, arguments).output().await.unwrap(),
            )
        };
        assert_eq!(run_unprivileged(&REPORT_ARGUMENTS[..]).await, expected);
        run_unprivileged(&["explain", "load", "--source", "ledger"]).await;
        run_unprivileged(&["backtest"]).await;
        run_unprivileged(&["backfill"]).await;
        test_directory.write_file("backup.sqlite", run_unprivileged(&["backup", "-"]).await);
        let report =
            run_command(&harness, &test_directory.join_path("backup.sqlite"), &REPORT_ARGUMENTS)
                .await;
        assert_eq!(get_stdout(report), expected);
        set_mode(&test_directory.join_path("data"), 0o700);
    }
}

#[tokio::test]
async fn unreadable_wal_or_directory_is_an_error() {
    let harness = start_harness(10).await;
    let test_directory =
        create_read_only_directory(&harness, &copy_ledger_files(&harness, &[DATABASE, WAL]));
    for path in [test_directory.join_path("data").join(WAL), test_directory.join_path("data")] {
        set_mode(&path, 0o000);
        let output =
            build_unprivileged_command(&test_directory, &REPORT_ARGUMENTS).output().await.unwrap();
        assert_fails_with(&output, "cannot read");
    }
    set_mode(&test_directory.join_path("data"), 0o700);
}
