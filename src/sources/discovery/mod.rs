//! Discovery of workspaces, pipelines and monitoring databases.

mod databases;
pub mod labels;
pub mod pipelines;
mod series;
mod unlisted;
pub mod workspaces;

pub use databases::FindDatabase;
pub use pipelines::{ListPipelines, LoadPipelines};
pub use series::AllocateSeries;
pub use workspaces::{ListWorkspaces, RestoreWorkspaces};
