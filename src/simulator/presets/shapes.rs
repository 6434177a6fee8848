//! Predefined pipeline shapes. Activity names are unique within each shape.

use crate::simulator::rng::Rng;
use crate::simulator::tenant::{PipelineRef, Step};

/// A Lookup and a Copy: under a minute.
pub fn build_short() -> Vec<Step> {
    vec![
        Step::new_lookup("Get watermark", 6.0).with_queue_time(1.5),
        Step::new_copy("Copy changes", 22.0),
    ]
}

/// A load with no findings: about eleven minutes.
pub fn build_healthy() -> Vec<Step> {
    vec![
        Step::new_lookup("Get watermark", 8.0).with_queue_time(1.5),
        Step::new_parallel(vec![
            vec![Step::new_copy("Copy orders", 160.0)],
            vec![Step::new_copy("Copy customers", 105.0)],
        ]),
        Step::new_notebook("Build silver", 360.0).startup(25.0),
        Step::new_sql("Update watermark", 12.0),
    ]
}

/// A `ForEach` over `table_count` ten-second copies, with a concurrency of 20.
pub fn build_many_copies(table_count: u32) -> Vec<Step> {
    vec![
        Step::new_lookup("List tables", 9.0).with_queue_time(1.5),
        Step::new_for_each(
            "For each table",
            table_count,
            20,
            vec![Step::new_copy("Copy table", 10.0)],
        ),
    ]
}

/// A pipeline that spends most of its time polling and waiting.
pub fn build_wait_heavy() -> Vec<Step> {
    let poll_steps = vec![
        Step::new_task("Check export", "WebActivity", 3.0),
        Step::new_wait("Wait a minute", 60.0),
    ];
    vec![
        Step::new_task("Request export", "WebActivity", 4.0).with_queue_time(2.0),
        Step::new_until("Until export is ready", 8, poll_steps),
        Step::new_wait("Let files settle", 300.0),
        Step::new_copy("Copy export", 85.0),
    ]
}

/// Sequential notebooks, each with its own session.
pub fn build_sequential_notebooks() -> Vec<Step> {
    build_notebook_steps().collect()
}

/// The same notebooks in one high-concurrency session.
pub fn build_shared_session() -> Vec<Step> {
    build_notebook_steps().map(|notebook| notebook.with_session_tag("medallion")).collect()
}

fn build_notebook_steps() -> impl Iterator<Item = Step> {
    let notebooks = [("Bronze", 70.0), ("Silver", 110.0), ("Gold", 90.0), ("Quality checks", 40.0)];
    notebooks.into_iter().map(|(name, work_seconds)| {
        Step::new_notebook(name, work_seconds).with_queue_time(8.0).startup(120.0)
    })
}

/// A parent of `invoked_child`, whose runs are listed, and `executed_child`, whose runs are not.
pub fn build_parent(invoked_child: PipelineRef, executed_child: PipelineRef) -> Vec<Step> {
    vec![
        Step::new_lookup("Get calendar", 7.0),
        Step::new_invoke_pipeline("Invoke child", invoked_child),
        Step::new_execute_pipeline("Execute legacy child", executed_child),
        Step::new_task("Refresh model", "PBISemanticModelRefresh", 95.0).with_queue_time(2.0),
    ]
}

/// The API edge cases that users report, in one run that completes.
pub fn build_edge_cases() -> Vec<Step> {
    vec![
        Step::new_inactive("Old copy"),
        Step::new_copy("Flaky copy", 20.0).with_failed_attempts(2).pre_copy_script(5.0),
        Step::new_task("Optional call", "WebActivity", 3.0).with_queue_time(4.0).with_failure(),
        Step::new_notebook("On a starter pool", 50.0).with_starter_pool(),
        Step::new_notebook("Pure Python", 30.0).without_jobs(),
        Step::new_notebook("Turned away", 30.0).with_capacity_rejection(),
        Step::new_if_condition(
            "If month end",
            vec![Step::new_spark_job("Batch job", 80.0).with_queue_time(20.0)],
        ),
        Step::new_set_variable("Note outcome"),
    ]
}

/// 2,185 activities: a Spark loop with a concurrency of 24, and two Warehouse loops with 12 each.
/// Each of the 24 Spark workers reuses one session.
pub fn build_large_load() -> Vec<Step> {
    let notebook = Step::new_notebook("Load table", 55.0)
        .with_queue_time(12.0)
        .startup(80.0)
        .with_session_tag("estate");
    let build_loop = |name, item_count, concurrency, step| {
        vec![Step::new_for_each(name, item_count, concurrency, vec![step])]
    };
    vec![
        Step::new_lookup("Read catalogue", 14.0).with_queue_time(1.5),
        Step::new_parallel(vec![
            build_loop("Spark lane", 960, 24, notebook),
            build_loop("Dimension lane", 660, 12, Step::new_sql("Merge dimension", 38.0)),
            build_loop("Fact lane", 560, 12, Step::new_sql("Merge fact", 62.0)),
        ]),
        Step::new_sql("Update statistics", 240.0),
    ]
}

/// Exactly `activity_count` activities (2 or more): a `ForEach` of copies with a concurrency of 50.
pub fn build_with_activity_count(activity_count: u32) -> Vec<Step> {
    let copy_count = activity_count.saturating_sub(1);
    vec![Step::new_for_each(
        "For each file",
        copy_count,
        50,
        vec![Step::new_copy("Copy file", 10.0)],
    )]
}

/// Ten activities, one of which is a notebook if `has_spark`.
pub fn build_ten_activities(has_spark: bool) -> Vec<Step> {
    vec![
        Step::new_lookup("Get watermark", 6.0).with_queue_time(1.5),
        Step::new_set_variable("Set window"),
        Step::new_for_each("For each table", 4, 4, vec![Step::new_copy("Copy table", 45.0)]),
        Step::new_wait("Settle", 10.0),
        match has_spark {
            true => Step::new_notebook("Transform", 90.0),
            false => Step::new_task("Transform", "RefreshDataflow", 150.0),
        },
        Step::new_task("Notify", "WebActivity", 2.0),
    ]
}

/// Three to seven random stages, drawn from `seed`. Every name ends in `#` and the seed.
pub fn build_random(seed: u64) -> Vec<Step> {
    let mut rng = Rng::new(&[seed]);
    let stage_count = 3 + rng.sample_index(5);
    let build_stage = |number| {
        let format_name = |prefix: &str| format!("{prefix} {number} #{seed}");
        let work_seconds = rng.sample_range(20.0, 240.0).round();
        let build_shared_notebook = |prefix| {
            Step::new_notebook(&format_name(prefix), work_seconds / 2.0)
                .startup(150.0)
                .with_session_tag(&format_name("tag"))
        };
        match rng.sample_index(9) {
            0 => vec![
                Step::new_lookup(&format_name("Look up"), work_seconds / 8.0).with_queue_time(2.0),
            ],
            1 => vec![Step::new_copy(&format_name("Copy"), work_seconds)],
            2 => vec![Step::new_notebook(&format_name("Notebook"), work_seconds)],
            3 => vec![Step::new_sql(&format_name("Script"), work_seconds)],
            4 => vec![Step::new_wait(&format_name("Wait"), (work_seconds / 3.0).round())],
            5 => vec![build_shared_notebook("Open"), build_shared_notebook("Join")],
            6 => vec![Step::new_spark_job(&format_name("Spark job"), work_seconds)],
            7 => {
                let (item_count, concurrency) =
                    (4 + rng.sample_index(20) as u32, 1 + rng.sample_index(6) as u32);
                let body = vec![Step::new_copy(&format_name("Copy item"), work_seconds / 6.0)];
                vec![Step::new_for_each(&format_name("For each"), item_count, concurrency, body)]
            }
            _ => {
                let check_step = Step::new_task(&format_name("Check"), "WebActivity", 2.0);
                vec![Step::new_until(
                    &format_name("Until"),
                    3,
                    vec![check_step, Step::new_wait(&format_name("Pause"), 30.0)],
                )]
            }
        }
    };
    let mut steps = vec![Step::new_lookup(&format!("Begin #{seed}"), 5.0)];
    steps.extend((1..=stage_count).flat_map(build_stage));
    steps
}
