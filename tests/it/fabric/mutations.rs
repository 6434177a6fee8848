//! Runs the fuzz targets on their seed files and on seeded mutations of them.

use std::path::Path;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use test_support::fuzz_targets;

const MUTATION_COUNT: usize = 1_500;

/// Valid JSON values, so that a mutation passes the JSON parser and reaches the conversion code.
const JSON_VALUES: [&str; 16] = [
    "null",
    "true",
    "0",
    "-1",
    "0.5",
    "1e308",
    "4294967296",
    "18446744073709551615",
    "\"\"",
    "[]",
    "{}",
    "[null]",
    "\"0001-01-01T00:00:00Z\"",
    "\"1971-01-01T00:00:00+23:59\"",
    "\"8999-12-31T23:59:59Z\"",
    "\"é\\u0000\"",
];

fn mutate_input(input: &mut Vec<u8>, rng: &mut Pcg64) {
    let index = rng.random_range(0..=input.len());
    let count_bytes_until = |bytes: &[u8], delimiters: &[u8]| {
        bytes.iter().take_while(|byte| !delimiters.contains(byte)).count()
    };
    match rng.random_range(0..10) {
        0 => input.insert(index, rng.random()),
        1 => drop(input.drain(index..input.len().min(index + rng.random_range(1..20)))),
        2..5 => {
            let digit = input[index..].iter_mut().find(|byte| byte.is_ascii_digit());
            digit.into_iter().for_each(|digit| *digit = rng.random_range(b'0'..=b'9'));
        }
        _ => {
            let start = input.len().min(index + count_bytes_until(&input[index..], b" ") + 1);
            let end = start + count_bytes_until(&input[start..], b",]}\n");
            input.splice(start..end, JSON_VALUES.choose(rng).unwrap().bytes());
        }
    }
}

fn run_fuzz_target(name: &str, target: fn(&[u8]) -> bool) {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("fuzz/seeds").join(name);
    let mut seeds = Vec::from_iter(
        directory.read_dir().unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap()),
    );
    seeds.sort();
    let run_target = |input: &[u8]| {
        std::panic::catch_unwind(|| target(input))
            .unwrap_or_else(|_| panic!("on {}", input.escape_ascii()))
    };
    seeds.iter().for_each(|seed| _ = run_target(seed));

    let mut rng = Pcg64::seed_from_u64(1);
    let mut accepted_count = 0;
    for _ in 0..MUTATION_COUNT {
        let mut input = seeds.choose(&mut rng).unwrap().clone();
        (0..rng.random_range(1..4)).for_each(|_| mutate_input(&mut input, &mut rng));
        accepted_count += usize::from(run_target(&input));
    }
    assert!(
        accepted_count > MUTATION_COUNT / 20,
        "only {accepted_count} mutations were accepted by the parser"
    );
}

#[test]
fn timestamp_parser_handles_mutated_input() {
    run_fuzz_target("times", fuzz_targets::fuzz_timestamp_parser);
}

#[test]
fn kusto_frame_parser_handles_mutated_input() {
    run_fuzz_target("kusto_frames", fuzz_targets::fuzz_kusto_frame_parser);
}

#[test]
fn activity_parser_handles_mutated_input() {
    run_fuzz_target("activities", fuzz_targets::fuzz_activity_parser);
}

#[test]
fn schedule_parser_handles_mutated_input() {
    run_fuzz_target("schedules", fuzz_targets::fuzz_schedule_parser);
}
