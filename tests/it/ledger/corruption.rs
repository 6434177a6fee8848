//! Corruption in the tables that start-up does not check.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;

use rusqlite::Connection;

use super::{DATABASE, STORAGE_PATH, assert_fails_with, close_ledger, run_command, start_harness};
use test_support::process::{ExporterProcess, TestDirectory};

/// Applies `corrupt_file` to a ledger with stored details, then reads one through the page and
/// `explain`.
async fn assert_corruption_is_reported(corrupt_file: fn(&Path)) {
    let mut harness = start_harness(30).await;
    let directory = harness.config.storage.path.clone();
    close_ledger(&mut harness);
    let file = directory.join(DATABASE);
    let sql = "SELECT id FROM runs WHERE stage = 'detailed' ORDER BY at LIMIT 1";
    let run_id: uuid::Uuid =
        Connection::open(&file).unwrap().query_row(sql, [], |row| row.get(0)).unwrap();
    corrupt_file(&file);

    // The token is not the simulator's, so the poller stores nothing.
    let test_directory = TestDirectory::new(harness.simulator.url(), "");
    let mut command = test_directory.build_command(&[]);
    command.env(STORAGE_PATH, &directory);
    let exporter = ExporterProcess::spawn_process(command).await;
    assert_eq!(exporter.send_get(&format!("/runs/{run_id}")).await.status(), 500);
    assert!(exporter.read_log().contains("is damaged"), "{}", exporter.read_log());
    exporter.scrape_until("ledger_up 0", |text| text.contains("exporter_ledger_up 0")).await;

    let arguments = ["explain", &run_id.to_string(), "--source", "ledger"];
    assert_fails_with(&run_command(&harness, &directory, &arguments).await, "is damaged");
}

#[tokio::test]
async fn corrupt_page_is_logged_and_sets_ledger_up_to_zero() {
    assert_corruption_is_reported(|file| {
        let sql = "SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size
                   WHERE name = 'details'";
        let offset: u32 =
            Connection::open(file).unwrap().query_row(sql, [], |row| row.get(0)).unwrap();
        let file = File::options().write(true).open(file).unwrap();
        file.write_all_at(&[0x55; 512], offset.into()).unwrap();
    })
    .await;
}

#[tokio::test]
async fn undecodable_value_is_logged_and_sets_ledger_up_to_zero() {
    assert_corruption_is_reported(|file| {
        let sql = "UPDATE details SET packed = x'55555555'";
        Connection::open(file).unwrap().execute_batch(sql).unwrap();
    })
    .await;
}
