//! Eventhouse ingestion: delay, duplication and retention.

use std::ops::Range;

use super::value::{IngestedRow, Row};
use crate::simulator::response::RequestContext;
use crate::simulator::rng::Rng;
use crate::simulator::time::{DAY, Millis, convert_seconds_to_millis};

/// The maximum ingestion delay, as a multiple of `eventhouse_lag`.
const MAX_LAG_FACTOR: f64 = 10.0;

/// Passes to `sink` the rows that have been ingested by the time of the request.
pub struct Ingestion<'a> {
    pub context: &'a RequestContext<'a>,
    pub sink: &'a mut dyn FnMut(IngestedRow),
}

impl Ingestion<'_> {
    /// Returns the range of event times that can produce a row within `bounds`.
    pub fn compute_event_range(&self, bounds: Range<Millis>) -> Range<Millis> {
        let max_delay = convert_seconds_to_millis(
            self.context.tenant.behavior.eventhouse_lag * (MAX_LAG_FACTOR + 1.0),
        );
        (bounds.start - max_delay).max(self.compute_retention_cutoff())
            ..bounds.end.min(self.context.now) + 1
    }

    /// Ingests an event at `time`. `key` distinguishes it from other events with the same time.
    pub fn ingest_event(&mut self, time: Millis, key: u64, row: &dyn Row) {
        let behavior = &self.context.tenant.behavior;
        let mut rng = Rng::new(&[self.context.tenant.ids.0 ^ key, time as u64]);
        let max_lag_factor =
            if rng.sample_bool(behavior.late_row_ratio) { MAX_LAG_FACTOR } else { 4.0 / 3.0 };
        let first_arrival = time
            + convert_seconds_to_millis(
                behavior.eventhouse_lag * rng.sample_range(2.0 / 3.0, max_lag_factor),
            );
        let duplicate_arrival = rng
            .sample_bool(behavior.duplicate_row_ratio)
            .then(|| first_arrival + convert_seconds_to_millis(behavior.eventhouse_lag));
        for arrival in duplicate_arrival.into_iter().chain([first_arrival]) {
            if time >= self.compute_retention_cutoff() && arrival <= self.context.now {
                (self.sink)(IngestedRow {
                    row,
                    ingestion_time: behavior.ingestion_time.then_some(arrival),
                });
            }
        }
    }

    fn compute_retention_cutoff(&self) -> Millis {
        self.context.now - Millis::from(self.context.tenant.behavior.retention_days) * DAY
    }
}
