//! Files that the ledger rejects, and does not modify.

use std::{assert_matches, fs};

use fabric_latency_exporter::ledger::{Error, Ledger};
use rusqlite::Connection;
use tempfile::TempDir;

/// Applies `modify_file` to a new ledger, and returns the error from opening it.
fn get_open_error(modify_file: impl FnOnce(&std::path::Path)) -> Error {
    let directory = TempDir::new().unwrap();
    let file = Ledger::open(directory.path()).unwrap().file().to_owned();
    modify_file(&file);
    let modified_bytes = fs::read(&file).unwrap();
    assert!(Ledger::open_read_only(directory.path()).is_err());
    let error = Ledger::open(directory.path()).unwrap_err();
    assert!(fs::read(&file).unwrap() == modified_bytes, "the file was modified");
    error
}

#[test]
fn corrupt_ledger_is_rejected_and_not_modified() {
    let overwrite_error =
        get_open_error(|file| fs::write(file, "not a database ".repeat(500)).unwrap());
    assert_matches!(overwrite_error, Error::CorruptFile(..));

    let corruption_error = get_open_error(|file| {
        let mut bytes = fs::read(file).unwrap();
        bytes[3 * 4096..].fill(0x55);
        fs::write(file, bytes).unwrap();
    });
    assert_matches!(corruption_error, Error::CorruptFile(..));
}

#[test]
fn newer_ledger_format_is_rejected() {
    let error = get_open_error(|file| {
        Connection::open(file).unwrap().pragma_update(None, "user_version", 99).unwrap();
    });
    assert_matches!(error, Error::UnsupportedFormat(_, 99, _));
}

#[test]
fn foreign_database_is_rejected() {
    let error = get_open_error(|file| {
        fs::remove_file(file).unwrap();
        Connection::open(file).unwrap().execute_batch("CREATE TABLE foreign_table (x)").unwrap();
    });
    assert_matches!(error, Error::CorruptFile(..));
}

#[test]
fn ledger_allows_one_writer_and_concurrent_readers() {
    let directory = TempDir::new().unwrap();
    assert_matches!(Ledger::open_read_only(directory.path()), Err(Error::NotFound(_)));
    let writer = Ledger::open(directory.path()).unwrap();
    assert_matches!(Ledger::open(directory.path()), Err(Error::InUse(_)));
    assert_eq!(
        Ledger::open_read_only(directory.path())
            .unwrap()
            .read_blocking(|reader| reader.list_workspaces())
            .unwrap(),
        []
    );
    drop(writer);
    Ledger::open(directory.path()).unwrap();
}
