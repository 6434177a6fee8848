//! Detects counters that decrease between scrapes.

use std::collections::BTreeMap;

use test_support::scrape::Scrape;

#[derive(Default)]
pub struct MonotonicityChecker(BTreeMap<(String, BTreeMap<String, String>), f64>);

impl MonotonicityChecker {
    /// Returns a message for each stored counter that is lower than in the previous scrape.
    pub fn find_decreases(&mut self, scrape: &Scrape) -> Vec<String> {
        let is_stored_counter = |name: &str| {
            let suffixes = ["_total", "_count", "_sum", "_bucket"];
            let prefixes =
                ["fabric_pipeline_", "fabric_warehouse_", "fabric_exporter_history_gaps"];
            suffixes.iter().any(|suffix| name.ends_with(suffix))
                && prefixes.iter().any(|prefix| name.starts_with(prefix))
        };
        let samples = scrape.0.iter().filter(|sample| is_stored_counter(&sample.name));
        samples
            .filter_map(|sample| {
                let previous_value =
                    self.0.insert((sample.name.clone(), sample.labels.clone()), sample.value)?;
                (sample.value < previous_value)
                    .then(|| format!("{sample:?} decreased from {previous_value}"))
            })
            .collect()
    }
}
