//! The `backup` command.

use std::fs;
use std::process::Stdio;

use fabric_latency_exporter::ledger::Ledger;
use rusqlite::Connection;
use tokio_util::task::AbortOnDropHandle;

use super::{
    DATABASE, SHM, STORAGE_PATH, WAL, assert_fails_with, copy_ledger_files, create_backup,
    create_directory, get_mode, get_stdout, list_files, run_command, start_harness,
};
use test_support::process::TestDirectory;

#[tokio::test]
async fn backup_is_consistent_during_concurrent_writes() {
    let harness = start_harness(20).await;
    // Each transaction stores its index in two rows, which are on different pages.
    let write_index = async |ledger: &Ledger, index: u32| {
        let value = (index, "x".repeat(20_000));
        let write = ledger.write(move |writer| {
            writer.save_metadata("first", &value)?;
            writer.save_metadata("second", &value)
        });
        write.await.unwrap();
    };
    let ledger = harness.ledger.clone();
    write_index(&ledger, 0).await;
    let _writes = AbortOnDropHandle::new(tokio::spawn(async move {
        for index in 1..=u32::MAX {
            write_index(&ledger, index).await;
        }
    }));

    let mut indexes = Vec::new();
    for _ in 0..24 {
        let file = create_backup(&harness).await;
        assert_eq!(get_mode(&file), 0o600);
        assert_eq!(list_files(file.parent().unwrap()), [file.as_path()]);
        let backup = Connection::open(&file).unwrap();
        let result: String =
            backup.query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
        assert_eq!(result, "ok");
        let [first_index, second_index] = ["first", "second"].map(|name| -> u32 {
            let sql = "SELECT value ->> 0 FROM notes WHERE name = ?";
            backup.query_row(sql, [name], |row| row.get(0)).unwrap()
        });
        assert_eq!(first_index, second_index);
        indexes.push(first_index);
    }
    assert!(indexes.is_sorted() && indexes[0] < indexes[23], "{indexes:?}");
}

#[tokio::test]
async fn backup_rejects_existing_and_reserved_paths() {
    let harness = start_harness(10).await;
    let directory = &harness.config.storage.path;
    let existing_file = create_directory(&harness).join("existing");
    fs::write(&existing_file, "contents").unwrap();
    for (file, expected) in [
        (existing_file.clone(), "already exists"),
        (directory.join(DATABASE), "already exists"),
        (directory.join("../data/ledger.sqlite-journal"), "reserved"),
        (directory.join("missing/backup.sqlite"), "No such file or directory"),
    ] {
        let output = run_command(&harness, directory, &["backup", file.to_str().unwrap()]).await;
        assert_fails_with(&output, expected);
    }
    assert_eq!(fs::read_to_string(&existing_file).unwrap(), "contents");
    assert_eq!(list_files(directory).len(), 4);

    let output =
        run_command(&harness, &create_directory(&harness), &["backup", "backup.sqlite"]).await;
    assert_fails_with(&output, "there is no ledger");
}

#[tokio::test]
async fn backup_fails_if_standard_output_is_closed() {
    let harness = start_harness(10).await;
    let directory = TestDirectory::new(harness.simulator.url(), "");
    let mut command = directory.build_command(&["backup", "-"]);
    command.env(STORAGE_PATH, &harness.config.storage.path);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert_fails_with(&child.wait_with_output().await.unwrap(), "Broken pipe");
}

#[tokio::test]
async fn commands_read_backup_without_modifying_it_or_applying_stale_wal() {
    let mut harness = start_harness(30).await;
    let commands = [
        &["report", "--days", "3660", "--format", "csv"][..],
        &["explain", "load", "--source", "ledger"],
        &["backfill"],
        &["backtest", "--format", "json"],
    ];
    let mut expected = Vec::new();
    for arguments in commands {
        expected
            .push(get_stdout(run_command(&harness, &harness.config.storage.path, arguments).await));
    }
    let file = create_backup(&harness).await;
    let expected_bytes = fs::read(&file).unwrap();
    harness.run_until(super::offset_start_by_minutes(60)).await;
    let stale_wal_directory = copy_ledger_files(&harness, &[WAL, SHM]);
    fs::copy(&file, stale_wal_directory.join(DATABASE)).unwrap();

    for storage_path in [&file, file.parent().unwrap(), &stale_wal_directory] {
        for (arguments, expected) in commands.iter().zip(&expected) {
            let stdout = get_stdout(run_command(&harness, storage_path, arguments).await);
            assert_eq!(String::from_utf8_lossy(&stdout), String::from_utf8_lossy(expected));
        }
    }
    assert!(fs::read(&file).unwrap() == expected_bytes);
    assert!(fs::read(stale_wal_directory.join(DATABASE)).unwrap() == expected_bytes);
}
