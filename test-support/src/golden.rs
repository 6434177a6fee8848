//! Golden files: committed files that must equal generated output.

use std::path::Path;
use std::{env, fs};

/// Asserts that the file at `path`, relative to the repository, equals `actual`. With
/// `UPDATE_GOLDEN=1`, overwrites the file first.
pub fn assert_matches(path: &str, actual: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path);
    if env::var_os("UPDATE_GOLDEN").is_some() {
        fs::write(&file, actual).unwrap();
    }
    let expected = fs::read_to_string(&file).unwrap();
    let difference =
        expected.lines().zip(actual.lines()).find(|(expected, actual)| expected != actual);
    assert!(expected == actual, "{path} differs (UPDATE_GOLDEN=1 rewrites it): {difference:#?}");
}
