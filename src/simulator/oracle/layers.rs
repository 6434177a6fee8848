//! Computes a run's layers with a sweep line over the state changes of its activities.

use std::ops::Range;

use crate::simulator::runs::{Activity, ActivityOutput, Run, SparkOutput};
use crate::simulator::time::{MINUTE, Millis};

/// The layers within the span, by increasing precedence. Each instant counts toward the highest
/// layer that any activity is in.
pub const SPAN_LAYERS: [&str; 4] = ["idle", "queued", "startup", "work"];
const QUEUED: usize = 1;
const STARTUP: usize = 2;
const WORK: usize = 3;

/// Returns the time in each of [`SPAN_LAYERS`].
pub fn compute_span_layers(run: &Run, span: &Range<Millis>) -> [Millis; 4] {
    let mut events = vec![(span.start, 0, 1), (span.end, 0, -1)];
    for activity in &run.activities {
        for (layer, interval) in split_activity_by_layer(run, activity) {
            events.extend([(interval.start, layer, 1), (interval.end, layer, -1)]);
        }
    }
    events.sort_unstable();
    let (mut totals, mut active_counts, mut previous_time) = ([0; 4], [0; 4], span.start);
    for (time, layer, delta) in events {
        if let Some(highest_layer) = active_counts.iter().rposition(|&count| count > 0) {
            totals[highest_layer] += time - previous_time;
        }
        active_counts[layer] += delta;
        previous_time = time;
    }
    totals
}

/// Splits `activity` into intervals, each with its index in [`SPAN_LAYERS`].
fn split_activity_by_layer(run: &Run, activity: &Activity) -> Vec<(usize, Range<Millis>)> {
    let Activity { start, end, .. } = *activity;
    let (queue, ready_at) = match activity.output {
        ActivityOutput::Control | ActivityOutput::Inactive => return Vec::new(),
        ActivityOutput::Task { runtime_queue } | ActivityOutput::Sql { runtime_queue, .. } => {
            (start..start + runtime_queue, start)
        }
        ActivityOutput::Copy(output) => (start..start + output.queue, start),
        ActivityOutput::Spark(SparkOutput { session: Some(index), is_attached: false, .. }) => {
            let session = &run.sessions[index];
            let first_job_start =
                session.jobs.first().map_or(session.application_start, |job| job.start);
            let ready_at = first_job_start.min(session.application_start + 5 * MINUTE);
            (session.submitted_at..session.start, ready_at)
        }
        ActivityOutput::Spark(_) | ActivityOutput::Child { .. } | ActivityOutput::Interrupted => {
            (start..start, start)
        }
    };
    let mut boundaries =
        [start, queue.start, queue.end, ready_at, end].map(|boundary| boundary.clamp(start, end));
    boundaries.sort_unstable();
    let get_layer_at = |time| match (queue.contains(&time), time < ready_at) {
        (true, _) => QUEUED,
        (false, true) => STARTUP,
        (false, false) => WORK,
    };
    boundaries
        .array_windows()
        .map(|&[segment_start, segment_end]| {
            (get_layer_at(segment_start), segment_start..segment_end)
        })
        .collect()
}
