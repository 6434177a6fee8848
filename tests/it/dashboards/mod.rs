//! The Grafana dashboards. `.ci/checks/dashboards` checks them against Grafana's schema.

mod files;
mod links;
mod queries;
mod recording;
