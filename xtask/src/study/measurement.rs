//! A study's measurements, their targets, and how they are printed.

use std::fmt;
use std::thread;

/// One measured measurement.
pub struct Measurement {
    pub name: String,
    value: f64,
    /// The reference PromQL rule's value.
    reference: Option<f64>,
    target: Option<Target>,
}

#[derive(Clone, Copy)]
pub enum Target {
    AtMost(f64),
    AtLeast(f64),
}

impl Measurement {
    /// The detection time of an alarm that never fired. It is finite so that quantiles interpolate.
    pub const NEVER: f64 = 1e12;

    pub fn new(name: impl Into<String>, value: f64) -> Self {
        Self { name: name.into(), value, reference: None, target: None }
    }

    pub fn with_reference(self, reference: f64) -> Self {
        Self { reference: Some(reference), ..self }
    }

    pub fn with_target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    fn is_target_missed(&self) -> bool {
        !self.is_within(1.0, 1.0)
    }

    /// Whether the measurement misses its target by more than sampling error in a small sample.
    pub fn is_beyond_sampling_error(&self) -> bool {
        !self.is_within(2.0, 0.9)
    }

    fn is_within(&self, max_factor: f64, min_factor: f64) -> bool {
        self.target.is_none_or(|target| match target {
            Target::AtMost(limit) => self.value <= limit * max_factor,
            Target::AtLeast(limit) => self.value >= limit * min_factor,
        })
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format_value =
            |value: f64| if value > 1e6 { "never".into() } else { format!("{value:.2}") };
        let reference = self.reference.map_or_default(format_value);
        let target = match self.target {
            Some(Target::AtMost(limit)) => format!("at most {limit}"),
            Some(Target::AtLeast(limit)) => format!("at least {limit}"),
            None => String::new(),
        };
        let miss_marker = if self.is_target_missed() { "MISSED" } else { "" };
        write!(
            f,
            "{:<52}{:>9}{reference:>12}   {target} {miss_marker}",
            self.name,
            format_value(self.value)
        )
    }
}

/// Prints `measurements` under a heading, and returns the names of those that miss their targets.
pub fn print_measurements(heading: &str, measurements: &[Measurement]) -> Vec<String> {
    println!("\n{heading:<52}{:>9}{:>12}   target", "exporter", "PromQL rule");
    measurements.iter().for_each(|measurement| println!("{measurement}"));
    let missed_measurements =
        measurements.iter().filter(|measurement| measurement.is_target_missed());
    missed_measurements.map(|measurement| format!("{heading}: {}", measurement.name)).collect()
}

/// Calls `run_trial` for each index below `trial_count`, on two threads.
pub fn run_in_parallel<T: Send>(trial_count: u64, run_trial: impl Fn(u64) -> T + Sync) -> Vec<T> {
    thread::scope(|scope| {
        let second_half =
            scope.spawn(|| (trial_count / 2..trial_count).map(&run_trial).collect::<Vec<_>>());
        let mut results: Vec<_> = (0..trial_count / 2).map(&run_trial).collect();
        results.extend(second_half.join().unwrap());
        results
    })
}
