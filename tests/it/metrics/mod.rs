//! The exposition, the publisher and `backfill`.

mod backfill;
mod demo;
mod exposition;
mod publishing;
mod tasks;
mod warehouses;
