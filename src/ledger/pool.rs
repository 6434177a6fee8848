//! Reusing reading connections.

use parking_lot::Mutex;
use rusqlite::Connection;

use super::{Error, MAX_CONCURRENT_READS, Result};

/// The idle read-only connections.
#[derive(Debug, Default)]
pub(super) struct ConnectionPool(Mutex<PoolState>);

#[derive(Debug, Default)]
struct PoolState {
    idle_connections: Vec<Connection>,
    /// Incremented by each invalidation.
    generation: u64,
}

impl ConnectionPool {
    /// Runs `query` on an idle connection, or on a new one from `connect`.
    pub fn with_connection<T, E: From<Error>>(
        &self,
        connect: impl FnOnce() -> Result<Connection>,
        query: impl FnOnce(&Connection) -> Result<T, E>,
    ) -> Result<T, E> {
        let (idle_connection, generation) = {
            let mut state = self.0.lock();
            (state.idle_connections.pop(), state.generation)
        };
        let connection = idle_connection.map_or_else(connect, Ok)?;
        let result = query(&connection);
        let mut state = self.0.lock();
        if state.generation == generation && state.idle_connections.len() < MAX_CONCURRENT_READS {
            state.idle_connections.push(connection);
        }
        result
    }

    /// Closes the idle connections, and those in use when they are returned.
    pub fn invalidate(&self) {
        let mut state = self.0.lock();
        state.idle_connections.clear();
        state.generation += 1;
    }
}
