//! Deadlines and regressions, from directly written ledgers and from simulated runs.

mod backtest;
mod calendars;
mod capacity_pauses;
mod child_runs;
mod deadline_states;
mod end_to_end;
mod fault_isolation;
mod fixture;
mod forecasts;
mod lost_items;
mod matching;
mod quota_pressure;
mod regressions;
mod reloads;
mod stability;
