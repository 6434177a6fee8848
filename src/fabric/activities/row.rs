//! Parses activity rows, and assembles them into a run's activity list.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::output::{CapacityRejection, WireInput, WireOutput, build_activity_output};
use crate::fabric::wire::{
    Code, Fingerprint, FromJson, ListItem, NormalizedEnum, ParseError, record,
};
use crate::model::{
    Activity, ActivityKind, ActivityStatus, ActivityType, PipelineId, RunId, Seconds,
};

/// An activity, with the keys needed for deduplication.
pub(in crate::fabric) struct ActivityRow {
    pub activity: Activity,
    /// Identifies one attempt, together with the activity's start.
    pub id: Fingerprint,
    pub iteration: Option<Fingerprint>,
    pub run: Option<RunId>,
    pub pipeline: Option<PipelineId>,
}

/// The type name of a row that has no `activityType`.
const MISSING_TYPE: &str = "Unknown";

impl ActivityRow {
    pub(super) fn has_activity_type(&self) -> bool {
        self.activity.activity_type.as_str() != MISSING_TYPE
    }
}

record! {
    /// The snake-case aliases are the Python SDK's.
    pub(in crate::fabric) struct WireActivityRow {
        "activityName" | "activity_name" => name: Arc<str>,
        "activityType" | "activity_type" => activity_type: Arc<str>,
        "activityRunId" | "activity_run_id" => id: Fingerprint,
        "activityRunStart" | "activity_run_start" => start: Timestamp,
        "activityRunEnd" | "activity_run_end" => end: Timestamp,
        "durationInMs" | "duration_in_ms" => milliseconds: f64,
        "status" => status: NormalizedEnum,
        "iterationHash" | "iteration_hash" => iteration: Fingerprint,
        "retryAttempt" | "retry_attempt" => retry: u32,
        "pipelineRunId" | "pipeline_run_id" => run: RunId,
        "pipelineId" | "pipeline_id" => pipeline: PipelineId,
        "input" => input: WireInput,
        "output" => output: WireOutput,
        "error" => error: WireError,
        "additionalProperties" | "additional_properties" => additional_properties: AdditionalProperties,
    }

    /// The fields that the Azure SDKs' model does not declare.
    struct AdditionalProperties {
        "iterationHash" => iteration: Fingerprint,
        "retryAttempt" => retry: u32,
    }

    struct WireError {
        "errorCode" | "code" => code: Code,
        "message" => rejection: CapacityRejection,
    }
}

impl WireActivityRow {
    /// Whether the object has any field that identifies an activity.
    pub(super) fn is_activity(&self) -> bool {
        self.name.is_some() || self.activity_type.is_some() || self.start.is_some()
    }

    /// Returns `error.code`. An Azure error response has the same structure.
    pub(super) fn into_error_code(self) -> Option<Code> {
        self.error?.code
    }
}

impl ListItem for ActivityRow {
    type Wire = WireActivityRow;

    /// A ForEach accepts 100,000 items, and each iteration can contain several activities.
    const LIMIT: usize = 250_000;

    fn from_wire(wire: WireActivityRow) -> Result<Option<Self>, ParseError> {
        let Some(status) = parse_activity_status(wire.status.as_ref(), wire.end) else {
            return Ok(None);
        };
        let Some(start) = wire.start else {
            let is_not_started = wire.status.is_some()
                && wire.milliseconds.is_none_or(|milliseconds| milliseconds == 0.0)
                && matches!(status, ActivityStatus::Active | ActivityStatus::Cancelled);
            return if is_not_started { Ok(None) } else { Err("an activity without a start") };
        };
        let compute_end_from_duration = || {
            let has_completed =
                matches!(status, ActivityStatus::Succeeded | ActivityStatus::Failed);
            let milliseconds =
                wire.milliseconds.filter(|&milliseconds| has_completed && milliseconds > 0.0)?;
            Some(start + Seconds::from_number(milliseconds / 1000.0)?)
        };
        let end = wire.end.or_else(compute_end_from_duration).map(|end| end.max(start));

        let name = wire.name.unwrap_or_else(|| "(unnamed)".into());
        let activity_type =
            ActivityType::from(wire.activity_type.as_deref().map_or(MISSING_TYPE, str::trim));
        let kind = activity_type.kind();
        let WireError { code, rejection } = wire.error.unwrap_or_default();
        let error_code = code.map(|Code(code)| code);
        let is_rejected =
            rejection.is_some() || error_code.as_deref().is_some_and(CapacityRejection::is_code);
        let additional_properties = wire.additional_properties.unwrap_or_default();
        let iteration = wire.iteration.or(additional_properties.iteration);
        let retry = wire.retry.or(additional_properties.retry);
        let input = wire.input.unwrap_or_default();
        let output = wire.output.unwrap_or_default();
        Ok(Some(Self {
            id: wire.id.unwrap_or_else(|| Fingerprint::from_value((&name, iteration, retry, end))),
            iteration,
            run: wire.run,
            pipeline: wire.pipeline,
            activity: Activity {
                name,
                activity_type,
                status,
                start,
                end,
                iteration: None,
                retry,
                error_code,
                runtime_queue: output.runtime_queue().filter(|_| kind != ActivityKind::Copy),
                wait_on_completion: input
                    .wait_on_completion
                    .filter(|_| kind == ActivityKind::Pipeline),
                output: build_activity_output(kind, input, output, is_rejected).map(Box::new),
            },
        }))
    }
}

/// Parses a row's status. Returns `None` for a skipped or inactive activity.
pub(in crate::fabric) fn parse_activity_status(
    value: Option<&NormalizedEnum>,
    end: Option<Timestamp>,
) -> Option<ActivityStatus> {
    Some(match value.map_or("", NormalizedEnum::as_str) {
        "inactive" | "skipped" => return None,
        "succeeded" | "completed" => ActivityStatus::Succeeded,
        "failed" | "timedout" => ActivityStatus::Failed,
        "cancelled" | "canceled" => ActivityStatus::Cancelled,
        "queued" | "inprogress" | "notstarted" | "canceling" | "cancelling" => {
            ActivityStatus::Active
        }
        _ => {
            value.inspect(|value| {
                value.warn_unknown_value("activity status", "terminal if it has an end time")
            });
            if end.is_some() { ActivityStatus::Other } else { ActivityStatus::Active }
        }
    })
}

/// Makes equal names share one allocation, since a loop can repeat a name 100,000 times.
#[derive(Default)]
pub(in crate::fabric) struct Interner(HashSet<Arc<str>>);

impl Interner {
    pub fn intern_rows(&mut self, rows: &mut [ActivityRow]) {
        for ActivityRow { activity, .. } in rows {
            let type_name = Arc::from(activity.activity_type.clone());
            // A control activity under a new spelling would count as work and hide idle time.
            if !self.0.contains(&type_name) && !activity.activity_type.is_recognized() {
                let value = NormalizedEnum::from_text(&type_name).unwrap_or_default();
                value.warn_unknown_value("activity type", "work");
            }
            activity.activity_type = self.intern_name(&type_name).into();
            activity.name = self.intern_name(&activity.name);
            activity.error_code = activity.error_code.as_ref().map(|code| self.intern_name(code));
        }
    }

    fn intern_name(&mut self, name: &Arc<str>) -> Arc<str> {
        self.0.get(name).cloned().unwrap_or_else(|| {
            self.0.insert(name.clone());
            name.clone()
        })
    }
}

/// Deduplicates attempts and sorts them by start and name. The result is independent of row order.
pub(in crate::fabric) fn assemble_activities(mut rows: Vec<ActivityRow>) -> Vec<Activity> {
    // The most advanced row of each attempt sorts first, so deduplication keeps it.
    rows.sort_unstable_by_key(|ActivityRow { id, activity, .. }| {
        let progress = (activity.status != ActivityStatus::Active, activity.end, activity.status);
        (*id, activity.start, std::cmp::Reverse(progress))
    });
    rows.dedup_by_key(|row| (row.id, row.activity.start));
    rows.sort_unstable_by(|left, right| {
        (left.activity.start, &left.activity.name, left.id).cmp(&(
            right.activity.start,
            &right.activity.name,
            right.id,
        ))
    });

    let mut iterations = HashMap::new();
    let mut assign_index = |hash| {
        let next_index = iterations.len() as u32;
        *iterations.entry(hash).or_insert(next_index)
    };
    let to_activity = |row: ActivityRow| Activity {
        iteration: row.iteration.map(&mut assign_index),
        ..row.activity
    };
    let mut activities: Vec<_> = rows.into_iter().map(to_activity).collect();
    activities.shrink_to_fit();
    activities
}
