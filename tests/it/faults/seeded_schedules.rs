//! Runs many seeded fault schedules. `FAULT_SEEDS=40..45` selects other seeds than the default.

use std::ops::Range;
use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::{StreamExt, stream};
use itertools::Itertools;

use super::{processes, schedule};

/// The scheduler catches a panic in a task, so only a panic hook can detect one.
fn count_exporter_panics() -> usize {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let previous_hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let is_in_test =
                panic.location().is_some_and(|location| location.file().starts_with("test"));
            COUNT.fetch_add(usize::from(!is_in_test), Ordering::Relaxed);
            previous_hook(panic);
        }));
    });
    COUNT.load(Ordering::Relaxed)
}

async fn run_in_process(seeds: Range<u64>) {
    let initial_panic_count = count_exporter_panics();
    let schedule_runs = stream::iter(seeds).map(async |seed| {
        // Each schedule has its own runtime, so that a kill stops all of its tasks immediately.
        let build_runtime =
            || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let task = tokio::task::spawn_blocking(move || {
            build_runtime().block_on(schedule::run_schedule(seed))
        });
        (seed, task.await.unwrap())
    });
    let reports: Vec<_> = schedule_runs.buffer_unordered(3).collect().await;
    let failed_reports =
        reports.iter().filter(|(_, report)| !report.violations.is_empty()).collect_vec();
    for (seed, report) in &failed_reports {
        let violations = report.violations.iter().take(6).join("\n  ");
        println!("seed {seed}\n {}\n  {violations}", report.log_lines.join("\n "));
    }
    let run_count: f64 = reports.iter().map(|(_, report)| report.run_count).sum();
    let fault_count: u64 = reports.iter().map(|(_, report)| report.injected_response_count).sum();
    println!(
        "{} schedules counted {run_count} runs with {fault_count} faulty responses",
        reports.len()
    );
    let states = reports.iter().flat_map(|(_, report)| &report.deadline_states).counts();
    println!("deadline states compared with the oracle: {states:?}");
    assert_eq!(
        failed_reports.iter().map(|(seed, _)| seed).collect_vec(),
        [&0; 0],
        "these seeds failed"
    );
    assert_eq!(count_exporter_panics(), initial_panic_count);
}

#[tokio::test]
async fn default_schedules_match_oracle() {
    let selected_seeds = std::env::var("FAULT_SEEDS").ok().map(|seeds| {
        let (start, end) = seeds.split_once("..").expect("a range of seeds");
        start.parse().unwrap()..end.parse().unwrap()
    });
    run_in_process(selected_seeds.unwrap_or(0..12)).await;
}

#[tokio::test]
async fn binary_counts_each_run_once_across_kills() {
    processes::run_kill_schedule(0).await;
}

#[tokio::test]
#[ignore = "takes minutes"]
async fn thousand_schedules_with_kills_match_oracle() {
    let kill_schedules =
        stream::iter(10_950..11_000).for_each_concurrent(2, processes::run_kill_schedule);
    tokio::join!(run_in_process(10_000..10_950), kill_schedules);
}
