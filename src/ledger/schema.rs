//! The ledger's format: numbered migrations, and validation of a file before use.

use std::cmp::Ordering;
use std::path::Path;

use rusqlite::Connection;

use super::{Error, ReadTransaction, Result};

/// Format `n` is the result of the first `n` migrations. Never edit a released one: add another.
const MIGRATIONS: [&str; 1] = [include_str!("migrations/1.sql")];
const CURRENT_VERSION: u32 = MIGRATIONS.len() as u32;
/// "FLEX" in the file header, which distinguishes a ledger from another program's database.
const APPLICATION_ID: u32 = 0x464C_4558;

/// Migrates a ledger to the current format. A rejected file is not modified.
pub(super) fn migrate_schema(connection: &mut Connection, file: &Path) -> Result<()> {
    let version = read_version(connection, file)?;
    if version > CURRENT_VERSION {
        return Err(Error::UnsupportedFormat(file.to_owned(), version, CURRENT_VERSION));
    }
    connection.execute_batch("PRAGMA journal_mode = WAL")?;
    for (new_version, migration) in (1..).zip(MIGRATIONS).skip(version as usize) {
        let transaction = connection.transaction()?;
        transaction.execute_batch(migration)?;
        transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
        transaction.pragma_update(None, "user_version", new_version)?;
        transaction.commit()?;
    }
    Ok(())
}

/// Checks the format, and that the tables which every scrape needs can be read.
pub(super) fn check_schema(reader: &ReadTransaction, file: &Path) -> Result<()> {
    let version = read_version(reader.connection, file)?;
    match version.cmp(&CURRENT_VERSION) {
        Ordering::Greater => {
            return Err(Error::UnsupportedFormat(file.to_owned(), version, CURRENT_VERSION));
        }
        Ordering::Less => return Err(Error::MigrationRequired(file.to_owned(), version)),
        Ordering::Equal => {}
    }
    // Checking `runs` too would take seconds. Corruption there is reported when a query finds it.
    for table in ["workspaces", "pipelines", "tallies"] {
        let check_result: Option<String> =
            reader.query_value("SELECT * FROM pragma_quick_check(?) LIMIT 1", [table])?;
        if check_result.as_deref() != Some("ok") {
            return Err(Error::CorruptFile(
                file.to_owned(),
                format!("table {table} failed the integrity check"),
            ));
        }
    }
    Ok(())
}

fn read_version(connection: &Connection, file: &Path) -> Result<u32> {
    let (application_id, version, table_count): (i64, u32, u32) = connection.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    if application_id != i64::from(APPLICATION_ID) && table_count > 0 {
        return Err(Error::CorruptFile(
            file.to_owned(),
            "it is another program's database".to_owned(),
        ));
    }
    Ok(version)
}
