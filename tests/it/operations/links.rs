//! Checks that every relative link in the README and `docs/` targets an existing file and heading.

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn list_markdown_files() -> Vec<PathBuf> {
    let directories = [Path::new(ROOT).to_owned(), Path::new(ROOT).join("docs")];
    let entries = directories.iter().flat_map(|directory| fs::read_dir(directory).unwrap());
    let files = entries.map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|extension| extension == "md")).collect()
}

/// Reads `page` without its fenced code blocks.
fn read_without_code_blocks(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// Converts `heading` to its GitHub anchor.
fn to_anchor(heading: &str) -> String {
    let slug = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
    slug.chars()
        .filter(|character| character.is_alphanumeric() || "-_".contains(*character))
        .collect()
}

fn is_valid_link(page: &Path, link: &str) -> bool {
    let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.to_owned() } else { page.with_file_name(file) };
    let is_target_heading = |line: &str| line.starts_with('#') && to_anchor(line) == fragment;
    target.exists()
        && (fragment.is_empty() || read_without_code_blocks(&target).lines().any(is_target_heading))
}

#[test]
fn every_relative_link_resolves() {
    let mut errors = Vec::new();
    for page in list_markdown_files() {
        let text = read_without_code_blocks(&page);
        let links = text.split("](").skip(1).filter_map(|suffix| suffix.split(')').next());
        let broken_links =
            links.filter(|link| !link.contains("://") && !is_valid_link(&page, link));
        errors.extend(broken_links.map(|link| format!("{}: {link}", page.display())));
    }
    assert!(errors.is_empty(), "{errors:#?}");
}

#[test]
fn link_check_detects_missing_file_or_heading() {
    let readme = Path::new(ROOT).join("README.md");
    let links = ["#manual", "docs/access.md#check", "#absent", "docs/absent.md"];
    assert_eq!(links.map(|link| is_valid_link(&readme, link)), [true, true, false, false]);
}
