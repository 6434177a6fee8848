//! Series as plain values, so that they can be compared before they are encoded.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use prometheus_client::encoding::{EncodeLabelSet, LabelSetEncoder};

use super::Metric;
use crate::model::{Buckets, CuSeconds, Histogram, Seconds, TaskStats};

/// Label names and values, in reference-counted groups, so that the thousands of series with the
/// same workspace or the same IDs share one allocation.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels(Arc<[Arc<[Label]>]>);

type Label = (Cow<'static, str>, String);

impl Labels {
    pub fn from_workspace(workspace: &str) -> Self {
        Self::default().with_pairs([("workspace", workspace)])
    }

    /// Returns these labels followed by `pairs`.
    pub fn with_pairs<K, V>(&self, pairs: impl IntoIterator<Item = (K, V)>) -> Self
    where
        K: Into<Cow<'static, str>>,
        V: Into<String>,
    {
        let pairs = pairs.into_iter().map(|(name, value)| (name.into(), value.into()));
        Self(self.0.iter().cloned().chain([pairs.collect()]).collect())
    }

    /// Returns these labels followed by `other`, whose allocations are shared.
    pub fn with_group(&self, other: &Self) -> Self {
        Self(self.0.iter().chain(&*other.0).cloned().collect())
    }
}

/// An additional label with a constant value, which distinguishes series that share [`Labels`].
pub type StaticLabel = (&'static str, &'static str);

#[derive(Clone, Debug, PartialEq)]
pub enum SampleValue {
    Number(f64),
    Histogram(Buckets, Box<Histogram>),
    /// A histogram with the bounds [`TaskStats::DURATION_BOUNDS`].
    TaskDurations(Box<TaskStats>),
}

impl SampleValue {
    pub fn from_histogram(buckets: Buckets, histogram: &Histogram) -> Self {
        Self::Histogram(buckets, Box::new(histogram.clone()))
    }

    /// Whether it has no increment or observation.
    pub fn is_zero(&self) -> bool {
        match self {
            Self::Number(number) => *number == 0.0,
            Self::Histogram(_, histogram) => histogram.count() == 0,
            Self::TaskDurations(stats) => stats.execution_count == 0,
        }
    }

    /// The number of lines in the exposition.
    pub fn line_count(&self) -> usize {
        match self {
            Self::Number(_) => 1,
            // The `+Inf` bucket, the sum and the count add 3.
            Self::Histogram(buckets, _) => buckets.bounds().len() + 3,
            Self::TaskDurations(_) => TaskStats::DURATION_BOUNDS.len() + 3,
        }
    }
}

macro_rules! impl_from_number {
    ($($value:ident: $type:ty => $number:expr;)*) => {$(
        impl From<$type> for SampleValue {
            fn from($value: $type) -> Self {
                Self::Number($number)
            }
        }
    )*};
}

impl_from_number! {
    number: f64 => number;
    count: u64 => count as f64;
    flag: bool => f64::from(flag);
    seconds: Seconds => seconds.as_f64();
    cost: CuSeconds => cost.0;
    instant: Timestamp => instant.as_millisecond() as f64 / 1e3;
}

/// One series, or one histogram's series.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub labels: Labels,
    pub static_label: Option<StaticLabel>,
    pub value: SampleValue,
}

impl EncodeLabelSet for Sample {
    fn encode(&self, encoder: &mut LabelSetEncoder) -> fmt::Result {
        self.labels.0.iter().try_for_each(|group| (&**group).encode(encoder))?;
        self.static_label.as_slice().encode(encoder)
    }
}

/// Samples by metric.
#[derive(Debug, Default)]
pub struct MetricFamilies(BTreeMap<Metric, Vec<Sample>>);

impl MetricFamilies {
    pub fn add_sample(&mut self, metric: Metric, labels: &Labels, value: impl Into<SampleValue>) {
        self.add_with_label(metric, labels, None, value);
    }

    /// Adds a sample unless `value` is `None`: an unknown value is absent, never zero.
    pub fn add_if_known(
        &mut self,
        metric: Metric,
        labels: &Labels,
        value: Option<impl Into<SampleValue>>,
    ) {
        if let Some(value) = value {
            self.add_sample(metric, labels, value);
        }
    }

    /// Adds a sample with `labels` and `static_label`.
    pub fn add_with_label(
        &mut self,
        metric: Metric,
        labels: &Labels,
        static_label: impl Into<Option<StaticLabel>>,
        value: impl Into<SampleValue>,
    ) {
        let sample = Sample {
            labels: labels.clone(),
            static_label: static_label.into(),
            value: value.into(),
        };
        self.0.entry(metric).or_default().push(sample);
    }

    /// Returns each metric that has samples, in descriptor order.
    pub fn into_samples_by_metric(self) -> impl Iterator<Item = (Metric, Vec<Sample>)> {
        self.0.into_iter()
    }
}
