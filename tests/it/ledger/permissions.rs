//! The modes of the ledger's directory and files.

use std::fs;
use std::path::Path;

use fabric_latency_exporter::ledger::Ledger;

use super::{
    DATABASE, SHM, STORAGE_PATH, WAL, build_unprivileged_command, copy_ledger_files, get_mode,
    list_files, set_mode, start_harness,
};
use test_support::process::{ExporterProcess, TestDirectory};

#[track_caller]
fn assert_modes(directory: &Path, expected_directory_mode: u32) {
    assert_eq!(get_mode(directory), expected_directory_mode, "{directory:?}");
    for name in [DATABASE, WAL, SHM, "lock"] {
        assert_eq!(get_mode(&directory.join(name)), 0o600, "{directory:?} {name}");
    }
}

#[tokio::test]
async fn new_and_existing_ledgers_are_accessible_only_to_owner() {
    let harness = start_harness(1).await;
    assert_modes(&harness.config.storage.path, 0o700);

    let directory = copy_ledger_files(&harness, &[DATABASE, WAL, SHM, "lock"]);
    list_files(&directory).iter().for_each(|file| set_mode(file, 0o644));
    set_mode(&directory, 0o755);
    let _ledger = Ledger::open(&directory).unwrap();
    assert_modes(&directory, 0o700);
}

#[tokio::test]
async fn shared_directory_keeps_its_mode() {
    let harness = start_harness(0).await;
    let test_directory = TestDirectory::new(harness.simulator.url(), "");
    test_directory.write_file("absolute.yaml", {
        let config = fs::read_to_string(test_directory.join_path("config.yaml")).unwrap();
        config.replace(
            "token_file: token",
            &format!("token_file: {:?}", test_directory.join_path("token")),
        )
    });
    fs::create_dir_all(test_directory.join_path("volume/lost+found")).unwrap();
    for (name, mode) in [("working", 0o755), ("home", 0o755), ("tmp", 0o1777), ("volume", 0o775)] {
        fs::create_dir_all(test_directory.join_path(name)).unwrap();
        set_mode(&test_directory.join_path(name), mode);
        let mut command = test_directory.build_command(&[]);
        command.env("FABRIC_EXPORTER_CONFIG_FILE", test_directory.join_path("absolute.yaml"));
        command
            .current_dir(test_directory.join_path("working"))
            .env("HOME", test_directory.join_path("home"));
        command.env(STORAGE_PATH, test_directory.join_path(name));
        let _exporter = ExporterProcess::spawn_process(command).await;
        assert_modes(&test_directory.join_path(name), mode);
    }
}

/// Only root can create a directory that belongs to another user than the daemon's.
#[tokio::test]
async fn daemon_starts_in_writable_directory_of_another_user() {
    let harness = start_harness(0).await;
    let test_directory = TestDirectory::new(harness.simulator.url(), "");
    fs::create_dir(test_directory.join_path("data")).unwrap();
    set_mode(&test_directory.join_path("data"), 0o777);
    let exporter =
        ExporterProcess::spawn_process(build_unprivileged_command(&test_directory, &[])).await;
    assert!(exporter.scrape_metrics().await.contains("fabric_exporter_ledger_up 1"));
    let is_root = rustix::process::geteuid().is_root();
    assert_modes(&test_directory.join_path("data"), if is_root { 0o777 } else { 0o700 });
}
