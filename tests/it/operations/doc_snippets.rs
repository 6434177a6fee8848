//! Validates the YAML snippets in the documentation.

use std::fs;

use fabric_latency_exporter::config::Config;

use crate::rules::files::resolve_path;

/// First lines of the snippets that are not the exporter's configuration.
const OTHER_FORMATS: [&str; 3] = ["# prometheus.yml", "# values.yaml", "tls_server_config:"];

/// Returns the contents of the fenced `yaml` blocks in `markdown`.
pub fn extract_yaml_blocks(markdown: &str) -> impl Iterator<Item = &str> {
    markdown.split("```yaml\n").skip(1).map(|block| block.split_once("```").unwrap().0)
}

#[test]
fn each_exporter_snippet_is_a_valid_config() {
    let mut snippet_count = 0;
    for entry in fs::read_dir(resolve_path("docs")).unwrap() {
        let file = entry.unwrap().path();
        if file.is_dir() {
            continue;
        }
        for snippet in extract_yaml_blocks(&fs::read_to_string(&file).unwrap()) {
            if !OTHER_FORMATS.iter().any(|first_line| snippet.starts_with(first_line)) {
                Config::from_yaml(snippet).unwrap_or_else(|error| panic!("{file:?}: {error}"));
                snippet_count += 1;
            }
        }
    }
    assert!(snippet_count >= 6, "only {snippet_count} snippets were found");
}
