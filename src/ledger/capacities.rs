//! Capacity readings and states.

use rusqlite::{Row, params};

use super::columns::{Json, SqlTimestamp};
use super::{ReadTransaction, Result, WriteTransaction};
use crate::model::{CapacityId, CapacitySample, CapacityState, Interval};

/// The latest reading and state of a capacity. Either may be stale: no events does not mean zero
/// utilisation.
#[derive(Clone, Debug, PartialEq)]
pub struct CapacityStatus {
    pub id: CapacityId,
    pub name: Option<String>,
    pub reading: Option<CapacitySample>,
    pub state: Option<CapacityState>,
}

macro_rules! select_readings {
    ($rest:literal) => {
        concat!(
            "SELECT capacity, name, start, end, utilisation, interactive_delay,
                    interactive_rejection, background_rejection
             FROM capacity_readings JOIN capacities ON id = capacity WHERE capacity = ?1 ",
            $rest
        )
    };
}

fn decode_reading(row: &Row) -> rusqlite::Result<CapacitySample> {
    Ok(CapacitySample {
        capacity: row.get(0)?,
        name: row.get(1)?,
        window: Interval {
            start: row.get::<_, SqlTimestamp>(2)?.0,
            end: row.get::<_, SqlTimestamp>(3)?.0,
        },
        utilisation: row.get(4)?,
        interactive_delay: row.get(5)?,
        interactive_rejection: row.get(6)?,
        background_rejection: row.get(7)?,
    })
}

impl ReadTransaction<'_> {
    /// Lists every capacity that has sent an event.
    pub fn list_capacity_statuses(&self) -> Result<Vec<CapacityStatus>> {
        let latest_reading_sql = select_readings!("ORDER BY start DESC LIMIT 1");
        let capacities: Vec<(_, _, Option<Json<_>>)> =
            self.query_rows("SELECT id, name, state FROM capacities", [], |row| row.try_into())?;
        capacities
            .into_iter()
            .map(|(id, name, state)| {
                let reading = self.query_row(latest_reading_sql, [id], decode_reading)?;
                Ok(CapacityStatus { id, name, reading, state: state.map(|Json(state)| state) })
            })
            .collect()
    }

    /// Lists the readings of the capacity `id` whose window overlaps `period`, oldest first.
    pub fn list_capacity_readings(
        &self,
        id: CapacityId,
        period: Interval,
    ) -> Result<Vec<CapacitySample>> {
        let sql = select_readings!(
            "AND start > ?2 - 3600000000 AND start < ?3 AND end > ?2 ORDER BY start"
        );
        self.query_rows(
            sql,
            (id, SqlTimestamp(period.start), SqlTimestamp(period.end)),
            decode_reading,
        )
    }
}

impl WriteTransaction<'_> {
    /// Stores `reading`, unless one with the same capacity and start exists.
    pub fn add_capacity_reading(&self, reading: &CapacitySample) -> Result<()> {
        self.execute(
            "INSERT INTO capacities (id, name) VALUES (?1, ?2)
             ON CONFLICT DO UPDATE SET name = ?2 WHERE ?2 IS NOT NULL AND name IS NOT ?2",
            (reading.capacity, &reading.name),
        )?;
        self.execute_and_invalidate(
            "INSERT OR IGNORE INTO capacity_readings VALUES (?, ?, ?, ?, ?, ?, ?)",
            params![
                reading.capacity,
                SqlTimestamp(reading.window.start),
                SqlTimestamp(reading.window.end),
                reading.utilisation,
                reading.interactive_delay,
                reading.interactive_rejection,
                reading.background_rejection,
            ],
        )
        .map(drop)
    }

    /// Stores `state`, unless a later state of that capacity is stored.
    pub fn add_capacity_state(&self, state: &CapacityState) -> Result<()> {
        self.execute_and_invalidate(
            "INSERT INTO capacities (id, since, state) VALUES (?1, ?2, ?3)
             ON CONFLICT DO UPDATE SET since = ?2, state = ?3 WHERE since IS NULL OR since < ?2",
            (state.capacity, SqlTimestamp(state.since), Json(state)),
        )
        .map(drop)
    }
}
