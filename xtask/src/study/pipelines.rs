//! Synthetic pipelines whose true behaviour is known.

use std::f64::consts::TAU;

use fabric_latency_exporter::analysis::regression::Sample;
use fabric_latency_exporter::model::{
    IngestState, Layers, PipelineId, PipelineKey, Run, RunId, RunStatus, RunSummary, Seconds,
    StoredRun, Trigger,
};
use jiff::Timestamp;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;
use uuid::Uuid;

/// The number of pipeline kinds: four variances by three seasonal patterns.
pub const KINDS: u64 = 12;
/// Monday, 6 January 2025.
const FIRST_MONDAY: i64 = 1_736_121_600;

/// A factor around 1 whose logarithm has the standard deviation `sigma`.
pub fn sample_noise(rng: &mut Pcg64Mcg, sigma: f64) -> f64 {
    (sigma * rng.sample::<f64, _>(StandardNormal)).exp()
}

/// A completed run that was scheduled for `scheduled_at`.
pub fn build_completed_run(
    scheduled_at: Timestamp,
    delay: Option<Seconds>,
    duration: Seconds,
) -> StoredRun {
    let start = scheduled_at + delay.unwrap_or_default();
    let run = Run {
        id: RunId(Uuid::nil()),
        pipeline: PipelineId(Uuid::nil()),
        status: RunStatus::Completed,
        trigger: Trigger::Scheduled,
        scheduled: delay.map(|_| scheduled_at),
        start: Some(start),
        end: Some(start + duration),
    };
    let (key, ingest_state) = (PipelineKey(1), IngestState::DetailStored);
    StoredRun { run, key, ingest_state, is_counted: false, awaits_schedule: false, summary: None }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cadence {
    Daily,
    Hourly,
    FiveMinute,
}

impl Cadence {
    pub const ALL: [Self; 3] = [Self::Daily, Self::Hourly, Self::FiveMinute];

    pub fn runs_per_day(self) -> u32 {
        [1, 24, 288][self as usize]
    }
}

/// Generates one pipeline's runs, one day at a time.
#[derive(Clone)]
pub struct SyntheticPipeline {
    rng: Pcg64Mcg,
    cadence: Cadence,
    median_seconds: f64,
    sigma: f64,
    weekend_factor: f64,
    daily_amplitude: f64,
    /// The log-normal sigma of a factor that all runs of one day share.
    daily_sigma: f64,
    /// The shares of runs that queue and that start cold, if the waits are measured at all.
    wait_probabilities: Option<(f64, f64)>,
    /// Seconds from midnight to the first run.
    offset_seconds: u32,
    /// Days since the first Monday.
    day: u32,
}

impl SyntheticPipeline {
    /// Creates pipeline `index` for `seed`, with durations only and no day-to-day noise.
    pub fn new(seed: u64, cadence: Cadence, index: u64) -> Self {
        let mut rng = Pcg64Mcg::seed_from_u64(seed << 32 | (cadence as u64) << 24 | index);
        let minutes = [20.0..90.0, 5.0..30.0, 2.0..4.0][cadence as usize].clone();
        let seasonality_index = index / 4 % 3;
        Self {
            cadence,
            median_seconds: 60.0 * rng.random_range(minutes),
            sigma: [0.05, 0.1, 0.2, 0.3][index as usize % 4],
            weekend_factor: [1.0, [0.6, 1.5][rng.random_range(0..2)]]
                [usize::from(seasonality_index > 0)],
            daily_amplitude: if seasonality_index == 2 { 0.3 } else { 0.0 },
            daily_sigma: 0.0,
            wait_probabilities: None,
            offset_seconds: rng.random_range(0..86_400 / cadence.runs_per_day()),
            day: rng.random_range(0..7),
            rng,
        }
    }

    pub fn with_daily_sigma(self, daily_sigma: f64) -> Self {
        Self { daily_sigma, ..self }
    }

    pub fn with_waits(mut self) -> Self {
        let mut sample_share = || self.rng.random_range(-0.1..0.4_f64).max(0.0);
        Self { wait_probabilities: Some((sample_share(), sample_share())), ..self }
    }

    /// The next day's runs in the order of their ends. `sample_slowdown` scales each run's
    /// duration.
    pub fn generate_day(&mut self, sample_slowdown: impl Fn(&mut Pcg64Mcg) -> f64) -> Vec<Sample> {
        let daily_factor = sample_noise(&mut self.rng, self.daily_sigma);
        let weekend_factor = if self.day % 7 >= 5 { self.weekend_factor } else { 1.0 };
        let run_count = self.cadence.runs_per_day();
        let mut samples: Vec<_> = (0..run_count)
            .map(|index| {
                let second = self.offset_seconds + index * (86_400 / run_count);
                let hourly_factor =
                    1.0 + self.daily_amplitude * (TAU * f64::from(second) / 86_400.0).sin();
                let factor =
                    daily_factor * weekend_factor * hourly_factor * sample_slowdown(&mut self.rng);
                let scheduled_at = FIRST_MONDAY + i64::from(self.day) * 86_400 + i64::from(second);
                let run = self.generate_run(
                    Timestamp::from_second(scheduled_at).unwrap(),
                    factor,
                    daily_factor,
                );
                Sample::from_stored_run(&run).unwrap()
            })
            .collect();
        samples.sort_by_key(|sample| sample.end);
        self.day += 1;
        samples
    }

    fn generate_run(
        &mut self,
        scheduled_at: Timestamp,
        factor: f64,
        daily_factor: f64,
    ) -> StoredRun {
        let duration = self.sample_duration(self.median_seconds * factor, self.sigma);
        let Some((queue_probability, cold_start_probability)) = self.wait_probabilities else {
            return build_completed_run(scheduled_at, None, duration);
        };
        let delay = self.sample_duration(20.0 * daily_factor, 0.5);
        let idle_time = self.sample_duration(0.1 * self.median_seconds * daily_factor, self.sigma);
        let queued_seconds = if self.rng.random_bool(queue_probability) { 60.0 } else { 0.0 };
        let startup_seconds =
            if self.rng.random_bool(cold_start_probability) { 150.0 } else { 15.0 };
        let summary = RunSummary {
            compute_queued: Some(self.sample_duration(queued_seconds * daily_factor, 0.6)),
            layers: Layers {
                idle: Some(idle_time),
                startup: Some(self.sample_duration(startup_seconds * daily_factor, 0.25)),
                ..Layers::default()
            },
            startup_known: true,
            ..RunSummary::default()
        };
        StoredRun {
            summary: Some(summary),
            ..build_completed_run(scheduled_at, Some(delay), duration)
        }
    }

    /// Log-normal, with 2% outliers of two to four times.
    fn sample_duration(&mut self, median: f64, sigma: f64) -> Seconds {
        let outlier_factor =
            if self.rng.random_bool(0.02) { self.rng.random_range(2.0..4.0) } else { 1.0 };
        Seconds::from(median * outlier_factor * sample_noise(&mut self.rng, sigma))
    }
}
