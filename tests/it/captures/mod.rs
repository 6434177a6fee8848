//! Tests of the client against captured responses of Microsoft's services.
//!
//! The captures are third-party publications and are not in the repository, so these tests are
//! `#[ignore]`d. They read the directories in `CAPTURES_PATH`, and fail if it is not set.

mod activities;
mod catalog;
mod daemon;
mod errors;
mod spark;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Declares a test for each capture. The test receives the file's text, and the file is listed in
/// `TESTED_CAPTURES`.
macro_rules! captures {
    ($($file:literal => async fn $name:ident($text:ident) $body:block)*) => {
        pub const TESTED_CAPTURES: &[&str] = &[$($file),*];
        $(
            #[tokio::test]
            #[ignore = "requires CAPTURES_PATH"]
            async fn $name() {
                let $text = super::read_capture($file);
                $body
            }
        )*
    };
}
use captures;

fn list_capture_directories() -> Vec<PathBuf> {
    let search_path = env::var_os("CAPTURES_PATH").expect(
        "CAPTURES_PATH is not set; set it to the capture directories, separated as in PATH",
    );
    let directories = Vec::from_iter(env::split_paths(&search_path));
    assert!(directories.iter().all(|path| path.is_dir()), "CAPTURES_PATH lists a non-directory");
    directories
}

/// Reads the capture at `relative_path` from the first directory that contains it.
fn read_capture(relative_path: &str) -> String {
    let mut paths = list_capture_directories().into_iter().map(|path| path.join(relative_path));
    let path = paths.find(|path| path.is_file());
    let path = path.unwrap_or_else(|| panic!("{relative_path} was not found in CAPTURES_PATH"));
    fs::read_to_string(path).unwrap()
}

/// Captures of routes that the exporter does not call.
const UNUSED_ROUTE_CAPTURES: [&str; 4] = [
    "definitions/chain-with-failure-branches.json",
    "definitions/foreach-switch-invoke-pipeline.json",
    "discovery/capacities-one-paused.json",
    "evidence/example-advice.json",
];

#[test]
#[ignore = "requires CAPTURES_PATH"]
fn every_capture_has_a_test() {
    let tested_captures = [
        activities::TESTED_CAPTURES,
        catalog::TESTED_CAPTURES,
        daemon::TESTED_CAPTURES,
        &daemon::JOB_INSTANCES,
        errors::TESTED_CAPTURES,
        spark::TESTED_CAPTURES,
    ];
    let list_entries = |path: &Path| path.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut actual = BTreeSet::new();
    for directory in list_capture_directories() {
        let files = list_entries(&directory)
            .filter(|path| path.is_dir())
            .flat_map(|subdirectory| list_entries(&subdirectory));
        actual.extend(files.map(|file| file.strip_prefix(&directory).unwrap().to_owned()));
    }
    let expected = tested_captures
        .concat()
        .into_iter()
        .chain(UNUSED_ROUTE_CAPTURES)
        .map(PathBuf::from)
        .collect();
    assert_eq!(actual, expected);
}
