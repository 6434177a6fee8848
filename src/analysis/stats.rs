//! Order statistics, defined once so that every command reports the same p95.

use crate::model::Seconds;

/// The `quantile` (0 to 1) of `values`, linearly interpolated between the two nearest values;
/// `None` for no values.
pub fn compute_quantile(
    values: impl IntoIterator<Item = impl Into<f64>>,
    quantile: f64,
) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().map(Into::into).collect();
    let rank = quantile.clamp(0.0, 1.0) * values.len().checked_sub(1)? as f64;
    let (_, &mut lower_value, higher_values) =
        values.select_nth_unstable_by(rank as usize, f64::total_cmp);
    let upper_value = higher_values.iter().copied().min_by(f64::total_cmp).unwrap_or(lower_value);
    Some(lower_value + (upper_value - lower_value) * rank.fract())
}

/// The 0.5-quantile; `None` for no values.
pub fn compute_median(values: impl IntoIterator<Item = impl Into<f64>>) -> Option<f64> {
    compute_quantile(values, 0.5)
}

/// Whether `part` is more than half of `total`.
pub fn is_majority(part: Seconds, total: Seconds) -> bool {
    part + part > total
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantile_interpolates_between_adjacent_values() {
        assert_eq!(compute_median([40.0, 10.0, 30.0, 20.0]), Some(25.0));
        assert_eq!(compute_quantile((0..=100).rev(), 0.95), Some(95.0));
        assert_eq!(compute_quantile([7.0], 0.95), Some(7.0));
        assert_eq!(compute_median([0.0; 0]), None);
    }
}
