//! Tests of the Fabric API client against scripted mock servers.

mod activities;
mod assumptions;
mod auth;
mod bundle;
pub mod check;
mod child_runs;
mod database_resolver;
mod evidence;
mod failures;
mod kusto;
mod kusto_concurrency;
mod limits;
mod mutations;
mod network;
mod paging;
mod rate_limits;
mod run_detail;
mod runs;
mod saved;
mod saved_formats;
#[cfg(unix)]
mod sign_in;
