//! A seasonal model of the expected value at each hour of the week.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::analysis::stats::compute_median;

/// A slot with fewer runs has no effect.
const MIN_RUNS_PER_SLOT: usize = 3;
/// A day type counts as observed from this many runs.
const MIN_RUNS_PER_DAY_TYPE: usize = 5;
/// The first hour of Saturday.
const WEEKEND_START_HOUR: u8 = 5 * 24;
/// An effect with a higher z-score is kept without shrinkage.
const SIGNIFICANT_Z_SCORE: f64 = 5.0;
/// A partition is ignored unless this fraction of its effects' variance exceeds sampling noise.
const MIN_SIGNAL_SHARE: f64 = 0.4;
/// An effect below 1% is not stored.
const MIN_EFFECT: f64 = 0.01;

/// Partitions of the week into slots, each fitted to the residuals of the previous ones. The last
/// captures a slow Monday, or a weekend in another time zone.
const PARTITIONS: [fn(u8) -> u8; 4] =
    [get_day_type, |hour| hour % 24, |hour| get_day_type(hour) * 24 + hour % 24, |hour| hour];

/// One run on the log scale.
#[derive(Clone, Copy, Debug)]
pub(super) struct LogPoint {
    pub day: i64,
    pub hour: u8,
    pub log_value: f64,
}

/// The overall median on the log scale, and the additive effect of each slot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SeasonalModel {
    overall: f32,
    effects: [BTreeMap<u8, f32>; PARTITIONS.len()],
    /// Whether the fit had `MIN_RUNS_PER_DAY_TYPE` runs on weekdays, and on weekends.
    has_seen: [bool; 2],
}

impl SeasonalModel {
    /// Fits the model, and replaces each of `points` with its residual.
    pub fn fit_points(points: &mut [LogPoint]) -> Option<Self> {
        let overall_median = compute_median(points.iter().map(|point| point.log_value))? as f32;
        points.iter_mut().for_each(|point| point.log_value -= f64::from(overall_median));
        let effects = PARTITIONS.map(|get_slot| {
            let effects = estimate_effects(points, get_slot).unwrap_or_default();
            for point in points.iter_mut().filter(|_| !effects.is_empty()) {
                point.log_value -=
                    effects.get(&get_slot(point.hour)).copied().map_or(0.0, f64::from);
            }
            effects
        });
        let is_day_type_observed = [0, 1].map(|day_type| {
            points.iter().filter(|point| get_day_type(point.hour) == day_type).count()
                >= MIN_RUNS_PER_DAY_TYPE
        });
        Some(Self { overall: overall_median, effects, has_seen: is_day_type_observed })
    }

    /// The expected log value at `hour` of the week.
    pub fn predict_log_value(&self, hour: u8) -> f64 {
        let slots = self.effects.iter().zip(PARTITIONS);
        let effect_sum: f32 =
            slots.filter_map(|(effects, get_slot)| effects.get(&get_slot(hour))).sum();
        f64::from(self.overall + effect_sum)
    }

    /// Whether the fit had enough runs of the day type (weekday or weekend) of `hour`.
    pub fn has_seen(&self, hour: u8) -> bool {
        self.has_seen[usize::from(get_day_type(hour))]
    }
}

fn get_day_type(hour: u8) -> u8 {
    u8::from(hour >= WEEKEND_START_HOUR)
}

/// Each slot's median, shrunk by the fraction of variance that is sampling noise. Otherwise a
/// slot that was fast by chance would make every normal run in it appear slow.
fn estimate_effects(points: &[LogPoint], get_slot: fn(u8) -> u8) -> Option<BTreeMap<u8, f32>> {
    let mut slots = vec![Vec::new(); 7 * 24];
    for point in points {
        slots[usize::from(get_slot(point.hour))].push(point.log_value);
    }
    let (mut medians, mut residuals) = (Vec::new(), Vec::new());
    for (slot, log_values) in
        (0..=u8::MAX).zip(slots).filter(|(_, log_values)| log_values.len() >= MIN_RUNS_PER_SLOT)
    {
        let (slot_median, run_count) =
            (compute_median(log_values.iter().copied())?, log_values.len() as f64);
        // Corrects the bias of a small sample, which is closer to its own median than to the true
        // one.
        residuals.extend(
            log_values
                .iter()
                .map(|log_value| (log_value - slot_median).abs() * run_count / (run_count - 1.0)),
        );
        medians.push((slot, slot_median, run_count));
    }
    let unit_error = (1.86 * compute_median(residuals)?).max(MIN_EFFECT);
    let compute_z_score =
        |slot_median: f64, run_count: f64| slot_median.abs() * run_count.sqrt() / unit_error;
    let squared_z_scores = medians
        .iter()
        .map(|&(_, slot_median, run_count)| compute_z_score(slot_median, run_count).powi(2));
    let signal_share = 1.0 - medians.len() as f64 / squared_z_scores.sum::<f64>();
    let shrinkage = if signal_share >= MIN_SIGNAL_SHARE { signal_share } else { 0.0 };
    let shrunk_effects = medians.iter().map(|&(slot, slot_median, run_count)| {
        (
            slot,
            if compute_z_score(slot_median, run_count) > SIGNIFICANT_Z_SCORE {
                slot_median
            } else {
                slot_median * shrinkage
            },
        )
    });
    let significant_effects = shrunk_effects.filter(|(_, effect)| effect.abs() >= MIN_EFFECT);
    Some(significant_effects.map(|(slot, effect)| (slot, effect as f32)).collect())
}
