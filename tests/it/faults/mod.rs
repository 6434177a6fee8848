//! Fault injection: failures of Fabric, the host and the exporter. `docs/guarantees.md` lists the
//! guarantee that each test verifies.

mod deadline_oracle;
mod disabled_sources;
mod formats;
mod long_outages;
mod monotonicity;
mod payload_leaks;
mod processes;
mod schedule;
mod seeded_schedules;
mod soak;
mod unreadable_sessions;
