//! Ledger files that are deleted or replaced while the daemon runs.

use std::fs::{self, File};
use std::path::Path;
use std::time::SystemTime;
use std::{assert_matches, io};

use fabric_latency_exporter::ledger::{Error, Ledger};
use rusqlite::Connection;

use super::{
    DATABASE, SHM, WAL, close_ledger, copy_ledger_files, create_directory, get_ledger_up,
    list_files, reopen_ledger, start_harness,
};
use test_support::TestHarness;
use test_support::oracle::assert_matches_oracle;
use test_support::process::{TestDirectory, wait_until};
use test_support::tenants::{START, offset_start_by_minutes};

/// Asserts that the ledger in `directory` has counted exactly the runs that ended before `minute`.
async fn assert_counted_until(harness: &mut TestHarness, directory: &Path, minute: u64) {
    reopen_ledger(harness, directory);
    assert_matches_oracle(
        &harness.scrape_metrics().await,
        &harness.simulator.tenant(),
        START..offset_start_by_minutes(minute),
    );
}

/// An empty name deletes `directory` itself.
fn delete_files(directory: &Path, names: &[&str]) {
    for name in names {
        match *name {
            "" => fs::remove_dir_all(directory).unwrap(),
            name => fs::remove_file(directory.join(name)).unwrap(),
        }
    }
}

#[tokio::test]
async fn deleted_files_are_restored_with_every_commit() {
    for names in [&[DATABASE][..], &[DATABASE, WAL, SHM], &[WAL], &[SHM], &["lock"], &[""]] {
        let mut harness = start_harness(20).await;
        let directory = harness.config.storage.path.clone();
        delete_files(&directory, names);
        assert_eq!(get_ledger_up(&mut harness).await, 1.0, "{names:?}");
        harness.run_until(offset_start_by_minutes(40)).await;
        // The second deletion is followed by commits before the next scrape detects it.
        delete_files(&directory, names);
        harness.run_until(offset_start_by_minutes(50)).await;
        harness.scrape_metrics().await;
        harness.run_until(offset_start_by_minutes(90)).await;
        assert_eq!(get_ledger_up(&mut harness).await, 1.0, "{names:?}");

        assert_matches!(Ledger::open(&directory), Err(Error::InUse(_)), "{names:?}");
        let copy_directory = copy_ledger_files(&harness, &[DATABASE, WAL, SHM]);
        assert_counted_until(&mut harness, &copy_directory, 90).await;
    }
}

#[tokio::test]
async fn file_moved_over_wal_is_kept_and_not_applied() {
    let mut harness = start_harness(90).await;
    let directory = harness.config.storage.path.clone();
    fs::write(directory.join("other"), "contents").unwrap();
    fs::rename(directory.join("other"), directory.join(WAL)).unwrap();
    assert_counted_until(&mut harness, &directory, 90).await;
    assert_eq!(fs::read(directory.join("ledger.sqlite-wal.stale")).unwrap(), b"contents");
}

#[tokio::test]
async fn deletion_before_shutdown_is_restored() {
    let mut harness = start_harness(90).await;
    let directory = harness.config.storage.path.clone();
    fs::remove_dir_all(&directory).unwrap();
    assert_counted_until(&mut harness, &directory, 90).await;
}

#[tokio::test]
async fn failed_file_restoration_is_reported_and_retried() {
    let mut harness = start_harness(90).await;
    let directory = harness.config.storage.path.clone();
    assert_eq!(get_ledger_up(&mut harness).await, 1.0);
    fs::remove_dir_all(&directory).unwrap();
    fs::write(&directory, "a file where the directory was").unwrap();
    assert_eq!(get_ledger_up(&mut harness).await, 0.0);
    fs::remove_file(&directory).unwrap();
    harness.scrape_metrics().await;
    assert_eq!(get_ledger_up(&mut harness).await, 1.0);
    assert_counted_until(&mut harness, &directory, 90).await;
}

/// Replaces the ledger with a copy from minute 30, after polling until minute 90.
async fn replace_ledger(replace_file: fn(&Path, &Path) -> io::Result<()>) -> TestHarness {
    let mut harness = start_harness(30).await;
    let directory = harness.config.storage.path.clone();
    close_ledger(&mut harness);
    let replacement = copy_ledger_files(&harness, &[DATABASE]).join(DATABASE);
    let expected_bytes = fs::read(&replacement).unwrap();
    reopen_ledger(&mut harness, &directory);
    harness.run_until(offset_start_by_minutes(50)).await;
    reopen_ledger(&mut harness, &directory);
    harness.run_until(offset_start_by_minutes(90)).await;
    harness.scrape_metrics().await;

    replace_file(&replacement, &directory.join(DATABASE)).unwrap();
    assert_eq!(get_ledger_up(&mut harness).await, 0.0);
    assert!(harness.ledger.write(|writer| writer.save_metadata("key", &1)).await.is_err());
    close_ledger(&mut harness);
    assert!(fs::read(directory.join(DATABASE)).unwrap() == expected_bytes, "the file changed");
    assert_counted_until(&mut harness, &directory, 30).await;
    harness
}

#[tokio::test]
async fn replacement_by_rename_is_unmodified_and_previous_ledger_is_saved() {
    let mut harness = replace_ledger(|source, destination| fs::rename(source, destination)).await;
    let mut saved_files = list_files(&harness.config.storage.path);
    saved_files.retain(|path| path.to_string_lossy().contains("ledger.replaced-"));
    assert_eq!(saved_files.len(), 1, "{saved_files:?}");
    let directory = create_directory(&harness);
    fs::rename(&saved_files[0], directory.join(DATABASE)).unwrap();
    assert_counted_until(&mut harness, &directory, 90).await;
}

#[tokio::test]
async fn replacement_by_copy_is_unmodified() {
    replace_ledger(|source, destination| fs::copy(source, destination).map(drop)).await;
}

#[tokio::test]
async fn touch_and_external_checkpoint_are_not_detected_as_replacement() {
    let mut harness = start_harness(20).await;
    let file = harness.ledger.file().to_owned();
    Connection::open(&file).unwrap().execute_batch("PRAGMA wal_checkpoint").unwrap();
    assert_eq!(get_ledger_up(&mut harness).await, 1.0);
    File::open(&file).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    harness.run_until(offset_start_by_minutes(90)).await;
    assert_eq!(get_ledger_up(&mut harness).await, 1.0);
    assert_counted_until(&mut harness, file.parent().unwrap(), 90).await;
}

#[tokio::test]
async fn wal_is_checkpointed_and_reused() {
    let directory = tempfile::tempdir().unwrap();
    let ledger = Ledger::open(directory.path()).unwrap();
    for index in 0..200_u32 {
        let value = index.to_string().repeat(50_000);
        ledger.write(move |writer| writer.save_metadata("key", &value)).await.unwrap();
    }
    // The commits total over 24 MB.
    let wal_size = fs::metadata(directory.path().join(WAL)).unwrap().len();
    assert!(wal_size < 5_000_000, "{wal_size}");
}

#[tokio::test]
async fn daemon_exits_when_ledger_is_replaced() {
    let mut harness = start_harness(0).await;
    close_ledger(&mut harness);
    let test_directory = TestDirectory::new(harness.simulator.url(), "");
    let log = test_directory.join_path("log");
    let mut daemon =
        test_directory.build_command(&[]).stderr(File::create(&log).unwrap()).spawn().unwrap();
    let read_log = || fs::read_to_string(&log).unwrap();
    wait_until("the start", async || read_log().contains("listening").then_some(())).await;

    fs::rename(
        harness.config.storage.path.join(DATABASE),
        test_directory.join_path("data").join(DATABASE),
    )
    .unwrap();
    let status = wait_until("the exit", async || daemon.try_wait().unwrap()).await;
    assert!(status.code() == Some(1) && read_log().contains("was replaced"), "{}", read_log());
    assert!(
        test_directory
            .start_exporter(&[])
            .await
            .scrape_metrics()
            .await
            .contains("fabric_exporter_ledger_up 1")
    );
}
