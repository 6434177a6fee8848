//! Parses an exposition with code that is independent of the encoder.

use std::collections::BTreeMap;

/// One non-comment line of an exposition.
#[derive(Clone, Debug, PartialEq)]
pub struct ScrapedSample {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
    /// Unix time in seconds. Only a backfill has timestamps.
    pub timestamp: Option<i64>,
}

/// The samples of Prometheus text or OpenMetrics.
#[derive(Clone, Debug, PartialEq)]
pub struct Scrape(pub Vec<ScrapedSample>);

impl Scrape {
    pub fn parse(text: &str) -> Self {
        Self(
            text.split_terminator('\n')
                .filter(|line| !line.starts_with('#'))
                .map(parse_line)
                .collect(),
        )
    }

    /// Returns the samples of the metric `name` whose labels include `labels`.
    pub fn select_samples(&self, name: &str, labels: &[(&str, &str)]) -> Vec<&ScrapedSample> {
        let has_label = |sample: &ScrapedSample, (label, value): &(&str, &str)| {
            sample.labels.get(*label).is_some_and(|actual| actual == value)
        };
        let named_samples = self.0.iter().filter(|sample| sample.name == name);
        named_samples.filter(|sample| labels.iter().all(|label| has_label(sample, label))).collect()
    }

    /// Returns the value of the matching sample, if any. Panics if several match.
    pub fn get_value(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let samples = self.select_samples(name, labels);
        assert!(samples.len() <= 1, "several series match: {samples:#?}");
        samples.first().map(|sample| sample.value)
    }
}

fn parse_line(text: &str) -> ScrapedSample {
    let (name, suffix) = text.split_at(text.find(['{', ' ']).unwrap());
    let mut characters = suffix.chars();
    let mut labels = BTreeMap::new();
    while matches!(characters.next(), Some('{' | ',')) {
        let label: String = characters.by_ref().take_while(|&character| character != '=').collect();
        assert_eq!(characters.next(), Some('"'), "{text}");
        let mut value = String::new();
        loop {
            value.push(match characters.next().unwrap() {
                '"' => break,
                '\\' => characters
                    .next()
                    .map(|character| if character == 'n' { '\n' } else { character })
                    .unwrap(),
                character => character,
            });
        }
        assert!(labels.insert(label, value).is_none(), "duplicate label: {text}");
    }
    let mut numbers = characters.as_str().split_whitespace();
    let value = numbers.next().unwrap().parse().unwrap();
    ScrapedSample {
        name: name.to_owned(),
        labels,
        value,
        timestamp: numbers.next().map(|timestamp| timestamp.parse().unwrap()),
    }
}
