//! Queries `FabricDataPipelinesActivityRunsLogs`, which has activity times but no outputs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;

use super::{Database, WorkspaceRow, build_period_parameters};
use crate::fabric::activities::{
    ActivityRow, Interner, assemble_activities, parse_activity_status,
};
use crate::fabric::wire::{Batch, Fingerprint, ListItem, NormalizedEnum, ParseError, record};
use crate::fabric::{FabricClient, Result};
use crate::model::{Activity, ActivityStatus, Interval, RunId, WorkspaceId};

impl FabricClient {
    /// Returns the activities that started in `period`, by run. A run that extends beyond `period`
    /// is incomplete.
    pub async fn query_activity_log(
        &self,
        database: &Database,
        workspace: WorkspaceId,
        period: Interval,
    ) -> Result<Batch<(RunId, Vec<Activity>)>> {
        let query = include_str!("activity_log.kql");
        let rows = self
            .query_kusto::<WorkspaceRow<ActivityRow>>(
                database,
                query,
                build_period_parameters(workspace, period),
            )
            .await?;
        let Batch { mut items, unreadable_count } =
            rows.filter_map(|row| row.filter_by_workspace(workspace));
        Interner::default().intern_rows(&mut items);
        remove_superseded_rows(&mut items);
        let mut runs = BTreeMap::<RunId, Vec<ActivityRow>>::new();
        for (run, row) in items.into_iter().filter_map(|row| Some((row.run?, row))) {
            runs.entry(run).or_default().push(row);
        }
        let items = runs.into_iter().map(|(run, rows)| (run, assemble_activities(rows))).collect();
        Ok(Batch { items, unreadable_count })
    }
}

/// Removes the in-progress rows that also have a terminal row, possibly with another start.
fn remove_superseded_rows(rows: &mut Vec<ActivityRow>) {
    let mut last_ends = HashMap::new();
    for row in rows.iter() {
        let end = last_ends.entry(row.id).or_insert(None);
        *end = row.activity.end.max(*end);
    }
    rows.retain(|ActivityRow { id, activity, .. }| {
        activity.status != ActivityStatus::Active || last_ends.get(id) < Some(&Some(activity.start))
    });
}

record! {
    pub(in crate::fabric) struct WireActivity {
        "WorkspaceId" => workspace: WorkspaceId,
        "PipelineRunId" => run: RunId,
        "OperationId" => operation: Fingerprint,
        "ActivityName" => name: Arc<str>,
        "ActivityType" => activity_type: Arc<str>,
        "ActivityIterationCount" => iteration: u32,
        "Status" => status: NormalizedEnum,
        "OperationStartTime" => start: Timestamp,
        "OperationEndTime" => end: Timestamp,
    }
}

impl ListItem for WorkspaceRow<ActivityRow> {
    type Wire = WireActivity;

    fn from_wire(wire: WireActivity) -> Result<Option<Self>, ParseError> {
        let Some(status) = parse_activity_status(wire.status.as_ref(), wire.end) else {
            return Ok(None);
        };
        let run = wire.run.ok_or("an activity without a PipelineRunId")?;
        let start = wire.start.ok_or("an activity without a start")?;
        let name = wire.name.ok_or("an activity without a name")?;
        let row = ActivityRow {
            // `OperationId` is not known to be unique per activity.
            id: Fingerprint::from_value((run, wire.operation, &name, wire.iteration)),
            iteration: None,
            run: Some(run),
            pipeline: None,
            activity: Activity {
                name,
                activity_type: wire.activity_type.ok_or("an activity without a type")?.into(),
                status,
                start,
                end: wire
                    .end
                    .filter(|_| status != ActivityStatus::Active)
                    .map(|end| end.max(start)),
                iteration: None,
                retry: None,
                error_code: None,
                runtime_queue: None,
                wait_on_completion: None,
                output: None,
            },
        };
        Ok(Some(Self { workspace: wire.workspace, row }))
    }
}
