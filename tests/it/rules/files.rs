//! Loads the shipped rule files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// A rule file. Fields that Azure's rule groups lack are rejected.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleFile {
    groups: Vec<RuleGroup>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuleGroup {
    pub name: String,
    pub interval: String,
    pub rules: Vec<Rule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub record: Option<String>,
    pub alert: Option<String>,
    pub expr: String,
    #[serde(rename = "for")]
    pub pending_period: Option<String>,
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
    #[serde(default)]
    pub annotations: BTreeMap<String, String>,
}

/// Returns the absolute path for `relative_path`, which is relative to the repository root.
pub fn resolve_path(relative_path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative_path)
}

pub fn read_file(relative_path: &str) -> String {
    fs::read_to_string(resolve_path(relative_path)).unwrap()
}

pub fn parse_yaml_file<T: DeserializeOwned>(file: &Path) -> T {
    serde_norway::from_str(&fs::read_to_string(file).unwrap()).unwrap()
}

/// Lists the `*.yml` files directly in `directory`.
pub fn list_yaml_files(directory: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(resolve_path(directory)).unwrap().map(|entry| entry.unwrap().path());
    paths
        .filter(|file| file.extension().is_some_and(|extension| extension == "yml"))
        .sorted()
        .collect()
}

pub fn load_groups() -> Vec<RuleGroup> {
    list_yaml_files("deploy/prometheus")
        .iter()
        .flat_map(|file| parse_yaml_file::<RuleFile>(file).groups)
        .collect()
}

pub fn load_rules() -> Vec<Rule> {
    load_groups().into_iter().flat_map(|group| group.rules).collect()
}

pub fn list_alert_names() -> BTreeSet<String> {
    load_rules().into_iter().filter_map(|rule| rule.alert).collect()
}
