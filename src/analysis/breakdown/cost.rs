//! Estimates the capacity that activities used.

use std::ops::Add;

use super::Execution;
use crate::model::policy::CostRates;
use crate::model::{ActivityKind, Cost, CostExclusions, CuSeconds, Layer, SparkOutput};

const SECONDS_PER_MINUTE: f64 = 60.0;
const SECONDS_PER_HOUR: f64 = 3_600.0;

/// The total estimated cost of `executions`.
pub fn estimate_cost<'a>(
    executions: impl IntoIterator<Item = &'a Execution<'a>>,
    rates: &CostRates,
) -> Cost {
    let (copies, other_executions): (Vec<_>, Vec<_>) =
        executions.into_iter().partition(|execution| execution.kind() == ActivityKind::Copy);
    let sum_copy_cost = |get_unit_seconds: fn(&Execution) -> Option<f64>| {
        let known_unit_seconds =
            copies.iter().filter_map(|copy| get_unit_seconds(copy)).reduce(Add::add);
        let unit_seconds = known_unit_seconds.or(copies.is_empty().then_some(0.0))?;
        Some(CuSeconds(unit_seconds * rates.data_movement))
    };
    Cost {
        data_movement: sum_copy_cost(compute_billed_unit_seconds),
        orchestration: CuSeconds(
            other_executions.len() as f64 * rates.orchestration * SECONDS_PER_HOUR,
        ),
        rounding_waste: sum_copy_cost(|copy| {
            Some((compute_billed_unit_seconds(copy)? - compute_used_unit_seconds(copy)?).max(0.0))
        }),
        exclusions: Some(copies.iter().chain(&other_executions).map(get_exclusions).sum()),
    }
}

/// What the estimate for `execution` excludes.
fn get_exclusions(execution: &Execution) -> CostExclusions {
    let mut exclusions = CostExclusions::default();
    let type_name = execution.activity.activity_type.as_str();
    let has_type = |names: &[&str]| names.iter().any(|name| type_name.eq_ignore_ascii_case(name));
    let is_rejected =
        execution.activity.spark_output().is_some_and(SparkOutput::is_rejected_submission);
    let seconds = match execution.kind() {
        kind if !kind.is_work() || is_rejected => return exclusions,
        ActivityKind::Copy => {
            exclusions.unpriced_copies =
                usize::from(compute_billed_unit_seconds(execution).is_none());
            return exclusions;
        }
        kind if kind.is_spark() => &mut exclusions.spark_seconds,
        ActivityKind::Sql => &mut exclusions.sql_seconds,
        ActivityKind::Pipeline => &mut exclusions.child_run_seconds,
        _ if has_type(&["RefreshDataflow", "Dataflow"]) => &mut exclusions.dataflow_seconds,
        _ if has_type(&["PBISemanticModelRefresh"]) => &mut exclusions.semantic_model_seconds,
        _ => &mut exclusions.other_seconds,
    };
    let unqueued_segments =
        execution.iter_segments().filter(|segment| segment.state.layer() != Layer::Queued);
    *seconds = unqueued_segments.map(|segment| segment.interval.duration()).sum();
    exclusions
}

/// A copy's billed unit-seconds: Fabric's value, or else its units for each started minute.
fn compute_billed_unit_seconds(copy: &Execution) -> Option<f64> {
    let output = copy.activity.copy_output()?;
    let minutes = (get_copy_seconds(copy) / SECONDS_PER_MINUTE).ceil().max(1.0);
    let estimate = output.units.map(|units| f64::from(units) * minutes * SECONDS_PER_MINUTE);
    output.billed_unit_time.map(f64::from).or(estimate)
}

/// The unit-seconds of a copy's actual duration.
fn compute_used_unit_seconds(copy: &Execution) -> Option<f64> {
    Some(f64::from(copy.activity.copy_output()?.units?) * get_copy_seconds(copy))
}

fn get_copy_seconds(copy: &Execution) -> f64 {
    copy.activity
        .copy_output()
        .and_then(|output| output.duration)
        .unwrap_or(copy.duration())
        .as_f64()
}
