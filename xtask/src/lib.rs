//! Development tasks: the dashboard generator and the seeded accuracy studies.

pub mod dashboards;
pub mod study;
