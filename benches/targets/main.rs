//! Measures the release binary against its targets and its peers, and prints one table.
//!
//! `cargo bench` runs everything; `cargo bench -- calls scaling` runs those parts. `SEED` selects
//! other tenants. `docs/performance.md` gives the method. Requires Linux, and Python for the peers.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod calls;
mod catch_up;
mod environment;
mod first_start;
mod large;
mod peers;
mod scaling;
mod table;

use table::ResultTable;

const PARTS: [&str; 5] = ["calls", "catch-up", "scaling", "large", "first-start"];

#[tokio::main]
async fn main() {
    let seed = std::env::var("SEED").map_or(2027, |seed| seed.parse().expect("SEED is a number"));
    let requested_parts: Vec<_> =
        std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    assert!(requested_parts.iter().all(|part| PARTS.contains(&&**part)), "the parts are {PARTS:?}");
    let mut table = ResultTable::default();
    for part in PARTS.into_iter().filter(|part| {
        requested_parts.is_empty() || requested_parts.iter().any(|name| name == part)
    }) {
        eprintln!("{part}, with seed {seed}:");
        match part {
            "calls" => calls::run_benchmark(&mut table, seed).await,
            "catch-up" => catch_up::run_benchmark(&mut table, seed).await,
            "scaling" => scaling::run_benchmark(&mut table, seed).await,
            "large" => large::run_benchmark(&mut table, seed).await,
            _ => first_start::run_benchmark(&mut table, seed).await,
        }
    }
    print!("{table}");
}
