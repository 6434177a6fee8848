//! Synthetic nightly pipelines, and the faults that delay their runs.

use fabric_latency_exporter::model::{Activity, ActivityStatus, RunDetail, Seconds};
use jiff::Timestamp;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::pipelines::sample_noise;

/// Fabric's delay between the end of one activity and the start of the next.
const DISPATCH_DELAY: Seconds = Seconds::new(4);

/// One activity with its median seconds, or a loop over that activity.
#[derive(Clone)]
struct ActivitySpec {
    name: String,
    median_seconds: f64,
    /// The iteration count and concurrency of its loop.
    loop_size: Option<(u32, usize)>,
}

/// The cause of delay in one run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RunFault {
    None,
    LateStart(f64),
    /// The index of a task, and the factor applied to its duration.
    SlowTask(usize, f64),
    /// The task at this index, or one of its iterations, takes six hours.
    Hang(usize),
    SlowRun(f64),
    /// The factor applied to the iteration count of every loop.
    MoreItems(f64),
}

/// Sequential stages, each with parallel branches.
pub struct NightlyPipeline {
    rng: Pcg64Mcg,
    stages: Vec<Vec<Vec<ActivitySpec>>>,
    task_count: usize,
    sigma: f64,
}

/// One run, from start to end.
pub struct SimulatedRun {
    pub delay: Seconds,
    pub end: Timestamp,
    activities: Vec<Activity>,
}

impl NightlyPipeline {
    pub fn new(seed: u64, index: u64) -> Self {
        let mut rng = Pcg64Mcg::seed_from_u64(seed << 32 | index);
        let mut task_count = 0;
        let mut generate_task = |rng: &mut Pcg64Mcg| {
            task_count += 1;
            let seconds = 360.0 * sample_noise(rng, 0.7);
            let loop_size = (rng.random_bool(0.25))
                .then(|| (rng.random_range(8..30), [1, 4][rng.random_range(0..2)]));
            let share = loop_size.map_or(1.0, |(iteration_count, batch_count)| {
                2.0 * batch_count as f64 / f64::from(iteration_count)
            });
            ActivitySpec {
                name: format!("task {task_count}"),
                median_seconds: seconds * share,
                loop_size,
            }
        };
        let mut stages = vec![Vec::new(); rng.random_range(3..7)];
        for stage in &mut stages {
            for _ in 0..[1, 1, 2, 3][rng.random_range(0..4)] {
                stage.push((0..rng.random_range(1..3)).map(|_| generate_task(&mut rng)).collect());
            }
        }
        Self { rng, stages, task_count, sigma: [0.05, 0.1, 0.2, 0.3][index as usize % 4] }
    }

    /// Samples the ratio of the deadline to the median duration.
    pub fn sample_deadline_ratio(&mut self) -> f64 {
        self.rng.random_range(1.25..1.75)
    }

    /// Samples the next run's fault, which is other than `None` with `probability`.
    pub fn sample_fault(&mut self, probability: f64) -> RunFault {
        let (rng, task_count) = (&mut self.rng, self.task_count);
        if !rng.random_bool(probability) {
            return RunFault::None;
        }
        match rng.random_range(0..5) {
            0 => RunFault::LateStart(60.0 * rng.random_range(5.0..60.0)),
            1 => RunFault::SlowTask(rng.random_range(0..task_count), rng.random_range(2.0..6.0)),
            2 => RunFault::Hang(rng.random_range(0..task_count)),
            3 => RunFault::SlowRun(rng.random_range(1.2..2.2)),
            _ => RunFault::MoreItems(rng.random_range(1.5..4.0)),
        }
    }

    pub fn simulate_run(&mut self, scheduled_at: Timestamp, fault: RunFault) -> SimulatedRun {
        let extra_delay =
            if let RunFault::LateStart(extra_delay) = fault { extra_delay } else { 0.0 };
        let delay = Seconds::from(extra_delay + 20.0 * sample_noise(&mut self.rng, 0.5));
        let slowdown_factor =
            if let RunFault::SlowRun(slowdown_factor) = fault { slowdown_factor } else { 1.0 };
        let speed_factor = slowdown_factor * sample_noise(&mut self.rng, 0.05);
        let (mut activities, mut task_index, mut end) =
            (Vec::new(), 0, scheduled_at + delay + DISPATCH_DELAY);
        for stage in self.stages.clone() {
            let start = end;
            for branch in stage {
                let branch_end = branch.iter().fold(start, |start, task| {
                    task_index += 1;
                    self.simulate_task(
                        task,
                        task_index - 1,
                        start,
                        speed_factor,
                        fault,
                        &mut activities,
                    ) + DISPATCH_DELAY
                });
                end = end.max(branch_end);
            }
        }
        activities.sort_by(|a, b| (a.start, &a.name).cmp(&(b.start, &b.name)));
        SimulatedRun { delay, end, activities }
    }

    /// Adds the activities of one task, and returns its end.
    fn simulate_task(
        &mut self,
        task: &ActivitySpec,
        task_index: usize,
        start: Timestamp,
        speed_factor: f64,
        fault: RunFault,
        activities: &mut Vec<Activity>,
    ) -> Timestamp {
        let (mut iteration_count, batch_count) = task.loop_size.unwrap_or((1, 1));
        let (mut seconds, mut hung_index) = (task.median_seconds * speed_factor, None);
        match fault {
            RunFault::SlowTask(faulty_index, factor) if faulty_index == task_index => {
                seconds *= factor
            }
            RunFault::Hang(faulty_index) if faulty_index == task_index => {
                hung_index = Some(self.rng.random_range(0..iteration_count))
            }
            RunFault::MoreItems(factor) if iteration_count > 1 => {
                iteration_count = (f64::from(iteration_count) * factor) as u32
            }
            _ => {}
        }
        let mut worker_ends = vec![start + Seconds::new(1); batch_count];
        for index in 0..iteration_count {
            let worker_end = worker_ends.iter_mut().min().unwrap();
            let seconds = if hung_index == Some(index) { 6.0 * 3_600.0 } else { seconds };
            let end =
                *worker_end + Seconds::from(seconds * sample_noise(&mut self.rng, self.sigma));
            activities.push(build_activity(&task.name, "Script", *worker_end, end));
            *worker_end = end;
        }
        let end = worker_ends.into_iter().max().unwrap();
        if task.loop_size.is_some() {
            activities.push(build_activity(&format!("each {}", task.name), "ForEach", start, end));
        }
        end
    }
}

impl SimulatedRun {
    /// Returns the activities as Fabric would report them at `now`.
    pub fn build_detail_at(&self, now: Timestamp) -> RunDetail {
        let started_activities =
            self.activities.iter().filter(|activity| activity.start <= now).cloned();
        let visible_activities = started_activities.map(|activity| match activity.end {
            Some(end) if end > now => {
                Activity { status: ActivityStatus::Active, end: None, ..activity }
            }
            _ => activity,
        });
        let provisional_at = (now < self.end).then_some(now);
        RunDetail {
            activities: visible_activities.collect(),
            provisional_at,
            ..RunDetail::default()
        }
    }
}

fn build_activity(name: &str, kind: &str, start: Timestamp, end: Timestamp) -> Activity {
    Activity {
        name: name.into(),
        activity_type: kind.into(),
        status: ActivityStatus::Succeeded,
        start,
        end: Some(end),
        iteration: None,
        retry: None,
        error_code: None,
        runtime_queue: None,
        wait_on_completion: None,
        output: None,
    }
}
