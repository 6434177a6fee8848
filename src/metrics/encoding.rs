//! Content negotiation, and the encoding of samples as text.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::sample::{Sample, SampleValue};
use super::{Descriptor, Metric, MetricKind};
use crate::model::TaskStats;

/// The line that ends an OpenMetrics exposition.
pub(super) const EOF: &str = "# EOF\n";

/// An exposition format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    /// Prometheus text, version 0.0.4.
    Text,
    /// OpenMetrics 1.0.
    OpenMetrics,
}

/// The format and compression of a response body.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Encoding {
    pub format: Format,
    pub gzip: bool,
}

impl Encoding {
    /// Selects the encoding from `Accept` and `Accept-Encoding`. Pass `""` for a missing header.
    pub fn from_accept_headers(accept: &str, accept_encoding: &str) -> Self {
        let text_quality = find_max_quality(accept, &["text/plain", "text/*", "*/*"]);
        let open_metrics_quality = find_max_quality(accept, &["application/openmetrics-text"]);
        let prefers_open_metrics =
            open_metrics_quality > 0.0 && open_metrics_quality >= text_quality;
        Self {
            format: if prefers_open_metrics { Format::OpenMetrics } else { Format::Text },
            gzip: find_max_quality(accept_encoding, &["gzip"]) > 0.0,
        }
    }

    /// The response's `Content-Type`.
    pub fn content_type(self) -> &'static str {
        match self.format {
            Format::Text => prometheus_text::CONTENT_TYPE,
            Format::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }
}

/// Returns the highest `q` value that `header` gives any of `names`, or zero if it has none.
fn find_max_quality(header: &str, names: &[&str]) -> f32 {
    let parse_quality = |entry: &str| {
        let mut parts = entry.split(';').map(str::trim);
        let name = parts.next()?;
        let quality = parts.find_map(|part| part.strip_prefix("q=")?.parse().ok());
        names
            .iter()
            .any(|accepted_name| accepted_name.eq_ignore_ascii_case(name))
            .then(|| quality.unwrap_or(1.0))
    };
    header.split(',').filter_map(parse_quality).fold(0.0, f32::max)
}

/// Consecutive samples of one metric.
#[derive(Debug, PartialEq)]
pub(super) struct FamilyChunk {
    pub metric: Metric,
    pub samples: Vec<Sample>,
}

impl FamilyChunk {
    /// Encodes the samples, preceded by the `HELP` and `TYPE` lines if `include_header`.
    pub fn to_text(self: &Arc<Self>, format: Format, include_header: bool) -> String {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(Arc::clone(self)));
        let mut lines = String::new();
        match format {
            Format::Text => prometheus_text::encode(&mut lines, &registry),
            Format::OpenMetrics => text::encode_registry(&mut lines, &registry),
        }
        .expect("writing to a string cannot fail");
        if !include_header {
            let header_length: usize = lines.split_inclusive('\n').take(2).map(str::len).sum();
            lines.drain(..header_length);
        }
        lines
    }
}

impl Collector for FamilyChunk {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let &Descriptor { name, help, kind, .. } = self.metric.descriptor();
        let (name, metric_type) = match kind {
            MetricKind::Counter => (name.trim_end_matches("_total"), MetricType::Counter),
            MetricKind::Gauge => (name, MetricType::Gauge),
            MetricKind::Histogram => (name, MetricType::Histogram),
        };
        let mut family = encoder.encode_descriptor(name, help, None, metric_type)?;
        for sample in &self.samples {
            let mut series = family.encode_family(sample)?;
            match &sample.value {
                SampleValue::Histogram(buckets, histogram) => {
                    let counts: Vec<_> = histogram.iter_buckets(*buckets).collect();
                    let (sum, count) = (histogram.sum(), histogram.count());
                    series.encode_histogram::<NoLabelSet>(sum, count, &counts, None)
                }
                SampleValue::TaskDurations(stats) => {
                    let bounds = TaskStats::DURATION_BOUNDS.into_iter().chain([f64::INFINITY]);
                    let counts: Vec<_> = bounds.zip(stats.bucket_counts).collect();
                    let (sum, count) = (stats.total_duration.as_secs_f64(), stats.execution_count);
                    series.encode_histogram::<NoLabelSet>(sum, count, &counts, None)
                }
                SampleValue::Number(number) => match (kind, to_exact_integer(*number)) {
                    (MetricKind::Counter, Some(integer)) => {
                        series.encode_counter::<NoLabelSet, _, u64>(&integer, None)
                    }
                    (MetricKind::Counter, None) => {
                        series.encode_counter::<NoLabelSet, _, u64>(number, None)
                    }
                    (_, Some(integer)) => series.encode_gauge(&integer),
                    (_, None) => series.encode_gauge(number),
                },
            }?;
        }
        Ok(())
    }
}

/// Returns `number` as an integer if it is one, so that a count is encoded as `3`, not `3.0`.
fn to_exact_integer(number: f64) -> Option<u64> {
    Some(number as u64).filter(|&integer| integer as f64 == number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn negotiation_selects_format_with_highest_quality() {
        let prometheus_header = "application/openmetrics-text;version=1.0.0;q=0.5,\
                          text/plain;version=0.0.4;q=0.3,*/*;q=0.2";
        for (accept, format) in [
            ("", Format::Text),
            ("*/*", Format::Text),
            ("text/html, image/webp;q=nonsense", Format::Text),
            (prometheus_header, Format::OpenMetrics),
            ("Application/OpenMetrics-Text, */*", Format::OpenMetrics),
            ("application/openmetrics-text; q=0.2, text/plain; q=0.9", Format::Text),
            ("application/openmetrics-text;q=0", Format::Text),
        ] {
            assert_eq!(Encoding::from_accept_headers(accept, "").format, format, "{accept}");
        }
    }

    #[test]
    fn negotiation_selects_gzip_only_if_accepted() {
        let gzip_flags = ["", "identity", "gzip", "br, gzip;q=0.5", "gzip;q=0"]
            .map(|header| Encoding::from_accept_headers("", header).gzip);
        assert_eq!(gzip_flags, [false, false, true, true, false]);
    }
}
