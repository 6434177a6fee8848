//! Deleting data older than `storage.retention`, without counting it again later.

use jiff::Timestamp;

use super::columns::SqlTimestamp;
use super::{ReadTransaction, Result, WriteTransaction};
use crate::model::{PipelineKey, Seconds};

impl ReadTransaction<'_> {
    /// Returns the retention cutoff. A run that ended earlier may have been counted and pruned, so
    /// it is never treated as new.
    pub fn get_retention_cutoff(&self) -> Result<Timestamp> {
        Ok(self.get_metadata("horizon")?.unwrap_or(Timestamp::MIN))
    }

    /// Lists the key of every stored pipeline, monitored or not.
    pub fn list_pipeline_keys(&self) -> Result<Vec<PipelineKey>> {
        self.query_rows("SELECT key FROM pipelines", [], |row| row.get(0))
    }
}

impl WriteTransaction<'_> {
    /// Moves the cutoff to `now - retention`, and deletes older sessions, queries and readings.
    ///
    /// `now` is capped at the latest run end that Fabric reported. Otherwise a forward clock step
    /// would empty the ledger and reject every new run as too old.
    pub fn advance_retention_cutoff(&self, now: Timestamp, retention: Seconds) -> Result<()> {
        let Some(SqlTimestamp(last_end)) =
            self.query_value("SELECT max(last_end) FROM pipelines", [])?
        else {
            return Ok(());
        };
        let cutoff = (now.min(last_end) - retention).max(self.get_retention_cutoff()?);
        self.save_metadata("horizon", &cutoff)?;
        for sql in [
            "DELETE FROM session_claims WHERE at < ?",
            "DELETE FROM warehouse_queries
             WHERE workspace IN (SELECT key FROM workspaces) AND end < ?",
            "DELETE FROM capacity_readings
             WHERE capacity IN (SELECT id FROM capacities) AND start < ?",
        ] {
            self.execute(sql, [SqlTimestamp(cutoff)])?;
        }
        Ok(())
    }

    /// Deletes a pipeline's runs before the cutoff. Also deletes the pipeline if it has no runs
    /// left and its `deleted_at` is before `deleted_before`.
    pub fn prune_pipeline(&self, key: PipelineKey, deleted_before: Timestamp) -> Result<()> {
        // A run without timestamps has no known age, so it is kept while Fabric may list it.
        let deleted_run_count = self.execute(
            "DELETE FROM runs WHERE pipeline = ?1 AND at < ?2 AND coalesce(end, at) < ?2
             AND stage != 'active'
             AND (coalesce(start, end) IS NOT NULL OR at <
                 (SELECT at FROM runs WHERE pipeline = ?1 ORDER BY at DESC LIMIT 1 OFFSET 100))",
            (key, SqlTimestamp(self.get_retention_cutoff()?)),
        )?;
        if deleted_run_count > 0 {
            self.refresh_pipeline_gauges(key, None)?;
        }
        let deleted_pipeline_count = self.execute(
            "DELETE FROM pipelines WHERE key = ?1 AND deleted_at < ?2
             AND NOT EXISTS (SELECT 1 FROM runs WHERE pipeline = ?1)",
            (key, SqlTimestamp(deleted_before)),
        )?;
        if deleted_pipeline_count > 0 {
            for sql in [
                "DELETE FROM pipeline_ids WHERE pipeline = ?",
                "DELETE FROM schedules WHERE pipeline = ?",
                "DELETE FROM detectors WHERE pipeline = ?",
                "DELETE FROM tallies WHERE owner = ?",
            ] {
                self.execute(sql, [key])?;
            }
        }
        Ok(())
    }
}
