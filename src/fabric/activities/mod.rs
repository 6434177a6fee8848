//! The `queryactivityruns` API, which lists the activities of one run.

mod copy;
mod output;
mod row;
mod saved;
mod truncation;

use jiff::Timestamp;
use serde_json::json;

pub(super) use self::row::{ActivityRow, Interner, assemble_activities, parse_activity_status};
pub use self::saved::{SavedResponseError, parse_saved_activities};
use super::http::{Paginator, Request};
use super::wire::{Batch, Page};
use super::{Api, FabricClient, Result};
use crate::model::{Activity, Interval, PipelineId, RunId, Seconds, WorkspaceId};

/// At 100 rows per page, twice as many pages as the row limit needs.
const MAX_PAGE_COUNT: usize = 5000;
/// Fabric filters on each row's last update, and returns an empty list if the window is too narrow.
const WINDOW_MARGIN: Seconds = Seconds::from_hours(1);

impl FabricClient {
    /// Lists each activity of `run` once, sorted by start and name. `period` may be open-ended.
    ///
    /// An empty list means that the activities are unknown, not that the run was idle.
    pub async fn list_activity_runs(
        &self,
        workspace: WorkspaceId,
        run: RunId,
        period: Interval,
    ) -> Result<Batch<Activity>> {
        let period = self.pad_period(period);
        let mut paginator = Paginator::<ActivityRow>::new(Api::ActivityRuns, MAX_PAGE_COUNT);
        let mut interner = Interner::default();
        let mut token = None;
        loop {
            let request = self.build_activity_query(workspace, run, period, token.as_deref());
            let mut page: Page<ActivityRow> = self.send_request(&request).await?;
            page.entries.iter_mut().for_each(|entries| interner.intern_rows(&mut entries.items));
            token = page.token;
            paginator
                .add_page(page.entries, token.as_deref())
                .map_err(|error| self.count_discarded(request.api, error))?;
            if token.is_none() {
                let Batch { items, unreadable_count } =
                    self.build_batch(request.api, &request.url, paginator.entries);
                return Ok(Batch { items: assemble_activities(items), unreadable_count });
            }
        }
    }

    /// Reads the pipeline ID from the first page of a run's activities. Returns `None` if
    /// `workspace` has no such run, and `Some(None)` if the rows have no pipeline ID.
    pub async fn find_pipeline_of_run(
        &self,
        workspace: WorkspaceId,
        run: RunId,
    ) -> Result<Option<Option<PipelineId>>> {
        let request =
            self.build_activity_query(workspace, run, self.pad_period(Interval::UNBOUNDED), None);
        let rows = self
            .send_request::<Page<ActivityRow>>(&request)
            .await?
            .entries
            .unwrap_or_default()
            .items;
        Ok(rows.first().map(|row| row.pipeline))
    }

    fn pad_period(&self, period: Interval) -> Interval {
        let tomorrow = self.shared.clock.now().max(period.start) + Seconds::from_days(1);
        let end = if period.end == Timestamp::MAX { tomorrow } else { period.end + WINDOW_MARGIN };
        Interval::new((period.start - WINDOW_MARGIN).max(Timestamp::UNIX_EPOCH), end)
    }

    fn build_activity_query(
        &self,
        workspace: WorkspaceId,
        run: RunId,
        period: Interval,
        token: Option<&str>,
    ) -> Request {
        let path = ["datapipelines", "pipelineruns", &run.to_string(), "queryactivityruns"];
        let mut body = json!({
            "filters": [],
            "orderBy": [{"orderBy": "ActivityRunStart", "order": "ASC"}],
            "lastUpdatedAfter": format!("{:.0}", period.start),
            "lastUpdatedBefore": format!("{:.0}", period.end),
        });
        if let Some(token) = token {
            body["continuationToken"] = token.into();
        }
        Request::post(Api::ActivityRuns, self.build_workspace_url(workspace, &path), &body)
    }
}
