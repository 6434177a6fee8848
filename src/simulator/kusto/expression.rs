//! Scalar expressions with resolved names.

use std::cmp::Ordering;
use std::ops::Range;

use super::value::{IngestedRow, Value};
use crate::simulator::time::{Millis, NEVER, to_millis};

#[derive(Clone, Debug)]
pub enum Expression {
    Constant(Value<'static>),
    Column(&'static str),
    IngestionTime,
    IsNull(Box<Self>),
    Not(Box<Self>),
    /// True if the ordering of the two operands is one of those listed.
    Compare(Box<[Self; 2]>, &'static [Ordering]),
    EqualIgnoreCase(Box<[Self; 2]>),
    All(Vec<Self>),
    Any(Vec<Self>),
}

impl Expression {
    pub fn evaluate_row<'left>(&'left self, ingested_row: IngestedRow<'left>) -> Value<'left> {
        Value::Bool(match self {
            Self::Constant(Value::Text(text)) => return text.as_ref().into(),
            Self::Constant(value) => return value.clone(),
            Self::Column(name) => return ingested_row.row.get_cell(name),
            Self::IngestionTime => return Value::from_time(ingested_row.ingestion_time),
            Self::IsNull(operand) => operand.evaluate_row(ingested_row) == Value::Null,
            Self::Not(operand) => !operand.matches_row(ingested_row),
            Self::Compare(operands, orderings) => {
                let ordering = operands[0]
                    .evaluate_row(ingested_row)
                    .compare_to(&operands[1].evaluate_row(ingested_row));
                ordering.is_some_and(|ordering| orderings.contains(&ordering))
            }
            Self::EqualIgnoreCase(operands) => matches!(
                (operands[0].evaluate_row(ingested_row), operands[1].evaluate_row(ingested_row)),
                (Value::Text(left), Value::Text(right)) if left.eq_ignore_ascii_case(&right)
            ),
            Self::All(parts) => parts.iter().all(|part| part.matches_row(ingested_row)),
            Self::Any(parts) => parts.iter().any(|part| part.matches_row(ingested_row)),
        })
    }

    pub fn matches_row(&self, ingested_row: IngestedRow) -> bool {
        matches!(self.evaluate_row(ingested_row), Value::Bool(true))
    }

    /// Returns time bounds for matching rows: each has a datetime at or after `start`, and one at
    /// or before `end`. These may be different columns, so `start` may exceed `end`.
    pub fn compute_time_bounds(&self, has_ingestion_time: bool) -> Range<Millis> {
        let compute_part_bounds = |part: &Self| part.compute_time_bounds(has_ingestion_time);
        let bounds = match self {
            Self::All(parts) => parts
                .iter()
                .map(compute_part_bounds)
                .reduce(|left, right| left.start.max(right.start)..left.end.min(right.end)),
            Self::Any(parts) => parts
                .iter()
                .map(compute_part_bounds)
                .reduce(|left, right| left.start.min(right.start)..left.end.max(right.end)),
            Self::IsNull(operand)
                if has_ingestion_time && matches!(**operand, Self::IngestionTime) =>
            {
                Some(Range { start: NEVER, end: 0 })
            }
            Self::Compare(operands, orderings) => match &**operands {
                [Self::Column(_) | Self::IngestionTime, Self::Constant(Value::Time(time))] => {
                    let start =
                        if orderings.contains(&Ordering::Less) { 0 } else { to_millis(*time) };
                    let end = if orderings.contains(&Ordering::Greater) {
                        NEVER
                    } else {
                        to_millis(*time)
                    };
                    Some(start..end)
                }
                _ => None,
            },
            _ => None,
        };
        bounds.unwrap_or(0..NEVER)
    }
}
