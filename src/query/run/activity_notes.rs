//! Notes on activities whose rows lack data that the analysis depends on.

use crate::format::format_name_list;
use crate::model::{Activity, ActivityKind, ActivitySource, ActivityStatus, Run, RunDetail};

/// One note for each kind of missing or unrecognized data in the activities of `detail`.
pub(super) fn build_notes(run: Option<&Run>, detail: &RunDetail) -> impl Iterator<Item = String> {
    let format_names = |predicate: &dyn Fn(&Activity) -> bool| {
        let matching_activities = detail.activities.iter().filter(|activity| predicate(activity));
        format_non_empty(matching_activities.map(|activity| &*activity.name))
    };
    let is_active = |activity: &Activity| activity.status == ActivityStatus::Active;
    // The activity log has no outputs, and has a note of its own.
    let is_finished_copy = |activity: &Activity| {
        detail.origin == ActivitySource::Rest
            && activity.kind() == ActivityKind::Copy
            && !is_active(activity)
    };
    let is_final =
        detail.provisional_at.is_none() && run.is_some_and(|run| run.status.is_terminal());

    let names_without_child_id = format_names(&|activity| {
        activity.starts_child_run() && !is_active(activity) && activity.child_link().is_none()
    });
    let names_without_cost = format_names(&|activity| {
        let has_cost = (activity.copy_output())
            .is_some_and(|copy| copy.billed_unit_time.is_some() || copy.units.is_some());
        is_finished_copy(activity) && !has_cost
    });
    let names_without_queue = format_names(&|activity| {
        is_finished_copy(activity) && activity.copy_output().is_none_or(|copy| copy.queue.is_none())
    });
    let names_without_end =
        format_names(&|activity| is_final && is_active(activity) && activity.end.is_none());
    let names_with_unrecognized_status =
        format_names(&|activity| activity.status == ActivityStatus::Other);
    let types = detail.activities.iter().map(|activity| &activity.activity_type);
    let unrecognized_types =
        format_non_empty(types.filter(|name| !name.is_recognized()).map(|name| name.as_str()));

    let notes = [
        names_without_child_id.map(|names| {
            format!(
                "No child run ID is available for {names}, so the child's activities were not \
                 read. Check whether the activity has Secure output enabled."
            )
        }),
        names_without_cost.map(|names| {
            format!(
                "No billed duration or throughput units are available for {names}, so the data \
                 movement cost excludes those copies."
            )
        }),
        names_without_queue.map(|names| {
            format!("No queue time is available for {names}, so any queueing is counted as work.")
        }),
        names_without_end.map(|names| {
            format!(
                "No end time is available for {names} although the run has ended. The time up to \
                 the end of the run is counted as activity time."
            )
        }),
        names_with_unrecognized_status.map(|names| {
            format!(
                "Unrecognized status for {names}. The time is counted, but the outcome is unknown."
            )
        }),
        unrecognized_types.map(|types| {
            format!(
                "Unrecognized activity type: {types}. The time is counted as work; for a control \
                 activity, that makes idle time too low."
            )
        }),
    ];
    notes.into_iter().flatten()
}

/// The note for the activities in `activity_names`, whose child runs are identified but unread.
pub fn build_unread_child_note(activity_names: &[&str]) -> Option<String> {
    format_non_empty(activity_names.iter().copied()).map(|names| {
        format!(
            "A child run of {names} has not been read. If that persists, check that the identity \
             has the Viewer role in the child's workspace."
        )
    })
}

/// Formats the first distinct `values` and a count of the rest. `None` if `values` is empty.
fn format_non_empty<'a>(values: impl Iterator<Item = &'a str>) -> Option<String> {
    Some(format_name_list(values)).filter(|text| !text.is_empty())
}
