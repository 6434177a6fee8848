//! Polling from the simulator through to `/metrics`, on a simulated clock.

mod audit;
mod child_runs;
mod counting;
mod discovery;
mod evidence;
mod failover;
mod ledger;
mod migration;
mod quota;
mod reload;
mod schedules;
mod spark_sessions;
mod switches;
mod tasks;
