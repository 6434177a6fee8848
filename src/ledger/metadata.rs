//! Key-value metadata, stored as JSON in the `notes` table.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::columns::Json;
use super::{ReadTransaction, Result, WriteTransaction};

impl ReadTransaction<'_> {
    pub fn get_metadata<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        Ok(self
            .query_value("SELECT value FROM notes WHERE name = ?", [key])?
            .map(|Json(value)| value))
    }

    /// Like [`Self::get_metadata`], but an undecodable value is `None`, so that it is recomputed.
    pub fn get_rebuildable_metadata<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        let sql = "SELECT value FROM notes WHERE name = ?";
        Ok(self
            .query_row(sql, [key], |row| Ok(row.get(0).ok()))?
            .flatten()
            .map(|Json(value)| value))
    }
}

impl WriteTransaction<'_> {
    pub fn save_metadata(&self, key: &str, value: &impl Serialize) -> Result<()> {
        self.execute("REPLACE INTO notes VALUES (?, ?)", (key, Json(value))).map(drop)
    }
}
