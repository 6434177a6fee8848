//! The response parsers without a connection, for the fuzz targets and for tests made from `check
//! --bundle` output. [`parse_saved_activities`](super::parse_saved_activities) is the equivalent
//! for activities.

use jiff::Timestamp;

use super::kusto::{QueryResponse, WorkspaceRow};
use super::wire::{self, Batch, FromJson, Page, ParsedItems};
use super::{Api, Error, JobEvent, Result};
use crate::model::Schedule;

/// Parses a timestamp in any supported format.
pub fn parse_timestamp(text: &str) -> Option<Timestamp> {
    Timestamp::from_text(text)
}

/// Parses one page of schedules.
pub fn parse_schedules(body: &[u8]) -> Result<Batch<Schedule>> {
    Ok(build_batch(parse_body::<Page<_>>(Api::Schedules, body)?.entries.unwrap_or_default()))
}

/// Parses Kusto's response to a query of `ItemJobEventLogs`.
pub fn parse_job_events(body: &[u8]) -> Result<Batch<JobEvent>> {
    let rows = parse_body::<QueryResponse<WorkspaceRow<_>>>(Api::Kusto, body)?.into_rows()?;
    Ok(build_batch(rows).filter_map(|workspace_row| Some(workspace_row.row)))
}

fn parse_body<T: FromJson>(api: Api, body: &[u8]) -> Result<T> {
    let value = wire::from_slice(body).ok().flatten();
    value.ok_or_else(|| Error::from_invalid_response(api, "sent a response that cannot be parsed"))
}

fn build_batch<T>(ParsedItems { items, unreadable_count, .. }: ParsedItems<T>) -> Batch<T> {
    Batch { items, unreadable_count }
}
